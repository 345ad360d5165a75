//! A file or a pipe, with checkpoints in a state folder.

mod outlet;
mod own_file;
mod pipe;
mod state;

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Error, Pace, Schedule, Sink, Writer};
use crate::change::Checkpoint;
use crate::setting::{STATE, TO};
use outlet::Outlet;
use own_file::OwnFile;
use pipe::{Pipe, STDOUT};
use state::{Mark, Output, StateDir, sync};

const SECOND: Duration = Duration::from_secs(1);
const PACE: Pace = Pace { pause: SECOND..=SECOND, idle_pause: SECOND, most_bytes: usize::MAX };
/// At the end of a run, how long a reader may take nothing. One that waits for the process to exit never will.
const READER_PATIENCE: Duration = Duration::from_secs(5);
const READER_POLL: Duration = Duration::from_millis(2);

/// Writes straight through, and stores a checkpoint about once a second, on another thread.
///
/// A file gets each change exactly once, because what follows the last checkpoint is cut off before it is written
/// again. Anything else gets each at least once.
pub struct Checkpointed {
    outlet: Box<dyn Outlet>,
    store: Store,
    /// The checkpoints whose data is not known to be delivered yet, each with the end of that data.
    waiting: VecDeque<(Arc<Checkpoint>, Mark)>,
    /// The last one before those.
    delivered: Option<(Arc<Checkpoint>, Mark)>,
    schedule: Schedule,
    storing: Option<JoinHandle<Result<Arc<Checkpoint>, Error>>>,
}

#[derive(Clone)]
struct Store {
    state: Arc<StateDir>,
    /// What to sync before each checkpoint.
    file: Option<Arc<File>>,
    output: Output,
}

impl Checkpointed {
    /// Writes to `pipe`, and gives the checkpoint to resume from. The folder `state` is created if it is missing, and
    /// locked. `format` describes what is written: a state made with another description, or for a file, is refused.
    ///
    /// A checkpoint may be stored as soon as `pipe`'s own [`Sink::commit`] has returned for it.
    pub fn to_pipe(state: &Path, pipe: impl Sink + 'static, format: &str) -> Result<(Self, Option<Checkpoint>), Error> {
        Self::piped(state, Pipe { sink: Box::new(pipe), stdout: None, written: 0 }, format)
    }

    /// Like [`Self::to_pipe`], for standard output. On Linux, a checkpoint waits until the reader of a pipe or a Unix
    /// socket has taken all that leads up to it. A file is synced first.
    pub fn to_stdout(state: &Path, format: &str) -> Result<(Self, Option<Checkpoint>), Error> {
        let stdout = io::stdout().as_fd().try_clone_to_owned();
        let stdout = Some(Arc::new(stdout.map_err(|source| Error::Write { name: STDOUT.into(), source })?.into()));
        Self::piped(state, Pipe { sink: Box::new(Writer::new(STDOUT, io::stdout())), stdout, written: 0 }, format)
    }

    fn piped(state: &Path, pipe: Pipe, format: &str) -> Result<(Self, Option<Checkpoint>), Error> {
        let state = StateDir::open(state)?;
        let output = Output { path: "-".into(), format: format.into(), ..Output::default() };
        let checkpoint = load_for(&state, &output)?.map(|(mut checkpoint, saved)| {
            checkpoint.output_may_be_ahead |= !saved.closed;
            checkpoint
        });
        let store = Store { state: state.into(), file: pipe.stdout.clone(), output };
        Ok((Self::new(pipe, store), checkpoint))
    }

    /// Like [`Self::to_pipe`], for a file. It must be new, empty, or the one that the checkpoint accounts for, and the
    /// sink fails if anything else writes to it, replaces it or moves it.
    pub fn to_file(state: &Path, path: &Path, format: &str) -> Result<(Self, Option<Checkpoint>), Error> {
        let state = StateDir::open(state)?;
        let mut file = OwnFile::open(path, &state)?;
        let output = Output { path: file.path.clone(), format: format.into(), ..Output::default() };
        let (checkpoint, saved) = load_for(&state, &output)?.unzip();
        let saved = saved.unwrap_or(Output { closed: true, ..Output::default() });
        file.resume(saved.end, saved.closed, &state)?;
        let store = Store { state: state.into(), file: Some(file.file.clone()), output };
        Ok((Self::new(file, store), checkpoint))
    }

