//! Reads SQL: tells the kinds of statement apart, and parses those that define tables.

mod column;
pub(crate) mod control;
mod data_type;
#[allow(missing_docs, reason = "it is public only for the command")]
mod dialect;
mod dml;
mod key;
#[allow(missing_docs, reason = "it is public only for the command")]
mod lexer;
mod parsed;
mod passwords;
mod reader;
mod table;
mod text;
mod unknown;

pub use dialect::Dialect;
pub(super) use dialect::mode;
pub(super) use lexer::{Enclosure, MARK, is_version_comment, unescaped};
pub use lexer::{Kind, Token, tokens};
pub(super) use parsed::Parsed;
pub(super) use passwords::{first_words, has_password, without_passwords};
pub(super) use reader::{Reader, SyntaxError};
pub(crate) use text::column_mentions;
pub(super) use text::{as_run, statement_ends, with_event_disabled, with_renamed_columns};
pub(super) use unknown::may_concern_tables;

use super::command::{Changes, Command, CreateMode, EncodingClause, Object, TableBody};
use super::{Statement, TableName};
use reader::Result;

/// Statements that touch no table's definition or rows.
const HARMLESS: [&str; 24] = [
    "GRANT",
    "DENY",
    "REVOKE",
    "FLUSH",
    "ANALYZE",
    "OPTIMIZE",
    "REPAIR",
    "CHECK",
    "CHECKSUM",
    "RENAME USER",
    "SET",
    "INSTALL",
    "UNINSTALL",
    "CACHE INDEX",
    "LOAD INDEX",
    "LOCK",
    "UNLOCK",
    "BEGIN",
    "START TRANSACTION",
    "COMMIT",
    "ROLLBACK",
    "SAVEPOINT",
    "RELEASE SAVEPOINT",
    "XA",
];

/// Objects whose DDL is of no concern, and may hold a password.
const ACCOUNT_OBJECTS: [&str; 5] = ["USER", "ROLE", "SERVER", "INSTANCE", "RESOURCE GROUP"];

const SERVER_OBJECTS: [&str; 6] = [
    "TABLESPACE",
    "UNDO TABLESPACE",
    "LOGFILE GROUP",
    "SPATIAL REFERENCE SYSTEM",
    "COMPRESSION_DICTIONARY",
    "MASKING POLICY",
];

/// Objects that belong to a database and hold no rows.
const DATABASE_OBJECTS: [&str; 8] =
    ["VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE BODY", "PACKAGE", "LIBRARY"];

/// The table behind a MariaDB sequence.
const SEQUENCE: &str = "(next_not_cached_value BIGINT(21) NOT NULL, minimum_value BIGINT(21) NOT NULL, \
    maximum_value BIGINT(21) NOT NULL, start_value BIGINT(21) NOT NULL, increment BIGINT(21) NOT NULL, \
    cache_size BIGINT(21) UNSIGNED NOT NULL, cycle_option TINYINT(1) UNSIGNED NOT NULL, \
    cycle_count BIGINT(21) NOT NULL) SEQUENCE=1";

