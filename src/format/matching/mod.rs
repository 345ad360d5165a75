//! Keeping only the changes whose rows hold given values.

mod literal;

use std::collections::BTreeSet;
use std::str::FromStr;

use super::{Format, Output, PerTable};
use crate::change::{Change, Entry, Error, Row, Statement, Table};
use crate::schema::{self, TableName, same_name};
use crate::value::Value;
use literal::{Literal, Scratch};

/// `COLUMN=VALUE`, where the column may be `table.column` or `db.table.column`, and the value is as a person types it.
#[derive(Clone, Debug)]
pub struct Condition {
    column: String,
    value: Literal,
}

/// Why some text is not a [`Condition`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("write COLUMN=VALUE, as in id=7; equality is the only test")]
pub struct ParseConditionError;

impl FromStr for Condition {
    type Err = ParseConditionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (column, value) = text.split_once('=').ok_or(ParseConditionError)?;
        let column = column.trim();
        if column.is_empty() || column.ends_with(['!', '<', '>']) {
            return Err(ParseConditionError);
        }
        Ok(Self { column: column.replace('`', ""), value: Literal::new(value.trim()) })
    }
}

impl Condition {
    /// The names that the column could have in this table.
    fn names_in(&self, database: &str, table: &str) -> impl Iterator<Item = &str> {
        let after = |prefix: &str| {
            let (start, rest) = self.column.split_at_checked(prefix.len())?;
            same_name(start, prefix).then_some(rest)
        };
        [Some(&*self.column), after(&format!("{table}.")), after(&format!("{database}.{table}."))].into_iter().flatten()
    }

    fn index_in(&self, table: &Table) -> Option<usize> {
        self.names_in(&table.database, &table.name).find_map(|name| table.column_index(name))
    }

    /// Whether the table has the column, or is unknown.
    fn may_be_in(&self, name: &TableName, definition: Option<&schema::Table>) -> bool {
        let mut names = self.names_in(&name.database, &name.table);
        definition.is_none_or(|table| names.any(|name| table.column_index(name).is_some()))
    }
}

/// What a [`Matching`] has come across.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Searched {
    /// How many rows were in tables that have all the columns.
    pub rows: u64,
    /// How many changes were passed on.
    pub kept: u64,
    /// The tables that have all the columns.
    pub tables: BTreeSet<TableName>,
    /// The conditions' columns that no table has had.
    pub missing_columns: BTreeSet<String>,
    /// The first table that lacked one, and the columns that it has.
    pub other_table: Option<(TableName, Vec<String>)>,
}

/// Passes on to another format the changes whose row, before or after, meets the conditions, and no empty transaction.
///
/// Every column must match, each with any of the values given for it. A statement is passed on if it may bear on such
/// a row: it touches a table in which one has matched, or removes rows from a table that could hold one.
///
/// It runs on one thread, since whether a transaction has begun depends on its earlier batches.
pub struct Matching<O = Vec<u8>> {
    inner: Box<dyn Format<O>>,
    conditions: Vec<Condition>,
    tables: PerTable<Option<Test>>,
    /// The tables in which a row has matched.
    followed: BTreeSet<TableName>,
    passes_statements: bool,
    /// Whether `inner` has been told of the current transaction.
    begun: bool,
    searched: Searched,
    scratch: Scratch,
}

/// The conditions as they apply to one table.
struct Test {
    /// The indexes of a column and of a condition on it, by column.
    pairs: Vec<(usize, usize)>,
    has_matched: bool,
}

impl<O: Output> Matching<O> {
    /// Filters what `inner` is given.
    pub fn new(inner: Box<dyn Format<O>>, conditions: Vec<Condition>) -> Self {
        let missing_columns = conditions.iter().map(|condition| condition.column.clone()).collect();
        Self {
            inner,
            conditions,
            tables: PerTable::default(),
            followed: BTreeSet::new(),
            passes_statements: true,
            begun: false,
            searched: Searched { missing_columns, ..Searched::default() },
            scratch: Scratch::default(),
        }
    }

    /// Warns of statements instead of passing them on. Use it for output that will be run, where a TRUNCATE would
    /// reach far beyond the rows that were asked for.
    pub fn rows_only(self) -> Self {
        Self { passes_statements: false, ..self }
    }

