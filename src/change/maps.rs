//! Table maps that have been digested, found again by their bytes.

use std::sync::Arc;

use foldhash::HashMap;

use super::Table;
use crate::binlog::{RowPlan, ServerVersion};

/// Past this many columns in all, about 30 MB, the cache starts afresh.
const MOST_COLUMNS: usize = 100_000;

/// What to do with the rows of a table map.
pub(super) enum Capture {
    Table(Arc<Table>),
    /// The plan is for counting rows, where they share a position with those of other tables.
    Ignored(Option<RowPlan>),
    /// The table's name, and what is wrong.
    Undecodable(String, String),
}

#[derive(Default)]
pub(super) struct Maps {
    server: ServerVersion,
    indexes: HashMap<Box<[u8]>, usize>,
    captures: Vec<Capture>,
    columns: usize,
}

impl Maps {
    #[inline(always)]
    pub fn find(&self, description: &[u8], server: ServerVersion) -> Option<usize> {
        self.indexes.get(description).copied().filter(|_| server == self.server)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &Capture {
        &self.captures[index]
    }

    pub fn insert(&mut self, description: &[u8], server: ServerVersion, capture: Capture) -> usize {
        if std::mem::replace(&mut self.server, server) != server {
            self.indexes.clear();
        }
        self.columns += if let Capture::Table(table) = &capture { table.columns.len() } else { description.len() / 8 };
        self.indexes.insert(description.into(), self.captures.len());
        self.captures.push(capture);
        self.captures.len() - 1
    }

    /// Bounds the memory. Indexes given out before lose their meaning.
    #[inline(always)]
    pub fn trim(&mut self) {
        if self.columns > MOST_COLUMNS {
            *self = Self::default();
        }
    }
}
