//! Deciding what to do next, and which chunks to read.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::Duration;

use super::chunk::{Chunk, Extent};
use super::key::{Index, Key, QUERY_LEN};
use super::query::TableQuery;
use super::solo::Reason;
use super::workers::{SESSION, Workers};
use super::{Context, Snapshot};
use crate::change::{Position, TableProgress};
use crate::schema::{TableName, quote_text};
use crate::source::Error;
use crate::source::server::{Connection, code};

/// The rows in a table's first chunks, before their size is known.
const FIRST_CHUNK_ROWS: u64 = 2048;
/// While the planning connection waits for a lock, the log is not read and no signal is heeded.
const LOCK_PATIENCE_SECONDS: u32 = 1;
/// The most missing keys in a chunk. Fewer than this wait for the table's end.
const KEYS_IN_CHUNK: usize = 500;
/// Some servers release an XA transaction's rows a moment after they count it as committed, and not all tell when.
const XA_GRACE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) enum Phase {
    /// No chunk is under way. The log is read to its end first, so that little needs to be withheld.
    #[default]
    Behind,
    CatchingUp(Position),
    Reading,
    /// A table could not be read. That is an error unless the log, up to this position, has DDL that explains it.
    Doubting(Position, Arc<TableName>, Error),
    /// A table that takes one SELECT is too large to hold, so its rows go out as they come, while the log waits.
    Pouring,
}

impl Snapshot {
    /// Takes the next step, and gives the position up to which the log must be read before another, if any.
    ///
    /// The decoder must be between transactions, and the output settled.
    pub fn advance(&mut self, context: &mut Context<'_>) -> Result<Option<Position>, Error> {
        if let Phase::CatchingUp(end) | Phase::Doubting(end, ..) = &self.phase
            && context.decoder.position() < *end
        {
            return Ok(Some(end.clone()));
        }
        match std::mem::take(&mut self.phase) {
            Phase::Behind => {
                if self.workers.is_none() {
                    self.prepare(context)?;
                }
                if let Some(name) = self.next_table() {
                    self.solo.prepare_try(&name, context.remote, self.options.lock_keyless_tables)?;
                }
                self.phase = Phase::CatchingUp(context.connection.log_end()?);
            }
            Phase::Doubting(_, name, Error::Server(error)) if error.is_any_of(&code::NO_SUCH_TABLE) => {
                if self.tables.get(&name) == Some(&TableProgress::Vanished) {
                    self.truncate_if_restarting(&name, context);
                }
                self.finish_table(&name);
            }
            Phase::Doubting(_, name, _) if is_view_or_sequence(context.connection, &name)? => self.finish_table(&name),
            Phase::Doubting(_, name, Error::Server(error)) => {
                return Err(Error::Refused(format!("cannot take a snapshot of {name}: {error}")));
            }
            Phase::Doubting(.., error) => return Err(error),
            Phase::CatchingUp(_) | Phase::Reading => {
                self.phase = Phase::Reading;
                self.start_chunks(context)?;
                return self.tend_oldest_chunk(context);
            }
            Phase::Pouring => {
                self.phase = Phase::Pouring;
                let chunk = &mut self.chunks[0];
                chunk.receive();
                chunk.failure.take().map_or(Ok(()), Err)?;
                self.release_oldest_chunk(context)?;
            }
        }
        Ok(None)
    }

    fn prepare(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        context.connection.execute(format!("{SESSION}; SET lock_wait_timeout = {LOCK_PATIENCE_SECONDS}"))?;
        self.workers = Some(Workers::start(context.remote, self.options.parallelism.get()));
        let mut databases: Vec<_> = self.tables.keys().map(|name| quote_text(&name.database)).collect();
        databases.dedup();
        let sizes = "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_ROWS FROM information_schema.TABLES WHERE TABLE_SCHEMA IN";
        self.expected_rows = 0;
        for row in context.connection.query(format!("{sizes} ({})", databases.join(", ")))?.iter() {
            if self.tables.contains_key(&TableName::new(row.get::<String>(0)?, row.get::<String>(1)?)) {
                self.expected_rows += row.optional::<u64>(2)?.unwrap_or(0);
            }
        }
        Ok(())
    }

