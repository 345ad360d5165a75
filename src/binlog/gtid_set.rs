//! Sets of global transaction ids, for MySQL and MariaDB.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use nom::Parser;
use nom::combinator::{cond, verify};
use nom::multi::count;

use super::gtid::{NUMBERS, invalid, mariadb_gtid, parse_number, parse_uuid};
use super::parse::{Parsed, array, le_u64};
use super::{Gtid, ParseGtidError, Tag};
use crate::value::Uuid;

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
    pub fn from_binary(input: &[u8]) -> Option<Self> {
        Self::parse(input).ok().map(|(_, set)| set.normalized())
    }

    fn parse(input: &[u8]) -> Parsed<'_, Self> {
        let (mut input, header) = le_u64(input)?;
        let tagged = header & (0xff << 56 | 0xff) == TAGGED_ENCODING;
        let is_sound = |&(start, end): &(u64, u64)| NUMBERS.start <= start && start < end && end <= NUMBERS.end;
        let interval = || verify((le_u64, le_u64), is_sound).map(|(start, end)| start..end);
        let intervals = || le_u64.flat_map(|number| count(interval(), number.try_into().unwrap_or(usize::MAX)));
        let mut set = Self::default();
        for _ in 0..if tagged { (header ^ TAGGED_ENCODING) >> 8 } else { header } {
            let (rest, (source, tag, intervals)) = (array, cond(tagged, Tag::parse), intervals()).parse(input)?;
            set.sources.entry((source, tag.unwrap_or_default())).or_default().extend(intervals);
            input = rest;
        }
        Ok((input, set))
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
                write!(f, "{}{}", std::mem::replace(&mut separator, ","), Uuid(*source))?;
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
