//! The snapshot's promise: with writers running, the output is a strict changelog that ends equal to the tables.
//!
//! `ROUNDS=50 cargo test --test snapshot writers` tries more seeds.

#![cfg(feature = "cli")]

mod support;

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use mysql::prelude::Queryable;
use rowtide::Pipeline;
use rowtide::format::Json;
use rowtide::sink::Checkpointed;
use rowtide::source::{Startup, Stream, StreamOptions};
use support::live::{Job, check_strict_changelog, reader_url, wait_until};
use support::proxy::{Fault, Proxy};
use support::{Server, Version, command, rowtide, test_each_version};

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
];

fn tables(version: Version) -> Vec<(&'static str, &'static str, &'static str)> {
    let uuid = ("uuids", "id UUID PRIMARY KEY", "CONCAT(LEFT(MD5(#), 12), '11ef9', LEFT(SHA1(#), 15))");
    KEYS.iter().copied().chain((version.is_mariadb()).then_some(uuid)).collect()
}

fn create_tables(server: &Server) {
    let mut sql = "DROP DATABASE IF EXISTS t; CREATE DATABASE t; USE t;".to_owned();
    for (name, key, values) in tables(server.version()) {
        let rows: Vec<_> =
            (0..ROWS).map(|row| format!("(0, {})", values.replace('#', &(2 * row).to_string()))).collect();
        sql += &format!("CREATE TABLE `{name}` (n INT, {key}); INSERT INTO `{name}` VALUES {};", rows.join(", "));
    }
    server.execute(&(sql + "CREATE TABLE heap (n INT); INSERT INTO heap VALUES (1), (1), (2), (NULL)"));
}

