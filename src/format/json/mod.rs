//! The `json` format: one object per line.

pub(crate) mod row;
pub(crate) mod value;

use std::fmt::Write;
use std::ops::Range;

use super::{Format, GtidWriter, Modes, PerTable};
use crate::change::{Change, Entry, Error, Op, Origin, Position, WholeRows};
use crate::value::digits::push_unsigned;
use crate::value::{Append, BlockWriter, push_string};
use row::{RowChange, RowWriter};
use value::ValueWriter;

/// Writes each change as a line of JSON with exact, readable values.
#[derive(Debug, Default)]
pub struct Json {
    values: ValueWriter,
    tables: PerTable<(RowWriter, Vec<u8>)>,
    source: Source,
}

impl Json {
    /// A writer that spells values in these `modes`.
    pub fn new(modes: Modes) -> Self {
        Self { values: ValueWriter::new(modes), tables: PerTable::default(), source: Source::default() }
    }
}

impl Format for Json {
    fn write(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        self.write_row(RowChange::of(change), out)
    }

    fn write_whole(&mut self, rows: &mut WholeRows<'_>, out: &mut Vec<u8>) {
        let (entry, table) = (rows.entry, rows.table);
        let (writer, names) = self.tables.get(table, || (RowWriter::new(table), names(entry)));
        // An event's rows share all of their source but its last number.
        let mut source = None::<Range<usize>>;
        writer.write_whole(&mut self.values, rows, &mut BlockWriter::new(out), &opening(entry.op), |row, out| {
            match &source {
                Some(text) => out.repeat(text.clone()),
                None => source = Some(self.source.write(names, &entry.origin, out)),
            }
            push_row_number(out, row);
        });
    }

    fn fork(&self) -> Option<Box<dyn Format>> {
        Some(Box::new(Self::new(self.values.modes)))
    }
}

impl Json {
    #[inline(always)]
    pub(crate) fn write_row(&mut self, change: RowChange<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        let entry = change.entry;
        let Some(table) = entry.table() else {
            self.write_statement(entry, out);
            return Ok(());
        };
        let (rows, names) = self.tables.get(table, || (RowWriter::new(table), names(entry)));
        let out = &mut BlockWriter::new(out);
        out.push_all(&opening(change.op));
        let written = rows.write_sides(&mut self.values, change, out);
        written.map_err(|(column, problem)| entry.error(Some(&table.columns[column].name), problem))?;
        self.source.write(names, &entry.origin, out);
        push_row_number(out, change.row);
        Ok(())
    }

    fn write_statement(&mut self, entry: &Entry, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"op":"#);
        push_string(out, entry.op.code());
        out.extend_from_slice(br#","before":null,"after":null"#);
        if let Some(sql) = entry.statement().and_then(|statement| statement.sql.as_ref()) {
            out.extend_from_slice(br#","sql":"#);
            push_string(out, sql);
        }
        let out = &mut BlockWriter::new(out);
        self.source.write(&names(entry), &entry.origin, out);
        push_row_number(out, 0);
    }
}

/// What a row's line starts with.
#[inline]
fn opening(op: Op) -> [u8; 10] {
    let mut text = *br#"{"op":"?","#;
    text[7] = op.code().as_bytes()[0];
    text
}

/// Ends the `source` object and the line.
#[inline(always)]
fn push_row_number(out: &mut BlockWriter<'_>, row: u64) {
    out.slot(
        #[inline(always)]
        |out| {
            push_unsigned(out, row);
            out.push_all(b"}}\n");
        },
    );
}

/// The start of the `source` object.
fn names(entry: &Entry) -> Vec<u8> {
    let mut out = br#","source":{"db":"#.to_vec();
    push_string(&mut out, entry.database());
    out.extend_from_slice(br#","table":"#);
    match entry.table_name() {
        Some(table) => push_string(&mut out, table),
        None => out.extend_from_slice(b"null"),
    }
    out.extend_from_slice(br#","ts_ms":"#);
    out
}

/// Writes the `source` object, keeping the pieces that seldom change.
#[derive(Debug, Default)]
struct Source {
    /// The timestamp and server that `moment_text` is for.
    moment: Option<(u32, u32)>,
    moment_text: String,
    file: FileName,
    gtid: GtidWriter,
}

impl Source {
    /// Appends all up to the row's number, and returns where that is.
    #[inline(never)]
    fn write(&mut self, names: &[u8], origin: &Origin, out: &mut BlockWriter<'_>) -> Range<usize> {
        let (start, moment) = (out.len(), (origin.timestamp, origin.server_id));
        if self.moment.replace(moment) != Some(moment) {
            self.moment_text.clear();
            _ = write!(self.moment_text, r#"{},"server_id":{},"gtid":"#, u64::from(moment.0) * 1000, moment.1);
        }
        self.file.update(&origin.position);
        out.push_slice(names);
        out.push_slice(self.moment_text.as_bytes());
        out.slot(
            #[inline(always)]
            |out| {
                self.gtid.write_json(origin.gtid.as_ref(), out);
                out.push_all(br#","file":"#);
            },
        );
        out.push_slice(&self.file.text);
        out.slot(
            #[inline(always)]
            |out| {
                out.push_all(br#","pos":"#);
                push_unsigned(out, origin.position.offset);
                out.push_all(br#","row":"#);
            },
        );
        start..out.len()
    }
}

/// The current file's name as a JSON string.
#[derive(Debug, Default)]
pub(crate) struct FileName {
    name: Option<std::sync::Arc<str>>,
    pub text: Vec<u8>,
}

impl FileName {
    /// Returns whether the file changed.
    #[inline(always)]
    pub fn update(&mut self, position: &Position) -> bool {
        let changed = self.name.as_ref().is_none_or(|name| !std::sync::Arc::ptr_eq(name, &position.file));
        if changed {
            self.text.clear();
            push_string(&mut self.text, self.name.insert(position.file.clone()));
        }
        changed
    }
}
