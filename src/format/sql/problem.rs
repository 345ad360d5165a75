//! Values that SQL cannot spell.

use crate::setting::SCHEMA;
use crate::value;

/// A value that cannot be written, with its column's index.
pub type Failure = (usize, Problem);

/// Why a value cannot be written.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Malformed(#[from] value::Error),
    #[error("SQL has no literal for NaN or infinity")]
    NotFinite,
    #[error("nothing says whether the column is UNSIGNED; give its definition with `{SCHEMA}`")]
    UnknownSign,
    #[error("the log leaves the value out; set binlog_row_image=FULL on the server")]
    Absent,
}

/// Appends the shortest digits, with the exponent that tells a DOUBLE from a DECIMAL.
pub fn push_double<F: zmij::Float + Into<f64>>(out: &mut Vec<u8>, number: F) -> Result<(), Problem> {
    if !number.into().is_finite() {
        return Err(Problem::NotFinite);
    }
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format_finite(number).as_bytes();
    out.extend_from_slice(text);
    if !text.iter().rev().take(5).any(|&byte| byte == b'e') {
        out.extend_from_slice(b"e0");
    }
    Ok(())
}
