//! `rowtide stream` on real servers: where it starts, which schema it uses, and what it keeps in its state.

#![cfg(feature = "cli")]

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use mysql::prelude::Queryable;
use serde_json::json;

use crate::support::live::{Job, reader_url};
use crate::support::{Run, Server, SharedServer, Version, rowtide, temp_dir, test_each_version};

const LATEST: &[&str] = &["--startup", "latest"];

fn stream(url: &str, startup: &str) -> Run {
    rowtide(["stream", url, "--no-defaults", "--startup", startup, "--until-caught-up"])
}

fn startup_modes(version: Version) {
    let server = Server::with_gtids(version, &[]);
    let url = reader_url(&server);
    let gtids = || {
        let variable = if version.is_mariadb() { "gtid_binlog_pos" } else { "gtid_executed" };
        server.connect().query_first::<String, _>(format!("SELECT @@global.{variable}")).unwrap().unwrap()
    };
    server.execute("CREATE DATABASE t; CREATE TABLE t.t (id INT PRIMARY KEY); INSERT INTO t.t VALUES (1); FLUSH LOGS");
    server.execute("INSERT INTO t.t VALUES (2)");
    let (position, seen, later) = (server.position(), gtids(), jiff::Timestamp::now().as_second() + 3600);
    server.execute(&format!(
        "SET timestamp = {later}; INSERT INTO t.t VALUES (3); FLUSH LOGS; INSERT INTO t.t VALUES (4)"
    ));
    let ids = |startup: &str| {
        stream(&url, startup).afters().iter().map(|row| row["id"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(ids("earliest"), [1, 2, 3, 4]);
    assert_eq!(ids("initial"), [1, 2, 3, 4]);
    assert_eq!(ids("latest"), [0; 0]);
    assert_eq!(ids(&position.to_string()), [3, 4]);
    assert_eq!(ids(&format!("gtid:{seen}")), [3, 4]);
    assert_eq!(ids(&format!("gtid:{}", gtids())), [0; 0]);
    let stop =
        rowtide(["stream", &url, "--no-defaults", "--startup=earliest", "--stop-position", &position.to_string()]);
    assert_eq!(stop.afters().len(), 2);

    stream(&url, &format!("{}:{}", position.file, position.offset + 1)).fails(1, &["no event", "that server"]);
    stream(&url, &format!("{}:99999", position.file)).fails(1, &["no event"]);
    stream(&url, "elsewhere.000001:4").fails(1, &["no event"]);
    stream(&url, &format!("gtid:{}9", gtids())).fails(1, &["lacks the transactions"]);
    stream(&url, "sometime").fails(2, &["FILE:POS"]);

    let first = server.binlogs()[0].file_name().unwrap().display().to_string();
    server.purge_logs_before(&position.file);
    stream(&url, &format!("{first}:4")).fails(1, &["purged", "new snapshot"]);
    stream(&url, "time:2001-01-01").fails(1, &["purged"]);
    let from_nothing = stream(&url, "gtid:");
    assert!(from_nothing.stderr.contains("has purged"), "{from_nothing:?}");
    assert_eq!(from_nothing.afters().len(), 3);
}
test_each_version!(startup_modes);

#[test]
fn a_start_by_time_finds_its_transaction() {
    let server = SharedServer::take(Version::MySql57);
    let now = jiff::Timestamp::now();
    let insert = |id: i64| format!("SET timestamp = {}; INSERT INTO t.t VALUES ({id});", now.as_second() + 100 * id);
    server.execute(&format!(
        "CREATE DATABASE t; CREATE TABLE t.t (id INT PRIMARY KEY); {}",
        [1, 2, 3].map(insert).concat()
    ));
    let from = |seconds| {
        stream(&server.url(), &format!("time:{}", now + jiff::SignedDuration::from_secs(seconds))).afters().len()
    };
    assert_eq!([from(-1000), from(150), from(200), from(1000)], [3, 2, 2, 0]);
}

fn rows_get_the_schema_of_their_time(version: Version) {
    let server = SharedServer::take(version);
    let url = reader_url(&server);
    server.execute(
        "CREATE DATABASE t CHARSET latin1; USE t; CREATE TABLE steady (id INT UNSIGNED PRIMARY KEY, word CHAR(1));
         CREATE TABLE altered (id INT PRIMARY KEY, a INT, b INT); FLUSH LOGS",
    );
    let start = server.position();
    server.execute(
        "USE t; INSERT INTO steady VALUES (4000000000, 'é'); INSERT INTO altered VALUES (1, 2, 3);
         ALTER TABLE altered CHANGE a b INT, CHANGE b a INT; INSERT INTO altered VALUES (4, 5, 6);
         CREATE TABLE fresh (id INT PRIMARY KEY, word CHAR(1)); INSERT INTO fresh VALUES (7, 'ü'); FLUSH LOGS",
    );
    let mut expected = [
        json!({"id": 4000000000u32, "word": "é"}),
        json!({"id": 1, "a": 2, "b": 3}),
        json!({"id": 4, "b": 5, "a": 6}),
        json!({"id": 7, "word": "ü"}),
    ];
    let folder = temp_dir();
    let copy = folder.path().join(&start.file);
    fs::copy(server.data_dir().join(&start.file), &copy).unwrap();
    let decode =
        |flags: [&str; 2]| rowtide([&["decode", "--no-defaults", copy.to_str().unwrap()], &flags[..]].concat());
    assert_eq!(stream(&url, &start.to_string()).afters(), expected);
    assert_eq!(decode(["--schema-from", &url]).afters(), expected);

    // Without its CREATE TABLE, nothing says what the table was before the ALTER.
    server.purge_logs_before(&start.file);
    expected[1] = json!({"@1": 1, "@2": 2, "@3": 3});
    assert_eq!(stream(&url, &start.to_string()).afters(), expected);
    server.purge_logs_before(&server.position().file);
    assert_eq!(decode(["--schema-from", &url]).afters(), expected);

    server.execute("FLUSH LOGS");
    server.purge_logs_before(&server.position().file);
    decode(["--schema-from", &url]).fails(1, &["cannot be ruled out", "rowtide schema URL"]);
    let dump = folder.path().join("schema.sql");
    fs::write(&dump, rowtide(["schema", &url, "--no-defaults", "--tables", "steady"]).success().stdout).unwrap();
    assert_eq!(decode(["--schema", dump.to_str().unwrap()]).afters()[0], expected[0]);
}
test_each_version!(rows_get_the_schema_of_their_time);

fn xa_rows_survive_restarts_and_late_starts(version: Version) {
    let server = SharedServer::take(version);
    let (url, early, late) = (reader_url(&server), Job::new(), Job::new());
    server.execute("CREATE DATABASE t; CREATE TABLE t.t (id INT PRIMARY KEY)");
    early.catch_up(&url, LATEST).success();
    let prepare = |id: u32| {
        let mut session = server.connect();
        session
            .query_drop(format!("XA START '{id}'; INSERT INTO t.t VALUES ({id}); XA END '{id}'; XA PREPARE '{id}'"))
            .unwrap();
        session
    };
    let mut sessions = [1, 2].map(prepare);
    server.execute("FLUSH LOGS; INSERT INTO t.t VALUES (9)");
    early.catch_up(&url, LATEST).success();
    late.catch_up(&url, LATEST).success();
    sessions[0].query_drop("XA COMMIT '1'").unwrap();
    late.catch_up(&url, LATEST).success();
    assert_eq!(late.ids(), [1], "the rows are found in an earlier log");

    sessions[1].query_drop("XA COMMIT '2'").unwrap();
    server.purge_logs_before(&server.position().file);
    early.catch_up(&url, LATEST).success();
    assert_eq!(early.ids(), [9, 1, 2], "the rows are in the checkpoint");
    late.catch_up(&url, LATEST).fails(1, &["XA PREPARE", "purged"]);
}
test_each_version!(xa_rows_survive_restarts_and_late_starts);

#[test]
fn state_belongs_to_one_process_one_output_and_one_server() {
    let (server, job) = (Server::start(Version::MariaDb, &[]), Job::new());
    let url = reader_url(&server);
    server.execute("CREATE DATABASE t; CREATE TABLE t.t (id INT PRIMARY KEY); INSERT INTO t.t VALUES (1)");
    fs::write(job.path("out"), "precious").unwrap();
    job.catch_up(&url, &[]).fails(1, &["no checkpoint accounts for"]);
    fs::write(job.path("out"), "").unwrap();

    let mut running = job.start(&url, &[]);
    running.until(|_| job.ids() == [1]);
    job.catch_up(&url, &[]).fails(1, &["another rowtide"]);
    running.signal("TERM");
    assert_eq!(running.wait().success().stderr, "");
    let (state, output) = (job.path("state/checkpoint.json"), job.output());
    assert!(!fs::read_to_string(&state).unwrap().contains("secret"));

    rowtide(["stream", &url, "--no-defaults", "--state", job.path("state").to_str().unwrap()])
        .fails(1, &["another output"]);
    // MariaDB has no UUID, so servers with one id are told apart by the second in which their log was begun.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let twin = Server::start(Version::MariaDb, &[]);
    twin.execute("CREATE DATABASE t; CREATE TABLE t.t (id INT PRIMARY KEY); INSERT INTO t.t VALUES (5); INSERT INTO t.t VALUES (6)");
    job.catch_up(&twin.url(), &[]).fails(1, &["another server"]);
    for (edited, words) in [
        (format!("{output}more"), "no checkpoint"),
        (output.replace('1', "2"), "has changed"),
        (String::new(), "has changed"),
    ] {
        fs::write(job.path("out"), edited).unwrap();
        job.catch_up(&url, &[]).fails(1, &[words]);
    }
    fs::write(job.path("out"), &output).unwrap();
    let saved = fs::read_to_string(&state).unwrap();
    for (edited, words) in
        [(saved.replace(r#""version":2"#, r#""version":99"#), "upgrade"), (saved[..40].into(), "damaged")]
    {
        fs::write(&state, edited).unwrap();
        job.catch_up(&url, &[]).fails(1, &[words]);
    }
    fs::write(&state, saved).unwrap();
    server.execute("INSERT INTO t.t VALUES (2)");
    job.catch_up(&url, &["--startup", "earliest"]).success();
    assert_eq!(job.ids(), [1, 2], "the checkpoint outranks --startup");
}

#[test]
fn checkpoints_advance_while_captured_tables_are_quiet() {
    let (server, job) = (Server::start(Version::MySql80, &[]), Job::new());
    server.execute(
        "CREATE DATABASE t; CREATE TABLE t.quiet (id INT PRIMARY KEY); CREATE TABLE t.busy (id INT PRIMARY KEY)",
    );
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut running = job.start(&server.url(), &["--tables", "quiet", "--metrics", &address, "--connect-timeout", "1"]);
    running.until(|_| !job.checkpoint().is_null());
    // RDS logs its heartbeats as statements.
    server.execute(
        "INSERT INTO t.quiet VALUES (1); FLUSH LOGS; INSERT INTO t.busy VALUES (1); SET binlog_format = STATEMENT;
         CREATE TABLE mysql.rds_heartbeat2 (id INT); INSERT INTO mysql.rds_heartbeat2 VALUES (1)",
    );
    let end = server.position();
    running.until(|_| job.checkpoint()["position"] == json!({"file": end.file, "offset": end.offset}));
    // Longer than the read timeout: heartbeats must keep the connection alive.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    let (mut scrape, mut metrics) = (TcpStream::connect(&address).unwrap(), String::new());
    scrape.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    scrape.read_to_string(&mut metrics).unwrap();
    for line in
        ["changes_total 1", "disconnections_total 0", "lag_seconds 0", &format!("log_offset_bytes {}", end.offset)]
    {
        assert!(metrics.contains(&format!("\nrowtide_{line}\n")), "{line}: {metrics}");
    }
    running.signal("INT");
    assert_eq!(running.wait().success().stderr, "");
}

#[test]
fn a_statement_stops_the_stream_without_being_passed() {
    let (server, job) = (Server::start(Version::MySql84, &[]), Job::new());
    server.execute("CREATE DATABASE t; CREATE TABLE t.t (id INT PRIMARY KEY)");
    job.catch_up(&server.url(), LATEST).success();
    server.execute(
        "INSERT INTO t.t VALUES (1); SET binlog_format = STATEMENT; INSERT INTO t.t VALUES (2);
         SET binlog_format = ROW; INSERT INTO t.t VALUES (3)",
    );
    for _ in 0..2 {
        job.catch_up(&server.url(), LATEST).fails(1, &["logged as a statement", "--on-bad-event"]);
        assert_eq!(job.ids(), [1]);
    }
    job.catch_up(&server.url(), &["--startup=latest", "--on-bad-event=warn"]).success();
    assert_eq!(job.ids(), [1, 3]);

    server.execute("SET GLOBAL binlog_row_image = MINIMAL");
    job.catch_up(&server.url(), LATEST).fails(1, &["binlog_row_image", "FULL"]);
    let check = rowtide(["check", &server.url(), "--no-defaults"]).fails(1, &["not ready"]);
    assert!(check.stdout.contains("FAILED") && check.stdout.contains("fix: SET"), "{}", check.stdout);
}

fn readers_never_share_a_server_id(version: Version) {
    let server = SharedServer::take(version);
    let url = reader_url(&server);
    server.execute("CREATE DATABASE t; CREATE TABLE t.t (id INT PRIMARY KEY)");
    let jobs = [Job::new(), Job::new(), Job::new()];
    let start = |job: &Job, id: u64, url: &str| {
        let mut running = job.start(url, &["--startup=latest", "--server-id=70-71"]);
        running.until(|_| !job.checkpoint().is_null());
        server.execute(&format!("INSERT INTO t.t VALUES ({id})"));
        running.until(|_| job.ids().contains(&id));
        running
    };
    let first = start(&jobs[0], 1, &url);
    let second = start(&jobs[1], 2, &server.url());
    jobs[2].catch_up(&server.url(), &["--server-id=70-71"]).fails(1, &["server id 70-71", "--server-id"]);
    jobs[2].catch_up(&url, &["--server-id=1"]).fails(1, &["server id 1"]);
    if version.is_mariadb() {
        // This account cannot list the readers, so the clash shows in the one that the server drops.
        let _intruders =
            ["70", "71"].map(|id| (Job::new(), id)).map(|(job, id)| (job.start(&url, &["--server-id", id]), job));
        first.wait().fails(1, &["same server id"]);
        second.wait().fails(1, &["same server id"]);
    }
}
test_each_version!(readers_never_share_a_server_id: mysql_5_7 MySql57, mysql_9_6 MySql96, mariadb MariaDb);

fn members_that_show_create_table_garbles_are_recovered(version: Version) {
    let (server, job) = (SharedServer::take(version), Job::new());
    server.execute(
        "CREATE DATABASE t; CREATE TABLE t.t (e ENUM('a', '🦀', 'b🍋'), s SET('why?', '🌲', 'z')) CHARSET utf8mb4;
         INSERT INTO t.t VALUES ('🦀', 'why?,🌲')",
    );
    job.catch_up(&server.url(), &[]).success();
    server.execute("INSERT INTO t.t VALUES ('a', 'z'), ('b🍋', '')");
    // MySQL shows a member only in a row that has it.
    let last = if version.is_mariadb() { json!("b🍋") } else { json!(3) };
    assert_eq!(job.catch_up(&server.url(), &[]).success().stderr.contains("spell them out"), last == 3);
    let rows: Vec<_> = job.lines().iter().map(|line| line["after"].clone()).collect();
    assert_eq!(rows, [json!({"e": "🦀", "s": "why?,🌲"}), json!({"e": "a", "s": "z"}), json!({"e": last, "s": ""})]);
}
test_each_version!(members_that_show_create_table_garbles_are_recovered: mysql_5_7 MySql57, mysql_9_6 MySql96, mariadb MariaDb);

#[test]
fn names_fold_as_on_the_server() {
    let (server, job) = (Server::start(Version::MySql84, &["--lower-case-table-names=1"]), Job::new());
    server.execute(
        "CREATE DATABASE Shop; CREATE TABLE Shop.Orders (id INT PRIMARY KEY); INSERT INTO shop.orders VALUES (1)",
    );
    job.catch_up(&server.url(), &[]).success();
    server.execute("ALTER TABLE SHOP.ORDERS ADD Total INT FIRST; INSERT INTO Shop.Orders VALUES (5, 2)");
    job.catch_up(&server.url(), &[]).success();
    let lines = job.lines();
    assert!(lines.iter().all(|line| line["source"]["table"] == "orders"), "{lines:?}");
    assert_eq!(lines[2]["after"], json!({"Total": 5, "id": 2}));
}

#[test]
fn file_numbers_go_on_past_a_million_and_tagged_gtids_resume() {
    let (server, job) = (Server::with_gtids(Version::MySql96, &[]), Job::new());
    server.execute("RESET BINARY LOGS AND GTIDS TO 999999; CREATE DATABASE t; CREATE TABLE t.t (id INT PRIMARY KEY)");
    for id in 0..3 {
        server.execute(&format!("SET gtid_next = 'AUTOMATIC:backfill'; INSERT INTO t.t VALUES ({id}); FLUSH LOGS"));
        job.catch_up(&server.url(), &["--startup", "earliest"]).success();
    }
    assert_eq!(job.ids(), [0, 1, 2]);
    assert_eq!(rowtide(["decode", server.data_dir().to_str().unwrap()]).success().stdout, job.output());
    let seen = job.checkpoint()["gtids"].as_str().unwrap().replace("backfill:1-3", "backfill:1:3");
    assert_eq!(stream(&server.url(), &format!("gtid:{seen}")).afters(), [json!({"id": 1})]);
}

#[test]
fn an_encrypted_log_streams_but_its_file_is_refused() {
    let folder = temp_dir();
    fs::write(folder.path().join("keys"), format!("1;{}\n", "a1".repeat(32))).unwrap();
    let keys = format!("--file-key-management-filename={}", folder.path().join("keys").display());
    let server = Server::start(Version::MariaDb, &["--plugin-load-add=file_key_management", &keys, "--encrypt-binlog"]);
    let job = Job::new();
    server.execute("CREATE DATABASE t; CREATE TABLE t.t (id INT PRIMARY KEY)");
    for id in 0..2 {
        server.execute(&format!("INSERT INTO t.t VALUES ({id})"));
        job.catch_up(&server.url(), &["--startup", "earliest"]).success();
    }
    assert_eq!(job.ids(), [0, 1]);
    rowtide(["decode", server.data_dir().to_str().unwrap()]).fails(1, &["encrypted", "mysqlbinlog"]);
}
