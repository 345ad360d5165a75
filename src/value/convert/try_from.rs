//! `TryFrom<Value>`: one table for each target type.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Duration, SystemTime};

use super::ConvertError;
use crate::value::{Decimal, Enum, JsonNode, Text, Timestamp, Value};

/// Converts a `Value` or a `&Value` to each type and to its `Option`. An arm gives `None` if the type cannot hold that
/// very value, and a kind of value that has no arm never converts.
macro_rules! conversions {
    ($($target:ty { $($pattern:pat => $result:expr,)+ })+) => {$(
        impl<'a> TryFrom<Value<'a>> for $target {
            type Error = ConvertError;

            #[inline]
            fn try_from(value: Value<'a>) -> Result<Self, ConvertError> {
                let converted: Option<Self> = match value {
                    $($pattern => $result,)+
                    #[allow(unreachable_patterns, reason = "a table may have an arm for every kind")]
                    _ => return Err(ConvertError::mismatch(&value, stringify!($target))),
                };
                converted.ok_or_else(|| ConvertError::inexact(&value, stringify!($target)))
            }
        }

        impl<'a> TryFrom<Value<'a>> for Option<$target> {
            type Error = ConvertError;

            #[inline]
            fn try_from(value: Value<'a>) -> Result<Self, ConvertError> {
                if let Value::Null = value { Ok(None) } else { value.try_into().map(Some) }
            }
        }

        conversions!(@by_reference $target, Option<$target>);
    )+};
    (@by_reference $($target:ty),+) => {$(
        impl<'a> TryFrom<&Value<'a>> for $target {
            type Error = ConvertError;

            #[inline]
            fn try_from(value: &Value<'a>) -> Result<Self, ConvertError> {
                (*value).try_into()
            }
        }
    )+};
}

macro_rules! integers {
    ($($target:ty),+) => {
        conversions! {$(
            $target {
                Value::Int(number) => i128::from(number).try_into().ok(),
                Value::UInt(number) => u128::from(number).try_into().ok(),
                Value::Decimal(number) => shortest_text(number).parse().ok(),
            }
        )+}
    };
}

#[allow(clippy::useless_conversion, clippy::unnecessary_fallible_conversions, reason = "one macro serves every width")]
const _: () = {
    integers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
};

conversions! {
    bool {
        Value::Int(number) => matches!(number, 0 | 1).then_some(number == 1),
        Value::UInt(number) => matches!(number, 0 | 1).then_some(number == 1),
    }
    f32 {
        Value::Float(number) => Some(number),
        Value::Double(number) => narrowed(number),
        Value::Int(number) => exact_double(number.into()).and_then(narrowed),
        Value::UInt(number) => exact_double(number.into()).and_then(narrowed),
    }
    f64 {
        Value::Float(number) => Some(number.into()),
        Value::Double(number) => Some(number),
        Value::Int(number) => exact_double(number.into()),
        Value::UInt(number) => exact_double(number.into()),
    }
    Cow<'a, str> {
        value => Some(text_of(value)?),
    }
    String {
        value => Some(text_of(value)?.into_owned()),
    }
    Cow<'a, [u8]> {
        value => Some(bytes_of(value)?),
    }
    Vec<u8> {
        value => Some(bytes_of(value)?.into_owned()),
    }
    Vec<f32> {
        Value::Vector(vector) => Some(vector.iter().collect()),
    }
    JsonNode<'a> {
        Value::Json(document) => Some(document.read()?),
        value @ (Value::Text(_) | Value::RawString(_)) => Some(match value.try_into()? {
            Cow::Borrowed(text) => JsonNode::parse(text)?,
            Cow::Owned(text) => JsonNode::parse(&text)?.into_owned(),
        }),
    }
    Duration {
        Value::Time(time) => time.total_micros().try_into().ok().map(Duration::from_micros),
    }
    SystemTime {
        Value::Timestamp(instant) => epoch_micros(instant).map(|micros| {
            SystemTime::UNIX_EPOCH + Duration::from_micros(micros.unsigned_abs())
        }),
    }
    Ipv4Addr {
        Value::Inet4(address) => Some(address),
        Value::Text(text) => text.to_str().parse().ok(),
    }
    Ipv6Addr {
        Value::Inet6(address) => Some(address.0),
        Value::Text(text) => text.to_str().parse().ok(),
    }
    IpAddr {
        Value::Inet4(address) => Some(address.into()),
        Value::Inet6(address) => Some(address.0.into()),
        Value::Text(text) => text.to_str().parse().ok(),
    }
}

#[cfg(feature = "jiff")]
conversions! {
    jiff::civil::Date {
        Value::Date(date) => date.epoch_days().and_then(|days| jiff_date_time(i64::from(days) * DAY)).map(Into::into),
    }
    jiff::civil::DateTime {
        Value::DateTime(time) => time.epoch_micros().and_then(jiff_date_time),
    }
    jiff::civil::Time {
        Value::Time(time) => time_of_day(time).and_then(jiff_date_time).map(Into::into),
    }
    jiff::SignedDuration {
        Value::Time(time) => Some(Self::from_micros(time.total_micros())),
    }
    jiff::Timestamp {
        Value::Timestamp(instant) => epoch_micros(instant).and_then(|micros| Self::from_microsecond(micros).ok()),
    }
}

