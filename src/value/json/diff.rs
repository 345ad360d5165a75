//! Partial updates: a list of edits, each an operation, a path and, unless it removes, a binary value (WL#2955).

use std::borrow::Cow;

use nom::branch::alt;
use nom::bytes::complete::{tag, take_till1};
use nom::character::complete::usize as number;
use nom::combinator::opt;
use nom::multi::many0_count;
use nom::sequence::{delimited, preceded};
use nom::{IResult, Parser};

use super::MAX_DEPTH;
use super::binary::{Content, LARGE_ARRAY, LARGE_OBJECT, Node, is_inline};
use crate::value::Error;
use crate::value::word::length_encoded;

/// What a [`JsonEdit`](super::JsonEdit) does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonAction {
    /// Replaces the value that is there.
    Replace,
    /// Adds a member, or an element before the one that is there. Past the end of an array, it appends.
    Insert,
    /// Removes a member or an element.
    Remove,
}

impl JsonAction {
    /// `replace`, `insert` or `remove`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Replace => "replace",
            Self::Insert => "insert",
            Self::Remove => "remove",
        }
    }
}

/// A document opened only along the paths that were edited.
pub enum EditedTree<'a> {
    Stored(Node<'a>),
    Array(Vec<EditedTree<'a>>),
    /// In the server's order: by length, then by bytes.
    Object(Vec<(Cow<'a, [u8]>, EditedTree<'a>)>),
}

enum PathStep<'a> {
    Member(Cow<'a, [u8]>),
    Index(usize),
    FromEnd(usize),
}

pub fn apply<'a>(old: Node<'a>, mut edits: &'a [u8]) -> Result<EditedTree<'a>, Error> {
    // An entry takes three bytes or more. Only overlapping offsets can open more entries than this.
    let (mut tree, mut budget) = (EditedTree::Stored(old), (old.stored()?.1.len() + edits.len()) / 3);
    while !edits.is_empty() {
        let (action, path, value) = take_edit(&mut edits).ok_or(Error::JsonDiff)?;
        let value = value.map(|value| EditedTree::Stored(Node::root(value)));
        tree.edit(action, path, value, &mut budget).ok_or(Error::JsonDiff)?;
    }
    Ok(tree)
}

/// An action, its path and its value.
type Edit<'a> = (JsonAction, &'a [u8], Option<&'a [u8]>);

#[inline(always)]
pub fn take_edit<'a>(edits: &mut &'a [u8]) -> Option<Edit<'a>> {
    let code = *edits.split_off_first()?;
    let mut length_prefixed = || {
        let len = length_encoded(edits)?;
        edits.split_off(..usize::try_from(len).ok()?)
    };
    let action = *[JsonAction::Replace, JsonAction::Insert, JsonAction::Remove].get(usize::from(code))?;
    Some((action, length_prefixed()?, if action == JsonAction::Remove { None } else { Some(length_prefixed()?) }))
}

pub fn is_path(path: &[u8]) -> bool {
    matches!(preceded(tag("$"), many0_count(path_step)).parse(path), Ok(([], _)))
}

/// Stores a count, a size or an offset.
fn store_u32(out: &mut [u8], at: usize, number: usize) -> Result<(), Error> {
    out[at..at + 4].copy_from_slice(&u32::try_from(number).map_err(|_| Error::Json)?.to_le_bytes());
    Ok(())
}

impl<'a> EditedTree<'a> {
    /// Appends the stored form's body, and returns its type. Only overlapping offsets can take `out` past `limit`.
    pub fn store(&self, out: &mut Vec<u8>, limit: usize) -> Result<u8, Error> {
        let (members, items) = match self {
            Self::Stored(node) => {
                let (kind, body) = node.stored()?;
                out.extend_from_slice(body);
                return if out.len() > limit { Err(Error::Json) } else { Ok(kind) };
            }
            Self::Array(items) => (&[][..], &items[..]),
            Self::Object(members) => (&members[..], &[][..]),
        };
        let (start, count) = (out.len(), members.len() + items.len());
        let (keys_at, values_at) = (start + 8, start + 8 + 6 * members.len());
        out.resize(values_at + 5 * count, 0);
        for ((key, _), entry) in members.iter().zip((keys_at..).step_by(6)) {
            let (offset, len) = (out.len() - start, u16::try_from(key.len()).map_err(|_| Error::Json)?);
            if out.len() > limit {
                return Err(Error::Json);
            }
            store_u32(out, entry, offset)?;
            out[entry + 4..entry + 6].copy_from_slice(&len.to_le_bytes());
            out.extend_from_slice(key);
        }
        for (value, entry) in members.iter().map(|(_, value)| value).chain(items).zip((values_at..).step_by(5)) {
            let at = out.len();
            let kind = value.store(out, limit)?;
            out[entry] = kind;
            if is_inline(kind, 4) {
                out.copy_within(at.., entry + 1);
                out.truncate(at);
            } else {
                store_u32(out, entry + 1, at - start)?;
            }
        }
        let size = out.len() - start;
        store_u32(out, start, count)?;
        store_u32(out, start + 4, size)?;
        Ok(if let Self::Object(_) = self { LARGE_OBJECT } else { LARGE_ARRAY })
    }

