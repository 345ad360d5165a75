//! What the SQL reader makes of a statement, before it meets the catalog.

use super::{Column, DefaultValue, Encoding, ForeignKey, Key, Period, TableName};

/// A statement's meaning.
#[derive(Debug, PartialEq)]
pub(super) enum Command {
    Nothing,
    /// `None` when the tables written cannot be told.
    Write(Option<Vec<TableName>>),
    Truncate(TableName),
    CreateDatabase {
        name: String,
        mode: CreateMode,
        encoding: Option<EncodingClause>,
    },
    AlterDatabase {
        name: String,
        encoding: Option<EncodingClause>,
    },
    DropDatabase {
        name: String,
        if_exists: bool,
    },
    CreateTable {
        name: TableName,
        mode: CreateMode,
        body: TableBody,
    },
    CreateTemporary(TableName),
    AlterTable {
        name: TableName,
        if_exists: bool,
        changes: Box<Changes>,
    },
    RenameTables {
        pairs: Vec<(TableName, TableName)>,
        if_exists: bool,
    },
    DropTables {
        names: Vec<TableName>,
        if_exists: bool,
        temporary: bool,
    },
    /// DDL on something that holds no rows, in this database.
    Other {
        database: String,
    },
}

/// What a statement is on, where that bears on running it again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Object {
    /// It is created or dropped.
    Database,
    /// On this table.
    NewTrigger(TableName),
    /// With this name.
    DroppedTrigger(TableName),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CreateMode {
    New,
    IfNotExists,
    OrReplace,
}

#[derive(Debug, PartialEq)]
pub(super) enum TableBody {
    /// The changes that make the table out of an empty one.
    Defined(Box<Changes>),
    Like(TableName),
    /// Columns and rows come from a query.
    Query,
    /// An external table's columns come from its files.
    Inferred,
}

/// The clauses of one CREATE or ALTER TABLE. The server applies them by kind, not in their written order.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Changes {
    pub dropped_columns: Vec<Conditional<String>>,
    /// Added and redefined columns, as written.
    pub columns: Vec<Conditional<ColumnClause>>,
    pub column_edits: Vec<Conditional<(String, ColumnEdit)>>,
    pub dropped_keys: Vec<String>,
    pub dropped_foreign_keys: Vec<Conditional<String>>,
    pub dropped_constraints: Vec<Conditional<String>>,
    pub dropped_period: Option<String>,
    pub period: Option<Period>,
    pub renamed_keys: Vec<(String, String)>,
    /// A key or foreign key with an empty name is yet to be named.
    pub keys: Vec<Conditional<Key>>,
    pub foreign_keys: Vec<Conditional<ForeignKey>>,
    pub encoding: Option<EncodingClause>,
    pub convert_to: Option<EncodingClause>,
    pub engine: Option<String>,
    pub partitioned: Option<bool>,
    pub system_versioned: Option<bool>,
    pub is_sequence: Option<bool>,
    pub new_name: Option<TableName>,
    pub partner: Option<Partner>,
    pub unlogged_rows: bool,
    /// Whether ALGORITHM or ORDER BY makes the server copy the table.
    pub asks_for_copy: bool,
}

impl Changes {
    /// How many clauses are kept one by one.
    pub fn len(&self) -> usize {
        let columns = self.dropped_columns.len() + self.columns.len() + self.column_edits.len();
        let drops = self.dropped_keys.len() + self.dropped_foreign_keys.len() + self.dropped_constraints.len();
        columns + drops + self.renamed_keys.len() + self.keys.len() + self.foreign_keys.len()
    }
}

/// A clause, and whether it has MariaDB's IF EXISTS or IF NOT EXISTS.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Conditional<T> {
    pub clause: T,
    pub optional: bool,
}

/// The second table of a partition clause.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Partner {
    /// It swaps rows with a partition.
    Exchanged(TableName),
    /// It is made from a partition.
    Created(TableName),
    /// It becomes a partition.
    Absorbed(TableName),
}

/// A column as written: all that depends on its table's charset is still open.
#[derive(Debug, Default, PartialEq)]
pub(super) struct ColumnClause {
    pub column: Column,
    /// The column that CHANGE or MODIFY redefines.
    pub replaces: Option<String>,
    pub place: Option<Place>,
    pub encoding: EncodingClause,
    /// The `n` of `TEXT(n)`.
    pub text_length: Option<u64>,
    pub labels: Vec<Label>,
    /// A printed catalog's mark for labels that are in doubt, whatever they hold.
    pub unknown_labels: bool,
    /// Whether this TIMESTAMP is subject to the rules of `explicit_defaults_for_timestamp=OFF`.
    pub implicit_defaults: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Label {
    Text(String),
    /// Bytes in the column's own charset.
    Bytes(Vec<u8>),
}

#[derive(Debug, PartialEq)]
pub(super) enum Place {
    First,
    After(String),
}

#[derive(Debug, PartialEq)]
pub(super) enum ColumnEdit {
    Rename(String),
    Default(Option<DefaultValue>),
    Invisible(bool),
}

/// CHARACTER SET and COLLATE as written.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct EncodingClause {
    /// A collation with no charset here is one of MariaDB's that fit several.
    pub stated: Encoding,
    /// `CHARACTER SET DEFAULT`: that of the enclosing database or server.
    pub outer_charset: bool,
    /// `COLLATE DEFAULT`.
    pub default_collation: bool,
    /// The BINARY attribute: the charset's `_bin` collation.
    pub binary_collation: bool,
    /// A printed catalog's mark for a charset that must not be inherited.
    pub unknown: bool,
}

impl EncodingClause {
    /// A clause that states nothing, and lets nothing be inherited.
    pub fn unknown() -> Self {
        Self { unknown: true, ..Self::default() }
    }
}
