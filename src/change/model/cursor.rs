//! Decoding an entry's rows into changes.

use std::ops::Range;

use super::entry::{Body, StoredRows};
use crate::binlog::{ColumnCodec, ImageEncoding, RowError, RowImages, RowsKind, bit};
use crate::change::{Column, Entry, Error, Op, Origin, Table};
use crate::schema::Generated;
use crate::value::Value;

/// One committed change: a row, a truncation, or DDL. Its values borrow from the log.
#[derive(Debug)]
pub struct Change<'a> {
    entry: &'a Entry,
    op: Op,
    row: u64,
    values: Vec<Value<'a>>,
    before: Option<Range<usize>>,
    after: Option<Range<usize>>,
    /// Takes the allocation of `values` back.
    home: &'a mut Vec<Value<'static>>,
}

impl<'a> Change<'a> {
    /// What happened.
    #[inline]
    pub fn op(&self) -> Op {
        self.op
    }

    /// The event that it came from, which names the table or holds the statement.
    #[inline]
    pub fn entry(&self) -> &'a Entry {
        self.entry
    }

    /// Where and when it was logged.
    #[inline]
    pub fn origin(&self) -> &'a Origin {
        &self.entry.origin
    }

    /// Its number, from 0, among the changes at its position.
    #[inline]
    pub fn row(&self) -> u64 {
        self.row
    }

    /// The row before an update or a delete.
    #[inline]
    pub fn before(&self) -> Option<Row<'_>> {
        self.side(&self.before)
    }

    /// The row after an insert or an update, or as a snapshot read it.
    #[inline]
    pub fn after(&self) -> Option<Row<'_>> {
        self.side(&self.after)
    }

    #[inline]
    fn side(&self, range: &Option<Range<usize>>) -> Option<Row<'_>> {
        Some(Row { table: self.entry.table()?, values: &self.values[range.clone()?] })
    }
}

impl Drop for Change<'_> {
    #[inline]
    fn drop(&mut self) {
        *self.home = emptied(std::mem::take(&mut self.values));
    }
}

/// The same allocation, for values of another lifetime.
#[inline]
fn emptied<'b>(mut values: Vec<Value<'_>>) -> Vec<Value<'b>> {
    values.clear();
    values.into_iter().map(|_| Value::Absent).collect()
}

/// One side of a row change.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// The table as it stood.
    pub table: &'a Table,
    /// A value for each of the table's columns.
    pub values: &'a [Value<'a>],
}

impl<'a> Row<'a> {
    /// The columns that the row image has, with their values.
    pub fn iter(self) -> impl Iterator<Item = (&'a Column, &'a Value<'a>)> {
        self.table.columns.iter().zip(self.values).filter(|(_, value)| !matches!(value, Value::Absent))
    }

    /// The value of the column with this name, in any letter case.
    pub fn get(self, name: &str) -> Option<&'a Value<'a>> {
        self.values.get(self.table.column_index(name)?)
    }
}

/// The rows that are left of an entry, undecoded, for a format that spells values as it reads them. Every image has
/// every column.
#[derive(Debug)]
pub struct WholeRows<'a> {
    pub(crate) entry: &'a Entry,
    pub(crate) table: &'a Table,
    pub(crate) fields: &'a [ColumnCodec],
    /// The images of the rows, each a NULL bitmap and then values.
    pub(crate) data: &'a [u8],
    /// The next row's number.
    pub(crate) row: u64,
}

/// Walks through one [`Entry`] after another. Reuse it: once its buffers have grown, it allocates nothing.
#[derive(Debug, Default)]
pub struct Cursor {
    values: Vec<Value<'static>>,
    expanded: ExpandedRows,
    /// How many bytes of rows are left.
    left: usize,
    row: u64,
    /// The next change, if it has been found.
    next: Option<Op>,
    /// A statement, or a row of no bytes, is yet to come.
    one_without_bytes: bool,
}

/// An entry's rows, rewritten so that they can be read.
#[derive(Debug, Default)]
struct ExpandedRows {
    /// `None` if the rows are read as they are stored.
    encoding: Option<ImageEncoding>,
    present: Vec<u8>,
    data: Vec<u8>,
}

impl ExpandedRows {
    /// The last `left` bytes of the rows, from here if they were expanded and otherwise from `stored`.
    #[inline]
    fn rest<'a>(&'a self, stored: &'a StoredRows, left: usize) -> RowImages<'a> {
        let Self { encoding, present, data } = self;
        let rows = encoding.map_or(stored.rows(), |encoding| RowImages { encoding, present, data, ..stored.rows() });
        RowImages { data: &rows.data[rows.data.len().saturating_sub(left)..], ..rows }
    }
}

