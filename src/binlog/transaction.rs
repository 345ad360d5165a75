//! The events that open a transaction, and the ids of XA transactions.

use std::fmt;

use nom::combinator::{cond, fail, opt};
use nom::multi::fill;
use nom::{Parser, ToUsize};

use super::gtid::NUMBERS;
use super::parse::{Parsed, Part, array, le_u8, le_u32, le_u64, le_uint, length_encoded, read, take, varint};
use super::{Error, EventType, Gtid, RawEvent, Tag};

/// The start of a MySQL transaction. A field that the server's version does not log is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GtidEvent {
    /// `None` when GTIDs are off.
    pub gtid: Option<Gtid>,
    /// The sequence number of the last transaction that this one depends on.
    pub last_committed: Option<u64>,
    /// The transaction's number within its file.
    pub sequence_number: Option<u64>,
    /// When it committed on the server that wrote this log, in microseconds since 1970.
    pub commit_micros: Option<u64>,
    /// Its length in the log, this event included.
    pub transaction_len: Option<u64>,
}

impl GtidEvent {
    #[inline(always)]
    pub(crate) fn parse(event: &RawEvent<'_>) -> Result<Self, Error> {
        const LOGICAL_CLOCK: u8 = 2;
        const HAS_ORIGINAL_TIME: u64 = 1 << 55;
        if event.header.kind == EventType::GTID_TAGGED {
            return read(event.body(), Self::parse_tagged).map_err(|_| Error::Malformed("tagged GTID"));
        }
        let (body, (_flags, source, number)) = (take(1usize), array, le_u64).parse(event.body())?;
        let gtid =
            (event.header.kind == EventType::GTID).then_some(Gtid::MySql { source, tag: Tag::default(), number });
        if gtid.is_some() && !NUMBERS.contains(&number) {
            return Err(Error::Malformed("GTID"));
        }
        // Each release appends fields, so all that follow may be missing.
        let mut parsed = Self { gtid, ..Self::default() };
        if let [LOGICAL_CLOCK, body @ ..] = body {
            let (body, clock) = (opt(le_u64), opt(le_u64)).parse(body)?;
            (parsed.last_committed, parsed.sequence_number) = clock;
            if let Ok((body, time)) = le_uint::<7>(body) {
                let (body, _original_time) = take(if time & HAS_ORIGINAL_TIME == 0 { 0usize } else { 7 })(body)?;
                parsed.commit_micros = Some(time & !HAS_ORIGINAL_TIME);
                parsed.transaction_len = length_encoded::<()>(body).ok().map(|(_, len)| len);
            }
        }
        Ok(parsed)
    }

    /// The server's serialisation library: a version, a size and the last required field, then numbered fields.
    fn parse_tagged(body: &[u8]) -> Parsed<'_, Self> {
        let (mut input, _) = (varint, varint, varint).parse(body)?;
        let (mut parsed, mut source, mut tag, mut number) = (Self::default(), [0; 16], Tag::default(), None);
        // The lowest bit of a signed field is its sign, and these are never negative.
        let mut signed = opt(varint.map(|number| number >> 1));
        let byte = |input| varint.map_opt(|byte| u8::try_from(byte).ok()).parse(input);
        while !input.is_empty() {
            match varint(input)? {
                (field, 0 | 7) => (input, _) = varint(field)?,
                (field, 1) => (input, ()) = fill(byte, &mut source).parse(field)?,
                (field, 2) => (input, number) = signed.parse(field)?,
                (field, 3) => (input, tag) = Tag::parse(field)?,
                (field, 4) => (input, parsed.last_committed) = signed.parse(field)?,
                (field, 5) => (input, parsed.sequence_number) = signed.parse(field)?,
                (field, 6) => (input, parsed.commit_micros) = opt(varint).parse(field)?,
                (field, 8) => (input, parsed.transaction_len) = opt(varint).parse(field)?,
                _ => break,
            }
        }
        let Some(number) = number.filter(|number| NUMBERS.contains(number)) else { return fail().parse(input) };
        Ok((input, Self { gtid: Some(Gtid::MySql { source, tag, number }), ..parsed }))
    }
}

/// The start of a MariaDB transaction. It stands in for BEGIN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MariaDbGtidEvent<'a> {
    /// The transaction's GTID.
    pub gtid: Gtid,
    /// Whether one statement follows, with no COMMIT.
    pub standalone: bool,
    /// The XA transaction that it prepares, commits or rolls back.
    pub xa: Option<XaId<'a>>,
    /// Whether it only announces or cancels an ALTER, under `binlog_alter_two_phase`. The ALTER counts at its commit.
    pub tentative_alter: bool,
}

impl<'a> MariaDbGtidEvent<'a> {
    #[inline(always)]
    pub(crate) fn parse(event: &RawEvent<'a>) -> Result<Self, Error> {
        const STANDALONE: u8 = 1;
        const HAS_COMMIT_ID: u8 = 2;
        const HAS_XA_ID: u8 = 64 | 128;
        const START_OR_ROLLBACK_ALTER: u8 = 2 | 8;
        let (body, (sequence, domain, flags)) = (le_u64, le_u32, le_u8).parse(event.body())?;
        let commit_id = cond(flags & HAS_COMMIT_ID != 0, le_u64);
        let xa = cond(flags & HAS_XA_ID != 0, |input| XaId::parse(input, le_u8));
        let (_commit_id, xa, extra_flags) = read(body, (commit_id, xa, opt(le_u8)))?;
        Ok(Self {
            gtid: Gtid::MariaDb { domain, server_id: event.header.server_id, sequence },
            standalone: flags & STANDALONE != 0,
            xa,
            tentative_alter: extra_flags.is_some_and(|flags| flags & START_OR_ROLLBACK_ALTER != 0),
        })
    }
}

/// The name of an XA transaction. It displays as the server spells it in a logged `XA COMMIT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct XaId<'a> {
    /// The global transaction id.
    pub global: &'a [u8],
    /// The branch qualifier.
    pub branch: &'a [u8],
    /// The format id.
    pub format: u32,
}

impl<'a> XaId<'a> {
    pub(super) fn parse<N: ToUsize>(input: &'a [u8], length: impl Part<'a, N> + Copy) -> Parsed<'a, Self> {
        let (input, (format, global_len, branch_len)) = (le_u32, length, length).parse(input)?;
        (take(global_len), take(branch_len)).map(|(global, branch)| Self { global, branch, format }).parse(input)
    }
}

impl fmt::Display for XaId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in [self.global, self.branch] {
            f.write_str("X'")?;
            part.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
            f.write_str("',")?;
        }
        write!(f, "{}", self.format)
    }
}
