//! Finding the patterns that match nothing. A slip in one that excludes would let out what it was meant to keep in.

use super::filter::Pattern;
use crate::change::{Filter, Renames, Statement, Table};
use crate::schema::{self, Catalog, Target};
use crate::setting::{self, DATABASES, RENAME, Setting, TABLES};

/// The patterns of a filter, and other names that a run relies on, that nothing seen so far has matched.
#[derive(Clone, Debug, Default)]
pub struct Unmatched {
    filter: Filter,
    patterns: Vec<SoughtPattern>,
    renamed: Vec<Target>,
}

#[derive(Clone, Debug)]
struct SoughtPattern {
    pattern: Pattern,
    /// The list that it is in.
    setting: Setting,
    /// The parts in the names that it is for: one for a database, two for a table and three for a column.
    parts: usize,
    excludes: bool,
}

/// Each alternative of each pattern that `keep` holds for.
fn sought(filter: &Filter, keep: fn(&&Pattern) -> bool) -> impl Iterator<Item = SoughtPattern> {
    let lists = [
        (&filter.databases, DATABASES),
        (&filter.tables, TABLES),
        (&filter.columns, setting::COLUMNS),
        (&filter.exclude_databases, setting::EXCLUDE_DATABASES),
        (&filter.exclude_tables, setting::EXCLUDE_TABLES),
        (&filter.exclude_columns, setting::EXCLUDE_COLUMNS),
    ];
    lists.into_iter().enumerate().flat_map(move |(index, (list, setting))| {
        let sides = list.iter().filter(keep).flat_map(Pattern::alternatives);
        sides.map(move |pattern| SoughtPattern { pattern, setting, parts: 1 + index % 3, excludes: index >= 3 })
    })
}

impl Unmatched {
    /// Looks for matches of the patterns in `filter`, and for the captured databases and tables that are to be `renamed`.
    pub fn new(filter: &Filter, renamed: &[Target]) -> Self {
        let patterns = sought(filter, |pattern| !pattern.is_optional()).collect();
        // A name that the filter spells out too is no slip, though it may not exist yet.
        let is_spelled_out = |Target { database, table }: &Target| {
            let (list, name) = table.as_ref().map_or((&filter.databases, database), |table| (&filter.tables, table));
            let spellings = [name.clone(), format!("{database}.{name}"), format!(r"{database}\.{name}")];
            filter.has_database(database)
                && list.iter().flat_map(Pattern::alternatives).any(|side| spellings.contains(&side.text))
        };
        let renamed = renamed.iter().filter(|name| !is_spelled_out(name)).cloned().collect();
        let mut unmatched = Self { filter: filter.clone(), patterns, renamed };
        Filter::SYSTEM_DATABASES.into_iter().for_each(|database| unmatched.see(&[database]));
        unmatched
    }

    /// Notes a database `[db]`, a table `[db, table]` or a column `[db, table, column]`, and what holds it.
    pub(crate) fn see(&mut self, name: &[&str]) {
        let Self { filter, patterns, renamed } = self;
        if patterns.is_empty() && renamed.is_empty() {
            return;
        }
        let is_captured = |parts: usize| match parts {
            1 => filter.has_database(name[0]),
            _ => filter.has_table(name[0], name[1]),
        };
        patterns.retain(|SoughtPattern { pattern, parts, excludes, .. }| {
            // Excluding what is out anyway does no harm. But a column's bare name is meant for the captured tables.
            let names_its_table = || *parts < 3 || !pattern.matches(&["", "", name[2]]);
            let counts = || *parts == 1 || is_captured(parts - 1) || (*excludes && names_its_table());
            !(name.get(..*parts).is_some_and(|name| pattern.matches(name)) && counts())
        });
        renamed.retain(|Target { database, table }| match table {
            None => !(database == name[0] && is_captured(1)),
            Some(table) => !(name.starts_with(&[database, table]) && is_captured(2)),
        });
    }

    fn see_columns(&mut self, database: &str, table: &str, columns: impl Iterator<Item: AsRef<str>>) {
        self.see(&[database, table]);
        if self.patterns.iter().any(|sought| sought.parts == 3) {
            columns.for_each(|column| self.see(&[database, table, column.as_ref()]));
        }
    }

