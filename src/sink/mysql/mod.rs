//! Keeps tables on a MySQL or MariaDB server equal to the source's.

mod cascade;
mod ddl;
mod definition;
mod documents;
mod error;
mod fold;
mod frame;
mod names;
mod options;
mod orphans;
mod resume;
mod rows;
mod session;
mod shape;
mod steps;
mod store;
mod tables;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use frame::Frames;
pub use names::Rename;
pub use options::MySqlOptions;

use super::Sink;
use crate::change::{Checkpoint, Entry, Op, Statement, TableProgress};
use crate::format::sql::literal::STRICT_MODE;
use crate::schema::{Outline, TableName};
use ddl::Planner;
use error::Error;
use frame::{Entries, Frame};
use resume::Applied;
use rows::Rows;
use session::Session;
use store::{Intent, Store};
use tables::Tables;

/// While changes keep coming, a transaction ends at the first checkpoint after this long, or this many bytes.
const COMMIT_AFTER: Duration = Duration::from_millis(500);
const COMMIT_AFTER_BYTES: usize = 64 << 20;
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
    rows: Rows,
    /// `None` if the run is not to be resumed.
    store: Option<Store>,
    entries: Entries,
    applied: Option<Applied>,
    /// The last checkpoint given, and the last one stored.
    latest: Option<Arc<Checkpoint>>,
    stored: Option<Arc<Checkpoint>>,
    /// Whether there have been changes since `latest`.
    is_ahead: bool,
    /// Whether this run has been given a checkpoint.
    has_started: bool,
    /// When the open transaction began, and the bytes that it has taken.
    transaction: Option<(Instant, usize)>,
    last_heartbeat: Instant,
}

impl MySql {
    /// Connects, locks the stream's name, and finishes any DDL that was interrupted. Also gives the format to use with
    /// the sink, and the checkpoint to resume from.
    pub fn resume(options: MySqlOptions) -> Result<(Frames, Self, Option<Checkpoint>), super::Error> {
        let store = Store::new(&options.state_database, &options.name);
        let (frames, mut sink) = Self::without_checkpoints(options)?;
        sink.take_over(store)?;
        let saved = sink.stored.as_deref().cloned();
        Ok((frames, sink, saved))
    }

    /// For a run that is not to be resumed. Its rows commit at the end, and before each DDL.
    pub fn without_checkpoints(options: MySqlOptions) -> Result<(Frames, Self), super::Error> {
        let mut session = Session::open(&options.connect)?;
        session.connection.execute(STRICT_MODE).map_err(Error::from)?;
        let (frames, entries) = frame::channel(session.connection.version());
        let sink = Self {
            rows: Rows::new(session, Tables::open(options)?),
            store: None,
            entries,
            applied: None,
            latest: None,
            stored: None,
            is_ahead: false,
            has_started: false,
            transaction: None,
            last_heartbeat: Instant::now(),
        };
        Ok((frames, sink))
    }

    fn take_over(&mut self, store: Store) -> Result<(), Error> {
        let (store, session) = (self.store.insert(store), &mut self.rows.session);
        store.lock(session)?;
        let stored = store.load(session)?;
        self.stored = stored.checkpoint.map(Arc::new);
        self.latest = self.stored.clone();
        if let Some((checkpoint, intent)) = self.stored.as_ref().zip(stored.intent) {
            self.applied = Some(Applied::new(checkpoint, &intent));
            steps::run(&mut session.connection, Some(store), &intent.steps, stored.steps_done)?;
        }
        Ok(())
    }

    fn take(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        let mut frame = Frame::default();
        while !bytes.is_empty() {
            let length = bytes.len();
            let entry = self.entries.read(&mut bytes, &mut frame).ok_or(Error::Framing)?;
            self.is_ahead = true;
            if self.applied.as_mut().is_some_and(|applied| applied.includes(&entry)) {
                if let Some(statement) = entry.statement() {
                    self.rows.tables.options.filter = self.rows.tables.filter_after(statement);
                }
                continue;
            }
            if let Some(statement) = entry.statement() {
                self.follow(&entry, statement)?;
            } else if let Some(table) = entry.table() {
                *self.begin()? += length - bytes.len();
                self.rows.apply(table, &frame)?;
            }
        }
        Ok(())
    }

