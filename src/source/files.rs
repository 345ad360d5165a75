//! The changes in a series of log files.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::dump::{PendingDump, Purpose};
use super::{Error, Input, OpenLog, Source};
use crate::binlog::{self, Header, RawEvent, ServerVersion};
use crate::change::{self, Batch, Cause, Decoder, Entry, FileEnd, Position, Progress, Segment, log_number};

/// Reads binlogs or relay logs, in the order given.
#[derive(Default)]
pub struct Files {
    inputs: VecDeque<Input>,
    pub(super) decoder: Decoder,
    current: Option<OpenLog>,
    bytes_read: Arc<AtomicU64>,
    /// How often a file has not followed the one before it.
    pub(super) gaps: usize,
    refuses_gaps: bool,
    pub(super) skipped: usize,
    pub(super) skipped_from: Option<u32>,
    /// What has been read and not yet needed.
    unread: Option<Segment>,
    pub(super) dump: Option<Box<PendingDump>>,
    /// What to return once the batch in hand has been taken.
    outcome: Option<Result<(), Error>>,
}

impl Files {
    /// Reads the logs that [`Input::find`] finds, with the default options and no schema but the logs' own.
    pub fn open(paths: impl IntoIterator<Item: AsRef<std::path::Path>>) -> Result<Self, Error> {
        Ok(Self::new(Input::find(paths)?, Decoder::default()))
    }

    /// Reads `inputs` through `decoder`.
    pub fn new(inputs: Vec<Input>, decoder: Decoder) -> Self {
        Self { inputs: inputs.into(), decoder, ..Self::default() }
    }

    /// Makes a file that is missing from the range a bad event, as it must be for changes that will be applied.
    pub fn without_gaps(self) -> Self {
        Self { refuses_gaps: true, ..self }
    }

    /// The server that wrote `input`, if that can be told without using it up.
    pub fn server_of(input: &Input) -> Option<ServerVersion> {
        let first = OpenLog::reopen(input)?.ok()?.next_segment().ok()??;
        RawEvent::read(&first.bytes, None).ok().map(|event| event.format.server)
    }

    /// How many of the first inputs lie before the range.
    pub fn skipped(&self) -> usize {
        self.skipped
    }

    /// When the first input was begun, in seconds since 1970, if it was skipped.
    pub fn skipped_from(&self) -> Option<u32> {
        self.skipped_from
    }

    /// A running count of the stored bytes read, for a progress bar.
    pub fn bytes_read(&self) -> Arc<AtomicU64> {
        self.bytes_read.clone()
    }

