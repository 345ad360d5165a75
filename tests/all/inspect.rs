//! `rowtide stats`, `rowtide events` and `rowtide completions`.

#![cfg(feature = "cli")]

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use mysql::prelude::Queryable;
use rowtide::binlog::{Event, Events, ImageEncoding, RowImages, RowPlan};
use rowtide::inspect::{Census, walk};
use rowtide::source::Input;
use serde_json::Value;

use crate::support::{Run, Server, Version, command, rowtide, temp_dir, test_each_version};

const SHOP: &str = "testdata/shop.binlog";

fn on(log: impl AsRef<Path>, args: &[&str]) -> Run {
    rowtide([args, &[log.as_ref().to_str().unwrap()]].concat())
}

fn stats(log: impl AsRef<Path>) -> Value {
    on(log, &["stats", "--json"]).success().lines().remove(0)
}

fn sum(items: &[Value], key: &str) -> u64 {
    items.iter().filter_map(|item| item[key].as_u64()).sum()
}

fn recorded_logs() -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir("testdata").unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().unwrap().to_str().is_some_and(|it| it == "binlog" || it.starts_with('0')))
}

#[test]
fn every_byte_and_row_is_accounted_for() {
    for log in recorded_logs() {
        let (stats, events) = (stats(&log), on(&log, &["events", "--json"]).success().lines());
        let stored: Vec<_> = events.iter().filter(|event| event["in_payload"] == false).cloned().collect();
        let len = fs::metadata(&log).unwrap().len();
        assert_eq!((stats["bytes"].as_u64(), 4 + sum(&stored, "bytes")), (Some(len), len), "{log:?}");
        assert_eq!(stats["rows"], sum(&events, "rows"), "{log:?}");
        assert_eq!(stats["transactions"], sum(stats["timeline"]["periods"].as_array().unwrap(), "transactions"));
        assert_eq!(sum(stats["events"].as_array().unwrap(), "count"), events.len() as u64);
        assert_eq!(on(&log, &["events"]).success().stdout.lines().count(), events.len());
        for transaction in stats["largest"].as_array().unwrap() {
            let starts = |event: &&Value| {
                format!("{}:{}", event["file"].as_str().unwrap(), event["pos"]) == transaction["start"]
            };
            let stated = &events.iter().find(starts).unwrap()["transaction_bytes"];
            assert!(stated.is_null() || *stated == transaction["bytes"] || log.to_str().unwrap().contains("relay"));
        }
    }
}

/// The quick way of counting agrees with stepping over each value, on sound rows and on damaged ones.
#[test]
fn counting_agrees_with_skipping() {
    let mut random = fastrand::Rng::with_seed(1);
    for log in recorded_logs().map(|log| fs::read(log).unwrap()) {
        let mut plan = None;
        for (_, event) in Events::new(&log).unwrap().map(Result::unwrap) {
            match (event.parse().unwrap(), &plan) {
                (Event::TableMap(map), _) => {
                    plan = RowPlan::new(&map.read().unwrap().columns, event.format.server).ok()
                }
                (Event::Rows(event), Some(plan)) if event.rows.encoding != ImageEncoding::Deflated => {
                    for round in 0..if event.rows.data.is_empty() { 0 } else { 1000 } {
                        let mut data = event.rows.data.to_vec();
                        if round > 0 {
                            let at = random.usize(..data.len());
                            if round % 2 == 0 { data[at] = random.u8(..) } else { data.truncate(at + 1) }
                        }
                        let rows = RowImages { data: &data, ..event.rows };
                        let (mut rest, mut skipped) = (rows, Some(0));
                        while !rest.data.is_empty() {
                            skipped = plan.skip(&mut rest, |_, _, _| {}).ok().and(skipped).map(|count| count + 1);
                        }
                        assert_eq!(plan.count(rows).ok(), skipped);
                    }
                }
                _ => {}
            }
        }
    }
}

