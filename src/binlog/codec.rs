//! How each column type is stored in a row image.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use super::{Column, ColumnType, Error, ServerVersion, Spelling};
use crate::value::word::{big_endian, first_word, little_endian};
use crate::value::{
    self, Binary, Charset, Date, DateTime, Decimal, DecimalShape, Enum, Geometry, Inet6, Json, NarrowShape, Set, Text,
    Time, Timestamp, Uuid, Value, Vector,
};

/// Everything needed to decode one column, worked out once per table map.
#[derive(Clone, Debug)]
pub struct ColumnCodec {
    codec: Codec,
    /// The value's length or, if `counted`, the length of its length.
    pub len: u8,
    pub counted: bool,
    /// The bits of a word that come after those `len` bytes.
    unused_bits: u8,
    labels: Option<Arc<[String]>>,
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
    Decimal(NarrowShape),
    Bit,
    Year,
    Date,
    Time(Fraction),
    DateTime(Fraction),
    Timestamp(Fraction),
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
    /// A label with a `?` may be wrong.
    DoubtfulEnum,
    DoubtfulSet,
    Geometry,
    Vector,
    Uuid,
    Inet4,
    Inet6,
    Null,
}

/// The fraction of a second at the end of a temporal, which takes one byte for each two digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Fraction {
    digits: u8,
    bits: u8,
    micros_per_unit: u16,
    mask: u32,
}

impl Fraction {
    fn new(digits: u8) -> Self {
        let bytes = digits.div_ceil(2).min(3);
        Self {
            digits,
            bits: 8 * bytes,
            micros_per_unit: [0, 10_000, 100, 1][usize::from(bytes)],
            mask: (1 << (8 * bytes)) - 1,
        }
    }

    /// The rest of the number, and the fraction in microseconds.
    #[inline]
    fn split(&self, number: u64) -> (u64, u64) {
        (number >> self.bits, (number & u64::from(self.mask)) * u64::from(self.micros_per_unit))
    }
}

/// Why a value cannot be read, in one byte.
#[derive(Clone, Copy, Debug)]
pub enum ReadError {
    Short,
    /// It is of a type that [`ColumnCodec::read_usual`] leaves out.
    Rare,
    Value(value::Error),
}

impl From<value::Error> for ReadError {
    #[inline]
    fn from(error: value::Error) -> Self {
        Self::Value(error)
    }
}

impl From<ReadError> for Error {
    #[cold]
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Short | ReadError::Rare => Self::Short,
            ReadError::Value(error) => Self::Value(error),
        }
    }
}

