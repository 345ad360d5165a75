//! What TRUNCATE and DDL do to a snapshot.

use std::sync::Arc;

use super::key::Index;
use super::state::{Phase, State};
use crate::change::{Op, Redefinition, Statement, TableProgress};
use crate::schema::{TableName, TableOperation};

const CAUSE: &str = "DDL";

pub(super) fn follow_statement(state: &mut State, op: Op, statement: &Statement) {
    if statement.tables.is_empty() && statement.unlogged_rows {
        let is_swept = |name: &&Arc<TableName>| !statement.understood || name.database == statement.database;
        for name in state.tables.keys().filter(is_swept).cloned().collect::<Vec<_>>() {
            forget_definition(state, &name);
            state.restart_table(&name, CAUSE);
        }
    }
    let moves = statement.moves();
    let restarts_all = spoils_every_table(state, statement, &moves);
    for table in statement.tables.iter().filter(|table| table.captured) {
        let is_passing_name = !moves.is_empty() && moves.iter().all(|&(old, new)| ![old, new].contains(&&table.name));
        if restarts_all && !is_passing_name {
            // Rows that are out may now go by this name, or may have had it.
            if state.tables.get(&table.name).is_none_or(|progress| matches!(progress, TableProgress::After(_))) {
                state.note_setback(&table.name, CAUSE);
            }
            state.tables.set(table.name.clone(), TableProgress::Restarting);
        } else if !state.tables.contains_key(&table.name) {
            continue;
        }
        forget_definition(state, &table.name);
        match Kept::of(table, statement) {
            // The table is empty now, so the output has all of it.
            _ if op == Op::Truncate => {
                state.abandon_chunks_of(&table.name, CAUSE);
                state.finish_table(&table.name);
            }
            Kept::Rows if !restarts_all => {
                let chunks = state.attempt.chunks.iter_mut().filter(|chunk| chunk.is_of(&table.name));
                chunks.for_each(|chunk| chunk.has_met_ddl = true);
            }
            Kept::Key if !restarts_all => state.abandon_chunks_of(&table.name, CAUSE),
            // A name that is gone is dropped in its turn.
            _ => state.restart_table(&table.name, CAUSE),
        }
    }
}

/// Whether the statement may leave rows that the output lacks under any of the names that it has.
fn spoils_every_table(state: &State, statement: &Statement, moves: &[(&TableName, &TableName)]) -> bool {
    let tables = &statement.tables;
    let is_unfinished = || tables.iter().any(|table| state.tables.contains_key(&table.name));
    let is_captured = |name: &TableName| tables.iter().any(|table| table.captured && table.name == *name);
    match &statement.operation {
        _ if state.tables.is_empty() => false,
        _ if !statement.understood => is_unfinished(),
        TableOperation::Alter { .. } if statement.unlogged_rows => true,
        _ if moves.iter().all(|(old, new)| old == new) => false,
        _ => is_unfinished() || moves.iter().any(|(old, new)| !is_captured(old) && is_captured(new)),
    }
}

/// Drops what was made from the table's last definition, and any failure that the DDL explains.
fn forget_definition(state: &mut State, name: &TableName) {
    state.forget_query(name);
    if matches!(&state.attempt.phase, Phase::AwaitingDdl { table, .. } if **table == *name) {
        state.attempt.phase = Phase::Idle;
    }
}

/// How much of a table's snapshot outlives a statement.
enum Kept {
    /// The chunks under way too.
    Rows,
    /// The edge.
    Key,
    Nothing,
}

impl Kept {
    fn of(table: &Redefinition, statement: &Statement) -> Self {
        let (Some(before), Some(after), false) = (&table.before, &table.after, statement.unlogged_rows) else {
            return Self::Nothing;
        };
        // Where a column is dropped or renamed, another with the same definition may take its name.
        let mut replaced = Vec::new();
        if let TableOperation::Alter { dropped_columns, renamed_columns, .. } = &statement.operation {
            let renamed = renamed_columns.iter().filter(|(old, new)| old != new).map(|(old, _)| old);
            replaced.extend(dropped_columns.iter().chain(renamed).filter_map(|name| before.column_index(name)));
        }
        let keeps_columns =
            replaced.is_empty() && before.columns == after.columns && before.system_versioned == after.system_versioned;
        let keeps_key = |key: &Index| key.parts.iter().all(|part| !replaced.contains(&part.at));
        match (Index::of(before), Index::of(after)) {
            (Some(old), Some(new)) if !old.orders_like(&new) || !keeps_key(&old) => Self::Nothing,
            (Some(_), Some(_)) | (None, None) if keeps_columns => Self::Rows,
            (Some(_), Some(_)) => Self::Key,
            _ => Self::Nothing,
        }
    }
}
