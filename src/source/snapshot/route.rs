//! What becomes of logged changes while their tables are being read.
//!
//! A row's old key and its new key are placed separately. One that the output already has is delivered. One further on
//! is withheld, since its chunk will show the result; if that chunk may already have been selected, it is kept to be
//! merged in. A row that moves behind the edge without all its columns becomes a missing one.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::ddl::follow_statement;
use super::deferred::Reason;
use super::key::{Index, Key, KeyReader};
use super::merge::Edit;
use super::state::State;
use crate::binlog::{RowError, RowImages, RowsKind};
use crate::change::{Batch, Cursor, Entry, Op, Table, TableProgress};
use crate::client::Connection;
use crate::schema::TableName;
use crate::source::Error;

/// One side of a logged row.
struct Side {
    key: Key,
    /// That side alone, as a delete or an insert.
    entry: Entry,
    edit: Edit,
    /// Whether the edge has passed its key.
    is_behind_edge: bool,
}

struct SplitRow {
    whole: Entry,
    before: Option<Side>,
    after: Option<Side>,
}

enum Route {
    Deliver,
    Withhold,
    /// Some row is logged without its key.
    Unplaceable(Arc<TableName>),
    ByKey(Arc<TableName>, Index, Vec<SplitRow>),
}

impl State {
    /// Decides what goes into `batch` of one statement, or of a stretch of rows. After an error, nothing has been done
    /// with them.
    pub fn route(&mut self, connection: &mut Connection, entries: &[Entry], batch: &mut Batch) -> Result<(), Error> {
        if let Some(statement) = entries[0].statement() {
            follow_statement(self, entries[0].op, statement);
            self.outbox.deliver(entries[0].clone(), batch);
            self.outbox.end_entry(&entries[0], batch);
            return Ok(());
        }
        let mut readers = HashMap::default();
        let mut routes = entries.iter().map(|entry| self.choose(entry, &mut readers)).collect::<Result<Vec<_>, _>>()?;
        let mut by_table = HashMap::<&TableName, (&Index, Vec<&mut Side>)>::default();
        for route in &mut routes {
            if let Route::ByKey(name, index, rows) = route {
                let (_, sides) = by_table.entry(name).or_insert((index, Vec::new()));
                sides.extend(rows.iter_mut().flat_map(|row| row.before.iter_mut().chain(&mut row.after)));
            }
        }
        for (name, (index, sides)) in by_table {
            let Some(edge) = self.tables.edge(name) else { continue };
            let keys: Vec<_> = sides.iter().map(|side| &side.key).collect();
            let within = index.are_within(connection, &keys, edge)?;
            sides.into_iter().zip(within).for_each(|(side, within)| side.is_behind_edge = within);
        }
        for (entry, route) in entries.iter().zip(routes) {
            match route {
                Route::Deliver => self.outbox.deliver(entry.clone(), batch),
                Route::Withhold => {
                    self.note_xa(entry);
                    let name = TableName::new(entry.database(), entry.table_name().unwrap_or_default());
                    self.abandon_chunks_of(&name, "writes");
                    if entry.op != Op::Create {
                        self.tables.empty_first_if_ahead(&name);
                    }
                }
                Route::Unplaceable(name) => {
                    self.note_xa(entry);
                    self.restart_table(&name, "writes");
                    self.forget_query(&name);
                    self.deferred.insert(name, Reason::KeyNotLogged);
                }
                Route::ByKey(name, _, rows) => rows.into_iter().for_each(|row| self.route_row(&name, row, batch)),
            }
            self.outbox.end_entry(entry, batch);
        }
        Ok(())
    }

    fn choose(&self, entry: &Entry, readers: &mut HashMap<u64, KeyReader>) -> Result<Route, Error> {
        let name = TableName::new(entry.database(), entry.table_name().unwrap_or_default());
        let (Some((name, progress)), Some(table)) = (self.tables.get_key_value(&name), entry.table()) else {
            return Ok(Route::Deliver);
        };
        let has_begun = matches!(progress, TableProgress::After(_));
        let is_placed =
            has_begun || self.attempt.chunks.iter().any(|chunk| chunk.is_of(name) && chunk.query.keyed.is_some());
        let index = table.definition.as_deref().filter(|_| is_placed).and_then(Index::of);
        let Some(index) = index else {
            let unknown = "its definition is unknown, so its key cannot be placed in the snapshot";
            return if has_begun { Err(entry.error(None, unknown).into()) } else { Ok(Route::Withhold) };
        };
        let reader = match readers.entry(table.id) {
            Occupied(known) => known.into_mut(),
            Vacant(new) => new.insert(KeyReader::new(table, &index).map_err(|error| entry.error(None, error))?),
        };
        let (mut cursor, mut rows) = (Cursor::default(), Vec::new());
        cursor.start(entry)?;
        while cursor.advance(entry)? {
            let (op, number, row) = cursor.take_undecoded(entry)?;
            match split(entry, table, reader, op, number, row).map_err(|error| entry.error(None, error))? {
                Some(row) => rows.push(row),
                None => return Ok(Route::Unplaceable(name.clone())),
            }
        }
        Ok(Route::ByKey(name.clone(), index, rows))
    }

