//! A stream goes on only in the history that it began in, and from wherever it was stopped.

#![cfg(feature = "cli")]

use std::fs;
use std::net::TcpListener;
use std::time::Duration;

use mysql::prelude::Queryable;
use rowtide::change::{Batch, Checkpoint, Decoder, Options, Position, Segment};

use crate::support::live::{Job, hold_snapshot_open, reader_url, wait_until};
use crate::support::proxy::Proxy;
use crate::support::{Server, SharedServer, Version, test_each_version};

const LATEST: &[&str] = &["--startup", "latest"];
const TABLE: &str = "CREATE DATABASE t; CREATE TABLE t.t (id INT PRIMARY KEY, pad TEXT)";

fn insert(server: &Server, ids: std::ops::Range<u64>) {
    server.execute(&ids.map(|id| format!("INSERT INTO t.t (id) VALUES ({id});")).collect::<String>());
}

fn reset(server: &Server, first_file: u32) {
    let verb = if server.version().is_mariadb() { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" };
    // MariaDB refuses while a reader that has left is still listed.
    wait_until(|| verb.into(), || server.connect().query_drop(format!("{verb} TO {first_file}")).is_ok());
}

fn replicate(replica: &Server, source: &Server) {
    let port = source.port();
    replica.execute(&match replica.version() {
        version if version.is_mariadb() => format!(
            "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = 'root',
             MASTER_USE_GTID = slave_pos; START SLAVE"
        ),
        _ => format!(
            "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, SOURCE_USER = 'root',
             SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA"
        ),
    });
}

fn await_row(server: &Server, id: u64) {
    let has_it = || server.connect().query_first::<u64, _>(format!("SELECT id FROM t.t WHERE id = {id}"));
    wait_until(|| format!("row {id} on the replica"), || has_it().is_ok_and(|row| row.is_some()));
}

fn a_reset_log_is_never_taken_for_the_old_one(version: Version) {
    let (server, job) = (Server::with_gtids(version, &[]), Job::new());
    server.execute(TABLE);
    job.catch_up(&server.url(), LATEST).success();
    insert(&server, 0..3);
    job.catch_up(&server.url(), LATEST).success();
    std::thread::sleep(Duration::from_millis(1100));

    reset(&server, 100);
    server.execute(&format!("DROP DATABASE t; {TABLE}"));
    insert(&server, 10..30);
    job.catch_up(&server.url(), LATEST).fails(1, &["its log was reset"]);

    let replica = Server::with_gtids(version, &["--server-id=2", "--log-slave-updates"]);
    replica.execute("SET sql_log_bin = 0; CREATE DATABASE t");
    replicate(&replica, &server);
    await_row(&replica, 29);
    job.catch_up(&replica.url(), LATEST).fails(1, &["its log was reset"]);
    assert_eq!(job.ids(), [0, 1, 2]);
}
test_each_version!(a_reset_log_is_never_taken_for_the_old_one: mysql_8_4 MySql84, mariadb MariaDb);

#[test]
fn files_begun_in_one_second_are_told_apart() {
    let server = SharedServer::take(Version::MariaDb);
    server.execute(TABLE);
    for (startup, first) in [("latest", 100), ("earliest", 200)] {
        let job = Job::new();
        reset(&server, 1);
        insert(&server, first..first + 3);
        job.catch_up(&server.url(), &["--startup", startup]).success();
        reset(&server, 1);
        insert(&server, first + 10..first + 20);
        // Leaves the events as the only evidence.
        let mut checkpoint = job.checkpoint();
        checkpoint["file_created"].take();
        fs::write(job.path("state/checkpoint.json"), checkpoint.to_string()).unwrap();
        job.catch_up(&server.url(), LATEST).fails(1, &["its log was reset"]);
    }
}

#[test]
fn a_galera_node_with_its_own_gtids_is_not_left_for_another() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let listen = format!("--wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:{port};gcache.size=1M");
    let galera = ["--wsrep-on", "--wsrep-provider=/usr/lib/galera/libgalera_smm.so", "--wsrep-node-address=127.0.0.1"];
    let options = [&galera[..], &["--wsrep-cluster-address=gcomm://", "--log-slave-updates", &listen]].concat();
    let (node, job) = (Server::start(Version::MariaDb, &options), Job::new());
    wait_until(|| "the cluster".into(), || node.connect().query_drop("CREATE DATABASE ready").is_ok());
    node.execute(TABLE);
    insert(&node, 0..2);
    assert!(job.catch_up(&node.url(), &[]).success().stderr.contains("wsrep_gtid_mode is OFF"));
    insert(&node, 2..3);
    job.catch_up(&node.url(), &[]).success();

    let other = Server::start(Version::MariaDb, &["--server-id=2", "--log-slave-updates"]);
    replicate(&other, &node);
    await_row(&other, 2);
    job.catch_up(&other.url(), &[]).fails(1, &["numbers transactions for itself"]);
    assert_eq!(job.ids(), [0, 1, 2]);
}

