//! A logged statement, and what it means for a reader of row changes.

use super::TableName;
use crate::binlog::ServerVersion;
use crate::value::Charset;

/// A query event's statement, with the session state that decides how it reads.
#[derive(Clone, Copy, Debug)]
pub struct Statement<'a> {
    /// The text as logged, in `client_charset`.
    pub sql: &'a [u8],
    /// The default database, or empty.
    pub database: &'a str,
    /// The server that ran it.
    pub server: ServerVersion,
    /// The session's `sql_mode` bits.
    pub sql_mode: u64,
    /// The session's `character_set_client`.
    pub client_charset: Charset,
    /// The session's `character_set_server`, which a new database inherits.
    pub server_charset: Option<Charset>,
    /// The session's setting, where logged. `None` takes the release's default.
    pub explicit_defaults_for_timestamp: Option<bool>,
    /// The session's `foreign_key_checks`.
    pub checks_foreign_keys: bool,
    /// The connection's id, only if the event is flagged as thread-specific: it may then name temporary tables.
    pub thread_id: Option<u32>,
    /// Whether the event carries a DDL transaction id, which shows that `CREATE ... IF NOT EXISTS` did create.
    pub has_ddl_xid: bool,
    /// Whether the event lists the databases that it changed. MySQL's rewrite of a CREATE TABLE mostly does not.
    pub lists_databases: bool,
    /// Whether it stands between BEGIN and COMMIT, where a CREATE TABLE is the server's rewrite of `CREATE ... SELECT`.
    pub in_transaction: bool,
    /// Whether it was logged with an error code.
    pub failed: bool,
}

impl<'a> Statement<'a> {
    /// A statement from a utf8mb4 client with an empty `sql_mode`.
    pub fn new(sql: &'a [u8], database: &'a str, server: ServerVersion) -> Self {
        Self {
            sql,
            database,
            server,
            sql_mode: 0,
            client_charset: Charset::UTF8MB4,
            server_charset: None,
            explicit_defaults_for_timestamp: None,
            checks_foreign_keys: true,
            thread_id: None,
            has_ddl_xid: false,
            lists_databases: true,
            in_transaction: false,
            failed: false,
        }
    }
}

/// What a statement does to tables and their rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// It touches no table's definition or rows: accounts, FLUSH, ANALYZE, temporary tables, and statements of
    /// an unknown kind that name no table.
    Nothing,
    /// It empties a table.
    Truncate(TableName),
    /// It defines, changes or removes something.
    Ddl {
        /// The statement in UTF-8, with passwords masked.
        sql: String,
        /// What it touches, never empty. A rename lists the old name, then the new one.
        targets: Vec<Target>,
        /// Whether it removes, brings in or replaces rows without logging them, as DROP and partition DDL do.
        unlogged_rows: bool,
    },
    /// It changes rows, and was logged as a statement instead of as those rows.
    Dml {
        /// The tables that it may write, or `None` if its text does not tell.
        tables: Option<Vec<TableName>>,
    },
    /// It was not understood, or does not fit the known definition. The catalog forgets its tables.
    Unreadable {
        /// The statement in UTF-8, with passwords masked; only its first words if its kind is unknown.
        sql: String,
        /// The tables that it names. If empty it could concern any table, and the catalog forgets them all.
        tables: Vec<TableName>,
        /// What stood in the way.
        reason: String,
    },
}

/// A table, or a database or one of its views, triggers, routines or events.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The database. Empty for a tablespace or another object of the whole server.
    pub database: String,
    /// The table, if it is one.
    pub table: Option<String>,
}

impl From<TableName> for Target {
    fn from(name: TableName) -> Self {
        Self { database: name.database, table: Some(name.table) }
    }
}
