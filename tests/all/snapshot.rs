//! The snapshot's promise: with writers running, the output is a strict changelog that ends equal to the tables.
//!
//! `ROUNDS=50 cargo test --test all snapshot::writers` tries more seeds.

#![cfg(feature = "cli")]

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use mysql::prelude::Queryable;
use serde_json::{Value, json};

use crate::support::live::{Job, PATIENCE, check_strict_changelog, hold_snapshot_open, reader_url, wait_until};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Server, SharedServer, Version, command, rowtide, test_each_version};

const ROWS: u32 = 120;

/// Tables by name, key columns, and SQL for the key's values from a number `#`. Different numbers give different keys.
const KEYS: &[(&str, &str, &str)] = &[
    ("sparse", "id BIGINT UNSIGNED PRIMARY KEY", "18446744073709551615 - # * # * 1000000007"),
    ("signed", "id MEDIUMINT PRIMARY KEY", "(# - 150) * 7"),
    ("fixed", "id BINARY(4) PRIMARY KEY", "CONCAT(ELT(1 + # % 4, 0x00, 0x27, 0x5C, 0xFF), CHAR(# DIV 4))"),
    ("bytes", "id VARBINARY(9) PRIMARY KEY", "CONCAT(CHAR(# DIV 4), REPEAT(0x00, # % 4))"),
    ("words", "id VARCHAR(9) CHARSET utf8mb4 PRIMARY KEY", "CONCAT(ELT(1 + # % 5, 'a', 'B', 'é', '_', '\\''), #)"),
    ("swedish", "id CHAR(9) CHARSET latin1 PRIMARY KEY", "CONCAT(ELT(1 + # % 4, 'z', 'Ä', 'Y', 'ü'), #)"),
    ("prefix", "id TEXT, PRIMARY KEY (id(6))", "CONCAT(ELT(1 + # % 2, 'k', 'L'), #, ' and a tail')"),
    ("blob_prefix", "id BLOB, PRIMARY KEY (id(4))", "UNHEX(SHA2(#, 256))"),
    ("members", "id ENUM('z', 'a', '3', 'm'), id2 INT, PRIMARY KEY (id, id2)", "1 + # % 4, #"),
    (
        "pair",
        "id VARCHAR(3), id2 DATETIME(3), PRIMARY KEY (id, id2 DESC)",
        "ELT(1 + # % 3, 'a', 'B', 'c'), '2025-01-01' + INTERVAL # * 1000 MICROSECOND",
    ),
    ("amounts", "id DECIMAL(30, 12), id2 FLOAT, PRIMARY KEY (id, id2)", "(# % 9 - 4) / 3, (# - 100) / 7"),
    ("clock", "id TIME(1), id2 BIT(9), PRIMARY KEY (id, id2)", "SEC_TO_TIME((# % 20 - 10) * 50000.5), #"),
    ("uniq", "id TIMESTAMP NOT NULL DEFAULT '2000-01-01', UNIQUE KEY (id)", "'2025-03-30' + INTERVAL # MINUTE"),
    ("flags", "id SET(MEMBERS) PRIMARY KEY", "# DIV 4 | (# & 1) << 20 | (# & 2) << 62"),
    ("bits", "id BIT(64) PRIMARY KEY", "# DIV 4 | (# & 1) << 20 | (# & 2) << 62"),
    ("blank", "id ENUM('b', '', '0', '-1'), id2 YEAR, PRIMARY KEY (id, id2)", "# % 5, IF(# = 2, 0, 1901 + #)"),
    ("last_member", "id INT, id2 ENUM('z', 'a', 'm', 'b', 'y'), PRIMARY KEY (id, id2)", "# DIV 5, 1 + # % 5"),
    ("zeros", "id DOUBLE, id2 FLOAT(7, 2), PRIMARY KEY (id, id2)", "(# % 3 - 1) * (# % 7) * 1e0 / 3, (# - 100) / 7"),
    (
        "no_dates",
        "id DATE, id2 TIMESTAMP(2) NOT NULL DEFAULT '2000-01-01', PRIMARY KEY (id, id2)",
        "ELT(1 + # % 5, '0000-00-00', '2020-00-00', '2020-02-00', '2020-02-31', '0000-01-01'), \
         IF(# < 5, '0000-00-00', CONCAT('2001-01-01 00:00:0', # / 100))",
    ),
    ("downward", "id INT, id2 CHAR(4), PRIMARY KEY (id DESC, id2)", "# % 3, #"),
    (
        "padded",
        "id CHAR(6) CHARSET utf8mb4 PRIMARY KEY",
        "CONCAT(# DIV 6, REPEAT('\\t', # % 6 DIV 2), REPEAT('!', # % 2))",
    ),
    (
        "expanding",
        "id VARCHAR(20) COLLATE utf8mb4_unicode_ci, PRIMARY KEY (id(7))",
        "CONCAT(IF(# & 2, 'ssss', 'ßß'), LPAD(# DIV 4, 3, 0), IF(# & 2, 'z', 'a'), # % 2, ' and a tail')",
    ),
    ("general", "id VARCHAR(40) COLLATE utf8mb4_general_ci, PRIMARY KEY (id(9))", "LEFT(SHA2(#, 256), 32)"),
    ("exact", "id VARCHAR(40) COLLATE utf8mb4_bin, PRIMARY KEY (id(9))", "LEFT(SHA2(#, 256), 32)"),
    ("shared_prefix", "id VARBINARY(40), id2 INT, PRIMARY KEY (id(1), id2)", "CONCAT('a', LEFT(SHA2(#, 256), 32)), #"),
];

