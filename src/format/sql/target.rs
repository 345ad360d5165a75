//! Rows as SQL literals, for a sink that makes statements of them and runs those.

use std::ops::Range;

use super::literal::{Literals, SqlColumn, needs_lax_mode};
use super::problem::Failure;
use super::statement::is_logged;
use crate::binlog::ServerVersion;
use crate::change::{Change, Entry, Error, Row, Table};
use crate::format::{Format, Output, PerTable, Strings};
use crate::schema::KeyPart;
use crate::value::Value;

/// The format for a [`MySql`](crate::sink::MySql) sink, which comes with it.
#[derive(Debug)]
pub struct TargetFormat {
    target: ServerVersion,
    columns: PerTable<Vec<SqlColumn>>,
    literals: Literals,
}

/// The [`Output`] of a [`TargetFormat`].
#[derive(Debug, Default)]
pub struct TargetRows {
    changes: Vec<Spelled>,
    /// The entries that the changes are from.
    entries: Vec<Entry>,
    literals: Strings,
}

#[derive(Debug)]
struct Spelled {
    entry: usize,
    /// Where in the literals each image is. The condition that finds the row stands just before them.
    before: Range<usize>,
    after: Range<usize>,
    traits: RowTraits,
}

/// What keeps a change from being a plain write.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowTraits {
    /// Whether the source may have cascaded it without logging that.
    pub may_cascade: bool,
    pub needs_lax_mode: bool,
    /// Whether a new value is an expression on the old one, which only an UPDATE can hold.
    pub has_edits: bool,
}

/// One change. An image that it lacks has no literals, and a column that an image leaves out has an empty one.
#[derive(Default)]
pub struct TargetRow<'a> {
    /// Finds the row as it was.
    pub condition: &'a [u8],
    pub before: Vec<&'a [u8]>,
    pub after: Vec<&'a [u8]>,
    pub traits: RowTraits,
}

impl TargetRow<'_> {
    /// Whether an update may have changed the column.
    pub fn changes(&self, column: usize) -> bool {
        self.before[column] != self.after[column]
    }
}

impl TargetRows {
    /// Lends each change, with its entry, until `each` fails.
    pub(crate) fn try_for_each<E>(
        &self,
        mut each: impl FnMut(&Entry, &TargetRow<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut row = TargetRow::default();
        self.changes.iter().try_for_each(|Spelled { entry, before, after, traits }| {
            let entry = &self.entries[*entry];
            row.traits = *traits;
            row.condition = &self.literals[before.start - 1];
            for (image, indexes) in [(&mut row.before, before), (&mut row.after, after)] {
                image.clear();
                image.extend(indexes.clone().map(|index| &self.literals[index]));
            }
            // What an update does not mention stays as it was.
            if let Some(table) = entry.table() {
                for ((before, after), column) in row.before.iter().zip(&mut row.after).zip(&table.columns) {
                    if after.is_empty() && !table.may_change_unlogged(column) {
                        *after = before;
                    }
                }
            }
            each(entry, &row)
        })
    }
}

impl Output for TargetRows {
    fn len(&self) -> usize {
        self.changes.len()
    }

    fn truncate(&mut self, len: usize) {
        self.changes.truncate(len);
        self.entries.truncate(self.changes.last().map_or(0, |last| last.entry + 1));
        self.literals.truncate(self.changes.last().map_or(0, |last| last.after.end));
    }

    fn weight(&self) -> usize {
        self.literals.weight()
    }
}

/// The columns that tell rows apart. A key `WITHOUT OVERLAPS` does so only together with its period.
pub fn key_of(table: &Table) -> &[usize] {
    let key = table.definition.as_ref().and_then(|definition| definition.identifying_key());
    if key.is_some_and(|key| key.parts.iter().any(|part| matches!(part, KeyPart::Period(_)))) {
        &[]
    } else {
        &table.key
    }
}

impl TargetFormat {
    pub(crate) fn new(target: ServerVersion) -> Self {
        let mut literals = Literals::default();
        literals.json_is_text = target.is_mariadb();
        Self { target, columns: PerTable::default(), literals }
    }

    /// Appends the condition that finds the row, and then the literals of both images.
    fn spell(&mut self, table: &Table, images: [Option<Row<'_>>; 2], out: &mut Strings) -> Result<(), Failure> {
        let columns = self.columns.get(table, || table.columns.iter().map(|it| SqlColumn::new(table, it)).collect());
        out.push_with(|out| {
            let Some(Row { values, .. }) = images[0] else { return Ok(()) };
            // Without a key, a row is found by every column that is not computed.
            let key = key_of(table);
            let is_stored =
                |&at: &usize| table.definition_of(&table.columns[at]).is_none_or(|it| it.generated.is_none());
            let indexes =
                key.iter().copied().chain((0..if key.is_empty() { values.len() } else { 0 }).filter(is_stored));
            self.literals.conditions(indexes.map(|at| (at, &columns[at])), |at| &values[at], out)
        })?;
        for row in images.into_iter().flatten() {
            for (index, (column, value)) in columns.iter().zip(row.values).enumerate() {
                out.push_with(|out| if is_logged(value) { self.literals.value(column, value, out) } else { Ok(()) })
                    .map_err(|problem| (index, problem))?;
            }
        }
        Ok(())
    }
}

impl Format<TargetRows> for TargetFormat {
    fn write(&mut self, change: &Change<'_>, out: &mut TargetRows) -> Result<(), Error> {
        let (entry, before, after) = (change.entry(), change.before(), change.after());
        let start = out.literals.len() + 1;
        match entry.table() {
            Some(table) => self
                .spell(table, [before, after], &mut out.literals)
                .map_err(|(index, problem)| entry.error(Some(&table.columns[index].name), problem))?,
            None => out.literals.push(b""),
        }
        let is_same_event = |last: &Entry| {
            last.table().zip(entry.table()).is_some_and(|(a, b)| a.id == b.id)
                && last.origin.position == entry.origin.position
        };
        if !out.entries.last().is_some_and(is_same_event) {
            out.entries.push(entry.clone());
        }
        let is_edits = |value: &Value<'_>| matches!(value, Value::Json(document) if document.edits().is_some());
        let traits = RowTraits {
            may_cascade: entry.checked_foreign_keys() && !entry.logs_cascades(),
            needs_lax_mode: after.is_some_and(|row| row.values.iter().any(needs_lax_mode)),
            has_edits: before.and(after).is_some_and(|row| row.values.iter().any(is_edits)),
        };
        let middle = start + before.map_or(0, |row| row.values.len());
        let (before, after) = (start..middle, middle..out.literals.len());
        out.changes.push(Spelled { entry: out.entries.len() - 1, before, after, traits });
        Ok(())
    }

    fn fork(&self) -> Option<Box<dyn Format<TargetRows>>> {
        Some(Box::new(Self::new(self.target)))
    }
}
