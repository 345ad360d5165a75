//! Changes to what a sink takes: bytes, keyed records, or rows for another server.
//!
//! A [`Format`] fills an [`Output`]. Most fill `Vec<u8>`, which is the default.

mod debezium;
mod flink;
mod gtid;
mod json;
mod matching;
mod modes;
mod output;
mod record;
pub(crate) mod sql;
mod text;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

pub use debezium::{Debezium, TimePrecision};
pub use flink::FlinkTables;
pub(crate) use gtid::GtidWriter;
pub use json::Json;
pub use matching::{Condition, Matching, ParseConditionError, Searched};
pub use modes::{BigintUnsignedMode, BinaryMode, DecimalMode, Modes};
pub use output::{Output, Strings};
pub use record::{Layout, Record, RecordList, Records, TopicPrefix, TopicPrefixError};
pub use sql::{Sql, Undo};
#[cfg(feature = "driver")]
pub use sql::{TargetFormat, TargetRows};
pub use text::{Text, local_time};

use crate::change::{Change, Entry, Error, Origin, Table, WholeRows};

/// A batch can swell a thousandfold as text. Past this size, it is written in parts.
pub(crate) const LARGE_OUTPUT: usize = 4 << 20;

/// Turns changes into an [`Output`]. Implement it for a format of your own.
pub trait Format<O: Output = Vec<u8>>: Send {
    /// Appends one change. Make errors with [`Entry::error`]; what was appended before one is dropped.
    fn write(&mut self, change: &Change<'_>, out: &mut O) -> Result<(), Error>;

    /// Takes rows from the front of `rows`, and appends what [`Self::write`] would. That gets the first row that this
    /// leaves, so it need not handle errors. Only this crate can read the rows.
    #[doc(hidden)]
    fn write_whole(&mut self, _rows: &mut WholeRows<'_>, _out: &mut O) {}

    /// Called before the changes of a transaction's first entry.
    fn begin(&mut self, _first: &Entry, _out: &mut O) {}

    /// Called before a batch that begins inside a transaction. Another copy may have had the `previous` entry.
    fn resume(&mut self, _previous: &Origin) {}

    /// Called after the changes of a transaction's last entry.
    fn commit(&mut self, _last: &Entry, _out: &mut O) {}

    /// A copy for another thread. Each copy sees only some batches, and a large transaction spans several. A format
    /// that must see every change returns `None`, and runs on one thread.
    fn fork(&self) -> Option<Box<dyn Format<O>>> {
        None
    }
}

/// A panic on another thread ends the run, so what that thread left needs no guarding against.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Something that a format works out once for each table.
#[derive(Debug)]
pub(crate) struct PerTable<T> {
    indexes: foldhash::HashMap<u64, usize>,
    /// Each with its table's id and life.
    items: Vec<(u64, T, Weak<()>)>,
    last: usize,
}

impl<T> Default for PerTable<T> {
    fn default() -> Self {
        Self { indexes: Default::default(), items: Vec::new(), last: 0 }
    }
}

impl<T> PerTable<T> {
    #[inline]
    pub fn get(&mut self, table: &Table, make: impl FnOnce() -> T) -> &mut T {
        if self.items.get(self.last).is_none_or(|(id, ..)| *id != table.id) {
            self.last = self.indexes.get(&table.id).copied().unwrap_or_else(|| self.add(table, make()));
        }
        &mut self.items[self.last].1
    }

    /// DDL keeps making new tables, so those that have gone make room before the list grows.
    #[cold]
    fn add(&mut self, table: &Table, item: T) -> usize {
        if self.items.len() == self.items.capacity() {
            self.items.retain(|(.., life)| life.strong_count() > 0);
            self.items.reserve(self.items.len());
            self.indexes = self.items.iter().enumerate().map(|(index, (id, ..))| (*id, index)).collect();
        }
        self.indexes.insert(table.id, self.items.len());
        self.items.push((table.id, item, Arc::downgrade(&table.life)));
        self.items.len() - 1
    }
}
