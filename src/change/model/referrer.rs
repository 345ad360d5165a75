//! The foreign keys through which a change can cascade.

use crate::change::Filter;
use crate::schema::{Catalog, ForeignKey, ReferenceAction, TableName, same_name};

/// A foreign key that points at a [`Table`](crate::change::Table).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Referrer {
    /// The table that has the key.
    pub table: TableName,
    /// The key.
    pub key: ForeignKey,
    /// Whether the filter captures that table.
    pub captured: bool,
    /// Whether changing the columns that it points at may set others to NULL, there or further down.
    pub update_sets_null: bool,
}

impl Referrer {
    pub(crate) fn all(catalog: &Catalog, parent: &TableName, filter: &Filter) -> Vec<Self> {
        /// InnoDB cascades no deeper.
        const MOST_LEVELS: usize = 15;
        let sets_null = |child: &TableName, key: &ForeignKey| {
            let mut level = vec![(child.clone(), key.clone())];
            for _ in 0..MOST_LEVELS {
                if level.iter().any(|(_, key)| key.on_update == ReferenceAction::SetNull) {
                    return true;
                }
                let mut next = Vec::new();
                for (child, key) in level.iter().filter(|(_, key)| key.on_update == ReferenceAction::Cascade) {
                    let moves = |name: &String| key.columns.iter().any(|own| same_name(own, name));
                    for below in catalog.references_to(child) {
                        if below.1.parent_columns.iter().any(moves) && !next.contains(&below) {
                            next.push(below);
                        }
                    }
                }
                level = next;
            }
            false
        };
        let referrer = |(mut table, key): (TableName, ForeignKey)| {
            let update_sets_null = sets_null(&table, &key);
            if table.database.is_empty() {
                table.database.clone_from(&parent.database);
            }
            Self { captured: filter.has_table(&table.database, &table.table), table, key, update_sets_null }
        };
        catalog.references_to(parent).into_iter().map(referrer).collect()
    }
}
