//! Global transaction ids and sets of them, for MySQL and MariaDB.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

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

fn invalid(part: &str, expected: &'static str) -> ParseGtidError {
    ParseGtidError { part: part.chars().take(100).collect(), expected }
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MySql { source, tag, number } if tag.is_empty() => write!(f, "{}:{number}", Uuid(source)),
            Self::MySql { source, tag, number } => write!(f, "{}:{tag}:{number}", Uuid(source)),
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

fn mariadb_gtid(text: &str) -> Option<Gtid> {
    let (domain, rest) = text.split_once('-')?;
    let (server_id, sequence) = rest.split_once('-')?;
    let (domain, server_id, sequence) = (domain.parse().ok()?, server_id.parse().ok()?, sequence.parse().ok()?);
    Some(Gtid::MariaDb { domain, server_id, sequence })
}

fn parse_number(text: &str) -> Option<u64> {
    text.trim().parse().ok().filter(|number| (1..i64::MAX as u64).contains(number))
}

fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let digits = text.trim().replace('-', "");
    let is_uuid = digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    u128::from_str_radix(&digits, 16).ok().filter(|_| is_uuid).map(u128::to_be_bytes)
}

struct Uuid<'a>(&'a [u8; 16]);

impl fmt::Display for Uuid<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [b'-'; 36];
        for (byte, at) in self.0.iter().zip([0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34]) {
            text[at] = b"0123456789abcdef"[usize::from(byte >> 4)];
            text[at + 1] = b"0123456789abcdef"[usize::from(byte & 15)];
        }
        f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}

/// A set of transactions: exact intervals for MySQL, and for MariaDB the last GTID of each domain.
///
/// It reads and prints as the servers' `gtid_executed` and `gtid_binlog_pos` do, without their line breaks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GtidSet {
    /// No list is empty. Each is in order, with a gap between any two intervals.
    sources: BTreeMap<([u8; 16], Tag), Vec<Range<u64>>>,
    domains: BTreeMap<u32, DomainPosition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct DomainPosition {
    server_id: u32,
    sequence: u64,
}

/// Marks, in the first and last byte of its count, a binary set whose sources have tags.
const TAGGED_ENCODING: u64 = 1 << 56 | 1;

