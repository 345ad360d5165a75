//! A cut or damaged log gives a prefix of the right output, in whole transactions, and then a located error.

#![cfg(feature = "driver")]

use std::fs;

use rowtide::Pipeline;
use rowtide::binlog::{EventType, Events, Header, MAGIC};
use rowtide::change::{Decoder, OnError, Options};
use rowtide::format::Json;
use rowtide::schema::Catalog;
use rowtide::sink::Writer;
use rowtide::source::{Files, Input};

const FIXTURES: [&str; 5] = ["shop", "compressed-payload", "compressed-events", "xa-mariadb", "partial-json"];

fn fixture(name: &str) -> Vec<u8> {
    fs::read(format!("testdata/{name}.binlog")).unwrap()
}

fn decode_with(log: &[u8], on_bad_event: OnError) -> (Vec<u8>, Result<(), String>) {
    let input = Input::Reader("log".into(), Box::new(std::io::Cursor::new(log.to_vec())));
    let mut files =
        Files::new(vec![input], Decoder::new(Options { on_bad_event, ..Options::default() }, Catalog::default()));
    let mut sink = Writer::new("memory", Vec::new());
    let outcome =
        Pipeline { threads: 1, on_bad_event, ..Pipeline::default() }.run(&mut files, &mut Json::default(), &mut sink);
    (sink.inner, outcome.map_err(|error| error.to_string()))
}

fn decode(log: &[u8]) -> (Vec<u8>, Result<(), String>) {
    decode_with(log, OnError::Fail)
}

/// The offsets between transactions, found from the servers' own markers: where each GTID event starts, where each
/// event before the first ends, and both ends of the closing rotation.
fn boundaries(log: &[u8]) -> Vec<usize> {
    let opens = [EventType::GTID, EventType::ANONYMOUS_GTID, EventType::MARIADB_GTID];
    let outside = [EventType::PREVIOUS_GTIDS, EventType::GTID_LIST, EventType::BINLOG_CHECKPOINT, EventType::ROTATE];
    let events = Events::new(log).unwrap().map(Result::unwrap);
    let starts = events.filter(|(_, event)| opens.contains(&event.header.kind) || outside.contains(&event.header.kind));
    starts.map(|(offset, _)| offset as usize).chain([log.len()]).collect()
}

#[test]
fn a_cut_at_any_byte_gives_the_whole_transactions_before_it() {
    for name in FIXTURES {
        let log = fixture(name);
        let (boundaries, mut expected) = (boundaries(&log), Vec::new());
        for len in 0..=log.len() {
            let (output, outcome) = decode(&log[..len]);
            if boundaries.contains(&len) {
                assert_eq!(outcome, Ok(()), "{name} cut at {len}");
                assert!(output.starts_with(&expected), "{name} cut at {len}");
                expected = output;
            } else {
                assert!(outcome.is_err_and(|error| error.starts_with("log:")), "{name} cut at {len}");
                assert_eq!(output, expected, "{name} cut at {len}");
            }
        }
        assert!(!expected.is_empty());
    }
}

#[test]
fn the_tail_of_a_file_in_use_is_no_error() {
    let mut log = fixture("shop");
    log[MAGIC.len() + 17] |= Header::IN_USE as u8;
    let boundaries = boundaries(&log);
    for len in boundaries[0]..log.len() {
        let whole = boundaries[boundaries.partition_point(|&boundary| boundary <= len) - 1];
        assert_eq!(decode(&log[..len]), (decode(&log[..whole]).0, Ok(())), "cut at {len}");
    }
}

