//! Adding up events into [`Stats`].

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use super::{EventTotal, Located, Period, Stats, TableTotal, Transaction, Visitor};
use crate::binlog::{
    self, Encoding, Event, EventType, GtidEvent, MAGIC, MariaDbGtidEvent, Query, RawEvent, RowPlan, RowsEvent,
    RowsKind, ServerVersion, TableMapEvent,
};
use crate::{change, source};

/// Past this many bytes of table maps, their plans are made afresh.
const MOST_DESCRIBED: usize = 256 << 10;
const MOST_TABLES_NAMED: usize = 8;

/// A [`Visitor`] that gathers [`Stats`]. Its memory grows only with the number of distinct tables.
pub struct Census {
    stats: Stats,
    /// How many transactions to rank.
    top: usize,
    /// The count and bytes of each type of event.
    events: Box<[(u64, u64); 256]>,
    plans: Plans,
    /// The current statement's table ids, each with its index among the plans.
    maps: Vec<(u64, usize)>,
    /// The open transaction, but for what follows.
    open: Transaction,
    open_tables: Vec<usize>,
    /// The earliest and the latest time that it shows.
    open_times: (u32, u32),
}

/// Table maps that have been digested, found again by their bytes.
#[derive(Default)]
struct Plans {
    server: ServerVersion,
    indexes: HashMap<Box<[u8]>, usize>,
    /// The index of each one's totals, and how to count its rows if that is known.
    plans: Vec<(usize, Option<RowPlan>)>,
    described: usize,
    tables: HashMap<(String, String), usize>,
}

impl Plans {
    #[inline(never)]
    fn digest(&mut self, map: &TableMapEvent<'_>, totals: &mut Vec<TableTotal>) -> Result<usize, binlog::Error> {
        let (database, table) = map.names()?;
        let total = *self.tables.entry((database.into(), table.into())).or_insert_with(|| {
            totals.push(TableTotal { database: database.into(), table: table.into(), ..TableTotal::default() });
            totals.len() - 1
        });
        self.plans.push((total, map.read().ok().and_then(|map| RowPlan::new(&map.columns, self.server).ok())));
        self.indexes.insert(map.description.into(), self.plans.len() - 1);
        self.described += map.description.len();
        Ok(self.plans.len() - 1)
    }
}

impl Census {
    /// A census that ranks the `top` largest and longest transactions.
    pub fn new(top: usize) -> Self {
        Self {
            stats: Stats::default(),
            top,
            events: Box::new([(0, 0); 256]),
            plans: Plans::default(),
            maps: Vec::new(),
            open: Transaction::default(),
            open_tables: Vec::new(),
            open_times: (0, 0),
        }
    }

    /// The totals of the events visited.
    pub fn finish(self) -> Stats {
        let mut stats = self.stats;
        let totals = (0..=u8::MAX).zip(*self.events).filter(|(_, (count, _))| *count > 0);
        stats.events =
            totals.map(|(code, (count, bytes))| EventTotal { kind: EventType(code), count, bytes }).collect();
        stats.events.sort_by_key(|total| Reverse(total.bytes));
        stats.tables.retain(|table| table.bytes() > 0);
        stats.tables.sort_by_key(|table| Reverse(table.bytes()));
        stats
    }

    #[inline(always)]
    fn begin(&mut self, located: &Located<'_>) {
        let open = &mut self.open;
        if !Arc::ptr_eq(&open.start.file, located.file) {
            open.start.file = located.file.clone();
        }
        (open.start.offset, open.bytes, open.rows, open.gtid, open.thread_id) = (located.offset, 0, 0, None, None);
        self.open_times = (u32::MAX, 0);
        self.open_tables.clear();
    }