const MYSQL_8_KEYS: &[(&str, &str, &str)] = &[(
    "levels",
    "id VARCHAR(9) COLLATE utf8mb4_0900_as_cs PRIMARY KEY",
    "CONCAT(ELT(1 + # % 5, 'a', 'A', 'á', 'Á', 'a '), # DIV 5)",
)];

const MARIADB_KEYS: &[(&str, &str, &str)] = &[
    ("uuids", "id UUID PRIMARY KEY", "CONCAT(LEFT(MD5(#), 12), '11ef9', LEFT(SHA1(#), 15))"),
    (
        "addresses",
        "id INET6, id2 INET4, PRIMARY KEY (id, id2)",
        "CONCAT(HEX(# % 3 * 30000), '::1'), CONCAT(#, '.0.0.1')",
    ),
    ("hashed", "id TEXT NOT NULL, UNIQUE (id)", "LEFT(SHA2(#, 256), 32)"),
    (
        "unpadded",
        "id CHAR(6) COLLATE utf8mb4_general_nopad_ci PRIMARY KEY",
        "CONCAT(# DIV 6, REPEAT('\\t', # % 6 DIV 2), REPEAT('!', # % 2))",
    ),
    (
        "levels",
        "id VARCHAR(9) COLLATE utf8mb4_uca1400_as_cs PRIMARY KEY",
        "CONCAT(ELT(1 + # % 5, 'a', 'A', 'á', 'Á', 'a '), # DIV 5)",
    ),
];

/// Lets a key have zero dates, and an ENUM's error value.
const LAX: &str = "SET sql_mode = 'ALLOW_INVALID_DATES';";

fn tables(version: Version) -> Vec<(&'static str, &'static str, &'static str)> {
    let own = match version {
        Version::MySql57 => &[],
        _ if version.is_mariadb() => MARIADB_KEYS,
        _ => MYSQL_8_KEYS,
    };
    [KEYS, own].concat()
}

fn create_tables(server: &Server) {
    let members = Vec::from_iter((0..64).map(|member| format!("'m{member}'"))).join(", ");
    let mut sql = format!("{LAX} DROP DATABASE IF EXISTS t; CREATE DATABASE t; USE t;");
    for (name, key, values) in tables(server.version()) {
        let key = key.replace("MEMBERS", &members);
        let rows: Vec<_> =
            (0..ROWS).map(|row| format!("(0, {})", values.replace('#', &(2 * row).to_string()))).collect();
        sql += &format!("CREATE TABLE `{name}` (n INT, {key}); INSERT INTO `{name}` VALUES {};", rows.join(", "));
    }
    server.execute(&(sql + "CREATE TABLE heap (n INT); INSERT INTO heap VALUES (1), (1), (2), (NULL)"));
}

/// Inserts, updates, deletes and moves keys until `done`. Clashes and deadlocks just undo their transaction.
fn write(server: &Server, seed: u64, done: &AtomicBool) {
    let (mut random, mut session, tables) = (Rng::with_seed(seed), server.connect(), tables(server.version()));
    session.query_drop(format!("{LAX} USE t")).unwrap();
    while !done.load(Ordering::Relaxed) {
        let xa = (random.u8(..25) == 0).then(|| format!("'{seed}'"));
        session.query_drop(xa.as_ref().map_or("BEGIN".into(), |id| format!("XA START {id}"))).unwrap();
        for &(name, key, values) in &tables {
            let columns = if key.contains("id2") { "id, id2" } else { "id" };
            let mut any_key = || values.replace('#', &random.u32(..2 * ROWS).to_string());
            let (insert, moved) = (format!("INSERT INTO `{name}` VALUES ({seed}, {})", any_key()), any_key());
            let some = format!("WHERE CRC32(CONCAT({columns})) % 60 = {}", random.u32(..60));
            let statement = match random.u8(..16) {
                0 | 1 => insert,
                2 => format!("UPDATE `{name}` SET n = n + 1 {some}"),
                3 => format!("DELETE FROM `{name}` {some} LIMIT 1"),
                4 if columns == "id" => format!("UPDATE `{name}` SET id = {moved} {some} LIMIT 1"),
                5 if name == "words" => {
                    format!("UPDATE words SET id = IF(BINARY id = UPPER(id), LOWER(id), UPPER(id)) {some}")
                }
                6 if name == "pair" => format!("UPDATE pair SET id = 'b' {some}"),
                7 if name == "sparse" => "INSERT INTO heap VALUES (3)".into(),
                _ => continue,
            };
            match session.query_drop(&statement) {
                Err(mysql::Error::MySqlError(error)) if [1062, 1213, 1205].contains(&error.code) => break,
                other => other.unwrap_or_else(|error| panic!("{error}: {statement}")),
            }
        }
        match xa {
            None => session.query_drop("COMMIT").unwrap(),
            Some(id)
                if ["END", "PREPARE", "COMMIT"]
                    .iter()
                    .all(|step| session.query_drop(format!("XA {step} {id}")).is_ok()) => {}
            Some(id) => session.query_drop(format!("XA ROLLBACK {id}")).unwrap(),
        }
    }
}

