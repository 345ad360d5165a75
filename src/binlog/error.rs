//! What can be wrong with a log's bytes. The caller adds the file and the offset.

use std::io;

use super::EventType;
use super::limit::{MAX_COLUMNS, MAX_INFLATED_LEN, MAX_LABELS};
use crate::value;

/// Why an event cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input lacks a binlog's first four bytes.
    #[error("this is not a binlog; give the server's own file, not the text that mysqlbinlog prints")]
    NotBinlog,
    /// The log is encrypted at rest.
    #[error("the log is encrypted; fetch a plain copy with `mysqlbinlog --read-from-remote-server --raw`")]
    Encrypted,
    /// The log is in the paged format of MariaDB's `binlog_storage_engine`.
    #[error(
        "MariaDB's InnoDB-based binlog (.ibb files) is not supported; run the server without binlog_storage_engine"
    )]
    EngineLog,
    /// The log is in format 1 or 3.
    #[error("the log was written by a server older than MySQL 5.0, whose format holds no rows; use mysqlbinlog")]
    TooOld,
    /// The input ends inside an event.
    #[error("the log ends in the middle of an event; get a complete copy")]
    Cut,
    /// The event's bytes do not match its CRC32.
    #[error("the event fails its checksum, so the log is damaged; get another copy")]
    Checksum,
    /// The event's length is impossible.
    #[error("the event's length is impossible, so the log is damaged; get another copy")]
    Length,
    /// The event's contents run past its end.
    #[error("the event is shorter than its contents")]
    Short,
    /// A part of the event holds what no server writes.
    #[error("the event's {0} is malformed")]
    Malformed(&'static str),
    /// A column of a type that this version cannot read.
    #[error("column type {0} is not supported")]
    ColumnType(u8),
    /// An event that may hold changes, of a type that this version cannot read.
    #[error("events of type {0} are not supported, and this one may hold changes{remedy}", remedy = remedy(.0))]
    EventType(EventType),
    /// MariaDB's old TIME, DATETIME or TIMESTAMP, whose width the log does not give.
    #[error("MariaDB does not log the width of its old date and time formats, so the table's schema is needed")]
    UnknownWidth,
    /// A partial JSON update whose before image lacks the document.
    #[error("the partial JSON update has no old document to apply to; log with binlog_row_image=FULL")]
    NoOldDocument,
    /// Compressed data that does not inflate to its stated size.
    #[error("the compressed data is damaged; get another copy of the log")]
    Compression,
    /// Compressed data that would inflate past [`MAX_INFLATED_LEN`].
    #[error("the compressed data claims more than the limit of {MAX_INFLATED_LEN} bytes; get another copy of the log")]
    TooLarge,
    /// An event of this length, or one that inflates to it, for which the system has no memory.
    #[error("an event of {0} bytes does not fit in memory; allow more, or get another copy if the log is damaged")]
    Memory(u32),
    /// A table map that describes more than any server allows.
    #[error("the table map is past the limit of {MAX_COLUMNS} columns or {MAX_LABELS} ENUM or SET members")]
    TableTooLarge,
    /// A value that its type does not allow.
    #[error(transparent)]
    Value(#[from] value::Error),
}

fn remedy(kind: &EventType) -> &'static str {
    match *kind {
        EventType::PARTIAL_ROW_DATA => {
            "; MariaDB splits a row that is larger than binlog_row_event_fragment_threshold, so raise that"
        }
        _ => "",
    }
}

/// For a failure to read the events of a payload.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or(Self::Compression)
    }
}

/// An [`Error`] in a row, with the column if one is to blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct RowError {
    /// The index among the table map's columns.
    pub column: Option<usize>,
    /// What is wrong.
    pub cause: Error,
}

impl RowError {
    pub(super) fn at(column: usize) -> impl Fn(Error) -> Self {
        move |cause| Self { column: Some(column), cause }
    }
}

impl From<Error> for RowError {
    fn from(cause: Error) -> Self {
        Self { column: None, cause }
    }
}
