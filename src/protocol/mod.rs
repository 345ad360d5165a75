//! The client protocol, free of I/O: bytes from the server go in, and bytes to send come out.
//!
//! [`Framer`] cuts a byte stream into packets. [`Handshake`] logs in, a [`Command`] asks for something, and
//! [`ResultReader`], [`PrepareReader`] or [`DumpPacket`] reads the answer. No input makes any of them panic.

mod auth;
mod command;
mod framer;
mod handshake;
mod response;
mod result;
mod row;
mod wire;

pub use auth::{AuthError, Channel, Credentials, ServerKey};
pub use command::Command;
pub use framer::Framer;
pub use handshake::{Greeting, Handshake, Step};
pub use response::{DumpPacket, ServerError};
pub use result::{ColumnDefinition, PrepareReader, ResultPart, ResultReader};
pub use row::{BinaryRow, BinaryValues, text_values};
pub(crate) use wire::printable;

/// Bytes that do not follow the protocol.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProtocolError {
    /// A packet, of the kind named, could not be read.
    #[error("the server sent a malformed {0}")]
    Malformed(&'static str),
    /// A packet was lost or repeated.
    #[error("the server sent packet {found} where {expected} was due")]
    OutOfOrder {
        /// The sequence number that was due.
        expected: u8,
        /// The one that came.
        found: u8,
    },
    /// A packet is larger than any that a server sends at this stage.
    #[error("the server sent a packet of more than {0} bytes")]
    TooLarge(usize),
    /// The first packet is not that of MySQL 4.1 or later.
    #[error("the answer is not the greeting of a MySQL or MariaDB server; check the host and port")]
    NotMySql,
    /// The server answered with a request for a file, as for `LOAD DATA LOCAL`.
    #[error("the server asked for a local file, which rowtide never sends")]
    LocalFileRequest,
}

/// Why an exchange with the server ended early.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server's bytes made no sense; the connection is of no further use.
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
    /// The server reported an error.
    #[error(transparent)]
    Server(#[from] ServerError),
    /// The login could not go on.
    #[error(transparent)]
    Auth(#[from] AuthError),
}
