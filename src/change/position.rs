//! Places in the log.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

/// A byte of a log file. Positions order by the file's number, so `.1000000` follows `.999999`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Position {
    /// The file's base name.
    pub file: Arc<str>,
    /// Bytes from the file's start.
    pub offset: u64,
}

impl Position {
    /// The place `offset` bytes into `file`.
    pub fn new(file: impl Into<Arc<str>>, offset: u64) -> Self {
        Self { file: file.into(), offset }
    }
}

/// Splits a name such as `binlog.000012` into its stem and its number.
pub fn log_number(file: &str) -> Option<(&str, u64)> {
    let (stem, digits) = file.rsplit_once('.')?;
    Some((stem, digits.parse().ok()?))
}

impl Ord for Position {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |position: &Self| (log_number(&position.file).map(|(_, number)| number), position.offset);
        let ((number, offset), (other_number, other_offset)) = (key(self), key(other));
        (number, &self.file, offset).cmp(&(other_number, &other.file, other_offset))
    }
}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.offset)
    }
}
