//! How one version of a source table's rows is written to its copy.

use std::sync::Arc;

use super::Error;
use super::cascade::Referrers;
use super::tables::{Tables, TargetTable, check_key};
use crate::binlog::ColumnType;
use crate::change::Table;
use crate::format::sql::key_of;
use crate::schema::{KeyKind, KeyPart, TableName, quote_identifier};
use crate::setting::{EXCLUDE_COLUMNS, SCHEMA};
use crate::value::Charset;

/// Columns are given by their indexes in the source's rows.
pub(super) struct Mapping {
    pub table: Arc<Table>,
    pub source: TableName,
    pub copy: Arc<TargetTable>,
    pub referrers: Referrers,
    /// Each column's name, as the copy spells it.
    pub names: Vec<String>,
    pub key: Vec<usize>,
    /// Those that the copy does not compute.
    pub written: Vec<usize>,
    /// Those that the source may change without logging them, and whose values the copy cannot do without.
    pub must_be_logged: Vec<usize>,
    /// Those on which the copy's unique keys depend.
    pub unique: Vec<usize>,
    /// Whether the copy has columns of its own, which deleting and inserting a row would lose.
    pub has_own_columns: bool,
    /// What goes before a list of rows, and after it.
    pub upsert: [String; 2],
    /// If the key is one integer, what goes before a list of them to delete their rows.
    pub delete_in: Option<String>,
}

impl Mapping {
    pub fn new(table: &Arc<Table>, tables: &mut Tables) -> Result<Self, Error> {
        let source = TableName::new(&table.database, &table.name);
        if table.columns.iter().any(|column| column.hint.name.is_none()) && table.definition.is_none() {
            let remedy = format!("give its definition at that time with {SCHEMA} DUMP.sql");
            return Err(Error::Refused(format!("the log does not name the columns of {source}; {remedy}")));
        }
        tables.dialects.source = table.server;
        let copy = tables.copy_of(&source, table.definition.as_deref())?;
        let actual = &copy.definition;
        let find = |name: &str| {
            let remedy = format!("add it there, or leave it out with {EXCLUDE_COLUMNS}");
            actual.column(name).ok_or_else(|| {
                Error::Refused(format!("{} on the target lacks the column `{name}`; {remedy}", copy.name))
            })
        };
        let columns = table.columns.iter().map(|column| find(&column.name)).collect::<Result<Vec<_>, _>>()?;
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        let key = key_of(table).to_vec();
        check_key(&copy, &key.iter().map(|&index| &*names[index]).collect::<Vec<_>>())?;

        // Rows are found by their bytes.
        for index in (0..columns.len()).filter(|index| key.is_empty() || key.contains(index)) {
            if let (Some(ours), Some(theirs)) = (table.columns[index].hint.charset, columns[index].encoding.charset)
                && ours != Charset::BINARY
                && ours != theirs
                && !(ours.is_utf8() && theirs.is_utf8())
            {
                return Err(Error::Refused(format!(
                    "rows of {} on the target are found by `{}`, which is in {} there; change it to {}, as on \
                     the source",
                    copy.name,
                    names[index],
                    theirs.name(),
                    ours.name()
                )));
            }
        }

        let all = 0..columns.len();
        let written: Vec<_> = all.clone().filter(|&index| columns[index].generated.is_none()).collect();
        let referrers = Referrers::new(&table.references_below, tables);
        let cascades =
            |index| !referrers.set_off(&source, Some(&|name| table.column_index(name) == Some(index))).is_empty();
        let generated = all.clone().filter(|&index| table.may_change_unlogged(&table.columns[index]));
        let must_be_logged = generated.filter(|&index| written.contains(&index) || cascades(index)).collect();
        let unique_keys = actual.keys.iter().filter(|key| matches!(key.kind, KeyKind::Primary | KeyKind::Unique));
        let depends_on = |part: &KeyPart, index: usize| match part.column().and_then(|name| actual.column(name)) {
            Some(column) if column.generated.is_none() => column.name == names[index],
            _ => true,
        };
        let unique =
            all.filter(|&index| unique_keys.clone().flat_map(|key| &key.parts).any(|part| depends_on(part, index)));

        let quoted = |index: &usize| quote_identifier(&names[*index]);
        let is_integer = |&index: &usize| matches!(table.columns[index].kind, ColumnType::Integer { .. });
        let may_collide = !key.iter().all(is_integer) || unique_keys.clone().count() > 1;
        let guarded: Vec<_> = key.iter().filter(|index| may_collide && written.contains(index)).map(quoted).collect();
        let list = written.iter().map(quoted).collect::<Vec<_>>();
        Ok(Self {
            upsert: [
                format!("INSERT INTO {} ({}) VALUES ", copy.name, list.join(",")),
                if key.is_empty() { String::new() } else { on_duplicate(&list, &guarded) },
            ],
            delete_in: (key.len() == 1 && is_integer(&key[0]))
                .then(|| format!("DELETE FROM {} WHERE {} IN (", copy.name, quoted(&key[0]))),
            has_own_columns: actual
                .columns
                .iter()
                .any(|column| column.generated.is_none() && !names.contains(&column.name)),
            unique: unique.collect(),
            referrers,
            must_be_logged,
            table: table.clone(),
            copy: copy.clone(),
            source,
            names,
            key,
            written,
        })
    }
}

/// Overwrites the row that has the same key. If the clash is with another row, whose `guarded` key columns differ, a
/// sum overflows: SQL has no other way to fail there, and overwriting would lose that row.
fn on_duplicate(columns: &[String], guarded: &[String]) -> String {
    let differs = |name| format!("CAST({name} AS BINARY) <> CAST(VALUES({name}) AS BINARY)");
    let guard = guarded.first().map(|first| {
        let differ = guarded.iter().map(differs).collect::<Vec<_>>().join(" OR ");
        format!("{first}=IF(~0 + ({differ}), {first}, {first})")
    });
    let copied =
        columns.iter().filter(|name| guarded.first() != Some(name)).map(|name| format!("{name}=VALUES({name})"));
    format!(" ON DUPLICATE KEY UPDATE {}", guard.into_iter().chain(copied).collect::<Vec<_>>().join(","))
}
