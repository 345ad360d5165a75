//! Where formatted changes go.

mod checkpointed;
#[cfg(feature = "kafka")]
mod kafka;
mod mysql;
mod own_file;
mod pieces;
mod pipe;
mod reversed;
mod state;
mod writer;

use std::io;
use std::sync::Arc;

pub use checkpointed::Checkpointed;
#[cfg(feature = "kafka")]
pub use kafka::{Kafka, KafkaOptions};
pub use mysql::{Frames, MySql, MySqlOptions, Rename};
pub use reversed::Reversed;
pub use writer::Writer;

use crate::change::Checkpoint;

/// Takes formatted changes, in order, and stores checkpoints with them. Implement it for a destination of your own.
pub trait Sink: Send {
    /// Takes what the format wrote for some whole changes.
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error>;

    /// Says that all written so far leads up to `checkpoint`. A sink stores one only once the data before it is safe,
    /// and may pass over some. But one with [`Checkpoint::must_store`] set must be stored before this returns, since
    /// the data that follows is right only for a run that resumes from it or later. A live source repeats the call
    /// several times a second, even when nothing changes.
    fn commit(&mut self, _checkpoint: &Arc<Checkpoint>) -> Result<(), Error> {
        Ok(())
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
