//! A table as it stood when its rows were logged.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::binlog::{self, ColumnHint, ColumnType, RowError, RowPlan, ServerVersion, TableMap};
use crate::change::{Filter, Referrer, SchemaId};
use crate::schema::{self, Layout, LogicalType, same_name};

/// A table map joined with what is known of the table's schema.
#[derive(Debug)]
// Keeps the fields, which every thread reads, off the cache line of the reference count, which every event changes.
#[repr(align(128))]
#[non_exhaustive]
pub struct Table {
    /// Unique within the process, so a format can cache by it. Any DDL leads to a new table with a new id, since it may
    /// have changed the foreign keys or triggers. [`Self::schema_id`] lasts longer.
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
    schema_id: OnceLock<SchemaId>,
}

/// A column of a [`Table`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Column {
    /// Its name or, if nothing says, `@1`, `@2` and so on.
    pub name: String,
    /// What its values mean.
    pub logical_type: LogicalType,
    /// How it is stored.
    pub kind: ColumnType,
    /// Whether it may hold NULL.
    pub nullable: bool,
    /// Its sign, charset and members, as far as they are known.
    pub hint: ColumnHint,
    /// Its index among the columns of the table's definition.
    pub defined_at: Option<usize>,
    pub(super) logged_at: usize,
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
        let defined_at = |at: usize| layout.as_ref().and_then(|layout| layout.columns[at]);
        let (mut columns, mut has_filtered_columns) = (Vec::new(), false);
        for (index, logged) in map.columns.iter_mut().enumerate() {
            match &layout {
                Some(layout) => logged.hint.clone_from(&layout.hints[index]),
                None => logged.hint.internal = is_surely_internal(logged, server),
            }
            let defined_at = defined_at(index);
            let defined = definition.as_ref().zip(defined_at).map(|(table, at)| &table.columns[at]);
            if let Some(defined) = defined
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
                let logical_type = LogicalType::of(kind, &hint, defined.map(|defined| defined.data_type));
                columns.push(Column { name, logical_type, kind, nullable, hint, defined_at, logged_at: index });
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
            logged: map.columns.into_iter().zip((0..).map(defined_at)).collect(),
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
            schema_id: OnceLock::new(),
        })
    }

    /// What identifies its name, columns and key, for as long as those stay the same.
    pub fn schema_id(&self) -> SchemaId {
        let columns = self.columns.iter().map(|column| (&*column.name, &column.logical_type, column.nullable));
        *self.schema_id.get_or_init(|| SchemaId::new(&self.database, &self.name, columns, &self.key))
    }

    /// The index of the column with this name, in any letter case.
    pub fn column_index(&self, name: &str) -> Option<usize> {
        let exact = self.columns.iter().position(|column| column.name == name);
        exact.or_else(|| self.columns.iter().position(|column| same_name(&column.name, name)))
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

    /// The facts that some column lacks, in words.
    pub(crate) fn unknowns(&self) -> Vec<&'static str> {
        use LogicalType::*;
        let lacks = |test: fn(&Column) -> bool| self.columns.iter().any(test);
        let lacks_labels = |column: &Column| {
            matches!(column.logical_type, Enum { labels: None } | Set { labels: None }) || column.hint.labels_in_doubt
        };
        let unknowns = [
            ("column names", lacks(|column| column.hint.name.is_none())),
            ("signs", lacks(|column| matches!(column.logical_type, EitherInt { .. }))),
            ("charsets", lacks(|column| column.logical_type == RawString)),
            ("ENUM and SET members", lacks(lacks_labels)),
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