#[cfg(feature = "chrono")]
conversions! {
    chrono::NaiveDate {
        Value::Date(date) => Self::from_ymd_opt(date.year.into(), date.month.into(), date.day.into()),
    }
    chrono::NaiveDateTime {
        Value::DateTime(time) => time.epoch_micros().and_then(chrono_date_time),
    }
    chrono::NaiveTime {
        Value::Time(time) => time_of_day(time).and_then(chrono_date_time).map(|time| time.time()),
    }
    chrono::TimeDelta {
        Value::Time(time) => Some(Self::microseconds(time.total_micros())),
    }
    chrono::DateTime<chrono::Utc> {
        Value::Timestamp(instant) => epoch_micros(instant).and_then(Self::from_timestamp_micros),
    }
}

#[cfg(feature = "rust_decimal")]
conversions! {
    rust_decimal::Decimal {
        Value::Int(number) => Some(number.into()),
        Value::UInt(number) => Some(number.into()),
        // It holds 28 digits, so a wide column's value fits only without its trailing zeros.
        Value::Decimal(number) => number
            .unscaled()
            .and_then(|unscaled| Self::try_from_i128_with_scale(unscaled, number.scale().into()).ok())
            .or_else(|| Self::from_str_exact(&shortest_text(number)).ok()),
    }
}

#[cfg(feature = "uuid")]
conversions! {
    uuid::Uuid {
        Value::Uuid(uuid) => Some(Self::from_bytes(uuid.0)),
        Value::Binary(binary) => Self::from_slice(&binary.to_bytes()).ok(),
        Value::Text(text) => Self::try_parse(&text.to_str()).ok(),
    }
}

/// The number without trailing zeros after its point, and without a point that has nothing after it.
fn shortest_text(number: Decimal<'_>) -> String {
    let mut text = number.to_string();
    if number.scale() > 0 {
        text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    }
    text
}

fn exact_double(number: i128) -> Option<f64> {
    Some(number as f64).filter(|&double| double as i128 == number)
}

fn narrowed(number: f64) -> Option<f32> {
    Some(number as f32).filter(|&float| f64::from(float) == number)
}

fn text_of(value: Value<'_>) -> Result<Cow<'_, str>, ConvertError> {
    let not_unicode = || ConvertError::inexact(&value, "a string");
    Ok(match value {
        Value::Text(Text { bytes, charset }) => charset.decode_exactly(bytes).ok_or_else(not_unicode)?,
        Value::RawString(bytes) => str::from_utf8(bytes).map_err(|_| not_unicode())?.into(),
        Value::Enum(Enum { label: Some(label), .. }) => label.into(),
        Value::Set(set) if set.labels().is_some() => set.to_string().into(),
        Value::Json(document) => document.to_text()?.into(),
        Value::Int(_) | Value::UInt(_) | Value::Decimal(_) => value.to_string().into(),
        Value::Date(_) | Value::Time(_) | Value::DateTime(_) | Value::Timestamp(_) => value.to_string().into(),
        Value::Uuid(_) | Value::Inet4(_) | Value::Inet6(_) => value.to_string().into(),
        _ => return Err(ConvertError::mismatch(&value, "a string")),
    })
}

fn bytes_of(value: Value<'_>) -> Result<Cow<'_, [u8]>, ConvertError> {
    match value {
        Value::Binary(binary) => Ok(binary.to_bytes()),
        Value::Text(Text { bytes, .. }) | Value::RawString(bytes) => Ok(bytes.into()),
        Value::Geometry(shape) => Ok([&shape.srid.to_le_bytes(), shape.wkb].concat().into()),
        _ => Err(ConvertError::mismatch(&value, "bytes")),
    }
}

/// `None` for the zero TIMESTAMP, which is no instant.
fn epoch_micros(instant: Timestamp) -> Option<i64> {
    Some(i64::from(instant.seconds) * 1_000_000 + i64::from(instant.micros)).filter(|&micros| micros != 0)
}

/// In microseconds.
const DAY: i64 = 86_400_000_000;

fn time_of_day(time: crate::value::Time) -> Option<i64> {
    Some(time.total_micros()).filter(|micros| (0..DAY).contains(micros))
}

#[cfg(feature = "jiff")]
fn jiff_date_time(epoch_micros: i64) -> Option<jiff::civil::DateTime> {
    jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0).checked_add(jiff::SignedDuration::from_micros(epoch_micros)).ok()
}

#[cfg(feature = "chrono")]
fn chrono_date_time(epoch_micros: i64) -> Option<chrono::NaiveDateTime> {
    Some(chrono::DateTime::from_timestamp_micros(epoch_micros)?.naive_utc())
}
