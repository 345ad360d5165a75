//! What a decoder has passed over, which explains a result that is empty.

use std::collections::BTreeSet;

use super::Unmatched;
use crate::binlog::GtidSet;
use crate::schema::TableName;

/// How the transactions read so far lay against the range and the filter. Times are commits, in seconds since 1970.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Seen {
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

impl Seen {
    pub(super) fn note_filtered(&mut self, database: &str, table: &str) {
        self.unmatched.see(&[database, table]);
        if self.filtered.len() < 1000 {
            self.filtered.insert(TableName::new(database, table));
        }
    }
}
