//! A stream's file, pipe, state folder and metrics port, while other programs misbehave around them.

#![cfg(all(feature = "cli", target_os = "linux"))]

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, mpsc};

use mysql::prelude::Queryable;
use rowtide::change::{Batch, Checkpoint};
use rowtide::schema::{Catalog, Statement};
use rowtide::sink::{self, Checkpointed, Sink};
use rowtide::source::{Source, Stream, StreamOptions};
use serde_json::Value;

use crate::support::live::{Job, Running, wait_until};
use crate::support::{Run, Server, SharedServer, Version, command};

/// A checkpoint that is known by its server's name.
fn checkpoint(name: &str, must_store: bool) -> Arc<Checkpoint> {
    let mut checkpoint = Checkpoint::default();
    (checkpoint.server, checkpoint.must_store) = (name.into(), must_store);
    checkpoint.into()
}

/// A process that another test is starting shares our locks until its `exec`, so they can outlive a dropped sink.
fn open(job: &Job) -> Result<Checkpointed, sink::Error> {
    let open = || Checkpointed::to_file(&job.path("state"), &job.path("out"), "lines").map(|(sink, _)| sink);
    let mut opened = open();
    wait_until(
        || "the lock of a dropped sink".into(),
        || {
            let is_locked = opened.as_ref().is_err_and(|error| error.to_string().contains("another rowtide"));
            if is_locked {
                opened = open();
            }
            !is_locked
        },
    );
    opened
}

/// A sink whose stored checkpoint covers only the first of its two lines.
fn running(job: &Job) -> Checkpointed {
    let mut sink = open(job).unwrap();
    sink.write(b"stored\n").unwrap();
    sink.commit(&checkpoint("first", true)).unwrap();
    sink.write(b"later\n").unwrap();
    sink
}

fn append(path: &Path) {
    File::options().append(true).open(path).unwrap().write_all(b"foreign\n").unwrap();
}

#[test]
fn a_file_that_another_program_changes_is_left_as_it_is() {
    let meddlers: [(fn(&Path), _); 6] = [
        (append, "added to it"),
        (|path| fs::write(path, "").unwrap(), "cut it short"),
        (|path| File::options().write(true).open(path).unwrap().write_all_at(b"X", 1).unwrap(), "written over it"),
        (|path| fs::remove_file(path).unwrap(), "renamed or deleted it"),
        (|path| fs::rename(path, path.with_extension("1")).unwrap(), "renamed or deleted it"),
        (|path| fs::remove_file(path).and_then(|()| fs::write(path, "new\n")).unwrap(), "replaced it"),
    ];
    let steps: [fn(&mut Checkpointed) -> _; 2] =
        [|sink| sink.commit(&checkpoint("second", true)), |sink| sink.finish(true)];
    for ((meddle, words), step) in meddlers.into_iter().flat_map(|meddler| steps.map(|step| (meddler, step))) {
        let job = Job::new();
        let mut sink = running(&job);
        meddle(&job.path("out"));
        let found = job.output();
        let error = step(&mut sink).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
        drop(sink);
        assert!(open(&job).is_err(), "{words}");
        assert_eq!((job.output(), &job.checkpoint()["server"]), (found, &"first".into()));
    }
    let job = Job::new();
    let mut sink = running(&job);
    append(&job.path("out"));
    assert!(sink.write(b"more\n").is_err());
    assert_eq!(job.output(), "stored\nlater\nforeign\n");
}

/// Dropping a sink leaves what a kill would.
#[test]
fn after_a_kill_only_its_own_bytes_are_cut_off() {
    let job = Job::new();
    drop(running(&job));
    append(&job.path("out"));
    let error = open(&job).err().unwrap().to_string();
    assert!(error.contains("no checkpoint accounts for") && error.contains("first 7 bytes"), "{error}");
    fs::write(job.path("out"), "stored\nlater\n").unwrap();
    drop(open(&job).unwrap());
    assert_eq!(job.output(), "stored\n");

    // The release kept no note of its writes, and none can be trusted once the machine has restarted.
    let job = Job::new();
    drop(running(&job));
    append(&job.path("out"));
    fs::remove_file(job.path("state/last-write")).unwrap();
    drop(open(&job).unwrap());
    assert_eq!(job.output(), "stored\n");
    assert_eq!(fs::read_to_string(job.path("state/cut-off-at-7")).unwrap(), "later\nforeign\n");

    fs::remove_file(job.path("state/checkpoint.json")).unwrap();
    assert!(open(&job).is_err());
    assert_eq!(job.output(), "stored\n");
}

