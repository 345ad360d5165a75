//! Why changes cannot be delivered, where, and what to do about it.

use std::{fmt, io};

use super::Position;
use super::maps::MOST_STATEMENT_COLUMNS;
use crate::binlog;

/// A problem at a place in the log.
#[derive(Debug)]
pub struct Error(Box<(Position, Cause)>);

/// What is wrong.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum Cause {
    #[error(transparent)]
    Damaged(#[from] binlog::Error),
    #[error("the transaction that starts at {0} never ends; get a complete copy of the log, or give its next file")]
    Unfinished(Position),
    #[error("cannot hold a large transaction on disk: {0}; set TMPDIR to a folder with room")]
    Spill(io::Error),
    #[error("cannot read the log: {0}")]
    Read(io::Error),
    #[error(transparent)]
    History(super::HistoryError),
    #[error("cannot decode {what}: {reason}")]
    Undecodable { what: String, reason: String },
    #[error(
        "a change to {0} is logged as a statement, so its rows are not in the log; set binlog_format=ROW for every session"
    )]
    Statement(String),
    #[error(
        "a change to {0} is logged as a statement, and may have reached a captured table through a trigger, a view, a stored function or a foreign key; set binlog_format=ROW for every session or, if it cannot have, name the table in --ignore-statements-on"
    )]
    IndirectStatement(String),
    #[error("the server failed to log some changes (\"{0}\"); take a new snapshot")]
    Incident(String),
    #[error(
        "one statement maps tables of more than {MOST_STATEMENT_COLUMNS} columns in all, which is the limit; if the log is sound, lock fewer tables at once"
    )]
    TooManyColumns,
    #[error("this transaction began in an earlier file; give that file too")]
    Headless,
    #[error(
        "the XA transaction {0} commits here, but its rows were logged earlier, at XA PREPARE, in a file that was not given or has been purged"
    )]
    UnknownXa(String),
    #[error("a rollback names the savepoint `{0}`, which was not logged under that spelling")]
    UnknownSavepoint(String),
    #[error(
        "the rows of {table} do not fit its known schema: {difference}; give the schema as of this point with --schema"
    )]
    Mismatch { table: String, difference: String },
    #[error(
        "the columns of {0} are filtered by number, and this DDL may move them; end the range before it, or give their names with --schema"
    )]
    Renumbered(String),
    #[error("cannot read the DDL on {tables}: {reason}")]
    UnreadableDdl { tables: String, reason: String },
}

impl Cause {
    /// The option that lets a run go on, if there is one.
    fn option(&self) -> Option<&'static str> {
        match self {
            Self::Damaged(_)
            | Self::Unfinished(_)
            | Self::Spill(_)
            | Self::Read(_)
            | Self::History(_)
            | Self::Renumbered(_)
            | Self::TooManyColumns => None,
            Self::Mismatch { .. } => Some("`--on-schema-mismatch warn` goes on without the schema"),
            Self::UnreadableDdl { .. } => Some("`--skip-unparseable-ddl` goes on without the schema"),
            _ => Some("`--on-bad-event warn` goes on without these changes"),
        }
    }
}

impl Error {
    /// Places `cause` at `position`.
    #[cold]
    pub fn new(position: Position, cause: impl Into<Cause>) -> Self {
        Self(Box::new((position, cause.into())))
    }

    /// The event to blame.
    pub fn position(&self) -> &Position {
        &self.0.0
    }

    /// What is wrong there.
    pub fn cause(&self) -> &Cause {
        &self.0.1
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.position(), self.cause())?;
        self.cause().option().map_or(Ok(()), |option| write!(f, " ({option})"))
    }
}

impl std::error::Error for Error {}
