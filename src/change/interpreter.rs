//! The second pass: replays a finished transaction into entries.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::assembly::held::Run;
use super::assembly::transaction::Contents;
use super::model::entry::{Body, ForeignKeyUse, StoredRows};
use super::tracking::tracker::{RowsHandling, Tracker, logged_statement};
use super::{Batch, Cause, Entry, Error, Op, OpSet, Options, Origin, Position};
use crate::binlog::{self, Event, EventType, Header, Query, RawEvent, RowsEvent, TableMapEvent};
use crate::schema::Catalog;
use crate::schema::control::Control;

#[derive(Default)]
pub(super) struct Interpreter {
    pub options: Options,
    pub tracker: Tracker,
    replay: Replay,
    /// Whether the statement has mapped a table with no definition.
    maps_unknown_table: bool,
    /// Whether the last table map marked the statement as one on a foreign key's parent.
    has_referrers: bool,
}

/// How far the replay of one transaction has come.
#[derive(Default)]
struct Replay {
    /// Whether the transaction is in the range. If not, only its DDL counts.
    wanted: bool,
    /// The run being replayed, and how many of its bytes are done.
    run: Option<Run>,
    done: usize,
    /// The bytes of the transaction before `run`.
    passed: u64,
    has_entries: bool,
    query: Option<Bytes>,
    /// The changes so far in a compressed transaction, which share one position.
    payload_rows: u64,
}

/// An event, and the run that holds it. It goes by value, so that only the rare paths store it.
#[derive(Clone, Copy)]
struct LocatedEvent<'a> {
    event: RawEvent<'a>,
    run: &'a Run,
    at: usize,
    contents: &'a Contents,
}

impl LocatedEvent<'_> {
    #[inline]
    fn position(self) -> Position {
        self.run.place.position_of(self.at)
    }

    #[inline]
    fn origin(self, position: Position, query: Option<Bytes>) -> Origin {
        let Contents { gtid, thread_id, is_xa, .. } = *self.contents;
        let Header { timestamp, server_id, .. } = self.event.header;
        Origin { position, timestamp, server_id, gtid, thread_id, is_xa, query }
    }

    #[cold]
    fn error(self, cause: impl Into<Cause>) -> Error {
        Error::new(self.position(), cause)
    }

    #[cold]
    fn undecodable(self, reason: impl ToString) -> Error {
        let what = format!("a {} event", self.event.header.kind);
        self.error(Cause::Undecodable { what, reason: reason.to_string() })
    }
}

impl Interpreter {
    pub fn new(options: Options, catalog: Catalog) -> Self {
        Self { tracker: Tracker::new(catalog, &options.filter), options, ..Self::default() }
    }

    /// Prepares for a transaction.
    #[inline]
    pub fn begin(&mut self, wanted: bool) {
        self.replay = Replay { wanted, ..Replay::default() };
        self.tracker.maps.end_statement();
    }

    /// Replays until the transaction ends, and returns `true`, or until the batch can take no more. `segment` is the one
    /// in which the transaction ended.
    #[inline]
    pub fn replay(
        &mut self,
        contents: &mut Contents,
        segment: &Run,
        start: &Position,
        batch: &mut Batch,
    ) -> Result<bool, Error> {
        if !self.replay.wanted && !contents.has_statements {
            return Ok(true);
        }
        if (self.replay.run.is_some() || contents.held.has_runs()) && !self.replay_runs(contents, start, batch)? {
            return Ok(false);
        }
        let ended = self.replay_events(segment, contents.held.tail.clone(), contents, batch)?;
        if ended && self.replay.has_entries {
            batch.close_transaction();
        }
        Ok(ended)
    }

    #[inline(never)]
    fn replay_runs(&mut self, contents: &mut Contents, start: &Position, batch: &mut Batch) -> Result<bool, Error> {
        loop {
            let next = || contents.held.pop().map_err(|cause| Error::new(start.clone(), Cause::Read(cause)));
            let Some(run) = self.replay.run.take().map(Some).map_or_else(next, Ok)? else { return Ok(true) };
            if !self.replay_events(&run, 0..run.bytes.len(), contents, batch)? {
                self.replay.run = Some(run);
                return Ok(false);
            }
        }
    }

