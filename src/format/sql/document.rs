//! JSON documents that their text would not bring back, built from typed values instead.

use super::problem::{Problem, push_double};
use crate::schema::quote::{push_hex, push_utf8};
use crate::value::digits::{push_signed, push_unsigned};
use crate::value::json::binary::{Content, Node};
use crate::value::json::print::{self, DATE, DATETIME, DECIMAL, TIME, TIMESTAMP};

/// The one type of binary string that a literal can have.
const VARBINARY: u8 = 15;

/// Appends an expression for a document that has been printed once, which checked its size and depth.
pub fn push_document(out: &mut Vec<u8>, root: Node<'_>, scratch: &mut Vec<u8>) -> Result<(), Problem> {
    if let Content::Container(_) = root.read()? {
        return push_node(out, root, scratch);
    }
    // A cast would parse a string as a document.
    out.extend_from_slice(b"JSON_EXTRACT(JSON_ARRAY(");
    push_node(out, root, scratch)?;
    out.extend_from_slice(b"), '$[0]')");
    Ok(())
}

/// Whether [`push_document`] gives every value its own type.
pub fn is_exact(node: Node<'_>) -> Result<bool, Problem> {
    Ok(match node.read()? {
        Content::Container(container) => (0..container.len)
            .try_fold(true, |so_far, at| Ok::<_, Problem>(so_far && is_exact(container.value(at)?)?))?,
        Content::Opaque(code, _) => [VARBINARY, DECIMAL, DATE, TIME, DATETIME].contains(&code),
        _ => true,
    })
}

fn push_node(out: &mut Vec<u8>, node: Node<'_>, scratch: &mut Vec<u8>) -> Result<(), Problem> {
    match node.read()? {
        Content::Container(container) => {
            out.extend_from_slice(if container.is_object { b"JSON_OBJECT(" } else { b"JSON_ARRAY(" });
            for index in 0..container.len {
                if index > 0 {
                    out.extend_from_slice(b", ");
                }
                if container.is_object {
                    push_utf8(out, container.key(index)?);
                    out.extend_from_slice(b", ");
                }
                push_node(out, container.value(index)?, scratch)?;
            }
            out.push(b')');
        }
        Content::Null => out.extend_from_slice(b"NULL"),
        Content::Bool(value) => out.extend_from_slice(if value { b"TRUE" } else { b"FALSE" }),
        Content::Int(number) if number < 0 => push_signed(out, number),
        // MySQL 8 takes a bare positive number for unsigned.
        Content::Int(number) => push_cast(out, b"SIGNED", |out| push_signed(out, number)),
        Content::UInt(number) => push_cast(out, b"UNSIGNED", |out| push_unsigned(out, number)),
        Content::Double(number) => push_double(out, number)?,
        Content::String(text) => push_utf8(out, text),
        Content::Opaque(VARBINARY, bytes) => {
            out.extend_from_slice(b"_binary ");
            push_hex(out, bytes);
        }
        Content::Opaque(code, data) => {
            scratch.clear();
            print::push_opaque(scratch, code, data)?;
            push_opaque(out, code, scratch);
        }
    }
    Ok(())
}

/// No expression yields a TIMESTAMP, BIT or BLOB, so those become a DATETIME or a string that prints the same.
fn push_opaque(out: &mut Vec<u8>, code: u8, printed: &[u8]) {
    let text = String::from_utf8_lossy(printed);
    let unquoted = |out: &mut Vec<u8>| push_utf8(out, text.trim_matches('"').replace("\\n", "\n").as_bytes());
    match code {
        DECIMAL if printed.contains(&b'.') => out.extend_from_slice(printed),
        DECIMAL => push_cast(out, b"DECIMAL(65)", |out| out.extend_from_slice(printed)),
        DATE => push_cast(out, b"DATE", unquoted),
        TIME => push_cast(out, b"TIME(6)", unquoted),
        DATETIME | TIMESTAMP => push_cast(out, b"DATETIME(6)", unquoted),
        _ => unquoted(out),
    }
}

fn push_cast(out: &mut Vec<u8>, to: &[u8], value: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(b"CAST(");
    value(out);
    out.extend_from_slice(b" AS ");
    out.extend_from_slice(to);
    out.push(b')');
}
