//! A reader's two threads. A source can block while it connects and a store while it syncs, so neither runs on the
//! caller's.

use std::mem::take;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::shared::{Contents, Shared, State};
use crate::Error;
use crate::change::{Batch, Checkpoint, Entry};
use crate::sink::Sink;
use crate::source::{self, Source};

const COMMIT_INTERVAL: Duration = Duration::from_millis(100);
/// How long a barrier waits before a warning says what for.
const BARRIER_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Thread(Option<JoinHandle<Result<(), Error>>>);

impl Thread {
    pub fn reading(shared: &Arc<Shared>, source: impl Source + 'static, split_above: usize) -> Self {
        let job = move |shared: &Shared| read(shared, source, split_above);
        Self::spawn(shared.clone(), job, |state, has_failed| {
            state.has_source_ended = true;
            state.has_source_failed = has_failed;
        })
    }

    pub fn storing(shared: &Arc<Shared>, store: Box<dyn Sink>) -> Self {
        Self::spawn(shared.clone(), |shared| keep_storing(shared, store), |state, _| state.is_closed = true)
    }

    /// Runs `job` and then `note_end`, even after a panic.
    fn spawn(
        shared: Arc<Shared>,
        job: impl FnOnce(&Shared) -> Result<(), Error> + Send + 'static,
        note_end: fn(&mut State, has_failed: bool),
    ) -> Self {
        Self(Some(thread::spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| job(&shared)));
            shared.edit(|state| note_end(state, !matches!(outcome, Ok(Ok(())))));
            outcome.unwrap_or_else(|panic| resume_unwind(panic))
        })))
    }

    /// Waits for its end, and gives its error the first time.
    pub fn join(&mut self) -> Result<(), Error> {
        match self.0.take().map(JoinHandle::join) {
            Some(Ok(outcome)) => outcome,
            Some(Err(panic)) if !thread::panicking() => resume_unwind(panic),
            _ => Ok(()),
        }
    }
}

/// Joins the source's batches until they end with a transaction and, if the source has any, at a checkpoint.
fn read(shared: &Shared, mut source: impl Source, split_above: usize) -> Result<(), Error> {
    let (mut part, mut entries, mut weight) = (Batch::default(), Vec::<Entry>::new(), 0);
    let mut has_checkpoints = false;
    while !shared.lock().is_closed {
        let outcome = source.next_batch(&mut part);
        if !matches!(outcome, Ok(true)) {
            entries.truncate(entries.iter().rposition(|entry| entry.closes).map_or(0, |last| last + 1));
            hand_over(shared, entries, None);
            return Ok(outcome.map(drop)?);
        }
        entries.extend_from_slice(part.entries());
        weight += part.entries().iter().map(|entry| size_of::<Entry>() + entry.weight()).sum::<usize>();
        has_checkpoints |= part.checkpoint.is_some();
        let is_mid_transaction = entries.last().is_some_and(|last| !last.closes);
        let is_checkpoint_due = has_checkpoints && !part.entries().is_empty();
        if part.checkpoint.is_some() || weight > split_above || !(is_mid_transaction || is_checkpoint_due) {
            weight = 0;
            hand_over(shared, take(&mut entries), part.checkpoint.clone());
            if let Some(barrier) = part.checkpoint.take().filter(|checkpoint| checkpoint.must_store) {
                await_storing(shared, &barrier)?;
            }
        }
    }
    Ok(())
}

/// Waits for the reader to have room, and leaves the batch there if the caller has any use for it.
fn hand_over(shared: &Shared, entries: Vec<Entry>, checkpoint: Option<Arc<Checkpoint>>) {
    drop(shared.wait(Duration::MAX, |state| state.ready.is_none() || state.is_closed));
    shared.edit(|State { acks, ready, has_store, .. }| {
        let number = (!entries.is_empty()).then(|| acks.expect());
        let mut is_wanted = number.is_some();
        if let Some(new) = checkpoint.as_ref().filter(|new| !is_same(&acks.latest, new)) {
            is_wanted |= !*has_store || (new.must_store && acks.awaits_any());
            acks.latest = Some(new.clone());
        }
        if is_wanted {
            *ready = Some(Contents { entries, checkpoint, number });
        }
    });
}

fn is_same(known: &Option<Arc<Checkpoint>>, checkpoint: &Arc<Checkpoint>) -> bool {
    known.as_ref().is_some_and(|known| Arc::ptr_eq(known, checkpoint))
}

/// What follows `barrier` is right only for a run that resumes from there or later, so it waits until that is stored.
fn await_storing(shared: &Shared, barrier: &Arc<Checkpoint>) -> Result<(), source::Error> {
    let may_pass = |state: &State| !state.has_store || state.is_closed || is_same(&state.stored, barrier);
    let is_decided = |state: &State| may_pass(state) || state.acks.is_stuck;
    if !is_decided(&shared.wait(BARRIER_PATIENCE, is_decided)) {
        log::warn!("the stream has reached a barrier, and waits until every batch so far is acknowledged and stored");
    }
    if may_pass(&shared.wait(Duration::MAX, is_decided)) {
        return Ok(());
    }
    let reason = "a batch was dropped without being acknowledged, and the stream cannot go on until all are";
    Err(source::Error::Usage(format!("{reason}; acknowledge each batch, or keep its receipt")))
}

/// A sink may put off storing a checkpoint until it is called again, so this repeats the call when nothing changes.
fn keep_storing(shared: &Shared, mut store: Box<dyn Sink>) -> Result<(), Error> {
    let is_urgent = |state: &State| {
        state.is_closed || state.acks.acknowledged().is_some_and(|new| new.must_store && !is_same(&state.stored, new))
    };
    loop {
        let state = shared.wait(COMMIT_INTERVAL, is_urgent);
        let acknowledged = state.acks.acknowledged().cloned();
        let (is_closed, has_source_failed) = (state.is_closed, state.has_source_failed);
        drop(state);
        if let Some(checkpoint) = acknowledged {
            store.commit(&checkpoint)?;
            shared.edit(|state| state.stored = Some(checkpoint));
        }
        if is_closed {
            return Ok(store.finish(!has_source_failed)?);
        }
    }
}
