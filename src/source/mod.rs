//! Where changes come from: log files and, with the `driver` feature, a live server.

mod changes;
mod dump;
mod files;
mod input;
#[cfg(not(feature = "driver"))]
mod no_server;
mod open_log;
mod range;
mod scan;
#[cfg(feature = "driver")]
pub mod server;
#[cfg(feature = "driver")]
mod snapshot;
#[cfg(feature = "driver")]
mod stream;
mod survey;

use std::io;
use std::path::PathBuf;

pub use changes::Changes;
pub use files::Files;
pub use input::Input;
#[cfg(not(feature = "driver"))]
use no_server::{ConnectOptions, FileHistory};
pub(crate) use open_log::{FIRST_EVENT, OpenLog};
pub use survey::survey_files;
#[cfg(feature = "driver")]
pub use {
    server::Stop,
    snapshot::SnapshotOptions,
    stream::{FileHistory, Monitor, Startup, Status, Stream, StreamOptions, read_catalog},
};

use crate::change::{self, Batch};
#[cfg(feature = "driver")]
use crate::client::ConnectOptions;
use crate::setting::STARTUP;

/// Gives committed changes in commit order.
pub trait Source: Send {
    /// Replaces what `batch` holds with the next entries, of which there may be none yet. Returns `false` once there
    /// will be no more. An error comes only after everything before it has been given.
    fn next_batch(&mut self, batch: &mut Batch) -> Result<bool, Error>;

    /// Hears from a pipeline that its sink has stored `checkpoint`, so that no later run needs what came before it. That
    /// may be long after the checkpoint was given, and the same one may come again.
    fn acknowledge(&mut self, _checkpoint: &change::Checkpoint) {}
}

/// Why a source cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A problem in the log.
    #[error(transparent)]
    Log(#[from] change::Error),
    /// A problem with the server or the connection.
    #[cfg(feature = "driver")]
    #[error(transparent)]
    Server(#[from] crate::client::Error),
    /// The server no longer has the part of its log that comes next.
    #[error(
        "the server has purged binlogs that are needed: {0}; take a new snapshot ({STARTUP} when-needed does so by \
         itself) or accept the gap and start afresh, and keep binlogs for longer (binlog_expire_logs_seconds)"
    )]
    Purged(String),
    /// Going on would risk wrong output. The message gives the reason and the remedy.
    #[error("{0}")]
    Refused(String),
    /// The options cannot do what they seem to ask. The message gives the reason and the remedy.
    #[error("{0}")]
    Usage(String),
    /// A file or folder cannot be opened.
    #[error("cannot read {}: {source}", path.display())]
    Open {
        /// The file or folder.
        path: PathBuf,
        /// Why not.
        source: io::Error,
    },
}
