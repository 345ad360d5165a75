//! Following foreign keys from table to table.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Catalog, ForeignKey, Table, TableName};

/// A foreign key, with the tables at both its ends.
#[derive(Clone, Debug)]
pub(crate) struct Reference {
    pub parent: TableName,
    pub child: Arc<Table>,
    pub key: ForeignKey,
}

impl Catalog {
    /// The known foreign keys that lead to any of `parents`, directly or through other tables.
    pub(crate) fn references_below(&self, mut parents: Vec<TableName>) -> Vec<Reference> {
        let (mut references, mut seen) = (Vec::new(), BTreeSet::from_iter(parents.clone()));
        while let Some(parent) = parents.pop() {
            for (mut name, key) in self.references_to(&parent) {
                let Some(mut child) = self.table(&name.database, &name.table).cloned() else { continue };
                // A dump may name no database.
                if name.database.is_empty() {
                    name.database.clone_from(&parent.database);
                    Arc::make_mut(&mut child).name = name.clone();
                }
                parents.extend(seen.insert(name.clone()).then_some(name));
                references.push(Reference { parent: parent.clone(), child, key });
            }
        }
        references
    }
}
