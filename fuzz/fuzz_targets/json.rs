//! A binary JSON document, and then any edits to it. What is printed must be JSON to serde_json, plain and quoted.

#![no_main]

use rowtide::binlog::{ColumnType, EventType, ImageEncoding};
use rowtide::value::Value;
use rowtide_fuzz::drain::{assert_json, drain};
use rowtide_fuzz::log::Log;
use rowtide_fuzz::parts;
use rowtide_fuzz::row::with_value;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [document, edits] = parts(input);
    let image = |value: &[u8]| [&[0][..], &(value.len() as u32).to_le_bytes(), value].concat();
    let update = [image(document), vec![1, 1], image(edits)].concat();
    let (encoding, row) = match edits {
        [] => (ImageEncoding::Plain, &image(document)),
        _ => (ImageEncoding::PartialJson, &update),
    };
    with_value(ColumnType::Json { length_bytes: 4 }, Default::default(), encoding, row, |value| {
        let Value::Json(document) = value else { panic!("{value:?}") };
        let mut quoted = Vec::new();
        let (text, quoting) = (document.to_text(), document.write_quoted_to(&mut quoted));
        assert_eq!(text.is_ok(), quoting.is_ok());
        let Ok(text) = text else { return };
        assert_json(&text);
        assert_eq!(serde_json::from_slice::<String>(&quoted).unwrap(), text);

        // SQL and undo read documents in their own ways.
        let mut log = Log::new(0);
        log.push_query("BEGIN");
        log.push(EventType::TABLE_MAP, 0, b"\x01\0\0\0\0\0\0\0\x01d\0\x01t\0\x01\xf5\x01\x04\x01\x04\x02\x01a");
        log.push(EventType::PARTIAL_UPDATE_ROWS, 0, &[b"\x01\0\0\0\0\0\x01\0\x02\0\x01\x01\x01", &update[..]].concat());
        log.push_query("COMMIT");
        drain(log.0, [5 + input.len() as u8 % 3, 1]);
    });
});
