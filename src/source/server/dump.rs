//! Reading a server's binlog as a replica does.

use std::time::Duration;

use super::{Connection, Error, ShutdownHandle};
use crate::binlog::{GtidSet, ServerVersion};
use crate::protocol::{Command, DumpPacket};

/// The host name under which a dump appears in `SHOW REPLICAS`.
pub(super) const REPLICA_HOST: &str = "rowtide";
/// The position of a file's first event.
const FIRST_EVENT: u64 = 4;
/// Below this level MariaDB replaces its own events, GTIDs among them, with dummies.
const MARIADB_CAPABILITY_GTID: u8 = 4;

/// Where a dump begins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DumpStart {
    /// At an event of a file.
    Position {
        /// The file's base name. An empty one means the oldest file.
        file: String,
        /// The offset of an event; the first is at 4. The protocol cannot ask for one past 4 GiB.
        position: u64,
    },
    /// With the transactions that are not in this set, or for MariaDB those after this position.
    After(GtidSet),
}

/// How a dump behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DumpOptions {
    /// This reader's id, which is not 0. The server drops an older dump that has the same one.
    pub server_id: u32,
    /// Whether to wait at the end of the log for more events, which is the default.
    pub wait: bool,
    /// How long the server may be idle before it sends a heartbeat event. 5 seconds by default.
    pub heartbeat: Duration,
    /// The silence after which the connection counts as lost. 30 seconds by default.
    pub read_timeout: Duration,
    /// Whether MariaDB sends the statement behind each group of row events, which is the default. Where it leaves
    /// events out, the lengths of the others no longer add up to positions.
    pub annotate_rows: bool,
}

impl DumpOptions {
    /// The default options for a reader with this id.
    pub fn new(server_id: u32) -> Self {
        let (heartbeat, read_timeout) = (Duration::from_secs(5), Duration::from_secs(30));
        Self { server_id, wait: true, heartbeat, read_timeout, annotate_rows: true }
    }
}

impl Connection {
    /// Turns this connection into a stream of binlog events. If the server refuses the start, the first read says so.
    pub fn dump(mut self, start: &DumpStart, options: &DumpOptions) -> Result<Dump, Error> {
        let &DumpOptions { server_id, wait, .. } = options;
        if server_id == 0 {
            return Err(Error::Usage("the server id must not be 0, which makes the server end the dump early".into()));
        }
        let version = self.version();
        let annotate_rows = options.annotate_rows && version.is_mariadb();
        let from_position = |file, position: u64| match position.try_into() {
            Ok(position) => Ok(Command::Dump { server_id, file, position, wait, annotate_rows }),
            Err(_) => Err(Error::Usage(format!(
                "a server cannot send {file:?} from position {position}, which is past 4 GiB; start earlier, or by GTID"
            ))),
        };
        let mut session = session_variables(options);
        let request = match start {
            DumpStart::Position { file, position } => from_position(file, *position)?,
            DumpStart::After(seen) if !fits(seen, version) => {
                return Err(Error::Usage(format!("the GTIDs to start after are not of a kind that {version} has")));
            }
            DumpStart::After(seen) if version.is_mariadb() => {
                // Strict mode refuses a GTID that the log skips over, which means that the histories differ.
                session += &format!(", @slave_connect_state = '{seen}', @slave_gtid_strict_mode = 1");
                from_position("", FIRST_EVENT)?
            }
            DumpStart::After(seen) => Command::DumpGtid { server_id, seen, wait },
        };
        self.set_read_timeout(Some(options.read_timeout))?;
        self.execute(session)?;
        match self.run(Command::RegisterReplica { server_id, host: REPLICA_HOST }, |_, _| Ok::<_, Error>(())) {
            // Without the privilege, servers word this like a wrong password. The dump's own refusal names it.
            Err(error) if error.server_code() == Some(super::error::code::LOGIN_DENIED) => {}
            result => drop(result?),
        }
        self.send(request)?;
        Ok(Dump { connection: self, wait, ended: false })
    }
}

fn fits(seen: &GtidSet, version: ServerVersion) -> bool {
    if version.is_mariadb() {
        !seen.has_mysql()
    } else {
        !seen.has_mariadb() && (version.is_mysql_since(80300) || !seen.has_tags())
    }
}

/// The user variables through which a replica describes itself, under their old and new names.
fn session_variables(options: &DumpOptions) -> String {
    let nanoseconds = options.heartbeat.as_nanos();
    // MySQL tells readers apart by UUID, so making it from the id is what lets it see a clash of ids.
    let uuid = format!("726f7774-6964-6500-0000-{:012x}", options.server_id);
    // Naming any algorithm announces that we understand checksums. It applies only until the first format description.
    format!(
        "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', \
         @master_heartbeat_period = {nanoseconds}, @source_heartbeat_period = {nanoseconds}, \
         @slave_uuid = '{uuid}', @replica_uuid = '{uuid}', @mariadb_slave_capability = {MARIADB_CAPABILITY_GTID}"
    )
}

/// A server's binlog events, lent from the receive buffer. Each is whole, from its header to any checksum.
///
/// The first is an artificial rotate event that names the file and never has a checksum. A format description
/// follows, which says whether later events have one. Heartbeats come as events too.
#[derive(Debug)]
pub struct Dump {
    connection: Connection,
    wait: bool,
    ended: bool,
}

impl Dump {
    /// Waits for the next event. `None` ends a dump that does not [`wait`](DumpOptions::wait).
    ///
    /// A server ends such a dump in the same way when it is killed or shuts down, so compare the position reached with
    /// [`Connection::log_end`] before concluding that nothing is left.
    #[inline]
    pub fn next_event(&mut self) -> Result<Option<&[u8]>, Error> {
        if !self.ended {
            let packet = DumpPacket::parse(self.connection.transport.receive()?);
            if let Ok(DumpPacket::Event(event)) = packet {
                return Ok(Some(event));
            }
            (self.ended, self.wait) = (true, self.wait || packet.is_err());
            packet?;
        }
        if self.wait { Err(Error::closed()) } else { Ok(None) }
    }

    /// Whether [`Self::next_event`] would give an event at once. When it would not, it is time to flush a batch.
    #[inline]
    pub fn has_buffered_event(&self) -> bool {
        !self.ended && self.connection.transport.framer.peek() == Some(DumpPacket::EVENT_MARKER)
    }

    /// The next event if it has been received already. An error or the log's end is left for [`Self::next_event`].
    #[inline]
    pub fn buffered_event(&mut self) -> Option<&[u8]> {
        if self.has_buffered_event() { self.next_event().ok()? } else { None }
    }

    /// The server's flavour and release.
    pub fn version(&self) -> ServerVersion {
        self.connection.version()
    }

    /// A handle with which another thread can end the dump.
    pub fn shutdown_handle(&self) -> ShutdownHandle {
        self.connection.shutdown_handle()
    }
}