    #[inline(never)]
    fn replay_events(
        &mut self,
        run: &Run,
        events: Range<usize>,
        contents: &Contents,
        batch: &mut Batch,
    ) -> Result<bool, Error> {
        while self.replay.done < events.len() {
            let at = events.start + self.replay.done;
            let Some(event) = RawEvent::frame(&run.bytes[at..], run.place.format) else {
                return Err(Error::new(run.place.position_of(at), binlog::Error::Length));
            };
            if !self.interpret(LocatedEvent { event, run, at, contents }, batch)? {
                return Ok(false);
            }
            self.replay.done += event.bytes.len();
        }
        self.replay.passed += std::mem::take(&mut self.replay.done) as u64;
        Ok(true)
    }

    /// Returns `false`, having done nothing, if the event would add to a batch that can take no more. So a batch is
    /// never cut after a transaction's last entry, which must still be marked.
    #[inline]
    fn interpret(&mut self, located: LocatedEvent<'_>, batch: &mut Batch) -> Result<bool, Error> {
        let wants_rows = self.replay.wanted && !self.options.skip_ops.includes(OpSet::ROWS);
        match located.event.header.kind {
            EventType::TABLE_MAP if wants_rows => self.table_map(located)?,
            kind if kind.holds_rows() && wants_rows => return self.rows(located, batch),
            EventType::ANNOTATE_ROWS => self.note_query(located, located.event.body()),
            _ => self.other(located, batch)?,
        }
        Ok(true)
    }

    /// Any statement's text may hold the values of a column or a table that is kept out.
    #[inline]
    fn note_query(&mut self, located: LocatedEvent<'_>, sql: &[u8]) {
        let filter = &self.options.filter;
        if !filter.hides_columns() && filter.exclude_tables.is_empty() && filter.exclude_databases.is_empty() {
            self.replay.query = Some(located.run.bytes.slice_ref(sql));
        }
    }

    fn bad_event(&self, error: Error) -> Result<(), Error> {
        if self.replay.wanted { self.options.on_bad_event.handle(error) } else { Ok(()) }
    }

    #[inline]
    fn table_map(&mut self, located: LocatedEvent<'_>) -> Result<(), Error> {
        let event = match TableMapEvent::parse(&located.event) {
            Ok(event) => event,
            Err(error) => return self.bad_event(located.undecodable(error)),
        };
        let index = match self.tracker.maps.find(&event) {
            Some(index) => index,
            None => self.tracker.learn(event, &self.options, located.position())?,
        };
        self.maps_unknown_table &= !self.tracker.maps.is_between_statements();
        let handling = self.tracker.maps.open(event.table_id, index).map_err(|cause| located.error(cause))?;
        self.maps_unknown_table |= !matches!(handling, RowsHandling::Table(table) if table.definition.is_some());
        self.has_referrers = event.has_referrers;
        Ok(())
    }

    #[inline]
    fn rows(&mut self, located: LocatedEvent<'_>, batch: &mut Batch) -> Result<bool, Error> {
        let event = match RowsEvent::parse(&located.event) {
            Ok(event) => event,
            Err(error) => return self.bad_event(located.undecodable(error)).map(|()| true),
        };
        let rows = event.rows;
        let offset = self.replay.passed + self.replay.done as u64;
        let undone = &located.contents.undone;
        let is_undone =
            undone.get(undone.partition_point(|range| range.end <= offset)).is_some_and(|range| range.start <= offset);
        // Servers end some statements with an event that has no rows, and names no table.
        let has_rows = || !rows.data.is_empty() || (rows.width > 0 && rows.is_blank_insert());
        if !is_undone && has_rows() && !self.add_rows(located, &event, batch)? {
            return Ok(false);
        }
        if event.has(RowsEvent::STATEMENT_END) {
            self.tracker.maps.end_statement();
            self.replay.query = None;
        }
        Ok(true)
    }

