//! Writes each target's seeds into `fuzz/corpus`, from the recorded logs, the tests' scripts and `fuzz/seeds`.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use rowtide::binlog::{
    ColumnType, Event, EventType, Events, GtidSet, ImageEncoding, Inflater, RawEvent, RowPlan, TableMap,
};
use rowtide_fuzz::PART;
use rowtide_fuzz::drain::USES;

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The contents of the files in a folder whose names contain `word`.
fn files(folder: &str, word: &str) -> Vec<Vec<u8>> {
    let entries = project().join(folder).read_dir().unwrap().map(Result::unwrap);
    let chosen = entries.filter(|entry| entry.file_name().to_string_lossy().contains(word));
    chosen.map(|entry| fs::read(entry.path()).unwrap()).collect()
}

fn seed(target: &str, pieces: &[&[u8]]) {
    let (folder, input) = (project().join("fuzz/corpus").join(target), pieces.concat());
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(format!("seed-{:08x}", crc32fast::hash(&input))), input).unwrap();
}

fn main() {
    for log in [files("testdata", ".binlog"), files("testdata", "relay.0")].concat() {
        seed_logs(&log);
        seed_values(&log);
    }
    for script in [files("testdata", ".sql"), files("tests/cases", ".sql"), files("tests/all/schema", ".sql")].concat()
    {
        for settings in [[0, 0, 0, 0], [2, 1, 0, 24], [0, 0, 0, 1]] {
            seed("ddl", &[&settings, &script]);
        }
    }
    for text in files("fuzz/seeds/ddl", "") {
        [[0, 0, 0, 16], [2, 0, 0, 24], [1, 1, 0, 6], [0, 0, 0, 1]]
            .iter()
            .for_each(|settings| seed("ddl", &[settings, &text]));
    }
    files("testdata", "checkpoint").iter().for_each(|json| seed("checkpoint", &[json]));
    files("fuzz/seeds/packets", ".bin").iter().for_each(|stream| seed_packets(stream));
    for text in [files("fuzz/seeds/config", ""), files("tests/flink", "job.sql")].concat() {
        [b"c", b"o"].iter().for_each(|kind| seed("config", &[*kind, &text]));
    }
    let uuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
    let values = ["mysql://u:p%40@[::1]:1/?ssl-mode=required&socket=s", "a>='1'"];
    values.iter().for_each(|value| seed("config", &[b"v", value.as_bytes()]));
    for [set, gtid] in [[&*format!("{uuid}:1-5:7:blue:2"), &format!("{uuid}:6")], ["0-1-9,2-3-4", "0-1-5"]] {
        seed("gtids", &[set.as_bytes(), PART, gtid.as_bytes()]);
        seed("gtids", &[&set.parse::<GtidSet>().unwrap().to_binary(), PART, set.as_bytes()]);
    }
    seed_rows();
    seed_documents();
}

/// Each is the server, switches, the columns less one, three bytes for each column, and then the rows.
fn seed_rows() {
    let [bigint, timestamp] = [[0, 1, 4], [9, 0, 6]];
    for choice in 0..USES {
        let table = |head: [u8; 3], columns: &[u8], value: &[u8]| {
            seed("rows", &[&[choice, 0], &head, columns, &[1, 0, 0], value]);
        };
        (0..27).for_each(|kind| table([kind % 3, 7, 0], &[kind, 45, 6], b"\x80\0\0\0\x01"));
        // Long codes of ujis and gb18030, labels in doubt, and each variant of the definition.
        table([0, 1, 0], &[15, 12, 0], b"\x03\x8f\xb0\xa1");
        table([0, 1, 0], &[15, 248, 0], b"\x04\x81\x30\x81\x30");
        table([0, 0x81, 1], &[17, 0, 0, 18, 0, 0], &[3, 5]);
        table(
            [2, 0x15, 2],
            &[bigint, timestamp, timestamp].concat(),
            &[&[0; 15][..], b"\x7f\xff\xff\xff\x0f\x42\x3f"].concat(),
        );
        [[2, 0x25, 1], [0, 0x35, 1], [0, 0x45, 1]].into_iter().for_each(|head| table(head, &bigint.repeat(2), &[1]));
    }
}

/// What the recorded logs lack: a DECIMAL, and paths that count from the end or hold escapes.
fn seed_documents() {
    seed("json", &[b"\x0f\xf6\x04\x03\x02\x86\x19"]);
    seed("json", &[b"\x02\x01\0\x07\0\x05\x01\0", PART, b"\x02\x09$[last-0]"]);
    seed("json", &[b"\0\0\0\x04\0", PART, b"\x01\x0d$.\"a\\u0062\\n\"\x03\x05\x01\0"]);
}