/// Inserts, updates, deletes and moves keys until `done`. Clashes and deadlocks just undo their transaction.
fn write(server: &Server, seed: u64, done: &AtomicBool) {
    let (mut random, mut session, tables) = (Rng::with_seed(seed), server.connect(), tables(server.version()));
    session.query_drop("USE t").unwrap();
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

/// Runs `work` while `count` threads write. They stop when it ends or fails, or after half a minute.
fn with_writers<T>(count: u64, write: impl Fn(u64, &AtomicBool) + Sync, work: impl FnOnce() -> T) -> T {
    let (done, write) = (&AtomicBool::new(false), &write);
    thread::scope(|scope| {
        let (_working, ended) = std::sync::mpsc::channel::<()>();
        scope.spawn(move || (ended.recv_timeout(Duration::from_secs(30)), done.store(true, Ordering::Relaxed)));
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
        with_writers(
            4,
            |writer, done| write(server, 100 * round + writer, done),
            || {
                // A stop stores a checkpoint in mid-table, and a kill then goes back to it.
                for attempt in 0..6 {
                    let (written, mut running) = (job.output().len(), job.start(&url, &flags));
                    running.until(|_| {
                        job.output().len() > written + 20_000 || job.checkpoint()["snapshot"] == serde_json::json!([])
                    });
                    thread::sleep(Duration::from_millis(random.u64(..30)));
                    if attempt % 2 == 0 {
                        running.signal("TERM");
                        running.wait().success();
                    } else {
                        running.kill();
                    }
                }
                job.catch_up(&url, &flags).success();
            },
        );
        job.catch_up(&url, &flags).success();
        check_strict_changelog(&job.output(), server, "t").unwrap_or_else(|problem| panic!("round {round}: {problem}"));
    }
}

fn writers_without_gtids(version: Version) {
    writers_and_kills(&Server::start(version, slow_commits(version)));
}
test_each_version!(writers_without_gtids);

fn writers_with_gtids(version: Version) {
    writers_and_kills(&Server::with_gtids(version, slow_commits(version)));
}
test_each_version!(writers_with_gtids: mysql_5_7 MySql57, mysql_8_4 MySql84, mysql_9_6 MySql96);

/// Takes a snapshot through the library while every row is being updated, and then reads the rest of the log.
fn contended_snapshot(server: &Server, without_barrier: bool) -> Result<(), String> {
    let rows: Vec<_> = (0..64).map(|id| format!("({id}, 0)")).collect();
    server.execute(&format!("DROP DATABASE IF EXISTS t; CREATE DATABASE t; CREATE TABLE t.t (id INT PRIMARY KEY, n INT); INSERT INTO t.t VALUES {}", rows.join(", ")));
    let mut options = StreamOptions::new(server.url().parse().unwrap());
    (options.startup, options.snapshot.without_barrier) = (Startup::Snapshot, without_barrier);
    (options.snapshot.chunk_rows, options.snapshot.parallelism) = (1.try_into().unwrap(), 1.try_into().unwrap());
    let update = |writer, done: &AtomicBool| {
        let mut session = server.connect();
        while !done.load(Ordering::Relaxed) {
            session
                .query_drop(format!(
                    "UPDATE t.t SET n = n + 1 WHERE id BETWEEN {} AND {}",
                    16 * writer,
                    16 * writer + 15
                ))
                .unwrap();
        }
    };
    let (job, mut format) = (Job::new(), Json::default());
    let mut run = |options: StreamOptions| {
        let (mut sink, saved) = Checkpointed::to_file(&job.path("state"), &job.path("out"), "json").unwrap();
        Pipeline::default().run(&mut Stream::open(options, saved).unwrap(), &mut format, &mut sink).unwrap();
    };
    with_writers(4, update, || run(options.clone()));
    (options.startup, options.until_caught_up) = (Startup::Initial, true);
    run(options);
    check_strict_changelog(&job.output(), server, "t")
}

#[test]
fn the_barrier_is_what_keeps_the_promise() {
    for start in [Server::start, Server::with_gtids] {
        let server = start(Version::MySql84, slow_commits(Version::MySql84));
        (0..3).for_each(|_| contended_snapshot(&server, false).unwrap());
        assert!((0..40).any(|_| contended_snapshot(&server, true).is_err()), "the check cannot tell a broken snapshot");
    }
}

fn chunks_use_the_index(version: Version) {
    let server = Server::start(version, &[]);
    create_tables(&server);
    let reads = || {
        let counters = server.connect().query::<(String, u64), _>("SHOW GLOBAL STATUS LIKE 'Handler_read%'").unwrap();
        counters
            .into_iter()
            .filter(|(name, _)| name.ends_with("read_next") || name.ends_with("read_prev"))
            .map(|(_, count)| count)
            .sum::<u64>()
    };
    for (name, ..) in tables(version) {
        let [whole, chunked] = ["1000", "4"].map(|chunk_size| {
            let before = reads();
            let run = rowtide([
                "stream",
                &server.url(),
                "--no-defaults",
                "--startup=snapshot",
                "--tables",
                name,
                "--chunk-size",
                chunk_size,
            ]);
            assert_eq!(run.success().lines().len(), ROWS as usize, "{name}");
            reads() - before
        });
        // Thirty chunks that each walked the rest of the table would read it fifteen times over.
        assert!(chunked < whole + 3 * u64::from(ROWS), "{name}: {chunked} reads, against {whole} for one chunk");
    }
}
test_each_version!(chunks_use_the_index);

fn rows_print_as_in_the_log(version: Version) {
    let server = Server::start(version, &[]);
    server.execute(&format!(
        "CREATE DATABASE t; USE t; {}",
        include_str!("../testdata/types.sql").split("BEGIN;").next().unwrap()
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
            run.success().stdout.lines().map(after).collect::<std::collections::BTreeSet<_>>()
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
    let server = Server::start(Version::MySql84, &[]);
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
fn tables_that_newly_match_get_their_own_snapshot() {
    let (server, job) = (Server::start(Version::MariaDb, &[]), Job::new());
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
    let server = Server::start(Version::MySql80, &[]);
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
    let server = Server::start(Version::MySql84, &[]);
    server.execute("CREATE DATABASE t; CREATE TABLE t.heap (n INT) ENGINE = InnoDB");
    let insert = |_, done: &AtomicBool| {
        let mut session = server.connect();
        while !done.load(Ordering::Relaxed) {
            session
                .query_drop("INSERT INTO t.heap VALUES (1); DELETE FROM t.heap LIMIT 1; INSERT INTO t.heap VALUES (2)")
                .unwrap_or(());
        }
    };
    let (waiting, locking) = (Job::new(), Job::new());
    let running = with_writers(3, insert, || {
        let running = waiting.start(&reader_url(&server), &["--until-caught-up"]);
        locking.catch_up(&server.url(), &["--lock-keyless-tables"]).success();
        running
    });
    assert!(running.wait().success().stderr.contains("key"));
    for job in [waiting, locking] {
        job.catch_up(&server.url(), &[]).success();
        check_strict_changelog(&job.output(), &server, "t").unwrap();
    }
}
