//! However a pipeline shares out and speeds up its work, the sink gets what one plain loop would give it.

#![cfg(feature = "driver")]

use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use rowtide::binlog::{EventType, Events};
use rowtide::change::{Batch, Change, Checkpoint, Decoder, Error, OnError, Op, Options, Patterns, Position};
use rowtide::format::{BigintUnsignedMode, BinaryMode, Debezium, DecimalMode, Format, Json, Modes, Records};
use rowtide::sink::{self, Sink, Writer};
use rowtide::source::{self, Files, Input, Source};
use rowtide::{Changes, Pipeline};

fn source(log: &[u8], hidden_column: &str) -> Files {
    let mut options = Options::default();
    options.on_bad_event = OnError::Skip;
    options.filter.exclude_columns = Patterns::new([hidden_column]).unwrap();
    Files::new(vec![Input::Memory("log".into(), log.to_vec().into())], Decoder::new(options, Default::default()))
}

/// Decodes each change's values, and gives them to `format`, up to its first error or leaving out what it refuses.
fn plain_loop(source: Files, format: &mut dyn Format, on_error: OnError) -> String {
    let (mut changes, mut out) = (Changes::new(source), Vec::new());
    while let Some(change) = changes.next().unwrap() {
        let start = out.len();
        if format.write(&change, &mut out).is_err() {
            out.truncate(start);
            if on_error == OnError::Fail {
                break;
            }
        }
    }
    String::from_utf8(out).unwrap()
}

/// The output, and whether the run succeeded.
fn piped(mut source: Files, format: &mut dyn Format, on_bad_event: OnError) -> (String, bool) {
    let mut sink = Writer::new("memory", Vec::new());
    let run = Pipeline { threads: 4, on_bad_event, ..Pipeline::default() }.run(&mut source, format, &mut sink);
    (String::from_utf8(sink.inner).unwrap(), run.is_ok())
}

