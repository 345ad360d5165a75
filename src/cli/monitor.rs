//! A stream's status line and its Prometheus metrics.

mod http;

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use indicatif::{HumanCount, HumanDuration, ProgressBar};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType::{Counter, Gauge};
use prometheus_client::registry::Registry;
use rowtide::source::{Monitor, Status};

use super::{Failure, terminal};

/// Binds the address before anything else is done, so that a mistake in it shows at once.
pub fn listen(address: &str) -> Result<TcpListener, Failure> {
    TcpListener::bind(address)
        .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
        .map_err(|error| format!("cannot serve metrics on {address}: {error}; give a free HOST:PORT").into())
}

#[derive(Clone, Debug)]
pub struct Gauges {
    pub monitor: Monitor,
    pub changes: Arc<AtomicU64>,
}

impl Gauges {
    pub fn serve(self, listener: TcpListener) {
        let mut registry = Registry::with_prefix("rowtide");
        registry.register_collector(Box::new(self));
        let body = move || {
            let mut body = String::new();
            _ = text::encode(&mut body, &registry);
            body
        };
        thread::spawn(move || http::serve(&listener, body));
    }

    pub fn with_status_line<T>(&self, writes_to_stdout: bool, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let (mut since, mut counted, mut rate) = (started, 0, 0);
        let update = |bar: &ProgressBar| {
            let changes = self.changes.load(Ordering::Relaxed);
            if since == started || since.elapsed() >= Duration::from_secs(1) {
                rate = ((changes - counted) as f64 / since.elapsed().as_secs_f64()) as u64;
                (since, counted) = (Instant::now(), changes);
            }
            let state = describe(&self.monitor.status(), started.elapsed());
            bar.set_message(format!("{state}, {} rows/s, {} in all", HumanCount(rate), HumanCount(changes)));
        };
        terminal::with_progress("{spinner} {wide_msg}", writes_to_stdout, update, work)
    }
}

fn describe(status: &Status, elapsed: Duration) -> String {
    let &Status { snapshot_tables_left: tables, snapshot_rows: rows, snapshot_rows_expected: expected, .. } = status;
    match &status.position {
        _ if !status.connected => "reconnecting".into(),
        _ if tables > 0 && (1..expected).contains(&rows) => {
            let left = HumanDuration(elapsed.mul_f64((expected - rows).min(rows * 100_000) as f64 / rows as f64));
            format!("snapshot {}%, about {left} left, tables to go: {tables}", 100 * rows / expected)
        }
        _ if tables > 0 => format!("snapshot, tables to go: {tables}"),
        Some(position) => format!("{}, {} s behind", terminal::printable(position), status.lag),
        None => format!("{} s behind", status.lag),
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let status = self.monitor.status();
        let position = status.position.unwrap_or_default();
        let metrics = [
            ("changes", "Changes written", Counter, self.changes.load(Ordering::Relaxed)),
            ("connected", "Whether the server is connected", Gauge, status.connected.into()),
            ("disconnections", "Connections lost", Counter, status.disconnections),
            ("lag_seconds", "Age of the last transaction read, or 0 when caught up", Gauge, status.lag),
            ("log_file", "Number of the binlog being read", Gauge, position.file_number().unwrap_or(0)),
            ("log_offset_bytes", "Position in that binlog", Gauge, position.offset),
            ("snapshot_tables_left", "Tables whose snapshot is not finished", Gauge, status.snapshot_tables_left),
            ("snapshot_rows", "Rows read by snapshots", Counter, status.snapshot_rows),
            (
                "snapshot_expected_rows",
                "The server's estimate of the rows to read",
                Gauge,
                status.snapshot_rows_expected,
            ),
        ];
        metrics.into_iter().try_for_each(|(name, help, kind, value)| {
            let mut metric = encoder.encode_descriptor(name, help, None, kind)?;
            match kind {
                Counter => metric.encode_counter::<prometheus_client::encoding::NoLabelSet, _, u64>(&value, None),
                _ => metric.encode_gauge(&(value as i64)),
            }
        })
    }
}