    fn see_definition(&mut self, table: &schema::Table) {
        self.see_columns(&table.name.database, &table.name.table, table.columns.iter().map(|column| &column.name));
    }

    pub(crate) fn see_table(&mut self, table: &Table) {
        self.see_columns(&table.database, &table.name, table.logged_names());
    }

    pub(crate) fn see_statement(&mut self, statement: &Statement) {
        self.see(&[&statement.database]);
        for table in &statement.tables {
            self.see(&[&table.name.database, &table.name.table]);
            table.after.iter().for_each(|definition| self.see_definition(definition));
        }
    }

    /// Notes the columns of `catalog` under all the names that `renames` knows them by.
    pub(crate) fn see_renamed(&mut self, catalog: &Catalog, renames: &Renames) {
        for table in catalog.tables().filter(|_| !renames.is_empty()) {
            for column in &table.columns {
                renames.any_name(&table.name.database, &table.name.table, &column.name, &mut |name| {
                    self.see(name);
                    false
                });
            }
        }
    }

    pub(crate) fn see_catalog(&mut self, catalog: &Catalog) {
        catalog.tables().for_each(|table| self.see_definition(table));
    }

    /// Lets a run go on with the exclusions of an `earlier` one, since what they matched may have been dropped.
    pub(crate) fn excuse(&mut self, earlier: &Filter) {
        for old in sought(earlier, |_| true).filter(|old| old.excludes) {
            self.patterns.retain(|sought| (sought.setting, &sought.pattern.text) != (old.setting, &old.pattern.text));
        }
    }

    /// Whether a database or table (1 or 2 `parts`) or a column (3) that is not captured could still be a match.
    pub(crate) fn seeks(&self, parts: usize) -> bool {
        self.patterns.iter().any(|sought| sought.parts == parts && (sought.excludes || parts < 3))
            || self.renamed.iter().any(|name| 1 + usize::from(name.table.is_some()) == parts)
    }

    /// Why the run must not start, if an exclusion or a rename is left. `place` says where they were looked for.
    pub fn refusal(&self, place: &str) -> Option<String> {
        if let Some(sought) = self.patterns.iter().find(|sought| sought.excludes) {
            let remedy = format!("correct it or, if nothing need match yet, write it as `({})?`", sought.as_typed());
            return Some(format!("{}; {remedy}", sought.describe(place)));
        }
        self.renamed.first().map(|Target { database, table }| {
            let (name, noun, list) = match table {
                Some(table) => (format!("{database}.{table}"), "table", TABLES),
                None => (database.clone(), "database", DATABASES),
            };
            let remedy = format!("correct it or, if the {noun} is yet to come, name it in {list} too");
            format!("{RENAME} names `{name}`, which matches no captured {noun} {place}; {remedy}")
        })
    }

    /// A sentence for each pattern that includes nothing.
    pub fn warnings(&self, place: &str) -> impl Iterator<Item = String> {
        self.patterns.iter().filter(|sought| !sought.excludes).map(move |sought| sought.describe(place))
    }
}

impl SoughtPattern {
    /// Without what a config file's pattern is wrapped in.
    fn as_typed(&self) -> &str {
        let text = &self.pattern.text;
        text.strip_prefix(r"\A(?i:").and_then(|inner| inner.strip_suffix(')')).unwrap_or(text)
    }

    fn describe(&self, place: &str) -> String {
        let noun = ["database", "table", "column"][self.parts - 1];
        let among = match (self.parts, self.excludes) {
            (3, _) => " of a captured table",
            (2, false) => " of a captured database",
            _ => "",
        };
        let hint = match &self.pattern.text {
            text if text.contains(',') => "a comma makes no list: repeat the flag",
            text if text.starts_with(r"\A") && self.parts > 1 => "it must match a whole name, with its database",
            _ => "it must match a whole name",
        };
        format!("{} `{}` matches no {noun}{among} {place} ({hint})", self.setting, self.as_typed())
    }
}
