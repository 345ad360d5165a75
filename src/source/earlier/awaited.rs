//! A dump that was taken at some place in the files being read.

use std::collections::BTreeSet;

use crate::binlog::{Event, EventType, Gtid, LogFormat, RawEvent};
use crate::change::{Batch, Decoder, Position, Range, Segment};
use crate::schema::{Catalog, Dump, DumpPoint};
use crate::source::stream::ddl_only;
use crate::source::{Error, Files, Input, Source};

impl DumpPoint {
    /// The position, if the dump records one.
    pub fn to_position(&self) -> Option<Position> {
        self.position.as_ref().map(|(file, offset)| Position::new(file.as_str(), *offset))
    }

    /// Whether the dump has the transaction with `gtid` and an event at `position`.
    pub fn holds(&self, position: &Position, gtid: Option<&Gtid>) -> bool {
        // A transaction without a GTID is from before they were turned on.
        let by_position = || self.to_position().is_none_or(|own| own.is_after(position) == Some(true));
        self.has_gtid(gtid).unwrap_or_else(by_position)
    }
}

impl Range {
    /// Leaves out the transactions that a dump has.
    pub fn start_after(&mut self, dump: &DumpPoint) {
        match &dump.gtids {
            Some(set) => {
                let others = self.exclude_gtids.as_ref().map(|others| format!(",{others}")).unwrap_or_default();
                self.exclude_gtids = format!("{set}{others}").parse().ok();
            }
            None => self.start_position = dump.to_position(),
        }
    }
}

pub(in crate::source) struct Awaited {
    dump: Dump,
    /// Whether the output is to be applied on top of it.
    replays: bool,
    format: Option<LogFormat>,
    /// Whether the start of the logs has been compared with it.
    has_begun: bool,
    /// Whether the reading is to end there.
    pub ends_reading: bool,
}

impl Awaited {
    pub fn new(dump: Dump, replays: bool) -> Self {
        Self { dump, replays, format: None, has_begun: false, ends_reading: false }
    }

    /// The dump's tables without those that DDL changes on the way to it. A pipe cannot be looked through for that.
    pub fn catalog_before(&self, inputs: &[Input]) -> Catalog {
        let mut catalog = self.dump.catalog.clone();
        let Some(inputs) = inputs.iter().map(Input::try_clone).collect() else { return catalog };
        let end = Self { has_begun: true, ends_reading: true, ..Self::new(self.dump.clone(), false) };
        let decoder = Decoder::new(ddl_only(Range::default()), Catalog::default()).silent();
        let (mut files, mut batch) = (Files::new(inputs, decoder).awaiting(end), Batch::default());
        // The reading proper reports any error.
        while files.next_batch(&mut batch).unwrap_or(false) {
            for entry in batch.entries() {
                let Some(statement) = entry.statement().filter(|statement| statement.sql.is_some()) else { continue };
                statement.tables.iter().for_each(|table| catalog.forget(&table.name));
                if statement.tables.is_empty() && statement.unlogged_rows {
                    let names = self.dump.catalog.tables().map(|table| &table.name);
                    names.filter(|name| name.database == statement.database).for_each(|name| catalog.forget(name));
                }
            }
        }
        catalog
    }

    /// How much of `segment` comes before the dump.
    pub fn len_before(&mut self, segment: &Segment) -> Result<usize, Error> {
        let mut len = 0;
        while let Ok(event) = RawEvent::read(&segment.bytes[len..], self.format) {
            self.format = Some(event.format);
            if self.is_past(&event, &Position::new(segment.file.clone(), segment.offset + len as u64))? {
                return Ok(len);
            }
            len += event.bytes.len();
        }
        Ok(segment.bytes.len())
    }

    fn is_past(&mut self, event: &RawEvent<'_>, at: &Position) -> Result<bool, Error> {
        let point = &self.dump.point;
        let Some(set) = &point.gtids else {
            let own = point.to_position().unwrap_or_default();
            let is_reached = own.is_after(&Position::new(at.file.clone(), 0)) == Some(true);
            let is_past = !point.holds(at, None);
            if self.replays && at.file == own.file && at.offset > own.offset {
                let reason =
                    format!("no event starts at {own}, where the dump was taken, so these are another server's logs");
                return Err(Error::Refused(reason));
            }
            return self.begin(is_reached, &own.to_string()).map(|()| is_past);
        };
        let kinds = [EventType::PREVIOUS_GTIDS, EventType::GTID, EventType::GTID_TAGGED, EventType::ANONYMOUS_GTID];
        match kinds.contains(&event.header.kind).then(|| event.parse()) {
            Some(Ok(Event::PreviousGtids(earlier))) => {
                let (is_reached, set) = (earlier.is_subset(set), set.to_string());
                self.begin(is_reached, &set).map(|()| false)
            }
            Some(Ok(Event::Gtid(start))) if start.gtid.is_none() && self.replays => Err(Error::Refused(format!(
                "{at}: this transaction has no GTID, so the dump's do not tell whether it has it; give --start-position"
            ))),
            Some(Ok(Event::Gtid(start))) => Ok(!point.holds(at, start.gtid.as_ref())),
            _ => Ok(false),
        }
    }

    /// Takes note of whether the logs reach back to the dump, which was taken `at` some place.
    fn begin(&mut self, is_reached: bool, at: &str) -> Result<(), Error> {
        if std::mem::replace(&mut self.has_begun, true) || is_reached {
            return Ok(());
        }
        let gap = format!("the dump was taken at {at}, and these logs do not reach back to there");
        if self.replays {
            return Err(Error::Refused(format!("{gap}; give the earlier files too, or choose a --start-position")));
        }
        log::warn!("{gap}, so any DDL in between is missed");
        Ok(())
    }

    pub fn hand_to(&self, decoder: &mut Decoder) {
        let catalog = &self.dump.catalog;
        let databases = BTreeSet::from_iter(catalog.tables().map(|table| table.name.database.clone()));
        let with_defaults = databases.into_iter().filter(|name| catalog.database_encoding(name).charset.is_some());
        decoder.adopt(catalog, &Vec::from_iter(with_defaults), None);
    }
}
