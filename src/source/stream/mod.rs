//! The changes of a live server, with a snapshot first if asked.

mod barrier;
mod history;
mod labels;
mod link;
mod log;
mod remote;
mod scan;
mod start;
mod status;
mod today;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

pub(super) use barrier::{barrier, log_end};
pub use history::FileHistory;
pub(super) use remote::Remote;
pub use remote::Stop;
pub(super) use scan::{ddl_only, prepared_only};
pub use start::Startup;
pub use status::{Monitor, Status};
pub use today::read_catalog;

use super::server::{self, ConnectOptions, Connection, DumpFault, Recovery};
use super::snapshot::{Context, Next, Snapshot};
use super::{Error, SnapshotOptions, Source};
use crate::change::{Batch, Cause, Checkpoint, Decoder, Options, Position, Progress, Segment};
use crate::schema::Catalog;
use history::ServerHistory;
use link::{Link, free_server_id};
use today::Today;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A stream that reaches the log's end this soon after asking where it is has caught up.
const CAUGHT_UP_WITHIN: Duration = Duration::from_millis(500);

/// What to stream, and from where.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StreamOptions {
    /// The server. Its `connect_timeout` is also the silence after which the log's connection counts as lost.
    pub connect: ConnectOptions,
    /// The changes to deliver.
    pub changes: Options,
    /// Where to start when there is no checkpoint.
    pub startup: Startup,
    /// The tables as they stood there, for a start in the past.
    pub schema: Option<Catalog>,
    /// Whether to end once any snapshot is done and the log has been read to its end.
    pub until_caught_up: bool,
    /// The ids from which to take a free one. By default, two billion.
    pub server_ids: RangeInclusive<u32>,
    /// How to take snapshots.
    pub snapshot: SnapshotOptions,
    /// Ends the stream from another thread.
    pub stop: Stop,
}

impl StreamOptions {
    /// A snapshot of every user table and then the log, for ever.
    pub fn new(connect: ConnectOptions) -> Self {
        Self {
            connect,
            changes: Options::default(),
            startup: Startup::default(),
            schema: None,
            until_caught_up: false,
            server_ids: log::RANDOM_IDS,
            snapshot: SnapshotOptions::default(),
            stop: Stop::default(),
        }
    }
}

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
    link: Option<Link>,
    server_id: u32,
    /// When to connect again, and the pause that led there.
    retry: Option<(Instant, Duration)>,
    /// The end of the log, and when that was asked.
    goal: Option<(Position, Instant)>,
    monitor: Monitor,
    /// Whether the first batch, which holds only a checkpoint, has been given.
    announced: bool,
    outcome: Option<Result<(), Error>>,
}

impl Stream {
    /// Connects, and finds the start: `saved` if there is one, and otherwise the startup mode's.
    pub fn open(options: StreamOptions, saved: Option<Checkpoint>) -> Result<Self, Error> {
        let (remote, mut connection) = Remote::reach(&options.connect, &options.stop)?;
        let server_id = free_server_id(&options.server_ids, &remote, &mut connection)?;
        let today = read_today(&options, &remote, &mut connection)?;
        let mut start = match saved {
            Some(saved) => saved,
            None => {
                let start = options.startup.resolve(&remote, &mut connection, &today)?;
                Checkpoint { catalog: options.schema.clone().unwrap_or(start.catalog), ..start }
            }
        };
        if let Some(folds) = today.catalog.lower_case_table_names() {
            start.catalog.set_lower_case_table_names(folds);
        }
        let monitor = Monitor::default();
        let mut snapshot = Snapshot::new(&options, std::mem::take(&mut start.snapshot), monitor.clone());
        if options.startup.takes_snapshots() {
            snapshot.add_new_tables(&today.tables, &start.filters);
        }
        start.filters.retain(|filter| *filter != options.changes.filter);
        start.filters.push(options.changes.filter.clone());
        let mut stream = Self {
            decoder: Decoder::resume(options.changes.clone(), &start),
            checkpoint: start.into(),
            options,
            snapshot,
            server_id,
            monitor,
            link: None,
            retry: None,
            goal: None,
            announced: false,
            outcome: None,
        };
        stream.attach(remote, connection, today)?;
        Ok(stream)
    }

