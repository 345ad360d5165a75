//! Where formatted changes go, and where their checkpoints are kept.

#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "driver")]
mod local;
#[cfg(feature = "driver")]
mod mysql;
#[cfg(feature = "driver")]
mod pieces;
mod reversed;
mod schedule;
mod writer;

use std::io;
use std::sync::Arc;

#[cfg(feature = "kafka")]
pub use kafka::{Kafka, KafkaOptions};
pub use reversed::Reversed;
pub use schedule::{Pace, Schedule};
pub use writer::Writer;
#[cfg(feature = "driver")]
pub use {
    local::Checkpointed,
    mysql::{MySql, MySqlOptions, Rename},
};

use crate::change::Checkpoint;

/// Takes a format's [output](crate::format::Output), in order, and stores checkpoints with it. Implement it for a
/// destination of your own.
pub trait Sink<T: ?Sized = [u8]>: Send {
    /// Takes what the format wrote for some whole changes.
    fn write(&mut self, output: &T) -> Result<(), Error>;

    /// Says that all written so far leads up to `checkpoint`. A sink stores one only once the data before it is safe,
    /// which may be long after this returns, and may pass over some: a [`Schedule`] chooses them. But one with
    /// [`Checkpoint::must_store`] set must be stored before this returns, since the data that follows is right only for a
    /// run that resumes from it or later. A live source repeats the call several times a second, even when nothing changes.
    fn commit(&mut self, _checkpoint: &Arc<Checkpoint>) -> Result<(), Error> {
        Ok(())
    }

    /// The latest checkpoint that is stored, with all the data before it. A pipeline asks after each commit and at the
    /// end, and [tells the source](crate::source::Source::acknowledge).
    fn acknowledged(&self) -> Option<Arc<Checkpoint>> {
        None
    }

    /// Ends the run, storing the last checkpoint. `succeeded` is false if the source or the format failed.
    fn finish(&mut self, _succeeded: bool) -> Result<(), Error> {
        Ok(())
    }
}

/// Why a sink cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A write failed.
    #[error("cannot write to {name}: {source}")]
    Write {
        /// The destination.
        name: String,
        /// Why not.
        source: io::Error,
    },
    /// Output that must wait for the end of the run cannot be kept.
    #[error("cannot hold the output in a temporary file: {0}; set TMPDIR to a folder with room")]
    Spill(#[source] io::Error),
    /// The destination is away or busy. The sink is of no further use, but a new one can resume from its checkpoint.
    #[error(transparent)]
    Unavailable(Box<dyn std::error::Error + Send + Sync>),
    /// Any other failure. Its message names the place, the cause and the remedy.
    #[error(transparent)]
    Other(#[from] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Wraps an error, or a message, of your own.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(error.into())
    }
}
