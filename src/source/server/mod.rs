//! Talking to a live server: connecting, queries, its binlog, and whether it is ready to stream from.
//!
//! ```no_run
//! use rowtide::source::server::{ConnectOptions, Connection, DumpOptions, DumpStart};
//!
//! let options: ConnectOptions = "mysql://cdc:secret@127.0.0.1".parse()?;
//! let mut connection = Connection::open(&options)?;
//! let end = connection.log_end()?;
//! let start = DumpStart::Position { file: end.file, position: end.position };
//! let mut dump = connection.dump(&start, &DumpOptions::new(4242))?;
//! while let Some(event) = dump.next_event()? {
//!     println!("an event of {} bytes", event.len());
//! }
//! # Ok::<(), rowtide::source::server::Error>(())
//! ```

mod catalog;
pub mod check;
mod connection;
mod dump;
mod error;
mod login;
mod options;
mod password;
mod rows;
mod status;
mod tls;
mod transport;

pub use catalog::{DatabaseDefinition, TableDefinition};
pub use connection::Connection;
pub use dump::{Dump, DumpOptions, DumpStart};
pub use error::{DumpFault, Error, Recovery};
pub use options::{ConnectOptions, SslMode};
pub use password::Password;
pub use rows::{Row, Rows};
pub use status::{GtidMode, LogEnd, LogFile, Replica, ServerIdentity};
pub use transport::ShutdownHandle;
