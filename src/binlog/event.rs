//! Every event type, parsed.

use super::parse::{Body, name};
use super::{
    Error, EventType, FormatDescription, Gtid, GtidEvent, GtidSet, MariaDbGtidEvent, Payload, Query, RawEvent,
    RowsEvent, TableMapEvent, XaId,
};

/// An event's contents.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Event<'a> {
    /// The start of a log or, in a relay log, of the source's.
    FormatDescription(FormatDescription<'a>),
    /// The log goes on in another file.
    Rotate { file: &'a str, position: u64 },
    /// The server shut down.
    Stop,
    /// A replica's connection is idle, with the log read up to `position` if that is known.
    Heartbeat { file: &'a str, position: Option<u64> },
    /// The server failed to log some changes.
    Incident { code: u16, message: &'a [u8] },
    /// The start of a MySQL transaction.
    Gtid(GtidEvent),
    /// The start of a MariaDB transaction.
    MariaDbGtid(MariaDbGtidEvent<'a>),
    /// What the earlier files hold: MySQL's previous GTIDs, or MariaDB's GTID list.
    PreviousGtids(GtidSet),
    /// A statement, or BEGIN, COMMIT and their kin.
    Query(Query<'a>),
    /// A commit.
    Xid(u64),
    /// The end of an XA transaction's changes; with `one_phase`, also its commit.
    XaPrepare { one_phase: bool, id: XaId<'a> },
    /// The columns of a table that the next rows events refer to.
    TableMap(TableMapEvent<'a>),
    /// Changed rows.
    Rows(RowsEvent<'a>),
    /// The statement behind the next rows events: MySQL's rows query, or MariaDB's annotation.
    RowsQuery(&'a [u8]),
    /// A compressed transaction.
    Payload(Payload<'a>),
    /// The next statement's `LAST_INSERT_ID()`.
    LastInsertId(u64),
    /// The next statement's first auto-increment value.
    InsertId(u64),
    /// The seeds of the next statement's `RAND()`.
    Rand([u64; 2]),
    /// A user variable that the next statement reads; `None` is NULL.
    UserVar { name: &'a [u8], value: Option<UserValue<'a>> },
    /// A piece of the file that a later LOAD DATA reads.
    LoadBlock { file_id: u32, data: &'a [u8] },
    /// A LOAD DATA statement and its file.
    LoadQuery { file_id: u32, query: Query<'a> },
    /// A LOAD DATA failed, and its file is dropped.
    DeleteFile { file_id: u32 },
    /// LOAD DATA as logged before 5.0.3, with its clauses unread.
    OldLoad { database: &'a [u8], table: &'a [u8] },
    /// The order to run an [`Self::OldLoad`].
    OldExecuteLoad { file_id: u32 },
    /// Group replication's certification data for a transaction.
    TransactionContext { server_uuid: &'a [u8], thread_id: u32 },
    /// Group replication's members changed.
    ViewChange { view_id: &'a [u8], sequence: u64 },
    /// The oldest file that MariaDB needs for crash recovery.
    BinlogCheckpoint { file: &'a str },
    /// The rest of this MariaDB file is encrypted.
    StartEncryption { scheme: u8, key_version: u32 },
    /// Padding, or another event with no meaning.
    Ignorable,
    /// A type that this version cannot read. The rows events of 5.1's previews are among them.
    Unknown { kind: EventType, body: &'a [u8] },
}

/// A user variable's value, as stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserValue<'a> {
    /// 0 for a string, 1 for a double, 2 for an integer and 4 for a decimal.
    pub kind: u8,
    /// A string's collation id.
    pub collation: u32,
    /// The stored bytes.
    pub bytes: &'a [u8],
    /// Whether an integer is unsigned.
    pub unsigned: bool,
}

impl<'a> RawEvent<'a> {
    /// Parses the body. Only a list of previous GTIDs allocates.
    pub fn parse(&self) -> Result<Event<'a>, Error> {
        let kind = self.header.kind;
        let mut body = Body(self.body());
        Ok(match kind {
            _ if kind.holds_rows() => Event::Rows(RowsEvent::parse(self)?),
            EventType::FORMAT_DESCRIPTION => Event::FormatDescription(FormatDescription::parse(self.bytes)?),
            EventType::ROTATE => Event::Rotate { position: body.u64()?, file: name(body.0)? },
            EventType::STOP => Event::Stop,
            EventType::HEARTBEAT => {
                let position = Some(self.header.next_position.into()).filter(|&position| position > 0);
                Event::Heartbeat { file: name(body.0)?, position }
            }
            EventType::HEARTBEAT_V2 => heartbeat(body)?,
            EventType::INCIDENT => Event::Incident { code: body.u16()?, message: body.counted(1).unwrap_or_default() },
            EventType::GTID | EventType::ANONYMOUS_GTID | EventType::GTID_TAGGED => {
                Event::Gtid(GtidEvent::parse(self)?)
            }
            EventType::MARIADB_GTID => Event::MariaDbGtid(MariaDbGtidEvent::parse(self)?),
            EventType::PREVIOUS_GTIDS if body.is_empty() => Event::PreviousGtids(GtidSet::default()),
            EventType::PREVIOUS_GTIDS => {
                Event::PreviousGtids(GtidSet::from_binary(body.0).ok_or(Error::Malformed("GTID set"))?)
            }
            EventType::GTID_LIST => gtid_list(body)?,
            EventType::QUERY | EventType::QUERY_COMPRESSED => Event::Query(Query::parse(self)?),
            EventType::XID => Event::Xid(body.u64()?),
            EventType::XA_PREPARE => Event::XaPrepare { one_phase: body.u8()? != 0, id: XaId::parse(&mut body, 4)? },
            EventType::TABLE_MAP => Event::TableMap(TableMapEvent::parse(self)?),
            // The length byte overflows for long statements, so the event's end counts instead.
            EventType::ROWS_QUERY => Event::RowsQuery(body.u8().map(|_| body.0)?),
            EventType::ANNOTATE_ROWS => Event::RowsQuery(body.0),
            EventType::TRANSACTION_PAYLOAD => Event::Payload(Payload::parse(body)?),
            EventType::INTVAR => match body.u8()? {
                1 => Event::LastInsertId(body.u64()?),
                2 => Event::InsertId(body.u64()?),
                _ => return Err(Error::Malformed("variable kind")),
            },
            EventType::RAND => Event::Rand([body.u64()?, body.u64()?]),
            EventType::USER_VAR => user_var(body)?,
            EventType::BEGIN_LOAD_QUERY | EventType::APPEND_BLOCK => {
                Event::LoadBlock { file_id: body.u32()?, data: body.0 }
            }
            EventType::EXECUTE_LOAD_QUERY => Event::LoadQuery {
                file_id: body.take(Query::FIXED_LEN).and_then(|_| body.u32())?,
                query: Query::parse(self)?,
            },
            EventType::DELETE_FILE => Event::DeleteFile { file_id: body.u32()? },
            EventType::LOAD | EventType::NEW_LOAD | EventType::CREATE_FILE => old_load(kind, body)?,
            EventType::EXEC_LOAD => Event::OldExecuteLoad { file_id: body.u32()? },
            EventType::TRANSACTION_CONTEXT => {
                let (uuid_len, thread_id, _set_sizes) = (body.u8()?, body.u32()?, body.take(13)?);
                Event::TransactionContext { server_uuid: body.take(uuid_len.into())?, thread_id }
            }
            EventType::VIEW_CHANGE => {
                Event::ViewChange { view_id: Body(body.take(40)?).terminated()?, sequence: body.u64()? }
            }
            EventType::BINLOG_CHECKPOINT => Event::BinlogCheckpoint { file: name(body.counted(4)?)? },
            EventType::START_ENCRYPTION => Event::StartEncryption { scheme: body.u8()?, key_version: body.u32()? },
            EventType::IGNORABLE | EventType::SLAVE => Event::Ignorable,
            _ => Event::Unknown { kind, body: body.0 },
        })
    }
}

fn heartbeat(mut body: Body<'_>) -> Result<Event<'_>, Error> {
    let (mut file, mut position) = ("", None);
    while !body.is_empty() {
        match body.length_encoded()? {
            0 => break,
            1 => file = name(body.length_encoded_bytes()?)?,
            2 => position = Some(Body(body.length_encoded_bytes()?).length_encoded()?),
            _ => _ = body.length_encoded_bytes()?,
        }
    }
    Ok(Event::Heartbeat { file, position })
}

/// Each domain's latest GTID comes last among that domain's.
fn gtid_list(mut body: Body<'_>) -> Result<Event<'_>, Error> {
    let mut set = GtidSet::default();
    for _ in 0..body.u32()? & 0x0FFF_FFFF {
        set.insert(&Gtid::MariaDb { domain: body.u32()?, server_id: body.u32()?, sequence: body.u64()? });
    }
    Ok(Event::PreviousGtids(set))
}

fn user_var(mut body: Body<'_>) -> Result<Event<'_>, Error> {
    let name = body.counted(4)?;
    if body.u8()? != 0 {
        return Ok(Event::UserVar { name, value: None });
    }
    let (kind, collation, bytes) = (body.u8()?, body.u32()?, body.counted(4)?);
    let unsigned = body.u8().is_ok_and(|flags| flags & 1 == 1);
    Ok(Event::UserVar { name, value: Some(UserValue { kind, collation, bytes, unsigned }) })
}

fn old_load(kind: EventType, mut body: Body<'_>) -> Result<Event<'_>, Error> {
    body.take(14)?;
    let fields = body.u32()?;
    if kind == EventType::CREATE_FILE {
        body.u32()?;
    }
    // The separators are seven single bytes, or five counted strings and the options.
    if kind == EventType::LOAD {
        body.take(7)?;
    } else {
        (0..5).try_for_each(|_| body.counted(1).map(drop))?;
        body.u8()?;
    }
    body.take(fields as usize)?;
    (0..fields).try_for_each(|_| body.terminated().map(drop))?;
    Ok(Event::OldLoad { table: body.terminated()?, database: body.terminated()? })
}
