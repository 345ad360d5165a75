//! `rowtide decode` as a user runs it: inputs, filters, ranges, modes and messages.

#![cfg(feature = "cli")]

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Run, Server, SharedServer, Version, command, rowtide, temp_dir, test_each_version};

const SHOP: &str = "testdata/shop.binlog";

fn shop(flags: &[&str]) -> Run {
    rowtide([&["decode", SHOP], flags].concat())
}

fn decode(paths: impl IntoIterator<Item: AsRef<Path>>, flags: &[&str]) -> Run {
    let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().display().to_string()).collect();
    rowtide(["decode"].into_iter().chain(paths.iter().map(String::as_str)).chain(flags.iter().copied()))
}

fn ops(run: Run) -> String {
    run.success().lines().iter().map(|line| line["op"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_column_filter_is_never_passed_over_for_want_of_names() {
    for (flags, status) in
        [(["--columns", "title"], 1), (["--exclude-columns", "(title)?"], 1), (["--exclude-columns", "title"], 2)]
    {
        let run = decode(["testdata/no-ddl.binlog"], &flags).fails(status, &["--schema"]);
        assert_eq!(run.stdout, "");
    }
    let rows = decode(["testdata/no-ddl.binlog"], &["--columns", "@2"]).afters();
    assert_eq!(rows[0], serde_json::json!({"@2": "first"}));
}

#[test]
fn a_line_has_the_documented_shape() {
    let run = shop(&["--tables", "orders", "--columns", "id|total", "--skip-ops", "c,ddl"]).success();
    let (line, source) = (run.stdout.lines().next().unwrap(), &run.lines()[0]["source"]);
    let expected = format!(
        concat!(
            r#"{{"op":"u","before":{{"id":7,"total":"9.50"}},"after":{{"id":7,"total":"12.00"}},"source":{{"db":"shop","#,
            r#""table":"orders","ts_ms":1735693200000,"server_id":1,"gtid":{},"file":"shop.binlog","pos":{},"row":0}}}}"#
        ),
        source["gtid"], source["pos"]
    );
    assert_eq!((line, &*run.stderr), (&*expected, ""));
    assert_eq!(
        fs::read(SHOP).unwrap()[source["pos"].as_u64().unwrap() as usize + 4],
        31,
        "an update event starts there"
    );
}

#[test]
fn filters_match_whole_names() {
    assert_eq!(ops(shop(&["--tables", "customers"])), "ddl c c u");
    assert_eq!(ops(shop(&["--tables", "shop.cust.*", "--tables", "none", "--skip-ops", "DDL"])), "c c u");
    assert_eq!(ops(shop(&["--exclude-tables", "orders", "--skip-ops", "ddl,u"])), "c c");
    assert_eq!(ops(shop(&["--tables", "customer", "--skip-ops", "ddl"])), "");
    assert_eq!(ops(shop(&["--databases", "sho"])), "");
    shop(&["--tables", "*"]).fails(2, &["--tables", "regular expression"]);
}

#[test]
fn ranges_hold_whole_transactions_and_keep_the_schema() {
    let all = shop(&[]).success().lines();
    let second_update = all.iter().filter(|line| line["op"] == "u").nth(1).unwrap();
    let first_of_its_transaction = all.iter().position(|line| line["op"] == "u").unwrap();
    let (position, gtid) =
        (second_update["source"]["pos"].to_string(), second_update["source"]["gtid"].as_str().unwrap());
    let (before, after) = all.split_at(first_of_its_transaction);
    assert_eq!(shop(&["--stop-position", &position]).success().lines(), before);
    assert_eq!(shop(&["--start-position", &position]).success().lines(), after);
    assert_eq!(shop(&["--include-gtids", &gtid.to_uppercase()]).success().lines(), after[..2]);
    assert_eq!(shop(&["--exclude-gtids", gtid]).success().lines(), [before, &after[2..]].concat());
}

#[test]
fn a_mariadb_gtid_names_one_transaction() {
    let log = ["testdata/types-mariadb.binlog"];
    let gtids = |flags: &[&str]| {
        let mut gtids: Vec<_> =
            decode(log, flags).success().lines().iter().map(|line| line["source"]["gtid"].clone()).collect();
        gtids.dedup();
        gtids
    };
    let all = gtids(&[]);
    let [one, first, last] = [2, 4, 6].map(|index| all[index].as_str().unwrap());
    let list = format!("{one}, {first}-{}", last.rsplit('-').next().unwrap());
    assert_eq!(gtids(&["--include-gtids", &list]), [&all[2..3], &all[4..7]].concat());
    assert_eq!(gtids(&["--exclude-gtids", one]), [&all[..2], &all[3..]].concat());
}

#[test]
fn times_are_local_unless_they_have_a_zone() {
    let server = SharedServer::take(Version::MariaDb);
    let insert =
        |hour: u32| format!("SET timestamp = {}; INSERT INTO t.t VALUES ({hour});", 1_735_689_600 + 3600 * hour);
    server.execute(&format!(
        "SET timestamp = 1e9; CREATE DATABASE t; CREATE TABLE t.t (hour INT); {}",
        [0, 1, 2].map(insert).concat()
    ));
    let window = |start: &str, stop: &str| {
        let mut command = command(["decode", "--start-datetime", start, "--stop-datetime", stop]);
        Run::of(command.args(server.binlogs().pop()).env("TZ", "<+03>-3"))
    };
    for start in
        ["2025-01-01 04:00:00", "2025/1/1 4:00", "20250101040000", "2025-01-01T01:00:00Z", "2025-01-01 01:00 UTC"]
    {
        assert_eq!(window(start, "2025-01-01T05:00:00").afters(), [json!({"hour": 1})], "{start}");
    }
    assert_eq!(window("2025-01-01", "20 minutes ago").afters().len(), 3);
    window("01/02/2025", "now").fails(2, &["year first"]);
    window("2025-01-02", "2025-01-01").fails(2, &["is after"]);
}

#[test]
fn value_modes() {
    let largest = |flags: &[&str]| shop(&[&["--tables", "orders"], flags].concat()).afters()[2].clone();
    let row = largest(&[]);
    assert_eq!([&row["id"], &row["total"]], [&json!(u64::MAX), &json!("0.99")]);
    assert_eq!(row["customer"], "yB1OLrzySxqMPX5akfMMdw==");
    let row = largest(&["--binary", "hex", "--decimal", "double", "--bigint-unsigned", "string"]);
    assert_eq!([&row["id"], &row["total"]], [&json!("18446744073709551615"), &json!(0.99)]);
    assert_eq!(row["customer"], "c81d4e2ebcf24b1a8c3d7e5a91f30c77");
    let row = largest(&["--decimal", "precise", "--bigint-unsigned", "precise"]);
    assert_eq!([&row["id"], &row["total"]], ["AP//////////", "Yw=="]);
    let run = shop(&["--bigint-unsigned", "long"]).fails(1, &["column `id` of shop.orders", "2^63-1"]);
    assert!(!run.stdout.contains("\"total\""), "nothing of that transaction is printed");
    let url_safe = decode(["testdata/types-8.4.binlog"], &["--binary", "base64-url-safe", "--tables", "strings"]);
    assert_eq!(url_safe.afters()[0]["b"], "_wAAAA==");
}

#[test]
fn compressed_files_and_standard_input() {
    let (folder, log, expected) = (temp_dir(), fs::read(SHOP).unwrap(), shop(&[]).stdout);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&log).unwrap();
    for (suffix, bytes) in [("gz", gzip.finish().unwrap()), ("zst", zstd::encode_all(&log[..], 1).unwrap())] {
        let path = folder.path().join(format!("shop.binlog.{suffix}"));
        fs::write(&path, &bytes).unwrap();
        assert_eq!(decode([&path], &[]).success().stdout, expected);
        let piped = Run::of(command(["decode", "-"]).stdin(File::open(&path).unwrap())).success();
        assert_eq!(piped.stdout, expected.replace("shop.binlog", "stdin"));
        fs::write(&path, &bytes[..bytes.len() - 5]).unwrap();
        decode([&path], &[]).fails(1, &["shop.binlog:"]);
    }
    decode(["absent.000001"], &[]).fails(1, &["absent.000001", "No such file"]);
}

#[test]
fn a_file_that_holds_data_is_never_overwritten() {
    let folder = temp_dir();
    let path = folder.path().join("out.jsonl").display().to_string();
    assert_eq!(shop(&["--to", &path]).success().stdout, "");
    shop(&["--to", &path]).fails(1, &["already holds data"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), shop(&[]).stdout);
}

#[test]
fn a_misplaced_url_does_not_show_its_password() {
    let run = rowtide(["check", "first", "mysql://cdc:hunter 2@db.example"]).fails(2, &["unexpected argument '***'"]);
    assert!(!run.stderr.contains("hunter"), "{}", run.stderr);
}

#[test]
fn a_relay_log_without_its_neighbour_is_refused() {
    decode(["testdata/relay.000001"], &[]).fails(1, &["never ends"]);
    decode(["testdata/relay.000002"], &[]).fails(1, &["earlier file"]);
}

#[test]
fn statements_stop_the_run_unless_their_table_is_not_captured() {
    let log = ["testdata/statements-5.7.binlog"];
    decode(log, &[]).fails(1, &["logged as a statement", "binlog_format=ROW", "--on-bad-event"]);
    assert!(decode(log, &["--on-bad-event", "warn"]).success().stderr.starts_with("warning: statements-5.7.binlog:"));
    assert_eq!(decode(log, &["--on-bad-event", "skip"]).success().stderr, "");
    assert!(decode(log, &["--tables", "other"]).success().stderr.starts_with("note: no changes"));
}

fn series_of_files(version: Version) {
    let server = Server::start(version, &[]);
    server.execute(
        "FLUSH LOGS; CREATE DATABASE t CHARSET latin1; USE t;
         CREATE TABLE t (n TINYINT UNSIGNED, word VARCHAR(5), size ENUM('s', 'm')); INSERT INTO t VALUES (1, 'one', 's');
         FLUSH LOGS; ALTER TABLE t CHANGE n number TINYINT UNSIGNED;
         XA START 'x'; INSERT INTO t VALUES (2, 'two', 's'); XA END 'x'; XA PREPARE 'x'",
    );
    server.restart(&[]);
    server.execute("XA COMMIT 'x'");
    server.crash();
    server.restart(&[]);
    server.execute("INSERT INTO t.t VALUES (255, 'é', 'm'); TRUNCATE t.t");
    let (logs, data) = (server.binlogs(), server.data_dir());
    let [.., created, altered, committed, last] = &logs[..] else { panic!() };
    let whole = decode(&logs, &[]).success();
    assert_eq!(whole.stderr, "");
    let mut glob: Vec<_> = fs::read_dir(data).unwrap().map(|entry| entry.unwrap().path()).collect();
    glob.retain(|path| path.file_name().unwrap().to_string_lossy().starts_with("binlog."));
    for paths in [vec![data.into()], vec![data.join("binlog.index")], glob] {
        assert_eq!(decode(&paths, &[]).success().stdout, whole.stdout, "{paths:?}");
    }
    assert_eq!(whole.lines().last().unwrap()["op"], "t");
    let rows = whole.afters();
    assert_eq!(
        rows[1..],
        [json!({"number": 2, "word": "two", "size": "s"}), json!({"number": 255, "word": "é", "size": "m"})]
    );

    decode([committed], &[]).fails(1, &["XA PREPARE"]);
    assert!(decode([altered], &[]).success().stderr.contains("prepared but undecided"));
    let across_gap = decode([created, last], &[]);
    assert!(across_gap.stderr.contains("does not follow") && across_gap.stderr.matches("--schema DUMP").count() == 1);
    let unknown = match version {
        Version::MySql57 | Version::MariaDb | Version::MariaDb118 => {
            json!({"@1": {"signed": -1, "unsigned": 255}, "@2": {"base64": "6Q=="}, "@3": 2})
        }
        _ => json!({"@1": 255, "@2": "é", "@3": 2}),
    };
    assert_eq!(across_gap.afters()[1], unknown);

    let dump = temp_dir();
    let with_schema = |columns: &str, flags: &[&str]| {
        let path = dump.path().join("schema.sql");
        fs::write(&path, format!("CREATE TABLE t ({columns}) CHARSET latin1;")).unwrap();
        decode([last], &[&["--schema", path.to_str().unwrap()], flags].concat())
    };
    assert_eq!(with_schema("number TINYINT UNSIGNED, word VARCHAR(5), size ENUM('s', 'm')", &[]).afters(), rows[2..]);
    let stale = "number TINYINT UNSIGNED, size ENUM('s', 'm')";
    with_schema(stale, &[]).fails(1, &["t.t", "3 columns", "--on-schema-mismatch"]);
    assert_eq!(with_schema(stale, &["--on-schema-mismatch", "warn"]).afters(), [unknown]);
    assert_eq!(ops(with_schema(stale, &["--on-schema-mismatch", "skip"])), "t");
}
test_each_version!(series_of_files);

#[test]
fn long_output_is_in_order_and_ends_quietly_when_the_pipe_closes() {
    let server = SharedServer::take(Version::MySql80);
    let insert = |from: u32, to: u32| {
        format!(
            "INSERT INTO t WITH RECURSIVE n (i) AS (SELECT {from} UNION ALL SELECT i + 1 FROM n WHERE i < {to} - 1) SELECT i, MD5(i) FROM n;"
        )
    };
    server.execute(&format!(
        "CREATE DATABASE t; USE t; SET cte_max_recursion_depth = 1000000; CREATE TABLE t (id INT PRIMARY KEY, hash CHAR(32));
         CREATE TABLE other (id INT); {} SET binlog_transaction_compression = ON; BEGIN; INSERT INTO other VALUES (1), (2); {} COMMIT;
         SET binlog_row_image = MINIMAL; INSERT INTO other () VALUES ()",
        insert(0, 40_000),
        insert(40_000, 60_000)
    ));
    let lines = decode(server.binlogs(), &["--tables", "t", "--skip-ops", "ddl"]).success().lines();
    assert!(lines.iter().map(|line| line["after"]["id"].as_u64().unwrap()).eq(0..60_000));
    let numbers = lines[40_000..].iter().map(|line| line["source"]["row"].as_u64().unwrap());
    assert!(numbers.eq(2..20_002), "rows count through a compressed transaction, whatever the filters");
    assert_eq!(
        decode(server.binlogs(), &["--tables", "other"]).afters(),
        [json!({"id": 1}), json!({"id": 2}), json!({})]
    );

    let mut child =
        command(["decode"]).args(server.binlogs()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    assert_eq!(Run::from(child.wait_with_output().unwrap()).success().stderr, "");
}

#[test]
fn names_stay_text_and_passwords_stay_out() {
    let server = SharedServer::take(Version::MariaDb);
    let name = "a\"\u{1b}[2J\nb";
    server.execute(&format!(
        "CREATE DATABASE t; USE t; CREATE USER reader IDENTIFIED BY 'hunter2'; CREATE TABLE `{name}` (`{name}` INT);
         INSERT INTO `{name}` VALUES (1); SET binlog_format = STATEMENT; INSERT INTO `{name}` VALUES (2)"
    ));
    let run = decode(server.binlogs(), &["--databases", ".*", "--on-bad-event", "warn"]).success();
    assert!(
        !run.stdout.contains("hunter2") && !run.stderr.contains('\u{1b}') && run.stderr.lines().count() == 1,
        "{run:?}"
    );
    assert_eq!(run.afters(), [json!({name: 1})]);
}
