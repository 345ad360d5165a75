//! Adding up events into [`Stats`].

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use super::{EventTotal, Located, Period, Stats, TableTotal, Transaction, Visitor};
use crate::binlog::{
    self, Event, EventType, GtidEvent, ImageEncoding, MariaDbGtidEvent, Query, RawEvent, RowPlan, RowsEvent, RowsKind,
    TableMapEvent,
};
use crate::change::{self, Cause, TableMapCache};
use crate::source::{self, FIRST_EVENT};

const MOST_TABLES_NAMED: usize = 8;

/// A [`Visitor`] that gathers [`Stats`]. Its memory grows only with the number of distinct tables.
pub struct Census {
    stats: Stats,
    /// How many transactions to rank.
    top: usize,
    /// The count and bytes of each type of event.
    events: Box<[(u64, u64); 256]>,
    /// The index of each table's totals.
    tables: HashMap<(String, String), usize>,
    /// That index for each table map, and how to count its rows if that is known.
    maps: TableMapCache<(usize, Option<RowPlan>)>,
    /// The open transaction, but for what follows.
    open: Transaction,
    open_tables: Vec<usize>,
    /// The earliest and the latest time that it shows.
    open_times: (u32, u32),
}

impl Census {
    /// A census that ranks the `top` largest and longest transactions.
    pub fn new(top: usize) -> Self {
        Self {
            stats: Stats::default(),
            top,
            events: Box::new([(0, 0); 256]),
            tables: HashMap::default(),
            maps: TableMapCache::default(),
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

    #[inline]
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
    fn count(&mut self, event: &RawEvent<'_>) -> Result<(), Cause> {
        match event.header.kind {
            EventType::TABLE_MAP => self.table_map(TableMapEvent::parse(event)?)?,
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

    #[inline]
    fn lasts_until(&mut self, time: u32) {
        self.open_times.1 = self.open_times.1.max(time);
    }

    #[inline]
    fn table_map(&mut self, event: TableMapEvent<'_>) -> Result<(), Cause> {
        let index = self.maps.find(&event).map_or_else(|| self.digest(event), Ok)?;
        self.maps.open(event.table_id, index).map(drop)
    }

    #[inline(never)]
    fn digest(&mut self, event: TableMapEvent<'_>) -> Result<usize, binlog::Error> {
        let ((database, table), totals) = (event.names()?, &mut self.stats.tables);
        let total = *self.tables.entry((database.into(), table.into())).or_insert_with(|| {
            totals.push(TableTotal { database: database.into(), table: table.into(), ..TableTotal::default() });
            totals.len() - 1
        });
        let plan = event.read().ok().and_then(|map| RowPlan::new(&map.columns, event.server).ok());
        Ok(self.maps.insert(event, (total, plan)))
    }

    #[inline]
    fn rows(&mut self, event: &RowsEvent<'_>, stored: u64) -> Result<(), binlog::Error> {
        let rows = event.rows;
        let bytes = stored - rows.data.len() as u64 + rows.inflated_len() as u64;
        if rows.encoding == ImageEncoding::Deflated {
            self.stats.compression.stored_bytes += stored;
            self.stats.compression.raw_bytes += bytes;
        }
        // With no map, it is the empty event that ends some statements, or its map is in an earlier relay log.
        if let Some((index, plan)) = self.maps.get(event.table_id) {
            let table = &mut self.stats.tables[*index];
            let total = match rows.kind {
                RowsKind::Insert => &mut table.insert,
                RowsKind::Update => &mut table.update,
                RowsKind::Delete => &mut table.delete,
            };
            let count = plan.as_ref().map(|plan| plan.count(rows)).transpose().map_err(|error| error.cause)?;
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
            self.maps.end_statement();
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
        if located.offset == FIRST_EVENT {
            self.stats.files += 1;
            self.stats.bytes += located.offset;
        }
        if !located.in_payload {
            self.stats.bytes += len;
            self.open.bytes += len;
        }
        let (count, bytes) = &mut self.events[usize::from(header.kind.0)];
        *count += 1;
        *bytes += len;
        // Events that a replica makes up have no time.
        if header.timestamp != 0 {
            self.open.commit = header.timestamp;
            self.open_times = (self.open_times.0.min(header.timestamp), self.open_times.1.max(header.timestamp));
        }
        self.count(&located.event).map_err(|cause| change::Error::new(located.position(), cause).into())
    }

    #[inline]
    fn end_transaction(&mut self) {
        self.open.seconds = self.open_times.1.saturating_sub(self.open_times.0);
        self.maps.end_statement();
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
#[inline]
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