    /// Opens a transaction if none is open, and gives its count of bytes.
    fn begin(&mut self) -> Result<&mut usize, Error> {
        if self.transaction.is_none() {
            self.rows.session.queue(&"a transaction".into(), b"BEGIN")?;
        }
        Ok(&mut self.transaction.get_or_insert_with(|| (Instant::now(), 0)).1)
    }

    /// Commits all changes so far, with the latest checkpoint if there is one.
    fn end_transaction(&mut self, intent: Option<&Intent>) -> Result<(), Error> {
        self.begin()?;
        self.rows.flush()?;
        if let (Some(store), Some(checkpoint)) = (&mut self.store, &self.latest) {
            store.save(&mut self.rows.session, checkpoint, intent)?;
        }
        self.rows.session.query("a transaction", "COMMIT")?;
        (self.stored, self.transaction) = (self.latest.clone(), None);
        Ok(())
    }

    fn follow(&mut self, entry: &Entry, statement: &Statement) -> Result<(), Error> {
        if entry.op == Op::Truncate && matches!(statement.outline, Outline::Other) {
            return self.empty(&statement.tables[0].name);
        }
        // What is held may yet need the copies as they are now.
        self.rows.flush()?;
        self.rows.shapes = Default::default();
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
        if let Some(checkpoint) = self.latest.clone() {
            self.rows.tables.copy_all(&checkpoint.catalog)?;
            if self.stored.as_ref().is_some_and(|stored| stored.in_snapshot()) && !checkpoint.in_snapshot() {
                self.begin()?;
                self.rows.flush()?;
                orphans::settle(&mut self.rows, &checkpoint.catalog)?;
            }
        }
        self.end_transaction(None)
    }

    fn reach(&mut self, checkpoint: &Arc<Checkpoint>) -> Result<(), Error> {
        let is_idle = self.latest.replace(checkpoint.clone()).is_some_and(|last| Arc::ptr_eq(&last, checkpoint));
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
        let beats = self.last_heartbeat.elapsed() >= HEARTBEAT;
        if beats {
            self.last_heartbeat = Instant::now();
            self.rows.session.connection.execute("DO 0")?;
            self.rows.tables.session.connection.execute("DO 0")?;
        }
        let file = |checkpoint: &Checkpoint| checkpoint.position.as_ref().map(|position| position.file.clone());
        let is_due = match (self.transaction, &self.stored) {
            (_, Some(stored)) if stored.in_snapshot() != checkpoint.in_snapshot() => true,
            (Some((began, bytes)), _) => is_idle || began.elapsed() >= COMMIT_AFTER || bytes >= COMMIT_AFTER_BYTES,
            (None, Some(stored)) if Arc::ptr_eq(stored, checkpoint) => return Ok(()),
            // On the source's own server, storing a position would move it again.
            (None, Some(stored)) => file(stored) != file(checkpoint) || (beats && !self.rows.tables.same_server),
            (None, None) => true,
        };
        if is_due || checkpoint.must_store { self.store_latest() } else { Ok(()) }
    }
}

impl Sink for MySql {
    fn write(&mut self, bytes: &[u8]) -> Result<(), super::Error> {
        Ok(self.take(bytes)?)
    }

    fn commit(&mut self, checkpoint: &Arc<Checkpoint>) -> Result<(), super::Error> {
        // The source has seen statements that never come here.
        self.rows.tables.options.filter.renames.clone_from(&checkpoint.renames);
        if self.store.is_some() { Ok(self.reach(checkpoint)?) } else { Ok(()) }
    }

    fn finish(&mut self, succeeded: bool) -> Result<(), super::Error> {
        let is_whole = if self.latest.is_some() { !self.is_ahead } else { succeeded };
        if is_whole && self.applied.as_ref().is_none_or(|applied| applied.is_over) {
            return Ok(self.store_latest()?);
        }
        self.rows.session.connection.execute("ROLLBACK").map_err(Error::from)?;
        Ok(())
    }
}
