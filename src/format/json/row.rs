//! Rows as JSON objects.
//!
//! There are two ways in. Decoded values serve any row. Whole stored images, which most rows have, are spelled as they
//! are read, and the columns that an update left alone are copied from its `before`.

use std::ops::Range;

use crate::binlog::{ColumnCodec, ColumnType, bit};
use crate::change::{Change, Entry, Op, Row, Table, WholeRows};
use crate::format::LARGE_OUTPUT;
use crate::value::scan::common_prefix;
use crate::value::word::first_word;
use crate::value::{Append, BlockWriter, MemberWriter, Value, ValueSlot, push_string};

/// How a format spells values.
pub trait Spelling {
    type Problem;

    /// Whether an update that changes the key is written as something else, and so must be decoded.
    const SPLITS_KEY_CHANGES: bool = false;

    /// Writes a value of at most [`ValueSlot::BLOCK`] bytes and returns `true`, or leaves it to [`Self::long`].
    fn short(&mut self, key: &Key, value: &Value<'_>, out: &mut ValueSlot<'_>) -> bool;

    fn long(&mut self, key: &Key, value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), Self::Problem>;
}

/// An error, with the index of the column to blame.
pub type Written<S> = Result<(), (usize, <S as Spelling>::Problem)>;

/// A change to a row, or half of one.
#[derive(Clone, Copy)]
pub struct RowChange<'a> {
    pub entry: &'a Entry,
    pub op: Op,
    pub row: u64,
    pub before: Option<Row<'a>>,
    pub after: Option<Row<'a>>,
}

impl<'a> RowChange<'a> {
    #[inline]
    pub fn of(change: &'a Change<'_>) -> Self {
        Self {
            entry: change.entry(),
            op: change.op(),
            row: change.row(),
            before: change.before(),
            after: change.after(),
        }
    }
}

/// Writes one table's rows.
#[derive(Debug)]
pub struct RowWriter {
    /// One for each column that rows show.
    keys: Box<[Key]>,
    /// One for each logged column, and one more that marks the end. They are made when first needed.
    cells: Vec<Cell>,
    /// The address of the fields that `cells` hold copies of. Expanded rows have others.
    fields_at: usize,
}

/// A column's `,"name":`, ready to copy.
#[derive(Clone, Debug)]
pub struct Key {
    short: [u8; MemberWriter::NAME],
    /// Zero if the text does not fit in `short`.
    short_len: u8,
    /// Empty if rows do not show the column.
    text: Box<[u8]>,
    /// The index among the columns that rows show.
    pub column: usize,
    pub is_bigint: bool,
    identifies: bool,
}

/// All that writing a stored column takes, in one place.
#[derive(Debug)]
struct Cell {
    key: Key,
    field: ColumnCodec,
    /// Where it started in the output, in the last image that was written.
    text_at: usize,
    /// How many bytes of input were left there.
    input_left: usize,
}

impl Key {
    fn new(table: &Table, column: usize) -> Self {
        let mut text = vec![b','];
        push_string(&mut text, &table.columns[column].name);
        text.push(b':');
        Self {
            short: std::array::from_fn(|at| text.get(at).copied().unwrap_or(0)),
            short_len: if text.len() < MemberWriter::NAME { text.len() as u8 } else { 0 },
            text: text.into(),
            column,
            is_bigint: table.columns[column].kind == ColumnType::Integer { bytes: 8 },
            identifies: table.key.contains(&column),
        }
    }

    /// The key of a column that rows do not show.
    fn hidden() -> Self {
        Self { short: [0; _], short_len: 0, text: Box::default(), column: 0, is_bigint: false, identifies: false }
    }

    /// Appends the key and what `value` writes, if the key is short and `value` succeeds. Returns whether it did.
    #[inline(always)]
    fn try_short(&self, room: &mut MemberWriter<'_>, value: impl FnOnce(&mut ValueSlot<'_>) -> bool) -> bool {
        self.short_len > 0 && room.try_member(&self.short, self.short_len.into(), value)
    }

    /// Appends the key and any value.
    #[inline(never)]
    fn write<S: Spelling>(&self, spelling: &mut S, value: &Value<'_>, out: &mut BlockWriter<'_>) -> Written<S> {
        out.push_slice(&self.text);
        if out.try_slot(
            #[inline(always)]
            |window| spelling.short(self, value, window),
        ) {
            return Ok(());
        }
        out.with_vec(|out| spelling.long(self, value, out)).map_err(|problem| (self.column, problem))
    }
}

