//! Places in the log, where to resume, and the stored form of that, which every later release must read.

mod optional_text;
pub mod position;
pub mod prepared;
pub mod snapshot;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::prepared::StoredTransaction;
use self::snapshot::UnfinishedTables;
use super::{Filter, Position, Renames};
use crate::binlog::GtidSet;
use crate::schema::Catalog;

/// Everything needed to go on from a point between transactions. A sink stores it as [`Self::to_json`] gives it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The server whose log `position` is in.
    pub server: String,
    /// Where the next transaction starts. `None` while only `gtids` tell.
    pub position: Option<Position>,
    /// When that file was begun, which tells it from another log's file of the same name.
    pub file_created: Option<u32>,
    /// Some of that file's events before `position`, which tell it from one that was begun in the same second.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sample: Option<EventsDigest>,
    /// A time by which all the transactions in `gtids` had begun. A later one with such a GTID is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) gtids_as_of: Option<u32>,
    /// Whether the server numbers transactions for itself, so that its GTIDs mean nothing on another.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) gtids_are_local: bool,
    /// The transactions passed, if all have GTIDs.
    #[serde(with = "optional_text")]
    pub gtids: Option<GtidSet>,
    /// The captured tables as they stood.
    #[serde(with = "catalog_sql")]
    pub catalog: Catalog,
    /// XA transactions that await their outcome, by id. Any that are large, or may hold something that is not captured,
    /// are not kept here, and are found again in the log.
    pub(crate) prepared: BTreeMap<String, StoredTransaction>,
    /// The ids of the last XA transactions delivered, whose commits a crash can make the server log again.
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    pub(crate) committed_xa: VecDeque<String>,
    /// Whether any run has taken snapshots, so that every later one must for the tables that are new to it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) takes_snapshots: bool,
    /// The filters that earlier runs had, and last this run's. They tell which tables are new to the output.
    pub(crate) filters: Vec<Filter>,
    /// The other names of excluded columns.
    #[serde(default, skip_serializing_if = "Renames::is_empty")]
    pub(crate) renames: Renames,
    /// What else shapes the output, by the setting's name. Format version 1 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) settings: Option<Arc<BTreeMap<String, String>>>,
    /// The tables whose snapshot is not finished.
    #[serde(with = "snapshot")]
    pub(crate) snapshot: UnfinishedTables,
    /// Whether the output may have had changes from after this checkpoint. Set it before you resume an output that
    /// cannot be cut back. That may hold rows which a snapshot has yet to read again, so it is told when any is removed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub output_may_be_ahead: bool,
    /// Whether a sink must store this one before it takes more data.
    #[serde(skip)]
    pub must_store: bool,
}

/// What tells some whole events of a log file from any others that might stand in their place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct EventsDigest {
    pub offset: u64,
    pub len: usize,
    pub crc: u32,
}

impl EventsDigest {
    pub fn of(offset: u64, events: &[u8]) -> Self {
        // An event ends with its own CRC, and a CRC taken over that comes out the same whatever the event holds.
        let reversed: Vec<u8> = events.iter().rev().take(4096).copied().collect();
        Self { offset, len: events.len(), crc: crc32fast::hash(&reversed) }
    }
}

/// A stored checkpoint that cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// It comes from a later release.
    #[error("the checkpoint has format version {0}, and this release reads up to {FORMAT_VERSION}; upgrade rowtide")]
    Version(u64),
    /// It is damaged.
    #[error("the checkpoint is damaged ({0}); restore it from a backup, or start afresh without it")]
    Damaged(#[from] serde_json::Error),
}

/// Version 2 only adds fields, but a release that ignored them would lose rows or let excluded columns out.
const FORMAT_VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u64,
    #[serde(flatten)]
    rest: T,
}

impl Checkpoint {
    /// One line of JSON, which every later release can read.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&Versioned { version: FORMAT_VERSION, rest: self }).expect("every map key is a string")
    }

    /// Reads what [`Self::to_json`] gave.
    pub fn from_json(json: &[u8]) -> Result<Self, CheckpointError> {
        let stored: Versioned<serde_json::Value> = serde_json::from_slice(json)?;
        match stored.version {
            1..=FORMAT_VERSION => Ok(serde_json::from_value(stored.rest)?),
            version => Err(CheckpointError::Version(version)),
        }
    }

    /// Whether a snapshot is still under way.
    pub fn in_snapshot(&self) -> bool {
        !self.snapshot.is_empty()
    }
}

/// Stores a catalog as SQL, which does not change with our types.
mod catalog_sql {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Catalog;

    pub fn serialize<S: Serializer>(catalog: &Catalog, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&catalog.to_sql())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Catalog, D::Error> {
        Catalog::load(String::deserialize(deserializer)?.as_bytes()).map_err(D::Error::custom)
    }
}
