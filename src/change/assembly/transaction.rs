//! A transaction that is being read.

use std::ops::Range;

use foldhash::HashMap;

use super::held::HeldEvents;
use crate::binlog::Gtid;
use crate::change::Cause;

/// The events of a transaction that can hold changes.
#[derive(Default)]
pub(crate) struct Contents {
    pub held: HeldEvents,
    /// The GTID under which they were logged. For XA, that is not the commit's.
    pub gtid: Option<Gtid>,
    pub thread_id: Option<u32>,
    /// The stretches of `held`, in order, whose rows were rolled back.
    pub undone: Vec<Range<u64>>,
    pub has_statements: bool,
    /// Whether those statements stand between BEGIN and COMMIT.
    pub is_begun: bool,
    pub is_xa: bool,
}

/// A transaction, or a lone statement, as far as it has been read.
#[derive(Default)]
pub(crate) struct Transaction {
    pub contents: Contents,
    pub gtid: Option<Gtid>,
    /// The timestamp of its last event.
    pub timestamp: u32,
    /// Why its changes cannot be delivered.
    pub defect: Option<Cause>,
    pub state: State,
    /// Offsets into `contents.held`.
    pub savepoints: HashMap<String, u64>,
    /// Whether it is the start or the rollback of a two-phase ALTER, which changes nothing.
    pub ignored: bool,
    pub xa_id: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum State {
    #[default]
    Closed,
    /// It ends with its first statement, unless that is BEGIN.
    Opened,
    Begun,
}

impl Transaction {
    pub fn is_open(&self) -> bool {
        self.state != State::Closed
    }

    #[inline]
    pub fn clear(&mut self) {
        self.contents.held.clear();
        self.contents.undone.clear();
        (self.gtid, self.contents.gtid) = (None, None);
        self.contents.thread_id = None;
        self.contents.has_statements = false;
        self.contents.is_xa = false;
        self.defect = None;
        self.state = State::Closed;
        self.ignored = false;
        if !self.savepoints.is_empty() {
            self.savepoints = HashMap::default();
        }
    }

    pub fn undo(&mut self, range: Range<u64>) {
        self.contents.undone.truncate(self.contents.undone.partition_point(|inner| inner.start < range.start));
        self.contents.undone.push(range);
    }
}
