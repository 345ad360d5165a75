//! Times the library beside mysql_common, on one thread: `cargo bench --bench library -- FILE...`.
//! `scripts/bench` runs it on the recorded workloads.

mod support;

use std::path::Path;
use std::time::Instant;

use bytes::Bytes;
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

fn main() {
    for path in std::env::args().skip(1).filter(|argument| !argument.starts_with("--")) {
        let log = Bytes::from(std::fs::read(&path).unwrap());
        let (framing, _) = best(9, || support::frame(&log));
        let (memory, rows) = best(9, || support::decode(&log));
        let (file, file_rows) = best(9, || support::decode_from(Files::open([&path]).unwrap()));
        let (peer, peer_rows) = best(2, || support::decode_with_mysql_common(&log));
        assert_eq!((file_rows, peer_rows), (rows, rows), "{path}");
        let name = Path::new(&path).file_stem().unwrap().display();
        println!("{name} {rows} {framing:.4} {memory:.4} {file:.4} {peer:.4}");
    }
}
