//! The changes of a live server, with a snapshot first if asked.

mod continuity;
mod current;
mod history;
mod labels;
mod options;
mod preflight;
mod scan;
mod session;
mod start;
mod status;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

pub use current::read_catalog;
pub use history::FileHistory;
pub use options::StreamOptions;
pub use start::Startup;
pub use status::{Monitor, Status};

use super::server::{LogReader, PinnedServer, check};
use super::snapshot::{Snapshot, Tables};
use super::{Error, Source};
use crate::change::{Batch, Cause, Checkpoint, Decoder, Position, Progress, Segment};
use crate::client::{self, DumpFault};
use current::{Contact, CurrentSchema};
use history::ServerHistory;
use session::{Session, free_server_id};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Reads a live server as a replica does. It reconnects by itself, and follows a failover by GTID.
///
/// ```no_run
/// use rowtide::Changes;
/// use rowtide::source::{Stream, StreamOptions};
///
/// let options = StreamOptions::new("mysql://cdc:secret@127.0.0.1".parse()?);
/// let mut changes = Changes::new(Stream::open(options, None)?);
/// while let Some(change) = changes.next()? {
///     println!("{} {:?}", change.op().code(), change.entry().table_name());
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Stream {
    options: StreamOptions,
    decoder: Decoder,
    snapshot: Snapshot,
    /// The last checkpoint given out.
    checkpoint: Arc<Checkpoint>,
    /// Whether a new connection has put its position into `checkpoint`, whose other parts may then be behind it.
    is_relocated: bool,
    /// `None` between connections.
    session: Option<Session>,
    /// The id under which it reads.
    server_id: u32,
    retry: Option<Retry>,
    /// What is needed from before the position and has been purged, until a new snapshot makes up for it.
    gap: Option<String>,
    stage: Stage,
}

/// Where a stream is in its life. Each call of [`Source::next_batch`] can move it on, and never back.
enum Stage {
    /// Its first batch is still to come. That holds only a checkpoint, so that the start is stored before any data.
    Opened,
    /// It is reading, or waiting to connect again.
    Running,
    /// It has given its last batch. An error that ended it is kept here until that has been given too.
    Ended(Option<Error>),
    /// It has ended on request.
    Stopped,
}

/// The pauses between connections. They grow until one has made progress.
#[derive(Clone, Copy)]
struct Retry {
    /// When to connect again.
    due: Instant,
    /// The pause that led there.
    pause: Duration,
}

impl Stream {
    /// Connects, and finds the start: `saved` if there is one, and otherwise the startup mode's.
    pub fn open(options: StreamOptions, saved: Option<Checkpoint>) -> Result<Self, Error> {
        let mut contact = connect(&options, true)?;
        let server_id = free_server_id(&options.server_ids, &mut contact)?;
        let is_first_run = saved.is_none();
        let mut start = match saved {
            Some(saved) => saved,
            None => {
                let start = options.startup.resolve(&mut contact)?;
                Checkpoint { catalog: options.schema.clone().unwrap_or(start.catalog), ..start }
            }
        };
        if let Some(folds) = contact.current.catalog.lower_case_table_names() {
            start.catalog.set_lower_case_table_names(folds);
        }
        preflight::survey_filter(&options, &mut start, &mut contact)?;
        let mut tables = Tables::resume(&mut start, &options.changes.filter);
        start.takes_snapshots |= options.startup.takes_snapshots();
        if start.takes_snapshots {
            tables.add_new(&contact.current.tables, &start.filters);
        }
        preflight::check_range(&options, !tables.is_empty(), is_first_run, &contact.current.position)?;
        preflight::warn_of_holes(&options, &start);
        preflight::record_output(&options, &mut start)?;
        let mut stream = Self {
            decoder: Decoder::resume(options.changes.clone(), &start),
            checkpoint: start.into(),
            snapshot: Snapshot::new(&options.snapshot, options.changes.skip_ops, tables),
            options,
            server_id,
            session: None,
            retry: None,
            gap: None,
            is_relocated: false,
            stage: Stage::Opened,
        };
        stream.attach(contact)?;
        Ok(stream)
    }

    /// The decoder, with what it has learned so far.
    pub fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    /// Whether it has ended because it was asked to, and not because it had reached an end of its own.
    pub fn was_stopped(&self) -> bool {
        matches!(self.stage, Stage::Stopped)
    }

