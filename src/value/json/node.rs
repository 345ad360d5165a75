//! A document as a tree, for walking it.

use std::borrow::Cow;

use super::binary::{Content, Node};
use super::print::read_opaque;
use super::{Form, Json, MAX_DEPTH};
use crate::value::{Error, Value};

/// A value in a JSON document. Its strings borrow from the log.
///
/// A snapshot has only a document's text, as does MariaDB. There a date or a binary string is a [`Self::String`], and a
/// number is a [`Self::Decimal`] only if no other kind holds all its digits.
///
/// ```
/// use rowtide::value::JsonNode;
///
/// let profile = JsonNode::parse(r#"{"tags": ["new", 7]}"#)?;
/// assert_eq!(profile.get("tags").and_then(|tags| tags.at(1)), Some(&JsonNode::Int(7)));
/// # Ok::<(), rowtide::value::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum JsonNode<'a> {
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// An integer above `i64::MAX`.
    UInt(u64),
    /// A double.
    Double(f64),
    /// The digits of a DECIMAL.
    Decimal(String),
    /// A string.
    String(Cow<'a, str>),
    /// A [`Value::Date`], [`Value::Time`] or [`Value::DateTime`].
    Temporal(Value<'static>),
    /// A value of another SQL type, such as a BLOB.
    Opaque {
        /// The protocol's number for the type.
        code: u8,
        /// The stored value.
        bytes: Cow<'a, [u8]>,
    },
    /// The elements of an array.
    Array(Vec<JsonNode<'a>>),
    /// The members of an object, in the order that SELECT prints.
    Object(Vec<(Cow<'a, str>, JsonNode<'a>)>),
}

impl<'a> Json<'a> {
    /// Checks the document and gives its tree, without printing it. Each array or object takes one allocation.
    pub fn read(&self) -> Result<JsonNode<'a>, Error> {
        match self.form {
            Form::Binary { .. } => JsonNode::from_stored(Node::root(self.bytes), 0, &mut self.bytes.len()),
            Form::Text => JsonNode::parse(utf8(self.bytes)?),
            Form::Edits => Err(Error::JsonEdits),
        }
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, Error> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| Error::Json)
}

/// Offsets that overlap could make a small document read for ever, so each stored byte may be used only once.
fn spend(budget: &mut usize, len: usize) -> Result<(), Error> {
    *budget = budget.checked_sub(len).ok_or(Error::Json)?;
    Ok(())
}

impl<'a> JsonNode<'a> {
    /// An object's member with this key. If text repeats the key, it is the first.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Object(members) = self else { return None };
        members.iter().find_map(|(name, value)| (name == key).then_some(value))
    }

    /// An array's element at this index.
    pub fn at(&self, index: usize) -> Option<&Self> {
        if let Self::Array(items) = self { items.get(index) } else { None }
    }

    /// The same tree, with copies of what it borrows.
    pub fn into_owned(self) -> JsonNode<'static> {
        let owned = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        match self {
            Self::Null => JsonNode::Null,
            Self::Bool(truth) => JsonNode::Bool(truth),
            Self::Int(number) => JsonNode::Int(number),
            Self::UInt(number) => JsonNode::UInt(number),
            Self::Double(number) => JsonNode::Double(number),
            Self::Decimal(digits) => JsonNode::Decimal(digits),
            Self::String(text) => JsonNode::String(owned(text)),
            Self::Temporal(time) => JsonNode::Temporal(time),
            Self::Opaque { code, bytes } => JsonNode::Opaque { code, bytes: bytes.into_owned().into() },
            Self::Array(items) => JsonNode::Array(items.into_iter().map(Self::into_owned).collect()),
            Self::Object(members) => {
                JsonNode::Object(members.into_iter().map(|(key, value)| (owned(key), value.into_owned())).collect())
            }
        }
    }

    /// The string that SELECT prints for a [`Self::Opaque`].
    pub(crate) fn opaque_text(code: u8, bytes: &[u8]) -> Result<String, Error> {
        let mut quoted = Vec::new();
        super::print::push_opaque(&mut quoted, code, bytes)?;
        Ok(utf8(&quoted)?.trim_matches('"').replace("\\n", "\n"))
    }

    fn from_stored(node: Node<'a>, depth: usize, budget: &mut usize) -> Result<Self, Error> {
        let text = |bytes: &'a [u8], budget: &mut usize| spend(budget, bytes.len()).and_then(|()| utf8(bytes));
        Ok(match node.read()? {
            Content::Null => Self::Null,
            Content::Bool(truth) => Self::Bool(truth),
            Content::Int(number) => Self::Int(number),
            Content::UInt(number) => number.try_into().map_or(Self::UInt(number), Self::Int),
            Content::Double(number) if number.is_finite() => Self::Double(number),
            Content::Double(_) => return Err(Error::Json),
            Content::String(bytes) => Self::String(text(bytes, budget)?.into()),
            Content::Opaque(code, bytes) => match spend(budget, bytes.len()).and(read_opaque(code, bytes))? {
                Some(Value::Decimal(number)) => Self::Decimal(number.to_string()),
                Some(Value::Date(date)) => Self::Temporal(Value::Date(date)),
                Some(Value::Time(time)) => Self::Temporal(Value::Time(time)),
                Some(Value::DateTime(time)) => Self::Temporal(Value::DateTime(time)),
                _ => Self::Opaque { code, bytes: bytes.into() },
            },
            Content::Container(_) if depth >= MAX_DEPTH => return Err(Error::JsonDepth),
            Content::Container(object) if object.is_object => {
                spend(budget, object.len)?;
                let mut members = Vec::with_capacity(object.len);
                for index in 0..object.len {
                    let key = text(object.key(index)?, budget)?;
                    members.push((key.into(), Self::from_stored(object.value(index)?, depth + 1, budget)?));
                }
                Self::Object(members)
            }
            Content::Container(array) => {
                spend(budget, array.len)?;
                let mut items = Vec::with_capacity(array.len);
                for index in 0..array.len {
                    items.push(Self::from_stored(array.value(index)?, depth + 1, budget)?);
                }
                Self::Array(items)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Arrays that each have `width` entries, which all point at the next array.
    fn nested(depth: usize, width: u16) -> Vec<u8> {
        let wrap = |inner: Vec<u8>, _| {
            let [size, offset] = [inner.len() as u16, 0].map(|len| (4 + 3 * width + len).to_le_bytes());
            [&width.to_le_bytes()[..], &size, &[2, offset[0], offset[1]].repeat(width.into()), &inner].concat()
        };
        [vec![2], (0..depth).fold(vec![0, 0, 4, 0], wrap)].concat()
    }

    #[test]
    fn a_document_can_neither_repeat_its_parts_nor_nest_without_end() {
        let read = |depth, width| Json::from_binary(&nested(depth, width), true).read().map(drop);
        assert_eq!(read(100, 1), Ok(()));
        assert_eq!(read(1000, 1), Err(Error::JsonDepth));
        assert_eq!(read(60, 2), Err(Error::Json));
    }
}
