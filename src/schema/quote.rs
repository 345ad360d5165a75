//! Names and strings as SQL.
//!
//! [`quote_text`] spells a string as SHOW CREATE TABLE does. The others give strings that read the same in every
//! `sql_mode` and connection charset. In those, no backslash or control character stands between quotes: the mode decides
//! what a backslash means, and the command-line clients rewrite line ends. Both go in hexadecimal, which also keeps each
//! statement on one line.

use super::TableName;
use crate::value::scan::{Block, Lanes, find};

/// Beyond this many runs of hexadecimal, a string is no easier to read in pieces.
const MOST_RUNS: usize = 32;

/// Quotes a name for use in SQL under any `sql_mode`.
pub fn quote_identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

impl TableName {
    /// The name for use in SQL, with its database if it has one.
    pub fn quoted(&self) -> String {
        let table = quote_identifier(&self.table);
        if self.database.is_empty() { table } else { format!("{}.{table}", quote_identifier(&self.database)) }
    }
}

/// Quotes a string for use in SQL, on one line. The session must not have `NO_BACKSLASH_ESCAPES`.
pub fn quote_text(text: &str) -> String {
    format!("'{}'", escape(text).replace('\'', "''").replace('\x1A', "\\Z"))
}

/// Writes backslashes, line ends and NULs as escapes.
pub(super) fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('\0', "\\0").replace('\n', "\\n").replace('\r', "\\r")
}

/// An expression for `text` that reads the same in every session: what [`push_utf8`] appends.
pub fn text_literal(text: &str) -> String {
    let mut literal = Vec::new();
    push_utf8(&mut literal, text.as_bytes());
    String::from_utf8_lossy(&literal).into()
}

/// ASCII that cannot stand between quotes.
#[inline]
fn is_unquotable(block: Block) -> Lanes {
    block.is_control() | block.is(b'\\') | block.is(0x7F)
}

/// Appends `bytes` in quotes if they are printable ASCII that needs no escape. Returns whether it did.
#[inline(always)]
pub fn push_if_plain(out: &mut Vec<u8>, bytes: &[u8]) -> bool {
    let plain = find(bytes, |block| block.is_control_or_high() | is_unquotable(block) | block.is(b'\'')).is_none();
    if plain {
        out.push(b'\'');
        out.extend_from_slice(bytes);
        out.push(b'\'');
    }
    plain
}

/// Appends an expression for UTF-8 text. Ill-formed text becomes a binary string.
pub fn push_utf8(out: &mut Vec<u8>, bytes: &[u8]) {
    if push_if_plain(out, bytes) {
        return;
    }
    let Ok(text) = simdutf8::basic::from_utf8(bytes) else { return push_hex(out, bytes) };
    if quotable_len(bytes) == bytes.len() {
        return push_quoted(out, bytes);
    }
    let start = out.len();
    if !push_pieces(out, text) {
        out.truncate(start);
        out.extend_from_slice(b"_utf8mb4 ");
        push_hex(out, bytes);
    }
}

/// How much of some UTF-8 comes before a backslash or a control character.
fn quotable_len(text: &[u8]) -> usize {
    // The controls from U+0080, on which terminals act, start with 0xC2.
    let mut len = 0;
    while let Some(plain) = find(&text[len..], |block| is_unquotable(block) | block.is(0xC2)) {
        len += plain;
        let [0xC2, 0xA0..=0xFF, ..] = text[len..] else { return len };
        len += 2;
    }
    text.len()
}

/// Appends quoted and hexadecimal pieces in turn. Returns `false` if there are too many.
fn push_pieces(out: &mut Vec<u8>, mut text: &str) -> bool {
    out.extend_from_slice(b"CONCAT(");
    for _ in 0..MOST_RUNS {
        let (quotable, rest) = text.split_at(quotable_len(text.as_bytes()));
        text = rest.trim_start_matches(|c: char| c == '\\' || c.is_control());
        if !quotable.is_empty() {
            push_quoted(out, quotable.as_bytes());
            out.extend_from_slice(b", ");
        }
        if !rest.is_empty() {
            out.extend_from_slice(b"_utf8mb4 ");
            push_hex(out, &rest.as_bytes()[..rest.len() - text.len()]);
            out.extend_from_slice(b", ");
        }
        if text.is_empty() {
            out.truncate(out.len() - 2);
            out.push(b')');
            return true;
        }
    }
    false
}

/// Appends UTF-8 in single quotes, doubling those inside.
fn push_quoted(out: &mut Vec<u8>, bytes: &[u8]) {
    if !bytes.is_ascii() {
        out.extend_from_slice(b"_utf8mb4");
    }
    out.push(b'\'');
    let mut from = 0;
    for at in memchr::memchr_iter(b'\'', bytes) {
        out.extend_from_slice(&bytes[from..=at]);
        from = at;
    }
    out.extend_from_slice(&bytes[from..]);
    out.push(b'\'');
}

/// Appends a binary string.
pub fn push_hex(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(b"X'");
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    const_hex::encode_to_slice(bytes, &mut out[start..]).expect("there are two digits to a byte");
    out.push(b'\'');
}
