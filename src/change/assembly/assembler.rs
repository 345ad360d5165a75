//! The first pass: verifies events, finds where each transaction ends, and learns its outcome.

use std::mem::{replace, take};

use super::held::{Run, RunOrigin, Spill};
use super::prepared::PreparedTransactions;
use super::transaction::{State, Transaction};
use crate::binlog::{
    self, Event, EventType, Gtid, GtidEvent, GtidSet, Header, Inflater, LogFormat, MariaDbGtidEvent, Payload, Query,
    RawEvent, RowsEvent, Verifier,
};
use crate::change::{Blocks, Cause, Error, Position, Segment};
use crate::schema::control::{Control, savepoint_key, xa_key};

/// Boxed, so that results stay in registers.
type BoxedCause = Box<Cause>;

impl From<binlog::Error> for BoxedCause {
    #[cold]
    fn from(error: binlog::Error) -> Self {
        Self::new(error.into())
    }
}

/// What an event means for the open transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Pass,
    Hold,
    HoldAndEnd,
    End,
    /// It ends, and its contents wait under its XA id.
    Prepare,
}

/// How a server ended a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileEnd {
    /// It went on in the file with this name.
    Rotated(String),
    /// It shut down.
    Stopped,
}

#[derive(Default)]
pub(crate) struct Assembler {
    pub transaction: Transaction,
    pub format: Option<LogFormat>,
    pub prepared: PreparedTransactions,
    /// Only statements matter, so rows need not be held.
    pub drops_rows: bool,
    /// The GTIDs of the transactions passed, if they are being tracked.
    pub gtids: Option<GtidSet>,
    /// Where the open or last transaction began.
    pub start: Position,
    /// Whether this is a relay log, in which a replica that reconnects abandons a transaction halfway.
    pub in_relay_log: bool,
    /// The last event that can end a file, and the offset after it.
    pub ending: Option<(u64, FileEnd)>,
    spill: Spill,
    inflater: Inflater,
    verifier: Verifier,
}

/// The part of a block that is being scanned.
struct Scan<'a> {
    segment: &'a Segment,
    in_payload: bool,
    at: usize,
    /// Where the events to hold begin, if there are any.
    run_start: Option<usize>,
}

impl Scan<'_> {
    fn position(&self) -> Position {
        let at = if self.in_payload { 0 } else { self.at };
        Position::new(self.segment.file.clone(), self.segment.offset + at as u64)
    }

    #[inline(always)]
    fn take_run(&mut self, format: Option<LogFormat>) -> Option<Run> {
        let (start, format) = self.run_start.take().zip(format)?;
        let offset = self.segment.offset + if self.in_payload { 0 } else { start as u64 };
        let place = RunOrigin { file: self.segment.file.clone(), offset, in_payload: self.in_payload, format };
        Some(Run { place, bytes: self.segment.bytes.slice(start..self.at) })
    }
}

impl Assembler {
    /// One that holds no rows and, as in a relay log, goes on after a transaction that never ends.
    pub fn for_boundaries() -> Self {
        Self { drops_rows: true, in_relay_log: true, ..Self::default() }
    }

    /// Reads `segment` from `*read` until a transaction ends, and returns whether one did.
    #[inline]
    pub fn scan(&mut self, segment: &Segment, read: &mut usize) -> Result<bool, Error> {
        if *read == 0 {
            self.verifier.reset();
        }
        let mut scan = Scan { segment, in_payload: false, at: *read, run_start: None };
        let ended = self.scan_events(&mut scan).map_err(|cause| Error::new(scan.position(), *cause));
        *read = scan.at;
        ended
    }

