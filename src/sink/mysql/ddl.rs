//! Turns a source's DDL into steps for the target, each of which can be repeated or shows whether it has happened.
//!
//! The statement's text is never sent. Steps are made from the definitions before and after it, so they can name only
//! copies, leave out excluded columns, and suit a server of another version.

use super::Error;
use super::definition::alterations;
use super::session::{database_creation, listing};
use super::store::{Step, Store};
use super::tables::{Tables, copy_afresh};
use crate::change::{Entry, Filter, Redefinition, Statement};
use crate::format::sql::timestamp;
use crate::schema::{Column, Table, TableName, TableOperation, quote_identifier, quote_text, same_name};
use crate::setting::SCHEMA;

pub(super) struct Planner<'a> {
    tables: &'a mut Tables,
    /// `None` for a run that never resumes, and so needs no evidence.
    store: Option<&'a Store>,
    entry: &'a Entry,
    statement: &'a Statement,
    filter_after: Filter,
    steps: Vec<Step>,
}

impl<'a> Planner<'a> {
    pub fn plan(
        tables: &'a mut Tables,
        store: Option<&'a Store>,
        entry: &'a Entry,
        statement: &'a Statement,
    ) -> Result<Vec<Step>, Error> {
        tables.dialects.source = statement.server;
        // An excluded column stays out under its new name.
        let mut filter_after = tables.options.filter.clone();
        filter_after.follow_statement(statement);
        let mut planner = Self { tables, store, entry, statement, filter_after, steps: Vec::new() };
        let mut touched: Vec<_> = planner.captured().map(|table| table.name.clone()).collect();
        match &statement.operation {
            TableOperation::Truncate => planner.truncate()?,
            _ if !statement.understood => {
                log::warn!("{}: DDL that cannot be read is not applied to the target", entry.origin.position)
            }
            TableOperation::Create => planner.create()?,
            TableOperation::Drop => touched.iter().try_for_each(|name| planner.drop(name))?,
            TableOperation::DropDatabase(listed) if statement.unlogged_rows => {
                let used = planner.tables.known().filter(|name| name.database == statement.database);
                touched.extend(listed.iter().chain(used).filter(|name| planner.tables.captures(name)).cloned());
                touched.sort();
                touched.dedup();
                touched.iter().try_for_each(|name| planner.drop(name))?;
            }
            TableOperation::Alter { .. } if statement.unlogged_rows => {
                return Err(planner.cannot_follow(&touched, "removes or moves rows that the log does not show"));
            }
            TableOperation::Alter { new_name: None, .. } => {
                planner.carry_over(&[(&statement.tables[0].name, &statement.tables[0].name)])?
            }
            TableOperation::Alter { .. } | TableOperation::Rename(_) => planner.carry_over(&statement.moves())?,
            TableOperation::DropDatabase(_) | TableOperation::Other => {}
        }
        touched.iter().for_each(|name| planner.tables.forget(name));
        planner.tables.options.filter = planner.filter_after;
        Ok(planner.steps)
    }

    fn captured(&self) -> impl Iterator<Item = &'a Redefinition> + use<'a> {
        self.statement.tables.iter().filter(|table| table.captured)
    }

