//! Deciding what to do next, and which chunks to read.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::Duration;

use super::chunk::Chunk;
use super::key::Key;
use super::query::TableQuery;
use super::workers::{SESSION, Workers};
use super::{Context, Snapshot};
use crate::change::{Position, TableProgress};
use crate::schema::{TableName, quote_text};
use crate::source::Error;
use crate::source::server::code;

/// The rows in a table's first chunks, before their size is known.
const FIRST_CHUNK_ROWS: u64 = 2048;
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
    /// A keyless table is too large to hold, so its rows go out as they come, while the log waits.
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
                if let Some(name) = self.next_table().filter(|name| self.keyless.tables.contains(name)) {
                    self.keyless.prepare_try(name, context.remote, self.options.lock_keyless_tables)?;
                }
                self.phase = Phase::CatchingUp(context.connection.log_end()?);
            }
            Phase::Doubting(_, name, Error::Server(error)) if error.is_any_of(&code::NO_SUCH_TABLE) => {
                self.finish_table(&name);
            }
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
        context.connection.execute(SESSION)?;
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

    /// The table after the one with the newest chunk. Keyless ones go one at a time, once the others are done.
    fn next_table(&self) -> Option<Arc<TableName>> {
        let newest = self.chunks.back().map(|chunk| &chunk.query.name);
        let later = self.tables.range::<Arc<TableName>, _>((newest.map_or(Unbounded, Excluded), Unbounded));
        let keyed = later.map(|(name, _)| name).find(|name| !self.keyless.tables.contains(*name));
        keyed.or(self.tables.keys().next().filter(|_| newest.is_none())).cloned()
    }

    /// The table that the next chunk is of, and the key that it starts after.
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
        while self.chunks.len() <= self.options.parallelism.get()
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
        if self.needs_barrier && !self.options.without_barrier {
            self.barrier.wait(
                context.remote,
                context.connection,
                &context.decoder.position(),
                context.decoder.gtids(),
            )?;
            // A commit from before the first barrier was not read, and may be an XA one too.
            if self.last_xa.is_some() || self.query.is_none() {
                self.prepared_xa.outlast(context.connection, &context.remote.stop)?;
            }
            if let Some(read) = self.last_xa.take() {
                std::thread::sleep(XA_GRACE.saturating_sub(read.elapsed()));
            }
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
        if query.keyed.is_none() && self.keyless.tables.insert(name.clone()) {
            return Ok(());
        }
        let end = query.chunk_end(context.connection, after, planned_rows)?;
        let workers = self.workers.as_ref().expect("they start first");
        let receiver = workers.fetch(&query, query.select(after, end.as_ref()), query.can_shrink(planned_rows));
        let (first_missed, blocks) = (self.withheld.count, Default::default());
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

    pub(super) fn doubt(&mut self, context: &mut Context<'_>, name: Arc<TableName>, error: Error) -> Result<(), Error> {
        if is_lost_connection(&error) {
            return Err(error);
        }
        self.abandon_chunks();
        self.phase = Phase::Doubting(context.connection.log_end()?, name, error);
        Ok(())
    }
}

fn is_lost_connection(error: &Error) -> bool {
    match error {
        Error::Server(error) => error.is_transient() || error.server_code().is_none(),
        _ => false,
    }
}
