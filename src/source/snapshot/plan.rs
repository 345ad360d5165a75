//! Deciding which chunks to read, and starting them.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::Duration;

use super::chunk::{Chunk, Extent};
use super::deferred::Reason;
use super::key::{Index, Key, QUERY_LEN};
use super::query::TableQuery;
use super::state::{Context, State, is_lost_connection};
use super::workers::{SESSION, Workers};
use crate::schema::{TableName, quote_text};
use crate::setting::EXCLUDE_TABLES;
use crate::source::Error;

/// The rows in a table's first chunks, before their size is known.
const FIRST_CHUNK_ROWS: u64 = 2048;
/// While the planning connection waits for a lock, the log is not read and no signal is heeded.
const LOCK_PATIENCE_SECONDS: u32 = 1;
/// The most missing keys in a chunk. Fewer than this wait for the table's end.
const KEYS_IN_CHUNK: usize = 500;
/// Some servers release an XA transaction's rows a moment after they count it as committed, and not all tell when.
const XA_GRACE: Duration = Duration::from_millis(100);

/// Also prepares the planning connection. Returns the server's estimate of the unfinished tables' rows.
pub(super) fn start_workers(state: &mut State, context: &mut Context<'_>) -> Result<u64, Error> {
    context.connection.execute(format!("{SESSION}; SET lock_wait_timeout = {LOCK_PATIENCE_SECONDS}"))?;
    state.connected.workers = Some(Workers::start(context.server, state.options.parallelism.get()));
    let mut databases: Vec<_> = state.tables.keys().map(|name| quote_text(&name.database)).collect();
    databases.dedup();
    let sizes = "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_ROWS FROM information_schema.TABLES WHERE TABLE_SCHEMA IN";
    let mut expected_rows = 0;
    for row in context.connection.query(format!("{sizes} ({})", databases.join(", ")))?.iter() {
        if state.tables.contains_key(&TableName::new(row.get::<String>(0)?, row.get::<String>(1)?)) {
            expected_rows += row.optional::<u64>(2)?.unwrap_or(0);
        }
    }
    Ok(expected_rows)
}

/// The table after the one with the newest chunk. Deferred ones go one at a time, once the others are done.
pub(super) fn next_table(state: &State) -> Option<Arc<TableName>> {
    let newest = state.attempt.chunks.back().map(|chunk| &chunk.query.name);
    let later = state.tables.range::<Arc<TableName>, _>((newest.map_or(Unbounded, Excluded), Unbounded));
    let usual = later.map(|(name, _)| name).find(|name| state.deferred.reason(name).is_none());
    usual.or(state.deferred.next().filter(|_| newest.is_none())).cloned()
}

/// The table that the next chunk is of, and the key that it starts after. That is empty past the table's end.
fn next_chunk(state: &State) -> Option<(Arc<TableName>, Option<Key>)> {
    if let Some(Chunk { query, end: Some(end), .. }) = state.attempt.chunks.back() {
        return Some((query.name.clone(), Some(end.clone())));
    }
    let name = next_table(state)?;
    Some((name.clone(), state.tables.edge(&name).map(|edge| edge.key.clone())))
}

/// Starts chunks until every worker has one, and one more is waiting.
pub(super) fn start_chunks(state: &mut State, context: &mut Context<'_>) -> Result<(), Error> {
    while state.attempt.chunks.len() + state.restraint <= state.options.parallelism.get()
        && let Some((name, after)) = next_chunk(state)
    {
        await_visibility(state, context)?;
        match start_chunk(state, context, &name, after.as_ref()) {
            Ok(()) => {}
            // The chunks before it come first.
            Err(error) if !is_lost_connection(&error) && !state.attempt.chunks.is_empty() => break,
            Err(error) => return state.note_failure(context.connection, name, error),
        }
    }
    Ok(())
}

fn await_visibility(state: &mut State, context: &mut Context<'_>) -> Result<(), Error> {
    let Context { server, connection, decoder } = context;
    state.connected.barrier.wait(server, connection, &decoder.position(), decoder.gtids())?;
    // A commit from before the first barrier was not read, and may be an XA one too.
    if state.last_xa.is_some() || state.connected.cutting.is_none() {
        state.prepared_xa.wait(connection, &server.stop)?;
    }
    if let Some(read) = state.last_xa.take() {
        std::thread::sleep(XA_GRACE.saturating_sub(read.elapsed()));
    }
    Ok(())
}

