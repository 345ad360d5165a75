//! What a reader hands out, and its acknowledgement.

use std::fmt;
use std::sync::Arc;

use super::shared::{Contents, Shared};
use crate::change::{Change, Checkpoint, Cursor, Entry, Error};

/// Whole transactions in commit order, which can go to any thread and outlive their reader.
///
/// It is empty after a timeout, and where only the checkpoint has moved. An empty one needs no acknowledgement.
#[derive(Debug, Default)]
pub struct Batch {
    entries: Vec<Entry>,
    checkpoint: Option<Arc<Checkpoint>>,
    receipt: Receipt,
}

impl Batch {
    pub(super) fn new(Contents { entries, checkpoint, number }: Contents, shared: Arc<Shared>) -> Self {
        Self { entries, checkpoint, receipt: Receipt(number.map(|number| (shared, number))) }
    }

    /// Lends its changes, without copying their values. Iterate over `&batch` for owned ones.
    pub fn changes(&self) -> BatchChanges<'_> {
        BatchChanges { entries: &self.entries, is_started: false, cursor: Cursor::default() }
    }

    /// Its events, whose rows have not been decoded. They say where each transaction opens and closes.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether its last transaction goes on in a later batch, because it is [too large](super::Builder::split_above).
    pub fn is_partial(&self) -> bool {
        self.entries.last().is_some_and(|last| !last.closes)
    }

    /// Where to resume once this batch and all before it are dealt with. Files have none, nor has a partial batch.
    pub fn checkpoint(&self) -> Option<&Arc<Checkpoint>> {
        self.checkpoint.as_ref()
    }

    /// Whether its checkpoint [must be stored](Checkpoint::must_store) before any later batch is dealt with.
    ///
    /// A reader that has a store gives no more until this batch and all before it are acknowledged. So if you save up
    /// batches before you acknowledge them, finish with them now.
    pub fn is_barrier(&self) -> bool {
        self.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.must_store)
    }

    /// Says that it has been dealt with, in any order and from any thread. It does not block.
    ///
    /// A restart passes over a batch once it and all before it are acknowledged and stored. After one is dropped
    /// without this, the checkpoint stays before it, and the next [barrier](Self::is_barrier) is an error.
    pub fn ack(&self) {
        self.receipt.ack();
    }

    /// Frees the rows, and keeps the means to acknowledge them.
    pub fn into_receipt(self) -> Receipt {
        self.receipt
    }
}

/// The means to acknowledge a [`Batch`].
#[derive(Default)]
pub struct Receipt(Option<(Arc<Shared>, u64)>);

impl Receipt {
    /// As [`Batch::ack`].
    pub fn ack(&self) {
        if let Some((shared, number)) = &self.0 {
            shared.edit(|state| state.acks.ack(*number));
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some((shared, number)) = &self.0 {
            shared.edit(|state| state.acks.release(*number));
        }
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Receipt").field(&self.0.as_ref().map(|(_, number)| number)).finish()
    }
}

/// Lends one [`Change`] of a [`Batch`] after another. It ends at its first error.
#[derive(Debug)]
pub struct BatchChanges<'a> {
    /// The entry that the cursor is in, or starts next, and those after it.
    entries: &'a [Entry],
    is_started: bool,
    cursor: Cursor,
}

impl BatchChanges<'_> {
    /// The next change, which borrows from this until it is dropped.
    #[allow(clippy::should_implement_trait, reason = "an Iterator cannot lend")]
    #[inline]
    pub fn next(&mut self) -> Result<Option<Change<'_>>, Error> {
        let mut entries = std::mem::take(&mut self.entries);
        while let [entry, rest @ ..] = entries {
            if !self.is_started {
                self.cursor.start(entry)?;
            }
            self.is_started = self.cursor.advance(entry)?;
            if self.is_started {
                let change = self.cursor.decode(entry)?;
                self.entries = entries;
                return Ok(Some(change));
            }
            entries = rest;
        }
        Ok(None)
    }
}
