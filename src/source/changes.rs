//! A source's changes, one at a time.

use super::{Error, Source};
use crate::change::{Batch, Change, Cursor};

/// Lends one [`Change`] after another, on the calling thread. It ends at its first error.
#[derive(Debug)]
pub struct Changes<S> {
    source: S,
    batch: Batch,
    /// How many of the batch's entries have been started.
    started: usize,
    cursor: Cursor,
    ended: bool,
}

impl<S: Source> Changes<S> {
    /// Reads `source`.
    pub fn new(source: S) -> Self {
        Self { source, batch: Batch::default(), started: 0, cursor: Cursor::default(), ended: false }
    }

    /// The next change, which borrows from this reader until it is dropped.
    #[allow(clippy::should_implement_trait, reason = "an Iterator cannot lend")]
    #[inline]
    pub fn next(&mut self) -> Result<Option<Change<'_>>, Error> {
        if std::mem::replace(&mut self.ended, true) || !self.advance()? {
            return Ok(None);
        }
        let change = self.cursor.decode(&self.batch.entries()[self.started - 1])?;
        self.ended = false;
        Ok(Some(change))
    }

    #[inline(always)]
    fn advance(&mut self) -> Result<bool, Error> {
        while self.started == 0 || !self.cursor.advance(&self.batch.entries()[self.started - 1])? {
            while self.started == self.batch.entries().len() {
                self.started = 0;
                if !self.source.next_batch(&mut self.batch)? {
                    return Ok(false);
                }
            }
            self.cursor.start(&self.batch.entries()[self.started])?;
            self.started += 1;
        }
        Ok(true)
    }
}
