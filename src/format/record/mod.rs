//! Changes as records with a topic, a key and a value, as a broker wants them.

mod json;
mod layout;
mod topic;

pub use layout::{Layout, Record, RecordList};
pub(crate) use layout::{RecordOutput, push_all};
pub use topic::{TopicPrefix, TopicPrefixError};

use super::json::row::RowChange;
use super::{Format, Modes, PerTable};
use crate::change::{Change, Entry, Error, Op, Row, Table, WholeRows};
use crate::value::{Value, push_string};
use layout::present;

/// How changes become records: a topic for each table, keyed by its key, and one more for DDL.
///
/// A change of key becomes a delete and a create, since the two keys may lie in different partitions.
#[derive(Clone, Debug)]
pub struct Records {
    /// The first part of every topic's name.
    pub prefix: TopicPrefix,
    /// How to write each record as text. A [`RecordList`] has no use for it.
    pub layout: Layout,
    /// Whether a record with no value follows each delete, so that compaction can drop its key.
    pub tombstones: bool,
}

impl Default for Records {
    fn default() -> Self {
        Self { prefix: TopicPrefix::default(), layout: Layout::default(), tombstones: true }
    }
}

impl Records {
    /// A format whose values are those of [`Json`](super::Json).
    pub fn json(self, modes: Modes) -> impl Format {
        Router::new(self, json::JsonEncoder::new(modes))
    }

    /// The same records, for a broker.
    pub fn json_list(self, modes: Modes) -> impl Format<RecordList> {
        Router::new(self.with_keys(), json::JsonEncoder::new(modes))
    }

    /// Values alone need no topics and keys, so that layout spares the work of making them.
    pub(super) fn with_keys(self) -> Self {
        Self { layout: Layout::Lines, ..self }
    }
}

/// Spells keys and values.
pub(crate) trait Encoder: Send + Sized + 'static {
    /// Appends the key, taking each column from the first of `images` that has it.
    fn key(&mut self, entry: &Entry, images: [Row<'_>; 2], out: &mut Vec<u8>) -> Result<(), Error>;

    fn row(&mut self, change: RowChange<'_>, out: &mut Vec<u8>) -> Result<(), Error>;

    /// Like [`Format::write_whole`], for [`Layout::Values`]. It must leave any row whose key changes.
    fn whole_lines(&mut self, _rows: &mut WholeRows<'_>, _out: &mut Vec<u8>) {}

    /// Says whether the rows since the last call, which are one change, stay in the output.
    fn settle(&mut self, _table: &Table, _kept: bool) {}

    fn ddl_key(&self, entry: &Entry, out: &mut Vec<u8>) {
        push_database_key(entry, out);
    }

    /// Appends the value for a truncation or DDL.
    fn statement(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), Error>;

    /// Appends whole records, as [`Format::begin`] does.
    fn begin(&mut self, _first: &Entry, _out: &mut impl RecordOutput) {}

    /// Appends whole records, as [`Format::commit`] does.
    fn commit(&mut self, _last: &Entry, _out: &mut impl RecordOutput) {}

    fn fork(&self) -> Option<Self>;
}

pub(crate) fn push_database_key(entry: &Entry, out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"databaseName":"#);
    push_string(out, entry.database());
    out.push(b'}');
}

/// Decides which records a change makes, and where they go.
pub(crate) struct Router<E> {
    records: Records,
    encoder: E,
    topics: PerTable<String>,
    key: Vec<u8>,
    new_key: Vec<u8>,
}

impl<E: Encoder> Router<E> {
    pub fn new(records: Records, encoder: E) -> Self {
        Self { records, encoder, topics: PerTable::default(), key: Vec::new(), new_key: Vec::new() }
    }

    fn write_statement(&mut self, change: &Change<'_>, out: &mut impl RecordOutput) -> Result<(), Error> {
        let (entry, prefix) = (change.entry(), &self.records.prefix);
        let topic = match entry.table_name() {
            Some(table) if change.op() == Op::Truncate => prefix.topic(entry.database(), table),
            _ => {
                self.encoder.ddl_key(entry, &mut self.key);
                prefix.to_string()
            }
        };
        let record = Record { topic: &topic, key: present(&self.key), ..Record::default() };
        out.push_record(self.records.layout, record, |out| self.encoder.statement(change, out))
    }

    /// `old` and `new` are the same row unless the change is an update.
    #[inline(always)]
    fn write_row(
        &mut self,
        change: RowChange<'_>,
        [old, new]: [Row<'_>; 2],
        out: &mut impl RecordOutput,
    ) -> Result<(), Error> {
        let Self { records: Records { prefix, layout, tombstones }, encoder, topics, key, new_key } = self;
        let table = old.table;
        let moves = change.op == Op::Update && table.key.iter().any(|&at| differ(&old.values[at], &new.values[at]));
        let mut record = Record::default();
        if *layout != Layout::Values {
            record.topic = topics.get(table, || prefix.topic(&table.database, &table.name));
            if !table.key.is_empty() {
                encoder.key(change.entry, [old, new], key)?;
                record.key = Some(key);
            } else if table.has_filtered_key {
                let problem =
                    "the column filter leaves out part of its key, which records need; keep the key's columns";
                return Err(change.entry.error(None, problem));
            }
            if moves {
                new_key.clear();
                encoder.key(change.entry, [new, old], new_key)?;
                record.header = Some(("__debezium.newkey", new_key));
            }
        }
        let first = if moves { RowChange { op: Op::Delete, after: None, ..change } } else { change };
        out.push_record(*layout, record, |out| encoder.row(first, out))?;
        if first.op == Op::Delete && *tombstones && record.key.is_some() {
            out.push_record(*layout, record, |_| {});
        }
        if moves {
            // A partial image leaves out columns that did not change.
            let value = |at: usize| match new.values[at] {
                Value::Absent if !table.may_change_unlogged(&table.columns[at]) => old.values[at],
                value => value,
            };
            let values: Vec<_> = (0..table.columns.len()).map(value).collect();
            let create =
                RowChange { op: Op::Create, before: None, after: Some(Row { table, values: &values }), ..change };
            let record = Record { key: Some(new_key), header: Some(("__debezium.oldkey", key)), ..record };
            out.push_record(*layout, record, |out| encoder.row(create, out))?;
        }
        Ok(())
    }
}

fn differ(old: &Value<'_>, new: &Value<'_>) -> bool {
    !old.is_same(new) && !matches!(old, Value::Absent) && !matches!(new, Value::Absent)
}

impl<E: Encoder, O: RecordOutput> Format<O> for Router<E> {
    fn write(&mut self, change: &Change<'_>, out: &mut O) -> Result<(), Error> {
        self.key.clear();
        let row = RowChange::of(change);
        let Some(old) = row.before.or(row.after) else { return self.write_statement(change, out) };
        let written = self.write_row(row, [old, row.after.unwrap_or(old)], out);
        self.encoder.settle(old.table, written.is_ok());
        written
    }

    fn write_whole(&mut self, rows: &mut WholeRows<'_>, out: &mut O) {
        if let (Layout::Values, Some(out)) = (self.records.layout, out.as_text()) {
            self.encoder.whole_lines(rows, out);
        }
    }

    fn begin(&mut self, first: &Entry, out: &mut O) {
        self.encoder.begin(first, out);
    }

    fn commit(&mut self, last: &Entry, out: &mut O) {
        self.encoder.commit(last, out);
    }

    fn fork(&self) -> Option<Box<dyn Format<O>>> {
        Some(Box::new(Self::new(self.records.clone(), self.encoder.fork()?)))
    }
}
