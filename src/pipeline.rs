//! Runs a source through a format into a sink, on several threads and in order.
//!
//! Every thread does the whole job for one batch: it takes the source, reads a batch, formats it alone, and writes it.
//! So the data stays in one core's cache. A batch that is ready before its turn is left for the thread ahead to write.
//! Only a few are, so memory is bounded by the number of threads.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::Error;
use crate::change::{self, Batch, Checkpoint, Cursor, Entry, OnError, Origin, WholeRows};
use crate::format::{Format, LARGE_OUTPUT, Output, lock};
use crate::sink::Sink;
use crate::source::{self, Source};

/// Beyond this, threads only queue for the source.
const MOST_THREADS: usize = 8;

/// How to run a [`Source`] through a [`Format`] into a [`Sink`].
#[derive(Clone, Debug)]
pub struct Pipeline {
    /// The most threads to use. The default follows the number of cores.
    pub threads: usize,
    /// For rows that cannot be decoded or formatted.
    pub on_bad_event: OnError,
    /// A running count, for a status line.
    pub changes_written: Arc<AtomicU64>,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self {
            threads: thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MOST_THREADS),
            on_bad_event: OnError::Fail,
            changes_written: Arc::default(),
        }
    }
}

impl Pipeline {
    /// Runs until the source ends. After an error, the sink has had every transaction before the one that failed.
    ///
    /// The sink must take what the format fills: the same type, or a slice for a `Vec`.
    pub fn run<O: Output + Borrow<T>, T: ?Sized>(
        &self,
        source: &mut dyn Source,
        format: &mut dyn Format<O>,
        sink: &mut dyn Sink<T>,
    ) -> Result<(), Error> {
        let shared = Shared {
            reading: Mutex::new(Reading { source, taken: 0, ended: false, unfinished: None }),
            writing: Mutex::new(Writing { sink, turn: 0, ready: BTreeMap::new(), spare: Vec::new(), failure: None }),
            acknowledged: Mutex::default(),
            turn_passed: Condvar::new(),
            stopped: AtomicBool::new(false),
            settings: self,
        };
        thread::scope(|scope| {
            for mut fork in (1..self.threads).map_while(|_| format.fork()) {
                let shared = &shared;
                scope.spawn(move || Worker::new(shared, &mut *fork).run());
            }
            Worker::new(&shared, format).run();
        });
        let Writing { sink, failure, .. } = shared.writing.into_inner().unwrap_or_else(PoisonError::into_inner);
        let outcome = match failure {
            None => sink.finish(true).map_err(Error::from),
            Some(error @ Error::Sink(_)) => Err(error),
            Some(error) => {
                sink.finish(false).unwrap_or_else(|error| log::warn!("{error}"));
                Err(error)
            }
        };
        sink.acknowledged().inspect(|checkpoint| lock(&shared.reading).source.acknowledge(checkpoint));
        outcome
    }
}

struct Shared<'a, O, T: ?Sized> {
    reading: Mutex<Reading<'a>>,
    writing: Mutex<Writing<'a, O, T>>,
    /// What the sink has acknowledged, until the source is next free to hear of it.
    acknowledged: Mutex<Option<Arc<Checkpoint>>>,
    turn_passed: Condvar,
    stopped: AtomicBool,
    settings: &'a Pipeline,
}

struct Reading<'a> {
    source: &'a mut dyn Source,
    /// How many batches have been taken.
    taken: u64,
    ended: bool,
    /// The last entry taken, if its transaction goes on.
    unfinished: Option<Origin>,
}

struct Writing<'a, O, T: ?Sized> {
    sink: &'a mut dyn Sink<T>,
    /// The batch that may be written now.
    turn: u64,
    /// Later batches, by turn.
    ready: BTreeMap<u64, Formatted<O>>,
    /// Outputs that have been written, and can be filled again.
    spare: Vec<O>,
    failure: Option<Error>,
}

/// The output for a batch, or the first part of that.
struct Formatted<O> {
    output: O,
    changes: u64,
    /// Any checkpoint that the output leads up to, or the error that comes after it.
    outcome: Result<Option<Arc<Checkpoint>>, Error>,
}

impl<O: Output + Borrow<T>, T: ?Sized> Writing<'_, O, T> {
    /// Writes the batches whose turn has come.
    fn write_ready(&mut self, shared: &Shared<'_, O, T>) -> Result<(), Error> {
        while let Some(formatted) = self.ready.remove(&self.turn) {
            self.write(formatted, shared)?;
            self.turn += 1;
        }
        Ok(())
    }

    fn write(&mut self, formatted: Formatted<O>, shared: &Shared<'_, O, T>) -> Result<(), Error> {
        let Formatted { mut output, changes, outcome } = formatted;
        if !output.is_empty() {
            self.sink.write(output.borrow())?;
        }
        shared.settings.changes_written.fetch_add(changes, Ordering::Relaxed);
        // One very large row must not keep its memory for the rest of the run.
        if output.weight() <= 2 * LARGE_OUTPUT {
            output.truncate(0);
            self.spare.push(output);
        }
        if let Some(checkpoint) = outcome? {
            self.sink.commit(&checkpoint)?;
            *lock(&shared.acknowledged) = self.sink.acknowledged();
        }
        Ok(())
    }
}

impl<O, T: ?Sized> Shared<'_, O, T> {
    fn stop(&self, _holding: &MutexGuard<'_, Writing<'_, O, T>>) {
        self.stopped.store(true, Ordering::Relaxed);
        self.turn_passed.notify_all();
    }
}