#[test]
fn the_report_is_for_reading() {
    let report = on(SHOP, &["stats", "--top", "1"]).success().stdout;
    let lines: Vec<_> = report.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(lines[0], "4.22 KiB in 1 file: 12 transactions, 12 rows");
    assert_eq!(lines[4..6], ["shop.orders 622 B 63.1% 4 194 B 3 296 B 2 132 B", "and 364 B in 1 other table"]);
    assert!(
        report.contains("shop.binlog:1746") && report.contains("shop.orders, shop.customers") && report.contains('█')
    );
}

#[test]
fn inputs_are_those_of_decode() {
    let folder = temp_dir();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&fs::read(SHOP).unwrap()).unwrap();
    fs::write(folder.path().join("log.000001.gz"), gzip.finish().unwrap()).unwrap();
    fs::copy(SHOP, folder.path().join("log.000002")).unwrap();
    let both = stats(folder.path());
    assert_eq!([&both["files"], &both["rows"]], [2, 24]);
    assert_eq!(Run::of(command(["stats", "--json", "-"]).stdin(File::open(SHOP).unwrap())).lines()[0]["rows"], 12);

    let bounds = ["events", "--json", "-j", "log.000002:1973", "--stop-position", "1974"];
    let listed = on(folder.path(), &bounds).success().lines();
    assert!(matches!(&listed[..], [only] if only["type"] == "UPDATE_ROWS" && only["table"] == "orders"));
    assert!(on(SHOP, &["events", "-j", "99999"]).success().stderr.contains("no events"));
}

#[test]
fn a_damaged_log_is_read_up_to_the_damage() {
    let (folder, sound) = (temp_dir(), fs::read(SHOP).unwrap());
    let mut flipped = sound.clone();
    flipped[2000] ^= 1;
    for damaged in [&flipped[..], &sound[..2000]] {
        let path = folder.path().join("shop.binlog");
        fs::write(&path, damaged).unwrap();
        let (stats, events) = (on(&path, &["stats", "--json"]), on(&path, &["events"]));
        for run in [&stats, &events] {
            assert!(run.status == Some(1) && run.stderr.contains("shop.binlog:1973"), "{}", run.stderr);
        }
        on(&path, &["events", "--stop-position", "1000"]).success();
        let stats: Value = serde_json::from_str(&stats.stdout).unwrap();
        assert_eq!([&stats["bytes"], &stats["rows"]], [1973, 5]);
        assert_eq!(events.stdout, on(SHOP, &["events", "--stop-position", "1973"]).stdout);
    }
}

#[test]
fn damage_that_no_checksum_catches_is_no_panic() {
    let sound = fs::read("testdata/no-checksums.binlog").unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    for at in (0..sound.len()).chain(0..sound.len()) {
        let (mut log, mut census) = (sound.clone(), Census::new(3));
        log[at] = random.u8(..);
        _ = walk(vec![Input::Memory("log".into(), log.into())], Default::default(), &mut census);
        assert!(census.finish().bytes <= sound.len() as u64);
    }
}

