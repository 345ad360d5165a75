//! A server's dump, as segments with true positions.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;

use super::{Dump, DumpStart, LogFile, PinnedServer};
use crate::binlog::{self, Event, EventType, Header, LogFormat, RawEvent};
use crate::change::{self, EventsDigest, Position, Segment};
use crate::client::{self, DumpFault};
use crate::source::{Error, FIRST_EVENT};

/// Heartbeats also pace an idle stream: its checkpoints, its status, and how soon it sees a request to stop.
const HEARTBEAT: Duration = Duration::from_millis(200);
const SEGMENT_LEN: usize = 256 << 10;
/// Well clear of the small numbers that people give to servers.
pub const RANDOM_IDS: RangeInclusive<u32> = 1 << 24..=i32::MAX as u32;

/// Events state their positions in 32 bits, so in a longer file those wrap around.
const WRAP: u64 = 1 << 32;

/// Reads a server's log on a connection of its own.
pub(crate) struct LogReader {
    server: PinnedServer,
    pub dump: Dump,
    log: Segmenter,
    server_id: u32,
    by_gtid: bool,
}

/// Gathers a dump's events into segments, and counts their positions.
#[derive(Default)]
struct Segmenter {
    format: LogFormat,
    /// Where the next event stands.
    position: Position,
    /// Events before this offset of the first file are not wanted.
    skip_to: u64,
    /// The files in which a dump by GTID may pass over a whole [`WRAP`].
    long_files: Vec<LogFile>,
    /// The events since the last segment, which end at `position`.
    events: BytesMut,
    segments: VecDeque<Segment>,
    /// The latest files, and when each was begun.
    created: VecDeque<(Arc<str>, u32)>,
    idle: bool,
}

impl LogReader {
    pub fn open(server: &PinnedServer, start: &DumpStart, server_id: u32) -> Result<Self, Error> {
        let (start, skip_to) = match start {
            // The request has only 32 bits for the offset.
            DumpStart::At(Position { file, offset }) if *offset >= WRAP => {
                (&DumpStart::At(Position::new(file.clone(), FIRST_EVENT)), *offset)
            }
            _ => (start, 0),
        };
        let mut connection = server.connect()?;
        connection.set_read_timeout(Some(server.options.connect_timeout.max(5 * HEARTBEAT)))?;
        let by_gtid = matches!(start, DumpStart::After(_));
        let mut long_files = if by_gtid { connection.log_files()? } else { Vec::new() };
        long_files.retain(|file| file.size >= WRAP);
        let log = Segmenter { skip_to, long_files, ..Segmenter::default() };
        let dump = connection.dump(start, server_id, HEARTBEAT)?;
        Ok(Self { server: server.clone(), dump, log, server_id, by_gtid })
    }

    /// A reader for a short look at the log, beside the stream's own.
    pub fn secondary(server: &PinnedServer, from: &Position) -> Result<Self, Error> {
        Self::open(server, &DumpStart::At(from.clone()), fastrand::u32(RANDOM_IDS))
    }

    /// Waits for the next events, and takes all that have come, up to `limit`. A heartbeat gives an empty segment.
    pub fn next(&mut self, limit: Option<&Position>) -> Result<Segment, Error> {
        loop {
            if let Some(segment) = self.log.segments.pop_front() {
                return Ok(segment);
            }
            loop {
                let event = match self.dump.next_event() {
                    Ok(event) => event,
                    Err(error) => break self.pass_torn_end(error)?,
                };
                while let Some(earliest) =
                    self.log.take(event).map_err(|cause| change::Error::new(self.log.position.clone(), cause))?
                {
                    self.log.position.offset = find_offset(&self.server, &self.log.position, earliest, event)?;
                }
                let Position { file, offset } = &self.log.position;
                let at_limit = limit.is_some_and(|limit| *offset >= limit.offset && *file == limit.file);
                if at_limit || self.log.events.len() >= SEGMENT_LEN || !self.dump.has_buffered_event() {
                    break;
                }
            }
            self.log.end_segment();
        }
    }

    /// MariaDB leaves the event that it was writing when it crashed half written, and its dump stops there. If that is
    /// the `error`, this goes on in the next file, whose list of GTIDs shows that nothing committed is passed over.
    #[cold]
    fn pass_torn_end(&mut self, error: client::Error) -> Result<(), Error> {
        let at = self.log.position.clone();
        if !(self.log.format.server.is_mariadb()
            && matches!(error, client::Error::Dump { fault: DumpFault::BadPosition, .. }))
        {
            return Err(error.into());
        }
        let mut connection = self.server.connect()?;
        let Some(next) = connection.log_files()?.iter().map(LogFile::start).find(|start| *start > at) else {
            return Err(error.into());
        };
        match connection.mariadb_gtids_at(&next)?.zip(connection.mariadb_gtids_at(&at)?) {
            Some((committed, reached)) if committed.is_subset(&reached) => {}
            _ => return Err(error.into()),
        }
        if self.by_gtid {
            // A new dump by GTID starts in the next file by itself.
            return Err(client::Error::lost(format!("its log is cut off at {at}")).into());
        }
        self.dump = Self::open(&self.server, &DumpStart::At(next), self.server_id)?.dump;
        Ok(())
    }

