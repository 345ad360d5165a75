//! What a column's values mean, however the server declares or stores them.
//!
//! One mapping leads here, from the type under which a column is logged. A definition reaches it by way of the type that
//! it would be logged under, so a definition, a snapshot and the log cannot disagree.

use std::fmt;
use std::sync::Arc;

use super::{BlobSize, Column, DataType};
use crate::binlog::{ColumnHint, ColumnType};
use crate::value::Charset;

/// The type from which every output's type for a column derives. A variant has the name of the
/// [`Value`](crate::value::Value) that such a column holds, unless it says otherwise.
///
/// What only limits values or says how they are stored is left out: a string's length and charset, for instance.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the rest are named after their values")]
#[rustfmt::skip]
pub enum LogicalType {
    Int { bytes: u8 },
    UInt { bytes: u8 },
    /// An integer that nothing declares signed or unsigned. A value that reads the same either way is an `Int`.
    EitherInt { bytes: u8 },
    /// With the precision and scale of `FLOAT(7,2)`, which only a definition gives.
    Float { digits: Option<(u8, u8)> },
    Double,
    Decimal { precision: u8, scale: u8 },
    /// Its values are `UInt`.
    Bit { bits: u8 },
    /// Its values are `UInt`.
    Year,
    Date,
    Time { fraction_digits: u8 },
    DateTime { fraction_digits: u8 },
    Timestamp { fraction_digits: u8 },
    Text,
    Binary,
    /// A string whose charset nothing declares.
    RawString,
    /// Without `labels`, its values have only their numbers.
    Enum { labels: Option<Arc<[String]>> },
    /// Without `labels`, its values have only their bits.
    Set { labels: Option<Arc<[String]>> },
    /// MySQL's JSON. MariaDB's is [`Self::Text`].
    Json,
    Geometry,
    /// A column that its definition declares POINT. Its values are `Geometry`.
    Point,
    /// With the most dimensions that a value may have, which only a definition gives.
    Vector { dimensions: Option<u32> },
    Uuid,
    Inet4,
    Inet6,
    Null,
}

impl LogicalType {
    /// The type of a column that is logged as `kind`, and `declared` so if its definition is known.
    pub(crate) fn of(kind: ColumnType, hint: &ColumnHint, declared: Option<DataType>) -> Self {
        use ColumnType::*;
        let labels = || hint.labels.as_deref().map(Arc::from);
        let old_digits = hint.fraction_digits.unwrap_or(0);
        match (kind, declared) {
            (Char { .. }, Some(DataType::Uuid)) => Self::Uuid,
            (Char { .. }, Some(DataType::Inet4)) => Self::Inet4,
            (Char { .. }, Some(DataType::Inet6)) => Self::Inet6,
            (Vector { .. } | VarChar { .. }, Some(DataType::Vector { dimensions })) => {
                Self::Vector { dimensions: Some(dimensions) }
            }
            (Vector { .. }, _) => Self::Vector { dimensions: None },
            (Integer { bytes }, _) => match hint.unsigned {
                Some(false) => Self::Int { bytes },
                Some(true) => Self::UInt { bytes },
                None => Self::EitherInt { bytes },
            },
            (Float, Some(DataType::Float { digits })) => Self::Float { digits },
            (Float, _) => Self::Float { digits: None },
            (Double, _) => Self::Double,
            (Decimal { precision, scale }, _) => Self::Decimal { precision, scale },
            (Bit { bits }, _) => Self::Bit { bits },
            (Year, _) => Self::Year,
            (Date, _) => Self::Date,
            (Time { fraction_digits }, _) => Self::Time { fraction_digits },
            (DateTime { fraction_digits }, _) => Self::DateTime { fraction_digits },
            (Timestamp { fraction_digits }, _) => Self::Timestamp { fraction_digits },
            (OldTime, _) => Self::Time { fraction_digits: old_digits },
            (OldDateTime, _) => Self::DateTime { fraction_digits: old_digits },
            (OldTimestamp, _) => Self::Timestamp { fraction_digits: old_digits },
            (Char { .. } | VarChar { .. } | Blob { .. }, _) => match hint.charset {
                Some(Charset::BINARY) => Self::Binary,
                Some(_) => Self::Text,
                None => Self::RawString,
            },
            (Enum { .. }, _) => Self::Enum { labels: labels() },
            (Set { .. }, _) => Self::Set { labels: labels() },
            (Json { .. }, _) => Self::Json,
            (Geometry { .. }, Some(DataType::Geometry { shape: "point" })) => Self::Point,
            (Geometry { .. }, _) => Self::Geometry,
            // No row shows the column behind a multi-valued index.
            (TypedArray | Null, _) => Self::Null,
        }
    }
}

