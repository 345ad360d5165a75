//! Reads CREATE TABLE, ALTER TABLE and CREATE INDEX.

use super::dialect::mode;
use super::lexer::Kind;
use super::parsed::may_copy_system_table;
use super::reader::{CLAUSE_ENDS, ITEM_ENDS, Reader, Result};
use crate::schema::command::{Changes, ColumnEdit, Command, Conditional, EncodingClause, Partner, TableBody};
use crate::schema::limits::MAX_CLAUSES;
use crate::schema::{Key, KeyKind, Statement};

const QUERY: [&str; 9] = ["SELECT", "AS", "IGNORE", "REPLACE", "TABLE", "VALUES", "WITH", "( SELECT", "( WITH"];

/// Options that may go without `=`.
const OPTIONS: [&str; 39] = [
    "AUTO_INCREMENT",
    "COMMENT",
    "ROW_FORMAT",
    "ALGORITHM",
    "LOCK",
    "AUTOEXTEND_SIZE",
    "AVG_ROW_LENGTH",
    "CHECKSUM",
    "COMPRESSION",
    "CONNECTION",
    "DATA DIRECTORY",
    "DELAY_KEY_WRITE",
    "ENCRYPTION",
    "ENGINE_ATTRIBUTE",
    "INDEX DIRECTORY",
    "INSERT_METHOD",
    "KEY_BLOCK_SIZE",
    "MAX_ROWS",
    "MIN_ROWS",
    "PACK_KEYS",
    "PAGE_CHECKSUM",
    "PASSWORD",
    "SECONDARY_ENGINE",
    "SECONDARY_ENGINE_ATTRIBUTE",
    "STATS_AUTO_RECALC",
    "STATS_PERSISTENT",
    "STATS_SAMPLE_PAGES",
    "STORAGE",
    "TABLESPACE",
    "TABLE_CHECKSUM",
    "TRANSACTIONAL",
    "UNION",
    // Those of external tables.
    "ALLOW_MISSING_FILES",
    "AUTO_REFRESH",
    "AUTO_REFRESH_SOURCE",
    "FILES",
    "FILE_FORMAT",
    "STRICT_LOAD",
    "VERIFY_KEY_CONSTRAINTS",
];

/// ALTER clauses that change nothing of what is kept.
const IGNORED: [&str; 10] = [
    "ALTER INDEX",
    "ALTER KEY",
    "ALTER CHECK",
    "ALTER CONSTRAINT",
    "DROP CHECK",
    "DISABLE KEYS",
    "ENABLE KEYS",
    "FORCE",
    "WITH VALIDATION",
    "WITHOUT VALIDATION",
];

/// Clauses that run to the statement's end and keep every row.
const KEEP_ROWS: [&str; 11] = [
    "ADD PARTITION",
    "COALESCE PARTITION",
    "REORGANIZE PARTITION",
    "REBUILD PARTITION",
    "ANALYZE PARTITION",
    "CHECK PARTITION",
    "OPTIMIZE PARTITION",
    "REPAIR PARTITION",
    "UPGRADE PARTITIONING",
    "SECONDARY_LOAD",
    "SECONDARY_UNLOAD",
];

const MOVE_ROWS: [&str; 4] = ["DROP PARTITION", "TRUNCATE PARTITION", "DISCARD", "IMPORT"];

