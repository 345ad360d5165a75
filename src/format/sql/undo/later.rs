//! What has become of the tables since the range that an undo reverses.

use crate::change::{Entry, Filter, Position, Referrer, Table};
use crate::schema::{Catalog, TableName};
use crate::source::{Error, Files, Input};

/// The tables that a server has now, whether or not they are selected.
#[derive(Debug)]
pub struct PresentTables {
    pub catalog: Catalog,
    /// Whether the account sees every database, so that no foreign key can be missing.
    pub is_whole: bool,
}

impl PresentTables {
    pub fn referrers(&self, table: &Table, filter: &Filter) -> Vec<Referrer> {
        Referrer::all(&self.catalog, &TableName::new(&table.database, &table.name), filter)
    }
}

/// Where the statements after the range can be read.
#[derive(Default)]
pub enum LaterLog {
    #[default]
    Nowhere,
    Files(Vec<Input>),
    #[cfg(feature = "driver")]
    Server(Box<crate::source::FileHistory>),
}

impl LaterLog {
    /// Gives `each` the DDL and truncations from `start` on, of every table.
    pub fn read(self, start: &Position, each: &mut dyn FnMut(&Entry)) -> Result<(), Error> {
        match self {
            Self::Nowhere => Ok(()),
            Self::Files(inputs) => Files::statements(inputs, start, each).map(drop),
            #[cfg(feature = "driver")]
            Self::Server(history) => history.statements(start, each),
        }
    }
}

impl std::fmt::Debug for LaterLog {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("LaterLog")
    }
}
