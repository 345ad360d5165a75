//! What a snapshot knows, in parts by how long each lasts, and the steps that end them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use super::SnapshotOptions;
use super::chunk::Chunk;
use super::deferred::Deferred;
use super::key::Key;
use super::outbox::Outbox;
use super::query::TableQuery;
use super::tables::Tables;
use super::unmerged::Unmerged;
use super::workers::Workers;
use crate::change::{Decoder, Entry, Op, Position, TableProgress};
use crate::client::{Connection, code};
use crate::schema::TableName;
use crate::source::Error;
use crate::source::server::{Barrier, PinnedServer, PreparedXa};

/// Past this many missing keys, which every checkpoint holds, a table starts again.
const MOST_MISSING_KEYS: usize = 100_000;
/// How often a table's work is thrown away before a warning says so.
const QUIET_SETBACKS: u32 = 20;

/// What the stream lends to its snapshot.
pub(crate) struct Context<'a> {
    pub server: &'a PinnedServer,
    pub connection: &'a mut Connection,
    pub decoder: &'a mut Decoder,
}

#[derive(Default)]
pub(super) struct State {
    pub options: SnapshotOptions,
    /// Survives a restart, in the checkpoint.
    pub tables: Tables,

    // These survive a lost connection. A restart finds out again what they say of the tables and their writers.
    pub outbox: Outbox,
    pub deferred: Deferred,
    /// How many fewer chunks than usual are under way. After a setback there is one, since that is the soonest done.
    pub restraint: usize,
    pub setbacks: BTreeMap<TableName, u32>,
    /// Whether the newest chunk was one of missing keys. They take turns with ranges.
    pub has_just_selected_keys: bool,
    /// When a change from an XA transaction was last withheld.
    pub last_xa: Option<Instant>,
    pub prepared_xa: PreparedXa,

    /// Survives a setback.
    pub connected: Connected,
    /// Survives none of those.
    pub attempt: Attempt,
}

/// What holds only for the present connections.
#[derive(Default)]
pub(super) struct Connected {
    pub workers: Option<Workers>,
    pub barrier: Barrier,
    /// The table that is being cut into chunks, and how many rows the next should have.
    pub cutting: Option<(Arc<TableQuery>, u64)>,
}

/// The chunks under way. A *setback*, such as DDL on their table, throws all this away, and they are read again.
#[derive(Default)]
pub(super) struct Attempt {
    pub phase: Phase,
    /// In key order, and so in the order in which they go out.
    pub chunks: VecDeque<Chunk>,
    pub unmerged: Unmerged,
    /// Holds a deferred table's writers off until its read view is open.
    pub lock: Option<Connection>,
}

/// What an attempt is doing. From any phase, a setback or the end of the last chunk leads back to `Idle`.
#[derive(Default)]
pub(super) enum Phase {
    /// No chunk is under way. The next step asks where the log ends.
    #[default]
    Idle,
    /// The stream reads the log up to there, so that little needs to be withheld later. `Reading` follows.
    CatchingUp(Position),
    /// Each step starts chunks, and waits for the oldest or lets it out. It can lead to either phase below.
    Reading,
    /// A table that takes one SELECT is too large to hold, so each step lets out the rows that have come, while the log
    /// waits. The table counts as `Restarting` until the last.
    ReadingUnbuffered,
    /// A table could not be read. That is an error unless the log, up to `log_end`, has DDL that explains it.
    AwaitingDdl { log_end: Position, table: Arc<TableName>, error: Error },
}

impl State {
    /// Forgets all that depends on the present connections.
    pub fn disconnect(&mut self) {
        self.abandon_chunks();
        self.connected = Connected::default();
    }

    pub fn abandon_chunks(&mut self) {
        self.attempt = Attempt::default();
    }

    /// Throws away the table's chunks, and those that follow them.
    pub fn abandon_chunks_of(&mut self, name: &TableName, cause: &str) {
        let Some(first) = self.attempt.chunks.iter().position(|chunk| chunk.is_of(name)) else { return };
        if first > 0 {
            return self.attempt.chunks.truncate(first);
        }
        self.abandon_chunks();
        self.restraint = self.options.parallelism.get();
        self.note_setback(name, cause);
    }

    pub fn note_setback(&mut self, name: &TableName, cause: &str) {
        let setbacks = self.setbacks.entry(name.clone()).or_default();
        *setbacks += 1;
        if *setbacks == QUIET_SETBACKS && self.deferred.reason(name).is_none() {
            log::warn!("the snapshot of {name} keeps being set back by {cause}; it goes on in the pauses between");
        }
    }

    /// Deals with an `error` from reading a table: the chunks are tried again, or the log must explain it.
    pub fn note_failure(
        &mut self,
        connection: &mut Connection,
        table: Arc<TableName>,
        error: Error,
    ) -> Result<(), Error> {
        if matches!(&error, Error::Server(error) if error.is_any_of(&[code::LOCK_WAIT])) {
            self.abandon_chunks();
            self.note_setback(&table, "another session's lock");
            return Ok(());
        }
        if is_lost_connection(&error) {
            return Err(error);
        }
        self.abandon_chunks();
        self.attempt.phase = Phase::AwaitingDdl { log_end: connection.log_end()?, table, error };
        Ok(())
    }

    /// Makes an unfinished table start again.
    pub fn restart_table(&mut self, name: &TableName, cause: &str) {
        self.abandon_chunks_of(name, cause);
        self.deferred.remove(name);
        self.tables.empty_first_if_ahead(name);
        if let Some(progress @ TableProgress::After(_)) = self.tables.edit().get_mut(name) {
            *progress = TableProgress::Restarting;
        }
    }

    pub fn finish_table(&mut self, name: &TableName) {
        self.tables.edit().remove_mut(name);
        self.deferred.remove(name);
        if self.attempt.chunks.is_empty() {
            self.abandon_chunks();
        }
        if self.tables.is_empty() {
            self.disconnect();
        }
    }

    /// Queues a truncation if the output may have stale rows of the table.
    pub fn truncate_if_stale(&mut self, name: &TableName, context: &Context<'_>) {
        if let TableProgress::Restarting | TableProgress::Vanished = self.tables[name] {
            if self.outbox.skip_ops.contains(Op::Truncate) {
                log::warn!(
                    "{name} is read again from its start, but `t` lines are skipped, so the output may keep stale rows"
                );
            }
            let origin = self.outbox.origin(context.decoder.position(), context.server.server_id);
            self.outbox.make_ready(vec![Entry::truncation(origin, name)]);
        }
    }

    /// Changes the missing keys of a table that has an edge.
    pub fn edit_missing(&mut self, name: &TableName, edit: impl FnOnce(&mut BTreeSet<Key>)) {
        if self.tables.edge(name).is_some()
            && let Some(TableProgress::After(edge)) = self.tables.edit().get_mut(name)
        {
            edit(&mut edge.missing);
            if edge.missing.len() > MOST_MISSING_KEYS {
                self.restart_table(name, "changes that are logged only in part");
            }
        }
    }

    /// Drops the query that was made from the table's last definition.
    pub fn forget_query(&mut self, name: &TableName) {
        self.connected.cutting.take_if(|(query, _)| *query.name == *name);
    }
}

pub(super) fn is_lost_connection(error: &Error) -> bool {
    matches!(error, Error::Server(error) if error.is_transient() || error.server_code().is_none())
}
