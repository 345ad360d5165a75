//! One spell of being connected to one server.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use super::current::{Contact, CurrentSchema};
use crate::change::{Decoder, Position};
use crate::client::Connection;
use crate::setting::SERVER_ID;
use crate::source::Error;
use crate::source::server::{DumpStart, LogReader, PinnedServer};
use crate::source::snapshot::Context;

/// A stream that reaches the log's end this soon after asking where it is has caught up.
const CAUGHT_UP_WITHIN: Duration = Duration::from_millis(500);

/// What a stream loses with its connection.
pub(super) struct Session {
    server: PinnedServer,
    /// The server's schema when the session began, until the log has been read up to there.
    pub current: Option<CurrentSchema>,
    /// Whether the place in the log was found by GTID. Until the schema's position, the set may then hold transactions
    /// that lie further on, so a position would not do for resuming.
    pub by_gtid: bool,
    /// Opened when the log is first needed.
    pub reader: Option<LogReader>,
    connection: Option<Connection>,
    /// The end of the log, and when that was asked.
    end: (Position, Instant),
}

impl Session {
    pub fn new(Contact { server, connection, current }: Contact, by_gtid: bool) -> Self {
        let end = (current.position.clone(), Instant::now());
        Self { server, current: Some(current), by_gtid, reader: None, connection: Some(connection), end }
    }

    /// The end of the log, unless `decoder` has caught up with it.
    pub fn end_ahead(&mut self, decoder: &mut Decoder) -> Result<Option<Position>, Error> {
        let (end, asked) = &self.end;
        if decoder.position() >= *end && asked.elapsed() >= CAUGHT_UP_WITHIN {
            self.end = (self.context(decoder)?.connection.log_end()?, Instant::now());
        }
        Ok(Some(self.end.0.clone()).filter(|end| decoder.position() < *end))
    }

    /// The server, a connection for queries, and `decoder`.
    pub fn context<'a>(&'a mut self, decoder: &'a mut Decoder) -> Result<Context<'a>, Error> {
        let connection = self.connection.take().map_or_else(|| self.server.connect(), Ok)?;
        Ok(Context { server: &self.server, connection: self.connection.insert(connection), decoder })
    }

    /// Waits for the next events, up to `limit`, and hands them to `decoder`. `server_id` is the reader's.
    pub fn read(&mut self, decoder: &mut Decoder, limit: Option<&Position>, server_id: u32) -> Result<(), Error> {
        if limit.is_none() {
            self.connection = None;
        }
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => {
                let by_gtid = decoder.gtids().filter(|_| self.by_gtid).cloned().map(DumpStart::After);
                let start = by_gtid.unwrap_or_else(|| DumpStart::At(decoder.position()));
                let reader = LogReader::open(&self.server, &start, server_id)?;
                self.server.stop.watch(Some(reader.dump.shutdown_handle()));
                self.reader.insert(reader)
            }
        };
        decoder.push(reader.next(limit)?);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.server.stop.watch(None);
    }
}

/// A random id among `ids` that neither the server nor a reader that it lists has.
pub(super) fn free_server_id(ids: &RangeInclusive<u32>, contact: &mut Contact) -> Result<u32, Error> {
    let ids = *ids.start().max(&1)..=*ids.end();
    let refusal = || {
        let last = if ids.start() == ids.end() { String::new() } else { format!("-{}", ids.end()) };
        let clash = format!("the server or another reader already has the server id {}{last}", ids.start());
        Error::Refused(format!("{clash}; give each its own {SERVER_ID}"))
    };
    let first = Some(ids.clone()).filter(|ids| !ids.is_empty()).map(fastrand::u32).ok_or_else(refusal)?;
    // A reader that has just died stays listed until a heartbeat fails to reach it.
    for _ in 0..20 {
        let readers = contact.connection.replicas()?.unwrap_or_default();
        let is_free = |&id: &u32| id != contact.server.server_id && !readers.contains_key(&id);
        if let Some(id) = (first..=*ids.end()).chain(*ids.start()..first).find(is_free) {
            return Ok(id);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Err(refusal())
}