#[test]
fn state_is_for_its_owner_alone() {
    let job = Job::new();
    let _sink = running(&job);
    let files = fs::read_dir(job.path("state")).unwrap().map(|entry| entry.unwrap().path());
    for path in files.chain([job.path("state")]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    let error = Checkpointed::to_file(&job.path("other"), &job.path("out"), "lines").err().unwrap();
    assert!(error.to_string().contains("another rowtide"), "{error}");
}

#[test]
fn a_checkpoint_printed_in_pieces_is_the_whole_one() {
    let job = Job::new();
    let mut sink = open(&job).unwrap();
    let mut store = |mut checkpoint: Checkpoint| {
        checkpoint.must_store = true;
        sink.commit(&checkpoint.clone().into()).unwrap();
        let mut stored = job.checkpoint();
        stored.as_object_mut().unwrap().remove("output");
        assert_eq!(stored, serde_json::from_str::<Value>(&checkpoint.to_json()).unwrap());
    };
    let mut checkpoint = Checkpoint::default();
    for json in [
        include_str!("../../testdata/checkpoint-v1-xa.json"),
        include_str!("../../testdata/checkpoint-v1-snapshot.json"),
    ] {
        checkpoint = Checkpoint::from_json(json.as_bytes()).unwrap();
        store(checkpoint.clone());
    }
    let server = rowtide::binlog::ServerVersion::parse("8.4.2");
    for sql in [
        "CREATE DATABASE d",
        "CREATE DATABASE `d e`",
        "CREATE TABLE p (id INT PRIMARY KEY)",
        "CREATE TABLE `d e`.`\"c\"` (p INT, FOREIGN KEY (p) REFERENCES d.p (id))",
        "RENAME TABLE p TO q",
        "ALTER TABLE q ADD n INT",
        "DROP DATABASE `d e`",
        "DROP TABLE q",
    ] {
        checkpoint.catalog.apply(&Statement::new(sql.as_bytes(), "d", server));
        store(checkpoint.clone());
    }
    checkpoint.catalog = Catalog::load("CREATE TABLE anywhere (id INT)".as_bytes()).unwrap();
    store(checkpoint);
    store(Checkpoint::default());
}

#[test]
fn a_pipe_s_sink_hears_of_each_checkpoint_first() {
    struct Failing(mpsc::Sender<String>);
    impl Sink for Failing {
        fn write(&mut self, _: &[u8]) -> Result<(), sink::Error> {
            Ok(())
        }
        fn commit(&mut self, checkpoint: &Arc<Checkpoint>) -> Result<(), sink::Error> {
            self.0.send(checkpoint.server.clone()).unwrap();
            if checkpoint.server == "second" { Err(sink::Error::other("cannot flush")) } else { Ok(()) }
        }
        fn finish(&mut self, succeeded: bool) -> Result<(), sink::Error> {
            self.0.send(succeeded.to_string()).map_err(sink::Error::other)
        }
    }
    let (job, (sender, heard)) = (Job::new(), mpsc::channel());
    let (mut sink, _) = Checkpointed::to_pipe(&job.path("state"), Failing(sender), "lines").unwrap();
    sink.commit(&checkpoint("first", true)).unwrap();
    sink.commit(&checkpoint("second", true)).unwrap_err();
    sink.finish(false).unwrap();
    assert_eq!(Vec::from_iter(heard.try_iter()), ["first", "second", "false"]);
    assert_eq!(job.checkpoint()["server"], "first");
}

/// The end that a reader has, and the end for standard output.
type Channel = fn() -> (OwnedFd, OwnedFd);

fn a_reader_that_dies_loses_nothing(server: &Server, channel: Channel, reader_dies: bool) {
    let job = Job::new();
    let stream = || {
        let mut command = command(["stream", &server.url(), "--until-caught-up", "--state"]);
        command.arg(job.path("state"));
        command
    };
    let (reader, writer) = channel();
    let mut reader = File::from(reader);
    let running = Running::start(stream().stdout(writer));
    // The rows are one write, so they have all been sent.
    reader.read_exact(&mut [0]).unwrap();
    let reader = (!reader_dies).then_some(reader);
    let stderr = running.wait().stderr;
    assert_eq!(stderr.contains("the next run sends them again"), reader.is_some(), "{stderr}");

    let (reader, writer) = channel();
    let running = Running::start(stream().stdout(writer));
    assert_eq!(BufReader::new(File::from(reader)).lines().count(), 3);
    assert_eq!(running.wait().success().stderr, "");
    let file = File::create(job.path("out")).unwrap();
    Run::of(stream().stdout(file)).success();
    assert_eq!(job.output(), "");
}

fn the_metrics_port_outlasts_its_clients(server: &Server) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let job = Job::new();
    let mut running = job.start(&server.url(), &["--metrics", &address.to_string()]);
    running.until(|_| job.ids().len() == 3);
    let connect = || TcpStream::connect(address).unwrap();
    let endless = io::copy(&mut io::repeat(b'x').take(1 << 30), &mut connect());
    assert!(endless.is_err(), "the line was read to its end");
    let mut idle = Vec::from_iter((0..100).map(|_| connect()));
    idle.last().unwrap().write_all(b"GET /metrics HTTP/1.1\r\nHost:").unwrap();
    let (mut scrape, mut answer) = (connect(), String::new());
    for part in ["GET /metrics HTTP/1.1\r\nHost: here\r", "\n\r\n"] {
        scrape.write_all(part.as_bytes()).unwrap();
    }
    scrape.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200 OK\r\n") && answer.ends_with("# EOF\n"), "{answer}");
    // The oldest were closed to make room before the scrape was answered.
    for socket in &mut idle[..50] {
        socket.set_nonblocking(true).unwrap();
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
    running.kill();
}

#[test]
fn with_a_server() {
    let server = &SharedServer::take(Version::MariaDb);
    server.execute("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (1), (2), (3)");
    let pipe: Channel = || io::pipe().map(|(reader, writer)| (reader.into(), writer.into())).unwrap();
    let socket: Channel = || UnixStream::pair().map(|(reader, writer)| (reader.into(), writer.into())).unwrap();
    std::thread::scope(|scope| {
        for (channel, reader_dies) in [(pipe, true), (pipe, false), (socket, true), (socket, false)] {
            scope.spawn(move || a_reader_that_dies_loses_nothing(server, channel, reader_dies));
        }
    });
    the_metrics_port_outlasts_its_clients(server);
}

/// The reader of a pipe keeps what it got after the last checkpoint, so it must hear when those rows go.
#[test]
fn rows_that_a_killed_snapshot_had_sent_are_not_left_behind() {
    let (server, job) = (SharedServer::take(Version::MySql84), Job::new());
    let rows = Vec::from_iter((0..200).map(|id| format!("({id})"))).join(",");
    let tables = [("a", "PRIMARY KEY"), ("b", "PRIMARY KEY"), ("c", ""), ("quiet", ""), ("remade", "PRIMARY KEY")];
    server.execute("CREATE DATABASE ahead");
    for (name, key) in tables {
        server.execute(&format!("CREATE TABLE ahead.{name} (id INT {key}); INSERT INTO ahead.{name} VALUES {rows}"));
    }
    // The state of a run that was killed in table `a`, and had stored nothing since.
    let mut options = StreamOptions::new(server.url().parse().unwrap());
    options.snapshot.chunk_rows = 20.try_into().unwrap();
    let nowhere = sink::Writer::new("nowhere", io::sink());
    let (mut killed, _) = Checkpointed::to_pipe(&job.path("state"), nowhere, "--format json").unwrap();
    let (mut stream, mut batch) = (Stream::open(options, None).unwrap(), Batch::default());
    while batch.entries().is_empty() || batch.checkpoint.is_none() {
        assert!(stream.next_batch(&mut batch).unwrap());
    }
    let mut stored = Checkpoint::clone(&batch.checkpoint.unwrap());
    assert!(stored.in_snapshot());
    stored.must_store = true;
    killed.commit(&stored.into()).unwrap();
    drop((killed, stream));

    let mut held = BTreeSet::from_iter(tables.iter().flat_map(|(name, _)| (0..200).map(|id| (name.to_string(), id))));
    server.execute("DROP TABLE ahead.remade; CREATE TABLE ahead.remade (id INT PRIMARY KEY) SELECT 1000 AS id");
    for name in ["a", "b", "c"] {
        let table = format!("ahead.{name}");
        server.execute(&format!("DELETE FROM {table} WHERE id % 3 = 0; UPDATE {table} SET id = 1000 WHERE id = 199"));
    }
    let mut resume = command(["stream", &server.url(), "--no-defaults", "--until-caught-up", "--state"]);
    for line in Run::of(resume.arg(job.path("state"))).success().lines() {
        let table = line["source"]["table"].as_str().unwrap();
        held.retain(|(name, id)| name != table || (line["op"] != "t" && line["before"]["id"] != *id));
        if let Some(id) = line["after"]["id"].as_u64() {
            let is_new = held.insert((table.into(), id));
            assert!(is_new || !["c", "quiet"].contains(&table), "a row with no key comes twice: {line}");
        }
    }
    let selected = tables.map(|(name, _)| format!("SELECT '{name}', id FROM ahead.{name}")).join(" UNION ");
    assert_eq!(held, BTreeSet::from_iter(server.connect().query::<(String, u64), _>(selected).unwrap()));
    assert!(job.checkpoint()["output_may_be_ahead"].is_null());
}
