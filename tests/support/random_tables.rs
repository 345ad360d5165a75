//! Seeded random tables and changes to them, with awkward names and values, and a way to compare their contents.

use std::collections::BTreeMap;

use fastrand::Rng;
use mysql::prelude::Queryable;
use mysql::{Conn, Row};

use super::{Server, Version};

/// The session in which the generated statements run. It lets in every value that a server can store.
pub const SESSION: &str = "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', time_zone = '-07:30'";

const NAMES: [&str; 12] =
    ["a", "select", "b`c", "d'e", "f\"g", "h\\", "i; -- j", "/* k", "表", "l 表`;m", "n\no", "p.q?%"];

#[rustfmt::skip]
const TEXTS: [&str; 22] = [
    "", " ", "a", "A", "a ", "á", "it's", "\\", "\\'; DROP TABLE t; -- ", "\"", "a\r\nb", "\0", "\x1a\x1b[0m", "\\q\\g",
    "\ndelimiter x\n", "/* c", "河表", "表'", "😀", "\u{85}€", "Жук", "?~%_",
];

/// Bytes that are codes in many charsets: some with no Unicode equivalent, some that share one, some with ASCII tails.
const CODES: [&str; 9] = ["81", "815C", "8790", "ED40", "FA5C", "A1A1", "AAA1", "98", "005C0027"];
const CHARSETS: [&str; 12] =
    ["utf8mb4", "utf8", "latin1", "ascii", "cp1251", "gbk", "sjis", "cp932", "big5", "utf16", "ucs2", "swe7"];

#[derive(Clone, Debug)]
pub struct RandomColumn {
    /// In backticks.
    pub name: String,
    pub declaration: String,
    /// Expressions for its values.
    values: Vec<String>,
    may_be_key: bool,
}

#[derive(Clone, Debug)]
pub struct RandomTable {
    /// With its database, in backticks.
    pub name: String,
    /// The columns that can be written.
    pub columns: Vec<RandomColumn>,
    pub create: String,
}

pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.usize(..items.len())]
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02X}")).collect()
}

fn texts() -> impl Iterator<Item = String> {
    TEXTS.iter().map(|text| format!("_utf8mb4 X'{}'", hex(text.as_bytes())))
}

fn doubles(rng: &mut Rng) -> Vec<String> {
    let extremes = [-0.0, 0.0, 0.1, 2.0, 5e-324, f64::MAX, 1e22, f32::MAX.into(), 7.038531e-26_f32.into()];
    let mut random = || [f64::from_bits(rng.u64(..)), f32::from_bits(rng.u32(..)).into(), rng.f64() * 1e3];
    let all = extremes.into_iter().chain((0..5).flat_map(|_| random()));
    all.filter(|number| number.is_finite()).map(|number| format!("{number:e}")).collect()
}

