//! How each column type is stored in a row image.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::{Column, ColumnType, Error, ServerVersion, Spelling};
use crate::value::word::{big_endian, little_endian};
use crate::value::{
    self, Binary, Charset, Date, DateTime, Decimal, DecimalShape, Enum, Geometry, Inet6, Json, Set, Text, Time,
    Timestamp, Uuid, Value, Vector,
};

/// Everything needed to decode one column, worked out once per table map.
#[derive(Clone, Debug)]
pub struct Field {
    codec: Codec,
    /// The value's length or, if `counted`, the length of its length.
    pub len: u8,
    pub counted: bool,
    labels: Option<Box<[String]>>,
    labels_in_doubt: bool,
    pub shown: bool,
    pub compressed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
enum Codec {
    Signed,
    Unsigned,
    EitherSign,
    Float,
    Double,
    Decimal(DecimalShape),
    Bit,
    Year,
    Date,
    Time(u8),
    DateTime(u8),
    Timestamp(u8),
    Enum,
    Set,
    Text(Charset),
    Binary { width: u16 },
    RawString,
    Json { marks_doubles: bool },
    JsonText,
    Rare(Rare),
}

/// Kept out of line, so that the row loop stays small.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rare {
    WideDecimal(DecimalShape),
    OldTime(u8),
    OldDateTime(u8),
    OldTimestamp(u8),
    Geometry,
    Vector,
    Uuid,
    Inet4,
    Inet6,
    Null,
}

impl Field {
    pub fn new(column: &Column, server: ServerVersion) -> Result<Self, Error> {
        let hint = &column.hint;
        let length_bytes = |max_bytes: u16| 1 + u8::from(max_bytes > 255);
        let string = |width| match (hint.spelling, hint.charset) {
            (Some(Spelling::Uuid), _) => Codec::Rare(Rare::Uuid),
            (Some(Spelling::Inet4), _) => Codec::Rare(Rare::Inet4),
            (Some(Spelling::Inet6), _) => Codec::Rare(Rare::Inet6),
            (Some(Spelling::Vector), _) => Codec::Rare(Rare::Vector),
            (None, Some(Charset::BINARY)) => Codec::Binary { width },
            (None, Some(charset)) => Codec::Text(charset),
            (None, None) => Codec::RawString,
        };
        let old = |codec: fn(u8) -> Rare, lens: [u8; 7]| {
            let digits = if server.is_mariadb_since(50300) { hint.fraction_digits } else { Some(0) };
            let digits = digits.filter(|&digits| digits <= 6).ok_or(Error::UnknownWidth)?;
            Ok::<_, Error>((Codec::Rare(codec(digits)), lens[usize::from(digits)], false))
        };
        let (codec, len, counted) = match column.kind {
            ColumnType::Integer { bytes } => match hint.unsigned {
                Some(false) => (Codec::Signed, bytes, false),
                Some(true) => (Codec::Unsigned, bytes, false),
                None => (Codec::EitherSign, bytes, false),
            },
            ColumnType::Float => (Codec::Float, 4, false),
            ColumnType::Double => (Codec::Double, 8, false),
            ColumnType::Decimal { precision, scale } => {
                let shape = DecimalShape::new(precision, scale)?;
                let codec =
                    if shape.is_narrow() { Codec::Decimal(shape) } else { Codec::Rare(Rare::WideDecimal(shape)) };
                (codec, shape.len() as u8, false)
            }
            ColumnType::Bit { bits } => (Codec::Bit, bits.div_ceil(8), false),
            ColumnType::Year => (Codec::Year, 1, false),
            ColumnType::Date => (Codec::Date, 3, false),
            ColumnType::Time { fraction_digits: digits } => (Codec::Time(digits), 3 + digits.div_ceil(2), false),
            ColumnType::DateTime { fraction_digits: digits } => {
                (Codec::DateTime(digits), 5 + digits.div_ceil(2), false)
            }
            ColumnType::Timestamp { fraction_digits: digits } => {
                (Codec::Timestamp(digits), 4 + digits.div_ceil(2), false)
            }
            ColumnType::OldTime => old(Rare::OldTime, [3, 4, 4, 5, 5, 5, 6])?,
            ColumnType::OldDateTime => old(Rare::OldDateTime, [8, 6, 6, 7, 7, 7, 8])?,
            ColumnType::OldTimestamp => old(Rare::OldTimestamp, [4, 5, 5, 6, 6, 7, 7])?,
            ColumnType::Char { max_bytes } => (string(max_bytes), length_bytes(max_bytes), true),
            ColumnType::VarChar { max_bytes, .. } => (string(0), length_bytes(max_bytes), true),
            ColumnType::Blob { length_bytes, .. } => (string(0), length_bytes, true),
            ColumnType::Enum { bytes } => (Codec::Enum, bytes, false),
            ColumnType::Set { bytes } => (Codec::Set, bytes, false),
            ColumnType::Json { length_bytes } => {
                (Codec::Json { marks_doubles: server.is_mysql_since(80004) }, length_bytes, true)
            }
            ColumnType::Geometry { length_bytes } => (Codec::Rare(Rare::Geometry), length_bytes, true),
            ColumnType::Vector { length_bytes } => (Codec::Rare(Rare::Vector), length_bytes, true),
            ColumnType::TypedArray => (Codec::RawString, 4, true),
            ColumnType::Null => (Codec::Rare(Rare::Null), 0, false),
        };
        let compressed = matches!(
            column.kind,
            ColumnType::VarChar { compressed: true, .. } | ColumnType::Blob { compressed: true, .. }
        );
        Ok(Self {
            codec,
            len,
            counted,
            labels: hint.labels.clone().map(Vec::into),
            labels_in_doubt: hint.labels_in_doubt,
            shown: !hint.internal,
            compressed,
        })
    }

