//! Turning the rows of a SELECT into row images, so that everything downstream reads them as it reads the log's.

use crate::binlog::ColumnType;
use crate::protocol::BinaryRow;
use crate::schema::{self, LogicalType, quote_identifier};
use crate::value::digits::POWERS_OF_TEN;
use crate::value::word::little_endian;
use crate::value::{self, Append, DecimalShape};

/// What to select for this column, to get it as it is stored.
pub(super) fn expression(column: &schema::Column) -> String {
    let name = quote_identifier(&column.name);
    match column.logical_type() {
        LogicalType::Enum { .. } | LogicalType::Set { .. } | LogicalType::Bit { .. } => {
            format!("CAST({name} AS UNSIGNED)")
        }
        LogicalType::Uuid | LogicalType::Inet4 | LogicalType::Inet6 => format!("UNHEX(HEX({name}))"),
        _ => name,
    }
}

/// Appends the image of a row whose columns have these types, or returns `None` if it has other types.
pub(super) fn encode_row(types: &[ColumnType], row: BinaryRow<'_>, out: &mut Vec<u8>) -> Option<()> {
    let nulls_at = out.len();
    out.resize(nulls_at + types.len().div_ceil(8), 0);
    let mut values = row.values();
    for (index, &kind) in types.iter().enumerate() {
        match values.next()?.ok()? {
            Some(value) => encode_value(kind, value, out)?,
            None => out[nulls_at + index / 8] |= 1 << (index % 8),
        }
    }
    Some(())
}

#[inline(always)]
fn encode_value(kind: ColumnType, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    use ColumnType::*;
    let number = || match value.len() {
        4 => value.first_chunk().map(|bytes| u32::from_le_bytes(*bytes).into()),
        len @ 1..=8 => Some(little_endian(value, len)),
        _ => None,
    };
    let little = |out: &mut Vec<u8>, number: u64, len: u8| out.push_prefix(&number.to_le_bytes(), len.into());
    let counted = |out: &mut Vec<u8>, prefix: u8| {
        little(out, value.len() as u64, prefix);
        out.extend_from_slice(value);
        (value.len() as u64 >> (8 * prefix) == 0).then_some(())
    };
    match kind {
        Integer { bytes } | Enum { bytes } | Set { bytes } => little(out, number()?, bytes),
        Float => little(out, number()?, 4),
        Double => little(out, number()?, 8),
        Bit { bits } => push_big(out, number()?, bits.div_ceil(8)),
        Year => little(out, number()?.saturating_sub(1900), 1),
        Decimal { precision, scale } => DecimalShape::new(precision, scale).ok()?.pack(value, out)?,
        Date => {
            let value::Date { year, month, day } = date_time(value)?.date;
            little(out, u64::from(year) << 9 | u64::from(month) << 5 | u64::from(day), 3);
        }
        DateTime { fraction_digits } => {
            let value::DateTime { date, hour, minute, second, micros, .. } = date_time(value)?;
            let day = (u64::from(date.year) * 13 + u64::from(date.month)) << 5 | u64::from(date.day);
            let (bits, len) =
                with_fraction(1 << 39 | day << 17 | clock(hour.into(), minute, second), micros, fraction_digits);
            push_big(out, bits, 5 + len);
        }
        Timestamp { fraction_digits } => {
            let time = date_time(value)?;
            let seconds = time.epoch_micros().map_or(0, |micros| micros / 1_000_000);
            let (bits, len) = with_fraction(seconds as u64, time.micros, fraction_digits);
            push_big(out, bits, 4 + len);
        }
        Time { fraction_digits } => {
            let [negative, d0, d1, d2, d3, hour, minute, second, micros @ ..] = padded::<12>(value)?;
            let hours = 24 * u64::from(u32::from_le_bytes([d0, d1, d2, d3])) + u64::from(hour);
            let (bits, len) = with_fraction(clock(hours, minute, second), u32::from_le_bytes(micros), fraction_digits);
            let signed = if negative == 0 { bits } else { bits.wrapping_neg() };
            push_big(out, signed.wrapping_add(1 << (8 * (3 + len) - 1)), 3 + len);
        }
        Json { .. } | VarChar { compressed: true, .. } | Blob { compressed: true, .. } => counted(out, 4)?,
        Char { max_bytes } | VarChar { max_bytes, .. } => counted(out, 1 + u8::from(max_bytes > 255))?,
        Blob { length_bytes, .. } | Geometry { length_bytes } | Vector { length_bytes } => counted(out, length_bytes)?,
        _ => return None,
    }
    Some(())
}

#[inline(always)]
fn push_big(out: &mut Vec<u8>, number: u64, len: u8) {
    out.push_prefix(&(number << (64 - 8 * len)).to_be_bytes(), len.into());
}

/// The protocol leaves out trailing parts that are zero.
#[inline(always)]
fn padded<const N: usize>(value: &[u8]) -> Option<[u8; N]> {
    (value.len() <= N).then(|| std::array::from_fn(|index| value.get(index).copied().unwrap_or(0)))
}

#[inline(always)]
fn date_time(value: &[u8]) -> Option<value::DateTime> {
    let [y0, y1, month, day, hour, minute, second, micros @ ..] = padded::<11>(value)?;
    let date = value::Date { year: u16::from_le_bytes([y0, y1]), month, day };
    Some(value::DateTime { date, hour, minute, second, micros: u32::from_le_bytes(micros), fraction_digits: 0 })
}

#[inline(always)]
fn clock(hours: u64, minute: u8, second: u8) -> u64 {
    hours << 12 | u64::from(minute) << 6 | u64::from(second)
}

/// Puts the fraction after `whole`, in a byte for each two digits, and returns how many bytes that took.
#[inline(always)]
fn with_fraction(whole: u64, micros: u32, digits: u8) -> (u64, u8) {
    let len = digits.div_ceil(2);
    (whole << (8 * len) | u64::from(micros / POWERS_OF_TEN[usize::from(6 - 2 * len)] as u32), len)
}
