//! Events in, committed row changes out.
//!
//! A [`Decoder`] works in two passes. The first verifies events and holds a transaction until its outcome is known.
//! The second replays it: it follows DDL, resolves table maps and fills a [`Batch`] with [`Entry`]s. Rows stay
//! undecoded in their entries, so that any thread can then turn them into [`Change`]s with a [`Cursor`].

mod assembler;
mod batch;
mod blocks;
mod boundaries;
mod checkpoint;
mod cursor;
mod decoder;
mod entry;
mod error;
mod filter;
mod gtid_list;
mod held;
mod history;
mod interpreter;
mod maps;
mod op;
mod options;
mod position;
mod prepared;
mod reach;
mod referrer;
mod renames;
mod schema_id;
mod seen;
mod statement;
mod table;
mod tracker;
mod transaction;
mod unmatched;

pub(crate) use assembler::Ending;
pub use batch::Batch;
pub(crate) use blocks::{Blocks, events_in, whole_events};
pub(crate) use boundaries::{Boundaries, Stretch};
pub(crate) use checkpoint::{Bound, Sample, TableProgress, Unfinished};
pub use checkpoint::{Checkpoint, CheckpointError};
#[doc(hidden)]
pub use cursor::WholeRows;
pub use cursor::{Change, Cursor, Row};
pub use decoder::{Decoder, Progress};
pub use entry::{Entry, Origin};
pub use error::{Cause, Error};
pub use filter::{Filter, Patterns};
pub use gtid_list::GtidList;
pub use held::Segment;
pub(crate) use history::{History, HistoryError};
pub(crate) use maps::Maps;
pub use op::{Op, OpSet};
pub use options::{OnError, Options, Range};
pub use position::Position;
pub(crate) use position::log_number;
use prepared::Prepared;
pub(crate) use reach::PLAIN_ENGINES;
pub use referrer::Referrer;
pub use renames::Renames;
pub(crate) use renames::Renaming;
pub use schema_id::SchemaId;
pub use seen::Seen;
pub use statement::{Redefinition, Statement};
pub use table::{Column, Table};
pub(crate) use tracker::{creates_table, is_incomplete, logged_statement};
pub use unmatched::Unmatched;
