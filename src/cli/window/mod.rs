//! The part of the logs that `decode` reads: where it starts, and why it may hold nothing.

pub mod dump;
mod empty;

use std::path::PathBuf;

use rowtide::change::{Position, Range};
use rowtide::format::local_time;
use rowtide::schema::Dump;
use rowtide::source::server::Connection;
use rowtide::source::{self, Input, Startup, Stream, StreamOptions};

use super::{Failure, usage};
pub use empty::Outcome;

/// The URL, if one is given in place of files.
pub fn server_url(paths: &[PathBuf]) -> Option<&str> {
    if let [only] = paths { only.to_str().filter(|_| Input::is_url(only)) } else { None }
}

/// Says what the times that were typed came to.
pub fn announce(range: &Range) {
    match (range.start_time.map(local_time), range.stop_time.map(local_time)) {
        (Some(start), Some(stop)) => log::info!("the window is from {start} to just before {stop}"),
        (Some(start), None) => log::info!("the window is from {start} on"),
        (None, Some(stop)) => log::info!("the window ends just before {stop}"),
        (None, None) => {}
    }
}

/// A position in some other series of logs would bound nothing.
pub fn check_positions(range: &Range, files: &[String]) -> Result<(), Failure> {
    for (flag, position) in [("start", &range.start_position), ("stop", &range.stop_position)] {
        if let (Some(position), Some(example)) = (position, files.first())
            && files.iter().all(|file| Position::new(file.as_str(), 0).is_after(position).is_none())
        {
            let file = &position.file;
            return Err(usage(format!("--{flag}-position names {file}, but the logs have names like {example}")));
        }
    }
    Ok(())
}

/// Reads a server's logs up to their present end, from the file that the range needs or else the oldest. With
/// `replays`, the range starts where `dump` was taken.
pub fn open_server(mut options: StreamOptions, dump: Option<Dump>, replays: bool) -> Result<Stream, Failure> {
    let files: Vec<_> = Connection::open(&options.connect)?.log_files()?.into_iter().map(|file| file.name).collect();
    let range = &options.changes.range;
    check_positions(range, &files)?;
    options.startup = match (&range.start_position, range.start_time) {
        (Some(position), _) => {
            let mut starts = files.iter().map(|file| Position::new(file.as_str(), 0));
            starts.rfind(|start| start <= position).map_or(Startup::Earliest, Startup::Position)
        }
        (None, time) => time.map_or(Startup::Earliest, Startup::Time),
    };
    (options.checks_server, options.until_caught_up) = (false, true);
    dump.map_or(Ok(()), |dump| dump::start_at(dump, replays, &mut options))?;
    let from_oldest = |mut options: StreamOptions| {
        log::warn!("the range starts before the server's oldest log, and what it has purged is left out");
        options.startup = Startup::Earliest;
        Stream::open(options, None)
    };
    if options.startup == Startup::Earliest && options.changes.range.start_position.is_some() {
        return Ok(from_oldest(options)?);
    }
    Ok(match Stream::open(options.clone(), None) {
        Err(source::Error::Purged(_)) if matches!(options.startup, Startup::Time(_)) => from_oldest(options)?,
        opened => opened?,
    })
}
