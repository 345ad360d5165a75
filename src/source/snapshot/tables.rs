//! The part of a snapshot that survives a restart: how far each unfinished table has come.
//!
//! | [`TableProgress`] | Is set | Ends |
//! |---|---|---|
//! | `Waiting` | At the start | With its first chunk |
//! | `After` | By each chunk that goes out, to that chunk's end | Past the last key, once no key is missing |
//! | `Restarting` | By DDL, writes or a gap that spoil the rows that are out | With its first chunk, after a `t` |
//! | `Vanished` | By a gap in which the table has gone | With a `t` |

use std::collections::BTreeSet;
use std::sync::Arc;

use super::key::Key;
use crate::change::{Checkpoint, Filter, KeyBound, TableProgress, UnfinishedTables};
use crate::schema::TableName;

/// The unfinished tables.
#[derive(Default)]
pub(crate) struct Tables {
    progress: UnfinishedTables,
    /// Those whose key has a column that the filter leaves out. Their edges must not be stored with the output.
    pub(super) secret_keys: BTreeSet<Arc<TableName>>,
    /// Whether an earlier run may have given the output rows from beyond their edges.
    pub(super) output_may_be_ahead: bool,
    /// Whether the last checkpoint has them as they are.
    pub is_saved: bool,
    /// Whether the output is about to get rows that a restart must first truncate.
    pub(super) must_store: bool,
}

impl std::ops::Deref for Tables {
    type Target = UnfinishedTables;

    fn deref(&self) -> &UnfinishedTables {
        &self.progress
    }
}

impl Tables {
    /// Takes from `saved` those that `filter` captures.
    pub fn resume(saved: &mut Checkpoint, filter: &Filter) -> Self {
        let tables = std::mem::take(&mut saved.snapshot);
        let captured = tables.iter().filter(|(name, _)| filter.has_table(&name.database, &name.table));
        Self {
            progress: captured.map(|(name, progress)| (name.clone(), progress.clone())).collect(),
            output_may_be_ahead: saved.output_may_be_ahead && !tables.is_empty(),
            ..Self::default()
        }
    }

    /// Adds the tables that the last run's filter did not capture. If an earlier run's did, the output has stale rows.
    pub fn add_new(&mut self, tables: &BTreeSet<TableName>, earlier_filters: &[Filter]) {
        for name in tables {
            let captures = |filter: &Filter| filter.has_table(&name.database, &name.table);
            if !earlier_filters.last().is_some_and(captures) {
                let is_stale = earlier_filters.iter().any(captures);
                self.set(name.clone(), if is_stale { TableProgress::Restarting } else { TableProgress::Waiting });
            }
        }
    }

    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        checkpoint.snapshot.clone_from(&self.progress);
        self.secret_keys.retain(|name| self.progress.contains_key(name));
        for name in self.secret_keys.iter().filter(|name| self.edge(name).is_some()) {
            checkpoint.snapshot.insert_mut(name.clone(), TableProgress::Restarting);
        }
        checkpoint.output_may_be_ahead = self.output_may_be_ahead && !self.progress.is_empty();
        checkpoint.must_store = std::mem::take(&mut self.must_store);
        self.is_saved = true;
    }

    /// Gives the tables to be changed, so that the next checkpoint must take them again.
    pub(super) fn edit(&mut self) -> &mut UnfinishedTables {
        self.is_saved = false;
        &mut self.progress
    }

    pub(super) fn set(&mut self, name: impl Into<Arc<TableName>>, progress: TableProgress) {
        self.edit().insert_mut(name.into(), progress);
    }

    /// For when an earlier run's rows could not be removed or overwritten one by one.
    pub(super) fn empty_first_if_ahead(&mut self, name: &TableName) {
        if self.output_may_be_ahead && self.get(name) == Some(&TableProgress::Waiting) {
            self.set(name.clone(), TableProgress::Restarting);
        }
    }

    /// How far the output has the table's rows, if it has some that can be built on.
    pub(super) fn edge(&self, name: &TableName) -> Option<&KeyBound> {
        if let TableProgress::After(edge) = self.get(name)? { Some(edge) } else { None }
    }

    /// The keys at or before the table's edge whose rows the output lacks.
    pub(super) fn missing(&self, name: &TableName) -> Option<&BTreeSet<Key>> {
        self.edge(name).map(|edge| &edge.missing)
    }
}
