//! A logged statement, and what it means for a reader of row changes.

use memchr::memmem;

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
    /// The connection's id, only if the event is flagged as thread-specific: it may then name temporary tables.
    pub thread_id: Option<u32>,
    /// Whether the event carries a DDL transaction id, which shows that `CREATE ... IF NOT EXISTS` did create.
    pub has_ddl_xid: bool,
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
            thread_id: None,
            has_ddl_xid: false,
            in_transaction: false,
            failed: false,
        }
    }

    /// Whether this is a CREATE TABLE that the server printed in place of the client's, as it does for
    /// `CREATE ... SELECT` and to add a generated key. It logs the session's settings all the same.
    pub(super) fn is_rewritten(&self) -> bool {
        let has_generated_key = |first: &str| first.get(1..10) == Some("my_row_id") && first.ends_with("INVISIBLE */,");
        (self.in_transaction && self.sql.starts_with(b"CREATE "))
            || self.printed_column().is_some_and(has_generated_key)
    }

    /// Whether the text is best read as the server prints: in UTF-8, and with backslash escapes.
    ///
    /// MySQL before 8.0.21, and later for MyISAM, logs a rewritten statement outside a transaction, where only its looks
    /// tell. One with both ENGINE and CHARSET is more likely from a dump, unless it is UTF-8 from a client such as GBK.
    pub(super) fn seems_rewritten(&self) -> bool {
        let is_wide = self.client_charset.max_char_len() > 1 && !self.client_charset.is_utf8();
        let has = |option: &str| memmem::find(self.sql, option.as_bytes()).is_some();
        let is_from_dump = || has(" ENGINE=") && has(" CHARSET=") && (!is_wide || self.sql.is_ascii());
        self.is_rewritten() || (!self.server.is_mariadb() && self.printed_column().is_some() && !is_from_dump())
    }

    /// The first column's line, if the text is UTF-8 and laid out as `SHOW CREATE TABLE` does it.
    fn printed_column(&self) -> Option<&str> {
        let (name, rest) = str::from_utf8(self.sql.strip_prefix(b"CREATE TABLE ")?).ok()?.split_once(" (\n  ")?;
        let is_printed = name.ends_with(['`', '"']) && rest.starts_with(['`', '"']) && rest.contains("\n)");
        rest.lines().next().filter(|_| is_printed)
    }
}

/// What a statement does to tables and their rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It touches no table's definition or rows: accounts, FLUSH, ANALYZE, temporary tables.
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
