//! Connections to a server, for sources and sinks alike: options, TLS, the login, statements and their rows.
//!
//! What asks a server about its log is in [`source::server`](crate::source::server).

mod connection;
mod error;
mod login;
mod options;
mod password;
mod rows;
mod session;
mod tls;
mod transport;

pub use connection::Connection;
pub use error::{DumpFault, Error};
pub(crate) use error::{code, unless};
pub use options::{ConnectOptions, SslMode};
pub use password::Password;
pub use rows::{Row, Rows};
pub use transport::ShutdownHandle;
