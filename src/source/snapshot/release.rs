//! Bringing the oldest chunk to an end, and making its rows ready to go out.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use super::chunk::{Chunk, Extent};
use super::key::Key;
use super::plan::Phase;
use super::solo::Reason;
use super::workers::MOST_CHUNK_BYTES;
use super::{Context, Snapshot};
use crate::change::{Bound, Entry, Op, Origin, Position, TableProgress};
use crate::schema::TableName;
use crate::source::Error;

impl Snapshot {
    /// Waits for the oldest chunk's rows, and then for the log. Gives the position that the log must reach first.
    pub(super) fn tend_oldest_chunk(&mut self, context: &mut Context<'_>) -> Result<Option<Position>, Error> {
        let position = context.decoder.position();
        let Some(chunk) = self.chunks.front_mut() else { return Ok(None) };
        let can_pour = matches!(chunk.extent, Extent::Table);
        let can_shrink = chunk.extent.can_shrink(chunk.planned_rows);
        loop {
            if let Some(error) = chunk.failure.take() {
                let name = chunk.query.name.clone();
                if chunk.has_met_ddl {
                    self.abandon_chunks_of(&name, "DDL");
                    return Ok(None);
                }
                return self.doubt(context, name, error).map(|()| None);
            }
            if !chunk.blocks.is_empty() && chunk.high_mark.is_none() {
                chunk.high_mark = Some(context.connection.log_end()?);
                self.solo.lock = None;
            }
            if chunk.is_complete() || (chunk.is_oversized() && (can_shrink || can_pour)) {
                break;
            }
            if !chunk.receive() {
                // MyISAM puts readers behind a waiting writer, and that writer waits for our lock.
                self.solo.lock = None;
                return Ok(Some(context.connection.log_end()?).filter(|end| position < *end));
            }
        }
        let rows: u64 = chunk.blocks.iter().map(|block| block.rows).sum();
        if let Some((_, planned_rows)) =
            self.query.as_mut().filter(|(query, _)| Arc::ptr_eq(query, &chunk.query) && rows > 0)
        {
            let fitting = rows * (MOST_CHUNK_BYTES / 4) as u64 / chunk.len() as u64;
            *planned_rows = fitting.clamp(1, self.options.chunk_rows.get());
        }
        if !chunk.is_complete() && can_shrink {
            self.query = Some((chunk.query.clone(), (rows / 4).clamp(1, chunk.planned_rows / 2)));
            self.abandon_chunks();
        } else if chunk.high_mark.as_ref().is_some_and(|high_mark| position < *high_mark) {
            return Ok(chunk.high_mark.clone());
        } else if chunk.is_complete() {
            self.release_oldest_chunk(context)?;
        } else {
            let name = chunk.query.name.clone();
            self.truncate_if_restarting(&name, context);
            self.tables.insert_mut(name, TableProgress::Restarting);
            (self.phase, self.has_news, self.must_store) = (Phase::Pouring, true, true);
        }
        Ok(None)
    }

    /// Makes ready the rows that the oldest chunk has received, and ends the chunk if that is all of them.
    pub(super) fn release_oldest_chunk(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        self.collect_edits(context)?;
        let (name, is_complete) = (self.chunks[0].query.name.clone(), self.chunks[0].is_complete());
        if !matches!(self.phase, Phase::Pouring) {
            self.truncate_if_restarting(&name, context);
        }
        // Some keys may have been deleted since the chunk began, and then come back in full.
        let mut settled = BTreeSet::new();
        if let (Extent::Keys(keys), Some(missing)) = (&self.chunks[0].extent, self.missing(&name)) {
            settled = keys & missing;
            self.chunks[0].extent = Extent::Keys(settled.clone());
        }
        let (origin, first_row) = (self.origin(context), self.numbering.1);
        let entries = self.chunks[0].take_entries(&origin, &mut self.numbering.1)?;
        self.make_ready(entries);
        self.unreported_rows += self.numbering.1 - first_row;
        if let Some(chunk) = self.chunks.pop_front_if(|_| is_complete) {
            self.record_progress(chunk, settled);
        }
        Ok(())
    }

