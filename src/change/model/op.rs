//! The kinds of change.

use crate::binlog::RowsKind;

/// What kind of change something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// A row that a snapshot read
    Read,
    /// An insert
    Create,
    /// An update
    Update,
    /// A delete
    Delete,
    /// A table was emptied
    Truncate,
    /// A schema change
    Ddl,
}

impl Op {
    /// The `op` field's value: `r`, `c`, `u`, `d`, `t` or `ddl`.
    pub fn code(self) -> &'static str {
        ["r", "c", "u", "d", "t", "ddl"][self as usize]
    }
}

impl From<RowsKind> for Op {
    fn from(kind: RowsKind) -> Self {
        match kind {
            RowsKind::Insert => Self::Create,
            RowsKind::Update => Self::Update,
            RowsKind::Delete => Self::Delete,
        }
    }
}

/// A set of operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OpSet(u8);

impl OpSet {
    /// Whether `op` is in the set.
    #[inline]
    pub fn contains(self, op: Op) -> bool {
        self.0 >> op as u8 & 1 == 1
    }

    /// Inserts, updates and deletes.
    pub const ROWS: Self = Self(1 << Op::Create as u8 | 1 << Op::Update as u8 | 1 << Op::Delete as u8);

    pub(crate) fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl FromIterator<Op> for OpSet {
    fn from_iter<I: IntoIterator<Item = Op>>(ops: I) -> Self {
        Self(ops.into_iter().fold(0, |bits, op| bits | 1 << op as u8))
    }
}
