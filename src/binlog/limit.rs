//! The most that a log may claim. They bound the memory that a damaged one can take.

/// The most that one compressed event or row may inflate to, which is the most that a plain event can hold.
pub const MAX_INFLATED_LEN: usize = u32::MAX as usize;
/// MySQL allows 4,096 columns and MariaDB a few more.
pub const MAX_COLUMNS: usize = 16_384;
/// Of all ENUM columns together, and of all SET columns. One ENUM may have 65,535.
pub const MAX_LABELS: u64 = 1 << 21;
