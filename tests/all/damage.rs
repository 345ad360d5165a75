//! A cut or damaged log gives a prefix of the right output, in whole transactions, and then a located error.
//!
//! A seeded sample of each fixture's bytes is tried. `EVERY_BIT=1 cargo test --release --test all damage::` tries all.

#![cfg(feature = "driver")]

use std::collections::BTreeMap;
use std::fs;
use std::io::Cursor;

use rowtide::Pipeline;
use rowtide::binlog::{EventType, Events, Header, MAGIC, RawEvent};
use rowtide::change::{Decoder, OnError, Options};
use rowtide::format::Json;
use rowtide::schema::Catalog;
use rowtide::sink::Writer;
use rowtide::source::{Files, Input};

/// How many cuts or bits of each file are tried, unless `EVERY_BIT` is set.
const SAMPLE: usize = 100;
const IN_USE_AT: usize = MAGIC.len() + 17;

type Outcome = (Vec<u8>, Result<(), String>);

fn fixture(name: &str) -> Vec<u8> {
    fs::read(format!("testdata/{name}.binlog")).unwrap()
}

/// Every recorded binlog, with its name.
fn fixtures() -> Vec<(String, Vec<u8>)> {
    let files = fs::read_dir("testdata").unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let names = files.filter_map(|file| file.strip_suffix(".binlog").map(String::from));
    let all: Vec<_> = names.map(|name| (name.clone(), fixture(&name))).collect();
    assert!(all.len() > 20);
    all
}

fn relay_logs() -> [Vec<u8>; 2] {
    ["testdata/relay.000001", "testdata/relay.000002"].map(|path| fs::read(path).unwrap())
}

/// All of `0..len` if `EVERY_BIT` is set, and otherwise a sample.
fn sample(len: usize) -> Vec<usize> {
    let count = if std::env::var_os("EVERY_BIT").is_some() { len } else { SAMPLE };
    fastrand::Rng::with_seed(len as u64).choose_multiple(0..len, count)
}

/// Bytes of `log`, each with a bit to flip. The in-use flag is the one bit that no checksum covers.
fn flips(log: &[u8]) -> impl Iterator<Item = (usize, u8)> + use<> {
    sample(8 * log.len()).into_iter().map(|bit| (bit / 8, 1 << (bit % 8))).filter(|&flip| flip != (IN_USE_AT, 1))
}

fn flipped(log: &[u8], (at, bit): (usize, u8)) -> Vec<u8> {
    let mut log = log.to_vec();
    log[at] ^= bit;
    log
}

fn decode_series(logs: &[&[u8]], on_bad_event: OnError) -> Outcome {
    let input =
        |(number, log): (u8, &&[u8])| Input::Reader(format!("log.{number}"), Box::new(Cursor::new(log.to_vec())));
    let mut options = Options::default();
    options.on_bad_event = on_bad_event;
    let decoder = Decoder::new(options, Catalog::default());
    let mut files = Files::new((1..).zip(logs).map(input).collect(), decoder);
    let mut sink = Writer::new("memory", Vec::new());
    let outcome =
        Pipeline { threads: 1, on_bad_event, ..Pipeline::default() }.run(&mut files, &mut Json::default(), &mut sink);
    (sink.inner, outcome.map_err(|error| error.to_string()))
}

fn decode(log: &[u8]) -> Outcome {
    decode_series(&[log], OnError::Fail)
}

fn events(log: &[u8]) -> impl Iterator<Item = (usize, RawEvent<'_>)> {
    Events::new(log).unwrap().map(Result::unwrap).map(|(offset, event)| (offset as usize, event))
}

/// What a sound log gives up to each offset between transactions.
struct Prefixes {
    outputs: BTreeMap<usize, Vec<u8>>,
    on_bad_event: OnError,
}

impl Prefixes {
    /// The offsets come from the servers' own markers: where each GTID event starts, where each event before the first
    /// ends, and both ends of the closing rotation.
    fn of(name: &str, log: &[u8]) -> Self {
        use EventType as Kind;
        let opens = [Kind::GTID, Kind::ANONYMOUS_GTID, Kind::GTID_TAGGED, Kind::MARIADB_GTID];
        let outside = [Kind::PREVIOUS_GTIDS, Kind::GTID_LIST, Kind::BINLOG_CHECKPOINT, Kind::ROTATE];
        let starts = events(log).filter(|(_, event)| [opens, outside].as_flattened().contains(&event.header.kind));
        let on_bad_event = if name.starts_with("statements") { OnError::Skip } else { OnError::Fail };
        let mut outputs = BTreeMap::from([(0, Vec::new())]);
        for len in starts.map(|(offset, _)| offset).chain([log.len()]) {
            let (output, outcome) = decode_series(&[&log[..len]], on_bad_event);
            assert_eq!(outcome, Ok(()), "{name} cut at {len}");
            assert!(outputs.values().all(|earlier| output.starts_with(earlier)), "{name} cut at {len}");
            outputs.insert(len, output);
        }
        assert!(!outputs[&log.len()].is_empty(), "{name}");
        Self { outputs, on_bad_event }
    }

    /// The start of the transaction that holds `at`, and the output up to there.
    fn before(&self, at: usize) -> (usize, &Vec<u8>) {
        self.outputs.range(..=at).next_back().map(|(&start, output)| (start, output)).unwrap()
    }

    /// Checks that `log`, damaged at `at`, gives the transactions before that and an error placed after them.
    #[track_caller]
    fn check_refusal(&self, log: &[u8], at: usize, case: &str) {
        let ((output, outcome), (start, expected)) = (decode_series(&[log], self.on_bad_event), self.before(at));
        let error = outcome.expect_err(case);
        let offset = error.strip_prefix("log.1:").and_then(|rest| rest.split_once(": ")?.0.parse().ok());
        assert!(offset.is_some_and(|offset| (start..=at).contains(&offset)), "{case}: {error}");
        assert!(output == *expected, "{case}");
    }
}

