//! Turns MySQL and MariaDB binlogs into exact row changes.
//!
//! [`Changes`] lends one committed change after another, with typed values that borrow from the log:
//!
//! ```
//! # #[cfg(feature = "files")] {
//! use rowtide::Changes;
//! use rowtide::source::Files;
//!
//! let mut changes = Changes::new(Files::open(["testdata/shop.binlog"])?);
//! while let Some(change) = changes.next()? {
//!     for (column, value) in change.after().into_iter().flat_map(|row| row.iter()) {
//!         println!("{} {}: {value:?}", change.op().code(), column.name);
//!     }
//! }
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Pipeline`] runs a source through a format into a sink, on all cores and in order. Each of the three is a trait
//! that you can implement:
//!
//! ```
//! # #[cfg(feature = "files")] {
//! use rowtide::{Pipeline, format::Json, sink::Writer, source::Files};
//!
//! let mut sink = Writer::new("memory", Vec::new());
//! Pipeline::default().run(&mut Files::open(["testdata/shop.binlog"])?, &mut Json::default(), &mut sink)?;
//! assert!(sink.inner.starts_with(br#"{"op":"#));
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each module uses only those before it in this list: [`value`], [`binlog`], [`schema`], [`change`], [`protocol`],
//! [`source`], [`mod@format`], [`sink`], [`Pipeline`], [`inspect`]. With `default-features = false` you get the first two,
//! the parser alone; the `driver` feature adds the rest. Warnings and notes go to the [`log`](https://docs.rs/log) crate.

pub mod binlog;
#[cfg(feature = "files")]
pub mod change;
#[cfg(feature = "driver")]
pub mod client;
#[cfg(feature = "files")]
mod error;
#[cfg(feature = "files")]
pub mod format;
#[cfg(feature = "files")]
pub mod inspect;
#[cfg(feature = "files")]
mod pipeline;
#[cfg(feature = "driver")]
pub mod protocol;
#[cfg(feature = "files")]
pub mod schema;
#[cfg(feature = "files")]
mod setting;
#[cfg(feature = "files")]
pub mod sink;
#[cfg(feature = "files")]
pub mod source;
pub mod value;

#[cfg(feature = "files")]
pub use {error::Error, pipeline::Pipeline, setting::Setting, source::Changes};
