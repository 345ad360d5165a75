//! Cutting a byte stream into packets, and framing packets to send.

use bytes::BufMut;

use super::ProtocolError;
use super::response::ERROR;

/// A frame's header: three bytes of length, then a sequence number.
const HEADER: usize = 4;
/// A frame of this length is continued by the next one.
const FULL_FRAME: usize = 0xff_ffff;
/// The buffer's usual size: large enough to make system calls rare, and small enough to stay in the cache.
const BUFFER: usize = 256 << 10;
/// A buffer that has grown beyond this is given back once the packets are small again.
const LARGEST_KEPT: usize = 4 << 20;

/// Holds received bytes and lends whole packets out of them, keeping the sequence numbers of both directions.
///
/// Only a packet of 16 MB or more is copied, to join its frames. Memory follows the bytes received, never a length
/// that the server merely claims.
#[derive(Debug)]
pub struct Framer {
    buffer: Vec<u8>,
    /// `buffer[start..end]` has been received and not yet lent.
    start: usize,
    end: usize,
    sequence: u8,
    /// The size of the largest packet accepted.
    pub limit: usize,
    last_length: usize,
}

/// A packet whose frames have all arrived.
struct Extent {
    frames: usize,
    length: usize,
}

impl Framer {
    /// A framer that refuses packets of more than `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { buffer: Vec::new(), start: 0, end: 0, sequence: 0, limit, last_length: 0 }
    }

    /// Whether every byte received has been lent.
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// Lets `read` put bytes from the server at the front of a slice, which is never empty, and say how many.
    pub fn receive<E>(&mut self, read: impl FnOnce(&mut [u8]) -> Result<usize, E>) -> Result<usize, E> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let wanted = self.end + BUFFER / 2;
        if self.buffer.len() < wanted {
            self.buffer.resize(self.end + BUFFER, 0);
        } else if self.buffer.len() > LARGEST_KEPT && self.last_length.max(wanted) <= BUFFER {
            self.buffer.truncate(BUFFER);
            self.buffer.shrink_to_fit();
        }
        let room = &mut self.buffer[self.end..];
        let count = read(room)?.min(room.len());
        self.end += count;
        Ok(count)
    }

    /// Whether [`Self::next_packet`] has a packet to give.
    #[inline]
    pub fn has_packet(&self) -> Result<bool, ProtocolError> {
        Ok(self.extent()?.is_some())
    }

    /// The first byte of the next packet, if all of that packet is here.
    #[inline]
    pub fn peek(&self) -> Option<u8> {
        self.extent().ok()?.filter(|extent| extent.length > 0).map(|_| self.buffer[self.start + HEADER])
    }

    /// The next packet's payload, or `None` until more bytes are received.
    #[inline]
    pub fn next_packet(&mut self) -> Result<Option<&[u8]>, ProtocolError> {
        let Some(Extent { frames, length }) = self.extent()? else { return Ok(None) };
        let payload = self.start + HEADER;
        for frame in 1..frames {
            let joined = frame * FULL_FRAME;
            let from = payload + joined + frame * HEADER;
            self.buffer.copy_within(from..from + FULL_FRAME.min(length - joined), payload + joined);
        }
        self.start += frames * HEADER + length;
        self.sequence = self.sequence.wrapping_add(frames as u8);
        self.last_length = length;
        Ok(Some(&self.buffer[payload..payload + length]))
    }

    #[inline]
    fn extent(&self) -> Result<Option<Extent>, ProtocolError> {
        let mut rest = &self.buffer[self.start..self.end];
        let mut extent = Extent { frames: 0, length: 0 };
        while let Some((&[low, middle, high, found], body)) = rest.split_first_chunk() {
            let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
            let expected = self.sequence.wrapping_add(extent.frames as u8);
            // A server that hangs up sends its reason with whatever number it had reached.
            if found != expected && (extent.frames > 0 || length == 0 || body.first().is_some_and(|&b| b != ERROR)) {
                return Err(ProtocolError::OutOfOrder { expected, found });
            }
            extent = Extent { frames: extent.frames + 1, length: extent.length + length };
            if extent.length > self.limit {
                return Err(ProtocolError::TooLarge(self.limit));
            }
            let Some(after) = body.get(length..) else { break };
            if length < FULL_FRAME {
                return Ok(Some(extent));
            }
            rest = after;
        }
        Ok(None)
    }

    /// Starts a new exchange, as each command does.
    pub fn restart_sequence(&mut self) {
        self.sequence = 0;
    }

    /// The bytes that carry `payload` as the exchange's next packet.
    pub fn frame(&mut self, payload: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(payload.len() + (payload.len() / FULL_FRAME + 1) * HEADER);
        let terminator = payload.len().is_multiple_of(FULL_FRAME).then_some(&[][..]);
        for frame in payload.chunks(FULL_FRAME).chain(terminator) {
            out.put_uint_le(frame.len() as u64, 3);
            out.put_u8(self.sequence);
            out.put_slice(frame);
            self.sequence = self.sequence.wrapping_add(1);
        }
        out
    }
}
