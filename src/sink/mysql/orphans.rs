//! Makes up for the cascades that a snapshot missed.
//!
//! A snapshot leaves out changes to parent rows that it has not reached, and a child row may be read just before a
//! cascade and delivered after it. Either way, the copy is left with a row that refers to nothing.

use super::Error;
use super::cascade::{Cascade, Referrers, Selection, acts, any_of, columns, literal_of};
use super::rows::Rows;
use crate::schema::{Catalog, Column, ForeignKey, ReferenceAction, quote_identifier, quote_text};
use crate::source::server::Connection;

/// Looks for such rows once the snapshot is whole, and does to them what the source must have done.
pub(super) fn settle(rows: &mut Rows, catalog: &Catalog) -> Result<(), Error> {
    let Rows { session, tables, .. } = rows;
    let (referrers, Some(source)) = (Referrers::new(catalog.tables(), tables), tables.options.source.clone()) else {
        return Ok(());
    };
    for (parent, child, key) in referrers.all() {
        let Some(definition) = catalog.table(&parent.database, &parent.table).filter(|_| tables.captures(parent)) else {
            continue;
        };
        let (parent_copy, copy) = (tables.copy_of(parent, Some(definition))?, tables.copy_of(&child.name, Some(child))?);
        let (Ok(columns), Ok(_)) = (columns(&copy, &key.columns, key), columns(&parent_copy, &key.parent_columns, key)) else {
            continue;
        };
        let equals = |column: &&Column| format!("{}, {}", quote_text(&(quote_identifier(&column.name) + " = ")), literal_of(column));
        let condition = columns.iter().map(equals).collect::<Vec<_>>().join(", ' AND ', ");
        let select = format!("SELECT DISTINCT CONCAT({condition}) {}", orphans(key, &copy.name, &parent_copy.name));
        let found = session.query(&copy.name, select)?;
        if found.is_empty() {
            continue;
        }
        let (mut source, mut missed) = (Connection::open(&source).map_err(Error::Source)?, Vec::new());
        let on_source = orphans(key, &child.name.quoted(), &parent.quoted());
        for row in found.iter() {
            // The source may have such rows itself, from a session with foreign keys off.
            let condition: String = row.get(0)?;
            if source.query(format!("SELECT 1 {on_source} AND {condition} LIMIT 1")).map_err(Error::Source)?.is_empty() {
                missed.push(condition.into_bytes());
            }
        }
        let nulls: Vec<_> = columns.iter().map(|column| (&*column.name, &b"NULL"[..])).collect();
        let assigned = match (key.on_delete, key.on_update) {
            _ if missed.is_empty() => continue,
            (ReferenceAction::Cascade, update) if !acts(update) => None,
            (ReferenceAction::Cascade, _) | (_, ReferenceAction::Cascade) => {
                log::warn!("cascades changed {} while it was copied; copy it afresh", child.name);
                continue;
            }
            _ => Some(&nulls[..]),
        };
        for condition in any_of(&missed, session.budget()) {
            let selection = Selection { source: &child.name, copy: &copy, condition: &condition };
            Cascade { session, tables, referrers: &referrers }.change(&selection, assigned, 0)?;
        }
    }
    Ok(())
}

/// The FROM and WHERE of the rows that refer to nothing.
fn orphans(key: &ForeignKey, child: &str, parent: &str) -> String {
    let pairs = key.columns.iter().zip(&key.parent_columns).map(|(ours, theirs)| [ours, theirs].map(|name| quote_identifier(name)));
    let (set, equal): (Vec<_>, Vec<_>) =
        pairs.map(|[ours, theirs]| (format!("c.{ours} IS NOT NULL"), format!("p.{theirs} = c.{ours}"))).unzip();
    format!("FROM {child} c WHERE {} AND NOT EXISTS (SELECT 1 FROM {parent} p WHERE {})", set.join(" AND "), equal.join(" AND "))
}