    /// What it has come across so far.
    pub fn searched(&self) -> &Searched {
        &self.searched
    }

    #[inline(always)]
    fn keeps_row(&mut self, change: &Change<'_>, table: &Table) -> bool {
        let Some(test) = self.tables.get(table, || Test::new(table, &self.conditions, &mut self.searched)) else {
            return false;
        };
        self.searched.rows += 1;
        let (before, after) = (change.before(), change.after());
        let mut meets = |row: Option<Row<'_>>, unchanged| {
            row.is_some_and(|row| test.is_met(&self.conditions, row, unchanged, &mut self.scratch))
        };
        let kept = meets(before, None) || meets(after, before);
        if kept && !std::mem::replace(&mut test.has_matched, true) {
            self.followed.insert(TableName::new(&table.database, &table.name));
        }
        kept
    }

    fn keeps_statement(&mut self, entry: &Entry, statement: &Statement) -> bool {
        let could_hold = |name, definition| self.conditions.iter().all(|it| it.may_be_in(name, definition));
        let is_followed = statement.tables.iter().any(|table| self.followed.contains(&table.name));
        let may_remove = statement.unlogged_rows
            && (statement.tables.is_empty()
                || statement.tables.iter().any(|table| could_hold(&table.name, table.before.as_deref())));
        if is_followed {
            self.followed.extend(statement.tables.iter().map(|table| table.name.clone()));
        }
        if (is_followed || may_remove) && !self.passes_statements {
            let name = entry.table_name().unwrap_or(entry.database());
            log::warn!(
                "{}: DDL or TRUNCATE on {name} may bear on the chosen rows, and is left out",
                entry.origin.position
            );
        }
        (is_followed || may_remove) && self.passes_statements
    }
}

impl Test {
    /// `None` if the table lacks a column.
    fn new(table: &Table, conditions: &[Condition], searched: &mut Searched) -> Option<Self> {
        let (name, mut pairs) = (TableName::new(&table.database, &table.name), Vec::new());
        for (index, condition) in conditions.iter().enumerate() {
            if let Some(column) = condition.index_in(table) {
                searched.missing_columns.remove(&condition.column);
                pairs.push((column, index));
            }
        }
        if pairs.len() < conditions.len() {
            let columns = || table.columns.iter().map(|column| column.name.clone()).collect();
            searched.other_table.get_or_insert_with(|| (name, columns()));
            return None;
        }
        searched.tables.insert(name);
        pairs.sort_unstable();
        Some(Self { pairs, has_matched: false })
    }

    /// An after image may leave out the columns that are `unchanged`.
    #[inline(always)]
    fn is_met(
        &self,
        conditions: &[Condition],
        row: Row<'_>,
        unchanged: Option<Row<'_>>,
        scratch: &mut Scratch,
    ) -> bool {
        self.pairs.chunk_by(|a, b| a.0 == b.0).all(|choices| {
            choices.iter().any(|&(column, condition)| {
                let value = match (&row.values[column], unchanged) {
                    (Value::Absent, Some(before)) => &before.values[column],
                    (value, _) => value,
                };
                conditions[condition].value.matches(value, &row.table.columns[column], scratch)
            })
        })
    }
}

impl<O: Output> Format<O> for Matching<O> {
    fn begin(&mut self, _first: &Entry, _out: &mut O) {
        self.begun = false;
    }

    fn write(&mut self, change: &Change<'_>, out: &mut O) -> Result<(), Error> {
        let entry = change.entry();
        let kept = match entry.table() {
            Some(table) => self.keeps_row(change, table),
            None => entry.statement().is_some_and(|statement| self.keeps_statement(entry, statement)),
        };
        if kept {
            if !self.begun {
                self.inner.begin(entry, out);
            }
            // After an error, the transaction's opening is dropped along with the change.
            self.inner.write(change, out)?;
            self.begun = true;
            self.searched.kept += 1;
        }
        Ok(())
    }

    fn commit(&mut self, last: &Entry, out: &mut O) {
        if self.begun {
            self.inner.commit(last, out);
        }
    }
}
