//! Global transaction ids, for MySQL and MariaDB.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use nom::Parser;

use super::parse::{Parsed, counted, varint};
use crate::value::Uuid;

/// The tag of a MySQL 8.3 GTID: up to 32 letters, digits and underscores. The default, empty tag means untagged.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag([u8; 32]);

impl Tag {
    /// The tag with this name, folded to lower case as the server does, or `None` if no tag can have that name.
    pub fn new(name: &[u8]) -> Option<Self> {
        let mut tag = Self::default();
        tag.0.get_mut(..name.len())?.copy_from_slice(name);
        tag.0.make_ascii_lowercase();
        let is_word = name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        (is_word && !tag.0[0].is_ascii_digit()).then_some(tag)
    }

    pub(super) fn parse(input: &[u8]) -> Parsed<'_, Self> {
        counted(varint.map_opt(|len| usize::try_from(len).ok())).map_opt(Self::new).parse(input)
    }

    /// Whether this stands for no tag.
    pub fn is_empty(&self) -> bool {
        self.0[0] == 0
    }

    /// The tag's name.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0')
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// The id of one transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gtid {
    /// `UUID[:TAG]:NUMBER`.
    MySql {
        /// The UUID of the server that first committed it.
        source: [u8; 16],
        /// Its tag, which is usually empty.
        tag: Tag,
        /// Counts from 1 for each source and tag.
        number: u64,
    },
    /// `DOMAIN-SERVER-SEQUENCE`.
    MariaDb {
        /// The replication domain.
        domain: u32,
        /// The server that first committed it.
        server_id: u32,
        /// Counts from 1 in each domain.
        sequence: u64,
    },
}

/// Text that is not a GTID or a set of them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{part:?} is not {expected}")]
pub struct ParseGtidError {
    part: String,
    expected: &'static str,
}

pub(super) fn invalid(part: &str, expected: &'static str) -> ParseGtidError {
    ParseGtidError { part: part.chars().take(100).collect(), expected }
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MySql { source, tag, number } if tag.is_empty() => write!(f, "{}:{number}", Uuid(*source)),
            Self::MySql { source, tag, number } => write!(f, "{}:{tag}:{number}", Uuid(*source)),
            Self::MariaDb { domain, server_id, sequence } => write!(f, "{domain}-{server_id}-{sequence}"),
        }
    }
}

impl FromStr for Gtid {
    type Err = ParseGtidError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || match text.split(':').map(str::trim).collect::<Vec<_>>()[..] {
            [source, number] => mysql_gtid(source, "", number),
            [source, tag, number] if !tag.is_empty() => mysql_gtid(source, tag, number),
            [gtid] => mariadb_gtid(gtid),
            _ => None,
        };
        parse().ok_or_else(|| invalid(text, "a GTID: write UUID:NUMBER, or DOMAIN-SERVER-SEQUENCE for MariaDB"))
    }
}

fn mysql_gtid(source: &str, tag: &str, number: &str) -> Option<Gtid> {
    Some(Gtid::MySql { source: parse_uuid(source)?, tag: Tag::new(tag.as_bytes())?, number: parse_number(number)? })
}

pub(super) fn mariadb_gtid(text: &str) -> Option<Gtid> {
    let (domain, rest) = text.split_once('-')?;
    let (server_id, sequence) = rest.split_once('-')?;
    let (domain, server_id, sequence) = (domain.parse().ok()?, server_id.parse().ok()?, sequence.parse().ok()?);
    Some(Gtid::MariaDb { domain, server_id, sequence })
}

/// The numbers that MySQL gives to transactions.
pub(super) const NUMBERS: Range<u64> = 1..i64::MAX as u64;

pub(super) fn parse_number(text: &str) -> Option<u64> {
    text.trim().parse().ok().filter(|number| NUMBERS.contains(number))
}

pub(super) fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let digits = text.trim().replace('-', "");
    let is_uuid = digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    u128::from_str_radix(&digits, 16).ok().filter(|_| is_uuid).map(u128::to_be_bytes)
}
