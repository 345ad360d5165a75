//! Cutting a log into events, and verifying them.

use byteorder::{ByteOrder, LittleEndian};
use nom::Parser;
use nom::bytes::complete::take_till;

use super::checksum::is_intact;
use super::parse::{le_u8, le_u16, le_u32, name, take};
use super::{Error, EventType, ServerVersion};

/// The first bytes of every binlog and relay log.
pub const MAGIC: [u8; 4] = *b"\xFEbin";
const ENCRYPTED_MAGIC: [u8; 4] = *b"\xFDbin";
const ENGINE_LOG_MAGIC: [u8; 4] = *b"\xFE\xFE\x0D\x01";
const CHECKSUM_LEN: usize = 4;
const FLAGS_AT: usize = 17;

/// Checks that `start`, the first bytes of a file, opens a readable binlog.
pub fn check_magic(start: &[u8]) -> Result<(), Error> {
    match start.first_chunk() {
        Some(&MAGIC) => Ok(()),
        Some(&ENCRYPTED_MAGIC) => Err(Error::Encrypted),
        Some(&ENGINE_LOG_MAGIC) => Err(Error::EngineLog),
        None if MAGIC.starts_with(start) => Err(Error::Cut),
        _ => Err(Error::NotBinlog),
    }
}

/// What every event starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// When the statement began, in seconds since 1970.
    pub timestamp: u32,
    /// The event's type.
    pub kind: EventType,
    /// The server on which the event was first logged.
    pub server_id: u32,
    /// The event's whole length.
    pub len: u32,
    /// Where the writer says the next event starts. It wraps at 4 GiB, is the source's in a relay log and may be zero,
    /// so count offsets yourself.
    pub next_position: u32,
    /// The flags that this type's constants name, among others.
    pub flags: u16,
}

impl Header {
    /// The header's length.
    pub const LEN: usize = 19;
    /// On a format description: the server has not closed the file.
    pub const IN_USE: u16 = 0x01;
    /// On a statement: it may use its connection's temporary tables.
    pub const THREAD_SPECIFIC: u16 = 0x04;
    /// Made up for a replica, and not part of the log.
    pub const ARTIFICIAL: u16 = 0x20;
    /// Written by a replica into its relay log.
    pub const RELAY_LOG: u16 = 0x40;
    /// A reader that does not know the type may pass over it.
    pub const IGNORABLE: u16 = 0x80;

    /// Reads the header at the start of `input`, if all of it is there.
    #[inline]
    pub fn peek(input: &[u8]) -> Option<Self> {
        let bytes: &[u8; Self::LEN] = input.first_chunk()?;
        Some(Self {
            timestamp: LittleEndian::read_u32(bytes),
            kind: EventType(bytes[4]),
            server_id: LittleEndian::read_u32(&bytes[5..]),
            len: LittleEndian::read_u32(&bytes[9..]),
            next_position: LittleEndian::read_u32(&bytes[13..]),
            flags: LittleEndian::read_u16(&bytes[FLAGS_AT..]),
        })
    }

    /// Whether `flag` is set.
    #[inline]
    pub fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }
}

/// How the events after a format description are laid out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LogFormat {
    /// The server that wrote them.
    pub server: ServerVersion,
    /// Whether each ends in a CRC32.
    pub checksums: bool,
    /// Whether table ids take four bytes, as in early 5.1, rather than six.
    pub short_table_ids: bool,
}

/// The event that opens a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FormatDescription<'a> {
    /// The server's version string.
    pub server_version: &'a str,
    /// When the server started, if this is its first log since; otherwise zero.
    pub started: u32,
    /// The layout of the events that follow.
    pub format: LogFormat,
}