    /// The events in the segment that [`Self::next`] gave last.
    pub fn events_in<'a>(&self, segment: &'a Segment) -> impl Iterator<Item = RawEvent<'a>> + use<'a> {
        change::events_in(&segment.bytes, self.log.format)
    }

    /// Whether the server had nothing more to send when it was last heard from.
    pub fn is_idle(&self) -> bool {
        self.log.idle
    }

    /// When a file that was read lately was begun.
    pub fn file_created(&self, file: &str) -> Option<u32> {
        self.log.created.iter().rfind(|(name, _)| **name == *file).map(|&(_, created)| created)
    }
}

/// When the server began `file`, in seconds since 1970.
pub(crate) fn file_created(server: &PinnedServer, file: &str) -> Result<u32, Error> {
    fingerprint(server, &Position::new(file, FIRST_EVENT), 0).map(|found| found.created)
}

/// What tells a log file from another of the same name.
pub(crate) struct Fingerprint {
    /// When the server began it.
    pub created: u32,
    pub sample: Option<EventsDigest>,
}

/// Samples the events that start between `from` and the offset `end`, if any do. The file's format description is not
/// among them, since the server edits it as it sends it.
pub(crate) fn fingerprint(server: &PinnedServer, from: &Position, end: u64) -> Result<Fingerprint, Error> {
    let mut reader = LogReader::secondary(server, from)?;
    let limit = Position::new(from.file.clone(), end);
    let description = reader.next(Some(&limit))?;
    let mut events = Vec::new();
    let mut reached = description.offset + description.bytes.len() as u64;
    while reached < end {
        let segment = reader.next(Some(&limit))?;
        let is_next = segment.file == from.file && (events.is_empty() || segment.offset == reached);
        if !is_next || segment.bytes.is_empty() {
            break;
        }
        reached = segment.offset + segment.bytes.len() as u64;
        events.extend_from_slice(&segment.bytes);
    }
    let sample = (!events.is_empty()).then(|| EventsDigest::of(reached - events.len() as u64, &events));
    Ok(Fingerprint { created: reader.log.created.front().map_or(0, |&(_, created)| created), sample })
}

/// Reads on by position, to learn whether `event` stands at `offset` or some multiple of [`WRAP`] later.
fn find_offset(server: &PinnedServer, from: &Position, mut offset: u64, event: &[u8]) -> Result<u64, Error> {
    let mut reader = LogReader::secondary(server, from)?;
    loop {
        server.stop.check()?;
        let segment = reader.next(None)?;
        if segment.file != from.file {
            return Err(Error::Refused(format!("the server sent an event that its log lacks after {from}")));
        }
        match offset.checked_sub(segment.offset).and_then(|at| segment.bytes.get(at as usize..)) {
            Some(bytes) if bytes.starts_with(event) => return Ok(offset),
            Some([_, ..]) => offset += WRAP,
            _ => {}
        }
    }
}

impl Segmenter {
    /// The size of the present file, if it is one of `long_files`.
    fn long_size(&self) -> Option<u64> {
        self.long_files.iter().find(|file| *file.name == *self.position.file).map(|file| file.size)
    }

    /// Takes an event, unless its stated position fits more than one offset: then this gives the earliest.
    #[inline]
    fn take(&mut self, event: &[u8]) -> Result<Option<u64>, binlog::Error> {
        let header =
            Header::peek(event).filter(|header| header.len as usize == event.len()).ok_or(binlog::Error::Length)?;
        self.idle = false;
        match header.kind {
            EventType::HEARTBEAT | EventType::HEARTBEAT_V2 => self.heartbeat(event)?,
            EventType::ROTATE if header.timestamp == 0 || header.has(Header::ARTIFICIAL) => self.switch_file(event)?,
            EventType::FORMAT_DESCRIPTION => self.describe(event)?,
            // The server decrypts what it sends, and its made-up events stand nowhere in the file.
            kind if kind == EventType::START_ENCRYPTION || header.has(Header::ARTIFICIAL) => {}
            _ => {
                // The header has only the low half of the end, or nothing. It differs from our count where the server
                // has left transactions out.
                let start = header.next_position.wrapping_sub(header.len);
                let gap = if header.next_position == 0 { 0 } else { start.wrapping_sub(self.position.offset as u32) };
                if gap > 0 {
                    self.end_segment();
                    let earliest = self.position.offset + u64::from(gap);
                    if self.long_size().is_some_and(|size| earliest + WRAP < size) {
                        return Ok(Some(earliest));
                    }
                    self.position.offset = earliest;
                }
                if self.position.offset >= self.skip_to {
                    self.events.extend_from_slice(event);
                }
                self.position.offset += u64::from(header.len);
            }
        }
        Ok(None)
    }