    fn find(&self, name: &TableName) -> Option<&'a Redefinition> {
        self.captured().find(|table| table.name == *name)
    }

    fn push(&mut self, sql: String) {
        self.steps.push(Step { sql, evidence: None });
    }

    /// Runs `sql` by the source's clock and rounding, which decide what new and shortened columns hold.
    fn as_on_source(&self, sql: &str) -> String {
        const MYSQL_TRUNCATES: u64 = 1 << 32;
        const MARIADB_ROUNDS: u64 = 1 << 34;
        let Statement { time_zone, microseconds, server, sql_mode, .. } = self.statement;
        let rounds = if server.is_mariadb() { sql_mode & MARIADB_ROUNDS != 0 } else { sql_mode & MYSQL_TRUNCATES == 0 };
        let mode = match self.tables.dialects.target {
            target if rounds && target.is_mariadb_since(100401) => ",TIME_ROUND_FRACTIONAL",
            target if !rounds && target.is_mysql_since(80001) => ",TIME_TRUNCATE_FRACTIONAL",
            _ => "",
        };
        let time = timestamp(self.entry.origin.timestamp.into(), (*microseconds).into());
        let clock = format!("timestamp = {time}, time_zone = {}", quote_text(time_zone.as_deref().unwrap_or("+00:00")));
        format!("SET {clock}, sql_mode = CONCAT(@@sql_mode, '{mode}'); {sql}")
    }

    fn cannot_follow(&self, names: &[TableName], reason: &str) -> Error {
        let list = names.iter().map(TableName::to_string).collect::<Vec<_>>().join(", ");
        let (position, remedy) = (&self.entry.origin.position, copy_afresh(names));
        Error::Refused(format!("{position}: the target cannot follow DDL on {list} that {reason}; {remedy}"))
    }

    fn truncate(&mut self) -> Result<(), Error> {
        for table in self.captured() {
            let name = self.tables.name_of(&table.name)?;
            if self.tables.read(&name)?.is_some() {
                self.push(format!("TRUNCATE TABLE {}", name.quoted()));
            }
        }
        Ok(())
    }

    fn drop(&mut self, source: &TableName) -> Result<(), Error> {
        self.push(format!("DROP TABLE IF EXISTS {}", self.tables.name_of(source)?.quoted()));
        Ok(())
    }

    fn create(&mut self) -> Result<(), Error> {
        for table in self.captured() {
            if self.statement.unlogged_rows {
                self.drop(&table.name)?;
            }
            if let Some(definition) = table.after.as_deref().filter(|definition| !definition.is_sequence) {
                let [database, table] = self.tables.creation(definition, &self.tables.name_of(&table.name)?)?;
                self.push(database);
                self.push(self.as_on_source(&table));
            }
        }
        Ok(())
    }

    /// Follows tables from their old names and definitions to their new ones.
    fn carry_over(&mut self, moves: &[(&TableName, &TableName)]) -> Result<(), Error> {
        let mut renames = Vec::new();
        for &(old_name, new_name) in moves {
            let (old, new) = match (self.find(old_name), self.find(new_name)) {
                (None, None) => continue,
                (None, Some(_)) => {
                    let reason = format!("brings in the rows of {old_name}, which is not captured");
                    return Err(self.cannot_follow(std::slice::from_ref(new_name), &reason));
                }
                (Some(_), None) => {
                    self.drop(old_name)?;
                    continue;
                }
                (Some(old), Some(new)) => (old, new),
            };
            if let Some(before) = old.before.as_deref().filter(|before| !before.is_sequence) {
                self.tables.copy_of(old_name, Some(before))?;
            }
            let (from, to) = (self.tables.name_of(old_name)?, self.tables.name_of(new_name)?);
            let Some((actual, comment)) = self.tables.read(&from)? else { continue };
            match (&old.before, &new.after) {
                (Some(before), Some(after)) => self.alter(&from, [before, after], &actual, &comment)?,
                _ if matches!(self.statement.operation, TableOperation::Rename(_)) => {}
                _ => {
                    let reason = &format!("changes a definition that is unknown ({SCHEMA} gives it)");
                    return Err(self.cannot_follow(std::slice::from_ref(old_name), reason));
                }
            }
            renames.extend((from != to).then_some((from, to)));
        }
        self.rename(&renames);
        Ok(())
    }

    /// The table's comment shows that the ALTER has happened, since a swap of two columns may leave no other trace.
    fn alter(&mut self, name: &TableName, sources: [&Table; 2], actual: &Table, comment: &str) -> Result<(), Error> {
        let before = self.tables.dialects.copy_of(sources[0], &self.tables.options.filter);
        let after = self.tables.dialects.copy_of(sources[1], &self.filter_after);
        let mut origins = Vec::new();
        for column in &after.columns {
            let origin = self.origin(sources[0], &column.name);
            origins.push(origin.and_then(|origin| before.column_index(origin)));
            let is_computed = |column: &Column| column.default.is_some() || column.generated.is_some();
            let needs_values =
                origin.is_some() || (sources[1].column(&column.name).is_some_and(is_computed) && !is_computed(column));
            if needs_values && origins.last() == Some(&None) {
                let reason = format!("fills `{}` with values that the target cannot work out", column.name);
                return Err(self.cannot_follow(std::slice::from_ref(&after.name), &reason));
            }
        }
        // The copy has foreign keys only if someone else made it. One that stayed would block what follows.
        let gone = sources[0].foreign_keys.iter().filter(|old| {
            let has_it = |table: &Table| table.foreign_keys.iter().any(|key| key.name == old.name);
            sources[0].name == sources[1].name && has_it(actual) && !has_it(sources[1])
        });
        let gone = gone.map(|key| format!("DROP FOREIGN KEY {}", quote_identifier(&key.name)));
        let clauses: Vec<_> = gone.chain(alterations(&before, &after, &origins, actual)).collect();
        let (table, list) = (name.quoted(), clauses.join(", "));
        match self.store.map(|store| format!("'rowtide {} is altering this table'", store.tag())) {
            _ if clauses.is_empty() => {}
            None => self.push(self.as_on_source(&format!("ALTER TABLE {table} {list}"))),
            Some(mark) => {
                // A mark that an abandoned run left would pass for evidence.
                let is_stale = quote_text(comment) == mark;
                let restore =
                    format!("ALTER TABLE {table} COMMENT = {}", quote_text(if is_stale { "" } else { comment }));
                if is_stale {
                    self.push(restore.clone());
                }
                let sql = self.as_on_source(&format!("ALTER TABLE {table} {list}, COMMENT = {mark}"));
                let evidence = Some(format!("{} AND TABLE_COMMENT = {mark}", listing(name, "1")));
                self.steps.push(Step { sql, evidence });
                self.push(restore);
            }
        }
        Ok(())
    }

    /// The column of `before` whose values the column now called `name` has.
    fn origin<'t>(&self, before: &'t Table, name: &str) -> Option<&'t str> {
        let (dropped, renamed) = match &self.statement.operation {
            TableOperation::Alter { dropped_columns, renamed_columns, .. } => {
                (&dropped_columns[..], &renamed_columns[..])
            }
            _ => Default::default(),
        };
        let index = |name: &str| before.column_index(name);
        let is_gone =
            |at: &usize| dropped.iter().chain(renamed.iter().map(|(old, _)| old)).any(|old| index(old) == Some(*at));
        let by_rename = renamed.iter().filter(|(_, new)| same_name(new, name)).find_map(|(old, _)| index(old));
        by_rename.or_else(|| index(name).filter(|at| !is_gone(at))).map(|at| &*before.columns[at].name)
    }

    /// One statement renames them all, and with them a witness, since a swap of two tables leaves no other trace.
    fn rename(&mut self, renames: &[(TableName, TableName)]) {
        if renames.is_empty() {
            return;
        }
        let (mut first, mut last) = (Vec::new(), Vec::new());
        for (index, (from, to)) in renames.iter().enumerate() {
            self.push(database_creation(to));
            let aside = TableName::new(&from.database, format!("rowtide_moving_{index}"));
            first.push(format!("{} TO {}", from.quoted(), aside.quoted()));
            last.push(format!("{} TO {}", aside.quoted(), to.quoted()));
        }
        let rename = format!("RENAME TABLE {}", [first, last].concat().join(", "));
        let Some(witnesses) = self.store.map(Store::witnesses) else { return self.push(rename) };
        let [pending, done] = witnesses.each_ref().map(TableName::quoted);
        let tidy = format!("DROP TABLE IF EXISTS {pending}, {done}");
        self.push(format!("{tidy}; CREATE TABLE {pending} (id INT PRIMARY KEY) ENGINE=InnoDB"));
        self.steps
            .push(Step { sql: format!("{rename}, {pending} TO {done}"), evidence: Some(listing(&witnesses[1], "1")) });
        self.push(tidy);
    }
}