    /// This column as [`Encoding::Expanded`](super::Encoding::Expanded) stores it.
    pub fn expanded(&self) -> Self {
        match self.codec {
            Codec::Json { .. } => Self { codec: Codec::JsonText, len: 4, ..self.clone() },
            _ if self.compressed => Self { len: 4, ..self.clone() },
            _ => self.clone(),
        }
    }

    #[cold]
    fn doubtful_members(&self, number: u64) -> Result<Value<'_>, value::Error> {
        let labels = self.labels.as_deref();
        if self.codec == Codec::Enum {
            let member = Enum::new(number as u16, labels)?;
            return Ok(Value::Enum(Enum { label: member.label.filter(|label| !label.contains('?')), ..member }));
        }
        let is_sure =
            Set::new(number, labels)?.labels().is_some_and(|mut chosen| chosen.all(|label| !label.contains('?')));
        Set::new(number, labels.filter(|_| is_sure)).map(Value::Set)
    }

    pub fn is_json(&self) -> bool {
        matches!(self.codec, Codec::Json { .. })
    }

    /// Takes the value from the front of `input` without decoding it, and returns its bytes without any length.
    #[inline(always)]
    pub fn skip<'a>(&self, input: &mut &'a [u8]) -> Result<&'a [u8], Error> {
        let (start, len) = (*input, self.len.into());
        let head = input.split_off(..len).ok_or(Error::Short)?;
        if self.counted { input.split_off(..little_endian(start, len) as usize).ok_or(Error::Short) } else { Ok(head) }
    }

    /// Takes the value from the front of `input`. It is written straight to `slot`, which saves a copy.
    #[inline(always)]
    pub fn read<'a>(&'a self, input: &mut &'a [u8], slot: &mut Value<'a>) -> Result<(), Error> {
        // Loads may run past the value into the rest of the row, which makes each a single move.
        let (start, len) = (*input, usize::from(self.len));
        *input = start.get(len..).ok_or(Error::Short)?;
        let (little, big) = (|| little_endian(start, len), || big_endian(start, len));
        let mut counted = || input.split_off(..little() as usize).ok_or(Error::Short);
        match self.codec {
            Codec::Signed => *slot = Value::Int(sign_extend(little(), len)),
            Codec::Unsigned => *slot = Value::UInt(little()),
            Codec::EitherSign => match sign_extend(little(), len) {
                signed @ 0.. => *slot = Value::Int(signed),
                signed => *slot = Value::EitherInt { signed, unsigned: little() },
            },
            Codec::Float => *slot = Value::Float(f32::from_bits(little() as u32)),
            Codec::Double => *slot = Value::Double(f64::from_bits(little())),
            Codec::Decimal(shape) => match Decimal::unpack_narrow(start, shape) {
                Some(number) => *slot = Value::Decimal(number),
                None => return Err(value::Error::Decimal.into()),
            },
            Codec::Bit => *slot = Value::UInt(big()),
            Codec::Year => *slot = Value::UInt(if little() == 0 { 0 } else { 1900 + little() }),
            Codec::Date => *slot = Value::Date(Date::from_bits(little())?),
            Codec::Time(digits) => {
                // The whole value is one biased number, so the fraction of a negative time borrows from its seconds.
                let biased = big() as i64 - (1 << (8 * len - 1));
                let (clock, micros) = split_fraction(biased.unsigned_abs(), digits);
                *slot = Value::Time(Time::from_parts(biased < 0, clock, micros, digits)?);
            }
            Codec::DateTime(digits) => {
                let (bits, micros) = split_fraction(big(), digits);
                *slot = Value::DateTime(DateTime::from_packed(bits ^ 1 << 39, micros, digits)?);
            }
            Codec::Timestamp(digits) => {
                let (seconds, micros) = split_fraction(big(), digits);
                *slot = Value::Timestamp(Timestamp::new(seconds, micros, digits)?);
            }
            Codec::Enum | Codec::Set if self.labels_in_doubt => *slot = self.doubtful_members(little())?,
            Codec::Enum => *slot = Value::Enum(Enum::new(little() as u16, self.labels.as_deref())?),
            Codec::Set => *slot = Value::Set(Set::new(little(), self.labels.as_deref())?),
            Codec::Text(charset) => *slot = Value::Text(Text { bytes: counted()?, charset }),
            Codec::Binary { width } => *slot = Value::Binary(Binary::new(counted()?, width)),
            Codec::RawString => *slot = Value::RawString(counted()?),
            Codec::Json { marks_doubles } => *slot = Value::Json(Json::from_binary(counted()?, marks_doubles)),
            Codec::JsonText => *slot = Value::Json(Json::from_either(counted()?)),
            Codec::Rare(rare) => *slot = rare.read(if self.counted { counted()? } else { &start[..len] })?,
        }
        Ok(())
    }
}

