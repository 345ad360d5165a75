//! The changes of a live server, with a snapshot first if asked.

mod continuity;
mod history;
mod labels;
mod link;
mod log;
mod options;
mod scan;
mod start;
mod status;
mod today;
mod vetting;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

pub use history::FileHistory;
pub use options::StreamOptions;
pub(super) use scan::{ddl_only, prepared_only};
pub use start::Startup;
pub use status::{Monitor, Status};
pub use today::read_catalog;

use super::server::{self, Connection, DumpFault, Remote, check};
use super::snapshot::Snapshot;
use super::{Error, Source};
use crate::change::{Batch, Cause, Checkpoint, Decoder, Position, Progress, Segment};
use history::ServerHistory;
use link::{Link, free_server_id};
use today::Today;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A stream that reaches the log's end this soon after asking where it is has caught up.
const CAUGHT_UP_WITHIN: Duration = Duration::from_millis(500);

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
    link: Option<Link>,
    server_id: u32,
    retry: Option<Retry>,
    /// What is needed from before the position and has been purged, until a new snapshot makes up for it.
    gap: Option<String>,
    /// The end of the log, and when that was asked.
    goal: Option<(Position, Instant)>,
    /// Whether the first batch, which holds only a checkpoint, has been given.
    announced: bool,
    outcome: Option<Result<(), Error>>,
    was_stopped: bool,
}

#[derive(Clone, Copy)]
struct Retry {
    /// When to connect again.
    due: Instant,
    /// The pause that led there.
    pause: Duration,
}

/// What to do once the decoder has used up its input.
enum Next {
    /// Read more of the log, up to a limit if there is one.
    Read(Option<Position>),
    /// Give out what the snapshot has made ready.
    Continue,
    End,
}

impl Stream {
    /// Connects, and finds the start: `saved` if there is one, and otherwise the startup mode's.
    pub fn open(options: StreamOptions, saved: Option<Checkpoint>) -> Result<Self, Error> {
        let (remote, mut connection, today) = connect(&options, true)?;
        let server_id = free_server_id(&options.server_ids, &remote, &mut connection)?;
        let is_first_run = saved.is_none();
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
        vetting::survey_filter(&options, &mut start, &remote, &mut connection, &today)?;
        let mut snapshot = Snapshot::new(&options.snapshot, &options.changes, &std::mem::take(&mut start.snapshot));
        start.takes_snapshots |= options.startup.takes_snapshots();
        if start.takes_snapshots {
            snapshot.add_new_tables(&today.tables, &start.filters);
        }
        vetting::check_range(&options, snapshot.tables_left() > 0, is_first_run, &today)?;
        vetting::warn_of_holes(&options, &start);
        vetting::record_output(&options, &mut start)?;
        let mut stream = Self {
            decoder: Decoder::resume(options.changes.clone(), &start),
            checkpoint: start.into(),
            options,
            snapshot,
            server_id,
            link: None,
            retry: None,
            gap: None,
            goal: None,
            announced: false,
            outcome: None,
            is_relocated: false,
            was_stopped: false,
        };
        stream.attach(remote, connection, today)?;
        Ok(stream)
    }

    /// The decoder, with what it has learned so far.
    pub fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    /// Whether it has ended because it was asked to, and not because it had reached an end of its own.
    pub fn was_stopped(&self) -> bool {
        self.was_stopped
    }

    /// Finds the checkpoint's place on this server, and makes the link.
    fn attach(&mut self, remote: Remote, mut connection: Connection, today: Today) -> Result<(), Error> {
        let mut start = Checkpoint::clone(&self.checkpoint);
        if start.position.is_some() {
            self.place(&mut start, Some(self.decoder.position()));
        }
        start.gtids = self.decoder.gtids().cloned();
        let located = self.gap.clone().map_or_else(
            || continuity::locate(&mut start, &remote, &mut connection, &today),
            |gap| Err(Error::Purged(gap)),
        );
        match located {
            Err(error @ Error::Purged(_)) if self.options.startup == Startup::WhenNeeded => {
                let filter = &self.decoder.options().filter;
                vetting::check_gap(&self.options, filter, self.decoder.catalog(), &today.catalog)?;
                ::log::warn!("{error}; taking a new snapshot");
                let (latest, renames) =
                    (Startup::Latest.resolve(&remote, &mut connection, &today)?, filter.renames.clone());
                let Checkpoint { filters, settings, .. } = start;
                start = Checkpoint { filters, settings, renames, takes_snapshots: true, ..latest };
                continuity::locate(&mut start, &remote, &mut connection, &today)?;
                let known = self.decoder.catalog().tables().map(|table| &table.name);
                let earlier = known.filter(|name| filter.has_table(&name.database, &name.table));
                self.snapshot.restart(&today.tables, earlier);
                (self.decoder, self.gap) = (Decoder::resume(self.options.changes.clone(), &start), None);
            }
            located => located?,
        }
        if start.position.is_none() {
            self.decoder.push(Segment::default());
        }
        self.decoder.set_history(ServerHistory::new(
            remote.clone(),
            self.options.changes.filter.clone(),
            today.clone(),
        ));
        self.goal = Some((today.position.clone(), Instant::now()));
        self.link = Some(Link::new(remote, connection, today, start.position.is_none(), self.server_id));
        (self.checkpoint, self.is_relocated) = (start.into(), true);
        self.options.monitor.edit().connected = true;
        Ok(())
    }

