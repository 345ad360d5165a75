//! Changes as SQL statements.

mod document;
pub(crate) mod literal;
mod string;
