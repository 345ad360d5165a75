//! Help from outside the part of the log that is being read.

use crate::change::{Contents, HistoryError, Position};
use crate::schema::{Catalog, TableName};

/// Answers what the events read so far leave open. It may read files or query a server, so a decoder asks only when it must.
pub trait History: Send {
    /// A catalog that has `table` as it stood `at` a position, if that can be known.
    fn table(&mut self, table: &TableName, at: &Position) -> Result<Option<Catalog>, HistoryError>;

    /// Whether it has a server's definitions, so that only later DDL can leave a table unknown.
    fn asks_server(&self) -> bool {
        true
    }

    /// Whether `table` is known to have been a base table with no trigger `at` a position.
    fn has_no_triggers(&mut self, _table: &TableName, _at: &Position) -> Result<bool, HistoryError> {
        Ok(false)
    }

    /// What was logged at the PREPARE of the XA transaction `id`, which commits `at` a position.
    fn prepared(&mut self, _id: &str, _at: &Position) -> Result<Option<Contents>, HistoryError> {
        Ok(None)
    }
}