    fn end_segment(&mut self) {
        if !self.events.is_empty() {
            let bytes = self.events.split().freeze();
            self.push_segment(bytes, self.position.offset);
        }
    }

    fn push_segment(&mut self, bytes: bytes::Bytes, end: u64) {
        let offset = end.saturating_sub(bytes.len() as u64);
        self.segments.push_back(Segment { file: self.position.file.clone(), offset, bytes, stored_in: None });
    }

    fn heartbeat(&mut self, event: &[u8]) -> Result<(), binlog::Error> {
        self.end_segment();
        if let Event::Heartbeat { file, position: Some(offset) } = self.made_up(event)?.parse()?
            && *file == *self.position.file
            && self.long_size().is_none()
        {
            self.position.offset = self.position.offset.max(offset);
        }
        self.idle = true;
        self.push_segment(bytes::Bytes::new(), self.position.offset.max(self.skip_to));
        Ok(())
    }

    fn switch_file(&mut self, event: &[u8]) -> Result<(), binlog::Error> {
        self.end_segment();
        if let Event::Rotate { file, position } = self.made_up(event)?.parse()? {
            self.skip_to = if self.position.file.is_empty() { self.skip_to } else { 0 };
            self.position = Position::new(file, position);
        }
        Ok(())
    }

    /// Between two files, servers differ on whose checksum setting a made-up event follows.
    fn made_up<'a>(&self, event: &'a [u8]) -> Result<RawEvent<'a>, binlog::Error> {
        let read = |checksums| RawEvent::read(event, Some(LogFormat { checksums, ..self.format }));
        read(true).or_else(|_| read(false))
    }

    fn describe(&mut self, event: &[u8]) -> Result<(), binlog::Error> {
        self.end_segment();
        let description = RawEvent::read(event, None)?;
        self.format = description.format;
        self.created.push_back((self.position.file.clone(), description.header.timestamp));
        self.created.drain(..self.created.len().saturating_sub(16));
        // When the dump starts in the middle of a file, the description is placed to end there.
        self.position.offset = self.position.offset.max(FIRST_EVENT + event.len() as u64);
        self.push_segment(bytes::Bytes::copy_from_slice(event), self.position.offset.max(self.skip_to));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEN: u32 = 100;

    fn event(stated_end: u32) -> [u8; LEN as usize] {
        let mut event = [0; LEN as usize];
        event[4] = EventType::XID.0;
        event[9..13].copy_from_slice(&LEN.to_le_bytes());
        event[13..17].copy_from_slice(&stated_end.to_le_bytes());
        event
    }

    /// Where the segments start, when events with these stated ends follow `offset`.
    fn starts(offset: u64, stated_ends: &[u32]) -> Vec<(u64, usize)> {
        let mut log = Segmenter { position: Position::new("binlog.000001", offset), ..Segmenter::default() };
        for &end in stated_ends {
            assert_eq!(log.take(&event(end)).unwrap(), None);
        }
        log.end_segment();
        log.segments.iter().map(|segment| (segment.offset, segment.bytes.len() / LEN as usize)).collect()
    }

    #[test]
    fn offsets_go_on_past_four_gibibytes() {
        let start = (1 << 32) - 150;
        assert_eq!(starts(start, &[u32::MAX - 49, 50, 150]), [(start, 3)]);
        assert_eq!(starts(start, &[u32::MAX - 49, 1050]), [(start, 1), ((1 << 32) + 950, 1)]);
    }

    #[test]
    fn a_gap_that_may_hide_a_wrap_is_not_guessed() {
        let long_files = vec![LogFile { name: "binlog.000001".into(), size: WRAP + 2000 }];
        let mut log = Segmenter { position: Position::new("binlog.000001", 400), long_files, ..Segmenter::default() };
        assert_eq!((log.take(&event(1000)).unwrap(), log.position.offset), (Some(900), 400));
        assert_eq!((log.take(&event(3000)).unwrap(), log.position.offset), (None, 3000));
    }

    /// MariaDB 11.4 states no end for the events inside a transaction.
    #[test]
    fn events_with_no_stated_end_are_counted() {
        assert_eq!(starts(400, &[500, 0, 0, 800, 2100]), [(400, 4), (2000, 1)]);
    }
}
