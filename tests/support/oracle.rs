//! What a server's own SELECT says the `json` format must print, in a form that can be compared exactly.

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use mysql::Conn;
use mysql::prelude::Queryable;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

const SHAPES: [&str; 9] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geometrycollection",
    "geomcollection",
];

/// A row's columns, in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Image(pub Vec<(String, Value)>);

impl Serialize for Image {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'de> Deserialize<'de> for Image {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Columns;
        impl<'de> Visitor<'de> for Columns {
            type Value = Image;
            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a row")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Image, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Image)
            }
        }
        deserializer.deserialize_map(Columns)
    }
}

/// One line of the `json` format.
#[derive(Debug, Deserialize)]
pub struct Change {
    pub op: String,
    pub before: Option<Image>,
    pub after: Option<Image>,
    pub source: Source,
}

#[derive(Debug, Deserialize)]
pub struct Source {
    pub table: Option<String>,
    pub file: String,
    pub pos: u64,
}

impl Change {
    pub fn parse_lines(output: &str) -> Vec<Self> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line:.500}"));
        output.lines().map(parse).collect()
    }
}

/// The width of each floating-point column, by table and column. Their spelling is free, but not their bits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Floats(BTreeMap<String, BTreeMap<String, u8>>);

impl Floats {
    fn row(&self, table: &str, image: &Image) -> Row {
        fn respelled(value: &Value, bits: Option<&u8>) -> Value {
            match (value, value.as_f64(), bits) {
                (Value::Array(numbers), _, _) => numbers.iter().map(|number| respelled(number, bits)).collect(),
                (_, Some(number), Some(32)) => json!(f64::from(number as f32)),
                (_, Some(number), Some(_)) => json!(number),
                _ => value.clone(),
            }
        }
        let bits = |name| self.0.get(table)?.get(name);
        let columns = image.0.iter().map(|(name, value)| (name.clone(), respelled(value, bits(name))));
        Row { table: table.to_owned(), image: Image(columns.collect()) }
    }

    /// The rows that the changes add and remove, on balance.
    pub fn net<'a>(&self, changes: impl IntoIterator<Item = &'a Change>) -> Rows {
        let mut sides = Vec::new();
        for change in changes {
            let expected = match change.op.as_str() {
                "r" | "c" => (false, true),
                "u" => (true, true),
                "d" => (true, false),
                _ => (false, false),
            };
            assert_eq!((change.before.is_some(), change.after.is_some()), expected, "{change:?}");
            for (side, count) in [(&change.before, -1), (&change.after, 1)] {
                sides.extend(side.iter().map(|image| (count, self.row(change.source.table.as_ref().unwrap(), image))));
            }
        }
        sides.into_iter().collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub table: String,
    pub image: Image,
}

/// Distinct rows, each with how many times it is there or, if negative, missing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rows(pub Vec<(i64, Row)>);

impl FromIterator<(i64, Row)> for Rows {
    fn from_iter<I: IntoIterator<Item = (i64, Row)>>(rows: I) -> Self {
        let mut distinct = BTreeMap::new();
        for (count, row) in rows {
            distinct.entry(serde_json::to_string(&row).unwrap()).or_insert((0, row)).0 += count;
        }
        Self(distinct.into_values().filter(|(count, _)| *count != 0).collect())
    }
}

impl Rows {
    pub fn minus(&self, other: &Self) -> Self {
        self.0.iter().cloned().chain(other.0.iter().map(|(count, row)| (-count, row.clone()))).collect()
    }

    /// Replaces each row by the one of `whole` that differs only in having some of the `optional` columns too.
    pub fn completed_from(self, whole: &Self, optional: &[(String, String)]) -> Self {
        let complete = |(count, row): (i64, Row)| {
            let is_absent = |name: &String| {
                optional.contains(&(row.table.clone(), name.clone())) && row.image.0.iter().all(|(own, _)| own != name)
            };
            let mut candidates = whole.0.iter().map(|(_, row)| row).filter(|other| other.table == row.table);
            let found =
                candidates.find(|other| other.image.0.iter().filter(|(name, _)| !is_absent(name)).eq(&row.image.0));
            (count, found.cloned().unwrap_or(row))
        };
        if optional.is_empty() { self } else { self.0.into_iter().map(complete).collect() }
    }

