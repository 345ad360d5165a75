//! Reading a stream of events in blocks that end between events.

use std::io::{self, Read};

use bytes::{Bytes, BytesMut};

use crate::binlog::{self, Header, LogFormat, RawEvent};

/// Small enough that a block is still in the core's cache when its rows are decoded.
const BLOCK_LEN: usize = 256 << 10;
const MOST_POOLED: usize = 32;

/// Cuts what a reader gives into blocks of whole events. A buffer is used again once nothing borrows it.
pub struct Blocks<R> {
    reader: R,
    block_len: usize,
    /// What has been read of the next event.
    partial: Bytes,
    /// Where `partial` starts.
    offset: u64,
    /// Whether the last event's header gave its true end, as in any binlog that a server wrote itself.
    positions_hold: bool,
    /// A failure that waits until the events read before it have been taken.
    failure: Option<io::Error>,
    ended: bool,
    pool: Vec<Bytes>,
}

impl<R: Read> Blocks<R> {
    /// Reads events that start at `offset` and take about `expected_len` bytes.
    pub fn new(reader: R, offset: u64, expected_len: Option<u64>) -> Self {
        let block_len =
            expected_len.map_or(BLOCK_LEN, |len| len.saturating_add(1).clamp(64, BLOCK_LEN as u64) as usize);
        let (partial, pool) = (Bytes::new(), Vec::new());
        Self { reader, block_len, partial, offset, positions_hold: false, failure: None, ended: false, pool }
    }

    /// Where the next block starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The next block, or `None` when no whole event is left.
    pub fn next(&mut self) -> io::Result<Option<Bytes>> {
        if self.ended {
            return self.failure.take().map_or(Ok(None), Err);
        }
        let mut buffer = self.take_buffer();
        let mut filled = self.partial.len();
        buffer[..filled].copy_from_slice(&self.partial);
        let whole = loop {
            filled = self.fill(&mut buffer, filled);
            let whole = self.pass_whole_events(&buffer[..filled]);
            self.ended |= self.is_damaged(&buffer[whole..filled]);
            if whole > 0 || self.ended {
                break whole;
            }
            buffer = grown(buffer)?;
        };
        let buffer = buffer.freeze();
        if buffer.len() == self.block_len && self.pool.len() < MOST_POOLED && !self.ended {
            self.pool.push(buffer.clone());
        }
        self.partial = buffer.slice(whole..filled);
        if whole == 0 { self.next() } else { Ok(Some(buffer.slice(..whole))) }
    }

    /// After the last block: whether bytes are left over.
    pub fn has_leftover(&self) -> bool {
        !self.partial.is_empty()
    }

    /// After the last block: whether the leftover starts with a wrong length, and is not merely cut short.
    pub fn leftover_is_damaged(&self) -> bool {
        self.is_damaged(&self.partial) || hides_a_last_event(&self.partial)
    }

    fn is_damaged(&self, partial: &[u8]) -> bool {
        Header::peek(partial).is_some_and(|header| {
            let contradicted =
                self.positions_hold && header.next_position != 0 && !states_its_end(&header, self.offset);
            // A copy that skips transactions contradicts itself at each gap, so a small event is left to its checksum.
            let len = header.len as usize;
            len < Header::LEN || contradicted && (self.ended || len > BLOCK_LEN)
        })
    }

    fn take_buffer(&mut self) -> BytesMut {
        let free = self.pool.iter().rposition(Bytes::is_unique).map(|index| self.pool.remove(index));
        let mut buffer = free.map_or_else(|| BytesMut::zeroed(self.block_len), BytesMut::from);
        buffer.resize(self.block_len.max(self.partial.len() + Header::LEN), 0);
        buffer
    }

    fn fill(&mut self, buffer: &mut [u8], mut filled: usize) -> usize {
        while filled < buffer.len() && !self.ended {
            match self.reader.read(&mut buffer[filled..]) {
                Ok(0) => self.ended = true,
                Ok(len) => filled += len,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => (self.failure, self.ended) = (Some(error), true),
            }
        }
        filled
    }

    /// Moves the offset past the whole events at the start of `bytes`, and returns their length.
    fn pass_whole_events(&mut self, bytes: &[u8]) -> usize {
        let (whole, last) = whole_events(bytes);
        self.offset += whole as u64;
        if let Some(header) = last {
            self.positions_hold = states_its_end(&header, self.offset - u64::from(header.len));
        }
        whole
    }
}

/// Doubles a buffer that holds the start of one event, so that memory follows the bytes that arrive and not the length
/// that was claimed.
#[cold]
fn grown(buffer: BytesMut) -> io::Result<BytesMut> {
    let claimed = Header::peek(&buffer).map_or(0, |header| header.len);
    let (len, mut buffer) = ((2 * buffer.len()).min(claimed as usize), Vec::from(buffer));
    buffer.try_reserve_exact(len - buffer.len()).map_err(|_| io::Error::other(binlog::Error::Memory(claimed)))?;
    buffer.resize(len, 0);
    Ok(Bytes::from(buffer).into())
}

/// Whether a sound event ends where `leftover` does. That shows a wrong length where positions cannot, as in a relay log.
fn hides_a_last_event(leftover: &[u8]) -> bool {
    let mut tails = (1..leftover.len()).rev().map(|at| &leftover[at..]);
    let last = tails.find(|tail| Header::peek(tail).is_some_and(|header| header.len as usize == tail.len()));
    last.is_some_and(|event| RawEvent::read(event, Some(LogFormat { checksums: true, ..LogFormat::default() })).is_ok())
}

fn states_its_end(header: &Header, offset: u64) -> bool {
    header.next_position == (offset + u64::from(header.len)) as u32
}

/// The whole events at the start of `bytes`, unverified.
pub fn events_in(mut bytes: &[u8], format: LogFormat) -> impl Iterator<Item = RawEvent<'_>> {
    std::iter::from_fn(move || RawEvent::frame(bytes, format).inspect(|event| bytes = &bytes[event.bytes.len()..]))
}

/// The length of the whole events at the start of `bytes`, and the header of the last.
pub fn whole_events(bytes: &[u8]) -> (usize, Option<Header>) {
    let (mut rest, mut last) = (bytes, bytes);
    while let Some(header) = Header::peek(rest)
        && (Header::LEN..=rest.len()).contains(&(header.len as usize))
    {
        (last, rest) = (rest, &rest[header.len as usize..]);
    }
    let whole = bytes.len() - rest.len();
    (whole, Header::peek(last).filter(|_| whole > 0))
}
