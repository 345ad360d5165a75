//! The nom parsers that events share. A body is framed before it is parsed, so all are `complete` parsers: running
//! out of bytes is an error, never a request for more.

use nom::bytes::complete::take_until;
use nom::combinator::{cut, verify};
use nom::error::{ErrorKind, FromExternalError, ParseError};
use nom::sequence::terminated;
use nom::{IResult, Parser, ToUsize};

use super::Error;
use crate::value::word;

pub type Parsed<'a, T> = IResult<&'a [u8], T, Failure>;

/// A parser of one part of an event.
pub trait Part<'a, T>: Parser<&'a [u8], Output = T, Error = Failure> {}

impl<'a, T, P: Parser<&'a [u8], Output = T, Error = Failure>> Part<'a, T> for P {}

/// Carries nom's traits for an [`Error`], to keep them out of the public API. `?` turns it back into one.
pub struct Failure(pub Error);

const SHORT: nom::Err<Failure> = nom::Err::Error(Failure(Error::Short));

/// nom's own errors stand for a want of bytes. A parser that finds another fault names it with `map_res`.
impl<I> ParseError<I> for Failure {
    fn from_error_kind(_: I, _: ErrorKind) -> Self {
        Self(Error::Short)
    }

    fn append(_: I, _: ErrorKind, other: Self) -> Self {
        other
    }
}

impl<I> FromExternalError<I, Error> for Failure {
    fn from_external_error(_: I, _: ErrorKind, error: Error) -> Self {
        Self(error)
    }
}

#[doc(hidden)]
impl From<nom::Err<Failure>> for Error {
    fn from(error: nom::Err<Failure>) -> Self {
        match error {
            nom::Err::Error(Failure(error)) | nom::Err::Failure(Failure(error)) => error,
            nom::Err::Incomplete(_) => Self::Short,
        }
    }
}

/// Runs `parser` on the start of `input`. Newer servers append fields, so the rest is ignored.
#[inline]
pub fn read<'a, T>(input: &'a [u8], mut parser: impl Part<'a, T>) -> Result<T, Error> {
    Ok(parser.parse(input)?.1)
}

// nom's own `take` and numbers advance a slice through a call that cannot be inlined across crates, which adds half
// to the cost of a small event. These do the same in line.

#[inline]
pub fn take<'a>(len: impl ToUsize) -> impl Fn(&'a [u8]) -> Parsed<'a, &'a [u8]> {
    move |input| input.split_at_checked(len.to_usize()).map(|(bytes, rest)| (rest, bytes)).ok_or(SHORT)
}

#[inline]
pub fn array<const N: usize>(input: &[u8]) -> Parsed<'_, [u8; N]> {
    input.split_first_chunk().map(|(bytes, rest)| (rest, *bytes)).ok_or(SHORT)
}

macro_rules! numbers {
    ($($name:ident: $number:ty),+) => {$(
        #[inline]
        pub fn $name(input: &[u8]) -> Parsed<'_, $number> {
            array(input).map(|(rest, bytes)| (rest, <$number>::from_le_bytes(bytes)))
        }
    )+};
}
numbers!(le_u8: u8, le_u16: u16, le_u32: u32, le_u64: u64);

/// A little-endian number of any other width, up to 8 bytes.
#[inline]
pub fn le_uint<const N: usize>(input: &[u8]) -> Parsed<'_, u64> {
    array::<N>(input).map(|(rest, _)| (rest, word::little_endian(input, N)))
}

/// A length-encoded integer, which the client protocol has too.
#[inline]
pub fn length_encoded<'a, E: ParseError<&'a [u8]>>(mut input: &'a [u8]) -> IResult<&'a [u8], u64, E> {
    let number = word::length_encoded(&mut input);
    number.map(|number| (input, number)).ok_or_else(|| nom::Err::Error(E::from_error_kind(input, ErrorKind::Eof)))
}

/// Bytes after a length-encoded length.
#[inline]
pub fn length_encoded_bytes<'a, E: ParseError<&'a [u8]>>(input: &'a [u8]) -> IResult<&'a [u8], &'a [u8], E> {
    let (input, len) = length_encoded(input)?;
    let split = len.try_into().ok().and_then(|len| input.split_at_checked(len));
    split.map(|(bytes, rest)| (rest, bytes)).ok_or_else(|| nom::Err::Error(E::from_error_kind(input, ErrorKind::Eof)))
}

/// A tag and its value, in a list that ends at the tag zero. Only a missing tag or that zero is a recoverable error.
pub fn tagged_field(input: &[u8]) -> Parsed<'_, (u64, &[u8])> {
    (verify(length_encoded, |&tag| tag != 0), cut(length_encoded_bytes)).parse(input)
}

/// Bytes after their length. nom's own `length_data` is a streaming parser.
pub fn counted<'a, N: ToUsize>(length: impl Part<'a, N>) -> impl Part<'a, &'a [u8]> {
    length.flat_map(take)
}

/// Bytes up to a zero byte, which is passed.
pub fn c_string(input: &[u8]) -> Parsed<'_, &[u8]> {
    terminated(take_until(&[0][..]), le_u8).parse(input)
}

/// An unsigned integer of MySQL 8.3's serialization library. The first byte's trailing one bits count the bytes that
/// follow; the bits after them and a zero are the value.
pub fn varint(input: &[u8]) -> Parsed<'_, u64> {
    let len = input.first().map_or(1, |first| first.trailing_ones() as usize + 1);
    let (rest, bytes) = take(len)(input)?;
    let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
    Ok((rest, (bits >> len.min(8)) as u64))
}

/// Whether bit `index` is set, counting from each byte's lowest. Bits past the end are clear.
#[inline]
pub fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
}

/// Servers keep names in UTF-8.
pub fn name(bytes: &[u8]) -> Result<&str, Error> {
    str::from_utf8(bytes).map_err(|_| Error::Malformed("name"))
}
