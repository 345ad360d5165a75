//! What a statement does that the definitions before and after it cannot show.

mod logged;

pub(crate) use logged::{Logged, Object};

use super::command::{ColumnEdit, Command};
use super::sql::Reading;
use super::{Catalog, Statement, TableName};

/// Which table or column became which.
#[derive(Clone, Debug, Default)]
pub(crate) enum Outline {
    /// It makes, changes and removes no table, or is no logged statement.
    #[default]
    Other,
    Truncate,
    Create,
    Alter {
        dropped_columns: Vec<String>,
        /// Each old name with its new one.
        renamed_columns: Vec<(String, String)>,
        new_name: Option<TableName>,
    },
    /// Each old name with its new one, in the order in which the server renames them.
    Rename(Vec<(TableName, TableName)>),
    Drop,
    /// With the tables that it was known to hold.
    DropDatabase(Vec<TableName>),
}

impl Catalog {
    /// The outline of a statement that this catalog has yet to follow.
    pub(crate) fn outline(&self, statement: &Statement<'_>) -> Outline {
        match Reading::of(statement).command {
            Ok(Command::Truncate(_)) => Outline::Truncate,
            Ok(Command::CreateTable { .. }) => Outline::Create,
            Ok(Command::DropTables { .. }) => Outline::Drop,
            // CREATE OR REPLACE DATABASE drops it first; the statement's `unlogged_rows` tells.
            Ok(Command::DropDatabase { name, .. } | Command::CreateDatabase { name, .. }) => {
                let tables = self.database(&name).into_iter().flat_map(|database| database.tables.sorted());
                let names = tables.map(|(_, table)| &table.name);
                Outline::DropDatabase(names.filter(|table| table.database == self.spell(&name)).cloned().collect())
            }
            Ok(Command::RenameTables { pairs, .. }) => {
                Outline::Rename(pairs.iter().map(|(old, new)| (self.spell_table(old), self.spell_table(new))).collect())
            }
            Ok(Command::AlterTable { changes, .. }) => {
                let changed = changes.columns.into_iter().map(|change| change.clause);
                let changed = changed.filter_map(|clause| Some((clause.replaces?, clause.column.name)));
                let renamed = changes.column_edits.into_iter().filter_map(|edit| match edit.clause {
                    (old, ColumnEdit::Rename(new)) => Some((old, new)),
                    _ => None,
                });
                Outline::Alter {
                    dropped_columns: changes.dropped_columns.into_iter().map(|dropped| dropped.clause).collect(),
                    renamed_columns: changed.chain(renamed).collect(),
                    new_name: changes.new_name.map(|name| self.spell_table(&name)),
                }
            }
            _ => Outline::Other,
        }
    }
}
