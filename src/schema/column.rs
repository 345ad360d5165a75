//! A column's definition.

use crate::value::Charset;

/// A column that `SHOW COLUMNS` lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Column {
    /// Its name. Column names match in any letter case.
    pub name: String,
    /// Its type, with synonyms resolved.
    pub data_type: DataType,
    /// Whether a number is UNSIGNED.
    pub unsigned: bool,
    /// Whether a number is ZEROFILL.
    pub zerofill: bool,
    /// A string's, ENUM's or SET's charset and collation; empty for other types.
    pub encoding: Encoding,
    /// The members of an ENUM or SET, in order.
    pub labels: Vec<String>,
    /// Whether the labels may not be the server's: a `?` may stand for a character that `SHOW CREATE TABLE` could not
    /// print, or `CONVERT TO` has garbled them.
    pub labels_in_doubt: bool,
    /// Whether it may hold NULL.
    pub nullable: bool,
    /// Its default; `None` for NULL and for no default.
    pub default: Option<DefaultValue>,
    /// Whether it has `ON UPDATE CURRENT_TIMESTAMP`.
    pub on_update_now: bool,
    /// Whether it is AUTO_INCREMENT.
    pub auto_increment: bool,
    /// How the server computes it, if it does. Such a column cannot be written.
    pub generated: Option<Generated>,
    /// Whether `SELECT *` leaves it out.
    pub invisible: bool,
    /// Whether MariaDB stores it COMPRESSED.
    pub compressed: bool,
    /// The spatial reference system to which MySQL restricts a geometry.
    pub srid: Option<u32>,
}

/// A charset and collation, as far as they are known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Encoding {
    /// `None` where it was inherited from a default that nothing states.
    pub charset: Option<Charset>,
    /// The lower-case name, where a statement gave one.
    pub collation: Option<String>,
    /// Whether the charset was named `utf8` on a MariaDB whose `old_mode`, which is not logged, says what that means.
    /// It is then given as utf8mb3, the default.
    pub may_be_utf8mb4: bool,
}

impl From<Charset> for Encoding {
    fn from(charset: Charset) -> Self {
        Self { charset: Some(charset), ..Self::default() }
    }
}

/// An SQL type. Lengths count characters for text and bytes for binary strings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants are SQL's own names")]
#[non_exhaustive]
pub enum DataType {
    /// TINYINT to BIGINT, with the display width if one was given. BOOLEAN is one byte of width 1.
    Integer {
        bytes: u8,
        width: Option<u8>,
    },
    /// With the precision and scale of `FLOAT(7,2)`.
    Float {
        digits: Option<(u8, u8)>,
    },
    Double {
        digits: Option<(u8, u8)>,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Bit {
        bits: u8,
    },
    Year,
    #[default]
    Date,
    Time {
        fraction_digits: u8,
    },
    DateTime {
        fraction_digits: u8,
    },
    Timestamp {
        fraction_digits: u8,
    },
    Char {
        length: u32,
    },
    VarChar {
        length: u32,
    },
    /// Also MariaDB's JSON. The size is `None` where the server chose it by a charset that is not known.
    Text {
        size: Option<BlobSize>,
    },
    Binary {
        length: u32,
    },
    VarBinary {
        length: u32,
    },
    Blob {
        size: Option<BlobSize>,
    },
    Enum,
    Set,
    /// MySQL's JSON.
    Json,
    /// A spatial type, by its lower-case name.
    Geometry {
        shape: &'static str,
    },
    Vector {
        dimensions: u32,
    },
    Uuid,
    Inet4,
    Inet6,
}

impl DataType {
    /// Whether values are characters in some charset.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Char { .. } | Self::VarChar { .. } | Self::Text { .. } | Self::Enum | Self::Set)
    }

    /// Whether it is BINARY, VARBINARY or a BLOB.
    pub fn is_binary(self) -> bool {
        matches!(self, Self::Binary { .. } | Self::VarBinary { .. } | Self::Blob { .. })
    }

    /// Whether it can be UNSIGNED.
    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Float { .. } | Self::Double { .. } | Self::Decimal { .. })
    }

    /// The declared length of a CHAR, VARCHAR, BINARY or VARBINARY.
    pub fn length(self) -> Option<u32> {
        match self {
            Self::Char { length } | Self::VarChar { length } => Some(length),
            Self::Binary { length } | Self::VarBinary { length } => Some(length),
            _ => None,
        }
    }

    pub(super) fn is_blob_or_text(self) -> bool {
        matches!(self, Self::Text { .. } | Self::Blob { .. })
    }
}

/// The four sizes of TEXT and BLOB. Each one's number is the bytes that its length takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlobSize {
    /// Up to 255 bytes.
    Tiny = 1,
    /// Up to 64 KiB.
    Normal,
    /// Up to 16 MiB.
    Medium,
    /// Up to 4 GiB.
    Long,
}

impl BlobSize {
    /// The longest value.
    pub fn max_bytes(self) -> u64 {
        (1 << (8 * self as u32)) - 1
    }

    pub(super) fn holding(bytes: u64) -> Self {
        [Self::Tiny, Self::Normal, Self::Medium]
            .into_iter()
            .find(|size| bytes <= size.max_bytes())
            .unwrap_or(Self::Long)
    }
}

/// A default as it was written, not yet converted to the column's type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DefaultValue {
    /// A quoted string. `SHOW CREATE TABLE` quotes numbers too.
    Text(String),
    /// A number's digits, with any sign, point and exponent.
    Number(String),
    /// A hexadecimal, bit or binary literal.
    Bytes(Vec<u8>),
    /// CURRENT_TIMESTAMP, at the column's precision.
    Now,
    /// An expression's SQL, without outer parentheses.
    Expression(String),
}

/// How the server computes a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Generated {
    /// From this expression, when read.
    Virtual(String),
    /// From this expression, when written.
    Stored(String),
    /// When a row of a system-versioned table became current.
    RowStart,
    /// When it stopped being current.
    RowEnd,
}
