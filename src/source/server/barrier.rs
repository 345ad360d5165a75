//! Waiting until SELECT can see what the log holds. A transaction is logged before its engine commits it.

use std::collections::{HashSet, VecDeque};
use std::thread;
use std::time::{Duration, Instant};

use super::{GtidMode, LogReader, PinnedServer, Stop};
use crate::binlog::{EventType, GtidSet};
use crate::change::Position;
use crate::client::{self, Connection};
use crate::source::Error;

/// An XA transaction that stays prepared for this long is waiting for its coordinator, and is not committing.
const XA_PATIENCE: Duration = Duration::from_secs(1);
/// A second reader that has fallen this far behind is not worth bringing up to date.
const MOST_LAG: u64 = 4 << 20;

/// Waits for one position after another, on one server.
#[derive(Default)]
pub(crate) struct Barrier {
    /// The last position waited for.
    passed: Option<Position>,
    lookahead: Option<Lookahead>,
}

impl Barrier {
    /// Returns once every transaction before `position` is visible. `gtids` is the set at that position, if known.
    pub fn wait(
        &mut self,
        server: &PinnedServer,
        connection: &mut Connection,
        position: &Position,
        gtids: Option<&GtidSet>,
    ) -> Result<(), Error> {
        if self.passed.as_ref() == Some(position) {
            return Ok(());
        }
        self.lookahead.take_if(|lookahead| !lookahead.is_near(position));
        let stop = &server.stop;
        if connection.version().is_mariadb() {
            wait_until(stop, || Ok(mariadb_visible_end(connection)? >= *position))?;
        } else if let Some(gtids) = gtids {
            let wait = format!("SELECT WAIT_FOR_EXECUTED_GTID_SET('{gtids}', 1)");
            wait_until(stop, || Ok(connection.query_value::<u8>(&wait)? == 0))?;
        } else {
            let mode = connection.gtid_mode()?;
            if mode != GtidMode::Off {
                let mut owned = owned_gtids(connection)?;
                wait_until(stop, || {
                    owned = owned.difference(&owned.difference(&owned_gtids(connection)?));
                    Ok(owned.is_empty())
                })?;
            }
            if mode != GtidMode::On {
                wait_until(stop, || self.anonymous_are_visible(server, connection, position))?;
            }
        }
        self.passed = Some(position.clone());
        Ok(())
    }

    /// Commits go in the log's order. So if the transactions still committing number no more than those logged after
    /// `position`, none of them is before it.
    fn anonymous_are_visible(
        &mut self,
        server: &PinnedServer,
        connection: &mut Connection,
        position: &Position,
    ) -> Result<bool, Error> {
        // In this order: the count then covers every unfinished transaction up to that end.
        let end = connection.log_end()?;
        let committing: usize =
            connection.query("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")?.one()?.get(1)?;
        // A server starts a new file only when all that the last one holds has been committed.
        if committing == 0 || end.file != position.file {
            return Ok(true);
        }
        // A dump cannot start past 4 GiB, but a file that long is about to end.
        if end == *position
            || position.offset > u32::MAX.into()
            || connection.query_value::<u8>("SELECT @@global.binlog_order_commits")? == 0
        {
            return Ok(false);
        }
        let begin = |reader| Lookahead { reader, reached: position.clone(), starts: VecDeque::new() };
        let lookahead = self.lookahead.take().map_or_else(|| LogReader::secondary(server, position).map(begin), Ok)?;
        self.lookahead.insert(lookahead).finds(committing, position, &end, &server.stop)
    }
}

/// A second reader, which finds the transactions that lie ahead of the stream's.
///
/// A dump gets only events that have been written whole. `SHOW BINLOG EVENTS` reads on into one that is half written.
struct Lookahead {
    reader: LogReader,
    reached: Position,
    /// Where the anonymous transactions up to there start.
    starts: VecDeque<u64>,
}

impl Lookahead {
    fn is_near(&self, position: &Position) -> bool {
        self.reached.file == position.file && position.offset < self.reached.offset + MOST_LAG
    }

    /// Whether `count` transactions start between `from` and `end`, which are in one file and never move back.
    fn finds(&mut self, count: usize, from: &Position, end: &Position, stop: &Stop) -> Result<bool, Error> {
        loop {
            while self.starts.pop_front_if(|start| *start < from.offset).is_some() {}
            if self.starts.len() >= count || self.reached >= *end {
                return Ok(self.starts.len() >= count);
            }
            stop.check()?;
            let segment = self.reader.next(Some(end))?;
            self.reached = Position::new(segment.file.clone(), segment.offset);
            for event in self.reader.events_in(&segment) {
                if event.header.kind == EventType::ANONYMOUS_GTID {
                    self.starts.push_back(self.reached.offset);
                }
                self.reached.offset += u64::from(event.header.len);
            }
        }
    }
}

/// MariaDB and MySQL 5.7 let an XA commit past the barrier before they release its rows, but list it as prepared
/// until they have. These are the ones that were still listed after a wait.
#[derive(Default)]
pub(crate) struct PreparedXa(HashSet<Vec<u8>>);

impl PreparedXa {
    /// Waits until those that are prepared now have ended. Later servers need another privilege to list them.
    pub fn wait(&mut self, connection: &mut Connection, stop: &Stop) -> Result<(), Error> {
        if connection.version().is_mysql_since(80000) {
            return Ok(());
        }
        let mut list = || -> Result<HashSet<_>, client::Error> {
            connection.query("XA RECOVER")?.iter().map(|row| Ok(row.bytes(3)?.unwrap_or_default().to_vec())).collect()
        };
        let (listed, began) = (list()?, Instant::now());
        let mut awaited = &listed - &self.0;
        wait_until(stop, || {
            if !awaited.is_empty() {
                awaited = &awaited & &list()?;
            }
            Ok(awaited.is_empty() || began.elapsed() >= XA_PATIENCE)
        })?;
        self.0 = &(&self.0 & &listed) | &awaited;
        Ok(())
    }
}

fn wait_until(stop: &Stop, mut done: impl FnMut() -> Result<bool, Error>) -> Result<(), Error> {
    let mut pause = Duration::from_micros(200);
    while !done()? {
        stop.check()?;
        thread::sleep(pause);
        pause = (2 * pause).min(Duration::from_millis(50));
    }
    Ok(())
}

fn mariadb_visible_end(connection: &mut Connection) -> Result<Position, client::Error> {
    let status =
        connection.query("START TRANSACTION WITH CONSISTENT SNAPSHOT; SHOW STATUS LIKE 'binlog_snapshot_%'")?;
    let value = |name: &str| {
        let row =
            status.iter().find(|row| row.get::<String>(0).is_ok_and(|variable| variable.eq_ignore_ascii_case(name)));
        row.ok_or_else(|| client::Error::Answer(format!("lacks {name}")))
    };
    let end =
        Position::new(value("binlog_snapshot_file")?.get::<String>(1)?, value("binlog_snapshot_position")?.get(1)?);
    connection.execute("COMMIT").map(|_| end)
}

/// The GTIDs of transactions that have not finished committing. The server writes `#thread` after each.
fn owned_gtids(connection: &mut Connection) -> Result<GtidSet, client::Error> {
    let text: String = connection.query_value("SELECT @@global.gtid_owned")?;
    let without_threads = text.split('#').enumerate().map(|(index, part)| match index {
        0 => part,
        _ => part.trim_start_matches(|c: char| c.is_ascii_digit()),
    });
    without_threads
        .collect::<String>()
        .parse()
        .map_err(|_| client::Error::Answer("has GTIDs that cannot be read".into()))
}
