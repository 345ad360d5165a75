//! Passing over what an earlier run committed beyond its checkpoint.
//!
//! DDL commits the rows before it, and a checkpoint need not fall there. So the DDL's place is stored with those rows,
//! and a restart drops every change up to it.

use std::ops::Range;
use std::sync::Arc;

use super::store::Intent;
use crate::binlog::Gtid;
use crate::change::{Checkpoint, Entry, Position};

/// The changes from the stored checkpoint up to and including one statement.
pub(super) struct Applied {
    server: String,
    positions: Range<Position>,
    gtid: Option<Gtid>,
    /// Whether the log being read is the one that `positions` are in.
    same_log: bool,
    pub is_over: bool,
}

impl Applied {
    pub fn new(stored: &Arc<Checkpoint>, intent: &Intent) -> Self {
        Self {
            server: stored.server.clone(),
            positions: stored.position.clone().unwrap_or_default()..intent.position.clone(),
            gtid: intent.gtid.as_ref().and_then(|gtid| gtid.parse().ok()),
            same_log: true,
            is_over: false,
        }
    }

    /// Whether the target has this entry already. The statement itself may never come, if the filter has changed.
    pub fn includes(&mut self, entry: &Entry) -> bool {
        let origin = &entry.origin;
        let included = !(self.is_over || self.same_log && origin.position > self.positions.end);
        let is_there =
            if self.gtid.is_some() { origin.gtid == self.gtid } else { origin.position == self.positions.end };
        self.is_over = !included || (is_there && entry.statement().is_some());
        included
    }

    /// Notes how far the source has come. It may have moved to another server, or begun again in a new log.
    pub fn reach(&mut self, checkpoint: &Checkpoint) {
        self.same_log = checkpoint.server == self.server;
        let is_outside = |position: &Position| *position < self.positions.start || *position > self.positions.end;
        self.is_over |= match self.gtid.as_ref().zip(checkpoint.gtids.as_ref()) {
            Some((gtid, passed)) if passed.contains(gtid) => true,
            Some(_) if !self.same_log => false,
            _ => !self.same_log || checkpoint.position.as_ref().is_some_and(is_outside),
        };
    }
}
