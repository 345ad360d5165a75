//! Changes as SQL statements that replay or reverse them.

mod aftermath;
mod binlog;
mod cascade;
mod checks;
mod ddl;
mod document;
pub(crate) mod edits;
mod generated;
pub(crate) mod literal;
mod orphans;
mod printed;
mod redo;
mod script;
mod selection;
mod statement;
mod undo;
mod verdict;
mod versioned;

pub use redo::Sql;
pub use undo::Undo;