    /// Gives the oldest chunk the withheld changes to its keys that its SELECT may have missed.
    fn collect_edits(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        let chunk = &self.chunks[0];
        let (Some(keyed), name) = (&chunk.query.keyed, &chunk.query.name) else { return Ok(()) };
        let changes = self.withheld.of(name);
        let chosen = if let Extent::Keys(keys) = &chunk.extent {
            changes.map(|change| keys.contains(&change.key)).collect()
        } else {
            let keys: Vec<_> = self.withheld.of(name).map(|change| &change.key).collect();
            let within = keyed.index.are_within(context.connection, &keys, &end_of(chunk))?;
            changes.zip(within).map(|(change, within)| within && !change.is_behind_edge).collect()
        };
        let still_missed = self.chunks.get(1).map_or(u64::MAX, |next| next.first_missed);
        let taken = self.withheld.take(name, chosen, still_missed);
        let chunk = &mut self.chunks[0];
        for change in taken.into_iter().filter(|change| change.number >= chunk.first_missed) {
            chunk.edits.entry(change.key).or_default().push(change.edit);
        }
        Ok(())
    }

    /// Moves the edge past a chunk that has gone out. `selected` are the missing keys that it asked for.
    fn record_progress(&mut self, chunk: Chunk, selected: BTreeSet<Key>) {
        let name = &chunk.query.name;
        self.restraint = self.restraint.saturating_sub(1);
        match &chunk.extent {
            Extent::Keys(unfound) if !unfound.is_empty() => {
                self.restart_table(name, "rows that vanish without being logged");
            }
            Extent::Keys(_) => {
                let settled = &selected - &chunk.unknown;
                if !settled.is_empty() && self.solo.reason(name).is_some() {
                    self.solo.insert(name.clone(), Reason::MissingRows);
                }
                self.edit_missing(name, |missing| settled.iter().for_each(|key| _ = missing.remove(key)));
            }
            Extent::Range | Extent::Table => {
                let mut missing = BTreeSet::new();
                self.edit_missing(name, |earlier| missing = std::mem::take(earlier));
                self.tables.insert_mut(name.clone(), TableProgress::After(Bound { missing, ..end_of(&chunk) }));
                self.edit_missing(name, |missing| missing.extend(chunk.unknown));
                self.solo.remove(name);
            }
        }
        if chunk.end.is_none() && self.missing(name).is_some_and(BTreeSet::is_empty) {
            self.finish_table(name);
        } else if chunk.end.is_none() && self.chunks.is_empty() {
            self.abandon_chunks();
        }
    }

    pub(super) fn finish_table(&mut self, name: &TableName) {
        self.tables.remove_mut(name);
        self.solo.remove(name);
        self.has_news = true;
        if self.chunks.is_empty() {
            self.abandon_chunks();
        }
        if self.tables.is_empty() {
            self.disconnect();
        }
    }

    pub(super) fn truncate_if_restarting(&mut self, name: &TableName, context: &Context<'_>) {
        if let TableProgress::Restarting | TableProgress::Vanished = self.tables[name] {
            if self.skip_ops.contains(Op::Truncate) {
                log::warn!(
                    "{name} is read again from its start, but `t` lines are skipped, so the output may keep stale rows"
                );
            }
            let origin = self.origin(context);
            self.make_ready(vec![Entry::truncation(origin, name)]);
        }
    }

    fn origin(&mut self, context: &Context<'_>) -> Origin {
        let position = context.decoder.position();
        if self.numbering.0 != position {
            self.numbering = (position.clone(), 0);
        }
        let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32;
        Origin { position, timestamp, server_id: context.remote.server_id, ..Origin::default() }
    }

    /// Queues `entries` as one transaction.
    fn make_ready(&mut self, entries: Vec<Entry>) {
        let entries: Vec<_> = entries.into_iter().filter_map(|entry| entry.skipping(self.skip_ops)).collect();
        let count = entries.len();
        self.ready.extend(entries.into_iter().zip(1..).map(|(entry, number)| Entry {
            opens: number == 1,
            closes: number == count,
            ..entry
        }));
    }
}

/// Where the edge stands once `chunk` has gone out.
fn end_of(chunk: &Chunk) -> Bound {
    let collations = chunk.query.keyed.as_ref().map(|keyed| keyed.collations.clone()).unwrap_or_default();
    Bound { key: chunk.end.clone().unwrap_or_default(), collations, ..Bound::default() }
}
