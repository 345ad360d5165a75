//! JSON documents known only as the server printed them, as a snapshot's are.
//!
//! The server's parser can round a long or tiny double the wrong way, and it drops a DECIMAL's last zeros.

use crate::schema::quote::push_utf8;

/// Appends the text or, if parsing it might change a number, an expression that builds the document.
pub fn push_printed(out: &mut Vec<u8>, text: &[u8]) {
    if tokens(text).all(parses_back) {
        return push_utf8(out, text);
    }
    out.extend_from_slice(b"JSON_EXTRACT(JSON_ARRAY(");
    for token in tokens(text) {
        match token[0] {
            b'{' => out.extend_from_slice(b"JSON_OBJECT("),
            b'[' => out.extend_from_slice(b"JSON_ARRAY("),
            b'}' | b']' => out.push(b')'),
            b':' => out.push(b','),
            b'"' if token.contains(&b'\\') => {
                out.extend_from_slice(b"JSON_UNQUOTE(");
                push_utf8(out, token);
                out.push(b')');
            }
            b'"' => push_utf8(out, token.get(1..token.len() - 1).unwrap_or_default()),
            _ if token.iter().all(|byte| byte.is_ascii_alphanumeric() || b" ,.+-".contains(byte)) => {
                out.extend_from_slice(token);
                if is_plain_double(token) {
                    out.extend_from_slice(b"e0");
                }
            }
            _ => push_utf8(out, token),
        }
    }
    out.extend_from_slice(b"), '$[0]')");
}

/// Strings with their quotes, numbers and words, and each other byte alone.
fn tokens(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let mut length =
            text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b".+-".contains(byte)).count().max(1);
        if text.first()? == &b'"' {
            while let Some(&byte) = text.get(length) {
                length += 1 + usize::from(byte == b'\\');
                if byte == b'"' {
                    break;
                }
            }
        }
        text.split_off(..length.min(text.len()))
    })
}

fn parses_back(token: &[u8]) -> bool {
    match token {
        b"-0" => false,
        [b'-' | b'0'..=b'9', ..] if token.contains(&b'.') || token.contains(&b'e') => {
            token.len() <= 16 && is_plain_double(token)
        }
        [b'-' | b'0'..=b'9', ..] => token.len() <= 20,
        _ => true,
    }
}

/// Whether it is a double without an exponent. Digits that no double prints as are a DECIMAL's.
fn is_plain_double(token: &[u8]) -> bool {
    let text = str::from_utf8(token).unwrap_or_default();
    let is_shortest = |number: f64| number.to_string() == text.strip_suffix(".0").unwrap_or(text);
    text == "-0" || (text.contains('.') && text.parse().is_ok_and(is_shortest))
}
