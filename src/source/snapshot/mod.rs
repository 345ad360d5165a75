//! Reading the rows that exist, woven into the log so that the output is a strict changelog.
//!
//! A table is read in chunks of its key, several at a time and with no locks. Before a chunk's SELECT, a barrier waits
//! until all the log read so far is visible. After it, the log is read up to where it then ended, and the changes to
//! the chunk's keys are merged in. Its rows then hold at exactly that position, and later changes to them are delivered.

mod chunk;
mod encode;
mod key;
mod plan;
mod query;
mod route;
mod workers;

use std::collections::{BTreeSet, VecDeque};
use std::num::NonZero;
use std::sync::Arc;
use std::time::Instant;

use super::server::Connection;
use super::stream::Remote;
use super::{Error, Monitor, StreamOptions};
use crate::change::{Batch, Checkpoint, Decoder, Entry, Filter, OpSet, Position, Progress, TableProgress, Unfinished};
use crate::schema::TableName;
use chunk::Chunk;
use query::TableQuery;
use route::Withheld;
use workers::Workers;

/// How to read the rows that exist.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SnapshotOptions {
    /// How many SELECTs run at once, each on its own connection. 4 by default.
    pub parallelism: NonZero<usize>,
    /// The most rows in a chunk; it has fewer if they are large. 16,384 by default.
    pub chunk_rows: NonZero<u64>,
    /// Whether to hold off a keyless table's writers for a moment, and not wait for them to pause. Needs LOCK TABLES.
    pub lock_keyless_tables: bool,
    /// Breaks the snapshot, to show that a test can tell.
    #[doc(hidden)]
    pub without_barrier: bool,
}

impl Default for SnapshotOptions {
    fn default() -> Self {
        let (parallelism, chunk_rows) = const { (NonZero::new(4).unwrap(), NonZero::new(16_384).unwrap()) };
        Self { parallelism, chunk_rows, lock_keyless_tables: false, without_barrier: false }
    }
}

/// What the stream lends to its snapshot.
pub(super) struct Context<'a> {
    pub remote: Remote,
    pub connection: &'a mut Connection,
    pub decoder: &'a mut Decoder,
}

/// What the snapshot needs next.
pub(super) enum Next {
    ReadLogTo(Position),
    Continue,
}

pub(super) struct Snapshot {
    options: SnapshotOptions,
    filter: Filter,
    skip_ops: OpSet,
    monitor: Monitor,
    /// The tables that are not finished. This alone survives a restart.
    tables: Unfinished,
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
    withheld: VecDeque<Withheld>,
    withheld_count: u64,
    withheld_bytes: usize,
    /// Whether a change has been withheld, or DDL seen, that a SELECT may not see yet.
    needs_barrier: bool,
    /// When a change from an XA transaction was last withheld.
    last_xa: Option<Instant>,
    /// The table that is being cut into chunks, and how many rows the next should have.
    query: Option<(Arc<TableQuery>, u64)>,
    /// The tables found to have no key. They come last, since they may have to wait.
    keyless: BTreeSet<Arc<TableName>>,
    phase: plan::Phase,
}

impl Snapshot {
    pub fn new(options: &StreamOptions, mut tables: Unfinished, monitor: Monitor) -> Self {
        let filter = options.changes.filter.clone();
        tables.retain(|name, _| filter.has_table(&name.database, &name.table));
        Self {
            options: options.snapshot.clone(),
            skip_ops: options.changes.skip_ops,
            filter,
            monitor,
            tables,
            has_news: true,
            must_store: false,
            logged: Batch::default(),
            routed: 0,
            last_delivered: None,
            ready: VecDeque::new(),
            numbering: Default::default(),
            workers: None,
            chunks: VecDeque::new(),
            withheld: VecDeque::new(),
            withheld_count: 0,
            withheld_bytes: 0,
            needs_barrier: true,
            last_xa: None,
            query: None,
            keyless: BTreeSet::new(),
            phase: plan::Phase::default(),
        }
    }

    /// Adds the tables that the last run's filter did not capture. If an earlier run's did, the output has stale rows.
    pub fn add_new_tables(&mut self, tables: &BTreeSet<TableName>, earlier_filters: &[Filter]) {
        for name in tables {
            let captures = |filter: &Filter| filter.has_table(&name.database, &name.table);
            if !earlier_filters.last().is_some_and(captures) {
                let is_stale = earlier_filters.iter().any(captures);
                self.tables.insert(
                    name.clone().into(),
                    if is_stale { TableProgress::Restarting } else { TableProgress::Waiting },
                );
            }
        }
    }

    /// Starts all `tables` afresh, after a gap in the log.
    pub fn restart(&mut self, tables: &BTreeSet<TableName>) {
        self.tables = tables.iter().map(|name| (name.clone().into(), TableProgress::Restarting)).collect();
        self.has_news = true;
    }

    /// Whether there is nothing left to do, so that the log's entries can go straight out.
    pub fn is_finished(&self) -> bool {
        self.tables.is_empty() && self.is_settled()
    }

    /// Whether the output has all that the decoder's position and the tables' progress say it has.
    pub fn is_settled(&self) -> bool {
        self.ready.is_empty() && self.last_delivered.is_none() && self.routed == self.logged.entries().len()
    }

    pub fn has_news(&self) -> bool {
        self.has_news
    }

    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        checkpoint.snapshot.clone_from(&self.tables);
        (checkpoint.must_store, self.has_news) = (std::mem::take(&mut self.must_store), false);
        self.monitor.edit().snapshot_tables_left = self.tables.len() as u64;
    }

    /// Forgets all that depends on the present connections.
    pub fn disconnect(&mut self) {
        self.abandon_chunks();
        (self.workers, self.query, self.needs_barrier) = (None, None, true);
    }

    fn abandon_chunks(&mut self) {
        self.chunks.clear();
        self.withheld.clear();
        self.withheld_bytes = 0;
        self.phase.start_over();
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
        let progress = context.decoder.fill(&mut self.logged);
        self.route(context, batch)?;
        Ok(progress?)
    }
}
