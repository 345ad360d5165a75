//! Changes as SQL statements that replay or reverse them.

mod cascade;
mod ddl;
mod document;
pub(crate) mod edits;
pub(crate) mod literal;
mod printed;
mod redo;
mod script;
mod statement;
mod string;
mod undo;
mod verdict;

pub use redo::Sql;
pub(super) use string::push_if_plain;
pub use undo::Undo;