fn seed_logs(log: &[u8]) {
    let events: Vec<_> = Events::new(log).unwrap().map(|event| event.unwrap().1).collect();
    let server = events[0].format.server;
    let server = if server.is_mariadb() { 2 } else { u8::from(!server.is_mysql_since(80000)) };
    let parts = |body: fn(&RawEvent<'_>) -> Vec<u8>| -> Vec<u8> {
        let part =
            |event: &RawEvent<'_>| [&[event.header.kind.0, event.header.flags as u8], &*body(event), PART].concat();
        events[1..].iter().flat_map(part).collect()
    };
    let (stored, inflated) = (parts(|event| event.body().into()), parts(inflated));
    for choice in 0..USES {
        seed("file", &[&[choice, 0], log]);
        seed("events", &[&[choice, 0, server], &stored]);
        if inflated != stored {
            seed("compressed", &[&[choice, 0, server], &inflated]);
            seed("compressed", &[&[choice, 0, server], &parts(without_payload_header)]);
        }
    }
    if inflated != stored {
        let mut gzip = flate2::write::GzEncoder::new(vec![0, 0], Default::default());
        seed("file", &[&gzip.write_all(log).and_then(|()| gzip.finish()).unwrap()]);
        seed("file", &[&[0, 0], &zstd::bulk::compress(log, 1).unwrap()]);
    }
}

fn without_payload_header(event: &RawEvent<'_>) -> Vec<u8> {
    if let Ok(Event::Payload(payload)) = event.parse() { payload.data.into() } else { event.body().into() }
}

/// An event's body, with `<z>` and the plain bytes in place of compressed ones.
fn inflated(event: &RawEvent<'_>) -> Vec<u8> {
    let (body, mut inner) = (event.body(), b"<z>".to_vec());
    let compressed = match event.parse().unwrap() {
        Event::Payload(payload) => {
            Inflater::default().open(&payload).unwrap().read_to_end(&mut inner).unwrap();
            return inner;
        }
        Event::Rows(event) if event.rows.encoding == ImageEncoding::Deflated => event.rows.data,
        Event::Query(query) if event.header.kind == EventType::QUERY_COMPRESSED => {
            &body[13 + usize::from(u16::from_le_bytes([body[11], body[12]])) + query.database.len() + 1..]
        }
        _ => return body.into(),
    };
    flate2::read::ZlibDecoder::new(&compressed[1 + usize::from(compressed[0] & 7)..]).read_to_end(&mut inner).unwrap();
    [&body[..body.len() - compressed.len()], &inner].concat()
}

fn seed_values(log: &[u8]) {
    let mut map = TableMap::default();
    for (_, raw) in Events::new(log).unwrap().flatten() {
        match raw.parse().unwrap() {
            Event::TableMap(event) => map = event.read().unwrap(),
            Event::Rows(mut event) if event.rows.encoding != ImageEncoding::Deflated => {
                let Ok(plan) = RowPlan::new(&map.columns, raw.format.server) else { continue };
                let (is_partial, mut before) = (event.rows.encoding == ImageEncoding::PartialJson, [&[][..]; 256]);
                let mut visit = |image, column: usize, stored| {
                    match map.columns[column].kind {
                        ColumnType::Json { .. } if image == 1 && is_partial => {
                            seed("json", &[before[column], PART, stored])
                        }
                        kind => seed_value(kind, stored),
                    }
                    before[column] = stored;
                };
                while !event.rows.data.is_empty() && plan.skip(&mut event.rows, &mut visit).is_ok() {}
            }
            _ => {}
        }
    }
}

fn seed_value(kind: ColumnType, stored: &[u8]) {
    let peer =
        |column: [u8; 3], prefix: usize| seed("peer", &[&column, &[0], &stored.len().to_le_bytes()[..prefix], stored]);
    match kind {
        ColumnType::Json { .. } => {
            seed("json", &[stored]);
            peer([245, 4, 0], 4);
        }
        ColumnType::Decimal { precision, scale } => {
            seed("decimal", &[&[precision, scale], stored]);
            peer([246, precision, scale], 0);
        }
        ColumnType::Timestamp { fraction_digits } => peer([17, fraction_digits, 0], 0),
        ColumnType::DateTime { fraction_digits } => peer([18, fraction_digits, 0], 0),
        ColumnType::Time { fraction_digits } => peer([19, fraction_digits, 0], 0),
        ColumnType::Geometry { .. } => peer([255, 4, 0], 4),
        _ => {}
    }
}

fn seed_packets(stream: &[u8]) {
    let (mut rest, mut packets) = (stream, Vec::new());
    while let [low, middle, high, _, ref after @ ..] = *rest {
        let packet;
        (packet, rest) = after.split_at(u32::from_le_bytes([low, middle, high, 0]) as usize);
        packets.push(packet);
    }
    seed("packets", &[&[u8::MAX], stream]);
    [0, 2].iter().for_each(|&settings| seed("packets", &[&[settings], &packets.join(PART)]));
}