#[test]
fn stored_rows_read_as_decoded_ones_do() {
    let other =
        Modes { binary: BinaryMode::Hex, decimal: DecimalMode::Double, bigint_unsigned: BigintUnsignedMode::Long };
    let formats = || -> [Box<dyn Format>; 3] {
        [
            Box::new(Json::default()),
            Box::new(Json::new(other)),
            Box::new(Records::default().debezium(Debezium::default())),
        ]
    };
    let clock = regex::Regex::new(r#""ts_.s":\d+"#).unwrap();
    let mut rows = 0;
    for path in fs::read_dir("testdata").unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_none_or(|extension| extension != "binlog") {
            continue;
        }
        let log = fs::read(&path).unwrap();
        for hidden in ["@0", "id|@1"] {
            for (mut plain, mut quick) in formats().into_iter().zip(formats()) {
                let expected = plain_loop(source(&log, hidden), &mut *plain, OnError::Skip);
                let (found, _) = piped(source(&log, hidden), &mut *quick, OnError::Skip);
                assert_eq!(clock.replace_all(&found, ""), clock.replace_all(&expected, ""), "{}", path.display());
                rows += found.matches(r#""op":"u""#).count();
            }
        }
    }
    assert!(rows > 100, "{rows}");
}

/// Prints each change's position. It dawdles now and then, so that later batches overtake, and fails at one place.
#[derive(Clone)]
struct Uneven {
    fails_after: u64,
}

impl Format for Uneven {
    fn write(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        let (entry, offset) = (change.entry(), change.origin().position.offset);
        if offset % 9973 == 0 {
            thread::sleep(Duration::from_millis(20));
        }
        if offset > self.fails_after && entry.opens && change.row() == 0 && change.op() != Op::Ddl {
            return Err(entry.error(None, "it is the one to fail"));
        }
        out.extend(format!("{offset} {}\n", change.row()).bytes());
        Ok(())
    }

    fn fork(&self) -> Option<Box<dyn Format>> {
        Some(Box::new(self.clone()))
    }
}

/// One transaction, over and over.
fn long_log() -> Vec<u8> {
    let log = fs::read("testdata/shop.binlog").unwrap();
    let events: Vec<_> = Events::new(&log).unwrap().map(Result::unwrap).collect();
    let mut after_commits = events.array_windows().filter(|[(_, event), _]| event.header.kind == EventType::XID);
    let [start, end] = [(); 2].map(|()| after_commits.next().unwrap()[1].0 as usize);
    [&log[..start], &log[start..end].repeat(30_000)].concat()
}

#[test]
fn batches_are_written_in_order_and_none_after_a_failure() {
    let log = long_log();
    for fails_after in [u64::MAX, log.len() as u64 / 2] {
        let expected = plain_loop(source(&log, "@0"), &mut Uneven { fails_after }, OnError::Fail);
        assert!(expected.lines().count() > 14_000);
        assert!(
            piped(source(&log, "@0"), &mut Uneven { fails_after }, OnError::Fail)
                == (expected, fails_after == u64::MAX)
        );
    }
}

/// Gives each change's offset as a number.
struct Offsets;

impl Format<Vec<u64>> for Offsets {
    fn write(&mut self, change: &Change<'_>, out: &mut Vec<u64>) -> Result<(), Error> {
        out.push(change.origin().position.offset);
        Ok(())
    }

    fn fork(&self) -> Option<Box<dyn Format<Vec<u64>>>> {
        Some(Box::new(Self))
    }
}

/// Gives each batch a checkpoint whose offset counts the batches, and notes that count with each acknowledged one.
struct Counted {
    files: Files,
    given: u64,
    heard: Vec<(u64, u64)>,
}

impl Source for Counted {
    fn next_batch(&mut self, batch: &mut Batch) -> Result<bool, source::Error> {
        let more = self.files.next_batch(batch)?;
        self.given += u64::from(more);
        let mut checkpoint = Checkpoint::default();
        checkpoint.position = Some(Position::new("batches", self.given));
        batch.checkpoint = Some(checkpoint.into());
        Ok(more)
    }

    fn acknowledge(&mut self, checkpoint: &Checkpoint) {
        self.heard.push((self.given, checkpoint.position.as_ref().unwrap().offset));
    }
}

/// Acknowledges each checkpoint some commits late.
struct Late {
    offsets: Vec<u64>,
    commits: Vec<Arc<Checkpoint>>,
    lag: usize,
}

impl Sink<[u64]> for Late {
    fn write(&mut self, offsets: &[u64]) -> Result<(), sink::Error> {
        self.offsets.extend(offsets);
        Ok(())
    }

    fn commit(&mut self, checkpoint: &Arc<Checkpoint>) -> Result<(), sink::Error> {
        self.commits.push(checkpoint.clone());
        Ok(())
    }

    fn acknowledged(&self) -> Option<Arc<Checkpoint>> {
        self.commits.iter().nth_back(self.lag).cloned()
    }

    fn finish(&mut self, _: bool) -> Result<(), sink::Error> {
        self.lag = 0;
        Ok(())
    }
}

#[test]
fn a_sink_takes_its_own_type_in_order_and_acknowledges_late() {
    let log = long_log();
    let mut counted = Counted { files: source(&log, "@0"), given: 0, heard: Vec::new() };
    let mut sink = Late { offsets: Vec::new(), commits: Vec::new(), lag: 3 };
    Pipeline { threads: 4, ..Pipeline::default() }.run(&mut counted, &mut Offsets, &mut sink).unwrap();
    let (mut changes, mut expected) = (Changes::new(source(&log, "@0")), Vec::new());
    while let Some(change) = changes.next().unwrap() {
        expected.push(change.origin().position.offset);
    }
    assert!(sink.offsets == expected);
    assert_eq!(counted.heard.pop(), Some((counted.given, counted.given)));
    assert!(!counted.heard.is_empty() && counted.heard.is_sorted_by_key(|(_, acknowledged)| acknowledged));
    assert!(counted.heard.iter().all(|(given, acknowledged)| acknowledged + 3 <= *given), "{:?}", counted.heard);
}
