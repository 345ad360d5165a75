//! Rows as JSON objects.
//!
//! Most values are short, so they are written through a [`Window`] on zeroed room at the end of the output, whose
//! position stays in a register. Only long values go through the `Vec` itself.

use std::ops::Range;

use crate::binlog::ColumnType;
use crate::change::{Change, Entry, Op, Row, Table};
use crate::value::word::{Append, WINDOW_LEN, Window};
use crate::value::{Value, push_string};

const SHORT_KEY: usize = 32;

/// How a format spells values.
pub trait Spelling {
    type Problem;

    /// Writes a value of at most 72 bytes and returns `true`, or returns `false` and leaves it to [`Self::long`].
    fn short(&mut self, key: &Key, value: &Value<'_>, out: &mut Window<'_>) -> bool;

    fn long(&mut self, key: &Key, value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), Self::Problem>;
}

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
    #[inline(always)]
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
    keys: Box<[Key]>,
    /// Where each column starts in the last `before` object written, and where the last one ends.
    starts: Box<[usize]>,
}

/// A column's `,"name":`, ready to copy.
#[derive(Debug)]
pub struct Key {
    short: [u8; SHORT_KEY],
    text: Box<[u8]>,
    pub column: usize,
    pub is_bigint: bool,
}

impl RowWriter {
    pub fn new(table: &Table) -> Self {
        let keys = table.columns.iter().enumerate().map(|(index, column)| {
            let mut text = vec![b','];
            push_string(&mut text, &column.name);
            text.push(b':');
            let short = std::array::from_fn(|at| text.get(at).copied().unwrap_or(0));
            Key { short, text: text.into(), column: index, is_bigint: column.kind == ColumnType::Integer { bytes: 8 } }
        });
        Self { keys: keys.collect(), starts: vec![0; table.columns.len() + 1].into() }
    }

    /// Appends the columns that `row` has. An error comes with the index of the column to blame.
    #[inline(always)]
    pub fn write<S: Spelling>(
        &mut self,
        spelling: &mut S,
        row: Row<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), (usize, S::Problem)> {
        let start = out.len();
        self.write_columns(spelling, row, 0..self.keys.len(), out)?;
        close_object(out, start);
        Ok(())
    }

    /// Appends the key's columns in the key's order, each from the first of `images` that has it.
    pub fn write_key<S: Spelling>(
        &mut self,
        spelling: &mut S,
        [first, second]: [Row<'_>; 2],
        out: &mut Vec<u8>,
    ) -> Result<(), (usize, S::Problem)> {
        let start = out.len();
        for &column in &first.table.key {
            let row = if matches!(first.values[column], Value::Absent) { second } else { first };
            self.write_columns(spelling, row, column..column + 1, out)?;
        }
        close_object(out, start);
        Ok(())
    }

    /// Appends both sides of an update, with `between` them. Columns that did not change are copied, not spelled again.
    #[inline(always)]
    pub fn write_update<S: Spelling>(
        &mut self,
        spelling: &mut S,
        [before, after]: [Row<'_>; 2],
        between: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), (usize, S::Problem)> {
        let (before_start, width) = (out.len(), self.keys.len());
        self.write_columns(spelling, before, 0..width, out)?;
        if out.len() == before_start {
            out.push(b',');
        }
        out.push(b'}');
        out.extend_from_slice(between);
        let (after_start, mut column) = (out.len(), 0);
        let run = |from: usize, same: bool| {
            let pairs = before.values[from..].iter().zip(&after.values[from..]);
            from + pairs.take_while(|(old, new)| is_same(old, new) == same).count()
        };
        while column < width {
            let changed = run(column, true);
            out.extend_from_within(self.starts[column]..self.starts[changed]);
            column = if changed < width { run(changed + 1, false) } else { width };
            let next_start = self.starts[column];
            self.write_columns(spelling, after, changed..column, out)?;
            self.starts[column] = next_start;
        }
        out[before_start] = b'{';
        close_object(out, after_start);
        Ok(())
    }

    /// Appends `,"name":value` for each of `columns`, and notes where each starts.
    #[inline(never)]
    fn write_columns<S: Spelling>(
        &mut self,
        spelling: &mut S,
        row: Row<'_>,
        columns: Range<usize>,
        out: &mut Vec<u8>,
    ) -> Result<(), (usize, S::Problem)> {
        let mut end = out.len();
        let keys = self.keys[columns.clone()].iter().zip(&mut self.starts[columns.clone()]);
        for ((key, start), value) in keys.zip(&row.values[columns.clone()]) {
            *start = end;
            if matches!(value, Value::Absent) {
                continue;
            }
            if out.len() < end + WINDOW_LEN {
                out.extend_from_slice(&[0; WINDOW_LEN]);
            }
            if key.text.len() <= SHORT_KEY
                && let Some(room) = out[end..].first_chunk_mut()
            {
                let mut window = Window::new(room);
                window.push_prefix(&key.short, key.text.len());
                let is_written = spelling.short(key, value, &mut window);
                if is_written {
                    end += window.len();
                    continue;
                }
                out.truncate(end + key.text.len());
            } else {
                out.truncate(end);
                out.extend_from_slice(&key.text);
                if write_short(spelling, key, value, out) {
                    end = out.len();
                    continue;
                }
            }
            spelling.long(key, value, out).map_err(|problem| (key.column, problem))?;
            end = out.len();
        }
        out.truncate(end);
        self.starts[columns.end] = end;
        Ok(())
    }
}

/// Appends a value if it is short, and returns whether it was.
#[inline(never)]
pub fn write_short(spelling: &mut impl Spelling, key: &Key, value: &Value<'_>, out: &mut Vec<u8>) -> bool {
    let mut is_written = false;
    out.push_with(|room| {
        let mut window = Window::new(room);
        is_written = spelling.short(key, value, &mut window);
        if is_written { window.len() } else { 0 }
    });
    is_written
}

#[inline(always)]
fn close_object(out: &mut Vec<u8>, start: usize) {
    match out.get_mut(start) {
        Some(first_comma) => *first_comma = b'{',
        None => out.push(b'{'),
    }
    out.push(b'}');
}

/// Equality, except that zero and minus zero differ.
#[inline(always)]
pub fn is_same(old: &Value<'_>, new: &Value<'_>) -> bool {
    match (old, new) {
        (Value::Int(old), Value::Int(new)) => old == new,
        (Value::UInt(old), Value::UInt(new)) => old == new,
        (Value::Float(old), Value::Float(new)) => old.to_bits() == new.to_bits(),
        (Value::Double(old), Value::Double(new)) => old.to_bits() == new.to_bits(),
        (Value::Enum(old), Value::Enum(new)) => old.number == new.number,
        (Value::Set(old), Value::Set(new)) => old.bits() == new.bits(),
        _ => old == new,
    }
}
