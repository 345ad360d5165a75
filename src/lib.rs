//! Turns MySQL and MariaDB binlogs into exact row changes.

pub mod binlog;
#[cfg(feature = "driver")]
pub mod protocol;
#[cfg(feature = "driver")]
pub mod schema;
#[cfg(feature = "driver")]
pub mod source;
pub mod value;
