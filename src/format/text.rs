//! The `text` format: transactions as a person reads them.

use std::io::Write;

use bytes::Bytes;
use jiff::tz::TimeZone;

use super::json::value::{push_float, push_floats, push_hex};
use super::{Format, GtidWriter, PerTable};
use crate::change::{Change, Entry, Error, Op, Origin, Row, Table, creates_table};
use crate::schema;
use crate::schema::quote::push_if_plain;
use crate::value::digits::{push_signed, push_unsigned};
use crate::value::{self, Charset, Value, printable, push_printable};

/// Of a longer binary value, only this many bytes are shown.
const MOST_BINARY: usize = 64;

/// Writes each transaction under a heading, with only the changed columns of an update.
#[derive(Debug)]
pub struct Text {
    pen: Pen,
    tables: PerTable<Names>,
    /// The last heading's time, and its text.
    time: (Option<u32>, String),
    /// The statement that was last shown.
    query: Option<Bytes>,
    gtids: GtidWriter,
}

/// A table's names, escaped.
#[derive(Debug)]
struct Names {
    table: String,
    columns: Vec<String>,
}

#[derive(Clone, Copy)]
enum Style {
    Bold = 1,
    Faint = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Magenta = 35,
    Cyan = 36,
}

#[derive(Debug)]
struct Pen {
    colour: bool,
    scratch: Vec<u8>,
    decoded: String,
}

/// The column whose value is malformed, and how.
type Written = Result<(), (usize, value::Error)>;

impl Text {
    /// A writer that shows times in the local zone and, with `colour`, uses ANSI colours.
    pub fn new(colour: bool) -> Self {
        let pen = Pen { colour, scratch: Vec::new(), decoded: String::new() };
        Self { pen, tables: PerTable::default(), time: Default::default(), query: None, gtids: GtidWriter::default() }
    }

    fn write_query(&mut self, entry: &Entry, out: &mut Vec<u8>) {
        let Some(query) = &entry.origin.query else { return };
        // The same text may be run twice, so it is the place in memory that tells statements apart.
        if self.query.replace(query.clone()).is_none_or(|last| last.as_ptr() != query.as_ptr())
            && entry
                .table()
                .is_some_and(|table| !creates_table(&schema::Statement::new(query, &table.database, table.server)))
        {
            self.pen.sql(Style::Cyan, "  -- ", &String::from_utf8_lossy(query), out);
        }
    }

    fn write_statement(&mut self, entry: &Entry, out: &mut Vec<u8>) {
        let sql = entry.statement().and_then(|statement| statement.sql.as_ref());
        self.pen.word(Style::Magenta, if sql.is_some() { "  ddl    " } else { "  truncate " }, out);
        self.pen.word(Style::Bold, &qualified_name(entry), out);
        out.push(b'\n');
        sql.inspect(|sql| self.pen.sql(Style::Magenta, "      ", sql, out));
    }
}

fn qualified_name(entry: &Entry) -> String {
    printable(&[Some(entry.database()), entry.table_name()].into_iter().flatten().collect::<Vec<_>>().join("."))
}

impl Names {
    fn new(entry: &Entry, table: &Table) -> Self {
        let columns = table.columns.iter().map(|column| printable(&column.name)).collect();
        Self { table: qualified_name(entry), columns }
    }
}

impl Format for Text {
    fn begin(&mut self, first: &Entry, out: &mut Vec<u8>) {
        let origin = &first.origin;
        if self.time.0 != Some(origin.timestamp) {
            self.time = (Some(origin.timestamp), local_time(origin.timestamp.into()));
        }
        self.pen.word(Style::Bold, &self.time.1, out);
        self.pen.start(Style::Faint, out);
        out.extend_from_slice(b"  ");
        push_printable(out, &origin.position.file, false);
        out.push(b':');
        push_unsigned(out, origin.position.offset);
        if let Some(gtid) = &origin.gtid {
            out.extend_from_slice(b"  gtid ");
            self.gtids.write(gtid, out);
        }
        if let Some(thread) = origin.thread_id {
            out.extend_from_slice(b"  thread ");
            push_unsigned(out, thread.into());
        }
        self.pen.end(out);
        out.push(b'\n');
    }

