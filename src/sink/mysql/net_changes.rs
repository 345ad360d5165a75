//! Many changes to one table, reduced to their net effect: rows to delete, and then rows to write.
//!
//! A row whose key or unique values change is deleted and written anew. So once the deletes are done, the table holds
//! no value that another row is about to take, and the rows can be written in any order. Keys are told apart by their
//! bytes, which is finer than any collation.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::Error;
use super::mapping::Mapping;
use super::session::{MOST_CONDITIONS, Session};
use crate::format::sql::TargetRow;

const SLOT_WEIGHT: usize = 96;

pub(super) struct NetChanges {
    pub mapping: Arc<Mapping>,
    text: Vec<u8>,
    /// In the order of first mention, which for most tables is nearly the key's.
    slots: Vec<Slot>,
    by_key: HashMap<Box<[u8]>, usize>,
    key: Vec<u8>,
}

/// What becomes of one key. The ranges are of `text`.
#[derive(Default)]
struct Slot {
    delete: Option<Range<usize>>,
    row: Option<Range<usize>>,
}

impl NetChanges {
    pub fn new(mapping: Arc<Mapping>) -> Self {
        Self { mapping, text: Vec::new(), slots: Vec::new(), by_key: HashMap::default(), key: Vec::new() }
    }

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        self.text.len() + SLOT_WEIGHT * self.slots.len()
    }

    fn find(&mut self, row: &[&[u8]]) -> Option<usize> {
        self.key.clear();
        for &index in &self.mapping.key {
            self.key.extend_from_slice(row[index]);
            self.key.push(b',');
        }
        self.by_key.get(&self.key[..]).copied()
    }

    pub fn mentions(&mut self, row: &[&[u8]]) -> bool {
        self.find(row).is_some()
    }

    fn slot(&mut self, row: &[&[u8]]) -> &mut Slot {
        let index = self.find(row).unwrap_or_else(|| {
            if !self.mapping.key.is_empty() {
                self.by_key.insert(self.key[..].into(), self.slots.len());
            }
            self.slots.push(Slot::default());
            self.slots.len() - 1
        });
        &mut self.slots[index]
    }

    pub fn delete(&mut self, row: &TargetRow<'_>) {
        let start = self.text.len();
        let by_list = self.mapping.delete_in.is_some();
        self.text.extend_from_slice(if by_list { row.before[self.mapping.key[0]] } else { row.condition });
        *self.slot(&row.before) = Slot { delete: Some(start..self.text.len()), row: None };
    }

    pub fn write(&mut self, row: &[&[u8]]) {
        let start = self.text.len();
        push_row(&self.mapping, row, &mut self.text);
        self.slot(row).row = Some(start..self.text.len());
    }

    pub fn queue(self, session: &mut Session) -> Result<(), Error> {
        let (mapping, name) = (&self.mapping, &self.mapping.copy.name);
        let text = |range: &Option<Range<usize>>| Some(&self.text[range.clone()?]);
        let deletes: Vec<_> = self.slots.iter().filter_map(|slot| text(&slot.delete)).collect();
        match &mapping.delete_in {
            Some(head) => deletes
                .chunks(4096)
                .try_for_each(|keys| session.queue_list(name, [head, ",", ")"], keys.iter().copied()))?,
            None => deletes.chunks(MOST_CONDITIONS).try_for_each(|conditions| {
                session.queue_list(
                    name,
                    [&format!("DELETE FROM {name} WHERE "), " OR ", ""],
                    conditions.iter().copied(),
                )
            })?,
        }
        session.queue_list(
            name,
            [&mapping.upsert[0], ",", &mapping.upsert[1]],
            self.slots.iter().filter_map(|slot| text(&slot.row)),
        )
    }
}

/// Appends a row of a VALUES list.
pub(super) fn push_row(mapping: &Mapping, row: &[&[u8]], out: &mut Vec<u8>) {
    out.push(b'(');
    for &index in &mapping.written {
        out.extend_from_slice(if row[index].is_empty() { b"DEFAULT" } else { row[index] });
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(b')');
}
