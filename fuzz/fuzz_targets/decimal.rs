//! A precision, a scale and a stored DECIMAL. Its text, its unscaled forms and its double must all be one number.

#![no_main]

use rowtide::binlog::{ColumnType, ImageEncoding};
use rowtide::value::{Decimal, Value};
use rowtide_fuzz::row::with_value;

/// The number that `text` spells without its point, in big-endian two's complement.
fn unscaled(text: &str) -> [u8; 40] {
    let (mut bytes, sign) = ([0; 40], if text.starts_with('-') { -1 } else { 1 });
    for digit in text.bytes().filter(u8::is_ascii_digit) {
        bytes.iter_mut().rfold(sign * i32::from(digit - b'0'), |carry, byte| {
            let sum = i32::from(*byte) * 10 + carry;
            *byte = sum as u8;
            sum >> 8
        });
    }
    bytes
}

fn check(number: Decimal<'_>, precision: u8, scale: u8) {
    let text = number.to_string();
    let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
    assert_eq!((fraction.len(), number.scale()), (scale.into(), scale));
    assert!(whole == "0" || !whole.starts_with('0') && (1..=usize::from(precision - scale)).contains(&whole.len()));
    assert_eq!(number.is_negative(), text.starts_with('-'));
    assert_eq!(number.to_f64(), text.parse::<f64>().unwrap(), "{text}");
    assert_eq!(number.unscaled(), text.replace('.', "").parse().ok());
    assert_eq!(number.unscaled_bytes().0, unscaled(&text), "{text}");
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [precision, scale, ref stored @ ..] = *input else { return };
    let (kind, row) = (ColumnType::Decimal { precision, scale }, [&[0], stored].concat());
    with_value(kind, Default::default(), ImageEncoding::Plain, &row, |value| match value {
        Value::Decimal(number) => check(number, precision, scale),
        _ => panic!("{value:?}"),
    });
});
