//! MySQL's zstd transactions, and MariaDB's zlib events and columns.

use std::cell::RefCell;
use std::io::Read;

use flate2::{Decompress, FlushDecompress, Status};
use nom::combinator::iterator;
use zstd::zstd_safe::{DCtx, ResetDirective};

use super::parse::{le_u8, length_encoded, read, tagged_field, take};
use super::{Error, MAX_INFLATED_LEN};
use crate::value::word::big_endian;

/// A whole transaction in one event. Its events have no checksums or positions of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Payload<'a> {
    /// Whether `data` is a zstd stream, rather than the events themselves.
    pub compressed: bool,
    /// The length of the events, as stated.
    pub inflated_len: Option<u64>,
    /// The stored bytes.
    pub data: &'a [u8],
}

impl<'a> Payload<'a> {
    pub(super) fn parse(body: &'a [u8]) -> Result<Self, Error> {
        const ZSTD: u64 = 0;
        const NONE: u64 = 255;
        let (mut len, mut algorithm, mut inflated_len) = (None, None, None);
        let mut fields = iterator(body, tagged_field);
        for (tag, value) in &mut fields {
            let number = read(value, length_encoded).ok();
            match tag {
                1 => len = number,
                2 => algorithm = number,
                3 => inflated_len = number,
                _ => {}
            }
        }
        let (data, _end_mark) = length_encoded(fields.finish()?.0)?;
        match algorithm {
            Some(ZSTD | NONE) if len == Some(data.len() as u64) => {
                Ok(Self { compressed: algorithm == Some(ZSTD), inflated_len, data })
            }
            _ => Err(Error::Malformed("payload header")),
        }
    }
}

/// Opens payloads. Keep one: its context takes longer to set up than a small transaction takes to inflate.
#[derive(Default)]
pub struct Inflater(Option<DCtx<'static>>);

impl Inflater {
    /// A reader of the payload's events, which inflates only as much as is read, and ends a byte past the stated length.
    pub fn open<'a>(&'a mut self, payload: &Payload<'a>) -> Result<Box<dyn Read + 'a>, Error> {
        if !payload.compressed {
            return Ok(Box::new(payload.data));
        }
        let context = self.0.get_or_insert_with(DCtx::create);
        context.reset(ResetDirective::SessionOnly).map_err(|_| Error::Compression)?;
        let most = payload.inflated_len.map_or(u64::MAX, |len| len.saturating_add(1));
        Ok(Box::new(zstd::Decoder::with_context(payload.data, context).take(most)))
    }
}

/// Splits MariaDB's compressed form: a byte that ends in the size of the length, the length, and the stream.
pub(super) fn split_header(data: &[u8]) -> Result<(u8, u64, &[u8]), Error> {
    let (rest, header) = le_u8(data)?;
    let (stream, len) = take(header & 7)(rest)?;
    if header & 0xF0 == 0x80 { Ok((header, big_endian(len, len.len()), stream)) } else { Err(Error::Compression) }
}

/// Appends the contents of a compressed statement, rows event or column value.
pub(super) fn inflate_event(data: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
    const NO_ZLIB_WRAPPER: u8 = 8;
    let (header, len, stream) = split_header(data)?;
    if len + out.len() as u64 > MAX_INFLATED_LEN as u64 {
        return Err(Error::TooLarge);
    }
    thread_local! {
        // Setting one up takes longer than most values take to inflate.
        static STATE: RefCell<Decompress> = RefCell::new(Decompress::new(false));
    }
    STATE.with_borrow_mut(|state| {
        state.reset(header & NO_ZLIB_WRAPPER == 0);
        let start = out.len();
        loop {
            // Doubling, so that memory follows the bytes that come out and not the length that was claimed.
            let (read, written) = (state.total_in() as usize, state.total_out() as usize);
            let room = (len as usize + 1 - written).min(written.max(64 << 10));
            out.try_reserve(room).map_err(|_| Error::Memory(len as u32))?;
            out.resize(start + written + room, 0);
            let status = state.decompress(&stream[read..], &mut out[start + written..], FlushDecompress::None);
            out.truncate(start + state.total_out() as usize);
            match status {
                Ok(Status::StreamEnd) if state.total_out() == len => return Ok(()),
                Ok(Status::Ok) if (written as u64 + 1..=len).contains(&state.total_out()) => {}
                _ => return Err(Error::Compression),
            }
        }
    })
}

/// Appends the contents of a COMPRESSED column's value, which is deflated only if that made it smaller.
pub(super) fn inflate_column(stored: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
    match stored {
        [] => {}
        [0, plain @ ..] => out.extend_from_slice(plain),
        _ => inflate_event(stored, out)?,
    }
    Ok(())
}
