//! Whether a server's log goes on from a checkpoint.
//!
//! File names, positions and GTIDs all come round again when a log is reset, and another server may use them for
//! other transactions. So a checkpoint also holds some evidence of the history that it was made in.

use super::current::Contact;
use super::start::{FOREIGN_POSITION, missing_file, no_event_at};
use crate::binlog::{Event, Gtid, GtidSet};
use crate::change::{self, Checkpoint, Position};
use crate::client::{self, Connection, DumpFault};
use crate::source::server::{DumpStart, LogFile, LogReader, PinnedServer, RANDOM_IDS, file_created, fingerprint};
use crate::source::{Error, FIRST_EVENT};

const NEW_HISTORY: &str = "connect to the server that has the earlier history, or start afresh with a new snapshot";

/// Checks that this server's log goes on from `checkpoint`. If only its GTIDs can find the place, it loses its position.
pub(super) fn locate(checkpoint: &mut Checkpoint, contact: &mut Contact) -> Result<(), Error> {
    let gtids_are_local = contact.connection.has_local_gtids()?;
    if !has_position(checkpoint, contact)? {
        // Galera's nodes often share a server id, so a lost position is all that shows a move.
        let has_moved = checkpoint.server != contact.server.identity || checkpoint.position.is_some();
        if has_moved && (gtids_are_local || checkpoint.gtids_are_local) {
            return Err(Error::Refused(format!(
                "this server does not have the checkpoint's log file, and with wsrep_gtid_mode=OFF each Galera node \
                 numbers transactions for itself; {NEW_HISTORY}"
            )));
        }
        check_gtids(checkpoint, contact)?;
        checkpoint.server.clone_from(&contact.server.identity);
        (checkpoint.position, checkpoint.file_created, checkpoint.sample) = (None, None, None);
    }
    if checkpoint.gtids_as_of.is_none() {
        checkpoint.gtids_as_of = Some(contact.connection.query_value("SELECT UNIX_TIMESTAMP()")?);
    }
    checkpoint.gtids_are_local = gtids_are_local;
    Ok(())
}

/// Whether the server has the very file that the checkpoint's position is in. It is an error if it has another of that
/// name, or if there are no GTIDs to go by in its place.
fn has_position(checkpoint: &Checkpoint, Contact { server, connection, .. }: &mut Contact) -> Result<bool, Error> {
    let Some(position) = checkpoint.position.as_ref().filter(|_| checkpoint.server == server.identity) else {
        return Ok(false);
    };
    let files = connection.log_files()?;
    match files.iter().find(|file| *file.name == *position.file) {
        Some(file) if file.size >= position.offset && is_same_file(checkpoint, position, server)? => Ok(true),
        Some(file) if file.size < position.offset => Err(no_event_at(position)),
        Some(file) => Err(Error::Refused(format!(
            "the server's {} is not the file that the checkpoint was made in: it is another server, or its log was \
             reset; {FOREIGN_POSITION}",
            file.name
        ))),
        None => match missing_file(position, &files[0]) {
            // Nothing is lost if the purged files held no more transactions.
            Error::Purged(_) if checkpoint.gtids.is_some() => Ok(false),
            error => Err(error),
        },
    }
}

fn is_same_file(checkpoint: &Checkpoint, position: &Position, server: &PinnedServer) -> Result<bool, Error> {
    let (start, len) = checkpoint.sample.map_or((FIRST_EVENT, 0), |sample| (sample.offset, sample.len as u64));
    let found = match fingerprint(server, &Position::new(position.file.clone(), start), start + len) {
        // Once gtid_mode has changed, the server will not send the transactions that were logged under the other.
        Err(Error::Server(client::Error::Dump { fault: DumpFault::GtidMode, .. })) => {
            let created = file_created(server, &position.file)?;
            return Ok(checkpoint.file_created.is_none_or(|time| time == created));
        }
        // In another file, no event need start there.
        Err(Error::Log(_)) => return Ok(false),
        Err(Error::Server(client::Error::Dump { fault, .. })) if fault != DumpFault::Purged => return Ok(false),
        read => read?,
    };
    Ok(checkpoint.file_created.is_none_or(|time| time == found.created) && checkpoint.sample == found.sample)
}