    fn edit(&mut self, action: JsonAction, path: &'a [u8], value: Option<Self>, budget: &mut usize) -> Option<()> {
        let (mut target, mut path) = (self, path.strip_prefix(b"$")?);
        for _ in 0..=MAX_DEPTH {
            if path.is_empty() {
                *target = value.filter(|_| action == JsonAction::Replace)?;
                return Some(());
            }
            let (rest, step) = path_step(path).ok()?;
            target.open(budget)?;
            if rest.is_empty() && action != JsonAction::Replace {
                return target.insert_or_remove(step, value);
            }
            (target, path) = (target.child(&step)?, rest);
        }
        None
    }

    fn insert_or_remove(&mut self, step: PathStep<'a>, value: Option<Self>) -> Option<()> {
        let place = self.find(&step)?;
        match (self, step, place, value) {
            (Self::Array(items), _, Ok(at) | Err(at), Some(value)) => items.insert(at, value),
            (Self::Array(items), _, Ok(at), None) => drop(items.remove(at)),
            (Self::Object(members), _, Ok(at), Some(value)) => members[at].1 = value,
            (Self::Object(members), PathStep::Member(key), Err(at), Some(value)) => members.insert(at, (key, value)),
            (Self::Object(members), _, Ok(at), None) => drop(members.remove(at)),
            _ => return None,
        }
        Some(())
    }

    fn child(&mut self, step: &PathStep<'_>) -> Option<&mut Self> {
        let place = self.find(step);
        match self {
            Self::Array(items) => Some(&mut items[place?.ok()?]),
            // The server reads `[0]` of anything but an array as the thing itself.
            _ if matches!(step, PathStep::Index(0) | PathStep::FromEnd(0)) => Some(self),
            Self::Object(members) => Some(&mut members[place?.ok()?].1),
            Self::Stored(_) => None,
        }
    }

    /// Where `step` is in this container, or where it would go.
    fn find(&self, step: &PathStep<'_>) -> Option<Result<usize, usize>> {
        Some(match (self, step) {
            (Self::Object(members), PathStep::Member(key)) => {
                members.binary_search_by(|(other, _)| (other.len(), other).cmp(&(key.len(), key)))
            }
            (Self::Array(items), &PathStep::Index(index)) => (index < items.len()).then_some(index).ok_or(items.len()),
            (Self::Array(items), &PathStep::FromEnd(back)) => items.len().checked_sub(back.saturating_add(1)).ok_or(0),
            _ => return None,
        })
    }

    /// Lists the entries of a stored container, and takes their number from `budget`.
    fn open(&mut self, budget: &mut usize) -> Option<()> {
        if let Self::Stored(node) = self
            && let Content::Container(container) = node.read().ok()?
        {
            *budget = budget.checked_sub(container.len)?;
            let value = |index| container.value(index).map(Self::Stored);
            let member = |index| Ok((container.key(index)?.into(), value(index)?));
            *self = match container.is_object {
                true => Self::Object(collect_entries(container.len, member)?),
                false => Self::Array(collect_entries(container.len, value)?),
            };
        }
        Some(())
    }
}

/// Unlike `collect`, it allocates once, with room for an insertion.
fn collect_entries<T>(len: usize, entry: impl Fn(usize) -> Result<T, Error>) -> Option<Vec<T>> {
    let mut entries = Vec::with_capacity(len + 1);
    for index in 0..len {
        entries.push(entry(index).ok()?);
    }
    Some(entries)
}

/// One step of a path as the server prints it: `$.name."odd key"[2][last-1]`.
fn path_step(input: &[u8]) -> IResult<&[u8], PathStep<'_>, ()> {
    let bare_key = take_till1(|byte| byte == b'.' || byte == b'[').map(Cow::Borrowed);
    let member = preceded(tag("."), alt((quoted_key, bare_key))).map(PathStep::Member);
    let from_end =
        preceded(tag("last"), opt(preceded(tag("-"), number))).map(|back| PathStep::FromEnd(back.unwrap_or(0)));
    let index = delimited(tag("["), alt((number.map(PathStep::Index), from_end)), tag("]"));
    alt((member, index)).parse(input)
}

fn quoted_key(input: &[u8]) -> IResult<&[u8], Cow<'_, [u8]>, ()> {
    let (mut input, _) = tag("\"")(input)?;
    let mut key = Vec::new();
    loop {
        let (byte, rest) = match input {
            [b'"', rest @ ..] => return Ok((rest, key.into())),
            [b'\\', b'u', b'0', b'0', high @ (b'0' | b'1'), low, rest @ ..] => {
                let low = char::from(*low).to_digit(16).ok_or(nom::Err::Failure(()))?;
                ((high - b'0') << 4 | low as u8, rest)
            }
            [b'\\', escape, rest @ ..] => {
                let control = b"btnfr".iter().position(|letter| letter == escape);
                (control.map_or(*escape, |index| b"\x08\t\n\x0C\r"[index]), rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return Err(nom::Err::Failure(())),
        };
        key.push(byte);
        input = rest;
    }
}
