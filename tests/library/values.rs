//! Conversions of what a server stored, from its log and from a snapshot, against what its SELECT gives.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use mysql::prelude::{FromValue, Queryable};
use rowtide::reader::OwnedRow;
use rowtide::source::{Files, Stream};
use rowtide::value::{ConvertError, FromJson, JsonNode, Logged, Value};
use rowtide::{Changes, ErrorKind};
use serde::Deserialize;
use serde_json::json;

use crate::catching_up;
use crate::support::{Server, Version, test_each_version};

/// Each column's name, type and value.
const COLUMNS: &[[&str; 3]] = &[
    ["id", "INT PRIMARY KEY", "1"],
    ["Small", "TINYINT", "-128"],
    ["huge", "BIGINT UNSIGNED", "18446744073709551615"],
    ["odd", "BIGINT", "9007199254740993"],
    ["flag", "BOOL", "TRUE"],
    ["single", "FLOAT", "0.25"],
    ["tenth", "DOUBLE", "0.1"],
    ["price", "DECIMAL(10, 2)", "-12.50"],
    ["whole", "DECIMAL(65, 30)", "12345678900"],
    ["long_number", "DECIMAL(40, 30)", "1.000000000000000000000000000001"],
    ["day", "DATE", "'2024-02-29'"],
    ["zero_day", "DATE", "0"],
    ["no_such_day", "DATETIME", "'2023-02-30 10:00:00'"],
    ["moment", "DATETIME(6)", "'9999-12-31 23:59:59.999999'"],
    ["instant", "TIMESTAMP(3) NULL", "'2025-01-01 01:02:03.456'"],
    ["zero_instant", "TIMESTAMP NULL", "0"],
    ["clock", "TIME(1)", "'23:59:59.5'"],
    ["debt", "TIME", "'-838:59:59'"],
    ["latin", "VARCHAR(20) CHARSET latin1", "'café?'"],
    ["wide", "VARCHAR(20) CHARSET utf16", "'㼿?🦀'"],
    ["unmapped", "VARCHAR(20) CHARSET cp1250", "0x3F81"],
    ["padded", "BINARY(16)", "0x5F0C1A2B3D4E11EF9A6B0242AC11"],
    ["address", "VARCHAR(40)", "'2001:db8::1'"],
    ["size", "ENUM('small', 'large')", "'large'"],
    ["tags", "SET('a', 'b', 'c')", "'a,c'"],
    ["nothing", "INT", "NULL"],
    ["doc", "JSON", r#"JSON_OBJECT('tags', JSON_ARRAY('é\n', 7), 'price', 0.10, 'kind', 'large', 'none', NULL)"#],
    ["fine", "JSON", "JSON_ARRAY(1.000000000000000000000000000001, 9007199254740993, DATE '2024-02-29')"],
];

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Size {
    Small,
    Large,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Doc {
    tags: (String, u8),
    price: f32,
    kind: Size,
    none: Option<bool>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Typed<'a> {
    small: i8,
    huge: u64,
    flag: bool,
    single: f64,
    price: String,
    whole: u64,
    moment: jiff::civil::DateTime,
    instant: SystemTime,
    clock: Duration,
    latin: String,
    padded: Vec<u8>,
    address: IpAddr,
    size: Size,
    #[serde(borrow)]
    tags: Vec<&'a str>,
    nothing: Logged<Option<i32>>,
    doc: Doc,
    not_a_column: Option<i32>,
}

/// Deserialises one column, as a field of a struct would be.
fn field<'a, T: Deserialize<'a>>(row: &'a OwnedRow, column: &str) -> Result<T, ConvertError> {
    T::deserialize(*row.get(column).unwrap())
}

fn select<T: FromValue>(server: &Server, what: &str) -> T {
    let mut connection = server.connect();
    connection.query_drop("SET time_zone = '+00:00'").unwrap();
    connection.query_first(format!("SELECT {what} FROM d.t")).unwrap().unwrap()
}

fn logged_rows(server: &Server) -> impl Iterator<Item = OwnedRow> {
    Changes::new(Files::open(server.binlogs()).unwrap()).into_iter().filter_map(|change| change.unwrap().after)
}

fn values_convert_exactly_or_not_at_all(version: Version) {
    let server = Server::start(version, &[]);
    let definitions: Vec<_> = COLUMNS.iter().map(|[name, kind, _]| format!("{name} {kind}")).collect();
    let values: Vec<_> = COLUMNS.iter().map(|[.., value]| *value).collect();
    server.execute(&format!(
        "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'; CREATE DATABASE d CHARSET utf8mb4;
         CREATE TABLE d.t ({}); INSERT INTO d.t VALUES ({})",
        definitions.join(", "),
        values.join(", ")
    ));
    let snapshot = Changes::new(Stream::open(catching_up(&server.url()), None).unwrap());
    let read = snapshot.into_iter().find_map(|change| change.unwrap().after).unwrap();
    let logged = logged_rows(&server).last().unwrap();
    for row in [&logged, &read] {
        check_text(&server, row);
        check_numbers(&server, row);
        check_struct(&server, row);
        check_documents(&server, row);
        check_jiff(&server, row);
        #[cfg(all(feature = "chrono", feature = "rust_decimal", feature = "uuid"))]
        check_other_crates(&server, row);
    }
    if !version.is_mariadb() {
        let JsonNode::Array(items) = logged.try_get("fine").unwrap() else { panic!("not an array") };
        assert!(matches!(items[2], JsonNode::Temporal(day) if day.to_string() == select::<String>(&server, "day")));
        assert_eq!(field::<serde_json::Value>(&logged, "doc").unwrap()["price"], 0.1);
    }

    server.execute("SET binlog_row_image = MINIMAL; UPDATE d.t SET flag = NULL");
    check_absent(&logged_rows(&server).last().unwrap());
}
test_each_version!(values_convert_exactly_or_not_at_all: mysql_5_7 MySql57, mysql_8_4 MySql84, mariadb MariaDb);

fn check_text(server: &Server, row: &OwnedRow) {
    for &[name, kind, _] in COLUMNS {
        let printed = match kind {
            "BINARY(16)" => select(server, &format!("CONCAT('0x', HEX({name}))")),
            _ if kind.starts_with("TIMESTAMP") => select(server, &format!("CONCAT({name}, 'Z')")),
            _ => select::<Option<String>>(server, name).unwrap_or("NULL".into()),
        };
        assert_eq!(row.get(name).unwrap().to_string(), printed);
        let has_no_exact_text = ["single", "tenth", "unmapped", "padded", "nothing"].contains(&name);
        assert_eq!(row.try_get::<String>(name).ok(), (!has_no_exact_text).then_some(printed), "{name}");
    }
    assert_eq!(row.try_get("unmapped"), Ok(select::<Vec<u8>>(server, "BINARY unmapped")));
}

fn check_numbers(server: &Server, row: &OwnedRow) {
    assert_eq!(row.try_get("small"), Ok(select::<i64>(server, "small")));
    assert_eq!(row.try_get("huge"), Ok(i128::from(select::<u64>(server, "huge"))));
    assert_eq!(row.try_get("tenth"), Ok(Some(select::<f64>(server, "tenth"))));
    assert_eq!(row.try_get("small"), Ok(select::<f32>(server, "small")));
    assert_eq!(row.try_get("nothing"), Ok(None::<u8>));
    macro_rules! refused {
        ($($column:ident as $target:ty),+) => {$(
            let error = row.try_get::<$target>(stringify!($column)).unwrap_err();
            assert_eq!((error.table(), error.column()), (Some("d.t"), Some(stringify!($column))));
            assert_eq!(rowtide::Error::from(error).kind(), ErrorKind::Usage);
            assert!(field::<$target>(row, stringify!($column)).is_err(), stringify!($column));
        )+};
    }
    refused!(small as u64, small as bool, huge as i64, huge as f64, odd as f64, tenth as f32, tenth as i32);
    refused!(price as i32, price as f64, long_number as u8, nothing as i32, debt as Duration);
    refused!(zero_instant as SystemTime, zero_instant as Option<SystemTime>, latin as IpAddr);
    refused!(zero_day as jiff::civil::Date, no_such_day as jiff::civil::DateTime, moment as jiff::Timestamp);
    refused!(zero_instant as jiff::Timestamp, debt as jiff::civil::Time);
    assert!(row.try_get::<Option<i32>>("not_a_column").is_err());
}

fn instant(server: &Server) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(select(server, "CAST(UNIX_TIMESTAMP(instant) * 1000 AS UNSIGNED)"))
}

fn check_struct(server: &Server, row: &OwnedRow) {
    let tags: String = select(server, "tags");
    let expected = Typed {
        small: select(server, "small"),
        huge: select(server, "huge"),
        flag: select(server, "flag"),
        single: select(server, "single"),
        price: select(server, "price"),
        whole: select(server, "CAST(whole AS UNSIGNED)"),
        moment: select::<String>(server, "moment").parse().unwrap(),
        instant: instant(server),
        clock: select(server, "clock"),
        latin: select(server, "latin"),
        padded: select(server, "padded"),
        address: select::<String>(server, "address").parse().unwrap(),
        size: Size::Large,
        tags: tags.split(',').collect(),
        nothing: Logged::Present(None),
        doc: serde_json::from_str(&select::<String>(server, "doc")).unwrap(),
        not_a_column: None,
    };
    assert_eq!(field::<[u8; 16]>(row, "padded").unwrap()[..], expected.padded);
    assert_eq!(row.deserialize(), Ok(expected));

    #[derive(Debug, Deserialize)]
    struct Narrow {
        #[serde(rename = "HUGE")]
        _huge: u32,
    }
    let error = row.deserialize::<Narrow>().unwrap_err();
    assert_eq!(error.to_string(), "column `huge` of d.t: u32 cannot hold this value exactly (an integer)");
    assert!(row.deserialize::<(u32, i8)>().unwrap_err().to_string().starts_with("a row of d.t: "));
}

fn check_documents(server: &Server, row: &OwnedRow) {
    let printed: serde_json::Value = serde_json::from_str(&select::<String>(server, "doc")).unwrap();
    assert_eq!(field(row, "doc"), Ok(FromJson(printed)));
    let root: JsonNode<'_> = row.try_get("doc").unwrap();
    assert_eq!(root.get("tags").and_then(|tags| tags.at(1)), Some(&JsonNode::Int(7)));

    let (digits, odd): (String, u64) = (select(server, "long_number"), select(server, "odd"));
    assert_eq!(field(row, "fine"), Ok(FromJson(json!([digits, odd, select::<String>(server, "day")]))));
    assert!(field::<(f64, u64, String)>(row, "fine").is_err());
    assert!(field::<(String, f64, String)>(row, "fine").is_err());
}

fn check_jiff(server: &Server, row: &OwnedRow) {
    use jiff::civil::{Date, DateTime, Time};
    assert_eq!(row.try_get("day"), Ok(select::<String>(server, "day").parse::<Date>().unwrap()));
    assert_eq!(row.try_get("moment"), Ok(select::<String>(server, "moment").parse::<DateTime>().unwrap()));
    assert_eq!(row.try_get("clock"), Ok(select::<String>(server, "clock").parse::<Time>().unwrap()));
    assert_eq!(row.try_get("debt"), Ok(jiff::SignedDuration::from_secs(select(server, "TIME_TO_SEC(debt)"))));
    assert_eq!(row.try_get("instant"), Ok(jiff::Timestamp::try_from(instant(server)).unwrap()));
    assert_eq!(field(row, "instant"), row.try_get::<jiff::Timestamp>("instant"));
    assert_eq!(field(row, "day"), row.try_get::<Option<Date>>("day"));
}

#[cfg(all(feature = "chrono", feature = "rust_decimal", feature = "uuid"))]
fn check_other_crates(server: &Server, row: &OwnedRow) {
    use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
    use rust_decimal::Decimal;
    let text = |what| select::<String>(server, what);
    assert_eq!(row.try_get("day"), Ok(text("day").parse::<NaiveDate>().unwrap()));
    assert_eq!(row.try_get("clock"), Ok(text("clock").parse::<NaiveTime>().unwrap()));
    assert_eq!(row.try_get::<NaiveDateTime>("moment").unwrap().to_string(), text("moment"));
    assert_eq!(row.try_get::<DateTime<Utc>>("instant").unwrap().naive_utc().to_string(), text("instant"));
    assert_eq!(row.try_get("debt"), Ok(TimeDelta::seconds(select(server, "TIME_TO_SEC(debt)"))));
    assert!(row.try_get::<NaiveDate>("zero_day").is_err() && row.try_get::<NaiveDateTime>("no_such_day").is_err());
    assert!(row.try_get::<NaiveTime>("debt").is_err() && row.try_get::<DateTime<Utc>>("zero_instant").is_err());

    assert_eq!(row.try_get::<Decimal>("price").unwrap().to_string(), text("price"));
    assert_eq!(row.try_get("whole"), Ok(Decimal::from(select::<u64>(server, "CAST(whole AS UNSIGNED)"))));
    assert!(row.try_get::<Decimal>("long_number").is_err());
    assert_eq!(row.try_get("padded"), Ok(text("HEX(padded)").parse::<uuid::Uuid>().unwrap()));
}

/// `row` has only `flag`, which is NULL.
fn check_absent(row: &OwnedRow) {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Pair<T> {
        flag: T,
        nothing: T,
    }
    assert_eq!(row.deserialize::<Pair<Option<u8>>>().unwrap_err().column(), Some("nothing"));
    assert_eq!(row.deserialize(), Ok(Pair { flag: Logged::Present(None::<u8>), nothing: Logged::Absent }));
    assert!(row.deserialize::<BTreeMap<String, serde_json::Value>>().is_err());
    assert!(row.try_get::<Option<u8>>("nothing").is_err());
    assert_eq!(serde_json::to_value(row).unwrap(), json!({"flag": null}));
}

#[test]
fn what_the_schema_would_tell_is_not_guessed() {
    let either = Value::EitherInt { signed: -1, unsigned: 255 };
    assert!(i64::try_from(either).is_err() && u64::try_from(either).is_err() && String::try_from(either).is_err());
    assert!(i64::deserialize(either).is_err() && serde_json::Value::deserialize(either).is_err());

    #[derive(Debug, Deserialize)]
    struct Named {
        #[serde(rename = "id")]
        _id: Option<u32>,
    }
    let mut changes = Changes::new(Files::open(["testdata/no-ddl.binlog"]).unwrap()).into_iter();
    let nameless = changes.find_map(|change| change.unwrap().after).unwrap();
    assert!(nameless.deserialize::<Named>().is_err());
}

#[test]
fn addresses_and_vectors_convert() {
    let rows = |log| Changes::new(Files::open([log]).unwrap()).into_iter().filter_map(|change| change.unwrap().after);
    let mut seen = [0; 2];
    for row in rows("testdata/mariadb-types.binlog").chain(rows("testdata/vectors.binlog")) {
        for value in row.as_row().values {
            if let Value::Inet4(_) | Value::Inet6(_) = value {
                assert_eq!(IpAddr::try_from(value), Ok(value.to_string().parse().unwrap()));
                seen[0] += 1;
            } else if let Value::Vector(vector) = value {
                assert_eq!(Vec::<f32>::try_from(value), Ok(vector.iter().collect()));
                assert_eq!(Vec::<f32>::deserialize(*value), value.try_into());
                seen[1] += 1;
            }
        }
    }
    assert!(!seen.contains(&0), "{seen:?}");
}
