//! The `source` block, and the clock that ends an envelope.

use std::time::SystemTime;

use crate::change::{Entry, Op};
use crate::format::json::FileName;
use crate::format::{GtidWriter, TopicPrefix};
use crate::value::digits::push_unsigned;
use crate::value::{BlockWriter, push_string};

/// The parts of the block that depend only on the table.
#[derive(Debug)]
pub struct Names {
    database: Vec<u8>,
    table: Vec<u8>,
}

impl Names {
    pub fn new(entry: &Entry) -> Self {
        let (mut database, mut table) = (br#","db":"#.to_vec(), br#","table":"#.to_vec());
        push_string(&mut database, entry.database());
        database.extend_from_slice(br#","sequence":null,"ts_us":"#);
        match entry.table_name() {
            Some(name) => push_string(&mut table, name),
            None => table.extend_from_slice(b"null"),
        }
        table.extend_from_slice(br#","server_id":"#);
        Self { database, table }
    }
}

/// Writes the block, which is the same for all of an event's rows but for the row's number.
#[derive(Debug, Default)]
pub struct Source {
    opening: String,
    /// The event that the texts below are for: its table, offset, timestamp, server and operation.
    event: Option<(u64, u64, u32, u32, Op)>,
    before_row: Vec<u8>,
    after_row: Vec<u8>,
    /// The envelope's last fields, with the time at which the event was reached.
    pub clock: Vec<u8>,
    file: FileName,
    gtid: GtidWriter,
}

impl Source {
    pub fn new(name: &TopicPrefix) -> Self {
        let version = env!("CARGO_PKG_VERSION");
        let opening = format!(r#""source":{{"version":"{version}","connector":"mysql","name":"{name}","ts_ms":"#);
        Self { opening, ..Self::default() }
    }

    /// Appends `"source":{...}`.
    #[inline(always)]
    pub fn write(&mut self, entry: &Entry, names: &Names, row: u64, out: &mut BlockWriter<'_>) {
        let origin = &entry.origin;
        let event =
            entry.table().map(|table| (table.id, origin.position.offset, origin.timestamp, origin.server_id, entry.op));
        if self.file.update(&origin.position) || event.is_none() || event != self.event {
            self.event = event;
            self.start_event(entry, names);
        }
        out.push_slice(&self.before_row);
        // A snapshot's rows are counted over a whole table, which an int32 may not hold.
        out.slot(|out| push_unsigned(out, if entry.op == Op::Read { 0 } else { row }));
        out.push_slice(&self.after_row);
    }

    fn start_event(&mut self, entry: &Entry, names: &Names) {
        let (origin, is_read, out) = (&entry.origin, entry.op == Op::Read, &mut self.before_row);
        let millis = u64::from(origin.timestamp) * 1000;
        out.clear();
        out.extend_from_slice(self.opening.as_bytes());
        push_unsigned(out, millis);
        out.extend_from_slice(if is_read { br#","snapshot":"true""# } else { br#","snapshot":"false""# });
        out.extend_from_slice(&names.database);
        push_unsigned(out, millis * 1000);
        out.extend_from_slice(br#","ts_ns":"#);
        push_unsigned(out, millis * 1_000_000);
        out.extend_from_slice(&names.table);
        push_unsigned(out, if is_read { 0 } else { origin.server_id.into() });
        out.extend_from_slice(br#","gtid":"#);
        self.gtid.write_json(origin.gtid.as_ref(), out);
        out.extend_from_slice(br#","file":"#);
        out.extend_from_slice(&self.file.text);
        out.extend_from_slice(br#","pos":"#);
        push_unsigned(out, origin.position.offset);
        out.extend_from_slice(br#","row":"#);

        let out = &mut self.after_row;
        out.clear();
        out.extend_from_slice(br#","thread":"#);
        match entry.table().and(origin.thread_id) {
            Some(thread) => push_unsigned(out, thread.into()),
            None => out.extend_from_slice(b"null"),
        }
        out.extend_from_slice(br#","query":null}"#);

        let nanos = now_nanos();
        self.clock.clear();
        for (name, count) in
            [(br#","ts_ms":"#, nanos / 1_000_000), (br#","ts_us":"#, nanos / 1000), (br#","ts_ns":"#, nanos)]
        {
            self.clock.extend_from_slice(name);
            push_unsigned(&mut self.clock, count);
        }
        self.clock.push(b'}');
    }
}

pub fn now_nanos() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}
