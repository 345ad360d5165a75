//! Scripts from `--format sql` and `--format undo`, run by each server's own command-line client.
#![cfg(feature = "cli")]

mod redo;
mod undo;

use std::io::{Seek, Write};
use std::process::Command;

use fastrand::Rng;
use mysql::prelude::Queryable;

use crate::support::random_tables::{self, RandomTable, contents, quoted};
use crate::support::{Position, Run, Server, Version, rowtide, test_each_version};

/// A session in which a careless script goes wrong.
const HOSTILE: [&str; 3] = [
    "--default-character-set=gbk",
    "--safe-updates",
    "--init-command=SET time_zone = '+09:15', sql_mode = 'ANSI,TRADITIONAL,PAD_CHAR_TO_FULL_LENGTH'",
];

test_each_version!(random_changes);
test_each_version!(scripts);

/// A server with an account, `dml`, that can only read and write rows.
fn start_server(version: Version) -> Server {
    let has_gtids = matches!(version, Version::MySql80 | Version::MySql96);
    let server = if has_gtids { Server::with_gtids } else { Server::start }(version, &["--innodb-file-per-table=0"]);
    server.execute("CREATE USER dml@'127.0.0.1'; GRANT SELECT, INSERT, UPDATE, DELETE ON *.* TO dml@'127.0.0.1'");
    server
}

fn random_changes(version: Version) {
    let server = start_server(version);
    let seeds = std::env::var("ROWTIDE_SEEDS").map_or(1, |count| count.parse().unwrap());
    (0..seeds).for_each(|seed| random_changes_go_back_and_forth(&server, seed * 5 + version as u64));
}

fn scripts(version: Version) {
    let server = start_server(version);
    conflicts_roll_back(&server);
    undo_refuses_what_it_cannot_reverse(&server);
    foreign_keys_hold(&server);
    ddl_is_replayed(&server);
    large_undo_keeps_its_order(&server);
    undo::is_exact_or_changes_nothing(&server);
    redo::is_exact_or_refused(&server);
    match version {
        Version::MySql57 => names_are_needed(&server),
        Version::MySql84 => partial_json_keeps_its_types(&server),
        Version::MariaDb | Version::MariaDb118 => history_is_left_to_the_server(&server),
        _ => {}
    }
    if matches!(version, Version::MySql84 | Version::MariaDb | Version::MariaDb118) {
        every_code_comes_back(&server);
        full_metadata_is_enough(&server);
    }
}

/// A stretch of a server's log.
struct Stretch<'a> {
    server: &'a Server,
    start: Position,
    stop: Position,
}

impl<'a> Stretch<'a> {
    fn of(server: &'a Server, sql: &str) -> Self {
        let start = server.position();
        server.execute(sql);
        Self { server, start, stop: server.position() }
    }

    fn decode(&self, format: &str, flags: &[&str]) -> Run {
        let file = self.server.data_dir().join(&self.start.file).display().to_string();
        let (start, stop) = (self.start.to_string(), self.stop.to_string());
        let range = ["--start-position", &start, "--stop-position", &stop];
        rowtide([&["decode", &file, "--format", format], &range[..], flags].concat())
    }

    fn decode_from_server(&self, format: &str, flags: &[&str]) -> Run {
        let (start, stop) = (self.start.to_string(), self.stop.to_string());
        let range = ["--start-position", &start, "--stop-position", &stop];
        rowtide([&["decode", &self.server.url(), "--format", format], &range[..], flags].concat())
    }

    #[track_caller]
    fn script(&self, format: &str) -> String {
        self.decode(format, &[]).success().stdout
    }

    #[track_caller]
    fn assert_refused(&self, flags: &[&str], reason: &str) {
        let run = self.decode("undo", flags);
        assert_eq!((run.status, &*run.stdout), (Some(1), ""), "{reason}: {}", run.stderr);
        assert!(run.stderr.contains(reason), "{reason}: {}", run.stderr);
    }
}

fn pipe(server: &Server, user: &str, flags: &[&str], script: &str) -> Run {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(script.as_bytes()).and_then(|()| input.rewind()).unwrap();
    let mut client = Command::new(server.programs_dir().join("mysql"));
    client.args(["--no-defaults", "-h127.0.0.1", &format!("-P{}", server.port()), "-u", user]).args(flags);
    client.stdin(input).output().unwrap().into()
}

