//! A statement as it was logged, kept so that it can be run again.

use std::fmt;

use super::command::Object;
use super::sql::{self, Dialect, Parsed};
use super::{Catalog, Statement};
use crate::binlog::Session;
use crate::value::Charset;

/// A statement with its session. Most readers need none of this, so nothing is worked out until it is asked for.
pub(crate) struct Logged {
    /// It may hold a password.
    sql: Vec<u8>,
    database: String,
    /// All the rest.
    statement: Statement<'static>,
    pub session: Session<'static>,
    /// The ids of the collations that MariaDB's session took for charsets' defaults.
    pub charset_collations: Vec<u16>,
    /// The tables before it ran.
    catalog: Catalog,
}

impl Logged {
    pub fn new(statement: &Statement<'_>, session: &Session<'_>, catalog: &Catalog) -> Self {
        let pairs = session.charset_collations.as_chunks().0.iter();
        Self {
            sql: statement.sql.into(),
            database: statement.database.into(),
            statement: Statement { sql: b"", database: "", ..*statement },
            session: Session { time_zone: None, databases: None, charset_collations: &[], ..*session },
            charset_collations: pairs.map(|&[_, _, low, high]| u16::from_le_bytes([low, high])).collect(),
            catalog: catalog.clone(),
        }
    }

    pub fn original(&self) -> Original<'_> {
        let statement = Statement { sql: &self.sql, database: &self.database, ..self.statement };
        let Parsed { dialect, object, .. } = Parsed::of(&statement);
        Original { statement, dialect, object }
    }

    /// Whether every table that `database` had is known.
    pub fn knows_all_of(&self, database: &str) -> bool {
        self.catalog.database(database).is_some_and(|database| database.complete)
    }
}

impl fmt::Debug for Logged {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Logged").finish_non_exhaustive()
    }
}

/// The text of a [`Logged`] statement, with no password masked.
pub(crate) struct Original<'a> {
    statement: Statement<'a>,
    dialect: Dialect,
    object: Object,
}

impl Original<'_> {
    pub fn bytes(&self) -> (Charset, &[u8]) {
        (self.dialect.charset, self.statement.sql)
    }

    pub fn has_password(&self) -> bool {
        sql::has_password(self.statement.sql, self.dialect)
    }

    pub fn object(&self) -> Object {
        self.object.clone()
    }

    /// If it creates or enables an event, the text in UTF-8 that leaves the event disabled.
    pub fn with_event_disabled(&self) -> Option<String> {
        sql::with_event_disabled(&self.statement, self.dialect)
    }
}
