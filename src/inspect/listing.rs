//! One line for each event.

use std::sync::Arc;

use super::line::{Fact, Line, Shown, Spelled, Style};
use super::statement::shown_sql;
use super::{Located, Visitor};
use crate::Error;
use crate::binlog::{self, Event, EventType, RawEvent, RowPlan, RowsEvent, TableMapEvent};
use crate::change::{self, Cause, Position, TableMapCache};
use crate::format::{GtidWriter, local_time};
use crate::sink::Sink;
use crate::source;
use crate::value::{Append, BlockWriter};

/// The sink gets lines once there are this many bytes of them.
const FULL: usize = 64 << 10;

/// A [`Visitor`] that writes a line for each event. End it with [`Self::finish`].
pub struct Listing<S> {
    /// Leave out the events that start before this.
    pub start: Option<Position>,
    /// Stop at the first event that starts at or after this.
    pub stop: Option<Position>,
    sink: S,
    style: Style,
    lines: Vec<u8>,
    listed: u64,
    is_done: bool,
    maps: TableMapCache<Mapped>,
    gtids: GtidWriter,
    /// The last event's file and time, each with its text.
    file: (Arc<str>, Spelled),
    time: (Option<u32>, String),
}

struct Mapped {
    database: Spelled,
    table: Spelled,
    columns: Option<usize>,
    plan: Option<RowPlan>,
}

impl Mapped {
    #[inline(never)]
    fn new(event: TableMapEvent<'_>, style: Style) -> Result<Self, binlog::Error> {
        let ((database, table), map) = (event.names()?, event.read().ok());
        Ok(Self {
            database: Spelled::new(database, style),
            table: Spelled::new(table, style),
            plan: map.as_ref().and_then(|map| RowPlan::new(&map.columns, event.server).ok()),
            columns: map.map(|map| map.columns.len()),
        })
    }
}

macro_rules! facts {
    ($line:ident; $($name:ident: $fact:expr),+ $(,)?) => {{
        $($line.push(concat!(" ", stringify!($name), "="), concat!(",\"", stringify!($name), "\":"), $fact);)+
    }};
}

impl<S: Sink> Listing<S> {
    /// Lists every event into `sink`.
    pub fn new(sink: S, style: Style) -> Self {
        let (lines, maps, gtids, file, time) = Default::default();
        Self { start: None, stop: None, sink, style, lines, listed: 0, is_done: false, maps, gtids, file, time }
    }

    /// Writes the last lines, and returns how many there were in all.
    pub fn finish(mut self) -> Result<u64, Error> {
        Ok(self.sink.write(&self.lines).map(|()| self.listed)?)
    }

    fn write(&mut self, located: &Located<'_>) -> Result<(), Cause> {
        let (header, style) = (&located.event.header, self.style);
        if !Arc::ptr_eq(&self.file.0, located.file) {
            self.file = (located.file.clone(), Spelled::new(located.file, style));
        }
        let mut line = Line { out: BlockWriter::new(&mut self.lines), style, gtids: &mut self.gtids };
        if style == Style::Json {
            line.out.push_all(br#"{"type":""#);
            line.kind(header.kind);
            line.out.push_all(b"\"");
            facts!(line; file: &self.file.1, pos: located.offset, in_payload: located.in_payload, bytes: header.len);
            facts!(line; ts_ms: u64::from(header.timestamp) * 1000, server_id: header.server_id);
        } else {
            if self.time.0.replace(header.timestamp) != Some(header.timestamp) {
                self.time.1 = format!(" {}  ", local_time(header.timestamp.into()));
            }
            self.file.1.write(&mut line);
            line.out.push_all(b":");
            line.left_aligned(10, |line| located.offset.write(line));
            line.out.push_slice(self.time.1.as_bytes());
            line.left_aligned(19, |line| {
                line.spaces(2 * usize::from(located.in_payload));
                line.kind(header.kind);
            });
            line.spaces(1 + 6_usize.saturating_sub(header.len.max(1).ilog10() as usize));
            header.len.write(&mut line);
            line.out.push_all(b" B ");
        }
        describe(&located.event, &mut self.maps, &mut line)?;
        line.out.push_slice(if style == Style::Json { b"}\n" } else { b"\n" });
        Ok(())
    }
}

impl<S: Sink> Visitor for Listing<S> {
    type Error = Error;

