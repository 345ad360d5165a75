//! Which transactions are delivered, and a summary of the choice that explains an empty result.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::binlog::{Gtid, GtidSet};
use crate::change::{GtidList, Position, Unmatched};
use crate::schema::TableName;

/// Bounds on whole transactions. One belongs where it ends, so ranges that meet share no transaction and miss none.
#[derive(Clone, Debug, Default)]
pub struct Range {
    /// Leave out transactions that end at or before this.
    pub start_position: Option<Position>,
    /// Stop before the first transaction that ends after this.
    pub stop_position: Option<Position>,
    /// Start with the first transaction that commits at or after this, in seconds since 1970.
    pub start_time: Option<i64>,
    /// Stop before the first transaction that commits at or after this.
    pub stop_time: Option<i64>,
    /// Deliver only these transactions.
    pub include_gtids: Option<GtidList>,
    /// Leave out these transactions.
    pub exclude_gtids: Option<GtidList>,
}

/// Where a transaction lies against a [`Range`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    Wanted,
    Unwanted,
    PastEnd,
}

/// How the transactions read so far lay against the range and the filter. Times are commits, in seconds since 1970.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SelectionSummary {
    /// The earliest transaction.
    pub earliest: Option<u32>,
    /// The last one before the range's start.
    pub before: Option<u32>,
    /// The one that ended the range.
    pub after: Option<u32>,
    /// How many lay between the range's times and positions.
    pub within: u64,
    /// How many of those the range's GTID sets let through.
    pub chosen: u64,
    /// Whether any of them was among the GTIDs to include, whatever was then excluded.
    pub included: bool,
    /// The GTIDs of those within, if the range lists some to include.
    pub gtids: GtidSet,
    /// The first thousand tables whose rows the filter left out of those chosen.
    pub filtered: BTreeSet<TableName>,
    /// The filter's patterns that no table or column so far has matched.
    pub unmatched: Unmatched,
}

impl SelectionSummary {
    /// Places and counts the next transaction, which commits at `commit` and ends at the offset `end` of `file`.
    #[inline]
    pub(crate) fn place(
        &mut self,
        range: &Range,
        commit: u32,
        gtid: &Option<Gtid>,
        file: &Arc<str>,
        end: u64,
    ) -> Placement {
        let ends_after = |bound: &Position| Position::new(file.clone(), end).is_after(bound);
        self.earliest = Some(self.earliest.map_or(commit, |earliest| earliest.min(commit)));
        if range.stop_position.as_ref().and_then(ends_after) == Some(true)
            || range.stop_time.is_some_and(|stop| i64::from(commit) >= stop)
        {
            self.after = Some(commit);
            return Placement::PastEnd;
        }
        // Times are not in order, so the start is tested only until one transaction has passed it.
        if self.within == 0
            && (range.start_position.as_ref().and_then(ends_after) == Some(false)
                || range.start_time.is_some_and(|start| i64::from(commit) < start))
        {
            self.before = Some(commit);
            return Placement::Unwanted;
        }
        if let (Some(_), Some(gtid)) = (&range.include_gtids, gtid) {
            self.gtids.insert(gtid);
        }
        let is_in = |list: &GtidList| gtid.is_some_and(|gtid| list.contains(&gtid));
        let included = range.include_gtids.as_ref().is_none_or(is_in);
        let chosen = included && !range.exclude_gtids.as_ref().is_some_and(is_in);
        self.included |= included;
        self.within += 1;
        self.chosen += u64::from(chosen);
        if chosen { Placement::Wanted } else { Placement::Unwanted }
    }

    pub(crate) fn note_filtered(&mut self, database: &str, table: &str) {
        self.unmatched.see(&[database, table]);
        if self.filtered.len() < 1000 {
            self.filtered.insert(TableName::new(database, table));
        }
    }
}
