//! Typed column values that borrow from the log.
//!
//! A value is never formatted while it is decoded. Each type that has a text form offers `write_to`, which appends
//! it to a buffer without allocating, and `Display`, which gives the same text. `TryFrom` converts a [`Value`].

macro_rules! display_by_write_to {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut text = Vec::new();
                self.write_to(&mut text);
                f.pad(&String::from_utf8_lossy(&text))
            }
        }
    )+};
}

mod address;
mod append;
mod charset;
mod convert;
mod decimal;
pub(crate) mod digits;
pub(crate) mod json;
mod printable;
pub(crate) mod scan;
mod spatial;
mod string;
mod temporal;
pub(crate) mod word;

pub use address::{Inet6, Uuid};
pub use append::Append;
pub(crate) use append::{BlockWriter, MemberWriter, ValueSlot};
pub use charset::Charset;
pub use convert::ConvertError;
#[cfg(feature = "serde")]
pub use convert::{FromJson, Logged};
pub use decimal::Decimal;
pub(crate) use decimal::{DecimalShape, NarrowShape};
pub use json::{Json, JsonAction, JsonEdit, JsonNode};
pub(crate) use json::{push_if_plain, push_string};
pub use printable::printable;
pub(crate) use printable::push_printable;
pub use spatial::{Geometry, Vector};
pub use string::{Binary, Enum, Set, Text};
pub use temporal::{Date, DateTime, Time, Timestamp};

/// One column of one row.
#[derive(Clone, Copy, Debug, PartialEq)]
// A whole word for the tag keeps every payload aligned, so a value is stored and loaded in a few moves.
#[repr(u64)]
#[non_exhaustive]
pub enum Value<'a> {
    /// The row image leaves this column out, as with `binlog_row_image=MINIMAL`.
    Absent,
    /// SQL NULL.
    Null,
    /// A signed integer, or one that reads the same either way.
    Int(i64),
    /// An unsigned integer, a BIT or a YEAR.
    UInt(u64),
    /// An integer with its top bit set, in a column that nothing declares signed or unsigned.
    EitherInt {
        /// The value if the column is signed.
        signed: i64,
        /// The value if it is unsigned.
        unsigned: u64,
    },
    /// FLOAT.
    Float(f32),
    /// DOUBLE.
    Double(f64),
    /// DECIMAL.
    Decimal(Decimal<'a>),
    /// DATE.
    Date(Date),
    /// TIME.
    Time(Time),
    /// DATETIME.
    DateTime(DateTime),
    /// TIMESTAMP.
    Timestamp(Timestamp),
    /// CHAR, VARCHAR or TEXT.
    Text(Text<'a>),
    /// BINARY, VARBINARY or BLOB.
    Binary(Binary<'a>),
    /// A string whose charset nothing declares: it may be text or binary.
    RawString(&'a [u8]),
    /// ENUM.
    Enum(Enum<'a>),
    /// SET.
    Set(Set<'a>),
    /// MySQL's JSON. MariaDB's JSON is [`Self::Text`].
    Json(Json<'a>),
    /// Any spatial type.
    Geometry(Geometry<'a>),
    /// VECTOR.
    Vector(Vector<'a>),
    /// MariaDB's UUID.
    Uuid(Uuid),
    /// MariaDB's INET4.
    Inet4(std::net::Ipv4Addr),
    /// MariaDB's INET6.
    Inet6(Inet6),
}

impl Value<'_> {
    /// Whether a server would take `other` in its place for no change. Unlike `==`, this tells zero from minus zero, and
    /// passes over how a JSON document is laid out.
    #[inline(always)]
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::UInt(a), Self::UInt(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Double(a), Self::Double(b)) => a.to_bits() == b.to_bits(),
            (Self::Json(a), Self::Json(b)) => a.is_same(b),
            _ => self == other,
        }
    }
}

/// Why a value cannot be read or printed. Most are bytes that no server writes for a column of their type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A DECIMAL with more digits than its type has.
    #[error("the DECIMAL is malformed")]
    Decimal,
    /// A date or time with a part out of range.
    #[error("the date or time is out of range")]
    Temporal,
    /// A binary JSON document that contradicts itself.
    #[error("the JSON document is malformed")]
    Json,
    /// A JSON document nested deeper than servers allow.
    #[error("the JSON document is nested more than {} levels deep", json::MAX_DEPTH)]
    JsonDepth,
    /// A partial JSON update that is malformed, or whose path the old document lacks.
    #[error("the partial JSON update does not fit the old document")]
    JsonDiff,
    /// A document was asked for, of which the log has only [edits](Json::edits).
    #[error(
        "the log has only edits to the JSON document, which this output cannot hold; use the json format, or log with \
         binlog_row_image=FULL or binlog_row_value_options=''"
    )]
    JsonEdits,
    /// An ENUM or SET number beyond the known members.
    #[error("the value names an ENUM or SET member that the schema lacks")]
    Member,
    /// A value too short or too long for its type.
    #[error("the value's length does not fit its type")]
    Length,
}