impl Reader<'_> {
    /// Reads what follows the name in CREATE TABLE.
    pub(super) fn table_body(&mut self) -> Result<TableBody> {
        if self.eat_any(&["LIKE", "( LIKE"]) {
            return Ok(TableBody::Like(self.table_name()?));
        }
        let mut changes = Changes::default();
        // Printed in such a mode, a table says nothing of its charset, which need not be its database's.
        let hides_options = match self.dialect() {
            dialect if dialect.dump => self.second().raw.starts_with(b"\""),
            dialect => dialect.rewritten && dialect.has(mode::HIDES_TABLE_OPTIONS),
        };
        changes.encoding = hides_options.then(EncodingClause::unknown);
        if self.at("(") && !self.at_any(&["( SELECT", "( WITH", "( (", "( TABLE", "( VALUES"]) {
            self.parenthesized_list(|reader| reader.definition(&mut changes, false))?;
        }
        while !self.at_end() {
            if self.eat("WITH SYSTEM VERSIONING") {
                changes.system_versioned = Some(true);
            } else if self.at_any(&QUERY) || self.at("(") {
                return Ok(TableBody::Query);
            } else if self.eat("PARTITION BY") {
                changes.partitioned = Some(true);
                self.skip_to(&QUERY)?;
            } else if !self.eat_any(&[",", "START TRANSACTION"]) {
                self.table_option(&mut changes)?;
            }
        }
        if changes.columns.is_empty() {
            return self.expected("a list of columns");
        }
        // A copy of a temporary table keeps that table's charset, but is printed with its engine alone. So is a copy
        // of one in `information_schema`, which is not marked as thread-specific.
        let Statement { thread_id, in_transaction, .. } = self.statement;
        let is_copy = thread_id.is_some() || may_copy_system_table(&self.statement);
        if self.dialect().rewritten && is_copy && !in_transaction && changes.engine.is_some() {
            changes.encoding.get_or_insert_with(EncodingClause::unknown);
        }
        Ok(TableBody::Defined(Box::new(changes)))
    }

    fn table_option(&mut self, changes: &mut Changes) -> Result<()> {
        self.eat("DEFAULT");
        if self.optional_encoding(&mut changes.encoding)? {
            return Ok(());
        }
        if self.eat("ENGINE") {
            self.eat("=");
            let name = self.setting()?;
            let aliases = [("innobase", "innodb"), ("heap", "memory"), ("merge", "mrg_myisam"), ("maria", "aria")];
            let alias = aliases.iter().find(|(alias, _)| *alias == name);
            changes.engine = Some(alias.map_or(name, |(_, engine)| (*engine).to_owned()));
            return Ok(());
        }
        if self.eat("SEQUENCE") {
            self.eat("=");
            changes.is_sequence = Some(!self.at_any(&["0", "DEFAULT"]));
            return self.skip();
        }
        self.skip_option(&OPTIONS, "a table option or clause")
    }

    /// Reads CHARACTER SET or COLLATE into a clause that exists only once one of them is seen.
    pub(super) fn optional_encoding(&mut self, clause: &mut Option<EncodingClause>) -> Result<bool> {
        let mut read = clause.clone().unwrap_or_default();
        let found = self.encoding(&mut read)?;
        if found {
            *clause = Some(read);
        }
        Ok(found)
    }

    pub(super) fn skip_lock_wait(&mut self) -> Result<()> {
        self.eat("NOWAIT");
        if self.at("WAIT") && self.second().kind == Kind::Number {
            self.advance();
            self.skip()?;
        }
        Ok(())
    }

    /// Reads what follows ALTER TABLE. Under IGNORE, the server drops the rows that break a new unique key.
    pub(super) fn alter_table(&mut self, ignore: bool) -> Result<Command> {
        let if_exists = self.eat("IF EXISTS");
        let name = self.subject()?;
        self.skip_lock_wait()?;
        let mut changes = Box::new(Changes { unlogged_rows: ignore, ..Default::default() });
        while !self.at_end() {
            if let Err(error) = self.alter_clause(&mut changes).and_then(|()| self.check_size(&changes)) {
                self.find_new_names();
                return Err(error);
            }
            self.eat(",");
        }
        Ok(Command::AlterTable { name, if_exists, changes })
    }

    /// Refuses clauses as soon as they are too many, since each takes far more memory than its text.
    pub(super) fn check_size(&self, changes: &Changes) -> Result<()> {
        if changes.len() > MAX_CLAUSES { self.fail(format!("it has more than {MAX_CLAUSES} clauses")) } else { Ok(()) }
    }

    /// Looks through the rest of an unreadable ALTER for a name that its table takes.
    fn find_new_names(&mut self) {
        while !self.at_end() {
            if self.at_any(&["RENAME COLUMN", "RENAME INDEX", "RENAME KEY"]) || !self.eat("RENAME") {
                self.advance();
            } else {
                self.eat_any(&["TO", "AS", "="]);
                self.subject().ok();
            }
        }
    }

    fn alter_clause(&mut self, changes: &mut Changes) -> Result<()> {
        if self.eat_any(&IGNORED) {
            self.skip_to(&CLAUSE_ENDS)?;
        } else if self.partition_clause(changes)? {
            self.skip_to(&[])?;
        } else if let Some(on) = self.choose(&[
            ("ADD SYSTEM VERSIONING", true),
            ("WITH SYSTEM VERSIONING", true),
            ("DROP SYSTEM VERSIONING", false),
        ]) {
            changes.system_versioned = Some(on);
        } else if self.eat_any(&["ADD COLUMN", "ADD"]) {
            let optional = self.eat("IF NOT EXISTS");
            if self.at("(") {
                self.parenthesized_list(|reader| reader.definition(changes, optional))?;
            } else {
                self.definition(changes, optional)?;
            }
        } else if self.eat_any(&["CHANGE COLUMN", "CHANGE"]) {
            let old = self.existing_name()?;
            self.column(changes, Some(old.clause), old.optional)?;
        } else if self.eat_any(&["MODIFY COLUMN", "MODIFY"]) {
            let optional = self.eat("IF EXISTS");
            self.column(changes, None, optional)?;
            if let Some(Conditional { clause, .. }) = changes.columns.last_mut() {
                clause.replaces = Some(clause.column.name.clone());
            }
        } else if self.eat("DROP") {
            self.drop_clause(changes)?;
        } else if self.eat_any(&["ALTER COLUMN", "ALTER", "RENAME COLUMN"]) {
            let Conditional { clause: name, optional } = self.existing_name()?;
            if self.eat_any(&["SET MASKING POLICY", "DROP MASKING POLICY"]) {
                return self.skip_to(&ITEM_ENDS);
            }
            changes.column_edits.push(Conditional { clause: (name, self.column_edit()?), optional });
        } else if self.eat_any(&["RENAME INDEX", "RENAME KEY"]) {
            let old = self.existing_name()?.clause;
            self.expect("TO")?;
            changes.renamed_keys.push((old, self.column_name()?));
        } else if self.eat("RENAME") {
            self.eat_any(&["TO", "AS", "="]);
            changes.new_name = Some(self.subject()?);
        } else if self.eat("CONVERT TO") {
            changes.convert_to = None;
            while self.optional_encoding(&mut changes.convert_to)? {}
            changes.encoding.take_if(|_| !self.statement.server.is_mariadb());
        } else if self.eat("ORDER BY") {
            changes.asks_for_copy = true;
            self.order_by()?;
        } else if self.eat_any(&["ALGORITHM = COPY", "ALGORITHM COPY"]) {
            changes.asks_for_copy = true;
        } else {
            self.table_option(changes)?;
        }
        Ok(())
    }

    /// Steps over the columns of ORDER BY, whose commas look like those between clauses.
    fn order_by(&mut self) -> Result<()> {
        loop {
            self.column_name()?;
            self.eat_any(&["ASC", "DESC"]);
            let clauses = ["ADD", "ALTER", "CHANGE", "CONVERT", "DROP", "RENAME", "DEFAULT", "FORCE", "LOCK"];
            let more = self.eat(",") && !self.at_any(&clauses) && !self.second().is("=");
            if !more {
                return Ok(());
            }
        }
    }

    /// Reads `[IF EXISTS] name`.
    fn existing_name(&mut self) -> Result<Conditional<String>> {
        Ok(Conditional { optional: self.eat("IF EXISTS"), clause: self.column_name()? })
    }

    fn column_edit(&mut self) -> Result<ColumnEdit> {
        Ok(if self.eat("TO") {
            ColumnEdit::Rename(self.name()?)
        } else if self.eat("SET DEFAULT") {
            ColumnEdit::Default(self.default_value()?)
        } else if self.eat("DROP DEFAULT") {
            ColumnEdit::Default(None)
        } else if let Some(invisible) = self.choose(&[("SET INVISIBLE", true), ("SET VISIBLE", false)]) {
            ColumnEdit::Invisible(invisible)
        } else {
            return self.expected("SET, DROP or TO");
        })
    }

    fn drop_clause(&mut self, changes: &mut Changes) -> Result<()> {
        if self.eat_any(&["PRIMARY KEY", "CONSTRAINT PRIMARY KEY"]) {
            changes.dropped_keys.push("PRIMARY".to_owned());
        } else if self.eat_any(&["PERIOD FOR", "PERIOD IF EXISTS FOR"]) {
            changes.dropped_period = Some(self.name()?);
        } else if self.eat_any(&["INDEX", "KEY"]) {
            changes.dropped_keys.push(self.existing_name()?.clause);
        } else if self.eat("FOREIGN KEY") {
            changes.dropped_foreign_keys.push(self.existing_name()?);
        } else if self.eat("CONSTRAINT") {
            changes.dropped_constraints.push(self.existing_name()?);
        } else {
            self.eat("COLUMN");
            changes.dropped_columns.push(self.existing_name()?);
            self.eat_any(&["RESTRICT", "CASCADE"]);
        }
        Ok(())
    }

    /// Reads the start of a clause that runs to the statement's end, if one comes next.
    fn partition_clause(&mut self, changes: &mut Changes) -> Result<bool> {
        if let Some(partitioned) = self.choose(&[("PARTITION BY", true), ("REMOVE PARTITIONING", false)]) {
            changes.partitioned = Some(partitioned);
            return Ok(true);
        }
        if self.eat("CONVERT TABLE") {
            changes.partner = Some(Partner::Absorbed(self.subject()?));
        } else if let Some(exchange) = self.choose(&[("EXCHANGE PARTITION", true), ("CONVERT PARTITION", false)]) {
            self.name()?;
            self.expect(if exchange { "WITH TABLE" } else { "TO TABLE" })?;
            let name = self.subject()?;
            changes.partner = Some(if exchange { Partner::Exchanged(name) } else { Partner::Created(name) });
        } else if !self.eat_any(&MOVE_ROWS) {
            return Ok(self.eat_any(&KEEP_ROWS));
        }
        changes.unlogged_rows = true;
        Ok(true)
    }

    /// Reads what follows CREATE INDEX.
    pub(super) fn create_index(&mut self, kind: KeyKind, or_replace: bool) -> Result<Command> {
        let optional = self.eat("IF NOT EXISTS");
        let mut key = Key { name: self.name()?, kind, ..Default::default() };
        self.key_algorithm(&mut key)?;
        self.expect("ON")?;
        let name = self.subject()?;
        self.key_body(&mut key)?;
        let dropped_keys = Vec::from_iter(or_replace.then(|| key.name.clone()));
        let changes = Changes { dropped_keys, keys: vec![Conditional { clause: key, optional }], ..Default::default() };
        Ok(Command::AlterTable { name, if_exists: false, changes: Box::new(changes) })
    }

    /// Reads what follows DROP INDEX.
    pub(super) fn drop_index(&mut self) -> Result<Command> {
        self.eat("IF EXISTS");
        let changes = Changes { dropped_keys: vec![self.name()?], ..Default::default() };
        self.expect("ON")?;
        Ok(Command::AlterTable { name: self.subject()?, if_exists: false, changes: Box::new(changes) })
    }
}
