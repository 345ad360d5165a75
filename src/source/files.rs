//! The changes in a series of log files.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::earlier::{Awaited, Earlier, first_needed};
use super::stream::ddl_only;
use super::{Error, FileHistory, Input, LogFile, Source};
use crate::binlog::{self, Header, RawEvent, ServerVersion};
use crate::change::{
    self, Batch, Cause, Decoder, Ending, Entry, Options, Position, Progress, Range, Segment, log_number,
};
use crate::schema::{Catalog, Dump};

/// Reads binlogs or relay logs, in the order given.
pub struct Files {
    inputs: VecDeque<Input>,
    decoder: Decoder,
    current: Option<LogFile>,
    bytes_read: Arc<AtomicU64>,
    gaps: usize,
    allows_gaps: bool,
    skipped: usize,
    skipped_from: Option<u32>,
    /// What has been read and not yet needed.
    unread: Option<Segment>,
    /// A dump whose place in the log is still to come.
    awaited: Option<Box<Awaited>>,
    /// What to return once the batch in hand has been taken.
    outcome: Option<Result<(), Error>>,
}

impl Files {
    /// Reads `inputs` through `decoder`.
    pub fn new(inputs: Vec<Input>, decoder: Decoder) -> Self {
        let (inputs, bytes_read) = (inputs.into(), Arc::default());
        Self {
            inputs,
            decoder,
            current: None,
            bytes_read,
            gaps: 0,
            allows_gaps: true,
            skipped: 0,
            skipped_from: None,
            unread: None,
            awaited: None,
            outcome: None,
        }
    }

    /// Reads `inputs` from the first that the range in `options` needs. It goes back to those before it only for a
    /// table that is unknown, or for the rows of an XA transaction, and asks `server` for what they leave open.
    ///
    /// A `schema` holds where the first input starts, and any later DDL could change it, so then none is skipped.
    pub fn for_range(
        mut inputs: Vec<Input>,
        options: Options,
        schema: Option<Catalog>,
        server: Option<FileHistory>,
    ) -> Self {
        let copies: Option<Vec<_>> = inputs.iter().map(Input::try_clone).collect();
        // A skipped file could also rename an excluded column.
        let may_skip = schema.is_none() && options.filter.exclude_columns.is_empty();
        let skipped = copies.as_ref().filter(|_| may_skip).map_or(0, |all| first_needed(all, &options.range));
        let mut decoder = Decoder::new(options, schema.unwrap_or_default());
        match (copies.filter(|_| skipped > 0), server) {
            (Some(all), server) => decoder.set_history(Earlier::new(all, skipped, server)),
            (None, Some(server)) => decoder.set_history(server),
            (None, None) => {}
        }
        let first = inputs[..skipped].first().and_then(|first| LogFile::open(first.try_clone()?, Arc::default()).ok());
        Self { skipped, skipped_from: first.map(|log| log.created), ..Self::new(inputs.split_off(skipped), decoder) }
    }

    /// Like [`Self::for_range`], with the tables of a `dump` that may record where it was taken. They hold from there
    /// on, and before that unless DDL comes between.
    ///
    /// With `replays`, the range starts there, and it is an error if the logs start later.
    pub fn with_dump(
        inputs: Vec<Input>,
        mut options: Options,
        dump: Dump,
        replays: bool,
        server: Option<FileHistory>,
    ) -> Self {
        if dump.point.is_unknown() {
            return Self::for_range(inputs, options, Some(dump.catalog), server);
        }
        if replays {
            options.range.start_after(&dump.point);
        }
        let awaited = Awaited::new(dump, replays);
        let schema = awaited.catalog_before(&inputs);
        Self::for_range(inputs, options, Some(schema), server).awaiting(awaited)
    }

    /// Makes a file that is missing from the range a bad event, as it must be for changes that will be applied.
    pub fn without_gaps(self) -> Self {
        Self { allows_gaps: false, ..self }
    }

    pub(super) fn awaiting(self, dump: Awaited) -> Self {
        Self { awaited: Some(dump.into()), ..self }
    }

    /// Gives `each` the DDL and truncations from `start` on, and returns the reader as it ended.
    pub(crate) fn statements(
        inputs: Vec<Input>,
        start: &Position,
        each: &mut dyn FnMut(&Entry),
    ) -> Result<Self, Error> {
        let range = Range { start_position: Some(start.clone()), ..Range::default() };
        let first = first_needed(&inputs, &range);
        let inputs = inputs.into_iter().skip(first).collect();
        let (mut files, mut batch) =
            (Self::new(inputs, Decoder::new(ddl_only(range), Catalog::default()).silent()), Batch::default());
        while files.next_batch(&mut batch)? {
            batch.entries().iter().for_each(&mut *each);
        }
        Ok(files)
    }

