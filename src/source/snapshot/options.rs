//! The settings of a snapshot.

use std::num::NonZero;

/// How to read the rows that exist.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SnapshotOptions {
    /// How many SELECTs run at once, each on its own connection. 4 by default.
    pub parallelism: NonZero<usize>,
    /// The most rows in a chunk; it has fewer if they are large. 16,384 by default.
    pub chunk_rows: NonZero<u64>,
    /// Whether to hold off a table's writers for a moment where it would otherwise wait for them to pause, as one with
    /// no key does. Needs LOCK TABLES.
    pub lock_keyless_tables: bool,
}

impl Default for SnapshotOptions {
    fn default() -> Self {
        let (parallelism, chunk_rows) = const { (NonZero::new(4).unwrap(), NonZero::new(16_384).unwrap()) };
        Self { parallelism, chunk_rows, lock_keyless_tables: false }
    }
}
