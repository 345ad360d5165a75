//! The first pass alone, for readers of raw events.

use super::assembler::Assembler;
use super::{Error, Segment};

/// Verifies one log's events, and finds where its transactions start and end.
pub(crate) struct Boundaries(Assembler);

/// Verified events, up to the end of a transaction or of a segment.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    /// Where it ends in its segment.
    pub end: usize,
    /// Where in the log the latest transaction starts.
    pub transaction_start: u64,
    pub ends_transaction: bool,
}

impl Boundaries {
    pub fn new() -> Self {
        let mut assembler = Assembler::default();
        // As in a relay log, a transaction that never ends is no reason to stop.
        (assembler.drops_rows, assembler.in_relay_log) = (true, true);
        Self(assembler)
    }

    /// Cuts `segment` into `stretches`. After an error, they hold the events before it.
    pub fn cut(&mut self, segment: &Segment, stretches: &mut Vec<Stretch>) -> Result<(), Error> {
        let mut end = 0;
        while end < segment.bytes.len() {
            let ended = self.0.scan(segment, &mut end);
            let ends_transaction = matches!(ended, Ok(true));
            stretches.push(Stretch { end, transaction_start: self.0.start.offset, ends_transaction });
            if ended? {
                self.0.transaction.clear();
            }
        }
        Ok(())
    }
}
