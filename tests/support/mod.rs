//! What the integration tests share: real servers, a way to run the command, and the values a server expects.

// Each test binary uses only a part.
#![allow(dead_code, unused_imports, unused_macros)]

#[cfg(feature = "cli")]
pub mod case;
#[cfg(feature = "cli")]
mod command;
#[cfg(all(feature = "cli", feature = "kafka"))]
pub mod kafka;
#[cfg(feature = "cli")]
pub mod live;
#[cfg(feature = "cli")]
pub mod oracle;
pub mod proxy;
pub mod random_tables;
mod script;
mod server;
mod shared;

#[cfg(feature = "cli")]
pub use command::{Run, command, rowtide};
pub use server::{Position, Server, Version};
pub use shared::SharedServer;

/// A folder that is deleted on drop.
pub fn temp_dir() -> tempfile::TempDir {
    tempfile::tempdir().expect("a temporary folder")
}

/// Makes a test for each server out of a `fn(Version)`, in a module of the same name.
macro_rules! test_each_version {
    ($check:ident) => {
        $crate::support::test_each_version!($check: mysql_5_7 MySql57, mysql_8_0 MySql80, mysql_8_4 MySql84,
            mysql_9_6 MySql96, mariadb MariaDb, mariadb_11_8 MariaDb118);
    };
    ($check:ident: $($test:ident $version:ident),+) => {
        mod $check {
            $(#[test]
            fn $test() {
                super::$check($crate::support::Version::$version);
            })+
        }
    };
}
pub(crate) use test_each_version;