impl Reader<'_> {
    /// Reads the whole statement.
    pub fn command(&mut self) -> Result<Command> {
        self.statement_settings()?;
        if self.at("ANALYZE") && !self.second().is("TABLE") && !self.second().is("TABLES") {
            // MariaDB's ANALYZE runs the data change that it explains.
            self.skip_to(&["UPDATE", "DELETE", "INSERT", "REPLACE", "SELECT", "TABLE", "TABLES"])?;
            return Ok(self.data_change().unwrap_or(Command::Nothing));
        }
        if self.at_end() || self.eat_any(&HARMLESS) {
            Ok(Command::Nothing)
        } else if let Some(command) = self.data_change() {
            Ok(command)
        } else if self.eat("CREATE") {
            self.create()
        } else if self.eat("ALTER") {
            self.alter()
        } else if self.eat("DROP") {
            self.drop()
        } else if self.eat_any(&["RENAME TABLE", "RENAME TABLES"]) {
            self.rename()
        } else if self.eat("TRUNCATE") {
            self.eat("TABLE");
            Ok(Command::Truncate(self.subject()?))
        } else {
            self.expected("a known kind of statement")
        }
    }

    /// Steps over MariaDB's `SET STATEMENT ... FOR`, if it comes next, and says whether it sets `sql_mode`.
    fn statement_settings(&mut self) -> Result<bool> {
        let mut sets_sql_mode = false;
        while self.eat("SET STATEMENT") {
            let names = self.list(|reader| {
                let name = reader.setting()?;
                reader.skip_to(&[",", "FOR"]).map(|()| name)
            })?;
            sets_sql_mode |= names.iter().any(|name| name == "sql_mode");
            self.expect("FOR")?;
        }
        Ok(sets_sql_mode)
    }

    fn create(&mut self) -> Result<Command> {
        let or_replace = self.eat("OR REPLACE");
        let temporary = self.eat("TEMPORARY");
        let external = self.at("EXTERNAL TABLE") && self.eat("EXTERNAL");
        if self.eat_any(&["DATABASE", "SCHEMA"]) {
            self.object = Object::Database;
            let mode = self.create_mode(or_replace);
            Ok(Command::CreateDatabase { mode, name: self.name()?, encoding: self.database_options()? })
        } else if let Some(sequence) = self.choose(&[("TABLE", false), ("SEQUENCE", true)]) {
            let mode = self.create_mode(or_replace);
            let name = self.subject()?;
            if temporary {
                return Ok(Command::CreateTemporary(name));
            }
            let body = match sequence {
                true => self.sequence_body()?,
                false if external && !self.at_any(&["(", "LIKE"]) => TableBody::Inferred,
                false => self.table_body()?,
            };
            Ok(Command::CreateTable { name, mode, body })
        } else if !self.at("SPATIAL REFERENCE")
            && let Some(kind) = self.key_kind()
        {
            self.create_index(kind, or_replace)
        } else {
            self.other_object("CREATE")
        }
    }

    fn create_mode(&mut self, or_replace: bool) -> CreateMode {
        match self.eat("IF NOT EXISTS") {
            _ if or_replace => CreateMode::OrReplace,
            true => CreateMode::IfNotExists,
            false => CreateMode::New,
        }
    }

    fn sequence_body(&self) -> Result<TableBody> {
        let statement = Statement::new(SEQUENCE.as_bytes(), "", self.statement.server);
        Reader::new(&statement, Dialect::logged(&statement)).table_body()
    }

    fn database_options(&mut self) -> Result<Option<EncodingClause>> {
        let mut encoding = None;
        while !self.at_end() {
            if !self.optional_encoding(&mut encoding)? {
                self.skip()?;
            }
        }
        Ok(encoding)
    }

    fn alter(&mut self) -> Result<Command> {
        self.eat_any(&["ONLINE", "OFFLINE"]);
        let ignore = self.eat("IGNORE");
        self.eat("ONLINE");
        if self.eat("TABLE") {
            self.alter_table(ignore)
        } else if self.eat("SEQUENCE") {
            let if_exists = self.eat("IF EXISTS");
            Ok(Command::AlterTable { if_exists, name: self.subject()?, changes: Box::<Changes>::default() })
        } else if self.eat_any(&["DATABASE", "SCHEMA"]) {
            let options = ["DEFAULT", "CHARACTER", "CHAR", "COLLATE", "READ"];
            let bare_value = !self.second().is_any(&["CHARACTER", "CHARSET", "DEFAULT", "COLLATE"]);
            let unnamed = self.at_any(&options) || (self.at_any(&["CHARSET", "COMMENT", "ENCRYPTION"]) && bare_value);
            let name = if unnamed { self.statement.database.to_owned() } else { self.name()? };
            Ok(Command::AlterDatabase { name, encoding: self.database_options()? })
        } else {
            self.other_object("ALTER")
        }
    }

    fn drop(&mut self) -> Result<Command> {
        let temporary = self.eat("TEMPORARY");
        if self.eat_any(&["TABLE", "TABLES", "SEQUENCE"]) {
            let if_exists = self.eat("IF EXISTS");
            Ok(Command::DropTables { names: self.list(Self::subject)?, if_exists, temporary })
        } else if self.eat_any(&["DATABASE", "SCHEMA"]) {
            self.object = Object::Database;
            Ok(Command::DropDatabase { if_exists: self.eat("IF EXISTS"), name: self.name()? })
        } else if self.eat("INDEX") {
            self.drop_index()
        } else {
            self.other_object("DROP")
        }
    }

    fn rename(&mut self) -> Result<Command> {
        let if_exists = self.eat("IF EXISTS");
        let pairs = self.list(|reader| -> Result<(TableName, TableName)> {
            let old = reader.subject()?;
            reader.skip_lock_wait()?;
            reader.expect("TO")?;
            Ok((old, reader.subject()?))
        })?;
        if self.at_end() {
            Ok(Command::RenameTables { pairs, if_exists })
        } else {
            self.expected("the end of the statement")
        }
    }

    /// Reads what follows CREATE, ALTER or DROP when the object is no table, index or database.
    fn other_object(&mut self, verb: &str) -> Result<Command> {
        if self.at_any(&ACCOUNT_OBJECTS) {
            return Ok(Command::Nothing);
        }
        if self.at_any(&SERVER_OBJECTS) {
            return Ok(Command::Other { database: String::new() });
        }
        while self.view_or_routine_prefix()? {}
        let is_trigger = self.at("TRIGGER");
        if !self.eat_any(&DATABASE_OBJECTS) {
            return self.expected("a known kind of object");
        }
        self.eat_any(&["IF NOT EXISTS", "IF EXISTS"]);
        let name = self.table_name()?;
        if is_trigger && verb == "DROP" {
            self.object = Object::DroppedTrigger(name.clone());
        } else if is_trigger && self.skip_to(&["ON"]).is_ok() && self.eat("ON") {
            self.object = self.table_name_in(&name.database).map_or(Object::Other, Object::NewTrigger);
        }
        Ok(Command::Other { database: name.database })
    }

    fn view_or_routine_prefix(&mut self) -> Result<bool> {
        if self.eat("DEFINER =") {
            self.skip()?;
            self.eat("( )");
            if self.eat("@") {
                // A host may go unquoted, dots and all.
                self.skip()?;
                while !self.next.spaced && !self.at_end() && !self.at_any(&DATABASE_OBJECTS) {
                    self.skip()?;
                }
            }
        } else if self.eat_any(&["ALGORITHM =", "SQL SECURITY"]) {
            self.skip()?;
        } else {
            return Ok(self.eat_any(&["AGGREGATE", "JSON RELATIONAL DUALITY", "JSON DUALITY", "MATERIALIZED"]));
        }
        Ok(true)
    }
}
