//! The error of a whole job, and what to do about any error.

use std::error::Error as _;

#[cfg(feature = "driver")]
use crate::client;
use crate::value::ConvertError;
use crate::{binlog, value};
#[cfg(feature = "files")]
use crate::{change, sink, source};

/// Why a [`Pipeline`](crate::Pipeline) or a [`Reader`](crate::Reader) stopped. The errors that come up while using
/// them turn into it with `?`.
#[cfg(feature = "files")]
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The source failed, or a change could not be decoded or formatted.
    #[error(transparent)]
    Source(#[from] source::Error),
    /// The sink failed.
    #[error(transparent)]
    Sink(#[from] sink::Error),
    /// A value could not be converted as the program asked.
    #[error(transparent)]
    Convert(#[from] ConvertError),
}

#[cfg(feature = "files")]
impl From<change::Error> for Error {
    fn from(error: change::Error) -> Self {
        Self::Source(error.into())
    }
}

#[cfg(feature = "driver")]
impl From<client::Error> for Error {
    fn from(error: client::Error) -> Self {
        Self::Source(error.into())
    }
}

/// What to do about an error. Each module's error has a `kind` method that gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A server or a destination is away or busy. Wait, and resume from the checkpoint.
    Transient,
    /// Trying again will not help until someone does what the message says: grant a right, change a server's setting,
    /// free a disk, take a new snapshot.
    NeedsAttention,
    /// The calling program asked for something that cannot be done, such as a conversion that would not be exact.
    Usage,
    /// A log, a checkpoint or a server's answer is corrupt or cut short.
    Damaged,
    /// The work was stopped on request.
    Stopped,
}

use ErrorKind::{Damaged, NeedsAttention, Usage};

/// Gives each error type its `kind` method.
macro_rules! kinds {
    ($($error:ty { $($(#[$only:meta])? $pattern:pat $(if $guard:expr)? => $kind:expr,)+ })+) => {$(
        impl $error {
            /// What to do about it.
            pub fn kind(&self) -> ErrorKind {
                match self {
                    $($(#[$only])? $pattern $(if $guard)? => $kind,)+
                }
            }
        }
    )+};
}

kinds! {
    value::Error {
        Self::JsonEdits | Self::Member => NeedsAttention,
        _ => Damaged,
    }
    ConvertError {
        error => error.source().and_then(|cause| cause.downcast_ref()).map_or(Usage, value::Error::kind),
    }
    binlog::Error {
        Self::Value(error) => error.kind(),
        Self::NotBinlog => Usage,
        Self::Encrypted | Self::EngineLog | Self::TooOld | Self::ColumnType(_) | Self::EventType(_) => NeedsAttention,
        Self::UnknownWidth | Self::NoOldDocument | Self::Memory(_) => NeedsAttention,
        _ => Damaged,
    }
    binlog::RowError {
        error => error.cause.kind(),
    }
}

#[cfg(feature = "files")]
kinds! {
    change::Error {
        error => match error.cause() {
            change::Cause::Damaged(error) => error.kind(),
            change::Cause::Unfinished(_) => Damaged,
            change::Cause::History(error) => kind_in_chain(&**error),
            cause => kind_in_chain(cause),
        },
    }
    change::CheckpointError {
        Self::Damaged(_) => Damaged,
        _ => NeedsAttention,
    }
    source::Error {
        Self::Usage(_) => Usage,
        Self::Log(error) => error.kind(),
        #[cfg(feature = "driver")]
        Self::Server(error) => error.kind(),
        _ => NeedsAttention,
    }
    sink::Error {
        Self::Unavailable(_) => ErrorKind::Transient,
        Self::Other(error) => kind_in_chain(&**error),
        _ => NeedsAttention,
    }
    Error {
        Self::Source(error) => error.kind(),
        Self::Sink(error) => error.kind(),
        Self::Convert(error) => error.kind(),
    }
}

#[cfg(feature = "driver")]
kinds! {
    client::Error {
        error if error.is_transient() => ErrorKind::Transient,
        Self::Stopped => ErrorKind::Stopped,
        Self::Url(_) | Self::Usage(_) => Usage,
        Self::Protocol(crate::protocol::ProtocolError::Malformed(_)) => Damaged,
        _ => NeedsAttention,
    }
}

/// The kind of the first error in a chain of causes that has one.
#[cfg(feature = "files")]
fn kind_in_chain(error: &(dyn std::error::Error + 'static)) -> ErrorKind {
    let kind = |error: &(dyn std::error::Error + 'static)| {
        let kind = error.downcast_ref().map(source::Error::kind);
        kind.or_else(|| error.downcast_ref().map(change::CheckpointError::kind))
            .or_else(|| error.downcast_ref().map(binlog::RowError::kind))
            .or_else(|| error.downcast_ref().map(binlog::Error::kind))
            .or_else(|| error.downcast_ref().map(ConvertError::kind))
            .or_else(|| error.downcast_ref().map(value::Error::kind))
    };
    std::iter::successors(Some(error), |&error| error.source()).find_map(kind).unwrap_or(NeedsAttention)
}
