//! Seeded properties of the value codecs. A real server stores the random values and says what they are.

#![cfg(feature = "driver")]

use std::collections::BTreeMap;

use mysql::prelude::Queryable;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rowtide::Changes;
use rowtide::binlog::{Event, Events, RowImages, RowPlan};
use rowtide::source::Files;
use rowtide::value::{Timestamp, Value};

use crate::support::{Server, Version, test_each_version};

fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// A column's type, and some literals for it.
type Column = (String, Vec<String>);

fn column(kind: String, literal: impl Strategy<Value = String>) -> impl Strategy<Value = Column> {
    prop::collection::vec(literal, 24).prop_map(move |literals| (kind.clone(), literals))
}

fn pattern(pattern: String) -> impl Strategy<Value = String> {
    prop::string::string_regex(&pattern).unwrap()
}

fn scalar_columns() -> impl Strategy<Value = Column> {
    let decimal = (1..=65u8, 0..=30u8).prop_flat_map(|(precision, scale)| {
        let (scale, digit) = (scale.min(precision), "(0|0|9|[0-9])");
        let literal = format!("-?0{digit}{{0,{}}}\\.{digit}{{{scale}}}", precision - scale);
        column(format!("DECIMAL({precision},{scale})"), pattern(literal))
    });
    let temporal = (0..3usize, 0..=6u8).prop_flat_map(|(kind, digits)| {
        let clock = format!(":[0-5][0-9]:[0-5][0-9]\\.[0-9]{{{digits}}}'");
        let (name, start) = [
            ("TIME", "'-?([0-7][0-9])?[0-9]"),
            ("DATETIME", "'[1-9][0-9]{3}-(0[0-9]|1[0-2])-[0-2][0-8] [01][0-9]"),
            ("TIMESTAMP", "'(19[89]|20[0-2])[0-9]-(0[1-9]|1[0-2])-[0-2][1-8] 2[0-3]"),
        ][kind];
        column(format!("{name}({digits}) NULL"), pattern(format!("{start}{clock}")))
    });
    let integer = (0..5usize, any::<bool>()).prop_flat_map(|(size, unsigned)| {
        let name = ["TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT"][size];
        let number = (any::<i64>(), 0..64u32).prop_map(|(bits, shift)| ((i128::from(bits) * 2) >> shift).to_string());
        column(format!("{name}{}", if unsigned { " UNSIGNED" } else { "" }), number)
    });
    prop_oneof![decimal, temporal, integer]
}

fn json_columns() -> impl Strategy<Value = Column> {
    use serde_json::Value::{Array, Null, Object};
    let text = "[ -~\n\t\u{1}é🦀]{0,80}";
    let leaf = prop_oneof![
        Just(Null),
        any::<bool>().prop_map(Into::into),
        (any::<i64>(), 0..64u32).prop_map(|(bits, shift)| (bits >> shift).into()),
        (-1.0..1.0f64, -20..22i32).prop_map(|(number, exponent)| (number * 10f64.powi(exponent)).into()),
        text.prop_map(Into::into),
    ];
    let document = leaf.prop_recursive(4, 24, 5, move |inner| {
        let object =
            prop::collection::btree_map(text, inner.clone(), 0..5).prop_map(|map| Object(map.into_iter().collect()));
        prop_oneof![prop::collection::vec(inner, 0..5).prop_map(Array), object]
    });
    column("JSON".into(), document.prop_map(|document| format!("'{}'", document.to_string().replace('\'', "''"))))
}

fn spelled(value: &Value<'_>) -> String {
    match value {
        Value::Int(number) => number.to_string(),
        Value::UInt(number) => number.to_string(),
        Value::Decimal(number) => {
            let text = number.to_string();
            let (bytes, start) = number.unscaled_bytes();
            let modulus = |digits: &mut dyn Iterator<Item = i128>, base: i128| {
                digits.fold(0, |sum: i128, digit| (sum * base + digit) % 1_000_003)
            };
            let sign = if number.is_negative() { -1 } else { 1 };
            let from_text = modulus(&mut text.chars().filter_map(|c| Some(sign * i128::from(c.to_digit(10)?))), 10);
            let mut signed_bytes =
                [(bytes[start] as i8).into()].into_iter().chain(bytes[start + 1..].iter().map(|&byte| byte.into()));
            assert_eq!((modulus(&mut signed_bytes, 256) - from_text) % 1_000_003, 0, "{text}");
            assert_eq!(number.unscaled(), text.replace('.', "").parse().ok());
            assert_eq!(Ok(number.to_f64()), text.parse());
            text
        }
        Value::Time(time) => time.to_string(),
        Value::DateTime(time) => time.to_string(),
        Value::Timestamp(time) => time.to_utc().to_string(),
        Value::Text(text) => text.to_string(),
        Value::Json(document) => {
            let (text, mut quoted) = (document.to_text().unwrap(), Vec::new());
            document.write_quoted_to(&mut quoted).unwrap();
            assert_eq!(serde_json::from_slice::<String>(&quoted).unwrap(), text);
            text
        }
        other => panic!("{other:?}"),
    }
}

