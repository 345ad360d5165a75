//! Every event type, parsed.

use nom::Parser;
use nom::combinator::{cond, iterator, opt, rest};
use nom::multi::count;
use nom::sequence::preceded;

use super::parse::{c_string, counted, le_u8, le_u16, le_u32, le_u64, length_encoded, name, read, tagged_field, take};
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
    /// Parses the body. Only a format description and a list of previous GTIDs allocate.
    pub fn parse(&self) -> Result<Event<'a>, Error> {
        let kind = self.header.kind;
        let body = self.body();
        Ok(match kind {
            _ if kind.holds_rows() => Event::Rows(RowsEvent::parse(self)?),
            EventType::TABLE_MAP => Event::TableMap(TableMapEvent::parse(self)?),
            EventType::GTID | EventType::ANONYMOUS_GTID | EventType::GTID_TAGGED => {
                Event::Gtid(GtidEvent::parse(self)?)
            }
            EventType::MARIADB_GTID => Event::MariaDbGtid(MariaDbGtidEvent::parse(self)?),
            EventType::QUERY | EventType::QUERY_COMPRESSED => Event::Query(Query::parse(self)?),
            EventType::XID => Event::Xid(le_u64(body)?.1),
            // The length byte overflows for long statements, so the event's end counts instead.
            EventType::ROWS_QUERY => Event::RowsQuery(read(body, preceded(le_u8, rest))?),
            EventType::ANNOTATE_ROWS => Event::RowsQuery(body),
            _ => return self.parse_uncommon(),
        })
    }

    /// The types that most transactions lack, kept out of line so that they do not slow the others.
    #[inline(never)]
    fn parse_uncommon(&self) -> Result<Event<'a>, Error> {
        let body = self.body();
        match self.header.kind {
            EventType::FORMAT_DESCRIPTION => FormatDescription::parse(self.bytes).map(Event::FormatDescription),
            EventType::ROTATE => {
                read(body, (le_u64, rest.map_res(name))).map(|(position, file)| Event::Rotate { file, position })
            }
            EventType::STOP => Ok(Event::Stop),
            EventType::HEARTBEAT => {
                let position = Some(self.header.next_position.into()).filter(|&position| position > 0);
                Ok(Event::Heartbeat { file: name(body)?, position })
            }
            EventType::HEARTBEAT_V2 => heartbeat(body),
            EventType::INCIDENT => read(body, (le_u16, opt(counted(le_u8))))
                .map(|(code, message)| Event::Incident { code, message: message.unwrap_or_default() }),
            EventType::PREVIOUS_GTIDS if body.is_empty() => Ok(Event::PreviousGtids(GtidSet::default())),
            EventType::PREVIOUS_GTIDS => {
                GtidSet::from_binary(body).map(Event::PreviousGtids).ok_or(Error::Malformed("GTID set"))
            }
            EventType::GTID_LIST => gtid_list(body),
            EventType::XA_PREPARE => read(body, (le_u8, |input| XaId::parse(input, le_u32)))
                .map(|(one_phase, id)| Event::XaPrepare { one_phase: one_phase != 0, id }),
            EventType::TRANSACTION_PAYLOAD => Payload::parse(body).map(Event::Payload),
            EventType::INTVAR => match le_u8(body)? {
                (value, 1) => read(value, le_u64).map(Event::LastInsertId),
                (value, 2) => read(value, le_u64).map(Event::InsertId),
                _ => Err(Error::Malformed("variable kind")),
            },
            EventType::RAND => read(body, (le_u64, le_u64)).map(|seeds| Event::Rand(seeds.into())),
            EventType::USER_VAR => user_var(body),
            EventType::BEGIN_LOAD_QUERY | EventType::APPEND_BLOCK => {
                read(body, (le_u32, rest)).map(|(file_id, data)| Event::LoadBlock { file_id, data })
            }
            EventType::EXECUTE_LOAD_QUERY => {
                let file_id = read(body, preceded(take(Query::FIXED_LEN), le_u32))?;
                Ok(Event::LoadQuery { file_id, query: Query::parse(self)? })
            }
            EventType::DELETE_FILE => read(body, le_u32).map(|file_id| Event::DeleteFile { file_id }),
            kind @ (EventType::LOAD | EventType::NEW_LOAD | EventType::CREATE_FILE) => old_load(body, kind),
            EventType::EXEC_LOAD => read(body, le_u32).map(|file_id| Event::OldExecuteLoad { file_id }),
            EventType::TRANSACTION_CONTEXT => {
                let (body, (uuid_len, thread_id, _set_sizes)) = (le_u8, le_u32, take(13usize)).parse(body)?;
                Ok(Event::TransactionContext { server_uuid: read(body, take(uuid_len))?, thread_id })
            }
            EventType::VIEW_CHANGE => read(body, (take(40usize).and_then(c_string), le_u64))
                .map(|(view_id, sequence)| Event::ViewChange { view_id, sequence }),
            EventType::BINLOG_CHECKPOINT => Ok(Event::BinlogCheckpoint { file: name(read(body, counted(le_u32))?)? }),
            EventType::START_ENCRYPTION => {
                read(body, (le_u8, le_u32)).map(|(scheme, key_version)| Event::StartEncryption { scheme, key_version })
            }
            EventType::IGNORABLE | EventType::SLAVE => Ok(Event::Ignorable),
            kind => Ok(Event::Unknown { kind, body }),
        }
    }
}

