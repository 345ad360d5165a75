//! Deciding which chunks to read, and bringing the oldest to an end.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::chunk::Chunk;
use super::key::Key;
use super::query::TableQuery;
use super::workers::{MOST_CHUNK_BYTES, SESSION, Workers};
use super::{Context, Next, Snapshot};
use crate::change::{Bound, Entry, Op, Origin, Position, TableProgress};
use crate::schema::TableName;
use crate::source::Error;
use crate::source::server::{Connection, Recovery};
use crate::source::stream::{barrier, log_end};

/// The rows in a table's first chunks, before their size is known.
const FIRST_CHUNK_ROWS: u64 = 2048;
/// Some servers release an XA transaction's rows a moment after they count it as committed.
const XA_GRACE: Duration = Duration::from_millis(100);
const NO_SUCH_TABLE: [u16; 2] = [1049, 1146];

#[derive(Default)]
pub(super) struct Phase {
    state: State,
    /// Holds a keyless table's writers off until its read view is open.
    lock: Option<Connection>,
    /// The keyless table that has been waiting for a pause in its writes, since when, and whether that has been said.
    waiting: Option<(Arc<TableName>, Instant, bool)>,
}

#[derive(Default)]
enum State {
    /// No chunk is under way. The log is read to its end first, so that little needs to be withheld.
    #[default]
    Behind,
    CatchingUp(Position),
    Reading,
    /// A table could not be read. That is an error unless the log, up to this position, has DDL that explains it.
    Doubting(Position, Arc<TableName>, Error),
    /// A keyless table is too large to hold, so its rows go out as they come, while the log waits.
    Pouring,
}

impl Phase {
    pub fn start_over(&mut self) {
        (self.state, self.lock) = (State::Behind, None);
    }
}

impl Snapshot {
    /// Takes the next step. The decoder must be between transactions, and the output settled.
    pub fn advance(&mut self, context: &mut Context<'_>) -> Result<Next, Error> {
        if let State::CatchingUp(end) | State::Doubting(end, ..) = &self.phase.state
            && context.decoder.position() < *end
        {
            return Ok(Next::ReadLogTo(end.clone()));
        }
        match std::mem::take(&mut self.phase.state) {
            State::Behind => {
                if self.workers.is_none() {
                    self.prepare(context)?;
                }
                self.lock_keyless_table(context)?;
                self.phase.state = State::CatchingUp(log_end(context.connection)?);
            }
            State::Doubting(_, name, Error::Server(error))
                if error.server_code().is_some_and(|code| NO_SUCH_TABLE.contains(&code)) =>
            {
                self.finish_table(&name);
            }
            State::Doubting(_, name, Error::Server(error)) => {
                return Err(Error::Refused(format!("cannot take a snapshot of {name}: {error}")));
            }
            State::Doubting(.., error) => return Err(error),
            State::CatchingUp(_) | State::Reading => {
                self.phase.state = State::Reading;
                self.start_chunks(context)?;
                return self.tend_oldest_chunk(context);
            }
            State::Pouring => {
                self.phase.state = State::Pouring;
                let chunk = &mut self.chunks[0];
                chunk.receive();
                chunk.failure.take().map_or(Ok(()), Err)?;
                self.release_oldest_chunk(context)?;
            }
        }
        Ok(Next::Continue)
    }

    fn prepare(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        context.connection.execute(SESSION)?;
        self.workers = Some(Workers::start(&context.remote, self.options.parallelism.get()));
        let mut databases: Vec<_> = self.tables.keys().map(|name| crate::schema::quote_text(&name.database)).collect();
        databases.dedup();
        let sizes = "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_ROWS FROM information_schema.TABLES WHERE TABLE_SCHEMA IN";
        let mut expected = 0;
        for row in context.connection.query(format!("{sizes} ({})", databases.join(", ")))?.iter() {
            if self.tables.contains_key(&TableName::new(row.get::<String>(0)?, row.get::<String>(1)?)) {
                expected += row.optional::<u64>(2)?.unwrap_or(0);
            }
        }
        let mut status = self.monitor.edit();
        status.snapshot_rows_expected = status.snapshot_rows_expected.max(expected);
        Ok(())
    }

    /// The table after the one with the newest chunk. Keyless ones go one at a time, once the others are done.
    fn next_table(&self) -> Option<Arc<TableName>> {
        let newest = self.chunks.back().map(|chunk| &chunk.query.name);
        let mut later = self
            .tables
            .range::<Arc<TableName>, _>((newest.map_or(Unbounded, Excluded), Unbounded))
            .map(|(name, _)| name);
        let only_keyless_left = self.keyless.len() == self.tables.len();
        if only_keyless_left {
            later.next().filter(|_| newest.is_none())
        } else {
            later.find(|name| !self.keyless.contains(*name))
        }
        .cloned()
    }