impl Cursor {
    /// Goes to the start of `entry`, which the calls that follow must be given too.
    #[inline]
    pub fn start(&mut self, entry: &Entry) -> Result<(), Error> {
        self.expanded.encoding = None;
        self.next = None;
        (self.left, self.row) = (0, 0);
        let Body::Rows(stored) = &entry.body else {
            self.one_without_bytes = true;
            return Ok(());
        };
        let rows = stored.rows();
        self.one_without_bytes = rows.is_blank_insert();
        (self.left, self.row) = (rows.data.len(), stored.first_row);
        let is_rewritten = stored.table.plan.needs_expanding(&rows) || may_omit_unchanged(&stored.table, &rows);
        if is_rewritten { self.expand(stored).map_err(|error| row_error(entry, error)) } else { Ok(()) }
    }

    #[inline(never)]
    fn expand(&mut self, stored: &StoredRows) -> Result<(), RowError> {
        let (table, rows) = (&*stored.table, stored.rows());
        let ExpandedRows { encoding, present, data } = &mut self.expanded;
        // After an error, no rows are left.
        self.left = 0;
        rows.present.clone_into(present);
        if may_omit_unchanged(table, &rows) && add_unchanged(table, present) {
            let mut inflated = Vec::new();
            let rows = table.plan.expand(rows, &mut inflated)?;
            data.clear();
            table.plan.repeat_unchanged(rows, &present[present.len() / 2..], data)?;
            *encoding = Some(rows.encoding);
        } else if table.plan.needs_expanding(&rows) {
            *encoding = Some(table.plan.expand(rows, data)?.encoding);
        }
        self.left = encoding.map_or(rows.data.len(), |_| data.len());
        Ok(())
    }

    /// Lets `take` have as many of the next rows as it likes, if they are whole. Returns how many it took.
    #[inline(always)]
    pub(crate) fn offer(&mut self, entry: &Entry, take: impl FnOnce(&mut WholeRows<'_>)) -> u64 {
        let (Body::Rows(stored @ StoredRows { table, .. }), 1..) = (&entry.body, self.left) else { return 0 };
        let rest = self.expanded.rest(stored, self.left);
        let is_as_logged = table.row_end.is_none() && (rest.kind == RowsKind::Update) == (entry.op == Op::Update);
        let Some(fields) = table.plan.whole_fields(&rest).filter(|_| is_as_logged) else { return 0 };
        let mut rows = WholeRows { entry, table, fields, data: rest.data, row: self.row };
        take(&mut rows);
        self.left = rows.data.len();
        rows.row - std::mem::replace(&mut self.row, rows.row)
    }

    /// Moves to the next change, and returns whether there is one.
    #[inline(always)]
    pub fn advance(&mut self, entry: &Entry) -> Result<bool, Error> {
        self.next = match &entry.body {
            _ if self.left == 0 => std::mem::take(&mut self.one_without_bytes).then_some(entry.op),
            Body::Rows(stored) if stored.table.row_end.is_some() => self.pass_history(entry, stored)?,
            _ => Some(entry.op),
        };
        Ok(self.next.is_some())
    }

    /// Decodes the change that [`Self::advance`] found. After an error, the entry has no more.
    #[inline(always)]
    pub fn decode<'a>(&'a mut self, entry: &'a Entry) -> Result<Change<'a>, Error> {
        let (op, row) = (self.next.unwrap_or(entry.op), self.row);
        let (mut values, mut before, mut after) = (emptied(std::mem::take(&mut self.values)), None, None);
        if let Body::Rows(stored) = &entry.body {
            let mut rest = self.expanded.rest(stored, self.left);
            let read = stored.table.plan.read(&mut rest, &mut values);
            (self.left, self.row) = (rest.data.len(), row + 1);
            read.map_err(|error| row_error(entry, error))?;
            let width = stored.table.plan.shown_columns();
            before = matches!(op, Op::Update | Op::Delete).then_some(0..width);
            after = (op != Op::Delete).then_some(values.len() - width..values.len());
        }
        Ok(Change { entry, op, row, values, before, after, home: &mut self.values })
    }

    /// The next change of `entry`: [`Self::advance`], then [`Self::decode`].
    #[inline(always)]
    pub fn next<'a>(&'a mut self, entry: &'a Entry) -> Result<Option<Change<'a>>, Error> {
        if self.advance(entry)? { self.decode(entry).map(Some) } else { Ok(None) }
    }

    /// Takes the row that [`Self::advance`] found without decoding it: its operation, its number and its images.
    pub(crate) fn take_undecoded<'a>(&'a mut self, entry: &'a Entry) -> Result<(Op, u64, RowImages<'a>), Error> {
        let Body::Rows(stored) = &entry.body else { return Err(entry.error(None, "it has no rows")) };
        let rows = self.expanded.rest(stored, self.left);
        let (mut rest, number) = (rows, self.row);
        let skipped = stored.table.plan.skip(&mut rest, |_, _, _| {});
        (self.left, self.row) = (rest.data.len(), number + 1);
        skipped.map_err(|error| row_error(entry, error))?;
        let images = &rows.data[..rows.data.len() - rest.data.len()];
        Ok((self.next.unwrap_or(entry.op), number, RowImages { data: images, ..rows }))
    }

