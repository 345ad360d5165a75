//! Why a target cannot be written to.

use crate::client::{self, code};
use crate::setting::{EXCLUDE_TABLES, TO_NAME};

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("cannot use the target: {0}")]
    Target(#[from] client::Error),
    #[error("cannot use the source: {0}")]
    Source(#[source] client::Error),
    #[error("cannot write to {subject} on the target: {cause}")]
    Write {
        subject: String,
        #[source]
        cause: client::Error,
    },
    #[error(
        "a row for {0} on the target clashes with another that the source tells apart from it; give the copy's \
         keys the source's collations, and drop any unique key that the source lacks"
    )]
    Clash(String),
    #[error(
        "a row for {subject} is too large for the target; fix: SET GLOBAL max_allowed_packet = {}",
        bytes.next_power_of_two()
    )]
    TooLarge { subject: String, bytes: usize },
    #[error(
        "cannot create {table} on the target: {cause}; create it there yourself, or leave it out with {EXCLUDE_TABLES}"
    )]
    Create {
        table: String,
        #[source]
        cause: client::Error,
    },
    #[error("the target failed to run {sql:?}: {cause}; {remedy}")]
    Ddl {
        sql: String,
        #[source]
        cause: client::Error,
        remedy: String,
    },
    #[error(
        "the stream named {name} is in use by connection {holder} of the target; stop the other process, wait for the \
         DDL that it left running, or give this stream a name of its own with {TO_NAME}"
    )]
    Locked { name: String, holder: u64 },
    /// The message names the cause and the remedy.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub fn writing(subject: &str, cause: client::Error) -> Self {
        match cause.server_code() {
            // The guard of an upsert.
            Some(code::OUT_OF_RANGE) if cause.to_string().contains('~') => Self::Clash(subject.into()),
            _ => Self::Write { subject: subject.into(), cause },
        }
    }
}

impl From<Error> for crate::sink::Error {
    fn from(error: Error) -> Self {
        let passes = match &error {
            Error::Target(cause) | Error::Source(cause) | Error::Write { cause, .. } => cause.is_transient(),
            Error::Create { cause, .. } | Error::Ddl { cause, .. } => cause.is_transient(),
            // The holder may be our own last connection, whose end the target has not noticed yet.
            Error::Locked { .. } => true,
            _ => false,
        };
        if passes { Self::Unavailable(error.into()) } else { Self::other(error) }
    }
}
