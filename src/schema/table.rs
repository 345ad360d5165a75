//! A table's definition.

use super::name::same_name;
use super::{Column, Encoding, TableName};

/// A table. Comments, CHECK constraints, partition bounds and storage options are not kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    /// Its name.
    pub name: TableName,
    /// The columns that `SHOW COLUMNS` lists, in order.
    pub columns: Vec<Column>,
    /// Its indexes: the primary key, then unique keys, then the rest.
    pub keys: Vec<Key>,
    /// Its foreign keys, by name.
    pub foreign_keys: Vec<ForeignKey>,
    /// What a new text column inherits.
    pub encoding: Encoding,
    /// The engine's name in lower case; `None` where the server's default applied.
    pub engine: Option<String>,
    /// Whether it has partitions.
    pub partitioned: bool,
    /// Whether MariaDB keeps its history (`WITH SYSTEM VERSIONING`).
    pub system_versioned: bool,
    /// Whether it is a MariaDB sequence, whose one row is the sequence's state.
    pub is_sequence: bool,
    /// Its MariaDB application-time period.
    pub period: Option<Period>,
}

/// Two columns that bound the time for which a row holds. They are always NOT NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Period {
    /// The name by which a key `WITHOUT OVERLAPS` refers to it.
    pub name: String,
    /// The column with its first moment.
    pub start: String,
    /// The column with the moment after its last.
    pub end: String,
}

impl Table {
    /// The position of a column, named in any letter case.
    pub fn column_index(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(&column.name, name))
    }

    /// A column, named in any letter case.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.column_index(name).map(|index| &self.columns[index])
    }

    /// The primary key.
    pub fn primary_key(&self) -> Option<&Key> {
        self.keys.iter().find(|key| key.kind == KeyKind::Primary)
    }

    /// The key that tells rows apart: the primary key, or else the first unique key on NOT NULL columns.
    pub fn identifying_key(&self) -> Option<&Key> {
        self.primary_key().or_else(|| self.keys.iter().find(|key| key.kind == KeyKind::Unique && self.is_required(key)))
    }

    /// The positions of a key's columns, in the key's order. A period stands for its end and its start.
    pub fn key_columns(&self, key: &Key) -> Vec<usize> {
        let names = key.parts.iter().flat_map(|part| match (part, &self.period) {
            (KeyPart::Period(_), Some(period)) => [Some(&*period.end), Some(&*period.start)],
            _ => [part.column(), None],
        });
        names.filter_map(|name| self.column_index(name?)).collect()
    }

    /// Whether every part of a key is a NOT NULL column.
    pub(super) fn is_required(&self, key: &Key) -> bool {
        key.parts.iter().all(|part| part.column().and_then(|name| self.column(name)).is_some_and(|c| !c.nullable))
    }
}

/// An index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Key {
    /// Its name, given or made as the server makes it. A primary key's is `PRIMARY`.
    pub name: String,
    /// What it enforces or speeds up.
    pub kind: KeyKind,
    /// What it indexes, in order.
    pub parts: Vec<KeyPart>,
    /// Whether it was declared `USING HASH`.
    pub hash: bool,
    /// Whether the server added it for a foreign key, and drops it once another key serves.
    pub implicit: bool,
}

/// The kinds of index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants are SQL's own names")]
pub enum KeyKind {
    Primary,
    Unique,
    #[default]
    Index,
    Fulltext,
    Spatial,
    Vector,
}

/// One part of an index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyPart {
    /// A column, or its beginning.
    Column {
        /// The column's name, as the table spells it.
        name: String,
        /// How many characters or bytes are indexed, if not all.
        prefix: Option<u32>,
        /// Whether it was declared DESC.
        descending: bool,
    },
    /// The SQL of a MySQL functional key part.
    Expression(String),
    /// A MariaDB application-time period, `WITHOUT OVERLAPS`.
    Period(String),
}

impl KeyPart {
    /// The column's name, if this part is one.
    pub fn column(&self) -> Option<&str> {
        if let Self::Column { name, .. } = self { Some(name) } else { None }
    }

    /// The prefix's length, if this part is the beginning of a column.
    pub fn prefix(&self) -> Option<u32> {
        if let Self::Column { prefix, .. } = self { *prefix } else { None }
    }

    pub(super) fn whole(name: &str) -> Self {
        Self::Column { name: name.to_owned(), prefix: None, descending: false }
    }
}

/// A foreign key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ForeignKey {
    /// The constraint's name, given or made as the server makes it.
    pub name: String,
    /// The referring columns.
    pub columns: Vec<String>,
    /// The table referred to.
    pub parent: TableName,
    /// Its columns.
    pub parent_columns: Vec<String>,
    /// What deleting a parent row does.
    pub on_delete: ReferenceAction,
    /// What changing a parent row's key does.
    pub on_update: ReferenceAction,
}

/// What a change to a parent row does to the rows that refer to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReferenceAction {
    /// The change is refused: RESTRICT, NO ACTION, or no clause.
    #[default]
    Restrict,
    /// They follow it.
    Cascade,
    /// Their columns become NULL.
    SetNull,
    /// Accepted by the grammar; InnoDB treats it as RESTRICT.
    SetDefault,
}

impl ReferenceAction {
    /// Whether it changes the referring rows.
    pub fn changes_rows(self) -> bool {
        matches!(self, Self::Cascade | Self::SetNull)
    }
}
