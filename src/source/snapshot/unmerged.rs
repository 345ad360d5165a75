//! Logged changes that wait to be merged into the chunks under way.

use std::sync::Arc;

use super::key::Key;
use super::merge::Edit;
use crate::schema::TableName;

/// Past this, chunks under way are read again instead.
const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Unmerged {
    changes: Vec<Change>,
    /// The number that the next change will get.
    pub count: u64,
    bytes: usize,
}

pub(super) struct Change {
    pub number: u64,
    table: Arc<TableName>,
    pub key: Key,
    /// Whether the edge had passed its key, which was thus a missing one.
    pub is_behind_edge: bool,
    pub edit: Edit,
}

impl Change {
    fn weight(&self) -> usize {
        let image_len = if let Edit::Whole(image) | Edit::Patch(image) = &self.edit { image.bytes.len() } else { 0 };
        size_of::<Self>() + self.key.iter().map(Vec::len).sum::<usize>() + image_len
    }
}

impl Unmerged {
    pub fn is_full(&self) -> bool {
        self.bytes > MOST_BYTES
    }

    pub fn push(&mut self, table: Arc<TableName>, key: Key, is_behind_edge: bool, edit: Edit) {
        let change = Change { number: self.count, table, key, is_behind_edge, edit };
        self.count += 1;
        self.bytes += change.weight();
        self.changes.push(change);
    }

    pub fn of<'a>(&'a self, table: &'a TableName) -> impl Iterator<Item = &'a Change> {
        self.changes.iter().filter(move |change| *change.table == *table)
    }

    /// Takes the `chosen` ones among [`Self::of`] that table, and forgets all changes before `still_missed`.
    pub fn take(&mut self, table: &TableName, chosen: Vec<bool>, still_missed: u64) -> Vec<Change> {
        let mut chosen = chosen.into_iter();
        let is_taken = |change: &mut Change| *change.table == *table && chosen.next() == Some(true);
        let taken = self.changes.extract_if(.., is_taken).collect();
        self.changes.retain(|change| change.number >= still_missed);
        self.bytes = self.changes.iter().map(Change::weight).sum();
        taken
    }
}
