//! The folder in which a stream to a file or a pipe keeps its checkpoint.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use crate::change::Checkpoint;
use crate::setting::STATE;
use crate::sink::Error;
use crate::sink::pieces::Pieces;

const STATE_FILE: &str = "checkpoint.json";

/// A state folder, locked against other processes for as long as this lives.
#[derive(Debug)]
pub(super) struct StateDir {
    pub path: PathBuf,
    lock: File,
    pieces: Mutex<Pieces>,
}

/// The output that a checkpoint accounts for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Output {
    /// The file's absolute path, or `-`.
    pub path: PathBuf,
    /// A description of how changes are written, such as the format's name.
    pub format: String,
    /// The end of what leads up to the checkpoint.
    #[serde(flatten)]
    pub end: Mark,
    /// Whether the run ended in good order, and left nothing of its own after `end`.
    pub closed: bool,
}

/// A place in the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub length: u64,
    /// In a file, the CRC32 of the last few kilobytes before it.
    pub tail_crc: u32,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    output: Output,
}

impl StateDir {
    /// Creates the folder if it is missing, and locks it.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let create = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            open_private(&path.join("lock"))
        };
        let lock = create().map_err(|error| state_error(path, error))?;
        let state = Self { path: path.into(), lock, pieces: Mutex::default() };
        match state.lock.try_lock() {
            Ok(()) => Ok(state),
            Err(TryLockError::WouldBlock) => {
                Err(state.error(format!("another rowtide is using it; give each stream its own {STATE}")))
            }
            Err(TryLockError::Error(error)) => {
                Err(state.error(format!("it cannot be locked: {error}; choose a file system that has locks")))
            }
        }
    }

    /// Opens a file in the folder, creating it if need be.
    pub fn open_file(&self, name: &str) -> io::Result<File> {
        open_private(&self.path.join(name))
    }

    pub fn error(&self, reason: impl Into<Reason>) -> Error {
        state_error(&self.path, reason)
    }

    /// The checkpoint's own JSON, with one more field for the output.
    pub fn load(&self) -> Result<Option<(Checkpoint, Output)>, Error> {
        let json = match fs::read(self.path.join(STATE_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| self.error(error))?,
        };
        let checkpoint = Checkpoint::from_json(&json).map_err(|error| self.error(error))?;
        let stored = serde_json::from_slice::<Stored>(&json).map_err(crate::change::CheckpointError::Damaged);
        Ok(Some((checkpoint, stored.map_err(|error| self.error(error))?.output)))
    }

    /// Replaces the checkpoint in one step that survives a power cut.
    pub fn store(&self, checkpoint: &Checkpoint, output: Output) -> Result<(), Error> {
        let (path, next) = (self.path.join(STATE_FILE), self.path.join("checkpoint.new"));
        let mut pieces = self.pieces.lock().unwrap_or_else(PoisonError::into_inner);
        pieces.update(checkpoint);
        let mut json = pieces.to_json().map_err(|error| self.error(error))?;
        let replace = || {
            json.pop();
            writeln!(json, ",{}", &serde_json::to_string(&Stored { output })?[1..])?;
            // One that an earlier run left may be open to others.
            _ = fs::remove_file(&next);
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&next)?;
            file.write_all(&json)?;
            file.sync_all()?;
            fs::rename(&next, path)?;
            sync(&File::open(&self.path)?)
        };
        replace().map_err(|error| self.error(error))
    }
}

/// The folder holds definitions and rows, so its files are for the owner alone.
fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// Syncs what can be synced. A pipe cannot, nor can a folder on some file systems.
pub(super) fn sync(file: &File) -> io::Result<()> {
    let kind = file.metadata()?.file_type();
    if !kind.is_dir() {
        return if kind.is_file() { file.sync_data() } else { Ok(()) };
    }
    match file.sync_all() {
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        outcome => outcome,
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the state in {}: {source}", path.display())]
struct Unusable {
    path: PathBuf,
    source: Reason,
}

pub(super) type Reason = Box<dyn std::error::Error + Send + Sync>;

fn state_error(path: &Path, reason: impl Into<Reason>) -> Error {
    Error::other(Unusable { path: path.into(), source: reason.into() })
}

/// Linux refuses to sync this folder, as it does those of some network file systems.
#[cfg(target_os = "linux")]
#[test]
fn a_folder_that_cannot_be_synced_is_no_error() {
    let folder = File::open("/proc").unwrap();
    assert_eq!(folder.sync_all().unwrap_err().kind(), io::ErrorKind::InvalidInput);
    sync(&folder).unwrap();
}
