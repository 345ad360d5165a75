//! What a reader, its threads and its batches have in common.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;

use super::acks::Acks;
use crate::change::{Checkpoint, Entry};

#[derive(Default)]
pub(super) struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    /// The batch that the reader takes next.
    pub ready: Option<Contents>,
    pub acks: Acks,
    pub has_store: bool,
    /// The checkpoint that the store was last given.
    pub stored: Option<Arc<Checkpoint>>,
    pub has_source_ended: bool,
    pub has_source_failed: bool,
    /// Whether the reader has been closed, or its store has failed.
    pub is_closed: bool,
    /// A task that waits for news.
    pub waker: Option<Waker>,
}

#[derive(Debug, Default)]
pub(super) struct Contents {
    pub entries: Vec<Entry>,
    pub checkpoint: Option<Arc<Checkpoint>>,
    /// Its number among the acknowledgements. A batch with no entries needs no acknowledgement, and has none.
    pub number: Option<u64>,
}

impl State {
    /// Whether the reader has a batch to give, an error, or the end.
    pub fn has_news(&self) -> bool {
        self.ready.is_some() || self.has_source_ended || self.is_closed
    }
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the state, and wakes whoever waits on it.
    pub fn edit<T>(&self, edit: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let outcome = edit(&mut state);
        let waker = if state.has_news() { state.waker.take() } else { None };
        drop(state);
        self.changed.notify_all();
        waker.into_iter().for_each(Waker::wake);
        outcome
    }

    /// Gives the state once it passes `test`, or after `timeout`.
    pub fn wait(&self, timeout: Duration, test: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_timeout_while(self.lock(), timeout, |state| !test(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}
