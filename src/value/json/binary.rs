//! The stored form of a document (the server's `json_binary.h`).
//!
//! A value is a type byte and a body. An array or object holds a count, its size, key entries (offset, length), value
//! entries (type, then an offset or a small value itself) and the data; its numbers take two bytes or, if large, four.

use crate::value::Error;

const SMALL_OBJECT: u8 = 0;
pub const LARGE_OBJECT: u8 = 1;
const SMALL_ARRAY: u8 = 2;
pub const LARGE_ARRAY: u8 = 3;
const LITERAL: u8 = 4;
const INT16: u8 = 5;
const UINT16: u8 = 6;
const INT32: u8 = 7;
const UINT32: u8 = 8;
const INT64: u8 = 9;
const UINT64: u8 = 10;
const DOUBLE: u8 = 11;
const STRING: u8 = 12;
const OPAQUE: u8 = 15;

/// A value that has not been read yet. Its body may be followed by other bytes.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    kind: u8,
    body: &'a [u8],
}

pub enum Content<'a> {
    Container(Container<'a>),
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Double(f64),
    String(&'a [u8]),
    /// A value of an SQL type, under that type's code.
    Opaque(u8, &'a [u8]),
}

impl<'a> Node<'a> {
    pub fn root(document: &'a [u8]) -> Self {
        match document.split_first() {
            Some((&kind, body)) => Self { kind, body },
            // A NOT NULL column that was given no value is stored empty, and reads as null.
            None => Self { kind: LITERAL, body: &[0] },
        }
    }

    #[inline(always)]
    pub fn read(self) -> Result<Content<'a>, Error> {
        let Self { kind, body } = self;
        Ok(match kind {
            SMALL_OBJECT | LARGE_OBJECT | SMALL_ARRAY | LARGE_ARRAY => Content::Container(Container::new(kind, body)?),
            LITERAL => match self.fixed()? {
                [0] => Content::Null,
                [1] => Content::Bool(true),
                [2] => Content::Bool(false),
                _ => return Err(Error::Json),
            },
            INT16 => Content::Int(i16::from_le_bytes(self.fixed()?).into()),
            UINT16 => Content::UInt(u16::from_le_bytes(self.fixed()?).into()),
            INT32 => Content::Int(i32::from_le_bytes(self.fixed()?).into()),
            UINT32 => Content::UInt(u32::from_le_bytes(self.fixed()?).into()),
            INT64 => Content::Int(i64::from_le_bytes(self.fixed()?)),
            UINT64 => Content::UInt(u64::from_le_bytes(self.fixed()?)),
            DOUBLE => Content::Double(f64::from_le_bytes(self.fixed()?)),
            STRING => Content::String(length_prefixed(body)?),
            OPAQUE => Content::Opaque(self.fixed::<1>()?[0], length_prefixed(&body[1..])?),
            _ => return Err(Error::Json),
        })
    }

    /// Compares two values, visiting no more than `budget` bytes. `None` if either is malformed.
    pub fn are_same([a, b]: [Self; 2], depth: usize, budget: &mut usize) -> Option<bool> {
        let mut spend = |len: usize| budget.checked_sub(len).map(|left| *budget = left);
        spend(1).filter(|()| depth <= super::MAX_DEPTH)?;
        Some(match (a.read().ok()?, b.read().ok()?) {
            (Content::Container(a), Content::Container(b)) if (a.is_object, a.len) == (b.is_object, b.len) => {
                for index in 0..if a.is_object { a.len } else { 0 } {
                    let key = a.key(index).ok()?;
                    if spend(key.len()).is_none() || key != b.key(index).ok()? {
                        return Some(false);
                    }
                }
                (0..a.len).all(|index| {
                    let values = a.value(index).ok().zip(b.value(index).ok());
                    values.and_then(|values| Self::are_same(values.into(), depth + 1, budget)) == Some(true)
                })
            }
            (Content::Container(_), _) => false,
            _ => {
                let stored = a.stored().ok()?;
                spend(stored.1.len() - 1)?;
                stored == b.stored().ok()?
            }
        })
    }

    /// Its type and exactly its own bytes.
    pub fn stored(self) -> Result<(u8, &'a [u8]), Error> {
        let len = match (self.read()?, self.kind) {
            (Content::Container(container), _) => container.body.len(),
            (Content::String(data) | Content::Opaque(_, data), _) => {
                data.as_ptr_range().end.addr() - self.body.as_ptr().addr()
            }
            (_, LITERAL) => 1,
            (_, INT16 | UINT16) => 2,
            (_, INT32 | UINT32) => 4,
            _ => 8,
        };
        Ok((self.kind, &self.body[..len]))
    }

    #[inline]
    fn fixed<const N: usize>(self) -> Result<[u8; N], Error> {
        self.body.first_chunk().copied().ok_or(Error::Json)
    }
}

/// Whether a value stands in its entry, in place of an offset of `width` bytes.
#[inline]
pub fn is_inline(kind: u8, width: usize) -> bool {
    matches!(kind, LITERAL | INT16 | UINT16) || (width == 4 && matches!(kind, INT32 | UINT32))
}

/// Bytes after their length, which has seven bits to a byte, lowest first.
#[inline]
fn length_prefixed(input: &[u8]) -> Result<&[u8], Error> {
    if let [len @ ..0x80, rest @ ..] = input {
        return rest.get(..usize::from(*len)).ok_or(Error::Json);
    }
    let mut len = 0;
    for (index, byte) in input.iter().take(5).enumerate() {
        len |= usize::from(byte & 0x7F) << (7 * index);
        if byte & 0x80 == 0 {
            return input[index + 1..].get(..len).ok_or(Error::Json);
        }
    }
    Err(Error::Json)
}

/// An array or an object.
#[derive(Clone, Copy)]
pub struct Container<'a> {
    pub is_object: bool,
    pub len: usize,
    body: &'a [u8],
    is_large: bool,
    values_at: usize,
}

