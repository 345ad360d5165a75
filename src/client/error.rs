//! What can go wrong with a server, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::binlog::{self, ServerVersion};
use crate::protocol::{self, AuthError, ProtocolError, ServerError};
use crate::setting::{SERVER_ID, SSL_MODE};

/// The server's error numbers that are acted on.
pub(crate) mod code {
    pub const DATABASE_DENIED: u16 = 1044;
    pub const LOGIN_DENIED: u16 = 1045;
    pub const UNKNOWN_DATABASE: u16 = 1049;
    pub const TABLE_DENIED: u16 = 1142;
    pub const UNKNOWN_TABLE: u16 = 1146;
    pub const PACKET_TOO_LARGE: u16 = 1153;
    pub const LOCK_WAIT: u16 = 1205;
    pub const PRIVILEGE_NEEDED: u16 = 1227;
    pub const READING_BINLOG: u16 = 1236;
    pub const NO_BINLOG: u16 = 1381;
    pub const PLUGIN_NOT_LOADED: u16 = 1524;
    pub const OUT_OF_RANGE: u16 = 1690;
    pub const TLS_REQUIRED: u16 = 3159;
    pub const MARIADB_SAME_SERVER_ID: u16 = 4052;

    /// Servers differ on which they give when a table's database is gone.
    pub const NO_SUCH_TABLE: [u16; 2] = [UNKNOWN_DATABASE, UNKNOWN_TABLE];
    /// Those that may not come again on a new connection.
    #[rustfmt::skip]
    pub const TRANSIENT: &[u16] = &[
        1040, 1135, 1203, 1226, // Too many connections or threads.
        1053, 3032, // Shutting down, or in offline mode.
        1152, 1154, 1155, 1156, 1157, 1158, 1159, 1160, 1161, // The server's own network errors.
        1205, 1213, // A lock wait timed out, or a deadlock.
        1317, 1927, 3169, 4031, // The query or the session was killed, or left idle.
        1047, // A Galera node that has not joined its cluster yet.
        1412, 1615, // A table changed under a read view or a prepared statement.
    ];
}