/// Runs `work` while `count` threads write. They stop when it ends or fails, or when patience runs out.
fn with_writers<T>(count: u64, write: impl Fn(u64, &AtomicBool) + Sync, work: impl FnOnce() -> T) -> T {
    let (done, write) = (&AtomicBool::new(false), &write);
    thread::scope(|scope| {
        let (_working, ended) = std::sync::mpsc::channel::<()>();
        scope.spawn(move || (ended.recv_timeout(PATIENCE), done.store(true, Ordering::Relaxed)));
        (0..count).for_each(|writer| drop(scope.spawn(move || write(writer, done))));
        work()
    })
}

/// Options that hold each commit between its log write and its becoming visible.
fn slow_commits(version: Version) -> &'static [&'static str] {
    match version {
        Version::MariaDb | Version::MariaDb118 => &[
            "--binlog-commit-wait-count=9",
            "--binlog-commit-wait-usec=2000",
            "--sync-binlog=1",
            "--transaction-isolation=READ-COMMITTED",
        ],
        _ => &["--binlog-group-commit-sync-delay=5000", "--transaction-isolation=READ-COMMITTED"],
    }
}

fn writers_and_kills(server: &Server) {
    let url = reader_url(server);
    for round in 0..std::env::var("ROUNDS").map_or(1, |rounds| rounds.parse().unwrap()) {
        create_tables(server);
        let (job, mut random) = (Job::new(), Rng::with_seed(round));
        let flags = ["--chunk-size=7", "--parallelism=3"];
        let gate = hold_snapshot_open(server, "t");
        with_writers(
            4,
            |writer, done| write(server, 100 * round + writer, done),
            || {
                // A stop stores a checkpoint in mid-table, and a kill then goes back to it.
                for attempt in 0..6 {
                    let (written, mut running) = (job.output().len(), job.start(&url, &flags));
                    running.until(|_| job.output().len() > written + 20_000);
                    thread::sleep(Duration::from_millis(random.u64(..30)));
                    if attempt % 2 == 0 {
                        running.signal("TERM");
                        running.wait().success();
                    } else {
                        running.kill();
                    }
                }
                assert_ne!(job.checkpoint()["snapshot"], json!([]), "every stop came during the snapshot");
                drop(gate);
                job.catch_up(&url, &flags).success();
            },
        );
        job.catch_up(&url, &flags).success();
        check_strict_changelog(&job.output(), server, "t").unwrap_or_else(|problem| panic!("round {round}: {problem}"));
    }
    // That statement can meet an event that is half written.
    assert_eq!(counters(server, "Com_show_binlog_events"), 0);
}

fn writers_without_gtids(version: Version) {
    writers_and_kills(&Server::start(version, slow_commits(version)));
}
test_each_version!(writers_without_gtids);

fn writers_with_gtids(version: Version) {
    writers_and_kills(&Server::with_gtids(version, slow_commits(version)));
}
test_each_version!(writers_with_gtids: mysql_5_7 MySql57, mysql_8_4 MySql84, mysql_9_6 MySql96);

/// The sum of the server's status counters whose names are like `pattern`.
fn counters(server: &Server, pattern: &str) -> u64 {
    let counters = server.connect().query::<(String, u64), _>(format!("SHOW GLOBAL STATUS LIKE '{pattern}'")).unwrap();
    counters.into_iter().map(|(_, count)| count).sum()
}

/// Whether another session's state or statement has `words`.
fn is_running(server: &Server, words: &str) -> bool {
    let sessions = "SELECT CONCAT_WS(' ', STATE, INFO) FROM information_schema.PROCESSLIST";
    server.connect().query::<String, _>(sessions).unwrap().iter().any(|session| session.contains(words))
}

#[test]
fn a_chunk_waits_for_a_commit_that_is_logged_but_not_visible() {
    for start in [Server::start, Server::with_gtids] {
        // With no replica to answer, semi-synchronous replication holds a commit just there.
        let plugin = ["--plugin-load-add=semisync_source.so", "--rpl-semi-sync-source-timeout=900000"];
        let (server, job) = (start(Version::MySql84, &plugin), Job::new());
        let key = "id INT PRIMARY KEY";
        server.execute(&format!("CREATE DATABASE t; {} {}", fill("a", key, 9, 1), fill("b", key, 9, 1)));
        let mut gate = server.connect();
        gate.query_drop("LOCK TABLES t.a WRITE").unwrap();
        let mut running = job.start(&server.url(), &["--chunk-size=1", "--parallelism=1"]);
        running.until(|_| is_running(&server, "metadata lock"));
        server.execute("SET GLOBAL rpl_semi_sync_source_enabled = ON");
        let is_finished = || job.checkpoint()["snapshot"] == json!([]);
        thread::scope(|scope| {
            scope.spawn(|| server.execute("UPDATE t.b SET pad = 'held'"));
            wait_until(String::new, || is_running(&server, "semi-sync ACK"));
            drop(gate);
            // Without GTIDs, the barrier asks for a status again and again.
            let (asked, mut own) = (counters(&server, "Com_show_status"), 0);
            wait_until(String::new, || {
                own += 1;
                let polls = counters(&server, "Com_show_status") - asked - own;
                is_finished() || polls > 20 || is_running(&server, "WAIT_FOR_EXECUTED_GTID_SET")
            });
            server.execute("SET GLOBAL rpl_semi_sync_source_enabled = OFF");
        });
        running.until(|_| is_finished());
        check_strict_changelog(&job.output(), &server, "t").unwrap();
    }
}

