//! Why a value cannot become another type.

use std::fmt;

use crate::value::{Error, Value};

/// A value or a row that the wanted type cannot hold exactly.
///
/// ```
/// use rowtide::value::Value;
///
/// assert_eq!(u8::try_from(Value::Int(200)), Ok(200));
/// assert!(i8::try_from(Value::Int(200)).is_err());
/// assert_eq!(Option::<u8>::try_from(Value::Null), Ok(None));
/// assert!(Option::<u8>::try_from(Value::Absent).is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConvertError(Box<Details>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Details {
    reason: String,
    cause: Option<Error>,
    table: Option<String>,
    column: Option<String>,
}

impl ConvertError {
    /// An error with this message, for a `TryFrom<Value>` of your own.
    #[cold]
    pub fn new(reason: impl fmt::Display) -> Self {
        Self(Box::new(Details { reason: reason.to_string(), ..Details::default() }))
    }

    /// The row's table as `database.table`, if the value came from a row.
    pub fn table(&self) -> Option<&str> {
        self.0.table.as_deref()
    }

    /// The column, if one is to blame.
    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }

    /// No value of this kind converts.
    #[cold]
    pub(super) fn mismatch(value: &Value<'_>, wanted: &str) -> Self {
        Self::new(format_args!("cannot convert {} to {wanted}", kind_of(value)))
    }

    /// Other values of this kind convert. The message leaves out the value, which may be private.
    #[cold]
    pub(super) fn inexact(value: &Value<'_>, wanted: &str) -> Self {
        Self::new(format_args!("{wanted} cannot hold this value exactly ({})", kind_of(value)))
    }

    pub(crate) fn in_table(mut self, database: &str, table: &str) -> Self {
        self.0.table = Some(format!("{database}.{table}"));
        self
    }

    pub(crate) fn in_column(mut self, column: &str) -> Self {
        self.0.column = Some(column.into());
        self
    }
}

fn kind_of(value: &Value<'_>) -> &'static str {
    use crate::value::Enum;
    match value {
        Value::Absent => "a column that the row image lacks",
        Value::Null => "NULL",
        Value::Int(_) | Value::UInt(_) => "an integer",
        Value::EitherInt { .. } => "an integer whose sign is unknown",
        Value::Float(_) => "a FLOAT",
        Value::Double(_) => "a DOUBLE",
        Value::Decimal(_) => "a DECIMAL",
        Value::Date(_) => "a DATE",
        Value::Time(_) => "a TIME",
        Value::DateTime(_) => "a DATETIME",
        Value::Timestamp(_) => "a TIMESTAMP",
        Value::Text(_) => "text",
        Value::Binary(_) => "a binary string",
        Value::RawString(_) => "a string whose charset is unknown",
        Value::Enum(Enum { label: None, .. }) => "an ENUM whose members are unknown",
        Value::Enum(_) => "an ENUM",
        Value::Set(set) if set.labels().is_none() => "a SET whose members are unknown",
        Value::Set(_) => "a SET",
        Value::Json(_) => "a JSON document",
        Value::Geometry(_) => "a geometry",
        Value::Vector(_) => "a VECTOR",
        Value::Uuid(_) => "a UUID",
        Value::Inet4(_) => "an INET4",
        Value::Inet6(_) => "an INET6",
    }
}

impl From<Error> for ConvertError {
    fn from(cause: Error) -> Self {
        let mut error = Self::new(cause);
        error.0.cause = Some(cause);
        error
    }
}

impl fmt::Display for ConvertError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.table(), self.column()) {
            (Some(table), Some(column)) => write!(f, "column `{column}` of {table}: ")?,
            (Some(table), None) => write!(f, "a row of {table}: ")?,
            (None, _) => {}
        }
        f.write_str(&self.0.reason)
    }
}

impl std::error::Error for ConvertError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.cause.as_ref()?)
    }
}

#[cfg(feature = "serde")]
impl serde::de::Error for ConvertError {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        Self::new(reason)
    }
}