impl ColumnCodec {
    pub fn new(column: &Column, server: ServerVersion) -> Result<Self, Error> {
        use ColumnType::*;
        let Column { kind, hint, .. } = column;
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
            Ok::<_, Error>((Codec::Rare(codec(digits)), lens[usize::from(digits)]))
        };
        let temporal = |codec: fn(Fraction) -> Codec, whole_len: u8, digits: u8| {
            let fraction = Fraction::new(digits);
            (codec(fraction), whole_len + fraction.bits / 8)
        };
        let (codec, len) = match *kind {
            Integer { bytes } if hint.unsigned.is_none() => (Codec::EitherSign, bytes),
            Integer { bytes } if hint.unsigned == Some(true) => (Codec::Unsigned, bytes),
            Integer { bytes } => (Codec::Signed, bytes),
            Float => (Codec::Float, 4),
            Double => (Codec::Double, 8),
            Decimal { precision, scale } => {
                let shape = DecimalShape::new(precision, scale)?;
                (shape.narrow().map_or(Codec::Rare(Rare::WideDecimal(shape)), Codec::Decimal), shape.len() as u8)
            }
            Bit { bits } => (Codec::Bit, bits.div_ceil(8)),
            Year => (Codec::Year, 1),
            Date => (Codec::Date, 3),
            Time { fraction_digits } => temporal(Codec::Time, 3, fraction_digits),
            DateTime { fraction_digits } => temporal(Codec::DateTime, 5, fraction_digits),
            Timestamp { fraction_digits } => temporal(Codec::Timestamp, 4, fraction_digits),
            OldTime => old(Rare::OldTime, [3, 4, 4, 5, 5, 5, 6])?,
            OldDateTime => old(Rare::OldDateTime, [8, 6, 6, 7, 7, 7, 8])?,
            OldTimestamp => old(Rare::OldTimestamp, [4, 5, 5, 6, 6, 7, 7])?,
            Char { max_bytes } => (string(max_bytes), length_bytes(max_bytes)),
            VarChar { max_bytes, .. } => (string(0), length_bytes(max_bytes)),
            Blob { length_bytes, .. } => (string(0), length_bytes),
            Enum { bytes } if hint.labels_in_doubt => (Codec::Rare(Rare::DoubtfulEnum), bytes),
            Set { bytes } if hint.labels_in_doubt => (Codec::Rare(Rare::DoubtfulSet), bytes),
            Enum { bytes } => (Codec::Enum, bytes),
            Set { bytes } => (Codec::Set, bytes),
            Json { length_bytes } => (Codec::Json { marks_doubles: server.is_mysql_since(80004) }, length_bytes),
            Geometry { length_bytes } => (Codec::Rare(Rare::Geometry), length_bytes),
            Vector { length_bytes } => (Codec::Rare(Rare::Vector), length_bytes),
            TypedArray => (Codec::RawString, 4),
            Null => (Codec::Rare(Rare::Null), 0),
        };
        let counted = matches!(kind, Char { .. } | VarChar { .. } | Blob { .. } | TypedArray)
            || matches!(kind, Json { .. } | Geometry { .. } | Vector { .. });
        let compressed = matches!(kind, VarChar { compressed: true, .. } | Blob { compressed: true, .. });
        let labels = hint.labels.as_deref().map(Arc::from);
        Ok(Self { codec, len, counted, unused_bits: unused_bits(len), labels, shown: !hint.internal, compressed })
    }

    /// This column as [`ImageEncoding::Expanded`](super::ImageEncoding::Expanded) stores it.
    pub fn expanded(&self) -> Self {
        let len = if self.is_rewritten() { 4 } else { self.len };
        let codec = if self.is_json() { Codec::JsonText } else { self.codec };
        Self { codec, len, unused_bits: unused_bits(len), ..self.clone() }
    }

    /// Whether expanding rows stores this column in another form.
    pub fn is_rewritten(&self) -> bool {
        self.is_json() || self.compressed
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
    pub fn read<'a>(&'a self, input: &mut &'a [u8], slot: &mut Value<'a>) -> Result<(), ReadError> {
        let start = *input;
        let read = self.read_usual(
            input,
            #[inline(always)]
            |value| *slot = value,
        );
        match read {
            Err(ReadError::Rare) => self.read_rare(start, slot).map(|rest| *input = rest),
            read => read,
        }
    }

    #[cold]
    #[inline(never)]
    fn read_rare<'a>(&'a self, mut input: &'a [u8], slot: &mut Value<'a>) -> Result<&'a [u8], ReadError> {
        let Codec::Rare(rare) = self.codec else { return Err(ReadError::Rare) };
        *slot = rare.read(self.skip(&mut input).map_err(|_| ReadError::Short)?, self.labels.as_deref())?;
        Ok(input)
    }

    /// Takes a value of any but the rare types from the front of `input`, and gives it to `emit`.
    ///
    /// Mark `emit` `#[inline(always)]`. Each type then gets its own copy, in which the kind of value is a constant.
    #[inline(always)]
    pub fn read_usual<'a, 'i: 'a, T>(
        &'a self,
        input: &mut &'i [u8],
        emit: impl FnOnce(Value<'a>) -> T,
    ) -> Result<T, ReadError> {
        // The load may run past the value into the rest of the row, which makes it a single move.
        let (start, word) = (*input, first_word(input));
        let unused = u32::from(self.unused_bits);
        *input = start.get(self.len.into()..).ok_or(ReadError::Short)?;
        let little = || word << unused >> unused;
        let (signed, big) = (|| (word << unused).cast_signed() >> unused, || word.swap_bytes() >> unused);
        let mut counted = || input.split_off(..little() as usize).ok_or(ReadError::Short);
        Ok(match &self.codec {
            Codec::Signed => emit(Value::Int(signed())),
            Codec::Unsigned => emit(Value::UInt(little())),
            Codec::EitherSign => match signed() {
                signed @ 0.. => emit(Value::Int(signed)),
                signed => emit(Value::EitherInt { signed, unsigned: little() }),
            },
            Codec::Float => emit(Value::Float(f32::from_bits(word as u32))),
            Codec::Double => emit(Value::Double(f64::from_bits(word))),
            Codec::Decimal(shape) => emit(Value::Decimal(Decimal::unpack_narrow(start, shape)?)),
            Codec::Bit => emit(Value::UInt(big())),
            Codec::Year => emit(Value::UInt(if little() == 0 { 0 } else { 1900 + little() })),
            Codec::Date => emit(Value::Date(Date::from_bits(word & 0xFF_FFFF)?)),
            Codec::Time(fraction) => {
                // The whole value is one biased number, so the fraction of a negative time borrows from its seconds.
                let biased = (word.swap_bytes() ^ 1 << 63).cast_signed() >> unused;
                let (clock, micros) = fraction.split(biased.unsigned_abs());
                emit(Value::Time(Time::from_parts(biased < 0, clock, micros, fraction.digits)?))
            }
            Codec::DateTime(fraction) => {
                let (bits, micros) = fraction.split(big());
                emit(Value::DateTime(DateTime::from_packed(bits ^ 1 << 39, micros, fraction.digits)?))
            }
            Codec::Timestamp(fraction) => {
                let (seconds, micros) = fraction.split(big());
                emit(Value::Timestamp(Timestamp::new(seconds, micros, fraction.digits)?))
            }
            Codec::Enum => emit(Value::Enum(Enum::new(little() as u16, self.labels.as_deref())?)),
            Codec::Set => emit(Value::Set(Set::new(little(), self.labels.as_deref())?)),
            &Codec::Text(charset) => emit(Value::Text(Text { bytes: counted()?, charset })),
            &Codec::Binary { width } => emit(Value::Binary(Binary::new(counted()?, width))),
            Codec::RawString => emit(Value::RawString(counted()?)),
            &Codec::Json { marks_doubles } => emit(Value::Json(Json::from_binary(counted()?, marks_doubles))),
            Codec::JsonText => emit(Value::Json(Json::from_expanded(counted()?))),
            Codec::Rare(_) => return Err(ReadError::Rare),
        })
    }
}

