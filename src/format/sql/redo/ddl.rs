//! Replaying TRUNCATE and DDL.

use std::io::Write;

use crate::change::Statement;
use crate::format::sql::literal::identifier;
use crate::format::sql::script::{push_line, push_prepared, push_sealed, timestamp};
use crate::format::sql::selection::{self, Share};
use crate::schema::quote::{push_hex, push_utf8, text_literal};
use crate::schema::{Object, Replayable, TableName, TableOperation, quote_identifier};
use crate::setting::ON_BAD_EVENT;
use crate::value::Charset;

/// The `sql_mode` bit of NO_AUTO_CREATE_USER, which has no bearing on tables and which MySQL 8 refuses.
const NO_AUTO_CREATE_USER: u64 = 1 << 28;
/// MySQL 8's own default for utf8mb4. To set another takes a privilege.
const UTF8MB4_0900_AI_CI: u16 = 255;

/// Appends as much of `statement` as concerns the selection, or gives the reason why it cannot be replayed. It began at
/// `time`. The session must be set up again afterwards.
pub fn push_statement(statement: &Statement, time: u32, out: &mut Vec<u8>) -> Result<(), String> {
    let (Some(sql), Some((logged, filter))) = (&statement.sql, statement.logged.as_deref()) else {
        let name = TableName::new(&statement.database, statement.table.as_deref().unwrap_or_default());
        push_own(&format!("TRUNCATE TABLE {}", name.quoted()), out);
        return Ok(());
    };
    if let Share::Part { statements, doubt } = selection::share(statement)? {
        doubt.inspect(|doubt| log::warn!("{doubt}"));
        statements.iter().for_each(|sql| push_own(sql, out));
        return Ok(());
    }
    if logged.has_password() {
        return Err(format!(
            "the statement holds a password, which is never printed; run it by hand and replay the rest, \
                    or pass over it with {ON_BAD_EVENT} warn"
        ));
    }
    // A binary string in the text means its very bytes, and only a table's DDL can be sent as those.
    let (object, (charset, bytes)) = (logged.object(), logged.bytes());
    let as_bytes = statement.table.is_some() && bytes != sql.as_bytes();
    if !as_bytes && bytes != sql.as_bytes() && (charset.is_utf8() || charset == Charset::BINARY) {
        return Err("the statement holds bytes that are not text; run it by hand and replay the rest".into());
    }
    // These are logged under the database that they name, which may not exist.
    if !statement.default_database.is_empty() && object != Object::Database {
        // The receiver may lack a database that is not selected, and this one has no table to be taken for its own.
        let is_needed = statement.table.is_none()
            || filter.has_database(&statement.default_database)
            || statement.tables.iter().any(|table| table.name.database == statement.default_database)
            || (matches!(statement.operation, TableOperation::Create) && sql.to_uppercase().contains("LIKE"));
        push_use(if is_needed { &statement.default_database } else { "information_schema" }, out);
    }
    let mut settings = settings(statement, logged, time, &object);
    if (as_bytes || sql.is_ascii()) && charset != Charset::UTF8MB4 {
        settings.push(("character_set_client", charset.name().into()));
    }
    let assignments = String::from_iter(settings.iter().map(|(name, value)| format!("{name} = {value}, ")));
    _ = writeln!(out, "SET {assignments}sql_mode = {};", statement.sql_mode & !NO_AUTO_CREATE_USER);

    // MySQL marks the CREATE TABLE of a CREATE ... SELECT so, and then accepts nothing but row events.
    let marked = sql.rsplit_once("\n) START TRANSACTION").filter(|_| sql.starts_with("CREATE TABLE "));
    if let Some((columns, options)) = marked {
        push_text(statement, &format!("{columns}\n){options}"), out);
    } else if let Some(disabled) = logged.with_event_disabled() {
        log::warn!("an event in {} is replayed as disabled, since the log holds what it does", statement.database);
        push_text(statement, &disabled, out);
    } else if as_bytes {
        out.extend_from_slice(b"SET @rowtide_sql = ");
        push_hex(out, bytes);
        push_prepared(out);
        out.extend_from_slice(b";\n");
    } else {
        push_text(statement, sql, out);
    }
    let resets = String::from_iter(settings.iter().map(|(name, _)| format!("{name} = DEFAULT, ")));
    _ = writeln!(out, "SET {resets}sql_mode = DEFAULT;");
    Ok(())
}

