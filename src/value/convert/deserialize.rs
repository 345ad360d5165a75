//! Values and JSON documents into the caller's types.
//!
//! serde's own visitors round a number to fit a float, so each request for a number goes through `TryFrom` first.

use std::borrow::Cow;
use std::iter::once;
use std::time::{Duration, SystemTime};

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

use super::ConvertError;
use crate::value::{JsonNode, Value};

/// A field for a column that a row image may leave out, as with `binlog_row_image=MINIMAL`. Any other type of field
/// fails on such a column, an `Option` too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename = "rowtide::Logged")]
pub enum Logged<T> {
    /// The row image lacks the column.
    Absent,
    /// The column's value.
    Present(T),
}

/// A field that is read from the JSON document in a column, even if `T` would take a string.
///
/// MariaDB's JSON is text, so a `serde_json::Value` takes it as a string, and `FromJson<serde_json::Value>` as a
/// document. Structs, maps and lists need no such help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename = "rowtide::FromJson")]
pub struct FromJson<T>(pub T);

type Outcome<'de, V> = Result<<V as Visitor<'de>>::Value, ConvertError>;

fn visit_text<'de, V: Visitor<'de>>(text: Cow<'de, str>, visitor: V) -> Outcome<'de, V> {
    match text {
        Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
        Cow::Owned(text) => visitor.visit_string(text),
    }
}

fn visit_list<'de, V, I>(items: I, visitor: V) -> Outcome<'de, V>
where
    V: Visitor<'de>,
    I: IntoIterator<Item: IntoDeserializer<'de, ConvertError>>,
{
    SeqDeserializer::new(items.into_iter()).deserialize_any(visitor)
}

macro_rules! scalars {
    ($($request:ident $visit:ident)+) => {$(
        #[inline]
        fn $request<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
            match self {
                Self::Json(document) => document.read()?.$request(visitor),
                _ => visitor.$visit(self.try_into()?),
            }
        }
    )+};
}

