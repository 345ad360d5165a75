//! Messages and progress on standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, thread};

use indicatif::{ProgressBar, ProgressStyle};
use log::{Level, LevelFilter, Log, Metadata, Record};

/// Work that ends sooner than this shows no progress.
const TICK: Duration = Duration::from_millis(250);

static PROGRESS: Mutex<Option<ProgressBar>> = Mutex::new(None);

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("rowtide") && metadata.level() <= Level::Info
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let label = match record.level() {
            Level::Error => "error",
            Level::Warn => "warning",
            _ => "note",
        };
        let print = || _ = io::stderr().write_all(format!("{label}: {}\n", printable(record.args())).as_bytes());
        match &*PROGRESS.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    fn flush(&self) {}
}

pub fn start_logging() {
    _ = log::set_logger(&Logger);
    log::set_max_level(LevelFilter::Info);
}

/// Masks the password in any URL. Also escapes control characters, so that a name from the log cannot steer the
/// terminal or pose as a line of ours.
pub fn printable(text: impl fmt::Display) -> String {
    rowtide::value::printable(&super::secrets::without_url_passwords(&text.to_string()))
}

/// Whether standard output is a terminal, and `NO_COLOR` and `TERM` allow colour.
pub fn takes_colour() -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    io::stdout().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}

/// Runs `work`, while `update` keeps a line of progress in indicatif's `template` on the terminal, if there is one.
///
/// There is no line when the data goes to the terminal too, since they would overwrite each other.
pub fn with_progress<T>(
    template: &str,
    writes_to_stdout: bool,
    mut update: impl FnMut(&ProgressBar) + Send,
    work: impl FnOnce() -> T,
) -> T {
    if !io::stderr().is_terminal() || (writes_to_stdout && io::stdout().is_terminal()) {
        return work();
    }
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(template).expect("templates are fixed"));
    let (done, wait) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            while wait.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                PROGRESS.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(|| bar.clone());
                update(&bar);
            }
            PROGRESS.lock().unwrap_or_else(PoisonError::into_inner).take().inspect(|bar| bar.finish_and_clear());
        });
        let _done = done;
        work()
    })
}

/// Runs `work` under a bar of the bytes read, out of `total` if that is known.
pub fn with_byte_progress<T>(
    total: Option<u64>,
    read: &std::sync::atomic::AtomicU64,
    writes_to_stdout: bool,
    work: impl FnOnce() -> T,
) -> T {
    let template = match total {
        Some(_) => "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left",
        None => "{spinner} {bytes}, {bytes_per_sec}",
    };
    let update = |bar: &ProgressBar| {
        total.inspect(|&total| bar.set_length(total));
        bar.set_position(read.load(std::sync::atomic::Ordering::Relaxed));
    };
    with_progress(template, writes_to_stdout, update, work)
}
