//! The table on the target that holds each stream's checkpoint, and the DDL that it is in the middle of.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Error;
use super::session::{Session, database_creation, listing};
use crate::change::{Checkpoint, Position};
use crate::schema::TableName;
use crate::schema::quote::{quote_text, text_literal};
use crate::sink::pieces::Pieces;

const TABLE: &str = "rowtide_checkpoints";
/// Matches the name of every table that a target keeps for itself.
pub(super) const OWN_TABLES: &str = "rowtide_(checkpoints|(renaming|renamed)_[0-9a-f]{8})";
/// Long enough for the server to notice that a killed process has gone.
const LOCK_SECONDS: u32 = 5;
/// The silence after which the target releases the lock of a process whose machine has gone.
const LOCK_LAPSES_SECONDS: u32 = 3600;
const LARGEST_PART: usize = 256 << 10;

/// The last DDL that was begun after the stored checkpoint. All changes before it are committed.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Intent {
    pub position: Position,
    pub gtid: Option<String>,
    pub steps: Vec<Step>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Step {
    pub sql: String,
    /// For a step that must not be repeated, a query that finds a row once it has happened.
    pub evidence: Option<String>,
}

/// What an earlier run left.
pub(super) struct Stored {
    pub checkpoint: Option<Checkpoint>,
    pub intent: Option<Intent>,
    pub steps_done: usize,
}

pub(super) struct Store {
    table: TableName,
    subject: Arc<str>,
    /// The stream's name, as a literal and as messages show it.
    name: String,
    label: String,
    pieces: Pieces,
    /// The checkpoint's parts as the target has them. Most hold the schema, and seldom need writing again.
    parts: Vec<Vec<u8>>,
    intent_parts: Vec<Vec<u8>>,
}

impl Store {
    pub fn new(database: &str, name: &str) -> Self {
        let table = TableName::new(database, TABLE);
        Self {
            subject: table.to_string().into(),
            table,
            name: text_literal(name),
            label: quote_text(name),
            pieces: Pieces::default(),
            parts: Vec::new(),
            intent_parts: Vec::new(),
        }
    }

    /// Tells this stream's locks and marks from those of others.
    pub fn tag(&self) -> String {
        format!("{:08x}", crc32fast::hash(format!("{}.{}", self.subject, self.label).as_bytes()))
    }

    /// The two names of a table whose renaming shows whether a RENAME has happened.
    pub fn witnesses(&self) -> [TableName; 2] {
        ["renaming", "renamed"]
            .map(|word| TableName::new(&self.table.database, format!("rowtide_{word}_{}", self.tag())))
    }

    /// Locks the stream's name for as long as the session lasts, which includes any statement that it has begun.
    pub fn lock(&self, session: &mut Session) -> Result<(), Error> {
        session.connection.execute(format!("SET wait_timeout = {LOCK_LAPSES_SECONDS}"))?;
        let lock = format!("'rowtide {}'", self.tag());
        let rows =
            session.query(&self.subject, format!("SELECT GET_LOCK({lock}, {LOCK_SECONDS}), IS_USED_LOCK({lock})"))?;
        match rows.one()?.optional::<u8>(0)? {
            Some(1) => Ok(()),
            _ => Err(Error::Locked { name: self.label.clone(), holder: rows.one()?.optional(1)?.unwrap_or(0) }),
        }
    }

    pub fn load(&mut self, session: &mut Session) -> Result<Stored, Error> {
        let table = self.table.quoted();
        if session.query(&self.subject, listing(&self.table, "1"))?.is_empty() {
            session.query(&self.subject, database_creation(&self.table))?;
            let columns = "name VARBINARY(255), item VARBINARY(16), part INT, data MEDIUMBLOB NOT NULL";
            let create = format!("CREATE TABLE IF NOT EXISTS {table} ({columns}, PRIMARY KEY (name, item, part))");
            session.query(&self.subject, create + " ENGINE=InnoDB")?;
        }
        let select = format!("SELECT item, data FROM {table} WHERE name = {} ORDER BY item, part", self.name);
        let mut steps_done = 0;
        for row in session.query(&self.subject, select)?.iter() {
            let data = row.bytes(1)?.unwrap_or_default();
            match &*row.get::<String>(0)? {
                "checkpoint" => self.parts.push(data.to_vec()),
                "ddl" => self.intent_parts.push(data.to_vec()),
                _ => steps_done = row.get(1)?,
            }
        }
        let damaged =
            |error: &dyn std::error::Error| Error::Refused(format!("{} on the target: {error}", self.subject));
        let checkpoint = (!self.parts.is_empty()).then(|| Checkpoint::from_json(&self.parts.concat()));
        let intent = (!self.intent_parts.is_empty()).then(|| serde_json::from_slice(&self.intent_parts.concat()));
        Ok(Stored {
            checkpoint: checkpoint.transpose().map_err(|error| damaged(&error))?,
            intent: intent.transpose().map_err(|error| damaged(&error))?,
            steps_done,
        })
    }

    /// Adds the checkpoint, and the DDL that is about to begin if there is any, to the open transaction.
    pub fn save(
        &mut self,
        session: &mut Session,
        checkpoint: &Checkpoint,
        intent: Option<&Intent>,
    ) -> Result<(), Error> {
        self.pieces.update(checkpoint);
        let json = self.pieces.to_json().map_err(|error| Error::Refused(error.to_string()))?;
        let size = LARGEST_PART.min(session.budget() / 3);
        // The position varies in length, and would shift the schema that follows it.
        let (head, tail) = json.split_at(memchr::memmem::find(&json, br#""catalog":"#).unwrap_or(0));
        let parts: Vec<_> = head.chunks(size).chain(tail.chunks(size)).map(<[u8]>::to_vec).collect();
        self.replace(session, "checkpoint", &self.parts, &parts)?;
        let intent = intent.map_or(Vec::new(), |intent| serde_json::to_vec(intent).expect("it has no maps"));
        let intent_parts: Vec<_> = intent.chunks(size).map(<[u8]>::to_vec).collect();
        self.replace(session, "ddl", &self.intent_parts, &intent_parts)?;
        self.parts = parts;
        self.intent_parts = intent_parts;
        if !intent.is_empty() {
            session.queue(&self.subject, self.steps_done_sql(0).as_bytes())?;
        }
        Ok(())
    }

    /// The statement that records how many steps of the DDL are done.
    pub fn steps_done_sql(&self, count: usize) -> String {
        format!("REPLACE INTO {} VALUES ({}, 'steps done', 0, '{count}')", self.table.quoted(), self.name)
    }

    /// Touches rows by their whole keys, since a range would lock other streams out of the rows beside it.
    fn replace(&self, session: &mut Session, item: &str, old: &[Vec<u8>], new: &[Vec<u8>]) -> Result<(), Error> {
        let (table, name) = (self.table.quoted(), &self.name);
        for part in (0..old.len().max(new.len())).filter(|&part| old.get(part) != new.get(part)) {
            let sql = match new.get(part).map(const_hex::encode) {
                Some(data) => format!("REPLACE INTO {table} VALUES ({name}, '{item}', {part}, x'{data}')"),
                None => format!("DELETE FROM {table} WHERE name = {name} AND item = '{item}' AND part = {part}"),
            };
            session.queue(&self.subject, sql.as_bytes())?;
        }
        Ok(())
    }
}