/// Checks that the server has had the checkpoint's transactions, and still has all the others.
fn check_gtids(checkpoint: &Checkpoint, contact: &mut Contact) -> Result<(), Error> {
    let Contact { server, connection, current } = contact;
    let same_server = checkpoint.server == server.identity;
    let moved =
        format!("the checkpoint comes from server {}, and this is server {}", checkpoint.server, server.identity);
    let Some(seen) = checkpoint.gtids.as_ref().filter(|seen| same_server || !seen.is_empty()) else {
        let reason = format!("following a failover needs gtid_mode=ON, since {FOREIGN_POSITION}");
        return Err(Error::Refused(format!("{moved}; {reason}")));
    };
    // Measured against today's set, so that nothing already seen lies past today's position.
    let lacking = seen.difference(&current.gtids.clone().map_or_else(|| connection.executed_gtids(), Ok)?);
    if !lacking.is_empty() {
        let place = if same_server { "the start is ahead of this server" } else { &moved };
        let remedy =
            "connect to a server that has them, wait for this one to catch up, or start afresh with a new snapshot";
        return Err(Error::Refused(format!("{place}, which lacks the transactions {lacking}; {remedy}")));
    }
    let purged = connection.purged_gtids()?;
    let lost = purged.difference(seen);
    if !lost.is_empty() {
        return Err(Error::Purged(format!("the transactions {lost} have not been read")));
    }
    if let Some(gtid) = first_unlogged(seen, connection)? {
        let reason = format!("this server has applied transactions up to {gtid} that its log lacks");
        return Err(Error::Refused(format!("{reason}, as it does without log_slave_updates; {NEW_HISTORY}")));
    }
    let is_reused = match (seen.is_subset(&purged), checkpoint.gtids_as_of) {
        (true, _) => false,
        // They came before the file that this server has purged, and yet it has them.
        _ if same_server && checkpoint.position.is_some() => true,
        (_, Some(as_of)) => last_begun(seen, contact)?.is_some_and(|begun| begun > as_of),
        (_, None) => false,
    };
    if is_reused {
        let reason = "the server has given the checkpoint's GTIDs to other transactions, so its log was reset";
        return Err(Error::Refused(format!("{reason}; {NEW_HISTORY}")));
    }
    if !same_server {
        log::info!("{moved}; going on by GTID");
    }
    Ok(())
}

/// A transaction after `seen` that MariaDB applied as a replica and did not log. MySQL counts those as purged.
fn first_unlogged(seen: &GtidSet, connection: &mut Connection) -> Result<Option<Gtid>, Error> {
    if !connection.version().is_mariadb() {
        return Ok(None);
    }
    // In this order, since a replica logs each transaction before it counts it as applied.
    let mut list = |variable: &str| {
        let text: String = connection.query_value(format!("SELECT @@global.{variable}"))?;
        Ok::<_, Error>(Vec::from_iter(text.split(',').filter_map(|gtid| gtid.trim().parse::<Gtid>().ok())))
    };
    let (applied, logged) = (list("gtid_slave_pos")?, list("gtid_binlog_state")?);
    Ok(applied.into_iter().find(|applied| {
        let &Gtid::MariaDb { domain, server_id, sequence } = applied else { return false };
        let reaches_it = |logged: &Gtid| {
            matches!(*logged, Gtid::MariaDb { domain: d, server_id: s, sequence: n } if (d, s) == (domain, server_id) && n >= sequence)
        };
        let is_domain_followed = seen.contains(&Gtid::MariaDb { domain, server_id, sequence: 0 });
        is_domain_followed && !seen.contains(applied) && !logged.iter().any(reaches_it)
    }))
}

/// When the last of the transactions in `seen` began, by this server's log. A replica logs the times of its source.
fn last_begun(seen: &GtidSet, Contact { server, connection, current }: &mut Contact) -> Result<Option<u32>, Error> {
    // The server starts in the file that has the first transaction not yet seen.
    let mut by_gtid = LogReader::open(server, &DumpStart::After(seen.clone()), fastrand::u32(RANDOM_IDS))?;
    let last_file = Position::new(by_gtid.next(None)?.file, FIRST_EVENT);
    drop(by_gtid);
    for start in connection.log_files()?.iter().rev().map(LogFile::start).filter(|start| *start <= last_file) {
        let (mut reader, mut begun) = (LogReader::secondary(server, &start)?, None);
        'file: loop {
            server.stop.check()?;
            let segment = reader.next(Some(&current.position))?;
            let end = Position::new(segment.file.clone(), segment.offset + segment.bytes.len() as u64);
            for event in reader.events_in(&segment).filter(|_| segment.file == start.file) {
                let gtid = match event.parse().map_err(|cause| change::Error::new(end.clone(), cause))? {
                    Event::Gtid(event) => event.gtid,
                    Event::MariaDbGtid(event) => Some(event.gtid),
                    _ => None,
                };
                match gtid {
                    Some(gtid) if seen.contains(&gtid) => begun = Some(event.header.timestamp),
                    Some(_) => break 'file,
                    None => begun = begun.min(Some(event.header.timestamp)),
                }
            }
            if end.file != start.file || end >= current.position {
                break;
            }
        }
        if begun.is_some() {
            return Ok(begun);
        }
    }
    Ok(None)
}
