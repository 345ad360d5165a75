//! Reading the rows that exist, woven into the log so that the output is a strict changelog.
//!
//! A table is read in chunks of its key, several at a time and with no locks. Before a chunk's SELECT, a barrier waits
//! until all the log read so far is visible. After it, the log is read up to where it then ended, and the changes to
//! the chunk's keys are merged in. Its rows then hold at exactly that position, and later changes to them are delivered.
//!
//! The last key delivered is the table's *edge*. Where the log gives too little to work out a row at or before the
//! edge, its key is kept with the edge as *missing*, and a later chunk selects just such keys.
//!
//! [`State`] has what is known, in parts by how long each lasts. Two things move it on, in turns:
//!
//! - [`Snapshot::fill`], for each of the log's entries: [`route`] places rows, and [`ddl`] follows statements.
//! - [`Snapshot::advance`], when the log waits, by [`Phase`]: [`plan`] starts chunks, and [`release`] ends them.

mod chunk;
mod ddl;
mod deferred;
mod encode;
mod key;
mod merge;
mod options;
mod outbox;
mod plan;
mod query;
mod release;
mod route;
mod state;
mod tables;
mod unmerged;
mod workers;

use std::collections::BTreeSet;

pub use options::SnapshotOptions;
pub(super) use state::Context;
pub(super) use tables::Tables;

use super::Error;
use crate::change::{Batch, OpSet, Position, Progress, TableProgress};
use crate::client::{Connection, code};
use crate::schema::{TableName, quote_text};
use outbox::Outbox;
use state::{Phase, State};

#[derive(Default)]
pub(super) struct Snapshot {
    state: State,
    /// The log's entries, of which `routed` have been dealt with.
    logged: Batch,
    routed: usize,
    /// The server's estimate of the unfinished tables' rows, when it was last connected to.
    pub expected_rows: u64,
}

impl Snapshot {
    pub fn new(options: &SnapshotOptions, skip_ops: OpSet, tables: Tables) -> Self {
        let outbox = Outbox { skip_ops, ..Outbox::default() };
        Self { state: State { options: options.clone(), tables, outbox, ..State::default() }, ..Self::default() }
    }

    pub fn tables(&mut self) -> &mut Tables {
        &mut self.state.tables
    }

    /// Starts all `tables` afresh after a gap in the log, and empties those of the `earlier` ones that have gone.
    pub fn restart<'a>(&mut self, tables: &BTreeSet<TableName>, earlier: impl Iterator<Item = &'a TableName>) {
        *self.tables().edit() = earlier.map(|name| (name.clone().into(), TableProgress::Vanished)).collect();
        tables.iter().for_each(|name| self.tables().set(name.clone(), TableProgress::Restarting));
        self.state.deferred = Default::default();
    }

    /// Whether there is nothing left to do, so that the log's entries can go straight out.
    pub fn is_finished(&self) -> bool {
        self.state.tables.is_empty() && self.is_settled()
    }

    /// Whether the output has all that the decoder's position and the tables' progress say it has.
    pub fn is_settled(&self) -> bool {
        let logged = self.logged.entries();
        self.state.outbox.ready.is_empty()
            && self.routed == logged.len()
            && logged.last().is_none_or(|entry| entry.closes)
            && self.state.outbox.held.is_none()
    }

    /// How many rows have been read since the last call.
    pub fn take_rows_read(&mut self) -> u64 {
        std::mem::take(&mut self.state.outbox.unreported_rows)
    }

    pub fn disconnect(&mut self) {
        self.state.disconnect();
    }

    /// Like the decoder's `fill`, with the snapshot's rows added and the changes that they cover taken out.
    pub fn fill(&mut self, context: &mut Context<'_>, batch: &mut Batch) -> Result<Progress, Error> {
        if !self.state.outbox.ready.is_empty() {
            while let Some(entry) = self.state.outbox.ready.pop_front_if(|_| !batch.is_full()) {
                batch.push(entry);
            }
            return Ok(Progress::BatchFull);
        }
        let mut progress = Ok(Progress::BatchFull);
        // After an error, the entries that were left are routed again.
        if self.routed == self.logged.entries().len() {
            self.logged.clear();
            self.routed = 0;
            // Changes that are not wanted in the output still decide what a chunk holds.
            context.decoder.set_skip_ops(OpSet::default());
            progress = context.decoder.fill(&mut self.logged);
            context.decoder.set_skip_ops(self.state.outbox.skip_ops);
            context.decoder.forget_committed_xa();
        }
        // DDL can change where keys belong, so each stretch of rows is placed by itself.
        for entries in self.logged.entries()[self.routed..].chunk_by(|a, b| a.table().is_some() && b.table().is_some())
        {
            self.state.route(context.connection, entries, batch)?;
            self.routed += entries.len();
        }
        Ok(progress?)
    }

    /// Takes the next step, and gives the position up to which the log must be read before another, if any.
    ///
    /// The decoder must be between transactions, and the output settled.
    pub fn advance(&mut self, context: &mut Context<'_>) -> Result<Option<Position>, Error> {
        let state = &mut self.state;
        if let Phase::CatchingUp(log_end) | Phase::AwaitingDdl { log_end, .. } = &state.attempt.phase
            && context.decoder.position() < *log_end
        {
            return Ok(Some(log_end.clone()));
        }
        match std::mem::take(&mut state.attempt.phase) {
            Phase::Idle => {
                if state.connected.workers.is_none() {
                    self.expected_rows = plan::start_workers(state, context)?;
                }
                if let Some(name) = plan::next_table(state) {
                    let lock_on = state.options.lock_keyless_tables.then_some(context.server);
                    state.attempt.lock = state.deferred.before_try(&name, lock_on)?;
                }
                state.attempt.phase = Phase::CatchingUp(context.connection.log_end()?);
            }
            Phase::CatchingUp(_) | Phase::Reading => {
                state.attempt.phase = Phase::Reading;
                plan::start_chunks(state, context)?;
                return release::await_oldest_chunk(state, context);
            }
            Phase::ReadingUnbuffered => {
                state.attempt.phase = Phase::ReadingUnbuffered;
                let chunk = &mut state.attempt.chunks[0];
                chunk.receive();
                chunk.failure.take().map_or(Ok(()), Err)?;
                release::release_oldest_chunk(state, context)?;
            }
            // No DDL has come, so the table is passed over only if it is not one any more.
            Phase::AwaitingDdl { table, error, .. } => {
                match error {
                    Error::Server(error) if error.is_any_of(&code::NO_SUCH_TABLE) => {
                        if state.tables.get(&table) == Some(&TableProgress::Vanished) {
                            state.truncate_if_stale(&table, context);
                        }
                    }
                    _ if is_view_or_sequence(context.connection, &table)? => {}
                    Error::Server(error) => {
                        return Err(Error::Refused(format!("cannot take a snapshot of {table}: {error}")));
                    }
                    error => return Err(error),
                }
                state.finish_table(&table);
            }
        }
        Ok(None)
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
