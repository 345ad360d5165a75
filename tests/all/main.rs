//! The integration tests. They are one binary, so that they link once, run side by side and share servers.
//!
//! `cargo test --test all snapshot::` runs one module. See docs/testing.md.

#[path = "../support/mod.rs"]
mod support;

mod cases;
mod charsets;
mod check;
mod codecs;
mod config;
mod connection;
mod connection_offline;
mod continuity;
mod damage;
mod debezium;
mod decode;
mod faults;
mod filters;
mod find;
mod findings;
mod fixtures;
mod flink;
mod inspect;
mod kafka;
mod limits;
mod outputs;
mod pipeline;
mod redo_undo;
mod row_images;
mod schema;
mod schema_id;
mod snapshot;
mod stored_state;
mod stream;
mod target;