#[track_caller]
fn apply(server: &Server, user: &str, script: &str) {
    let run = pipe(server, user, &HOSTILE, script);
    let line =
        run.stderr.split("at line ").nth(1).and_then(|rest| rest.split([':', ' ']).next()?.parse::<usize>().ok());
    let statement = line.and_then(|line| script.lines().nth(line - 1)).unwrap_or_default();
    assert_eq!(run.status, Some(0), "{:.2000}\n{statement:.2000}", run.stderr);
}

#[track_caller]
fn assert_holds(server: &Server, database: &str, expected: &std::collections::BTreeMap<String, Vec<String>>) {
    let found = contents(server, database);
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()));
    for ((table, found), expected) in found.iter().zip(expected.values()) {
        let only = |these: &[String], those: &[String]| {
            Vec::from_iter(these.iter().filter(|row| !those.contains(row)).map(|row| format!("{row:.600}")).take(3))
        };
        assert!(found == expected, "{database}.{table}: {:#?} for {:#?}", only(found, expected), only(expected, found));
    }
}

/// Makes a database in a new log file, and runs `sql` in it.
fn set_up(server: &Server, database: &str, sql: &str) {
    server.execute(&format!("FLUSH LOGS; CREATE DATABASE {database} CHARSET utf8mb4; USE {database}; {sql}"));
}

/// Runs `sql`, undoes it, and does it again, checking the tables at each step.
#[track_caller]
fn go_back_and_forth(server: &Server, database: &str, sql: &str, flags: &[&str]) {
    let start = contents(server, database);
    let changes = Stretch::of(server, &format!("USE {}; {sql}", quoted(database)));
    let end = contents(server, database);
    assert_ne!(start, end);
    apply(server, "dml", &changes.decode("undo", flags).success().stdout);
    assert_holds(server, database, &start);
    apply(server, "dml", &changes.decode("sql", flags).success().stdout);
    assert_holds(server, database, &end);
}

fn random_changes_go_back_and_forth(server: &Server, seed: u64) {
    let (rng, database) = (&mut Rng::with_seed(seed), &format!("r`{seed}\\ 表"));
    let tables = RandomTable::set(rng, server.version(), database);
    server.execute("FLUSH LOGS");
    let mut start =
        vec![random_tables::SESSION.into(), format!("CREATE DATABASE {} CHARSET utf8mb4", quoted(database))];
    start.push(format!("USE {}", quoted(database)));
    for table in &tables {
        start.push(table.create.clone());
        start.extend((0..8).map(|_| table.insert(rng)));
    }
    let mut whole = Stretch::of(server, &start.join(";\n"));
    let mut changes = vec![random_tables::SESSION.to_owned()];
    for _ in 0..100 {
        changes.push("BEGIN".into());
        changes.extend((0..rng.u8(1..12)).map(|_| tables[rng.usize(..tables.len())].change(rng)));
        changes.push("COMMIT".into());
    }
    go_back_and_forth(server, database, &changes.join(";\n"), &[]);

    // A copy, made from nothing but the log.
    let end = contents(server, database);
    whole.stop = server.position();
    server.execute(&format!("DROP DATABASE {}", quoted(database)));
    apply(server, "root", &whole.script("sql"));
    assert_holds(server, database, &end);
}

