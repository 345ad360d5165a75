//! Where changes come from.

pub mod server;
