//! The protocol's integers and strings.

use bytes::BufMut;
use nom::Parser;
use nom::bytes::complete::{take, take_till};
use nom::combinator::opt;
use nom::sequence::terminated;

use super::ProtocolError;
pub(super) use crate::binlog::parse::{length_encoded as integer, length_encoded_bytes as string};

pub(super) type Parsed<'a, T> = nom::IResult<&'a [u8], T, ()>;

/// Runs `parser` on a packet, naming the kind of packet if it fails. Servers may append fields, so the rest is ignored.
pub(super) fn parse<'a, T>(
    kind: &'static str,
    packet: &'a [u8],
    mut parser: impl Parser<&'a [u8], Output = T, Error = ()>,
) -> Result<T, ProtocolError> {
    parser.parse(packet).map(|(_, value)| value).map_err(|_| ProtocolError::Malformed(kind))
}

/// A string that ends at a zero byte, or with the packet.
pub(super) fn c_string(input: &[u8]) -> Parsed<'_, &[u8]> {
    terminated(take_till(|byte| byte == 0), opt(take(1usize))).parse(input)
}

pub(super) fn put_string(out: &mut Vec<u8>, string: &[u8]) {
    let (marker, width): (&[u8], _) = match string.len() {
        0..=0xfa => (&[], 1),
        0xfb..=0xffff => (&[0xfc], 2),
        0x1_0000..=0xff_ffff => (&[0xfd], 3),
        _ => (&[0xfe], 8),
    };
    out.put_slice(marker);
    out.put_uint_le(string.len() as u64, width);
    out.put_slice(string);
}

pub(super) fn put_c_string(out: &mut Vec<u8>, string: &[u8]) {
    out.put_slice(string);
    out.put_u8(0);
}

/// Text from the server, which need not be UTF-8, as a terminal can safely show it.
pub(crate) fn printable(text: impl AsRef<[u8]>) -> String {
    crate::value::printable(&String::from_utf8_lossy(text.as_ref()))
}
