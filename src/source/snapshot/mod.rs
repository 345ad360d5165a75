//! Reading the rows that exist, woven into the log so that the output is a strict changelog.
//!
//! A table is read in chunks of its key, several at a time and with no locks. Before a chunk's SELECT, a barrier waits
//! until all the log read so far is visible. After it, the log is read up to where it then ended, and the changes to
//! the chunk's keys are merged in. Its rows then hold at exactly that position, and later changes to them are delivered.
//!
//! The last key delivered is the table's *edge*. Where the log gives too little to work out a row at or before the
//! edge, its key is kept with the edge as *missing*, and a later chunk selects just such keys.

mod chunk;
mod ddl;
mod encode;
mod key;
mod merge;
mod plan;
mod query;
mod release;
mod route;
mod solo;
mod withheld;
mod workers;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::num::NonZero;
use std::sync::Arc;
use std::time::Instant;

use super::Error;
use super::server::{Barrier, Connection, PreparedXa, Remote};
use crate::change::{
    Batch, Checkpoint, Decoder, Entry, Filter, OpSet, Options, Position, Progress, TableProgress, Unfinished,
};
use crate::schema::TableName;
use chunk::Chunk;
use plan::Phase;
use query::TableQuery;
use solo::Solo;
use withheld::Withheld;
use workers::Workers;

/// Past this many missing keys, which every checkpoint holds, a table starts again.
const MOST_MISSING_KEYS: usize = 100_000;
/// How often a table's work is thrown away before a warning says so.
const QUIET_SETBACKS: u32 = 20;

/// How to read the rows that exist.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SnapshotOptions {
    /// How many SELECTs run at once, each on its own connection. 4 by default.
    pub parallelism: NonZero<usize>,
    /// The most rows in a chunk; it has fewer if they are large. 16,384 by default.
    pub chunk_rows: NonZero<u64>,
    /// Whether to hold off a table's writers for a moment where it would otherwise wait for them to pause, as one with
    /// no key does. Needs LOCK TABLES.
    pub lock_keyless_tables: bool,
}

impl Default for SnapshotOptions {
    fn default() -> Self {
        let (parallelism, chunk_rows) = const { (NonZero::new(4).unwrap(), NonZero::new(16_384).unwrap()) };
        Self { parallelism, chunk_rows, lock_keyless_tables: false }
    }
}

/// What the stream lends to its snapshot.
pub(super) struct Context<'a> {
    pub remote: &'a Remote,
    pub connection: &'a mut Connection,
    pub decoder: &'a mut Decoder,
}

#[derive(Default)]
pub(super) struct Snapshot {
    options: SnapshotOptions,
    skip_ops: OpSet,
    /// The rows read since the stream last took this count.
    pub unreported_rows: u64,
    /// The server's estimate of the unfinished tables' rows, when it was last connected to.
    pub expected_rows: u64,
    /// The tables that are not finished. This alone survives a restart.
    tables: Unfinished,
    /// Those whose key has a column that the filter leaves out. Their edges must not be stored with the output.
    secret_keys: BTreeSet<Arc<TableName>>,
    /// Whether `tables` has changed since it was last saved.
    has_news: bool,
    /// Whether the output is about to get rows that a restart must first truncate.
    must_store: bool,

    /// The log's entries, of which `routed` have been dealt with.
    logged: Batch,
    routed: usize,
    last_delivered: Option<Entry>,
    /// Rows that hold at the present position. The log waits until they have gone out.
    ready: VecDeque<Entry>,
    /// The position of the last rows made ready, and how many there have been at it.
    numbering: (Position, u64),

    workers: Option<Workers>,
    /// The chunks under way, in key order.
    chunks: VecDeque<Chunk>,
    /// How many fewer chunks than usual are under way. After a setback there is one, since that is the soonest done.
    restraint: usize,
    setbacks: BTreeMap<TableName, u32>,
    /// Whether the newest chunk was one of missing keys. They take turns with ranges.
    has_just_selected_keys: bool,
    withheld: Withheld,
    /// When a change from an XA transaction was last withheld.
    last_xa: Option<Instant>,
    barrier: Barrier,
    prepared_xa: PreparedXa,
    /// The table that is being cut into chunks, and how many rows the next should have.
    query: Option<(Arc<TableQuery>, u64)>,
    solo: Solo,
    phase: Phase,
}

impl Snapshot {
    pub fn new(options: &SnapshotOptions, changes: &Options, saved: &Unfinished) -> Self {
        let (options, filter, skip_ops) = (options.clone(), &changes.filter, changes.skip_ops);
        let captured = saved.iter().filter(|(name, _)| filter.has_table(&name.database, &name.table));
        let tables = captured.map(|(name, progress)| (name.clone(), progress.clone())).collect();
        Self { options, skip_ops, tables, has_news: true, ..Self::default() }
    }

    /// Adds the tables that the last run's filter did not capture. If an earlier run's did, the output has stale rows.
    pub fn add_new_tables(&mut self, tables: &BTreeSet<TableName>, earlier_filters: &[Filter]) {
        for name in tables {
            let captures = |filter: &Filter| filter.has_table(&name.database, &name.table);
            if !earlier_filters.last().is_some_and(captures) {
                let is_stale = earlier_filters.iter().any(captures);
                self.tables.insert_mut(
                    name.clone().into(),
                    if is_stale { TableProgress::Restarting } else { TableProgress::Waiting },
                );
            }
        }
    }

