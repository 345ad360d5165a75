//! Exact SQL for names, values and comparisons.
//!
//! Quoting holds in any session. That each value is stored as it was logged takes [`SESSION`].

use std::io::Write;

use super::document::{is_exact, push_document};
use super::edits::push_edited;
use super::problem::{Failure, Problem, push_double};
use crate::change::{Column, Table};
use crate::schema::quote::{push_hex, push_if_plain, push_utf8};
use crate::value::digits::{push_signed, push_unsigned};
use crate::value::{Charset, Enum, Json, Text, Value};

/// Statements, without semicolons, to run first. They keep zero and invalid dates and a zero in an AUTO_INCREMENT
/// column, and make a value that no longer fits its column an error.
pub const SESSION: [&str; 3] = [
    "SET NAMES utf8mb4",
    "SET time_zone = '+00:00', sql_safe_updates = 0, sql_big_selects = 1, sql_auto_is_null = 0, completion_type = 0",
    STRICT_MODE,
];

/// The mode that [`SESSION`] sets. MySQL parses a table's expressions in the mode of the session that opens it, and
/// keeps the result for other sessions, so this must have no flag that changes how text is read.
pub const STRICT_MODE: &str = "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'";

/// The mode for a statement that stores a value for which [`needs_lax_mode`] holds.
pub const LAX_MODE: &str = "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'";

/// Whether strict mode refuses to store `value`: it is what an ENUM makes of a string that is not a member.
#[inline]
pub fn needs_lax_mode(value: &Value<'_>) -> bool {
    matches!(value, Value::Enum(Enum { number: 0, .. }))
}

/// A database's, table's or column's name in backticks.
pub fn identifier(name: &str) -> Vec<u8> {
    crate::schema::quote_identifier(name).into_bytes()
}

/// What writing a column's values takes. Make it once for each table.
#[derive(Clone, Debug)]
pub struct SqlColumn {
    /// The quoted name.
    pub name: Vec<u8>,
    /// Whether an index may serve a comparison.
    indexed: bool,
    /// Whether the server surely finds an ENUM's or SET's members by their text. If not, they go by number.
    pub by_label: bool,
}

impl SqlColumn {
    pub fn new(table: &Table, column: &Column) -> Self {
        let in_key = table.key.iter().any(|&part| table.columns[part].name == column.name);
        let in_other_index = || {
            table.definition.as_ref().is_none_or(|definition| {
                let mut leading = definition.keys.iter().filter_map(|key| key.parts.first()?.column());
                leading.any(|name| name == column.name)
            })
        };
        Self {
            name: identifier(&column.name),
            indexed: in_key || (table.key.is_empty() && in_other_index()),
            by_label: column.hint.labels.as_deref().is_some_and(are_distinct_words),
        }
    }
}

/// Whether labels are ASCII and differ in every collation. A `?` may stand for a character that was lost.
fn are_distinct_words(labels: &[String]) -> bool {
    let mut seen = foldhash::HashSet::default();
    labels.iter().all(|label| {
        let letters = label.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase();
        label.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"?\\".contains(&byte))
            && !letters.is_empty()
            && seen.insert(letters)
    })
}

/// Charsets in which every code that has a Unicode equivalent comes back from it.
const REVERSIBLE: [&str; 8] = ["latin1", "latin2", "cp1250", "cp1251", "koi8r", "gb2312", "gbk", "euckr"];

/// Writes values. It allocates only to grow its buffers.
#[derive(Clone, Debug, Default)]
pub struct Literals {
    bytes: Vec<u8>,
    text: String,
    /// Whether the server keeps only a document's text, as MariaDB does. It is then given what the source prints.
    pub json_is_text: bool,
    /// Set when a document holds a value that no expression gives, so that a likeness was written.
    pub approximated: bool,
}