    fn scan_events(&mut self, scan: &mut Scan<'_>) -> Result<bool, BoxedCause> {
        let bytes: &[u8] = &scan.segment.bytes;
        while scan.at < bytes.len() {
            let input = &bytes[scan.at..];
            let is_sound = |event: &RawEvent<'_>| {
                event.is_ordinary()
                    && (!event.format.checksums || self.verifier.check(bytes, scan.at, event.bytes.len()))
            };
            let Some(event) = self.format.and_then(|format| RawEvent::frame(input, format)).filter(is_sound) else {
                self.change_format(input, scan)?;
                continue;
            };
            let step = self.step(&event, scan)?;
            if let Step::Hold | Step::HoldAndEnd = step {
                scan.run_start.get_or_insert(scan.at);
            }
            if let Step::Pass | Step::Hold = step {
                scan.at += event.bytes.len();
                continue;
            }
            let end = scan.at + event.bytes.len();
            if let Step::HoldAndEnd = step {
                scan.at = end;
            }
            let held = &mut self.transaction.contents.held;
            if !scan.in_payload && step != Step::Prepare {
                held.tail = scan.run_start.unwrap_or(scan.at)..scan.at;
            } else if let Some(run) = scan.take_run(self.format) {
                held.push_in_memory(run);
            }
            if step == Step::Prepare {
                self.prepare()?;
            }
            if self.transaction.ignored {
                self.transaction.contents.held.clear();
            }
            scan.at = end;
            self.transaction.timestamp = event.header.timestamp;
            return Ok(true);
        }
        self.hold_run(scan).map(|()| false)
    }

    /// Reads a format description, or says what is wrong with any other event that is not sound.
    #[cold]
    fn change_format(&mut self, input: &[u8], scan: &mut Scan<'_>) -> Result<(), BoxedCause> {
        let event = RawEvent::read(input, self.format)?;
        self.hold_run(scan)?;
        self.verifier.reset();
        self.format = Some(event.format);
        scan.at += event.bytes.len();
        Ok(())
    }

    #[inline(never)]
    fn hold_run(&mut self, scan: &mut Scan<'_>) -> Result<(), BoxedCause> {
        let Some(run) = scan.take_run(self.format) else { return Ok(()) };
        let held = &mut self.transaction.contents.held;
        Ok(held.push(run, scan.segment.stored_in.as_ref(), &mut self.spill).map_err(Cause::Spill)?)
    }

    #[inline(always)]
    fn step(&mut self, event: &RawEvent<'_>, scan: &mut Scan<'_>) -> Result<Step, BoxedCause> {
        let begun = self.transaction.state == State::Begun;
        match event.header.kind {
            kind if begun && (matches!(kind, EventType::TABLE_MAP | EventType::ANNOTATE_ROWS) || kind.holds_rows()) => {
                Ok(if self.drops_rows { Step::Pass } else { Step::Hold })
            }
            EventType::XID if begun => Ok(Step::End),
            EventType::GTID | EventType::ANONYMOUS_GTID | EventType::GTID_TAGGED => {
                self.open(GtidEvent::parse(event)?.gtid, State::Opened, scan)
            }
            EventType::MARIADB_GTID => {
                let event = MariaDbGtidEvent::parse(event)?;
                let state = if event.standalone { State::Opened } else { State::Begun };
                let step = self.open(Some(event.gtid), state, scan);
                self.transaction.ignored = event.tentative_alter;
                step
            }
            EventType::QUERY | EventType::QUERY_COMPRESSED => self.statement(&Query::parse(event)?, scan),
            _ => self.rare_step(*event, scan),
        }
    }

    #[inline(always)]
    fn open(&mut self, gtid: Option<Gtid>, state: State, scan: &mut Scan<'_>) -> Result<Step, BoxedCause> {
        if self.transaction.is_open() {
            if !self.in_relay_log {
                return Err(Cause::Unfinished(self.start.clone()).into());
            }
            scan.run_start = None;
            self.transaction.clear();
        }
        if !std::sync::Arc::ptr_eq(&self.start.file, &scan.segment.file) {
            self.start.file = scan.segment.file.clone();
        }
        self.start.offset = scan.segment.offset + scan.at as u64;
        (self.transaction.gtid, self.transaction.contents.gtid) = (gtid, gtid);
        self.transaction.state = state;
        Ok(Step::Pass)
    }

    /// Logs before 5.7 open a transaction with no GTID event.
    #[inline(always)]
    fn ensure_open(&mut self, scan: &mut Scan<'_>) -> Result<(), BoxedCause> {
        if self.transaction.is_open() { Ok(()) } else { self.open(None, State::Opened, scan).map(drop) }
    }

    /// The step for something that is a whole statement.
    #[inline(never)]
    fn hold_statement(&mut self, scan: &mut Scan<'_>) -> Result<Step, BoxedCause> {
        self.ensure_open(scan)?;
        self.transaction.contents.has_statements = true;
        self.transaction.contents.is_begun = self.transaction.state == State::Begun;
        Ok(if self.transaction.state == State::Begun { Step::Hold } else { Step::HoldAndEnd })
    }

    #[inline(always)]
    fn statement(&mut self, query: &Query<'_>, scan: &mut Scan<'_>) -> Result<Step, BoxedCause> {
        self.ensure_open(scan)?;
        self.transaction.contents.thread_id = Some(query.thread_id);
        match Control::parse(&query.sql()?) {
            Some(Control::Begin) => {
                self.transaction.state = State::Begun;
                Ok(Step::Pass)
            }
            Some(control) => self.control(control, scan),
            None => self.hold_statement(scan),
        }
    }

    #[inline(never)]
    fn control(&mut self, control: Control<'_>, scan: &mut Scan<'_>) -> Result<Step, BoxedCause> {
        let (transaction, server) = (&mut self.transaction, self.format.unwrap_or_default().server);
        let here = transaction.contents.held.len + scan.run_start.map_or(0, |start| (scan.at - start) as u64);
        match control {
            Control::Commit => return Ok(Step::End),
            Control::Rollback => {
                transaction.undo(0..here);
                return Ok(Step::End);
            }
            Control::Savepoint(name) => _ = transaction.savepoints.insert(savepoint_key(name, server), here),
            Control::RollbackTo(name) => {
                let name = savepoint_key(name, server);
                // A savepoint set before the first change is not logged. But beyond ASCII, the server may
                // take two names for one where we do not.
                let comparable = || name.is_ascii() && transaction.savepoints.keys().all(|other| other.is_ascii());
                match transaction.savepoints.get(&name) {
                    Some(&start) => transaction.undo(start..here),
                    None if transaction.savepoints.is_empty() || comparable() => transaction.undo(0..here),
                    None => transaction.defect = Some(Cause::UnknownSavepoint(name)),
                }
            }
            Control::XaCommit(id) => {
                let id = xa_key(id);
                self.transaction.xa_id.clone_from(&id);
                match self.prepared.take(&id) {
                    Some(contents) => self.transaction.contents = contents,
                    None => self.transaction.defect = Some(Cause::UnknownXa(id)),
                }
                return Ok(Step::End);
            }
            Control::XaRollback(id) => {
                self.prepared.take(&xa_key(id));
                return Ok(Step::End);
            }
            Control::Begin | Control::Nothing => {}
        }
        Ok(if transaction.state == State::Begun { Step::Pass } else { Step::End })
    }

    #[inline(never)]
    fn prepare(&mut self) -> Result<(), BoxedCause> {
        let contents = take(&mut self.transaction.contents);
        let id = take(&mut self.transaction.xa_id);
        self.prepared.committed.retain(|committed| *committed != id);
        // With part of it missing, it is as good as unknown, and that matters only if it commits.
        if self.transaction.defect.take().is_none() {
            self.prepared.insert(id, contents, &mut self.spill).map_err(Cause::Spill)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn rare_step(&mut self, event: RawEvent<'_>, scan: &mut Scan<'_>) -> Result<Step, BoxedCause> {
        Ok(match event.parse()? {
            Event::Rotate { file, .. } => self.note_ending(FileEnd::Rotated(file.into()), &event, scan),
            Event::PreviousGtids(earlier) if !self.in_relay_log => {
                // A server that crashes while it logs a transaction rolls it back, and leaves it out of this list.
                if self.transaction.is_open() && self.transaction.gtid.is_some_and(|gtid| !earlier.contains(&gtid)) {
                    scan.run_start = None;
                    self.transaction.clear();
                }
                self.gtids = self.gtids.take().map(|gtids| gtids.union(&earlier));
                Step::Pass
            }
            Event::Stop => self.note_ending(FileEnd::Stopped, &event, scan),
            Event::Payload(payload) if !scan.in_payload => {
                self.ensure_open(scan)?;
                self.hold_run(scan)?;
                self.scan_payload(&payload, event.format, scan.position())?;
                Step::End
            }
            Event::Payload(_) => return Err(binlog::Error::Malformed("nested payload").into()),
            Event::RowsQuery(_) if self.transaction.state == State::Begun && !self.drops_rows => Step::Hold,
            Event::TableMap(_) | Event::Rows(_) if event.format.server.number >= 50500 => {
                self.headless(Step::Hold, scan)?
            }
            // Early 5.1 logs a lone statement's rows with no BEGIN and no COMMIT.
            Event::Rows(rows) if rows.has(RowsEvent::STATEMENT_END) => {
                self.ensure_open(scan).map(|()| Step::HoldAndEnd)?
            }
            Event::TableMap(_) | Event::Rows(_) => self.ensure_open(scan).map(|()| Step::Hold)?,
            Event::Xid(_) => self.ensure_open(scan).map(|()| Step::End)?,
            Event::XaPrepare { one_phase, id } => {
                self.transaction.contents.is_xa = true;
                self.transaction.xa_id = id.to_string();
                let step = if one_phase { Step::End } else { Step::Prepare };
                if self.transaction.state == State::Begun { step } else { self.headless(step, scan)? }
            }
            Event::Unknown { .. } if event.header.has(Header::IGNORABLE) => Step::Pass,
            Event::Unknown { .. } if self.transaction.is_open() => self.hold_statement(scan).map(|_| Step::Hold)?,
            Event::Unknown { .. } | Event::Incident { .. } | Event::LoadQuery { .. } | Event::OldLoad { .. } => {
                self.hold_statement(scan)?
            }
            _ => Step::Pass,
        })
    }

    fn note_ending(&mut self, ending: FileEnd, event: &RawEvent<'_>, scan: &Scan<'_>) -> Step {
        self.ending = Some((scan.position().offset + u64::from(event.header.len), ending));
        Step::Pass
    }

    /// Marks a transaction whose first events are in a file that was not given.
    fn headless(&mut self, step: Step, scan: &mut Scan<'_>) -> Result<Step, BoxedCause> {
        self.ensure_open(scan)?;
        self.transaction.state = State::Begun;
        self.transaction.defect = Some(Cause::Headless);
        Ok(step)
    }

    /// Scans the one transaction that a payload holds.
    fn scan_payload(&mut self, payload: &Payload<'_>, format: LogFormat, position: Position) -> Result<(), BoxedCause> {
        let mut inflater = take(&mut self.inflater);
        let mut blocks = Blocks::new(inflater.open(payload)?, 0, payload.inflated_len);
        let mut segment = Segment { file: position.file, offset: position.offset, ..Segment::default() };
        let mut ended = false;
        self.format = Some(LogFormat { checksums: false, ..format });
        while let Some(bytes) = blocks.next().map_err(binlog::Error::from)? {
            segment.bytes = bytes;
            let mut scan = Scan { segment: &segment, in_payload: true, at: 0, run_start: None };
            if replace(&mut ended, self.scan_events(&mut scan)?) || scan.at < segment.bytes.len() {
                return Err(binlog::Error::Compression.into());
            }
        }
        if !ended || blocks.has_leftover() || payload.inflated_len.is_some_and(|len| len != blocks.offset()) {
            return Err(binlog::Error::Compression.into());
        }
        drop(blocks);
        self.format = Some(format);
        self.inflater = inflater;
        Ok(())
    }
}
