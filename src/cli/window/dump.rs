//! Where `--schema` holds, if it is a dump that records its place in the log.

use std::fs::File;
use std::path::Path;

use rowtide::binlog::ServerVersion;
use rowtide::change::{Batch, OnError, Options, Range};
use rowtide::schema::{Dump, DumpCoordinates};
use rowtide::source::server::{ConnectOptions, Connection};
use rowtide::source::{Source, Startup, StreamOptions};

use super::{Failure, open_server};

/// Reads the dump at `path`, for logs that `server` wrote.
pub fn read(path: &Path, server: Option<ServerVersion>) -> Result<Dump, Failure> {
    let located = |error: &dyn std::error::Error| format!("{}: {error}", path.display());
    let file = File::open(path).map_err(|error| located(&error))?;
    Ok(Dump::read(file, server).map_err(|error| located(&error))?)
}

/// Whether changes that will be applied are to start where `dump` was taken, since nothing else says where.
///
/// mysqldump records GTIDs unasked, even in a dump of definitions, which is no backup to go on from.
pub fn is_start(dump: &Dump, range: &Range) -> bool {
    let is_backup = dump.point.position.is_some() || (dump.point.gtids.is_some() && dump.has_rows);
    let has_start = range.start_position.is_some() || range.start_time.is_some() || range.include_gtids.is_some();
    if is_backup && !has_start {
        log::info!("starting where the dump was taken, at {}", place(&dump.point));
    } else if dump.has_rows && !has_start && range.exclude_gtids.is_none() {
        log::warn!("the dump does not say where it was taken, so all of the logs are replayed; give --start-position");
    }
    is_backup && !has_start
}

fn place(point: &DumpCoordinates) -> String {
    let position = || point.to_position().unwrap_or_default().to_string();
    point.gtids.as_ref().map_or_else(position, ToString::to_string)
}

/// Makes `options` follow the server's DDL from where `dump` was taken. With `replays`, the range starts there too.
pub fn start_at(dump: Dump, replays: bool, options: &mut StreamOptions) -> Result<(), Failure> {
    let point = &dump.point;
    if point.is_unknown() {
        options.schema = Some(dump.catalog);
        return Ok(());
    }
    let (mut connection, place) = (Connection::open(&options.connect)?, place(point));
    let (startup, is_kept) = match (&point.gtids, point.to_position().unwrap_or_default()) {
        (Some(set), _) => {
            let is_kept = connection.purged_gtids()?.is_subset(set) && set.is_subset(&connection.executed_gtids()?);
            (Startup::After(set.clone()), is_kept)
        }
        (None, position) => {
            let is_kept = connection.log_files()?.iter().any(|file| *file.name == *position.file);
            (Startup::Position(position), is_kept)
        }
    };
    let gap = format!("the dump was taken at {place}, and this server's logs do not reach back to there");
    if replays && !is_kept {
        return Err(format!("{gap}; give the files themselves, or choose a --start-position").into());
    } else if !is_kept {
        log::warn!("{gap}, so any DDL in between is missed");
    } else if replays || !starts_within(point, &options.connect, &options.changes)? {
        options.startup = startup;
    } else {
        log::info!(
            "the range starts before the dump was taken, at {place}, so the server's definitions are used instead"
        );
        return Ok(());
    }
    options.schema = Some(dump.catalog);
    Ok(())
}

/// Whether the dump has the first change that `changes` selects.
fn starts_within(point: &DumpCoordinates, server: &ConnectOptions, changes: &Options) -> Result<bool, Failure> {
    let mut options = StreamOptions::new(server.clone());
    options.changes.range = changes.range.clone();
    let Options { filter, on_bad_event, on_schema_mismatch, skip_unparseable_ddl, .. } = &mut options.changes;
    (filter.databases, filter.tables) = (changes.filter.databases.clone(), changes.filter.tables.clone());
    (*on_bad_event, *on_schema_mismatch, *skip_unparseable_ddl) = (OnError::Skip, OnError::Warn, true);
    // The reading proper says whatever there is to say.
    let level = log::max_level();
    log::set_max_level(log::LevelFilter::Off);
    let first = || {
        let (mut stream, mut batch) = (open_server(options, None, false)?, Batch::default());
        while batch.entries().is_empty() && stream.next_batch(&mut batch)? {}
        Ok::<_, Failure>(batch.entries().first().map(|entry| entry.origin.clone()))
    };
    let first = first();
    log::set_max_level(level);
    Ok(first?.is_some_and(|origin| point.holds(&origin.position, origin.gtid.as_ref())))
}
