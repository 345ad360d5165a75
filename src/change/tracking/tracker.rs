//! Follows the log's DDL, and gives each table map the schema of its time.

use std::cell::OnceCell;
use std::sync::Arc;

use foldhash::HashSet;

use super::logged_write::{LoggedWrite, PlainTables, fills_a_temporary_table};
use super::maps::TableMapCache;
use crate::binlog::{Header, Query, RawEvent, RowPlan, TableMap, TableMapEvent};
use crate::change::{
    Cause, Error, Filter, History, OnError, Op, Options, Position, Redefinition, Referrer, SelectionSummary, Statement,
    Table, Unmatched,
};
use crate::schema::{self, Catalog, Effect, TableName, TableOperation, Target};
use crate::setting::{SCHEMA, SCHEMA_FROM};
use crate::value::Charset;

/// The messages remembered as given. Past this, one may be given again.
const MOST_REPORTED: usize = 10_000;

/// What to do with the rows of a table map.
pub(crate) enum RowsHandling {
    Table(Arc<Table>),
    /// The plan is for counting rows, where they share a position with those of other tables.
    Ignored(Option<RowPlan>),
    Undecodable {
        what: String,
        reason: String,
    },
}

#[derive(Default)]
pub(crate) struct Tracker {
    pub maps: TableMapCache<RowsHandling>,
    pub history: Option<Box<dyn History>>,
    pub summary: SelectionSummary,
    /// Whether to say nothing of what is unknown, since no rows will be shown.
    pub is_silent: bool,
    catalog: Catalog,
    /// The captured part of `catalog`, worked out when a checkpoint first needs it.
    captured: OnceCell<Catalog>,
    plain_tables: PlainTables,
    /// The tables with columns that the filter has left out by their numbers.
    filtered_by_number: HashSet<TableName>,
    /// The catalog as the user gave it.
    given: Catalog,
    /// The notes and warnings already given, which would otherwise repeat after every DDL.
    reported: HashSet<String>,
}

/// A query event as the schema layer reads it.
pub(crate) fn logged_statement<'a>(
    event: &RawEvent<'_>,
    query: &Query<'_>,
    sql: &'a [u8],
    database: &'a str,
) -> schema::Statement<'a> {
    let session = query.session(event.format.server);
    let charset = |collation: Option<u16>| collation.and_then(|id| Charset::from_collation_id(id.into()));
    schema::Statement {
        sql_mode: session.sql_mode.unwrap_or(0),
        client_charset: charset(session.client_collation).unwrap_or(Charset::UTF8MB4),
        server_charset: charset(session.server_collation),
        explicit_defaults_for_timestamp: session.explicit_defaults_for_timestamp,
        checks_foreign_keys: session.foreign_key_checks.unwrap_or(true),
        thread_id: event.header.has(Header::THREAD_SPECIFIC).then_some(query.thread_id),
        has_ddl_xid: session.has_ddl_xid,
        lists_databases: session.lists_databases,
        failed: query.error_code != 0,
        ..schema::Statement::new(sql, database, event.format.server)
    }
}

/// Whether a data change is a `CREATE TABLE ... SELECT`, whose options may hold a password.
pub(crate) fn creates_table(statement: &schema::Statement<'_>) -> bool {
    let verbs = [b"INSERT", b"UPDATE", b"DELETE"];
    !statement.sql.first_chunk::<6>().is_some_and(|start| verbs.iter().any(|verb| start.eq_ignore_ascii_case(*verb)))
        && matches!(Catalog::default().follow(statement), (_, TableOperation::Create, _))
}

/// Whether a table is unknown, or its charsets are.
pub(crate) fn is_incomplete(table: Option<&Arc<schema::Table>>) -> bool {
    let lacks_charset = |column: &schema::Column| column.data_type.is_text() && column.encoding.charset.is_none();
    table.is_none_or(|table| table.columns.iter().any(lacks_charset))
}

