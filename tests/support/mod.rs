//! What the integration tests share: real servers, a way to run the command, and the values a server expects.

// Each test binary uses only a part.
#![allow(dead_code, unused_imports)]

#[cfg(feature = "cli")]
mod command;
mod server;

#[cfg(feature = "cli")]
pub use command::{Run, command, rowtide};
pub use server::{Position, Server, Version};

/// A folder that is deleted on drop.
pub fn temp_dir() -> tempfile::TempDir {
    tempfile::tempdir().expect("a temporary folder")
}
