//! Bringing the oldest chunk to an end, and making its rows ready to go out.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::chunk::{Chunk, Extent};
use super::deferred::Reason;
use super::key::Key;
use super::state::{Attempt, Context, Phase, State};
use super::workers::MOST_CHUNK_BYTES;
use crate::change::{KeyBound, Position, TableProgress};
use crate::client::Connection;
use crate::source::Error;

/// Waits for the oldest chunk's rows, and then for the log. Gives the position that the log must reach first.
pub(super) fn await_oldest_chunk(state: &mut State, context: &mut Context<'_>) -> Result<Option<Position>, Error> {
    let position = context.decoder.position();
    let Some(chunk) = state.attempt.chunks.front_mut() else { return Ok(None) };
    if chunk.query.keyed.is_none() {
        state.tables.empty_first_if_ahead(&chunk.query.name);
    }
    let is_whole_table = matches!(chunk.extent, Extent::Table);
    let can_shrink = chunk.extent.can_shrink(chunk.planned_rows);
    loop {
        if let Some(error) = chunk.failure.take() {
            let name = chunk.query.name.clone();
            if chunk.has_met_ddl {
                state.abandon_chunks_of(&name, "DDL");
                return Ok(None);
            }
            return state.note_failure(context.connection, name, error).map(|()| None);
        }
        if !chunk.blocks.is_empty() && chunk.high_mark.is_none() {
            chunk.high_mark = Some(context.connection.log_end()?);
            state.attempt.lock = None;
        }
        if chunk.is_complete() || (chunk.len() > MOST_CHUNK_BYTES && (can_shrink || is_whole_table)) {
            break;
        }
        if !chunk.receive() {
            // MyISAM puts readers behind a waiting writer, and that writer waits for our lock.
            state.attempt.lock = None;
            return Ok(Some(context.connection.log_end()?).filter(|end| position < *end));
        }
    }
    let rows: u64 = chunk.blocks.iter().map(|block| block.rows).sum();
    if let Some((_, planned_rows)) =
        state.connected.cutting.as_mut().filter(|(query, _)| Arc::ptr_eq(query, &chunk.query) && rows > 0)
    {
        let fitting = rows * (MOST_CHUNK_BYTES / 4) as u64 / chunk.len() as u64;
        *planned_rows = fitting.clamp(1, state.options.chunk_rows.get());
    }
    if !chunk.is_complete() && can_shrink {
        state.connected.cutting = Some((chunk.query.clone(), (rows / 4).clamp(1, chunk.planned_rows / 2)));
        state.abandon_chunks();
    } else if chunk.high_mark.as_ref().is_some_and(|high_mark| position < *high_mark) {
        return Ok(chunk.high_mark.clone());
    } else if chunk.is_complete() {
        release_oldest_chunk(state, context)?;
    } else {
        let name = chunk.query.name.clone();
        state.truncate_if_stale(&name, context);
        state.tables.set(name, TableProgress::Restarting);
        state.tables.must_store = true;
        state.attempt.phase = Phase::ReadingUnbuffered;
    }
    Ok(None)
}

/// Makes ready the rows that the oldest chunk has received, and ends the chunk if that is all of them.
pub(super) fn release_oldest_chunk(state: &mut State, context: &mut Context<'_>) -> Result<(), Error> {
    collect_edits(&mut state.attempt, context.connection)?;
    let name = state.attempt.chunks[0].query.name.clone();
    if !matches!(state.attempt.phase, Phase::ReadingUnbuffered) {
        state.truncate_if_stale(&name, context);
    }
    let (chunk, outbox) = (&mut state.attempt.chunks[0], &mut state.outbox);
    let is_complete = chunk.is_complete();
    // Some keys may have been deleted since the chunk began, and then come back in full.
    let mut settled = BTreeSet::new();
    if let (Extent::Keys(keys), Some(missing)) = (&mut chunk.extent, state.tables.missing(&name)) {
        settled = &*keys & missing;
        keys.clone_from(&settled);
    }
    let origin = outbox.origin(context.decoder.position(), context.server.server_id);
    let first_row = outbox.rows_at_position;
    let entries = chunk.take_entries(&origin, &mut outbox.rows_at_position)?;
    outbox.make_ready(entries);
    outbox.unreported_rows += outbox.rows_at_position - first_row;
    if let Some(chunk) = state.attempt.chunks.pop_front_if(|_| is_complete) {
        record_progress(state, chunk, settled);
    }
    Ok(())
}

/// Gives the oldest chunk the withheld changes to its keys that its SELECT may have missed.
fn collect_edits(Attempt { chunks, unmerged, .. }: &mut Attempt, connection: &mut Connection) -> Result<(), Error> {
    let chunk = &chunks[0];
    let (Some(keyed), name) = (&chunk.query.keyed, &chunk.query.name) else { return Ok(()) };
    let changes = unmerged.of(name);
    let chosen = if let Extent::Keys(keys) = &chunk.extent {
        changes.map(|change| keys.contains(&change.key)).collect()
    } else {
        let keys: Vec<_> = unmerged.of(name).map(|change| &change.key).collect();
        let within = keyed.index.are_within(connection, &keys, &end_of(chunk))?;
        changes.zip(within).map(|(change, within)| within && !change.is_behind_edge).collect()
    };
    let still_missed = chunks.get(1).map_or(u64::MAX, |next| next.first_missed);
    let taken = unmerged.take(name, chosen, still_missed);
    let chunk = &mut chunks[0];
    for change in taken.into_iter().filter(|change| change.number >= chunk.first_missed) {
        chunk.edits.entry(change.key).or_default().push(change.edit);
    }
    Ok(())
}

/// Moves the edge past a chunk that has gone out. `selected` are the missing keys that it asked for.
fn record_progress(state: &mut State, chunk: Chunk, selected: BTreeSet<Key>) {
    let name = &chunk.query.name;
    state.restraint = state.restraint.saturating_sub(1);
    match &chunk.extent {
        Extent::Keys(unfound) if !unfound.is_empty() => {
            state.restart_table(name, "rows that vanish without being logged");
        }
        Extent::Keys(_) => {
            let settled = &selected - &chunk.unknown;
            if !settled.is_empty() && state.deferred.reason(name).is_some() {
                state.deferred.insert(name.clone(), Reason::MissingRows);
            }
            state.edit_missing(name, |missing| settled.iter().for_each(|key| _ = missing.remove(key)));
        }
        Extent::Range | Extent::Table => {
            let mut missing = BTreeSet::new();
            state.edit_missing(name, |earlier| missing = std::mem::take(earlier));
            state.tables.set(name.clone(), TableProgress::After(KeyBound { missing, ..end_of(&chunk) }));
            state.edit_missing(name, |missing| missing.extend(chunk.unknown));
            state.deferred.remove(name);
        }
    }
    if chunk.end.is_none() && state.tables.missing(name).is_some_and(BTreeSet::is_empty) {
        state.finish_table(name);
    } else if chunk.end.is_none() && state.attempt.chunks.is_empty() {
        state.abandon_chunks();
    }
}

/// Where the edge stands once `chunk` has gone out.
fn end_of(chunk: &Chunk) -> KeyBound {
    let collations = chunk.query.keyed.as_ref().map(|keyed| keyed.collations.clone()).unwrap_or_default();
    KeyBound { key: chunk.end.clone().unwrap_or_default(), collations, ..KeyBound::default() }
}
