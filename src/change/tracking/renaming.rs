//! What DDL renames, and what that means for a filter.

use crate::change::{Filter, Renaming, Statement};
use crate::schema::TableOperation;

impl Renaming {
    /// What a statement renames, in order.
    pub fn all_in(statement: &Statement) -> Vec<Self> {
        match (&statement.operation, statement.tables.first()) {
            (TableOperation::Rename(pairs), _) => {
                pairs.iter().cloned().map(|(old, new)| Self::Table(old, new)).collect()
            }
            (TableOperation::Alter { renamed_columns, new_name, .. }, Some(table)) => {
                // The statement may spell the old name in a case that only the server takes for the same.
                let defined = |old: &String| {
                    table.before.as_ref().and_then(|it| it.column(old)).map_or(old, |it| &it.name).clone()
                };
                let pairs = renamed_columns.iter().map(|(old, new)| (defined(old), new.clone()));
                let moved = new_name.clone().map(|new| Self::Table(table.name.clone(), new));
                [Self::Columns(table.name.clone(), pairs.collect())].into_iter().chain(moved).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Filter {
    /// Makes sure that what was excluded before `statement` is excluded after it.
    pub(crate) fn follow_statement(&mut self, statement: &Statement) {
        Renaming::all_in(statement).iter().for_each(|renaming| self.follow(renaming));
        // The former names of tables that come and go would pile up.
        if let TableOperation::Drop = statement.operation {
            statement.tables.iter().for_each(|table| self.renames.forget(&table.name));
        }
    }
}
