//! Small results, held in memory.

use std::str::FromStr;
use std::sync::Arc;

use super::Error;
use crate::protocol::{ColumnDefinition, printable, text_values};

/// The result of one statement.
#[derive(Clone, Debug, Default)]
pub struct Rows(Vec<Row>);

impl Rows {
    pub(super) fn push(&mut self, columns: &[ColumnDefinition], packet: &[u8]) -> Result<(), Error> {
        let columns = self.0.first().map_or_else(|| columns.into(), |first| first.columns.clone());
        let values = text_values(packet, columns.len())?.into_iter().map(|value| value.map(Vec::from)).collect();
        self.0.push(Row { columns, values });
        Ok(())
    }

    /// The first row, which must exist.
    pub fn one(&self) -> Result<&Row, Error> {
        self.0.first().ok_or_else(|| Error::Answer("has no row".into()))
    }
}

impl std::ops::Deref for Rows {
    type Target = [Row];

    fn deref(&self) -> &[Row] {
        &self.0
    }
}

/// A row whose values are the text that the server printed. Columns count from 0.
#[derive(Clone, Debug)]
pub struct Row {
    columns: Arc<[ColumnDefinition]>,
    values: Vec<Option<Vec<u8>>>,
}

impl Row {
    /// A value's bytes, or `None` for NULL.
    pub fn bytes(&self, column: usize) -> Result<Option<&[u8]>, Error> {
        let value = self.values.get(column).ok_or_else(|| Error::Answer(format!("has no column {column}")))?;
        Ok(value.as_deref())
    }

    /// A value parsed as `T`, or `None` for NULL.
    pub fn optional<T: FromStr>(&self, column: usize) -> Result<Option<T>, Error> {
        let parse = |bytes| str::from_utf8(bytes).ok().and_then(|text| text.parse().ok());
        self.bytes(column)?.map(|bytes| parse(bytes).ok_or_else(|| self.unexpected::<T>(column))).transpose()
    }

    /// A value parsed as `T`. NULL is an error.
    pub fn get<T: FromStr>(&self, column: usize) -> Result<T, Error> {
        self.optional(column)?.ok_or_else(|| self.unexpected::<T>(column))
    }

    fn unexpected<T>(&self, column: usize) -> Error {
        let name = printable(&self.columns[column].name);
        Error::Answer(format!("has a value in {name} that is not a {}", std::any::type_name::<T>()))
    }
}
