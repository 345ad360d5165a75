//! Runs a source through a format into a sink, on several threads and in order.
//!
//! Every thread does the whole job for one batch: it takes the source, reads a batch, formats it alone, and writes it.
//! So the bytes stay in one core's cache. A batch that is ready before its turn is left for the thread ahead to write.
//! Only a few are, so memory is bounded by the number of threads.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::Error;
use crate::change::{self, Batch, Checkpoint, Cursor, Entry, OnError, Origin, WholeRows};
use crate::format::{Format, LARGE_OUTPUT};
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
        let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self { threads: cores.min(MOST_THREADS), on_bad_event: OnError::Fail, changes_written: Arc::default() }
    }
}

impl Pipeline {
    /// Runs until the source ends. After an error, the sink has had every transaction before the one that failed.
    pub fn run(&self, source: &mut dyn Source, format: &mut dyn Format, sink: &mut dyn Sink) -> Result<(), Error> {
        let shared = Shared {
            input: Mutex::new(Input { source, taken: 0, ended: false, unfinished: None }),
            output: Mutex::new(Output { sink, turn: 0, ready: BTreeMap::new(), spare: Vec::new(), failure: None }),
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
        let output = shared.output.into_inner().unwrap_or_else(PoisonError::into_inner);
        match output.failure {
            None => Ok(output.sink.finish(true)?),
            Some(error @ Error::Sink(_)) => Err(error),
            Some(error) => {
                output.sink.finish(false).unwrap_or_else(|error| log::warn!("{error}"));
                Err(error)
            }
        }
    }
}

struct Shared<'a> {
    input: Mutex<Input<'a>>,
    output: Mutex<Output<'a>>,
    turn_passed: Condvar,
    stopped: AtomicBool,
    settings: &'a Pipeline,
}

struct Input<'a> {
    source: &'a mut dyn Source,
    /// How many batches have been taken.
    taken: u64,
    ended: bool,
    /// The last entry taken, if its transaction goes on.
    unfinished: Option<Origin>,
}

struct Output<'a> {
    sink: &'a mut dyn Sink,
    /// The batch that may be written now.
    turn: u64,
    /// Later batches, by turn.
    ready: BTreeMap<u64, Formatted>,
    /// Buffers that have been written.
    spare: Vec<Vec<u8>>,
    failure: Option<Error>,
}

/// A batch as bytes, or the first part of one.
struct Formatted {
    bytes: Vec<u8>,
    changes: u64,
    /// Any checkpoint that the bytes lead up to, or the error that comes after them.
    outcome: Result<Option<Arc<Checkpoint>>, Error>,
}

impl Output<'_> {
    /// Writes the batches whose turn has come.
    fn write_ready(&mut self, count: &AtomicU64) -> Result<(), Error> {
        while let Some(formatted) = self.ready.remove(&self.turn) {
            self.write(formatted, count)?;
            self.turn += 1;
        }
        Ok(())
    }

    fn write(&mut self, Formatted { mut bytes, changes, outcome }: Formatted, count: &AtomicU64) -> Result<(), Error> {
        if !bytes.is_empty() {
            self.sink.write(&bytes)?;
        }
        count.fetch_add(changes, Ordering::Relaxed);
        bytes.clear();
        bytes.shrink_to(2 * LARGE_OUTPUT);
        self.spare.push(bytes);
        outcome?.map_or(Ok(()), |checkpoint| Ok(self.sink.commit(&checkpoint)?))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared<'_> {
    fn stop(&self, _holding: &MutexGuard<'_, Output<'_>>) {
        self.stopped.store(true, Ordering::Relaxed);
        self.turn_passed.notify_all();
    }
}

struct Worker<'s, 'a> {
    shared: &'s Shared<'a>,
    format: &'s mut dyn Format,
    cursor: Cursor,
    out: Vec<u8>,
    /// How much of `out` is whole transactions.
    committed: usize,
    changes: u64,
    turn: u64,
}

impl<'s, 'a> Worker<'s, 'a> {
    fn new(shared: &'s Shared<'a>, format: &'s mut dyn Format) -> Self {
        Self { shared, format, cursor: Cursor::default(), out: Vec::new(), committed: 0, changes: 0, turn: 0 }
    }

    fn run(mut self) {
        let mut batch = Batch::default();
        while let Some(read) = self.take(&mut batch) {
            let formatted = read.and_then(|()| batch.entries().iter().try_for_each(|entry| self.format_entry(entry)));
            if formatted.is_err() {
                self.out.truncate(self.committed);
            }
            let is_last = formatted.is_err();
            let Some(mut output) = self.await_turn(self.shared.settings.threads as u64) else { return };
            output.ready.insert(self.turn, self.hand_over(formatted.map(|()| batch.checkpoint.take())));
            if let Err(error) = output.write_ready(&self.shared.settings.changes_written) {
                output.failure = Some(error);
                return self.shared.stop(&output);
            }
            self.out = output.spare.pop().unwrap_or_default();
            drop(output);
            self.shared.turn_passed.notify_all();
            if is_last {
                return;
            }
        }
    }

    /// Reads the next batch, or returns `None` if the run is over.
    fn take(&mut self, batch: &mut Batch) -> Option<Result<(), Error>> {
        batch.clear();
        let mut input = lock(&self.shared.input);
        if input.ended || self.shared.stopped.load(Ordering::Relaxed) {
            return None;
        }
        input.ended = true;
        let more = input.source.next_batch(batch);
        (self.turn, input.taken, input.ended) = (input.taken, input.taken + 1, !matches!(more, Ok(true)));
        if let Some(last) = batch.entries().last()
            && let Some(previous) =
                std::mem::replace(&mut input.unfinished, (!last.closes).then(|| last.origin.clone()))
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
        let mut is_quick = true;
        while decoded.is_ok() {
            let write_whole = |rows: &mut WholeRows<'_>| self.format.write_whole(rows, &mut self.out);
            let taken = if is_quick { self.cursor.offer(entry, write_whole) } else { 0 };
            (self.changes, is_quick) = (self.changes + taken, taken > 0);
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
            if self.out.len() > LARGE_OUTPUT {
                let Some(mut output) = self.await_turn(0) else { return Ok(()) };
                output.write(self.hand_over(Ok(None)), &self.shared.settings.changes_written)?;
                self.out = output.spare.pop().unwrap_or_default();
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
    fn await_turn(&self, ahead: u64) -> Option<MutexGuard<'s, Output<'a>>> {
        let stopped = || self.shared.stopped.load(Ordering::Relaxed);
        let is_early = |output: &mut Output<'_>| output.turn + ahead < self.turn && !stopped();
        self.shared.turn_passed.wait_while(lock(&self.shared.output), is_early).ok().filter(|_| !stopped())
    }

    fn hand_over(&mut self, outcome: Result<Option<Arc<Checkpoint>>, Error>) -> Formatted {
        self.committed = 0;
        Formatted { bytes: std::mem::take(&mut self.out), changes: std::mem::take(&mut self.changes), outcome }
    }
}

impl Drop for Worker<'_, '_> {
    /// A panic in a user's format must not leave the other threads waiting for its turn.
    fn drop(&mut self) {
        if thread::panicking() {
            self.shared.stop(&lock(&self.shared.output));
        }
    }
}
