//! Times each depth of the parser on recorded fixtures, beside mysql_common.

mod support;

use std::hint::black_box;

use bytes::Bytes;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use mysql_common::binlog::BinlogFile;
use mysql_common::binlog::consts::{BinlogVersion, EventType as PeerEventType};
use mysql_common::binlog::events::EventData;
use mysql_common::binlog::value::BinlogValue;
use mysql_common::io::ParseBuf;
use rowtide::binlog::{Column, Event, EventType, Events, ImageEncoding, RowImages, RowPlan, RowsKind, ServerVersion};
use rowtide::value::Value;

/// A static, since samples are found by their address in it.
static LOG: &[u8] = include_bytes!("../testdata/types-8.4.binlog");
const COPIES: usize = 500;

/// The fixture, with its last transactions repeated so that reading its DDL weighs nothing.
fn long_log() -> Bytes {
    let events: Vec<_> = Events::new(LOG).unwrap().map(Result::unwrap).collect();
    let commits: Vec<_> =
        events.array_windows().filter(|[(_, event), _]| event.header.kind == EventType::XID).collect();
    let [start, end] = [commits[commits.len() - 6], commits[commits.len() - 1]].map(|[_, (next, _)]| *next as usize);
    [&LOG[..start], &LOG[start..end].repeat(COPIES)].concat().into()
}

fn depths(criterion: &mut Criterion) {
    let log = long_log();
    let (events, rows) = (support::frame(&log), support::decode(&log));
    let peer_events =
        || BinlogFile::new(BinlogVersion::Version4, &log[..]).unwrap().map(|event| black_box(event.unwrap()));
    let mut group = criterion.benchmark_group("log");
    group.throughput(Throughput::Bytes(log.len() as u64));
    group.bench_function("framing/rowtide", |b| b.iter(|| assert_eq!(support::frame(&log), events)));
    group.bench_function("framing/mysql_common", |b| b.iter(|| assert_eq!(peer_events().count() as u64, events)));
    group.bench_function("rows/rowtide", |b| b.iter(|| assert_eq!(support::decode(&log), rows)));
    group.bench_function("rows/mysql_common", |b| b.iter(|| assert_eq!(support::decode_with_mysql_common(&log), rows)));
    group.bench_function("json-lines/rowtide", |b| b.iter(|| assert!(support::write_json(&log) >= rows)));
}

/// A column of the fixture, and its stored value in the first row of its table.
struct Sample {
    table_id: u64,
    index: usize,
    column: Column,
    stored: &'static [u8],
}

fn samples() -> Vec<Sample> {
    let (mut samples, mut columns) = (Vec::<Sample>::new(), Vec::new());
    for (_, event) in Events::new(LOG).unwrap().map(Result::unwrap) {
        match event.parse().unwrap() {
            Event::TableMap(map) => columns = map.read().unwrap().columns,
            Event::Rows(mut event) if samples.iter().all(|sample| sample.table_id != event.table_id) => {
                // Each value starts where the one before it ended.
                let mut start = event.rows.data[columns.len().div_ceil(8)..].as_ptr_range().start;
                let add = |_, index: usize, value: &'static [u8]| {
                    let end = value.as_ptr_range().end;
                    let stored = &LOG[start.addr() - LOG.as_ptr().addr()..end.addr() - LOG.as_ptr().addr()];
                    samples.push(Sample { table_id: event.table_id, index, column: columns[index].clone(), stored });
                    start = end;
                };
                RowPlan::new(&columns, ServerVersion::default()).unwrap().skip(&mut event.rows, add).unwrap();
            }
            _ => {}
        }
    }
    samples
}

/// Decodes rows of 64 copies of one value. JSON is taken all the way to text, since both parsers are lazy about it.
fn types(criterion: &mut Criterion) {
    const WIDTH: usize = 64;
    let maps = BinlogFile::new(BinlogVersion::Version4, LOG).unwrap().map(Result::unwrap);
    let maps: Vec<_> = maps.filter(|event| event.header().event_type() == Ok(PeerEventType::TABLE_MAP_EVENT)).collect();
    let mut group = criterion.benchmark_group("type");
    group.throughput(Throughput::Elements(WIDTH as u64));
    let mut seen = Vec::new();
    for Sample { table_id, index, column, stored } in samples() {
        let name = format!("{:?}", column.kind).replace([' ', '{', '}'], "");
        if seen.contains(&name) {
            continue;
        }
        let plan = RowPlan::new(&vec![column; WIDTH], ServerVersion::parse("8.4.2")).unwrap();
        let data = [&[0; WIDTH / 8], &stored.repeat(WIDTH)[..]].concat();
        let rows = RowImages {
            kind: RowsKind::Insert,
            encoding: ImageEncoding::Plain,
            width: WIDTH,
            present: &[0xFF; 8],
            data: &data,
        };
        let (mut values, mut text) = (Vec::new(), Vec::new());
        group.bench_function(format!("{name}/rowtide"), |b| {
            b.iter(|| {
                plan.read(&mut black_box(rows), &mut values).unwrap();
                text.clear();
                for value in black_box(&values) {
                    if let Value::Json(document) = value {
                        document.write_to(&mut text).unwrap();
                    }
                }
            });
        });
        let map = maps.iter().find_map(|event| match event.read_data().unwrap() {
            Some(EventData::TableMapEvent(map)) if map.table_id() == table_id => Some(map),
            _ => None,
        });
        let map = map.unwrap();
        let context =
            (map.get_column_type(index).unwrap().unwrap(), map.get_column_metadata(index).unwrap(), false, false);
        group.bench_function(format!("{name}/mysql_common"), |b| {
            b.iter(|| {
                for _ in 0..WIDTH {
                    if let BinlogValue::Jsonb(document) = black_box(ParseBuf(stored).parse(context).unwrap()) {
                        black_box(serde_json::Value::try_from(document).unwrap().to_string());
                    }
                }
            });
        });
        seen.push(name);
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(std::time::Duration::from_millis(200)).measurement_time(std::time::Duration::from_secs(1));
    targets = depths, types
}
criterion_main!(benches);