struct Worker<'s, 'a, O, T: ?Sized> {
    shared: &'s Shared<'a, O, T>,
    format: &'s mut dyn Format<O>,
    cursor: Cursor,
    out: O,
    /// How much of `out` is whole transactions.
    committed: usize,
    changes: u64,
    turn: u64,
}

impl<'s, 'a, O: Output + Borrow<T>, T: ?Sized> Worker<'s, 'a, O, T> {
    fn new(shared: &'s Shared<'a, O, T>, format: &'s mut dyn Format<O>) -> Self {
        Self { shared, format, cursor: Cursor::default(), out: O::default(), committed: 0, changes: 0, turn: 0 }
    }

    fn run(mut self) {
        let mut batch = Batch::default();
        while let Some(read) = self.take(&mut batch) {
            let formatted = read.and_then(|()| batch.entries().iter().try_for_each(|entry| self.format_entry(entry)));
            if formatted.is_err() {
                self.out.truncate(self.committed);
            }
            let is_last = formatted.is_err();
            let Some(mut writing) = self.await_turn(self.shared.settings.threads as u64) else { return };
            writing.ready.insert(self.turn, self.hand_over(formatted.map(|()| batch.checkpoint.take())));
            if let Err(error) = writing.write_ready(self.shared) {
                writing.failure = Some(error);
                return self.shared.stop(&writing);
            }
            self.out = writing.spare.pop().unwrap_or_default();
            drop(writing);
            self.shared.turn_passed.notify_all();
            if is_last {
                return;
            }
        }
    }

    /// Reads the next batch, or returns `None` if the run is over.
    fn take(&mut self, batch: &mut Batch) -> Option<Result<(), Error>> {
        batch.clear();
        let mut reading = lock(&self.shared.reading);
        if reading.ended || self.shared.stopped.load(Ordering::Relaxed) {
            return None;
        }
        // If the source panics, no other thread may ask it again.
        reading.ended = true;
        let acknowledged = lock(&self.shared.acknowledged).take();
        acknowledged.inspect(|checkpoint| reading.source.acknowledge(checkpoint));
        let more = reading.source.next_batch(batch);
        reading.ended = !matches!(more, Ok(true));
        self.turn = reading.taken;
        reading.taken += 1;
        if let Some(last) = batch.entries().last()
            && let Some(previous) =
                std::mem::replace(&mut reading.unfinished, (!last.closes).then(|| last.origin.clone()))
        {
            self.format.resume(&previous);
        }
        more.map(|more| more.then_some(())).map_err(Error::from).transpose()
    }

    fn format_entry(&mut self, entry: &Entry) -> Result<(), Error> {
        if entry.opens {
            self.format.begin(entry, &mut self.out);
        }
        let mut start = self.out.len();
        let mut decoded = self.cursor.start(entry);
        // Whether the format still takes rows as they are stored. Once it leaves one, it gets the rest decoded.
        let mut is_quick = true;
        while decoded.is_ok() {
            let write_whole = |rows: &mut WholeRows<'_>| self.format.write_whole(rows, &mut self.out);
            let taken = if is_quick { self.cursor.offer(entry, write_whole) } else { 0 };
            self.changes += taken;
            is_quick = taken > 0;
            if !is_quick {
                let end_of_last = self.out.len();
                match self.cursor.next(entry) {
                    Ok(None) => break,
                    Ok(Some(change)) => {
                        self.changes += 1;
                        if let Err(error) = self.format.write(&change, &mut self.out) {
                            self.out.truncate(end_of_last);
                            self.shared.settings.on_bad_event.handle(error).map_err(source::Error::from)?;
                        }
                    }
                    Err(error) => decoded = Err(error),
                }
            }
            if self.out.weight() > LARGE_OUTPUT {
                let Some(mut writing) = self.await_turn(0) else { return Ok(()) };
                writing.write(self.hand_over(Ok(None)), self.shared)?;
                self.out = writing.spare.pop().unwrap_or_default();
                start = 0;
            }
        }
        // One wrong width shifts all that follows, so the event's earlier rows are in doubt too.
        decoded.or_else(|error: change::Error| {
            self.out.truncate(start);
            self.shared.settings.on_bad_event.handle(error).map_err(source::Error::from)
        })?;
        if entry.closes {
            self.format.commit(entry, &mut self.out);
            self.committed = self.out.len();
        }
        Ok(())
    }

    /// Waits until at most `ahead` batches are left to write before this one, or returns `None` if one failed.
    fn await_turn(&self, ahead: u64) -> Option<MutexGuard<'s, Writing<'a, O, T>>> {
        let stopped = || self.shared.stopped.load(Ordering::Relaxed);
        let is_early = |writing: &mut Writing<'_, O, T>| writing.turn + ahead < self.turn && !stopped();
        self.shared.turn_passed.wait_while(lock(&self.shared.writing), is_early).ok().filter(|_| !stopped())
    }

    fn hand_over(&mut self, outcome: Result<Option<Arc<Checkpoint>>, Error>) -> Formatted<O> {
        self.committed = 0;
        Formatted { output: std::mem::take(&mut self.out), changes: std::mem::take(&mut self.changes), outcome }
    }
}

impl<O, T: ?Sized> Drop for Worker<'_, '_, O, T> {
    /// A panic in a user's format must not leave the other threads waiting for its turn.
    fn drop(&mut self) {
        if thread::panicking() {
            self.shared.stop(&lock(&self.shared.writing));
        }
    }
}
