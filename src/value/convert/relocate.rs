//! Moving a value off the buffer that it borrows from.

use crate::value::decimal::Digits;
use crate::value::{Binary, Decimal, Enum, Geometry, Json, Set, Text, Value, Vector};

impl<'a> Value<'a> {
    /// The bytes that it borrows. A SET borrows its column's members instead.
    #[inline]
    pub(crate) fn borrowed_bytes(&self) -> &'a [u8] {
        match *self {
            Self::Decimal(Decimal(Digits::Wide { packed: bytes, .. }))
            | Self::Text(Text { bytes, .. })
            | Self::Binary(Binary { logged: bytes, .. })
            | Self::RawString(bytes)
            | Self::Json(Json { bytes, .. })
            | Self::Geometry(Geometry { wkb: bytes, .. }) => bytes,
            Self::Enum(Enum { label: Some(label), .. }) => label.as_bytes(),
            Self::Vector(vector) => vector.as_bytes(),
            _ => &[],
        }
    }

    /// The same value on `bytes`, a copy of [`Self::borrowed_bytes`], and on `members`, a copy of its column's.
    #[inline]
    pub(crate) fn relocated<'b>(&self, bytes: &'b [u8], members: Option<&'b [String]>) -> Value<'b> {
        match *self {
            Self::Decimal(Decimal(Digits::Wide { shape, .. })) => {
                Value::Decimal(Decimal(Digits::Wide { shape, packed: bytes }))
            }
            Self::Decimal(Decimal(Digits::Narrow { negative, scale, integer, fraction })) => {
                Value::Decimal(Decimal(Digits::Narrow { negative, scale, integer, fraction }))
            }
            Self::Text(Text { charset, .. }) => Value::Text(Text { bytes, charset }),
            Self::Binary(Binary { padding, .. }) => Value::Binary(Binary { logged: bytes, padding }),
            Self::RawString(_) => Value::RawString(bytes),
            Self::Enum(Enum { number, label }) => {
                Value::Enum(Enum { number, label: label.and_then(|_| str::from_utf8(bytes).ok()) })
            }
            Self::Set(set) => Value::Set(Set { bits: set.bits, members: set.members.and(members) }),
            Self::Json(Json { form, .. }) => Value::Json(Json { bytes, form }),
            Self::Geometry(Geometry { srid, .. }) => Value::Geometry(Geometry { srid, wkb: bytes }),
            Self::Vector(_) => Value::Vector(Vector(bytes.as_chunks().0)),
            Self::Absent => Value::Absent,
            Self::Null => Value::Null,
            Self::Int(number) => Value::Int(number),
            Self::UInt(number) => Value::UInt(number),
            Self::EitherInt { signed, unsigned } => Value::EitherInt { signed, unsigned },
            Self::Float(number) => Value::Float(number),
            Self::Double(number) => Value::Double(number),
            Self::Date(date) => Value::Date(date),
            Self::Time(time) => Value::Time(time),
            Self::DateTime(time) => Value::DateTime(time),
            Self::Timestamp(instant) => Value::Timestamp(instant),
            Self::Uuid(uuid) => Value::Uuid(uuid),
            Self::Inet4(address) => Value::Inet4(address),
            Self::Inet6(address) => Value::Inet6(address),
        }
    }
}