/// Such as `uint32` or `decimal(10,2)`. Schema ids are hashes of this text, so it must never change.
impl fmt::Display for LogicalType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |labels: &Option<Arc<[String]>>| {
            let quoted = labels.iter().flat_map(|all| &**all).map(|label| format!("'{}'", label.replace('\'', "''")));
            Vec::from_iter(quoted).join(",")
        };
        f.write_str(match self {
            Self::Int { bytes } => return write!(f, "int{}", 8 * u32::from(*bytes)),
            Self::UInt { bytes } => return write!(f, "uint{}", 8 * u32::from(*bytes)),
            Self::EitherInt { bytes } => return write!(f, "either_int{}", 8 * u32::from(*bytes)),
            Self::Float { digits: Some((precision, scale)) } => return write!(f, "float({precision},{scale})"),
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Bit { bits } => return write!(f, "bit({bits})"),
            Self::Time { fraction_digits } => return write!(f, "time({fraction_digits})"),
            Self::DateTime { fraction_digits } => return write!(f, "datetime({fraction_digits})"),
            Self::Timestamp { fraction_digits } => return write!(f, "timestamp({fraction_digits})"),
            Self::Enum { labels } => return write!(f, "enum({})", list(labels)),
            Self::Set { labels } => return write!(f, "set({})", list(labels)),
            Self::Vector { dimensions: Some(dimensions) } => return write!(f, "vector({dimensions})"),
            Self::Vector { dimensions: None } => "vector",
            Self::Float { digits: None } => "float",
            Self::Double => "double",
            Self::Year => "year",
            Self::Date => "date",
            Self::Text => "text",
            Self::Binary => "binary",
            Self::RawString => "raw_string",
            Self::Json => "json",
            Self::Geometry => "geometry",
            Self::Point => "point",
            Self::Uuid => "uuid",
            Self::Inet4 => "inet4",
            Self::Inet6 => "inet6",
            Self::Null => "null",
        })
    }
}

impl Column {
    /// What its values mean, as far as the definition alone tells.
    pub fn logical_type(&self) -> LogicalType {
        let hint = ColumnHint {
            unsigned: Some(self.unsigned),
            charset: self.encoding.charset,
            labels: Some(self.labels.clone()),
            ..ColumnHint::default()
        };
        LogicalType::of(logged_type(self), &hint, Some(self.data_type))
    }
}

/// The type under which a server logs this column.
pub(crate) fn logged_type(column: &Column) -> ColumnType {
    let compressed = column.compressed;
    let char_len = column.encoding.charset.map_or(1, |charset| charset.max_char_len().into());
    let bytes = |length: u32| (length * char_len + u32::from(compressed)).try_into().unwrap_or(u16::MAX);
    match column.data_type {
        DataType::Integer { bytes, .. } => ColumnType::Integer { bytes },
        DataType::Float { .. } => ColumnType::Float,
        DataType::Double { .. } => ColumnType::Double,
        DataType::Decimal { precision, scale } => ColumnType::Decimal { precision, scale },
        DataType::Bit { bits } => ColumnType::Bit { bits },
        DataType::Year => ColumnType::Year,
        DataType::Date => ColumnType::Date,
        DataType::Time { fraction_digits } => ColumnType::Time { fraction_digits },
        DataType::DateTime { fraction_digits } => ColumnType::DateTime { fraction_digits },
        DataType::Timestamp { fraction_digits } => ColumnType::Timestamp { fraction_digits },
        DataType::Char { length } | DataType::Binary { length } => ColumnType::Char { max_bytes: bytes(length) },
        DataType::VarChar { length } | DataType::VarBinary { length } => {
            ColumnType::VarChar { max_bytes: bytes(length), compressed }
        }
        DataType::Text { size } | DataType::Blob { size } => {
            ColumnType::Blob { length_bytes: size.unwrap_or(BlobSize::Long) as u8, compressed }
        }
        DataType::Enum => ColumnType::Enum { bytes: 1 + u8::from(column.labels.len() > 255) },
        DataType::Set => {
            ColumnType::Set { bytes: if column.labels.len() > 32 { 8 } else { column.labels.len().div_ceil(8) as u8 } }
        }
        DataType::Json => ColumnType::Json { length_bytes: 4 },
        DataType::Geometry { .. } => ColumnType::Geometry { length_bytes: 4 },
        DataType::Vector { .. } => ColumnType::Vector { length_bytes: 4 },
        DataType::Uuid | DataType::Inet6 => ColumnType::Char { max_bytes: 16 },
        DataType::Inet4 => ColumnType::Char { max_bytes: 4 },
    }
}