fn start_chunk(
    state: &mut State,
    context: &mut Context<'_>,
    name: &Arc<TableName>,
    after: Option<&Key>,
) -> Result<(), Error> {
    let (query, mut planned_rows) = query_for(state, context, name)?;
    let is_past_end = after.is_some_and(Key::is_empty);
    let deferral = match &query.keyed {
        None => Some(Reason::NoKey),
        Some(_) if is_past_end => Some(Reason::MissingRows),
        Some(keyed) => (!keyed.has_ranges).then_some(Reason::NoRanges),
    };
    if deferral.is_some() && !is_past_end && after.is_some() {
        state.restart_table(name, "a key that has lost its order");
        return Ok(());
    }
    if let Some(reason) = deferral.filter(|_| state.deferred.reason(name).is_none()) {
        state.deferred.insert(name.clone(), reason);
        return Ok(());
    }
    state.deferred.note_try(name);
    let has_many_missing = state.tables.missing(name).is_some_and(|missing| missing.len() >= KEYS_IN_CHUNK);
    let selects_keys = is_past_end || (has_many_missing && !state.has_just_selected_keys);
    let keys = if selects_keys { some_missing_keys(state, name, planned_rows) } else { BTreeSet::new() };
    if is_past_end && keys.is_empty() {
        state.finish_table(name);
        return Ok(());
    }
    let (extent, end, sql) = if !keys.is_empty() {
        planned_rows = keys.len() as u64;
        let sql = query.select_keys(&keys);
        (Extent::Keys(keys), after.filter(|_| !is_past_end).cloned(), sql)
    } else if deferral.is_some() {
        (Extent::Table, None, query.select(&query.rows, None, None))
    } else {
        let end = query.chunk_end(context.connection, after, planned_rows)?;
        let sql = query.select(&query.rows, after, end.as_ref());
        (Extent::Range, end, sql)
    };
    state.has_just_selected_keys = matches!(extent, Extent::Keys(_));
    let workers = state.connected.workers.as_ref().expect("they start first");
    state.attempt.chunks.push_back(Chunk {
        receiver: workers.fetch(&query, sql, extent.can_shrink(planned_rows)),
        query,
        extent,
        end,
        planned_rows,
        first_missed: state.attempt.unmerged.count,
        high_mark: None,
        has_met_ddl: false,
        edits: Default::default(),
        unknown: Default::default(),
        blocks: Default::default(),
        failure: None,
    });
    Ok(())
}

/// As many as one SELECT can ask for, of those that no chunk under way has.
fn some_missing_keys(state: &State, name: &TableName, rows: u64) -> BTreeSet<Key> {
    let is_taken = |key: &Key| {
        let mut chunks = state.attempt.chunks.iter().filter(|chunk| chunk.is_of(name));
        chunks.any(|chunk| matches!(&chunk.extent, Extent::Keys(keys) if keys.contains(key)))
    };
    let mut len = 0;
    let fits = |key: &&Key| {
        let has_room = len < QUERY_LEN / 2;
        len += key.iter().map(|part| 2 * part.len() + 128).sum::<usize>();
        has_room
    };
    let free = state.tables.missing(name).into_iter().flatten().filter(|key| !is_taken(key));
    free.take(KEYS_IN_CHUNK.min(rows as usize)).take_while(fits).cloned().collect()
}

/// How to read the table, and how many rows its next chunk should have.
fn query_for(
    state: &mut State,
    context: &mut Context<'_>,
    name: &Arc<TableName>,
) -> Result<(Arc<TableQuery>, u64), Error> {
    if let Some(current) = state.connected.cutting.clone().filter(|(query, _)| query.name == *name) {
        return Ok(current);
    }
    context.decoder.look_up(name)?;
    let definition = context.decoder.catalog().table(&name.database, &name.table);
    let Some(definition) = definition.filter(|definition| !definition.is_sequence) else {
        context.connection.execute(format!("SELECT 1 FROM {} LIMIT 0", name.quoted()))?;
        let remedy = format!("leave it out with {EXCLUDE_TABLES}");
        return Err(Error::Refused(format!("cannot take a snapshot of {name}, whose definition is unknown; {remedy}")));
    };
    let index = Index::of(definition).filter(|_| state.deferred.reason(name) != Some(Reason::KeyNotLogged));
    let filter = &context.decoder.options().filter;
    let query = TableQuery::new(name.clone(), definition, index, filter, context.connection)?;
    state.tables.secret_keys.extend(query.table.has_filtered_key.then(|| name.clone()));
    Ok(state.connected.cutting.insert((query.into(), FIRST_CHUNK_ROWS.min(state.options.chunk_rows.get()))).clone())
}
