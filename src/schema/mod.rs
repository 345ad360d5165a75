//! Tables as they stood at a log position.
//!
//! A [`Catalog`] starts empty or from a dump, and follows the log's statements. [`Table::layout`] checks a definition
//! against a table map and supplies what the log leaves out.
//!
//! ```
//! use rowtide::binlog::ServerVersion;
//! use rowtide::schema::{Catalog, Statement};
//!
//! let mut catalog = Catalog::load("USE shop; CREATE TABLE orders (id INT PRIMARY KEY)".as_bytes())?;
//! let server = ServerVersion::parse("8.4.2");
//! catalog.apply(&Statement::new(b"ALTER TABLE orders ADD total DECIMAL(9,2) FIRST", "shop", server));
//! assert_eq!(catalog.table("shop", "orders").unwrap().columns[0].name, "total");
//! # Ok::<(), rowtide::schema::LoadError>(())
//! ```

mod alter;
mod alter_algorithm;
mod apply;
mod catalog;
mod column;
mod command;
mod keys;
mod layout;
mod limits;
mod load;
mod logical;
mod map;
mod name;
mod operation;
mod print;
pub(crate) mod quote;
mod references;
mod replayable;
mod resolve;
mod script;
mod sql;
mod statement;
mod table;
mod triggers;

pub use catalog::Catalog;
pub use column::{BlobSize, Column, DataType, DefaultValue, Encoding, Generated};
pub(crate) use command::Object;
pub use layout::{Layout, Mismatch};
pub use load::{Dump, DumpCoordinates, LoadError};
pub use logical::LogicalType;
pub(crate) use logical::logged_type;
pub(crate) use map::differences;
pub use name::TableName;
pub(crate) use name::{fold, same_name};
pub(crate) use operation::TableOperation;
pub use quote::{quote_identifier, quote_text};
pub(crate) use references::Reference;
pub(crate) use replayable::Replayable;
pub(crate) use sql::{column_mentions, control};
pub use statement::{Effect, Statement, Target};
pub use table::{ForeignKey, Key, KeyKind, KeyPart, Period, ReferenceAction, Table};

/// The SQL lexer, with which the command reads Flink scripts. It is no part of the library's stable interface.
#[doc(hidden)]
pub mod lexer {
    pub use super::sql::{Dialect, Kind, Token, tokens};
}
