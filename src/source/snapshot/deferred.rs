//! The tables that are read last, one at a time, because they hold up the log or may need many tries.
//!
//! Those are the ones that take a single SELECT, and those of which only missing rows are left.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::client::{Connection, Error};
use crate::schema::TableName;
use crate::setting::LOCK_KEYLESS_TABLES;
use crate::source::server::PinnedServer;

#[derive(Default)]
pub(super) struct Deferred {
    /// Those found so far.
    tables: BTreeMap<Arc<TableName>, Tries>,
    last_tried: Option<Arc<TableName>>,
}

/// Why a table is among these.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    NoKey,
    /// Its key has no order that the server can be trusted to walk.
    NoRanges,
    /// It has a key, but some of its changes are logged without it.
    KeyNotLogged,
    MissingRows,
}

struct Tries {
    reason: Reason,
    /// When the first of those that have failed began.
    since: Option<Instant>,
    is_reported: bool,
}

impl Deferred {
    pub fn reason(&self, name: &TableName) -> Option<Reason> {
        self.tables.get(name).map(|tries| tries.reason)
    }

    /// Adds a table, or forgets its failed tries.
    pub fn insert(&mut self, name: Arc<TableName>, reason: Reason) {
        self.tables.insert(name, Tries { reason, since: None, is_reported: false });
    }

    pub fn remove(&mut self, name: &TableName) {
        self.tables.remove(name);
    }

    /// They take turns, so that one which never pauses does not keep the others waiting.
    pub fn next(&self) -> Option<&Arc<TableName>> {
        let after = self.last_tried.as_ref().map_or(Unbounded, Excluded);
        self.tables.range::<Arc<TableName>, _>((after, Unbounded)).chain(&self.tables).next().map(|(name, _)| name)
    }

    pub fn note_try(&mut self, name: &Arc<TableName>) {
        if let Some(tries) = self.tables.get_mut(name) {
            tries.since.get_or_insert_with(Instant::now);
            self.last_tried = Some(name.clone());
        }
    }

    /// Comes before each try at reading a table. If an earlier try failed, this pauses or, with `lock_on`, gives a
    /// connection to that server which holds the table's lock.
    pub fn before_try(
        &mut self,
        name: &TableName,
        lock_on: Option<&PinnedServer>,
    ) -> Result<Option<Connection>, Error> {
        let Some(Tries { reason, since: Some(since), is_reported }) = self.tables.get_mut(name) else {
            return Ok(None);
        };
        if let Some(server) = lock_on {
            let mut connection = server.connect()?;
            // Writers queue behind a waiting lock, so it must not wait long.
            connection.execute(format!("SET lock_wait_timeout = 5; LOCK TABLES {} READ", name.quoted()))?;
            return Ok(Some(connection));
        }
        let waited = since.elapsed();
        if waited > Duration::from_secs(1) && !std::mem::replace(is_reported, true) {
            let (cause, remedy) = match reason {
                Reason::NoKey => ("has no key", "add a primary key"),
                Reason::NoRanges => ("changes faster than one SELECT can start", "hold its bulk writes and DDL"),
                Reason::KeyNotLogged => ("has changes that are logged without its key", "set binlog_row_image=FULL"),
                Reason::MissingRows => ("has busy rows that are logged only in part", "set binlog_row_image=FULL"),
            };
            log::warn!("{name} {cause}, so it is read when its writers pause; {remedy}, or use {LOCK_KEYLESS_TABLES}");
        }
        std::thread::sleep((waited / 64).min(Duration::from_millis(200)));
        Ok(None)
    }
}