/// What a script's failed check prints. The build of MySQL 5.7 that the tests use has only numbers for its errors.
fn check_failure(server: &Server, word: &'static str) -> &'static str {
    if server.version() == Version::MySql57 { "ERROR 1231" } else { word }
}

fn conflicts_roll_back(server: &Server) {
    set_up(
        server,
        "c",
        "CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(9), note INT); CREATE TABLE bag (v CHAR(2), KEY (v))",
    );
    let fill = "USE c; DELETE FROM t; DELETE FROM bag; INSERT t VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0)";
    let mistake = "USE c; INSERT bag VALUES ('x'); DELETE FROM t WHERE id = 3; UPDATE t SET name = 'bad'; \
                   INSERT t VALUES (4, 'd', 0); INSERT t VALUES (5, 'e', 0)";
    let conflict = check_failure(server, "CONFLICT");
    for (later, message) in [
        ("UPDATE c.t SET name = 'BAD' WHERE id = 1", conflict),
        ("UPDATE c.t SET name = 'bad ' WHERE id = 1", conflict),
        ("UPDATE c.t SET name = 'a' WHERE id = 1", conflict),
        ("DELETE FROM c.t WHERE id = 2", conflict),
        ("UPDATE c.t SET note = NULL WHERE id = 4", conflict),
        ("UPDATE c.bag SET v = 'X'", conflict),
        ("INSERT c.t VALUES (3, 'new', 0)", "ERROR 1062"),
    ] {
        server.execute(fill);
        let script = Stretch::of(server, mistake).script("undo");
        server.execute(later);
        let before = contents(server, "c");
        let run = pipe(server, "dml", &[], &script);
        assert!(run.status == Some(1) && run.stderr.contains(message), "{later}: {run:?}");
        assert!(pipe(server, "dml", &["--force"], &script).stderr.contains(message));
        assert_holds(server, "c", &before);
    }
    server.execute(fill);
    let script = Stretch::of(server, mistake).script("undo");
    server.execute("UPDATE c.t SET note = 7 WHERE id = 1");
    apply(server, "dml", &script);
    assert_eq!(contents(server, "c")["t"], ["'1', 'a', '7'", "'2', 'b', '0'", "'3', 'c', '0'"]);
    assert_eq!(pipe(server, "dml", &[], &script).status, Some(1), "a second run must fail");
}

fn undo_refuses_what_it_cannot_reverse(server: &Server) {
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, v INT, b BLOB); CREATE TABLE u (id INT); CREATE TABLE w (id INT)";
    set_up(server, "n", &format!("{tables}; INSERT t VALUES (1, 1, 'b'), (2, 2, 'b')"));
    go_back_and_forth(server, "n", "SET binlog_row_image = NOBLOB; UPDATE t SET v = v + 1", &[]);

    let minimal = Stretch::of(server, "INSERT n.u VALUES (1); SET binlog_row_image = MINIMAL; UPDATE n.t SET v = 9");
    minimal.assert_refused(&[], "binlog_row_image");
    minimal.assert_refused(&["--on-bad-event", "skip"], "binlog_row_image");
    let partial = minimal.decode("undo", &["--allow-partial-undo"]).success();
    assert!(partial.stderr.contains("not undone in full") && partial.stdout.starts_with("-- not undone in full"));
    apply(server, "dml", &partial.stdout);
    assert!(contents(server, "n")["u"].is_empty());
    let end = contents(server, "n")["t"].clone();
    server.execute("UPDATE n.t SET v = 0");
    apply(server, "dml", &minimal.script("sql"));
    assert_eq!(contents(server, "n")["t"], end);

    let update = Stretch::of(server, "UPDATE n.t SET v = 5, b = 'c'");
    update.assert_refused(&["--exclude-columns", "b"], "filtered out");
    let truncation = Stretch::of(server, "UPDATE n.t SET v = 6; TRUNCATE n.u");
    truncation.assert_refused(&["--skip-ops", "t,ddl"], "n.u: it was truncated");
    truncation.decode("undo", &["--tables", "t"]).success();
    Stretch::of(server, "DROP TABLE n.w").assert_refused(&[], "DDL dropped");
    let altered = Stretch::of(server, "UPDATE n.t SET v = 7; ALTER TABLE n.t ADD z INT");
    altered.assert_refused(&["--skip-ops", "ddl"], "n.t: DDL changed it");
    Stretch::of(server, "UPDATE n.t SET v = 8; CREATE TABLE n.other (id INT)").decode("undo", &[]).success();
    let statement = Stretch::of(server, "SET binlog_format = STATEMENT; UPDATE n.t SET v = 1");
    statement.assert_refused(&["--on-bad-event", "skip"], "logged as a statement");
}

