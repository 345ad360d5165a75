//! The format that goes with the sink: rows as SQL literals, each with its length.
//!
//! Tables and statements are not spelled out. They travel beside the bytes as numbered entries, which frames refer to.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use crate::binlog::ServerVersion;
use crate::change::{self, Change, Entry, Position, Row, Table};
use crate::format::sql::edits::push_edited;
use crate::format::sql::literal::{Literals, Problem, SqlColumn, needs_lax_mode};
use crate::format::{Format, PerTable};
use crate::schema::KeyPart;
use crate::value::{Charset, Text, Value};

const HAS_BEFORE: u8 = 1;
const HAS_AFTER: u8 = 2;
const MAY_CASCADE: u8 = 4;
const NEEDS_LAX_MODE: u8 = 8;
const HAS_EDITS: u8 = 16;

/// The format for a [`MySql`](super::MySql) sink, which comes with it.
pub struct Frames {
    entries: Sender<(u64, Entry)>,
    /// The number of the last entry sent and, if it has rows, their table's id and their place.
    last: (u64, Option<(u64, Position)>),
    columns: PerTable<Vec<SqlColumn>>,
    speller: Speller,
}

/// Takes the entries that [`Frames`] sends.
pub(super) struct Entries {
    receiver: Receiver<(u64, Entry)>,
    last: Option<(u64, Arc<Entry>)>,
}

pub(super) fn channel(target: ServerVersion) -> (Frames, Entries) {
    let (entries, receiver) = mpsc::channel();
    let speller = Speller { json_is_text: target.is_mariadb(), ..Speller::default() };
    (Frames { entries, last: (0, None), columns: PerTable::default(), speller }, Entries { receiver, last: None })
}

impl Entries {
    /// Reads the first frame of `bytes` into `frame`, and gives the entry that it belongs to.
    pub fn read<'a>(&mut self, bytes: &mut &'a [u8], frame: &mut Frame<'a>) -> Option<Arc<Entry>> {
        let number = u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?);
        if self.last.as_ref().is_none_or(|(last, _)| *last != number) {
            // Entries whose frames were dropped, as bad events are, are passed over.
            self.last = Some((number, self.receiver.try_iter().find(|(sent, _)| *sent == number)?.1.into()));
        }
        let (_, entry) = self.last.as_ref()?;
        frame.take(bytes, entry.table().map(|table| &**table)).map(|()| entry.clone())
    }
}

#[derive(Default)]
struct Speller {
    literals: Literals,
    /// MariaDB keeps a document's text, so it is given what the source prints.
    json_is_text: bool,
    printed: Vec<u8>,
}

