//! Reads a column's type, under any of its names.

use super::dialect::mode;
use super::lexer::Kind;
use super::reader::{Reader, Result};
use crate::schema::command::{ColumnClause, Label};
use crate::schema::resolve::in_utf8mb3;
use crate::schema::{BlobSize, DataType, Encoding};
use crate::value::Charset;

const INTEGERS: [(&str, u8); 12] = [
    ("INT", 4),
    ("BIGINT", 8),
    ("TINYINT", 1),
    ("SMALLINT", 2),
    ("MEDIUMINT", 3),
    ("INTEGER", 4),
    ("MIDDLEINT", 3),
    ("INT1", 1),
    ("INT2", 2),
    ("INT3", 3),
    ("INT4", 4),
    ("INT8", 8),
];

const SHAPES: [&str; 8] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geometrycollection",
];

const fn text(size: BlobSize) -> DataType {
    DataType::Text { size: Some(size) }
}

const fn blob(size: BlobSize) -> DataType {
    DataType::Blob { size: Some(size) }
}

/// The types that take no parameters. Of two names that begin alike, the longer comes first.
const PLAIN: [(&str, DataType); 20] = [
    ("BOOL", DataType::Integer { bytes: 1, width: Some(1) }),
    ("BOOLEAN", DataType::Integer { bytes: 1, width: Some(1) }),
    ("TINYTEXT", text(BlobSize::Tiny)),
    ("MEDIUMTEXT", text(BlobSize::Medium)),
    ("LONGTEXT", text(BlobSize::Long)),
    ("CLOB", text(BlobSize::Long)),
    ("XMLTYPE", text(BlobSize::Long)),
    ("TINYBLOB", blob(BlobSize::Tiny)),
    ("MEDIUMBLOB", blob(BlobSize::Medium)),
    ("LONGBLOB", blob(BlobSize::Long)),
    ("LONG VARBINARY", blob(BlobSize::Medium)),
    ("LONG VARCHAR", text(BlobSize::Medium)),
    ("LONG CHAR VARYING", text(BlobSize::Medium)),
    ("LONG CHARACTER VARYING", text(BlobSize::Medium)),
    ("LONG", text(BlobSize::Medium)),
    ("UUID", DataType::Uuid),
    ("INET4", DataType::Inet4),
    ("INET6", DataType::Inet6),
    ("GEOMCOLLECTION", DataType::Geometry { shape: "geometrycollection" }),
    ("SERIAL", DataType::Integer { bytes: 8, width: None }),
];

