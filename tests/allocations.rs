//! Decoding allocates nothing per row or value, and a transaction of any size takes bounded memory.

#![cfg(feature = "driver")]

mod support;

use std::fs::{self, File};
use std::hint::black_box;

use allocation_counter::measure;
use rowtide::Changes;
use rowtide::binlog::{EventType, Events};
use rowtide::change::Decoder;
use rowtide::format::{Format, Json};
use rowtide::source::{Files, Input};
use support::{Server, Version};

/// Decodes and formats every change, and counts those of rows.
fn drain(input: Input) -> u64 {
    let mut changes = Changes::new(Files::new(vec![input], Decoder::default()));
    let (mut json, mut out, mut rows) = (Json::default(), Vec::new(), 0);
    while let Some(change) = changes.next().unwrap() {
        out.clear();
        json.write(black_box(&change), &mut out).unwrap();
        rows += u64::from(change.entry().table().is_some());
    }
    rows
}

/// The log with everything from its last DDL to its closing rotation repeated.
fn repeated(name: &str, times: usize) -> Input {
    let log = fs::read(format!("testdata/{name}.binlog")).unwrap();
    let events: Vec<_> = Events::new(&log).unwrap().map(Result::unwrap).collect();
    let is_create = |bytes: &[u8]| memchr::memmem::find(bytes, b"CREATE TABLE").is_some();
    let last_ddl =
        events.iter().rposition(|(_, event)| event.header.kind == EventType::QUERY && is_create(event.bytes));
    let (start, end) = (events[last_ddl.unwrap() + 1].0 as usize, events.last().unwrap().0 as usize);
    Input::Memory(name.into(), [&log[..start], &log[start..end].repeat(times)].concat().into())
}

#[test]
fn more_rows_need_no_more_allocations() {
    for name in ["types-5.7", "types-8.4", "types-mariadb", "vectors"] {
        let [few, many] = [1000, 3000].map(|times| {
            let (input, mut rows) = (repeated(name, times), 0);
            (measure(|| rows = drain(input)).count_total, rows)
        });
        assert!(many.1 >= few.1 + 2000, "{name}");
        assert!(many.0 <= few.0 + 2, "{name}: (allocations, rows) went from {few:?} to {many:?}");
    }
}

#[test]
fn a_large_transaction_takes_bounded_memory() {
    let server = Server::start(Version::MySql84, &[]);
    let fill = |table: &str| {
        format!(
            "CREATE TABLE {table} (id INT PRIMARY KEY, body TEXT);
             INSERT INTO {table} WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 800)
             SELECT i, REPEAT(MD5(i), 1600) FROM n;"
        )
    };
    let xa = "XA START 'big'; DELETE FROM plain; XA END 'big'; XA PREPARE 'big'; XA COMMIT 'big';";
    let compress = "SET binlog_transaction_compression = ON;";
    server.execute(&format!("CREATE DATABASE t; USE t; {} {xa} {compress} {}", fill("plain"), fill("packed")));
    let path = server.binlogs().pop().unwrap();
    assert!(path.metadata().unwrap().len() > 75 << 20);
    for input in [Input::Reader("pipe".into(), Box::new(File::open(&path).unwrap())), Input::Path(path)] {
        let mut rows = 0;
        let peak = measure(|| rows = drain(input)).bytes_max;
        assert_eq!(rows, 2400);
        assert!(peak < 16 << 20, "{peak} bytes");
    }
}