    /// The decoder, with what it has learned so far.
    pub fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    /// A handle on the stream's status.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Finds the checkpoint's place on this server, and makes the link.
    fn attach(&mut self, remote: Remote, mut connection: Connection, today: Today) -> Result<(), Error> {
        let mut start = Checkpoint::clone(&self.checkpoint);
        if start.position.is_some() {
            start.position = Some(self.decoder.position());
        }
        start.gtids = self.decoder.gtids().cloned();
        match start::locate(&mut start, &remote, &mut connection, &today) {
            Err(error @ Error::Purged(_)) if self.options.startup == Startup::WhenNeeded => {
                ::log::warn!("{error}; taking a new snapshot");
                start =
                    Checkpoint { filters: start.filters, ..Startup::Latest.resolve(&remote, &mut connection, &today)? };
                self.decoder = Decoder::resume(self.options.changes.clone(), &start);
                self.snapshot.restart(&today.tables);
            }
            located => located?,
        }
        if start.position.is_none() {
            self.decoder.push(Segment::default());
        }
        if !self.snapshot.is_finished() {
            self.decoder.set_skip_ops(Default::default());
        }
        self.decoder.set_history(ServerHistory::new(
            remote.clone(),
            self.options.changes.filter.clone(),
            today.clone(),
        ));
        self.goal = Some((today.position.clone(), Instant::now()));
        self.link = Some(Link::new(remote, connection, today, start.position.is_none(), self.server_id));
        self.checkpoint = start.into();
        self.monitor.edit().connected = true;
        Ok(())
    }

    /// Connects again once the pause is over. It waits only briefly, so that the sink can go on with its own work.
    fn reconnect(&mut self) -> Result<(), Error> {
        let left = self.retry.map_or(Duration::ZERO, |(due, _)| due.saturating_duration_since(Instant::now()));
        std::thread::sleep(left.min(FIRST_PAUSE));
        if left <= FIRST_PAUSE {
            let (remote, mut connection) = Remote::reach(&self.options.connect, &self.options.stop)?;
            let today = read_today(&self.options, &remote, &mut connection)?;
            self.attach(remote, connection, today)?;
            ::log::info!("connected again");
        }
        Ok(())
    }

    /// Does some work, and returns whether there is more.
    fn step(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        let mut has_read = false;
        loop {
            if self.options.stop.is_requested() && !self.decoder.is_mid_transaction() && self.snapshot.is_settled() {
                return Ok(false);
            }
            let Some(link) = &mut self.link else { return self.reconnect().map(|()| true) };
            let progress = if self.snapshot.is_finished() {
                self.decoder.fill(batch)?
            } else {
                let remote = link.remote.clone();
                self.snapshot
                    .fill(&mut Context { remote, connection: link.connection()?, decoder: &mut self.decoder }, batch)?
            };
            match progress {
                Progress::RangeEnded => return Ok(false),
                Progress::NeedsInput if batch.entries().is_empty() && !has_read => {}
                _ => return Ok(true),
            }
            let position = self.decoder.position();
            if let Some(today) = link.today.take_if(|today| position >= today.position) {
                if position == today.position {
                    self.decoder.adopt(&today.catalog, &today.databases, today.gtids.as_ref());
                }
                link.by_gtid = false;
            }
            let limit = match &link.today {
                Some(today) => Some(today.position.clone()),
                None if !self.snapshot.is_finished() => {
                    let remote = link.remote.clone();
                    match self.snapshot.advance(&mut Context {
                        remote,
                        connection: link.connection()?,
                        decoder: &mut self.decoder,
                    })? {
                        Next::ReadLogTo(limit) => Some(limit),
                        Next::Continue => {
                            has_read = true;
                            continue;
                        }
                    }
                }
                None if self.options.startup == Startup::Snapshot => return Ok(false),
                None if self.options.until_caught_up => match &self.goal {
                    Some((goal, _)) if position < *goal => Some(goal.clone()),
                    Some((_, asked)) if asked.elapsed() < CAUGHT_UP_WITHIN => return Ok(false),
                    _ => {
                        self.goal = Some((log_end(link.connection()?)?, Instant::now()));
                        continue;
                    }
                },
                None => None,
            };
            if self.snapshot.is_finished() {
                self.decoder.set_skip_ops(self.options.changes.skip_ops);
                if self.options.startup == Startup::Snapshot {
                    return Ok(false);
                }
            }
            link.read(&mut self.decoder, limit.as_ref())?;
            has_read = true;
        }
    }

