//! Keeps tables on a MySQL or MariaDB server equal to the source's.

mod applier;
mod cascade;
mod ddl;
mod definition;
mod documents;
mod error;
mod mapping;
mod names;
mod net_changes;
mod options;
mod orphans;
mod resume;
mod session;
mod steps;
mod store;
mod tables;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use names::Rename;
pub use options::MySqlOptions;

use super::{Pace, Schedule, Sink};
use crate::change::{Checkpoint, Entry, Op, Statement, TableProgress};
use crate::format::sql::{STRICT_MODE, TargetRow};
use crate::format::{Output, TargetFormat, TargetRows};
use crate::schema::{TableName, TableOperation};
use applier::Applier;
use ddl::Planner;
use error::Error;
use resume::Applied;
use session::Session;
use store::{Intent, Store};
use tables::Tables;

const COMMIT_PAUSE: Duration = Duration::from_millis(500);
/// How often an idle stream stores its position, and shows the target that it is alive.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// A sink that applies changes to another server, and commits each checkpoint with them.
///
/// ```no_run
/// use rowtide::Pipeline;
/// use rowtide::sink::{MySql, MySqlOptions};
/// use rowtide::source::{Stream, StreamOptions};
///
/// let mut source = StreamOptions::new("mysql://cdc:secret@127.0.0.1".parse()?);
/// let mut target = MySqlOptions::new("mysql://copier:secret@127.0.0.1:3307".parse()?, &mut source.changes.filter);
/// target.source = Some(source.connect.clone());
/// let (mut format, mut sink, saved) = MySql::resume(target)?;
/// Pipeline::default().run(&mut Stream::open(source, saved)?, &mut format, &mut sink)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct MySql {
    rows: Applier,
    /// `None` if the run is not to be resumed.
    store: Option<Store>,
    applied: Option<Applied>,
    schedule: Schedule,
    /// Whether there have been changes since the latest checkpoint.
    is_ahead: bool,
    /// Whether this run has been given a checkpoint.
    has_started: bool,
    in_transaction: bool,
    last_heartbeat: Instant,
}

impl MySql {
    /// Connects, locks the stream's name, and finishes any DDL that was interrupted. Also gives the format to use with
    /// the sink, and the checkpoint to resume from.
    pub fn resume(options: MySqlOptions) -> Result<(TargetFormat, Self, Option<Checkpoint>), super::Error> {
        let store = Store::new(&options.state_database, &options.name);
        let sink = Self::open(options, Some(store))?;
        let saved = sink.schedule.stored().as_deref().cloned();
        Ok((sink.format(), sink, saved))
    }

    /// For a run that is not to be resumed. Its rows commit at the end, and before each DDL.
    pub fn without_checkpoints(options: MySqlOptions) -> Result<(TargetFormat, Self), super::Error> {
        let sink = Self::open(options, None)?;
        Ok((sink.format(), sink))
    }

    fn open(options: MySqlOptions, mut store: Option<Store>) -> Result<Self, Error> {
        let mut session = Session::open(&options.connect)?;
        session.connection.execute(STRICT_MODE)?;
        let tables = Tables::open(options)?;
        let (mut checkpoint, mut applied) = (None, None);
        if let Some(store) = &mut store {
            store.lock(&mut session)?;
            let stored = store.load(&mut session)?;
            checkpoint = stored.checkpoint.map(Arc::new);
            if let Some((checkpoint, intent)) = checkpoint.as_ref().zip(stored.intent) {
                applied = Some(Applied::new(checkpoint, &intent));
                steps::run(&mut session.connection, Some(store), &intent.steps, stored.steps_done)?;
            }
        }
        // On the source's own server, storing a position would move it again.
        let idle_pause = if tables.same_server { Duration::MAX } else { HEARTBEAT };
        let pace = Pace { pause: COMMIT_PAUSE..=COMMIT_PAUSE, idle_pause, most_bytes: 64 << 20 };
        Ok(Self {
            rows: Applier::new(session, tables),
            store,
            applied,
            schedule: Schedule::new(pace, checkpoint),
            is_ahead: false,
            has_started: false,
            in_transaction: false,
            last_heartbeat: Instant::now(),
        })
    }

    fn format(&self) -> TargetFormat {
        TargetFormat::new(self.rows.session.connection.version())
    }

