//! Turns MySQL and MariaDB binlogs into exact row changes.
//!
//! | To | Use |
//! |---|---|
//! | Look at each change as fast as can be, with values that borrow from the log | [`Changes`] |
//! | Follow a server across restarts, from threads or async tasks | [`Reader`] |
//! | Write changes somewhere on all cores, exactly once | [`Pipeline`], with a [`format::Format`] and a [`sink::Sink`] |
//! | Parse events yourself | [`binlog`] |
//!
//! The first three take any [`source::Source`]: [`source::Files`], or a [`source::Stream`] from a live server, which
//! begins with a snapshot and reconnects by itself. All give only committed changes, in commit order.
//!
//! # Changes and values
//!
//! [`Changes`] lends one change after another. A [`value::Value`] prints with `Display` and converts with `TryFrom`,
//! exactly or not at all. A whole row [deserialises](change::Row::deserialize) into a struct of yours.
//!
//! ```
//! # #[cfg(feature = "files")] {
//! use rowtide::Changes;
//! use rowtide::source::Files;
//!
//! let mut changes = Changes::new(Files::open(["testdata/shop.binlog"])?);
//! while let Some(change) = changes.next()? {
//!     if let Some(row) = change.after().filter(|row| row.table.name == "orders") {
//!         let id: u64 = row.try_get("id")?;
//!         for (column, value) in row.iter() {
//!             println!("{} order {id}: {} is {value}", change.op().code(), column.name);
//!         }
//!     }
//! }
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To keep changes, or to use them as an `Iterator`, take [owned](reader::OwnedChange) ones:
//!
//! ```
//! # #[cfg(feature = "files")] {
//! use rowtide::{Changes, change::Op, source::Files};
//!
//! let changes: Vec<_> = Changes::new(Files::open(["testdata/shop.binlog"])?).into_iter().collect::<Result<_, _>>()?;
//! let deleted = changes.iter().find(|change| change.op == Op::Delete).and_then(|change| change.before.as_ref());
//! assert_eq!(deleted.unwrap().try_get::<String>("total")?, "120.00");
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Resuming
//!
//! A [`Reader`] hands out batches of whole transactions. Acknowledge each when you have dealt with it, in any order and
//! from any thread. A restart goes on from the first that you did not.
//!
//! ```no_run
//! # #[cfg(feature = "driver")] {
//! use std::time::Duration;
//!
//! use rowtide::{Reader, source::StreamOptions};
//!
//! let mut reader = Reader::resume("shop.state", StreamOptions::new("mysql://cdc:secret@127.0.0.1".parse()?))?;
//! while let Some(batch) = reader.next_timeout(Duration::from_secs(1))? {
//!     for change in &batch {
//!         println!("{:?}", change?.after);
//!     }
//!     batch.ack();
//! }
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Pipelines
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
//! # Errors
//!
//! A message names the place, the cause and the remedy, and `kind()` gives an [`ErrorKind`], which says whether to try
//! again. Warnings and notes go to the [`log`](https://docs.rs/log) crate.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | None | The parser: [`value`] and [`binlog`] |
//! | `files` | Committed changes from files: [`schema`], [`change`], [`source`], [`mod@format`], [`sink`], [`reader`], [`inspect`] |
//! | `driver` | Live servers, with TLS: [`protocol`], [`client`], streams, and the sinks that resume. It needs Unix |
//! | `cli` (default) | The command. A library user can turn it off with `default-features = false` |
//! | `kafka` | The Kafka sink |
//! | `serde`, `jiff`, `chrono`, `rust_decimal`, `uuid` | Conversions of values. `files` has the first two |

// The lower modules have helpers for the higher ones, which a build without `driver` leaves out.
#![cfg_attr(not(feature = "driver"), allow(dead_code, unused_imports))]

pub mod binlog;
#[cfg(feature = "files")]
pub mod change;
#[cfg(feature = "driver")]
pub mod client;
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
pub mod reader;
#[cfg(feature = "files")]
pub mod schema;
#[cfg(feature = "files")]
mod setting;
#[cfg(feature = "files")]
pub mod sink;
#[cfg(feature = "files")]
pub mod source;
pub mod value;

pub use error::ErrorKind;
#[cfg(feature = "files")]
pub use {error::Error, pipeline::Pipeline, reader::Reader, setting::Setting, source::Changes};