#[test]
fn a_flipped_bit_anywhere_is_caught() {
    let mut random = fastrand::Rng::with_seed(1);
    for (name, in_use) in FIXTURES.into_iter().map(|name| (name, false)).chain([("shop", true)]) {
        let mut log = fixture(name);
        log[MAGIC.len() + 17] |= u8::from(in_use);
        let boundaries = boundaries(&log);
        let before: Vec<_> = boundaries.iter().map(|&len| decode(&log[..len]).0).collect();
        for at in 0..log.len() {
            // The in-use flag is the one bit that no checksum covers.
            let bit = if at == MAGIC.len() + 17 { 2 } else { 1 << random.u8(..8) };
            log[at] ^= bit;
            let (output, outcome) = decode(&log);
            log[at] ^= bit;
            assert!(outcome.is_err_and(|error| error.starts_with("log:")), "{name}: bit {bit} of byte {at}");
            let whole = boundaries.partition_point(|&boundary| boundary <= at).saturating_sub(1);
            assert_eq!(output, before[whole], "{name}: bit {bit} of byte {at}");
        }
    }
}

/// Changes the first event of `kind` in place, and repairs its checksum.
fn edit_event(log: &mut [u8], kind: EventType, edit: impl FnOnce(&mut [u8])) {
    let (offset, event) =
        Events::new(log).unwrap().map(Result::unwrap).find(|(_, event)| event.header.kind == kind).unwrap();
    let len = event.bytes.len();
    let (covered, checksum) = log[offset as usize..][..len].split_at_mut(len - 4);
    edit(covered);
    checksum.copy_from_slice(&crc32fast::hash(covered).to_le_bytes());
}

#[test]
fn an_unknown_event_is_passed_over_only_if_it_is_ignorable() {
    let mut log = fixture("shop");
    let all = decode(&log).0;
    edit_event(&mut log, EventType::DELETE_ROWS, |event| event[4] = 100);
    let error = decode(&log).1.unwrap_err();
    assert!(error.contains("type 100") && error.contains("--on-bad-event"), "{error}");
    let (skipped, outcome) = decode_with(&log, OnError::Skip);
    assert_eq!(outcome, Ok(()));
    assert_eq!(memchr::memchr_iter(b'\n', &skipped).count(), memchr::memchr_iter(b'\n', &all).count() - 1);

    let mut log = fixture("shop");
    edit_event(&mut log, EventType::PREVIOUS_GTIDS, |event| (event[4], event[17]) = (100, Header::IGNORABLE as u8));
    assert_eq!(decode(&log), (all, Ok(())));
}

#[test]
fn an_incident_stops_the_run() {
    let mut log = fixture("shop");
    edit_event(&mut log, EventType::PREVIOUS_GTIDS, |event| {
        event[4] = EventType::INCIDENT.0;
        event[Header::LEN..][..7].copy_from_slice(b"\x01\x00\x04lost");
    });
    assert!(decode(&log).1.unwrap_err().contains("failed to log some changes (\"lost\")"));
}

#[test]
fn a_malformed_value_withholds_its_whole_transaction() {
    let mut log = fixture("shop");
    edit_event(&mut log, EventType::UPDATE_ROWS, |event| *event.last_mut().unwrap() = 200);
    let (output, outcome) = decode(&log);
    assert!(outcome.unwrap_err().contains("column `total` of shop.orders: the DECIMAL is malformed"));
    assert!(!String::from_utf8(output).unwrap().contains(r#""op":"u""#));
}

#[test]
fn logs_that_cannot_be_read_are_refused_by_name() {
    let refusal = |log: &[u8]| decode(log).1.unwrap_err();
    assert!(refusal(b"\xFDbin\x01 and a key").contains("encrypted"));
    assert!(refusal(b"# The proper term is pseudo_replica_mode").contains("not a binlog"));
    let mut old = fixture("shop");
    old[MAGIC.len() + 4] = EventType::START_V3.0;
    assert!(refusal(&old).contains("older than MySQL 5.0"));
    let mut mariadb = fixture("xa-mariadb");
    edit_event(&mut mariadb, EventType::GTID_LIST, |event| event[4] = EventType::START_ENCRYPTION.0);
    assert!(refusal(&mariadb).contains("encrypted"));
}
