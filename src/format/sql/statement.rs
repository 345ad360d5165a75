//! INSERT, UPDATE and DELETE for one row.

use super::literal::{Literals, SqlColumn, identifier, needs_lax_mode};
use super::problem::Failure;
use super::script::{is_odd, prepare_since};
use crate::binlog::ColumnType;
use crate::change::{Column, Table};
use crate::schema::{self, ForeignKey, Generated, quote_identifier};
use crate::value::Value;

#[derive(Debug)]
pub struct Field {
    pub index: usize,
    pub sql: SqlColumn,
    /// Whether the server may set it to the current time, in an update that does not assign it.
    may_stamp: bool,
}

/// What the statements on one table have in common.
#[derive(Debug)]
pub struct SqlTable {
    pub name: Vec<u8>,
    /// Whether the columns' names are known. Nothing can be written without them.
    pub named: bool,
    /// The columns that are not generated.
    pub fields: Vec<Field>,
    key: Vec<Field>,
    /// An INSERT of every field, up to its values.
    insert: Vec<u8>,
    /// The indexes of the ENUM fields.
    enums: Vec<usize>,
    /// The indexes of the fields that may be NOT NULL with no default.
    required: Vec<usize>,
    /// Whether the server works out some columns from expressions, which may pass only in the lax mode.
    has_expressions: bool,
    /// Whether any name in its statements must be kept from the clients.
    pub has_odd_names: bool,
}

pub fn qualified(database: &str, table: &str) -> Vec<u8> {
    [identifier(database), identifier(table)].join(&b'.')
}

impl SqlTable {
    pub fn new(table: &Table) -> Self {
        let generated = |index: usize| table.definition_of(&table.columns[index])?.generated.as_ref();
        let field = |index: usize| {
            let column = &table.columns[index];
            Field { index, sql: SqlColumn::new(table, column), may_stamp: may_stamp(table, column) }
        };
        let fields: Vec<_> = (0..table.columns.len()).filter(|&index| generated(index).is_none()).map(field).collect();
        // A row that is written again gets a new period.
        let is_lasting = |&index: &usize| !matches!(generated(index), Some(Generated::RowStart | Generated::RowEnd));
        let is_enum = |&index: &usize| matches!(table.columns[index].kind, ColumnType::Enum { .. });
        let is_required = |&index: &usize| {
            let column = &table.columns[index];
            !column.nullable && table.definition_of(column).is_none_or(|column| column.default.is_none())
        };
        let (name, mut insert) = (qualified(&table.database, &table.name), Vec::new());
        push_insert(&mut insert, &name, fields.iter());
        Self {
            named: table.columns.iter().all(|column| column.hint.name.is_some()),
            key: table.key.iter().copied().filter(is_lasting).map(field).collect(),
            enums: fields.iter().map(|field| field.index).filter(is_enum).collect(),
            required: fields.iter().map(|field| field.index).filter(is_required).collect(),
            has_expressions: (0..table.columns.len())
                .any(|index| matches!(generated(index), Some(Generated::Stored(_) | Generated::Virtual(_)))),
            has_odd_names: is_odd(&String::from_utf8_lossy(&name)) || table.columns.iter().any(|it| is_odd(&it.name)),
            name,
            fields,
            insert,
        }
    }

