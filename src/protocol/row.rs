//! Splitting a result's rows into values.

use super::wire::string;
use super::{ColumnDefinition, ProtocolError};

const TEXT_NULL: u8 = 0xfb;
/// A binary row's NULL bitmap starts after a zero byte and two unused bits.
const FIRST_NULL_BIT: usize = 10;
const MALFORMED: ProtocolError = ProtocolError::Malformed("row");

/// Up to `count` values of a row of the text protocol; NULL is `None`.
///
/// A row may end early: MySQL 5.7's `SHOW SLAVE HOSTS` has no last value for a reader with no UUID, or one that is leaving.
pub fn text_values(mut row: &[u8], count: usize) -> Result<Vec<Option<&[u8]>>, ProtocolError> {
    let mut values = Vec::new();
    while values.len() < count && !row.is_empty() {
        let value;
        (row, value) = match row {
            [TEXT_NULL, rest @ ..] => (rest, None),
            _ => string::<()>(row).map(|(rest, value)| (rest, Some(value))).map_err(|_| MALFORMED)?,
        };
        values.push(value);
    }
    if row.is_empty() { Ok(values) } else { Err(MALFORMED) }
}

/// A row of the binary protocol, borrowed from the packet that holds it.
#[derive(Clone, Copy, Debug)]
pub struct BinaryRow<'a> {
    /// The result's columns.
    pub columns: &'a [ColumnDefinition],
    /// The whole packet: a zero byte, the NULL bitmap and the values. A copy of it can be read later, or elsewhere.
    pub bytes: &'a [u8],
}

impl<'a> BinaryRow<'a> {
    /// Each column's bytes, without any length prefix; NULL is `None`.
    ///
    /// Integers, YEAR, FLOAT and DOUBLE are little-endian, in 1, 2, 4 or 8 bytes. A date or timestamp is 0, 4, 7 or 11
    /// bytes of year (2), month, day, hour, minute, second and microsecond (4). A TIME is 0, 8 or 12 bytes of sign, days
    /// (4), hour, minute, second and microsecond (4). Everything else is as in the text protocol.
    #[inline]
    pub fn values(self) -> BinaryValues<'a> {
        let rest = self.bytes.get((FIRST_NULL_BIT + self.columns.len()).div_ceil(8)..);
        BinaryValues { row: self, index: 0, rest }
    }
}

/// The values of a [`BinaryRow`]. It ends at its first error; bytes left over at the last column are one.
#[derive(Clone, Debug)]
pub struct BinaryValues<'a> {
    row: BinaryRow<'a>,
    index: usize,
    /// `None` if the row is too short for its bitmap.
    rest: Option<&'a [u8]>,
}

impl<'a> BinaryValues<'a> {
    #[inline]
    fn take(&mut self, type_code: u8) -> Option<Option<&'a [u8]>> {
        let mut rest = self.rest?;
        let bit = FIRST_NULL_BIT + self.index;
        let value = if self.row.bytes.get(bit / 8)? >> (bit % 8) & 1 == 1 {
            None
        } else if let Some(width) = fixed_width(type_code) {
            Some(rest.split_off(..width)?)
        } else {
            let (after, value) = string::<()>(rest).ok()?;
            rest = after;
            Some(value)
        };
        self.index += 1;
        self.rest = Some(rest);
        (self.index < self.row.columns.len() || rest.is_empty()).then_some(value)
    }
}

impl<'a> Iterator for BinaryValues<'a> {
    type Item = Result<Option<&'a [u8]>, ProtocolError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let value = self.take(self.row.columns.get(self.index)?.type_code);
        if value.is_none() {
            self.index = self.row.columns.len();
        }
        Some(value.ok_or(MALFORMED))
    }
}

#[inline]
fn fixed_width(type_code: u8) -> Option<usize> {
    match type_code {
        1 => Some(1),         // TINYINT
        2 | 13 => Some(2),    // SMALLINT, YEAR
        3 | 4 | 9 => Some(4), // INT, FLOAT, MEDIUMINT
        5 | 8 => Some(8),     // DOUBLE, BIGINT
        _ => None,
    }
}
