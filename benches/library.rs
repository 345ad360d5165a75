//! Times each way into the library, beside mysql_common: `cargo bench --bench library -- FILE...`.
//! `scripts/bench` runs it on the recorded workloads.

mod support;

use std::hint::black_box;
use std::time::Instant;

use bytes::Bytes;
use rowtide::Changes;
use rowtide::binlog::Events;
use rowtide::change::Decoder;
use rowtide::inspect::{Census, walk};
use rowtide::source::Files;

/// The best of `runs` times, in seconds, and the job's count.
fn best(runs: usize, job: impl Fn() -> u64) -> (f64, u64) {
    let timed = |_| {
        let start = Instant::now();
        let count = job();
        (start.elapsed().as_secs_f64(), count)
    };
    (0..runs).map(timed).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}

fn census(log: &Bytes) -> u64 {
    let mut census = Census::new(10);
    walk(support::input(log), Default::default(), &mut census).unwrap();
    census.finish().rows
}

fn changes(log: &Bytes) -> Changes<Files> {
    Changes::new(Files::new(support::input(log), Decoder::default()))
}

/// Copies every change, as mysql_common always does.
fn owned(log: &Bytes) -> u64 {
    changes(log).into_iter().map(|change| u64::from(black_box(change.unwrap()).table().is_some())).sum()
}

/// Every column of the `orders` workload.
#[derive(serde::Deserialize)]
#[expect(dead_code, reason = "filling the fields is the job")]
struct Order {
    id: u64,
    uuid: [u8; 16],
    customer_id: i32,
    status: String,
    quantity: u16,
    total: String,
    weight: Option<f64>,
    email: String,
    note: Option<String>,
    due: Option<jiff::civil::Date>,
    created: jiff::civil::DateTime,
    updated: jiff::Timestamp,
}

/// Deserialises both sides of every change, or returns zero at the first row that is no [`Order`].
fn structs(log: &Bytes) -> u64 {
    let (mut changes, mut rows) = (changes(log), 0);
    while let Some(change) = changes.next().unwrap() {
        for row in [change.before(), change.after()].into_iter().flatten() {
            if black_box(row.deserialize::<Order>()).is_err() {
                return 0;
            }
        }
        rows += u64::from(change.entry().table().is_some());
    }
    rows
}

fn main() {
    for path in std::env::args().skip(1).filter(|argument| !argument.starts_with("--")) {
        let log = Bytes::from(std::fs::read(&path).unwrap());
        let (framing, _) = best(9, || support::frame(&log));
        let (memory, rows) = best(9, || support::decode(&log));
        let (file, file_rows) = best(9, || support::decode_from(Files::open([&path]).unwrap()));
        let (pipeline, lines) = best(3, || support::write_json(&log));
        let (census, counted) = best(5, || census(&log));
        let (owned, owned_rows) = best(5, || owned(&log));
        // Zero stands for the workloads whose rows are not orders.
        let structs =
            Some(best(5, || structs(&log))).filter(|&(_, orders)| orders == rows).map_or(0.0, |(time, _)| time);
        // Zero stands for MariaDB's logs, on which mysql_common is not run.
        let is_mariadb = Events::new(&log).unwrap().next().unwrap().unwrap().1.format.server.is_mariadb();
        let (peer, peer_rows) =
            if is_mariadb { (0.0, rows) } else { best(2, || support::decode_with_mysql_common(&log)) };
        assert!([file_rows, counted, owned_rows, peer_rows] == [rows; 4] && lines >= rows, "{path}");
        println!(
            "{rows} {framing:.4} {memory:.4} {file:.4} {pipeline:.4} {census:.4} {owned:.4} {structs:.4} {peer:.4}"
        );
    }
}