    fn new(outlet: impl Outlet + 'static, store: Store) -> Self {
        let (outlet, waiting) = (Box::new(outlet), VecDeque::new());
        Self { outlet, store, waiting, delivered: None, schedule: Schedule::new(PACE, None), storing: None }
    }

    /// Finds the latest checkpoint whose data has arrived. It waits for the last, until nothing has arrived for as long
    /// as `patience`.
    fn await_delivery(&mut self, patience: Duration) -> Result<(), Error> {
        let (mut since, mut seen) = (Instant::now(), 0);
        loop {
            let length = self.outlet.delivered()?;
            while let Some(checkpoint) = self.waiting.pop_front_if(|(_, end)| end.length <= length) {
                self.delivered = Some(checkpoint);
            }
            if length > seen {
                (since, seen) = (Instant::now(), length);
            }
            if self.waiting.is_empty() || since.elapsed() >= patience {
                return Ok(());
            }
            thread::sleep(READER_POLL);
        }
    }

    fn await_store(&mut self) -> Result<(), Error> {
        if let Some(thread) = self.storing.take() {
            self.schedule.acknowledge(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(())
    }
}

fn load_for(state: &StateDir, wanted: &Output) -> Result<Option<(Checkpoint, Output)>, Error> {
    match state.load()? {
        Some((_, saved)) if (&saved.path, &saved.format) != (&wanted.path, &wanted.format) => {
            Err(state.error(format!(
                "it belongs to another output (`{TO} {}` with {}); give that again, or another {STATE}",
                saved.path.display(),
                saved.format
            )))
        }
        saved => Ok(saved),
    }
}

impl Store {
    /// Makes the data safe, and only then the checkpoint.
    fn store(&self, (checkpoint, end): (Arc<Checkpoint>, Mark), closed: bool) -> Result<Arc<Checkpoint>, Error> {
        let error = |source| Error::Write { name: self.output.path.display().to_string(), source };
        self.file.as_deref().map_or(Ok(()), sync).map_err(error)?;
        self.state.store(&checkpoint, Output { end, closed, ..self.output.clone() }).map(|()| checkpoint)
    }
}

impl Sink for Checkpointed {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.schedule.wrote(bytes.len());
        self.outlet.write(bytes)
    }

    fn commit(&mut self, checkpoint: &Arc<Checkpoint>) -> Result<(), Error> {
        self.outlet.commit(checkpoint)?;
        if self.waiting.back().or(self.delivered.as_ref()).is_none_or(|(last, _)| !Arc::ptr_eq(last, checkpoint)) {
            let end = self.outlet.end();
            self.waiting.pop_back_if(|(_, last)| *last == end);
            self.waiting.push_back((checkpoint.clone(), end));
        }
        if checkpoint.must_store || self.storing.as_ref().is_some_and(JoinHandle::is_finished) {
            self.await_store()?;
        }
        if self.schedule.reach(checkpoint) && self.storing.is_none() {
            self.await_delivery(if checkpoint.must_store { Duration::MAX } else { Duration::ZERO })?;
            self.schedule.begin_store();
            let is_new = |(new, _): &(_, _)| self.schedule.stored().is_none_or(|stored| !Arc::ptr_eq(&stored, new));
            if let Some(delivered) = self.delivered.clone().filter(is_new) {
                let store = self.store.clone();
                self.storing = Some(thread::spawn(move || store.store(delivered, false)));
            }
        }
        if checkpoint.must_store { self.await_store() } else { Ok(()) }
    }

    fn acknowledged(&self) -> Option<Arc<Checkpoint>> {
        self.schedule.stored()
    }

    fn finish(&mut self, succeeded: bool) -> Result<(), Error> {
        self.outlet.finish(succeeded)?;
        self.await_store()?;
        self.await_delivery(READER_PATIENCE)?;
        if !self.waiting.is_empty() {
            log::warn!("the reader of {STDOUT} has not taken the last changes, so the next run sends them again");
        }
        let Some(delivered) = self.delivered.take() else { return Ok(()) };
        self.outlet.close(delivered.1)?;
        let is_closed = self.outlet.end() == delivered.1;
        self.schedule.acknowledge(self.store.store(delivered, is_closed)?);
        Ok(())
    }
}

impl Drop for Checkpointed {
    /// The state stays locked until the last store is over.
    fn drop(&mut self) {
        _ = self.await_store();
    }
}
