//! Changes that are not rows.

use std::sync::Arc;

use crate::binlog::ServerVersion;
use crate::change::Filter;
use crate::schema::{self, TableName, TableOperation};

/// TRUNCATE or DDL.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Statement {
    /// The first captured database that it touches.
    pub database: String,
    /// The first captured table that it touches, if it touches tables.
    pub table: Option<String>,
    /// The session's default database, or empty.
    pub default_database: String,
    /// The bits of the `sql_mode` in which the statement is written.
    pub sql_mode: u64,
    /// The DDL in UTF-8, with passwords masked. `None` for a truncation.
    pub sql: Option<String>,
    /// Whether it could be read. If not, and it names no table, it may have touched any.
    pub understood: bool,
    /// Whether it removes, brings in or replaces rows without logging them, as DROP and partition DDL do.
    pub unlogged_rows: bool,
    /// The tables that it touches, captured or not. A rename lists the old name, then the new one.
    pub tables: Vec<Redefinition>,
    pub(crate) operation: TableOperation,
    /// The server that logged it.
    pub(crate) server: ServerVersion,
    /// The session's `time_zone`, if the statement used it.
    pub(crate) time_zone: Option<String>,
    /// The fraction of the time at which it began.
    pub(crate) microseconds: u32,
    /// What running it again takes, and the filter that chose it. A snapshot's statements have none.
    pub(crate) logged: Option<Arc<(schema::Replayable, Filter)>>,
}

impl Statement {
    /// Each renamed table's first and last name, without the names that it has only on the way.
    pub(crate) fn moves(&self) -> Vec<(&TableName, &TableName)> {
        let mut moves: Vec<(&TableName, &TableName)> = Vec::new();
        match &self.operation {
            TableOperation::Alter { new_name: Some(new), .. } => {
                moves.extend(self.tables.first().map(|old| (&old.name, new)))
            }
            TableOperation::Rename(pairs) => {
                for (old, new) in pairs {
                    match moves.iter_mut().find(|(_, now)| *now == old) {
                        Some((_, now)) => *now = new,
                        None => moves.push((old, new)),
                    }
                }
            }
            _ => {}
        }
        moves
    }
}

/// What a statement did to one table. A definition is `None` where the table does not exist or is unknown.
#[derive(Clone, Debug)]
pub struct Redefinition {
    /// The table.
    pub name: TableName,
    /// Whether the filter captures it.
    pub captured: bool,
    /// Its definition before.
    pub before: Option<Arc<schema::Table>>,
    /// Its definition after.
    pub after: Option<Arc<schema::Table>>,
}