impl Cell {
    /// Takes the value from `input` and appends the member, if both key and value are short. Returns whether it did.
    #[inline(always)]
    fn try_short(
        &self,
        spelling: &mut impl Spelling,
        is_null: bool,
        input: &mut &[u8],
        room: &mut MemberWriter<'_>,
    ) -> bool {
        let mut rest = *input;
        let is_written = self.key.try_short(
            room,
            #[inline(always)]
            |window| {
                if is_null {
                    window.push_all(b"null");
                    return true;
                }
                let read = self.field.read_usual(
                    &mut rest,
                    #[inline(always)]
                    |value| spelling.short(&self.key, &value, window),
                );
                matches!(read, Ok(true))
            },
        );
        if is_written {
            *input = rest;
        }
        is_written
    }

    /// Takes any value from `input` and appends the member, if rows show it. Returns the rest.
    #[inline(never)]
    fn write<'a>(
        &self,
        spelling: &mut impl Spelling,
        is_null: bool,
        input: &'a [u8],
        out: &mut BlockWriter<'_>,
    ) -> Option<&'a [u8]> {
        let (mut rest, mut value) = (input, Value::Null);
        match (is_null, self.field.shown) {
            (true, _) => {}
            (false, true) => self.field.read(&mut rest, &mut value).ok()?,
            (false, false) => _ = self.field.skip(&mut rest).ok()?,
        }
        if self.field.shown {
            self.key.write(spelling, &value, out).ok()?;
        }
        input.get(input.len() - rest.len()..)
    }
}

impl RowWriter {
    pub fn new(table: &Table) -> Self {
        let keys = (0..table.columns.len()).map(|column| Key::new(table, column)).collect();
        Self { keys, cells: Vec::new(), fields_at: 0 }
    }

    #[cold]
    fn make_cells(&mut self, fields: &[ColumnCodec]) {
        let mut keys = self.keys.iter();
        let cell = |field: &ColumnCodec| {
            let key = if field.shown { keys.next().cloned() } else { None };
            Cell { key: key.unwrap_or_else(Key::hidden), field: field.clone(), text_at: 0, input_left: 0 }
        };
        (self.cells, self.fields_at) = (fields.iter().chain(fields.last()).map(cell).collect(), fields.as_ptr().addr());
    }