    /// The decoder, with what it has learned so far.
    pub fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    /// Gives `each` all the entries that are left.
    pub(super) fn for_each_entry(&mut self, mut each: impl FnMut(&Entry)) -> Result<(), Error> {
        let mut batch = Batch::default();
        while self.next_batch(&mut batch)? {
            batch.entries().iter().for_each(&mut each);
        }
        Ok(())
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
            if self.dump.is_some() && self.approach_dump()? {
                continue;
            }
            match self.next_segment()? {
                Some(segment) if self.dump.is_some() => self.unread = Some(segment),
                Some(segment) => self.decoder.push(segment),
                None if self.next_file()? => {}
                None => break,
            }
        }
        for id in self.decoder.prepared_xa() {
            log::info!(
                "the XA transaction {id} is prepared but undecided where the logs end, so its rows are left out"
            );
        }
        Ok(false)
    }

    /// Gives the decoder the unread events that come before the dump or, once it has had those, the dump's tables and
    /// the rest. Returns whether there were any.
    #[cold]
    fn approach_dump(&mut self) -> Result<bool, Error> {
        let (Some(dump), Some(segment)) = (&mut self.dump, self.unread.take()) else { return Ok(false) };
        match dump.len_before(&segment)? {
            0 if dump.purpose == Purpose::End => {
                self.inputs.clear();
                self.current = None;
                return Ok(false);
            }
            0 => {
                dump.hand_to(&mut self.decoder);
                self.dump = None;
                self.decoder.push(segment);
            }
            len => self.push_part(segment, len),
        }
        Ok(true)
    }

    /// Gives the decoder up to `len` bytes of `segment`, and keeps any others as unread.
    fn push_part(&mut self, mut segment: Segment, len: usize) {
        if len < segment.bytes.len() {
            let bytes = segment.bytes.split_off(len);
            self.unread = Some(Segment { offset: segment.offset + len as u64, bytes, ..segment.clone() });
        }
        self.decoder.push(segment);
    }

    fn next_segment(&mut self) -> Result<Option<Segment>, change::Error> {
        self.current.as_mut().map_or(Ok(None), OpenLog::next_segment)
    }

    /// Reads on, delivering nothing, to the end of the transaction that has an event `at` a position.
    pub(super) fn pass(&mut self, at: &Position) -> Result<(), Error> {
        let mut batch = Batch::default();
        while self.current.is_none() || self.decoder.position() <= *at {
            let segment = match self.unread.take() {
                Some(unread) => unread,
                None if let Some(segment) = self.next_segment()? => segment,
                None if self.next_file()? => continue,
                None => break,
            };
            // From there on it goes one event at a time, so that no later DDL is applied.
            let one_event = Header::peek(&segment.bytes).map_or(0, |header| header.len.into());
            let len = match at.file_number().cmp(&Position::new(segment.file.clone(), 0).file_number()) {
                std::cmp::Ordering::Greater => u64::MAX,
                std::cmp::Ordering::Equal => at.offset.saturating_sub(segment.offset).max(one_event),
                std::cmp::Ordering::Less => one_event,
            };
            self.push_part(segment, len.try_into().unwrap_or(usize::MAX));
            while self.decoder.fill(&mut batch)? == Progress::BatchFull {
                batch.clear();
            }
        }
        Ok(())
    }

    /// Ends the current file and opens the next, if there is one.
    fn next_file(&mut self) -> Result<bool, Error> {
        let previous = self.current.take();
        let ending = self.decoder.ending().cloned();
        if let Some(log) = &previous {
            self.check_end(log, ending.as_ref())?;
        }
        let Some(input) = self.inputs.pop_front() else { return Ok(false) };
        let next = OpenLog::open(input, self.bytes_read.clone())?;
        if let Some(previous) = previous.filter(|previous| !continues(previous, ending.as_ref(), &next)) {
            if let Some(start) = self.decoder.open_transaction() {
                return Err(change::Error::new(previous.position(), Cause::Unfinished(start)).into());
            }
            if self.refuses_gaps && self.dump.is_none() && self.may_lack(&previous, &next) {
                let what = format!("the changes between {} and {}", previous.name, next.name);
                let reason = "the one does not follow the other; give the files in between".into();
                let error = change::Error::new(previous.position(), Cause::Undecodable { what, reason });
                self.decoder.options().on_bad_event.handle(error)?;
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

    /// Whether the range may take in what was logged between two files.
    fn may_lack(&self, previous: &OpenLog, next: &OpenLog) -> bool {
        let range = &self.decoder.options().range;
        let starts_later =
            range.start_position.as_ref().is_some_and(|start| *start >= Position::new(next.name.clone(), 0))
                || range.start_time.is_some_and(|start| start > next.created.into());
        !starts_later && range.stop_position.as_ref().is_none_or(|stop| *stop > previous.position())
    }

    fn check_end(&mut self, log: &OpenLog, ending: Option<&FileEnd>) -> Result<(), change::Error> {
        let open = self.decoder.open_transaction();
        let goes_on = log.is_relay_log && !log.is_cut() && !self.inputs.is_empty();
        if goes_on && ending.is_none() {
            self.decoder.doubt_transaction();
        }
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
fn continues(previous: &OpenLog, ending: Option<&FileEnd>, next: &OpenLog) -> bool {
    let numbers = log_number(&previous.name).zip(log_number(&next.name));
    let is_next = numbers.is_some_and(|((stem, number), next)| next == (stem, number.wrapping_add(1)));
    match ending {
        Some(FileEnd::Rotated(name)) => is_next || **name == *next.name,
        Some(FileEnd::Stopped) => is_next,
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