    #[inline(always)]
    fn count(&mut self, event: &RawEvent<'_>) -> Result<(), binlog::Error> {
        match event.header.kind {
            EventType::TABLE_MAP => self.table_map(&TableMapEvent::parse(event)?, event.format.server)?,
            kind if kind.holds_rows() => self.rows(&RowsEvent::parse(event)?, event.header.len.into())?,
            EventType::QUERY | EventType::QUERY_COMPRESSED => {
                let query = Query::parse(event)?;
                self.open.thread_id = Some(query.thread_id);
                // On a replica this holds the lag too, and is negative if its clock is behind.
                self.lasts_until(event.header.timestamp.saturating_add(query.duration.cast_signed().max(0) as u32));
            }
            EventType::GTID | EventType::ANONYMOUS_GTID | EventType::GTID_TAGGED => {
                let event = GtidEvent::parse(event)?;
                self.open.gtid = event.gtid;
                self.lasts_until(event.commit_micros.map_or(0, |micros| (micros / 1_000_000) as u32));
            }
            EventType::MARIADB_GTID => self.open.gtid = Some(MariaDbGtidEvent::parse(event)?.gtid),
            EventType::TRANSACTION_PAYLOAD => {
                if let Event::Payload(payload) = event.parse()? {
                    self.stats.compression.stored_bytes += u64::from(event.header.len);
                    self.stats.compression.raw_bytes += payload.inflated_len.unwrap_or(payload.data.len() as u64);
                }
            }
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn lasts_until(&mut self, time: u32) {
        self.open_times.1 = self.open_times.1.max(time);
    }

    #[inline(always)]
    fn table_map(&mut self, map: &TableMapEvent<'_>, server: ServerVersion) -> Result<(), binlog::Error> {
        let plans = &mut self.plans;
        if plans.server != server || (self.maps.is_empty() && plans.described > MOST_DESCRIBED) {
            *plans = Plans { server, tables: std::mem::take(&mut plans.tables), ..Plans::default() };
            self.maps.clear();
        }
        let index = match plans.indexes.get(map.description) {
            Some(&index) => index,
            None => plans.digest(map, &mut self.stats.tables)?,
        };
        self.maps.push((map.table_id, index));
        Ok(())
    }

    #[inline(always)]
    fn rows(&mut self, event: &RowsEvent<'_>, stored: u64) -> Result<(), binlog::Error> {
        let rows = event.rows;
        let bytes = stored - rows.data.len() as u64 + rows.inflated_len() as u64;
        if rows.encoding == Encoding::Deflated {
            self.stats.compression.stored_bytes += stored;
            self.stats.compression.raw_bytes += bytes;
        }
        // With no map, it is the empty event that ends some statements, or its map is in an earlier relay log.
        if let Some(&(_, index)) = self.maps.iter().rfind(|(id, _)| *id == event.table_id) {
            let (index, plan) = &self.plans.plans[index];
            let table = &mut self.stats.tables[*index];
            let total = match rows.kind {
                RowsKind::Insert => &mut table.insert,
                RowsKind::Update => &mut table.update,
                RowsKind::Delete => &mut table.delete,
            };
            let count = plan.as_ref().map(|plan| plan.count(rows)).transpose();
            let count = count.map_err(|_| binlog::Error::Malformed("row image"))?;
            total.uncounted_events += u64::from(count.is_none());
            total.bytes += bytes;
            for sum in [&mut total.rows, &mut self.open.rows, &mut self.stats.rows] {
                *sum += count.unwrap_or(0);
            }
            if self.open_tables.len() < MOST_TABLES_NAMED && !self.open_tables.contains(index) {
                self.open_tables.push(*index);
            }
        }
        if event.has(RowsEvent::STATEMENT_END) {
            self.maps.clear();
        }
        Ok(())
    }
}

impl Visitor for Census {
    type Error = source::Error;

    #[inline(always)]
    fn event(&mut self, located: &Located<'_>) -> Result<(), source::Error> {
        let (header, len) = (&located.event.header, u64::from(located.event.header.len));
        if located.opens {
            self.begin(located);
        }
        if located.offset == MAGIC.len() as u64 {
            self.stats.files += 1;
            self.stats.bytes += located.offset;
        }
        if !located.in_payload {
            self.stats.bytes += len;
            self.open.bytes += len;
        }
        let (count, bytes) = &mut self.events[usize::from(header.kind.0)];
        (*count, *bytes) = (*count + 1, *bytes + len);
        // Events that a replica makes up have no time.
        if header.timestamp != 0 {
            self.open.commit = header.timestamp;
            self.open_times = (self.open_times.0.min(header.timestamp), self.open_times.1.max(header.timestamp));
        }
        self.count(&located.event).map_err(|cause| change::Error::new(located.position(), cause).into())
    }

    #[inline(always)]
    fn end_transaction(&mut self) {
        self.open.seconds = self.open_times.1.saturating_sub(self.open_times.0);
        self.maps.clear();
        let (stats, open) = (&mut self.stats, &self.open);
        stats.transactions += 1;
        stats.first_commit = Some(stats.first_commit.map_or(open.commit, |first| first.min(open.commit)));
        stats.last_commit = stats.last_commit.max(Some(open.commit));
        stats.timeline.add(Period { start: open.commit, transactions: 1, rows: open.rows, bytes: open.bytes });
        let name = |&index: &usize| format!("{}.{}", stats.tables[index].database, stats.tables[index].table);
        let named = || Transaction { tables: self.open_tables.iter().map(name).collect(), ..open.clone() };
        rank(&mut stats.largest, self.top, open, |transaction| transaction.bytes, named);
        rank(&mut stats.longest, self.top, open, |transaction| transaction.seconds.into(), named);
    }
}

/// Keeps the `top` transactions by `measure`, the greatest first, and the earlier of two that are equal.
#[inline(always)]
fn rank(
    ranked: &mut Vec<Transaction>,
    top: usize,
    open: &Transaction,
    measure: impl Fn(&Transaction) -> u64,
    named: impl Fn() -> Transaction,
) {
    let to_beat = if ranked.len() < top { 0 } else { ranked.last().map_or(u64::MAX, &measure) };
    if measure(open) > to_beat {
        ranked.insert(ranked.partition_point(|other| measure(other) >= measure(open)), named());
        ranked.truncate(top);
    }
}
