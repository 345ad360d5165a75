//! Reading a stretch of a server's log for its DDL.

use foldhash::HashMap;

use crate::change::{Batch, Checkpoint, Decoder, Entry, Op, Position, Progress, Range};
use crate::schema::{TableName, fold};
use crate::source::Error;
use crate::source::scan::ddl_only;
use crate::source::server::{LogReader, PinnedServer};

/// A decoder of the DDL from `start` on.
pub(super) fn ddl_from(start: &Checkpoint) -> Decoder {
    Decoder::resume(ddl_only(Range::default()), start)
}

/// A checkpoint that knows only where it is.
pub(super) fn at(position: &Position) -> Checkpoint {
    Checkpoint { position: Some(position.clone()), ..Checkpoint::default() }
}

/// Feeds `decoder` from its position up to `end`, or the end of its range, and returns how far the events went.
pub(super) fn scan(
    server: &PinnedServer,
    decoder: &mut Decoder,
    end: &Position,
    mut each: impl FnMut(&Entry),
) -> Result<Position, Error> {
    let mut reached = decoder.position();
    if reached >= *end {
        return Ok(reached);
    }
    let (mut reader, mut batch) = (LogReader::secondary(server, &reached)?, Batch::default());
    loop {
        batch.clear();
        let progress = decoder.fill(&mut batch)?;
        batch.entries().iter().for_each(&mut each);
        match progress {
            Progress::BatchFull => {}
            Progress::NeedsInput if reached < *end => {
                server.stop.check()?;
                let segment = reader.next(Some(end))?;
                reached = Position::new(segment.file.clone(), segment.offset + segment.bytes.len() as u64);
                decoder.push(segment);
            }
            Progress::NeedsInput | Progress::RangeEnded => return Ok(reached),
        }
    }
}

/// Where DDL last touched each table, in some stretch of log.
#[derive(Debug, Default)]
pub(super) struct LastDdl {
    /// By folded name, which errs on the side of finding DDL.
    tables: HashMap<TableName, (TableName, Position)>,
    /// DDL that may have touched any of a database's tables, or with no name any table at all.
    sweeping: HashMap<Option<String>, Position>,
    /// DDL that may have changed a database's default charset.
    defaults: HashMap<String, Position>,
}

impl LastDdl {
    /// Feeds `decoder` up to `end`.
    pub fn read(server: &PinnedServer, decoder: &mut Decoder, end: &Position) -> Result<Self, Error> {
        let mut ddl = Self::default();
        scan(server, decoder, end, |entry| ddl.note(entry, &entry.origin.position)).map(|_| ddl)
    }

    pub fn note(&mut self, entry: &Entry, position: &Position) {
        let Some(statement) = entry.statement().filter(|_| entry.op == Op::Ddl) else { return };
        for table in &statement.tables {
            self.tables.insert(table.name.folded(), (table.name.clone(), position.clone()));
        }
        if statement.tables.is_empty() {
            let database = fold(&statement.database);
            self.defaults.insert(database.clone(), position.clone());
            if statement.unlogged_rows {
                self.sweeping.insert(statement.understood.then_some(database), position.clone());
            }
        }
    }

    /// Whether DDL may have changed `table` after `position`.
    pub fn touches(&self, table: &TableName, position: &Position) -> bool {
        let table = table.folded();
        let own = self.tables.get(&table).map(|(_, position)| position);
        let last = own.max(self.sweeping.get(&Some(table.database))).max(self.sweeping.get(&None));
        last.is_some_and(|last| last > position)
    }

    /// Whether DDL may have changed the defaults of `database`.
    pub fn touches_defaults(&self, database: &str) -> bool {
        self.defaults.contains_key(&fold(database))
    }

    /// The tables that DDL has named.
    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.tables.values().map(|(name, _)| name)
    }
}
