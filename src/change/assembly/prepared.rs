//! XA transactions between their PREPARE and their outcome.

use std::cell::OnceCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;

use super::held::{MEMORY_BUDGET, Run, RunOrigin, Spill};
use super::transaction::Contents;
use crate::binlog::{EventType, Flavor, LogFormat, ServerVersion, TableMapEvent};
use crate::change::checkpoint::prepared::{StoredRun, StoredTransaction};
use crate::change::{Filter, events_in};

/// More than a server commits in one group.
const MOST_COMMITTED: usize = 64;

/// The transactions that await their outcome, by XA id.
#[derive(Default)]
pub(crate) struct PreparedTransactions {
    /// Each with its stored form, if it may have one, once that has been worked out.
    transactions: BTreeMap<String, (Contents, OnceCell<Option<StoredTransaction>>)>,
    /// The bytes that they hold, in memory or not.
    len: u64,
    /// The last ones delivered. A server that crashes after logging a commit may recover the transaction as still
    /// prepared, and then logs its commit a second time.
    pub committed: VecDeque<String>,
}

impl PreparedTransactions {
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
    pub fn save(&self, filter: &Filter) -> BTreeMap<String, StoredTransaction> {
        let copy = |contents: &Contents| {
            let Contents { gtid, thread_id, has_statements, .. } = *contents;
            let may_store = |runs: &Vec<Run>| {
                !has_statements && !filter.hides_columns() && runs.iter().all(|run| maps_only_captured(run, filter))
            };
            let runs = contents.held.in_memory().filter(may_store)?.into_iter().map(StoredRun::from).collect();
            Some(StoredTransaction { gtid, thread_id, has_statements, undone: contents.undone.clone(), runs })
        };
        let transactions = self.transactions.iter();
        transactions
            .filter_map(|(id, (contents, stored))| Some((id.clone(), stored.get_or_init(|| copy(contents)).clone()?)))
            .collect()
    }

    pub fn restore(&mut self, saved: BTreeMap<String, StoredTransaction>) {
        for (id, StoredTransaction { gtid, thread_id, has_statements, undone, runs }) in saved {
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

impl From<Run> for StoredRun {
    fn from(Run { place: RunOrigin { file, offset, in_payload, format }, bytes: events }: Run) -> Self {
        let (mariadb, server_version) = (format.server.is_mariadb(), format.server.number);
        Self { file, offset, in_payload, mariadb, server_version, checksums: format.checksums, events }
    }
}

impl From<StoredRun> for Run {
    fn from(StoredRun { file, offset, in_payload, mariadb, server_version, checksums, events }: StoredRun) -> Self {
        let server =
            ServerVersion { flavor: if mariadb { Flavor::MariaDb } else { Flavor::MySql }, number: server_version };
        let format = LogFormat { server, checksums, short_table_ids: false };
        Self { place: RunOrigin { file, offset, in_payload, format }, bytes: events }
    }
}
