//! Looking through a server's logs for what a stretch of log leaves open.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Today;
use super::scan::{self, LastDdl, ddl_decoder, ddl_only, prepared_only};
use crate::change::{Batch, Decoder, Ending, Entry, Filter, History, HistoryError, Position, Range};
use crate::schema::{Catalog, TableName};
use crate::source::server::{self, ConnectOptions, FIRST_EVENT, Remote, Stop};
use crate::source::{Error, Files, Input, LogFile, Source};

/// Gives a table today's definition where the server's log shows no DDL on it in between, and otherwise the one that
/// earlier DDL in the log gave it.
pub(super) struct ServerHistory {
    remote: Remote,
    filter: Filter,
    today: Today,
    /// The DDL from a position up to today's.
    since: Option<(Position, LastDdl)>,
    /// Follows the DDL from the oldest log on.
    replay: Option<Decoder>,
}

impl ServerHistory {
    pub(super) fn new(remote: Remote, filter: Filter, today: Today) -> Self {
        Self { remote, filter, today, since: None, replay: None }
    }

    fn file_starts(&self) -> Result<Vec<Position>, Error> {
        Ok(self.remote.connect()?.log_files()?.iter().map(server::LogFile::start).collect())
    }

    /// The DDL between `at` and today.
    fn ddl_since(&mut self, at: &Position) -> Result<&LastDdl, Error> {
        if *at > self.today.position {
            self.today = Today::read(&self.remote, &mut self.remote.connect()?, &self.filter, true)?;
            self.since = None;
        }
        let since = match self.since.take().filter(|(start, _)| start <= at) {
            Some(since) => since,
            None => {
                let (mut decoder, mut ddl) = (ddl_decoder(&scan::at(at)), LastDdl::default());
                scan::scan(&self.remote, &mut decoder, &self.today.position, |entry| ddl.note(entry))?;
                (at.clone(), ddl)
            }
        };
        Ok(&self.since.insert(since).1)
    }

    /// Today's catalog, if it holds for `table` at `at`.
    fn unchanged(&mut self, table: &TableName, at: &Position) -> Result<Option<Catalog>, Error> {
        let touched = self.ddl_since(at)?.touches(table, at);
        Ok((!touched && self.today.catalog.table(&table.database, &table.table).is_some())
            .then(|| self.today.catalog.clone()))
    }

    /// The catalog that all retained DDL up to `at` gives, if it has `table`.
    fn replayed(&mut self, table: &TableName, at: &Position) -> Result<Option<Catalog>, Error> {
        let mut decoder = match self.replay.take().filter(|decoder| decoder.position() <= *at) {
            Some(decoder) => decoder,
            None => {
                let oldest = self.file_starts()?.swap_remove(0);
                // A database's default charset is today's, if no retained DDL touches it.
                let (mut start, today) = (scan::at(&oldest), self.today.clone());
                let ddl = self.ddl_since(&oldest)?;
                for database in today.databases.iter().filter(|name| !ddl.touches_defaults(name)) {
                    start.catalog.copy_database_encoding(&today.catalog, database);
                }
                ddl_decoder(&start)
            }
        };
        decoder.abandon_transaction();
        scan::scan(&self.remote, &mut decoder, at, |_| {})?;
        let catalog = self.replay.insert(decoder).catalog();
        Ok(catalog.table(&table.database, &table.table).is_some().then(|| catalog.clone()))
    }

    fn definition(&mut self, table: &TableName, at: &Position) -> Result<Option<Catalog>, Error> {
        match self.unchanged(table, at)? {
            None if self.ddl_since(at)?.touches(table, at) => self.replayed(table, at),
            found => Ok(found),
        }
    }

    /// Where the server's log carries on from `files`, which have been read to the end of the `last`.
    fn takes_over(&self, files: &Files, last: Option<LogFile>) -> Result<Position, Error> {
        let end = match files.decoder().ending() {
            Some(Ending::Rotated(next)) => Position::new(next.as_str(), FIRST_EVENT),
            _ => files.decoder().position(),
        };
        let is_own = last.is_some_and(|log| log.server_id == self.remote.server_id);
        if files.gaps() > 0 || !is_own || !self.file_starts()?.iter().any(|start| start.file == end.file) {
            let gap = "the server's logs do not carry on from these files, so DDL in between cannot be ruled out";
            return Err(Error::Refused(format!("{gap}; give the files up to its oldest log, or {USE_TODAY}")));
        }
        Ok(end)
    }

    /// Reads back one file at a time, since the PREPARE is nearly always in the latest.
    fn find_prepare(&self, id: &str, at: &Position) -> Result<Option<Decoder>, Error> {
        let mut end = at.clone();
        for start in self.file_starts()?.into_iter().rev().filter(|start| start <= at) {
            let mut decoder = Decoder::resume(prepared_only(), &scan::at(&start));
            scan::scan(&self.remote, &mut decoder, &end, |_| {})?;
            if decoder.prepared_xa().any(|prepared| prepared == id) {
                return Ok(Some(decoder));
            }
            end = start;
        }
        Ok(None)
    }
}

impl History for ServerHistory {
    fn table(&mut self, table: &TableName, at: &Position) -> Result<Option<Catalog>, HistoryError> {
        Ok(self.definition(table, at)?)
    }

    fn has_no_triggers(&mut self, table: &TableName, at: &Position) -> Result<bool, HistoryError> {
        // Asked first, so that the scan below covers any DDL before the answer. A trigger counts as DDL on its database.
        let has_none =
            self.remote.connect().and_then(|mut server| server.has_no_triggers(table)).map_err(Error::from)?;
        Ok(has_none
            && self.ddl_since(at).map(|ddl| !ddl.touches(table, at) && !ddl.touches_defaults(&table.database))?)
    }

