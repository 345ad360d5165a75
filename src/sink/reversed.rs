//! A sink that delivers strings last first.

use std::fmt;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use tempfile::SpooledTempFile;

use super::{Error, Sink};
use crate::format::Strings;

/// Beyond this, strings wait in a temporary file.
const MOST_IN_MEMORY: usize = 4 << 20;

/// Gives the text to put before and after the strings, or the reason why nothing may be written.
type Ends = Box<dyn FnMut() -> Result<[Vec<u8>; 2], Error> + Send>;

/// Holds strings until the run has succeeded, then writes them in reverse order. A run that fails writes nothing.
pub struct Reversed {
    inner: Box<dyn Sink>,
    ends: Ends,
    held: SpooledTempFile,
    /// Where in `held` each write's strings are, already reversed.
    blocks: Vec<Range<u64>>,
}

impl Reversed {
    /// Writes to `inner`. Once all strings are in, `ends` gives the text to put before and after them, or refuses.
    pub fn new(inner: Box<dyn Sink>, ends: impl FnMut() -> Result<[Vec<u8>; 2], Error> + Send + 'static) -> Self {
        Self { inner, ends: Box::new(ends), held: SpooledTempFile::new(MOST_IN_MEMORY), blocks: Vec::new() }
    }

    fn hold(&mut self, strings: &Strings) -> io::Result<()> {
        // Small strings are gathered, and a very large one is not copied.
        let mut held = BufWriter::with_capacity(256 << 10, &mut self.held);
        strings.iter().rev().try_for_each(|string| held.write_all(string))?;
        self.blocks.push(self.blocks.last().map_or(0, |block| block.end)..held.stream_position()?);
        Ok(())
    }

    fn deliver(&mut self) -> Result<(), Error> {
        let [head, tail] = (self.ends)()?;
        self.inner.write(&head)?;
        let mut text = Vec::new();
        for block in self.blocks.iter().rev() {
            text.resize((block.end - block.start) as usize, 0);
            self.held
                .seek(SeekFrom::Start(block.start))
                .and_then(|_| self.held.read_exact(&mut text))
                .map_err(Error::Spill)?;
            self.inner.write(&text)?;
        }
        self.inner.write(&tail)
    }
}

impl Sink<Strings> for Reversed {
    fn write(&mut self, strings: &Strings) -> Result<(), Error> {
        self.hold(strings).map_err(Error::Spill)
    }

    fn finish(&mut self, succeeded: bool) -> Result<(), Error> {
        let delivered = if succeeded { self.deliver() } else { Ok(()) };
        let finished = self.inner.finish(succeeded && delivered.is_ok());
        delivered.and(finished)
    }
}

impl fmt::Debug for Reversed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Reversed").finish_non_exhaustive()
    }
}
