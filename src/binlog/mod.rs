//! The binlog parser: framing, checksums, events and rows. It does no I/O and borrows from its input.
//!
//! Each depth is a separate step, so you pay only for what you read:
//!
//! 1. [`Events`] cuts a log into [`RawEvent`]s and verifies their checksums.
//! 2. [`RawEvent::parse`] gives a typed [`Event`].
//! 3. [`TableMapEvent::read`] gives the columns, and [`RowPlan::new`] digests them once.
//! 4. [`RowPlan::read`] decodes the rows of a [`RowsEvent`], one at a time.
//!
//! ```
//! use rowtide::binlog::{Event, Events, RowPlan};
//!
//! let log = std::fs::read("testdata/shop.binlog")?;
//! let (mut plan, mut rows) = (None, 0);
//! for event in Events::new(&log)? {
//!     let (_offset, event) = event?;
//!     match event.parse()? {
//!         Event::TableMap(map) => plan = Some(RowPlan::new(&map.read()?.columns, event.format.server)?),
//!         Event::Rows(event) => {
//!             let plan = plan.as_ref().expect("a table map comes first");
//!             let (mut rest, mut values) = (event.rows, Vec::new());
//!             while !rest.data.is_empty() {
//!                 plan.read(&mut rest, &mut values)?;
//!                 rows += 1;
//!             }
//!         }
//!         _ => {}
//!     }
//! }
//! assert!(rows > 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! These are raw events: rows that were rolled back are among them. For committed changes, use `rowtide::Changes`.

mod checksum;
mod codec;
mod column;
mod compression;
mod error;
mod event;
mod event_type;
mod expand;
mod frame;
mod gtid;
mod gtid_set;
mod parse;
mod plan;
mod query;
mod rows;
mod table_map;
mod transaction;
mod version;

#[cfg(feature = "files")]
pub(crate) use {checksum::Verifier, codec::Field, parse::bit};

pub use column::{Column, ColumnHint, ColumnType, Spelling};
pub use compression::{Inflater, MAX_INFLATED_LEN, Payload};
pub use error::{Error, RowError};
pub use event::{Event, UserValue};
pub use event_type::EventType;
pub use frame::{Events, FormatDescription, Header, LogFormat, MAGIC, RawEvent, check_magic};
pub use gtid::{Gtid, ParseGtidError, Tag};
pub use gtid_set::GtidSet;
pub use plan::RowPlan;
pub use query::{Query, Session};
pub use rows::{Encoding, Rows, RowsEvent, RowsKind};
pub use table_map::{KeyPart, TableMap, TableMapEvent};
pub use transaction::{GtidEvent, MariaDbGtidEvent, XaId};
pub use version::{Flavor, ServerVersion};