impl Reader<'_> {
    pub(super) fn data_type(&mut self, clause: &mut ColumnClause) -> Result<DataType> {
        // MariaDB can name the set of types to use, whatever the mode.
        let schemas = [("mariadb_schema .", 0), ("oracle_schema .", mode::ORACLE), ("maxdb_schema .", mode::MAXDB)];
        let mut sql_mode = self.choose(&schemas).unwrap_or(self.dialect().sql_mode);
        if !self.statement.server.is_mariadb() {
            sql_mode &= !mode::ORACLE;
        }
        Ok(if let Some(data_type) = self.choose(&PLAIN) {
            data_type
        } else if let Some(shape) = SHAPES.into_iter().find(|shape| self.eat(shape)) {
            // MariaDB takes a length, and ignores it.
            self.length::<u32>()?;
            DataType::Geometry { shape }
        } else if let Some(data_type) = self.number_type()? {
            data_type
        } else if self.eat("DATETIME")
            || (sql_mode & mode::ORACLE != 0 && self.eat("DATE"))
            || (sql_mode & mode::MAXDB != 0 && self.eat("TIMESTAMP"))
        {
            DataType::DateTime { fraction_digits: self.length()?.unwrap_or(0) }
        } else if self.eat("TIMESTAMP") {
            DataType::Timestamp { fraction_digits: self.length()?.unwrap_or(0) }
        } else if self.eat("TIME") {
            DataType::Time { fraction_digits: self.length()?.unwrap_or(0) }
        } else if self.eat("DATE") {
            DataType::Date
        } else if self.eat_any(&["YEAR", "SQL_TSI_YEAR"]) {
            self.length::<u32>()?;
            DataType::Year
        } else {
            self.string_type(clause, sql_mode)?
        })
    }

    fn number_type(&mut self) -> Result<Option<DataType>> {
        let decimal = |(precision, scale): (u8, Option<u8>)| DataType::Decimal {
            precision: if precision == 0 { 10 } else { precision },
            scale: scale.unwrap_or(0),
        };
        let both = |digits: Option<(u8, Option<u8>)>| digits.and_then(|(precision, scale)| Some((precision, scale?)));
        Ok(Some(if let Some(bytes) = self.choose(&INTEGERS) {
            DataType::Integer { bytes, width: self.length()?.filter(|width| *width > 0) }
        } else if self.eat_any(&["DECIMAL", "NUMERIC", "DEC", "FIXED"]) {
            decimal(self.digits()?.unwrap_or_default())
        } else if self.eat("NUMBER") {
            self.digits()?.map_or(DataType::Double { digits: None }, decimal)
        } else if self.eat_any(&["FLOAT", "FLOAT4"]) || (self.dialect().has(mode::REAL_AS_FLOAT) && self.eat("REAL")) {
            match self.digits()? {
                Some((25.., None)) => DataType::Double { digits: None },
                digits => DataType::Float { digits: both(digits) },
            }
        } else if self.eat_any(&["DOUBLE PRECISION", "DOUBLE", "FLOAT8 PRECISION", "FLOAT8", "REAL"]) {
            DataType::Double { digits: both(self.digits()?) }
        } else if self.eat("BIT") {
            DataType::Bit { bits: self.length()?.unwrap_or(1).max(1) }
        } else {
            return Ok(None);
        }))
    }

    /// `(precision)` or `(precision, scale)`, if it comes next.
    fn digits(&mut self) -> Result<Option<(u8, Option<u8>)>> {
        if !self.at("(") {
            return Ok(None);
        }
        let numbers = self.parenthesized_list(Self::number)?;
        Ok(Some((numbers[0], numbers.get(1).copied())))
    }

    fn string_type(&mut self, clause: &mut ColumnClause, sql_mode: u64) -> Result<DataType> {
        if self.eat("NATIONAL") || self.at_any(&["NCHAR", "NVARCHAR"]) {
            clause.encoding.stated = Charset::UTF8MB3.into();
        }
        let varying = ["CHAR VARYING", "CHARACTER VARYING", "NCHAR VARYING", "NCHAR VARCHAR", "NCHAR VARCHARACTER"];
        Ok(if self.eat_any(&["VARCHAR", "NVARCHAR", "VARCHARACTER", "VARCHAR2"]) || self.eat_any(&varying) {
            DataType::VarChar { length: self.required_length()? }
        } else if self.eat_any(&["CHAR", "CHARACTER", "NCHAR"]) {
            DataType::Char { length: self.length()?.unwrap_or(1) }
        } else if self.eat("BINARY") {
            DataType::Binary { length: self.length()?.unwrap_or(1) }
        } else if self.eat_any(&["VARBINARY", "RAW"]) {
            DataType::VarBinary { length: self.required_length()? }
        } else if self.eat("TEXT") {
            clause.text_length = self.length()?.filter(|length| *length > 0);
            text(BlobSize::Normal)
        } else if self.eat("BLOB") {
            let plain = if sql_mode & mode::ORACLE != 0 && !self.at("(") { BlobSize::Long } else { BlobSize::Normal };
            blob(self.length()?.filter(|length| *length > 0).map_or(plain, BlobSize::holding))
        } else if let Some(data_type) = self.choose(&[("ENUM", DataType::Enum), ("SET", DataType::Set)]) {
            clause.labels = self.parenthesized_list(Self::label)?;
            // A four-byte character is ill-formed from a utf8mb3 client, and servers differ in what they make of it.
            for label in clause.labels.iter_mut().filter(|_| self.dialect().charset == Charset::UTF8MB3) {
                if let Label::Text(text) = label
                    && *text != in_utf8mb3(text)
                {
                    (*text, clause.unknown_labels) = (in_utf8mb3(text), true);
                }
            }
            clause.column.labels_in_doubt = self.dialect().dump || self.dialect().rewritten;
            data_type
        } else if self.eat("JSON") {
            if !self.statement.server.is_mariadb() {
                return Ok(DataType::Json);
            }
            clause.encoding.stated = Encoding { collation: Some("utf8mb4_bin".into()), ..Charset::UTF8MB4.into() };
            text(BlobSize::Long)
        } else if self.eat("VECTOR") {
            DataType::Vector { dimensions: self.length()?.unwrap_or(2048) }
        } else {
            return self.expected("a column type");
        })
    }

    fn required_length(&mut self) -> Result<u32> {
        self.length()?.map_or_else(|| self.expected("a length"), Ok)
    }

    fn label(&mut self) -> Result<Label> {
        let dialect = self.dialect();
        Ok(match self.next.kind {
            Kind::Bytes => Label::Bytes(self.bytes()?),
            _ if dialect.charset == Charset::BINARY => Label::Bytes(self.text()?),
            _ => Label::Text(dialect.decode(&self.text()?)),
        })
    }
}
