//! Values into any serde format.

use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};

use super::ConvertError;
use crate::value::{Enum, JsonEdit, Value};

/// As the `json` format spells it, but bytes stay bytes in a format that is not for people to read.
/// [`Value::Absent`] is an error, since a null would stand for NULL.
impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Absent => Err(S::Error::custom(ConvertError::mismatch(self, "a serialised value"))),
            Self::Null => out.serialize_none(),
            Self::Int(number) => out.serialize_i64(number),
            Self::UInt(number) => out.serialize_u64(number),
            Self::EitherInt { signed, unsigned } => {
                out.collect_map([("signed", Self::Int(signed)), ("unsigned", Self::UInt(unsigned))])
            }
            Self::Float(number) => out.serialize_f32(number),
            Self::Double(number) => out.serialize_f64(number),
            Self::Text(text) => out.serialize_str(&text.to_str()),
            Self::Binary(binary) => Bytes(&binary.to_bytes()).serialize(out),
            Self::RawString(bytes) if str::from_utf8(bytes).is_err() => out.collect_map([("base64", Bytes(bytes))]),
            Self::Enum(Enum { number, label: None }) => out.serialize_u16(number),
            Self::Set(set) if set.labels().is_none() => out.serialize_u64(set.bits()),
            Self::Json(document) => match document.edits() {
                None => out.serialize_str(&document.to_text().map_err(S::Error::custom)?),
                Some(edits) => out.collect_map([("edits", edits.collect::<Vec<_>>())]),
            },
            Self::Geometry(shape) => {
                let mut map = out.serialize_map(Some(2))?;
                map.serialize_entry("srid", &shape.srid)?;
                map.serialize_entry("wkb", &Bytes(shape.wkb))?;
                map.end()
            }
            Self::Vector(vector) => out.collect_seq(vector.iter()),
            _ => out.collect_str(self),
        }
    }
}

impl Serialize for JsonEdit<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let value = self.value.map(|value| value.to_text()).transpose().map_err(S::Error::custom)?;
        let members = [("op", self.action.name()), ("path", self.path)];
        out.collect_map(members.into_iter().chain(value.as_deref().map(|value| ("value", value))))
    }
}

struct Bytes<'a>(&'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match out.is_human_readable() {
            true => out.serialize_str(&base64_simd::STANDARD.encode_to_string(self.0)),
            false => out.serialize_bytes(self.0),
        }
    }
}