fn random_values_read_as_select_prints_them(version: Version) {
    let server = Server::start(version, &["--character-set-server=utf8mb4"]);
    let mut connection = server.connect();
    let mut run = |sql: String| connection.query::<String, _>(&sql).unwrap_or_else(|error| panic!("{error}: {sql}"));
    // Without strict mode, a number out of range becomes the type's limit.
    run("SET sql_mode = 'NO_BACKSLASH_ESCAPES', time_zone = '+00:00'".into());
    run("CREATE DATABASE t".into());
    let (mut runner, mut expected) = (TestRunner::new(config(1)), BTreeMap::new());
    let columns = prop_oneof![6 => scalar_columns(), 1 => json_columns()];
    for table in (0..100).map(|number| format!("t{number}")) {
        let (kind, literals) = columns.new_tree(&mut runner).unwrap().current();
        run(format!("CREATE TABLE t.{table} (v {kind}) ENGINE = MyISAM"));
        run(format!("INSERT INTO t.{table} VALUES ({})", literals.join("), (")));
        expected.insert(table.clone(), (kind, run(format!("SELECT v FROM t.{table}")).into_iter()));
    }
    let mut changes = Changes::new(Files::open(server.binlogs().last()).unwrap());
    while let Some(change) = changes.next().unwrap() {
        if let Some(row) = change.after() {
            let (kind, values) = expected.get_mut(&row.table.name).unwrap();
            assert_eq!(Some(spelled(&row.values[0])), values.next(), "{kind}");
        }
    }
    assert!(expected.values().all(|(_, values)| values.len() == 0));
}
test_each_version!(random_values_read_as_select_prints_them);

proptest! {
    #![proptest_config(config(2000))]

    #[test]
    fn timestamps_agree_with_a_calendar_library(seconds in 1..=u32::MAX) {
        let time = Timestamp { seconds, micros: 0, fraction_digits: 0 };
        let expected = jiff::Timestamp::from_second(seconds.into()).unwrap().to_string().replace('T', " ");
        prop_assert_eq!(time.to_string(), expected);
        prop_assert_eq!(time.to_utc().epoch_micros(), Some(i64::from(seconds) * 1_000_000));
    }

    #[test]
    fn damaged_rows_are_read_or_refused_and_always_end(edits in prop::collection::vec(any::<(usize, u8)>(), 1..4)) {
        let log = include_bytes!("../../testdata/types-8.4.binlog");
        let mut plan = None;
        for (_, event) in Events::new(log).unwrap().map(Result::unwrap) {
            match event.parse().unwrap() {
                Event::TableMap(map) => plan = Some(RowPlan::new(&map.read().unwrap().columns, event.format.server).unwrap()),
                Event::Rows(event) => {
                    let mut data = event.rows.data.to_vec();
                    edits.iter().for_each(|&(at, byte)| data[at % event.rows.data.len()] = byte);
                    let (mut rows, mut values) = (RowImages { data: &data, ..event.rows }, Vec::new());
                    while let left @ 1.. = rows.data.len() {
                        let read = plan.as_ref().unwrap().read(&mut rows, &mut values);
                        prop_assert!(rows.data.len() < left && (read.is_ok() || rows.data.is_empty()));
                        for value in &values {
                            if let (Value::Json(document), mut quoted) = (value, Vec::new()) && document.write_quoted_to(&mut quoted).is_ok() {
                                prop_assert!(serde_json::from_slice::<String>(&quoted).is_ok());
                            }
                        }
                    }
                }
                _ => {}
            }
        }
    }
}