    /// Describes one way in which the printed rows differ from these.
    pub fn check(&self, printed: &Self) -> Result<(), String> {
        let (missing, extra): (Vec<_>, Vec<_>) = self.minus(printed).0.into_iter().partition(|(count, _)| *count > 0);
        let only_in = |one: &Row, other: &Row| {
            Image(one.image.0.iter().filter(|column| !other.image.0.contains(column)).cloned().collect())
        };
        let show = |image: &Image| serde_json::to_string(image).unwrap();
        let Some((_, first)) = missing.first().or(extra.first()) else { return Ok(()) };
        let nearest = extra.iter().map(|(_, row)| row).min_by_key(|row| only_in(first, row).0.len());
        let Some(nearest) = nearest.filter(|row| !only_in(first, row).0.is_empty()) else {
            let (missing, extra, row) = (missing.len(), extra.len(), show(&first.image));
            return Err(format!("{}: {missing} rows too few, {extra} too many, such as {row:.400}", first.table));
        };
        // A removed row that is printed wrongly leaves the printed one over, and the server's short.
        let is_expected = self.0.iter().any(|(_, row)| row.image == first.image);
        let (server, ours) = if is_expected { (first, nearest) } else { (nearest, first) };
        let (expected, printed) = (show(&only_in(server, ours)), show(&only_in(ours, server)));
        Err(format!("{}: the server has {expected:.600}, the output {printed:.600}", first.table))
    }
}

/// Every row of a database.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub floats: Floats,
    pub rows: Rows,
    /// The generated columns, each after its table.
    pub generated: Vec<(String, String)>,
}

impl Contents {
    /// Changes the session's time zone and SQL mode.
    pub fn read(connection: &mut Conn, database: &str) -> Self {
        connection.query_drop("SET time_zone = '+00:00', sql_mode = ''").unwrap();
        let (mut floats, mut rows, mut generated) = (Floats::default(), Vec::new(), Vec::new());
        let tables: Vec<(String, String)> =
            connection.query(format!("SHOW FULL TABLES FROM {}", quoted(database))).unwrap();
        for (table, _) in tables.into_iter().filter(|(_, kind)| kind == "BASE TABLE" || kind == "SYSTEM VERSIONED") {
            let source = format!("{}.{}", quoted(database), quoted(&table));
            let columns = connection.query_map(format!("SHOW COLUMNS FROM {source}"), Column::new).unwrap();
            for column in &columns {
                generated.extend(column.is_generated.then(|| (table.clone(), column.name.clone())));
                if let Some(bits) = column.float_bits() {
                    floats.0.entry(table.clone()).or_default().insert(column.name.clone(), bits);
                }
            }
            let select = columns.iter().map(Column::expression).collect::<Vec<_>>().join(", ");
            for row in connection.query::<mysql::Row, _>(format!("SELECT {select} FROM {source}")).unwrap() {
                let values = row.unwrap().into_iter().map(mysql::from_value::<Option<Vec<u8>>>);
                let image = columns.iter().zip(values).map(|(column, sent)| {
                    (column.name.clone(), sent.map_or(Value::Null, |sent| column.expected(&sent)))
                });
                rows.push((1, floats.row(&table, &Image(image.collect()))));
            }
        }
        Self { floats, rows: rows.into_iter().collect(), generated }
    }
}

struct Column {
    name: String,
    /// The type's first word.
    kind: String,
    is_generated: bool,
}

impl Column {
    fn new(shown: mysql::Row) -> Self {
        let kind = shown.get::<Vec<u8>, _>(1).unwrap().into_iter().take_while(u8::is_ascii_alphanumeric);
        let is_generated = shown.get::<String, _>(5).unwrap().contains(" GENERATED");
        Self { name: shown.get(0).unwrap(), kind: kind.map(char::from).collect(), is_generated }
    }

    fn float_bits(&self) -> Option<u8> {
        match self.kind.as_str() {
            "float" | "vector" => Some(32),
            "double" => Some(64),
            _ => None,
        }
    }

    fn expression(&self) -> String {
        match self.kind.as_str() {
            // A plain SELECT rounds FLOAT to six digits. Multiplying keeps the sign of a zero.
            "float" | "double" => format!("{} * 1e0", quoted(&self.name)),
            "vector" => format!("CAST({} AS BINARY)", quoted(&self.name)),
            _ => quoted(&self.name),
        }
    }

    fn expected(&self, sent: &[u8]) -> Value {
        let text = || str::from_utf8(sent).unwrap_or_else(|error| panic!("{}: {error}", self.name));
        match self.kind.as_str() {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year" => json!(text().parse::<i128>().unwrap()),
            "float" | "double" => json!(text().parse::<f64>().unwrap()),
            "decimal" => {
                let unfilled = text().trim_start_matches('0');
                json!(if unfilled.is_empty() || unfilled.starts_with('.') {
                    format!("0{unfilled}")
                } else {
                    unfilled.into()
                })
            }
            "bit" => json!(sent.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte))),
            "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => {
                json!(BASE64_STANDARD.encode(sent))
            }
            "vector" => sent.as_chunks().0.iter().map(|bytes| f64::from(f32::from_le_bytes(*bytes))).collect(),
            "timestamp" => json!(format!("{}Z", text())),
            kind if SHAPES.contains(&kind) => {
                let (srid, wkb) = sent.split_first_chunk().unwrap();
                json!({"srid": u32::from_le_bytes(*srid), "wkb": BASE64_STANDARD.encode(wkb)})
            }
            _ => json!(text()),
        }
    }
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
