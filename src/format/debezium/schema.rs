//! Kafka Connect's schemas, as its JSON converter prints them.

use super::value::Unit;
use super::{Debezium, TimePrecision};
use crate::change::Table;
use crate::format::{BigintUnsignedMode, BinaryMode, DecimalMode};
use crate::schema::LogicalType;

/// A schema's JSON members: those that come before `optional`, and those after.
#[derive(Clone)]
pub struct Schema(String, String);

fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn plain(kind: &str) -> Schema {
    Schema(format!(r#""type":"{kind}""#), String::new())
}

fn structure(fields: impl IntoIterator<Item = String>) -> Schema {
    Schema(format!(r#""type":"struct","fields":[{}]"#, Vec::from_iter(fields).join(",")), String::new())
}

fn array(items: Schema) -> Schema {
    Schema(format!(r#""type":"array","items":{}"#, items.json(false)), String::new())
}

/// Fields of plain types, each given as `name:type`, with `?` after an optional one.
fn plain_fields(list: &str) -> impl Iterator<Item = String> {
    let fields = list.split_whitespace().filter_map(|field| field.split_once(':'));
    fields.map(|(name, kind)| plain(kind.trim_end_matches('?')).field(name, kind.ends_with('?')))
}

impl Schema {
    fn with(self, member: &str, json: impl std::fmt::Display) -> Self {
        Self(self.0, format!(r#"{},"{member}":{json}"#, self.1))
    }

    fn named(self, name: &str) -> Self {
        self.with("name", quote(name)).with("version", 1)
    }

    fn debezium(self, name: &str) -> Self {
        self.named(&format!("io.debezium.{name}"))
    }

    fn connect(self, name: &str) -> Self {
        self.named(&format!("org.apache.kafka.connect.data.{name}"))
    }

    fn parameter(self, name: &str, value: &str) -> Self {
        self.with("parameters", format!(r#"{{"{name}":{}}}"#, quote(value)))
    }

    fn json(&self, optional: bool) -> String {
        format!(r#"{{{},"optional":{optional}{}}}"#, self.0, self.1)
    }

    fn field(self, name: &str, optional: bool) -> String {
        self.with("field", quote(name)).json(optional)
    }
}

/// What goes around a key or a value: `{"schema":...,"payload":` and `}`, or nothing.
#[derive(Clone, Debug, Default)]
pub struct Wrapper(String);

impl Wrapper {
    fn new(schema: Schema) -> Self {
        Self(format!(r#"{{"schema":{},"payload":"#, schema.json(false)))
    }

    #[inline]
    pub fn around<T>(&self, out: &mut Vec<u8>, payload: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        out.extend_from_slice(self.0.as_bytes());
        let outcome = payload(out);
        if !self.0.is_empty() {
            out.push(b'}');
        }
        outcome
    }
}

/// The wrappers for one topic's records.
#[derive(Clone, Debug, Default)]
pub struct Wrappers {
    pub key: Wrapper,
    pub value: Wrapper,
}

impl Wrappers {
    fn new(key: Schema, value: Schema) -> Self {
        Self { key: Wrapper::new(key), value: Wrapper::new(value) }
    }

    /// Fails with the index of a column whose type is not fully known.
    pub fn of_table(topic: &str, table: &Table, options: &Debezium) -> Result<Self, usize> {
        let fields = table.columns.iter().enumerate().map(|(index, column)| {
            Ok(column_schema(&column.logical_type, options).ok_or(index)?.field(&column.name, column.nullable))
        });
        let fields = fields.collect::<Result<Vec<_>, usize>>()?;
        let key = structure(table.key.iter().map(|&index| fields[index].clone()));
        Ok(Self::new(key.with("name", quote(&format!("{topic}.Key"))), envelope(topic, fields)))
    }

    /// A truncation has no rows, so its schema needs no columns.
    pub fn of_truncation(topic: &str) -> Self {
        Self { key: Wrapper::default(), value: Wrapper::new(envelope(topic, Vec::new())) }
    }

    pub fn of_ddl() -> Self {
        let strings = || array(plain("string"));
        let column = plain_fields(
            "name:string jdbcType:int32 nativeType:int32? typeName:string typeExpression:string? charsetName:string?
             length:int32? scale:int32? position:int32 optional:boolean? autoIncremented:boolean? generated:boolean?
             comment:string? defaultValueExpression:string?",
        );
        let column = structure(column.chain([strings().field("enumValues", true)]));
        let table = structure([
            plain("string").field("defaultCharsetName", true),
            strings().field("primaryKeyColumnNames", true),
            array(column.debezium("connector.schema.Column")).field("columns", false),
            plain("string").field("comment", true),
        ]);
        let table = table.debezium("connector.schema.Table").field("table", true);
        let change =
            structure(plain_fields("type:string id:string").chain([table])).debezium("connector.schema.Change");
        let value = [source()]
            .into_iter()
            .chain(plain_fields("ts_ms:int64 databaseName:string? schemaName:string? ddl:string?"))
            .chain([array(change).field("tableChanges", false)]);
        Self::new(
            structure(plain_fields("databaseName:string")).debezium("connector.mysql.SchemaChangeKey"),
            structure(value).debezium("connector.mysql.SchemaChangeValue"),
        )
    }

    pub fn of_transactions() -> Self {
        let count = structure(plain_fields("data_collection:string event_count:int64")).named("event.collection");
        let value = plain_fields("status:string id:string event_count:int64?")
            .chain([array(count).field("data_collections", true)])
            .chain(plain_fields("ts_ms:int64"));
        Self::new(
            structure(plain_fields("id:string")).debezium("connector.common.TransactionMetadataKey"),
            structure(value).debezium("connector.common.TransactionMetadataValue"),
        )
    }
}

fn envelope(topic: &str, columns: Vec<String>) -> Schema {
    let row = structure(columns).with("name", quote(&format!("{topic}.Value")));
    let transaction = structure(plain_fields("id:string total_order:int64 data_collection_order:int64"));
    let transaction = transaction.named("event.block").field("transaction", true);
    let fields = [row.clone().field("before", true), row.field("after", true), source(), transaction];
    let fields = fields.into_iter().chain(plain_fields("op:string ts_ms:int64? ts_us:int64? ts_ns:int64?"));
    structure(fields).with("name", quote(&format!("{topic}.Envelope"))).with("version", 2)
}

fn source() -> String {
    let allowed = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";
    let snapshot = plain("string").debezium("data.Enum").parameter("allowed", allowed).with("default", quote("false"));
    let fields = plain_fields("version:string connector:string name:string ts_ms:int64")
        .chain([snapshot.field("snapshot", true)])
        .chain(plain_fields(
            "db:string sequence:string? ts_us:int64? ts_ns:int64? table:string? server_id:int64 gtid:string?
             file:string pos:int64 row:int32 thread:int64? query:string?",
        ));
    structure(fields).debezium("connector.mysql.Source").field("source", false)
}

fn decimal(scale: u8, precision: Option<u8>) -> Schema {
    let precision = precision.map(|digits| format!(r#","connect.decimal.precision":"{digits}""#)).unwrap_or_default();
    plain("bytes").connect("Decimal").with("parameters", format!(r#"{{"scale":"{scale}"{precision}}}"#))
}

/// `name` is `Time` or `Timestamp`.
fn temporal(name: &str, unit: Unit, precision: TimePrecision) -> Schema {
    match unit {
        Unit::Millis if precision == TimePrecision::Connect => {
            plain(if name == "Time" { "int32" } else { "int64" }).connect(name)
        }
        Unit::Millis => plain("int64").debezium(&format!("time.{name}")),
        Unit::Micros => plain("int64").debezium(&format!("time.Micro{name}")),
        Unit::Nanos => plain("int64").debezium(&format!("time.Nano{name}")),
        Unit::Text => plain("string").debezium(&format!("time.Iso{name}")),
    }
}

/// `None` if the type is not fully known.
fn column_schema(logical_type: &LogicalType, options: &Debezium) -> Option<Schema> {
    use LogicalType::*;
    let (modes, time) = (options.modes, options.time_precision);
    let members = |name, labels: &[String]| {
        let labels = labels.iter().map(|label| label.replace('\\', r"\\").replace(',', r"\,"));
        plain("string").debezium(name).parameter("allowed", &Vec::from_iter(labels).join(","))
    };
    let shape = |fields, name, doc| structure(plain_fields(fields)).debezium(name).with("doc", quote(doc));
    Some(match *logical_type {
        EitherInt { .. } | RawString => return None,
        UInt { bytes: 8 } if modes.bigint_unsigned == BigintUnsignedMode::Precise => decimal(0, None),
        UInt { bytes: 8 } if modes.bigint_unsigned == BigintUnsignedMode::String => plain("string"),
        Int { bytes: ..=2 } | UInt { bytes: 1 } => plain("int16"),
        Int { bytes: ..=4 } | UInt { bytes: ..=3 } => plain("int32"),
        Int { .. } | UInt { .. } => plain("int64"),
        Float { digits: None } => plain("float"),
        Float { .. } | Double => plain("double"),
        Decimal { precision, scale } => match modes.decimal {
            DecimalMode::Precise => decimal(scale, Some(precision)),
            DecimalMode::String => plain("string"),
            DecimalMode::Double => plain("double"),
        },
        Bit { bits: 1 } => plain("boolean"),
        Bit { bits } => plain("bytes").debezium("data.Bits").parameter("length", &bits.to_string()),
        Year => plain("int32").debezium("time.Year"),
        Date if time == TimePrecision::Connect => plain("int32").connect("Date"),
        Date if time == TimePrecision::Isostring => plain("string").debezium("time.IsoDate"),
        Date => plain("int32").debezium("time.Date"),
        Time { .. } => temporal("Time", time.of_time(), time),
        DateTime { fraction_digits } => temporal("Timestamp", time.of_date_time(fraction_digits), time),
        Timestamp { .. } => plain("string").debezium("time.ZonedTimestamp"),
        Binary if modes.binary == BinaryMode::Base64 => plain("bytes"),
        Binary | Text | Uuid | Inet4 | Inet6 | Null => plain("string"),
        Enum { ref labels } => members("data.Enum", labels.as_ref()?),
        Set { ref labels } => members("data.EnumSet", labels.as_ref()?),
        Json => plain("string").debezium("data.Json"),
        Point => shape("x:double y:double wkb:bytes? srid:int32?", "data.geometry.Point", "Geometry (POINT)"),
        Geometry => shape("wkb:bytes srid:int32?", "data.geometry.Geometry", "Geometry"),
        Vector { .. } => array(plain("float")).debezium("data.FloatVector"),
    })
}
