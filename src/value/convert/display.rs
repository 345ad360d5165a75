//! A value for a person to read.

use std::fmt;

use crate::value::{Enum, Value};

/// Much as SELECT prints it. A TIMESTAMP is in UTC and ends in `Z`, and bytes are in hexadecimal after `0x`. What the
/// log leaves in doubt is in parentheses. This never fails and does not quote, so convert a value that you mean to keep.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Absent => f.pad("(not logged)"),
            Self::Null => f.pad("NULL"),
            Self::Int(number) => number.fmt(f),
            Self::UInt(number) => number.fmt(f),
            Self::EitherInt { signed, unsigned } => f.pad(&format!("{signed} (or {unsigned})")),
            Self::Float(number) => number.fmt(f),
            Self::Double(number) => number.fmt(f),
            Self::Decimal(number) => number.fmt(f),
            Self::Date(date) => date.fmt(f),
            Self::Time(time) => time.fmt(f),
            Self::DateTime(time) => time.fmt(f),
            Self::Timestamp(instant) => instant.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::Binary(binary) => f.pad(&hex(&binary.to_bytes())),
            Self::RawString(bytes) if let Ok(text) = str::from_utf8(bytes) => f.pad(text),
            Self::RawString(bytes) => f.pad(&hex(bytes)),
            Self::Enum(Enum { label: Some(label), .. }) => f.pad(label),
            Self::Enum(member) => member.number.fmt(f),
            Self::Set(set) => set.fmt(f),
            Self::Json(document) if document.edits().is_some() => f.pad("(edited)"),
            Self::Json(document) => f.pad(&document.to_text().unwrap_or_else(|error| format!("({error})"))),
            Self::Geometry(shape) => f.pad(&hex(&[&shape.srid.to_le_bytes(), shape.wkb].concat())),
            Self::Vector(vector) => f.pad(&format!("{:?}", vector.iter().collect::<Vec<_>>())),
            Self::Uuid(uuid) => uuid.fmt(f),
            Self::Inet4(address) => address.fmt(f),
            Self::Inet6(address) => address.fmt(f),
        }
    }
}

fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789ABCDEF"[usize::from(nibble)]);
    "0x".chars().chain(bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(digit)).collect()
}