fn chunks_use_the_index(version: Version) {
    let server = Server::start(version, &[]);
    create_tables(&server);
    let mut names: Vec<_> = tables(version).into_iter().map(|(name, ..)| name).collect();
    // MySQL refuses to hide the key that tells rows apart.
    let hidden =
        if version.is_mariadb() { "id VARBINARY(20) NOT NULL, UNIQUE (id(9)) IGNORED" } else { "id INT PRIMARY KEY" };
    // Neither index can be walked: a MEMORY table's is a hash.
    server.execute(&format!(
        "CREATE TABLE t.memory (id INT PRIMARY KEY) ENGINE = MEMORY; INSERT INTO t.memory SELECT id FROM t.signed;
         CREATE TABLE t.hidden ({hidden});
         INSERT INTO t.hidden (id) SELECT id FROM t.signed"
    ));
    names.extend(["memory", "hidden"]);
    let reads = || counters(&server, "Handler_read_%next") + counters(&server, "Handler_read_prev");
    let mut slow = Vec::new();
    for name in names {
        let [whole, chunked] = ["1000", "4"].map(|chunk_size| {
            let before = reads();
            let run = rowtide([
                "stream",
                &server.url(),
                "--no-defaults",
                "--startup=snapshot",
                "--parallelism=1",
                "--tables",
                name,
                "--chunk-size",
                chunk_size,
            ]);
            assert_eq!(run.success().lines().len(), ROWS as usize, "{name}");
            reads() - before
        });
        // Thirty chunks that each walked the rest of the table would read it fifteen times over.
        if chunked > whole + 3 * u64::from(ROWS) {
            slow.push(format!("{name}: {chunked} reads, against {whole} for one chunk"));
        }
    }
    assert_eq!(slow, [""; 0]);
}
test_each_version!(chunks_use_the_index);

fn rows_print_as_in_the_log(version: Version) {
    let server = Server::start(version, &[]);
    server.execute(&format!(
        "CREATE DATABASE t; USE t; {}",
        include_str!("../../testdata/types.sql").split("BEGIN;").next().unwrap()
    ));
    server.execute("SET GLOBAL time_zone = '+05:45', GLOBAL sql_mode = 'ANSI,PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES,NO_ZERO_DATE'");
    let modes = ["--binary=hex", "--decimal=precise", "--bigint-unsigned=string", "--exclude-columns=id"];
    for flags in [&[][..], &modes] {
        let [logged, read] = ["earliest", "snapshot"].map(|startup| {
            let run = rowtide(
                [
                    &[
                        "stream",
                        &server.url(),
                        "--no-defaults",
                        "--until-caught-up",
                        "--skip-ops=ddl",
                        "--startup",
                        startup,
                    ],
                    flags,
                ]
                .concat(),
            );
            let after =
                |line: &str| line[line.find(r#""after""#).unwrap()..line.rfind(r#","ts_ms""#).unwrap()].to_owned();
            run.success().stdout.lines().map(after).collect::<BTreeSet<_>>()
        });
        assert_eq!((read.len(), read), (6, logged));
    }
}
test_each_version!(rows_print_as_in_the_log);

fn fill(table: &str, key: &str, rows: u32, pad: u32) -> String {
    format!(
        "CREATE TABLE t.{table} ({key}, pad MEDIUMTEXT); INSERT INTO t.{table}
         WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows}) SELECT i, REPEAT('x', {pad}) FROM n;"
    )
}

/// Stops a snapshot part-way, runs `sql`, and lets it finish.
fn interrupt(server: &Server, flags: &[&str], sql: &str) -> Job {
    let (job, proxy) = (Job::new(), Proxy::start(server.port()));
    // A start looks at the beginning of the newest log, and the fault would count what the server sends after that.
    server.execute("FLUSH BINARY LOGS");
    proxy.inject(&[(300_000, Fault::Stall)]);
    let mut running = job.start(&proxy.url(), &[flags, &["--parallelism=1", "--chunk-size=50"]].concat());
    running.until(|_| proxy.faults_left() == 0 && !job.output().is_empty());
    running.signal("TERM");
    running.wait().success();
    assert_ne!(job.checkpoint()["snapshot"], serde_json::json!([]));
    server.execute(sql);
    job.catch_up(&server.url(), flags).success();
    job
}

