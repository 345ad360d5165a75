//! Follows statements.

use std::sync::Arc;

use super::alter_algorithm::needs_copy;
use super::catalog::Presence;
use super::command::{Changes, Command, CreateMode, EncodingClause, Object, Partner, TableBody};
use super::name::follow_rename;
use super::replayable::Wording;
use super::sql::{self, Parsed};
use super::{Catalog, Effect, Encoding, Statement, Table, TableName, TableOperation, Target};

/// DDL on these tables. Its text is yet to be attached.
fn table_ddl(names: impl IntoIterator<Item = TableName>, unlogged_rows: bool) -> Effect {
    Effect::Ddl { sql: String::new(), targets: names.into_iter().map(Target::from).collect(), unlogged_rows }
}

/// The same for a database.
fn database_ddl(database: String, unlogged_rows: bool) -> Effect {
    Effect::Ddl { sql: String::new(), targets: vec![Target { database, table: None }], unlogged_rows }
}

fn presence(conditional: bool) -> Presence {
    if conditional { Presence::Either } else { Presence::Existed }
}

/// What a CREATE shows of its name, given whether it surely `created` anything.
fn presence_before(mode: CreateMode, created: bool) -> Presence {
    if created && mode != CreateMode::OrReplace { Presence::WasFree } else { Presence::Either }
}

impl Catalog {
    /// Follows a statement that the server ran and logged.
    pub fn apply(&mut self, statement: &Statement<'_>) -> Effect {
        self.follow(statement).0
    }

    /// Does what [`Self::apply`] does, and also gives all else that reading the statement has shown.
    pub(crate) fn follow(&mut self, statement: &Statement<'_>) -> (Effect, TableOperation, Wording) {
        let parsed = Parsed::of(statement);
        let operation = self.operation(&parsed);
        let Parsed { command, subjects, object, dialect } = parsed;
        if let Object::NewTrigger(table) = &object {
            self.triggers.add(table);
        }
        let text = || sql::without_passwords(statement.sql, dialect);
        let effect = match command.and_then(|command| self.run(command, statement)) {
            Ok(Effect::Ddl { targets, unlogged_rows, .. }) => {
                let mut seen = std::collections::HashSet::new();
                let targets = targets.iter().map(|target| self.spell_target(&target.database, target.table.as_deref()));
                let targets = targets.filter(|target| seen.insert(target.clone())).collect();
                Effect::Ddl { sql: text(), targets, unlogged_rows }
            }
            Ok(effect) => effect,
            Err(_) if subjects.is_empty() && !sql::may_concern_tables(statement, dialect, self) => Effect::Nothing,
            Err(reason) if subjects.is_empty() => {
                self.clear();
                Effect::Unreadable { sql: sql::first_words(statement.sql, dialect), tables: Vec::new(), reason }
            }
            Err(_) if self.is_temporary(&subjects[0], statement) => Effect::Nothing,
            Err(reason) => {
                self.triggers.share(&subjects);
                subjects.iter().for_each(|name| self.forget(name));
                let tables = subjects.iter().map(|name| self.spell_table(name)).collect();
                Effect::Unreadable { sql: text(), tables, reason }
            }
        };
        (effect, operation, Wording { dialect, object })
    }

    /// What [`Self::apply`] would return, leaving the catalog as it is.
    pub fn effect(&self, statement: &Statement<'_>) -> Effect {
        self.clone().apply(statement)
    }