    /// Finds the checkpoint's place on this server, and begins a session.
    fn attach(&mut self, mut contact: Contact) -> Result<(), Error> {
        let mut start = Checkpoint::clone(&self.checkpoint);
        if start.position.is_some() {
            self.place(&mut start, Some(self.decoder.position()));
        }
        start.gtids = self.decoder.gtids().cloned();
        let located = match &self.gap {
            Some(gap) => Err(Error::Purged(gap.clone())),
            None => continuity::locate(&mut start, &mut contact),
        };
        match located {
            Err(error @ Error::Purged(_)) if self.options.startup == Startup::WhenNeeded => {
                let filter = &self.decoder.options().filter;
                preflight::check_gap(&self.options, filter, self.decoder.catalog(), &contact.current.catalog)?;
                log::warn!("{error}; taking a new snapshot");
                let latest = Startup::Latest.resolve(&mut contact)?;
                let renames = filter.renames.clone();
                let Checkpoint { filters, settings, .. } = start;
                start = Checkpoint { filters, settings, renames, takes_snapshots: true, ..latest };
                continuity::locate(&mut start, &mut contact)?;
                let known = self.decoder.catalog().tables().map(|table| &table.name);
                let earlier = known.filter(|name| filter.has_table(&name.database, &name.table));
                self.snapshot.restart(&contact.current.tables, earlier);
                self.decoder = Decoder::resume(self.options.changes.clone(), &start);
                self.gap = None;
            }
            located => located?,
        }
        if start.position.is_none() {
            self.decoder.push(Segment::default());
        }
        let filter = self.options.changes.filter.clone();
        self.decoder.set_history(ServerHistory::new(contact.server.clone(), filter, contact.current.clone()));
        self.session = Some(Session::new(contact, start.position.is_none()));
        self.checkpoint = start.into();
        self.is_relocated = true;
        self.options.monitor.edit().connected = true;
        Ok(())
    }

    /// Connects again once the pause is over. It waits only briefly, so that the sink can go on with its own work.
    fn reconnect(&mut self) -> Result<(), Error> {
        let left = self.retry.map_or(Duration::ZERO, |retry| retry.due.saturating_duration_since(Instant::now()));
        std::thread::sleep(left.min(FIRST_PAUSE));
        if left <= FIRST_PAUSE {
            self.attach(connect(&self.options, false)?)?;
            log::info!("connected again");
        }
        Ok(())
    }

    /// Does some work, and gives the stage that it leads to.
    fn step(&mut self, batch: &mut Batch) -> Result<Stage, Error> {
        let mut has_read = false;
        loop {
            if self.options.stop.is_requested() && !self.decoder.is_mid_transaction() && self.snapshot.is_settled() {
                return Err(client::Error::Stopped.into());
            }
            let Some(session) = &mut self.session else { return self.reconnect().map(|()| Stage::Running) };
            let progress = match self.snapshot.is_finished() {
                true => self.decoder.fill(batch)?,
                false => self.snapshot.fill(&mut session.context(&mut self.decoder)?, batch)?,
            };
            match progress {
                Progress::RangeEnded if !self.snapshot.tables().is_empty() => {
                    let remedy = "run it again with a later end, or none";
                    return Err(Error::Refused(format!("the range has ended before the snapshot has; {remedy}")));
                }
                Progress::RangeEnded => return Ok(Stage::Ended(None)),
                Progress::NeedsInput if batch.entries().is_empty() && !has_read => {}
                _ => return Ok(Stage::Running),
            }
            if !self.read_on()? {
                return Ok(Stage::Ended(None));
            }
            self.check_file()?;
            has_read = true;
        }
    }

    /// The dump has a connection of its own, and the log may have been reset since the checkpoint was found in it.
    fn check_file(&self) -> Result<(), client::Error> {
        let file = self.checkpoint.position.as_ref().map(|position| &position.file);
        match self.checkpoint.file_created.zip(file.and_then(|file| self.reader()?.file_created(file))) {
            Some((then, now)) if then != now => Err(client::Error::lost("its log was reset")),
            _ => Ok(()),
        }
    }

    fn reader(&self) -> Option<&LogReader> {
        self.session.as_ref()?.reader.as_ref()
    }

    /// Moves `checkpoint` to the decoder's `position`, with what is known of the history there.
    fn place(&self, checkpoint: &mut Checkpoint, position: Option<Position>) {
        let file = position.as_ref().map(|position| &position.file);
        if file != checkpoint.position.as_ref().map(|position| &position.file) {
            (checkpoint.file_created, checkpoint.sample) = (None, None);
        }
        checkpoint.file_created = checkpoint.file_created.or_else(|| self.reader()?.file_created(file?));
        checkpoint.sample = file.and(self.decoder.sample().or(checkpoint.sample));
        checkpoint.gtids_as_of = checkpoint.gtids_as_of.max(self.decoder.last_commit());
        checkpoint.position = position;
    }

    /// Gets more input, and returns `false` if there is to be none. First comes the log up to today's schema, then the
    /// snapshot, and then the rest of the log.
    fn read_on(&mut self) -> Result<bool, Error> {
        let Some(session) = &mut self.session else { return Ok(true) };
        let position = self.decoder.position();
        if let Some(current) = session.current.take_if(|current| position >= current.position) {
            if position == current.position {
                self.decoder.adopt(&current.catalog, &current.databases, current.gtids.as_ref());
            }
            session.by_gtid = false;
        }
        if self.options.startup == Startup::Snapshot && self.snapshot.is_finished() {
            return Ok(false);
        }
        let limit = if let Some(current) = &session.current {
            Some(current.position.clone())
        } else if !self.snapshot.is_finished() {
            // The snapshot may have made rows ready that need no more of the log.
            let Some(limit) = self.snapshot.advance(&mut session.context(&mut self.decoder)?)? else { return Ok(true) };
            Some(limit)
        } else if self.options.until_caught_up {
            let Some(end) = session.end_ahead(&mut self.decoder)? else { return Ok(false) };
            Some(end)
        } else {
            None
        };
        session.read(&mut self.decoder, limit.as_ref(), self.server_id)?;
        Ok(true)
    }

