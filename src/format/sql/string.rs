//! Strings that read the same in every `sql_mode` and connection charset.
//!
//! No backslash or control character ever stands between quotes: the mode decides what a backslash means, and the
//! command-line clients rewrite line ends. Both go in hexadecimal, which also keeps each statement on one line.

/// Beyond this many runs of hexadecimal, a string is no easier to read in pieces.
const MOST_RUNS: usize = 32;

const QUOTE: u8 = 1;
const UNQUOTABLE: u8 = 2;
const NOT_ASCII: u8 = 4;

#[inline(always)]
const fn class_of(byte: u8) -> u8 {
    ((byte == b'\'') as u8 * QUOTE)
        | (((byte < b' ') | (byte == b'\\') | (byte == 0x7F)) as u8 * UNQUOTABLE)
        | ((byte >= 0x80) as u8 * NOT_ASCII)
}

/// The union of the bytes' classes.
#[inline(always)]
fn classes(bytes: &[u8]) -> u8 {
    static CLASSES: [u8; 256] = {
        let (mut classes, mut byte) = ([0; 256], 0);
        while byte < classes.len() {
            classes[byte] = class_of(byte as u8);
            byte += 1;
        }
        classes
    };
    let Some(last) = bytes.last_chunk::<16>() else {
        return bytes.iter().fold(0, |all, &byte| all | CLASSES[usize::from(byte)]);
    };
    let mut lanes = last.map(class_of);
    for block in bytes.as_chunks::<16>().0 {
        lanes.iter_mut().zip(block).for_each(|(lane, &byte)| *lane |= class_of(byte));
    }
    lanes.into_iter().fold(0, |all, lane| all | lane)
}

/// Appends `bytes` in quotes if they are printable ASCII that needs no escape. Returns whether it did.
#[inline(always)]
pub fn push_if_plain(out: &mut Vec<u8>, bytes: &[u8]) -> bool {
    let plain = classes(bytes) == 0;
    if plain {
        out.push(b'\'');
        out.extend_from_slice(bytes);
        out.push(b'\'');
    }
    plain
}

/// Appends an expression for UTF-8 text. Ill-formed text becomes a binary string.
pub fn push_utf8(out: &mut Vec<u8>, bytes: &[u8]) {
    let found = classes(bytes);
    if found & !QUOTE == 0 {
        return push_quoted(out, bytes);
    }
    let Ok(text) = simdutf8::basic::from_utf8(bytes) else { return push_hex(out, bytes) };
    // The controls from U+0080, on which terminals act, start with this byte.
    if found & UNQUOTABLE == 0 && memchr::memchr_iter(0xC2, bytes).all(|at| bytes[at + 1] >= 0xA0) {
        out.extend_from_slice(b"_utf8mb4");
        return push_quoted(out, bytes);
    }
    let start = out.len();
    if !push_pieces(out, text) {
        out.truncate(start);
        out.extend_from_slice(b"_utf8mb4 ");
        push_hex(out, bytes);
    }
}

/// Appends quoted and hexadecimal pieces in turn. Returns `false` if there are too many.
fn push_pieces(out: &mut Vec<u8>, mut text: &str) -> bool {
    let is_unquotable = |c: char| c == '\\' || c.is_control();
    out.extend_from_slice(b"CONCAT(");
    for _ in 0..MOST_RUNS {
        let (quotable, rest) = text.split_at(text.find(is_unquotable).unwrap_or(text.len()));
        text = rest.trim_start_matches(is_unquotable);
        if !quotable.is_empty() {
            push_utf8(out, quotable.as_bytes());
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

/// Appends `bytes` in single quotes, doubling those inside.
fn push_quoted(out: &mut Vec<u8>, bytes: &[u8]) {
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
    out.resize(start + 2 * bytes.len() + 1, b'\'');
    _ = const_hex::encode_to_slice(bytes, &mut out[start..start + 2 * bytes.len()]);
}