    fn event(&mut self, located: &Located<'_>) -> Result<(), Error> {
        let is_before = |bound: &Position| bound.is_after(&located.position());
        self.is_done |= self.stop.as_ref().and_then(is_before) == Some(false);
        let is_outside = self.is_done || self.start.as_ref().and_then(is_before) == Some(true);
        // The first rows events listed may need a table map from before the start.
        if is_outside && located.event.header.kind != EventType::TABLE_MAP {
            return Ok(());
        }
        let start = self.lines.len();
        let written = self.write(located);
        match written {
            Ok(()) if !is_outside => self.listed += 1,
            _ => self.lines.truncate(start),
        }
        written.map_err(|cause| source::Error::from(change::Error::new(located.position(), cause)))?;
        if self.lines.len() >= FULL {
            let written = self.sink.write(&self.lines);
            self.lines.clear();
            written?;
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.is_done
    }

    fn end_transaction(&mut self) {
        self.maps.end_statement();
    }
}

/// Appends what the event itself says.
fn describe(event: &RawEvent<'_>, maps: &mut TableMapCache<Mapped>, line: &mut Line<'_>) -> Result<(), Cause> {
    let text = String::from_utf8_lossy;
    match event.parse()? {
        Event::FormatDescription(log) => {
            facts!(line; server_version: log.server_version, checksums: log.format.checksums)
        }
        Event::Rotate { file, position } => facts!(line; next_file: file, next_pos: position),
        Event::Incident { code, message } => facts!(line; code: code, message: &*text(message)),
        Event::Gtid(start) => facts!(line;
            gtid: start.gtid,
            last_committed: start.last_committed,
            sequence_number: start.sequence_number,
            commit_micros: start.commit_micros,
            transaction_bytes: start.transaction_len,
        ),
        Event::MariaDbGtid(start) => facts!(line; gtid: start.gtid, xa: start.xa.map(Shown)),
        Event::PreviousGtids(gtids) => facts!(line; gtids: Shown(gtids)),
        Event::Query(query) | Event::LoadQuery { query, .. } => facts!(line;
            thread_id: query.thread_id,
            db: Some(&*text(query.database)).filter(|name| !name.is_empty()),
            seconds: Some(query.duration.cast_signed()).filter(|&seconds| seconds != 0),
            error_code: Some(query.error_code).filter(|&code| code != 0),
            sql: shown_sql(event)?.as_deref(),
        ),
        Event::RowsQuery(_) => facts!(line; sql: shown_sql(event)?.as_deref()),
        Event::Xid(xid) => facts!(line; xid: xid),
        Event::XaPrepare { one_phase, id } => facts!(line; xa: Shown(id), one_phase: one_phase),
        Event::TableMap(event) => {
            let index = match maps.find(&event) {
                Some(index) => index,
                None => maps.insert(event, Mapped::new(event, line.style)?),
            };
            let map = maps.open(event.table_id, index)?;
            facts!(line; db: &map.database, table: &map.table, table_id: event.table_id, columns: map.columns);
        }
        Event::Rows(event) => {
            let map = maps.get(event.table_id);
            facts!(line;
                db: map.map(|map| &map.database),
                table: map.map(|map| &map.table),
                table_id: event.table_id,
                rows: map.and_then(|map| map.plan.as_ref()?.count(event.rows).ok()),
            );
            if event.has(RowsEvent::STATEMENT_END) {
                maps.end_statement();
            }
        }
        Event::Payload(payload) => facts!(line; compressed: payload.compressed, raw_bytes: payload.inflated_len),
        Event::LastInsertId(id) => facts!(line; last_insert_id: id),
        Event::InsertId(id) => facts!(line; insert_id: id),
        Event::Rand(seeds) => facts!(line; seeds: seeds),
        // Its value may be a password that the next statement uses.
        Event::UserVar { name, .. } => facts!(line; name: &*text(name)),
        Event::LoadBlock { file_id, .. } | Event::DeleteFile { file_id } | Event::OldExecuteLoad { file_id } => {
            facts!(line; file_id: file_id);
        }
        Event::OldLoad { database, table } => facts!(line; db: &*text(database), table: &*text(table)),
        Event::TransactionContext { server_uuid, thread_id } => {
            facts!(line; server_uuid: &*text(server_uuid), thread_id: thread_id);
        }
        Event::ViewChange { view_id, sequence } => facts!(line; view_id: &*text(view_id), sequence: sequence),
        Event::BinlogCheckpoint { file } => facts!(line; oldest_needed: file),
        _ => {}
    }
    Ok(())
}
