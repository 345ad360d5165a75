//! How much of a statement concerns the selected tables.

use std::collections::BTreeSet;

use crate::change::{Filter, Statement};
use crate::schema::{Object, TableName, TableOperation, quote_identifier};

pub enum Share {
    Whole,
    Part {
        /// What the statement does to the selection.
        statements: Vec<String>,
        /// Why that may not be all.
        doubt: Option<String>,
    },
}

impl Share {
    fn of(statements: impl IntoIterator<Item = String>) -> Self {
        Self::Part { statements: statements.into_iter().collect(), doubt: None }
    }

    pub fn is_nothing(&self) -> bool {
        matches!(self, Self::Part { statements, doubt: None } if statements.is_empty())
    }
}

/// An error says why the statement cannot be cut down to the selection.
pub fn share(statement: &Statement) -> Result<Share, String> {
    let Some((logged, filter)) = statement.logged.as_deref() else { return Ok(Share::Whole) };
    let is_selected = |name: &TableName| filter.has_table(&name.database, &name.table);
    let takes_rows_from =
        |name: &TableName| format!("it takes rows from {name}, which is not selected; select that too");
    let selects_all_tables = filter.tables.is_empty() && filter.exclude_tables.is_empty();
    let outsider = statement.tables.iter().find(|table| !table.captured).map(|table| &table.name);
    Ok(match (&statement.operation, outsider) {
        (TableOperation::DropDatabase(known), _) if statement.unlogged_rows && !selects_all_tables => {
            let database = &statement.database;
            let named = named_tables(filter, database);
            let doubt = (named.is_none() && !logged.knows_all_of(database)).then(|| {
                format!(
                    "database {database} is dropped, and may hold selected tables that are not known; they are left"
                )
            });
            let named = named.filter(|_| !logged.knows_all_of(database)).unwrap_or_default();
            let tables = BTreeSet::from_iter(known.iter().chain(&named).filter(|name| is_selected(name)));
            Share::Part { statements: drop_tables(tables).into_iter().collect(), doubt }
        }
        (TableOperation::Drop, Some(_)) => {
            Share::of(drop_tables(statement.tables.iter().filter(|table| table.captured).map(|table| &table.name)))
        }
        (TableOperation::Rename(pairs), Some(_)) => {
            // A selected table may pass through other names, as in a swap.
            let (mut borrowed, mut kept) = (BTreeSet::new(), Vec::new());
            for (old, new) in pairs {
                if borrowed.remove(old) || is_selected(old) {
                    borrowed.insert(new);
                    kept.push(format!("{} TO {}", old.quoted(), new.quoted()));
                } else if is_selected(new) {
                    return Err(takes_rows_from(old));
                }
            }
            Share::of([format!("RENAME TABLE {}", kept.join(", "))])
        }
        (TableOperation::Alter { new_name, .. }, Some(name)) if new_name.as_ref() != Some(name) => {
            return Err(format!("it moves rows to or from {name}, which is not selected; select that too"));
        }
        (TableOperation::Other, _) if !selects_all_tables => match logged.object() {
            Object::NewTrigger(table) if !is_selected(&table) => Share::of([]),
            // Its table is not named, so it may be one whose CREATE TRIGGER was left out.
            Object::DroppedTrigger(name) => {
                let (database, name) = (quote_identifier(&name.database), quote_identifier(&name.table));
                Share::of([format!("DROP TRIGGER IF EXISTS {database}.{name}")])
            }
            _ => Share::Whole,
        },
        _ => Share::Whole,
    })
}

fn drop_tables<'a>(names: impl IntoIterator<Item = &'a TableName>) -> Option<String> {
    let names = Vec::from_iter(names.into_iter().map(TableName::quoted));
    (!names.is_empty()).then(|| format!("DROP TABLE IF EXISTS {}", names.join(", ")))
}

/// The tables of `database` that the filter may select, if its patterns spell them out.
fn named_tables(filter: &Filter, database: &str) -> Option<Vec<TableName>> {
    let is_name = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_- ".contains(c));
    let (patterns, mut tables) = (Vec::<String>::from(filter.tables.clone()), Vec::new());
    for pattern in patterns.iter().flat_map(|pattern| pattern.split('|')) {
        let pattern = pattern.trim_start_matches(r"\A").trim_start_matches('^').trim_end_matches('$');
        let parts = pattern.split_once(r"\.").or_else(|| pattern.split_once('.').filter(|(_, table)| is_name(table)));
        match parts.unwrap_or((database, pattern)) {
            (other, _) if other != database && is_name(other) => {}
            (_, table) if is_name(table) && !table.is_empty() => tables.push(TableName::new(database, table)),
            _ => return None,
        }
    }
    (!patterns.is_empty()).then_some(tables)
}
