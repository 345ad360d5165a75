//! Faults that fuzzing found, each with the smallest input that shows it.

#![cfg(feature = "driver")]

use rowtide::binlog::{
    self, Column, ColumnType, EventType, GtidSet, Header, ImageEncoding, LogFormat, RawEvent, RowImages, RowPlan,
    RowsKind, ServerVersion,
};
use rowtide::value::{self, Value};

/// An event with no checksum.
fn event(kind: EventType, body: &[u8]) -> Vec<u8> {
    let len = (Header::LEN + body.len()) as u32;
    [&[0, 0, 0, 0, kind.0, 1, 0, 0, 0][..], &len.to_le_bytes(), &[0; 6], body].concat()
}

/// Such a number would go into a checkpoint, which then could not be read.
#[test]
fn a_gtid_number_that_no_server_gives_is_refused() {
    let last = i64::MAX as u64 - 1;
    for (number, is_valid) in [(0, false), (1, true), (last, true), (last + 1, false), (u64::MAX - 1, false)] {
        let set = [1, 7, 7, 1, number, number + 1].map(u64::to_le_bytes).concat();
        let read = GtidSet::from_binary(&set).map(|set| set.to_string().parse() == Ok(set));
        assert_eq!(read, is_valid.then_some(true), "{number}");

        let gtid = event(EventType::GTID, &[&[7; 17][..], &number.to_le_bytes()].concat());
        let error = RawEvent::frame(&gtid, LogFormat::default()).unwrap().parse().err();
        assert_eq!(error, (!is_valid).then_some(binlog::Error::Malformed("GTID")), "{number}");
    }
}

#[test]
fn a_document_with_a_long_binary_string_is_json() {
    let column = Column { kind: ColumnType::Json { length_bytes: 1 }, nullable: true, hint: Default::default() };
    // No NULLs and the length; then an opaque value, its SQL type and its length.
    let data = &[&[0, 61, 15, 15, 58][..], &[0; 58]].concat();
    for version in ["5.7.20", "8.4.2"] {
        let plan = RowPlan::new(std::slice::from_ref(&column), ServerVersion::parse(version)).unwrap();
        let mut values = Vec::new();
        let mut rows =
            RowImages { kind: RowsKind::Insert, encoding: ImageEncoding::Plain, width: 1, present: &[1], data };
        plan.read(&mut rows, &mut values).unwrap();
        let [Value::Json(document)] = values[..] else { panic!("{values:?}") };
        let string: String = serde_json::from_str(&document.to_text().unwrap()).unwrap();
        assert_eq!(string, format!("base64:type15:{}\nAA==", "A".repeat(76)));
    }
}

/// Rows with partial updates are rewritten into a form that also holds a snapshot's documents, which are text.
#[test]
fn a_damaged_document_is_not_passed_on_as_text() {
    let column = Column { kind: ColumnType::Json { length_bytes: 1 }, nullable: true, hint: Default::default() };
    let plan = RowPlan::new(&[column], ServerVersion::parse("8.4.2")).unwrap();
    // The old image, no options, and a new image that is NULL.
    let data = b"\0\x04junk\0\x01";
    let rows =
        RowImages { kind: RowsKind::Update, encoding: ImageEncoding::PartialJson, width: 1, present: &[1, 1], data };
    let error = plan.expand(rows, &mut Vec::new()).unwrap_err();
    assert!(error.to_string().contains(&value::Error::Json.to_string()), "{error}");
}
