//! What is known about a column: its logged type, and the facts that a log may leave out.

use crate::value::Charset;

/// A column of a table map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// How its values are stored.
    pub kind: ColumnType,
    /// Whether it may hold NULL.
    pub nullable: bool,
    /// What the table map's optional metadata, or a schema, adds.
    pub hint: ColumnHint,
}

/// A column's storage, resolved from its type code and metadata bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields' names and their variants say it all")]
pub enum ColumnType {
    /// TINYINT to BIGINT: 1, 2, 3, 4 or 8 bytes.
    Integer { bytes: u8 },
    /// FLOAT.
    Float,
    /// DOUBLE.
    Double,
    /// DECIMAL.
    Decimal { precision: u8, scale: u8 },
    /// BIT.
    Bit { bits: u8 },
    /// YEAR.
    Year,
    /// DATE.
    Date,
    /// TIME.
    Time { fraction_digits: u8 },
    /// DATETIME.
    DateTime { fraction_digits: u8 },
    /// TIMESTAMP.
    Timestamp { fraction_digits: u8 },
    /// TIME as before MySQL 5.6. MariaDB logs its own old fractional format under this code, with no width.
    OldTime,
    /// DATETIME as before MySQL 5.6; see [`Self::OldTime`].
    OldDateTime,
    /// TIMESTAMP as before MySQL 5.6; see [`Self::OldTime`].
    OldTimestamp,
    /// CHAR and BINARY, and MariaDB's UUID, INET4 and INET6.
    Char { max_bytes: u16 },
    /// VARCHAR and VARBINARY. For MariaDB's compressed columns, `max_bytes` counts a header byte.
    VarChar { max_bytes: u16, compressed: bool },
    /// The TEXT and BLOB types, and MariaDB's JSON, with a length of 1 to 4 bytes.
    Blob { length_bytes: u8, compressed: bool },
    /// ENUM, in 1 or 2 bytes.
    Enum { bytes: u8 },
    /// SET, in 1 to 8 bytes.
    Set { bytes: u8 },
    /// MySQL's binary JSON.
    Json { length_bytes: u8 },
    /// Any spatial type.
    Geometry { length_bytes: u8 },
    /// MySQL's VECTOR.
    Vector { length_bytes: u8 },
    /// The hidden column behind a multi-valued index.
    TypedArray,
    /// A column that only ever holds NULL.
    Null,
}

/// Facts about a column that a table map holds only in part, or only with `binlog_row_metadata=FULL`.
///
/// `None` means that nothing says; the decoder then gives a value that shows the doubt instead of guessing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ColumnHint {
    /// The column's name.
    pub name: Option<String>,
    /// Whether a number is UNSIGNED.
    pub unsigned: Option<bool>,
    /// A string's charset; [`Charset::BINARY`] for BINARY, VARBINARY and BLOB.
    pub charset: Option<Charset>,
    /// The members of an ENUM or SET, in order.
    pub labels: Option<Vec<String>>,
    /// Whether a label with a `?` may be wrong. A value that has such a member is then given as a number.
    pub labels_in_doubt: bool,
    /// The fraction digits of an old-format temporal.
    pub fraction_digits: Option<u8>,
    /// A type that MariaDB logs as a plain binary string.
    pub spelling: Option<Spelling>,
    /// The server's own column, which `SHOW COLUMNS` does not list. Rows leave it out.
    pub internal: bool,
}

/// MariaDB types that the log cannot tell from BINARY or VARBINARY.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// UUID.
    Uuid,
    /// INET4.
    Inet4,
    /// INET6.
    Inet6,
    /// VECTOR.
    Vector,
}
