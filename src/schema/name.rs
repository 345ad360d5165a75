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

/// Compares the names of columns or keys as the server does.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!a.is_ascii() && folded(a).eq(folded(b)))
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