impl GtidSet {
    /// Whether it holds no transaction.
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.domains.is_empty()
    }

    /// Whether it holds any MySQL GTID.
    pub fn has_mysql(&self) -> bool {
        !self.sources.is_empty()
    }

    /// Whether it holds any tagged GTID.
    pub fn has_tags(&self) -> bool {
        self.sources.keys().any(|(_, tag)| !tag.is_empty())
    }

    /// Whether it holds any MariaDB GTID.
    pub fn has_mariadb(&self) -> bool {
        !self.domains.is_empty()
    }

    /// Adds a transaction. A MariaDB GTID becomes its domain's position even if its number is lower, as on the server.
    pub fn insert(&mut self, gtid: &Gtid) {
        match *gtid {
            Gtid::MySql { source, tag, number } => {
                let Some(end) = number.checked_add(1) else { return };
                let intervals = self.sources.entry((source, tag)).or_default();
                match intervals.last_mut() {
                    Some(last) if last.end == number => last.end = end,
                    _ => insert_interval(intervals, number..end),
                }
            }
            Gtid::MariaDb { domain, server_id, sequence } => {
                self.domains.insert(domain, DomainPosition { server_id, sequence });
            }
        }
    }

    /// Whether it holds this transaction; for MariaDB, whether that is at or before its domain's position.
    pub fn contains(&self, gtid: &Gtid) -> bool {
        match *gtid {
            Gtid::MySql { source, tag, number } => self.sources.get(&(source, tag)).is_some_and(|intervals| {
                let at = intervals.partition_point(|interval| interval.end <= number);
                intervals.get(at).is_some_and(|interval| interval.start <= number)
            }),
            Gtid::MariaDb { domain, sequence, .. } => self.reaches(domain, sequence),
        }
    }

    fn reaches(&self, domain: u32, sequence: u64) -> bool {
        self.domains.get(&domain).is_some_and(|position| position.sequence >= sequence)
    }

    fn advance(&mut self, domain: u32, position: DomainPosition) {
        if !self.reaches(domain, position.sequence) {
            self.domains.insert(domain, position);
        }
    }

    /// The transactions in either set.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        let mut union = self.clone();
        for (key, intervals) in &other.sources {
            union.sources.entry(*key).or_default().extend_from_slice(intervals);
        }
        for (&domain, &position) in &other.domains {
            union.advance(domain, position);
        }
        union.normalized()
    }

    /// The transactions that `other` lacks. For MariaDB, the positions that are ahead of those in `other`.
    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        for (key, intervals) in &mut rest.sources {
            *intervals = subtract(intervals, other.sources.get(key).map_or(&[], Vec::as_slice));
        }
        rest.domains.retain(|&domain, position| !other.reaches(domain, position.sequence));
        rest.normalized()
    }

    /// Whether `other` holds every transaction of this set.
    pub fn is_subset(&self, other: &Self) -> bool {
        self.difference(other).is_empty()
    }

    /// Reads MySQL's binary form, which is the body of a PREVIOUS_GTIDS event. Bytes after the set are left alone.
    pub fn from_binary(mut input: &[u8]) -> Option<Self> {
        let input = &mut input;
        let header = u64::from_le_bytes(take(input)?);
        let tagged = header & (0xff << 56 | 0xff) == TAGGED_ENCODING;
        let mut set = Self::default();
        for _ in 0..if tagged { (header ^ TAGGED_ENCODING) >> 8 } else { header } {
            let source = take(input)?;
            let tag_length = if tagged { usize::try_from(read_varint(input)?).ok()? } else { 0 };
            let intervals = set.sources.entry((source, Tag::new(input.split_off(..tag_length)?)?)).or_default();
            for _ in 0..u64::from_le_bytes(take(input)?) {
                let (start, end) = (u64::from_le_bytes(take(input)?), u64::from_le_bytes(take(input)?));
                intervals.push((0 < start && start < end).then_some(start..end)?);
            }
        }
        Some(set.normalized())
    }

    /// The MySQL GTIDs in binary form. Only a set with tags gets the tagged encoding, which older servers cannot read.
    pub fn to_binary(&self) -> Vec<u8> {
        let tagged = self.has_tags();
        let count = self.sources.len() as u64;
        let mut out = Vec::from(if tagged { count << 8 | TAGGED_ENCODING } else { count }.to_le_bytes());
        for ((source, tag), intervals) in &self.sources {
            out.extend(source);
            if tagged {
                // A variable-length integer below 128 is one byte: the value, then a zero bit.
                out.push((tag.as_str().len() as u8) << 1);
                out.extend(tag.as_str().bytes());
            }
            out.extend((intervals.len() as u64).to_le_bytes());
            out.extend(intervals.iter().flat_map(|interval| [interval.start, interval.end]).flat_map(u64::to_le_bytes));
        }
        out
    }

    /// Sorts and joins intervals that were added in any order.
    fn normalized(mut self) -> Self {
        self.sources.retain(|_, intervals| {
            intervals.sort_by_key(|interval| interval.start);
            intervals.dedup_by(|next, kept| {
                let touches = next.start <= kept.end;
                if touches {
                    kept.end = kept.end.max(next.end);
                }
                touches
            });
            !intervals.is_empty()
        });
        self
    }

    /// Adds one comma-separated member of a set's text, leaving the intervals to be normalized.
    fn add_member(&mut self, member: &str) -> Result<(), ParseGtidError> {
        if let Some(Gtid::MariaDb { domain, server_id, sequence }) = mariadb_gtid(member) {
            self.advance(domain, DomainPosition { server_id, sequence });
            return Ok(());
        }
        let malformed = || invalid(member, "a GTID set: write UUID:1-5:8, or DOMAIN-SERVER-SEQUENCE for MariaDB");
        let (source, parts) = member.split_once(':').ok_or_else(malformed)?;
        let source = parse_uuid(source).ok_or_else(|| invalid(source, "a server UUID, which has 32 hex digits"))?;
        let mut tag = Tag::default();
        let mut parts = parts.split(':').map(str::trim).peekable();
        while let Some(part) = parts.next() {
            if part.starts_with(|first: char| first.is_ascii_digit()) {
                let (first, last) = part.split_once('-').unwrap_or((part, part));
                let (first, last) = (parse_number(first).zip(parse_number(last)))
                    .filter(|(first, last)| first <= last)
                    .ok_or_else(|| invalid(part, "a rising interval of transaction numbers, which start at 1"))?;
                self.sources.entry((source, tag)).or_default().push(first..last + 1);
            } else if part.is_empty() || parts.peek().is_none() {
                return Err(malformed());
            } else {
                tag = Tag::new(part.as_bytes())
                    .ok_or_else(|| invalid(part, "a GTID tag, which has up to 32 letters, digits and underscores"))?;
            }
        }
        Ok(())
    }
}