#[test]
fn ddl_during_a_snapshot() {
    let server = SharedServer::take(Version::MySql84);
    let truncations = |job: &Job| job.lines().iter().filter(|line| line["op"] == "t").count();
    let run = |sql: &str| {
        server.execute(&format!(
            "DROP DATABASE IF EXISTS t; CREATE DATABASE t; {}",
            fill("a", "id INT PRIMARY KEY", 1000, 1000)
        ));
        interrupt(&server, &[], sql)
    };
    let job = run("ALTER TABLE t.a ADD extra INT DEFAULT 7 FIRST");
    assert!(job.ids().into_iter().eq(1..=1000), "the rows already out are not read again");
    let lines = job.lines();
    let (before, after) = lines.split_at(lines.iter().position(|line| line["op"] == "ddl").unwrap());
    assert!(
        before.iter().all(|line| line["after"]["extra"].is_null())
            && after[1..].iter().all(|line| line["after"]["extra"] == 7)
    );

    for (sql, expected) in [
        ("TRUNCATE t.a; INSERT INTO t.a VALUES (999, 'new')", 1),
        ("ALTER TABLE t.a MODIFY id VARCHAR(9)", 1),
        (
            "CREATE TABLE t.b LIKE t.a; INSERT INTO t.b SELECT * FROM t.a WHERE id % 2; RENAME TABLE t.a TO t.c, t.b TO t.a, t.c TO t.b",
            2,
        ),
        ("DROP TABLE t.a; CREATE TABLE t.a (id INT PRIMARY KEY); INSERT INTO t.a VALUES (1), (999)", 1),
    ] {
        let job = run(sql);
        assert_eq!(
            (check_strict_changelog(&job.output(), &server, "t"), truncations(&job)),
            (Ok(()), expected),
            "{sql}"
        );
    }
    assert_eq!(run("DROP DATABASE t").lines().last().unwrap()["op"], "ddl");
}

