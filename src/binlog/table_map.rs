//! Table maps, with all their optional metadata.

use super::parse::{Body, bit, name};
use super::{Column, ColumnHint, ColumnType, Error, RawEvent, ServerVersion};
use crate::value::{Charset, DecimalShape};

/// MySQL allows 4,096 columns and MariaDB a few more.
pub(super) const MAX_COLUMNS: u64 = 16_384;
/// Of all ENUM columns together, and of all SET columns. One ENUM may have 65,535.
pub(super) const MAX_LABELS: u64 = 1 << 21;
/// Servers write each of a dozen kinds once.
const MAX_METADATA_FIELDS: usize = 64;

/// A table map whose description has not been read. The same bytes always describe the same table, so they make a
/// good cache key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableMapEvent<'a> {
    /// The number by which this statement's rows events refer to the table. Servers reuse it.
    pub table_id: u64,
    /// Whether MySQL says that a foreign key points at some table of the statement.
    pub has_referrers: bool,
    /// Whether MariaDB says that the table has triggers.
    pub has_triggers: bool,
    /// The names and columns.
    pub description: &'a [u8],
    /// The server that logged it.
    pub server: ServerVersion,
}

/// A table as the log describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableMap {
    /// The database's name.
    pub database: String,
    /// The table's name.
    pub table: String,
    /// The columns, internal ones included.
    pub columns: Vec<Column>,
    /// The primary key, with `binlog_row_metadata=FULL`.
    pub primary_key: Vec<KeyPart>,
    /// The indexes of the invisible columns, with `binlog_row_metadata=FULL`.
    pub invisible: Vec<usize>,
    /// For each geometry column in turn, its subtype: 0 for any, 1 for POINT, and so on as in WKB.
    pub geometry_types: Vec<u64>,
    /// For each VECTOR column in turn, its most elements.
    pub vector_dimensions: Vec<u64>,
}

/// One column of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyPart {
    /// The column's index.
    pub column: usize,
    /// How many leading characters count, or zero for all.
    pub prefix: u64,
}

/// The table id and flags that open table maps and rows events.
#[inline(always)]
pub(super) fn table_id_and_flags<'a>(event: &RawEvent<'a>) -> Result<(u64, u16, Body<'a>), Error> {
    let mut body = Body(event.body());
    let table_id = if event.format.short_table_ids { body.uint(4)? } else { body.uint(6)? };
    Ok((table_id, body.u16()?, body))
}

impl<'a> TableMapEvent<'a> {
    #[inline(always)]
    pub(crate) fn parse(event: &RawEvent<'a>) -> Result<Self, Error> {
        let (table_id, flags, body) = table_id_and_flags(event)?;
        Ok(Self {
            table_id,
            has_referrers: flags & 2 != 0 && !event.format.server.is_mariadb(),
            has_triggers: flags & 1 << 14 != 0 && event.format.server.is_mariadb(),
            description: body.0,
            server: event.format.server,
        })
    }

    /// The database's name and the table's, without reading the columns.
    pub fn names(&self) -> Result<(&'a str, &'a str), Error> {
        read_names(&mut Body(self.description))
    }

    /// How many columns it has, without reading them.
    pub fn width(&self) -> Result<usize, Error> {
        let mut body = Body(self.description);
        read_names(&mut body).and_then(|_| read_width(&mut body))
    }

    /// Reads the description.
    pub fn read(&self) -> Result<TableMap, Error> {
        let mut body = Body(self.description);
        let (database, table) = read_names(&mut body)?;
        let width = read_width(&mut body)?;
        let codes = body.take(width)?;
        let mut metadata = Body(body.length_encoded_bytes()?);
        let nullable = body.take(codes.len().div_ceil(8))?;
        let columns = codes.iter().enumerate().map(|(index, &code)| {
            Ok(Column {
                kind: column_type(code, &mut metadata)?,
                nullable: bit(nullable, index),
                hint: ColumnHint::default(),
            })
        });
        let columns = columns.collect::<Result<_, Error>>()?;
        let mut map = TableMap { database: database.into(), table: table.into(), columns, ..TableMap::default() };
        // Forks of older servers append data of their own.
        if self.server.is_mysql_since(80001) || self.server.is_mariadb_since(100500) {
            let mut fields = body.all(|body| Ok((body.u8()?, Body(body.length_encoded_bytes()?))))?;
            if fields.len() > MAX_METADATA_FIELDS {
                return Err(Error::Malformed("optional metadata"));
            }
            // Labels are in their columns' charsets, so those must be read first.
            fields.sort_by_key(|&(kind, _)| matches!(kind, SET_LABELS | ENUM_LABELS));
            fields.into_iter().try_for_each(|(kind, field)| map.add_metadata(kind, field, self.server))?;
        }
        Ok(map)
    }
}

