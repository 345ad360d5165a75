//! What to deliver, and what to do about what cannot be.

use super::{Error, Filter, GtidList, Op, Position};

/// How a [`Decoder`](super::Decoder) behaves. The default delivers every user table and stops at any doubt.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The tables and columns to deliver.
    pub filter: Filter,
    /// The transactions to deliver. DDL outside it is still followed.
    pub range: Range,
    /// The operations to leave out.
    pub skip_ops: OpSet,
    /// For a data change logged as a statement, or an event that cannot be decoded. Going on loses that event.
    pub on_bad_event: OnError,
    /// For a table map that contradicts the known schema. `Warn` delivers its rows as if the schema were unknown, and
    /// `Skip` leaves them out.
    pub on_schema_mismatch: OnError,
    /// Goes on after DDL that cannot be read, with its table's schema unknown.
    pub skip_unparseable_ddl: bool,
}

/// What to do about a problem.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum OnError {
    /// Stop
    #[default]
    Fail,
    /// Report it and go on
    Warn,
    /// Go on silently
    Skip,
}

impl OnError {
    /// Returns, logs or drops `error`.
    pub fn handle(self, error: Error) -> Result<(), Error> {
        match self {
            Self::Fail => return Err(error),
            Self::Warn => log::warn!("{}: {}", error.position(), error.cause()),
            Self::Skip => {}
        }
        Ok(())
    }
}

/// A set of operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OpSet(u8);

impl OpSet {
    /// Whether `op` is in the set.
    #[inline(always)]
    pub fn contains(self, op: Op) -> bool {
        self.0 >> op as u8 & 1 == 1
    }

    /// Inserts, updates and deletes.
    pub const ROWS: Self = Self(1 << Op::Create as u8 | 1 << Op::Update as u8 | 1 << Op::Delete as u8);

    pub(super) fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl FromIterator<Op> for OpSet {
    fn from_iter<I: IntoIterator<Item = Op>>(ops: I) -> Self {
        Self(ops.into_iter().fold(0, |bits, op| bits | 1 << op as u8))
    }
}

/// Bounds on whole transactions. One belongs where it ends, so ranges that meet share no transaction and miss none.
#[derive(Clone, Debug, Default)]
pub struct Range {
    /// Leave out transactions that end at or before this.
    pub start_position: Option<Position>,
    /// Stop before the first transaction that ends after this.
    pub stop_position: Option<Position>,
    /// Start with the first transaction that commits at or after this, in seconds since 1970.
    pub start_time: Option<i64>,
    /// Stop before the first transaction that commits at or after this.
    pub stop_time: Option<i64>,
    /// Deliver only these transactions.
    pub include_gtids: Option<GtidList>,
    /// Leave out these transactions.
    pub exclude_gtids: Option<GtidList>,
}