fn on_a_server(version: Version) {
    let options: &[_] = match version {
        Version::MariaDb | Version::MariaDb118 => &["--log-bin-compress", "--mysql56-temporal-format=OFF"],
        Version::MySql57 => &["--binlog-rows-query-log-events"],
        _ => &["--binlog-rows-query-log-events", "--binlog-transaction-compression"],
    };
    let server = Server::start(version, options);
    server
        .execute("CREATE DATABASE shop CHARSET utf8mb4; CREATE TABLE shop.t (id INT PRIMARY KEY, note TEXT, n INT); FLUSH BINARY LOGS");
    let (log, mut connection) = (server.binlogs().pop().unwrap(), server.connect());
    let name = log.file_name().unwrap().to_str().unwrap();
    let mut run = |sql: &str| {
        let start = server.position();
        connection.query_drop(sql).unwrap();
        (format!("{name}:{}", start.offset), server.position().offset - start.offset)
    };
    let values: Vec<_> = (0..900).map(|id| format!("({id}, REPEAT('x', {id}), NULLIF({id} % 3, 0))")).collect();
    run(&format!("INSERT INTO shop.t VALUES {}", values.join(", ")));
    let largest = run("UPDATE shop.t SET note = CONCAT(note, SHA2(id, 512), SHA2(-id, 512), SHA2(id / 7, 512), note)");
    let longest = run("BEGIN; DELETE FROM shop.t WHERE id < 7; DO SLEEP(4); COMMIT");

    let figures = stats(&log);
    let rows = ["insert", "update", "delete"].map(|op| &figures["tables"][0][op]["rows"]);
    assert_eq!(rows, [900, 900, 7]);
    assert_eq!(figures["transactions"], 3);
    assert!(figures["largest"][0]["start"] == largest.0 && figures["largest"][0]["bytes"] == largest.1, "{figures}");
    assert!(figures["longest"][0]["start"] == longest.0 && figures["longest"][0]["seconds"].as_u64() >= Some(4));
    let [stored, raw] = ["stored_bytes", "raw_bytes"].map(|key| figures["compression"][key].as_u64().unwrap());
    assert!(if version == Version::MySql57 { raw == 0 } else { raw > 3 * stored && raw > 1_600_000 }, "{figures}");

    run("CREATE USER ann IDENTIFIED BY 's3cret'; GRANT SELECT ON *.* TO ann; ALTER USER ann IDENTIFIED BY 's3cret2'");
    run("CREATE PROCEDURE shop.p() CREATE USER bob IDENTIFIED BY 's3cret'");
    if version != Version::MySql84 {
        run("GRANT USAGE ON *.* TO cy IDENTIFIED BY 's3cret'; SET PASSWORD FOR cy = PASSWORD('s3cret')");
    }
    let columns = "Server_name, Host, Db, Username, Password, Port, Socket, Wrapper, Owner";
    run(&format!("INSERT INTO mysql.servers ({columns}) VALUES ('s', 'h', 'd', 'u', 's3cret', 1, '', 'mysql', '')"));
    run("CREATE TABLE shop.`old\x1b` (at DATETIME(3)); INSERT INTO shop.`old\x1b` VALUES (NOW())");
    for args in [&["events"][..], &["events", "--json"], &["stats"]] {
        let text = on(&log, args).success().stdout;
        let accounts =
            text.lines().filter(|line| line.contains("USER") || line.contains("PASSWORD") || line.contains("GRANT"));
        assert!(accounts.clone().all(|line| line.contains(" ...") || line.contains("PROCEDURE")), "{text}");
        assert!(!text.contains("s3cret") && !text.contains('\x1b') && (args == ["stats"] || accounts.count() >= 4));
    }
    let figures = stats(&log);
    let old =
        &figures["tables"].as_array().unwrap().iter().find(|table| table["table"] == "old\x1b").unwrap()["insert"];
    assert_eq!([&old["rows"], &old["uncounted_events"]], if version.is_mariadb() { [0, 1] } else { [1, 0] });

    let shown = connection.query_map(format!("SHOW BINLOG EVENTS IN '{name}'"), |row: mysql::Row| row.get(1).unwrap());
    let events = on(&log, &["events", "--json"]).lines();
    let positions: Vec<_> = events
        .iter()
        .filter(|event| event["in_payload"] == false)
        .map(|event| event["pos"].as_u64().unwrap())
        .collect();
    // The server lists the events inside a payload at its end.
    let mut shown: Vec<u64> = shown.unwrap();
    shown.dedup();
    shown.retain(|&position| position < fs::metadata(&log).unwrap().len());
    assert_eq!(positions, shown);
}

test_each_version!(on_a_server: mysql_5_7 MySql57, mysql_8_4 MySql84, mariadb MariaDb, mariadb_11_8 MariaDb118);

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish", "PowerShell"] {
        let script = rowtide(["completions", shell]).success().stdout;
        assert!(["stats", "events", "start-datetime"].iter().all(|word| script.contains(word)), "{shell}");
    }
    assert_eq!(rowtide(["completions", "none"]).status, Some(2));
}