    fn lock_keyless_table(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        let Some(name) = self.next_table().filter(|name| self.keyless.contains(name)) else { return Ok(()) };
        let (_, since, said) = match &mut self.phase.waiting {
            Some(waiting) if waiting.0 == name => waiting,
            // The first try is without a lock or a pause.
            other => {
                *other = Some((name, Instant::now(), false));
                return Ok(());
            }
        };
        if self.options.lock_keyless_tables {
            let mut connection = context.remote.connect()?;
            // Writers queue behind a waiting lock, so it must not wait long.
            connection.execute(format!("SET lock_wait_timeout = 5; LOCK TABLES {} READ", name.quoted()))?;
            self.phase.lock = Some(connection);
            return Ok(());
        }
        if since.elapsed() > Duration::from_secs(1) && !std::mem::replace(said, true) {
            log::warn!(
                "{name} has no key, so it is read when its writers pause; add a primary key, or use --lock-keyless-tables"
            );
        }
        std::thread::sleep((since.elapsed() / 16).min(Duration::from_millis(200)));
        Ok(())
    }

    /// Starts chunks until every worker has one, and one more is waiting.
    fn start_chunks(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        while self.chunks.len() <= self.options.parallelism.get() {
            let unfinished =
                self.chunks.back().and_then(|chunk| Some((chunk.query.name.clone(), Some(chunk.end.clone()?))));
            let Some((name, after)) = unfinished.or_else(|| {
                let name = self.next_table()?;
                let after =
                    if let TableProgress::After(bound) = &self.tables[&name] { Some(bound.key.clone()) } else { None };
                Some((name, after))
            }) else {
                break;
            };
            self.await_visibility(context)?;
            match self.start_chunk(context, &name, after.as_ref()) {
                Ok(()) => {}
                // The chunks before it come first.
                Err(error) if !is_lost_connection(&error) && !self.chunks.is_empty() => break,
                Err(error) => return self.doubt(context, name, error),
            }
        }
        Ok(())
    }

    fn await_visibility(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        if self.needs_barrier && !self.options.without_barrier {
            barrier(context.connection, &context.decoder.position(), context.decoder.gtids(), &context.remote.stop)?;
            std::thread::sleep(
                self.last_xa.take().map_or(Duration::ZERO, |read| XA_GRACE.saturating_sub(read.elapsed())),
            );
        }
        self.needs_barrier = false;
        Ok(())
    }

    fn start_chunk(
        &mut self,
        context: &mut Context<'_>,
        name: &Arc<TableName>,
        after: Option<&Key>,
    ) -> Result<(), Error> {
        let (query, planned_rows) = match self.query.clone().filter(|(query, _)| query.name == *name) {
            Some(current) => current,
            None => {
                context.decoder.look_up(name)?;
                let Some(definition) = context.decoder.catalog().table(&name.database, &name.table) else {
                    context.connection.execute(format!("SELECT 1 FROM {} LIMIT 0", name.quoted()))?;
                    let remedy = "leave it out with --exclude-tables";
                    return Err(Error::Refused(format!(
                        "cannot take a snapshot of {name}, whose definition is unknown; {remedy}"
                    )));
                };
                let query = TableQuery::new(name.clone(), definition, &self.filter, context.connection)?;
                self.query.insert((query.into(), FIRST_CHUNK_ROWS.min(self.options.chunk_rows.get()))).clone()
            }
        };
        if query.keyed.is_none() && self.keyless.insert(name.clone()) {
            return Ok(());
        }
        let end = query.chunk_end(context.connection, after, planned_rows)?;
        let receiver =
            self.workers.as_ref().expect("they start first").fetch(&query, query.select(after, end.as_ref()));
        let (first_missed, blocks) = (self.withheld_count, Default::default());
        self.chunks.push_back(Chunk {
            query,
            end,
            planned_rows,
            first_missed,
            high_mark: None,
            blocks,
            failure: None,
            receiver,
        });
        Ok(())
    }

    fn doubt(&mut self, context: &mut Context<'_>, name: Arc<TableName>, error: Error) -> Result<(), Error> {
        if is_lost_connection(&error) {
            return Err(error);
        }
        self.abandon_chunks();
        self.phase.state = State::Doubting(log_end(context.connection)?, name, error);
        Ok(())
    }

