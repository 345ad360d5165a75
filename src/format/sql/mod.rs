//! Changes as SQL.
//!
//! One engine spells values ([`literal`]) and makes statements of them ([`statement`]). Three formats stand on it: a script
//! that replays changes ([`redo`]), one that reverses them ([`undo`]), and rows for a sink that runs them itself ([`target`]).

mod checks;
mod document;
mod edits;
mod generated;
mod literal;
mod printed;
mod problem;
mod redo;
mod script;
mod selection;
mod statement;
#[cfg(feature = "driver")]
mod target;
mod undo;

pub use redo::Sql;
#[cfg(feature = "driver")]
pub use target::{TargetFormat, TargetRows};
pub use undo::Undo;
#[cfg(feature = "driver")]
pub(crate) use {
    literal::{LAX_MODE, STRICT_MODE},
    script::timestamp,
    statement::{engine_without_transactions, orphans_of},
    target::{TargetRow, key_of},
};