fn read_names<'a>(body: &mut Body<'a>) -> Result<(&'a str, &'a str), Error> {
    let mut read = || {
        let text = body.length_encoded_bytes()?;
        let _terminator = body.u8()?;
        name(text)
    };
    Ok((read()?, read()?))
}

fn read_width(body: &mut Body<'_>) -> Result<usize, Error> {
    match body.length_encoded()? {
        0 => Err(Error::Malformed("column count")),
        width @ ..=MAX_COLUMNS => Ok(width as usize),
        _ => Err(Error::TableTooLarge),
    }
}

/// Resolves a type code and its metadata bytes (the server's `read_field_metadata`).
fn column_type(code: u8, metadata: &mut Body<'_>) -> Result<ColumnType, Error> {
    const ENUM: u8 = 247;
    const SET: u8 = 248;
    let bad = Error::Malformed("column metadata");
    let within = |value: u8, low: u8, high: u8| if (low..=high).contains(&value) { Ok(value) } else { Err(bad) };
    Ok(match code {
        1 => ColumnType::Integer { bytes: 1 },
        2 => ColumnType::Integer { bytes: 2 },
        9 => ColumnType::Integer { bytes: 3 },
        3 => ColumnType::Integer { bytes: 4 },
        8 => ColumnType::Integer { bytes: 8 },
        4 => metadata.u8().map(|_| ColumnType::Float)?,
        5 => metadata.u8().map(|_| ColumnType::Double)?,
        6 => ColumnType::Null,
        7 => ColumnType::OldTimestamp,
        10 | 14 => ColumnType::Date,
        11 => ColumnType::OldTime,
        12 => ColumnType::OldDateTime,
        13 => ColumnType::Year,
        15 | 141 => ColumnType::VarChar { max_bytes: metadata.u16()?, compressed: code == 141 },
        16 => {
            let (odd_bits, bytes) = (within(metadata.u8()?, 0, 7)?, within(metadata.u8()?, 0, 8)?);
            ColumnType::Bit { bits: within(8 * bytes + odd_bits, 1, 64)? }
        }
        17 => ColumnType::Timestamp { fraction_digits: within(metadata.u8()?, 0, 6)? },
        18 => ColumnType::DateTime { fraction_digits: within(metadata.u8()?, 0, 6)? },
        19 => ColumnType::Time { fraction_digits: within(metadata.u8()?, 0, 6)? },
        20 | 244 => {
            let element_metadata_len = match metadata.u8()? {
                15 => 3,
                246 => 2,
                17..=19 => 1,
                _ => 0,
            };
            metadata.take(element_metadata_len).map(|_| ColumnType::TypedArray)?
        }
        242 => ColumnType::Vector { length_bytes: within(metadata.u8()?, 1, 4)? },
        245 => ColumnType::Json { length_bytes: within(metadata.u8()?, 1, 4)? },
        246 => {
            let [precision, scale] = *metadata.array()?;
            DecimalShape::new(precision, scale).map(|_| ColumnType::Decimal { precision, scale }).map_err(|_| bad)?
        }
        140 | 249..=252 => ColumnType::Blob { length_bytes: within(metadata.u8()?, 1, 4)?, compressed: code == 140 },
        ENUM | SET | 253 | 254 => match *metadata.array()? {
            [ENUM, bytes] => ColumnType::Enum { bytes: within(bytes, 1, 2)? },
            [SET, bytes] => ColumnType::Set { bytes: within(bytes, 1, 8)? },
            // The length's two high bits are hidden, inverted, in the real type's byte (bug 37426).
            [real_type, low] => ColumnType::Char { max_bytes: u16::from(!real_type & 0x30) << 4 | u16::from(low) },
        },
        255 => ColumnType::Geometry { length_bytes: within(metadata.u8()?, 1, 4)? },
        _ => return Err(Error::ColumnType(code)),
    })
}

