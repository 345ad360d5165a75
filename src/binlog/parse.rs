//! A cursor over an event's body, for nom's complete parsers. Running out of bytes is an error, never a short read.

use nom::Parser;
use nom::number::complete::{le_u8, le_u16, le_u32, le_u64};

use super::Error;
use crate::value::word::{length_encoded, little_endian};

#[derive(Clone, Copy)]
pub struct Body<'a>(pub &'a [u8]);

impl<'a> Body<'a> {
    #[inline(always)]
    fn run<T>(&mut self, mut parser: impl Parser<&'a [u8], Output = T, Error = ()>) -> Result<T, Error> {
        let (rest, value) = parser.parse_complete(self.0).map_err(|_| Error::Short)?;
        self.0 = rest;
        Ok(value)
    }

    #[inline(always)]
    pub fn u8(&mut self) -> Result<u8, Error> {
        self.run(le_u8)
    }

    #[inline(always)]
    pub fn u16(&mut self) -> Result<u16, Error> {
        self.run(le_u16)
    }

    #[inline(always)]
    pub fn u32(&mut self) -> Result<u32, Error> {
        self.run(le_u32)
    }

    #[inline(always)]
    pub fn u64(&mut self) -> Result<u64, Error> {
        self.run(le_u64)
    }

    /// A little-endian number of 1 to 8 bytes.
    #[inline(always)]
    pub fn uint(&mut self, len: usize) -> Result<u64, Error> {
        let all = self.0;
        self.take(len).map(|_| little_endian(all, len))
    }

    #[inline(always)]
    pub fn length_encoded(&mut self) -> Result<u64, Error> {
        length_encoded(&mut self.0).ok_or(Error::Short)
    }

    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], Error> {
        self.0.split_off(..len).ok_or(Error::Short)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        self.take(N)?.try_into().map_err(|_| Error::Short)
    }

    /// Bytes after a little-endian length of `prefix` bytes.
    #[inline(always)]
    pub fn counted(&mut self, prefix: usize) -> Result<&'a [u8], Error> {
        let len = self.uint(prefix)?;
        self.take(len as usize)
    }

    /// Bytes after a length-encoded length.
    pub fn length_encoded_bytes(&mut self) -> Result<&'a [u8], Error> {
        let len = self.length_encoded()?;
        self.take(len.try_into().map_err(|_| Error::Short)?)
    }

    /// Bytes up to a zero byte, which is passed.
    pub fn terminated(&mut self) -> Result<&'a [u8], Error> {
        let text = self.take(memchr::memchr(0, self.0).ok_or(Error::Short)?)?;
        self.take(1).map(|_| text)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Reads items until the bytes end.
    pub fn all<T>(mut self, mut item: impl FnMut(&mut Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        std::iter::from_fn(|| (!self.is_empty()).then(|| item(&mut self))).collect()
    }
}

/// Whether bit `index` is set, counting from each byte's lowest. Bits past the end are clear.
#[inline(always)]
pub fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
}

/// Servers keep names in UTF-8.
pub fn name(bytes: &[u8]) -> Result<&str, Error> {
    str::from_utf8(bytes).map_err(|_| Error::Malformed("name"))
}
