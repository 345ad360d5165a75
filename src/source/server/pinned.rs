//! The server that a stream reads, and the means to stop reading it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crate::client::{ConnectOptions, Connection, Error, ShutdownHandle};

/// Ends a [`Stream`](crate::source::Stream) from another thread, after the transaction or chunk that it is delivering.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    requested: Arc<AtomicBool>,
    dump: Arc<Mutex<Option<ShutdownHandle>>>,
}

impl Stop {
    /// Asks the stream to end.
    pub fn request(&self) {
        self.requested.store(true, Ordering::SeqCst);
        if let Some(dump) = &*self.dump.lock().unwrap_or_else(PoisonError::into_inner) {
            dump.shut_down();
        }
    }

    /// Whether that has been asked.
    pub fn is_requested(&self) -> bool {
        self.requested.load(Ordering::SeqCst)
    }

    /// For loops that wait on the server.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.is_requested() { Err(Error::Stopped) } else { Ok(()) }
    }

    /// Sets the connection that a request must interrupt.
    pub(crate) fn watch(&self, dump: Option<ShutdownHandle>) {
        *self.dump.lock().unwrap_or_else(PoisonError::into_inner) = dump;
    }
}

/// One particular server. Positions mean nothing on another, and an address can come to lead to another at any time.
#[derive(Clone, Debug)]
pub(crate) struct PinnedServer {
    pub options: ConnectOptions,
    /// What tells its log from another's: MySQL's `server_uuid`. MariaDB has nothing like it: its `server_uid` comes
    /// from the port and the network card, and so changes whenever a container is made anew. Servers that replicate to
    /// each other do differ in their ids, so that stands in.
    pub identity: String,
    pub server_id: u32,
    pub stop: Stop,
}

impl PinnedServer {
    /// Connects to whichever server has the address now.
    pub fn reach(options: &ConnectOptions, stop: &Stop) -> Result<(Self, Connection), Error> {
        let mut connection = Connection::open(options)?;
        connection.check_release()?;
        let uuid = if connection.version().is_mariadb() { "NULL" } else { "@@global.server_uuid" };
        let rows = connection.query(format!("SELECT @@global.server_id, {uuid}"))?;
        let server_id = rows.one()?.get(0)?;
        let identity = rows.one()?.optional(1)?.unwrap_or_else(|| format!("server_id {server_id}"));
        Ok((Self { options: options.clone(), identity, server_id, stop: stop.clone() }, connection))
    }

    /// Another connection to the same server.
    pub fn connect(&self) -> Result<Connection, Error> {
        self.stop.check()?;
        match Self::reach(&self.options, &self.stop)? {
            (reached, connection) if reached.identity == self.identity => Ok(connection),
            _ => Err(Error::lost("another server has taken its address")),
        }
    }
}
