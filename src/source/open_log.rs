//! Reading one log, block by block.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

use super::{Error, Input};
use crate::binlog::{self, Event, EventType, GtidEvent, Header, LogFormat, MAGIC, RawEvent, check_magic};
use crate::change::{self, Blocks, Cause, Position, Segment};

/// The position of a file's first event.
pub(crate) const FIRST_EVENT: u64 = MAGIC.len() as u64;
const GZIP_MAGIC: [u8; 2] = [0x1F, 0x8B];
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];
/// Parallel zstd tools start with a skippable frame.
const ZSTD_SKIPPABLE_MAGIC: [u8; 4] = [0x50, 0x2A, 0x4D, 0x18];

/// An open log, which gives [`Segment`]s of whole events. It verifies only the first event.
pub struct OpenLog {
    /// The name in positions.
    pub name: Arc<str>,
    /// When the log was begun, in seconds since 1970.
    pub created: u32,
    /// The server that wrote it.
    pub server_id: u32,
    /// Whether it is its server's first log since starting.
    pub follows_startup: bool,
    /// Whether the server had not closed it: it is still writing, or it crashed.
    pub in_use: bool,
    /// Whether a replica wrote it.
    pub is_relay_log: bool,
    first: Option<Segment>,
    blocks: Blocks<Box<dyn Read + Send>>,
    stored_in: Option<Arc<File>>,
}

/// Counts the stored bytes, before any decompression.
struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&len| _ = self.1.fetch_add(len as u64, Ordering::Relaxed))
    }
}

impl OpenLog {
    /// Opens `input`, and adds to `bytes_read` as it goes.
    pub fn open(input: Input, bytes_read: Arc<AtomicU64>) -> Result<Self, Error> {
        let (name, stored_len) = (Arc::<str>::from(input.name()), input.stored_len());
        let error = |offset: usize, cause: Cause| change::Error::new(Position::new(name.clone(), offset as u64), cause);
        let (mut first, mut stored_in) = (None, None);
        let stored: Box<dyn Read + Send> = match input {
            Input::Path(path) => {
                let file = Arc::new(File::open(&path).map_err(|source| Error::Open { path, source })?);
                stored_in = stored_len.map(|_| file.clone());
                Box::new(file)
            }
            Input::Reader(_, reader) => reader,
            Input::Memory(_, bytes) => {
                // The whole events are lent as they are, and only what is left of a cut one is read.
                let (magic, events) = bytes.split_at(MAGIC.len().min(bytes.len()));
                let whole = change::whole_events(events).0;
                first = (whole > 0).then(|| bytes.slice_ref(&events[..whole]));
                bytes_read.fetch_add(whole as u64, Ordering::Relaxed);
                Box::new(
                    io::Cursor::new(bytes.slice_ref(magic)).chain(io::Cursor::new(bytes.slice_ref(&events[whole..]))),
                )
            }
        };
        let (start, reader, is_plain) =
            decompress(Counted(stored, bytes_read)).map_err(|cause| error(0, Cause::Read(cause)))?;
        check_magic(&start).map_err(|cause| error(0, cause.into()))?;
        let offset = MAGIC.len() + first.as_ref().map_or(0, Bytes::len);
        let mut log = Self {
            name: name.clone(),
            created: 0,
            server_id: 0,
            follows_startup: false,
            in_use: false,
            is_relay_log: false,
            first: first.map(|bytes| Segment { file: name.clone(), offset: FIRST_EVENT, bytes, stored_in: None }),
            blocks: Blocks::new(reader, offset as u64, stored_len.filter(|_| is_plain)),
            stored_in: stored_in.filter(|_| is_plain),
        };
        let first = log.next_segment()?.ok_or_else(|| error(MAGIC.len(), binlog::Error::Cut.into()))?;
        log.describe(&first.bytes).map_err(|cause| error(MAGIC.len(), cause.into()))?;
        log.first = Some(first);
        Ok(log)
    }

    /// Opens a second handle on `input`, unless it can be read only once.
    pub(super) fn reopen(input: &Input) -> Option<Result<Self, Error>> {
        Some(Self::open(input.try_clone()?, Arc::default()))
    }

