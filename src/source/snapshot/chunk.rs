//! One chunk, from its SELECT to the rows that hold at a position in the log.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use foldhash::HashMap;

use super::key::Key;
use super::merge::{Edit, Image, Outcome, merge};
use super::query::TableQuery;
use super::workers::Block;
use crate::binlog::RowImages;
use crate::change::{Entry, Origin, Position};
use crate::client;
use crate::schema::TableName;
use crate::source::Error;

/// The longest that a slow SELECT keeps the other tables' changes waiting.
const PATIENCE: Duration = Duration::from_millis(200);

/// Which rows a chunk selects.
pub(super) enum Extent {
    /// All, however many they are.
    Table,
    /// Those from the last chunk's end to its own.
    Range,
    /// Some that are missing behind the edge.
    Keys(BTreeSet<Key>),
}

impl Extent {
    /// Whether a chunk of so many rows is read again in smaller ones if it turns out too large.
    pub fn can_shrink(&self, rows: u64) -> bool {
        !matches!(self, Self::Table) && rows > 1
    }
}

pub(super) struct Chunk {
    pub query: Arc<TableQuery>,
    pub extent: Extent,
    /// The key after which the next range starts, or `None` at the table's end.
    pub end: Option<Key>,
    /// How many rows it was cut to hold.
    pub planned_rows: u64,
    /// The number of the first withheld change that its SELECT may have missed.
    pub first_missed: u64,
    /// The log's end, as asked after its read view had opened. The SELECT saw nothing later.
    pub high_mark: Option<Position>,
    /// Whether DDL that keeps its rows has come since it began. That can still make its SELECT fail.
    pub has_met_ddl: bool,
    /// What the log did to those of its keys that have not gone out.
    pub edits: HashMap<Key, Vec<Edit>>,
    /// The keys whose rows cannot be worked out.
    pub unknown: BTreeSet<Key>,
    pub blocks: VecDeque<Block>,
    pub failure: Option<Error>,
    pub receiver: Receiver<Result<Block, Error>>,
}

impl Chunk {
    pub fn is_of(&self, table: &TableName) -> bool {
        *self.query.name == *table
    }

    pub fn is_complete(&self) -> bool {
        self.blocks.back().is_some_and(|block| block.is_last)
    }

    pub fn len(&self) -> usize {
        self.blocks.iter().map(|block| block.bytes.len()).sum()
    }

    /// Waits a short while for one more block, and returns whether it, or a failure, came.
    pub fn receive(&mut self) -> bool {
        match self.receiver.recv_timeout(PATIENCE) {
            Ok(Ok(block)) => self.blocks.push_back(block),
            Ok(Err(error)) => self.failure = Some(error),
            Err(RecvTimeoutError::Timeout) => return false,
            Err(RecvTimeoutError::Disconnected) => self.failure = Some(client::Error::Stopped.into()),
        }
        true
    }

    /// Takes its blocks as entries, with the edited keys given the rows that the log left them with.
    ///
    /// Of [`Extent::Keys`], it leaves those that neither the SELECT nor the log accounts for.
    pub fn take_entries(&mut self, origin: &Origin, next_row: &mut u64) -> Result<Vec<Entry>, Error> {
        let TableQuery { table, rows: projection, keyed, .. } = &*self.query;
        let (is_complete, mut entries, mut merged) = (self.is_complete(), Vec::new(), Vec::new());
        let mut push = |Image { table, bytes }, rows| {
            let width = table.logged.len();
            entries.push(Entry::read(origin.clone(), table, width, bytes, *next_row));
            *next_row += rows;
        };
        let mut wanted = if let Extent::Keys(keys) = &mut self.extent { Some(keys) } else { None };
        for Block { mut bytes, mut rows, .. } in self.blocks.drain(..) {
            if let Some(keyed) = keyed.as_ref().filter(|_| !self.edits.is_empty() || wanted.is_some()) {
                let (mut rest, mut kept) = (projection.rows(&bytes), projection.present.clone());
                let (mut values, mut key) = (Vec::new(), Key::new());
                while let image @ [_, ..] = rest.data {
                    keyed.reader.read(&mut rest, &mut values, &mut key).map_err(|_| self.query.changed())?;
                    let data = &image[..image.len() - rest.data.len()];
                    // A collation can find a row whose key is spelled otherwise, and so is not the missing one.
                    if wanted.as_mut().is_some_and(|keys| !keys.remove(&key)) {
                        rows -= 1;
                    } else if let Some((key, edits)) = self.edits.remove_entry(&key) {
                        merged.push((key, merge(table, Some(&Image::new(table, RowImages { data, ..rest })), &edits)));
                        rows -= 1;
                    } else {
                        kept.extend_from_slice(data);
                    }
                }
                bytes = kept.into();
            }
            if rows > 0 {
                push(Image { table: table.clone(), bytes }, rows);
            }
        }
        if is_complete {
            let unselected = self.edits.drain().filter(|(key, _)| wanted.as_mut().is_none_or(|keys| keys.remove(key)));
            merged.extend(unselected.map(|(key, edits)| (key, merge(table, None, &edits))));
        }
        merged.sort_by(|(a, _), (b, _)| a.cmp(b));
        for (key, outcome) in merged {
            match outcome {
                Outcome::NoRow => {}
                Outcome::Row(image) => push(image, 1),
                // The row has changed during a second read too, and may never rest.
                Outcome::WithoutGenerated(image) if wanted.is_some() => push(image, 1),
                Outcome::WithoutGenerated(_) | Outcome::Unknown => _ = self.unknown.insert(key),
            }
        }
        Ok(entries)
    }
}
