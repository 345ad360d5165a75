//! Binlog events.

mod column;
mod gtid;
mod version;

pub use column::{Column, ColumnHint, ColumnType, Spelling};
pub use gtid::*;
pub use version::{Flavor, ServerVersion};
