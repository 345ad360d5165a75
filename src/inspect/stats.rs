//! What fills some logs.

use serde::{Serialize, Serializer};

use super::Timeline;
use crate::binlog::{EventType, Gtid};
use crate::change::Position;

/// The result of a [`Census`](super::Census). It counts all that was logged, even rows that were rolled back. Times are
/// in seconds since 1970.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// How many logs.
    pub files: u64,
    /// Their size, with compressed events as stored.
    pub bytes: u64,
    /// How many transactions end in them. A lone statement is one.
    pub transactions: u64,
    /// How many rows were inserted, updated or deleted.
    pub rows: u64,
    /// The earliest commit.
    pub first_commit: Option<u32>,
    /// The latest commit.
    pub last_commit: Option<u32>,
    /// The compressed transactions and rows events.
    pub compression: Compression,
    /// The tables, largest first.
    pub tables: Vec<TableTotal>,
    /// The types of event, largest first. The events in a payload count as well as the payload.
    pub events: Vec<EventTotal>,
    /// The transactions of the most bytes.
    pub largest: Vec<Transaction>,
    /// The transactions of the most seconds, of those that took one or more.
    pub longest: Vec<Transaction>,
    /// The transactions by time of commit.
    pub timeline: Timeline,
}

/// The events that are compressed.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Compression {
    /// Their size in the log.
    pub stored_bytes: u64,
    /// Their size once inflated.
    pub raw_bytes: u64,
}

/// One table's rows events.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TableTotal {
    /// The database's name.
    #[serde(rename = "db")]
    pub database: String,
    /// The table's name.
    pub table: String,
    /// The inserts.
    pub insert: OpTotal,
    /// The updates.
    pub update: OpTotal,
    /// The deletes.
    pub delete: OpTotal,
}

impl TableTotal {
    /// The bytes of all three operations.
    pub fn bytes(&self) -> u64 {
        self.insert.bytes + self.update.bytes + self.delete.bytes
    }
}

/// One operation on one table.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct OpTotal {
    /// How many rows were counted.
    pub rows: u64,
    /// The size of the rows events, before any compression.
    pub bytes: u64,
    /// The events that `rows` leaves out, since only a schema gives the width of MariaDB's old temporal columns.
    pub uncounted_events: u64,
}

/// The events of one type.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct EventTotal {
    /// The type.
    #[serde(rename = "type", serialize_with = "as_text")]
    pub kind: EventType,
    /// How many there are.
    pub count: u64,
    /// Their size.
    pub bytes: u64,
}

/// One transaction.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Transaction {
    /// Where it starts.
    #[serde(serialize_with = "as_text")]
    pub start: Position,
    /// Its size in the log.
    pub bytes: u64,
    /// How many rows it changed.
    pub rows: u64,
    /// When it committed.
    pub commit: u32,
    /// From the start of its first change to its commit.
    pub seconds: u32,
    /// Its GTID, if GTIDs are on.
    #[serde(serialize_with = "as_optional_text")]
    pub gtid: Option<Gtid>,
    /// The connection that ran it, if that is logged.
    pub thread_id: Option<u32>,
    /// The first tables whose rows it changed, as `db.table`: at most eight.
    pub tables: Vec<String>,
}

fn as_text<S: Serializer>(value: &impl std::fmt::Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

fn as_optional_text<S: Serializer>(gtid: &Option<Gtid>, serializer: S) -> Result<S::Ok, S::Error> {
    gtid.map(|gtid| gtid.to_string()).serialize(serializer)
}