    /// The server that wrote `input`, if that can be told without using it up.
    pub fn server_of(input: &Input) -> Option<ServerVersion> {
        let first = LogFile::open(input.try_clone()?, Arc::default()).ok()?.next_segment().ok()??;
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
    pub(super) fn gaps(&self) -> usize {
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
            if self.awaited.is_some() && self.approach_dump()? {
                continue;
            }
            match self.current.as_mut().map(LogFile::next_segment).transpose()?.flatten() {
                Some(segment) if self.awaited.is_some() => self.unread = Some(segment),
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
        let (Some(awaited), Some(mut segment)) =
            (&mut self.awaited, self.unread.take().filter(|it| !it.bytes.is_empty()))
        else {
            return Ok(false);
        };
        let len = awaited.len_before(&segment)?;
        if len == 0 && awaited.ends_reading {
            (self.inputs, self.current) = Default::default();
            return Ok(false);
        } else if len == 0 {
            awaited.hand_to(&mut self.decoder);
            self.awaited = None;
        } else if len < segment.bytes.len() {
            let rest = segment.bytes.split_off(len);
            self.unread = Some(Segment { offset: segment.offset + len as u64, bytes: rest, ..segment.clone() });
        }
        self.decoder.push(segment);
        Ok(true)
    }

    /// Reads on, delivering nothing, to the end of the transaction that has an event `at` a position.
    pub(super) fn pass(&mut self, at: &Position) -> Result<(), Error> {
        let mut batch = Batch::default();
        while self.current.is_none() || self.decoder.position() <= *at {
            let mut segment = match self.unread.take().filter(|unread| !unread.bytes.is_empty()) {
                Some(unread) => unread,
                None => match self.current.as_mut().map(LogFile::next_segment).transpose()?.flatten() {
                    Some(segment) => segment,
                    None if self.next_file()? => continue,
                    None => break,
                },
            };
            // From there on it goes one event at a time, so that no later DDL is applied.
            let one_event = Header::peek(&segment.bytes).map_or(0, |header| header.len.into());
            let len = match at.file_number().cmp(&Position::new(segment.file.clone(), 0).file_number()) {
                std::cmp::Ordering::Greater => u64::MAX,
                std::cmp::Ordering::Equal => at.offset.saturating_sub(segment.offset).max(one_event),
                std::cmp::Ordering::Less => one_event,
            };
            let len = len.min(segment.bytes.len() as u64);
            let rest = segment.bytes.split_off(len as usize);
            self.unread = Some(Segment { offset: segment.offset + len, bytes: rest, ..segment.clone() });
            self.decoder.push(segment);
            while self.decoder.fill(&mut batch)? == Progress::BatchFull {
                batch.clear();
            }
        }
        Ok(())
    }

    pub(super) fn decoder_mut(&mut self) -> &mut Decoder {
        &mut self.decoder
    }

    pub(super) fn into_decoder(self) -> Decoder {
        self.decoder
    }

    /// Ends the current file and opens the next, if there is one.
    fn next_file(&mut self) -> Result<bool, Error> {
        let previous = self.current.take();
        let ending = self.decoder.ending().cloned();
        if let Some(log) = &previous {
            self.check_end(log, ending.as_ref())?;
        }
        let Some(input) = self.inputs.pop_front() else { return Ok(false) };
        let next = LogFile::open(input, self.bytes_read.clone())?;
        if let Some(previous) = previous.filter(|previous| !continues(previous, ending.as_ref(), &next)) {
            if let Some(start) = self.decoder.open_transaction() {
                return Err(change::Error::new(previous.position(), Cause::Unfinished(start)).into());
            }
            if !self.allows_gaps && self.awaited.is_none() && self.may_lack(&previous, &next) {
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
    fn may_lack(&self, previous: &LogFile, next: &LogFile) -> bool {
        let range = &self.decoder.options().range;
        let starts_later =
            range.start_position.as_ref().is_some_and(|start| *start >= Position::new(next.name.clone(), 0))
                || range.start_time.is_some_and(|start| start > next.created.into());
        !starts_later && range.stop_position.as_ref().is_none_or(|stop| *stop > previous.position())
    }

    fn check_end(&mut self, log: &LogFile, ending: Option<&Ending>) -> Result<(), change::Error> {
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
