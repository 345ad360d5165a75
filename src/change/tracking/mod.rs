//! Following the schema: what DDL does to the catalog, and what each table map means in the light of it.

pub mod history;
pub mod logged_write;
pub mod maps;
mod renaming;
pub mod tracker;
