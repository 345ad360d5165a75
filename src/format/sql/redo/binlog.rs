//! A row as a BINLOG statement, which the server applies as a replica does: it fires no trigger, and stores each value
//! as it is given.

use std::ops::Range;

use bytes::Bytes;

use crate::binlog::{EventType, Header, ImageEncoding, RowImages, RowsEvent, RowsKind, ServerVersion};
use crate::change::{Change, Entry, Op};

/// Any id will do, since each statement has its own table map.
const TABLE_ID: [u8; 6] = [1, 0, 0, 0, 0, 0];
/// Every table map has this flag.
const EXACT_BIT_LENGTHS: u16 = 1;
/// MariaDB's flag for a session with `check_constraint_checks=0`.
const NO_CHECK_CONSTRAINTS: u16 = 1 << 7;

/// The row images of the last entry that was needed.
#[derive(Debug, Default)]
pub struct Images {
    /// The entry's own bytes, by which it is known again.
    of: Bytes,
    data: Vec<u8>,
    rows: Vec<Range<usize>>,
}

impl Images {
    /// The logged image of `change`, if that holds the change and nothing more.
    pub fn find<'a>(&'a mut self, change: &Change<'a>) -> Option<RowImages<'a>> {
        let entry = change.entry();
        let stored = entry.stored_rows()?;
        let (table, rows) = (&stored.table, stored.rows());
        let is_as_logged =
            entry.op != Op::Read && rows.encoding != ImageEncoding::Expanded && !table.logged_map.is_empty();
        if !is_as_logged || table.has_filtered_columns || table.row_end.is_some() {
            return None;
        }
        let encoding = if rows.encoding == ImageEncoding::Deflated { ImageEncoding::Plain } else { rows.encoding };
        if !std::ptr::eq(&*self.of, &*stored.bytes) {
            *self = Self::default();
            self.data = match rows.encoding {
                ImageEncoding::Deflated => {
                    table.plan.expand(rows, &mut Vec::new()).ok().filter(|it| it.encoding == encoding)?.data.into()
                }
                _ => rows.data.into(),
            };
            let mut rest = RowImages { encoding, data: &self.data, ..rows };
            while !rest.data.is_empty() {
                let start = self.data.len() - rest.data.len();
                table.plan.skip(&mut rest, |_, _, _| {}).ok()?;
                self.rows.push(start..self.data.len() - rest.data.len());
            }
            self.of = stored.bytes.clone();
        }
        let row = self.rows.get((change.row() - stored.first_row) as usize)?;
        Some(RowImages { encoding, data: &self.data[row.clone()], ..rows })
    }
}

/// Appends the statement that tells the server how the events of [`push_row`] are laid out.
pub fn push_description(entry: &Entry, server: ServerVersion, out: &mut Vec<u8>) {
    const HEAD_LEN: usize = 57;
    const KINDS: usize = 40;
    let (number, flavor) = (server.number, if server.is_mariadb() { "-MariaDB" } else { "" });
    let mut body = vec![4, 0];
    body.extend(format!("{}.{}.{}{flavor}", number / 10000, number / 100 % 100, number % 100).bytes());
    body.resize(HEAD_LEN - 1, 0);
    body.push(Header::LEN as u8);
    body.extend((1..=KINDS).map(|kind| match kind {
        15 => (HEAD_LEN + KINDS) as u8,
        19 | 23..=25 => 8,
        30..=32 | 39 => 10,
        _ => 0,
    }));
    // Checksums are off, but this event keeps the room for one.
    body.extend([0; 5]);
    push_statement(&event(entry, EventType::FORMAT_DESCRIPTION, &body), out);
    // MySQL now awaits the log's own GTIDs.
    out.extend_from_slice(b"/*!50700 SET gtid_next = 'AUTOMATIC' */;\n");
}

/// Appends the statement that applies `row`, which is one of `entry`'s.
pub fn push_row(entry: &Entry, row: RowImages<'_>, out: &mut Vec<u8>) {
    let Some(table) = entry.table() else { return };
    let map = [&TABLE_ID[..], &EXACT_BIT_LENGTHS.to_le_bytes(), &table.logged_map].concat();
    let flag = |is_set: bool, flag| if is_set { flag } else { 0 };
    let flags = RowsEvent::STATEMENT_END
        | flag(!entry.checked_foreign_keys(), RowsEvent::NO_FOREIGN_KEY_CHECKS)
        | flag(entry.logs_cascades(), RowsEvent::SQL_FOREIGN_KEYS)
        | flag(table.server.is_mariadb(), NO_CHECK_CONSTRAINTS);
    let offset = match row.kind {
        RowsKind::Insert => 0,
        RowsKind::Update => 1,
        RowsKind::Delete => 2,
    };
    let (kind, extra): (_, &[u8]) = match row.encoding {
        ImageEncoding::PartialJson => (EventType::PARTIAL_UPDATE_ROWS, &[2, 0]),
        _ if table.server.is_mysql_since(50600) => (EventType(EventType::WRITE_ROWS.0 + offset), &[2, 0]),
        _ => (EventType(EventType::WRITE_ROWS_V1.0 + offset), &[]),
    };
    let width = match (row.width as u16).to_le_bytes() {
        [low @ ..251, 0] => vec![low],
        [low, high] => vec![252, low, high],
    };
    let rows = [&TABLE_ID[..], &flags.to_le_bytes(), extra, &width, row.present, row.data].concat();
    push_statement(&[event(entry, EventType::TABLE_MAP, &map), event(entry, kind, &rows)].concat(), out);
}

fn event(entry: &Entry, kind: EventType, body: &[u8]) -> Vec<u8> {
    let [time, server, len] =
        [entry.origin.timestamp, entry.origin.server_id, (Header::LEN + body.len()) as u32].map(u32::to_le_bytes);
    // The position of the next event and the flags are zero.
    [&time[..], &[kind.0], &server, &len, &[0; 6], body].concat()
}

fn push_statement(events: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"BINLOG '");
    base64_simd::STANDARD.encode_append(events, out);
    out.extend_from_slice(b"';\n");
}