fn foreign_keys_hold(server: &Server) {
    let child = |name, action| format!("CREATE TABLE {name} (p INT, FOREIGN KEY (p) REFERENCES parent (id) {action})");
    let tables = [
        "CREATE TABLE parent (id INT PRIMARY KEY)".into(),
        child("follower", "ON DELETE CASCADE ON UPDATE CASCADE"),
        child("holder", ""),
        "CREATE TABLE tree (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)"
            .into(),
        "INSERT parent VALUES (1), (2), (3), (4); INSERT follower VALUES (1), (2), (2), (3), (4)".into(),
    ];
    set_up(server, "f", &tables.join(";"));
    let changes = "INSERT parent VALUES (5); INSERT holder VALUES (5); INSERT follower VALUES (5); \
                   INSERT tree VALUES (1, 1), (2, 1); UPDATE parent SET id = 9 WHERE id = 2; \
                   SET foreign_key_checks = 0; DELETE FROM parent WHERE id = 3; INSERT holder VALUES (77)";
    go_back_and_forth(server, "f", changes, &[]);

    let insert = Stretch::of(server, "INSERT f.parent VALUES (6)").script("undo");
    server.execute("INSERT f.follower VALUES (6)");
    assert!(pipe(server, "dml", &[], &insert).stderr.contains(check_failure(server, "CONFLICT")));

    let logs_cascades = server.version() == Version::MySql96;
    if logs_cascades {
        go_back_and_forth(server, "f", "DELETE FROM parent WHERE id = 9", &[]);
    }
    // In a file of its own, the log says nothing of the tables.
    server.execute("FLUSH LOGS");
    let (start, delete) = (contents(server, "f"), Stretch::of(server, "DELETE FROM f.parent WHERE id = 1"));
    let (end, schema) = (contents(server, "f"), ["--schema-from", &server.url()]);
    delete.assert_refused(&[&schema[..], &["--tables", "parent"]].concat(), "cascaded to f.follower");
    if !logs_cascades {
        delete.assert_refused(&schema, "cascaded to f.follower, and the server did not log that");
    }
    server.execute("INSERT f.parent VALUES (1); INSERT f.follower VALUES (1)");
    assert_holds(server, "f", &start);
    apply(server, "dml", &delete.decode("sql", &schema).success().stdout);
    assert_holds(server, "f", &end);

    if !logs_cascades && server.version() != Version::MySql57 {
        server.execute("SET GLOBAL binlog_row_metadata = FULL");
        Stretch::of(server, "DELETE FROM f.parent WHERE id = 4").assert_refused(&[], "foreign keys are not known");
        server.execute("SET GLOBAL binlog_row_metadata = DEFAULT");
    }
}

fn ddl_is_replayed(server: &Server) {
    server.execute("FLUSH LOGS");
    let log = Stretch::of(
        server,
        r#"CREATE DATABASE d CHARSET utf8mb4; USE d; SET sql_mode = 'ANSI_QUOTES,REAL_AS_FLOAT';
        CREATE TABLE "t" (r REAL, s VARCHAR(9) DEFAULT 'a;\\b' /* it's */) -- the end
        ; INSERT t (r) VALUES (0.1); TRUNCATE t; INSERT t (r) VALUES (0.2);
        SET sql_mode = 'NO_BACKSLASH_ESCAPES'; ALTER TABLE t ADD z CHAR(2) DEFAULT 'x\';
        CREATE PROCEDURE p() BEGIN SELECT ';;'; SELECT 2; END;
        CREATE TABLE copy AS SELECT * FROM t; RENAME TABLE t TO renamed; INSERT renamed (r) VALUES (3)"#,
    );
    let end = contents(server, "d");
    let (start, url) = (log.start.to_string(), server.url());
    let streamed = rowtide(["stream", &url, "--startup", &start, "--until-caught-up", "--format", "sql"]).success();
    for script in [log.script("sql"), streamed.stdout] {
        server.execute("DROP DATABASE d");
        apply(server, "root", &script);
        assert_holds(server, "d", &end);
        assert_eq!(server.connect().query_first("CALL d.p()").unwrap(), Some(";;".to_owned()));
    }
    let snapshot = ["stream", &url, "--startup", "snapshot", "--tables", r"d\.renamed", "--format", "sql"];
    let script = rowtide(snapshot).success().stdout;
    server.execute("TRUNCATE d.renamed");
    apply(server, "dml", &script);
    assert_holds(server, "d", &end);
    assert_eq!(rowtide(["stream", &url, "--format", "undo"]).status, Some(2));
}

