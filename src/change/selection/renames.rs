//! Keeping an excluded column out when it, or its table, gets another name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::schema::TableName;

/// The other names that tables and columns have had, by any of which a pattern excludes a column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Renames(Arc<BTreeMap<String, OtherNames>>);

/// What is known under one table's quoted name. It stays there when the table moves on, since what takes its place
/// is usually a copy of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct OtherNames {
    /// Each a database and a table.
    tables: BTreeSet<(String, String)>,
    /// By `str::to_lowercase` of the column's name. Stored checkpoints have these keys, and `fold` would miss some.
    columns: BTreeMap<String, BTreeSet<String>>,
}

/// One name giving way to another.
#[derive(Clone, Debug)]
pub(crate) enum Renaming {
    Table(TableName, TableName),
    /// The columns of one statement are all renamed at once.
    Columns(TableName, Vec<(String, String)>),
}

impl Renaming {
    pub fn reversed(self) -> Self {
        match self {
            Self::Table(old, new) => Self::Table(new, old),
            Self::Columns(table, pairs) => {
                Self::Columns(table, pairs.into_iter().map(|(old, new)| (new, old)).collect())
            }
        }
    }
}

impl Renames {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `test` holds for any of a column's names, each as `[db, table, column]`.
    pub(super) fn any_name(
        &self,
        database: &str,
        table: &str,
        column: &str,
        test: &mut dyn FnMut(&[&str]) -> bool,
    ) -> bool {
        let other = self.0.get(&TableName::new(database, table).quoted());
        let tables = other.iter().flat_map(|other| &other.tables).map(|(database, table)| (&**database, &**table));
        let columns = other.and_then(|other| other.columns.get(&column.to_lowercase())).into_iter().flatten();
        let mut columns = columns.map(String::as_str).chain([column]);
        tables
            .chain([(database, table)])
            .any(|(database, table)| columns.clone().any(|column| test(&[database, table, column])))
            || original_of(table)
                .is_some_and(|original| columns.any(|column| self.any_name(database, original, column, test)))
    }

    fn of(&mut self, table: &TableName) -> &mut OtherNames {
        Arc::make_mut(&mut self.0).entry(table.quoted()).or_default()
    }

    /// Forgets the former names of a table that has been dropped, unless columns were renamed under its name.
    pub(crate) fn forget(&mut self, table: &TableName) {
        if self.0.get(&table.quoted()).is_some_and(|other| other.columns.is_empty()) {
            Arc::make_mut(&mut self.0).remove(&table.quoted());
        }
    }

    pub(super) fn follow(&mut self, renaming: &Renaming) {
        let (table, arriving) = match renaming {
            Renaming::Table(old, new) => {
                let mut known = self.0.get(&old.quoted()).cloned().unwrap_or_default();
                known.tables.insert((old.database.clone(), old.table.clone()));
                self.of(new).tables.append(&mut known.tables);
                (new, Vec::from_iter(known.columns))
            }
            Renaming::Columns(table, pairs) => {
                let depart = |(old, new): &(String, String)| {
                    let mut names = self.of(table).columns.remove(&old.to_lowercase()).unwrap_or_default();
                    names.insert(old.clone());
                    (new.to_lowercase(), names)
                };
                (table, pairs.iter().filter(|(old, new)| old != new).map(depart).collect())
            }
        };
        for (column, mut names) in arriving {
            self.of(table).columns.entry(column).or_default().append(&mut names);
        }
    }
}

/// gh-ost and pt-online-schema-change fill a copy under such a name, long before they swap it into its table's place.
fn original_of(copy: &str) -> Option<&str> {
    let name = copy.strip_prefix('_')?;
    name.strip_suffix("_gho").or(name.strip_suffix("_new"))
}
