//! Replays what foreign keys did on the source without logging it.
//!
//! The target's own foreign keys are off, so that they can refuse nothing. Each level is changed before the next is
//! looked for, which ends every cycle.

use std::sync::Arc;

use foldhash::HashMap;

use super::Error;
use super::session::{MOST_CONDITIONS, Session};
use super::tables::{Tables, TargetTable};
use crate::schema::{Column, DataType, ForeignKey, Reference, ReferenceAction, Table, TableName, quote_identifier};

/// Twice what InnoDB allows.
const MOST_LEVELS: usize = 30;

/// New values by the copy's column names, or `None` for a delete.
pub(super) type Assigned<'a> = Option<&'a [(&'a str, &'a [u8])]>;

/// The captured tables' foreign keys that can change rows, by the table that they refer to.
#[derive(Default)]
pub(super) struct Referrers(HashMap<TableName, Vec<(Arc<Table>, ForeignKey)>>);

impl Referrers {
    pub fn new(references: &[Reference], tables: &Tables) -> Self {
        let mut referrers = Self::default();
        for Reference { parent, child, key } in references {
            if (key.on_delete.changes_rows() || key.on_update.changes_rows()) && tables.captures(&child.name) {
                referrers.0.entry(parent.clone()).or_default().push((child.clone(), key.clone()));
            }
        }
        referrers
    }

    pub fn all(&self) -> impl Iterator<Item = (&TableName, &Arc<Table>, &ForeignKey)> {
        self.0.iter().flat_map(|(parent, keys)| keys.iter().map(move |(child, key)| (parent, child, key)))
    }

    /// The keys that a delete from `parent` sets off or, given which columns change, an update.
    pub fn set_off(
        &self,
        parent: &TableName,
        changes: Option<&dyn Fn(&str) -> bool>,
    ) -> Vec<(&Arc<Table>, &ForeignKey, ReferenceAction)> {
        let keys = self.0.get(parent).into_iter().flatten();
        let action = |key: &ForeignKey| match changes {
            None => key.on_delete,
            Some(changes) if key.parent_columns.iter().any(|name| changes(name)) => key.on_update,
            Some(_) => ReferenceAction::Restrict,
        };
        keys.map(|(child, key)| (child, key, action(key))).filter(|(.., action)| action.changes_rows()).collect()
    }
}

pub(super) struct Cascade<'a> {
    pub session: &'a mut Session,
    pub tables: &'a mut Tables,
    pub referrers: &'a Referrers,
}

/// Some rows of one table.
pub(super) struct Selection<'a> {
    pub source: &'a TableName,
    pub copy: &'a TargetTable,
    /// What follows WHERE.
    pub condition: &'a [u8],
}

