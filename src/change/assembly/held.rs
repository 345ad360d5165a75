//! A transaction's events, held in bounded memory until its outcome is known.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::binlog::LogFormat;
use crate::change::{Blocks, Position};

/// How much of one transaction, and of all prepared XA transactions together, stays in memory.
pub(crate) const MEMORY_BUDGET: u64 = 4 << 20;

/// Whole events that stand next to each other in one log file.
#[derive(Clone, Debug, Default)]
pub struct Segment {
    /// The file's base name.
    pub file: Arc<str>,
    /// Where the first event starts.
    pub offset: u64,
    /// The events.
    pub bytes: Bytes,
    /// The file itself, if it can be read again. A large transaction then needs no temporary copy. The decoder
    /// moves the file's cursor and puts it back, so no other thread may read the file meanwhile.
    pub stored_in: Option<Arc<File>>,
}

/// Where a run of events stands in the log.
#[derive(Clone, Debug, Default)]
pub(crate) struct RunOrigin {
    pub file: Arc<str>,
    pub offset: u64,
    /// The events came out of one payload event, and all share its offset.
    pub in_payload: bool,
    pub format: LogFormat,
}

impl RunOrigin {
    /// The position of the event that starts `at` bytes into the run.
    #[inline]
    pub fn position_of(&self, at: usize) -> Position {
        Position { file: self.file.clone(), offset: self.offset_of(at as u64) }
    }

    #[inline]
    fn offset_of(&self, at: u64) -> u64 {
        if self.in_payload { self.offset } else { self.offset + at }
    }
}

/// Consecutive events in memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Run {
    pub place: RunOrigin,
    pub bytes: Bytes,
}

enum Part {
    Memory(Run),
    Disk(RunOrigin, FileRange),
    Reading(RunOrigin, Box<Blocks<FileRange>>),
}

#[derive(Clone)]
struct FileRange {
    file: Arc<File>,
    range: Range<u64>,
}

impl Read for FileRange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.range.end - self.range.start).min(buffer.len() as u64) as usize;
        // The source is reading the same file, and must find its cursor where it left it.
        let cursor = self.file.stream_position()?;
        self.file.seek(SeekFrom::Start(self.range.start))?;
        let read = self.file.read_exact(&mut buffer[..wanted]);
        self.file.seek(SeekFrom::Start(cursor)).and(read)?;
        self.range.start += wanted as u64;
        Ok(wanted)
    }
}

/// The temporary file that takes what does not fit in memory.
#[derive(Default)]
pub(crate) struct Spill(Option<FileRange>);

impl Spill {
    fn append(&mut self, bytes: &[u8]) -> io::Result<FileRange> {
        let last = match &mut self.0 {
            Some(last) if Arc::strong_count(&last.file) > 1 => last,
            unused => unused.insert(FileRange { file: tempfile::tempfile()?.into(), range: 0..0 }),
        };
        last.file.seek(SeekFrom::Start(last.range.end))?;
        last.file.write_all(bytes)?;
        last.range = last.range.end..last.range.end + bytes.len() as u64;
        Ok(last.clone())
    }
}

/// Runs of events, in order.
#[derive(Default)]
pub(crate) struct HeldEvents {
    parts: VecDeque<Part>,
    /// The last events, as a part of the segment that is being read. Most transactions have no others.
    pub tail: Range<usize>,
    /// The bytes pushed so far.
    pub len: u64,
}

impl HeldEvents {
    #[inline]
    pub fn push_in_memory(&mut self, run: Run) {
        self.len += run.bytes.len() as u64;
        self.parts.push_back(Part::Memory(run));
    }

    /// Keeps `run` in memory while the budget lasts, and after that on disk.
    pub fn push(&mut self, run: Run, stored_in: Option<&Arc<File>>, spill: &mut Spill) -> io::Result<()> {
        if self.len < MEMORY_BUDGET {
            self.push_in_memory(run);
            return Ok(());
        }
        let Run { place, bytes } = run;
        self.len += bytes.len() as u64;
        let extent = match stored_in {
            Some(file) => FileRange { file: file.clone(), range: place.offset..place.offset + bytes.len() as u64 },
            None => spill.append(&bytes)?,
        };
        match self.parts.back_mut() {
            Some(Part::Disk(last_place, last))
                if Arc::ptr_eq(&last.file, &extent.file)
                    && last.range.end == extent.range.start
                    && (&last_place.file, last_place.format) == (&place.file, place.format)
                    && last_place.offset_of(last.range.end - last.range.start) == place.offset =>
            {
                last.range.end = extent.range.end;
            }
            _ => self.parts.push_back(Part::Disk(place, extent)),
        }
        Ok(())
    }

    /// Lets go of the blocks that the runs were cut from, for a long wait. Without `spill`, runs are copied.
    pub fn detach(&mut self, mut spill: Option<&mut Spill>) -> io::Result<()> {
        for part in &mut self.parts {
            match (&mut *part, &mut spill) {
                (Part::Memory(run), Some(spill)) => *part = Part::Disk(run.place.clone(), spill.append(&run.bytes)?),
                (Part::Memory(run), None) => run.bytes = Bytes::copy_from_slice(&run.bytes),
                _ => {}
            }
        }
        Ok(())
    }

    /// Every run, if all are in memory.
    pub fn in_memory(&self) -> Option<Vec<Run>> {
        self.parts.iter().map(|part| if let Part::Memory(run) = part { Some(run.clone()) } else { None }).collect()
    }

    #[inline]
    pub fn has_runs(&self) -> bool {
        !self.parts.is_empty()
    }

    /// Takes the first run, reading it back if it is on disk.
    #[inline]
    pub fn pop(&mut self) -> io::Result<Option<Run>> {
        loop {
            let (place, mut blocks) = match self.parts.pop_front() {
                None => return Ok(None),
                Some(Part::Memory(run)) => return Ok(Some(run)),
                Some(Part::Disk(place, extent)) => (place, Box::new(Blocks::new(extent, 0, None))),
                Some(Part::Reading(place, blocks)) => (place, blocks),
            };
            let offset = place.offset_of(blocks.offset());
            if let Some(bytes) = blocks.next()? {
                self.parts.push_front(Part::Reading(place.clone(), blocks));
                return Ok(Some(Run { place: RunOrigin { offset, ..place }, bytes }));
            }
            if blocks.has_leftover() {
                return Err(io::Error::other("the file changed while it was being read"));
            }
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.parts.clear();
        self.len = 0;
        self.tail = 0..0;
    }
}
