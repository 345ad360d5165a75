//! Checkpoints of every released format version open, whole.

#![cfg(feature = "driver")]

use rowtide::change::{Checkpoint, Decoder, Options};
use serde_json::Value;

/// The checkpoint's own fields, without its version and the one that a state folder adds.
fn fields(json: &str) -> Value {
    let mut fields: Value = serde_json::from_str(json).unwrap();
    fields.as_object_mut().unwrap().retain(|name, _| name != "output" && name != "version");
    fields
}

#[test]
fn version_1_opens_in_mid_snapshot() {
    let stored = include_str!("../../testdata/checkpoint-v1-snapshot.json");
    let checkpoint = Checkpoint::from_json(stored.as_bytes()).unwrap();
    assert!(checkpoint.in_snapshot());
    assert_eq!(fields(&checkpoint.to_json()), fields(stored));
}

#[test]
fn version_1_keeps_its_prepared_transaction() {
    let stored = include_str!("../../testdata/checkpoint-v1-xa.json");
    let mut checkpoint = Checkpoint::from_json(stored.as_bytes()).unwrap();
    assert!(Decoder::resume(Options::default(), &checkpoint).save(&mut checkpoint));
    assert_eq!(fields(&checkpoint.to_json()), fields(stored));
}

#[test]
fn version_2_opens_with_its_settings_and_renamed_columns() {
    let stored = include_str!("../../testdata/checkpoint-v2-snapshot.json");
    let checkpoint = Checkpoint::from_json(stored.as_bytes()).unwrap();
    assert!(checkpoint.in_snapshot());
    assert_eq!(fields(&checkpoint.to_json()), fields(stored));
}

#[test]
fn a_later_version_is_refused_with_the_remedy() {
    let error = Checkpoint::from_json(br#"{"version": 3}"#).unwrap_err();
    assert!(error.to_string().contains("upgrade rowtide"), "{error}");
}
