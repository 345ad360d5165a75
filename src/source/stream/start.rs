//! Where a stream starts when it has no checkpoint.

use super::current::Contact;
use super::scan;
use crate::binlog::GtidSet;
use crate::change::{Checkpoint, Decoder, Position, Range, log_number};
use crate::source::scan::ddl_only;
use crate::source::server::{LogFile, PinnedServer, file_created, fingerprint};
use crate::source::{Error, FIRST_EVENT};

/// How far into its file a new checkpoint samples the log.
const FIRST_SAMPLE_END: u64 = 16 << 10;

/// Where to start when there is no checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Startup {
    /// The rows that exist, then the log.
    #[default]
    Initial,
    /// The rows that exist, and then end.
    Snapshot,
    /// Like `Initial`, and again, after truncations, whenever the log that is needed has been purged.
    WhenNeeded,
    /// The start of the oldest log.
    Earliest,
    /// The end of the log.
    Latest,
    /// The transaction that has an event at this position.
    Position(Position),
    /// The transactions that are not in this set.
    After(GtidSet),
    /// The first transaction that commits at or after this time, in seconds since 1970.
    Time(i64),
}

impl Startup {
    /// Whether tables that the output has not had yet get a snapshot.
    pub fn takes_snapshots(&self) -> bool {
        matches!(self, Self::Initial | Self::Snapshot | Self::WhenNeeded)
    }

    pub(super) fn resolve(&self, contact: &mut Contact) -> Result<Checkpoint, Error> {
        let Contact { server, connection, current } = contact;
        let files = connection.log_files()?;
        let oldest = &files[0];
        // Reading a file up to the start gives the GTIDs there, and any DDL on the way. Beside that checkpoint, this
        // gives how far the events went, and the time of the last commit passed.
        let seek = |file: &LogFile, end: &Position, range| {
            let start =
                Checkpoint { gtids: current.gtids.as_ref().map(|_| GtidSet::default()), ..scan::at(&file.start()) };
            let (mut decoder, mut found) = (Decoder::resume(ddl_only(range), &start), Checkpoint::default());
            let reached = scan::scan(server, &mut decoder, end, |_| {})?;
            decoder.save(&mut found);
            // The scan has not held their rows.
            found.prepared.clear();
            Ok::<_, Error>((found, reached, decoder.last_commit()))
        };
        let mut start = match self {
            Self::Initial | Self::Snapshot | Self::WhenNeeded | Self::Latest => {
                Checkpoint { gtids: current.gtids.clone(), ..scan::at(&current.position) }
            }
            Self::Earliest => {
                let gtids = current.gtids.as_ref().map(|_| connection.purged_gtids()).transpose()?;
                Checkpoint { gtids, ..scan::at(&oldest.start()) }
            }
            Self::Position(position) => {
                let file = files
                    .iter()
                    .find(|file| *file.name == *position.file)
                    .ok_or_else(|| missing_file(position, oldest))?;
                let position = Position { offset: position.offset.max(FIRST_EVENT), ..position.clone() };
                match (position.offset <= file.size).then(|| seek(file, &position, Range::default())).transpose()? {
                    // The GTIDs of earlier files are yet to be read.
                    Some((found, ..)) if position.offset <= FIRST_EVENT => Checkpoint { gtids: None, ..found },
                    Some((found, reached, _)) if reached == position => found,
                    _ => return Err(no_event_at(&position)),
                }
            }
            Self::After(seen) => {
                let purged = connection.purged_gtids()?;
                if !purged.is_subset(seen) {
                    let lost = purged.difference(seen);
                    log::warn!("the server has purged {lost}, so those transactions are passed over");
                }
                Checkpoint { gtids: Some(seen.union(&purged)), ..Checkpoint::default() }
            }
            &Self::Time(time) => {
                let before = Range { stop_time: Some(time), ..Range::default() };
                let first = last_begun_before(time, &files, server)?;
                // A file is dated by the start of the statement that filled the one before it, so only a commit before
                // `time` shows that no earlier file is needed.
                let mut found = Checkpoint::default();
                for file in files[..=first].iter().rev() {
                    let passed;
                    (found, _, passed) = seek(file, &current.position, before.clone())?;
                    if passed.is_some() {
                        break;
                    }
                }
                found
            }
        };
        start.server.clone_from(&server.identity);
        if let Some(position) = &start.position {
            let from = Position::new(position.file.clone(), FIRST_EVENT);
            let found = fingerprint(server, &from, position.offset.min(FIRST_SAMPLE_END))?;
            start.file_created = Some(found.created);
            start.sample = found.sample;
        }
        Ok(start)
    }
}

/// The index of the newest file that was begun before `time`, or of the server's very first.
fn last_begun_before(time: i64, files: &[LogFile], server: &PinnedServer) -> Result<usize, Error> {
    for (index, file) in files.iter().enumerate().rev() {
        if i64::from(file_created(server, &file.name)?) < time {
            return Ok(index);
        }
    }
    match files[0].start().file_number() {
        Some(..=1) => Ok(0),
        _ => Err(Error::Purged(format!("the oldest log, {}, was begun after that time", files[0].name))),
    }
}

pub(super) fn missing_file(position: &Position, LogFile { name: oldest, .. }: &LogFile) -> Error {
    match log_number(&position.file).zip(log_number(oldest)) {
        Some(((stem, number), (oldest_stem, first))) if stem == oldest_stem && number < first => {
            Error::Purged(format!("the stream stands at {position}, but the oldest log is now {oldest}"))
        }
        _ => no_event_at(position),
    }
}

pub(super) fn no_event_at(position: &Position) -> Error {
    Error::Refused(format!("no event of this server's log starts at {position}; {FOREIGN_POSITION}"))
}

pub(super) const FOREIGN_POSITION: &str = "a position holds only in the log that it came from, so connect to that server, or start afresh with a new snapshot";
