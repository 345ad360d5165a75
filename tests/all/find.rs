//! Finding a change with `rowtide decode`: windows, `--where`, the text format, and a server in place of files.

#![cfg(feature = "cli")]

use std::fs;
use std::path::Path;

use mysql::prelude::Queryable;
use rowtide::Pipeline;
use rowtide::change::{Change, Entry, Error};
use rowtide::format::{Format, Matching, Text};
use rowtide::sink::Writer;
use rowtide::source::Files;

use crate::support::{Run, Server, Version, command, rowtide, temp_dir, test_each_version};

const SHOP: &str = "testdata/shop.binlog";

fn decode(input: impl AsRef<Path>, flags: &[&str]) -> Run {
    rowtide([&["decode", input.as_ref().to_str().unwrap()], flags].concat())
}

/// Each change's operation and, for a row, its id.
fn changes(run: Run) -> String {
    let brief = |line: &serde_json::Value| {
        let id = [&line["after"]["id"], &line["before"]["id"]].into_iter().find(|id| id.is_number());
        format!("{}{}", line["op"].as_str().unwrap(), id.map_or(String::new(), ToString::to_string))
    };
    run.success().lines().iter().map(brief).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_says(run: &Run, words: &[&str]) {
    assert!(words.iter().all(|word| run.stderr.contains(word)), "{words:?} in: {}", run.stderr);
}

#[test]
fn the_window_is_printed_in_the_local_zone() {
    let flags = ["decode", SHOP, "--start-datetime", "2025-01-01T00:00:00Z", "--stop-datetime", "2030-01-01 12:00"];
    let run = Run::of(command(flags).env("TZ", "<+02>-2")).success();
    let note = "note: the window is from 2025-01-01 02:00:00+02:00 to just before 2030-01-01 12:00:00+02:00\n";
    assert_eq!(run.stderr, note);
}

#[test]
fn an_empty_result_says_why() {
    let absent = "11111111-1111-1111-1111-111111111111:4";
    let present = decode(SHOP, &[]).lines()[4]["source"]["gtid"].as_str().unwrap().to_string();
    let end = format!("shop.binlog:{}", fs::metadata(SHOP).unwrap().len());
    let cases: [(&[&str], &[&str]); 11] = [
        (&["--start-datetime", "2090-01-01"], &["after the logs end", "2025-01-01 00:00:00+00:00 to 2025-01-02"]),
        (&["--stop-datetime", "2020-01-01"], &["ends before the next transaction"]),
        (&["-j", "1746", "--stop-position", "1800"], &["no transaction ends in the range", "shop.binlog:1746"]),
        (&["-j", "99999"], &["shop.binlog:99999 is past the end", &end]),
        (&["--tables", "order"], &["shop.customers, shop.orders", "whole name"]),
        (&["--skip-ops", "c,u,d,ddl"], &["--skip-ops"]),
        (&["--include-gtids", absent], &[absent, "is not among", ":2-13"]),
        (&["--include-gtids", &present, "--exclude-gtids", &present], &["--exclude-gtids"]),
        (&["--where", "idd=7"], &["a column named idd", "id, name, profile"]),
        (&["--where", "name=x", "--where", "total=1"], &["all the columns"]),
        (&["--where", "total=1"], &["none of the rows (9) changed in shop.orders"]),
    ];
    for (flags, words) in cases {
        let run = decode(SHOP, flags).success();
        assert_eq!(run.stdout, "", "{flags:?}");
        assert_says(&run, &[&["note: no changes: "], words].concat());
    }
    assert_says(&decode("testdata/no-ddl.binlog", &["--include-gtids", absent]), &["have no GTIDs"]);
    let foreign = decode(SHOP, &["-j", "other.000001:4"]);
    assert_eq!((foreign.status, &*foreign.stdout), (Some(2), ""));
}

#[test]
fn a_flag_that_has_no_effect_is_noted() {
    let absent = "11111111-1111-1111-1111-111111111111:4";
    let present = decode(SHOP, &[]).lines()[4]["source"]["gtid"].as_str().unwrap().to_string();
    let cases: [(&[&str], &str); 6] = [
        (&["--exclude-gtids", absent], "--exclude-gtids matches no transaction"),
        (&["--include-gtids", &format!("{present},{absent}")], &format!("names {absent} too")),
        (&["--stop-position", "99999"], "before --stop-position shop.binlog:99999"),
        (&["--ssl-mode", "required"], "the connection flags have no effect"),
        (&["--skip-ops", "r"], "takes no snapshot"),
        (&["--tables", "orders", "--tables", "ordres"], "ordres"),
    ];
    for (flags, words) in cases {
        assert_says(&decode(SHOP, flags).success(), &[words]);
    }
    assert_eq!(decode(SHOP, &["--exclude-gtids", &present]).success().stderr, "");
}

#[test]
fn where_follows_a_row_on_either_side() {
    let found = |conditions: &[&str]| {
        changes(decode(SHOP, &conditions.iter().flat_map(|condition| ["--where", condition]).collect::<Vec<_>>()))
    };
    assert_eq!(found(&["id=7"]), "c7 u7 ddl u7");
    assert_eq!(found(&[" `ID` = 007 "]), "c7 u7 ddl u7");
    assert_eq!(found(&["shop.orders.id=8", "orders.id=9"]), "c8 d8 ddl c9 d9");
    assert_eq!(found(&["customers.id=7"]), "");
    assert_eq!(found(&["total=9.5"]), "c7 u7 ddl");
    assert_eq!(found(&["status=paid", "total=9.5"]), "", "the values are on different sides");
    assert_eq!(changes(decode("testdata/minimal-image.binlog", &["--where=id=1", "--where=title=edited"])), "u1");
    for wrong in ["id", "=7", "id>=7", "id!=7"] {
        assert_eq!(decode(SHOP, &["--where", wrong]).status, Some(2), "{wrong}");
    }
}

struct Brackets;

impl Format for Brackets {
    fn begin(&mut self, _: &Entry, out: &mut Vec<u8>) {
        out.push(b'(');
    }

    fn write(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        out.extend(change.op().code().bytes());
        Ok(())
    }

    fn commit(&mut self, _: &Entry, out: &mut Vec<u8>) {
        out.push(b')');
    }
}

fn formatted(log: impl AsRef<Path>, format: &mut dyn Format) -> String {
    let mut sink = Writer::new("memory", Vec::new());
    Pipeline::default().run(&mut Files::open([log]).unwrap(), format, &mut sink).unwrap();
    String::from_utf8(sink.inner).unwrap()
}

fn matching(condition: &str) -> Matching {
    Matching::new(Box::new(Brackets), vec![condition.parse().unwrap()])
}

#[test]
fn any_format_gets_only_whole_transactions_that_match() {
    assert_eq!(formatted(SHOP, &mut matching("id=7")), "(c)(u)(ddl)(u)");
    assert_eq!(formatted(SHOP, &mut matching("id=7").rows_only()), "(c)(u)(u)");
}

/// A column's type, a value and a near miss in SQL, and how a person may type the first.
const TYPED: &[(&str, &str, &str, &[&str])] = &[
    ("INT", "-7", "7", &["-7", "-07", "-7.0", "'-7'"]),
    ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551614", &["18446744073709551615"]),
    ("BOOL", "1", "0", &["true", "TRUE", "+1"]),
    ("BIT(9)", "b'101'", "4", &["5", "b'101'", "0x05"]),
    ("YEAR", "2024", "2025", &["2024"]),
    ("DECIMAL(10,2)", "9.5", "95", &["9.5", "9.50", "09.500"]),
    ("DECIMAL(10,2)", "0", "0.01", &["0", "-0.0", ".0"]),
    ("DECIMAL(10,0)", "100", "1", &["100", "100.0"]),
    ("DECIMAL(65,30)", "-0.25", "0.25", &["-.25"]),
    ("FLOAT", "0.1", "0.1000001", &["0.1", "1e-1"]),
    ("DOUBLE", "1e100", "1e99", &["1e100"]),
    ("DATE", "'2025-01-31'", "'2025-01-30'", &["2025-01-31", "2025/1/31", "20250131"]),
    ("DATE", "'0000-00-00'", "NULL", &["0000-00-00"]),
    (
        "DATETIME(3)",
        "'2025-01-31 14:05:00.5'",
        "'2025-01-31 14:05'",
        &["2025-01-31 14:05:00.5", "2025-01-31T14:05:00.500"],
    ),
    ("DATETIME", "'2025-01-31'", "'2025-01-31 00:00:01'", &["2025-01-31", "2025-01-31 0:00"]),
    ("TIMESTAMP NULL", "'2025-01-31 12:00'", "'2025-01-31 14:00'", &["2025-01-31 14:00", "2025-01-31 12:00:00Z"]),
    ("TIMESTAMP NULL", "0", "NULL", &["0000-00-00 00:00:00"]),
    ("TIME(2)", "'-100:05:00.25'", "'100:05:00.25'", &["-100:05:00.25", "-100:5:0.250"]),
    ("VARCHAR(9)", "'a=b''c'", "'A=b''c'", &["a=b'c", "'a=b''c'"]),
    ("VARCHAR(9)", "NULL", "'NULL'", &["NULL", "null"]),
    ("VARCHAR(9)", "'NULL'", "NULL", &["'NULL'"]),
    ("VARCHAR(9)", "''", "NULL", &["", "''"]),
    ("VARCHAR(9)", "'007'", "'7'", &["007"]),
    ("CHAR(9) CHARSET latin1", "'café'", "'cafe'", &["café"]),
    ("VARBINARY(9)", "0xFF00", "0xFF", &["0xFF00", "ff00", "X'ff00'", "/wA="]),
    ("BINARY(4)", "'ab'", "'abc'", &["'ab'", "0x61620000", "0x6162"]),
    ("BINARY(16)", "0x5F0C1A2B3D4E11EF9A6B0242AC110000", "0x5F", &["5F0C1A2B-3D4E-11EF-9A6B-0242AC110000"]),
    ("BINARY(16)", "0x11EF3D4E5F0C1A2B9A6B0242AC110000", "0x11", &["5f0c1a2b-3d4e-11ef-9a6b-0242ac110000"]),
    ("ENUM('new','paid')", "'paid'", "'new'", &["paid", "PAID"]),
    ("ENUM('a','A') COLLATE utf8mb4_bin", "'A'", "'a'", &["A"]),
    ("SET('a','b','c')", "'a,c'", "'a,b,c'", &["a,c", "C, a"]),
];

const MYSQL_TYPED: &[(&str, &str, &str, &[&str])] =
    &[("JSON", r#"'{"b": [1], "a": null}'"#, r#"'{"b": [1]}'"#, &[r#"{"b":[1],"a":null}"#])];

const MARIADB_TYPED: &[(&str, &str, &str, &[&str])] = &[
    ("UUID", "'5f0c1a2b-3d4e-11ef-9a6b-0242ac110000'", "UUID()", &["5F0C1A2B-3D4E-11EF-9A6B-0242AC110000"]),
    ("INET4", "'10.0.0.1'", "'10.0.0.0'", &["10.0.0.1"]),
    ("INET6", "'2001:db8::'", "'2001:db8::1'", &["2001:DB8:0::0"]),
];

fn values_match_as_typed(server: &Server) {
    let own = if server.version().is_mariadb() { MARIADB_TYPED } else { MYSQL_TYPED };
    let cases: Vec<_> = TYPED.iter().chain(own).collect();
    let columns: String = cases.iter().zip(0..).map(|(case, at)| format!(", c{at} {}", case.0)).collect();
    let (hits, misses): (Vec<_>, Vec<_>) = cases.iter().map(|case| (case.1, case.2)).unzip();
    let log = record(
        server,
        &format!(
            "SET sql_mode = '', time_zone = '+00:00'; CREATE TABLE typed (id INT{columns}) CHARSET utf8mb4;
             INSERT INTO typed VALUES (1, {}), (2, {})",
            hits.join(", "),
            misses.join(", ")
        ),
    );
    for (at, (kind, .., spellings)) in cases.iter().enumerate() {
        for typed in *spellings {
            let run = Run::of(command(["decode", &log, "--where", &format!("c{at}={typed}")]).env("TZ", "<+02>-2"));
            assert_eq!(changes(run), "c1", "{typed} in {kind}");
        }
    }
}

/// Runs `sql` in the database `shop`, and returns the path of a log that holds nothing else.
fn record(server: &Server, sql: &str) -> String {
    server.execute("FLUSH BINARY LOGS");
    server.execute(&format!("USE shop; {sql}"));
    server.binlogs().pop().unwrap().display().to_string()
}

fn text_shows_each_statement_once_and_steers_no_terminal(server: &Server) {
    let log = record(
        server,
        "CREATE TABLE `t\x1b` (id INT PRIMARY KEY, `n\u{202e}` TEXT) CHARSET utf8mb4;
         INSERT INTO `t\x1b` VALUES (1, 'a\x1b[2J\u{9b}\u{2066}\r\n  delete x''');
         CREATE TABLE bulk (id INT PRIMARY KEY AUTO_INCREMENT, pad TEXT, n INT) CHARSET latin1;
         INSERT INTO bulk VALUES (1, REPEAT('x', 60000), 0), (2, pad, 0), (3, 'y', 0);
         INSERT INTO bulk (pad, n) SELECT REPEAT('x', 60000), 0 FROM bulk a, bulk b, bulk c;
         BEGIN; UPDATE bulk SET n = n + 1; UPDATE bulk SET n = n + 1; COMMIT; TRUNCATE bulk",
    );
    let text = decode(&log, &["--format", "text"]).success().stdout;
    assert!(text.chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic()));
    assert!(text.contains(r"  insert shop.t\u{1b}  id=1  n\u{202e}='a\u{1b}[2J\u{9b}\u{2066}\r\n  delete x\''"));
    assert!(!text.contains("\n  delete x"));
    assert_eq!(text.matches("  -- UPDATE bulk SET n = n + 1\n  update shop.bulk  id=1\n      n: ").count(), 2);
    assert_eq!(text.matches("-- UPDATE").count(), 2);
    assert!(text.ends_with("\n  truncate shop.bulk\n\n"));
    // These transactions span several batches.
    assert_eq!(formatted(&log, &mut matching("bulk.id=30")), "(c)(uu)(t)");
    assert_eq!(formatted(&log, &mut matching("bulk.id=99")), "(t)", "a truncation may remove a row never seen");
}

#[test]
fn text_shows_what_changed() {
    let run = decode(SHOP, &["--format", "text", "-j", "1746", "--stop-position", "2696"]).success();
    let source = &decode(SHOP, &["-j", "1746"]).lines()[0]["source"];
    let heading =
        format!("2025-01-01 01:00:00+00:00  shop.binlog:1973  gtid {}  thread 9", source["gtid"].as_str().unwrap());
    let lines: Vec<_> = run.stdout.lines().collect();
    let update =
        [&heading, "  update shop.orders  id=7", "      status: 'new' -> 'paid'", "      total: 9.50 -> 12.00"];
    assert_eq!(lines[..4], update);
    assert_eq!(
        lines[8],
        "  delete shop.orders  id=8  customer=0xc81d4e2ebcf24b1a8c3d7e5a91f30c77  status='new'  total=120.00"
    );
}

#[test]
fn text_takes_every_recorded_log_and_colour_adds_only_colour() {
    let colours = regex::Regex::new("\x1b\\[[0-9]+m").unwrap();
    let logs = fs::read_dir("testdata").unwrap().map(|entry| entry.unwrap().path());
    for log in logs.filter(|log| log.extension().unwrap() == "binlog" && !log.to_str().unwrap().contains("statements"))
    {
        let (plain, coloured) = (formatted(&log, &mut Text::new(false)), formatted(&log, &mut Text::new(true)));
        assert_ne!(plain, coloured);
        assert_eq!(plain, colours.replace_all(&coloured, ""), "{}", log.display());
    }
}

/// Waits for the server's next second, and returns it.
fn next_second(server: &Server) -> String {
    let mut connection = server.connect();
    let mut now = || connection.query_first::<String, _>("SELECT CONCAT(UTC_TIMESTAMP(), 'Z')").unwrap().unwrap();
    let first = now();
    std::iter::repeat_with(now).find(|time| *time != first).unwrap()
}

/// The logs are the same to a range whether they are read whole, from a later file, or from the server.
fn ranges_start_late_and_lose_nothing(server: &Server) {
    record(server, "CREATE TABLE old (id INT PRIMARY KEY, a INT UNSIGNED); INSERT INTO old VALUES (1, 1)");
    record(
        server,
        "ALTER TABLE old ADD b ENUM('x', 'y'); XA START 'x'; INSERT INTO old VALUES (2, 2, 'y'); XA END 'x'; XA PREPARE 'x'",
    );
    record(server, "INSERT INTO old VALUES (3, 3, 'x')");
    let (time, position) = (next_second(server), server.position());
    let position = format!("{}:{}", position.file, position.offset);
    server.execute(
        "USE shop; CREATE TABLE fresh (id INT) CHARSET utf8mb4; INSERT INTO fresh VALUES (4); XA COMMIT 'x';
         ALTER TABLE old CHANGE a renamed INT UNSIGNED; INSERT INTO old VALUES (5, 4000000000, 'y');
         FLUSH BINARY LOGS; CREATE TABLE named (id INT, name TEXT); INSERT INTO named VALUES (6, 'é');
         RENAME TABLE old TO moved; DELETE FROM moved WHERE id = 1; ALTER TABLE named DROP name",
    );
    let (folder, logs) = (temp_dir(), server.binlogs());
    let copy = |log: &Path| folder.path().join(log.file_name().unwrap());
    logs.iter().for_each(|log| _ = fs::copy(log, copy(log)).unwrap());

    let whole = decode(folder.path(), &[]).success().stdout;
    let expected = &whole[whole.find(r#"{"op":"ddl","before":null,"after":null,"sql":"CREATE TABLE fresh"#).unwrap()..];
    assert!(expected.contains(r#"{"id":2,"a":2,"b":"y"}"#) && expected.contains(r#""renamed":4000000000"#));
    let starts = [["--start-datetime", &time], ["--start-position", &position]];
    for start in &starts {
        assert_eq!(decode(folder.path(), start).success().stdout, expected, "{start:?}");
        assert_eq!(decode(server.url(), start).success().stdout, expected, "{start:?}");
        let url = server.url();
        assert_eq!(decode(folder.path(), &[start, &["--schema-from", &url][..]].concat()).success().stdout, expected);
    }
    assert_eq!(decode(server.url(), &[]).success().stdout, whole);
    assert_eq!(changes(decode(server.url(), &["--where", "id=5"])), "c5 ddl");

    // Damage shows which files are read.
    let damaged = copy(&logs[logs.len() - 4]);
    fs::write(&damaged, &fs::read(&damaged).unwrap()[..400]).unwrap();
    for start in &starts {
        assert_eq!(changes(decode(folder.path(), &[start, &["--tables", "fresh"][..]].concat())), "ddl c4");
        assert_eq!(decode(folder.path(), start).status, Some(1));
    }

    let late = decode(server.url(), &["-j", &format!("{}0:4", position.split(':').next().unwrap())]).success();
    assert_says(&late, &["past the end of the logs"]);
    assert_says(&decode(server.url(), &["--start-datetime", "2090-01-01"]).success(), &["no changes"]);
    let oldest = logs[0].file_name().unwrap().to_str().unwrap();
    server.execute(&format!("PURGE BINARY LOGS TO '{}'", logs[1].file_name().unwrap().display()));
    for start in [["--start-datetime", "2001-01-01"], ["-j", &format!("{oldest}:4")]] {
        let run = decode(server.url(), &[&start[..], &["--tables", "fresh"]].concat());
        assert_says(&run, &["before the server's oldest log"]);
        assert_eq!(changes(run), "ddl c4");
    }
}

/// A log is dated by the start of the statement that ended the one before it.
fn a_log_that_is_dated_early_hides_nothing(server: &Server) {
    let time = next_second(server);
    server.execute("INSERT INTO shop.fresh VALUES (7)");
    server.execute("SET timestamp = UNIX_TIMESTAMP() - 600; FLUSH BINARY LOGS");
    server.execute("INSERT INTO shop.fresh VALUES (8)");
    assert_eq!(changes(decode(server.data_dir(), &["--start-datetime", &time])), "c7 c8");
    assert_eq!(changes(decode(server.url(), &["--start-datetime", &time])), "c7 c8");
}

fn on_a_server(version: Version) {
    let options: &[_] = if version.is_mariadb() { &[] } else { &["--binlog-rows-query-log-events=ON"] };
    let server = Server::start(version, options);
    server.execute("CREATE DATABASE shop CHARSET latin1");
    ranges_start_late_and_lose_nothing(&server);
    values_match_as_typed(&server);
    text_shows_each_statement_once_and_steers_no_terminal(&server);
    a_log_that_is_dated_early_hides_nothing(&server);

    server.execute("CREATE USER reader IDENTIFIED BY 's3cret'; GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader");
    let url = format!("mysql://reader:s3cret@127.0.0.1:{}", server.port());
    server.execute("SET GLOBAL binlog_format = STATEMENT");
    assert_eq!(changes(decode(&url, &["--tables", "fresh"])), "ddl c4 c7 c8", "today's settings do not matter");
    let refused = decode(url.replace("s3cret", "s3cret2"), &[]);
    assert!(refused.status == Some(1) && !refused.stderr.contains("s3cret"), "{}", refused.stderr);
}

test_each_version!(on_a_server: mysql_5_7 MySql57, mysql_8_4 MySql84, mariadb MariaDb, mariadb_11_8 MariaDb118);

#[test]
fn a_misplaced_url_keeps_its_password() {
    for url in
        ["mysql://u:s3cret@127.0.0.1:x", "mysql:/u:s3cret@127.0.0.1", "u:s3cret@127.0.0.1", "127.0.0.1?password=s3cret"]
    {
        for args in [&["decode", url][..], &["decode", SHOP, url], &["stats", url], &["events", url]] {
            let run = rowtide(args);
            assert!(run.status != Some(0) && !run.stderr.contains("s3cret"), "{args:?}: {}", run.stderr);
        }
    }
}
