//! Which databases, tables and columns are captured.

use std::sync::Arc;

use regex::Regex;
use serde::{Deserialize, Serialize};

/// Regular expressions, each of which must match a whole name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Patterns(Arc<[(String, Regex)]>);

impl Patterns {
    /// Compiles `patterns`.
    pub fn new(patterns: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, regex::Error> {
        // Each is compiled alone first, so that an error shows the user's text and `a)(b` cannot slip through.
        let anchored = |pattern: &str| Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?s:{pattern})$")));
        patterns
            .into_iter()
            .map(|pattern| Ok((pattern.as_ref().into(), anchored(pattern.as_ref())?)))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any matches the last of `parts`, alone or qualified by those before it.
    fn match_name(&self, parts: &[&str]) -> bool {
        let matches = |first: usize| {
            let name = parts[first..].join(".");
            self.0.iter().any(|(text, pattern)| (first == 0 || !text.starts_with(r"\A")) && pattern.is_match(&name))
        };
        !self.is_empty() && (0..parts.len()).any(matches)
    }
}

impl TryFrom<Vec<String>> for Patterns {
    type Error = regex::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, regex::Error> {
        Self::new(patterns)
    }
}

impl From<Patterns> for Vec<String> {
    fn from(patterns: Patterns) -> Self {
        patterns.0.iter().map(|(text, _)| text.clone()).collect()
    }
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(|(text, _)| text).eq(other.0.iter().map(|(text, _)| text))
    }
}

/// Names to include and to exclude. An empty include list includes all, except the system databases.
///
/// A table matches as `table` or `db.table`, and a column as `column`, `table.column` or `db.table.column`. A pattern
/// that starts with `\A` matches only the longest of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Filter {
    pub databases: Patterns,
    pub exclude_databases: Patterns,
    pub tables: Patterns,
    pub exclude_tables: Patterns,
    pub columns: Patterns,
    pub exclude_columns: Patterns,
}

fn passes(include: &Patterns, exclude: &Patterns, name: &[&str]) -> bool {
    (include.is_empty() || include.match_name(name)) && !exclude.match_name(name)
}

impl Filter {
    /// The databases that are left out unless `databases` matches them.
    pub const SYSTEM_DATABASES: [&str; 4] = ["mysql", "sys", "information_schema", "performance_schema"];

    /// Whether the database's tables may be captured.
    pub fn has_database(&self, database: &str) -> bool {
        let is_system = || Self::SYSTEM_DATABASES.iter().any(|system| system.eq_ignore_ascii_case(database));
        passes(&self.databases, &self.exclude_databases, &[database]) && !(self.databases.is_empty() && is_system())
    }

    /// Whether the table is captured.
    pub fn has_table(&self, database: &str, table: &str) -> bool {
        self.has_database(database) && passes(&self.tables, &self.exclude_tables, &[database, table])
    }

    /// Whether a column pattern is meant for a name, so that it cannot be applied to `@1`, `@2` and so on.
    pub(crate) fn needs_column_names(&self) -> bool {
        let mut patterns = self.columns.0.iter().chain(&*self.exclude_columns.0);
        patterns.any(|(text, _)| text != ".*" && !text.contains('@'))
    }

    /// Whether a captured table's rows show the column.
    pub fn has_column(&self, database: &str, table: &str, column: &str) -> bool {
        passes(&self.columns, &self.exclude_columns, &[database, table, column])
    }
}
