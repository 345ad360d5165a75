//! The `tableChanges` of a schema change record.

use serde::Serialize;

use crate::change::{Redefinition, Statement};
use crate::schema::{self, DataType, DefaultValue, Encoding, LogicalType, quote_text};

#[derive(Serialize)]
pub struct TableChange<'a> {
    r#type: &'static str,
    id: String,
    table: Option<Table<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Table<'a> {
    default_charset_name: Option<&'static str>,
    primary_key_column_names: Vec<&'a str>,
    columns: Vec<Column<'a>>,
    comment: (),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Column<'a> {
    name: &'a str,
    jdbc_type: i32,
    native_type: (),
    type_name: String,
    type_expression: String,
    charset_name: Option<&'static str>,
    length: Option<u32>,
    scale: Option<u32>,
    position: usize,
    optional: bool,
    auto_incremented: bool,
    generated: bool,
    comment: (),
    default_value_expression: Option<String>,
    enum_values: Option<Vec<String>>,
}

pub fn table_changes(statement: &Statement) -> Vec<TableChange<'_>> {
    let captured = statement.tables.iter().filter(|table| table.captured);
    captured.map(|table| table_change(table, statement.understood)).collect()
}

fn table_change(change: &Redefinition, understood: bool) -> TableChange<'_> {
    let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    TableChange {
        r#type: match (&change.before, &change.after) {
            (None, Some(_)) => "CREATE",
            (Some(_), None) if understood => "DROP",
            _ => "ALTER",
        },
        id: format!("{}.{}", quoted(&change.name.database), quoted(&change.name.table)),
        table: change.after.as_deref().map(|table| Table {
            default_charset_name: charset_name(&table.encoding),
            primary_key_column_names: table
                .identifying_key()
                .map_or_else(Vec::new, |key| key.parts.iter().filter_map(|part| part.column()).collect()),
            columns: table.columns.iter().zip(1..).map(column).collect(),
            comment: (),
        }),
    }
}

fn charset_name(encoding: &Encoding) -> Option<&'static str> {
    encoding.charset.map(|charset| charset.name())
}

fn column((column, position): (&schema::Column, usize)) -> Column<'_> {
    let sql = column.data_type.to_string().to_uppercase();
    let mut parts = sql.split(['(', ',', ')']);
    let mut type_name = parts.next().unwrap_or_default().to_owned();
    type_name.extend(
        [(column.unsigned, " UNSIGNED"), (column.zerofill, " ZEROFILL")].iter().filter(|it| it.0).map(|it| it.1),
    );
    let mut parameters = parts.map(|number| number.parse().ok());
    Column {
        name: &column.name,
        jdbc_type: jdbc_type(column),
        native_type: (),
        type_expression: type_name.clone(),
        type_name,
        charset_name: charset_name(&column.encoding).filter(|_| column.data_type.is_text()),
        length: match column.data_type {
            // Debezium counts each member as one character.
            DataType::Enum => Some(1),
            DataType::Set => Some((2 * column.labels.len() as u32).saturating_sub(1)),
            _ => parameters.next().flatten(),
        },
        scale: parameters.next().flatten(),
        position,
        optional: column.nullable,
        auto_incremented: column.auto_increment,
        generated: column.auto_increment || column.generated.is_some(),
        comment: (),
        default_value_expression: column.default.as_ref().map(|default| match default {
            DefaultValue::Text(text) | DefaultValue::Number(text) | DefaultValue::Expression(text) => text.clone(),
            DefaultValue::Bytes(bytes) => const_hex::encode_prefixed(bytes),
            DefaultValue::Now => "CURRENT_TIMESTAMP".into(),
        }),
        enum_values: (!column.labels.is_empty()).then(|| column.labels.iter().map(|label| quote_text(label)).collect()),
    }
}

/// The constant in `java.sql.Types`, which also tells how a string was declared.
fn jdbc_type(column: &schema::Column) -> i32 {
    use LogicalType::*;
    match (column.logical_type(), column.data_type) {
        (Int { bytes: ..=2 } | UInt { bytes: ..=2 }, _) => 5,
        (Int { bytes: 8 } | UInt { bytes: 8 }, _) => -5,
        (Int { .. } | UInt { .. } | EitherInt { .. } | Year, _) => 4,
        (Float { .. }, _) => 6,
        (Double, _) => 8,
        (Decimal { .. }, _) => 3,
        (Bit { .. }, _) => -7,
        (Date, _) => 91,
        (Time { .. }, _) => 92,
        (DateTime { .. }, _) => 93,
        (Timestamp { .. }, _) => 2014,
        (Enum { .. } | Set { .. }, _) | (_, DataType::Char { .. }) => 1,
        (Text | RawString, _) => 12,
        (Binary, DataType::Binary { .. }) => -2,
        (Binary, DataType::VarBinary { .. }) => -3,
        (Binary, _) => 2004,
        (Json | Geometry | Point | Vector { .. } | Uuid | Inet4 | Inet6 | Null, _) => 1111,
    }
}
