//! Table maps, with all their optional metadata.

use std::ops::RangeInclusive;

use nom::Parser;
use nom::combinator::{cond, cut, eof, not, value};
use nom::multi::{count, many_m_n};
use nom::sequence::{preceded, terminated};

use super::limit::{MAX_COLUMNS, MAX_LABELS};
use super::parse::{
    Failure, Parsed, Part, array, bit, le_u8, le_u16, le_uint, length_encoded, length_encoded_bytes, name, read, take,
};
use super::{Column, ColumnHint, ColumnType, Error, LogFormat, RawEvent, ServerVersion};
use crate::value::{Charset, DecimalShape};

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
pub(super) fn table_id_and_flags(body: &[u8], format: LogFormat) -> Parsed<'_, (u64, u16)> {
    if format.short_table_ids { (le_uint::<4>, le_u16).parse(body) } else { (le_uint::<6>, le_u16).parse(body) }
}

impl<'a> TableMapEvent<'a> {
    #[inline(always)]
    pub(crate) fn parse(event: &RawEvent<'a>) -> Result<Self, Error> {
        let (description, (table_id, flags)) = table_id_and_flags(event.body(), event.format)?;
        let server = event.format.server;
        let has_referrers = flags & 2 != 0 && !server.is_mariadb();
        let has_triggers = flags & 1 << 14 != 0 && server.is_mariadb();
        Ok(Self { table_id, has_referrers, has_triggers, description, server })
    }

    /// The database's name and the table's, without reading the columns.
    pub fn names(&self) -> Result<(&'a str, &'a str), Error> {
        read(self.description, (identifier, identifier))
    }

    /// How many columns it has, without reading them.
    pub fn width(&self) -> Result<usize, Error> {
        read(self.description, preceded((identifier, identifier), width))
    }

    /// Reads the description.
    pub fn read(&self) -> Result<TableMap, Error> {
        let (rest, (database, table, width)) = (identifier, identifier, width).parse(self.description)?;
        let (optional_metadata, (type_codes, mut metadata, nullable)) =
            (take(width), length_encoded_bytes, take(width.div_ceil(8))).parse(rest)?;
        let mut columns = Vec::with_capacity(width);
        for (index, &code) in type_codes.iter().enumerate() {
            let kind;
            (metadata, kind) = column_type(metadata, code)?;
            columns.push(Column { kind, nullable: bit(nullable, index), hint: ColumnHint::default() });
        }
        let mut map = TableMap { database: database.into(), table: table.into(), columns, ..TableMap::default() };
        // Forks of older servers append data of their own.
        if self.server.is_mysql_since(80001) || self.server.is_mariadb_since(100500) {
            let mut fields = list(optional_metadata, (le_u8, length_encoded_bytes))?;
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

/// A name that has both a length and a zero byte at its end.
fn identifier(input: &[u8]) -> Parsed<'_, &str> {
    terminated(length_encoded_bytes, le_u8).map_res(name).parse(input)
}

fn width(input: &[u8]) -> Parsed<'_, usize> {
    let check = |width| match usize::try_from(width) {
        Ok(0) => Err(Error::Malformed("column count")),
        Ok(width @ ..=MAX_COLUMNS) => Ok(width),
        _ => Err(Error::TableTooLarge),
    };
    length_encoded.map_res(check).parse(input)
}

/// Items up to the end of `input`. No list has more than one for each column.
fn list<'a, T>(input: &'a [u8], item: impl Part<'a, T>) -> Result<Vec<T>, Error> {
    let (rest, items) = many_m_n(0, MAX_COLUMNS, preceded(not(eof), cut(item))).parse(input)?;
    if rest.is_empty() { Ok(items) } else { Err(Error::Malformed("optional metadata")) }
}

