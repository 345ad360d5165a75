//! Connections to a server, for sources and sinks alike.

pub(crate) use crate::source::server::code;
pub use crate::source::server::{ConnectOptions, Connection, Error, Password, Row, Rows, SslMode};