    /// Prepares to connect again, if that can help, and gives the stage that `error` leads to.
    fn recover(&mut self, error: Error) -> Stage {
        let cause = match &error {
            Error::Log(logged) if let Cause::History(cause) = logged.cause() => cause.downcast_ref().unwrap_or(&error),
            _ => &error,
        };
        let is_passing = match cause {
            Error::Server(client::Error::Stopped) => true,
            // Connecting again tells what was purged, and GTIDs or a new snapshot may get past it.
            Error::Server(client::Error::Dump { fault: DumpFault::Purged, .. }) => self.retry.is_none(),
            Error::Server(error) => error.is_transient(),
            Error::Log(logged)
                if let Cause::UnknownXa(id) = logged.cause()
                    && self.options.startup == Startup::WhenNeeded =>
            {
                self.gap = Some(format!("the rows of the XA transaction {id} are not in its logs"));
                true
            }
            _ => false,
        };
        if is_passing && self.options.stop.is_requested() {
            return Stage::Stopped;
        }
        if !is_passing || self.decoder.is_mid_transaction() {
            return Stage::Ended(Some(error));
        }
        let pause = self.retry.map_or(FIRST_PAUSE, |retry| (2 * retry.pause).min(LONGEST_PAUSE));
        log::warn!("{cause}; trying again in {pause:?}");
        self.retry = Some(Retry { due: Instant::now() + pause, pause });
        self.decoder.abandon_transaction();
        self.snapshot.disconnect();
        let mut status = self.options.monitor.edit();
        status.disconnections += u64::from(self.session.take().is_some());
        status.connected = false;
        Stage::Running
    }

    /// How far the log has been read, unless only GTIDs can tell.
    fn position(&self) -> Option<Position> {
        let by_gtid = self.session.as_ref().map_or(self.checkpoint.position.is_none(), |session| session.by_gtid);
        (!by_gtid).then(|| self.decoder.position())
    }

    fn update_status(&mut self) {
        let is_idle = self.reader().is_some_and(LogReader::is_idle);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut status = self.options.monitor.edit();
        status.lag = self.decoder.last_commit().filter(|_| !is_idle).map_or(0, |at| now.saturating_sub(at.into()));
        status.position = self.position();
        status.snapshot_tables_left = self.snapshot.tables().size() as u64;
        status.snapshot_rows += self.snapshot.take_rows_read();
        status.snapshot_rows_expected = status.snapshot_rows_expected.max(self.snapshot.expected_rows);
    }

    /// Brings the checkpoint up to date, and returns whether the batch in hand ends there.
    fn update_checkpoint(&mut self) -> bool {
        let position = self.position();
        let old = &self.checkpoint;
        let moved =
            position != old.position || self.decoder.gtids() != old.gtids.as_ref() || !self.snapshot.tables().is_saved;
        if moved || self.is_relocated || old.must_store {
            let mut new = Checkpoint::clone(old);
            if !self.snapshot.is_settled() || !self.decoder.save(&mut new) {
                return false;
            }
            new.position.clone_from(&old.position);
            self.place(&mut new, position);
            self.snapshot.tables().save(&mut new);
            new.must_store |= matches!(self.stage, Stage::Opened);
            self.retry = self.retry.filter(|_| !moved || self.session.is_none());
            self.checkpoint = new.into();
            self.is_relocated = false;
        }
        if self.reader().is_some_and(LogReader::is_idle) {
            self.retry = None;
        }
        self.snapshot.is_settled() && !self.decoder.is_mid_transaction()
    }
}

/// Connects to whichever server has the address now, checks it, and reads its schema.
fn connect(options: &StreamOptions, is_first: bool) -> Result<Contact, Error> {
    let (server, mut connection) = PinnedServer::reach(&options.connect, &options.stop)?;
    if options.checks_server {
        preflight::accept(check::of_server(&mut connection)?, options, is_first)?;
    }
    let current =
        CurrentSchema::read(&server, &mut connection, &options.changes.filter, options.changes.skip_unparseable_ddl)?;
    if options.checks_server {
        preflight::accept(check::of_tables(&mut connection, &current.catalog)?, options, is_first)?;
    }
    Ok(Contact { server, connection, current })
}

impl Source for Stream {
    fn next_batch(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        let next = match self.stage {
            Stage::Opened => Stage::Running,
            Stage::Running => self.step(batch).unwrap_or_else(|error| self.recover(error)),
            Stage::Ended(ref mut error) => return error.take().map_or(Ok(false), Err),
            Stage::Stopped => return Ok(false),
        };
        self.update_status();
        batch.checkpoint = self.update_checkpoint().then(|| self.checkpoint.clone());
        self.stage = next;
        Ok(true)
    }
}
