//! The `debezium` format: what Debezium's MySQL connector writes through Kafka Connect's JSON converter.

mod ddl;
mod schema;
mod source;
mod transaction;
mod value;

use super::json::row::{RowChange, RowWriter};
use super::json::value::ValueWriter;
use super::record::{Encoder, RecordOutput, Router, push_database_key};
use super::{BigintUnsignedMode, DecimalMode, Format, Modes, PerTable, RecordList, Records};
use crate::change::{Change, Entry, Error, Op, Row, Table, WholeRows};
use crate::setting::{SCHEMA, SCHEMAS};
use crate::value::digits::push_unsigned;
use crate::value::{Append, BlockWriter, push_string};
use schema::Wrappers;
use source::{Names, Source};
use transaction::Transactions;
use value::Speller;

/// The settings of Debezium's format, for [`Records::debezium`].
#[derive(Clone, Copy, Debug)]
pub struct Debezium {
    /// How to spell binary strings, DECIMAL and BIGINT UNSIGNED.
    pub modes: Modes,
    /// How to spell DATE, TIME and DATETIME.
    pub time_precision: TimePrecision,
    /// Whether each key and value comes with its schema.
    pub schemas: bool,
    /// Whether transactions get `BEGIN` and `END` records. Counting their rows keeps the format on one thread.
    pub transaction_records: bool,
}

impl Default for Debezium {
    fn default() -> Self {
        let modes = Modes { decimal: DecimalMode::Precise, ..Modes::default() };
        Self { modes, time_precision: TimePrecision::default(), schemas: false, transaction_records: false }
    }
}

/// Debezium's `time.precision.mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimePrecision {
    /// TIME in microseconds; DATETIME in milliseconds or, past three fraction digits, microseconds
    #[default]
    Adaptive,
    /// TIME and DATETIME in milliseconds, rounded down
    Connect,
    /// DATE, TIME and DATETIME as ISO 8601 text
    Isostring,
    /// TIME and DATETIME in microseconds
    Microseconds,
    /// TIME and DATETIME in nanoseconds
    Nanoseconds,
}

impl Records {
    /// A format whose keys and values are Debezium's.
    pub fn debezium(self, settings: Debezium) -> impl Format {
        Router::new(self.clone(), Envelopes::new(self, settings))
    }

    /// The same records, for a broker.
    pub fn debezium_list(self, settings: Debezium) -> impl Format<RecordList> {
        Router::new(self.clone().with_keys(), Envelopes::new(self, settings))
    }
}

struct Envelopes {
    records: Records,
    settings: Debezium,
    values: ValueWriter,
    tables: PerTable<TableWriter>,
    source: Source,
    ddl: Wrappers,
    transactions: Option<Transactions>,
}

struct TableWriter {
    rows: RowWriter,
    names: Names,
    /// An error is the index of a column that no schema can describe.
    wrappers: Result<Wrappers, usize>,
}

impl Debezium {
    fn wrappers(&self, make: impl FnOnce() -> Wrappers) -> Wrappers {
        if self.schemas { make() } else { Wrappers::default() }
    }
}

impl TableWriter {
    fn new(entry: &Entry, table: &Table, records: &Records, settings: &Debezium) -> Self {
        let wrappers = match settings.schemas {
            true => Wrappers::of_table(&records.prefix.topic(&table.database, &table.name), table, settings),
            false => Ok(Wrappers::default()),
        };
        Self { rows: RowWriter::new(table), names: Names::new(entry), wrappers }
    }
}

fn blame(entry: &Entry, table: &Table, (column, problem): (usize, impl ToString)) -> Error {
    entry.error(Some(&table.columns[column].name), problem)
}

fn unknown_type() -> String {
    format!("{SCHEMAS} needs its sign, charset or members, which the log lacks; give them with {SCHEMA}")
}

impl Envelopes {
    fn new(records: Records, settings: Debezium) -> Self {
        let mut modes = settings.modes;
        // The schema says int64, and a reader that trusts it would wrap a larger number.
        if settings.schemas && modes.bigint_unsigned == BigintUnsignedMode::Exact {
            modes.bigint_unsigned = BigintUnsignedMode::Long;
        }
        let transactions = || Transactions::new(&records, settings.wrappers(Wrappers::of_transactions));
        Self {
            transactions: settings.transaction_records.then(transactions),
            source: Source::new(&records.prefix),
            ddl: settings.wrappers(Wrappers::of_ddl),
            values: ValueWriter::new(modes),
            tables: PerTable::default(),
            records,
            settings,
        }
    }
}