fn documents(rng: &mut Rng) -> Vec<String> {
    let mut members = list(
        "NULL|TRUE|1|1.50|-5|4294967296|CAST(7 AS UNSIGNED)|18446744073709551615|DATE'2020-02-29'|TIME'-01:02:03'|\
         TIMESTAMP'2020-01-01 01:02:03.5'|_binary X'00FF'|JSON_OBJECT()",
    );
    members.extend(texts().chain(doubles(rng)));
    let mut nested = || {
        let [a, b, c] = [(); 3].map(|()| pick(rng, &members));
        [
            format!("JSON_OBJECT('k''', {a}, 'l', JSON_ARRAY({b}, {c}))"),
            format!("JSON_EXTRACT(JSON_ARRAY({a}), '$[0]')"),
        ]
    };
    (0..10).flat_map(|_| nested()).chain(list(r#"'null'|'1'|'1.0'|'"a"'|'"A"'|'{"a": [1, "b"]}'"#)).collect()
}

fn list(values: &str) -> Vec<String> {
    values.split('|').map(String::from).collect()
}

/// Every type that `version` has, each with its values and whether it can be a key.
fn types(rng: &mut Rng, version: Version) -> Vec<(String, Vec<String>, bool)> {
    let stamps = "0|'1970-01-01 00:00:01'|'2038-01-18 19:44:07.999'|'2021-03-14 02:30:00.000001'";
    let members = Vec::from_iter((0..64).map(|member| format!("'{member}é'"))).join(",");
    let mut fixed = vec![
        ("TINYINT", "-128|0|1|127"),
        ("MEDIUMINT UNSIGNED", "0|1|8388608|16777215"),
        ("BIGINT", "-9223372036854775808|0|9223372036854775806|9223372036854775807"),
        ("BIGINT UNSIGNED", "0|18446744073709551614|18446744073709551615"),
        ("DECIMAL(65,30)", "0|-1e-30|1e-30|99999999999999999999999999999999999.000000000000000000000000000001"),
        ("DECIMAL(9,2)", "0|-0.01|1234567.89"),
        ("FLOAT(7,2)", "0|1.1|-99999.99|0.07"),
        ("DOUBLE(12,4)", "0|1.1|-12345678.9999|0.0007"),
        ("BIT(64)", "0|1|39|18446744073709551614|18446744073709551615"),
        ("BIT(3)", "0|5|7"),
        ("YEAR", "0|1901|2000|2155"),
        ("DATE", "0|'2020-00-00'|'2021-02-31'|'0001-01-01'|'9999-12-31'"),
        ("TIME(3)", "0|'-838:59:59'|'-00:00:00.001'|'25:00:00.5'"),
        ("DATETIME(6)", "0|'2021-02-31 01:02:03'|'2020-01-00'|'9999-12-31 23:59:59.999999'"),
        ("TIMESTAMP(6)", stamps),
        ("ENUM('new','it''s','2','1')", "0|1|2|3|4"),
        ("ENUM('','é','a\\\\b')", "0|1|2|3"),
        ("SET('a','b c','4')", "0|1|4|7"),
        ("BINARY(4)", "''|X'00'|X'5C27'|'a '|X'FFFFFFFF'"),
        ("VARBINARY(9)", "''|X'00'|X'0000'|'a'|'a '|'A'|X'0D0A'"),
    ];
    let set = format!("SET({members}) CHARSET utf8mb4");
    fixed.push((&set, "0|2|9223372036854775808|18446744073709551614|18446744073709551615"));
    if version.is_mariadb() {
        fixed.push(("UUID", "'123e4567-e89b-12d3-a456-426655440000'|'00000000-0000-0000-0000-000000000000'"));
        fixed.push(("INET6", "'::'|'::ffff:1.2.3.4'|'2001:db8::'"));
        fixed.push(("INET4", "'0.0.0.0'|'10.0.0.0'"));
    }
    let mut all: Vec<_> = fixed.into_iter().map(|(name, values)| (name.to_owned(), list(values), true)).collect();
    all.extend(["FLOAT", "DOUBLE"].map(|name| (name.into(), doubles(rng), true)));
    for charset in CHARSETS {
        let mut values: Vec<_> = texts().collect();
        values.extend(CODES.map(|code| format!("X'{code}'")));
        let name = *pick(rng, &["CHAR(30)", "VARCHAR(30)", "TEXT"]);
        all.push((format!("{name} CHARSET {charset}"), values, name != "TEXT"));
    }
    let long = list(r"REPEAT('a\\\n''b', 500)|REPEAT('é', 9000)|''|REPEAT('a\n', 31)|REPEAT('a\n', 33)");
    all.push(("MEDIUMTEXT CHARSET utf8mb4".into(), long.clone(), false));
    all.push(("BLOB".into(), long, false));
    let shapes = "POINT(1, 2)|ST_GeomFromText('POINT(10 20)', 4326)|ST_GeomFromText('LINESTRING(0 1, 2 3.5)', 3857)";
    all.push(("GEOMETRY".into(), list(shapes), false));
    let documents = if version.is_mariadb() { list(r#"'{"a":1}'|'{"a": 1}'|'"\\n"'"#) } else { documents(rng) };
    all.push(("JSON".into(), documents, false));
    if version == Version::MySql96 {
        all.push(("VECTOR(3)".into(), list("TO_VECTOR('[1,2,3]')|TO_VECTOR('[-0.1]')"), false));
    }
    all
}

impl RandomTable {
    /// Tables that between them have every type twice, with and without keys, generated columns and ON UPDATE.
    pub fn set(rng: &mut Rng, version: Version, database: &str) -> Vec<Self> {
        let mut types = [types(rng, version), types(rng, version)].concat();
        rng.shuffle(&mut types);
        let mut tables = Vec::new();
        while !types.is_empty() {
            let (mut names, width) = (NAMES, rng.usize(1..8).min(types.len()));
            rng.shuffle(&mut names);
            let columns = types.drain(..width).zip(names).map(|((declaration, values, may_be_key), name)| {
                RandomColumn { name: quoted(name), declaration, values, may_be_key }
            });
            let name = format!("{}.{}", quoted(database), quoted(&format!("{}{}", tables.len(), pick(rng, &NAMES))));
            tables.push(Self::new(rng, name, columns.collect()));
        }
        tables
    }

    fn new(rng: &mut Rng, name: String, mut columns: Vec<RandomColumn>) -> Self {
        let (shape, mut key) = (rng.u8(..4), Vec::new());
        for column in &mut columns {
            if shape < 2 && column.may_be_key && key.len() < 2 {
                column.declaration += " NOT NULL";
                key.push(column.name.clone());
            } else {
                column.declaration += " NULL";
                column.values.push("NULL".into());
            }
            // Without a default, an old server gives the first TIMESTAMP an ON UPDATE clause.
            if column.declaration.starts_with("TIMESTAMP") {
                column.declaration += " DEFAULT 0";
            }
        }
        if shape == 2 {
            let (declaration, values) = ("INT AUTO_INCREMENT PRIMARY KEY".into(), list("0|-1|NULL|NULL|NULL|NULL"));
            columns.push(RandomColumn { name: "id".into(), declaration, values, may_be_key: true });
        }
        let mut parts: Vec<_> =
            columns.iter().map(|column| format!("{} {}", column.name, column.declaration)).collect();
        if rng.bool() {
            let kind = pick(rng, &["TIMESTAMP(6) NULL", "DATETIME(6)"]);
            parts.push(format!("touched {kind} DEFAULT NOW(6) ON UPDATE NOW(6)"));
        }
        if rng.bool() && !columns[0].declaration.starts_with("CHAR") {
            parts.push(format!("derived INT AS ({} IS NULL) {}", columns[0].name, pick(rng, &["VIRTUAL", "STORED"])));
        }
        if !key.is_empty() {
            parts.push(format!("{} ({})", if shape == 0 { "PRIMARY KEY" } else { "UNIQUE" }, key.join(", ")));
        }
        Self { create: format!("CREATE TABLE {name} ({})", parts.join(", ")), name, columns }
    }

    /// An INSERT, which may add the same row twice.
    pub fn insert(&self, rng: &mut Rng) -> String {
        let names = Vec::from_iter(self.columns.iter().map(|column| &*column.name)).join(", ");
        let row = Vec::from_iter(self.columns.iter().map(|column| &**pick(rng, &column.values))).join(", ");
        let rows = vec![format!("({row})"); rng.usize(1..3)].join(", ");
        format!("INSERT IGNORE INTO {} ({names}) VALUES {rows}", self.name)
    }

    /// An INSERT, UPDATE or DELETE of a few rows.
    pub fn change(&self, rng: &mut Rng) -> String {
        let rows = format!("ORDER BY RAND({}) LIMIT {}", rng.u16(..), rng.u8(1..3));
        match rng.u8(..5) {
            0 | 1 => self.insert(rng),
            2 => format!("DELETE FROM {} {rows}", self.name),
            _ => {
                let settable = Vec::from_iter(self.columns.iter().filter(|column| column.name != "id"));
                let assignments = [(); 2].map(|()| {
                    let column = pick(rng, &settable);
                    format!("{} = {}", column.name, pick(rng, &column.values))
                });
                format!("UPDATE IGNORE {} SET {} {rows}", self.name, assignments[..rng.usize(1..3)].join(", "))
            }
        }
    }
}

/// The rows of each table of `database`, sorted, in a spelling that tells all stored values apart.
pub fn contents(server: &Server, database: &str) -> BTreeMap<String, Vec<String>> {
    let mut connection = server.connect();
    connection.query_drop("SET time_zone = '+00:00'").unwrap();
    let listing = "SELECT TABLE_NAME, COLUMN_NAME, DATA_TYPE FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? \
                   ORDER BY ORDINAL_POSITION";
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for (table, column, kind) in connection.exec::<(String, String, String), _, _>(listing, (database,)).unwrap() {
        let column = quoted(&column);
        tables.entry(table).or_default().push(match &*kind {
            "float" | "double" => format!("CONCAT({column} * 1e0, ' ', ATAN2({column}, -1) < 0)"),
            "enum" | "set" | "bit" => format!("CAST({column} AS UNSIGNED)"),
            "json" => {
                let kind = |path| format!("JSON_TYPE(JSON_EXTRACT({column}, '{path}'))");
                let kinds = ["$", "$.\"k''\"", "$.l[0]", "$.l[1]"].map(kind).join(", ");
                format!("CONCAT_WS(' ', {column}, {kinds})")
            }
            _ => format!("CAST({column} AS BINARY)"),
        });
    }
    let read = |(table, columns): (String, Vec<String>)| {
        let select = format!("SELECT {} FROM {}.{}", columns.join(", "), quoted(database), quoted(&table));
        (table, sorted_rows(&mut connection, &select))
    };
    tables.into_iter().map(read).collect()
}

fn sorted_rows(connection: &mut Conn, select: &str) -> Vec<String> {
    let cell = |value| match value {
        mysql::Value::Bytes(bytes) => format!("'{}'", bytes.escape_ascii()),
        other => format!("{other:?}"),
    };
    let row = |row: Row| Vec::from_iter(row.unwrap().into_iter().map(cell)).join(", ");
    let mut rows = connection.query_map(select, row).unwrap();
    rows.sort();
    rows
}
