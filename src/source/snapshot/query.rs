//! The SQL that cuts a table into chunks and reads them.

use std::sync::Arc;

use super::encode::{encode_row, expression};
use super::key::{Index, Key, KeyReader, Part};
use crate::binlog::{self, ColumnHint, ColumnType, ImageEncoding, RowImages, RowsKind, ServerVersion, TableMap};
use crate::change::{Filter, Table};
use crate::client::Connection;
use crate::protocol::BinaryRow;
use crate::schema::{self, Generated, TableName, logged_type, quote_identifier, same_name};
use crate::source::Error;

/// Some of a table's columns, as a SELECT's list and as a row image.
#[derive(Debug)]
pub(super) struct Projection {
    list: String,
    pub types: Vec<ColumnType>,
    width: usize,
    /// The bitmap that starts a block of images.
    pub present: Vec<u8>,
}

impl Projection {
    fn new(definition: &schema::Table, logged: &[binlog::Column], wanted: impl Fn(usize) -> bool) -> Self {
        let chosen: Vec<_> = (0..definition.columns.len()).filter(|&at| wanted(at)).collect();
        let mut present = vec![0; logged.len().div_ceil(8)];
        chosen.iter().for_each(|at| present[at / 8] |= 1 << (at % 8));
        Self {
            list: chosen.iter().map(|&at| expression(&definition.columns[at])).collect::<Vec<_>>().join(", "),
            types: chosen.iter().map(|&at| logged[at].kind).collect(),
            width: logged.len(),
            present,
        }
    }

    /// The rows of a block, which holds the bitmap and then the images.
    pub fn rows<'a>(&self, block: &'a [u8]) -> RowImages<'a> {
        let (present, data) = block.split_at(self.present.len());
        RowImages { kind: RowsKind::Insert, encoding: ImageEncoding::Expanded, width: self.width, present, data }
    }
}

/// How to read one table, as one definition has it.
pub(super) struct TableQuery {
    pub name: Arc<TableName>,
    pub table: Arc<Table>,
    pub rows: Projection,
    pub keyed: Option<Keyed>,
}

pub(super) struct Keyed {
    pub index: Index,
    pub reader: KeyReader,
    /// Each part's collation, if it is text.
    pub collations: Vec<Option<String>>,
    /// Whether the table can be read in ranges of it.
    pub has_ranges: bool,
    columns: Projection,
}

impl TableQuery {
    pub fn new(
        name: Arc<TableName>,
        definition: &Arc<schema::Table>,
        index: Option<Index>,
        filter: &Filter,
        connection: &mut Connection,
    ) -> Result<Self, Error> {
        let server = connection.version();
        let refusal =
            |reason: &dyn std::fmt::Display| Error::Refused(format!("cannot take a snapshot of {name}: {reason}"));
        let logged = logged_columns(definition, server);
        let layout = definition.layout(&logged, server).map_err(|error| refusal(&error))?;
        let TableName { database, table } = TableName::clone(&name);
        let map = TableMap { database, table, columns: logged.clone(), ..TableMap::default() };
        let mut table =
            Table::new(map, Some((definition.clone(), layout)), server, filter).map_err(|error| refusal(&error))?;
        // SELECT gives only current rows.
        table.row_end = None;
        let in_key = |at| index.as_ref().is_some_and(|index| index.parts.iter().any(|part| part.at == at));
        let is_shown = |at: usize| filter.has_column(&name.database, &name.table, &definition.columns[at].name);
        // A SELECT needs at least one column.
        let rows = Projection::new(definition, &logged, |at| {
            is_shown(at) || in_key(at) || (at == 0 && table.columns.is_empty())
        });
        let columns = Projection::new(definition, &logged, in_key);
        let keyed = match index {
            Some(index) => {
                let reader = KeyReader::new(&table, &index).map_err(|error| refusal(&error))?;
                let collations = collations(&name, &index, connection)?;
                let has_ranges = index.has_ranges(&collations, server) && is_usable_tree(&name, &index, connection)?;
                Some(Keyed { index, reader, collations, has_ranges, columns })
            }
            None => None,
        };
        Ok(Self { name, table: table.into(), rows, keyed })
    }

