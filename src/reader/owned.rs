//! Changes and rows that own their values.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::batch::{Batch, BatchChanges};
use crate::change::{self, Change, Op, Origin, Row, Statement, Table};
use crate::source::{self, Changes, Source};
use crate::value::{ConvertError, Value};

/// A [`Change`] that can be kept, or sent to another thread.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OwnedChange {
    /// What happened.
    pub op: Op,
    /// The row before an update or a delete.
    pub before: Option<OwnedRow>,
    /// The row after an insert or an update, or as a snapshot read it.
    pub after: Option<OwnedRow>,
    /// The truncation or the DDL, if it is one.
    pub statement: Option<Box<Statement>>,
    /// Where and when it was logged.
    pub origin: Origin,
    /// Its number, from 0, among the changes at its position.
    pub row: u64,
}

impl OwnedChange {
    /// The table, if it is a change to a row.
    pub fn table(&self) -> Option<&Arc<Table>> {
        self.after.as_ref().or(self.before.as_ref()).map(OwnedRow::table)
    }

    /// The database's name.
    pub fn database(&self) -> &str {
        let of_statement = self.statement.as_ref().map(|statement| &statement.database);
        self.table().map(|table| &table.database).or(of_statement).map_or("", String::as_str)
    }

    /// The table's name. DDL may have none.
    pub fn table_name(&self) -> Option<&str> {
        self.table().map(|table| table.name.as_str()).or_else(|| self.statement.as_ref()?.table.as_deref())
    }
}

impl From<&Change<'_>> for OwnedChange {
    fn from(change: &Change<'_>) -> Self {
        let entry = change.entry();
        let copy = |row: Row<'_>| Some(OwnedRow::new(entry.table()?.clone(), row.values));
        Self {
            op: change.op(),
            before: change.before().and_then(copy),
            after: change.after().and_then(copy),
            statement: entry.statement().cloned().map(Box::new),
            origin: change.origin().clone(),
            row: change.row(),
        }
    }
}

/// A [`Row`] with its own copy of its strings, so that keeping it does not keep a block of the log.
pub struct OwnedRow(Cell);

struct Storage {
    table: Arc<Table>,
    bytes: Vec<u8>,
}

type Values<'a> = Vec<Value<'a>>;

self_cell::self_cell!(
    struct Cell {
        owner: Storage,
        #[covariant]
        dependent: Values,
    }
);

impl OwnedRow {
    fn new(table: Arc<Table>, values: &[Value<'_>]) -> Self {
        let mut bytes = Vec::with_capacity(values.iter().map(|value| value.borrowed_bytes().len()).sum());
        values.iter().for_each(|value| bytes.extend_from_slice(value.borrowed_bytes()));
        Self(Cell::new(Storage { table, bytes }, |Storage { table, bytes }| {
            let mut rest = &bytes[..];
            let relocate = |(value, column): (&Value<'_>, _)| {
                let own = rest.split_off(..value.borrowed_bytes().len()).unwrap_or_default();
                value.relocated(own, column)
            };
            values.iter().zip(table.columns.iter().map(|column| column.hint.labels.as_deref())).map(relocate).collect()
        }))
    }

    /// The table as it stood.
    pub fn table(&self) -> &Arc<Table> {
        &self.0.borrow_owner().table
    }

    /// Lends it, at no cost.
    pub fn as_row(&self) -> Row<'_> {
        Row { table: self.table(), values: self.0.borrow_dependent() }
    }

    /// As [`Row::get`].
    pub fn get(&self, name: &str) -> Option<&Value<'_>> {
        self.as_row().get(name)
    }

    /// As [`Row::try_get`].
    pub fn try_get<'a, T: TryFrom<Value<'a>, Error = ConvertError>>(&'a self, name: &str) -> Result<T, ConvertError> {
        self.as_row().try_get(name)
    }

    /// As [`Row::deserialize`].
    pub fn deserialize<'a, T: Deserialize<'a>>(&'a self) -> Result<T, ConvertError> {
        self.as_row().deserialize()
    }
}

impl Clone for OwnedRow {
    fn clone(&self) -> Self {
        Self::new(self.table().clone(), self.as_row().values)
    }
}

impl fmt::Debug for OwnedRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.as_row().iter().map(|(column, value)| (&column.name, value))).finish()
    }
}

impl Serialize for OwnedRow {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.as_row().serialize(out)
    }
}

/// The `Iterator` of [`OwnedChange`]s that [`Changes`] or a `&`[`Batch`] turns into. It ends at its first error.
#[derive(Debug)]
pub struct Owned<L>(L);

impl<S: Source> Iterator for Owned<Changes<S>> {
    type Item = Result<OwnedChange, source::Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|change| change.as_ref().map(OwnedChange::from)).transpose()
    }
}

impl Iterator for Owned<BatchChanges<'_>> {
    type Item = Result<OwnedChange, change::Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|change| change.as_ref().map(OwnedChange::from)).transpose()
    }
}

impl<S: Source> IntoIterator for Changes<S> {
    type Item = Result<OwnedChange, source::Error>;
    type IntoIter = Owned<Self>;

    fn into_iter(self) -> Self::IntoIter {
        Owned(self)
    }
}

impl<'a> IntoIterator for &'a Batch {
    type Item = Result<OwnedChange, change::Error>;
    type IntoIter = Owned<BatchChanges<'a>>;

    fn into_iter(self) -> Self::IntoIter {
        Owned(self.changes())
    }
}
