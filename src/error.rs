//! The error of a whole job.

use crate::{sink, source};

/// Why a [`Pipeline`](crate::Pipeline) stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The source failed, or a change could not be decoded or formatted.
    #[error(transparent)]
    Source(#[from] source::Error),
    /// The sink failed.
    #[error(transparent)]
    Sink(#[from] sink::Error),
}
