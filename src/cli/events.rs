//! `rowtide events`.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::PathBuf;
use std::sync::Arc;

use rowtide::binlog::{self, Event, RawEvent, RowPlan, RowsEvent};
use rowtide::change::{self, Position};
use rowtide::format::{local_time, printable};
use rowtide::inspect::{Located, Visitor, shown_sql, walk};
use rowtide::source::Input;
use serde_json::{Value, json};

use super::range::{RangeArgs, parse_position};
use super::{Failure, terminal, window};

/// Print one line for each raw event in binlog files
#[derive(clap::Args)]
pub struct Events {
    /// Binlogs or relay logs (plain, .gz or .zst), a folder of them, an index file, or `-` for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON objects
    #[arg(long)]
    json: bool,
    /// Start with the event at this offset of the first file
    #[arg(long, short = 'j', value_name = "[FILE:]POS", value_parser = parse_position)]
    start_position: Option<Position>,
    /// Stop before the event at this offset of the last file
    #[arg(long, value_name = "[FILE:]POS", value_parser = parse_position)]
    stop_position: Option<Position>,
}

impl Events {
    pub fn run(self) -> Result<(), Failure> {
        let mut inputs = Input::find(&self.files)?;
        let names: Vec<_> = inputs.iter().map(Input::name).collect();
        let bounds = RangeArgs {
            start_position: self.start_position,
            stop_position: self.stop_position,
            ..RangeArgs::default()
        };
        let range = bounds.range_in(&names)?;
        window::check_positions(&range, &names)?;
        let (start, stop) = (range.start_position, range.stop_position);
        inputs.retain(|input| {
            let (first, last) = (Position::new(input.name(), 0), Position::new(input.name(), u64::MAX));
            !lies_outside(&first, &None, &stop) && !lies_outside(&last, &start, &None)
        });
        let (total, read) = (inputs.iter().map(Input::stored_len).sum(), Arc::default());
        let out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        let mut lister =
            Lister { out, json: self.json, start, stop, listed: 0, is_done: false, maps: Vec::new(), time: None };
        let walked = terminal::with_byte_progress(total, &read, true, || walk(inputs, read.clone(), &mut lister));
        lister.out.flush()?;
        if walked.is_ok() && lister.listed == 0 {
            log::info!("no events: none in these logs starts between the positions given");
        }
        walked
    }
}

fn lies_outside(position: &Position, start: &Option<Position>, stop: &Option<Position>) -> bool {
    start.as_ref().is_some_and(|start| start.is_after(position) == Some(true))
        || stop.as_ref().is_some_and(|stop| stop.is_after(position) == Some(false))
}

struct Lister {
    out: BufWriter<StdoutLock<'static>>,
    json: bool,
    start: Option<Position>,
    stop: Option<Position>,
    listed: u64,
    is_done: bool,
    /// The current statement's tables.
    maps: Vec<Mapped>,
    /// The last event's time, and its text.
    time: Option<(u32, String)>,
}

struct Mapped {
    id: u64,
    database: String,
    table: String,
    plan: Option<RowPlan>,
}

