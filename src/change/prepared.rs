//! XA transactions between their PREPARE and their outcome.

use std::cell::OnceCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use base64_simd::STANDARD;
use bytes::Bytes;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::checkpoint::optional_text;
use super::held::{MEMORY_BUDGET, Place, Run, Spill};
use super::transaction::Contents;
use super::{Filter, events_in};
use crate::binlog::{EventType, Flavor, Gtid, LogFormat, ServerVersion, TableMapEvent};

/// More than a server commits in one group.
const MOST_COMMITTED: usize = 64;

/// The transactions that await their outcome, by XA id.
#[derive(Default)]
pub(super) struct Waiting {
    /// Each with its stored form, if it may have one, once that has been worked out.
    transactions: BTreeMap<String, (Contents, OnceCell<Option<Prepared>>)>,
    /// The bytes that they hold, in memory or not.
    len: u64,
    /// The last ones delivered. A server that crashes after logging a commit may recover the transaction as still
    /// prepared, and then logs its commit a second time.
    pub committed: VecDeque<String>,
}

impl Waiting {
    pub fn insert(&mut self, id: String, mut contents: Contents, spill: &mut Spill) -> io::Result<()> {
        self.len += contents.held.len;
        contents.held.detach((self.len > MEMORY_BUDGET).then_some(spill))?;
        self.transactions.insert(id, (contents, OnceCell::new()));
        Ok(())
    }

    pub fn take(&mut self, id: &str) -> Option<Contents> {
        self.transactions.remove(id).map(|(contents, _)| contents).inspect(|contents| self.len -= contents.held.len)
    }

    #[inline(never)]
    pub fn note_committed(&mut self, id: String) {
        self.committed.push_back(id);
        self.committed.drain(..self.committed.len().saturating_sub(MOST_COMMITTED));
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.transactions.keys().map(String::as_str)
    }

    /// Copies of those that are in memory, and hold nothing that `filter` keeps from the output: a checkpoint may be
    /// stored with the output.
    pub fn save(&self, filter: &Filter) -> BTreeMap<String, Prepared> {
        let copy = |contents: &Contents| {
            let Contents { gtid, thread_id, has_statements, .. } = *contents;
            let may_store = |runs: &Vec<Run>| {
                !has_statements && !filter.hides_columns() && runs.iter().all(|run| maps_only_captured(run, filter))
            };
            let runs = contents.held.in_memory().filter(may_store)?.into_iter().map(StoredRun::from).collect();
            Some(Prepared { gtid, thread_id, has_statements, undone: contents.undone.clone(), runs })
        };
        let transactions = self.transactions.iter();
        transactions
            .filter_map(|(id, (contents, stored))| Some((id.clone(), stored.get_or_init(|| copy(contents)).clone()?)))
            .collect()
    }

    pub fn restore(&mut self, saved: BTreeMap<String, Prepared>) {
        for (id, Prepared { gtid, thread_id, has_statements, undone, runs }) in saved {
            let mut contents = Contents { gtid, thread_id, has_statements, undone, is_xa: true, ..Contents::default() };
            runs.into_iter().for_each(|run| contents.held.push_in_memory(run.into()));
            self.len += contents.held.len;
            self.transactions.insert(id, (contents, OnceCell::new()));
        }
    }
}

fn maps_only_captured(run: &Run, filter: &Filter) -> bool {
    events_in(&run.bytes, run.place.format).filter(|event| event.header.kind == EventType::TABLE_MAP).all(|event| {
        let map = TableMapEvent::parse(&event);
        map.is_ok_and(|map| map.names().is_ok_and(|(database, table)| filter.has_table(database, table)))
    })
}

/// A prepared transaction as a checkpoint stores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Prepared {
    #[serde(with = "optional_text")]
    gtid: Option<Gtid>,
    thread_id: Option<u32>,
    has_statements: bool,
    undone: Vec<Range<u64>>,
    runs: Vec<StoredRun>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct StoredRun {
    file: Arc<str>,
    offset: u64,
    in_payload: bool,
    mariadb: bool,
    server_version: u32,
    checksums: bool,
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    events: Bytes,
}

impl From<Run> for StoredRun {
    fn from(Run { place: Place { file, offset, in_payload, format }, bytes }: Run) -> Self {
        let LogFormat { server, checksums, .. } = format;
        Self {
            file,
            offset,
            in_payload,
            mariadb: server.is_mariadb(),
            server_version: server.number,
            checksums,
            events: bytes,
        }
    }
}

impl From<StoredRun> for Run {
    fn from(StoredRun { file, offset, in_payload, mariadb, server_version, checksums, events }: StoredRun) -> Self {
        let server =
            ServerVersion { flavor: if mariadb { Flavor::MariaDb } else { Flavor::MySql }, number: server_version };
        let format = LogFormat { server, checksums, short_table_ids: false };
        Self { place: Place { file, offset, in_payload, format }, bytes: events }
    }
}

fn to_base64<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode_to_string(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    STANDARD.decode_to_vec(String::deserialize(deserializer)?).map(Bytes::from).map_err(D::Error::custom)
}
