//! Parses binlogs: framing, checksums, events and rows. It does no I/O, and borrows from its input.
//!
//! These are the events as they were logged, so rows that were rolled back are among them, and columns have only the
//! names and signs that the log gives. For committed changes with their schemas, use `rowtide::Changes`.
//!
//! # Example
//!
//! Print every row of a log:
//!
//! ```
//! use std::collections::HashMap;
//! use rowtide::binlog::{Event, Events, RowPlan};
//!
//! let log = std::fs::read("testdata/shop.binlog")?;
//! let (mut plans, mut scratch) = (HashMap::new(), Vec::new());
//! for event in Events::new(&log)? {
//!     let (offset, event) = event?;
//!     match event.parse()? {
//!         // A table map gives the types of a table's columns, and an id by which rows events name it.
//!         Event::TableMap(map) => _ = plans.insert(map.table_id, RowPlan::new(&map.read()?.columns, map.server)?),
//!         Event::Rows(event) => {
//!             let plan = plans.get(&event.table_id).ok_or("rows with no table map")?;
//!             let (mut rows, mut values) = (plan.expand(event.rows, &mut scratch)?, Vec::new());
//!             while !rows.data.is_empty() {
//!                 plan.read(&mut rows, &mut values)?;
//!                 println!("{offset} {:?} {values:?}", rows.kind);
//!             }
//!         }
//!         _ => {}
//!     }
//! }
//! # assert!(!plans.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Structure, and what each depth costs
//!
//! Each depth is a separate call, so you pay only for what you read.
//!
//! | Depth | Call | Gives | Costs |
//! |---|---|---|---|
//! | Header | [`Header::peek`] | A type, a length and a time | 19 bytes read |
//! | Frame | [`Events`] for a log in memory; [`Framer`] for bytes as they arrive | A [`RawEvent`]; a [`Frame`], which owns one | A CRC32 of the event |
//! | Event | [`RawEvent::parse`] | An [`Event`], with statements, columns and rows as unread slices | A few fixed fields |
//! | Statement | [`Query::sql`], [`Query::session`] | Its text, and the settings that it ran under | A pass over the settings |
//! | Table | [`TableMapEvent::read`], [`RowPlan::new`] | A [`TableMap`], and the plan for its rows | Allocations. Maps recur in every transaction, so keep plans by [`TableMapEvent::description`] |
//! | Row | [`RowPlan::count`], [`RowPlan::skip`] | The number of [`RowImages`], or each value's bytes | A step over each value |
//! | Value | [`RowPlan::read`] | A typed [`Value`](crate::value::Value) for each column | A few shifts and checks. Text and JSON stay as stored until you ask |
//!
//! A MySQL server may put a whole transaction in one [`Payload`] event. [`Inflater::open`] reads out its events, which
//! have no checksums. [`Gtid`] and [`GtidSet`] name transactions, for both MySQL and MariaDB.
//!
//! # What copies
//!
//! Events and values point into the input, and a [`Frame`] shares the buffer that it was cut from. These copy:
//!
//! - inflating a [`Payload`], or a statement that MariaDB compressed;
//! - [`RowPlan::expand`], for compressed rows or columns and for partial JSON updates. Other rows pass through it;
//! - a [`TableMap`] and a [`GtidSet`], which own their contents, and a format description while it is verified.
//!
//! Damaged input gives an [`Error`], to which you add the file and the offset. An event of an unknown type is no
//! error: it is [`Event::Unknown`], with its bytes.

mod checksum;
mod codec;
mod column;
mod compression;
mod error;
mod event;
mod event_type;
mod expand;
mod frame;
mod framer;
mod gtid;
mod gtid_set;
mod limit;
pub(crate) mod parse;
mod plan;
mod query;
mod rows;
mod table_map;
mod transaction;
mod version;

#[cfg(feature = "files")]
pub(crate) use {checksum::Verifier, codec::ColumnCodec, parse::bit};

#[doc(no_inline)]
pub use bytes::{Bytes, BytesMut};
pub use column::{Column, ColumnHint, ColumnType, Spelling};
pub use compression::{Inflater, Payload};
pub use error::{Error, RowError};
pub use event::{Event, UserValue};
pub use event_type::EventType;
pub use frame::{Events, FormatDescription, Header, LogFormat, MAGIC, RawEvent, check_magic};
pub use framer::{Frame, Framer};
pub use gtid::{Gtid, ParseGtidError, Tag};
pub use gtid_set::GtidSet;
pub use limit::MAX_INFLATED_LEN;
pub use plan::RowPlan;
pub use query::{Query, Session};
pub use rows::{ImageEncoding, RowImages, RowsEvent, RowsKind};
pub use table_map::{KeyPart, TableMap, TableMapEvent};
pub use transaction::{GtidEvent, MariaDbGtidEvent, XaId};
pub use version::{Flavor, ServerVersion};
