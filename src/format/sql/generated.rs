//! Generated columns, which the server works out afresh for each row that a script writes.
//!
//! The result can depend on the writer's time zone and `sql_mode`, and the log has neither. So a script writes such a
//! row in the lax mode, as its first writer may have, and then reads it back.

use super::literal::SqlColumn;
use super::problem::Failure;
use super::statement::{Checked, SqlTable, StatementWriter, is_logged};
use crate::binlog::ColumnType;
use crate::change::Table;
use crate::schema::{Generated, column_mentions};
use crate::value::Value;

/// A table's generated columns, if it has any.
#[derive(Debug)]
pub struct GeneratedColumns {
    stored: Vec<Stored>,
}

#[derive(Debug)]
struct Stored {
    index: usize,
    sql: SqlColumn,
    /// The columns that it may be worked out from.
    inputs: Vec<usize>,
    depends_on_zone: bool,
}

impl GeneratedColumns {
    pub fn of(table: &Table) -> Option<Self> {
        let is_timestamp =
            |index: usize| matches!(table.columns[index].kind, ColumnType::Timestamp { .. } | ColumnType::OldTimestamp);
        let mut all: Vec<(Stored, bool)> = Vec::new();
        for (index, column) in table.columns.iter().enumerate() {
            let (expression, is_stored) = match table.definition_of(column).and_then(|it| it.generated.as_ref()) {
                Some(Generated::Stored(expression)) => (expression.to_ascii_lowercase(), true),
                Some(Generated::Virtual(expression)) => (expression.to_ascii_lowercase(), false),
                _ => continue,
            };
            let uses = |at: usize| column_mentions(&expression, &table.columns[at].name);
            let others = || (0..table.columns.len()).filter(|&at| at != index);
            let mut inputs = Vec::from_iter(others().filter(|&at| uses(at).next().is_some()));
            let reads_value = |at| uses(at).any(|rest| !rest.starts_with(" is "));
            let mut depends_on_zone = expression.contains("unixtime")
                || is_timestamp(index)
                || others().any(|at| is_timestamp(at) && reads_value(at));
            for (earlier, _) in &all {
                if inputs.contains(&earlier.index) {
                    inputs.extend(earlier.inputs.iter().filter(|at| !inputs.contains(at)).collect::<Vec<_>>());
                    depends_on_zone |= earlier.depends_on_zone;
                }
            }
            // A column that is filtered out may be an input.
            let is_checked = is_stored && !table.has_filtered_columns;
            all.push((Stored { index, sql: SqlColumn::new(table, column), inputs, depends_on_zone }, is_checked));
        }
        (!all.is_empty())
            .then(|| Self { stored: all.into_iter().filter_map(|(it, kept)| kept.then_some(it)).collect() })
    }

    /// The stored columns that may come out otherwise in another time zone.
    pub fn zone_bound(&self) -> impl Iterator<Item = usize> {
        self.stored.iter().filter(|column| column.depends_on_zone).map(|column| column.index)
    }

    /// Appends an expression that is NULL if the row just written reads back as `row`, and otherwise a message.
    pub fn push_problem<'v>(
        &self,
        (statements, target): (&mut StatementWriter, &SqlTable),
        row: impl Fn(usize) -> &'v Value<'v>,
        checked: Checked,
        out: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let row = |index| match row(index) {
            Value::Json(document) if document.edits().is_some() => &Value::Absent,
            value => value,
        };
        let mut compare = |index: usize, sql: &SqlColumn, out: &mut Vec<u8>| {
            out.extend_from_slice(b" AND ");
            statements.literals.comparison(sql, row(index), out).map_err(|problem| (index, problem))
        };
        out.extend_from_slice(b"IF((SELECT MIN((TRUE");
        for column in self.stored.iter().filter(|column| is_logged(row(column.index))) {
            out.extend_from_slice(b" AND (TRUE");
            compare(column.index, &column.sql, out)?;
            // An update leaves alone what others have changed since, and the column rightly follows that.
            if let Checked::Changed = checked {
                out.extend_from_slice(b" OR (TRUE");
                let inputs = target.fields.iter().filter(|it| column.inputs.contains(&it.index));
                inputs.filter(|it| is_logged(row(it.index))).try_for_each(|it| compare(it.index, &it.sql, out))?;
                out.extend_from_slice(b") IS NOT TRUE");
            }
            out.push(b')');
        }
        out.extend_from_slice(b") IS TRUE) FROM ");
        out.extend_from_slice(&target.name);
        statements.locate(target, row, checked, out)?;
        out.extend_from_slice(
            b"), NULL, 'GENERATED: this row does not read back as logged; a generated column may depend on the time zone')",
        );
        Ok(())
    }
}
