//! The reader on a live server, dropped and resumed.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::time::{Duration, Instant};

use mysql::prelude::Queryable;
use rowtide::Reader;
use rowtide::change::{Checkpoint, Op};
use rowtide::reader::{Batch, Builder, OwnedRow};
use rowtide::source::{Startup, Stream};

use crate::catching_up;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Server, Version, temp_dir, test_each_version};

fn ids(batch: &Batch) -> Vec<u32> {
    batch.into_iter().filter_map(|change| change.unwrap().after).map(|row| row.try_get("id").unwrap()).collect()
}

/// Adds rows to `table` until it has 2^`doublings` times as many.
fn doubling(table: &str, doublings: u32) -> String {
    let double = |step| format!("INSERT INTO {table} SELECT id + {}, v FROM {table};", 1 << step);
    (0..doublings).map(double).collect()
}

/// A copy of `d.t` that refuses any change that comes twice or out of turn.
#[derive(Default)]
struct Replica(BTreeMap<u32, String>);

impl Replica {
    fn apply(&mut self, batch: &Batch) {
        self.apply_with(batch, |_| false);
    }

    /// Passes over the delete of a row that it lacks, if its id `may_be_absent`.
    fn apply_with(&mut self, batch: &Batch, may_be_absent: impl Fn(u32) -> bool) {
        let pair = |row: OwnedRow| row.deserialize::<(u32, String)>().unwrap();
        for change in batch {
            let change = change.unwrap();
            if change.op == Op::Truncate {
                self.0.clear();
            }
            if let Some((id, v)) = change.before.map(pair)
                && (change.op != Op::Delete || self.0.contains_key(&id) || !may_be_absent(id))
            {
                assert_eq!(self.0.remove(&id), Some(v));
            }
            if let Some((id, v)) = change.after.map(pair) {
                assert_eq!(self.0.insert(id, v), None, "row {id} came twice");
            }
        }
    }

    fn check(&self, server: &Server) {
        let rows: Vec<(u32, String)> = server.connect().query("SELECT id, v FROM d.t").unwrap();
        assert!(self.0 == rows.into_iter().collect());
    }
}

fn a_restart_passes_over_only_what_was_acknowledged(version: Version) {
    let (server, state) = (Server::with_gtids(version, &[]), temp_dir());
    server.execute("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY)");
    let open = |until_caught_up| {
        let mut options = catching_up(&server.url());
        options.startup = Startup::Latest;
        options.until_caught_up = until_caught_up;
        Reader::resume(state.path(), options).unwrap()
    };
    // The start is stored although nothing is read.
    drop(open(false));
    server.execute("INSERT INTO d.t VALUES (1)");

    let mut reader = open(false);
    let batches = [1, 2, 3].map(|id| {
        let batch = reader.next().unwrap().unwrap();
        assert_eq!(ids(&batch), [id]);
        server.execute(&format!("INSERT INTO d.t VALUES ({})", id + 1));
        batch
    });
    assert!(Reader::resume(state.path(), catching_up(&server.url())).is_err(), "the state is locked");
    let [first, _second, third] = batches;
    std::thread::spawn(move || [third, first].map(|batch| batch.ack())).join().unwrap();
    drop(reader);

    let rest = || open(true).map(Result::unwrap).inspect(Batch::ack).flat_map(|batch| ids(&batch)).collect::<Vec<_>>();
    assert_eq!(rest(), [2, 3, 4]);
    assert_eq!(rest(), [0; 0]);
}
test_each_version!(a_restart_passes_over_only_what_was_acknowledged: mysql_8_4 MySql84, mariadb MariaDb);

#[test]
fn a_snapshot_goes_on_across_restarts_whoever_keeps_the_checkpoint() {
    let (server, state) = (Server::with_gtids(Version::MySql84, &[]), temp_dir());
    server.execute("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, v TEXT); INSERT INTO d.t VALUES (1, 'a')");
    server.execute(&doubling("d.t", 11));
    for has_state_folder in [true, false] {
        let (mut replica, mut saved, mut restarts_in_snapshot) = (Replica::default(), None::<String>, 0);
        for run in 1.. {
            let mut options = catching_up(&server.url());
            options.snapshot.chunk_rows = NonZero::new(200).unwrap();
            let checkpoint = saved.as_ref().map(|json| Checkpoint::from_json(json.as_bytes()).unwrap());
            let mut reader = match has_state_folder {
                true => Reader::resume(state.path(), options).unwrap(),
                false => Reader::new(Stream::open(options, checkpoint).unwrap()),
            };
            let mut batches = reader.by_ref().map(Result::unwrap).filter(|batch| !batch.is_empty());
            for batch in batches.by_ref().take(3) {
                // A state folder cannot tell how far the last run's program came, so it hears of rows further on too.
                let edge = replica.0.keys().next_back().copied().unwrap_or(0);
                replica.apply_with(&batch, |id| has_state_folder && id > edge);
                saved = Some(batch.checkpoint().unwrap().to_json());
                batch.ack();
            }
            // This one is taken and never dealt with.
            let Some(lost) = batches.next() else { break };
            if lost.checkpoint().unwrap().in_snapshot() {
                restarts_in_snapshot += 1;
                server.execute(&format!(
                    "UPDATE d.t SET v = CONCAT(v, 'b') WHERE id % 7 = 0; DELETE FROM d.t WHERE id % 50 = {run}"
                ));
            }
        }
        assert!(restarts_in_snapshot >= 2, "{restarts_in_snapshot}");
        replica.check(&server);
    }
}

