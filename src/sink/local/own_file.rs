//! An output file that is checked while it is written, and cut back only by bytes that are known to be ours.
//!
//! Each write is first noted in the state folder. The note is not synced: it outlives the process, which is what tells
//! our last bytes from another program's after a kill, but it says nothing once the machine has restarted.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::outlet::Outlet;
use super::state::{Mark, StateDir, sync};
use crate::setting::STATE;
use crate::sink::{Error, Sink};

const TAIL_LEN: usize = 4096;
/// A kill can stop a write only between pages.
const PAGE_LEN: u64 = 4096;
const NOTE_FILE: &str = "last-write";
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

pub(super) struct OwnFile {
    name: String,
    /// Absolute, and through no link.
    pub path: PathBuf,
    pub file: Arc<File>,
    /// The end of what we wrote, and the bytes that its checksum is of.
    end: Mark,
    tail: Vec<u8>,
    note: File,
    boot: u32,
}

impl OwnFile {
    /// Opens the file, creating it if need be, and locks it.
    pub fn open(path: &Path, state: &StateDir) -> Result<Self, Error> {
        let name = path.display().to_string();
        let open = || {
            let file = File::options().read(true).append(true).create(true).open(path)?;
            if !file.metadata()?.is_file() {
                let problem = "it is not a regular file, so it cannot be cut back; write to `-` and redirect that";
                return Err(io::Error::other(problem));
            }
            file.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => io::Error::other("another rowtide is writing to it"),
                TryLockError::Error(error) => {
                    io::Error::other(format!("it cannot be locked: {error}; choose a file system that has locks"))
                }
            })?;
            let path = path.canonicalize()?;
            path.parent().map_or(Ok(()), |folder| sync(&File::open(folder)?))?;
            Ok((Arc::new(file), path))
        };
        let (file, path) = open().map_err(|source| Error::Write { name: name.clone(), source })?;
        let note = state.open_file(NOTE_FILE).map_err(|error| state.error(error))?;
        let boot = crc32fast::hash(&fs::read(BOOT_ID).unwrap_or_default());
        Ok(Self { name, path, file, end: Mark::default(), tail: Vec::new(), note, boot })
    }

    /// Cuts off what an interrupted run wrote after `saved`. If it was `closed`, the last run left nothing there.
    pub fn resume(&mut self, saved: Mark, closed: bool, state: &StateDir) -> Result<(), Error> {
        self.check_leftover(saved, closed, state).and_then(|()| self.cut(saved)).map_err(|error| self.error(error))
    }

    fn check_leftover(&self, saved: Mark, closed: bool, state: &StateDir) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        if !self.has(saved)? {
            return Err(io::Error::other(format!(
                "it has changed since its checkpoint; restore it, or start afresh with a new {STATE}"
            )));
        }
        match self.last_write().filter(|_| !closed) {
            _ if length == saved.length => Ok(()),
            Some([start, end]) if (start.length..=end.length).contains(&length) && self.has(start)? => {
                let is_ours = if length == end.length { self.has(end)? } else { length.is_multiple_of(PAGE_LEN) };
                if is_ours || length == start.length { Ok(()) } else { self.set_aside(start.length, state) }
            }
            None if !closed => self.set_aside(saved.length, state),
            _ => Err(io::Error::other(format!(
                "it holds data that no checkpoint accounts for; move away all after its first {} bytes, or choose \
                 another path",
                saved.length
            ))),
        }
    }

    /// Keeps a copy of bytes that are about to be cut off, and are probably but not surely ours.
    fn set_aside(&self, from: u64, state: &StateDir) -> io::Result<()> {
        let (name, mut file) = (format!("cut-off-at-{from}"), &*self.file);
        let mut copy = state.open_file(&name)?;
        copy.seek(SeekFrom::End(0))?;
        file.seek(SeekFrom::Start(from))?;
        let count = io::copy(&mut file, &mut copy)?;
        log::info!(
            "{}: the last {count} bytes follow the checkpoint; in case another program wrote some, they are kept in {}, \
             which you may delete",
            self.name,
            state.path.join(name).display()
        );
        copy.sync_all()
    }

    /// Where the last write was to start and to end, if it was noted since the machine started.
    fn last_write(&self) -> Option<[Mark; 2]> {
        let mut words = [[0; 8]; 5];
        self.note.read_exact_at(words.as_flattened_mut(), 0).ok()?;
        let [boot, start, start_crc, end, end_crc] = words.map(u64::from_le_bytes);
        let mark = |length, crc| Mark { length, tail_crc: crc as u32 };
        (boot == u64::from(self.boot)).then(|| [mark(start, start_crc), mark(end, end_crc)])
    }

    fn note_write(&self, end: Mark) -> io::Result<()> {
        let words = [self.boot.into(), self.end.length, self.end.tail_crc.into(), end.length, end.tail_crc.into()];
        self.note.write_all_at(words.map(u64::to_le_bytes).as_flattened(), 0)
    }

    /// The file's last bytes before `length`, or `None` if it is shorter.
    fn tail_at(&self, length: u64) -> io::Result<Option<Vec<u8>>> {
        let start = length.saturating_sub(TAIL_LEN as u64);
        let mut tail = vec![0; (length - start) as usize];
        match self.file.read_exact_at(&mut tail, start) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            read => read.map(|()| Some(tail)),
        }
    }

    fn has(&self, mark: Mark) -> io::Result<bool> {
        Ok(self.tail_at(mark.length)?.is_some_and(|tail| crc32fast::hash(&tail) == mark.tail_crc))
    }

    fn cut(&mut self, at: Mark) -> io::Result<()> {
        if self.file.metadata()?.len() > at.length {
            self.file.set_len(at.length)?;
        }
        (self.end, self.tail) = (at, self.tail_at(at.length)?.unwrap_or_default());
        self.note_write(at)
    }

    /// Where the file would end with `bytes` added.
    fn end_after(&self, bytes: &[u8]) -> Mark {
        let mut crc = crc32fast::Hasher::new();
        crc.update(last(&self.tail, TAIL_LEN.saturating_sub(bytes.len())));
        crc.update(last(bytes, TAIL_LEN));
        Mark { length: self.end.length + bytes.len() as u64, tail_crc: crc.finalize() }
    }

    fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            self.check_length()?;
            self.note_write(self.end_after(bytes))?;
            let outcome = match (&*self.file).write(bytes) {
                Ok(0) => Err(io::ErrorKind::WriteZero.into()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                outcome => outcome,
            };
            let written;
            (written, bytes) = bytes.split_at(outcome.inspect_err(|_| _ = self.note_write(self.end))?);
            self.end = self.end_after(written);
            self.tail.extend_from_slice(last(written, TAIL_LEN));
            self.tail.drain(..self.tail.len().saturating_sub(TAIL_LEN));
        }
        Ok(())
    }

    fn check_length(&self) -> io::Result<()> {
        match self.file.metadata()?.len() {
            length if length > self.end.length => Err(meddled("added to it")),
            length if length < self.end.length => Err(meddled("cut it short")),
            _ => Ok(()),
        }
    }

    fn check(&self) -> io::Result<()> {
        let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
        match fs::metadata(&self.path).map(identity) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(meddled("renamed or deleted it")),
            Ok(found) if found != identity(self.file.metadata()?) => return Err(meddled("replaced it")),
            found => found?,
        };
        self.check_length()?;
        if self.has(self.end)? { Ok(()) } else { Err(meddled("written over it")) }
    }

    fn error(&self, source: io::Error) -> Error {
        Error::Write { name: self.name.clone(), source }
    }
}

fn last(bytes: &[u8], count: usize) -> &[u8] {
    &bytes[bytes.len().saturating_sub(count)..]
}

fn meddled(how: &str) -> io::Error {
    io::Error::other(format!(
        "another program has {how}; restore it and keep other writers and log rotation away, or start afresh with a new \
         {STATE}"
    ))
}

impl Sink for OwnFile {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.append(bytes).map_err(|error| self.error(error))
    }
}

impl Outlet for OwnFile {
    fn end(&self) -> Mark {
        self.end
    }

    fn delivered(&self) -> Result<u64, Error> {
        self.check().map(|()| self.end.length).map_err(|error| self.error(error))
    }

    fn close(&mut self, at: Mark) -> Result<(), Error> {
        self.check().and_then(|()| self.cut(at)).map_err(|error| self.error(error))
    }
}