    fn tend_oldest_chunk(&mut self, context: &mut Context<'_>) -> Result<Next, Error> {
        let position = context.decoder.position();
        let Some(chunk) = self.chunks.front_mut() else { return Ok(Next::Continue) };
        let is_keyless = chunk.query.keyed.is_none();
        let can_shrink = chunk.planned_rows > 1 && !is_keyless;
        loop {
            if let Some(error) = chunk.failure.take() {
                let name = chunk.query.name.clone();
                return self.doubt(context, name, error).map(|()| Next::Continue);
            }
            if chunk.has_answered() && chunk.high_mark.is_none() {
                chunk.high_mark = Some(log_end(context.connection)?);
                self.phase.lock = None;
            }
            if chunk.is_complete() || (chunk.is_oversized() && (can_shrink || is_keyless)) {
                break;
            }
            if !chunk.receive() {
                // MyISAM puts readers behind a waiting writer, and that writer waits for our lock.
                self.phase.lock = None;
                let end = log_end(context.connection)?;
                return Ok(if position < end { Next::ReadLogTo(end) } else { Next::Continue });
            }
        }
        let rows: u64 = chunk.blocks.iter().map(|block| block.rows).sum();
        if let Some((_, planned_rows)) =
            self.query.as_mut().filter(|(query, _)| Arc::ptr_eq(query, &chunk.query) && rows > 0)
        {
            let fitting = rows * (MOST_CHUNK_BYTES / 4) as u64 / chunk.len() as u64;
            *planned_rows = fitting.clamp(1, self.options.chunk_rows.get());
        }
        if !chunk.is_complete() && can_shrink {
            self.query = Some((chunk.query.clone(), (rows / 4).clamp(1, chunk.planned_rows / 2)));
            self.abandon_chunks();
        } else if let Some(high_mark) = chunk.high_mark.clone().filter(|high_mark| position < *high_mark) {
            return Ok(Next::ReadLogTo(high_mark));
        } else if chunk.is_complete() {
            self.release_oldest_chunk(context)?;
        } else {
            let name = chunk.query.name.clone();
            self.truncate_if_restarting(&name, context);
            self.tables.insert(name, TableProgress::Restarting);
            (self.phase.state, self.has_news, self.must_store) = (State::Pouring, true, true);
        }
        Ok(Next::Continue)
    }

    /// Makes ready the rows that the oldest chunk has received, and ends the chunk if that is all of them.
    fn release_oldest_chunk(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        let chunk = &self.chunks[0];
        let (query, is_complete) = (chunk.query.clone(), chunk.is_complete());
        let bound = query
            .keyed
            .as_ref()
            .zip(chunk.end.clone())
            .map(|(keyed, key)| Bound { key, collations: keyed.collations.clone() });
        let keys: Vec<_> =
            self.withheld.iter().filter(|change| change.table == query.name).map(|change| &change.key).collect();
        let mut within = match query.keyed.as_ref().zip(bound.as_ref()) {
            Some((keyed, bound)) => keyed.index.are_within(context.connection, &keys, bound)?.into_iter(),
            None => vec![true; keys.len()].into_iter(),
        };
        let still_missed = self.chunks.get(1).map_or(u64::MAX, |next| next.first_missed);
        let mut changed = Vec::new();
        self.withheld.retain_mut(|change| {
            let is_merged = change.table == query.name && within.next() == Some(true);
            changed.extend(is_merged.then(|| (std::mem::take(&mut change.key), change.row.take())));
            !is_merged && change.number >= still_missed
        });
        self.withheld_bytes = self.withheld.iter().map(|change| change.weight).sum();

        if !matches!(self.phase.state, State::Pouring) {
            self.truncate_if_restarting(&query.name, context);
        }
        let (origin, first_row) = (self.origin(context), self.numbering.1);
        let entries = self.chunks[0].take_entries(changed, &origin, &mut self.numbering.1)?;
        self.make_ready(entries);
        self.monitor.edit().snapshot_rows += self.numbering.1 - first_row;
        if is_complete {
            self.chunks.pop_front();
            self.has_news = true;
            match bound {
                Some(bound) => _ = self.tables.insert(query.name.clone(), TableProgress::After(bound)),
                None => self.finish_table(&query.name),
            }
        }
        Ok(())
    }

    fn finish_table(&mut self, name: &TableName) {
        self.tables.remove(name);
        self.keyless.remove(name);
        self.has_news = true;
        if self.chunks.is_empty() {
            self.abandon_chunks();
        }
        if self.tables.is_empty() {
            self.disconnect();
        }
    }

    fn truncate_if_restarting(&mut self, name: &TableName, context: &Context<'_>) {
        if self.tables[name] == TableProgress::Restarting {
            if self.skip_ops.contains(Op::Truncate) {
                log::warn!(
                    "{name} is read again from its start, but `t` lines are skipped, so the output may keep stale rows"
                );
            }
            let origin = self.origin(context);
            self.make_ready(vec![Entry::truncation(origin, name)]);
        }
    }

    fn origin(&mut self, context: &Context<'_>) -> Origin {
        let position = context.decoder.position();
        if self.numbering.0 != position {
            self.numbering = (position.clone(), 0);
        }
        let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32;
        Origin { position, timestamp, server_id: context.remote.server_id, ..Origin::default() }
    }

    /// Queues `entries` as one transaction.
    fn make_ready(&mut self, entries: Vec<Entry>) {
        let entries: Vec<_> = entries.into_iter().filter_map(|entry| entry.skipping(self.skip_ops)).collect();
        let count = entries.len();
        self.ready.extend(entries.into_iter().zip(1..).map(|(entry, number)| Entry {
            opens: number == 1,
            closes: number == count,
            ..entry
        }));
    }
}

fn is_lost_connection(error: &Error) -> bool {
    match error {
        Error::Server(error) => error.recovery() == Recovery::Retry || error.server_code().is_none(),
        _ => false,
    }
}
