//! Reading files for a range: how many can be skipped, and going back to them for what turns out to be needed.

use super::dump::{PendingDump, Purpose};
use super::scan::{ddl_decoder, find_prepare};
use super::{Error, FileHistory, Files, Input, OpenLog};
use crate::change::{Contents, Decoder, Entry, History, HistoryError, Options, Position, Range, is_incomplete};
use crate::schema::{Catalog, Dump, TableName};

impl Files {
    /// Reads `inputs` from the first that the range in `options` needs. It goes back to those before it only for a
    /// table that is unknown, or for the rows of an XA transaction, and asks `server` for what they leave open.
    ///
    /// A `schema` holds where the first input starts, and any later DDL could change it, so then none is skipped.
    pub fn for_range(
        mut inputs: Vec<Input>,
        options: Options,
        schema: Option<Catalog>,
        server: Option<FileHistory>,
    ) -> Self {
        let copies: Option<Vec<_>> = inputs.iter().map(Input::try_clone).collect();
        // A skipped file could also rename an excluded column.
        let may_skip = schema.is_none() && options.filter.exclude_columns.is_empty();
        let skipped = copies.as_ref().filter(|_| may_skip).map_or(0, |all| first_needed(all, &options.range));
        let mut decoder = Decoder::new(options, schema.unwrap_or_default());
        match (copies.filter(|_| skipped > 0), server) {
            (Some(all), server) => decoder.set_history(SkippedFiles {
                skipped: all[..skipped].iter().filter_map(Input::try_clone).collect(),
                replay: Self::new(all, ddl_decoder(Range::default())),
                has_gone_back: false,
                server,
            }),
            (None, Some(server)) => decoder.set_history(server),
            (None, None) => {}
        }
        let first = inputs[..skipped].first().and_then(|first| OpenLog::reopen(first)?.ok());
        let mut files = Self::new(inputs.split_off(skipped), decoder);
        files.skipped = skipped;
        files.skipped_from = first.map(|log| log.created);
        files
    }

    /// Like [`Self::for_range`], with the tables of a `dump` that may record where it was taken. They hold from there
    /// on, and before that unless DDL comes between.
    ///
    /// With `replays`, the range starts there, and it is an error if the logs start later.
    pub fn with_dump(
        inputs: Vec<Input>,
        mut options: Options,
        dump: Dump,
        replays: bool,
        server: Option<FileHistory>,
    ) -> Self {
        if dump.point.is_unknown() {
            return Self::for_range(inputs, options, Some(dump.catalog), server);
        }
        if replays {
            let range = &mut options.range;
            match &dump.point.gtids {
                Some(set) => {
                    let others = range.exclude_gtids.as_ref().map(|others| format!(",{others}")).unwrap_or_default();
                    range.exclude_gtids = format!("{set}{others}").parse().ok();
                }
                None => range.start_position = dump.point.to_position(),
            }
        }
        let schema = catalog_before(&dump, &inputs);
        let mut files = Self::for_range(inputs, options, Some(schema), server);
        files.dump = Some(PendingDump::new(dump, if replays { Purpose::Replay } else { Purpose::Schema }));
        files
    }

    /// Gives `each` the DDL and truncations from `start` on, and returns the reader as it ended.
    pub(crate) fn statements(
        mut inputs: Vec<Input>,
        start: &Position,
        each: &mut dyn FnMut(&Entry),
    ) -> Result<Self, Error> {
        let range = Range { start_position: Some(start.clone()), ..Range::default() };
        inputs.drain(..first_needed(&inputs, &range));
        let mut files = Self::new(inputs, ddl_decoder(range).silent());
        files.for_each_entry(each).map(|()| files)
    }
}

/// The dump's tables without those that DDL changes on the way to it. A pipe cannot be looked through for that.
fn catalog_before(dump: &Dump, inputs: &[Input]) -> Catalog {
    let mut catalog = dump.catalog.clone();
    let Some(inputs) = inputs.iter().map(Input::try_clone).collect() else { return catalog };
    let mut files = Files::new(inputs, ddl_decoder(Range::default()).silent());
    files.dump = Some(PendingDump::new(dump.clone(), Purpose::End));
    // The reading proper reports any error.
    _ = files.for_each_entry(|entry| {
        let Some(statement) = entry.statement().filter(|statement| statement.sql.is_some()) else { return };
        statement.tables.iter().for_each(|table| catalog.forget(&table.name));
        if statement.tables.is_empty() && statement.unlogged_rows {
            let names = dump.catalog.tables().map(|table| &table.name);
            names.filter(|name| name.database == statement.database).for_each(|name| catalog.forget(name));
        }
    });
    catalog
}

/// The index of the first of `inputs` that may hold a transaction in `range`. In any doubt, that is an earlier one.
fn first_needed(inputs: &[Input], range: &Range) -> usize {
    let starts: Vec<_> = inputs.iter().map(|input| Position::new(input.name(), 0)).collect();
    if starts.array_windows().any(|[first, second]| second.is_after(first) != Some(true)) {
        return 0;
    }
    // A relay log may begin in the middle of a transaction. What cannot be opened is reported if it has to be read.
    let open = |index: usize| OpenLog::reopen(&inputs[index])?.ok().filter(|log| !log.is_relay_log);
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
struct SkippedFiles {
    skipped: Vec<Input>,
    /// Follows the DDL of all the files, as far as it has been asked.
    replay: Files,
    has_gone_back: bool,
    server: Option<FileHistory>,
}

impl History for SkippedFiles {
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

    fn prepared(&mut self, id: &str, at: &Position) -> Result<Option<Contents>, HistoryError> {
        let found = find_prepare(id, self.skipped.iter().filter_map(Input::try_clone), |input, options| {
            let end = Position::new(input.name(), u64::MAX);
            let mut file = Files::new(vec![input], Decoder::new(options, Catalog::default()));
            file.pass(&end).map(|()| file.decoder)
        })?;
        match &mut self.server {
            Some(server) if found.is_none() => server.prepared(id, at),
            _ => Ok(found),
        }
    }
}
