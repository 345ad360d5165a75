//! Bringing the oldest chunk to an end, and making its rows ready to go out.

use std::sync::Arc;
use std::time::SystemTime;

use super::plan::Phase;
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
        let is_keyless = chunk.query.keyed.is_none();
        let can_shrink = chunk.query.can_shrink(chunk.planned_rows);
        loop {
            if let Some(error) = chunk.failure.take() {
                let name = chunk.query.name.clone();
                return self.doubt(context, name, error).map(|()| None);
            }
            if !chunk.blocks.is_empty() && chunk.high_mark.is_none() {
                chunk.high_mark = Some(context.connection.log_end()?);
                self.keyless.lock = None;
            }
            if chunk.is_complete() || (chunk.is_oversized() && (can_shrink || is_keyless)) {
                break;
            }
            if !chunk.receive() {
                // MyISAM puts readers behind a waiting writer, and that writer waits for our lock.
                self.keyless.lock = None;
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
        let chunk = &self.chunks[0];
        let (query, is_complete) = (chunk.query.clone(), chunk.is_complete());
        let keyed = query.keyed.as_ref();
        let bound = keyed.zip(chunk.end.clone()).map(|(keyed, key)| Bound {
            key,
            collations: keyed.collations.clone(),
            ..Bound::default()
        });
        let keys = self.withheld.keys_of(&query.name);
        let within = match keyed.zip(bound.as_ref()) {
            Some((keyed, bound)) => keyed.index.are_within(context.connection, &keys, bound)?,
            None => vec![true; keys.len()],
        };
        let still_missed = self.chunks.get(1).map_or(u64::MAX, |next| next.first_missed);
        let changed = self.withheld.take(&query.name, within, still_missed);

        if !matches!(self.phase, Phase::Pouring) {
            self.truncate_if_restarting(&query.name, context);
        }
        let (origin, first_row) = (self.origin(context), self.numbering.1);
        let entries = self.chunks[0].take_entries(changed, &origin, &mut self.numbering.1)?;
        self.make_ready(entries);
        self.unreported_rows += self.numbering.1 - first_row;
        if is_complete {
            self.chunks.pop_front();
            self.has_news = true;
            match bound {
                Some(bound) => self.tables.insert_mut(query.name.clone(), TableProgress::After(bound)),
                None => self.finish_table(&query.name),
            }
        }
        Ok(())
    }

    pub(super) fn finish_table(&mut self, name: &TableName) {
        self.tables.remove_mut(name);
        self.keyless.tables.remove(name);
        self.has_news = true;
        if self.chunks.is_empty() {
            self.abandon_chunks();
        }
        if self.tables.is_empty() {
            self.disconnect();
        }
    }

    fn truncate_if_restarting(&mut self, name: &TableName, context: &Context<'_>) {
        if self.tables[name] == TableProgress::Restarting {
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
