//! A table as it stood when its rows were logged.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Filter, Referrer};
use crate::binlog::{self, ColumnHint, ColumnType, RowError, RowPlan, ServerVersion, TableMap};
use crate::schema::{self, Layout};

/// A table map joined with what is known of the table's schema.
#[derive(Debug)]
// Keeps the fields, which every thread reads, off the cache line of the reference count, which every event changes.
#[repr(align(128))]
#[non_exhaustive]
pub struct Table {
    /// Unique within the process, so a format can cache by it. DDL leads to a new table with a new id.
    pub id: u64,
    /// The database's name.
    pub database: String,
    /// The table's name.
    pub name: String,
    /// The columns that rows show.
    pub columns: Vec<Column>,
    /// The indexes in `columns` of the key that tells rows apart. Empty if there is none, or it is unknown or filtered.
    pub key: Vec<usize>,
    /// The definition, if DDL or a given schema supplied it.
    pub definition: Option<Arc<schema::Table>>,
    /// The server that logged it.
    pub server: ServerVersion,
    /// The known foreign keys that point at it.
    pub referrers: Vec<Referrer>,
    /// Whether the filter leaves out any of its columns.
    pub has_filtered_columns: bool,
    /// Whether one of those is part of the key.
    pub has_filtered_key: bool,
    /// The foreign keys through which a change to it can cascade, at every level.
    pub(crate) references_below: Vec<schema::Reference>,
    /// Its table map as logged, after the id and flags. Empty for a snapshot's.
    pub(crate) logged_map: Box<[u8]>,
    /// Whether the log or a dump has shown a trigger on it.
    pub(crate) may_have_triggers: bool,
    /// Lets a cache see that the table has gone.
    pub(crate) life: Arc<()>,
    pub(crate) plan: RowPlan,
    /// Every logged column, with its index in the definition.
    pub(crate) logged: Vec<(binlog::Column, Option<usize>)>,
    /// In a system-versioned table, the logged column that says when a row stopped being current.
    pub(crate) row_end: Option<usize>,
}

/// A column of a [`Table`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Column {
    /// Its name or, if nothing says, `@1`, `@2` and so on.
    pub name: String,
    /// How it is stored.
    pub kind: ColumnType,
    /// Whether it may hold NULL.
    pub nullable: bool,
    /// Its sign, charset and members, as far as they are known.
    pub hint: ColumnHint,
    /// Its index among the columns of the table's definition.
    pub defined_at: Option<usize>,
    logged_at: usize,
}

