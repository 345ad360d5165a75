//! Visiting every event of some logs, those inside compressed transactions too.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use crate::binlog::{self, Event, EventType, Inflater, LogFormat, RawEvent};
use crate::change::{self, Blocks, BoundaryFinder, Cause, Position, Segment, VerifiedSpan};
use crate::source::{Error, Input, OpenLog};

/// How many blocks the reading thread may be ahead.
const BLOCKS_AHEAD: usize = 4;

/// A verified event, and where it is.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Located<'a> {
    /// The event.
    pub event: RawEvent<'a>,
    /// Its log's name.
    pub file: &'a Arc<str>,
    /// Where it starts or, inside a payload, where that does.
    pub offset: u64,
    /// Whether it is inside the payload event that came before it.
    pub in_payload: bool,
    /// Whether it is the first event of a transaction.
    pub opens: bool,
}

impl Located<'_> {
    /// Its file and offset.
    pub fn position(&self) -> Position {
        Position::new(self.file.clone(), self.offset)
    }
}

/// What [`walk`] tells of the events.
pub trait Visitor {
    /// Why the walk may end early.
    type Error: From<Error>;

    /// Called for each event in turn.
    fn event(&mut self, event: &Located<'_>) -> Result<(), Self::Error>;

    /// Called after the last event of a transaction, whatever its outcome.
    fn end_transaction(&mut self) {}

    /// Whether the walk can stop. It is asked between blocks, so some more events may come first.
    fn is_done(&self) -> bool {
        false
    }
}

/// A block of events, as far as they are sound.
type Verified = (Segment, Vec<VerifiedSpan>);

/// Visits the events of `inputs` in order and in bounded memory, and adds the stored bytes to `bytes_read`. An error in
/// a log comes only after every event before it.
pub fn walk<V: Visitor>(inputs: Vec<Input>, bytes_read: Arc<AtomicU64>, visitor: &mut V) -> Result<(), V::Error> {
    let (sender, blocks) = sync_channel(BLOCKS_AHEAD);
    // It is not waited for if the visitor stops early, since it may be blocked on a pipe.
    let reader = thread::spawn(move || verify(inputs, &bytes_read, &sender));
    let (mut format, mut inflater) = (LogFormat::default(), Inflater::default());
    for (segment, stretches) in blocks {
        let mut at = 0;
        for stretch in stretches {
            while at < stretch.end {
                let (file, offset) = (&segment.file, segment.offset + at as u64);
                let event = frame(&segment.bytes[at..], format).map_err(|cause| damage(file, offset, cause))?;
                let opens = offset == stretch.transaction_start;
                let located = Located { event, file, offset, in_payload: false, opens };
                visitor.event(&located)?;
                if event.header.kind == EventType::TRANSACTION_PAYLOAD {
                    walk_payload(&located, &mut inflater, visitor)?;
                }
                (at, format) = (at + event.bytes.len(), event.format);
            }
            if stretch.ends_transaction {
                visitor.end_transaction();
            }
        }
        if visitor.is_done() {
            return Ok(());
        }
    }
    Ok(reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
}

/// Frames an event that has been verified.
#[inline(always)]
fn frame(input: &[u8], format: LogFormat) -> Result<RawEvent<'_>, binlog::Error> {
    match RawEvent::frame(input, format) {
        Some(event) if event.header.kind != EventType::FORMAT_DESCRIPTION => Ok(event),
        _ => RawEvent::read(input, Some(format)),
    }
}

#[cold]
fn damage(file: &Arc<str>, offset: u64, cause: impl Into<Cause>) -> Error {
    change::Error::new(Position::new(file.clone(), offset), cause).into()
}

#[inline(never)]
fn walk_payload<V: Visitor>(outer: &Located<'_>, inflater: &mut Inflater, visitor: &mut V) -> Result<(), V::Error> {
    let damage = |cause| damage(outer.file, outer.offset, cause);
    let Event::Payload(payload) = outer.event.parse().map_err(damage)? else { return Ok(()) };
    let mut blocks = Blocks::new(inflater.open(&payload).map_err(damage)?, 0, payload.inflated_len);
    let format = LogFormat { checksums: false, ..outer.event.format };
    while let Some(block) = blocks.next().map_err(|error| damage(error.into()))? {
        for event in change::events_in(&block, format) {
            visitor.event(&Located { event, in_payload: true, opens: false, ..*outer })?;
        }
    }
    Ok(())
}

/// Reads and verifies the logs, until they end or nobody listens.
fn verify(inputs: Vec<Input>, bytes_read: &Arc<AtomicU64>, sender: &SyncSender<Verified>) -> Result<(), Error> {
    for input in inputs {
        let (mut log, mut boundaries) = (OpenLog::open(input, bytes_read.clone())?, BoundaryFinder::new());
        let mut capacity = 0;
        while let Some(segment) = log.next_segment()? {
            let mut stretches = Vec::with_capacity(capacity);
            let verified = boundaries.cut(&segment, &mut stretches);
            capacity = stretches.len().next_power_of_two();
            if sender.send((segment, stretches)).is_err() {
                return Ok(());
            }
            verified?;
        }
        if log.is_cut() && !log.in_use {
            return Err(change::Error::new(log.position(), binlog::Error::Cut).into());
        } else if log.is_cut() {
            log::info!("{}: the server has not closed this file, and its last event is unfinished", log.position());
        }
    }
    Ok(())
}
