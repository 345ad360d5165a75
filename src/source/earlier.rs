//! The files before a range: how many can be skipped, and going back to them for what turns out to be needed.

mod awaited;

use std::sync::Arc;

pub(super) use awaited::Awaited;

use super::stream::{ddl_only, prepared_only};
use super::{FileHistory, Files, Input, LogFile};
use crate::change::{Decoder, History, HistoryError, Position, Range, is_incomplete};
use crate::schema::{Catalog, TableName};

/// The index of the first of `inputs` that may hold a transaction in `range`. In any doubt, that is an earlier one.
pub(super) fn first_needed(inputs: &[Input], range: &Range) -> usize {
    let starts: Vec<_> = inputs.iter().map(|input| Position::new(input.name(), 0)).collect();
    if starts.array_windows().any(|[first, second]| second.is_after(first) != Some(true)) {
        return 0;
    }
    // A relay log may begin in the middle of a transaction. What cannot be opened is reported if it has to be read.
    let open =
        |index: usize| LogFile::open(inputs[index].try_clone()?, Arc::default()).ok().filter(|log| !log.is_relay_log);
    let by_position = range.start_position.as_ref().and_then(|position| {
        starts.iter().rposition(|start| start.is_after(position) == Some(false)).filter(|&index| open(index).is_some())
    });
    let by_time = range.start_time.and_then(|start| {
        let is_early =
            |&index: &usize| open(index).and_then(|log| log.begun_by()).is_some_and(|by| i64::from(by) < start);
        (1..inputs.len()).rev().find(is_early)
    });
    by_position.max(by_time).unwrap_or(0)
}

/// Gives a decoder that skipped some files what it would have known had it read them.
pub(super) struct Earlier {
    skipped: Vec<Input>,
    /// Follows the DDL of all the files, as far as it has been asked.
    replay: Files,
    has_gone_back: bool,
    server: Option<FileHistory>,
}

impl Earlier {
    pub fn new(all: Vec<Input>, skipped: usize, server: Option<FileHistory>) -> Self {
        let skipped = all[..skipped].iter().filter_map(Input::try_clone).collect();
        let replay = Files::new(all, Decoder::new(ddl_only(Range::default()), Catalog::default()));
        Self { skipped, replay, has_gone_back: false, server }
    }
}

impl History for Earlier {
    fn table(&mut self, table: &TableName, at: &Position) -> Result<Option<Catalog>, HistoryError> {
        if !std::mem::replace(&mut self.has_gone_back, true) {
            log::info!("looking through the earlier files for the definition of {table}");
        }
        self.replay.pass(at)?;
        let catalog = self.replay.decoder().catalog();
        let known = catalog.table(&table.database, &table.table);
        let from_server = match &mut self.server {
            Some(server) if is_incomplete(known) => server.table(table, at)?,
            _ => None,
        };
        Ok(from_server.or_else(|| known.map(|_| catalog.clone())))
    }

    fn has_no_triggers(&mut self, table: &TableName, at: &Position) -> Result<bool, HistoryError> {
        self.server.as_mut().map_or(Ok(false), |server| server.has_no_triggers(table, at))
    }

    fn asks_server(&self) -> bool {
        self.server.is_some()
    }

    /// Reads back one file at a time, since the PREPARE is nearly always in the latest.
    fn prepared(&mut self, id: &str, at: &Position) -> Result<Option<Decoder>, HistoryError> {
        for input in self.skipped.iter().rev().filter_map(Input::try_clone) {
            let end = Position::new(input.name(), u64::MAX);
            let mut file = Files::new(vec![input], Decoder::new(prepared_only(), Catalog::default()));
            file.pass(&end)?;
            if file.decoder().prepared_xa().any(|prepared| prepared == id) {
                return Ok(Some(file.into_decoder()));
            }
        }
        self.server.as_mut().map_or(Ok(None), |server| server.prepared(id, at))
    }
}
