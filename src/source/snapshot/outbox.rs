//! Entries on their way out, with the bounds of their transactions marked.

use std::collections::VecDeque;
use std::time::SystemTime;

use crate::change::{Batch, Entry, OpSet, Origin, Position};

#[derive(Default)]
pub(super) struct Outbox {
    pub skip_ops: OpSet,
    /// Rows that hold at the present position. The log waits until they have gone out.
    pub ready: VecDeque<Entry>,
    /// The last of the log's entries. Only with the next is it known whether it closes its transaction.
    pub held: Option<Entry>,
    /// The position of the last rows made ready.
    pub position: Position,
    /// How many rows there have been at it.
    pub rows_at_position: u64,
    /// The rows read since the stream last took this count.
    pub unreported_rows: u64,
}

impl Outbox {
    /// Passes on one of the log's entries.
    pub fn deliver(&mut self, entry: Entry, batch: &mut Batch) {
        let Some(entry) = entry.skipping(self.skip_ops) else { return };
        let entry = Entry { opens: self.held.is_none(), closes: false, ..entry };
        self.held.replace(entry).into_iter().for_each(|earlier| batch.push(earlier));
    }

    /// Comes after each of the log's entries, however much of it was delivered.
    pub fn end_entry(&mut self, entry: &Entry, batch: &mut Batch) {
        if let Some(last) = self.held.take_if(|_| entry.closes) {
            batch.push(Entry { closes: true, ..last });
        }
    }

    /// The origin of rows that hold at `position` in a server's log.
    pub fn origin(&mut self, position: Position, server_id: u32) -> Origin {
        if self.position != position {
            self.position = position.clone();
            self.rows_at_position = 0;
        }
        let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32;
        Origin { position, timestamp, server_id, ..Origin::default() }
    }

    /// Queues `entries` as one transaction.
    pub fn make_ready(&mut self, entries: Vec<Entry>) {
        let entries: Vec<_> = entries.into_iter().filter_map(|entry| entry.skipping(self.skip_ops)).collect();
        let count = entries.len();
        self.ready.extend(entries.into_iter().zip(1..).map(|(entry, number)| Entry {
            opens: number == 1,
            closes: number == count,
            ..entry
        }));
    }
}