/// What an event says, by name. A null is a fact that it does not give.
type Fields = Vec<(&'static str, Value)>;

macro_rules! fields {
    ($($name:ident: $value:expr),* $(,)?) => { vec![$((stringify!($name), json!($value))),*] };
}

impl Lister {
    fn fields(&mut self, event: &RawEvent<'_>) -> Result<Fields, binlog::Error> {
        let text = String::from_utf8_lossy;
        Ok(match event.parse()? {
            Event::FormatDescription(log) => {
                fields![server_version: log.server_version, checksums: log.format.checksums]
            }
            Event::Rotate { file, position } => fields![next_file: file, next_pos: position],
            Event::Incident { code, message } => fields![code: code, message: text(message)],
            Event::Gtid(start) => fields![
                gtid: start.gtid.map(|gtid| gtid.to_string()),
                last_committed: start.last_committed,
                sequence_number: start.sequence_number,
                commit_micros: start.commit_micros,
                transaction_bytes: start.transaction_len,
            ],
            Event::MariaDbGtid(start) => fields![gtid: start.gtid.to_string(), xa: start.xa.map(|id| id.to_string())],
            Event::PreviousGtids(gtids) => fields![gtids: gtids.to_string()],
            Event::Query(query) | Event::LoadQuery { query, .. } => fields![
                thread_id: query.thread_id,
                db: Some(text(query.database)).filter(|name| !name.is_empty()),
                seconds: Some(query.duration.cast_signed()).filter(|&seconds| seconds != 0),
                error_code: Some(query.error_code).filter(|&code| code != 0),
                sql: shown_sql(event)?,
            ],
            Event::RowsQuery(_) => fields![sql: shown_sql(event)?],
            Event::Xid(xid) => fields![xid: xid],
            Event::XaPrepare { one_phase, id } => fields![xa: id.to_string(), one_phase: one_phase],
            Event::TableMap(described) => {
                let ((database, table), map) = (described.names()?, described.read().ok());
                let plan = map.as_ref().and_then(|map| RowPlan::new(&map.columns, event.format.server).ok());
                self.maps.push(Mapped { id: described.table_id, database: database.into(), table: table.into(), plan });
                fields![db: database, table: table, table_id: described.table_id, columns: map.map(|map| map.columns.len())]
            }
            Event::Rows(rows) => self.rows(&rows),
            Event::Payload(payload) => fields![compressed: payload.compressed, raw_bytes: payload.inflated_len],
            Event::LastInsertId(id) => fields![last_insert_id: id],
            Event::InsertId(id) => fields![insert_id: id],
            Event::Rand(seeds) => fields![seeds: seeds],
            // Its value may be a password that the next statement uses.
            Event::UserVar { name, .. } => fields![name: text(name)],
            Event::LoadBlock { file_id, .. } | Event::DeleteFile { file_id } | Event::OldExecuteLoad { file_id } => {
                fields![file_id: file_id]
            }
            Event::OldLoad { database, table } => fields![db: text(database), table: text(table)],
            Event::TransactionContext { server_uuid, thread_id } => {
                fields![server_uuid: text(server_uuid), thread_id: thread_id]
            }
            Event::ViewChange { view_id, sequence } => fields![view_id: text(view_id), sequence: sequence],
            Event::BinlogCheckpoint { file } => fields![oldest_needed: file],
            _ => Fields::new(),
        })
    }

    fn rows(&mut self, event: &RowsEvent<'_>) -> Fields {
        let map = self.maps.iter().rfind(|map| map.id == event.table_id);
        let fields = fields![
            db: map.map(|map| &map.database),
            table: map.map(|map| &map.table),
            table_id: event.table_id,
            rows: map.and_then(|map| map.plan.as_ref()?.count(event.rows).ok()),
        ];
        if event.has(RowsEvent::STATEMENT_END) {
            self.maps.clear();
        }
        fields
    }

    fn write_json(&mut self, located: &Located<'_>, fields: Fields) -> io::Result<()> {
        let header = &located.event.header;
        let common = fields![
            file: **located.file,
            pos: located.offset,
            in_payload: located.in_payload,
            bytes: header.len,
            ts_ms: u64::from(header.timestamp) * 1000,
            server_id: header.server_id,
        ];
        write!(self.out, r#"{{"type":"{}""#, header.kind)?;
        common.iter().chain(&fields).try_for_each(|(name, value)| write!(self.out, r#","{name}":{value}"#))?;
        writeln!(self.out, "}}")
    }

    fn write_text(&mut self, located: &Located<'_>, fields: Fields) -> io::Result<()> {
        let header = &located.event.header;
        self.time.take_if(|(time, _)| *time != header.timestamp);
        let (_, time) = self.time.get_or_insert_with(|| (header.timestamp, local_time(header.timestamp.into())));
        let kind = format!("{}{}", if located.in_payload { "  " } else { "" }, header.kind);
        write!(self.out, "{}:{:<10} {time}  {kind:<19} {:>7} B ", printable(located.file), located.offset, header.len)?;
        for (name, value) in fields {
            match value {
                Value::Null => {}
                Value::String(text) => write!(self.out, " {name}={}", printable(&text))?,
                value => write!(self.out, " {name}={value}")?,
            }
        }
        writeln!(self.out)
    }
}

impl Visitor for Lister {
    type Error = Failure;

    fn event(&mut self, located: &Located<'_>) -> Result<(), Failure> {
        let position = located.position();
        self.is_done |= lies_outside(&position, &None, &self.stop);
        let is_outside = self.is_done || lies_outside(&position, &self.start, &None);
        // The first rows events listed may need a table map from before the start.
        if is_outside && located.event.header.kind != binlog::EventType::TABLE_MAP {
            return Ok(());
        }
        let fields = self.fields(&located.event).map_err(|cause| change::Error::new(position, cause))?;
        if !is_outside {
            self.listed += 1;
            if self.json { self.write_json(located, fields)? } else { self.write_text(located, fields)? }
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.is_done
    }

    fn end_transaction(&mut self) {
        self.maps.clear();
    }
}
