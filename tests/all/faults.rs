//! A stream loses and repeats nothing across kills, restarts, broken networks, a full disk and a failover.

#![cfg(feature = "cli")]

use std::io::Read;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use mysql::prelude::Queryable;

use crate::support::live::{Job, reader_url, wait_until};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Run, Server, SharedServer, Version, test_each_version};

const LATEST: &[&str] = &["--startup", "latest"];
const TABLE: &str = "CREATE DATABASE t; CREATE TABLE t.t (id INT PRIMARY KEY, pad TEXT)";

/// Inserts the rows in one transaction of several statements.
fn insert(server: &Server, ids: std::ops::Range<u64>, pad: usize) {
    let rows: String = ids.map(|id| format!("INSERT INTO t.t (id, pad) VALUES ({id}, REPEAT('x', {pad}));")).collect();
    server.execute(&format!("BEGIN; {rows} COMMIT"));
}

#[track_caller]
fn assert_counts_to(job: &Job, end: u64) {
    let ids = job.ids();
    assert!(
        ids.iter().copied().eq(0..end),
        "{} rows of {end}; first wrong: {:?}",
        ids.len(),
        ids.iter().zip(0..).find(|(id, at)| *id != at)
    );
}

/// Kills a stream once it has written past its checkpoint, and if `after_storing`, once it has stored one of its own.
///
/// A checkpoint may overtake the kill. So what the dead process left is the proof, and a miss is tried again.
fn kill_in_mid_work(job: &Job, url: &str, after_storing: bool) {
    let written = || job.path("out").metadata().unwrap().len();
    let stored = || job.checkpoint()["output"]["length"].as_u64().unwrap();
    let lands = || {
        let left_over = written();
        let mut running = job.start(url, LATEST);
        running.until(|_| !after_storing || stored() > left_over);
        running.until(|_| written() > stored().max(left_over));
        running.kill();
        written() > stored()
    };
    wait_until(|| "no kill left output beyond the checkpoint".into(), lands);
}

fn kills_at_random_moments(version: Version) {
    let (server, job) = (Server::start(version, &["--max-binlog-size=200000"]), Job::new());
    let url = reader_url(&server);
    server.execute(TABLE);
    job.catch_up(&url, LATEST).success();
    let mut written = 0;
    thread::scope(|scope| {
        let killer = scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(2);
            for round in 0..4 {
                kill_in_mid_work(&job, &url, round % 2 == 1);
                // This kill may land anywhere, as in the recovery from the last.
                let running = job.start(&url, LATEST);
                thread::sleep(Duration::from_millis(random.u64(..300)));
                running.kill();
            }
        });
        let mut random = fastrand::Rng::with_seed(1);
        while !killer.is_finished() {
            let end = written + random.u64(1..20);
            insert(&server, written..end, random.usize(..600));
            written = end;
            if random.u8(..20) == 0 {
                server.execute(&format!("ALTER TABLE t.t ADD c{written} INT FIRST"));
            }
            thread::sleep(Duration::from_millis(10));
        }
    });
    job.catch_up(&url, LATEST).success();
    assert_counts_to(&job, written);
    let decoded = Run::of(crate::support::command(["decode"]).args(server.binlogs())).success();
    // The stream began after the table was created.
    let first_row = decoded.lines().iter().position(|line| line["op"] == "c").unwrap();
    assert!(decoded.stdout.lines().skip(first_row).eq(job.output().lines()), "a stream prints what decode prints");
}
test_each_version!(kills_at_random_moments);

fn server_restarts(version: Version) {
    let (server, job) = (Server::start(version, &[]), Job::new());
    server.execute(TABLE);
    let mut running = job.start(&reader_url(&server), LATEST);
    running.until(|_| !job.checkpoint().is_null());
    insert(&server, 0..10, 1);
    server.restart(&[]);
    insert(&server, 10..20, 1);
    server.crash();
    server.restart(&[]);
    insert(&server, 20..30, 1);
    running.until(|_| job.ids().len() >= 30);
    assert_counts_to(&job, 30);
    assert!(running.stderr().contains("connected again"));
}
test_each_version!(server_restarts: mysql_5_7 MySql57, mysql_8_4 MySql84, mariadb MariaDb);

fn cuts_and_stalls_in_mid_event(version: Version) {
    let (server, job) = (Server::with_gtids(version, &[]), Job::new());
    let proxy = Proxy::start(server.port());
    server.execute(TABLE);
    let mut running = job.start(&proxy.url(), &["--startup=latest", "--connect-timeout=1"]);
    running.until(|_| !job.checkpoint().is_null());
    // One at a time, since a fault may otherwise fall on the short look at the log that follows a reconnection.
    for (round, fault) in (0..).zip([Fault::Cut, Fault::Cut, Fault::Stall, Fault::Cut, Fault::Cut]) {
        proxy.inject(&[(150_000 + 37_777 * round as usize, fault)]);
        (8 * round..8 * round + 8).for_each(|batch| insert(&server, 5 * batch..5 * batch + 5, 9000));
        running.until(|_| job.ids().len() as u64 >= 40 * (round + 1));
    }
    assert_counts_to(&job, 200);
    assert!(proxy.faults_left() == 0 && running.stderr().contains("did not answer"), "{}", running.stderr());
}
test_each_version!(cuts_and_stalls_in_mid_event: mysql_8_0 MySql80, mariadb MariaDb);