    /// Prepares to connect again, if that can help.
    fn recover(&mut self, error: Error) -> Result<(), Error> {
        let cause = match &error {
            Error::Log(logged) if let Cause::History(cause) = logged.cause() => cause.downcast_ref().unwrap_or(&error),
            _ => &error,
        };
        let passes = match cause {
            // Connecting again tells what was purged, and GTIDs or a new snapshot may get past it.
            Error::Server(server::Error::Dump { fault: DumpFault::Purged, .. }) => self.retry.is_none(),
            Error::Server(error) => error.recovery() == Recovery::Retry,
            _ => false,
        };
        if !passes || self.decoder.is_mid_transaction() {
            return Err(error);
        }
        let pause = self.retry.map_or(FIRST_PAUSE, |(_, pause)| (2 * pause).min(LONGEST_PAUSE));
        ::log::warn!("{cause}; trying again in {pause:?}");
        self.retry = Some((Instant::now() + pause, pause));
        self.decoder.abandon_transaction();
        self.snapshot.disconnect();
        let mut status = self.monitor.edit();
        status.disconnections += u64::from(self.link.take().is_some());
        status.connected = false;
        Ok(())
    }

    /// Brings the checkpoint and the status up to date, and returns whether the batch in hand ends at the checkpoint.
    fn take_stock(&mut self) -> bool {
        let reader = self.link.as_ref().and_then(|link| link.reader.as_ref());
        let by_gtid = self.link.as_ref().map_or(self.checkpoint.position.is_none(), |link| link.by_gtid);
        let position = Some(self.decoder.position()).filter(|_| !by_gtid);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let age = self.decoder.last_commit().map_or(0, |commit| now.saturating_sub(commit.into()));
        let mut status = self.monitor.edit();
        status.lag = if reader.is_some_and(|reader| reader.is_idle()) { 0 } else { age };
        status.position.clone_from(&position);
        drop(status);

        let old = &self.checkpoint;
        let moved = position != old.position || self.decoder.gtids() != old.gtids.as_ref() || self.snapshot.has_news();
        if moved || !self.announced || old.must_store {
            let mut new =
                Checkpoint { server: old.server.clone(), filters: old.filters.clone(), ..Checkpoint::default() };
            let file = position.as_ref().map(|position| &position.file);
            let same_file = file == old.position.as_ref().map(|position| &position.file);
            new.file_created = old.file_created.filter(|_| same_file).or_else(|| reader?.file_created(file?));
            if !self.snapshot.is_settled() || !self.decoder.save(&mut new) {
                return false;
            }
            self.snapshot.save(&mut new);
            new.must_store |= !self.announced;
            self.retry = self.retry.filter(|_| !moved || self.link.is_none());
            self.checkpoint = Checkpoint { position, ..new }.into();
        }
        if reader.is_some_and(|reader| reader.is_idle()) {
            self.retry = None;
        }
        self.snapshot.is_settled() && !self.decoder.is_mid_transaction()
    }
}

fn read_today(options: &StreamOptions, remote: &Remote, connection: &mut Connection) -> Result<Today, Error> {
    Today::read(remote, connection, &options.changes.filter, options.changes.skip_unparseable_ddl)
}

impl Source for Stream {
    fn next_batch(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        if let Some(outcome) = &mut self.outcome {
            return std::mem::replace(outcome, Ok(())).map(|()| false);
        }
        // The first batch is empty, so that the start is stored before any data.
        self.outcome = match if self.announced { self.step(batch) } else { Ok(true) } {
            Ok(true) => None,
            Ok(false) => Some(Ok(())),
            Err(_) if self.options.stop.is_requested() => Some(Ok(())),
            Err(error) => self.recover(error).err().map(Err),
        };
        batch.checkpoint = self.take_stock().then(|| self.checkpoint.clone());
        self.announced = true;
        Ok(true)
    }
}
