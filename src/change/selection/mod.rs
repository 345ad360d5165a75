//! Choosing what to deliver: tables and columns by name, and transactions by time, position or GTID.

pub mod filter;
pub mod gtid_list;
pub mod range;
pub mod renames;
pub mod unmatched;
