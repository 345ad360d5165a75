//! Every way to read a file gives what `Changes` lends, and what the recorded lines say.

use std::fs;
use std::path::PathBuf;

use rowtide::change::{Decoder, OnError, Options, Row};
use rowtide::format::Json;
use rowtide::reader::{Batch, OwnedChange, OwnedRow, Receipt};
use rowtide::sink::Writer;
use rowtide::source::{Files, Input};
use rowtide::value::{JsonNode, Value};
use rowtide::{Changes, Pipeline, Reader};
use serde::Deserialize;

fn logs() -> Vec<PathBuf> {
    let paths = fs::read_dir("testdata").unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "binlog")).collect()
}

fn source(path: &PathBuf) -> Files {
    let mut options = Options::default();
    options.on_bad_event = OnError::Skip;
    Files::new(Input::find([path]).unwrap(), Decoder::new(options, Default::default()))
}

#[test]
fn what_goes_to_other_threads_can() {
    fn travels<T: Send + Sync + 'static>() {}
    travels::<(Reader, Batch, Receipt, OwnedChange, OwnedRow, rowtide::Error)>();
}

#[test]
fn owned_changes_outlive_their_log_and_equal_the_lent_ones() {
    let mut count = 0;
    for path in logs() {
        let owned: Vec<_> = Changes::new(source(&path)).into_iter().map(Result::unwrap).collect();
        let batched = Reader::new(source(&path)).flat_map(|batch| batch.unwrap().into_iter().collect::<Vec<_>>());
        for copies in [owned.clone(), batched.map(Result::unwrap).collect()] {
            let mut changes = Changes::new(source(&path));
            for copy in copies {
                let lent = changes.next().unwrap().unwrap();
                assert_eq!((copy.op, copy.row, &copy.origin), (lent.op(), lent.row(), lent.origin()));
                assert_eq!((copy.database(), copy.table_name()), (lent.entry().database(), lent.entry().table_name()));
                for (copy, lent) in [(&copy.before, lent.before()), (&copy.after, lent.after())] {
                    assert_eq!(copy.as_ref().map(|row| row.as_row().values), lent.map(|row| row.values), "{path:?}");
                }
                count += 1;
            }
            assert!(changes.next().unwrap().is_none());
        }
    }
    assert!(count > 500, "{count}");
}

/// Serialisers spell a whole float as `1.0`, and the `json` format as `1`.
fn parsed(text: &str) -> serde_json::Value {
    let whole_floats = regex::Regex::new(r"([:,\[]-?[1-9]\d*|[:,\[]0)\.0\b").unwrap();
    serde_json::from_str(&whole_floats.replace_all(text, "$1")).unwrap()
}

#[test]
fn rows_serialise_as_the_json_format_writes_them() {
    for path in logs() {
        let mut lines = Writer::new("memory", Vec::new());
        Pipeline::default().run(&mut source(&path), &mut Json::default(), &mut lines).unwrap();
        let rows = |change: OwnedChange| parsed(&serde_json::to_string(&(change.before, change.after)).unwrap());
        let ours: Vec<_> = Changes::new(source(&path)).into_iter().map(|change| rows(change.unwrap())).collect();
        let lines = str::from_utf8(&lines.inner).unwrap().lines().map(parsed);
        let written: Vec<_> = lines.map(|line| serde_json::json!([line["before"], line["after"]])).collect();
        assert_eq!(ours, written, "{path:?}");
    }
}

#[test]
fn a_stored_document_reads_as_its_text_does() {
    let mut count = 0;
    for change in logs().iter().flat_map(|path| Changes::new(source(path))) {
        let change = change.unwrap();
        for (_, value) in change.after.iter().map(OwnedRow::as_row).flat_map(Row::iter) {
            let Value::Json(document) = value else { continue };
            let text = document.to_text().unwrap();
            let expected: serde_json::Value = serde_json::from_str(&text).unwrap();
            assert_eq!(serde_json::Value::deserialize(JsonNode::parse(&text).unwrap()).unwrap(), expected);
            assert_eq!(serde_json::Value::deserialize(*value).unwrap(), expected);
            count += 1;
        }
    }
    assert!(count > 10, "{count}");
}

#[test]
fn text_that_is_not_json_is_refused() {
    let deep = "[".repeat(100_000);
    let samples =
        ["", "[1,]", "[,1]", "[1 2]", "{1:2}", r#"{"a"}"#, "1 1", "+1", "-", "nul", r#""a"#, r#""\x""#, &deep];
    for text in samples.into_iter().chain([r#""\ud83e""#, r#""\udd80\ud83e""#, r#""\u+123""#, r#""\é""#]) {
        assert!(JsonNode::parse(text).is_err(), "{text:.20}");
    }
    assert_eq!(JsonNode::parse(r#" "\ud83e\udd80\u00e9\/\n" "#), Ok(JsonNode::String("🦀é/\n".into())));
    for digits in ["1e999", "1e-999", "18446744073709551617", "0.10000000000000000001"] {
        assert_eq!(JsonNode::parse(digits), Ok(JsonNode::Decimal(digits.into())));
    }
}