#[test]
fn each_reconnection_is_checked_as_the_start_is() {
    let primary = Server::with_gtids(Version::MariaDb, &[]);
    let replica = Server::with_gtids(Version::MariaDb, &["--server-id=2"]);
    primary.execute(TABLE);
    replicate(&replica, &primary);
    insert(&primary, 0..1);
    await_row(&replica, 0);
    let (proxy, jobs) = (Proxy::start(primary.port()), [Job::new(), Job::new()]);
    let [mut moving, mut staying] = [jobs[0].start(&proxy.url(), &[]), jobs[1].start(&primary.url(), &[])];
    moving.until(|_| jobs[0].ids() == [0]);
    staying.until(|_| jobs[1].ids() == [0]);
    proxy.point_at(replica.port());
    primary.restart(&["--binlog-do-db=other"]);
    moving.wait().fails(1, &["log_slave_updates is OFF"]);
    staying.wait().fails(1, &["does not log changes to the database `t`"]);
}

fn a_crash_while_a_commit_is_logged_is_ridden_out(version: Version) {
    let server = Server::start(version, &["--innodb-flush-log-at-trx-commit=1"]);
    let (url, job) = (reader_url(&server), Job::new());
    server.execute(TABLE);
    job.catch_up(&url, LATEST).success();
    // Each log ends as if the server had died that far into writing a transaction, which its engine never prepared.
    for (id, cut) in (0..).zip([Some(10), Some(400), None]) {
        let start = server.position();
        server.execute(&format!("INSERT INTO t.t VALUES ({}, REPEAT('x', 1000))", 100 + id));
        let (end, path) = (server.position(), server.data_dir().join(&start.file));
        server.execute("SET sql_log_bin = 0; DELETE FROM t.t WHERE id >= 100");
        server.crash();
        const COMMIT_EVENT_LEN: u64 = 31;
        let len = cut.map_or(end.offset - COMMIT_EVENT_LEN, |cut| start.offset + cut);
        fs::File::options().write(true).open(path).unwrap().set_len(len).unwrap();
        server.restart(&[]);
        insert(&server, id..id + 1);
        job.catch_up(&url, LATEST).success();
    }
    assert_eq!(job.ids(), [0, 1, 2]);
    let logged = crate::support::rowtide(["decode", &url, "--no-defaults"]).afters();
    assert_eq!(logged.iter().map(|row| row["id"].as_u64().unwrap()).collect::<Vec<_>>(), [0, 1, 2]);
}
test_each_version!(a_crash_while_a_commit_is_logged_is_ridden_out: mysql_8_4 MySql84, mariadb MariaDb, mariadb_11_8 MariaDb118);

/// A dump that starts in the middle of a file opens with the file's format description, and a stop can come just then.
#[test]
fn a_format_description_that_is_sent_again_does_not_move_the_position() {
    let log = include_bytes!("../../testdata/shop.binlog");
    let len = u32::from_le_bytes(log[13..17].try_into().unwrap()) as usize;
    let mut checkpoint = Checkpoint::default();
    checkpoint.position = Some(Position::new("shop.binlog", 1000));
    let mut decoder = Decoder::resume(Options::default(), &checkpoint);
    let bytes = log[4..4 + len].to_vec().into();
    decoder.push(Segment { file: "shop.binlog".into(), offset: 1000 - len as u64, bytes, stored_in: None });
    assert_eq!(decoder.position().offset, 1000);
    decoder.fill(&mut Batch::default()).unwrap();
    assert_eq!(decoder.position().offset, 1000);
}

#[test]
fn a_signal_at_any_moment_leaves_a_checkpoint_that_resumes() {
    let (server, job) = (SharedServer::take(Version::MariaDb), Job::new());
    server.execute(&format!("{TABLE}; USE t; INSERT INTO t.t (id) SELECT seq FROM seq_0_to_19999"));
    let gate = hold_snapshot_open(&server, "t");
    let mut running = job.start(&server.url(), &["--chunk-size=1", "--until-caught-up"]);
    running.until(|_| !job.output().is_empty());
    running.signal("TERM");
    running.wait().fails(143, &["cut short"]);
    drop(gate);
    let mut random = fastrand::Rng::with_seed(1);
    for id in 20_000..20_015 {
        insert(&server, id..id + 1);
        let running = job.start(&server.url(), &[]);
        std::thread::sleep(Duration::from_millis(random.u64(..150)));
        running.signal("TERM");
        let run = running.wait();
        assert!(matches!(run.status, None | Some(0)), "{run:?}");
    }
    job.catch_up(&server.url(), &[]).success();
    let mut ids = job.ids();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..20_015));
}