const SIGNEDNESS: u8 = 1;
const DEFAULT_CHARSET: u8 = 2;
const COLUMN_CHARSETS: u8 = 3;
const NAMES: u8 = 4;
const SET_LABELS: u8 = 5;
const ENUM_LABELS: u8 = 6;
const GEOMETRY_TYPES: u8 = 7;
const PRIMARY_KEY: u8 = 8;
const PRIMARY_KEY_WITH_PREFIXES: u8 = 9;
const DEFAULT_LABEL_CHARSET: u8 = 10;
const LABEL_CHARSETS: u8 = 11;
const VISIBILITY: u8 = 12;
const VECTOR_DIMENSIONS: u8 = 13;

/// Whether a metadata field has an entry for columns of this type.
fn has_entry(field: u8, kind: ColumnType, server: ServerVersion) -> bool {
    use ColumnType::*;
    match (field, kind) {
        (SIGNEDNESS, Integer { .. } | Float | Double | Decimal { .. }) => true,
        (SIGNEDNESS, Year) => server.is_mariadb() || server.is_mysql_since(80022),
        (DEFAULT_CHARSET | COLUMN_CHARSETS, Char { .. } | VarChar { .. } | Blob { .. } | Vector { .. }) => true,
        (DEFAULT_CHARSET | COLUMN_CHARSETS, Geometry { .. }) => server.is_mariadb(),
        (DEFAULT_LABEL_CHARSET | LABEL_CHARSETS, Enum { .. } | Set { .. }) => true,
        (SET_LABELS, Set { .. }) | (ENUM_LABELS, Enum { .. }) | (NAMES, _) => true,
        _ => false,
    }
}

impl TableMap {
    fn add_metadata(&mut self, kind: u8, mut field: Body<'_>, server: ServerVersion) -> Result<(), Error> {
        let count = self.columns.len();
        let columns = self.columns.iter_mut().filter(|column| has_entry(kind, column.kind, server));
        let mut hints: Vec<_> = columns.map(|column| &mut column.hint).collect();
        let charset =
            |field: &mut Body<'_>| Ok(field.length_encoded()?.try_into().ok().and_then(Charset::from_collation_id));
        let number = |field: &mut Body<'_>| Ok(field.length_encoded()?);
        // These bitmaps, unlike those of rows, start at each byte's highest bit.
        let flag = |index: usize| field.0.get(index / 8).map(|byte| byte << (index % 8) & 0x80 != 0);
        match kind {
            SIGNEDNESS => hints.iter_mut().enumerate().for_each(|(index, hint)| hint.unsigned = flag(index)),
            VISIBILITY => self.invisible = (0..count).filter(|&index| flag(index) == Some(false)).collect(),
            DEFAULT_CHARSET | DEFAULT_LABEL_CHARSET => {
                let default = charset(&mut field)?;
                hints.iter_mut().for_each(|hint| hint.charset = default);
                for (index, charset) in field.all(|field| Ok((field.length_encoded()?, charset(field)?)))? {
                    // An entry past the end belongs to the hidden column of a multi-valued index.
                    if let Some(hint) = hints.get_mut(index as usize) {
                        hint.charset = charset;
                    }
                }
            }
            COLUMN_CHARSETS | LABEL_CHARSETS => {
                hints.into_iter().zip(field.all(charset)?).for_each(|(hint, charset)| hint.charset = charset);
            }
            NAMES => {
                for hint in hints {
                    hint.name = Some(name(field.length_encoded_bytes()?)?.into());
                }
            }
            SET_LABELS | ENUM_LABELS => {
                let mut allowed = MAX_LABELS;
                for hint in hints {
                    let (charset, count) = (hint.charset.unwrap_or(Charset::UTF8MB4), field.length_encoded()?);
                    allowed = allowed.checked_sub(count).ok_or(Error::TableTooLarge)?;
                    let labels = (0..count).map(|_| Ok(charset.decode(field.length_encoded_bytes()?).into()));
                    hint.labels = Some(labels.collect::<Result<_, Error>>()?);
                }
            }
            GEOMETRY_TYPES => self.geometry_types = field.all(number)?,
            VECTOR_DIMENSIONS => self.vector_dimensions = field.all(number)?,
            PRIMARY_KEY | PRIMARY_KEY_WITH_PREFIXES => {
                self.primary_key = field.all(|field| {
                    let column = Some(field.length_encoded()? as usize).filter(|&column| column < count);
                    let prefix = if kind == PRIMARY_KEY { 0 } else { field.length_encoded()? };
                    Ok(KeyPart { column: column.ok_or(Error::Malformed("primary key"))?, prefix })
                })?;
            }
            _ => {}
        }
        Ok(())
    }
}