    /// Starts all `tables` afresh after a gap in the log, and empties those of the `earlier` ones that have gone.
    pub fn restart<'a>(&mut self, tables: &BTreeSet<TableName>, earlier: impl Iterator<Item = &'a TableName>) {
        self.tables = earlier.map(|name| (name.clone().into(), TableProgress::Vanished)).collect();
        tables.iter().for_each(|name| self.tables.insert_mut(name.clone().into(), TableProgress::Restarting));
        (self.solo, self.has_news) = (Solo::default(), true);
    }

    /// Whether there is nothing left to do, so that the log's entries can go straight out.
    pub fn is_finished(&self) -> bool {
        self.tables.is_empty() && self.is_settled()
    }

    /// Whether the output has all that the decoder's position and the tables' progress say it has.
    pub fn is_settled(&self) -> bool {
        let logged = self.logged.entries();
        self.ready.is_empty()
            && self.routed == logged.len()
            && logged.last().is_none_or(|entry| entry.closes)
            && self.last_delivered.is_none()
    }

    pub fn tables_left(&self) -> usize {
        self.tables.size()
    }

    pub fn has_news(&self) -> bool {
        self.has_news
    }

    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        checkpoint.snapshot.clone_from(&self.tables);
        self.secret_keys.retain(|name| self.tables.contains_key(name));
        for name in self.secret_keys.iter().filter(|&name| matches!(self.tables[name], TableProgress::After(_))) {
            checkpoint.snapshot.insert_mut(name.clone(), TableProgress::Restarting);
        }
        (checkpoint.must_store, self.has_news) = (std::mem::take(&mut self.must_store), false);
    }

    /// Forgets all that depends on the present connections.
    pub fn disconnect(&mut self) {
        self.abandon_chunks();
        (self.workers, self.query, self.barrier) = (None, None, Barrier::default());
    }

    fn abandon_chunks(&mut self) {
        self.chunks.clear();
        self.withheld.clear();
        (self.phase, self.solo.lock) = (Phase::Behind, None);
    }

    /// Throws away the table's chunks, and those that follow them.
    fn abandon_chunks_of(&mut self, name: &TableName, cause: &str) {
        let Some(first) = self.chunks.iter().position(|chunk| *chunk.query.name == *name) else { return };
        if first > 0 {
            return self.chunks.truncate(first);
        }
        self.abandon_chunks();
        self.restraint = self.options.parallelism.get();
        self.note_setback(name, cause);
    }

    fn note_setback(&mut self, name: &TableName, cause: &str) {
        let setbacks = self.setbacks.entry(name.clone()).or_default();
        *setbacks += 1;
        if *setbacks == QUIET_SETBACKS && self.solo.reason(name).is_none() {
            log::warn!("the snapshot of {name} keeps being set back by {cause}; it goes on in the pauses between");
        }
    }

    /// Makes an unfinished table start again.
    fn restart_table(&mut self, name: &TableName, cause: &str) {
        self.abandon_chunks_of(name, cause);
        self.solo.remove(name);
        if let Some(progress @ TableProgress::After(_)) = self.tables.get_mut(name) {
            *progress = TableProgress::Restarting;
        }
        self.has_news = true;
    }

    /// The keys at or before the table's edge whose rows the output lacks.
    fn missing(&self, name: &TableName) -> Option<&BTreeSet<key::Key>> {
        if let TableProgress::After(edge) = self.tables.get(name)? { Some(&edge.missing) } else { None }
    }

    fn edit_missing(&mut self, name: &TableName, edit: impl FnOnce(&mut BTreeSet<key::Key>)) {
        if let Some(TableProgress::After(edge)) = self.tables.get_mut(name) {
            edit(&mut edge.missing);
            self.has_news = true;
            if edge.missing.len() > MOST_MISSING_KEYS {
                self.restart_table(name, "changes that are logged only in part");
            }
        }
    }

    fn has_chunks_of(&self, name: &TableName) -> bool {
        self.chunks.iter().any(|chunk| *chunk.query.name == *name)
    }

    /// Like [`Decoder::fill`], with the snapshot's rows added and the changes that they cover taken out.
    pub fn fill(&mut self, context: &mut Context<'_>, batch: &mut Batch) -> Result<Progress, Error> {
        if !self.ready.is_empty() {
            while let Some(entry) = self.ready.pop_front_if(|_| !batch.is_full()) {
                batch.push(entry);
            }
            return Ok(Progress::BatchFull);
        }
        if self.routed < self.logged.entries().len() {
            return self.route(context, batch).map(|()| Progress::BatchFull);
        }
        self.logged.clear();
        self.routed = 0;
        // Changes that are not wanted in the output still decide what a chunk holds.
        context.decoder.set_skip_ops(OpSet::default());
        let progress = context.decoder.fill(&mut self.logged);
        context.decoder.set_skip_ops(self.skip_ops);
        context.decoder.forget_committed_xa();
        self.route(context, batch)?;
        Ok(progress?)
    }
}