#[test]
fn a_full_disk_loses_nothing() {
    let (server, job) = (SharedServer::take(Version::MySql57), Job::new());
    server.execute(TABLE);
    job.catch_up(&server.url(), LATEST).success();
    (0..10).for_each(|batch| insert(&server, 10 * batch..10 * batch + 10, 5000));
    // A limit on file size makes writes fail part-way, as a full disk does.
    let stream = job.command(&server.url(), LATEST);
    let mut limited = Command::new("bash");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 100; exec \"$@\"", "-"])
        .arg(stream.get_program())
        .args(stream.get_args());
    Run::of(&mut limited).fails(1, &["cannot write to"]);
    job.catch_up(&server.url(), LATEST).success();
    assert_counts_to(&job, 100);
}

#[test]
fn a_stalled_consumer_is_waited_for() {
    let server = Server::start(Version::MySql80, &["--net-write-timeout=1"]);
    server.execute(TABLE);
    let start = server.position().to_string();
    (0..30).for_each(|batch| insert(&server, 20 * batch..20 * batch + 20, 60_000));
    let mut command =
        crate::support::command(["stream", &server.url(), "--no-defaults", "--until-caught-up", "--startup", &start]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The stall counts only once the server has begun to send.
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    thread::sleep(Duration::from_secs(3));
    let run = Run::from(child.wait_with_output().unwrap()).success();
    assert_eq!((run.stdout.lines().count(), &*run.stderr), (600, ""));
}

fn a_purged_log_stops_the_stream(version: Version) {
    let (server, job) = (Server::with_gtids(version, &[]), Job::new());
    let purge = || {
        server.execute("FLUSH LOGS");
        server.purge_logs_before(&server.position().file);
    };
    server.execute(TABLE);
    insert(&server, 0..2, 1);
    job.catch_up(&server.url(), &[]).success();
    purge();
    insert(&server, 2..4, 1);
    job.catch_up(&server.url(), &[]).success();
    assert_counts_to(&job, 4);

    insert(&server, 4..5, 1);
    purge();
    job.catch_up(&server.url(), &[]).fails(1, &["purged", "when-needed"]);
    assert_counts_to(&job, 4);
    job.catch_up(&server.url(), &["--startup", "when-needed"]).success();
    let ops: String = job.lines().iter().map(|line| line["op"].as_str().unwrap().to_owned()).collect();
    assert_eq!(ops, "rrcctrrrrr");
}
test_each_version!(a_purged_log_stops_the_stream: mysql_8_4 MySql84, mariadb MariaDb);

fn a_failover_is_followed_by_gtid(version: Version) {
    let primary = Server::with_gtids(version, &[]);
    let replica = Server::with_gtids(version, &["--server-id=2", "--log-slave-updates"]);
    let port = primary.port();
    replica.execute(&match version {
        Version::MariaDb | Version::MariaDb118 => format!(
            "FLUSH LOGS; CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = 'root',
             MASTER_USE_GTID = slave_pos; START SLAVE"
        ),
        _ => format!(
            "FLUSH LOGS; CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, SOURCE_USER = 'root',
             SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA"
        ),
    });
    primary.execute(TABLE);
    let (proxy, live, stopped) = (Proxy::start(port), Job::new(), Job::new());
    let mut running = live.start(&proxy.url(), LATEST);
    running.until(|_| !live.checkpoint().is_null());
    stopped.catch_up(&primary.url(), LATEST).success();
    insert(&primary, 0..10, 1);
    stopped.catch_up(&primary.url(), LATEST).success();
    primary.execute("ALTER TABLE t.t ADD extra INT FIRST");
    insert(&primary, 10..20, 1);
    let count = || replica.connect().query_first::<u64, _>("SELECT COUNT(*) FROM t.t").ok().flatten();
    wait_until(|| "the replica".into(), || count() == Some(20));

    primary.crash();
    replica.execute("STOP REPLICA");
    proxy.point_at(replica.port());
    insert(&replica, 20..30, 1);
    running.until(|_| live.ids().len() >= 30);
    assert!(running.stderr().contains("going on by GTID"));
    running.kill();
    for (job, end) in [(&live, 31), (&stopped, 32), (&stopped, 33)] {
        insert(&replica, end - 1..end, 1);
        job.catch_up(&replica.url(), LATEST).success();
        assert_counts_to(job, end);
    }
}
test_each_version!(a_failover_is_followed_by_gtid: mysql_8_4 MySql84, mariadb MariaDb);

#[test]
fn a_position_is_never_used_on_another_server() {
    let job = Job::new();
    let [first, second] = [(); 2].map(|()| Server::start(Version::MySql57, &[]));
    [&first, &second].into_iter().for_each(|server| server.execute(TABLE));
    job.catch_up(&first.url(), LATEST).success();
    insert(&second, 0..5, 1);
    job.catch_up(&second.url(), LATEST).fails(1, &["this is server", "gtid_mode=ON"]);
    thread::sleep(Duration::from_secs(1));
    first.execute("RESET MASTER");
    insert(&first, 0..50, 1);
    job.catch_up(&first.url(), LATEST).fails(1, &["its log was reset"]);
    assert_counts_to(&job, 0);
}
