//! Small logs that claim or inflate to far more than a server writes are refused clearly, under a cap on memory.

#![cfg(all(feature = "cli", target_os = "linux"))]

use std::fs;
use std::io::Write;
use std::process::Command;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use rowtide::binlog::{EventType, Events, Header};

use crate::support::{Run, temp_dir};

const CAP_MB: usize = 512;
/// For inputs that truly outgrow the cap, since a debug build takes seconds to fill the larger one.
const SMALL_CAP_MB: usize = 48;
const READERS: [&str; 3] = ["decode", "stats", "events"];
const HUGE: u32 = 0xF000_0000;

fn run_under(cap_mb: usize, command: &str, log: &[u8]) -> Run {
    let folder = temp_dir();
    fs::write(folder.path().join("log"), log).unwrap();
    let script = format!("ulimit -d {}; exec \"$0\" {command} log", cap_mb << 10);
    Run::of(Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_rowtide")]).current_dir(&folder))
}

fn decode(log: &[u8]) -> Run {
    run_under(CAP_MB, "decode", log)
}

/// A recorded log, cut before its first event of some type.
struct Start {
    bytes: Vec<u8>,
    /// The body of that event.
    body: Vec<u8>,
}

impl Start {
    fn of(fixture: &str, kind: EventType) -> Self {
        let log = fs::read(format!("testdata/{fixture}.binlog")).unwrap();
        let mut events = Events::new(&log).unwrap().map(Result::unwrap);
        let (offset, event) = events.find(|(_, event)| event.header.kind == kind).unwrap();
        Self { bytes: log[..offset as usize].to_vec(), body: event.body().to_vec() }
    }

    /// The log, going on with these events and a commit.
    fn then(&self, events: &[(EventType, &[u8])]) -> Vec<u8> {
        let mut log = self.bytes.clone();
        for &(kind, body) in events.iter().chain(&[(EventType::XID, &[0; 8][..])]) {
            let event = [&header(kind, (Header::LEN + body.len() + 4) as u32), body].concat();
            log.extend([&event[..], &crc32fast::hash(&event).to_le_bytes()].concat());
        }
        log
    }

    /// How an error names the first event that was added.
    fn place(&self) -> String {
        format!("log:{}: ", self.bytes.len())
    }
}

fn header(kind: EventType, len: u32) -> Vec<u8> {
    [&[1, 0, 0, 0, kind.0, 1, 0, 0, 0][..], &len.to_le_bytes(), &[0; 6]].concat()
}

fn length_encoded(number: usize) -> Vec<u8> {
    [&[0xFE][..], &number.to_le_bytes()].concat()
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&length_encoded(bytes.len()), bytes].concat()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

/// `start` and a gigabyte of zeros, in frames that `compress` makes.
fn bomb(compress: fn(&[u8]) -> Vec<u8>, start: &[u8]) -> Vec<u8> {
    [compress(start), compress(&vec![0; 1 << 20]).repeat(1 << 10)].concat()
}

#[test]
fn an_event_that_only_claims_to_be_large_takes_no_memory() {
    let start = Start::of("shop", EventType::WRITE_ROWS);
    let log = [start.bytes.clone(), header(EventType::WRITE_ROWS, u32::MAX), vec![0; 1 << 20]].concat();
    for (command, log) in READERS.into_iter().zip([gzip(&log), zstd(&log), log]) {
        run_under(SMALL_CAP_MB, command, &log).fails(1, &[&start.place(), "ends in the middle of an event; get a"]);
    }
}

#[test]
fn an_event_of_a_compressed_file_that_outgrows_memory_is_refused() {
    let start = Start::of("shop", EventType::WRITE_ROWS);
    let log = [start.bytes.clone(), header(EventType::WRITE_ROWS, HUGE)].concat();
    for (command, compress) in READERS.into_iter().zip([gzip, zstd, zstd]) {
        let refusal = format!("an event of {HUGE} bytes does not fit in memory; allow more");
        run_under(SMALL_CAP_MB, command, &bomb(compress, &log)).fails(1, &[&start.place(), &refusal]);
    }
}

#[test]
fn a_file_compressed_with_the_longest_zstd_window_is_read() {
    let log = fs::read("testdata/shop.binlog").unwrap();
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(28).and_then(|()| encoder.write_all(&log)).unwrap();
    assert_eq!(decode(&encoder.finish().unwrap()).success().stdout, decode(&log).stdout);
}

#[test]
fn a_payload_inflates_no_further_than_it_states_or_memory_allows() {
    let start = Start::of("compressed-payload", EventType::TRANSACTION_PAYLOAD);
    let huge_event = bomb(zstd, &header(EventType::WRITE_ROWS, HUGE));
    let cases = [
        (&huge_event, 700, "the compressed data is damaged; get another copy"),
        (&zstd(b"little"), 1 << 60, "the compressed data is damaged; get another copy"),
        (&huge_event, HUGE as usize, "does not fit in memory; allow more"),
    ];
    for (data, stated_len, refusal) in cases {
        let field = |kind: u8, value: usize| [vec![kind], counted(&length_encoded(value))].concat();
        let payload = [field(2, 0), field(3, stated_len), field(1, data.len()), vec![0], data.clone()].concat();
        let log = start.then(&[(EventType::TRANSACTION_PAYLOAD, &payload)]);
        for command in READERS {
            run_under(SMALL_CAP_MB, command, &log).fails(1, &[&start.place(), refusal]);
        }
    }
}

#[test]
fn mariadb_data_inflates_no_further_than_it_states_or_the_limit_or_memory_allows() {
    const LIMIT: u64 = u32::MAX as u64;
    // After a flush the stream is at a whole byte, so what follows can be repeated.
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    let [first, next] = [(); 2].map(|()| {
        encoder.write_all(&vec![0; 1 << 20]).and_then(|()| encoder.flush()).unwrap();
        std::mem::take(encoder.get_mut())
    });
    let endless = [first.clone(), next.repeat(2 * SMALL_CAP_MB)].concat();
    let cases = [
        (&endless, 100, "the compressed data is damaged; get another copy".into()),
        (&first, LIMIT - 100, "the compressed data is damaged; get another copy".into()),
        (&endless, LIMIT + 1, format!("more than the limit of {LIMIT} bytes; get another copy")),
        (&endless, LIMIT - 100, "does not fit in memory; allow more".into()),
    ];
    let rows = Start::of("compressed-events", EventType::WRITE_ROWS_COMPRESSED_V1);
    let query = Start::of("compressed-events", EventType::QUERY_COMPRESSED);
    let text_at = query.body.windows(5).position(|name| name == b"shop\0").unwrap() + 5;
    let column = Start::of("compressed-events", EventType::TABLE_MAP);
    for (stream, stated_len, refusal) in cases {
        let data = [&[0x85][..], &stated_len.to_be_bytes()[3..], stream].concat();
        let compressed_blob = table_map(1, COMPRESSED_BLOB, &[4], &[]);
        let value = [&[0; 6][..], &[1, 0, 1, 1, 0], &blob(&data)].concat();
        for log in [
            rows.then(&[(EventType::WRITE_ROWS_COMPRESSED_V1, &[&rows.body[..10], &data].concat())]),
            query.then(&[(EventType::QUERY_COMPRESSED, &[&query.body[..text_at], &data].concat())]),
            column.then(&[(EventType::TABLE_MAP, &compressed_blob), (EventType::WRITE_ROWS_V1, &value)]),
        ] {
            run_under(SMALL_CAP_MB, "decode", &log).fails(1, &["log:", &refusal]);
        }
    }
}

const TINYINT: u8 = 1;
const COMPRESSED_BLOB: u8 = 140;
const STRING: u8 = 254;

/// Table 0, with `count` nullable columns of one type.
fn table_map(count: usize, code: u8, metadata: &[u8], optional: &[u8]) -> Vec<u8> {
    let (names, nullable) = (b"\x04shop\0\x04made\0", vec![0xFF; count.div_ceil(8)]);
    [&[0; 8][..], names, &counted(&vec![code; count]), &counted(&metadata.repeat(count)), &nullable, optional].concat()
}

/// Decodes one row of NULLs in a table that the last of `maps` describes.
fn decode_nulls(count: usize, maps: &[Vec<u8>]) -> Run {
    let row = [vec![0, 0, 0, 0, 0, 0, 1, 0, 2, 0], length_encoded(count), vec![0xFF; 2 * count.div_ceil(8)]].concat();
    let events = maps.iter().map(|map| (EventType::TABLE_MAP, &map[..])).chain([(EventType::WRITE_ROWS, &row[..])]);
    decode(&Start::of("shop", EventType::TABLE_MAP).then(&events.collect::<Vec<_>>()))
}

#[test]
fn a_table_map_has_up_to_16384_columns() {
    let with_columns = |count| decode_nulls(count, &[table_map(count, TINYINT, &[], &[])]);
    assert_eq!(with_columns(16_384).afters()[0].as_object().unwrap().len(), 16_384);
    with_columns(16_385).fails(1, &["log:", "shop.made", "limit of 16384 columns", "--on-bad-event"]);
}

#[test]
fn a_statement_maps_up_to_500000_columns() {
    let with_tables = |count| decode_nulls(1000, &vec![table_map(1000, TINYINT, &[], &[]); count]);
    assert_eq!(with_tables(500).afters().len(), 1);
    with_tables(501).fails(1, &["log:", "more than 500000 columns", "lock fewer tables"]);
}

#[test]
fn optional_metadata_is_bounded() {
    let with_members = |columns: usize| {
        let labels = [vec![6], counted(&[length_encoded(65_535), vec![0; 65_535]].concat().repeat(columns))].concat();
        decode_nulls(columns, &[table_map(columns, STRING, &[247, 2], &labels)])
    };
    assert_eq!(with_members(2).afters().len(), 1);
    with_members(33).fails(1, &["log:", "shop.made", "2097152 ENUM or SET members"]);
    // Each field is a pass over the columns.
    let repeated_fields = table_map(16_384, TINYINT, &[], &[1, 0].repeat(10_000));
    decode_nulls(16_384, &[repeated_fields]).fails(1, &["log:", "shop.made", "optional metadata is malformed"]);
}

fn blob(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

/// A document: an array whose `len` elements all point at the one `inner` document, or else are all 1.
fn array(len: u32, inner: Option<&[u8]>) -> Vec<u8> {
    let (entries_end, body) = (8 + 5 * len, inner.map_or(&[][..], |inner| &inner[1..]));
    let entry = inner.map_or(vec![5, 1, 0, 0, 0], |inner| [&inner[..1], &entries_end.to_le_bytes()].concat());
    let size = entries_end + body.len() as u32;
    [&[3][..], &len.to_le_bytes(), &size.to_le_bytes(), &entry.repeat(len as usize), body].concat()
}

fn nested(depth: usize, len: u32) -> Vec<u8> {
    (1..depth).fold(array(1, None), |inner, _| array(len, Some(&inner)))
}

/// Decodes an insert of `document` or, given paths, an update that sets each to 2.
fn decode_document(document: &[u8], paths: &[String]) -> Run {
    let start = Start::of("partial-json", EventType::WRITE_ROWS);
    let image = |value: &[u8]| [vec![0, 1, 0, 0, 0], blob(value)].concat();
    let edits = paths.iter().flat_map(|path| [vec![0], counted(path.as_bytes()), counted(&[5, 2, 0])].concat());
    let (kind, images) = match paths {
        [] => (EventType::WRITE_ROWS, [vec![4, 3], image(document)].concat()),
        _ => {
            let images = [vec![4, 3, 3], image(document), vec![1, 1], image(&edits.collect::<Vec<_>>())];
            (EventType::PARTIAL_UPDATE_ROWS, images.concat())
        }
    };
    decode(&start.then(&[(kind, &[&start.body[..10], &images].concat())]))
}

#[test]
fn json_nests_128_deep() {
    let text = |digit| format!("{}{digit}{}", "[".repeat(128), "]".repeat(128));
    let path = |depth| [format!("${}", "[0]".repeat(depth))];
    assert_eq!(decode_document(&nested(128, 1), &[]).afters()[0]["a"], text(1));
    assert_eq!(decode_document(&nested(128, 1), &path(128)).afters()[0]["a"], text(2));
    decode_document(&nested(129, 1), &[]).fails(1, &["log:", "column `a` of shop.carts", "more than 128 levels"]);
    decode_document(&nested(1, 1), &path(1 << 20)).fails(1, &["log:", "column `a` of shop.carts", "--on-bad-event"]);
}

#[test]
fn json_cannot_grow_through_shared_offsets() {
    let refusal = ["log:", "column `a` of shop.carts", "--on-bad-event"];
    decode_document(&nested(100, 2), &[]).fails(1, &refusal);
    let square = array(10_000, Some(&array(10_000, None)));
    let paths: Vec<_> = (0..10_000).map(|index| format!("$[{index}][0]")).collect();
    decode_document(&square, &paths[..1]).fails(1, &refusal);
    decode_document(&square, &paths).fails(1, &refusal);
}

#[test]
fn a_gtid_set_that_only_claims_to_be_large_is_refused() {
    let start = Start::of("shop", EventType::PREVIOUS_GTIDS);
    let set = [&(1u64 << 40).to_le_bytes()[..], &[7; 16], &(1u64 << 50).to_le_bytes()].concat();
    for command in READERS {
        run_under(SMALL_CAP_MB, command, &start.then(&[(EventType::PREVIOUS_GTIDS, &set)]))
            .fails(1, &[&start.place(), "GTID set is malformed"]);
    }
}

fn decode_ddl(definitions: &str) -> Run {
    let start = Start::of("shop", EventType::QUERY);
    let text_at = start.body.windows(6).position(|word| word == b"CREATE").unwrap();
    let sql = format!("CREATE TABLE shop.made ({definitions})");
    decode(&start.then(&[(EventType::QUERY, &[&start.body[..text_at], sql.as_bytes()].concat())]))
}

#[test]
fn ddl_nests_to_any_depth() {
    let definition = format!("a INT DEFAULT {}1{}", "(".repeat(100_000), ")".repeat(100_000));
    assert_eq!(decode_ddl(&definition).success().lines()[0]["source"]["table"], "made");
}

#[test]
fn ddl_defines_up_to_4096_columns() {
    let with_columns = |count| decode_ddl(&(0..count).map(|n| format!("c{n} INT")).collect::<Vec<_>>().join(","));
    assert_eq!(with_columns(4096).success().lines()[0]["source"]["table"], "made");
    with_columns(4097).fails(1, &["log:", "cannot read the DDL on shop.made", "4096", "--skip-unparseable-ddl"]);
}

#[test]
fn ddl_lists_are_limited_as_they_are_read() {
    let refusal = |limit| ["log:", "cannot read the DDL", limit, "--skip-unparseable-ddl"];
    decode_ddl(&["a INT"; 20_000].join(",")).fails(1, &refusal("more than 10000 clauses"));
    decode_ddl(&format!("a ENUM({}'')", "'',".repeat(250_000))).fails(1, &refusal("more than 250000 items"));
}
