//! Flink SQL tables that read the `json` format from Kafka.

use super::TopicPrefix;
use crate::change::Filter;
use crate::schema::{Catalog, Column, DefaultValue, LogicalType, Table, quote_identifier};
use crate::setting::SKIP_OPS;

/// The most digits that Flink's DECIMAL holds. It reads a longer number as NULL.
const MAX_DECIMAL_DIGITS: u8 = 38;

/// Writes Flink DDL whose types read the `json` format, in its default modes, through `debezium-json`.
#[derive(Clone, Debug)]
pub struct FlinkTables<'a> {
    /// Kafka's bootstrap servers.
    pub brokers: &'a str,
    /// The first part of each topic's name.
    pub topic_prefix: &'a TopicPrefix,
    /// The columns that the stream shows.
    pub filter: &'a Filter,
}

impl FlinkTables<'_> {
    /// A script that creates each table, in a Flink database of the same name as its own.
    pub fn to_sql(&self, catalog: &Catalog) -> String {
        let mut tables: Vec<_> = catalog.tables().filter(|table| !table.is_sequence).collect();
        tables.sort_by_key(|table| &table.name);
        let mut sql = format!("-- Flink reads row changes only, so stream with {SKIP_OPS} t,ddl.\n");
        for tables in tables.chunk_by(|a, b| a.name.database == b.name.database) {
            sql += &format!("\nCREATE DATABASE IF NOT EXISTS {};\n", quote_identifier(&tables[0].name.database));
            sql.extend(tables.iter().filter_map(|table| self.create_table(table)));
        }
        sql
    }

    fn create_table(&self, table: &Table) -> Option<String> {
        let (database, name) = (&table.name.database, &table.name.table);
        let is_shown = |column: &&Column| self.filter.has_column(database, name, &column.name);
        let definition = |column: &Column| format!("{} {}", quote_identifier(&column.name), flink_type(column));
        let mut lines: Vec<_> = table.columns.iter().filter(is_shown).map(definition).collect();
        lines.first()?;
        let key = table.identifying_key().map(|key| table.key_columns(key)).unwrap_or_default();
        let key: Vec<_> = key.into_iter().map(|index| &table.columns[index]).collect();
        if !key.is_empty() && key.iter().all(is_shown) {
            let names: Vec<_> = key.iter().map(|column| quote_identifier(&column.name)).collect();
            lines.push(format!("PRIMARY KEY ({}) NOT ENFORCED", names.join(", ")));
        }
        let options = [
            ("connector", "kafka"),
            ("topic", &self.topic_prefix.topic(database, name)),
            ("properties.bootstrap.servers", self.brokers),
            // Kafka's default would also show the transactions that a crash aborted.
            ("properties.isolation.level", "read_committed"),
            ("scan.startup.mode", "earliest-offset"),
            ("format", "debezium-json"),
        ];
        let options = options.map(|(key, value)| format!("'{key}' = '{}'", value.replace('\'', "''")));
        let (name, lines, options) = (table.name.quoted(), lines.join(",\n  "), options.join(",\n  "));
        Some(format!("\nCREATE TABLE {name} (\n  {lines}\n) WITH (\n  {options}\n);\n"))
    }
}

fn flink_type(column: &Column) -> String {
    use LogicalType::*;
    // Flink stops at a zero date, and a column whose default is one is sure to hold some.
    let has_zero_dates = matches!(&column.default, Some(DefaultValue::Text(text)) if text.starts_with("0000-00-00"));
    match column.logical_type() {
        // TINYINT(1) is no exception: it can hold 7, and Flink's BOOLEAN reads 1 as false.
        Int { bytes } => integer(bytes * 8),
        UInt { bytes } | EitherInt { bytes } => integer(bytes * 8 + 1),
        Bit { bits } => integer(bits + 1),
        Year => "SMALLINT",
        Float { .. } => "FLOAT",
        Double => "DOUBLE",
        Decimal { precision: digits @ ..=MAX_DECIMAL_DIGITS, scale } => return format!("DECIMAL({digits}, {scale})"),
        Date | DateTime { .. } | Timestamp { .. } if has_zero_dates => "STRING",
        Date => "DATE",
        DateTime { fraction_digits } => return format!("TIMESTAMP({fraction_digits})"),
        Timestamp { fraction_digits } => return format!("TIMESTAMP_LTZ({fraction_digits})"),
        Binary => "BYTES",
        Geometry | Point => "ROW<`srid` BIGINT, `wkb` BYTES>",
        Vector { .. } => "ARRAY<FLOAT>",
        // MySQL's TIME is a span of up to 838 hours either way, and Flink's is a time of day.
        Time { .. } | Decimal { .. } => "STRING",
        Text | RawString | Enum { .. } | Set { .. } | Json | Uuid | Inet4 | Inet6 | Null => "STRING",
    }
    .into()
}

/// The narrowest type that has this many bits, counting the sign.
fn integer(bits: u8) -> &'static str {
    match bits {
        ..=8 => "TINYINT",
        9..=16 => "SMALLINT",
        17..=32 => "INT",
        33..=64 => "BIGINT",
        _ => "DECIMAL(20, 0)",
    }
}
