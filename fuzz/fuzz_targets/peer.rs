//! One value, decoded by us and by mysql_common. Where both accept it, they must agree.
//!
//! The input is a type code, two bytes of metadata, whether the column is unsigned, and the stored value.

#![no_main]

use std::cell::Cell;
use std::panic;

use mysql_common::Value as Plain;
use mysql_common::binlog::value::BinlogValue;
use mysql_common::io::ParseBuf;
use rowtide::binlog::{ColumnHint, ColumnType, Event, EventType, Events, ImageEncoding};
use rowtide::value::Value;
use rowtide_fuzz::log::Log;
use rowtide_fuzz::row::with_value;

thread_local!(static IN_PEER: Cell<bool> = const { Cell::new(false) });

/// Runs the peer, whose panics are no findings of ours.
fn peer<T>(run: impl FnOnce() -> Option<T> + panic::UnwindSafe) -> Option<T> {
    IN_PEER.set(true);
    let result = panic::catch_unwind(run);
    IN_PEER.set(false);
    result.ok()?
}

/// What our reader of table maps makes of a type code and its metadata.
fn column_type(code: u8, metadata: [u8; 2]) -> Option<ColumnType> {
    let mut log = Log::new(0);
    log.push(EventType::TABLE_MAP, 0, &[&[0; 12][..], &[1, code, 2], &metadata, &[1]].concat());
    let Event::TableMap(map) = Events::new(&log.0).ok()?.last()?.ok()?.1.parse().ok()? else { return None };
    Some(map.read().ok()?.columns[0].kind)
}

/// Our value in the peer's terms, or `None` where the peer is known to be wrong or has no such type.
fn translated(value: Value<'_>, kind: ColumnType) -> Option<Plain> {
    let bytes = |text: String| Plain::Bytes(text.into());
    Some(match (value, kind) {
        // It gives 1900 for the year 0000.
        (Value::UInt(0), ColumnType::Year) => return None,
        (Value::UInt(year), ColumnType::Year) => bytes(year.to_string()),
        (Value::UInt(n), ColumnType::Bit { bits }) => {
            Plain::Bytes(n.to_be_bytes()[8 - bits.div_ceil(8) as usize..].into())
        }
        (Value::Set(set), ColumnType::Set { bytes }) => Plain::Bytes(set.bits().to_le_bytes()[..bytes.into()].into()),
        (Value::Enum(member), _) => Plain::Int(member.number.into()),
        // It does not extend the sign of a MEDIUMINT.
        (Value::Int(number), ColumnType::Integer { bytes: 3 }) => Plain::Int(number & 0xff_ffff),
        (Value::Int(number), _) => Plain::Int(number),
        (Value::UInt(number), _) => number.try_into().map_or(Plain::UInt(number), Plain::Int),
        (Value::Float(number), _) if !number.is_nan() => Plain::Float(number),
        (Value::Double(number), _) if !number.is_nan() => Plain::Double(number),
        // It drops the sign of a zero, which servers do not store.
        (Value::Decimal(number), _) if number.is_negative() && number.to_f64() == 0.0 => return None,
        (Value::Decimal(number), _) => bytes(number.to_string()),
        (Value::Date(date), _) => Plain::Date(date.year, date.month, date.day, 0, 0, 0, 0),
        (Value::DateTime(t), _) => {
            Plain::Date(t.date.year, t.date.month, t.date.day, t.hour, t.minute, t.second, t.micros)
        }
        // It reads the old TIME as unsigned, with hours in a byte.
        (Value::Time(t), ColumnType::OldTime) if t.negative || t.hours > 255 => return None,
        (Value::Time(t), ColumnType::OldTime) => Plain::Time(false, 0, t.hours as u8, t.minutes, t.seconds, 0),
        (Value::Time(t), _) => {
            Plain::Time(t.negative, u32::from(t.hours / 24), (t.hours % 24) as u8, t.minutes, t.seconds, t.micros)
        }
        (Value::Timestamp(t), ColumnType::OldTimestamp) => Plain::Int(t.seconds.into()),
        // It reads the seconds as signed, which MariaDB's are not.
        (Value::Timestamp(t), _) if t.seconds > i32::MAX as u32 => return None,
        (Value::Timestamp(t), _) if t.micros == 0 => bytes(t.seconds.to_string()),
        (Value::Timestamp(t), _) => bytes(format!("{}.{:06}", t.seconds, t.micros)),
        (Value::RawString(stored), _) => Plain::Bytes(stored.into()),
        (Value::Vector(vector), _) => Plain::Bytes(vector.as_bytes().into()),
        // An empty value has no SRID, and we give it 0.
        (Value::Geometry(shape), _) if !shape.wkb.is_empty() => {
            Plain::Bytes([&shape.srid.to_le_bytes(), shape.wkb].concat())
        }
        // Both sides pass through serde_json, which settles spacing and the spelling of numbers.
        (Value::Json(document), ColumnType::Json { length_bytes: 4 }) => {
            bytes(document.to_text().ok()?.parse::<serde_json::Value>().ok()?.to_string())
        }
        _ => return None,
    })
}

libfuzzer_sys::fuzz_target!(
    init: {
        let abort = panic::take_hook();
        panic::set_hook(Box::new(move |panic| if !IN_PEER.get() { abort(panic) }));
    },
    |input: &[u8]| {
        let [code, first, second, unsigned, ref stored @ ..] = *input else { return };
        let (metadata, unsigned) = ([first, second], unsigned & 1 == 1);
        let Some(kind) = column_type(code, metadata) else { return };
        // The peer's caller resolves these codes.
        let code = match kind {
            ColumnType::Date => 14,
            ColumnType::Enum { .. } | ColumnType::Set { .. } => first,
            ColumnType::Char { .. } if first | 0x30 == 254 => 254,
            ColumnType::Char { .. } | ColumnType::TypedArray => return,
            _ => code,
        };
        let hint = ColumnHint { unsigned: Some(unsigned), ..ColumnHint::default() };
        with_value(kind, hint, ImageEncoding::Plain, &[&[0], stored].concat(), |value| {
            let Some(ours) = translated(value, kind) else { return };
            let theirs = peer(|| {
                let context = (code.try_into().ok()?, &metadata[..], unsigned, false);
                Plain::try_from(ParseBuf(stored).parse::<BinlogValue<'_>>(context).ok()?).ok()
            });
            theirs.inspect(|theirs| assert_eq!(&ours, theirs, "{kind:?}: {value:?}"));
        });
    }
);
