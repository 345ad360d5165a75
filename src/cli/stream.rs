//! `rowtide stream`.

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use rowtide::source::server::{self, ConnectOptions, Connection};
use rowtide::source::{self, Startup, Stop, Stream, StreamOptions};
use rowtide::{Error, Pipeline, sink};
use signal_hook::consts::{SIGINT, SIGPIPE, SIGTERM};
use signal_hook::iterator::Signals;

use super::config::ConfigArgs;
use super::connect::{ConnectArgs, parse_server_ids};
use super::job::{Output, RowFilter};
use super::output::OutputArgs;
use super::range::{RangeArgs, parse_position, parse_time};
use super::selection::Selection;
use super::window::dump;
use super::{CutShort, Failure, monitor, reader_left};

const REOPEN_PAUSE: Duration = Duration::from_secs(1);

/// Print a live server's rows and then its changes, as they commit
#[derive(clap::Args)]
pub struct StreamCommand {
    /// mysql://user[:password]@host[:port]
    #[arg(required_unless_present_any = ["config", "set"])]
    url: Option<String>,
    /// Where to start without a checkpoint: initial (snapshot, then the log), snapshot (then exit), when-needed,
    /// earliest, latest, FILE:POS, gtid:SET or time:WHEN [default: initial]
    #[arg(long, value_name = "MODE", value_parser = parse_startup)]
    startup: Option<Startup>,
    /// Keep a checkpoint in this folder, and resume from it
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Resume although the checkpoint was made with other value modes, columns, --skip-ops or --rename
    #[arg(long)]
    allow_output_change: bool,
    /// Exit once any snapshot is done and the log has been read to its end
    #[arg(long)]
    until_caught_up: bool,
    /// This reader's id, or a range to take a free one from [default: random]
    #[arg(long, value_name = "N|N-M", value_parser = parse_server_ids)]
    server_id: Option<RangeInclusive<u32>>,
    /// Serve Prometheus metrics on this address, such as 127.0.0.1:9104
    #[arg(long, value_name = "HOST:PORT")]
    metrics: Option<String>,
    /// How many chunks to read at once [default: 4]
    #[arg(long, value_name = "N", help_heading = "Snapshot")]
    parallelism: Option<NonZero<u8>>,
    /// The most rows in a chunk [default: 16384]
    #[arg(long, value_name = "ROWS", help_heading = "Snapshot")]
    chunk_size: Option<NonZero<u64>>,
    /// Lock a table for a moment where a snapshot would otherwise wait for its writers to pause, as with no key
    #[arg(long, help_heading = "Snapshot")]
    lock_keyless_tables: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    range: RangeArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    connect: ConnectArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl StreamCommand {
    pub fn run(self, server: Option<ConnectOptions>) -> Result<(), Failure> {
        let options = self.options(server)?;
        self.output.check()?;
        let pipeline = Pipeline { on_bad_event: options.changes.on_bad_event, ..Pipeline::default() };
        let metrics = self.metrics.as_deref().map(monitor::listen).transpose()?;
        let job = self.open(&options, |resumes| self.note_unused(&options.startup, resumes))?;
        let signal = stop_on_signals(options.stop.clone())?;
        let gauges = monitor::Gauges { monitor: options.monitor.clone(), changes: pipeline.changes_written.clone() };
        metrics.into_iter().for_each(|server| gauges.clone().serve(server));
        let range = &options.changes.range;
        let has_end = options.until_caught_up
            || options.startup == Startup::Snapshot
            || range.stop_position.is_some()
            || range.stop_time.is_some();
        match gauges.with_status_line(self.output.is_stdout(), || self.run_to_end(job, &options, &pipeline)) {
            Ok(was_stopped) if was_stopped && has_end => {
                Err(CutShort { signal: *signal.wait(), by: "a signal" }.into())
            }
            Err(failure) if reader_left(&failure) => {
                Err(CutShort { signal: SIGPIPE, by: "its reader's leaving" }.into())
            }
            outcome => outcome.map(drop),
        }
    }

    /// Opens the output, tells `on_output` whether that has a checkpoint, and opens the stream there.
    fn open(&self, options: &StreamOptions, on_output: impl FnOnce(bool)) -> Result<(Stream, Output), Failure> {
        let mut options = options.clone();
        let (output, saved) = self.output.open_for_stream(self.state.as_deref(), &mut options)?;
        on_output(saved.is_some());
        Ok((Stream::open(options, saved)?, output))
    }

    /// Runs the job, and opens it again from a remote destination's checkpoint for as long as a server is away or busy.
    /// Returns whether a signal stopped it.
    fn run_to_end(&self, job: (Stream, Output), options: &StreamOptions, pipeline: &Pipeline) -> Result<bool, Failure> {
        let (mut job, mut reported) = (Ok(job), String::new());
        loop {
            let outcome = job.and_then(|(mut stream, output)| {
                output(pipeline, &mut stream, RowFilter::default())?;
                Ok(stream.was_stopped())
            });
            match outcome {
                Err(failure) if self.output.is_remote() && may_pass(&failure) => {
                    if std::mem::replace(&mut reported, failure.to_string()) != reported {
                        log::warn!("{failure}; trying again every {REOPEN_PAUSE:?}");
                    }
                }
                outcome => return outcome,
            }
            thread::sleep(REOPEN_PAUSE);
            if options.stop.is_requested() {
                return Ok(true);
            }
            job = self.open(options, |_| {}).inspect(|_| log::info!("connected again"));
        }
    }

    fn note_unused(&self, startup: &Startup, resumes: bool) {
        let (has_state, is_remote) = (self.state.is_some(), self.output.is_remote());
        let tunes_snapshot = self.parallelism.is_some() || self.chunk_size.is_some() || self.lock_keyless_tables;
        let notes = [
            (has_state && is_remote, "the destination keeps the checkpoint, so --state is not used"),
            (
                resumes && self.startup.is_some() && !matches!(startup, Startup::Initial | Startup::WhenNeeded),
                "there is a checkpoint, so the stream goes on from it and not from --startup",
            ),
            (resumes && self.selection.schema.is_some(), "the checkpoint has the schema, so --schema is not used"),
            (
                !resumes && tunes_snapshot && !startup.takes_snapshots(),
                "this --startup takes no snapshot, so the snapshot's flags have no effect",
            ),
            (self.allow_output_change && !resumes, "there is no checkpoint, so --allow-output-change has no effect"),
        ];
        notes.into_iter().filter(|&(applies, _)| applies).for_each(|(_, note)| log::info!("{note}"));
    }

    fn options(&self, server: Option<ConnectOptions>) -> Result<StreamOptions, Failure> {
        let server = self.connect.options(self.url.as_deref(), server)?;
        let mut options = StreamOptions::new(server);
        let file = if let Some(Startup::Position(position)) = &self.startup { &*position.file } else { "" };
        options.changes = self.selection.options(self.range.range(file, file)?)?;
        let read = |path| dump::read(path, Some(Connection::open(&options.connect)?.version()));
        options.schema = self.selection.schema.as_deref().map(read).transpose()?.map(|dump| dump.catalog);
        options.startup = self.startup.clone().unwrap_or_default();
        options.allow_output_change = self.allow_output_change;
        options.until_caught_up = self.until_caught_up;
        options.server_ids = self.server_id.clone().unwrap_or(options.server_ids);
        options.snapshot.parallelism = self.parallelism.map_or(options.snapshot.parallelism, Into::into);
        options.snapshot.chunk_rows = self.chunk_size.unwrap_or(options.snapshot.chunk_rows);
        options.snapshot.lock_keyless_tables = self.lock_keyless_tables;
        Ok(options)
    }
}

/// Whether a server was away or busy.
fn may_pass(failure: &Failure) -> bool {
    let (source, sink) = match failure.downcast_ref() {
        Some(Error::Source(error)) => (Some(error), None),
        Some(Error::Sink(error)) => (None, Some(error)),
        _ => (failure.downcast_ref(), failure.downcast_ref()),
    };
    matches!(sink, Some(sink::Error::Unavailable(_)))
        || matches!(source, Some(source::Error::Server(cause)) if cause.is_transient() || matches!(cause, server::Error::Stopped))
}

/// The first signal ends the stream in good order, and is kept. A second one does not wait.
fn stop_on_signals(stop: Stop) -> std::io::Result<Arc<OnceLock<i32>>> {
    let (mut signals, first) = (Signals::new([SIGINT, SIGTERM])?, Arc::<OnceLock<i32>>::default());
    let kept = first.clone();
    thread::spawn(move || {
        for signal in &mut signals {
            if first.set(signal).is_err() {
                _ = signal_hook::low_level::emulate_default_handler(signal);
            }
            stop.request();
        }
    });
    Ok(kept)
}

pub fn parse_startup(text: &str) -> Result<Startup, String> {
    let (mode, argument) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
    Ok(match (&*mode.to_lowercase().replace('_', "-"), argument) {
        ("initial", "") => Startup::Initial,
        ("snapshot", "") => Startup::Snapshot,
        ("when-needed", "") => Startup::WhenNeeded,
        ("earliest", "") => Startup::Earliest,
        ("latest", "") => Startup::Latest,
        ("gtid", set) if text.contains(':') => Startup::After(set.parse().map_err(|error| format!("{error}"))?),
        ("time", when) => Startup::Time(parse_time(when)?.as_second()),
        _ => match parse_position(text) {
            Ok(position) if !position.file.is_empty() => Startup::Position(position),
            _ => {
                return Err(
                    "give initial, snapshot, when-needed, earliest, latest, FILE:POS, gtid:SET or time:WHEN".into()
                );
            }
        },
    })
}
