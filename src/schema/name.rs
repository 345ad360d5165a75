//! Names, and how servers compare them.

use std::fmt;

/// A table's full name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    /// The database. Empty for a table from a dump that names none.
    pub database: String,
    /// The name within it.
    pub table: String,
}

impl TableName {
    /// Joins the two parts.
    pub fn new(database: impl Into<String>, table: impl Into<String>) -> Self {
        Self { database: database.into(), table: table.into() }
    }

    pub(crate) fn folded(&self) -> Self {
        Self::new(fold(&self.database), fold(&self.table))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.database.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.database, self.table)
    }
}

/// Whether two names [`fold`] to the same.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!(a.is_ascii() && b.is_ascii()) && folded(a).eq(folded(b)))
}

/// Lowers each character by itself, as the server does: a final sigma is not special.
pub(crate) fn fold(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    folded(name).collect()
}

fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter_map(|c| c.to_lowercase().next())
}

/// Gives `name` its new spelling, if `renames`, which are pairs of an old and a new name, have one.
pub(super) fn follow_rename(name: &mut String, renames: &[(String, String)]) {
    if let Some((_, new)) = renames.iter().find(|(old, _)| same_name(old, name)) {
        name.clone_from(new);
    }
}

#[test]
fn names_are_the_same_if_they_fold_to_the_same() {
    let names = ["id", "ID", "İd", "ıd", "ΟΣ", "οσ", "ος"];
    names.iter().for_each(|a| names.iter().for_each(|b| assert_eq!(same_name(a, b), fold(a) == fold(b), "{a} {b}")));
}
