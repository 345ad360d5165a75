//! What an undo script cannot reverse, gathered from every thread and judged at the end.

use std::collections::{BTreeMap, BTreeSet};

use super::orphans::Orphans;
use crate::change::{Entry, Op, Position};
use crate::format::sql::checks::{self, KeyScope, KnownKeys};
use crate::format::sql::selection;
use crate::schema::{TableName, TableOperation, same_name};
use crate::setting::{COLUMNS, EXCLUDE_COLUMNS, SCHEMA, SCHEMA_FROM};

/// More reasons than this are only counted.
const MOST_LISTED: usize = 20;

/// Something that stands in the way of a full undo.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Obstacle {
    #[error("the log lacks its column names; give its definition with {SCHEMA} DUMP.sql or {SCHEMA_FROM} URL")]
    UnknownNames,
    #[error("some of its columns are filtered out; run without {COLUMNS} and {EXCLUDE_COLUMNS}")]
    FilteredColumns,
    #[error("the log leaves out some of its values, as it does unless binlog_row_image=FULL")]
    MissingValues,
    #[error("it was truncated, and the log does not hold the rows; restore them from a backup")]
    Truncated,
    #[error("DDL dropped, replaced or brought in rows that the log does not hold; narrow the range to leave it out")]
    UnloggedRows,
    #[error("DDL changed it within the range; narrow the range to the changes after that")]
    Redefined,
    #[error("this statement has changed it since, so the logged rows may no longer fit; undo that first")]
    RedefinedSince,
    #[error("its engine, {0}, cannot roll back after a conflict")]
    Engine(String),
    #[error("its generated column `{0}` may depend on the time zone, and the log lacks the stored value to check that")]
    Unverifiable(String),
    #[error("a JSON document holds a TIMESTAMP, BIT or BLOB, which SQL can bring back only as a DATETIME or a string")]
    Approximated,
    #[error("the change may have cascaded to {0}, and the server did not log that; restore those rows from a backup")]
    UnloggedCascade(String),
    #[error("the change may have cascaded to {0}, whose changes are filtered out; run without that filter")]
    FilteredCascade(String),
    #[error(
        "the change may have cascaded to tables whose foreign keys are not known; give the definitions of the tables \
         that refer to it with {SCHEMA} DUMP.sql"
    )]
    UnknownCascade,
    #[error("its changes may have cascaded through the foreign key that this statement drops")]
    DroppedKey,
    #[error("a value of column `{0}` cannot be written: {1}")]
    Value(String, String),
}

#[derive(Debug, Default)]
pub struct Findings {
    /// Where each was first met.
    obstacles: BTreeMap<(TableName, Obstacle), Position>,
    /// DDL that is an obstacle only if the table's rows changed too.
    redefined: BTreeMap<TableName, Position>,
    pub written: BTreeMap<TableName, WrittenTable>,
    pub orphans: Orphans,
    /// What the user should know, though the script is complete.
    pub cautions: BTreeSet<String>,
}

/// What the script does to one table.
#[derive(Debug, Default)]
pub struct WrittenTable {
    /// Where its first change was logged.
    pub first: Option<Position>,
    /// The kinds of statement that write it, each with one that changes no row.
    pub verbs: BTreeMap<&'static str, String>,
    /// Whether rows were deleted or moved that foreign keys, other than the known ones, may have pointed at.
    pub had_referrers: bool,
    /// The check of its columns.
    pub columns: String,
    /// The foreign keys that matter, with those of them that are known.
    pub foreign_keys: BTreeMap<KeyScope, KnownKeys>,
}

fn keep_first<K: Ord>(places: &mut BTreeMap<K, Position>, key: K, position: &Position) {
    let first = places.entry(key).or_insert_with(|| position.clone());
    if position < first {
        first.clone_from(position);
    }
}

pub fn name_of(entry: &Entry) -> TableName {
    TableName::new(entry.database(), entry.table_name().unwrap_or("*"))
}

impl Findings {
    pub fn note(&mut self, entry: &Entry, obstacle: Obstacle) {
        keep_first(&mut self.obstacles, (name_of(entry), obstacle), &entry.origin.position);
    }

    pub fn note_statement(&mut self, entry: &Entry) {
        let Some(statement) = entry.statement() else { return };
        if entry.op == Op::Truncate {
            return self.note(entry, Obstacle::Truncated);
        }
        if selection::share(statement).is_ok_and(|share| share.is_nothing()) {
            return;
        }
        if statement.unlogged_rows || !statement.understood {
            return self.note(entry, Obstacle::UnloggedRows);
        }
        self.cautions.insert("the range has DDL, which the script does not reverse".into());
        for table in &statement.tables {
            keep_first(&mut self.redefined, table.name.clone(), &entry.origin.position);
        }
    }

