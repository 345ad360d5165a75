//! The `json` format: one object per line.

pub(crate) mod row;
pub(crate) mod value;

use super::{Format, Modes, PerTable};
use crate::binlog::{Gtid, Tag};
use crate::change::{Change, Entry, Error, Op, Origin, Position};
use crate::value::digits::push_unsigned;
use crate::value::push_string;
use crate::value::word::Append;
use row::{RowChange, RowWriter};
use value::ValueWriter;

/// Writes each change as a line of JSON with exact, readable values.
#[derive(Debug)]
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

impl Default for Json {
    fn default() -> Self {
        Self::new(Modes::default())
    }
}

impl Format for Json {
    fn write(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        self.write_row(RowChange::of(change), out)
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
        let written = match (change.before, change.after) {
            (Some(before), Some(after)) => {
                out.extend_from_slice(br#"{"op":"u","before":"#);
                rows.write_update(&mut self.values, [before, after], br#","after":"#, out)
            }
            (Some(before), None) => {
                out.extend_from_slice(br#"{"op":"d","before":"#);
                rows.write(&mut self.values, before, out).map(|()| out.extend_from_slice(br#","after":null"#))
            }
            (None, after) => {
                let (read, create) = (br#"{"op":"r","before":null,"after":"#, br#"{"op":"c","before":null,"after":"#);
                out.extend_from_slice(if change.op == Op::Read { read } else { create });
                after.map_or(Ok(()), |after| rows.write(&mut self.values, after, out))
            }
        };
        written.map_err(|(column, problem)| entry.error(Some(&table.columns[column].name), problem))?;
        self.source.write(Some(table.id), names, &entry.origin, change.row, out);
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
        self.source.write(None, &names(entry), &entry.origin, 0, out);
    }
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

/// Writes the `source` object, which is the same for all of an event's rows but for its last number.
#[derive(Debug, Default)]
struct Source {
    /// The event that `text` is for: its table, offset, timestamp and server.
    event: Option<(u64, u64, u32, u32)>,
    text: Vec<u8>,
    file: FileName,
    gtid: GtidWriter,
}

impl Source {
    #[inline(always)]
    fn write(&mut self, table_id: Option<u64>, names: &[u8], origin: &Origin, row: u64, out: &mut Vec<u8>) {
        let event = table_id.map(|id| (id, origin.position.offset, origin.timestamp, origin.server_id));
        let same_event = !self.file.update(&origin.position) && event.is_some() && event == self.event;
        if same_event && !self.text.is_empty() {
            out.extend_from_slice(&self.text);
        } else {
            let start = out.len();
            self.write_afresh(names, origin, out);
            // Most events have one row, so the text is kept only once a second row comes.
            self.event = event;
            self.text.clear();
            if same_event {
                self.text.extend_from_slice(&out[start..]);
            }
        }
        push_unsigned(out, row);
        out.extend_from_slice(b"}}\n");
    }

    fn write_afresh(&mut self, names: &[u8], origin: &Origin, out: &mut Vec<u8>) {
        out.extend_from_slice(names);
        push_unsigned(out, u64::from(origin.timestamp) * 1000);
        out.extend_from_slice(br#","server_id":"#);
        push_unsigned(out, origin.server_id.into());
        out.extend_from_slice(br#","gtid":"#);
        self.gtid.write(origin.gtid.as_ref(), out);
        out.extend_from_slice(br#","file":"#);
        out.extend_from_slice(&self.file.text);
        out.extend_from_slice(br#","pos":"#);
        push_unsigned(out, origin.position.offset);
        out.extend_from_slice(br#","row":"#);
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

/// Writes GTIDs as JSON, keeping the text of the last one's source.
#[derive(Debug)]
pub(crate) struct GtidWriter {
    source: Option<([u8; 16], Tag)>,
    prefix: [u8; 80],
    prefix_len: usize,
}

impl Default for GtidWriter {
    fn default() -> Self {
        Self { source: None, prefix: [0; 80], prefix_len: 0 }
    }
}

impl GtidWriter {
    #[inline(always)]
    pub fn write(&mut self, gtid: Option<&Gtid>, out: &mut Vec<u8>) {
        match gtid {
            None => return out.extend_from_slice(b"null"),
            Some(gtid @ &Gtid::MySql { source, tag, number }) => {
                if self.source.replace((source, tag)) != Some((source, tag)) {
                    let text = format!("\"{gtid}");
                    self.prefix_len = text.trim_end_matches(|c: char| c.is_ascii_digit()).len();
                    self.prefix[..self.prefix_len].copy_from_slice(&text.as_bytes()[..self.prefix_len]);
                }
                out.push_prefix(&self.prefix, self.prefix_len);
                push_unsigned(out, number);
            }
            Some(&Gtid::MariaDb { domain, server_id, sequence }) => {
                for (before, number) in [(b'"', domain.into()), (b'-', server_id.into()), (b'-', sequence)] {
                    out.push(before);
                    push_unsigned(out, number);
                }
            }
        }
        out.push(b'"');
    }
}