impl Speller {
    fn spell(
        &mut self,
        write: impl FnOnce(&mut Literals, &SqlColumn, &Value<'_>, &mut Vec<u8>) -> Result<(), Problem>,
        column: &SqlColumn,
        value: &Value<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), Problem> {
        let (Value::Json(document), true) = (value, self.json_is_text) else {
            return write(&mut self.literals, column, value, out);
        };
        if let Some(edits) = document.edits() {
            return push_edited(out, &column.name, edits, true);
        }
        self.printed.clear();
        document.write_to(&mut self.printed)?;
        write(&mut self.literals, column, &Value::Text(Text { bytes: &self.printed, charset: Charset::UTF8MB4 }), out)
    }
}

/// The columns that tell rows apart. A key `WITHOUT OVERLAPS` does so only together with its period.
pub(super) fn key_of(table: &Table) -> &[usize] {
    let key = table.definition.as_ref().and_then(|definition| definition.identifying_key());
    if key.is_some_and(|key| key.parts.iter().any(|part| matches!(part, KeyPart::Period(_)))) {
        &[]
    } else {
        &table.key
    }
}

/// Appends what `write` does, after its length.
fn counted<E>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
    let start = out.len() + 4;
    out.resize(start, 0);
    write(out)?;
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

impl Format for Frames {
    fn write(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), change::Error> {
        let (entry, before, after) = (change.entry(), change.before(), change.after());
        let event = entry.table().map(|table| (table.id, &entry.origin.position));
        if event.is_none() || event != self.last.1.as_ref().map(|(id, position)| (*id, position)) {
            self.last = (self.last.0 + 1, event.map(|(id, position)| (id, position.clone())));
            // Without a sink, nobody will look for it.
            _ = self.entries.send((self.last.0, entry.clone()));
        }
        out.extend_from_slice(&self.last.0.to_le_bytes());
        let flag = |bit: u8, on: bool| bit * u8::from(on);
        out.push(
            flag(HAS_BEFORE, before.is_some())
                | flag(HAS_AFTER, after.is_some())
                | flag(MAY_CASCADE, entry.checked_foreign_keys() && !entry.logs_cascades())
                | flag(NEEDS_LAX_MODE, after.is_some_and(|row| row.values.iter().any(needs_lax_mode)))
                | flag(HAS_EDITS, before.and(after).is_some_and(|row| row.values.iter().any(is_edits))),
        );
        let Some(table) = entry.table() else { return Ok(()) };
        let columns =
            self.columns.get(table, || table.columns.iter().map(|column| SqlColumn::new(table, column)).collect());
        let speller = &mut self.speller;
        let failure = |(index, problem): (usize, Problem)| entry.error(Some(&table.columns[index].name), problem);
        if let Some(before) = before {
            counted(out, |out| push_condition(speller, columns, before, out)).map_err(failure)?;
        }
        for row in before.into_iter().chain(after) {
            for (index, (column, value)) in columns.iter().zip(row.values).enumerate() {
                counted(out, |out| {
                    if let Value::Absent = value { Ok(()) } else { speller.spell(Literals::value, column, value, out) }
                })
                .map_err(|problem| failure((index, problem)))?;
            }
        }
        Ok(())
    }
}

fn is_edits(value: &Value<'_>) -> bool {
    matches!(value, Value::Json(document) if document.edits().is_some())
}

/// Appends what finds the row: its key or, without one, every column that is not computed.
fn push_condition(
    speller: &mut Speller,
    columns: &[SqlColumn],
    Row { table, values }: Row<'_>,
    out: &mut Vec<u8>,
) -> Result<(), (usize, Problem)> {
    let key = key_of(table);
    let is_stored = |&index: &usize| table.definition_of(&table.columns[index]).is_none_or(|c| c.generated.is_none());
    let others = (0..if key.is_empty() { values.len() } else { 0 }).filter(is_stored);
    for (count, index) in key.iter().copied().chain(others).enumerate() {
        if count > 0 {
            out.extend_from_slice(b" AND ");
        }
        speller
            .spell(Literals::comparison, &columns[index], &values[index], out)
            .map_err(|problem| (index, problem))?;
    }
    Ok(())
}

/// One change, read back. A literal is empty where the image leaves its column out.
#[derive(Default)]
pub(super) struct Frame<'a> {
    flags: u8,
    /// Finds the row as it was.
    pub condition: &'a [u8],
    pub before: Vec<&'a [u8]>,
    pub after: Vec<&'a [u8]>,
}

impl<'a> Frame<'a> {
    fn take(&mut self, bytes: &mut &'a [u8], table: Option<&Table>) -> Option<()> {
        self.flags = *bytes.split_off_first()?;
        let Some(table) = table else { return Some(()) };
        let mut take = || {
            let length = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
            bytes.split_off(..length as usize)
        };
        self.condition = if self.flags & HAS_BEFORE != 0 { take()? } else { b"" };
        for (side, bit) in [(&mut self.before, HAS_BEFORE), (&mut self.after, HAS_AFTER)] {
            side.clear();
            for _ in 0..if self.flags & bit != 0 { table.columns.len() } else { 0 } {
                side.push(take()?);
            }
        }
        // What an update does not mention stays as it was.
        for ((before, after), column) in self.before.iter().zip(&mut self.after).zip(&table.columns) {
            if after.is_empty() && !table.may_change_unlogged(column) {
                *after = before;
            }
        }
        Some(())
    }

    /// Whether an update may have changed the column.
    pub fn changes(&self, column: usize) -> bool {
        self.before[column] != self.after[column]
    }

    pub fn may_cascade(&self) -> bool {
        self.flags & MAY_CASCADE != 0
    }

    /// Whether a new value is an expression on the old one, which only an UPDATE can hold.
    pub fn has_edits(&self) -> bool {
        self.flags & HAS_EDITS != 0
    }

    pub fn needs_lax_mode(&self) -> bool {
        self.flags & NEEDS_LAX_MODE != 0
    }
}