    fn take(&mut self, entry: &Entry, row: &TargetRow<'_>) -> Result<(), Error> {
        self.is_ahead = true;
        let is_applied = self.applied.as_mut().is_some_and(|applied| applied.includes(entry));
        match (entry.statement(), entry.table()) {
            (Some(statement), _) if is_applied => self.rows.tables.options.filter.follow_statement(statement),
            (Some(statement), _) => self.follow(entry, statement)?,
            (_, Some(table)) if !is_applied => {
                self.begin()?;
                self.rows.apply(table, row)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Opens a transaction if none is open.
    fn begin(&mut self) -> Result<(), Error> {
        if !std::mem::replace(&mut self.in_transaction, true) {
            self.rows.session.queue(&"a transaction".into(), b"BEGIN")?;
        }
        Ok(())
    }

    /// Commits all changes so far, with the latest checkpoint if there is one.
    fn end_transaction(&mut self, intent: Option<&Intent>) -> Result<(), Error> {
        self.schedule.begin_store();
        self.begin()?;
        self.rows.flush()?;
        let latest = self.schedule.latest();
        if let (Some(store), Some(checkpoint)) = (&mut self.store, &latest) {
            store.save(&mut self.rows.session, checkpoint, intent)?;
        }
        self.rows.session.query("a transaction", "COMMIT")?;
        self.in_transaction = false;
        latest.into_iter().for_each(|checkpoint| self.schedule.acknowledge(checkpoint));
        Ok(())
    }

    fn follow(&mut self, entry: &Entry, statement: &Statement) -> Result<(), Error> {
        if entry.op == Op::Truncate && matches!(statement.operation, TableOperation::Other) {
            return self.empty(&statement.tables[0].name);
        }
        // What is held may yet need the copies as they are now.
        self.rows.flush()?;
        self.rows.mappings = Default::default();
        let steps = Planner::plan(&mut self.rows.tables, self.store.as_ref(), entry, statement)?;
        if steps.is_empty() {
            return Ok(());
        }
        let gtid = entry.origin.gtid.map(|gtid| gtid.to_string());
        let intent = Intent { position: entry.origin.position.clone(), gtid, steps };
        self.end_transaction(Some(&intent))?;
        steps::run(&mut self.rows.session.connection, self.store.as_ref(), &intent.steps, 0)
    }

    /// Empties a table whose snapshot starts again. That has no place in the log, so it must not commit.
    fn empty(&mut self, source: &TableName) -> Result<(), Error> {
        let name = self.rows.tables.name_of(source)?;
        if self.rows.tables.read(&name)?.is_some() {
            self.begin()?;
            self.rows.flush()?;
            self.rows.session.query(&name.quoted(), format!("DELETE FROM {}", name.quoted()))?;
        }
        Ok(())
    }

    fn store_latest(&mut self) -> Result<(), Error> {
        if let Some(checkpoint) = self.schedule.latest() {
            self.rows.tables.copy_all(&checkpoint.catalog)?;
            if self.schedule.stored().is_some_and(|stored| stored.in_snapshot()) && !checkpoint.in_snapshot() {
                self.begin()?;
                self.rows.flush()?;
                orphans::settle(&mut self.rows, &checkpoint.catalog)?;
            }
        }
        self.end_transaction(None)
    }

    fn reach(&mut self, checkpoint: &Arc<Checkpoint>) -> Result<(), Error> {
        let is_idle = self.schedule.latest().is_some_and(|last| Arc::ptr_eq(&last, checkpoint));
        let is_due = self.schedule.reach(checkpoint);
        self.is_ahead = false;
        if let Some(applied) = &mut self.applied {
            applied.reach(checkpoint);
            if !applied.is_over {
                return Ok(());
            }
        }
        let tables = &mut self.rows.tables;
        if !std::mem::replace(&mut self.has_started, true) && self.applied.is_none() {
            let waiting = checkpoint.snapshot.iter().filter(|(_, progress)| **progress == TableProgress::Waiting);
            tables.unread = waiting.map(|(name, _)| TableName::clone(name)).collect();
        }
        // As soon as the definitions are known, so that an unfit table is refused before any row is sent.
        if !is_idle && tables.known().next().is_none() {
            tables.copy_all(&checkpoint.catalog)?;
        }
        if self.last_heartbeat.elapsed() >= HEARTBEAT {
            self.last_heartbeat = Instant::now();
            self.rows.session.connection.execute("DO 0")?;
            self.rows.tables.session.connection.execute("DO 0")?;
        }
        if is_due { self.store_latest() } else { Ok(()) }
    }
}

impl Sink<TargetRows> for MySql {
    fn write(&mut self, rows: &TargetRows) -> Result<(), super::Error> {
        rows.try_for_each(|entry, row| self.take(entry, row))?;
        if self.in_transaction {
            self.schedule.wrote(rows.weight());
        }
        Ok(())
    }

    fn commit(&mut self, checkpoint: &Arc<Checkpoint>) -> Result<(), super::Error> {
        // The source has seen statements that never come here.
        self.rows.tables.options.filter.renames.clone_from(&checkpoint.renames);
        if self.store.is_some() { Ok(self.reach(checkpoint)?) } else { Ok(()) }
    }

    fn acknowledged(&self) -> Option<Arc<Checkpoint>> {
        self.schedule.stored()
    }

    fn finish(&mut self, succeeded: bool) -> Result<(), super::Error> {
        let is_whole = if self.schedule.latest().is_some() { !self.is_ahead } else { succeeded };
        if is_whole && self.applied.as_ref().is_none_or(|applied| applied.is_over) {
            return Ok(self.store_latest()?);
        }
        self.rows.session.connection.execute("ROLLBACK").map_err(Error::from)?;
        Ok(())
    }
}
