//! Looking through a server's logs for what a stretch of log leaves open.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::current::CurrentSchema;
use super::scan::{self, LastDdl, ddl_from};
use crate::change::{Contents, Decoder, Entry, FileEnd, Filter, History, HistoryError, Position, Range};
use crate::client::ConnectOptions;
use crate::schema::{Catalog, TableName};
use crate::setting::{SCHEMA, SCHEMA_FROM};
use crate::source::scan::{ddl_decoder, find_prepare};
use crate::source::server::{LogFile, PinnedServer, Stop, file_created};
use crate::source::{Error, FIRST_EVENT, Files, Input, OpenLog};

/// Gives a table today's definition where the server's log shows no DDL on it in between, and otherwise the one that
/// earlier DDL in the log gave it.
pub(super) struct ServerHistory {
    server: PinnedServer,
    filter: Filter,
    current: CurrentSchema,
    /// The DDL from a position up to today's.
    since: Option<(Position, LastDdl)>,
    /// Follows the DDL from the oldest log on.
    replay: Option<Decoder>,
}

impl ServerHistory {
    pub(super) fn new(server: PinnedServer, filter: Filter, current: CurrentSchema) -> Self {
        Self { server, filter, current, since: None, replay: None }
    }

    fn file_starts(&self) -> Result<Vec<Position>, Error> {
        Ok(self.server.connect()?.log_files()?.iter().map(LogFile::start).collect())
    }

    /// The DDL between `at` and today.
    fn ddl_since(&mut self, at: &Position) -> Result<&LastDdl, Error> {
        if *at > self.current.position {
            self.current = CurrentSchema::read(&self.server, &mut self.server.connect()?, &self.filter, true)?;
            self.since = None;
        }
        let since = match self.since.take().filter(|(start, _)| start <= at) {
            Some(since) => since,
            None => (at.clone(), LastDdl::read(&self.server, &mut ddl_from(&scan::at(at)), &self.current.position)?),
        };
        Ok(&self.since.insert(since).1)
    }

    /// Today's catalog, if it holds for `table` at `at`.
    fn unchanged(&mut self, table: &TableName, at: &Position) -> Result<Option<Catalog>, Error> {
        let touched = self.ddl_since(at)?.touches(table, at);
        Ok((!touched && self.current.catalog.table(&table.database, &table.table).is_some())
            .then(|| self.current.catalog.clone()))
    }

    /// The catalog that all retained DDL up to `at` gives, if it has `table`.
    fn replayed(&mut self, table: &TableName, at: &Position) -> Result<Option<Catalog>, Error> {
        let mut decoder = match self.replay.take().filter(|decoder| decoder.position() <= *at) {
            Some(decoder) => decoder,
            None => {
                let oldest = self.file_starts()?.swap_remove(0);
                // A database's default charset is today's, if no retained DDL touches it.
                let (mut start, current) = (scan::at(&oldest), self.current.clone());
                let ddl = self.ddl_since(&oldest)?;
                for database in current.databases.iter().filter(|name| !ddl.touches_defaults(name)) {
                    start.catalog.copy_database_encoding(&current.catalog, database);
                }
                ddl_from(&start)
            }
        };
        decoder.abandon_transaction();
        scan::scan(&self.server, &mut decoder, at, |_| {})?;
        let catalog = self.replay.insert(decoder).catalog();
        Ok(catalog.table(&table.database, &table.table).is_some().then(|| catalog.clone()))
    }

    /// Where the server's log carries on from `files`, which have been read to the end of the `last`.
    fn takes_over(&self, files: &Files, last: Option<OpenLog>) -> Result<Position, Error> {
        let end = match files.decoder().ending() {
            Some(FileEnd::Rotated(next)) => Position::new(next.as_str(), FIRST_EVENT),
            _ => files.decoder().position(),
        };
        let is_own = last.is_some_and(|log| log.server_id == self.server.server_id);
        if files.gaps > 0 || !is_own || !self.file_starts()?.iter().any(|start| start.file == end.file) {
            let gap = "the server's logs do not carry on from these files, so DDL in between cannot be ruled out";
            return Err(or_vouch(&format!("{gap}; give the files up to its oldest log, or")));
        }
        Ok(end)
    }
}

impl History for ServerHistory {
    fn table(&mut self, table: &TableName, at: &Position) -> Result<Option<Catalog>, HistoryError> {
        match self.unchanged(table, at)? {
            None if self.ddl_since(at)?.touches(table, at) => Ok(self.replayed(table, at)?),
            found => Ok(found),
        }
    }

    fn has_no_triggers(&mut self, table: &TableName, at: &Position) -> Result<bool, HistoryError> {
        // Asked first, so that the scan below covers any DDL before the answer. A trigger counts as DDL on its database.
        let has_none =
            self.server.connect().and_then(|mut connection| connection.has_no_triggers(table)).map_err(Error::from)?;
        Ok(has_none
            && self.ddl_since(at).map(|ddl| !ddl.touches(table, at) && !ddl.touches_defaults(&table.database))?)
    }