    fn write(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        let entry = change.entry();
        let Some(table) = entry.table() else {
            self.write_statement(entry, out);
            return Ok(());
        };
        self.write_query(entry, out);
        let (pen, names) = (&mut self.pen, self.tables.get(table, || Names::new(entry, table)));
        match change.op() {
            Op::Update => pen.word(Style::Yellow, "  update ", out),
            Op::Delete => pen.word(Style::Red, "  delete ", out),
            Op::Read => pen.word(Style::Green, "  read   ", out),
            _ => pen.word(Style::Green, "  insert ", out),
        }
        pen.word(Style::Bold, &names.table, out);
        let written = match (change.before(), change.after()) {
            (Some(before), Some(after)) => pen.update(names, before, after, out),
            (before, after) => before.or(after).map_or(Ok(()), |row| pen.row(names, row, |_| true, out)),
        };
        written.map_err(|(column, problem)| entry.error(Some(&table.columns[column].name), problem))
    }

    fn commit(&mut self, _last: &Entry, out: &mut Vec<u8>) {
        self.query = None;
        out.push(b'\n');
    }

    /// A statement is shown once, however many batches its rows fill.
    fn resume(&mut self, previous: &Origin) {
        self.query.clone_from(&previous.query);
    }

    fn fork(&self) -> Option<Box<dyn Format>> {
        Some(Box::new(Self::new(self.pen.colour)))
    }
}

impl Pen {
    fn start(&self, style: Style, out: &mut Vec<u8>) {
        if self.colour {
            out.extend_from_slice(b"\x1b[");
            push_unsigned(out, style as u64);
            out.push(b'm');
        }
    }

    fn end(&self, out: &mut Vec<u8>) {
        if self.colour {
            out.extend_from_slice(b"\x1b[0m");
        }
    }

    fn word(&self, style: Style, text: &str, out: &mut Vec<u8>) {
        self.start(style, out);
        out.extend_from_slice(text.as_bytes());
        self.end(out);
    }

    /// Every line gets the margin, so that none can pose as a change.
    fn sql(&self, style: Style, margin: &str, sql: &str, out: &mut Vec<u8>) {
        for line in sql.trim().lines() {
            self.start(style, out);
            out.extend_from_slice(margin.as_bytes());
            for (index, between_tabs) in line.split('\t').enumerate() {
                out.extend_from_slice(if index > 0 { b"    " } else { b"" });
                push_printable(out, between_tabs, false);
            }
            self.end(out);
            out.push(b'\n');
        }
    }

    /// Ends the line with the columns that are `shown`.
    fn row(&mut self, names: &Names, row: Row<'_>, shown: impl Fn(usize) -> bool, out: &mut Vec<u8>) -> Written {
        for (column, value) in row.values.iter().enumerate() {
            if !matches!(value, Value::Absent) && shown(column) {
                self.start(Style::Faint, out);
                out.extend_from_slice(b"  ");
                out.extend_from_slice(names.columns[column].as_bytes());
                out.push(b'=');
                self.end(out);
                self.value(value, out).map_err(|error| (column, error))?;
            }
        }
        out.push(b'\n');
        Ok(())
    }

    /// Names the row by its key or, with none, by what stayed the same, and gives each changed column a line.
    fn update(&mut self, names: &Names, before: Row<'_>, after: Row<'_>, out: &mut Vec<u8>) -> Written {
        let changed = |column: usize| match &after.values[column] {
            Value::Absent => false,
            new => !new.is_same(&before.values[column]),
        };
        let key = &before.table.key;
        self.row(names, before, |column| if key.is_empty() { !changed(column) } else { key.contains(&column) }, out)?;
        for column in (0..names.columns.len()).filter(|&column| changed(column)) {
            out.extend_from_slice(b"      ");
            out.extend_from_slice(names.columns[column].as_bytes());
            for (lead, style, row) in [(": ", Style::Red, before), (" -> ", Style::Green, after)] {
                out.extend_from_slice(lead.as_bytes());
                self.start(style, out);
                self.value(&row.values[column], out).map_err(|error| (column, error))?;
                self.end(out);
            }
            out.push(b'\n');
        }
        Ok(())
    }

