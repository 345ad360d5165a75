//! Text, binary strings, ENUM and SET.

use std::borrow::Cow;
use std::fmt;

use super::{Charset, Error};

/// Text in its column's charset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Text<'a> {
    /// The stored bytes. CHAR has no trailing spaces.
    pub bytes: &'a [u8],
    /// How to read them.
    pub charset: Charset,
}

impl<'a> Text<'a> {
    /// The string that SELECT returns to a utf8mb4 client. It is borrowed unless it needs converting.
    pub fn to_str(self) -> Cow<'a, str> {
        self.charset.decode(self.bytes)
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.to_str())
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} in {:?}", self.to_str(), self.charset)
    }
}

/// A binary string. The log drops the trailing zeros of BINARY(n), and this type puts them back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binary<'a> {
    pub(super) logged: &'a [u8],
    pub(super) padding: u16,
}

impl<'a> Binary<'a> {
    /// Pads `logged` with zeros to at least `width` bytes.
    #[inline]
    pub(crate) fn new(logged: &'a [u8], width: u16) -> Self {
        Self { logged, padding: usize::from(width).saturating_sub(logged.len()) as u16 }
    }

    /// All the bytes, borrowed unless they need padding.
    pub fn to_bytes(self) -> Cow<'a, [u8]> {
        if self.padding == 0 { self.logged.into() } else { self.with_scratch(&mut Vec::new()).to_vec().into() }
    }

    /// All the bytes, if they need no padding.
    #[inline]
    pub(crate) fn unpadded(self) -> Option<&'a [u8]> {
        (self.padding == 0).then_some(self.logged)
    }

    /// All the bytes, without allocating: padding is added in `scratch`.
    #[inline]
    pub fn with_scratch<'s>(self, scratch: &'s mut Vec<u8>) -> &'s [u8]
    where
        'a: 's,
    {
        if self.padding == 0 {
            return self.logged;
        }
        scratch.clear();
        scratch.extend_from_slice(self.logged);
        scratch.resize(self.logged.len() + usize::from(self.padding), 0);
        scratch
    }
}

/// A member of an ENUM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Enum<'a> {
    /// Its place among the members, from 1. Zero is the empty string that an invalid value becomes.
    pub number: u16,
    /// Its text, if the members are known.
    pub label: Option<&'a str>,
}

impl<'a> Enum<'a> {
    #[inline]
    pub(crate) fn new(number: u16, labels: Option<&'a [String]>) -> Result<Self, Error> {
        let label = match (labels, number.checked_sub(1)) {
            (None, _) => None,
            (Some(_), None) => Some(""),
            (Some(labels), Some(index)) => Some(labels.get(usize::from(index)).ok_or(Error::Member)?.as_str()),
        };
        Ok(Self { number, label })
    }
}

/// Any number of the members of a SET.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Set<'a> {
    pub(super) bits: u64,
    pub(super) members: Option<&'a [String]>,
}

impl<'a> Set<'a> {
    #[inline]
    pub(crate) fn new(bits: u64, members: Option<&'a [String]>) -> Result<Self, Error> {
        let unnamed = members.is_some_and(|members| bits.unbounded_shr(members.len() as u32) != 0);
        if unnamed { Err(Error::Member) } else { Ok(Self { bits, members }) }
    }

    /// One bit for each member, the first in the lowest.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The chosen members in the column's order, if the members are known.
    pub fn labels(self) -> Option<impl Iterator<Item = &'a str>> {
        let members = self.members?;
        let remaining = std::iter::successors(Some(self.bits), |bits| Some(bits & bits.wrapping_sub(1)));
        Some(remaining.take_while(|&bits| bits != 0).map(|bits| members[bits.trailing_zeros() as usize].as_str()))
    }

    /// Appends the labels as SELECT prints them, or the number if they are unknown.
    pub fn write_to(&self, out: &mut Vec<u8>) {
        let Some(labels) = self.labels() else { return super::digits::push_unsigned(out, self.bits) };
        let start = out.len();
        for label in labels {
            // The server's own test, so a leading empty member gets no comma.
            if out.len() > start {
                out.push(b',');
            }
            out.extend_from_slice(label.as_bytes());
        }
    }
}

display_by_write_to!(Set<'_>);
