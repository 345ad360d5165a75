//! Reading a server's binlog as a replica does.

use std::time::Duration;

use crate::binlog::{GtidSet, ServerVersion};
use crate::change::Position;
use crate::client::{Connection, Error, ShutdownHandle, code, unless};
use crate::protocol::{Command, DumpPacket};
use crate::source::FIRST_EVENT;

/// The host name under which a dump appears in `SHOW REPLICAS`.
pub(super) const REPLICA_HOST: &str = "rowtide";
/// Below this level MariaDB replaces its own events, GTIDs among them, with dummies.
const MARIADB_CAPABILITY_GTID: u8 = 4;

/// Where a dump begins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DumpStart {
    /// At an event of a file. The protocol cannot ask for one past 4 GiB.
    At(Position),
    /// With the transactions that are not in this set, or for MariaDB those after this position.
    After(GtidSet),
}

impl Connection {
    /// Turns this connection into a stream of binlog events. If the server refuses the start, the first read says so.
    ///
    /// The server drops an older dump that has the same `server_id`, and sends an event after each idle `heartbeat`.
    pub fn dump(mut self, start: &DumpStart, server_id: u32, heartbeat: Duration) -> Result<Dump, Error> {
        if server_id == 0 {
            return Err(Error::Usage("the server id must not be 0, which makes the server end the dump early".into()));
        }
        let version = self.version();
        // Where MariaDB leaves events out, the lengths of the others no longer add up to positions.
        let annotate_rows = version.is_mariadb();
        let from_position = |file, position: u64| match position.try_into() {
            Ok(position) => Ok(Command::Dump { server_id, file, position, annotate_rows }),
            Err(_) => Err(Error::Usage(format!(
                "a server cannot send {file:?} from position {position}, which is past 4 GiB; start earlier, or by GTID"
            ))),
        };
        let mut session = session_variables(server_id, heartbeat);
        let request = match start {
            DumpStart::At(position) => from_position(&*position.file, position.offset)?,
            DumpStart::After(seen) if !fits(seen, version) => {
                return Err(Error::Usage(format!("the GTIDs to start after are not of a kind that {version} has")));
            }
            DumpStart::After(seen) if version.is_mariadb() => {
                // Strict mode refuses a GTID that the log skips over, which means that the histories differ.
                session += &format!(", @slave_connect_state = '{seen}', @slave_gtid_strict_mode = 1");
                from_position("", FIRST_EVENT)?
            }
            DumpStart::After(seen) => Command::DumpGtid { server_id, seen },
        };
        self.execute(session)?;
        let registered = self.run(Command::RegisterReplica { server_id, host: REPLICA_HOST }, |_, _| Ok(()));
        // Without the privilege, servers word this like a wrong password. The dump's own refusal names it.
        unless(&[code::LOGIN_DENIED], registered)?;
        self.send(request)?;
        Ok(Dump(self))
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
fn session_variables(server_id: u32, heartbeat: Duration) -> String {
    let nanoseconds = heartbeat.as_nanos();
    // MySQL tells readers apart by UUID, so making it from the id is what lets it see a clash of ids.
    let uuid = format!("726f7774-6964-6500-0000-{server_id:012x}");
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
pub struct Dump(Connection);

impl Dump {
    /// Waits for the next event.
    #[inline]
    pub fn next_event(&mut self) -> Result<&[u8], Error> {
        match DumpPacket::parse(self.0.transport.receive()?)? {
            DumpPacket::Event(event) => Ok(event),
            // The server is shutting down, or the dump was killed.
            _ => Err(Error::closed()),
        }
    }

    /// Whether [`Self::next_event`] would give an event at once. When it would not, it is time to flush a batch.
    #[inline]
    pub fn has_buffered_event(&self) -> bool {
        self.0.transport.framer.peek() == Some(DumpPacket::EVENT_MARKER)
    }

    /// A handle with which another thread can end the dump.
    pub fn shutdown_handle(&self) -> ShutdownHandle {
        self.0.transport.handle.clone()
    }
}