fn heartbeat(body: &[u8]) -> Result<Event<'_>, Error> {
    let (mut file, mut position) = ("", None);
    let mut fields = iterator(body, tagged_field);
    for (tag, value) in &mut fields {
        match tag {
            1 => file = name(value)?,
            2 => position = Some(read(value, length_encoded)?),
            _ => {}
        }
    }
    let (end_mark, ()) = fields.finish()?;
    read(end_mark, cond(!end_mark.is_empty(), length_encoded)).map(|_| Event::Heartbeat { file, position })
}

/// Each domain's latest GTID comes last among that domain's.
fn gtid_list(body: &[u8]) -> Result<Event<'_>, Error> {
    let (body, flags_and_count) = le_u32(body)?;
    let mut set = GtidSet::default();
    let gtid =
        (le_u32, le_u32, le_u64).map(|(domain, server_id, sequence)| Gtid::MariaDb { domain, server_id, sequence });
    read(body, count(gtid.map(|gtid| set.insert(&gtid)), flags_and_count as usize & 0x0FFF_FFFF))?;
    Ok(Event::PreviousGtids(set))
}

fn user_var(body: &[u8]) -> Result<Event<'_>, Error> {
    let (body, (name, is_null)) = (counted(le_u32), le_u8).parse(body)?;
    let value = (le_u8, le_u32, counted(le_u32), opt(le_u8)).map(|(kind, collation, bytes, flags)| {
        let unsigned = flags.is_some_and(|flags| flags & 1 == 1);
        UserValue { kind, collation, bytes, unsigned }
    });
    Ok(Event::UserVar { name, value: read(body, cond(is_null == 0, value))? })
}

fn old_load(body: &[u8], kind: EventType) -> Result<Event<'_>, Error> {
    let file_id = cond(kind == EventType::CREATE_FILE, le_u32);
    let (body, (_, fields, _file_id)) = (take(14usize), le_u32, file_id).parse(body)?;
    // The separators are seven single bytes, or five counted strings and the options.
    let (body, _) = if kind == EventType::LOAD {
        take(7usize)(body)?
    } else {
        preceded(count(counted(le_u8).map(drop), 5), take(1usize)).parse(body)?
    };
    let field_names = (take(fields), count(c_string.map(drop), fields as usize));
    read(body, (field_names, c_string, c_string)).map(|(_, table, database)| Event::OldLoad { database, table })
}