fn unused_bits(len: u8) -> u8 {
    64 - 8 * len.clamp(1, 8)
}

impl Rare {
    fn read<'a>(self, bytes: &'a [u8], labels: Option<&'a [String]>) -> Result<Value<'a>, value::Error> {
        let is_sure = |label: &&str| !label.contains('?');
        let (little, big) = (|| little_endian(bytes, bytes.len()), |bytes: &[u8]| big_endian(bytes, bytes.len()));
        Ok(match self {
            Self::WideDecimal(shape) => Value::Decimal(Decimal::unpack(bytes, shape)?),
            Self::OldTime(0) => Value::Time(Time::from_decimal_digits((little() << 40).cast_signed() >> 40)?),
            Self::OldTime(digits) => Value::Time(Time::from_ticks(big(bytes), digits)?),
            Self::OldDateTime(0) => Value::DateTime(DateTime::from_decimal_digits(little())?),
            Self::OldDateTime(digits) => Value::DateTime(DateTime::from_ticks(big(bytes), digits)?),
            Self::OldTimestamp(0) => Value::Timestamp(Timestamp::new(little(), 0, 0)?),
            Self::OldTimestamp(digits) => {
                Value::Timestamp(Timestamp::from_ticks(big(&bytes[..4]), big(&bytes[4..]), digits)?)
            }
            Self::DoubtfulEnum => {
                let member = Enum::new(little() as u16, labels)?;
                Value::Enum(Enum { label: member.label.filter(is_sure), ..member })
            }
            Self::DoubtfulSet => {
                let all_sure =
                    Set::new(little(), labels)?.labels().is_some_and(|mut chosen| chosen.all(|it| is_sure(&it)));
                Value::Set(Set::new(little(), labels.filter(|_| all_sure))?)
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
