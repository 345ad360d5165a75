//! Stand-ins for the types that need the `driver` feature. They have no values, so a function that may ask a server
//! keeps its signature without that feature, and can be given only `None`.

use crate::change::{History, HistoryError, Position};
use crate::schema::{Catalog, TableName};

pub enum ConnectOptions {}

pub enum FileHistory {}

impl History for FileHistory {
    fn table(&mut self, _: &TableName, _: &Position) -> Result<Option<Catalog>, HistoryError> {
        match *self {}
    }
}