impl<'a> FormatDescription<'a> {
    /// Reads and verifies a whole event, which describes its own checksum.
    pub(super) fn parse(event: &'a [u8]) -> Result<Self, Error> {
        let server_version = take(50usize).and_then(take_till(|byte| byte == 0)).map_res(name);
        let (post_header_lens, (binlog_version, server_version, started, header_len)) =
            (le_u16, server_version, le_u32, le_u8).parse(&event[Header::LEN..])?;
        let post_header_len = |kind: EventType| post_header_lens.get(usize::from(kind.0) - 1).map(|&len| len.into());
        let server = ServerVersion::parse(server_version);
        // The event lists its own length without the algorithm and the checksum, which 5.6 and MariaDB 5.3 added.
        let listed_len = post_header_len(EventType::FORMAT_DESCRIPTION).ok_or(Error::Short)?;
        let knows_checksums = server.is_mysql_since(50601) || server.is_mariadb_since(50300);
        let checksums = match event[Header::LEN..].get(listed_len..) {
            Some([]) if !knows_checksums => false,
            Some(&[algorithm @ (0 | 1 | 255), a, b, c, d]) => {
                // Closing the file clears the in-use flag in place, so the checksum is computed without it.
                let mut covered = event[..event.len() - CHECKSUM_LEN].to_vec();
                covered[FLAGS_AT] &= !(Header::IN_USE as u8);
                let matches = |covered: &[u8]| crc32fast::hash(covered) == u32::from_le_bytes([a, b, c, d]);
                // With checksums off, servers alter this event without updating the sum. Still, damage must not
                // be what turned them off.
                covered[Header::LEN + listed_len] = 1;
                if matches(&covered) != (algorithm == 1) {
                    return Err(Error::Checksum);
                }
                algorithm == 1
            }
            _ => return Err(Error::Malformed("format description")),
        };
        if binlog_version != 4 || usize::from(header_len) != Header::LEN {
            return Err(Error::Malformed("format description"));
        }
        let short_table_ids = post_header_len(EventType::TABLE_MAP) == Some(6usize);
        Ok(Self { server_version, started, format: LogFormat { server, checksums, short_table_ids } })
    }
}

/// An event that has been framed but not parsed.
#[derive(Clone, Copy, Debug)]
pub struct RawEvent<'a> {
    /// The header.
    pub header: Header,
    /// The whole event, with its header and any checksum.
    pub bytes: &'a [u8],
    /// The layout it was written in.
    pub format: LogFormat,
}

impl<'a> RawEvent<'a> {
    /// Frames the event at the start of `input`, without verifying it. `None` if its length does not fit.
    #[inline]
    pub fn frame(input: &'a [u8], format: LogFormat) -> Option<Self> {
        let header = Header::peek(input)?;
        let least = Header::LEN + if format.checksums { CHECKSUM_LEN } else { 0 };
        Some(Self { header, bytes: input.get(..header.len as usize).filter(|bytes| bytes.len() >= least)?, format })
    }

    /// Whether it has no bearing on how the log is read.
    #[inline]
    pub(crate) fn is_ordinary(&self) -> bool {
        !matches!(self.header.kind, EventType::FORMAT_DESCRIPTION | EventType::START_ENCRYPTION)
    }

    #[inline]
    fn matches_checksum(&self) -> bool {
        !self.format.checksums || is_intact(self.bytes)
    }

    /// Frames and verifies the event at the start of `input`. `format` is `None` at the start of a log. A format
    /// description comes back with the new format.
    #[inline(always)]
    pub fn read(input: &'a [u8], format: Option<LogFormat>) -> Result<Self, Error> {
        let Some(event) = Self::frame(input, format.unwrap_or_default()) else {
            let is_cut = Header::peek(input).is_none_or(|header| header.len as usize > input.len());
            return Err(if is_cut { Error::Cut } else { Error::Length });
        };
        match (event.header.kind, format) {
            (_, Some(_)) if event.is_ordinary() && event.matches_checksum() => Ok(event),
            (EventType::FORMAT_DESCRIPTION, _) => {
                Ok(Self { format: FormatDescription::parse(event.bytes)?.format, ..event })
            }
            // Relay logs of 4.0 start with a rotation.
            (EventType::START_V3 | EventType::ROTATE, None) => Err(Error::TooOld),
            (_, None) => Err(Error::Malformed("format description")),
            _ if !event.matches_checksum() => Err(Error::Checksum),
            _ if event.header.has(Header::IGNORABLE) => Ok(event),
            _ => Err(Error::Encrypted),
        }
    }

    /// The bytes between the header and the checksum.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        let end = self.bytes.len().saturating_sub(if self.format.checksums { CHECKSUM_LEN } else { 0 });
        self.bytes.get(Header::LEN..end).unwrap_or_default()
    }
}

/// The verified events of a log in memory, each with its offset. It ends at the first error.
#[derive(Clone, Debug)]
pub struct Events<'a> {
    rest: &'a [u8],
    offset: u64,
    format: Option<LogFormat>,
}

impl<'a> Events<'a> {
    /// Reads a whole file.
    pub fn new(log: &'a [u8]) -> Result<Self, Error> {
        check_magic(log)?;
        Ok(Self { rest: &log[MAGIC.len()..], offset: MAGIC.len() as u64, format: None })
    }

    /// Where the next event starts, or where the error was.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}

impl<'a> Iterator for Events<'a> {
    type Item = Result<(u64, RawEvent<'a>), Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        let input = std::mem::take(&mut self.rest);
        Some(RawEvent::read(input, self.format).map(|event| {
            let offset = self.offset;
            self.rest = &input[event.bytes.len()..];
            self.offset += u64::from(event.header.len);
            self.format = Some(event.format);
            (offset, event)
        }))
    }
}