    /// The table after the one with the newest chunk. Solo ones go one at a time, once the others are done.
    fn next_table(&self) -> Option<Arc<TableName>> {
        let newest = self.chunks.back().map(|chunk| &chunk.query.name);
        let later = self.tables.range::<Arc<TableName>, _>((newest.map_or(Unbounded, Excluded), Unbounded));
        let usual = later.map(|(name, _)| name).find(|name| self.solo.reason(name).is_none());
        usual.or(self.solo.next().filter(|_| newest.is_none())).cloned()
    }

    /// The table that the next chunk is of, and the key that it starts after. That is empty past the table's end.
    fn next_chunk(&self) -> Option<(Arc<TableName>, Option<Key>)> {
        if let Some(Chunk { query, end: Some(end), .. }) = self.chunks.back() {
            return Some((query.name.clone(), Some(end.clone())));
        }
        let name = self.next_table()?;
        let after = if let TableProgress::After(bound) = &self.tables[&name] { Some(bound.key.clone()) } else { None };
        Some((name, after))
    }

    /// Starts chunks until every worker has one, and one more is waiting.
    fn start_chunks(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        while self.chunks.len() + self.restraint <= self.options.parallelism.get()
            && let Some((name, after)) = self.next_chunk()
        {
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
        let Context { remote, connection, decoder } = context;
        self.barrier.wait(remote, connection, &decoder.position(), decoder.gtids())?;
        // A commit from before the first barrier was not read, and may be an XA one too.
        if self.last_xa.is_some() || self.query.is_none() {
            self.prepared_xa.outlast(connection, &remote.stop)?;
        }
        if let Some(read) = self.last_xa.take() {
            std::thread::sleep(XA_GRACE.saturating_sub(read.elapsed()));
        }
        Ok(())
    }

    fn start_chunk(
        &mut self,
        context: &mut Context<'_>,
        name: &Arc<TableName>,
        after: Option<&Key>,
    ) -> Result<(), Error> {
        let (query, mut planned_rows) = self.query_for(context, name)?;
        let is_past_end = after.is_some_and(Key::is_empty);
        let solo_reason = match &query.keyed {
            None => Some(Reason::NoKey),
            Some(_) if is_past_end => Some(Reason::MissingRows),
            Some(keyed) => (!keyed.has_ranges).then_some(Reason::NoRanges),
        };
        if solo_reason.is_some() && !is_past_end && after.is_some() {
            self.restart_table(name, "a key that has lost its order");
            return Ok(());
        }
        if let Some(reason) = solo_reason.filter(|_| self.solo.reason(name).is_none()) {
            self.solo.insert(name.clone(), reason);
            return Ok(());
        }
        self.solo.note_try(name);
        let has_many_missing = self.missing(name).is_some_and(|missing| missing.len() >= KEYS_IN_CHUNK);
        let selects_keys = is_past_end || (has_many_missing && !self.has_just_selected_keys);
        let keys = if selects_keys { self.some_missing_keys(name, planned_rows) } else { BTreeSet::new() };
        if is_past_end && keys.is_empty() {
            self.finish_table(name);
            return Ok(());
        }
        let (extent, end, sql) = if !keys.is_empty() {
            planned_rows = keys.len() as u64;
            let sql = query.select_keys(&keys);
            (Extent::Keys(keys), after.filter(|_| !is_past_end).cloned(), sql)
        } else if solo_reason.is_some() {
            (Extent::Table, None, query.select(None, None))
        } else {
            let end = query.chunk_end(context.connection, after, planned_rows)?;
            let sql = query.select(after, end.as_ref());
            (Extent::Range, end, sql)
        };
        self.has_just_selected_keys = matches!(extent, Extent::Keys(_));
        let workers = self.workers.as_ref().expect("they start first");
        self.chunks.push_back(Chunk {
            receiver: workers.fetch(&query, sql, extent.can_shrink(planned_rows)),
            query,
            extent,
            end,
            planned_rows,
            first_missed: self.withheld.count,
            high_mark: None,
            has_met_ddl: false,
            edits: Default::default(),
            unknown: Default::default(),
            blocks: Default::default(),
            failure: None,
        });
        Ok(())
    }

    /// As many as one SELECT can ask for, of those that no chunk under way has.
    fn some_missing_keys(&self, name: &TableName, rows: u64) -> BTreeSet<Key> {
        let is_taken = |key: &Key| {
            let mut chunks = self.chunks.iter().filter(|chunk| *chunk.query.name == *name);
            chunks.any(|chunk| matches!(&chunk.extent, Extent::Keys(keys) if keys.contains(key)))
        };
        let mut len = 0;
        let fits = |key: &&Key| {
            let has_room = len < QUERY_LEN / 2;
            len += key.iter().map(|part| 2 * part.len() + 128).sum::<usize>();
            has_room
        };
        let free = self.missing(name).into_iter().flatten().filter(|key| !is_taken(key));
        free.take(KEYS_IN_CHUNK.min(rows as usize)).take_while(fits).cloned().collect()
    }

    /// How to read the table, and how many rows its next chunk should have.
    fn query_for(&mut self, context: &mut Context<'_>, name: &Arc<TableName>) -> Result<(Arc<TableQuery>, u64), Error> {
        if let Some(current) = self.query.clone().filter(|(query, _)| query.name == *name) {
            return Ok(current);
        }
        context.decoder.look_up(name)?;
        let definition = context.decoder.catalog().table(&name.database, &name.table);
        let Some(definition) = definition.filter(|definition| !definition.is_sequence) else {
            context.connection.execute(format!("SELECT 1 FROM {} LIMIT 0", name.quoted()))?;
            let remedy = "leave it out with --exclude-tables";
            return Err(Error::Refused(format!(
                "cannot take a snapshot of {name}, whose definition is unknown; {remedy}"
            )));
        };
        let index = Index::of(definition).filter(|_| self.solo.reason(name) != Some(Reason::KeyNotLogged));
        let filter = &context.decoder.options().filter;
        let query = TableQuery::new(name.clone(), definition, index, filter, context.connection)?;
        self.secret_keys.extend(query.table.has_filtered_key.then(|| name.clone()));
        Ok(self.query.insert((query.into(), FIRST_CHUNK_ROWS.min(self.options.chunk_rows.get()))).clone())
    }

    pub(super) fn doubt(&mut self, context: &mut Context<'_>, name: Arc<TableName>, error: Error) -> Result<(), Error> {
        if matches!(&error, Error::Server(error) if error.is_any_of(&[code::LOCK_WAIT])) {
            self.abandon_chunks();
            self.note_setback(&name, "another session's lock");
            return Ok(());
        }
        if is_lost_connection(&error) {
            return Err(error);
        }
        self.abandon_chunks();
        self.phase = Phase::Doubting(context.connection.log_end()?, name, error);
        Ok(())
    }
}

/// DDL can give one of those the name of an unfinished table.
fn is_view_or_sequence(connection: &mut Connection, name: &TableName) -> Result<bool, Error> {
    let (database, table) = (quote_text(&name.database), quote_text(&name.table));
    let found = connection.query(format!(
        "SELECT 1 FROM information_schema.TABLES \
         WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = {table} AND TABLE_TYPE IN ('VIEW', 'SEQUENCE')"
    ))?;
    Ok(!found.is_empty())
}

fn is_lost_connection(error: &Error) -> bool {
    match error {
        Error::Server(error) => error.is_transient() || error.server_code().is_none(),
        _ => false,
    }
}