/// A failure to connect to a server or to talk to it. No message holds the password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields' names and their variants say it all")]
pub enum Error {
    /// The URL is malformed.
    #[error("the server URL {0}; write it as mysql://user[:password]@host[:port]")]
    Url(String),
    /// The options or arguments cannot be used as they are.
    #[error("{0}")]
    Usage(String),
    /// A file that the options name could not be used.
    #[error("cannot read the {what} {path:?}: {reason}")]
    File { what: &'static str, path: PathBuf, reason: String },
    /// The function that supplies the password failed.
    #[error("cannot get the password: {0}")]
    Password(#[source] io::Error),
    /// The server could not be reached.
    #[error("cannot connect to {address}: {source}; check the address, and that the server is running")]
    Connect { address: String, source: io::Error },
    /// The connection broke.
    #[error("lost the connection to the server: {0}")]
    Disconnected(#[source] io::Error),
    /// Nothing came from the server, or it took nothing, for this long.
    #[error("the server did not answer for {0:?}")]
    TimedOut(Duration),
    /// A [`ShutdownHandle`](super::ShutdownHandle) was used.
    #[error("the connection was shut down on request")]
    Stopped,
    /// TLS could not be set up.
    #[error("cannot set up TLS: {reason}; {remedy}")]
    Tls { reason: String, remedy: String },
    /// The client could not go on with the login.
    #[error(transparent)]
    Auth(#[from] AuthError),
    /// The server's bytes made no sense.
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
    /// The server refused a login or a statement.
    #[error("{error}{}", remedy(error.code))]
    Server { error: ServerError },
    /// The server would not send its log, or stopped sending it.
    #[error("{}; {error}", fault.explanation())]
    Dump { fault: DumpFault, error: ServerError },
    /// The server keeps no binlog.
    #[error("{}", DumpFault::LogOff.explanation())]
    LogOff,
    /// The server is of a release whose log cannot be followed live.
    #[error("{0} is too old to read from live, which takes MySQL 5.7 or later; decode its binlog files instead")]
    TooOld(ServerVersion),
    /// The server keeps its binlog in a storage engine.
    #[error("{}", binlog::Error::EngineLog)]
    EngineLog,
    /// A result lacks a row or a column, or has a value of another type than was asked for.
    #[error("the server's answer {0}")]
    Answer(String),
}

/// Why a server would not send its log. Nearly all of these share error number 1236.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DumpFault {
    /// The file or the transactions are not in the server's logs any more, or the file never was.
    Purged,
    /// The position is past the file's end or inside an event, or the file is damaged.
    BadPosition,
    /// Another reader connected with the same server id.
    ServerIdClash,
    /// An event is larger than the server will send. A position inside an event can look the same.
    EventTooLarge,
    /// The start holds transactions that the server does not have.
    AheadOfServer,
    /// The dump is by GTID, but the server or part of its log has none; or the reverse.
    GtidMode,
    /// The server keeps no binlog.
    LogOff,
    /// None of the above: the server's message tells.
    Other,
}

impl DumpFault {
    /// Servers give no code for the cause, so it is read from the message. The session asks for those in English.
    fn of(message: &str) -> Self {
        const SIGNS: &[(&str, DumpFault)] = &[
            ("with the same server_", DumpFault::ServerIdClash),
            ("has more GTIDs than", DumpFault::AheadOfServer),
            ("not in the master's binlog", DumpFault::AheadOfServer),
            ("is missing the GTID", DumpFault::AheadOfServer),
            ("purged", DumpFault::Purged),
            ("not find first log file", DumpFault::Purged),
            ("not find next log", DumpFault::Purged),
            ("exceeded max_allowed_packet", DumpFault::EventTooLarge),
            ("Event too big", DumpFault::EventTooLarge),
            ("to start replication from", DumpFault::BadPosition),
            ("bogus data", DumpFault::BadPosition),
            ("truncated in the middle", DumpFault::BadPosition),
            ("crc check", DumpFault::BadPosition),
            ("GTID_MODE", DumpFault::GtidMode),
            ("anonymous transaction", DumpFault::GtidMode),
            ("Binary log is not open", DumpFault::LogOff),
        ];
        SIGNS.iter().find(|(sign, _)| message.contains(sign)).map_or(Self::Other, |&(_, fault)| fault)
    }

    fn explanation(self) -> String {
        let text = match self {
            Self::Purged => {
                "the server no longer has the binlog that is needed: take a new snapshot, or accept the gap and start \
                 later, and keep binlogs for longer (binlog_expire_logs_seconds)"
            }
            Self::BadPosition => {
                "no event starts at that binlog position, or the file is damaged: check that the position comes from \
                 this server (SHOW BINLOG EVENTS), or take a new snapshot"
            }
            Self::ServerIdClash => {
                &format!("another reader connected with the same server id: give each its own {SERVER_ID}")
            }
            Self::EventTooLarge => {
                "the server found an event too large to send: check that an event starts at that position (SHOW BINLOG \
                 EVENTS), and if so raise max_allowed_packet"
            }
            Self::AheadOfServer => {
                "the start position holds transactions that this server lacks: connect to the server that has them, \
                 wait for this one to catch up, or take a new snapshot"
            }
            Self::GtidMode => {
                "the server's gtid_mode does not fit the request or part of its log: start from FILE:POS, or set \
                 gtid_mode=ON and start after that change"
            }
            Self::LogOff => "the server keeps no binlog: restart it with log_bin and a server_id in its option file",
            Self::Other => "the server cannot send its binlog: see its error log",
        };
        text.into()
    }
}

fn remedy(code: u16) -> String {
    let text = match code {
        code::LOGIN_DENIED => "; check the user, the password, and the host and TLS that the account requires",
        code::DATABASE_DENIED | code::TABLE_DENIED | code::PRIVILEGE_NEEDED => {
            "; `rowtide check` prints the grants that are missing"
        }
        code::PLUGIN_NOT_LOADED => {
            "; check the user's name, since MySQL can say this of an account that does not exist; if it is right, load \
             the plugin or give the account another with ALTER USER"
        }
        code::PACKET_TOO_LARGE => "; raise max_allowed_packet on the server",
        code::TLS_REQUIRED => &format!("; choose an {SSL_MODE} with TLS"),
        _ => "",
    };
    text.into()
}

impl Error {
    /// Whether trying again later, on a new connection, can help. If not, someone must change something first.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Connect { source, .. } => source.kind() != io::ErrorKind::PermissionDenied,
            Self::Disconnected(_) | Self::TimedOut(_) | Self::Password(_) => true,
            Self::Protocol(error) => matches!(error, ProtocolError::OutOfOrder { .. }),
            _ => self.is_any_of(code::TRANSIENT),
        }
    }

    pub(crate) fn is_any_of(&self, codes: &[u16]) -> bool {
        self.server_code().is_some_and(|code| codes.contains(&code))
    }

    /// The server's number for the error, if the server reported it.
    pub fn server_code(&self) -> Option<u16> {
        match self {
            Self::Server { error } | Self::Dump { error, .. } => Some(error.code),
            _ => None,
        }
    }

    pub(super) fn file(what: &'static str, path: &Path, reason: impl ToString) -> Self {
        Self::File { what, path: path.into(), reason: reason.to_string() }
    }

    pub(super) fn url(fault: &str) -> Self {
        Self::Url(fault.into())
    }

    pub(crate) fn closed() -> Self {
        Self::Disconnected(io::Error::new(io::ErrorKind::UnexpectedEof, "the other end closed it"))
    }

    /// Gives up a connection for a `reason` that a new one may not have.
    pub(crate) fn lost(reason: impl Into<String>) -> Self {
        Self::Disconnected(io::Error::other(reason.into()))
    }
}

impl From<protocol::Error> for Error {
    fn from(error: protocol::Error) -> Self {
        match error {
            protocol::Error::Protocol(error) => error.into(),
            protocol::Error::Auth(error) => error.into(),
            protocol::Error::Server(error) => match error.code {
                code::READING_BINLOG => Self::Dump { fault: DumpFault::of(&error.message), error },
                // MySQL gives this number another meaning.
                code::MARIADB_SAME_SERVER_ID if DumpFault::of(&error.message) == DumpFault::ServerIdClash => {
                    Self::Dump { fault: DumpFault::ServerIdClash, error }
                }
                code::NO_BINLOG => Self::LogOff,
                _ => Self::Server { error },
            },
        }
    }
}

/// Turns the server errors with one of these numbers into `None`.
pub(crate) fn unless<T>(codes: &[u16], result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_any_of(codes) => Ok(None),
        result => result.map(Some),
    }
}
