//! The changes in a series of log files.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::{Error, Input, LogFile, Source};
use crate::binlog;
use crate::change::{self, Batch, Cause, Decoder, Ending, Progress, log_number};

/// Reads binlogs or relay logs, in the order given.
pub struct Files {
    inputs: VecDeque<Input>,
    decoder: Decoder,
    current: Option<LogFile>,
    bytes_read: Arc<AtomicU64>,
    gaps: usize,
    /// What to return once the batch in hand has been taken.
    outcome: Option<Result<(), Error>>,
}

impl Files {
    /// Reads `inputs` through `decoder`.
    pub fn new(inputs: Vec<Input>, decoder: Decoder) -> Self {
        Self { inputs: inputs.into(), decoder, current: None, bytes_read: Arc::default(), gaps: 0, outcome: None }
    }

    /// Reads the logs that [`Input::find`] finds, with the default options and no schema but the logs' own.
    pub fn open(paths: impl IntoIterator<Item: AsRef<std::path::Path>>) -> Result<Self, Error> {
        Ok(Self::new(Input::find(paths)?, Decoder::default()))
    }

    /// A running count of the stored bytes read, for a progress bar.
    pub fn bytes_read(&self) -> Arc<AtomicU64> {
        self.bytes_read.clone()
    }

    /// The decoder, with what it has learned so far.
    pub fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    /// How often a file has not followed the one before it.
    pub fn gaps(&self) -> usize {
        self.gaps
    }

    /// Returns whether there is more to come.
    fn fill(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        loop {
            match self.decoder.fill(batch)? {
                Progress::BatchFull => return Ok(true),
                Progress::RangeEnded => return Ok(false),
                // Handing over what one block gave lets it be decoded while it is still in the cache.
                Progress::NeedsInput if !batch.entries().is_empty() => return Ok(true),
                Progress::NeedsInput => {}
            }
            match self.current.as_mut().map(LogFile::next_segment).transpose()?.flatten() {
                Some(segment) => self.decoder.push(segment),
                None if self.next_file()? => {}
                None => return Ok(false),
            }
        }
    }

    /// Ends the current file and opens the next, if there is one.
    fn next_file(&mut self) -> Result<bool, Error> {
        let previous = self.current.take();
        let ending = self.decoder.ending().cloned();
        if let Some(log) = &previous {
            self.check_end(log, ending.as_ref())?;
        }
        let Some(input) = self.inputs.pop_front() else {
            for id in self.decoder.prepared_xa() {
                log::info!(
                    "the XA transaction {id} is prepared but undecided where the logs end, so its rows are left out"
                );
            }
            return Ok(false);
        };
        let next = LogFile::open(input, self.bytes_read.clone())?;
        if let Some(previous) = previous.filter(|previous| !continues(previous, ending.as_ref(), &next)) {
            if let Some(start) = self.decoder.open_transaction() {
                return Err(change::Error::new(previous.position(), Cause::Unfinished(start)).into());
            }
            log::info!(
                "{} does not follow {}, so what DDL showed before it no longer counts",
                next.name,
                previous.name
            );
            self.decoder.pass_gap();
            self.gaps += 1;
        }
        self.decoder.start_file(next.is_relay_log);
        self.current = Some(next);
        Ok(true)
    }

    fn check_end(&mut self, log: &LogFile, ending: Option<&Ending>) -> Result<(), change::Error> {
        let open = self.decoder.open_transaction();
        let goes_on = log.is_relay_log && !log.is_cut() && !self.inputs.is_empty();
        if goes_on || (open.is_none() && !log.is_cut()) {
            return Ok(());
        }
        // A replica does not flag the relay log that it is writing.
        if log.in_use || (log.is_relay_log && ending.is_none() && self.inputs.is_empty()) {
            let start = open.unwrap_or_else(|| log.position());
            log::info!("{start}: the server has not closed this file, and its unfinished tail is left out");
            self.decoder.abandon_transaction();
            return Ok(());
        }
        let cause = open.filter(|_| !log.is_cut()).map_or(binlog::Error::Cut.into(), Cause::Unfinished);
        Err(change::Error::new(log.position(), cause))
    }
}

/// Whether nothing was logged between the end of `previous` and the start of `next`.
fn continues(previous: &LogFile, ending: Option<&Ending>, next: &LogFile) -> bool {
    let numbers = log_number(&previous.name).zip(log_number(&next.name));
    let is_next = numbers.is_some_and(|((stem, number), next)| next == (stem, number.wrapping_add(1)));
    match ending {
        Some(Ending::Rotated(name)) => is_next || **name == *next.name,
        Some(Ending::Stopped) => is_next,
        // With no ending, either the server crashed, which loses nothing committed, or this is an incomplete copy.
        None => is_next && (previous.is_relay_log || next.follows_startup),
    }
}

impl Source for Files {
    fn next_batch(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        if let Some(outcome) = &mut self.outcome {
            return std::mem::replace(outcome, Ok(())).map(|()| false);
        }
        match self.fill(batch) {
            Ok(true) => {}
            ended => self.outcome = Some(ended.map(drop)),
        }
        Ok(true)
    }
}