    /// Whether `row` may have a value that only the lax mode stores.
    #[inline]
    pub fn needs_lax_mode(&self, row: &[Value<'_>]) -> bool {
        self.has_expressions || self.enums.iter().any(|&index| needs_lax_mode(&row[index]))
    }

    #[inline]
    pub fn lacks_required(&self, row: &[Value<'_>]) -> bool {
        self.required.iter().any(|&index| !is_logged(&row[index]))
    }

    /// Makes the statement from `start` on fit for the clients.
    #[inline]
    pub fn seal(&self, start: usize, out: &mut Vec<u8>) {
        if self.has_odd_names {
            prepare_since(start, out);
        }
    }

    pub fn is_field(&self, index: usize) -> bool {
        self.fields.iter().any(|field| field.index == index)
    }

    /// Whether `row` has every field.
    #[inline]
    pub fn is_whole(&self, row: &[Value<'_>]) -> bool {
        self.fields.iter().all(|field| is_logged(&row[field.index]))
    }

    /// Whether the key is known, and `has` each of its columns.
    #[inline]
    pub fn has_key(&self, has: impl Fn(usize) -> bool) -> bool {
        !self.key.is_empty() && self.key.iter().all(|field| has(field.index))
    }
}

/// The table's engine, if that cannot roll a statement back.
pub fn engine_without_transactions(table: &schema::Table) -> Option<&str> {
    table
        .engine
        .as_deref()
        .filter(|engine| ["myisam", "aria", "memory", "csv", "archive", "mrg_myisam"].contains(engine))
}

fn may_stamp(table: &Table, column: &Column) -> bool {
    use ColumnType::*;
    // Old servers give the first TIMESTAMP an ON UPDATE clause that its definition need not show.
    matches!(column.kind, Timestamp { .. } | OldTimestamp)
        || (matches!(column.kind, DateTime { .. } | OldDateTime)
            && table.definition_of(column).is_none_or(|column| column.on_update_now))
}

#[inline]
pub fn is_logged(value: &Value<'_>) -> bool {
    !matches!(value, Value::Absent)
}

fn push_insert<'f>(out: &mut Vec<u8>, table: &[u8], fields: impl Iterator<Item = &'f Field>) {
    out.extend_from_slice(b"INSERT INTO ");
    out.extend_from_slice(table);
    out.extend_from_slice(b" (");
    for (place, field) in fields.enumerate() {
        push_comma(out, place);
        out.extend_from_slice(&field.sql.name);
    }
    out.extend_from_slice(b") ");
}

#[inline]
fn push_comma(out: &mut Vec<u8>, place: usize) {
    if place > 0 {
        out.extend_from_slice(b", ");
    }
}

/// Writes statements, without their semicolons.
#[derive(Debug, Default)]
pub struct StatementWriter {
    pub literals: Literals,
    /// For each column, whether the update at hand changes it.
    pub changed: Vec<bool>,
}

impl StatementWriter {
    /// Appends an INSERT. With `selects`, the values stand in a SELECT, which can take a condition.
    #[inline]
    pub fn insert(
        &mut self,
        target: &SqlTable,
        row: &[Value<'_>],
        selects: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let logged = || target.fields.iter().filter(|field| is_logged(&row[field.index]));
        match target.is_whole(row) {
            true => out.extend_from_slice(&target.insert),
            false => push_insert(out, &target.name, logged()),
        }
        out.extend_from_slice(if selects { b"SELECT " } else { b"VALUES (" });
        for (place, field) in logged().enumerate() {
            push_comma(out, place);
            self.literals.value(&field.sql, &row[field.index], out).map_err(|problem| (field.index, problem))?;
        }
        out.extend_from_slice(if selects { b" FROM DUAL" } else { b")" });
        Ok(())
    }

    /// Works out [`Self::changed`], and returns whether any field is.
    #[inline]
    pub fn compare(&mut self, target: &SqlTable, width: usize, changes: impl Fn(usize) -> bool) -> bool {
        self.changed.clear();
        self.changed.extend((0..width).map(changes));
        target.fields.iter().any(|field| self.changed[field.index])
    }

    /// Starts an UPDATE that gives the changed columns the values of `row`.
    pub fn update(&mut self, target: &SqlTable, row: &[Value<'_>], out: &mut Vec<u8>) -> Result<(), Failure> {
        out.extend_from_slice(b"UPDATE ");
        out.extend_from_slice(&target.name);
        out.extend_from_slice(b" SET ");
        let assigned = target.fields.iter().filter(|field| self.changed[field.index] || field.may_stamp);
        for (place, Field { index, sql, .. }) in assigned.enumerate() {
            push_comma(out, place);
            out.extend_from_slice(&sql.name);
            out.extend_from_slice(b" = ");
            match self.changed[*index] {
                true => self.literals.value(sql, &row[*index], out).map_err(|problem| (*index, problem))?,
                false => out.extend_from_slice(&sql.name),
            }
        }
        Ok(())
    }

    /// Starts a DELETE.
    pub fn delete(&self, target: &SqlTable, out: &mut Vec<u8>) {
        out.extend_from_slice(b"DELETE FROM ");
        out.extend_from_slice(&target.name);
    }

    /// Appends a WHERE clause on the key and the `checked` fields or, lacking a key, on all that `row` has.
    /// Returns what must end the statement.
    #[inline]
    pub fn locate<'v>(
        &mut self,
        target: &SqlTable,
        row: impl Fn(usize) -> &'v Value<'v>,
        checked: Checked,
        out: &mut Vec<u8>,
    ) -> Result<&'static [u8], Failure> {
        let keyed = target.has_key(|index| is_logged(row(index)));
        let key = if keyed { &target.key[..] } else { &[] };
        let is_checked = |field: &&Field| match checked {
            Checked::Nothing if keyed => false,
            Checked::Changed if keyed && !self.changed[field.index] => false,
            _ => is_logged(row(field.index)) && key.iter().all(|part| part.index != field.index),
        };
        out.extend_from_slice(b" WHERE ");
        let start = out.len();
        let fields = key.iter().chain(target.fields.iter().filter(is_checked));
        self.literals.conditions(fields.map(|field| (field.index, &field.sql)), &row, out)?;
        if out.len() == start {
            out.extend_from_slice(b"TRUE");
        }
        Ok(if keyed { b"" } else { b" LIMIT 1" })
    }
}

/// The columns that must hold their logged values, besides the key.
#[derive(Clone, Copy, Debug)]
pub enum Checked {
    Nothing,
    Changed,
    All,
}

/// The FROM and WHERE of the rows, `c`, whose `key` refers to nothing. Both tables' names are quoted.
pub fn orphans_of(key: &ForeignKey, child: &str, parent: &str) -> String {
    let conditions = |(own, referred): (&String, &String)| {
        let (own, referred) = (quote_identifier(own), quote_identifier(referred));
        (format!("c.{own} IS NOT NULL"), format!("p.{referred} = c.{own}"))
    };
    let (set, equal): (Vec<_>, Vec<_>) = key.columns.iter().zip(&key.parent_columns).map(conditions).unzip();
    let (set, equal) = (set.join(" AND "), equal.join(" AND "));
    format!("FROM {child} AS c WHERE {set} AND NOT EXISTS (SELECT 1 FROM {parent} AS p WHERE {equal})")
}