    /// Steps over changes to the history of a system-versioned table, and says what the next one does to current rows.
    fn pass_history(&mut self, entry: &Entry, stored: &StoredRows) -> Result<Option<Op>, Error> {
        while self.left > 0 {
            let mut rest = self.expanded.rest(stored, std::mem::take(&mut self.left));
            let (left, mut current) = (rest.data.len(), [None; 2]);
            let visit = |image: usize, column, bytes| {
                if stored.table.row_end == Some(column) {
                    current[image] = Some(is_open_ended(bytes));
                }
            };
            stored.table.plan.skip(&mut rest, visit).map_err(|error| row_error(entry, error))?;
            let first = current[0].unwrap_or(true);
            let op = match (stored.kind, first, current[1].unwrap_or(first)) {
                (RowsKind::Update, true, false) => Some(Op::Delete),
                (RowsKind::Update, false, true) => Some(Op::Create),
                (_, is_current, _) => is_current.then_some(entry.op),
            };
            if let Some(op) = op.filter(|&op| !stored.skip_ops.contains(op)) {
                self.left = left;
                return Ok(Some(op));
            }
            (self.left, self.row) = (rest.data.len(), self.row + 1);
        }
        Ok(None)
    }
}

impl Table {
    /// Whether an after image may lack the column though its value is new. MariaDB leaves generated columns out.
    pub(crate) fn may_change_unlogged(&self, column: &Column) -> bool {
        let generated = || self.definition_of(column)?.generated.as_ref();
        self.server.is_mariadb() && matches!(generated(), Some(Generated::Virtual(_) | Generated::Stored(_)))
    }
}

/// Whether these could be the updates of MariaDB's `binlog_row_image=FULL_NODUP`, which logs a whole row and then only
/// what the statement assigned.
#[inline]
fn may_omit_unchanged(table: &Table, rows: &RowImages<'_>) -> bool {
    table.server.is_mariadb_since(110400) && rows.kind == RowsKind::Update && rows.after_lacks_any()
}

/// If an update's first bitmap is of a whole row, adds to its second the columns that are sure to have kept their
/// values. Returns whether it is.
fn add_unchanged(table: &Table, present: &mut [u8]) -> bool {
    let (before, after) = present.split_at_mut(present.len() / 2);
    let columns = || table.plan.shown_indexes().zip(&table.columns);
    let is_whole = match table.definition {
        Some(_) => columns().all(|(at, column)| bit(before, at) || table.may_change_unlogged(column)),
        // Any column may be generated, and only these servers are known to keep such out of the before image.
        None => table.server.is_mariadb_since(110809),
    };
    if is_whole {
        let logged = after.to_vec();
        after.iter_mut().zip(&*before).for_each(|(after, before)| *after |= before);
        let unknown = columns().filter(|&(at, column)| table.may_change_unlogged(column) && !bit(&logged, at));
        unknown.filter(|&(at, _)| bit(before, at)).for_each(|(at, _)| after[at / 8] &= !(1 << (at % 8)));
    }
    is_whole
}

/// Whether a row's end is the largest TIMESTAMP(6), of 2038 or of 2106, or the largest transaction id.
fn is_open_ended(row_end: &[u8]) -> bool {
    matches!(row_end, [0x7F | 0xFF, 0xFF, 0xFF, 0xFF, 0x0F, 0x42, 0x3F]) || row_end == [0xFF; 8]
}

#[cold]
fn row_error(entry: &Entry, error: RowError) -> Error {
    let column = entry.table().and_then(|table| table.columns.iter().find(|it| Some(it.logged_at) == error.column));
    let what = entry.subject(column.map(|column| column.name.as_str()));
    Error::new(entry.origin.position.clone(), crate::change::Cause::Row { what, source: error })
}