    /// Where the first change that the script reverses was logged.
    pub fn start(&self) -> Option<Position> {
        self.written.values().filter_map(|written| written.first.clone()).min()
    }

    /// Judges any statement from [`Self::start`] on, whether or not it is in the range or on a selected table.
    pub fn note_later(&mut self, entry: &Entry) {
        let (Some(statement), position) = (entry.statement(), &entry.origin.position) else { return };
        let touches = |name: &TableName| match &statement.tables[..] {
            [] => statement.unlogged_rows && (!statement.understood || same_name(&statement.database, &name.database)),
            tables => tables
                .iter()
                .any(|it| same_name(&it.name.table, &name.table) && same_name(&it.name.database, &name.database)),
        };
        // The server's present keys say nothing of one that has been dropped.
        let sql = statement.sql.as_deref().unwrap_or_default().to_uppercase();
        let words = Vec::from_iter(sql.split_whitespace());
        if words.array_windows().any(|pair| matches!(pair, ["DROP", "FOREIGN" | "CONSTRAINT"])) {
            let child = statement.tables.first().and_then(|table| table.before.as_ref());
            let may_point_at = |name: &TableName| {
                child.is_none_or(|child| child.foreign_keys.iter().any(|key| same_name(&key.parent.table, &name.table)))
            };
            for (name, _) in self
                .written
                .iter()
                .filter(|(name, it)| it.had_referrers && may_point_at(name) && it.first.as_ref() < Some(position))
            {
                keep_first(&mut self.obstacles, (name.clone(), Obstacle::DroppedKey), position);
            }
        }
        let keeps_columns = !statement.unlogged_rows
            && match &statement.operation {
                TableOperation::Alter { dropped_columns, renamed_columns, new_name } => {
                    dropped_columns.is_empty() && renamed_columns.is_empty() && new_name.is_none()
                }
                // A table that was there already is left as it is.
                operation => matches!(operation, TableOperation::Create),
            };
        for (name, _) in self.written.iter().filter(|(name, it)| it.first.as_ref() < Some(position) && touches(name)) {
            if keeps_columns {
                self.cautions.insert(format!("{name}: DDL has touched it since; a new column gets its default"));
            } else if !self.redefined.contains_key(name)
                && !self.obstacles.iter().any(|((it, _), at)| (it, at) == (name, position))
            {
                keep_first(&mut self.obstacles, (name.clone(), Obstacle::RedefinedSince), position);
            }
        }
    }

    /// What the server must confirm before the script writes. The user of a partial undo has been told of `obstacles`.
    pub fn checks(&self, allow_partial: bool) -> Vec<String> {
        let mut all = Vec::new();
        for (name, written) in &self.written {
            let is_redefined = self.redefined.contains_key(name)
                || self.obstacles.contains_key(&(name.clone(), Obstacle::RedefinedSince));
            all.extend((!is_redefined).then(|| written.columns.clone()));
            all.extend((!allow_partial).then(|| checks::engine(name)));
            all.push(checks::triggers(name, written.verbs.keys().copied(), "drop it for now; nothing was undone"));
            let moving = written.foreign_keys.get(&KeyScope::UpdateCascades).into_iter().flatten();
            all.extend(
                moving.filter(|(.., cascades)| *cascades).map(|(child, key, _)| checks::still_cascades(child, key)),
            );
        }
        let parents = self
            .written
            .iter()
            .flat_map(|(name, written)| written.foreign_keys.iter().map(move |(&scope, known)| (name, scope, known)));
        all.extend(checks::foreign_keys(parents));
        all
    }

    /// The reasons why the script is not a full undo, in the log's order.
    pub fn reasons(&self) -> Vec<String> {
        let redefined = self.redefined.iter().filter(|(table, _)| self.written.contains_key(table));
        let mut all: Vec<_> = self.obstacles.iter().map(|((table, obstacle), at)| (at, table, obstacle)).collect();
        all.extend(redefined.map(|(table, at)| (at, table, &Obstacle::Redefined)));
        all.sort_by_key(|&(at, ..)| at);
        let listed = all.iter().take(MOST_LISTED).map(|(at, table, obstacle)| format!("{at}: {table}: {obstacle}"));
        listed.chain((all.len() > MOST_LISTED).then(|| format!("and {} more", all.len() - MOST_LISTED))).collect()
    }
}