    /// Carries out a command. An error is the reason why it does not fit.
    pub(super) fn run(&mut self, command: Command, statement: &Statement<'_>) -> Result<Effect, String> {
        self.triggers.follow(&command, statement, self.folds_names);
        Ok(match command {
            Command::Nothing => Effect::Nothing,
            Command::Write(tables) => self.write(tables, statement),
            Command::Truncate(name) if self.is_temporary(&name, statement) => Effect::Nothing,
            Command::Truncate(name) => {
                self.notice_table(&name, Presence::Existed);
                Effect::Truncate(self.spell_table(&name))
            }
            Command::CreateDatabase { name, mode, encoding } => {
                self.create_database(&name, mode, encoding, statement);
                database_ddl(name, mode == CreateMode::OrReplace)
            }
            Command::AlterDatabase { name, encoding } => {
                self.notice(&name, None, Presence::Existed);
                if let Some(clause) = encoding {
                    let database = self.database_mut(&name);
                    database.encoding = clause.resolve(&database.encoding, &server_encoding(statement));
                }
                database_ddl(name, false)
            }
            Command::DropDatabase { name, if_exists } => {
                self.notice(&name, None, presence(if_exists));
                self.remove_database(&name);
                self.mark_dropped(&name, None);
                database_ddl(name, true)
            }
            // MariaDB logs a failed replacement, because it has dropped the old table by then.
            Command::CreateTable { name, mode: CreateMode::OrReplace, .. } if statement.failed => {
                self.drop_table(&name, true);
                table_ddl([name], true)
            }
            Command::CreateTable { name, mode, body } => self.create_table(name, mode, body, statement)?,
            Command::CreateTemporary(name) => {
                self.add_temporary(&name, statement);
                Effect::Nothing
            }
            Command::AlterTable { name, changes, .. } if self.is_temporary(&name, statement) => {
                if let Some(new) = &changes.new_name {
                    self.rename_temporary(&name, new, statement);
                }
                Effect::Nothing
            }
            Command::AlterTable { name, if_exists, changes } => {
                self.alter_table(name, if_exists, *changes, statement)?
            }
            Command::RenameTables { mut pairs, if_exists } => {
                pairs.retain(|(old, new)| !self.rename_temporary(old, new, statement));
                for (old, new) in &pairs {
                    if self.move_table(old, new, if_exists) {
                        self.edit_references(old, |key| key.parent = new.clone());
                    }
                }
                if pairs.is_empty() {
                    Effect::Nothing
                } else {
                    table_ddl(pairs.into_iter().flat_map(<[_; 2]>::from), false)
                }
            }
            // The server logs the drop of a temporary table apart, and always with that word.
            Command::DropTables { names, temporary: true, .. } => {
                names.iter().for_each(|name| _ = self.drop_temporary(name, statement));
                Effect::Nothing
            }
            Command::DropTables { names, if_exists, .. } => {
                // The server writes this statement anew, and with the names in lower case if it folds them.
                if statement.sql.ends_with(b"/* generated by server */") {
                    names
                        .iter()
                        .filter(|name| name.folded() != **name)
                        .for_each(|name| self.observe(&name.database, &name.table));
                }
                names.iter().for_each(|name| self.drop_table(name, if_exists));
                table_ddl(names, true)
            }
            Command::Other { database } => database_ddl(database, false),
        })
    }

    fn notice_table(&mut self, name: &TableName, presence: Presence) {
        self.notice(&name.database, Some(&name.table), presence);
    }

    fn definition(&self, name: &TableName) -> Option<Table> {
        let table = self.table(&name.database, &name.table)?;
        Some(Table { name: self.spell_table(name), ..Table::clone(table) })
    }

    fn write(&self, tables: Option<Vec<TableName>>, statement: &Statement<'_>) -> Effect {
        let lasting = |mut tables: Vec<TableName>| {
            tables.retain(|name| !self.is_temporary(name, statement));
            Vec::from_iter(tables.iter().map(|name| self.spell_table(name)))
        };
        match tables.map(lasting) {
            Some(tables) if tables.is_empty() => Effect::Nothing,
            tables => Effect::Dml { tables },
        }
    }

    fn create_database(
        &mut self,
        name: &str,
        mode: CreateMode,
        encoding: Option<EncodingClause>,
        statement: &Statement<'_>,
    ) {
        let created = mode != CreateMode::IfNotExists || statement.has_ddl_xid;
        self.notice(name, None, presence_before(mode, created));
        if created || self.is_absent(name, None) {
            self.remove_database(name);
            let (database, server) = (self.database_mut(name), server_encoding(statement));
            database.encoding = encoding.unwrap_or_default().resolve(&server, &server);
            database.complete = true;
        }
    }

    fn create_table(
        &mut self,
        name: TableName,
        mode: CreateMode,
        body: TableBody,
        statement: &Statement<'_>,
    ) -> Result<Effect, String> {
        // MySQL logs IF NOT EXISTS even when the table was there; MariaDB does not.
        let created = mode != CreateMode::IfNotExists || statement.has_ddl_xid || statement.server.is_mariadb();
        self.notice_table(&name, presence_before(mode, created));
        let effect = match body {
            TableBody::Query => Effect::Dml { tables: Some(vec![self.spell_table(&name)]) },
            _ => table_ddl([name.clone()], mode == CreateMode::OrReplace),
        };
        if !created && !self.is_absent(&name.database, Some(&name.table)) {
            return Ok(effect);
        }
        let table = match body {
            TableBody::Defined(changes) => {
                let encoding = self.database_encoding(&name.database);
                let mut table = Table { name: self.spell_table(&name), encoding: encoding.clone(), ..Table::default() };
                table.alter(*changes, &encoding, statement.server)?;
                Some(table)
            }
            TableBody::Like(source) if self.is_temporary(&source, statement) => None,
            TableBody::Like(source) => {
                self.notice_table(&source, Presence::Existed);
                self.definition(&source).map(|table| Table { name: name.clone(), foreign_keys: Vec::new(), ..table })
            }
            TableBody::Query | TableBody::Inferred => None,
        };
        self.define(&name, table);
        Ok(effect)
    }

    /// Stores a definition, or notes that the table exists without one.
    fn define(&mut self, name: &TableName, table: Option<Table>) {
        let Some(mut table) = table else { return self.forget(name) };
        for index in 0..table.foreign_keys.len() {
            let key = &table.foreign_keys[index];
            if key.parent_columns.is_empty() {
                let known = self.table(&key.parent.database, &key.parent.table).map(Arc::as_ref);
                let primary = if key.parent == table.name { Some(&table) } else { known }.and_then(Table::primary_key);
                let columns =
                    primary.iter().flat_map(|key| &key.parts).filter_map(|part| part.column().map(str::to_owned));
                table.foreign_keys[index].parent_columns = columns.collect();
            }
        }
        self.insert(table);
    }

