//! Talking to a live server: connecting, queries, its binlog, and whether it is ready to stream from.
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
mod connection;
mod dump;
mod error;
mod login;
mod options;
mod password;
mod remote;
mod rows;
mod session;
mod status;
mod tls;
mod transport;

pub(crate) use barrier::*;
pub use connection::Connection;
pub(crate) use dump::FIRST_EVENT;
pub use dump::{Dump, DumpStart};
pub(crate) use error::code;
pub use error::{DumpFault, Error};
pub use options::{ConnectOptions, SslMode};
pub use password::Password;
pub(crate) use remote::Remote;
pub use remote::Stop;
pub use rows::{Row, Rows};
pub(crate) use status::GtidMode;
pub use status::LogFile;
pub use transport::ShutdownHandle;
