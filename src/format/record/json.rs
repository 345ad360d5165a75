//! The `json` format's lines as the values of records.

use super::Encoder;
use crate::change::{Change, Entry, Error, Row};
use crate::format::json::row::{RowChange, RowWriter};
use crate::format::json::value::ValueWriter;
use crate::format::{Format, Json, Modes, PerTable};

pub(super) struct JsonEncoder {
    lines: Json,
    values: ValueWriter,
    keys: PerTable<RowWriter>,
}

impl JsonEncoder {
    pub fn new(modes: Modes) -> Self {
        Self { lines: Json::new(modes), values: ValueWriter::new(modes), keys: PerTable::default() }
    }
}

impl Encoder for JsonEncoder {
    fn key(&mut self, entry: &Entry, images: [Row<'_>; 2], out: &mut Vec<u8>) -> Result<(), Error> {
        let table = images[0].table;
        let written = self.keys.get(table, || RowWriter::new(table)).write_key(&mut self.values, images, out);
        written.map_err(|(column, problem)| entry.error(Some(&table.columns[column].name), problem))
    }

    fn row(&mut self, change: RowChange<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        self.lines.write_row(change, out).map(|()| _ = out.pop())
    }

    fn statement(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        self.lines.write(change, out).map(|()| _ = out.pop())
    }

    fn fork(&self) -> Option<Self> {
        Some(Self::new(self.values.modes))
    }
}
