//! One event's committed changes, whose rows have not been decoded yet.

use std::sync::Arc;

use bytes::Bytes;

use crate::binlog::{Gtid, ImageEncoding, RowImages, RowsKind};
use crate::change::{Cause, Error, Op, OpSet, Position, Redefinition, Statement, Table};
use crate::schema::TableName;

/// Where and when a change was logged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// Where its event starts. Inside a compressed transaction, that is the payload event.
    pub position: Position,
    /// When its statement began, in seconds since 1970.
    pub timestamp: u32,
    /// The server that first logged it.
    pub server_id: u32,
    /// Its transaction's GTID, if GTIDs are on.
    pub gtid: Option<Gtid>,
    /// The connection that made it. MariaDB does not log this for rows.
    pub thread_id: Option<u32>,
    /// Whether its transaction was an XA one.
    pub is_xa: bool,
    /// The statement behind the rows, in the client's charset, if the server logs those.
    pub query: Option<Bytes>,
}

/// One event's worth of changes: some rows of one table, a truncation, or DDL.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Where it was logged.
    pub origin: Origin,
    /// The operation, as logged. A system-versioned table's rows may each come out as another.
    pub op: Op,
    /// Whether it is the first entry of its transaction.
    pub opens: bool,
    /// Whether it is the last.
    pub closes: bool,
    pub(crate) body: Body,
}

#[derive(Clone, Debug)]
pub(crate) enum Body {
    Rows(StoredRows),
    Statement(Arc<Statement>),
}

/// [`RowImages`] that keep their buffer alive.
#[derive(Clone, Debug)]
pub(crate) struct StoredRows {
    pub table: Arc<Table>,
    pub kind: RowsKind,
    pub encoding: ImageEncoding,
    pub width: u32,
    /// The bitmaps of the columns present, and then the images.
    pub bytes: Bytes,
    pub first_row: u64,
    pub skip_ops: OpSet,
    pub foreign_keys: ForeignKeyUse,
}

/// What the log says of foreign keys in a statement.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ForeignKeyUse {
    pub checked: bool,
    pub logs_cascades: bool,
    pub may_have_referrers: bool,
}

impl StoredRows {
    #[inline]
    pub fn rows(&self) -> RowImages<'_> {
        let width = self.width as usize;
        let (present, data) = self.bytes.split_at(width.div_ceil(8) * self.kind.images());
        RowImages { kind: self.kind, encoding: self.encoding, width, present, data }
    }
}

impl Entry {
    /// The rows as they were logged, unless it is a statement.
    #[inline]
    pub(crate) fn stored_rows(&self) -> Option<&StoredRows> {
        if let Body::Rows(rows) = &self.body { Some(rows) } else { None }
    }

    /// The table, if the entry holds rows.
    #[inline]
    pub fn table(&self) -> Option<&Arc<Table>> {
        if let Body::Rows(rows) = &self.body { Some(&rows.table) } else { None }
    }

    /// The statement, if the entry is a truncation or DDL.
    pub fn statement(&self) -> Option<&Statement> {
        if let Body::Statement(statement) = &self.body { Some(statement) } else { None }
    }

    /// The database's name.
    pub fn database(&self) -> &str {
        match &self.body {
            Body::Rows(rows) => &rows.table.database,
            Body::Statement(statement) => &statement.database,
        }
    }

    /// The table's name. DDL may have none.
    pub fn table_name(&self) -> Option<&str> {
        match &self.body {
            Body::Rows(rows) => Some(&rows.table.name),
            Body::Statement(statement) => statement.table.as_deref(),
        }
    }

    /// Whether the session had foreign keys on, so that these rows may have cascaded.
    pub fn checked_foreign_keys(&self) -> bool {
        matches!(&self.body, Body::Rows(rows) if rows.foreign_keys.checked)
    }

    /// Whether the log has the rows that these cascaded to, as it does from MySQL 9.6.
    pub fn logs_cascades(&self) -> bool {
        matches!(&self.body, Body::Rows(rows) if rows.foreign_keys.logs_cascades)
    }

    /// Whether the log hints that foreign keys point at the table. MySQL marks each statement that opens such a table;
    /// MariaDB only maps the tables to which a statement may cascade, so an unknown one among those counts.
    pub fn may_have_referrers(&self) -> bool {
        matches!(&self.body, Body::Rows(rows) if rows.foreign_keys.may_have_referrers)
    }

    /// The error for a change of this entry that cannot be decoded or written.
    #[cold]
    pub fn error(&self, column: Option<&str>, reason: impl ToString) -> Error {
        let cause = Cause::Undecodable { what: self.subject(column), reason: reason.to_string() };
        Error::new(self.origin.position.clone(), cause)
    }

    /// What an error calls one of its changes, or a column of that.
    pub(super) fn subject(&self, column: Option<&str>) -> String {
        let table = format!("{}.{}", self.database(), self.table_name().unwrap_or("*"));
        column.map_or_else(|| format!("a change to {table}"), |column| format!("column `{column}` of {table}"))
    }

    /// About how many bytes its rows or its text take.
    pub(crate) fn weight(&self) -> usize {
        match &self.body {
            Body::Rows(rows) => rows.rows().inflated_len(),
            Body::Statement(statement) => statement.sql.as_ref().map_or(0, String::len),
        }
    }
}

/// For a snapshot, which makes entries of its own and takes the log's apart.
impl Entry {
    /// Rows that SELECT gave: a bitmap of the columns present, and then expanded images.
    pub(crate) fn read(origin: Origin, table: Arc<Table>, width: usize, bytes: Bytes, first_row: u64) -> Self {
        let (kind, encoding, width) = (RowsKind::Insert, ImageEncoding::Expanded, width as u32);
        let (skip_ops, foreign_keys) = Default::default();
        let rows = StoredRows { table, kind, encoding, width, bytes, first_row, skip_ops, foreign_keys };
        Self { origin, op: Op::Read, opens: false, closes: false, body: Body::Rows(rows) }
    }

    pub(crate) fn truncation(origin: Origin, name: &TableName) -> Self {
        let statement = Statement {
            database: name.database.clone(),
            table: Some(name.table.clone()),
            tables: vec![Redefinition { name: name.clone(), captured: true, before: None, after: None }],
            understood: true,
            unlogged_rows: true,
            ..Statement::default()
        };
        Self { origin, op: Op::Truncate, opens: false, closes: false, body: Body::Statement(statement.into()) }
    }

    /// A copy that has other rows of the same table.
    pub(crate) fn with_rows(&self, op: Op, first_row: u64, rows: RowImages<'_>) -> Self {
        let mut copy = Self { op, ..self.clone() }.numbered(first_row);
        if let Body::Rows(stored) = &mut copy.body {
            (stored.kind, stored.encoding) = (rows.kind, rows.encoding);
            stored.bytes = [rows.present, rows.data].concat().into();
            // Half of an update is no delete, and did not cascade as one.
            stored.foreign_keys.checked &= op == self.op;
        }
        copy
    }

    pub(crate) fn numbered(mut self, first_row: u64) -> Self {
        if let Body::Rows(stored) = &mut self.body {
            stored.first_row = first_row;
        }
        self
    }

    /// What is left without `ops`.
    pub(crate) fn skipping(mut self, ops: OpSet) -> Option<Self> {
        match &mut self.body {
            Body::Rows(stored) if stored.table.row_end.is_some() => stored.skip_ops = ops,
            _ if ops.contains(self.op) => return None,
            _ => {}
        }
        Some(self)
    }
}