impl Cascade<'_> {
    /// Deletes or updates the rows, and then those that refer to them.
    pub fn change(&mut self, rows: &Selection<'_>, assigned: Assigned<'_>, level: usize) -> Result<(), Error> {
        let Selection { source, copy, condition } = *rows;
        if level > MOST_LEVELS {
            return Err(Error::Refused(format!(
                "a cascade into {} goes deeper than the source allows, so the copy differs from it; copy the \
                 table afresh",
                copy.name
            )));
        }
        let new_value = |name: &str| {
            let column = copy.definition.column(name)?;
            assigned?.iter().find(|(name, _)| *name == column.name).map(|(_, value)| *value)
        };
        let changes = |name: &str| new_value(name).is_some();
        let mut followers = Vec::new();
        for (child, key, action) in self.referrers.set_off(source, assigned.map(|_| &changes as _)) {
            let columns = columns(copy, &key.parent_columns, key)?;
            let literals = columns.iter().map(|column| literal_of(column)).collect::<Vec<_>>().join(",");
            let kept = columns.iter().filter_map(|column| Some(holds(column, new_value(&column.name)?)));
            let kept = if assigned.is_some() { kept.collect::<Vec<_>>().join(&b" AND "[..]) } else { b"0".to_vec() };
            let from = format!(" FROM {} WHERE ", copy.name);
            // A plain read would begin a view in which tables created later cannot be used.
            let select = [b"SELECT ", literals.as_bytes(), b",", &kept, from.as_bytes(), condition, b" FOR UPDATE"];
            followers.push((child, key, action, self.session.query(&copy.name, select.concat())?));
        }
        let head =
            assigned.map_or_else(|| format!("DELETE FROM {} WHERE ", copy.name).into(), |values| copy.update(values));
        self.session.queue(&copy.name, &[&head, condition].concat())?;

        for (child, key, action, parents) in followers {
            let child_copy = self.tables.copy_of(&child.name, Some(child))?;
            let columns = columns(&child_copy, &key.columns, key)?;
            let follow = |(column, parent): (_, &String)| match action {
                ReferenceAction::SetNull => Some((column, &b"NULL"[..])),
                _ => Some((column, new_value(parent)?)),
            };
            let values: Vec<_> = columns.iter().map(|c| &*c.name).zip(&key.parent_columns).filter_map(follow).collect();
            let mut conditions = Vec::new();
            for parent in parents.iter() {
                let equals = |(index, column): (usize, &&Column)| {
                    Some(format!("{} = {}", quote_identifier(&column.name), parent.optional::<String>(index).ok()??))
                };
                if parent.get::<u8>(columns.len())? == 0 {
                    let parts: Option<Vec<_>> = columns.iter().enumerate().map(equals).collect();
                    conditions.extend(parts.map(|parts| parts.join(" AND ").into_bytes()));
                }
            }
            let assigned = (!values.is_empty()).then_some(&values[..]);
            for condition in any_of(&conditions, self.session.budget()) {
                self.change(
                    &Selection { source: &child.name, copy: &child_copy, condition: &condition },
                    assigned,
                    level + 1,
                )?;
            }
        }
        Ok(())
    }
}

/// The conditions joined with OR, in groups that each fit a statement.
pub(super) fn any_of(conditions: &[Vec<u8>], budget: usize) -> impl Iterator<Item = Vec<u8>> {
    let longest = conditions.iter().map(Vec::len).max().unwrap_or(0);
    conditions.chunks((budget / 2 / (longest + 4)).clamp(1, MOST_CONDITIONS)).map(|group| group.join(&b" OR "[..]))
}

pub(super) fn columns<'a>(copy: &'a TargetTable, names: &[String], key: &ForeignKey) -> Result<Vec<&'a Column>, Error> {
    let missing = |name| {
        let (table, key) = (&copy.name, &key.name);
        Error::Refused(format!(
            "the foreign key `{key}` cascades by `{name}`, which {table} on the target lacks; capture that column"
        ))
    };
    names.iter().map(|name| copy.definition.column(name).ok_or_else(|| missing(name))).collect()
}

/// An expression that gives the column's value as a literal, or NULL.
pub(super) fn literal_of(column: &Column) -> String {
    let name = quote_identifier(&column.name);
    match column.data_type {
        DataType::Float { .. } | DataType::Double { .. } => format!("{name} + 0e0"),
        DataType::Integer { .. } | DataType::Decimal { .. } | DataType::Bit { .. } => format!("{name} + 0"),
        DataType::Enum | DataType::Set | DataType::Year => format!("{name} + 0"),
        kind if kind.is_text() || kind.is_binary() => {
            format!("CONCAT('_', CHARSET({name}), ' x''', HEX({name}), '''')")
        }
        _ => format!("CONCAT('''', {name}, '''')"),
    }
}

/// A condition that the column has the value already. A change of letter case cascades too.
fn holds(column: &Column, value: &[u8]) -> Vec<u8> {
    let name = quote_identifier(&column.name).into_bytes();
    let bytes = |text: &[u8]| [b"CAST(CONVERT(", text, b" USING utf8mb4) AS BINARY)"].concat();
    match column.data_type {
        DataType::Char { .. } | DataType::VarChar { .. } => [bytes(&name), bytes(value)].join(&b" <=> "[..]),
        _ => [&name[..], b" <=> ", value].concat(),
    }
}
