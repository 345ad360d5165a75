//! The commands that a client sends.

use bytes::BufMut;

use super::wire::put_string;
use crate::binlog::GtidSet;

/// Asks for an EOF packet at the end of the log, instead of a wait.
const DUMP_NON_BLOCKING: u16 = 1;
/// MariaDB only: to MySQL this bit asks for another kind of heartbeat.
const DUMP_ANNOTATE_ROWS: u16 = 2;
const UNSIGNED: u8 = 0x80;

/// A value for one `?` of a prepared statement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Parameter<'a> {
    /// NULL.
    Null,
    /// A BIGINT.
    Signed(i64),
    /// A BIGINT UNSIGNED.
    Unsigned(u64),
    /// A DOUBLE.
    Double(f64),
    /// A DECIMAL in digits, which the server compares exactly and not as a DOUBLE.
    Decimal(&'a str),
    /// A string in the connection's character set.
    Text(&'a str),
    /// A binary string, which the server never converts.
    Bytes(&'a [u8]),
}

impl Parameter<'_> {
    /// The type code and its flags.
    fn wire_type(self) -> [u8; 2] {
        match self {
            Self::Null => [6, 0],
            Self::Signed(_) => [8, 0],
            Self::Unsigned(_) => [8, UNSIGNED],
            Self::Double(_) => [5, 0],
            Self::Decimal(_) => [246, 0],
            Self::Text(_) => [254, 0],
            Self::Bytes(_) => [252, 0],
        }
    }

    fn put(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => {}
            Self::Signed(value) => out.put_i64_le(value),
            Self::Unsigned(value) => out.put_u64_le(value),
            Self::Double(value) => out.put_f64_le(value),
            Self::Decimal(text) | Self::Text(text) => put_string(out, text.as_bytes()),
            Self::Bytes(bytes) => put_string(out, bytes),
        }
    }
}

/// A request to the server.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields' names and their variants say it all")]
pub enum Command<'a> {
    /// Ends the session. It has no answer.
    Quit,
    /// Runs statements, separated by semicolons. Their rows come as text.
    Query(&'a [u8]),
    /// Prepares one statement.
    Prepare(&'a [u8]),
    /// Runs a prepared statement. Its rows come in binary.
    Execute { statement: u32, parameters: &'a [Parameter<'a>] },
    /// Frees a prepared statement. It has no answer.
    Close { statement: u32 },
    /// Enters this connection in `SHOW REPLICAS`, with up to 255 bytes of `host`.
    RegisterReplica { server_id: u32, host: &'a str },
    /// Asks for the log from a position; an empty `file` is the oldest. `annotate_rows` is for MariaDB only, which also
    /// ignores the position if the session has set `@slave_connect_state` to a GTID position.
    Dump { server_id: u32, file: &'a str, position: u32, wait: bool, annotate_rows: bool },
    /// Asks MySQL for every transaction that is not in `seen`.
    DumpGtid { server_id: u32, seen: &'a GtidSet, wait: bool },
}

impl Command<'_> {
    /// The packet's payload.
    pub fn encode(self) -> Vec<u8> {
        let mut out = Vec::new();
        let dump_flags = |wait| if wait { 0 } else { DUMP_NON_BLOCKING };
        match self {
            Self::Quit => out.put_u8(0x01),
            Self::Query(sql) => out = [&[0x03], sql].concat(),
            Self::Prepare(sql) => out = [&[0x16], sql].concat(),
            Self::Execute { statement, parameters } => {
                out.put_u8(0x17);
                out.put_u32_le(statement);
                out.put_u8(0); // No cursor.
                out.put_u32_le(1); // One iteration.
                put_parameters(&mut out, parameters);
            }
            Self::Close { statement } => {
                out.put_u8(0x19);
                out.put_u32_le(statement);
            }
            Self::RegisterReplica { server_id, host } => {
                let host = &host.as_bytes()[..host.len().min(255)];
                out.put_u8(0x15);
                out.put_u32_le(server_id);
                out.put_u8(host.len() as u8);
                out.put_slice(host);
                out.put_bytes(0, 12); // No user, password, port, rank or source id.
            }
            Self::Dump { server_id, file, position, wait, annotate_rows } => {
                out.put_u8(0x12);
                out.put_u32_le(position);
                out.put_u16_le(dump_flags(wait) | if annotate_rows { DUMP_ANNOTATE_ROWS } else { 0 });
                out.put_u32_le(server_id);
                out.put_slice(file.as_bytes());
            }
            Self::DumpGtid { server_id, seen, wait } => {
                let seen = seen.to_binary();
                out.put_u8(0x1e);
                // Flag 4, once documented as "through GTID", is not needed, and since 8.3 means "skip tagged GTIDs".
                out.put_u16_le(dump_flags(wait));
                out.put_u32_le(server_id);
                out.put_u32_le(0); // No file name.
                out.put_u64_le(4); // The position of a file's first event.
                out.put_u32_le(seen.len() as u32);
                out.put_slice(&seen);
            }
        }
        out
    }
}

fn put_parameters(out: &mut Vec<u8>, parameters: &[Parameter<'_>]) {
    if parameters.is_empty() {
        return;
    }
    for eight in parameters.chunks(8) {
        out.put_u8(eight.iter().rev().fold(0, |nulls, parameter| nulls << 1 | u8::from(*parameter == Parameter::Null)));
    }
    out.put_u8(1); // The types follow.
    out.extend(parameters.iter().flat_map(|parameter| parameter.wire_type()));
    parameters.iter().for_each(|parameter| parameter.put(out));
}