    /// The SELECT for the rows with these keys, of which there is at least one.
    pub fn select_keys<'a>(&self, keys: impl IntoIterator<Item = &'a Key>) -> String {
        let conditions = keys.into_iter().filter_map(|key| Some(self.keyed.as_ref()?.index.equals(key)));
        let conditions = conditions.collect::<Vec<_>>().join(" OR ");
        format!("SELECT {} FROM {} WHERE {conditions}", self.rows.list, self.name.quoted())
    }

    /// The SELECT for `columns` of the rows after one key, up to and including another.
    pub fn select(&self, columns: &Projection, after: Option<&Key>, up_to: Option<&Key>) -> String {
        let mut sql = format!("SELECT {} FROM {}", columns.list, self.name.quoted());
        if let Some(Keyed { index, has_ranges: true, .. }) = &self.keyed {
            let hint = if index.has_enum() { "USE" } else { "FORCE" };
            sql += &format!(" {hint} INDEX ({}) WHERE TRUE", quote_identifier(&index.name));
            for (key, is_upper) in [(after, false), (up_to, true)] {
                sql.extend(key.map(|key| format!(" AND {}", index.condition(key, is_upper))));
            }
        }
        sql
    }

    /// The key that ends a chunk of `rows` rows, or `None` if no more than that are left. The server walks only those.
    pub fn chunk_end(&self, connection: &mut Connection, after: Option<&Key>, rows: u64) -> Result<Option<Key>, Error> {
        let Some(Keyed { index, reader, columns, .. }) = &self.keyed else { return Ok(None) };
        let mut sql = self.select(columns, after, None);
        // A sort would read the whole rest of the table. Without ORDER BY, rows come in the index's order or near it, and
        // any later key makes a correct end.
        if !index.parts.iter().any(|part| part.is_prefix) && !index.has_enum() {
            let table = quote_identifier(&self.name.table);
            let order = index.parts.iter().map(|part| {
                format!("{table}.{}{}", quote_identifier(&part.column.name), if part.descending { " DESC" } else { "" })
            });
            sql += &format!(" ORDER BY {}", order.collect::<Vec<_>>().join(", "));
        }
        let mut block = columns.present.clone();
        let encode = |row: BinaryRow<'_>| encode_row(&columns.types, row, &mut block).ok_or_else(|| self.changed());
        connection.for_each_row(&format!("{sql} LIMIT 1 OFFSET {}", rows - 1), encode)?;
        let (mut found, mut key) = (columns.rows(&block), Key::new());
        if found.data.is_empty() {
            return Ok(None);
        }
        reader.read(&mut found, &mut Vec::new(), &mut key).map_err(|_| self.changed())?;
        Ok(Some(key))
    }

    /// The error for rows that do not fit the definition.
    pub fn changed(&self) -> Error {
        Error::Refused(format!(
            "the rows of {} do not fit its definition; was it altered with sql_log_bin=0? Start again",
            self.name
        ))
    }
}

/// The columns that the server would put in a table map.
fn logged_columns(definition: &schema::Table, server: ServerVersion) -> Vec<binlog::Column> {
    let column = |kind, nullable| binlog::Column { kind, nullable, hint: ColumnHint::default() };
    let logged = |defined: &schema::Column| match defined.data_type {
        schema::DataType::Vector { dimensions } if server.is_mariadb() => {
            ColumnType::VarChar { max_bytes: (4 * dimensions) as u16, compressed: false }
        }
        _ => logged_type(defined),
    };
    let mut columns: Vec<_> =
        definition.columns.iter().map(|defined| column(logged(defined), defined.nullable)).collect();
    if definition.system_versioned
        && definition.columns.iter().all(|defined| defined.generated != Some(Generated::RowEnd))
    {
        columns.resize(columns.len() + 2, column(ColumnType::Timestamp { fraction_digits: 6 }, false));
    }
    columns
}

/// A definition does not tell whether the engine hashes an index, or whether it is hidden from queries.
fn is_usable_tree(name: &TableName, index: &Index, connection: &mut Connection) -> Result<bool, Error> {
    // MySQL's column says whether it is visible, and MariaDB's whether it is ignored. Older servers have neither.
    let hidden = if connection.version().is_mariadb() { "YES" } else { "NO" };
    for part in connection.query(format!("SHOW INDEX FROM {}", name.quoted()))?.iter() {
        if same_name(&part.get::<String>(2)?, &index.name) {
            return Ok(part.get::<String>(10)? != "HASH" && !part.get::<String>(13).is_ok_and(|flag| flag == hidden));
        }
    }
    Ok(false)
}

/// A definition may leave a collation to the server's default, so the server is asked.
fn collations(name: &TableName, index: &Index, connection: &mut Connection) -> Result<Vec<Option<String>>, Error> {
    let collation = |part: &Part| {
        let column = format!("SELECT {} FROM {} WHERE FALSE", quote_identifier(&part.column.name), name.quoted());
        part.is_collated().then(|| connection.query_value(format!("SELECT COLLATION(({column}))"))).transpose()
    };
    Ok(index.parts.iter().map(collation).collect::<Result<_, _>>()?)
}