    fn describe(&mut self, events: &[u8]) -> Result<(), binlog::Error> {
        let event = RawEvent::read(events, None)?;
        self.created = event.header.timestamp;
        self.server_id = event.header.server_id;
        self.in_use = event.header.has(Header::IN_USE);
        self.follows_startup =
            matches!(event.parse()?, Event::FormatDescription(description) if description.started != 0);
        // Old replicas set no flag, but they too begin with the source's rotation, which is not the file's last event.
        let second = Header::peek(&events[event.bytes.len()..]);
        self.is_relay_log = event.header.has(Header::RELAY_LOG)
            || second
                .is_some_and(|second| second.kind == EventType::ROTATE && second.server_id != event.header.server_id);
        Ok(())
    }

    /// A time by which everything in the logs before this one had been logged, as far as its first events show.
    ///
    /// [`Self::created`] will not do: it is when the statement that filled the previous log began, and others may have
    /// committed there for as long as that ran.
    pub(super) fn begun_by(&self) -> Option<u32> {
        let mut latest = None;
        for event in sound_events(&self.first.as_ref()?.bytes, None) {
            match event.parse() {
                Ok(Event::Gtid(GtidEvent { commit_micros: Some(micros), .. })) => {
                    return Some(self.created.max((micros / 1_000_000) as u32));
                }
                Ok(Event::Query(_) | Event::Xid(_)) => latest = latest.max(Some(event.header.timestamp)),
                _ => {}
            }
        }
        latest.map(|latest| latest.max(self.created))
    }

    /// The next events, or `None` when no whole one is left.
    pub fn next_segment(&mut self) -> Result<Option<Segment>, change::Error> {
        if self.first.is_some() {
            return Ok(self.first.take());
        }
        let offset = self.blocks.offset();
        let bytes = self.blocks.next().map_err(|cause| change::Error::new(self.position(), Cause::Read(cause)))?;
        if bytes.is_none() && self.blocks.leftover_is_damaged() {
            return Err(change::Error::new(self.position(), binlog::Error::Length));
        }
        Ok(bytes.map(|bytes| Segment { file: self.name.clone(), offset, bytes, stored_in: self.stored_in.clone() }))
    }

    /// Where the whole events read so far end.
    pub fn position(&self) -> Position {
        Position::new(self.name.clone(), self.blocks.offset())
    }

    /// After the last segment: whether the log ends in the middle of an event.
    pub fn is_cut(&self) -> bool {
        self.blocks.has_leftover()
    }
}

/// The verified events at the start of `bytes`, up to any damage. `format` is `None` at the start of a log.
pub(super) fn sound_events(bytes: &[u8], format: Option<LogFormat>) -> impl Iterator<Item = RawEvent<'_>> {
    let mut rest = bytes;
    std::iter::successors(RawEvent::read(rest, format).ok(), move |last| {
        rest = &rest[last.bytes.len()..];
        RawEvent::read(rest, Some(last.format)).ok()
    })
}

/// Returns the first bytes of what `stored` holds, a reader of the rest, and whether it was not compressed.
fn decompress(mut stored: impl Read + Send + 'static) -> io::Result<(Vec<u8>, Box<dyn Read + Send>, bool)> {
    fn read_start(reader: &mut impl Read) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        reader.take(MAGIC.len() as u64).read_to_end(&mut start).map(|_| start)
    }
    let start = read_start(&mut stored)?;
    let is_gzip = start.starts_with(&GZIP_MAGIC);
    if !is_gzip && start != ZSTD_MAGIC && start != ZSTD_SKIPPABLE_MAGIC {
        return Ok((start, Box::new(stored), true));
    }
    let stored = BufReader::with_capacity(128 << 10, io::Cursor::new(start).chain(stored));
    let mut reader: Box<dyn Read + Send> = match is_gzip {
        true => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
        false => {
            let mut decoder = zstd::Decoder::with_buffer(stored)?;
            // As `zstd --long=31` writes. Only as much of the window as is filled takes memory.
            decoder.window_log_max(31)?;
            Box::new(decoder)
        }
    };
    Ok((read_start(&mut reader)?, reader, false))
}
