//! The library's enums as the values of flags.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use rowtide::change::{OnError, Op};
use rowtide::format::{BigintUnsignedMode, BinaryMode, DecimalMode, TimePrecision};

/// What clap's `ValueEnum` is to the command's own types.
pub trait Choice: Copy + PartialEq + Send + Sync + 'static {
    /// Each value, with its name and any aliases after `|`, and its help.
    const ALL: &[(Self, &str, &str)];

    fn parser() -> impl TypedValueParser<Value = Self> {
        let possible = |&(_, names, help): &(Self, &'static str, &'static str)| {
            let mut names = names.split('|');
            PossibleValue::new(names.next().unwrap_or_default()).aliases(names).help(help)
        };
        PossibleValuesParser::new(Self::ALL.iter().map(possible)).try_map(move |text| {
            Self::ALL.iter().find(|choice| possible(choice).matches(&text, true)).map(|choice| choice.0).ok_or(text)
        })
    }

    fn name(self) -> &'static str {
        Self::ALL.iter().find(|choice| choice.0 == self).map_or("", |choice| choice.1)
    }
}

impl Choice for BinaryMode {
    const ALL: &[(Self, &str, &str)] = &[
        (Self::Base64, "base64", "Base64 with + and /"),
        (Self::Base64UrlSafe, "base64-url-safe", "Base64 with - and _"),
        (Self::Hex, "hex", "Lower-case hexadecimal"),
    ];
}

impl Choice for DecimalMode {
    const ALL: &[(Self, &str, &str)] = &[
        (Self::String, "string", "An exact string with the column's scale"),
        (Self::Double, "double", "The nearest double"),
        (Self::Precise, "precise", "Debezium's base64 of the unscaled number"),
    ];
}

impl Choice for BigintUnsignedMode {
    const ALL: &[(Self, &str, &str)] = &[
        (Self::Exact, "exact", "An exact number"),
        (Self::String, "string", "A string of digits, for readers that round large numbers"),
        (Self::Long, "long", "A number, but a value above 2^63-1 is an error"),
        (Self::Precise, "precise", "Debezium's base64 of the number"),
    ];
}

impl Choice for TimePrecision {
    const ALL: &[(Self, &str, &str)] = &[
        (
            Self::Adaptive,
            "adaptive",
            "TIME in microseconds; DATETIME in milliseconds or, past three fraction digits, microseconds",
        ),
        (Self::Connect, "connect", "TIME and DATETIME in milliseconds, rounded down"),
        (Self::Isostring, "isostring", "DATE, TIME and DATETIME as ISO 8601 text"),
        (Self::Microseconds, "microseconds", "TIME and DATETIME in microseconds"),
        (Self::Nanoseconds, "nanoseconds", "TIME and DATETIME in nanoseconds"),
    ];
}

impl Choice for OnError {
    const ALL: &[(Self, &str, &str)] = &[
        (Self::Fail, "fail", "Stop"),
        (Self::Warn, "warn", "Report it and go on"),
        (Self::Skip, "skip", "Go on silently"),
    ];
}

impl Choice for Op {
    const ALL: &[(Self, &str, &str)] = &[
        (Self::Read, "r|read", "A row that a snapshot read"),
        (Self::Create, "c|insert", "An insert"),
        (Self::Update, "u|update", "An update"),
        (Self::Delete, "d|delete", "A delete"),
        (Self::Truncate, "t|truncate", "A table was emptied"),
        (Self::Ddl, "ddl", "A schema change"),
    ];
}