impl Literals {
    /// Appends conditions, joined with AND, that hold only if each field has its value in `row`.
    #[inline]
    pub fn conditions<'f, 'v>(
        &mut self,
        fields: impl Iterator<Item = (usize, &'f SqlColumn)>,
        row: impl Fn(usize) -> &'v Value<'v>,
        out: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        for (place, (index, column)) in fields.enumerate() {
            out.extend_from_slice(if place > 0 { b" AND " } else { b"" });
            self.comparison(column, row(index), out).map_err(|problem| (index, problem))?;
        }
        Ok(())
    }

    /// Appends an expression that stores exactly `value` in `column`.
    #[inline(always)]
    pub fn value(&mut self, column: &SqlColumn, value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), Problem> {
        match value {
            Value::Null => out.extend_from_slice(b"NULL"),
            &Value::Int(number) => push_signed(out, number),
            &Value::UInt(number) => push_unsigned(out, number),
            Value::Decimal(number) => number.write_to(out),
            Value::Date(date) => quoted(out, |out| date.write_to(out)),
            Value::Time(time) => quoted(out, |out| time.write_to(out)),
            Value::DateTime(time) => quoted(out, |out| time.write_to(out)),
            Value::Timestamp(time) => quoted(out, |out| time.to_utc().write_to(out)),
            Value::Text(text) if text.charset.is_ascii_superset() && push_if_plain(out, text.bytes) => {}
            _ => return self.other_value(column, value, out),
        }
        Ok(())
    }

    #[inline(never)]
    fn other_value(&mut self, column: &SqlColumn, value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), Problem> {
        match *value {
            Value::Absent => return Err(Problem::Absent),
            Value::EitherInt { .. } => return Err(Problem::UnknownSign),
            // MariaDB keeps the sign of a zero only if it comes of underflow.
            Value::Float(number @ 0.0) if number.is_sign_negative() => out.extend_from_slice(b"-1e-300"),
            // The server reads a double and rounds again. At the extremes, that misses or overflows the float.
            Value::Float(number) if (1e-20..1e30).contains(&number.abs()) => push_double(out, number)?,
            Value::Float(number) => push_double(out, f64::from(number))?,
            Value::Double(number) => push_double(out, number)?,
            Value::Text(text) => self.text(text, out),
            Value::Binary(binary) => push_hex(out, binary.with_scratch(&mut self.bytes)),
            Value::RawString(bytes) => {
                out.extend_from_slice(b"_binary ");
                if !push_if_plain(out, bytes) {
                    push_hex(out, bytes);
                }
            }
            Value::Enum(Enum { number: 1.., label: Some(label) }) if column.by_label => {
                push_utf8(out, label.as_bytes());
            }
            Value::Enum(member) => push_unsigned(out, member.number.into()),
            Value::Set(set) if column.by_label => {
                self.bytes.clear();
                set.write_to(&mut self.bytes);
                push_utf8(out, &self.bytes);
            }
            Value::Set(set) => push_unsigned(out, set.bits()),
            Value::Json(document) if let Some(edits) = document.edits() => {
                push_edited(out, &column.name, edits, self.json_is_text)?
            }
            Value::Json(document) if self.json_is_text => self.printed(document, out)?,
            Value::Json(document) => {
                self.bytes.clear();
                match document.write_for_parsing(&mut self.bytes)? {
                    None => super::printed::push_printed(out, &self.bytes),
                    Some(root) => {
                        push_document(out, root, &mut self.bytes)?;
                        self.approximated |= !is_exact(root)?;
                    }
                }
            }
            // The stored form, which no function gets to read with its axes swapped.
            Value::Geometry(shape) => {
                self.bytes.clear();
                if !shape.wkb.is_empty() {
                    self.bytes.extend_from_slice(&shape.srid.to_le_bytes());
                    self.bytes.extend_from_slice(shape.wkb);
                }
                push_hex(out, &self.bytes);
            }
            Value::Vector(vector) => push_hex(out, vector.as_bytes()),
            Value::Uuid(uuid) => quoted(out, |out| uuid.write_to(out)),
            Value::Inet4(address) => quoted(out, |out| _ = write!(out, "{address}")),
            Value::Inet6(address) => quoted(out, |out| address.write_to(out)),
            _ => unreachable!("`value` writes the other kinds"),
        }
        Ok(())
    }

    fn printed(&mut self, document: Json<'_>, out: &mut Vec<u8>) -> Result<(), Problem> {
        self.bytes.clear();
        document.write_to(&mut self.bytes)?;
        push_utf8(out, &self.bytes);
        Ok(())
    }

    fn text(&mut self, Text { bytes, charset }: Text<'_>, out: &mut Vec<u8>) {
        if charset.is_utf8() {
            return push_utf8(out, bytes);
        }
        if REVERSIBLE.contains(&charset.name()) || (charset == Charset::ASCII && bytes.is_ascii()) {
            self.text.clear();
            charset.decode_into(bytes, &mut self.text);
            let marks = |bytes| memchr::memchr_iter(b'?', bytes).count();
            if marks(self.text.as_bytes()) == marks(bytes) {
                return push_utf8(out, self.text.as_bytes());
            }
        }
        // An `ascii` column takes any byte, but an `ascii` literal does not.
        if charset != Charset::ASCII {
            out.push(b'_');
            out.extend_from_slice(charset.name().as_bytes());
            out.push(b' ');
        }
        push_hex(out, bytes);
    }

    /// Appends a condition, fit to be joined with AND, that holds only if `column` has exactly `value`.
    ///
    /// Strings are compared by their bytes. Where that would keep an index from being used, they are compared by
    /// collation as well.
    #[inline]
    pub fn comparison(&mut self, column: &SqlColumn, value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), Problem> {
        let by_bytes = match value {
            Value::Text(_) | Value::RawString(_) | Value::Json(_) | Value::Geometry(_) | Value::Vector(_) => true,
            // Beyond 53 bits, a SET is not compared exactly with a number.
            Value::Set(set) if !column.by_label && set.bits() >> 53 != 0 => {
                push_cast(out, column, b" AS UNSIGNED) = ");
                return self.other_value(column, value, out);
            }
            Value::Float(zero @ 0.0) => return compare_zero(out, column, zero.is_sign_negative()),
            Value::Double(zero @ 0.0) => return compare_zero(out, column, zero.is_sign_negative()),
            _ => false,
        };
        if !by_bytes || (column.indexed && matches!(value, Value::Text(_) | Value::RawString(_))) {
            out.extend_from_slice(&column.name);
            if let Value::Null = value {
                out.extend_from_slice(b" IS NULL");
                return Ok(());
            }
            out.extend_from_slice(b" = ");
            match *value {
                // The server widens the column to compare it.
                Value::Float(number) => push_double(out, f64::from(number))?,
                _ => self.value(column, value, out)?,
            }
            if !by_bytes {
                return Ok(());
            }
            out.extend_from_slice(b" AND ");
        }
        self.compare_bytes(column, value, out)
    }

    fn compare_bytes(&mut self, column: &SqlColumn, value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), Problem> {
        push_cast(out, column, b" AS BINARY) = ");
        match *value {
            Value::Text(Text { bytes, charset }) if charset.is_utf8() || bytes.is_ascii() => push_utf8(out, bytes),
            Value::Text(text) => push_hex(out, text.bytes),
            Value::Json(document) => self.printed(document, out)?,
            _ => self.other_value(column, value, out)?,
        }
        Ok(())
    }
}

/// The two floating-point zeros are equal, but lie at opposite angles. Given `= 0`, the optimizer would take the angle
/// of that constant.
fn compare_zero(out: &mut Vec<u8>, column: &SqlColumn, is_negative: bool) -> Result<(), Problem> {
    out.extend_from_slice(&column.name);
    out.extend_from_slice(b" BETWEEN 0 AND 0 AND ATAN2(");
    out.extend_from_slice(&column.name);
    out.extend_from_slice(if is_negative { b", -1) < 0" } else { b", -1) > 0" });
    Ok(())
}

fn push_cast(out: &mut Vec<u8>, column: &SqlColumn, rest: &[u8]) {
    out.extend_from_slice(b"CAST(");
    out.extend_from_slice(&column.name);
    out.extend_from_slice(rest);
}

#[inline(always)]
fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'\'');
    write(out);
    out.push(b'\'');
}
