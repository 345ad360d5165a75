//! `--format debezium` against what Debezium itself wrote for the same workload.
#![cfg(feature = "cli")]

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Run, Server, Version, rowtide};

fn recorded(name: &str) -> Vec<Value> {
    let path = format!("{}/tests/debezium/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn decode(server: &Server, flags: &str) -> Run {
    let log = server.binlogs().pop().unwrap();
    rowtide(["decode", log.to_str().unwrap(), "--topic-prefix", "dbz"].into_iter().chain(flags.split_whitespace()))
}

fn records(server: &Server, flags: &str) -> Vec<Value> {
    decode(server, &format!("--format debezium --records --on-bad-event skip {flags}")).success().lines()
}

/// Where Debezium is wrong in every mode: the table, the row, the column, and what the workload stored.
fn corrections() -> Vec<(&'static str, i64, &'static str, Value)> {
    let doc_6 = r#"[1.50, "2024-02-29", "-01:02:03.500000", "2024-02-29 01:02:03.000400", "base64:type15:yv4="]"#;
    vec![
        ("ints", 1, "flag", json!(0)),
        ("ints", 2, "flag", json!(1)),
        ("ints", 3, "flag", json!(7)),
        ("ints", 4, "flag", json!(-1)),
        ("reals", 1, "f_scaled", json!(9999.999)),
        ("reals", 2, "f_scaled", json!(-0.001)),
        ("reals", 3, "f_scaled", json!(0.1)),
        ("reals", 5, "f_scaled", json!(123.456)),
        ("reals", 1, "f", json!(3.4028235e38)),
        ("reals", 2, "f", json!(-1.1754944e-38)),
        ("reals", 5, "f", json!(1.2345678)),
        ("reals", 6, "f", json!(16777216.0)),
        ("choices", 2, "e", json!("a,b")),
        ("choices", 4, "e", json!("b\\s")),
        ("texts", 3, "t_latin1", json!("\u{81}\u{8d}\u{8f}\u{90}\u{9d}")),
        ("texts", 3, "t_gbk", json!("\u{2295}")),
        ("docs", 1, "j", json!(r#"{"a": {"k": "é🦀\n\"/"}, "bb": [1, true, null]}"#)),
        ("docs", 2, "j", json!("[18446744073709551615, -9223372036854775808, 1.0, 0.1, 1e20, 0.0000001, 12345678.9]")),
        ("docs", 6, "j", json!(doc_6)),
        ("docs", 7, "j", json!(r#"{"": 1, "k": 2}"#)),
        ("stamps", 1, "ts3", json!("2024-02-29T12:34:56.120Z")),
        ("stamps", 2, "ts3", json!("1970-01-01T00:00:01.000Z")),
        ("stamps", 2, "ts6", json!("1970-01-01T00:00:01.000000Z")),
    ]
}

/// Turns Debezium's record into the right one, or into none if it holds a value that the encoding cannot.
fn corrected(mut record: Value, flags: &str) -> Option<Value> {
    let table = record["topic"].as_str()?.trim_start_matches("dbz.lab.").to_owned();
    let is_within_a_day = flags.contains("--time-precision");
    if record["value"].is_null() {
        return Some(record).filter(|tombstone| !tombstone["key"].is_null());
    }
    let Some(row) = record["value"].get_mut("after").filter(|row| row["id"].is_i64()) else { return Some(record) };
    match (&*table, row["id"].as_i64()?) {
        ("dates", 5 | 6) | ("stamps", 5) | ("fallbacks", _) => return None,
        ("spans", _) if is_within_a_day => return None,
        ("dates", 7) if flags.contains("isostring") => {
            (row["d"], row["dt0"]) = (json!("0001-01-01Z"), json!("0001-01-01T00:00:00Z"));
            row["dt3"] = json!("0099-12-31T00:00:00Z");
        }
        ("dates", 7) => {
            (row["d"], row["dt0"], row["dt3"]) =
                (json!(-719162), json!(-62135596800000_i64), json!(-59011545600000_i64));
            row["dt6"] = json!(-12219724800000_i64 * if is_within_a_day { 1 } else { 1000 });
        }
        ("ints", _) if row["u64"].is_i64() => row["u64"] = json!(row["u64"].as_i64()? as u64),
        _ => {}
    }
    for (_, _, column, value) in
        corrections().into_iter().filter(|it| it.0 == table && row["id"] == it.1).collect::<Vec<_>>()
    {
        row[column] = value;
    }
    Some(record)
}

/// Blanks what differs from run to run, after checking that it is there, and leaves out the server's UUID.
fn steady(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|name, member| name != "headers" || *member != json!({}));
            for (name, member) in members {
                match &**name {
                    "ts_ms" | "ts_us" | "ts_ns" => *member = json!(member.as_u64().map(|time| time.ilog10())),
                    "pos" | "thread" => *member = json!(member.is_u64()),
                    "version" => *member = json!(member.is_string()),
                    "gtid" | "id" if member.as_str().is_some_and(|id| id.contains(':')) => {
                        *member = json!(member.as_str().unwrap().rsplit(':').next());
                    }
                    _ => steady(member),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(steady),
        _ => {}
    }
}

#[track_caller]
fn assert_same(mut ours: Vec<Value>, mut theirs: Vec<Value>, what: &str) {
    ours.iter_mut().chain(&mut theirs).for_each(steady);
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert!(ours == theirs, "{what}\n  ours: {ours}\ntheirs: {theirs}");
    }
    assert_eq!(ours.len(), theirs.len(), "{what}");
    assert!(!ours.is_empty(), "{what}");
}

fn rows_match_in_every_mode(server: &Server) {
    for (name, flags) in [
        ("defaults", ""),
        ("decimal-string", "--decimal string"),
        ("decimal-double", "--decimal double"),
        ("bigint-precise", "--bigint-unsigned precise"),
        ("bigint-precise-decimal-string", "--bigint-unsigned precise --decimal string"),
        ("binary-hex", "--binary hex"),
        ("binary-base64-url-safe", "--binary base64-url-safe"),
        ("time-connect", "--time-precision connect"),
        ("time-isostring", "--time-precision isostring"),
    ] {
        let theirs = recorded(&format!("{name}.stream"));
        let topics: BTreeSet<_> = theirs.iter().map(|record| record["topic"].to_string()).collect();
        let mut ours = records(server, &format!("--skip-ops t,ddl {flags}"));
        ours.retain(|record| topics.contains(&record["topic"].to_string()));
        ours.iter_mut().for_each(|record| _ = record.as_object_mut().unwrap().remove("headers"));
        let theirs = theirs.into_iter().filter(|record| record["topic"] != "dbz");
        assert_same(ours, theirs.filter_map(|record| corrected(record, flags)).collect(), name);
    }
}

fn transactions_and_headers_match(server: &Server) {
    let mut theirs = recorded("transactions.stream");
    let empty: Vec<_> =
        theirs.iter().filter(|it| it["value"]["event_count"] == 0).map(|it| it["key"].clone()).collect();
    theirs.retain(|record| !empty.contains(&record["key"]));
    let mut ours = records(server, "--transaction-records --tables items|key_pair --skip-ops ddl");
    for value in ours.iter_mut().chain(&mut theirs).map(|record| &mut record["value"]) {
        if let Some(Value::Array(counts)) = value.get_mut("data_collections") {
            counts.sort_by_key(Value::to_string);
        }
    }
    assert_same(ours, theirs, "transactions");
}

fn schema_changes_match(server: &Server) {
    let [ours, theirs] = [records(server, ""), recorded("defaults.stream")].map(|mut records| {
        records.retain(|record| record["topic"] == "dbz");
        for value in records.iter_mut().map(|record| &mut record["value"]) {
            // Debezium leaves the number of the last row before the statement here.
            value["source"]["row"] = json!(0);
            let columns = value.pointer_mut("/tableChanges/0/table/columns").and_then(Value::as_array_mut);
            for column in columns.into_iter().flatten() {
                match column["name"].as_str().unwrap() {
                    "flag" => *column = json!("BOOLEAN is TINYINT(1) to the server"),
                    "ts_now" => *column = json!("Debezium gives 1970 as its default"),
                    "twice" => *column = json!("Debezium does not mark it as generated"),
                    _ => {}
                }
            }
        }
        records
    });
    assert_same(ours, theirs, "schema changes");
}

fn schemas_match(server: &Server) {
    let ours = records(server, "--schemas");
    let mut compared = 0;
    for theirs in recorded("defaults-schemas.stream").iter().filter(|record| record["topic"] != "dbz.lab.fallbacks") {
        let ours = ours.iter().find(|record| record["topic"] == theirs["topic"]).unwrap();
        let expected = theirs["value"]["schema"].to_string();
        let expected =
            expected.replace(r#""flag","optional":true,"type":"boolean""#, r#""flag","optional":true,"type":"int16""#);
        assert_eq!(ours["value"]["schema"].to_string(), expected);
        assert_eq!(ours["key"], theirs["key"]);
        assert!(ours["value"]["payload"]["source"].is_object());
        compared += 1;
    }
    assert_eq!(compared, 16);
}

/// Keys decide partitions by their bytes, and people compare envelopes by eye.
fn members_come_in_debeziums_order(server: &Server) {
    let names = |line: &str| {
        line.rsplit("\":").skip(1).filter_map(|part| part.rsplit('"').next().map(String::from)).collect::<Vec<_>>()
    };
    for (file, flags) in [
        (include_str!("../debezium/defaults.stream.jsonl"), ""),
        (include_str!("../debezium/defaults-schemas.stream.jsonl"), "--schemas"),
    ] {
        let ours =
            decode(server, &format!("--format debezium --records --tables key_pair --skip-ops ddl {flags}")).stdout;
        let (ours, theirs) =
            (ours.lines().next().unwrap(), file.lines().find(|it| it.contains("dbz.lab.key_pair")).unwrap());
        assert_eq!(names(ours), names(theirs));
        assert_eq!(ours.split(r#","value":"#).next(), theirs.split(r#","value":"#).next());
    }
}

fn snapshot_matches(server: &Server) {
    let flags =
        "--startup snapshot --format debezium --records --topic-prefix dbz --on-bad-event skip --transaction-records";
    let ours = rowtide(["stream", &server.url()].into_iter().chain(flags.split(' '))).success().lines();
    let theirs = recorded("defaults.snapshot").into_iter().filter(|record| record["topic"] != "dbz");
    let mut theirs: Vec<_> = theirs.filter_map(|record| corrected(record, "")).collect();
    theirs.iter_mut().for_each(|record| record["value"]["source"]["snapshot"] = json!("true"));
    let [ours, theirs] = [ours, theirs].map(|mut records| {
        records.sort_by_key(|record| format!("{}{}", record["topic"], record["key"]));
        records
    });
    assert_same(ours, theirs, "snapshot");
}

fn values_that_do_not_fit_stop_the_run(server: &Server) {
    for (flags, message) in [
        ("--tables dates", "column `d` of lab.dates: Debezium's encodings cannot hold a zero date"),
        ("--tables stamps", "column `ts0` of lab.stamps: Debezium's encodings cannot hold a zero date"),
        ("--tables spans --time-precision connect", "only a TIME within a day"),
        ("--tables spans --time-precision isostring", "only a TIME within a day"),
        ("--tables dates --time-precision nanoseconds", "column `dt0` of lab.dates: nanoseconds reach only"),
        ("--tables ints --schemas", "column `u64` of lab.ints: the value is above 2^63-1"),
    ] {
        let run = decode(server, &format!("--format debezium {flags}"));
        assert!(run.status == Some(1) && run.stderr.contains(message), "{flags}: {}", run.stderr);
    }
}

fn fixed_units_count_from_the_epoch(server: &Server) {
    for (unit, per_micro) in [("microseconds", 1_i64), ("nanoseconds", 1000)] {
        let rows = records(server, &format!("--time-precision {unit} --tables dates|spans --skip-ops ddl"));
        assert_eq!(rows[0]["value"]["after"]["dt0"], 1709210096000000 * per_micro);
        assert_eq!(rows.last().unwrap()["value"]["after"]["t3"], -500_000 * per_micro);
    }
}

fn lines_are_values_alone(server: &Server) {
    let ops = |flags: &str, pointer: &str| {
        let lines = decode(server, &format!("--tables items --skip-ops ddl {flags}")).success().lines();
        lines.iter().map(|line| line.pointer(pointer).and_then(Value::as_str).unwrap_or("-")).collect::<String>()
    };
    assert_eq!(ops("--format debezium", "/op"), "cccuddctc");
    assert_eq!(ops("--records", "/value/op"), "cccud-d-ctc");
    assert_eq!(ops("--format debezium --records --no-tombstones", "/value/op"), "cccuddctc");
    assert_eq!(decode(server, "--schemas").status, Some(2));
}

#[test]
fn matches_debezium() {
    let server = Server::with_gtids(Version::MySql84, &[]);
    // The recording was made with the mysql client, which strips comments.
    let lines = include_str!("../debezium/workload.sql").lines().filter_map(|line| line.split("-- ").next());
    server.execute(&Vec::from_iter(lines).join("\n"));
    rows_match_in_every_mode(&server);
    transactions_and_headers_match(&server);
    schema_changes_match(&server);
    schemas_match(&server);
    members_come_in_debeziums_order(&server);
    snapshot_matches(&server);
    values_that_do_not_fit_stop_the_run(&server);
    fixed_units_count_from_the_epoch(&server);
    lines_are_values_alone(&server);
}

#[test]
fn minimal_images_keep_their_keys_and_nulls_stay_null() {
    let server = Server::start(Version::MariaDb, &["--binlog-row-image=MINIMAL"]);
    server.execute(
        "CREATE DATABASE lab; USE lab; CREATE TABLE t (a INT, b INT, n INT DEFAULT 42, PRIMARY KEY (b, a));
         INSERT INTO t VALUES (1, 2, NULL); UPDATE t SET n = 3; UPDATE t SET a = 5",
    );
    let records = records(&server, "--skip-ops ddl");
    let seen = records.iter().map(|record| json!([record["key"], record["value"]["op"], record["value"]["after"]]));
    let (old, new) = (json!({"a": 1, "b": 2}), json!({"a": 5, "b": 2}));
    let expected = json!([
        [old, "c", {"a": 1, "b": 2, "n": null}], [old, "u", {"n": 3}], [old, "d", null], [old, null, null], [new, "c", new],
    ]);
    assert_eq!(Value::from_iter(seen), expected);
}
