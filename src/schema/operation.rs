//! What a statement does that the definitions before and after it cannot show.

use super::command::{ColumnEdit, Command};
use super::sql::Parsed;
use super::{Catalog, TableName};

/// Which table or column became which.
#[derive(Clone, Debug, Default)]
pub(crate) enum TableOperation {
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
    /// The operation of a statement that this catalog has yet to follow.
    pub(super) fn operation(&self, parsed: &Parsed) -> TableOperation {
        match &parsed.command {
            Ok(Command::Truncate(_)) => TableOperation::Truncate,
            Ok(Command::CreateTable { .. }) => TableOperation::Create,
            Ok(Command::DropTables { .. }) => TableOperation::Drop,
            // CREATE OR REPLACE DATABASE drops it first; the statement's `unlogged_rows` tells.
            Ok(Command::DropDatabase { name, .. } | Command::CreateDatabase { name, .. }) => {
                let tables = self.database(name).into_iter().flat_map(|database| database.tables.values());
                let names = tables.map(|table| &table.name);
                TableOperation::DropDatabase(
                    names.filter(|table| table.database == self.spell(name)).cloned().collect(),
                )
            }
            Ok(Command::RenameTables { pairs, .. }) => TableOperation::Rename(
                pairs.iter().map(|(old, new)| (self.spell_table(old), self.spell_table(new))).collect(),
            ),
            Ok(Command::AlterTable { changes, .. }) => {
                let changed = changes.columns.iter().map(|change| &change.clause);
                let changed = changed.filter_map(|clause| Some((clause.replaces.clone()?, clause.column.name.clone())));
                let renamed = changes.column_edits.iter().filter_map(|edit| match &edit.clause {
                    (old, ColumnEdit::Rename(new)) => Some((old.clone(), new.clone())),
                    _ => None,
                });
                TableOperation::Alter {
                    dropped_columns: changes.dropped_columns.iter().map(|dropped| dropped.clause.clone()).collect(),
                    renamed_columns: changed.chain(renamed).collect(),
                    new_name: changes.new_name.as_ref().map(|name| self.spell_table(name)),
                }
            }
            _ => TableOperation::Other,
        }
    }
}
