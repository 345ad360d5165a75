//! The first pass alone, for readers of raw events.

use super::assembler::Assembler;
use crate::change::{Error, Segment};

/// Verifies one log's events, and finds where its transactions start and end.
pub(crate) struct BoundaryFinder(Assembler);

/// Verified events, up to the end of a transaction or of a segment.
#[derive(Clone, Copy)]
pub(crate) struct VerifiedSpan {
    /// Where it ends in its segment.
    pub end: usize,
    /// Where in the log the latest transaction starts.
    pub transaction_start: u64,
    pub ends_transaction: bool,
}

impl BoundaryFinder {
    pub fn new() -> Self {
        Self(Assembler::for_boundaries())
    }

    /// Cuts `segment` into `spans`. After an error, they hold the events before it.
    pub fn cut(&mut self, segment: &Segment, spans: &mut Vec<VerifiedSpan>) -> Result<(), Error> {
        let mut end = 0;
        while end < segment.bytes.len() {
            let ended = self.0.scan(segment, &mut end);
            let ends_transaction = matches!(ended, Ok(true));
            spans.push(VerifiedSpan { end, transaction_start: self.0.start.offset, ends_transaction });
            if ended? {
                self.0.transaction.clear();
            }
        }
        Ok(())
    }
}