/// Such a table is too large for one chunk and cannot be read in parts, so a restart in it must begin with a truncation.
#[test]
fn a_restart_inside_a_keyless_table_empties_it_first() {
    let (server, state) = (Server::start(Version::MariaDb, &[]), temp_dir());
    server
        .execute("CREATE DATABASE d; CREATE TABLE d.t (id INT, v TEXT); INSERT INTO d.t VALUES (1, REPEAT('x', 8000))");
    server.execute(&doubling("d.t", 12));
    let open = || Reader::resume(state.path(), catching_up(&server.url())).unwrap().map(Result::unwrap);
    let mut replica = Replica::default();
    replica.apply(&open().find(|batch| !batch.is_empty()).unwrap());
    assert!((1..4096).contains(&replica.0.len()), "{}", replica.0.len());
    for batch in open() {
        replica.apply(&batch);
        batch.ack();
    }
    replica.check(&server);
}

#[test]
fn a_large_transaction_is_one_batch_unless_it_may_be_split() {
    let server = Server::start(Version::MariaDb, &[]);
    server.execute("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, v TEXT)");
    let start = Reader::new(Stream::open(catching_up(&server.url()), None).unwrap());
    let start = start.filter_map(|batch| batch.unwrap().checkpoint().cloned()).last().unwrap();
    server.execute(&format!("BEGIN; INSERT INTO d.t VALUES (1, REPEAT('x', 1000)); {} COMMIT", doubling("d.t", 12)));
    let read = |builder: Builder| {
        let stream = Stream::open(catching_up(&server.url()), Some(Checkpoint::clone(&start))).unwrap();
        let mut reader = builder.start(stream);
        let batches: Vec<_> = reader.by_ref().map(Result::unwrap).filter(|batch| !batch.is_empty()).collect();
        assert_eq!(batches.iter().flat_map(ids).count(), 4096);
        (reader, batches)
    };
    assert_eq!(read(Builder::default()).1.len(), 1);

    let (reader, batches) = read(Builder::default().split_above(1 << 20));
    let (last, parts) = batches.split_last().unwrap();
    assert!(parts.len() >= 2 && parts.iter().all(|part| part.is_partial() && part.checkpoint().is_none()));
    parts.iter().for_each(Batch::ack);
    assert_eq!(reader.checkpoint().unwrap().position, start.position);
    last.ack();
    assert!(!last.is_partial() && reader.checkpoint().unwrap().position > start.position);
}

#[test]
fn a_timeout_holds_while_the_stream_is_stuck_in_connecting() {
    let (server, state) = (Server::start(Version::MariaDb, &[]), temp_dir());
    server.execute("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY)");
    let proxy = Proxy::start(server.port());
    let mut options = catching_up(&proxy.url());
    options.until_caught_up = false;
    options.connect.connect_timeout = Duration::from_secs(6);
    let stop = options.stop.clone();
    let mut reader = Reader::resume(state.path(), options).unwrap();
    server.execute("INSERT INTO d.t VALUES (1)");
    reader.by_ref().map(Result::unwrap).inspect(Batch::ack).find(|batch| ids(batch) == [1]).unwrap();

    proxy.inject(&[(0, Fault::Cut), (0, Fault::Stall)]);
    server.execute("INSERT INTO d.t VALUES (2)");
    let (start, mut longest) = (Instant::now(), Duration::ZERO);
    loop {
        let asked = Instant::now();
        let batch = reader.next_timeout(Duration::from_millis(50)).unwrap().unwrap();
        longest = longest.max(asked.elapsed());
        if ids(&batch) == [2] {
            break;
        }
    }
    assert!(start.elapsed() > Duration::from_secs(5) && longest < Duration::from_secs(3), "{longest:?}");
    stop.request();
    assert!(reader.all(|batch| batch.is_ok()));
}
