//! A dump that was taken at some place in the files being read.

use std::collections::BTreeSet;

use super::Error;
use super::open_log::sound_events;
use crate::binlog::{Event, EventType, Gtid, LogFormat, RawEvent};
use crate::change::{Decoder, Position, Segment};
use crate::schema::{Dump, DumpCoordinates};
use crate::setting::START_POSITION;

impl DumpCoordinates {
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

/// What is to happen at a dump's place in the log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Its tables hold from there on.
    Schema,
    /// The same, and the output is to be applied on top of it, so the logs must reach back to there.
    Replay,
    /// The reading ends.
    End,
}

/// A dump whose place in the log is still to come.
pub(super) struct PendingDump {
    dump: Dump,
    pub purpose: Purpose,
    format: Option<LogFormat>,
    /// Whether it has yet to be checked that the logs reach back to it.
    checks_start: bool,
}

impl PendingDump {
    pub fn new(dump: Dump, purpose: Purpose) -> Box<Self> {
        Box::new(Self { dump, purpose, format: None, checks_start: purpose != Purpose::End })
    }

    /// How much of `segment` comes before the dump.
    pub fn len_before(&mut self, segment: &Segment) -> Result<usize, Error> {
        let mut len = 0;
        for event in sound_events(&segment.bytes, self.format) {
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
        let replays = self.purpose == Purpose::Replay;
        let Some(set) = &point.gtids else {
            let own = point.to_position().unwrap_or_default();
            let is_reached = own.is_after(&Position::new(at.file.clone(), 0)) == Some(true);
            let is_past = !point.holds(at, None);
            if replays && at.file == own.file && at.offset > own.offset {
                let reason =
                    format!("no event starts at {own}, where the dump was taken, so these are another server's logs");
                return Err(Error::Refused(reason));
            }
            return self.check_start(is_reached, &own.to_string()).map(|()| is_past);
        };
        let kinds = [EventType::PREVIOUS_GTIDS, EventType::GTID, EventType::GTID_TAGGED, EventType::ANONYMOUS_GTID];
        match kinds.contains(&event.header.kind).then(|| event.parse()) {
            Some(Ok(Event::PreviousGtids(earlier))) => {
                let (is_reached, set) = (earlier.is_subset(set), set.to_string());
                self.check_start(is_reached, &set).map(|()| false)
            }
            Some(Ok(Event::Gtid(start))) if start.gtid.is_none() && replays => Err(Error::Refused(format!(
                "{at}: this transaction has no GTID, so the dump's do not tell whether it has it; give {START_POSITION}"
            ))),
            Some(Ok(Event::Gtid(start))) => Ok(!point.holds(at, start.gtid.as_ref())),
            _ => Ok(false),
        }
    }

    /// Acts, once, on whether the logs reach back to the dump, which was taken `at` some place.
    fn check_start(&mut self, is_reached: bool, at: &str) -> Result<(), Error> {
        if !std::mem::take(&mut self.checks_start) || is_reached {
            return Ok(());
        }
        let gap = format!("the dump was taken at {at}, and these logs do not reach back to there");
        if self.purpose == Purpose::Replay {
            return Err(Error::Refused(format!("{gap}; give the earlier files too, or choose a {START_POSITION}")));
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
