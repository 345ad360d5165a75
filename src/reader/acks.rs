//! Which checkpoint the acknowledged batches lead up to.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::change::Checkpoint;

#[derive(Default)]
pub(super) struct Acks {
    /// The batches that await acknowledgement, by number, each with the last checkpoint before it.
    awaited: BTreeMap<u64, Option<Arc<Checkpoint>>>,
    count: u64,
    /// The last checkpoint of all.
    pub latest: Option<Arc<Checkpoint>>,
    /// Whether a batch was dropped unacknowledged. No checkpoint can pass it, so later batches are not recorded.
    pub is_stuck: bool,
}

impl Acks {
    /// Records a batch that follows [`Self::latest`], and gives its number.
    pub fn expect(&mut self) -> u64 {
        self.count += 1;
        if !self.is_stuck {
            self.awaited.insert(self.count, self.latest.clone());
        }
        self.count
    }

    pub fn ack(&mut self, number: u64) {
        self.awaited.remove(&number);
    }

    /// Notes that the batch can no longer be acknowledged, if it has not been.
    pub fn release(&mut self, number: u64) {
        self.is_stuck |= self.awaited.contains_key(&number);
    }

    pub fn awaits_any(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// The latest checkpoint that has only acknowledged batches before it.
    pub fn acknowledged(&self) -> Option<&Arc<Checkpoint>> {
        self.awaited.values().next().unwrap_or(&self.latest).as_ref()
    }
}