    /// Appends `"before":...,"after":...`.
    pub fn write_sides<S: Spelling>(
        &self,
        spelling: &mut S,
        change: RowChange<'_>,
        out: &mut BlockWriter<'_>,
    ) -> Written<S> {
        for (name, side) in [(&br#""before":"#[..], change.before), (br#","after":"#, change.after)] {
            out.push_slice(name);
            match side {
                Some(row) => self.write_object(spelling, row.values.iter().enumerate(), out)?,
                None => out.push_all(b"null"),
            }
        }
        Ok(())
    }

    /// Appends the key's columns in the key's order, each from the first of `images` that has it.
    pub fn write_key<S: Spelling>(
        &self,
        spelling: &mut S,
        [first, second]: [Row<'_>; 2],
        out: &mut Vec<u8>,
    ) -> Written<S> {
        let part = |&column: &usize| match &first.values[column] {
            Value::Absent => (column, &second.values[column]),
            value => (column, value),
        };
        self.write_object(spelling, first.table.key.iter().map(part), &mut BlockWriter::new(out))
    }

    #[inline(never)]
    fn write_object<'v, S: Spelling>(
        &self,
        spelling: &mut S,
        values: impl Iterator<Item = (usize, &'v Value<'v>)>,
        out: &mut BlockWriter<'_>,
    ) -> Written<S> {
        let start = out.len();
        for (column, value) in values.filter(|(_, value)| !matches!(value, Value::Absent)) {
            let key = &self.keys[column];
            let is_written = out.with_members(
                #[inline(always)]
                |room| {
                    key.try_short(
                        room,
                        #[inline(always)]
                        |window| spelling.short(key, value, window),
                    )
                },
            );
            if !is_written {
                key.write(spelling, value, out)?;
            }
        }
        close_object(out, start);
        Ok(())
    }

    /// Takes and appends rows, until one must be decoded. Each is `opening`, its sides, and what `close` appends given
    /// its number.
    #[inline(always)]
    pub fn write_whole<const N: usize>(
        &mut self,
        spelling: &mut impl Spelling,
        rows: &mut WholeRows<'_>,
        out: &mut BlockWriter<'_>,
        opening: &[u8; N],
        mut close: impl FnMut(u64, &mut BlockWriter<'_>),
    ) {
        if self.fields_at != rows.fields.as_ptr().addr() {
            self.make_cells(rows.fields);
        }
        while !rows.data.is_empty() && out.len() <= LARGE_OUTPUT && !self.keys.is_empty() {
            let start = out.len();
            out.push_all(opening);
            let Some(rest) = self.write_stored_sides(spelling, rows, out) else { return out.truncate(start) };
            close(rows.row, out);
            (rows.data, rows.row) = (rest, rows.row + 1);
        }
    }

    /// Like [`Self::write_sides`], for the first of `rows`. Returns the others.
    #[inline(always)]
    fn write_stored_sides<'a>(
        &mut self,
        spelling: &mut impl Spelling,
        &WholeRows { entry, fields, data, .. }: &WholeRows<'a>,
        out: &mut BlockWriter<'_>,
    ) -> Option<&'a [u8]> {
        let has_before = matches!(entry.op, Op::Update | Op::Delete);
        out.push_prefix(br#""before":null,"after":"#, if has_before { 9 } else { 22 });
        let (start, values) = (out.len(), data.get(fields.len().div_ceil(8)..)?);
        let mut rest = self.write_cells(spelling, 0..fields.len(), data, values, out)?;
        match entry.op {
            Op::Update => {
                let end = &mut self.cells[fields.len()];
                (end.text_at, end.input_left) = (out.len(), rest.len());
                out.push_all(br#"},"after":"#);
                let after_start = out.len();
                rest = self.write_changed(spelling, [data, rest], out)?;
                close_object(out, after_start);
            }
            Op::Delete => out.push_all(br#"},"after":null"#),
            _ => out.push_all(b"}"),
        }
        out.set(start, b'{');
        Some(rest)
    }

    /// Appends the columns of the `new` image, just after those of the `old`. Equal bytes have equal text.
    #[inline(never)]
    fn write_changed<'a, S: Spelling>(
        &mut self,
        spelling: &mut S,
        [old, new]: [&'a [u8]; 2],
        out: &mut BlockWriter<'_>,
    ) -> Option<&'a [u8]> {
        let (width, nulls_len) = (self.cells.len() - 1, (self.cells.len() - 1).div_ceil(8));
        let (mut input, same_nulls) = (new.get(nulls_len..)?, common_prefix(old, new, nulls_len) >= nulls_len);
        // The next column that is NULL on only one side.
        let (mut column, mut limit) = (0, if same_nulls { width } else { 0 });
        while column < width {
            if limit <= column {
                limit = (column..width).find(|&at| bit(old, at) != bit(new, at)).unwrap_or(width);
            }
            let from = &self.cells[column];
            let len_to = |cell: &Cell| from.input_left - cell.input_left;
            let same_len = common_prefix(&old[old.len() - from.input_left..], input, len_to(&self.cells[limit]));
            let changed =
                column + self.cells[column + 1..=limit].iter().take_while(|cell| len_to(cell) <= same_len).count();
            let to = &self.cells[changed];
            out.repeat(from.text_at..to.text_at);
            input = &input[len_to(to)..];
            if S::SPLITS_KEY_CHANGES && to.key.identifies {
                return None;
            }
            if changed < width {
                input = self.write_cells(spelling, changed..changed + 1, new, input, out)?;
            }
            column = changed + 1;
        }
        Some(input)
    }

    /// Takes `columns` from `input`, appends `,"name":value` for each, and notes where each starts. Returns the rest.
    #[inline(never)]
    fn write_cells<'a>(
        &mut self,
        spelling: &mut impl Spelling,
        mut columns: Range<usize>,
        nulls: &[u8],
        mut input: &'a [u8],
        out: &mut BlockWriter<'_>,
    ) -> Option<&'a [u8]> {
        while !columns.is_empty() {
            // One load gives this many NULL bits, whichever is the first.
            let end = columns.end.min(columns.start + 56);
            let mut null_bits = first_word(nulls.get(columns.start / 8..)?) >> (columns.start % 8);
            let mut cells = self.cells[columns.start..end].iter_mut();
            let long = out.with_members(
                #[inline(always)]
                |room| {
                    while room.fits_member() {
                        let cell = cells.next()?;
                        (cell.text_at, cell.input_left) = (room.position(), input.len());
                        if !cell.try_short(spelling, null_bits & 1 == 1, &mut input, room) {
                            return Some(cell);
                        }
                        null_bits >>= 1;
                    }
                    None
                },
            );
            columns.start = end - cells.len();
            if let Some(cell) = long {
                input = cell.write(spelling, null_bits & 1 == 1, input, out)?;
            }
        }
        Some(input)
    }
}

/// Turns the columns from `start` on, each of which begins with a comma, into an object.
#[inline]
fn close_object(out: &mut BlockWriter<'_>, start: usize) {
    out.push_prefix(b",", usize::from(out.len() == start));
    out.set(start, b'{');
    out.push_all(b"}");
}
