//! The CRC32 that ends each event.

/// The CRC32 of any bytes followed by their own CRC32.
const RESIDUE: u32 = 0x2144_DF1C;

/// Whether `event` ends in its own checksum.
#[inline]
pub fn is_intact(event: &[u8]) -> bool {
    crc32fast::hash(event) == RESIDUE
}

/// Checks one buffer's events in order. Small ones go many to a pass, since setting up a CRC costs more than they do.
#[cfg(feature = "files")]
#[derive(Default)]
pub struct Verifier {
    /// Where the events of the last pass end.
    passed: usize,
    all_were_intact: bool,
    joined: Vec<u8>,
}

#[cfg(feature = "files")]
impl Verifier {
    const SMALL: usize = 512;
    const PASS: usize = 8 << 10;

    /// Forgets the last buffer.
    pub fn reset(&mut self) {
        self.passed = 0;
    }

    /// Whether the event of `len` bytes that starts `at` a place in `events` is intact.
    #[inline]
    pub fn check(&mut self, events: &[u8], at: usize, len: usize) -> bool {
        (at < self.passed && self.all_were_intact) || self.check_afresh(events, at, len)
    }

    #[inline(never)]
    fn check_afresh(&mut self, events: &[u8], at: usize, len: usize) -> bool {
        if at >= self.passed && len <= Self::SMALL {
            self.passed = at + self.pass(&events[at..events.len().min(at + Self::PASS)]);
        }
        (at < self.passed && self.all_were_intact) || is_intact(&events[at..at + len])
    }

    /// Checks the small, whole events at the start of `events` together, and returns their length.
    ///
    /// An intact event leaves the CRC's register at a constant. Adding its difference from the initial value to the
    /// start of the next event has the effect of beginning anew, while any error is carried on to the end.
    fn pass(&mut self, events: &[u8]) -> usize {
        use super::Header;
        let small_len = |at: usize| {
            let len = Header::peek(&events[at..])?.len as usize;
            ((Header::LEN..=Self::SMALL).contains(&len) && len <= events.len() - at).then_some(len)
        };
        let (mut end, joined) = (0, &mut self.joined);
        joined.clear();
        while let Some(len) = small_len(end) {
            // Copying in pieces spares the large event that may come next.
            if joined.len() < end + len {
                joined.extend_from_slice(&events[joined.len()..events.len().min(end + 2 * Self::SMALL)]);
            }
            if let Some(start) = joined[end..].first_chunk_mut() {
                *start = (u32::from_le_bytes(*start) ^ RESIDUE).to_le_bytes();
            }
            end += len;
        }
        let mut crc = crc32fast::Hasher::new_with_initial(RESIDUE);
        crc.update(&joined[..end]);
        self.all_were_intact = crc.finalize() == RESIDUE;
        end
    }
}

#[cfg(all(test, feature = "files"))]
mod tests {
    use super::*;
    use crate::binlog::Events;

    #[test]
    fn joined_checks_agree_with_single_ones_whichever_bit_is_flipped() {
        let log = include_bytes!("../../testdata/shop.binlog");
        let events = Events::new(log).unwrap().skip(1).map(Result::unwrap);
        let events: Vec<_> = events.map(|(at, event)| (at as usize, event.bytes.len())).collect();
        let first = events[0].0;
        let mut verifier = Verifier::default();
        assert!(verifier.pass(&log[first..]) == log.len() - first && verifier.all_were_intact);
        for at in first..log.len() {
            let (mut damaged, mut verifier) = (*log, Verifier::default());
            damaged[at] ^= 1 << (at % 8);
            let failed = events.iter().find(|&&(start, len)| !verifier.check(&damaged, start, len));
            assert!(failed.is_some_and(|&(start, len)| (start..start + len).contains(&at)), "byte {at}");
        }
    }
}