    fn value(&mut self, value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), value::Error> {
        self.scratch.clear();
        match *value {
            Value::Absent => out.extend_from_slice(b"(not logged)"),
            Value::Null => out.extend_from_slice(b"NULL"),
            Value::Int(number) => push_signed(out, number),
            Value::UInt(number) => push_unsigned(out, number),
            Value::EitherInt { signed, unsigned } => _ = write!(out, "{signed} (or {unsigned})"),
            Value::Float(number) => _ = push_float(out, number),
            Value::Double(number) => _ = push_float(out, number),
            Value::Decimal(number) => number.write_to(out),
            Value::Date(date) => date.write_to(out),
            Value::Time(time) => time.write_to(out),
            Value::DateTime(time) => time.write_to(out),
            Value::Timestamp(time) => time.write_to(out),
            Value::Text(text) if text.charset.is_ascii_superset() && push_if_plain(out, text.bytes) => {}
            Value::Text(text) if text.charset.is_utf8() => push_quoted(out, &text.to_str()),
            Value::Text(text) => {
                self.decoded.clear();
                text.charset.decode_into(text.bytes, &mut self.decoded);
                push_quoted(out, &self.decoded);
            }
            Value::Binary(binary) => push_binary(out, binary.with_scratch(&mut self.scratch)),
            Value::RawString(bytes) => match str::from_utf8(bytes) {
                Ok(text) => push_quoted(out, text),
                Err(_) => push_binary(out, bytes),
            },
            Value::Enum(value::Enum { label: Some(label), .. }) if push_if_plain(out, label.as_bytes()) => {}
            Value::Enum(value::Enum { label: Some(label), .. }) => push_quoted(out, label),
            Value::Enum(member) => push_unsigned(out, member.number.into()),
            Value::Set(set) if set.labels().is_none() => push_unsigned(out, set.bits()),
            Value::Set(set) => {
                set.write_to(&mut self.scratch);
                push_quoted(out, &String::from_utf8_lossy(&self.scratch));
            }
            Value::Json(document) if let Some(edits) = document.edits() => {
                out.extend_from_slice(b"(edited");
                for (index, edit) in edits.enumerate() {
                    _ = write!(out, "{} {} ", if index == 0 { ':' } else { ';' }, edit.action.name());
                    push_printable(out, edit.path, false);
                    if let Some(value) = edit.value {
                        out.extend_from_slice(b" = ");
                        self.value(&Value::Json(value), out)?;
                    }
                }
                out.push(b')');
            }
            Value::Json(document) => {
                document.write_to(&mut self.scratch)?;
                push_printable(out, &Charset::UTF8MB4.decode(&self.scratch), false);
            }
            Value::Geometry(shape) => {
                push_binary(out, shape.wkb);
                _ = write!(out, " (SRID {})", shape.srid);
            }
            Value::Vector(vector) => _ = push_floats(out, vector.iter()),
            Value::Uuid(uuid) => uuid.write_to(out),
            Value::Inet4(address) => _ = write!(out, "{address}"),
            Value::Inet6(address) => address.write_to(out),
        }
        Ok(())
    }
}

fn push_binary(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(if bytes.is_empty() { b"''" } else { b"0x" });
    push_hex(out, &bytes[..bytes.len().min(MOST_BINARY)]);
    if bytes.len() > MOST_BINARY {
        out.extend_from_slice(b"... (");
        push_unsigned(out, bytes.len() as u64);
        out.extend_from_slice(b" bytes)");
    }
}

fn push_quoted(out: &mut Vec<u8>, text: &str) {
    out.push(b'\'');
    push_printable(out, text, true);
    out.push(b'\'');
}

/// Seconds since 1970 in the local zone, as in `2025-01-31 14:00:00+01:00`.
pub fn local_time(seconds: i64) -> String {
    let spell = |time: jiff::Timestamp| time.to_zoned_datetime(TimeZone::system()).strftime("%F %T%:z").to_string();
    jiff::Timestamp::from_second(seconds).map_or_else(|_| seconds.to_string(), spell)
}