#[test]
fn a_replica_that_applied_what_it_did_not_log_is_not_joined() {
    let (primary, job) = (Server::start(Version::MariaDb, &[]), Job::new());
    let replica = Server::start(Version::MariaDb, &["--server-id=2", "--log-slave-updates"]);
    primary.execute(TABLE);
    replicate(&replica, &primary);
    insert(&primary, 0..1);
    await_row(&replica, 0);
    job.catch_up(&primary.url(), &[]).success();
    replica.restart(&["--skip-log-slave-updates"]);
    insert(&primary, 1..3);
    await_row(&replica, 2);
    replica.execute("STOP SLAVE; RESET SLAVE ALL");
    insert(&replica, 3..4);
    job.catch_up(&replica.url(), &[]).fails(1, &["that its log lacks"]);
}

#[test]
fn a_repeated_xa_commit_and_a_change_of_gtid_mode_are_ridden_out() {
    let plugins = format!("--plugin-dir={}", Version::MySql57.programs_dir().join("../lib/plugin").display());
    let options = [&plugins, "--plugin-load=semisync_master.so", "--innodb-flush-log-at-trx-commit=1"];
    let (server, job) = (Server::start(Version::MySql57, &options), Job::new());
    server.execute(TABLE);
    job.catch_up(&server.url(), LATEST).success();
    let prepare = |id: u32| format!("XA START 'q'; INSERT INTO t.t (id) VALUES ({id}); XA END 'q'; XA PREPARE 'q'");
    let mut session = server.connect();
    session.query_drop(prepare(0)).unwrap();
    server
        .execute("CREATE TABLE t.flushes_the_engine (n INT PRIMARY KEY); INSERT INTO t.flushes_the_engine VALUES (0)");
    // Semi-synchronous replication with no replica holds the commit between the log and the engine.
    server.execute("SET GLOBAL rpl_semi_sync_master_timeout = 1000000, GLOBAL rpl_semi_sync_master_enabled = 1");
    let before = server.position();
    let committing = std::thread::spawn(move || session.query_drop("XA COMMIT 'q'"));
    wait_until(|| "the logged commit".into(), || server.position() > before);
    server.crash();
    committing.join().unwrap().unwrap_err();
    server.restart(&[]);
    job.catch_up(&server.url(), LATEST).success();
    server.execute("XA COMMIT 'q'");
    server.execute(&format!("{}; XA COMMIT 'q'", prepare(1)));
    job.catch_up(&server.url(), LATEST).success();

    server.restart(&["--gtid-mode=ON", "--enforce-gtid-consistency=ON"]);
    insert(&server, 2..3);
    job.catch_up(&server.url(), LATEST).success();
    assert_eq!(job.ids(), [0, 1, 2]);
}

#[test]
fn snapshots_make_up_for_what_the_log_cannot_give() {
    let (server, job) = (Server::start(Version::MariaDb, &[]), Job::new());
    server.execute(&format!("{TABLE}; CREATE TABLE t.u (id INT PRIMARY KEY); INSERT INTO t.u VALUES (50)"));
    let ops = |table: &str| -> String {
        let lines = job.lines();
        lines.iter().filter(|line| line["source"]["table"] == table).map(|line| line["op"].as_str().unwrap()).collect()
    };
    job.catch_up(&server.url(), &["--tables", "t"]).success();

    let mut locker = server.connect();
    locker.query_drop("LOCK TABLES t.u WRITE").unwrap();
    let mut running = job.start(&server.url(), LATEST);
    running.until(|_| job.checkpoint()["snapshot"][0][1] == "u");
    insert(&server, 0..1);
    running.until(|_| ops("t") == "c");
    running.signal("TERM");
    running.wait().success();
    drop(locker);
    job.catch_up(&server.url(), LATEST).success();
    assert_eq!(ops("u"), "r", "a stream that began with a snapshot takes one of each new table");

    let mut session = server.connect();
    session.query_drop("XA START 'a'; INSERT INTO t.t (id) VALUES (1); XA END 'a'; XA PREPARE 'a'").unwrap();
    server.execute("DROP TABLE t.u; FLUSH LOGS");
    server.restart(&[]);
    server.purge_logs_before(&server.position().file);
    job.catch_up(&server.url(), &["--startup", "when-needed"]).success();
    assert_eq!([ops("t"), ops("u")], ["ctr", "rt"]);
    server.execute("XA COMMIT 'a'");
    job.catch_up(&server.url(), &["--startup", "when-needed"]).success();
    assert_eq!(ops("t"), "ctrtrr");
}