impl Table {
    /// Joins `map` with the layout that `definition` gives it.
    pub(crate) fn new(
        mut map: TableMap,
        known: Option<(Arc<schema::Table>, Layout)>,
        server: ServerVersion,
        filter: &Filter,
    ) -> Result<Self, RowError> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (definition, layout) = known.unzip();
        let (mut columns, mut has_filtered_columns) = (Vec::new(), false);
        for (index, logged) in map.columns.iter_mut().enumerate() {
            match &layout {
                Some(layout) => logged.hint.clone_from(&layout.hints[index]),
                None => logged.hint.internal = is_surely_internal(logged, server),
            }
            let defined_at = layout.as_ref().and_then(|layout| layout.columns[index]);
            if let Some(defined) = definition.as_ref().zip(defined_at).map(|(table, at)| &table.columns[at])
                && defined.labels_in_doubt
                && logged.hint.labels.is_none()
            {
                (logged.hint.labels, logged.hint.labels_in_doubt) = (Some(defined.labels.clone()), true);
            }
            let name = name_of(logged, index);
            let is_filtered = !logged.hint.internal && !filter.has_column(&map.database, &map.table, &name);
            has_filtered_columns |= is_filtered;
            logged.hint.internal |= is_filtered;
            if !logged.hint.internal {
                let binlog::Column { kind, nullable, hint } = logged.clone();
                columns.push(Column { name, kind, nullable, hint, defined_at, logged_at: index });
            }
        }
        let find = |matches: &dyn Fn(&Column) -> bool| columns.iter().position(matches);
        let key: Option<Vec<usize>> =
            match definition.as_ref().and_then(|table| Some(table.key_columns(table.identifying_key()?))) {
                Some(key) => key.into_iter().map(|part| find(&|column| column.defined_at == Some(part))).collect(),
                // A definition lacks the key that MySQL generates, if the server is set to hide it.
                None if definition.is_some()
                    && columns.first().is_some_and(|first| first.defined_at.is_none() && first.hint.name.is_some()) =>
                {
                    Some(vec![0])
                }
                None => map.primary_key.iter().map(|part| find(&|column| column.logged_at == part.column)).collect(),
            };
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            plan: RowPlan::new(&map.columns, server)?,
            logged: map
                .columns
                .into_iter()
                .zip(0..)
                .map(|(column, at)| (column, layout.as_ref().and_then(|layout| layout.columns[at])))
                .collect(),
            row_end: layout.and_then(|layout| layout.row_end),
            database: map.database,
            name: map.table,
            has_filtered_key: has_filtered_columns && key.is_none(),
            key: key.unwrap_or_default(),
            columns,
            definition,
            references_below: Vec::new(),
            logged_map: Box::default(),
            may_have_triggers: false,
            life: Arc::default(),
            server,
            referrers: Vec::new(),
            has_filtered_columns,
        })
    }

    /// The index of the column with this name, in any letter case.
    pub fn column_index(&self, name: &str) -> Option<usize> {
        let fold = |name: &'_ str| name.chars().flat_map(char::to_lowercase).collect::<String>();
        let exact = self.columns.iter().position(|column| column.name == name);
        exact.or_else(|| self.columns.iter().position(|column| fold(&column.name) == fold(name)))
    }

    /// What the table's definition says of `column`.
    pub fn definition_of(&self, column: &Column) -> Option<&schema::Column> {
        self.definition.as_ref()?.columns.get(column.defined_at?)
    }

    /// A plan that decodes only these columns of the definition, whether or not rows show them.
    pub(crate) fn plan_for(&self, defined: &[usize]) -> Result<RowPlan, RowError> {
        let shown_if_wanted = |(column, at): &(binlog::Column, Option<usize>)| {
            let hint = ColumnHint { internal: !at.is_some_and(|at| defined.contains(&at)), ..column.hint.clone() };
            binlog::Column { hint, ..*column }
        };
        RowPlan::new(&self.logged.iter().map(shown_if_wanted).collect::<Vec<_>>(), self.server)
    }

    /// The name of each logged column, whether or not rows show it.
    pub(crate) fn logged_names(&self) -> impl Iterator<Item = String> {
        self.logged.iter().enumerate().map(|(index, (column, _))| name_of(column, index))
    }

    pub(super) fn logged_column(&self, index: usize) -> Option<&Column> {
        self.columns.iter().find(|column| column.logged_at == index)
    }

    /// The facts that some column lacks, in words.
    pub(super) fn unknowns(&self) -> Vec<&'static str> {
        use ColumnType::*;
        let lacks = |test: fn(&Column) -> bool| self.columns.iter().any(test);
        let unknowns = [
            ("column names", lacks(|column| column.hint.name.is_none())),
            ("signs", lacks(|column| matches!(column.kind, Integer { .. }) && column.hint.unsigned.is_none())),
            (
                "charsets",
                lacks(|c| matches!(c.kind, Char { .. } | VarChar { .. } | Blob { .. }) && c.hint.charset.is_none()),
            ),
            (
                "ENUM and SET members",
                lacks(|c| {
                    matches!(c.kind, Enum { .. } | Set { .. }) && c.hint.labels.is_none() || c.hint.labels_in_doubt
                }),
            ),
        ];
        unknowns.into_iter().filter_map(|(fact, lacking)| lacking.then_some(fact)).collect()
    }
}

fn name_of(column: &binlog::Column, index: usize) -> String {
    column.hint.name.clone().unwrap_or_else(|| format!("@{}", index + 1))
}

/// Whether the table map alone shows that a column is the server's own.
fn is_surely_internal(column: &binlog::Column, server: ServerVersion) -> bool {
    let prefix = if server.is_mariadb() { "DB_ROW_HASH_" } else { "!hidden!" };
    column.kind == ColumnType::TypedArray || column.hint.name.as_ref().is_some_and(|name| name.starts_with(prefix))
}