#[inline(always)]
fn sign_extend(bits: u64, len: usize) -> i64 {
    let unused = 64 - 8 * len;
    (bits << unused) as i64 >> unused
}

/// Splits off a fraction, which takes one byte for each two digits, as microseconds.
#[inline(always)]
fn split_fraction(bits: u64, digits: u8) -> (u64, u64) {
    let bytes = digits.div_ceil(2) & 3;
    (bits >> (8 * bytes), (bits & ((1 << (8 * bytes)) - 1)) * [0, 10_000, 100, 1][usize::from(bytes)])
}

impl Rare {
    #[inline(never)]
    fn read(self, bytes: &[u8]) -> Result<Value<'_>, value::Error> {
        let (little, big) = (|| little_endian(bytes, bytes.len()), |bytes: &[u8]| big_endian(bytes, bytes.len()));
        Ok(match self {
            Self::WideDecimal(shape) => Value::Decimal(Decimal::unpack(bytes, shape)?),
            Self::OldTime(0) => Value::Time(Time::from_decimal_digits(sign_extend(little(), bytes.len()))?),
            Self::OldTime(digits) => Value::Time(Time::from_ticks(big(bytes), digits)?),
            Self::OldDateTime(0) => Value::DateTime(DateTime::from_decimal_digits(little())?),
            Self::OldDateTime(digits) => Value::DateTime(DateTime::from_ticks(big(bytes), digits)?),
            Self::OldTimestamp(0) => Value::Timestamp(Timestamp::new(little(), 0, 0)?),
            Self::OldTimestamp(digits) => {
                Value::Timestamp(Timestamp::from_ticks(big(&bytes[..4]), big(&bytes[4..]), digits)?)
            }
            Self::Geometry => Value::Geometry(Geometry::new(bytes)?),
            Self::Vector => Value::Vector(Vector::new(bytes)?),
            Self::Uuid => Value::Uuid(Uuid(zero_padded(bytes)?)),
            Self::Inet4 => Value::Inet4(Ipv4Addr::from(zero_padded::<4>(bytes)?)),
            Self::Inet6 => Value::Inet6(Inet6(Ipv6Addr::from(zero_padded::<16>(bytes)?))),
            Self::Null => Value::Null,
        })
    }
}

fn zero_padded<const N: usize>(bytes: &[u8]) -> Result<[u8; N], value::Error> {
    let mut padded = [0; N];
    padded.get_mut(..bytes.len()).ok_or(value::Error::Length)?.copy_from_slice(bytes);
    Ok(padded)
}
