//! What to deliver, and what to do about what cannot be.

use super::{Error, Filter, OpSet, Range};

/// How a [`Decoder`](super::Decoder) behaves. The default delivers every user table and stops at any doubt.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The tables and columns to deliver.
    pub filter: Filter,
    /// The transactions to deliver. DDL outside it is still followed.
    pub range: Range,
    /// The operations to leave out.
    pub skip_ops: OpSet,
    /// For a data change logged as a statement, or an event that cannot be decoded. Going on loses that event.
    pub on_bad_event: OnError,
    /// For a table map that contradicts the known schema. `Warn` delivers its rows as if the schema were unknown, and
    /// `Skip` leaves them out.
    pub on_schema_mismatch: OnError,
    /// Goes on after DDL that cannot be read, with its table's schema unknown.
    pub skip_unparseable_ddl: bool,
}

/// What to do about a problem.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnError {
    /// Stop
    #[default]
    Fail,
    /// Report it and go on
    Warn,
    /// Go on silently
    Skip,
}

impl OnError {
    /// Returns, logs or drops `error`.
    pub fn handle(self, error: Error) -> Result<(), Error> {
        match self {
            Self::Fail => return Err(error),
            Self::Warn => log::warn!("{}: {}", error.position(), error.cause()),
            Self::Skip => {}
        }
        Ok(())
    }
}