    fn prepared(&mut self, id: &str, at: &Position) -> Result<Option<Decoder>, HistoryError> {
        Ok(self.find_prepare(id, at)?)
    }
}

/// A server's schema for files that it wrote, by the same rule as a stream's: today's definition holds only where the
/// files and the server's own log together show no DDL on the table since.
pub struct FileHistory {
    server: ServerHistory,
    /// The files, until they have been read.
    inputs: Vec<Input>,
    /// The files that the server still has.
    retained: HashSet<Arc<str>>,
    beyond: Option<Archive>,
}

/// What files that the server no longer has show.
struct Archive {
    ddl: LastDdl,
    /// Positions that sort in the files' order, whatever their names.
    order: HashMap<String, Arc<str>>,
    /// Where the server's log takes over.
    end: Position,
}

impl FileHistory {
    /// Reads today's definitions of the tables that `filter` captures. The logs are read only if one is needed.
    pub fn new(server: &ConnectOptions, filter: &Filter, inputs: &[Input]) -> Result<Self, Error> {
        let once = || {
            Error::Refused(format!(
                "--schema-from must read the logs twice, so give files and not a pipe; or {USE_TODAY}"
            ))
        };
        let inputs: Vec<_> = inputs.iter().map(Input::try_clone).collect::<Option<_>>().ok_or_else(once)?;
        let (remote, mut connection) = Remote::reach(server, &Stop::default())?;
        let today = Today::read(&remote, &mut connection, filter, true)?;
        let mut retained = HashSet::default();
        let on_server = connection.log_files()?;
        for input in inputs
            .iter()
            .filter(|input| on_server.iter().any(|file| file.name == input.name()))
            .filter_map(Input::try_clone)
        {
            let log = LogFile::open(input, Arc::default())?;
            if log.server_id == remote.server_id && log.created == super::log::file_created(&remote, &log.name)? {
                retained.insert(log.name);
            }
        }
        Ok(Self { server: ServerHistory::new(remote, filter.clone(), today), inputs, retained, beyond: None })
    }

    /// The tables that the server has now.
    pub(crate) fn today(&self) -> &Catalog {
        &self.server.today.catalog
    }

    /// Whether the account sees every database. One that sees the server's own is taken to.
    pub(crate) fn sees_every_database(&self) -> Result<bool, Error> {
        let ask = "SELECT COUNT(*) FROM information_schema.TABLES WHERE TABLE_SCHEMA = 'mysql' AND TABLE_NAME = 'db'";
        Ok(self.server.remote.connect()?.query_value::<u64>(ask)? > 0)
    }

    /// Gives `each` the DDL and truncations from the file of `start` up to today. With no files, that is the server's.
    pub(crate) fn statements(self, start: &Position, each: &mut dyn FnMut(&Entry)) -> Result<(), Error> {
        let Self { server, inputs, retained, .. } = self;
        let from = if inputs.is_empty() || retained.contains(&start.file) {
            Position::new(start.file.clone(), FIRST_EVENT)
        } else {
            let last = last_log(&inputs)?;
            server.takes_over(&Files::statements(inputs, start, each)?, last)?
        };
        scan::scan(&server.remote, &mut ddl_decoder(&scan::at(&from)), &server.today.position, each).map(drop)
    }

    fn read_files(&mut self) -> Result<Archive, Error> {
        let inputs = std::mem::take(&mut self.inputs);
        let order: HashMap<_, Arc<str>> =
            inputs.iter().zip(1..).map(|(input, number)| (input.name(), format!(".{number}").into())).collect();
        let last = last_log(&inputs)?;
        let mut files = Files::new(inputs, Decoder::new(ddl_only(Range::default()), Catalog::default()));
        let (mut batch, mut ddl) = (Batch::default(), LastDdl::default());
        while files.next_batch(&mut batch)? {
            for entry in batch.entries() {
                ddl.note_at(
                    entry,
                    &Position::new(order[&*entry.origin.position.file].clone(), entry.origin.position.offset),
                );
            }
        }
        let end = self.server.takes_over(&files, last)?;
        Ok(Archive { ddl, order, end })
    }

    fn definition(&mut self, table: &TableName, at: &Position) -> Result<Option<Catalog>, Error> {
        if self.retained.contains(&at.file) {
            return self.server.definition(table, at);
        }
        let archive = match self.beyond.take() {
            Some(archive) => archive,
            None => self.read_files()?,
        };
        let Archive { ddl, order, end } = self.beyond.insert(archive);
        let at = Position::new(order.get(&*at.file).cloned().unwrap_or_default(), at.offset);
        if ddl.touches(table, &at) { Ok(None) } else { self.server.unchanged(table, end) }
    }
}

fn last_log(inputs: &[Input]) -> Result<Option<LogFile>, Error> {
    inputs.last().and_then(Input::try_clone).map(|input| LogFile::open(input, Arc::default())).transpose()
}

const USE_TODAY: &str = "vouch for today's schema: save `rowtide schema URL` to a file and give that with --schema";

impl History for FileHistory {
    fn table(&mut self, table: &TableName, at: &Position) -> Result<Option<Catalog>, HistoryError> {
        Ok(self.definition(table, at)?)
    }

    fn has_no_triggers(&mut self, table: &TableName, at: &Position) -> Result<bool, HistoryError> {
        Ok(self.retained.contains(&at.file) && self.server.has_no_triggers(table, at)?)
    }

    fn prepared(&mut self, id: &str, at: &Position) -> Result<Option<Decoder>, HistoryError> {
        if self.retained.contains(&at.file) { self.server.prepared(id, at) } else { Ok(None) }
    }
}
