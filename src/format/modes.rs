//! The ways to spell values that JSON has no type for.

/// How to spell binary strings, DECIMAL and BIGINT UNSIGNED.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modes {
    /// For BINARY, VARBINARY and BLOB.
    pub binary: BinaryMode,
    /// For DECIMAL.
    pub decimal: DecimalMode,
    /// For BIGINT UNSIGNED.
    pub bigint_unsigned: BigintUnsignedMode,
}

/// How to spell a binary string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BinaryMode {
    /// Base64 with + and /
    #[default]
    Base64,
    /// Base64 with - and _
    Base64UrlSafe,
    /// Lower-case hexadecimal
    Hex,
}

/// How to spell a DECIMAL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DecimalMode {
    /// An exact string with the column's scale
    #[default]
    String,
    /// The nearest double
    Double,
    /// Debezium's base64 of the unscaled number
    Precise,
}

/// How to spell a BIGINT UNSIGNED.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BigintUnsignedMode {
    /// An exact number
    #[default]
    Exact,
    /// A string of digits, for readers that round large numbers
    String,
    /// A number, but a value above 2^63-1 is an error
    Long,
    /// Debezium's base64 of the number
    Precise,
}
