//! Why changes cannot be delivered, where, and what to do about it.

use std::{fmt, io};

use super::Position;
use crate::binlog;
use crate::setting::{IGNORE_STATEMENTS_ON, ON_BAD_EVENT, ON_SCHEMA_MISMATCH, SCHEMA, SKIP_UNPARSEABLE_DDL};

/// Twice what the widest join of the widest tables maps.
pub(super) const MOST_STATEMENT_COLUMNS: usize = 500_000;

/// Why a source could not look something up for its decoder.
pub type HistoryError = Box<dyn std::error::Error + Send + Sync>;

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
    Spill(#[source] io::Error),
    #[error("cannot read the log: {0}")]
    Read(#[source] io::Error),
    #[error(transparent)]
    History(HistoryError),
    #[error("cannot decode {what}: {reason}")]
    Undecodable { what: String, reason: String },
    #[error("cannot decode {what}: {source}")]
    Row { what: String, source: binlog::RowError },
    #[error(
        "a change to {0} is logged as a statement, so its rows are not in the log; set binlog_format=ROW for every session"
    )]
    Statement(String),
    #[error(
        "a change to {0} is logged as a statement, and may have reached a captured table through a trigger, a view, a stored function or a foreign key; set binlog_format=ROW for every session or, if it cannot have, name the table in {IGNORE_STATEMENTS_ON}"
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
        "the rows of {table} do not fit its known schema: {difference}; give the schema as of this point with {SCHEMA}"
    )]
    Mismatch { table: String, difference: String },
    #[error(
        "the columns of {0} are filtered by number, and this DDL may move them; end the range before it, or give their names with {SCHEMA}"
    )]
    Renumbered(String),
    #[error("cannot read the DDL on {tables}: {reason}")]
    UnreadableDdl { tables: String, reason: String },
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
        use Cause::*;
        write!(f, "{}: {}", self.position(), self.cause())?;
        match self.cause() {
            Damaged(_) | Unfinished(_) | Spill(_) | Read(_) | History(_) | Renumbered(_) | TooManyColumns => Ok(()),
            Mismatch { .. } => write!(f, " (`{ON_SCHEMA_MISMATCH} warn` goes on without the schema)"),
            UnreadableDdl { .. } => write!(f, " (`{SKIP_UNPARSEABLE_DDL}` goes on without the schema)"),
            _ => write!(f, " (`{ON_BAD_EVENT} warn` goes on without these changes)"),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.cause())
    }
}