impl<'a> Container<'a> {
    #[inline]
    fn new(kind: u8, body: &'a [u8]) -> Result<Self, Error> {
        let (is_object, is_large) =
            (matches!(kind, SMALL_OBJECT | LARGE_OBJECT), matches!(kind, LARGE_OBJECT | LARGE_ARRAY));
        let (len, size, width) = match *body {
            [a, b, c, d, ..] if !is_large => (small([a, b]), small([c, d]), 2),
            [a, b, c, d, e, f, g, h, ..] => (large([a, b, c, d]), large([e, f, g, h]), 4),
            _ => return Err(Error::Json),
        };
        let values_at = 2 * width + if is_object { len * (width + 2) } else { 0 };
        let body = body.get(..size).filter(|_| values_at + len * (width + 1) <= size).ok_or(Error::Json)?;
        Ok(Self { is_object, len, body, is_large, values_at })
    }

    /// One of the entries that start `at` an offset.
    #[inline]
    fn entry<const N: usize>(&self, at: usize, index: usize) -> Result<&'a [u8; N], Error> {
        self.body.get(at + N * index..).and_then(<[u8]>::first_chunk).ok_or(Error::Json)
    }

    #[inline]
    pub fn key(&self, index: usize) -> Result<&'a [u8], Error> {
        let (offset, len) = match self.is_large {
            false => self.entry(4, index).map(|&[a, b, c, d]| (small([a, b]), small([c, d])))?,
            true => self.entry(8, index).map(|&[a, b, c, d, e, f]| (large([a, b, c, d]), small([e, f])))?,
        };
        self.body.get(offset..offset + len).ok_or(Error::Json)
    }

    #[inline(always)]
    pub fn value(&self, index: usize) -> Result<Node<'a>, Error> {
        let (kind, slot, offset): (_, &[u8], _) = match self.is_large {
            false => {
                self.entry::<3>(self.values_at, index).map(|[kind, slot @ ..]| (*kind, &slot[..], small(*slot)))?
            }
            true => self.entry::<5>(self.values_at, index).map(|[kind, slot @ ..]| (*kind, &slot[..], large(*slot)))?,
        };
        let body = if is_inline(kind, slot.len()) { Some(slot) } else { self.body.get(offset..) };
        Ok(Node { kind, body: body.ok_or(Error::Json)? })
    }
}

#[inline]
fn small(number: [u8; 2]) -> usize {
    u16::from_le_bytes(number).into()
}

#[inline]
fn large(number: [u8; 4]) -> usize {
    u32::from_le_bytes(number) as usize
}