    fn route_row(&mut self, name: &Arc<TableName>, SplitRow { whole, before, after }: SplitRow, batch: &mut Batch) {
        // The table may have started again since the sides were placed.
        let missing = self.tables.missing(name);
        let is_behind_edge = |side: &Side| side.is_behind_edge && missing.is_some();
        let had_row =
            before.as_ref().map(|old| is_behind_edge(old) && missing.is_some_and(|keys| !keys.contains(&old.key)));
        let lands_behind_edge = after.as_ref().is_some_and(is_behind_edge);
        if had_row != Some(false) && (after.is_none() || lands_behind_edge) {
            return self.outbox.deliver(whole, batch);
        }
        self.note_xa(&whole);
        let keeps_key = before.as_ref().zip(after.as_ref()).is_some_and(|(old, new)| old.key == new.key);
        match before.filter(|_| !keeps_key) {
            Some(old) if had_row == Some(true) => self.outbox.deliver(old.entry, batch),
            Some(old) => {
                if self.tables.output_may_be_ahead {
                    self.outbox.deliver(old.entry.clone(), batch);
                }
                if old.is_behind_edge {
                    self.edit_missing(name, |missing| _ = missing.remove(&old.key));
                }
                self.withhold(name, old);
            }
            None => {}
        }
        match after {
            Some(new) if lands_behind_edge && !keeps_key && matches!(new.edit, Edit::Whole(_)) => {
                self.outbox.deliver(new.entry, batch);
            }
            Some(new) => {
                if lands_behind_edge && !keeps_key {
                    self.edit_missing(name, |missing| _ = missing.insert(new.key.clone()));
                }
                self.withhold(name, new);
            }
            None => {}
        }
    }

    /// Keeps a side for the chunks under way. Any later chunk will see it.
    fn withhold(&mut self, name: &Arc<TableName>, side: Side) {
        if !self.attempt.chunks.iter().any(|chunk| chunk.is_of(name)) {
            return;
        }
        self.attempt.unmerged.push(name.clone(), side.key, side.is_behind_edge, side.edit);
        if self.attempt.unmerged.is_full() {
            self.abandon_chunks_of(name, "bulk writes");
        }
    }

    fn note_xa(&mut self, withheld: &Entry) {
        if withheld.origin.is_xa {
            self.last_xa = Some(Instant::now());
        }
    }
}

/// Takes a row apart, or gives `None` if it is logged without its key.
fn split(
    entry: &Entry,
    table: &Arc<Table>,
    reader: &KeyReader,
    op: Op,
    number: u64,
    row: RowImages<'_>,
) -> Result<Option<SplitRow>, RowError> {
    let [old, new] = table.plan.split(row)?;
    let (mut old_key, mut values) = (Key::new(), Vec::new());
    if !reader.read(&mut { old }, &mut values, &mut old_key)? {
        return Ok(None);
    }
    // A MINIMAL after image lacks the parts of the key that did not change.
    let mut new_key = old_key.clone();
    if row.kind == RowsKind::Update {
        reader.read(&mut { new }, &mut values, &mut new_key)?;
    }
    let keeps_key = op == Op::Update && old_key == new_key;
    let side =
        |op, image, key, edit| Side { key, entry: entry.with_rows(op, number, image), edit, is_behind_edge: false };
    Ok(Some(SplitRow {
        whole: entry.with_rows(entry.op, number, row),
        before: matches!(op, Op::Update | Op::Delete).then(|| side(Op::Delete, old, old_key, Edit::Removed)),
        after: (op != Op::Delete).then(|| side(Op::Create, new, new_key, Edit::new(table, new, keeps_key))),
    }))
}
