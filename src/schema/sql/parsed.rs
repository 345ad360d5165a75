//! Reads a logged statement in the dialect of its text, which is not always that of the settings logged with it.

use super::dialect::{Dialect, mode};
use super::reader::Reader;
use crate::schema::command::{Command, Object};
use crate::schema::{Statement, TableName};
use crate::value::Charset;

const AMBIGUOUS: &str = "a name, label or default in it depends on an sql_mode or charset that the log does not give";

/// What a logged statement says.
pub(in crate::schema) struct Parsed {
    /// An error is the reason why it cannot be read.
    pub command: Result<Command, String>,
    /// The tables that it is known to change, even so.
    pub subjects: Vec<TableName>,
    pub object: Object,
    pub dialect: Dialect,
}

impl Parsed {
    /// Reads the text in each dialect that it may be in. Those in which it makes sense must agree.
    pub fn of(statement: &Statement<'_>) -> Self {
        let readings = dialects(statement).into_iter().map(|dialect| {
            let mut reader = Reader::new(statement, dialect);
            let command = reader.command().map_err(|error| error.reason);
            Self { command, subjects: reader.subjects, object: reader.object, dialect }
        });
        readings.reduce(Self::reconcile).expect("there is a dialect")
    }

    fn reconcile(mut self, other: Self) -> Self {
        match (&self.command, &other.command) {
            (Err(reason), Ok(_)) if reason != AMBIGUOUS => return other,
            (Ok(ours), Ok(theirs)) if ours != theirs => {
                self.command = Err(AMBIGUOUS.into());
                if self.subjects != other.subjects {
                    self.subjects.extend(other.subjects);
                }
            }
            _ => {}
        }
        self
    }
}

/// The likeliest comes first.
fn dialects(statement: &Statement<'_>) -> Vec<Dialect> {
    let logged = Dialect::logged(statement);
    // MariaDB parses such a statement in the session's mode, and logs only the mode that replaced it. A mode that
    // changes a type, as ORACLE does, shows in the check against the table map.
    if Reader::new(statement, logged).statement_settings().is_ok_and(|sets_sql_mode| sets_sql_mode) {
        let (quotes, backslashes) = (mode::ANSI_QUOTES, mode::NO_BACKSLASH_ESCAPES);
        return [0, quotes, backslashes, quotes | backslashes].map(|sql_mode| Dialect { sql_mode, ..logged }).into();
    }
    let sql_mode = logged.sql_mode & !mode::NO_BACKSLASH_ESCAPES;
    let rewritten = Dialect { sql_mode, charset: Charset::UTF8MB4, rewritten: true, ..logged };
    match author(statement) {
        Author::Client => vec![logged],
        Author::Server => vec![rewritten],
        Author::Either => vec![rewritten, Dialect { rewritten: true, ..logged }],
    }
}

/// Who wrote a statement's text. A server prints a CREATE TABLE of its own, in UTF-8 and with backslash escapes, for
/// `CREATE ... SELECT`, for `LIKE` a temporary table and to add a generated key.
enum Author {
    Client,
    Server,
    Either,
}

fn author(statement: &Statement<'_>) -> Author {
    if statement.in_transaction && statement.sql.starts_with(b"CREATE ") {
        return Author::Server;
    }
    let Some((first_column, options)) = printed_parts(statement.sql) else { return Author::Client };
    // SHOW CREATE TABLE always states both, and a rewritten statement only if the client did.
    let may_be_pasted = options.contains(" ENGINE=") && options.contains(" CHARSET=");
    let is_rewritten = match statement.server {
        server if server.is_mariadb() && statement.thread_id.is_some() => true,
        server if server.is_mariadb() && may_copy_system_table(statement) => return Author::Either,
        server if server.is_mariadb() => false,
        server if server.is_mysql_since(50603) && !is_generated_key(first_column) => !statement.lists_databases,
        _ if may_be_pasted => return Author::Either,
        _ => true,
    };
    if is_rewritten { Author::Server } else { Author::Client }
}

/// Whether the text is as a server prints `CREATE TABLE ... LIKE` a table of `information_schema`. Those are in the
/// engines of internal temporary tables.
pub(super) fn may_copy_system_table(statement: &Statement<'_>) -> bool {
    printed_parts(statement.sql).is_some_and(|(first_column, options)| match options {
        " ENGINE=MEMORY" | " ENGINE=Aria" | " ENGINE=Aria PAGE_CHECKSUM=0" => true,
        // Earlier releases print CREATE ... SELECT in the same way, and that does inherit its charset.
        " ENGINE=InnoDB" => statement.server.is_mysql_since(80021) && !is_generated_key(first_column),
        _ => false,
    })
}

fn is_generated_key(column: &str) -> bool {
    column.get(1..10) == Some("my_row_id") && column.ends_with("INVISIBLE */,")
}

/// The first column's line and the table's options, if the text is UTF-8 and laid out as a server prints it.
fn printed_parts(sql: &[u8]) -> Option<(&str, &str)> {
    let rest = sql.strip_prefix(b"CREATE TABLE ").or(sql.strip_prefix(b"CREATE OR REPLACE TABLE "))?;
    let (name, rest) = str::from_utf8(rest).ok()?.split_once(" (\n  ")?;
    let (columns, options) = rest.split_once("\n)")?;
    (name.ends_with(['`', '"']) && columns.starts_with(['`', '"'])).then_some((columns.lines().next()?, options))
}
