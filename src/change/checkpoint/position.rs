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

    /// The number that ends the file's name.
    pub fn file_number(&self) -> Option<u64> {
        log_number(&self.file).map(|(_, number)| number)
    }

    /// Whether it comes after `other`, or `None` if their files are not of one series.
    pub fn is_after(&self, other: &Self) -> Option<bool> {
        let stem = |file| log_number(file).map_or(file, |(stem, _)| stem);
        (stem(&self.file) == stem(&other.file)).then(|| self > other)
    }
}

/// Splits a name such as `binlog.000012` into its stem and its number.
pub fn log_number(file: &str) -> Option<(&str, u64)> {
    let (stem, digits) = file.rsplit_once('.')?;
    Some((stem, digits.parse().ok()?))
}

impl Ord for Position {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.file == other.file {
            return self.offset.cmp(&other.offset);
        }
        (self.file_number(), &self.file).cmp(&(other.file_number(), &other.file))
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