    fn prepared(&mut self, id: &str, at: &Position) -> Result<Option<Contents>, HistoryError> {
        let mut end = at.clone();
        let files = self.file_starts()?.into_iter().filter(|start| start <= at);
        Ok(find_prepare(id, files, |start, options| {
            let mut decoder = Decoder::resume(options, &scan::at(&start));
            scan::scan(&self.server, &mut decoder, &std::mem::replace(&mut end, start), |_| {}).map(|_| decoder)
        })?)
    }
}

/// A server's schema for files that it wrote, by the same rule as a stream's: today's definition holds only where the
/// files and the server's own log together show no DDL on the table since.
pub struct FileHistory {
    live: ServerHistory,
    /// The files, until they have been read.
    inputs: Vec<Input>,
    /// The files that the server still has.
    retained: HashSet<Arc<str>>,
    archive: Option<Archive>,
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
    pub fn new(options: &ConnectOptions, filter: &Filter, inputs: &[Input]) -> Result<Self, Error> {
        let once = || or_vouch(&format!("{SCHEMA_FROM} must read the logs twice, so give files and not a pipe; or"));
        let inputs: Vec<_> = inputs.iter().map(Input::try_clone).collect::<Option<_>>().ok_or_else(once)?;
        let (server, mut connection) = PinnedServer::reach(options, &Stop::default())?;
        let current = CurrentSchema::read(&server, &mut connection, filter, true)?;
        let mut retained = HashSet::default();
        let on_server = connection.log_files()?;
        let may_be_retained = inputs.iter().filter(|input| on_server.iter().any(|file| file.name == input.name()));
        for log in may_be_retained.filter_map(OpenLog::reopen) {
            let log = log?;
            if log.server_id == server.server_id && log.created == file_created(&server, &log.name)? {
                retained.insert(log.name);
            }
        }
        Ok(Self { live: ServerHistory::new(server, filter.clone(), current), inputs, retained, archive: None })
    }

    /// The tables that the server has now.
    pub(crate) fn current_catalog(&self) -> &Catalog {
        &self.live.current.catalog
    }

    /// Whether the account sees every database. One that sees the server's own is taken to.
    pub(crate) fn sees_every_database(&self) -> Result<bool, Error> {
        let ask = "SELECT COUNT(*) FROM information_schema.TABLES WHERE TABLE_SCHEMA = 'mysql' AND TABLE_NAME = 'db'";
        Ok(self.live.server.connect()?.query_value::<u64>(ask)? > 0)
    }

    /// Gives `each` the DDL and truncations from the file of `start` up to today. With no files, that is the server's.
    pub(crate) fn statements(self, start: &Position, each: &mut dyn FnMut(&Entry)) -> Result<(), Error> {
        let Self { live, inputs, retained, .. } = self;
        let from = if inputs.is_empty() || retained.contains(&start.file) {
            Position::new(start.file.clone(), FIRST_EVENT)
        } else {
            let last = last_log(&inputs)?;
            live.takes_over(&Files::statements(inputs, start, each)?, last)?
        };
        scan::scan(&live.server, &mut ddl_from(&scan::at(&from)), &live.current.position, each).map(drop)
    }

    fn read_files(&mut self) -> Result<Archive, Error> {
        let inputs = std::mem::take(&mut self.inputs);
        let order: HashMap<_, Arc<str>> =
            inputs.iter().zip(1..).map(|(input, number)| (input.name(), format!(".{number}").into())).collect();
        let last = last_log(&inputs)?;
        let mut files = Files::new(inputs, ddl_decoder(Range::default()));
        let mut ddl = LastDdl::default();
        files.for_each_entry(|entry| {
            let Position { file, offset } = &entry.origin.position;
            ddl.note(entry, &Position::new(order[&**file].clone(), *offset));
        })?;
        let end = self.live.takes_over(&files, last)?;
        Ok(Archive { ddl, order, end })
    }
}

fn last_log(inputs: &[Input]) -> Result<Option<OpenLog>, Error> {
    inputs.last().and_then(OpenLog::reopen).transpose()
}

/// A refusal whose last remedy is to do without the server's log.
fn or_vouch(start: &str) -> Error {
    let remedy = "vouch for today's schema: save `rowtide schema URL` to a file and give that with";
    Error::Refused(format!("{start} {remedy} {SCHEMA}"))
}

impl History for FileHistory {
    fn table(&mut self, table: &TableName, at: &Position) -> Result<Option<Catalog>, HistoryError> {
        if self.retained.contains(&at.file) {
            return self.live.table(table, at);
        }
        let archive = self.archive.take().map_or_else(|| self.read_files(), Ok)?;
        let Archive { ddl, order, end } = self.archive.insert(archive);
        let at = Position::new(order.get(&*at.file).cloned().unwrap_or_default(), at.offset);
        if ddl.touches(table, &at) { Ok(None) } else { Ok(self.live.unchanged(table, end)?) }
    }

    fn has_no_triggers(&mut self, table: &TableName, at: &Position) -> Result<bool, HistoryError> {
        Ok(self.retained.contains(&at.file) && self.live.has_no_triggers(table, at)?)
    }

    fn prepared(&mut self, id: &str, at: &Position) -> Result<Option<Contents>, HistoryError> {
        if self.retained.contains(&at.file) { self.live.prepared(id, at) } else { Ok(None) }
    }
}