impl Tracker {
    pub fn new(catalog: Catalog, filter: &Filter) -> Self {
        let mut summary = SelectionSummary { unmatched: Unmatched::new(filter, &[]), ..SelectionSummary::default() };
        summary.unmatched.see_catalog(&catalog);
        Self { given: catalog.clone(), catalog, summary, ..Self::default() }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The catalog without the tables that are not captured, which must not go where the output does.
    pub fn captured_catalog(&self, filter: &Filter) -> &Catalog {
        self.captured.get_or_init(|| {
            let mut captured = self.catalog.clone();
            for TableName { database, table } in self.catalog.tables().map(|table| &table.name) {
                // A dump that names no database gives tables that may be in any.
                if !database.is_empty() && !filter.has_table(database, table) {
                    captured.forget(&TableName::new(database, table));
                }
            }
            captured
        })
    }

    /// Drops what was worked out from the catalog.
    fn catalog_changed(&mut self) {
        (self.maps, self.captured) = Default::default();
    }

    /// Goes back to an earlier catalog.
    pub fn restore(&mut self, catalog: Catalog) {
        self.catalog = catalog;
        self.catalog_changed();
    }

    fn is_first_report(&mut self, message: String) -> bool {
        if self.reported.len() >= MOST_REPORTED {
            self.reported.clear();
        }
        self.reported.insert(message)
    }

    /// Takes definitions that are known to hold at this point.
    pub fn adopt(&mut self, current: &Catalog, databases: &[String]) {
        for table in current.tables() {
            let is_exact = table.columns.iter().all(|column| !column.labels_in_doubt);
            if is_exact || self.catalog.table(&table.name.database, &table.name.table).is_none() {
                self.catalog.copy_table(current, &table.name);
            }
        }
        for database in databases {
            self.catalog.copy_database_encoding(current, database);
        }
        self.catalog_changed();
    }

    /// Asks the history for a table that is unknown, or whose charsets are.
    pub fn look_up(&mut self, name: &TableName, at: &Position) -> Result<(), Error> {
        if is_incomplete(self.catalog.table(&name.database, &name.table))
            && let Some(history) = &mut self.history
            && let Some(found) =
                history.table(name, at).map_err(|error| Error::new(at.clone(), Cause::History(error)))?
        {
            self.catalog.copy_table(&found, name);
            self.captured.take();
            for (child, _) in found.references_to(name) {
                if self.catalog.table(&child.database, &child.table).is_none() {
                    self.look_up(&child, at)?;
                }
            }
        }
        Ok(())
    }

    /// Keeps only what the user gave and no DDL has changed since.
    pub fn pass_gap(&mut self) {
        let current = self.catalog.clone();
        self.catalog.clear();
        self.plain_tables = PlainTables::default();
        for table in self.given.tables() {
            let TableName { database, table: name } = &table.name;
            if current.table(database, name).is_some_and(|now| now.columns == table.columns) {
                self.catalog.copy_table(&current, &table.name);
            }
            if current.database_encoding(database) == self.given.database_encoding(database) {
                self.catalog.copy_database_encoding(&current, database);
            }
        }
        self.catalog_changed();
    }

    /// Works out what to do with the rows of a table map that `maps` does not know, and returns its index there.
    #[inline(never)]
    pub fn learn(&mut self, event: TableMapEvent<'_>, options: &Options, at: Position) -> Result<usize, Error> {
        let handling = self.digest(event, options, at)?;
        Ok(self.maps.insert(event, handling))
    }

    fn digest(&mut self, event: TableMapEvent<'_>, options: &Options, at: Position) -> Result<RowsHandling, Error> {
        let server = event.server;
        let ignored =
            |map: Option<TableMap>| RowsHandling::Ignored(map.and_then(|map| RowPlan::new(&map.columns, server).ok()));
        let (database, table) = match event.names() {
            Ok(names) => names,
            Err(error) => {
                return Ok(RowsHandling::Undecodable { what: "a table map".into(), reason: error.to_string() });
            }
        };
        self.catalog.observe(database, table);
        if !options.filter.has_table(database, table) {
            self.summary.note_filtered(database, table);
            return Ok(ignored(event.read().ok()));
        }
        let (name, table_name) = (format!("{database}.{table}"), TableName::new(database, table));
        let undecodable =
            |reason: String| Ok(RowsHandling::Undecodable { what: format!("the rows of {name}"), reason });
        let map = match event.read() {
            Ok(map) => map,
            Err(error) => return undecodable(error.to_string()),
        };
        if self.catalog.lower_case_table_names() != Some(false)
            && let Some(pattern) = options.filter.exclusion_in_other_case(database, table)
        {
            let remedy = format!("write it in lower case or, if it means another table, as `(?-i:{pattern})`");
            return undecodable(format!("the exclusion `{pattern}` misses its name only by letter case; {remedy}"));
        }
        self.look_up(&table_name, &at)?;
        let known = match self.catalog.table(database, table).map(|table| (table, table.layout(&map.columns, server))) {
            Some((definition, Ok(_))) if definition.is_sequence && !options.filter.sequences => {
                return Ok(ignored(Some(map)));
            }
            Some((definition, Ok(layout))) => Some((Arc::clone(definition), layout)),
            // A map with names has full metadata, which is right whatever the catalog says.
            Some((_, Err(mismatch))) if map.columns.iter().any(|column| column.hint.name.is_none()) => {
                let cause = Cause::Mismatch { table: name.clone(), difference: mismatch.difference };
                if options.on_schema_mismatch == OnError::Fail || self.is_first_report(cause.to_string()) {
                    options.on_schema_mismatch.handle(Error::new(at, cause))?;
                }
                if options.on_schema_mismatch == OnError::Skip {
                    return Ok(ignored(Some(map)));
                }
                None
            }
            _ => None,
        };
        let lacks_names = known.is_none() && map.columns.iter().any(|column| column.hint.name.is_none());
        if lacks_names && options.filter.needs_column_names() {
            let remedy = format!("give its definition with {SCHEMA}, or filter by number, as in @2");
            return undecodable(format!("a column filter needs names, which the log does not give; {remedy}"));
        }
        let mut table = match Table::new(map, known, server, &options.filter) {
            Ok(table) => table,
            Err(error) => return undecodable(format!("{error}; give it with {SCHEMA}")),
        };
        self.summary.unmatched.see_table(&table);
        if lacks_names && table.has_filtered_columns {
            self.filtered_by_number.insert(table_name.clone());
        }
        table.referrers = Referrer::all(&self.catalog, &table_name, &options.filter);
        table.logged_map = event.description.into();
        table.may_have_triggers = event.has_triggers || self.catalog.triggers.may_be_on(&table.database, &table.name);
        table.references_below = self.catalog.references_below(vec![table_name]);
        let unknowns = table.unknowns().join(", ");
        if !unknowns.is_empty() && !self.is_silent && self.is_first_report(name.clone()) {
            let dump = format!("{SCHEMA} DUMP.sql");
            let remedy = match table.definition {
                _ if table.columns.iter().any(|column| column.hint.labels_in_doubt) => format!(
                    "SHOW CREATE TABLE prints some with `?`, so spell them out in {dump}, or set binlog_row_metadata=FULL"
                ),
                _ if self.history.as_ref().is_some_and(|history| history.asks_server()) => {
                    format!("DDL has changed it since, so give its definition at that time with {dump}")
                }
                None => format!("give the table's definition with {dump} or {SCHEMA_FROM} URL"),
                Some(_) => format!("give its database's definition, with the default charset, in {dump}"),
            };
            log::info!("{name}: the log does not give its {unknowns}; {remedy}");
        }
        Ok(RowsHandling::Table(table.into()))
    }

    /// Follows the statement of a query event, and returns its entry if it concerns what is captured. A data change
    /// is checked only if it is `wanted`, that is, in the range.
    pub fn apply(
        &mut self,
        logged: &schema::Statement<'_>,
        query: &Query<'_>,
        position: &Position,
        wanted: bool,
        options: &mut Options,
    ) -> Result<Option<(Op, Statement)>, Cause> {
        let filter = &options.filter;
        let session = query.session(logged.server);
        let before = self.catalog.clone();
        let captured = |tables: &[TableName]| {
            let captured = tables.iter().filter(|name| filter.has_table(&name.database, &name.table));
            Some(captured.map(TableName::to_string).collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
        };
        let (effect, operation, wording) = self.catalog.follow(logged);
        let effect = match effect {
            Effect::Nothing if fills_a_temporary_table(logged.sql) => Effect::Dml { tables: Some(Vec::new()) },
            effect => effect,
        };
        // CREATE TABLE ... SELECT is among the data changes, and it changes the catalog.
        if !matches!(effect, Effect::Nothing | Effect::Truncate(_)) {
            self.catalog_changed();
        }
        let understood = !matches!(effect, Effect::Unreadable { .. });
        let (sql, targets, unlogged_rows) = match effect {
            Effect::Nothing => return Ok(None),
            Effect::Dml { tables } => {
                if wanted {
                    let write = LoggedWrite { sql: logged.sql, tables, databases: session.databases, position };
                    self.plain_tables.check(write, filter, &self.catalog, self.history.as_mut())?;
                }
                return Ok(None);
            }
            Effect::Truncate(name) => (None, vec![name.into()], true),
            Effect::Ddl { sql, targets, unlogged_rows } => (Some(sql), targets, unlogged_rows),
            Effect::Unreadable { sql, tables, reason } => {
                let named = if tables.is_empty() { Some("an unknown table".into()) } else { captured(&tables) };
                if let Some(tables) = named.filter(|_| !options.skip_unparseable_ddl) {
                    return Err(Cause::UnreadableDdl { tables, reason });
                }
                let whole = tables.is_empty().then(|| Target { database: logged.database.into(), table: None });
                (Some(sql), tables.into_iter().map(Target::from).chain(whole).collect(), true)
            }
        };
        let first = targets.iter().find(|target| concerns(filter, target, unlogged_rows)).cloned();
        let redefinition = |Target { database, table }| {
            let name = TableName { database, table: table? };
            let [before, after] =
                [&before, &self.catalog].map(|catalog| catalog.table(&name.database, &name.table).cloned());
            Some(Redefinition { captured: filter.has_table(&name.database, &name.table), name, before, after })
        };
        let op = if sql.is_some() { Op::Ddl } else { Op::Truncate };
        let statement = Statement {
            default_database: logged.database.into(),
            server: logged.server,
            time_zone: session.time_zone.map(|zone| String::from_utf8_lossy(zone).into()),
            microseconds: session.microseconds,
            operation,
            sql_mode: wording.dialect.sql_mode,
            tables: targets.into_iter().filter_map(redefinition).collect(),
            sql,
            understood,
            unlogged_rows,
            logged: Some((schema::Replayable::new(logged, wording, &session, &before), filter.clone()).into()),
            ..Statement::default()
        };
        if let Some(table) =
            statement.tables.iter().find(|table| op == Op::Ddl && self.filtered_by_number.contains(&table.name))
        {
            return Err(Cause::Renumbered(table.name.to_string()));
        }
        // A table that is not captured may come to be, so DDL on it counts too.
        self.plain_tables.follow(&statement);
        self.summary.unmatched.see_statement(&statement);
        options.filter.follow_statement(&statement);
        Ok(first.map(|Target { database, table }| (op, Statement { database, table, ..statement })))
    }
}

/// When only some tables are captured, DDL on their database as a whole matters only if it removes rows.
fn concerns(filter: &Filter, target: &Target, removes_rows: bool) -> bool {
    match &target.table {
        Some(table) => filter.has_table(&target.database, table),
        None => filter.has_database(&target.database) && (filter.tables.is_empty() || removes_rows),
    }
}
