//! A statement as it was logged, kept so that it can be run again.

use std::fmt;

use super::command::Object;
use super::sql::{self, Dialect};
use super::{Catalog, Statement};
use crate::binlog::Session;
use crate::value::Charset;

/// What reading a statement has shown of its text.
pub(crate) struct Wording {
    /// It is not the logged one if the server printed the text itself, or if MariaDB's `SET STATEMENT` set a mode.
    pub dialect: Dialect,
    pub object: Object,
}

/// A statement with its session.
pub(crate) struct Replayable {
    /// It may hold a password.
    sql: Vec<u8>,
    wording: Wording,
    pub session: Session<'static>,
    /// The ids of the collations that MariaDB's session took for charsets' defaults.
    pub charset_collations: Vec<u16>,
    /// The tables before it ran.
    catalog: Catalog,
}

impl Replayable {
    pub fn new(statement: &Statement<'_>, wording: Wording, session: &Session<'_>, catalog: &Catalog) -> Self {
        let pairs = session.charset_collations.as_chunks().0.iter();
        Self {
            sql: statement.sql.into(),
            wording,
            session: Session { time_zone: None, databases: None, charset_collations: &[], ..*session },
            charset_collations: pairs.map(|&[_, _, low, high]| u16::from_le_bytes([low, high])).collect(),
            catalog: catalog.clone(),
        }
    }

    /// The text, with no password masked.
    pub fn bytes(&self) -> (Charset, &[u8]) {
        (self.wording.dialect.charset, &self.sql)
    }

    pub fn has_password(&self) -> bool {
        sql::has_password(&self.sql, self.wording.dialect)
    }

    pub fn object(&self) -> Object {
        self.wording.object.clone()
    }

    /// If it creates or enables an event, the text in UTF-8 that leaves the event disabled.
    pub fn with_event_disabled(&self) -> Option<String> {
        sql::with_event_disabled(&self.sql, self.wording.dialect)
    }

    /// Whether every table that `database` had is known.
    pub fn knows_all_of(&self, database: &str) -> bool {
        self.catalog.database(database).is_some_and(|database| database.complete)
    }
}

impl fmt::Debug for Replayable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Replayable").finish_non_exhaustive()
    }
}