    /// Connects again once the pause is over. It waits only briefly, so that the sink can go on with its own work.
    fn reconnect(&mut self) -> Result<(), Error> {
        let left = self.retry.map_or(Duration::ZERO, |retry| retry.due.saturating_duration_since(Instant::now()));
        std::thread::sleep(left.min(FIRST_PAUSE));
        if left <= FIRST_PAUSE {
            let (remote, connection, today) = connect(&self.options, false)?;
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
                return Err(server::Error::Stopped.into());
            }
            let Some(link) = &mut self.link else { return self.reconnect().map(|()| true) };
            let progress = match self.snapshot.is_finished() {
                true => self.decoder.fill(batch)?,
                false => self.snapshot.fill(&mut link.context(&mut self.decoder)?, batch)?,
            };
            match progress {
                Progress::RangeEnded if self.snapshot.tables_left() > 0 => {
                    let remedy = "run it again with a later end, or none";
                    return Err(Error::Refused(format!("the range has ended before the snapshot has; {remedy}")));
                }
                Progress::RangeEnded => return Ok(false),
                Progress::NeedsInput if batch.entries().is_empty() && !has_read => {}
                _ => return Ok(true),
            }
            match (self.plan()?, &mut self.link) {
                (Next::Read(limit), Some(link)) => link.read(&mut self.decoder, limit.as_ref())?,
                (Next::End, _) => return Ok(false),
                _ => {}
            }
            self.check_file()?;
            has_read = true;
        }
    }

    /// The dump has a connection of its own, and the log may have been reset since the checkpoint was found in it.
    fn check_file(&self) -> Result<(), server::Error> {
        let file = self.checkpoint.position.as_ref().map(|position| &position.file);
        match self.checkpoint.file_created.zip(file.and_then(|file| self.file_created(file))) {
            Some((then, now)) if then != now => Err(server::Error::Disconnected(io::Error::other("its log was reset"))),
            _ => Ok(()),
        }
    }

    fn file_created(&self, file: &str) -> Option<u32> {
        self.link.as_ref()?.reader.as_ref()?.file_created(file)
    }

    /// Moves `checkpoint` to the decoder's `position`, with what is known of the history there.
    fn place(&self, checkpoint: &mut Checkpoint, position: Option<Position>) {
        let file = position.as_ref().map(|position| &position.file);
        if file != checkpoint.position.as_ref().map(|position| &position.file) {
            (checkpoint.file_created, checkpoint.sample) = (None, None);
        }
        checkpoint.file_created = checkpoint.file_created.or_else(|| self.file_created(file?));
        checkpoint.sample = file.and(self.decoder.sample().or(checkpoint.sample));
        checkpoint.gtids_as_of = checkpoint.gtids_as_of.max(self.decoder.last_commit());
        checkpoint.position = position;
    }

    /// First the log up to today's schema, then the snapshot, and then the rest of the log.
    fn plan(&mut self) -> Result<Next, Error> {
        let Some(link) = &mut self.link else { return Ok(Next::Continue) };
        let position = self.decoder.position();
        if let Some(today) = link.today.take_if(|today| position >= today.position) {
            if position == today.position {
                self.decoder.adopt(&today.catalog, &today.databases, today.gtids.as_ref());
            }
            link.by_gtid = false;
        }
        if self.options.startup == Startup::Snapshot && self.snapshot.is_finished() {
            return Ok(Next::End);
        }
        if let Some(today) = &link.today {
            return Ok(Next::Read(Some(today.position.clone())));
        }
        if !self.snapshot.is_finished() {
            let limit = self.snapshot.advance(&mut link.context(&mut self.decoder)?)?;
            return Ok(limit.map_or(Next::Continue, |limit| Next::Read(Some(limit))));
        }
        if !self.options.until_caught_up {
            return Ok(Next::Read(None));
        }
        let (goal, _) = match &self.goal {
            Some(known @ (goal, asked)) if position < *goal || asked.elapsed() < CAUGHT_UP_WITHIN => known,
            _ => self.goal.insert((link.context(&mut self.decoder)?.connection.log_end()?, Instant::now())),
        };
        Ok(if position < *goal { Next::Read(Some(goal.clone())) } else { Next::End })
    }

    /// Prepares to connect again, if that can help, and returns whether there is more to do.
    fn recover(&mut self, error: Error) -> Result<bool, Error> {
        let cause = match &error {
            Error::Log(logged) if let Cause::History(cause) = logged.cause() => cause.downcast_ref().unwrap_or(&error),
            _ => &error,
        };
        let passes = match cause {
            Error::Server(server::Error::Stopped) => true,
            // Connecting again tells what was purged, and GTIDs or a new snapshot may get past it.
            Error::Server(server::Error::Dump { fault: DumpFault::Purged, .. }) => self.retry.is_none(),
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
        if passes && self.options.stop.is_requested() {
            self.was_stopped = true;
            return Ok(false);
        }
        if !passes || self.decoder.is_mid_transaction() {
            return Err(error);
        }
        let pause = self.retry.map_or(FIRST_PAUSE, |retry| (2 * retry.pause).min(LONGEST_PAUSE));
        ::log::warn!("{cause}; trying again in {pause:?}");
        self.retry = Some(Retry { due: Instant::now() + pause, pause });
        self.decoder.abandon_transaction();
        self.snapshot.disconnect();
        let mut status = self.options.monitor.edit();
        status.disconnections += u64::from(self.link.take().is_some());
        status.connected = false;
        Ok(true)
    }

    /// Brings the checkpoint and the status up to date, and returns whether the batch in hand ends at the checkpoint.
    fn take_stock(&mut self) -> bool {
        let reader = self.link.as_ref().and_then(|link| link.reader.as_ref());
        let by_gtid = self.link.as_ref().map_or(self.checkpoint.position.is_none(), |link| link.by_gtid);
        let position = Some(self.decoder.position()).filter(|_| !by_gtid);
        let is_idle = reader.is_some_and(|reader| reader.is_idle());
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut status = self.options.monitor.edit();
        status.lag = self.decoder.last_commit().filter(|_| !is_idle).map_or(0, |at| now.saturating_sub(at.into()));
        status.position.clone_from(&position);
        status.snapshot_tables_left = self.snapshot.tables_left() as u64;
        status.snapshot_rows += std::mem::take(&mut self.snapshot.unreported_rows);
        status.snapshot_rows_expected = status.snapshot_rows_expected.max(self.snapshot.expected_rows);
        drop(status);

        let old = &self.checkpoint;
        let moved = position != old.position || self.decoder.gtids() != old.gtids.as_ref() || self.snapshot.has_news();
        if moved || self.is_relocated || old.must_store {
            let mut new = Checkpoint::clone(old);
            if !self.snapshot.is_settled() || !self.decoder.save(&mut new) {
                return false;
            }
            new.position.clone_from(&old.position);
            self.place(&mut new, position);
            self.snapshot.save(&mut new);
            new.must_store |= !self.announced;
            self.retry = self.retry.filter(|_| !moved || self.link.is_none());
            (self.checkpoint, self.is_relocated) = (new.into(), false);
        }
        if is_idle {
            self.retry = None;
        }
        self.snapshot.is_settled() && !self.decoder.is_mid_transaction()
    }
}

/// Connects to whichever server has the address now, checks it, and reads its schema.
fn connect(options: &StreamOptions, is_first: bool) -> Result<(Remote, Connection, Today), Error> {
    let (remote, mut connection) = Remote::reach(&options.connect, &options.stop)?;
    if options.checks_server {
        vetting::accept(check::of_server(&mut connection)?, options, is_first)?;
    }
    let today = Today::read(&remote, &mut connection, &options.changes.filter, options.changes.skip_unparseable_ddl)?;
    if options.checks_server {
        vetting::accept(check::of_tables(&mut connection, &today.catalog)?, options, is_first)?;
    }
    Ok((remote, connection, today))
}

impl Source for Stream {
    fn next_batch(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        if let Some(outcome) = &mut self.outcome {
            return std::mem::replace(outcome, Ok(())).map(|()| false);
        }
        // The first batch is empty, so that the start is stored before any data.
        let goes_on = if self.announced { self.step(batch).or_else(|error| self.recover(error)) } else { Ok(true) };
        self.outcome = (!matches!(goes_on, Ok(true))).then(|| goes_on.map(drop));
        batch.checkpoint = self.take_stock().then(|| self.checkpoint.clone());
        self.announced = true;
        Ok(true)
    }
}