/// The settings of the session that ran it, where they can bear on the result.
fn settings(statement: &Statement, logged: &Replayable, time: u32, object: &Object) -> Vec<(&'static str, String)> {
    let session = &logged.session;
    let zone = statement.time_zone.as_deref().map(text_literal);
    let time = timestamp(time.into(), statement.microseconds.into());
    let number = |number: Option<u16>| number.map(|number| number.to_string());
    let is_table = statement.table.is_some();
    // Another release may lack the collation, so it is left out where it cannot matter.
    let is_utf8mb4 = |id: u16| Charset::from_collation_id(id.into()) == Some(Charset::UTF8MB4);
    let needs_connection = |id| *object != Object::Database && !(is_table && is_utf8mb4(id));
    let collations = logged.charset_collations.iter().filter_map(|&id| {
        let charset = Charset::from_collation_id(id.into())?.name();
        let table = "information_schema.COLLATION_CHARACTER_SET_APPLICABILITY";
        Some(format!(", (SELECT CONCAT('{charset}=', FULL_COLLATION_NAME) FROM {table} WHERE ID = {id})"))
    });
    let collations = Some(String::from_iter(collations)).filter(|list| !list.is_empty());
    let all = [
        ("timestamp", Some(time)),
        ("time_zone", zone),
        ("character_set_collations", collations.map(|list| format!("CONCAT_WS(','{list})"))),
        ("collation_connection", number(session.connection_collation.filter(|&id| needs_connection(id)))),
        ("collation_server", number(session.server_collation.filter(|_| *object == Object::Database))),
        ("default_collation_for_utf8mb4", number(session.utf8mb4_collation.filter(|&id| id != UTF8MB4_0900_AI_CI))),
        ("explicit_defaults_for_timestamp", number(session.explicit_defaults_for_timestamp.map(u16::from))),
        ("auto_increment_increment", number(session.auto_increment.filter(|_| is_table).map(|(step, _)| step))),
        ("auto_increment_offset", number(session.auto_increment.filter(|_| is_table).map(|(_, offset)| offset))),
        ("sql_if_exists", session.if_exists.then(|| "1".into())),
        ("check_constraint_checks", session.skips_checks.then(|| "0".into())),
        ("lc_time_names", number(session.time_names)),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// Appends a statement that is not the log's own text.
fn push_own(sql: &str, out: &mut Vec<u8>) {
    push_sealed(sql, out);
    out.extend_from_slice(b";\n");
}

fn push_text(statement: &Statement, sql: &str, out: &mut Vec<u8>) {
    if is_safe_from_clients(sql) {
        push_line(out, sql);
    } else if statement.table.is_some() {
        // As bytes, the text is not converted to the connection's charset.
        out.extend_from_slice(b"SET @rowtide_sql = CAST(");
        push_utf8(out, sql.as_bytes());
        out.extend_from_slice(b" AS BINARY)");
        push_prepared(out);
        out.extend_from_slice(b";\n");
    } else {
        // Triggers, routines and events cannot be prepared.
        let mut delimiter = String::from(";;");
        let mut random = fastrand::Rng::with_seed(sql.len() as u64);
        while sql.contains(&delimiter) {
            delimiter = format!(";;{}", random.u32(..));
        }
        let sql = with_line_ends_kept(sql);
        _ = writeln!(out, "DELIMITER {delimiter}\n{sql}\n{delimiter}\nDELIMITER ;");
    }
}

/// The clients drop one CR from the end of each line.
fn with_line_ends_kept(sql: &str) -> String {
    sql.replace("\r\n", "\r\r\n")
}

fn push_use(database: &str, out: &mut Vec<u8>) {
    if database.chars().all(|c| c.is_alphanumeric() || c == '_') {
        out.extend_from_slice(b"USE ");
        out.extend(identifier(database));
        return out.extend_from_slice(b";\n");
    }
    // The clients read USE by rules of their own, unless it is in a comment, and a backslash as the mode says.
    let name = with_line_ends_kept(&quote_identifier(database));
    _ = writeln!(out, "SET sql_mode = 'NO_BACKSLASH_ESCAPES';\n/*!USE*/ {name};");
}

/// Whether the command-line clients surely pass `sql` on whole and unchanged, given a semicolon after it.
fn is_safe_from_clients(sql: &str) -> bool {
    let is_risky = |c: char| matches!(c, ';' | '\\' | '#') || (c.is_control() && !matches!(c, '\n' | '\t'));
    !sql.contains(is_risky) && !["--", "/*!", "/*M!"].iter().any(|comment| sql.contains(comment))
}
