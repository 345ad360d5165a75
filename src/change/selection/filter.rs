//! Which databases, tables and columns are captured.

use std::sync::{Arc, OnceLock};

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::change::{Renames, Renaming};
use crate::schema::same_name;

/// A regular expression that must match a whole name.
#[derive(Clone, Debug)]
pub(super) struct Pattern {
    pub text: String,
    exact: Regex,
    /// Compiled when first needed, since that shows in the time that a short run takes.
    any_case: Arc<OnceLock<Regex>>,
}

impl Pattern {
    fn new(text: &str) -> Result<Self, regex::Error> {
        // It is compiled alone first, so that an error shows the user's text and `a)(b` cannot slip through.
        Regex::new(text)?;
        Ok(Self { text: text.into(), exact: Regex::new(&format!("^(?s:{text})$"))?, any_case: Arc::default() })
    }

    fn any_case(&self) -> &Regex {
        // Only the limit on a pattern's size could refuse it.
        let compile = || Regex::new(&format!("^(?si:{})$", self.text)).unwrap_or_else(|_| self.exact.clone());
        self.any_case.get_or_init(compile)
    }

    /// Whether it matches the last of `parts` (a database, a table, a column), alone or qualified by those before it.
    pub fn matches(&self, parts: &[&str]) -> bool {
        // Servers take a column's name in any letter case, so nobody can be expected to know the one it was made in.
        self.matches_by(if parts.len() == 3 { self.any_case() } else { &self.exact }, parts)
    }

    fn matches_by(&self, regex: &Regex, parts: &[&str]) -> bool {
        let spellings = if self.text.starts_with(r"\A") { 1 } else { parts.len() };
        (0..spellings).any(|first| regex.is_match(&parts[first..].join(".")))
    }

    /// Each side of `a|b`, or the whole if brackets make its sides hard to tell.
    pub fn alternatives(&self) -> Vec<Self> {
        let is_list = self.text.contains('|') && !self.text.contains(['(', '[']) && !self.text.contains(r"\|");
        let sides = is_list.then(|| self.text.split('|').map(|side| Self::new(side).ok()).collect()).flatten();
        sides.unwrap_or_else(|| vec![self.clone()])
    }

    /// Whether it also matches the empty name, as `(tmp_.*)?` does. That says that nothing need match it yet.
    pub fn is_optional(&self) -> bool {
        self.exact.is_match("")
    }
}

/// Regular expressions, each of which must match a whole name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Patterns(Arc<[Pattern]>);

impl Patterns {
    /// Compiles `patterns`.
    pub fn new(patterns: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, regex::Error> {
        patterns.into_iter().map(|text| Pattern::new(text.as_ref())).collect::<Result<_, _>>().map(Self)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any matches a database `[db]`, a table `[db, table]` or a column `[db, table, column]`.
    pub(crate) fn matches(&self, parts: &[&str]) -> bool {
        self.iter().any(|pattern| pattern.matches(parts))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Pattern> {
        self.0.iter()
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
        patterns.iter().map(|pattern| pattern.text.clone()).collect()
    }
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        self.iter().map(|pattern| &pattern.text).eq(other.iter().map(|pattern| &pattern.text))
    }
}

/// Names to include and to exclude. An empty include list includes all, except the system databases.
///
/// A table matches as `table` or `db.table`, and a column as `column`, `table.column` or `db.table.column`. A pattern
/// that starts with `\A` matches only the longest of these. Column patterns match in any letter case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Filter {
    pub databases: Patterns,
    pub exclude_databases: Patterns,
    pub tables: Patterns,
    pub exclude_tables: Patterns,
    pub columns: Patterns,
    pub exclude_columns: Patterns,
    /// The other names that excluded columns go by. A decoder adds to them as it follows DDL.
    #[serde(skip)]
    pub renames: Renames,
    /// Tables whose changes may be logged as statements, since the caller vouches that those reach no captured table.
    #[serde(skip)]
    pub ignore_statements_on: Patterns,
    /// Whether MariaDB's sequences count as tables, as they must in a replay.
    #[serde(skip)]
    pub sequences: bool,
}

fn passes(include: &Patterns, exclude: &Patterns, name: &[&str]) -> bool {
    (include.is_empty() || include.matches(name)) && !exclude.matches(name)
}

impl Filter {
    /// The databases that are left out unless `databases` matches them.
    pub const SYSTEM_DATABASES: [&str; 4] = ["mysql", "sys", "information_schema", "performance_schema"];

    /// Whether the database's tables may be captured.
    pub fn has_database(&self, database: &str) -> bool {
        passes(&self.databases, &self.exclude_databases, &[database])
            && !(self.databases.is_empty() && Self::is_system(database))
    }

    pub(crate) fn is_system(database: &str) -> bool {
        Self::SYSTEM_DATABASES.iter().any(|system| same_name(system, database))
    }

    /// Whether the table is captured.
    pub fn has_table(&self, database: &str, table: &str) -> bool {
        self.has_database(database) && passes(&self.tables, &self.exclude_tables, &[database, table])
    }

    /// Whether a column pattern is meant for a name, so that it cannot be applied to `@1`, `@2` and so on.
    pub(crate) fn needs_column_names(&self) -> bool {
        let patterns = self.columns.iter().chain(self.exclude_columns.iter());
        patterns.flat_map(|pattern| pattern.text.split('|')).any(|text| text != ".*" && !text.contains('@'))
    }

    /// An exclusion that would match a captured table if its name had capitals. A server that folds names logs its DDL
    /// as typed, and its rows under the name in lower case.
    pub(crate) fn exclusion_in_other_case(&self, database: &str, table: &str) -> Option<&str> {
        let (database, table) = ([database], [database, table]);
        let databases = self.exclude_databases.iter().map(|pattern| (pattern, &database[..]));
        let mut all = databases.chain(self.exclude_tables.iter().map(|pattern| (pattern, &table[..])));
        all.find(|(pattern, name)| pattern.matches_by(pattern.any_case(), name)).map(|(pattern, _)| &*pattern.text)
    }

    /// The patterns alone, which are what a checkpoint lists of each run.
    pub(crate) fn patterns(&self) -> Self {
        Self {
            renames: Renames::default(),
            ignore_statements_on: Patterns::default(),
            sequences: false,
            ..self.clone()
        }
    }

    /// Keeps excluded columns out under the names that `renaming` gives them.
    pub(crate) fn follow(&mut self, renaming: &Renaming) {
        if !self.exclude_columns.is_empty() {
            self.renames.follow(renaming);
        }
    }

    /// Whether it may leave out any column.
    #[inline]
    pub(crate) fn hides_columns(&self) -> bool {
        !self.columns.is_empty() || !self.exclude_columns.is_empty()
    }

    /// Whether a captured table's rows show the column.
    pub fn has_column(&self, database: &str, table: &str, column: &str) -> bool {
        (self.columns.is_empty() || self.columns.matches(&[database, table, column]))
            && (self.exclude_columns.is_empty()
                || !self.renames.any_name(database, table, column, &mut |name| self.exclude_columns.matches(name)))
    }
}