#[test]
fn swaps_among_tables_at_every_stage() {
    let server = SharedServer::take(Version::MySql84);
    let swap = |a: &str, b: &str| format!("RENAME TABLE {a} TO tmp, {b} TO {a}, tmp TO {b}");
    let shadow = |name: &str| {
        format!(
            "CREATE TABLE new LIKE {name}; INSERT INTO new SELECT * FROM {name} WHERE id % 2;
             RENAME TABLE {name} TO old, new TO {name}; DROP TABLE old"
        )
    };
    let exchange = |other: &str| format!("ALTER TABLE b EXCHANGE PARTITION low WITH TABLE {other}");
    // When the snapshot stops, `a` is finished, `b` is running and `c` is waiting; `x` is not captured.
    for (sql, restarted) in [
        (swap("a", "c"), "ac"),
        (swap("b", "c"), "bc"),
        (swap("a", "x"), "a"),
        (swap("x", "b"), "b"),
        (shadow("c"), "c"),
        (exchange("a"), "ab"),
        (exchange("x"), "b"),
        ("ALTER TABLE b TRUNCATE PARTITION low".into(), "b"),
        ("DROP TABLE c; ALTER TABLE a RENAME c; CREATE TABLE a LIKE c".into(), "ac"),
        ("DROP TABLE c; CREATE VIEW c AS SELECT 1; ALTER TABLE b COMMENT 'kept'; OPTIMIZE TABLE a, b".into(), ""),
    ] {
        let key = "id INT PRIMARY KEY";
        server.execute(&format!(
            "DROP DATABASE IF EXISTS t; CREATE DATABASE t; {} {} {} {}
             ALTER TABLE t.b PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (9), PARTITION high VALUES LESS THAN MAXVALUE)",
            fill("a", key, 3, 1),
            fill("b", key, 600, 1000),
            fill("c", key, 5, 2),
            fill("x", key, 7, 3)
        ));
        let job = interrupt(&server, &["--exclude-tables=x"], &format!("USE t; {sql}"));
        server.execute(if sql.contains("VIEW") { "DROP TABLE t.x; DROP VIEW t.c" } else { "DROP TABLE t.x" });
        let truncated: String = job
            .lines()
            .iter()
            .filter(|line| line["op"] == "t")
            .filter_map(|line| line["source"]["table"].as_str())
            .collect();
        let output: String =
            job.output().split_inclusive('\n').filter(|line| !line.contains(r#""table":"new""#)).collect();
        assert_eq!((check_strict_changelog(&output, &server, "t"), &*truncated), (Ok(()), restarted), "{sql}");
    }
}

/// Runs a snapshot beside one session that repeats `sql` without a pause, and fails unless the snapshot ends first.
fn outrun(server: &Server, flags: &[&str], sql: &str) -> Job {
    let (job, has_begun, has_stopped) = (Job::new(), AtomicBool::new(false), AtomicBool::new(false));
    let repeat = |_, done: &AtomicBool| {
        let mut session = server.connect();
        while !done.load(Ordering::Relaxed) {
            sql.split(';').for_each(|statement| session.query_drop(statement).unwrap());
            has_begun.store(true, Ordering::Relaxed);
        }
        has_stopped.store(true, Ordering::Relaxed);
    };
    with_writers(1, repeat, || {
        wait_until(|| sql.into(), || has_begun.load(Ordering::Relaxed));
        let stderr = job.catch_up(&server.url(), &[flags, &["--startup=snapshot"]].concat()).success().stderr;
        assert!(!has_stopped.load(Ordering::Relaxed), "starved by {sql}: {stderr}");
    });
    job
}

#[test]
fn constant_ddl_and_statements_do_not_starve_a_snapshot() {
    let server = SharedServer::take(Version::MySql84);
    let key = "id INT PRIMARY KEY";
    server.execute(&format!("CREATE DATABASE t; {} {}", fill("a", key, 1000, 1), fill("b", key, 1, 1)));
    for sql in [
        "ALTER TABLE t.a COMMENT 'altered'",
        "SET binlog_format = STATEMENT; UPDATE t.a SET pad = IF(pad = 'x', 'y', 'x') WHERE id = 999",
    ] {
        let job = outrun(&server, &["--chunk-size=50", "--on-bad-event=warn", "--tables=a"], sql);
        assert!(job.ids().into_iter().eq(1..=1000), "{sql}");
    }
    let job = outrun(&server, &["--chunk-size=50"], "DROP TABLE t.b; CREATE TABLE t.b (n INT); DO SLEEP(0.02)");
    assert!(job.ids().into_iter().filter(|&id| id > 1).eq(2..=1000));
}

/// Replays lines whose images may lack columns, and gives each table's rows by `id`.
fn replay_partial(job: &Job) -> BTreeMap<(String, String), Value> {
    let mut rows = BTreeMap::<(String, String), Value>::new();
    for line in job.lines() {
        let table = line["source"]["table"].as_str().unwrap_or_default();
        let key = |row: &Value| (table.to_owned(), row["id"].to_string());
        if line["op"] == "t" {
            rows.retain(|(name, _), _| name != table);
        }
        let mut row = json!({});
        if let Some(before) = line["before"].as_object() {
            row = rows.remove(&key(&line["before"])).unwrap_or_else(|| panic!("no such row: {line}"));
            assert!(before.iter().all(|(name, value)| name == "twice" || row[name] == *value), "{row} is not {line}");
        }
        let Some(after) = line["after"].as_object() else { continue };
        // MariaDB may leave a generated column out, but any value that a row has is that row's.
        if let Some(twice) = after.get("twice").filter(|_| after.contains_key("n")) {
            assert_eq!(twice.as_i64(), after["n"].as_i64().map(|n| 2 * n), "{line}");
        }
        for (name, value) in after {
            row[name] = match value["edits"][0]["value"].as_str() {
                // The only edit that is made replaces `$.a`.
                Some(new) => {
                    json!(format!(r#"{{"a": {new},{}"#, row[name].as_str().unwrap().split_once(',').unwrap().1))
                }
                None => value.clone(),
            };
        }
        assert!(["id", "n", "body", "doc"].iter().all(|name| row.get(name).is_some()), "columns are lost: {line}");
        assert!(rows.insert(key(&row), row).is_none(), "the key is there already: {line}");
    }
    rows
}

/// Checks that the output replays to the tables, which have the columns that [`partial_images`] gives them.
fn check_partial(job: &Job, server: &Server, tables: &[&str]) {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned).replace(' ', "");
    let replayed = replay_partial(job).into_iter().map(|((table, _), row)| {
        format!("{table} {}", ["id", "n", "body", "doc"].map(|name| text(&row[name])).join(" "))
    });
    let stored = tables.iter().flat_map(|table| {
        let sql = format!("SELECT CONCAT_WS(' ', '{table}', id, n, body, REPLACE(doc, ' ', '')) FROM t.{table}");
        server.connect().query::<String, _>(sql).unwrap()
    });
    let (replayed, stored) = (BTreeSet::from_iter(replayed), BTreeSet::from_iter(stored));
    assert_eq!(Vec::from_iter(replayed.symmetric_difference(&stored)), [""; 0]);
}

fn partial_images(version: Version) {
    let server = SharedServer::take(version);
    // The second takes one SELECT.
    let keys = [("a", "id INT PRIMARY KEY"), ("b", "id VARCHAR(9) COLLATE utf8mb4_unicode_ci, PRIMARY KEY (id(5))")];
    let doc = format!(r#"'{{"a": 0, "padding": "{}"}}'"#, "x".repeat(40));
    let create = |rows: u32, pad: u32| {
        server.execute("DROP DATABASE IF EXISTS t; CREATE DATABASE t");
        for (name, key) in keys {
            let rows = Vec::from_iter((1..=rows).map(|id| format!("({id}, 0, REPEAT('x', {pad}), {doc})"))).join(", ");
            server.execute(&format!(
                "CREATE TABLE t.{name} ({key}, n INT, body TEXT, doc JSON, twice INT AS (2 * n) STORED);
                 INSERT INTO t.{name} (id, n, body, doc) VALUES {rows}"
            ));
        }
    };
    let mut modes = vec!["binlog_row_image = MINIMAL", "binlog_row_image = NOBLOB", "binlog_row_image = FULL"];
    modes.extend(match version {
        Version::MySql57 | Version::MariaDb => None,
        Version::MariaDb118 => Some("binlog_row_image = FULL_NODUP"),
        _ => Some("binlog_row_image = MINIMAL, binlog_row_value_options = PARTIAL_JSON"),
    });

    // More rows move behind the edge than one chunk asks for, and some of them change again.
    create(1200, 1000);
    let moves = "SET binlog_row_image = MINIMAL; USE t; UPDATE a SET id = -id WHERE id > 600;
                 UPDATE a SET n = 1 WHERE id < -1100; DELETE FROM a WHERE id = -700; UPDATE a SET id = 0 WHERE id = -701;
                 UPDATE a SET id = 5000 WHERE id = -702; UPDATE a SET id = 5001 WHERE id = 1";
    let job = interrupt(&server, &["--tables=a"], moves);
    check_partial(&job, &server, &["a"]);
    assert!(job.lines().iter().all(|line| line["op"] != "t"), "the table is not read again");

    create(100, 1);
    let busy_row = "SET binlog_row_image = MINIMAL; UPDATE t.a SET n = n + 1 WHERE id = 99; UPDATE t.b SET n = n + 1 WHERE id = '99'";
    let job = outrun(&server, &[], busy_row);
    job.catch_up(&server.url(), &[]).success();
    check_partial(&job, &server, &["a", "b"]);

    let write = |writer: u64, done: &AtomicBool| {
        let (mut random, mut session) = (Rng::with_seed(writer), server.connect());
        session.query_drop(format!("SET {}", modes[writer as usize])).unwrap();
        while !done.load(Ordering::Relaxed) {
            let (table, id, other) = (keys[random.usize(..2)].0, random.u32(..150), random.u32(..150));
            let change = match random.u8(..8) {
                0 => format!("INSERT INTO t.{table} (id, n, body, doc) VALUES ({id}, 0, 'new', {doc})"),
                1 => format!("DELETE FROM t.{table} WHERE id = '{id}'"),
                2 | 3 => format!("UPDATE t.{table} SET id = {other} WHERE id = '{id}'"),
                4 => format!("UPDATE t.{table} SET doc = JSON_SET(doc, '$.a', {other}) WHERE id = '{id}'"),
                5 => format!("UPDATE t.{table} SET body = {other} WHERE id = '{id}'"),
                _ => format!("UPDATE t.{table} SET n = n + 1 WHERE id = '{id}'"),
            };
            match session.query_drop(&change) {
                Err(mysql::Error::MySqlError(error)) if [1062, 1213].contains(&error.code) => {}
                other => other.unwrap(),
            }
        }
    };
    let jobs = ["--chunk-size=3", "--chunk-size=30", "--chunk-size=300"].map(|size| (Job::new(), size));
    with_writers(modes.len() as u64, write, || {
        jobs.iter().for_each(|(job, size)| _ = job.catch_up(&server.url(), &[size, "--startup=snapshot"]).success());
    });
    for (job, _) in jobs {
        job.catch_up(&server.url(), &[]).success();
        check_partial(&job, &server, &["a", "b"]);
    }
}
test_each_version!(partial_images);

#[test]
fn periods_and_history_are_read_beside_a_busy_writer() {
    let server = SharedServer::take(Version::MariaDb);
    server.execute(
        "CREATE DATABASE t; USE t; CREATE TABLE versioned (id INT PRIMARY KEY, n INT) WITH SYSTEM VERSIONING;
         INSERT INTO versioned SELECT seq, 0 FROM seq_1_to_50;
         CREATE TABLE spans (id INT, id2 DATE, id3 DATE, n INT, PERIOD FOR p (id2, id3), PRIMARY KEY (id, p WITHOUT OVERLAPS));
         INSERT INTO spans SELECT seq % 5, MAKEDATE(2000, seq), MAKEDATE(2000, seq + 1), 0 FROM seq_1_to_50",
    );
    let sql = "UPDATE t.spans SET n = n + 1 WHERE id = 1; UPDATE t.versioned SET n = n + 1 WHERE id % 20 = 0";
    let job = outrun(&server, &["--chunk-size=5"], sql);
    job.catch_up(&server.url(), &[]).success();
    check_strict_changelog(&job.output(), &server, "t").unwrap();
}

#[test]
fn a_table_too_large_to_hold_is_merged_as_it_goes_out() {
    let server = SharedServer::take(Version::MariaDb);
    server.execute(&format!(
        "CREATE DATABASE t; {}",
        fill("a", "id SET('a', 'b', 'c', 'd', 'e', 'f', 'g') PRIMARY KEY", 127, 100_000)
    ));
    server.execute("ALTER TABLE t.a ADD n INT DEFAULT 0; UPDATE t.a SET pad = '' WHERE id IN (1, 127)");
    let job = outrun(&server, &[], "UPDATE t.a SET n = n + 1 WHERE id IN (1, 127)");
    job.catch_up(&server.url(), &[]).success();
    check_strict_changelog(&job.output(), &server, "t").unwrap();
}

#[test]
fn a_row_logged_without_its_key_makes_its_table_start_again() {
    let server = SharedServer::take(Version::MySql84);
    server.execute(&format!("CREATE DATABASE t; {}", fill("a", "id INT DEFAULT 9999 PRIMARY KEY", 1000, 1000)));
    let job = interrupt(&server, &[], "SET binlog_row_image = MINIMAL; INSERT INTO t.a (pad) VALUES ('by default')");
    check_strict_changelog(&job.output(), &server, "t").unwrap();
}

#[test]
fn tables_that_newly_match_get_their_own_snapshot() {
    let (server, job) = (SharedServer::take(Version::MariaDb), Job::new());
    server.execute(&format!(
        "CREATE DATABASE t; {} {}",
        fill("a", "id INT PRIMARY KEY", 9, 1),
        fill("b", "id INT PRIMARY KEY", 9, 1)
    ));
    for tables in ["a", "a|b", "b", "a|b"] {
        server.execute("UPDATE t.a SET id = id + 100 LIMIT 2; UPDATE t.b SET pad = CONCAT(pad, 'y')");
        job.catch_up(&server.url(), &["--tables", tables]).success();
    }
    check_strict_changelog(&job.output(), &server, "t").unwrap();
    let count = |op: &str, table: &str| {
        job.lines().iter().filter(|line| line["op"] == op && line["source"]["table"] == table).count()
    };
    assert_eq!([count("r", "b"), count("t", "b"), count("r", "a"), count("t", "a")], [9, 0, 18, 1]);
}

#[test]
fn large_rows_and_large_keyless_tables_survive_a_cut() {
    let server = SharedServer::take(Version::MySql80);
    server.execute(&format!(
        "CREATE DATABASE t; {} {}",
        fill("wide", "id INT PRIMARY KEY", 40, 300_000),
        fill("heap", "n INT", 200, 100_000)
    ));
    server.execute("FLUSH BINARY LOGS");
    let proxy = Proxy::start(server.port());
    for (table, cut_after, truncations) in [("wide", 15_000_000, 0), ("heap", 17_000_000, 1)] {
        let job = Job::new();
        proxy.inject(&[(cut_after, Fault::Cut)]);
        let stderr = job.catch_up(&proxy.url(), &["--tables", table]).success().stderr;
        assert!(stderr.contains("connected again"), "{stderr}");
        let lines = job.lines();
        let since = lines.iter().rposition(|line| line["op"] == "t").map_or(0, |at| at + 1);
        let rows = server.connect().query_first(format!("SELECT COUNT(*) FROM t.{table}")).unwrap();
        assert_eq!((Some(lines.len() - since), usize::from(since > 0)), (rows, truncations), "{table}");
    }
}

#[test]
fn a_slow_consumer_does_not_hold_up_ddl() {
    let server = Server::start(Version::MariaDb, &[]);
    server.execute(&format!(
        "CREATE DATABASE t; {} UPDATE t.a SET pad = REPEAT('y', 800000) WHERE id BETWEEN 51 AND 100",
        fill("a", "id INT PRIMARY KEY", 200, 40_000)
    ));
    let flags = ["--no-defaults", "--startup=snapshot", "--chunk-size=50", "--parallelism=2"];
    let mut child = command(["stream", &server.url()]).args(flags).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    // The first chunk now waits for us, and the second is far too large to be held.
    lines.next();
    let selects = "SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'";
    wait_until(String::new, || server.connect().query_first::<(String, u32), _>(selects).unwrap().unwrap().1 >= 6);
    server.execute("SET lock_wait_timeout = 30; ALTER TABLE t.a COMMENT = 'altered'");
    assert_eq!(lines.filter(|line| line.as_ref().unwrap().starts_with(r#"{"op":"r""#)).count(), 199);
    assert!(child.wait().unwrap().success());
}

#[test]
fn skipped_operations_stay_out_when_a_truncation_ends_the_snapshot() {
    // Compression puts many batches' worth of rows into one read of the log.
    let server = Server::start(Version::MariaDb, &["--log-bin-compress"]);
    server.execute(&format!("CREATE DATABASE t; {}", fill("a", "id INT PRIMARY KEY", 1000, 1000)));
    let inserts: String = (0..30).map(|id| format!("INSERT INTO t.a VALUES ({id}, REPEAT('x', 90000));")).collect();
    let sql = format!("TRUNCATE t.a; {inserts} DELETE FROM t.a LIMIT 1");
    let mut ops: Vec<_> =
        interrupt(&server, &["--skip-ops=c"], &sql).lines().iter().map(|line| line["op"].clone()).collect();
    ops.dedup();
    assert_eq!(ops, ["r", "t", "d"]);
}

#[test]
fn long_keys_are_compared_in_queries_that_fit_a_packet() {
    let server = Server::start(Version::MariaDb, &["--max-allowed-packet=1M"]);
    server.execute(
        "CREATE DATABASE t; USE t; CREATE TABLE a (id VARCHAR(700) PRIMARY KEY, n INT);
         INSERT INTO a SELECT RPAD(seq, 700, 'x'), 0 FROM seq_1_to_2000",
    );
    let job = interrupt(&server, &[], "UPDATE t.a SET n = 1");
    check_strict_changelog(&job.output(), &server, "t").unwrap();
}

#[test]
fn a_busy_keyless_table_waits_for_a_pause_or_takes_a_lock() {
    let server = SharedServer::take(Version::MySql84);
    server.execute("CREATE DATABASE t; CREATE TABLE t.heap (n INT) ENGINE = InnoDB");
    let (waiting, locking) = (Job::new(), Job::new());
    // While one session has the table and keeps writing to it, every try fails.
    let mut writer = server.connect();
    writer.query_drop("LOCK TABLES t.heap WRITE").unwrap();
    let mut write_until = |done: &dyn Fn() -> bool| {
        wait_until(String::new, || {
            writer.query_drop("INSERT INTO t.heap VALUES (1), (2); DELETE FROM t.heap LIMIT 1").unwrap();
            done()
        })
    };
    let patient = waiting.start(&server.url(), &["--until-caught-up"]);
    write_until(&|| patient.stderr().contains("t.heap has no key, so it is read when its writers pause"));
    assert!(!is_running(&server, "LOCK TABLES") && waiting.output().is_empty());
    let forceful = locking.start(&server.url(), &["--until-caught-up", "--lock-keyless-tables"]);
    write_until(&|| is_running(&server, "LOCK TABLES"));
    drop(writer);
    for running in [patient, forceful] {
        running.wait().success();
    }
    let busy = outrun(&server, &["--lock-keyless-tables"], "INSERT INTO t.heap VALUES (3)");
    for job in [waiting, locking, busy] {
        job.catch_up(&server.url(), &[]).success();
        check_strict_changelog(&job.output(), &server, "t").unwrap();
    }
}
