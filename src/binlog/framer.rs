//! Owned events, cut from a buffer as its bytes arrive.

use bytes::{Buf, Bytes};

use super::{Error, Header, LogFormat, MAGIC, RawEvent, check_magic};

/// A verified event that owns its bytes, so it can be kept or sent to another thread.
///
/// It shares the buffer that it was cut from: a clone counts a reference, and the whole allocation lives as long as
/// any of its frames.
#[derive(Clone, Debug)]
pub struct Frame {
    offset: u64,
    header: Header,
    bytes: Bytes,
    format: LogFormat,
}

impl Frame {
    /// Lends the event, to be parsed.
    pub fn event(&self) -> RawEvent<'_> {
        RawEvent { header: self.header, bytes: &self.bytes, format: self.format }
    }

    /// Where the event starts in its log.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The whole event, with its header and any checksum. [`Bytes::slice_ref`] on it keeps a part that parsing lent.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }
}

/// Cuts a log into [`Frame`]s as its bytes arrive, in pieces of any size. The default is at the start of a file.
///
/// ```
/// use rowtide::binlog::{BytesMut, Event, Framer};
///
/// let (mut framer, mut buffer, mut frames) = (Framer::default(), BytesMut::new(), Vec::new());
/// for piece in std::fs::read("testdata/shop.binlog")?.chunks(100) {
///     buffer.extend_from_slice(piece);
///     while let Some(frame) = framer.cut(&mut buffer)? {
///         frames.push(frame);
///     }
/// }
/// framer.finish(&buffer)?;
///
/// let is_commit = |event| matches!(event, Ok(Event::Xid(_)));
/// assert!(frames.iter().any(|frame| is_commit(frame.event().parse())));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Framer {
    /// Zero until the magic number has been passed.
    offset: u64,
    format: Option<LogFormat>,
}

impl Framer {
    /// Goes on in the middle of a log, with the event at `offset`. The `format` is that of the event before it.
    pub fn resume(offset: u64, format: LogFormat) -> Self {
        Self { offset, format: Some(format) }
    }

    /// Where the next event starts, or where the error was.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Verifies the event at the front of `buffer` and takes it off, or gives `None` until all of it is there.
    ///
    /// From [`Bytes`] or [`BytesMut`](bytes::BytesMut), nothing is copied. An event in error is left in the buffer.
    /// A damaged header may claim up to 4 GiB, so put your own limit on how far `buffer` grows.
    pub fn cut(&mut self, buffer: &mut (impl Buf + AsRef<[u8]>)) -> Result<Option<Frame>, Error> {
        if self.awaits_magic() {
            let Some(magic) = buffer.as_ref().get(..MAGIC.len()) else { return Ok(None) };
            check_magic(magic)?;
            buffer.advance(MAGIC.len());
            self.offset = MAGIC.len() as u64;
        }
        let RawEvent { header, format, .. } = match RawEvent::read(buffer.as_ref(), self.format) {
            Err(Error::Cut) => return Ok(None),
            event => event?,
        };
        let frame = Frame { offset: self.offset, header, bytes: buffer.copy_to_bytes(header.len as usize), format };
        *self = Self::resume(self.offset + u64::from(header.len), format);
        Ok(Some(frame))
    }

    /// Checks that the log may end here, given the `rest` that [`Self::cut`] left in the buffer.
    pub fn finish(&self, rest: &[u8]) -> Result<(), Error> {
        if self.awaits_magic() {
            check_magic(rest)?;
        }
        if rest.is_empty() { Ok(()) } else { Err(Error::Cut) }
    }

    fn awaits_magic(&self) -> bool {
        self.offset == 0 && self.format.is_none()
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;

    use super::*;
    use crate::binlog::Events;

    const LOG: &[u8] = include_bytes!("../../testdata/shop.binlog");

    /// Each event's offset, bytes and format, and then any error.
    type Reading = Vec<Result<(u64, Vec<u8>, LogFormat), Error>>;

    fn all_at_once(log: &[u8]) -> Reading {
        let events = Events::new(log).map_or_else(|error| vec![Err(error)], Vec::from_iter);
        events.into_iter().map(|found| found.map(|(at, event)| (at, event.bytes.into(), event.format))).collect()
    }

    fn in_pieces(log: &[u8], piece_len: usize) -> Reading {
        let (mut framer, mut buffer, mut reading) = (Framer::default(), BytesMut::new(), Reading::new());
        let fed = log.chunks(piece_len).try_for_each(|piece| {
            buffer.extend_from_slice(piece);
            while let Some(frame) = framer.cut(&mut buffer)? {
                reading.push(Ok((frame.offset(), frame.event().bytes.into(), frame.event().format)));
            }
            Ok(())
        });
        reading.extend(fed.and_then(|()| framer.finish(&buffer)).err().map(Err));
        reading
    }

    #[test]
    fn pieces_of_any_size_give_the_events_of_the_whole() {
        for log in [LOG, include_bytes!("../../testdata/no-checksums.binlog"), b"\xFDbin and secrets", b"ab"] {
            for piece_len in [1, 3, 19, 100, log.len()] {
                assert_eq!(in_pieces(log, piece_len), all_at_once(log));
            }
        }
    }

    #[test]
    fn a_cut_or_damaged_log_ends_in_the_error_of_the_whole() {
        for at in 0..LOG.len() {
            assert_eq!(in_pieces(&LOG[..at], 50), all_at_once(&LOG[..at]), "cut at {at}");
            let mut damaged = LOG.to_vec();
            damaged[at] ^= 1 << (at % 8);
            assert_eq!(in_pieces(&damaged, 50), all_at_once(&damaged), "damaged at {at}");
        }
    }

    #[test]
    fn frames_and_their_clones_point_into_the_buffer() {
        fn check(mut buffer: impl Buf + AsRef<[u8]>) {
            let start = buffer.as_ref().as_ptr().addr();
            let mut framer = Framer::default();
            while let Some(frame) = framer.cut(&mut buffer).unwrap() {
                assert_eq!(Frame::clone(&frame).bytes().as_ptr().addr(), start + frame.offset() as usize);
            }
            assert_eq!(framer.offset(), LOG.len() as u64);
        }
        check(Bytes::from(LOG.to_vec()));
        check(BytesMut::from(LOG));
    }

    #[test]
    fn it_resumes_at_an_event_and_stays_at_a_damaged_one() {
        let (offset, event) = Events::new(LOG).unwrap().nth(2).unwrap().unwrap();
        let mut framer = Framer::resume(offset, event.format);
        let mut buffer = BytesMut::from(&LOG[offset as usize..]);
        buffer[Header::LEN] ^= 1;
        assert_eq!(framer.cut(&mut buffer).unwrap_err(), Error::Checksum);
        buffer[Header::LEN] ^= 1;
        let frame = framer.cut(&mut buffer).unwrap().unwrap();
        assert_eq!((frame.offset(), frame.event().parse()), (offset, event.parse()));
    }
}
