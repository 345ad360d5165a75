//! Makes up for the cascades that a snapshot missed.
//!
//! A snapshot leaves out changes to parent rows that it has not reached, and a child row may be read just before a
//! cascade and delivered after it. Either way, the copy is left with a row that refers to nothing.

use super::Error;
use super::applier::Applier;
use super::cascade::{Cascade, Referrers, Selection, columns, literal_of};
use super::tables::{TargetTable, copy_afresh};
use crate::client::Connection;
use crate::format::sql::orphans_of;
use crate::schema::quote::text_literal;
use crate::schema::{Catalog, Column, ForeignKey, ReferenceAction, Table, quote_identifier};

/// Looks for such rows once the snapshot is whole, and does to them what the source did.
pub(super) fn settle(rows: &mut Applier, catalog: &Catalog) -> Result<(), Error> {
    let Applier { session, tables, .. } = rows;
    let captured = catalog.tables().map(|table| table.name.clone()).filter(|name| tables.captures(name));
    let referrers = Referrers::new(&catalog.references_below(captured.collect()), tables);
    let Some(source) = tables.options.source.as_ref().filter(|_| referrers.all().next().is_some()) else {
        return Ok(());
    };
    let mut source = Connection::open(source).map_err(Error::Source)?;
    let mut cascade = Cascade { session, tables, referrers: &referrers };
    for (parent, child, key) in referrers.all() {
        if cascade.tables.captures(parent) {
            let (parent, copy) = (cascade.tables.copy_of(parent, None)?, cascade.tables.copy_of(&child.name, None)?);
            settle_key(&mut cascade, &mut source, child, key, [&copy, &parent])?;
        }
    }
    Ok(())
}

fn settle_key(
    cascade: &mut Cascade<'_>,
    source: &mut Connection,
    child: &Table,
    key: &ForeignKey,
    [copy, parent]: [&TargetTable; 2],
) -> Result<(), Error> {
    // A key whose columns are excluded is reported if it ever cascades.
    let (Ok(referring), Ok(_)) = (columns(copy, &key.columns, key), columns(parent, &key.parent_columns, key)) else {
        return Ok(());
    };
    // A key that no cascade can have changed finds the same row on the source.
    let is_fixed = |name: &str| {
        let mut moving = child.foreign_keys.iter().filter(|key| key.on_update == ReferenceAction::Cascade);
        !moving.any(|key| key.columns.iter().any(|column| column == name))
    };
    let identity: Option<Vec<_>> = child.identifying_key().and_then(|key| {
        key.parts.iter().map(|part| copy.definition.column(part.column().filter(|name| is_fixed(name))?)).collect()
    });
    let select = format!("SELECT DISTINCT {}", condition_of(identity.as_ref().unwrap_or(&referring)));
    let found = cascade.session.query(&copy.name, format!("{select} {}", orphans_of(key, &copy.name, &parent.name)))?;
    let literals = referring.iter().map(|column| literal_of(column)).collect::<Vec<_>>().join(",");
    for row in found.iter() {
        let condition: String = row.get(0)?;
        let on_source = format!("SELECT {literals} FROM {} WHERE {condition} LIMIT 1", child.name.quoted());
        let on_source = source.query(on_source).map_err(Error::Source)?;
        let values: Option<Vec<&[u8]>> = match (on_source.first(), key.on_delete, key.on_update) {
            (Some(row), ..) => Some(
                (0..referring.len()).map(|at| Ok(row.bytes(at)?.unwrap_or(b"NULL"))).collect::<Result<_, Error>>()?,
            ),
            (None, _, update)
                if identity.is_some() || (key.on_delete == ReferenceAction::Cascade && !update.changes_rows()) =>
            {
                None
            }
            (None, ReferenceAction::Cascade, _) | (None, _, ReferenceAction::Cascade) => {
                return Err(Error::Refused(format!(
                    "the foreign key `{}` changed {} during its snapshot, and the log does not show how; {}",
                    key.name,
                    child.name,
                    copy_afresh(std::slice::from_ref(&child.name))
                )));
            }
            (None, ..) => Some(vec![&b"NULL"[..]; referring.len()]),
        };
        let assigned: Option<Vec<_>> =
            values.map(|values| referring.iter().map(|column| &*column.name).zip(values).collect());
        cascade.change(
            &Selection { source: &child.name, copy, condition: condition.as_bytes() },
            assigned.as_deref(),
            0,
        )?;
    }
    Ok(())
}

/// An expression that gives a condition for the rows with the same values in these columns.
fn condition_of(columns: &[&Column]) -> String {
    let equals = |column: &&Column| {
        format!("{}, {}", text_literal(&(quote_identifier(&column.name) + " = ")), literal_of(column))
    };
    format!("CONCAT({})", columns.iter().map(equals).collect::<Vec<_>>().join(", ' AND ', "))
}
