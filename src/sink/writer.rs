//! A sink for anything that implements `Write`.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::{Error, Sink};

/// Writes each batch straight through, and keeps no checkpoints.
#[derive(Debug)]
pub struct Writer<W> {
    name: String,
    /// The destination.
    pub inner: W,
}

impl<W: Write + Send> Writer<W> {
    /// Writes to `inner`, which errors call `name`.
    pub fn new(name: impl Into<String>, inner: W) -> Self {
        Self { name: name.into(), inner }
    }

    fn error(&self, source: io::Error) -> Error {
        Error::Write { name: self.name.clone(), source }
    }
}

impl Writer<File> {
    /// Writes to a file, which must be new or empty.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let name = path.display().to_string();
        let opened =
            File::options().append(true).create(true).open(path).and_then(|file| match file.metadata()?.len() {
                0 => Ok(file),
                _ => Err(io::Error::other("it already holds data; remove it, or choose another path")),
            });
        Ok(Self::new(&name, opened.map_err(|source| Error::Write { name: name.clone(), source })?))
    }
}

impl<W: Write + Send> Sink for Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.inner.write_all(bytes).and_then(|()| self.inner.flush()).map_err(|source| self.error(source))
    }
}