impl<'de> Deserializer<'de> for Value<'de> {
    type Error = ConvertError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        match self {
            Self::Absent | Self::EitherInt { .. } => Err(ConvertError::mismatch(&self, "any type")),
            Self::Null => visitor.visit_unit(),
            Self::Int(number) => visitor.visit_i64(number),
            Self::UInt(number) => visitor.visit_u64(number),
            Self::Float(number) => visitor.visit_f32(number),
            Self::Double(number) => visitor.visit_f64(number),
            Self::Binary(_) | Self::Geometry(_) => self.deserialize_bytes(visitor),
            Self::Vector(vector) => visit_list(vector.iter(), visitor),
            Self::Json(document) => document.read()?.deserialize_any(visitor),
            _ => self.deserialize_string(visitor),
        }
    }

    scalars! {
        deserialize_bool visit_bool deserialize_f32 visit_f32 deserialize_f64 visit_f64
        deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32
        deserialize_i64 visit_i64 deserialize_i128 visit_i128
        deserialize_u8 visit_u8 deserialize_u16 visit_u16 deserialize_u32 visit_u32
        deserialize_u64 visit_u64 deserialize_u128 visit_u128
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        visit_text(self.try_into()?, visitor)
    }

    /// Types that parse themselves ask for this. Dates and times expect the `T` of ISO 8601, and UUIDs take bytes too.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        match self {
            Self::DateTime(_) | Self::Timestamp(_) => visitor.visit_string(self.to_string().replacen(' ', "T", 1)),
            Self::Binary(_) => self.deserialize_bytes(visitor),
            _ => self.deserialize_string(visitor),
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        match self.try_into()? {
            Cow::Borrowed(bytes) => visitor.visit_borrowed_bytes(bytes),
            Cow::Owned(bytes) => visitor.visit_byte_buf(bytes),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        self.deserialize_bytes(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        if let Self::Null = self { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Outcome<'de, V> {
        match name {
            "rowtide::FromJson" => visitor.visit_newtype_struct(JsonNode::try_from(self)?),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        match self {
            Self::Binary(_) | Self::RawString(_) | Self::Geometry(_) => {
                visit_list(Cow::<[u8]>::try_from(self)?.iter().copied(), visitor)
            }
            Self::Set(set) if let Some(labels) = set.labels() => {
                visit_list(labels.map(|label| JsonNode::String(label.into())), visitor)
            }
            Self::Text(_) => self.deserialize_map(visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Outcome<'de, V> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, _: usize, visitor: V) -> Outcome<'de, V> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        JsonNode::try_from(self)?.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, name: &str, _: &[&str], visitor: V) -> Outcome<'de, V> {
        let duration: Duration = match (name, self) {
            ("Duration", Self::Time(_)) => self.try_into()?,
            ("SystemTime", Self::Timestamp(_)) => {
                SystemTime::try_from(self)?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
            }
            _ => return self.deserialize_map(visitor),
        };
        visit_list([duration.as_secs(), duration.subsec_nanos().into()], visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Outcome<'de, V> {
        match (name, self) {
            ("rowtide::Logged", Self::Absent) => visitor.visit_enum("Absent".into_deserializer()),
            ("rowtide::Logged", _) => {
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(once(("Present", self)))))
            }
            (_, Self::Json(document)) => document.read()?.deserialize_enum(name, variants, visitor),
            _ => visitor.visit_enum(Cow::<str>::try_from(self)?.into_deserializer()),
        }
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any!(char unit unit_struct identifier);
}

impl<'de> Deserializer<'de> for JsonNode<'de> {
    type Error = ConvertError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        match self {
            Self::Null => visitor.visit_unit(),
            Self::Bool(truth) => visitor.visit_bool(truth),
            Self::Int(number) => visitor.visit_i64(number),
            Self::UInt(number) => visitor.visit_u64(number),
            Self::Double(number) => visitor.visit_f64(number),
            // A snapshot has a document's text, where a DECIMAL is a number like any other. Both must read the same.
            Self::Decimal(digits) => match JsonNode::parse(&digits)? {
                JsonNode::Decimal(_) => visitor.visit_string(digits),
                number => number.into_owned().deserialize_any(visitor),
            },
            Self::String(text) => visit_text(text, visitor),
            Self::Temporal(time) => time.deserialize_string(visitor),
            Self::Opaque { code, bytes } => visitor.visit_string(JsonNode::opaque_text(code, &bytes)?),
            Self::Array(items) => visit_list(items, visitor),
            Self::Object(members) => {
                let members = members.into_iter().map(|(key, value)| (Self::String(key), value));
                MapDeserializer::new(members).deserialize_any(visitor)
            }
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        match self.as_double() {
            Some(number) => visitor.visit_f64(number?),
            None => self.deserialize_any(visitor),
        }
    }

    /// JSON has one kind of fraction, so 0.1 converts although the nearest float is not the nearest double.
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        match self.as_double().transpose()? {
            Some(number) if (number as f32).to_string().parse() == Ok(number) => visitor.visit_f32(number as f32),
            Some(number) => Value::Double(number).deserialize_f32(visitor),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        if let Self::Null = self { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Outcome<'de, V> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Outcome<'de, V> {
        match self {
            Self::String(variant) => visitor.visit_enum(variant.into_deserializer()),
            Self::Object(members) if members.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(members.into_iter())))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

impl JsonNode<'_> {
    /// `None` unless it is a number, and an error if a double would lose some of its digits.
    fn as_double(&self) -> Option<Result<f64, ConvertError>> {
        Some(match self {
            &Self::Int(number) => Value::Int(number).try_into(),
            &Self::UInt(number) => Value::UInt(number).try_into(),
            &Self::Double(number) => Ok(number),
            Self::Decimal(digits) => match JsonNode::parse(digits).ok()? {
                JsonNode::Decimal(_) => Err(ConvertError::new("a float cannot hold all the digits of this number")),
                number => number.as_double()?,
            },
            _ => return None,
        })
    }
}

impl<'de> IntoDeserializer<'de, ConvertError> for Value<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> IntoDeserializer<'de, ConvertError> for JsonNode<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