#[test]
fn a_cut_at_any_byte_gives_the_whole_transactions_before_it() {
    for (name, log) in fixtures() {
        let prefixes = Prefixes::of(&name, &log);
        let event_starts = events(&log).map(|(offset, _)| offset);
        for len in sample(log.len()).into_iter().chain(event_starts) {
            if len == 0 || !prefixes.outputs.contains_key(&len) {
                prefixes.check_refusal(&log[..len], len, &format!("{name} cut at {len}"));
            }
        }
    }
}

#[test]
fn the_tail_of_a_file_in_use_is_no_error() {
    let log = flipped(&fixture("shop"), (IN_USE_AT, Header::IN_USE as u8));
    let prefixes = Prefixes::of("shop", &log);
    for len in sample(log.len()).into_iter().filter(|&len| prefixes.before(len).0 > 0) {
        assert_eq!(decode(&log[..len]), (prefixes.before(len).1.clone(), Ok(())), "cut at {len}");
    }
}

#[test]
fn a_flipped_bit_anywhere_is_caught() {
    let in_use = ("shop, in use".into(), flipped(&fixture("shop"), (IN_USE_AT, Header::IN_USE as u8)));
    for (name, log) in fixtures().into_iter().filter(|(name, _)| name != "no-checksums").chain([in_use]) {
        let prefixes = Prefixes::of(&name, &log);
        for flip in flips(&log) {
            prefixes.check_refusal(&flipped(&log, flip), flip.0, &format!("{name}, flipping {flip:?}"));
        }
    }
}

/// With no checksums a flipped bit may be a sound log's, so only what precedes it is certain.
#[test]
fn without_checksums_a_flipped_bit_spares_what_came_before() {
    let log = fixture("no-checksums");
    let prefixes = Prefixes::of("no-checksums", &log);
    for flip in flips(&log) {
        let (output, outcome) = decode(&flipped(&log, flip));
        assert!(output.starts_with(prefixes.before(flip.0).1), "{flip:?}");
        assert!(outcome.err().is_none_or(|error| error.starts_with("log.1:")), "{flip:?}");
    }
}

/// The cases, each a label and two relay logs, that do not give a prefix of the right output and an error.
fn uncaught_in_relay_logs(cases: impl Iterator<Item = (String, [Vec<u8>; 2])>) -> Vec<String> {
    let decode = |[first, second]: &[Vec<u8>; 2]| decode_series(&[first, second], OnError::Fail);
    let (whole, outcome) = decode(&relay_logs());
    assert_eq!(outcome, Ok(()));
    let is_caught = |(output, outcome): Outcome| match outcome {
        Ok(()) => output == whole,
        Err(error) => whole.starts_with(&output) && error.starts_with("log."),
    };
    cases.filter(|(_, logs)| !is_caught(decode(logs))).map(|(label, _)| label).collect()
}

/// A replica does not flag the relay log that it is writing, so only a cut in an earlier one is damage.
#[test]
fn a_cut_in_a_relay_log_loses_nothing_silently() {
    let [first, second] = relay_logs();
    let lens = sample(first.len()).into_iter().chain(events(&first).map(|(offset, _)| offset));
    let cases = lens.map(|len| (format!("cut at {len}"), [first[..len].to_vec(), second.clone()]));
    assert_eq!(uncaught_in_relay_logs(cases), [""; 0]);
}

#[test]
fn a_flipped_bit_in_a_relay_log_loses_nothing_silently() {
    let [first, second] = relay_logs();
    let in_first = flips(&first).map(|flip| (format!("first, {flip:?}"), [flipped(&first, flip), second.clone()]));
    let in_second = flips(&second).map(|flip| (format!("second, {flip:?}"), [first.clone(), flipped(&second, flip)]));
    assert_eq!(uncaught_in_relay_logs(in_first.chain(in_second)), [""; 0]);
}

/// Changes the first event of `kind` in place, and repairs its checksum.
fn edit_event(log: &mut [u8], kind: EventType, edit: impl FnOnce(&mut [u8])) {
    let (offset, event) = events(log).find(|(_, event)| event.header.kind == kind).unwrap();
    let len = event.bytes.len();
    let (covered, checksum) = log[offset..][..len].split_at_mut(len - 4);
    edit(covered);
    checksum.copy_from_slice(&crc32fast::hash(covered).to_le_bytes());
}

#[test]
fn an_unknown_event_is_passed_over_only_if_it_is_ignorable() {
    let mut log = fixture("shop");
    let all = decode(&log).0;
    edit_event(&mut log, EventType::DELETE_ROWS, |event| event[4] = 100);
    let error = decode(&log).1.unwrap_err();
    assert!(error.contains("type 100") && error.contains("on_bad_event"), "{error}");
    let (skipped, outcome) = decode_series(&[&log], OnError::Skip);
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
    assert!(refusal(b"\xFE\xFE\x0D\x01\x0E\0\0\0").contains("binlog_storage_engine"));
    let mut fragmented = fixture("xa-mariadb");
    edit_event(&mut fragmented, EventType::WRITE_ROWS_V1, |event| event[4] = EventType::PARTIAL_ROW_DATA.0);
    assert!(refusal(&fragmented).contains("binlog_row_event_fragment_threshold"));
    let mut mariadb = fixture("xa-mariadb");
    edit_event(&mut mariadb, EventType::GTID_LIST, |event| event[4] = EventType::START_ENCRYPTION.0);
    assert!(refusal(&mariadb).contains("encrypted"));
}
