//! The unit of work that a source hands on.

use std::sync::Arc;

use crate::change::{Checkpoint, Entry};

/// The weight at which a batch ends with its transaction. At twice this, it ends in the middle of one.
const FULL_WEIGHT: usize = 192 << 10;
const ENTRY_WEIGHT: usize = 128;

/// Entries in commit order: a few hundred kilobytes of log. Reuse one, and it stops allocating.
#[derive(Debug, Default)]
pub struct Batch {
    entries: Vec<Entry>,
    weight: usize,
    /// Where to resume once these entries are safely delivered. A source sets it only between transactions.
    pub checkpoint: Option<Arc<Checkpoint>>,
}

impl Batch {
    /// The entries.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Empties it.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.weight = 0;
        self.checkpoint = None;
    }

    pub(crate) fn push(&mut self, entry: Entry) {
        self.push_with(entry.weight(), || entry);
    }

    /// Makes room first, so that the entry is built in its place.
    #[inline(always)]
    pub(crate) fn push_with(&mut self, weight: usize, entry: impl FnOnce() -> Entry) {
        self.weight += ENTRY_WEIGHT + weight;
        while self.entries.len() == self.entries.capacity() {
            self.entries.reserve(1);
        }
        self.entries.push(entry());
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.weight >= FULL_WEIGHT
    }

    #[inline]
    pub(crate) fn is_overfull(&self) -> bool {
        self.weight >= 2 * FULL_WEIGHT
    }

    /// Marks the last entry as the end of its transaction.
    #[inline]
    pub(crate) fn close_transaction(&mut self) {
        if let Some(last) = self.entries.last_mut() {
            last.closes = true;
        }
    }

    /// Drops the entries after the last transaction that closed.
    pub(crate) fn drop_unclosed(&mut self) {
        self.entries.truncate(self.entries.iter().rposition(|entry| entry.closes).map_or(0, |last| last + 1));
    }
}
