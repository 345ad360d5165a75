//! The packets that end an exchange (OK, EOF and ERR), and those of a binlog dump.

use nom::bytes::complete::{tag, take};
use nom::combinator::{opt, rest};
use nom::number::complete::le_u16;
use nom::sequence::preceded;

use super::wire::{parse, printable};
use super::{Error, ProtocolError};

pub(super) const OK: u8 = 0x00;
pub(super) const EOF: u8 = 0xfe;
pub(super) const ERROR: u8 = 0xff;

/// An error that the server reported.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the server said: {message} (error {code})")]
pub struct ServerError {
    /// The error's number, such as 1045 for a refused login.
    pub code: u16,
    /// The five-character SQLSTATE, which is empty before the login.
    pub state: String,
    /// The server's own words, with control characters escaped.
    pub message: String,
}

/// Fails if `packet` is an ERR packet.
#[inline]
pub(super) fn reject_error(packet: &[u8]) -> Result<(), Error> {
    match packet {
        [ERROR, body @ ..] => Err(read_error(body)),
        _ => Ok(()),
    }
}

#[cold]
fn read_error(body: &[u8]) -> Error {
    match parse("error packet", body, (le_u16, opt(preceded(tag("#"), take(5usize))), rest)) {
        Ok((code, state, message)) => {
            ServerError { code, state: printable(state.unwrap_or_default()), message: printable(message) }.into()
        }
        Err(error) => error.into(),
    }
}

/// Whether `packet` is an EOF packet. A row can start with the same byte, but is then longer.
#[inline]
pub(super) fn is_eof(packet: &[u8]) -> bool {
    packet.first() == Some(&EOF) && packet.len() < 9
}

/// A packet that answers one of the dump commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpPacket<'a> {
    /// One binlog event, from its header to its checksum.
    Event(&'a [u8]),
    /// The server has no more to send.
    End,
}

impl<'a> DumpPacket<'a> {
    /// The first byte of a packet that holds an event.
    pub const EVENT_MARKER: u8 = OK;

    /// Reads one packet of a dump.
    #[inline]
    pub fn parse(packet: &'a [u8]) -> Result<Self, Error> {
        reject_error(packet)?;
        match packet {
            [OK, event @ ..] => Ok(Self::Event(event)),
            _ if is_eof(packet) => Ok(Self::End),
            _ => Err(ProtocolError::Malformed("binlog packet").into()),
        }
    }
}