/// Appends what follows a row's sides. `place` appends its place in its transaction.
#[inline(always)]
fn close_envelope(
    source: &mut Source,
    (entry, names): (&Entry, &Names),
    (op, row): (Op, u64),
    out: &mut BlockWriter<'_>,
    place: impl FnOnce(&mut BlockWriter<'_>),
) {
    out.push_all(b",");
    source.write(entry, names, row, out);
    out.push_all(br#","transaction":"#);
    place(out);
    out.push_all(br#","op":""#);
    out.push_all(&[op.code().as_bytes()[0], b'"']);
    out.push_slice(&source.clock);
}

impl Encoder for Envelopes {
    fn key(&mut self, entry: &Entry, images: [Row<'_>; 2], out: &mut Vec<u8>) -> Result<(), Error> {
        let table = images[0].table;
        let TableWriter { rows, wrappers, .. } =
            self.tables.get(table, || TableWriter::new(entry, table, &self.records, &self.settings));
        let wrappers = wrappers.as_ref().map_err(|&column| blame(entry, table, (column, unknown_type())))?;
        let mut speller = Speller { values: &mut self.values, time_precision: self.settings.time_precision, table };
        wrappers
            .key
            .around(out, |out| rows.write_key(&mut speller, images, out))
            .map_err(|why| blame(entry, table, why))
    }

    fn row(&mut self, change: RowChange<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        let RowChange { entry, op, row, before, after } = change;
        let Some(Row { table, .. }) = before.or(after) else { return Ok(()) };
        let TableWriter { rows, names, wrappers } =
            self.tables.get(table, || TableWriter::new(entry, table, &self.records, &self.settings));
        let wrappers = wrappers.as_ref().map_err(|&column| blame(entry, table, (column, unknown_type())))?;
        let speller = &mut Speller { values: &mut self.values, time_precision: self.settings.time_precision, table };
        wrappers.value.around(out, |out| {
            let out = &mut BlockWriter::new(out);
            out.push_all(b"{");
            rows.write_sides(speller, change, out).map_err(|why| blame(entry, table, why))?;
            close_envelope(&mut self.source, (entry, names), (op, row), out, |out| match &mut self.transactions {
                Some(transactions) if op != Op::Read => out.with_vec(|out| transactions.write_place(table, out)),
                _ => out.push_all(b"null"),
            });
            Ok(())
        })
    }

    fn whole_lines(&mut self, rows: &mut WholeRows<'_>, out: &mut Vec<u8>) {
        if self.settings.schemas || self.transactions.is_some() {
            return;
        }
        let (entry, table) = (rows.entry, rows.table);
        let writer = self.tables.get(table, || TableWriter::new(entry, table, &self.records, &self.settings));
        let speller = &mut Speller { values: &mut self.values, time_precision: self.settings.time_precision, table };
        writer.rows.write_whole(speller, rows, &mut BlockWriter::new(out), b"{", |row, out| {
            close_envelope(&mut self.source, (entry, &writer.names), (entry.op, row), out, |out| out.push_all(b"null"));
            out.push_all(b"\n");
        });
    }

    fn settle(&mut self, table: &Table, kept: bool) {
        self.transactions.iter_mut().for_each(|transactions| transactions.settle(table, kept));
    }

    fn ddl_key(&self, entry: &Entry, out: &mut Vec<u8>) {
        self.ddl.key.around(out, |out| push_database_key(entry, out));
    }

    fn statement(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        let (entry, names) = (change.entry(), Names::new(change.entry()));
        let Some((statement, sql)) = entry.statement().and_then(|it| Some(it).zip(it.sql.as_ref())) else {
            let topic = self.records.prefix.topic(entry.database(), entry.table_name().unwrap_or_default());
            self.settings.wrappers(|| Wrappers::of_truncation(&topic)).value.around(out, |out| {
                out.extend_from_slice(br#"{"before":null,"after":null"#);
                close_envelope(&mut self.source, (entry, &names), (entry.op, 0), &mut BlockWriter::new(out), |out| {
                    out.push_all(b"null")
                });
            });
            return Ok(());
        };
        self.ddl.value.around(out, |out| {
            out.push(b'{');
            self.source.write(entry, &names, 0, &mut BlockWriter::new(out));
            out.extend_from_slice(br#","ts_ms":"#);
            push_unsigned(out, source::now_nanos() / 1_000_000);
            out.extend_from_slice(br#","databaseName":"#);
            push_string(out, entry.database());
            out.extend_from_slice(br#","schemaName":null,"ddl":"#);
            push_string(out, sql);
            out.extend_from_slice(br#","tableChanges":"#);
            serde_json::to_writer(&mut *out, &ddl::table_changes(statement))
                .map_err(|error| entry.error(None, error))?;
            out.push(b'}');
            Ok(())
        })
    }

    fn begin(&mut self, first: &Entry, out: &mut impl RecordOutput) {
        self.transactions.iter_mut().for_each(|transactions| transactions.begin(first, out));
    }

    fn commit(&mut self, last: &Entry, out: &mut impl RecordOutput) {
        self.transactions.iter_mut().for_each(|transactions| transactions.end(last, out));
    }

    fn fork(&self) -> Option<Self> {
        self.transactions.is_none().then(|| Self::new(self.records.clone(), self.settings))
    }
}
