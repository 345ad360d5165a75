//! The `BEGIN` and `END` records, and each row's place between them.

use foldhash::HashMap;

use super::schema::Wrappers;
use crate::change::{Entry, Op, Table};
use crate::format::record::{RecordOutput, push_all};
use crate::format::{GtidWriter, Layout, Record, Records};
use crate::value::digits::push_unsigned;
use crate::value::push_string;

#[derive(Debug)]
pub struct Transactions {
    topic: String,
    layout: Layout,
    wrappers: Wrappers,
    /// The open transaction's id as JSON, or nothing.
    id: Vec<u8>,
    total: u64,
    /// Each table's name as JSON and its count. Only the first `indexes.len()` are in use.
    tables: Vec<(Vec<u8>, u64)>,
    indexes: HashMap<u64, usize>,
    /// The rows written for a change that may yet fail.
    unsettled: u64,
    gtid: GtidWriter,
    scratch: Vec<u8>,
}

impl Transactions {
    pub fn new(records: &Records, wrappers: Wrappers) -> Self {
        Self {
            topic: format!("{}.transaction", records.prefix),
            layout: records.layout,
            wrappers,
            id: Vec::new(),
            total: 0,
            tables: Vec::new(),
            indexes: HashMap::default(),
            unsettled: 0,
            gtid: GtidWriter::default(),
            scratch: Vec::new(),
        }
    }

    pub fn begin(&mut self, first: &Entry, out: &mut impl RecordOutput) {
        self.id.clear();
        // DDL belongs to a transaction only if rows follow, as in CREATE TABLE ... SELECT.
        if first.op == Op::Read || (first.table().is_none() && first.closes) {
            return;
        }
        match (&first.origin.gtid, &first.origin.position) {
            (Some(gtid), _) => self.gtid.write_json(Some(gtid), &mut self.id),
            (None, position) => {
                push_joined(&mut self.id, ["file=", &position.file, ",pos="]);
                self.id.pop();
                push_unsigned(&mut self.id, position.offset);
                self.id.push(b'"');
            }
        }
        self.total = 0;
        self.indexes.clear();
        self.write_record(first, false, out);
    }

    pub fn end(&mut self, last: &Entry, out: &mut impl RecordOutput) {
        if !self.id.is_empty() {
            self.write_record(last, true, out);
            self.id.clear();
        }
    }

    /// Appends the value of a row's `transaction` field.
    pub fn write_place(&mut self, table: &Table, out: &mut Vec<u8>) {
        if self.id.is_empty() {
            return out.extend_from_slice(b"null");
        }
        self.unsettled += 1;
        push_all(out, [br#"{"id":"#, &self.id, br#","total_order":"#]);
        push_unsigned(out, self.total + self.unsettled);
        out.extend_from_slice(br#","data_collection_order":"#);
        push_unsigned(out, self.indexes.get(&table.id).map_or(0, |&index| self.tables[index].1) + self.unsettled);
        out.push(b'}');
    }

    pub fn settle(&mut self, table: &Table, kept: bool) {
        let count = std::mem::take(&mut self.unsettled);
        if !kept || count == 0 {
            return;
        }
        let next = self.indexes.len();
        let index = *self.indexes.entry(table.id).or_insert_with(|| {
            self.tables.resize_with(self.tables.len().max(next + 1), Default::default);
            let (name, count) = &mut self.tables[next];
            name.clear();
            push_joined(name, [&table.database, ".", &table.name]);
            *count = 0;
            next
        });
        self.tables[index].1 += count;
        self.total += count;
    }

    fn write_record(&mut self, entry: &Entry, is_end: bool, out: &mut impl RecordOutput) {
        self.scratch.clear();
        self.wrappers.key.around(&mut self.scratch, |out| push_all(out, [br#"{"id":"#, &self.id, b"}"]));
        let value = |out: &mut Vec<u8>| {
            if is_end {
                push_all(out, [br#"{"status":"END","id":"#, &self.id, br#","event_count":"#]);
                push_unsigned(out, self.total);
                out.extend_from_slice(br#","data_collections":["#);
                for (index, (name, count)) in self.tables[..self.indexes.len()].iter().enumerate() {
                    push_all(out, [&b","[..index.min(1)], br#"{"data_collection":"#, name, br#","event_count":"#]);
                    push_unsigned(out, *count);
                    out.push(b'}');
                }
                out.push(b']');
            } else {
                push_all(
                    out,
                    [br#"{"status":"BEGIN","id":"#, &self.id, br#","event_count":null,"data_collections":null"#],
                );
            }
            out.extend_from_slice(br#","ts_ms":"#);
            push_unsigned(out, u64::from(entry.origin.timestamp) * 1000);
            out.push(b'}');
        };
        let record = Record { topic: &self.topic, key: Some(&self.scratch), ..Record::default() };
        out.push_record(self.layout, record, |out| self.wrappers.value.around(out, value));
    }
}

/// Appends `parts` as one JSON string.
fn push_joined(out: &mut Vec<u8>, [first, rest @ ..]: [&str; 3]) {
    push_string(out, first);
    for part in rest {
        let closing_quote = out.len() - 1;
        push_string(out, part);
        out.drain(closing_quote..closing_quote + 2);
    }
}
