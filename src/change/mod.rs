//! Events in, committed row changes out.
//!
//! A [`Decoder`] works in two passes. The first verifies events and holds a transaction until its outcome is known.
//! The second replays it: it follows DDL, resolves table maps and fills a [`Batch`] with [`Entry`]s. Rows stay
//! undecoded in their entries, so that any thread can then turn them into [`Change`]s with a [`Cursor`].
//!
//! The module opens no connection. Its own I/O is for a very large transaction, which it spills to a temporary file or
//! reads again from [`Segment::stored_in`]. But a source may give its decoder a history, which the decoder asks about a
//! table or an XA transaction that the events leave unknown. [`Decoder::fill`] then waits while that source reads earlier
//! files or queries a server.

mod assembly;
mod checkpoint;
mod decoder;
mod error;
mod interpreter;
mod model;
mod options;
mod selection;
mod tracking;

pub(crate) use assembly::assembler::FileEnd;
pub(crate) use assembly::blocks::{Blocks, events_in, whole_events};
pub(crate) use assembly::boundaries::{BoundaryFinder, VerifiedSpan};
pub use assembly::held::Segment;
pub(crate) use assembly::transaction::Contents;
pub(crate) use checkpoint::EventsDigest;
pub use checkpoint::position::Position;
pub(crate) use checkpoint::position::log_number;
pub(crate) use checkpoint::snapshot::{KeyBound, TableProgress, UnfinishedTables};
pub use checkpoint::{Checkpoint, CheckpointError};
pub use decoder::{Decoder, Progress};
pub(crate) use error::HistoryError;
pub use error::{Cause, Error};
pub use model::batch::Batch;
#[doc(hidden)]
pub use model::cursor::WholeRows;
pub use model::cursor::{Change, Cursor, Row};
pub use model::entry::{Entry, Origin};
pub use model::op::{Op, OpSet};
pub use model::referrer::Referrer;
pub use model::schema_id::SchemaId;
pub use model::statement::{Redefinition, Statement};
pub use model::table::{Column, Table};
pub use options::{OnError, Options};
pub use selection::filter::{Filter, Patterns};
pub use selection::gtid_list::GtidList;
pub use selection::range::{Range, SelectionSummary};
pub use selection::renames::Renames;
pub(crate) use selection::renames::Renaming;
pub use selection::unmatched::Unmatched;
pub(crate) use tracking::history::History;
pub(crate) use tracking::logged_write::PLAIN_ENGINES;
pub(crate) use tracking::maps::TableMapCache;
pub(crate) use tracking::tracker::{creates_table, is_incomplete, logged_statement};