fn insert_interval(intervals: &mut Vec<Range<u64>>, new: Range<u64>) {
    let from = intervals.partition_point(|interval| interval.end < new.start);
    let to = intervals.partition_point(|interval| interval.start <= new.end);
    let joined = intervals[from..to].iter().fold(new, |all, one| all.start.min(one.start)..all.end.max(one.end));
    intervals.splice(from..to, [joined]);
}

fn subtract(intervals: &[Range<u64>], holes: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut rest = Vec::new();
    for &Range { mut start, end } in intervals {
        let first = holes.partition_point(|hole| hole.end <= start);
        for hole in holes[first..].iter().take_while(|hole| hole.start < end) {
            rest.push(start..hole.start);
            start = hole.end;
        }
        rest.push(start..end);
    }
    rest.retain(|interval| !interval.is_empty());
    rest
}

impl FromStr for GtidSet {
    type Err = ParseGtidError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut set = Self::default();
        // The mysql client's batch mode prints the server's line breaks as a backslash and an n.
        let members = text.split(',').map(|member| member.trim().trim_start_matches("\\n"));
        members.filter(|member| !member.is_empty()).try_for_each(|member| set.add_member(member))?;
        Ok(set.normalized())
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        let mut previous = None;
        for ((source, tag), intervals) in &self.sources {
            if previous.replace(source) != Some(source) {
                write!(f, "{}{}", std::mem::replace(&mut separator, ","), Uuid(source))?;
            }
            if !tag.is_empty() {
                write!(f, ":{tag}")?;
            }
            for Range { start, end } in intervals {
                if end - start == 1 { write!(f, ":{start}") } else { write!(f, ":{start}-{}", end - 1) }?;
            }
        }
        for (&domain, &DomainPosition { server_id, sequence }) in &self.domains {
            write!(f, "{}{}", std::mem::replace(&mut separator, ","), Gtid::MariaDb { domain, server_id, sequence })?;
        }
        Ok(())
    }
}

fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

/// Takes an unsigned integer of MySQL 8.3's serialization library off the front of `input`.
///
/// The first byte's trailing one bits count the bytes that follow; the bits after them and a zero are the value.
/// A signed field holds its sign in the value's lowest bit, so one that is not negative is `value >> 1`.
pub(super) fn read_varint(input: &mut &[u8]) -> Option<u64> {
    let length = input.first()?.trailing_ones() as usize + 1;
    let mut bytes = [0; 16];
    bytes[..length].copy_from_slice(input.split_off(..length)?);
    Some((u128::from_le_bytes(bytes) >> length.min(8)) as u64)
}
