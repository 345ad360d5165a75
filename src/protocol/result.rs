//! The answers to queries and to prepared statements.

use nom::number::complete::{le_u8, le_u16, le_u32};

use super::response::{OK, is_eof, reject_error};
use super::wire::{integer, parse, string};
use super::{Error, ProtocolError};

const LOCAL_FILE_REQUEST: u8 = 0xfb;
const MORE_RESULTS: u16 = 0x0008;

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnDefinition {
    /// Its name or alias.
    pub name: String,
    /// The server's type code (`MYSQL_TYPE_*`).
    pub type_code: u8,
}

impl ColumnDefinition {
    fn parse(packet: &[u8]) -> Result<Self, ProtocolError> {
        // The catalog, the database, and the table and the column each by alias and by name.
        let names = (string, string, string, string, string, string);
        let (names, _fields_len, _collation, _longest, type_code, _flags, _decimals) =
            parse("column definition", packet, (names, integer, le_u16, le_u32, le_u8, le_u16, le_u8))?;
        Ok(Self { name: String::from_utf8_lossy(names.4).into_owned(), type_code })
    }
}

/// Column definitions and the EOF packet after them.
#[derive(Debug, Default)]
struct ColumnList {
    count: u16,
    columns: Vec<ColumnDefinition>,
}

impl ColumnList {
    fn new(count: u16) -> Self {
        Self { count, columns: Vec::new() }
    }

    /// Takes the next packet, and says whether that ended the list.
    fn read(&mut self, packet: &[u8]) -> Result<bool, ProtocolError> {
        if self.columns.len() == usize::from(self.count) {
            return if is_eof(packet) { Ok(true) } else { Err(ProtocolError::Malformed("list of columns")) };
        }
        self.columns.push(ColumnDefinition::parse(packet)?);
        Ok(false)
    }
}

/// What one packet of a result held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultPart<'a> {
    /// Part of the description that comes before the rows.
    Header,
    /// A row, for [`text_values`](super::text_values) or [`BinaryRow`](super::BinaryRow).
    Row(&'a [u8]),
    /// The end of one statement's result. The reader is ready for the next statement's.
    End {
        /// Whether the result of another statement follows.
        more_results: bool,
    },
}

/// Follows the packets that answer a query, or the execution of a prepared statement.
#[derive(Debug, Default)]
pub struct ResultReader {
    state: State,
    list: ColumnList,
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Start,
    Columns,
    Rows,
}

impl ResultReader {
    /// The columns of the current result. A statement that returns no result set has none.
    pub fn columns(&self) -> &[ColumnDefinition] {
        &self.list.columns
    }

    /// Takes the next packet. An error from the server ends the whole answer.
    #[inline]
    pub fn read<'a>(&mut self, packet: &'a [u8]) -> Result<ResultPart<'a>, Error> {
        reject_error(packet)?;
        match self.state {
            State::Rows if !is_eof(packet) => Ok(ResultPart::Row(packet)),
            _ => Ok(self.read_frame(packet)?),
        }
    }

    /// Reads a packet from before or after the rows.
    fn read_frame(&mut self, packet: &[u8]) -> Result<ResultPart<'static>, ProtocolError> {
        let end = |status: u16| ResultPart::End { more_results: status & MORE_RESULTS != 0 };
        match (self.state, packet.first()) {
            (State::Start, Some(&OK)) => {
                self.list = ColumnList::default();
                let (_, _affected_rows, _last_insert_id, status) =
                    parse("OK packet", packet, (le_u8, integer, integer, le_u16))?;
                return Ok(end(status));
            }
            (State::Start, Some(&LOCAL_FILE_REQUEST)) => return Err(ProtocolError::LocalFileRequest),
            (State::Start, _) => {
                let count = parse("column count", packet, integer)?;
                self.list = ColumnList::new(count.try_into().map_err(|_| ProtocolError::Malformed("column count"))?);
                self.state = State::Columns;
            }
            (State::Columns, _) => {
                if self.list.read(packet)? {
                    self.state = State::Rows;
                }
            }
            (State::Rows, _) => {
                self.state = State::Start;
                let (_, _warnings, status) = parse("EOF packet", packet, (le_u8, le_u16, le_u16))?;
                return Ok(end(status));
            }
        }
        Ok(ResultPart::Header)
    }
}

/// Follows the packets that answer [`Command::Prepare`](super::Command::Prepare).
#[derive(Debug, Default)]
pub struct PrepareReader {
    id: u32,
    /// The lists still to come, last first: that of the columns, and that of the parameters.
    lists: Vec<ColumnList>,
}

impl PrepareReader {
    /// Takes the next packet, and gives the connection's number for the statement if that was the last.
    pub fn read(&mut self, packet: &[u8]) -> Result<Option<u32>, Error> {
        reject_error(packet)?;
        if let Some(list) = self.lists.last_mut() {
            if list.read(packet)? {
                self.lists.pop();
            }
        } else {
            let (_, id, columns, parameters) = parse("prepared statement", packet, (le_u8, le_u32, le_u16, le_u16))?;
            self.id = id;
            self.lists.extend([columns, parameters].into_iter().filter(|&count| count > 0).map(ColumnList::new));
        }
        Ok(self.lists.is_empty().then_some(self.id))
    }
}
