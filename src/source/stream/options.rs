//! What to stream, and from where.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::{Monitor, Startup};
use crate::change::Options;
use crate::client::ConnectOptions;
use crate::schema::{Catalog, Target};
use crate::source::SnapshotOptions;
use crate::source::server::check::Topic;
use crate::source::server::{RANDOM_IDS, Stop};

/// The settings of a [`Stream`](super::Stream).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StreamOptions {
    /// The server. Its `connect_timeout` is also the silence after which the log's connection counts as lost.
    pub connect: ConnectOptions,
    /// The changes to deliver.
    pub changes: Options,
    /// Where to start when there is no checkpoint.
    pub startup: Startup,
    /// The tables as they stood there, for a start in the past.
    pub schema: Option<Catalog>,
    /// Whether to end once any snapshot is done and the log has been read to its end.
    pub until_caught_up: bool,
    /// The ids from which to take a free one. By default, two billion.
    pub server_ids: RangeInclusive<u32>,
    /// How to take snapshots.
    pub snapshot: SnapshotOptions,
    /// Whether each connection begins with the [checks](crate::source::server::check), and ends the stream if one fails.
    /// On by default.
    pub checks_server: bool,
    /// The checks whose findings the caller deals with, so that they neither warn nor fail.
    pub handled_checks: Vec<Topic>,
    /// What shapes the output beyond `changes`, such as a format's modes, by name. A checkpoint records it.
    pub output_settings: BTreeMap<String, String>,
    /// The databases and tables that the output gives other names, and those names. Each must be captured.
    pub renames: Vec<(Target, Target)>,
    /// Whether to go on from a checkpoint whose output had other settings, names, operations or columns.
    pub allow_output_change: bool,
    /// Ends the stream from another thread.
    pub stop: Stop,
    /// Reads its status from another thread.
    pub monitor: Monitor,
}

impl StreamOptions {
    /// A snapshot of every user table and then the log, for ever.
    pub fn new(connect: ConnectOptions) -> Self {
        Self {
            connect,
            changes: Options::default(),
            startup: Startup::default(),
            schema: None,
            until_caught_up: false,
            server_ids: RANDOM_IDS,
            snapshot: SnapshotOptions::default(),
            checks_server: true,
            handled_checks: Vec::new(),
            output_settings: BTreeMap::new(),
            renames: Vec::new(),
            allow_output_change: false,
            stop: Stop::default(),
            monitor: Monitor::default(),
        }
    }
}
