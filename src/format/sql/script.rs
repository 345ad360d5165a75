//! The lines around the statements.

use std::sync::Arc;

use super::literal::SESSION;
use crate::change::Origin;
use crate::format::GtidWriter;
use crate::schema::quote::push_utf8;
use crate::value::Timestamp;
use crate::value::digits::push_unsigned;

/// Tells the command-line clients how to split the script into characters. Servers skip it, as meant for a later
/// version.
const CLIENT_CHARSET: &str = "/*!999999 \\C utf8mb4 */\n";

pub fn push_session(out: &mut Vec<u8>) {
    out.extend_from_slice(CLIENT_CHARSET.as_bytes());
    SESSION.iter().for_each(|statement| push_line(out, statement));
}

pub fn push_line(out: &mut Vec<u8>, statement: &str) {
    out.extend_from_slice(statement.as_bytes());
    out.extend_from_slice(b";\n");
}

pub fn foreign_key_checks(on: bool) -> &'static str {
    if on { "SET foreign_key_checks = 1" } else { "SET foreign_key_checks = 0" }
}

/// Whether the command-line clients may misread a name, or a terminal act on it.
pub fn is_odd(name: &str) -> bool {
    name.contains(|c: char| c == '\\' || c.is_control())
}

/// Turns the statement from `start` on into a string that the server runs, so that no client looks inside it.
#[cold]
pub fn prepare_since(start: usize, out: &mut Vec<u8>) {
    let sql = out.split_off(start);
    out.extend_from_slice(b"SET @rowtide_sql = ");
    push_utf8(out, &sql);
    push_prepared(out);
}

/// Appends a statement, in a form that the clients pass on unchanged.
pub fn push_sealed(sql: &str, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(sql.as_bytes());
    if is_odd(sql) {
        prepare_since(start, out);
    }
}

/// A value for `timestamp`. A server reads it as a double, which can be off by nearly a quarter of a microsecond, and then
/// either cuts or rounds that. With a quarter more, both give the right microsecond.
pub fn timestamp(seconds: u64, microseconds: u64) -> String {
    format!("{seconds}.{microseconds:06}{}", if microseconds > 0 { "25" } else { "" })
}

/// Follows the statement that sets `@rowtide_sql`.
pub fn push_prepared(out: &mut Vec<u8>) {
    out.extend_from_slice(b"; PREPARE rowtide_sql FROM @rowtide_sql; EXECUTE rowtide_sql");
}

/// Text that cannot end a comment, or act on a terminal.
pub fn commented(text: &str) -> String {
    format!("-- {}", text.replace(char::is_control, "?"))
}

/// Writes the comment that says where and when a transaction was logged.
#[derive(Debug, Default)]
pub struct Heading {
    file: Option<Arc<str>>,
    prefix: String,
    gtids: GtidWriter,
}

impl Heading {
    pub fn write(&mut self, origin: &Origin, out: &mut Vec<u8>) {
        if self.file.as_ref() != Some(&origin.position.file) {
            self.prefix = commented(&format!("{}:", origin.position.file));
            self.file = Some(origin.position.file.clone());
        }
        out.extend_from_slice(self.prefix.as_bytes());
        push_unsigned(out, origin.position.offset);
        out.push(b' ');
        Timestamp { seconds: origin.timestamp, ..Timestamp::default() }.write_to(out);
        if let Some(gtid) = &origin.gtid {
            out.push(b' ');
            self.gtids.write_json(Some(gtid), out);
        }
        out.push(b'\n');
    }
}