    /// Returns `false` as [`Self::interpret`] does.
    #[inline(always)]
    fn add_rows(&mut self, located: LocatedEvent<'_>, event: &RowsEvent<'_>, batch: &mut Batch) -> Result<bool, Error> {
        let (rows, in_payload) = (event.rows, located.run.place.in_payload);
        let report = |error| self.bad_event(error).map(|()| true);
        let table = match self.tracker.maps.get(event.table_id) {
            Some(RowsHandling::Table(table)) => table,
            Some(RowsHandling::Ignored(plan)) => {
                let plan = plan.as_ref().filter(|_| in_payload);
                self.replay.payload_rows += plan.and_then(|plan| plan.count(rows).ok()).unwrap_or(0);
                return Ok(true);
            }
            Some(RowsHandling::Undecodable { what, reason }) => {
                return report(located.error(Cause::Undecodable { what: what.clone(), reason: reason.clone() }));
            }
            None => return report(located.undecodable("no table map of its statement has its table id")),
        };
        let (op, skip_ops) = (Op::from(rows.kind), self.options.skip_ops);
        let delivered = !skip_ops.contains(op) || table.row_end.is_some();
        if delivered && batch.is_overfull() {
            return Ok(false);
        }
        let first_row = self.replay.payload_rows;
        if in_payload {
            // Rows that cannot be counted cannot be decoded either, and that is where they are reported.
            self.replay.payload_rows += table.plan.count(rows).unwrap_or(0);
        }
        if !delivered {
            return Ok(true);
        }
        let end = located.at + Header::LEN + located.event.body().len();
        let bytes = located.run.bytes.slice(end - rows.data.len() - rows.present.len()..end);
        let foreign_keys = self.foreign_key_use(event, table.server.is_mariadb());
        let query =
            if event.has(RowsEvent::STATEMENT_END) { self.replay.query.take() } else { self.replay.query.clone() };
        let (table, position) = (Arc::clone(table), located.position());
        let opens = !std::mem::replace(&mut self.replay.has_entries, true);
        let (kind, encoding, width) = (rows.kind, rows.encoding, rows.width as u32);
        batch.push_with(
            rows.inflated_len(),
            #[inline(always)]
            move || {
                let stored = StoredRows { table, kind, encoding, width, bytes, first_row, skip_ops, foreign_keys };
                Entry { origin: located.origin(position, query), op, opens, closes: false, body: Body::Rows(stored) }
            },
        );
        Ok(true)
    }

    #[inline]
    fn foreign_key_use(&self, event: &RowsEvent<'_>, is_mariadb: bool) -> ForeignKeyUse {
        ForeignKeyUse {
            checked: !event.has(RowsEvent::NO_FOREIGN_KEY_CHECKS),
            logs_cascades: !is_mariadb && event.has(RowsEvent::SQL_FOREIGN_KEYS),
            may_have_referrers: self.has_referrers
                || (is_mariadb && self.maps_unknown_table && self.tracker.maps.has_several()),
        }
    }

    #[inline(never)]
    fn other(&mut self, located: LocatedEvent<'_>, batch: &mut Batch) -> Result<(), Error> {
        let event = match located.event.parse() {
            Ok(event) => event,
            Err(error) => return self.bad_event(located.undecodable(error)),
        };
        let text = String::from_utf8_lossy;
        match event {
            Event::RowsQuery(sql) => self.note_query(located, sql),
            Event::Query(query) | Event::LoadQuery { query, .. } => self.statement(&query, located, batch)?,
            Event::OldLoad { database, table } if self.options.filter.has_table(&text(database), &text(table)) => {
                self.bad_event(located.error(Cause::Statement(format!("{}.{}", text(database), text(table)))))?;
            }
            Event::Incident { message, .. } => self.bad_event(located.error(Cause::Incident(text(message).into())))?,
            Event::Unknown { kind, .. } if !located.event.header.has(Header::IGNORABLE) => {
                self.bad_event(located.undecodable(binlog::Error::EventType(kind)))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn statement(&mut self, query: &Query<'_>, located: LocatedEvent<'_>, batch: &mut Batch) -> Result<(), Error> {
        let sql = query.sql().map_err(|error| located.error(error))?;
        if Control::parse(&sql).is_some() {
            return Ok(());
        }
        // A statement never comes between a table map and its rows, and DDL makes the tracker forget its maps.
        self.tracker.maps.end_statement();
        let database = String::from_utf8_lossy(query.database);
        let mut logged = logged_statement(&located.event, query, &sql, &database);
        logged.in_transaction = located.contents.is_begun;
        match self.tracker.apply(&logged, query, &located.position(), self.replay.wanted, &mut self.options) {
            Ok(Some((op, statement))) if self.replay.wanted && !self.options.skip_ops.contains(op) => {
                let opens = !std::mem::replace(&mut self.replay.has_entries, true);
                let origin = located.origin(located.position(), self.replay.query.clone());
                batch.push(Entry { origin, op, opens, closes: false, body: Body::Statement(statement.into()) });
            }
            Err(cause @ Cause::UnreadableDdl { .. }) if self.replay.wanted => return Err(located.error(cause)),
            Err(cause @ (Cause::History(_) | Cause::Renumbered(_))) => return Err(located.error(cause)),
            Err(cause) => self.bad_event(located.error(cause))?,
            Ok(_) => {}
        }
        Ok(())
    }
}