/// Enough to spill to a file, in transactions that span batches. Each update depends on the one before.
fn large_undo_keeps_its_order(server: &Server) {
    set_up(server, "l", "CREATE TABLE t (id INT PRIMARY KEY, n INT, v TEXT); INSERT t VALUES (1, 0, ''), (2, 0, '')");
    let updates = "UPDATE t SET n = n + 1, v = REPEAT(CONCAT(n, '.'), 2000);".repeat(100);
    go_back_and_forth(server, "l", &format!("BEGIN; {updates} COMMIT; {updates} DO 0"), &[]);
}

fn names_are_needed(server: &Server) {
    set_up(server, "x", "CREATE TABLE t (id INT); FLUSH LOGS");
    let insert = Stretch::of(server, "INSERT x.t VALUES (1)");
    insert.assert_refused(&[], "x.t: the log lacks its column names");
    let redo = insert.decode("sql", &[]);
    assert!(redo.status == Some(1) && redo.stdout.is_empty() && redo.stderr.contains("--schema"), "{redo:?}");
}

fn partial_json_keeps_its_types(server: &Server) {
    let document = "JSON_OBJECT('n', 1, 'l', JSON_ARRAY(1.50, DATE'2020-01-01'), 'd', 0.30000000000000004e0)";
    let table = "CREATE TABLE t (id INT PRIMARY KEY, j JSON, k JSON)";
    set_up(server, "j", &format!("{table}; INSERT t VALUES (1, {document}, {document})"));
    let edits = "SET binlog_row_value_options = PARTIAL_JSON; UPDATE t SET j = JSON_SET(j, '$.n', 2); \
                 UPDATE t SET j = JSON_REMOVE(j, '$.n'), k = JSON_SET(k, '$.n', 1)";
    go_back_and_forth(server, "j", edits, &[]);
}

fn history_is_left_to_the_server(server: &Server) {
    let table = "CREATE TABLE t (id INT PRIMARY KEY, v INT) WITH SYSTEM VERSIONING";
    set_up(server, "h", &format!("{table}; INSERT t VALUES (1, 1), (2, 2)"));
    go_back_and_forth(server, "h", "UPDATE t SET v = 5; DELETE FROM t WHERE id = 1; INSERT t VALUES (3, 3)", &[]);
}

/// Every byte of each single-byte charset, and every pair of those that are written as UTF-8.
fn every_code_comes_back(server: &Server) {
    let listing = "SELECT CHARACTER_SET_NAME FROM information_schema.CHARACTER_SETS WHERE MAXLEN = 1";
    let singles: Vec<String> = server.connect().query(listing).unwrap();
    let bytes = Vec::from_iter((0..=0xFF).map(|byte| format!("({byte})"))).join(",");
    let pairs = "SELECT CHAR(a.n, b.n) FROM bytes a, bytes b WHERE a.n > 128 AND b.n >= 64";
    let sources = singles.iter().map(|charset| (&**charset, "SELECT CHAR(n) FROM bytes"));
    let (mut tables, mut inserts) = (format!("CREATE TABLE bytes (n INT); INSERT bytes VALUES {bytes}"), String::new());
    for (charset, source) in sources.chain(["gbk", "gb2312", "euckr"].map(|charset| (charset, pairs))) {
        tables += &format!("; CREATE TABLE in_{charset} (v VARCHAR(2) CHARSET {charset})");
        inserts += &format!("INSERT IGNORE in_{charset} {source};");
    }
    set_up(server, "e", &tables);
    let script = Stretch::of(server, &format!("USE e; {inserts} DO 0")).script("sql");
    let end = contents(server, "e");
    end.keys().filter(|table| *table != "bytes").for_each(|table| server.execute(&format!("TRUNCATE e.{table}")));
    // One packet takes a fraction of the client's time.
    server.execute(&script);
    assert_holds(server, "e", &end);
}

fn full_metadata_is_enough(server: &Server) {
    let table = "CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, v CHAR(3), at DATETIME ON UPDATE NOW())";
    set_up(server, "m", &format!("{table}; INSERT t VALUES (1, 'a', '2020-01-01'), (2, 'b', NULL); FLUSH LOGS"));
    server.execute("SET GLOBAL binlog_row_metadata = FULL");
    go_back_and_forth(server, "m", "UPDATE t SET v = 'é', at = at; DELETE FROM t WHERE id = 2", &[]);
}
