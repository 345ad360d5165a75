//! Asking a live server for its binlog and its schema, and whether it is ready to stream from.
//!
//! The types of [`client`](crate::client) can be imported from here too.
//!
//! ```no_run
//! use rowtide::source::server::{ConnectOptions, Connection, DumpStart};
//!
//! let options: ConnectOptions = "mysql://cdc:secret@127.0.0.1".parse()?;
//! let mut connection = Connection::open(&options)?;
//! let start = DumpStart::At(connection.log_end()?);
//! let mut dump = connection.dump(&start, 4242, std::time::Duration::from_secs(5))?;
//! println!("an event of {} bytes", dump.next_event()?.len());
//! # Ok::<(), rowtide::source::server::Error>(())
//! ```

mod barrier;
mod catalog;
pub mod check;
mod dump;
mod pinned;
mod reader;
mod status;

pub(super) use barrier::{Barrier, PreparedXa};
pub use dump::{Dump, DumpStart};
pub(super) use pinned::PinnedServer;
pub use pinned::Stop;
pub(super) use reader::{LogReader, RANDOM_IDS, file_created, fingerprint};
pub(super) use status::GtidMode;
pub use status::LogFile;

pub use crate::client::{ConnectOptions, Connection, DumpFault, Error, Password, Row, Rows, ShutdownHandle, SslMode};