/// The metadata of a column with this type code (the server's `read_field_metadata`).
fn column_type(input: &[u8], code: u8) -> Parsed<'_, ColumnType> {
    use ColumnType::*;
    const ENUM: u8 = 247;
    const SET: u8 = 248;
    const BAD: Error = Error::Malformed("column metadata");
    let check = |value: u8, allowed: &RangeInclusive<u8>| if allowed.contains(&value) { Ok(value) } else { Err(BAD) };
    let within = |allowed: RangeInclusive<u8>| le_u8.map_res(move |value| check(value, &allowed));
    let no_metadata = |kind| Ok((input, kind));
    let compressed = matches!(code, 140 | 141);
    match code {
        1 => no_metadata(Integer { bytes: 1 }),
        2 => no_metadata(Integer { bytes: 2 }),
        9 => no_metadata(Integer { bytes: 3 }),
        3 => no_metadata(Integer { bytes: 4 }),
        8 => no_metadata(Integer { bytes: 8 }),
        4 => value(Float, le_u8).parse(input),
        5 => value(Double, le_u8).parse(input),
        6 => no_metadata(Null),
        7 => no_metadata(OldTimestamp),
        10 | 14 => no_metadata(Date),
        11 => no_metadata(OldTime),
        12 => no_metadata(OldDateTime),
        13 => no_metadata(Year),
        15 | 141 => le_u16.map(|max_bytes| VarChar { max_bytes, compressed }).parse(input),
        16 => (within(0..=7), within(0..=8))
            .map_res(|(odd_bits, bytes)| Ok(Bit { bits: check(8 * bytes + odd_bits, &(1..=64))? }))
            .parse(input),
        17 => within(0..=6).map(|fraction_digits| Timestamp { fraction_digits }).parse(input),
        18 => within(0..=6).map(|fraction_digits| DateTime { fraction_digits }).parse(input),
        19 => within(0..=6).map(|fraction_digits| Time { fraction_digits }).parse(input),
        20 | 244 => {
            let element_metadata = |element_code| match element_code {
                15 => take(3usize),
                246 => take(2),
                17..=19 => take(1),
                _ => take(0),
            };
            value(TypedArray, le_u8.flat_map(element_metadata)).parse(input)
        }
        242 => within(1..=4).map(|length_bytes| Vector { length_bytes }).parse(input),
        245 => within(1..=4).map(|length_bytes| Json { length_bytes }).parse(input),
        246 => array
            .map_res(|[precision, scale]| {
                DecimalShape::new(precision, scale).map(|_| Decimal { precision, scale }).map_err(|_| BAD)
            })
            .parse(input),
        140 | 249..=252 => within(1..=4).map(|length_bytes| Blob { length_bytes, compressed }).parse(input),
        ENUM | SET | 253 | 254 => match le_u8(input)? {
            (input, ENUM) => within(1..=2).map(|bytes| Enum { bytes }).parse(input),
            (input, SET) => within(1..=8).map(|bytes| Set { bytes }).parse(input),
            // The length's two high bits are hidden, inverted, in the real type's byte (bug 37426).
            (input, real_type) => {
                le_u8.map(|low| Char { max_bytes: u16::from(!real_type & 0x30) << 4 | u16::from(low) }).parse(input)
            }
        },
        255 => within(1..=4).map(|length_bytes| Geometry { length_bytes }).parse(input),
        _ => Err(nom::Err::Failure(Failure(Error::ColumnType(code)))),
    }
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

fn charset(input: &[u8]) -> Parsed<'_, Option<Charset>> {
    length_encoded.map(|collation| collation.try_into().ok().and_then(Charset::from_collation_id)).parse(input)
}

impl TableMap {
    fn add_metadata(&mut self, kind: u8, mut field: &[u8], server: ServerVersion) -> Result<(), Error> {
        let width = self.columns.len();
        let columns = self.columns.iter_mut().filter(|column| has_entry(kind, column.kind, server));
        let mut hints: Vec<_> = columns.map(|column| &mut column.hint).collect();
        // These bitmaps, unlike those of rows, start at each byte's highest bit.
        let flag = |index: usize| field.get(index / 8).map(|byte| byte << (index % 8) & 0x80 != 0);
        match kind {
            SIGNEDNESS => hints.iter_mut().enumerate().for_each(|(index, hint)| hint.unsigned = flag(index)),
            VISIBILITY => self.invisible = (0..width).filter(|&index| flag(index) == Some(false)).collect(),
            DEFAULT_CHARSET | DEFAULT_LABEL_CHARSET => {
                let (exceptions, default) = charset(field)?;
                hints.iter_mut().for_each(|hint| hint.charset = default);
                for (index, charset) in list(exceptions, (length_encoded, charset))? {
                    // An entry past the end belongs to the hidden column of a multi-valued index.
                    if let Some(hint) = hints.get_mut(index as usize) {
                        hint.charset = charset;
                    }
                }
            }
            COLUMN_CHARSETS | LABEL_CHARSETS => {
                hints.into_iter().zip(list(field, charset)?).for_each(|(hint, charset)| hint.charset = charset);
            }
            NAMES => {
                for hint in hints {
                    (field, hint.name) = length_encoded_bytes.map_res(name).map(|it| Some(it.into())).parse(field)?;
                }
            }
            SET_LABELS | ENUM_LABELS => {
                let mut allowed = MAX_LABELS;
                for hint in hints {
                    let (labels, number) = length_encoded(field)?;
                    allowed = allowed.checked_sub(number).ok_or(Error::TableTooLarge)?;
                    let charset = hint.charset.unwrap_or(Charset::UTF8MB4);
                    let label = length_encoded_bytes.map(|bytes| charset.decode(bytes).into());
                    (field, hint.labels) = count(label, number as usize).map(Some).parse(labels)?;
                }
            }
            GEOMETRY_TYPES => self.geometry_types = list(field, length_encoded)?,
            VECTOR_DIMENSIONS => self.vector_dimensions = list(field, length_encoded)?,
            PRIMARY_KEY | PRIMARY_KEY_WITH_PREFIXES => {
                let part = (length_encoded, cond(kind != PRIMARY_KEY, length_encoded)).map_res(|(column, prefix)| {
                    let part = KeyPart { column: column as usize, prefix: prefix.unwrap_or(0) };
                    if part.column < width { Ok(part) } else { Err(Error::Malformed("primary key")) }
                });
                self.primary_key = list(field, part)?;
            }
            _ => {}
        }
        Ok(())
    }
}