    fn alter_table(
        &mut self,
        name: TableName,
        if_exists: bool,
        mut changes: Changes,
        statement: &Statement<'_>,
    ) -> Result<Effect, String> {
        self.notice_table(&name, presence(if_exists));
        let (new_name, partner, unlogged_rows) =
            (changes.new_name.clone(), changes.partner.clone(), changes.unlogged_rows);
        // Here DEFAULT means the charset of the session's database, not the table's, except in newer MariaDB.
        if let Some(clause) = changes.convert_to.as_mut().filter(|clause| clause.outer_charset)
            && !statement.server.is_mariadb_since(100900)
        {
            let session = match statement.database {
                "" => server_encoding(statement),
                database => self.database_encoding(database),
            };
            *clause = EncodingClause { stated: clause.resolve(&session, &session), ..EncodingClause::unknown() };
        }
        let moves = new_name.as_ref().is_some_and(|new| self.spell_table(new) != self.spell_table(&name));
        let may_strand_keys = moves && !statement.server.is_mariadb() && !statement.server.is_mysql_since(80000);
        let mut strands_keys = may_strand_keys && changes.asks_for_copy;
        if let Some(mut table) = self.definition(&name) {
            let old = may_strand_keys.then(|| table.clone());
            let renames = table.alter(changes, &self.database_encoding(&name.database), statement.server)?;
            if let Some(old) = old.filter(|old| strands_keys || needs_copy(old, &table, &renames, statement)) {
                strands_keys = true;
                table.foreign_keys.retain(|key| old.foreign_keys.iter().all(|old| old.name != key.name));
            }
            self.define(&name, Some(table));
            if !renames.is_empty() {
                self.edit_references(&name, |key| {
                    key.parent_columns.iter_mut().for_each(|it| follow_rename(it, &renames))
                });
            }
        } else if !if_exists {
            self.forget(&name);
        }
        match &partner {
            Some(Partner::Created(new)) => {
                let table =
                    self.definition(&name).map(|table| Table { name: new.clone(), partitioned: false, ..table });
                self.define(new, table);
            }
            Some(Partner::Absorbed(old)) => self.drop_table(old, false),
            Some(Partner::Exchanged(_)) | None => {}
        }
        if let Some(new) = &new_name
            && self.move_table(&name, new, if_exists)
            && !strands_keys
        {
            self.edit_references(&name, |key| key.parent = new.clone());
        }
        let partner = partner.map(|(Partner::Exchanged(name) | Partner::Created(name) | Partner::Absorbed(name))| name);
        Ok(table_ddl([Some(name), new_name, partner].into_iter().flatten(), unlogged_rows))
    }

    /// Gives a table another name, and returns whether there may have been one.
    fn move_table(&mut self, old: &TableName, new: &TableName, if_exists: bool) -> bool {
        self.notice_table(old, presence(if_exists));
        let table = self.definition(old);
        if if_exists && table.is_none() && self.is_absent(&old.database, Some(&old.table)) {
            return false;
        }
        self.drop_table(old, if_exists);
        self.notice_table(new, if if_exists { Presence::Either } else { Presence::WasFree });
        let renamed = table.map(|mut table| {
            table.rename(self.spell_table(new));
            table
        });
        self.define(new, renamed);
        true
    }

    fn drop_table(&mut self, name: &TableName, if_exists: bool) {
        self.notice_table(name, presence(if_exists));
        self.remove(name);
        self.mark_dropped(&name.database, Some(&name.table));
    }

    fn is_temporary(&self, name: &TableName, statement: &Statement<'_>) -> bool {
        self.temporary_key(name, statement).is_some_and(|key| self.temporary.contains(&key))
    }

    /// The key of a temporary table, if the statement may name one.
    fn temporary_key(&self, name: &TableName, statement: &Statement<'_>) -> Option<(u32, TableName)> {
        Some((statement.thread_id?, self.spell_table(name)))
    }

    /// Notes that a temporary table has this name.
    fn add_temporary(&mut self, name: &TableName, statement: &Statement<'_>) {
        self.temporary_key(name, statement).into_iter().for_each(|key| self.temporary.insert_mut(key));
    }

    /// Returns whether there was such a temporary table.
    fn drop_temporary(&mut self, name: &TableName, statement: &Statement<'_>) -> bool {
        self.temporary_key(name, statement).is_some_and(|key| self.temporary.remove_mut(&key))
    }

    /// Renames `old` if it is a temporary table, and returns whether it is.
    fn rename_temporary(&mut self, old: &TableName, new: &TableName, statement: &Statement<'_>) -> bool {
        self.drop_temporary(old, statement).then(|| self.add_temporary(new, statement)).is_some()
    }
}

fn server_encoding(statement: &Statement<'_>) -> Encoding {
    statement.server_charset.map(Encoding::from).unwrap_or_default()
}
