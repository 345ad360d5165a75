//! What has been made of each table map: found again by its bytes, and by its table id until its statement ends.

use foldhash::HashMap;

use crate::binlog::{ServerVersion, TableMapEvent};
use crate::change::error::{Cause, MOST_STATEMENT_COLUMNS};

/// Past this weight, about 100 MB, the cache starts afresh with the next statement. A column weighs one.
const MOST_WEIGHT: usize = 250_000;

pub(crate) struct TableMapCache<T> {
    server: ServerVersion,
    indexes: HashMap<Box<[u8]>, usize>,
    /// Each with its number of columns.
    items: Vec<(T, usize)>,
    weight: usize,
    /// The statement's last table id, and its index. Most statements have no other.
    latest: Option<(u64, usize)>,
    earlier: HashMap<u64, usize>,
    statement_columns: usize,
}

impl<T> Default for TableMapCache<T> {
    fn default() -> Self {
        let (server, indexes, items, earlier) = Default::default();
        Self { server, indexes, items, weight: 0, latest: None, earlier, statement_columns: 0 }
    }
}

impl<T> TableMapCache<T> {
    /// The index of what was made of the same map before.
    #[inline(always)]
    pub fn find(&mut self, event: &TableMapEvent<'_>) -> Option<usize> {
        if self.weight > MOST_WEIGHT && self.latest.is_none() {
            *self = Self::default();
        }
        self.indexes.get(event.description).copied().filter(|_| event.server == self.server)
    }

    /// Keeps `item` for a map that [`Self::find`] did not know, and returns its index.
    #[inline(never)]
    pub fn insert(&mut self, event: TableMapEvent<'_>, item: T) -> usize {
        if std::mem::replace(&mut self.server, event.server) != event.server {
            self.indexes.clear();
        }
        let columns = event.width().unwrap_or(0).max(1);
        self.weight += columns + event.description.len() / 64;
        self.indexes.insert(event.description.into(), self.items.len());
        self.items.push((item, columns));
        self.items.len() - 1
    }

    /// Makes `table_id` stand for the item at `index`, for the rest of the statement.
    #[inline(always)]
    pub fn open(&mut self, table_id: u64, index: usize) -> Result<&T, Cause> {
        if let Some((id, index)) = self.latest.replace((table_id, index)) {
            self.earlier.insert(id, index);
        }
        let (item, columns) = &self.items[index];
        self.statement_columns += columns;
        if self.statement_columns > MOST_STATEMENT_COLUMNS { Err(Cause::TooManyColumns) } else { Ok(item) }
    }

    #[inline]
    pub fn get(&self, table_id: u64) -> Option<&T> {
        let index = match self.latest? {
            (id, index) if id == table_id => index,
            _ => *self.earlier.get(&table_id)?,
        };
        Some(&self.items[index].0)
    }

    /// Whether the statement has mapped no table yet.
    #[inline]
    pub fn is_between_statements(&self) -> bool {
        self.latest.is_none()
    }

    /// Whether the statement has mapped more than one table.
    #[inline]
    pub fn has_several(&self) -> bool {
        !self.earlier.is_empty()
    }

    #[inline(always)]
    pub fn end_statement(&mut self) {
        self.latest = None;
        self.statement_columns = 0;
        if self.has_several() {
            // Clearing takes time in proportion to the capacity.
            self.earlier.clear();
            self.earlier.shrink_to(64);
        }
    }
}
