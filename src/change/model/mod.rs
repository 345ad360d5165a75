//! What consumers see: batches of entries, the changes in those, and the tables that they belong to.

pub mod batch;
pub mod cursor;
pub mod entry;
pub mod op;
pub mod referrer;
pub mod schema_id;
pub mod statement;
pub mod table;
