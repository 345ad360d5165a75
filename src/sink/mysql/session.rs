//! A connection to the target that sends many statements in one round trip.

use std::sync::Arc;

use super::Error;
use crate::client::{ConnectOptions, Connection, Rows};
use crate::schema::{TableName, quote_identifier, quote_text};

/// The mode in which definitions are printed, and in which a session starts. Rows have modes of their own.
pub(super) const DDL_MODE: &str = "SET sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO'";

/// Larger packets are no faster.
const LARGEST_PACKET: usize = 1 << 20;
/// Room for a packet's header and the words around a list of rows.
const PACKET_MARGIN: usize = 256;

/// The server tries each row against every one of a statement's conditions.
pub(super) const MOST_CONDITIONS: usize = 128;

/// A query for `columns` of the table's row in `information_schema`, which it lacks if it does not exist.
pub(super) fn listing(name: &TableName, columns: &str) -> String {
    let (database, table) = (quote_text(&name.database), quote_text(&name.table));
    format!("SELECT {columns} FROM information_schema.TABLES WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = {table}")
}

pub(super) fn database_creation(table: &TableName) -> String {
    format!("CREATE DATABASE IF NOT EXISTS {}", quote_identifier(&table.database))
}

pub(super) struct Session {
    pub connection: Connection,
    max_allowed_packet: usize,
    queued: Vec<u8>,
    /// What each queued statement writes to, for errors.
    subjects: Vec<Arc<str>>,
}

impl Session {
    pub fn open(options: &ConnectOptions) -> Result<Self, Error> {
        let mut connection = Connection::open(options)?;
        // An ALTER TABLE can take days.
        connection.set_read_timeout(None)?;
        let max_allowed_packet = connection.query_value(format!(
            "{DDL_MODE}, foreign_key_checks = 0, unique_checks = 1, completion_type = 0; SELECT @@max_allowed_packet"
        ))?;
        // Some servers lack these, and others need a privilege for them. Few have them set otherwise.
        for setting in ["explicit_defaults_for_timestamp = 1", "sql_generate_invisible_primary_key = 0"] {
            _ = connection.execute(format!("SET {setting}"));
        }
        Ok(Self { connection, max_allowed_packet, queued: Vec::new(), subjects: Vec::new() })
    }

    /// The length at which a statement should take no more rows.
    pub fn budget(&self) -> usize {
        LARGEST_PACKET.min(self.max_allowed_packet - PACKET_MARGIN)
    }

    /// Runs one statement, now or later.
    pub fn queue(&mut self, subject: &Arc<str>, sql: &[u8]) -> Result<(), Error> {
        if sql.len() + 2 > self.max_allowed_packet {
            return Err(Error::TooLarge { subject: subject.to_string(), bytes: sql.len() + PACKET_MARGIN });
        }
        if self.queued.len() + sql.len() > self.budget() {
            self.send()?;
        }
        if !self.queued.is_empty() {
            self.queued.push(b';');
        }
        self.queued.extend_from_slice(sql);
        self.subjects.push(subject.clone());
        Ok(())
    }

    /// Queues `head`, the items with `separator` between them, and `tail`, as many times as it takes.
    pub fn queue_list<'a>(
        &mut self,
        subject: &Arc<str>,
        [head, separator, tail]: [&str; 3],
        items: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<(), Error> {
        let (mut items, mut sql) = (items.into_iter().peekable(), Vec::new());
        while let Some(item) = items.next() {
            sql.extend_from_slice(if sql.is_empty() { head } else { separator }.as_bytes());
            sql.extend_from_slice(item);
            if items.peek().is_none_or(|next| sql.len() + next.len() + tail.len() > self.budget()) {
                sql.extend_from_slice(tail.as_bytes());
                self.queue(subject, &sql)?;
                sql.clear();
            }
        }
        Ok(())
    }

    /// Runs what is queued, and gives the last statement's rows.
    pub fn send(&mut self) -> Result<Rows, Error> {
        let mut done = 0;
        let mut last = Rows::default();
        if !self.queued.is_empty() {
            let sent = self.connection.query_each(&self.queued, |rows| {
                done += 1;
                last = rows;
            });
            sent.map_err(|cause| Error::writing(&self.subjects[done.min(self.subjects.len() - 1)], cause))?;
            self.queued.clear();
            self.queued.shrink_to(2 * LARGEST_PACKET);
            self.subjects.clear();
        }
        Ok(last)
    }

    /// Runs one statement after those that are queued.
    pub fn query(&mut self, subject: &str, sql: impl AsRef<[u8]>) -> Result<Rows, Error> {
        self.queue(&subject.into(), sql.as_ref())?;
        self.send()
    }
}
