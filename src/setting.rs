//! The settings that messages name as a remedy.
//!
//! A library user knows a setting as a field, and a user of a program knows it as a flag or a key. So a message holds a
//! [`Setting`], which prints as its place in this library unless the program has called [`Setting::spell_with`].

use std::fmt;
use std::sync::OnceLock;

type Spelling = fn(Setting, &mut fmt::Formatter<'_>) -> fmt::Result;

static SPELLING: OnceLock<Spelling> = OnceLock::new();

/// Something that a user can set, as errors and warnings name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    constant: &'static str,
    place: &'static str,
}

impl Setting {
    /// A short name in lower case, such as `exclude_tables`.
    pub fn name(self) -> String {
        self.constant.to_ascii_lowercase()
    }

    /// Makes all later messages of this process spell settings as its users know them. Only the first call counts.
    pub fn spell_with(spelling: Spelling) {
        _ = SPELLING.set(spelling);
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match SPELLING.get() {
            Some(spell) => spell(*self, f),
            None => f.write_str(self.place),
        }
    }
}

macro_rules! settings {
    ($($constant:ident = $place:literal,)+) => {
        $(pub(crate) const $constant: Setting = Setting { constant: stringify!($constant), place: $place };)+

        impl Setting {
            /// Every setting that a message may name.
            pub const ALL: &[Self] = &[$($constant),+];
        }
    };
}

settings! {
    ALLOW_OUTPUT_CHANGE = "StreamOptions::allow_output_change",
    ALLOW_PARTIAL_UNDO = "Undo::new's allow_partial",
    BIGINT_UNSIGNED = "Modes::bigint_unsigned",
    COLUMNS = "Filter::columns",
    DATABASES = "Filter::databases",
    EXCLUDE_COLUMNS = "Filter::exclude_columns",
    EXCLUDE_DATABASES = "Filter::exclude_databases",
    EXCLUDE_TABLES = "Filter::exclude_tables",
    FORMAT = "the format",
    GET_SERVER_PUBLIC_KEY = "ConnectOptions::get_server_public_key",
    IGNORE_STATEMENTS_ON = "Filter::ignore_statements_on",
    KAFKA = "KafkaOptions::properties",
    LOCK_KEYLESS_TABLES = "SnapshotOptions::lock_keyless_tables",
    ON_BAD_EVENT = "Options::on_bad_event",
    ON_SCHEMA_MISMATCH = "Options::on_schema_mismatch",
    RENAME = "MySqlOptions::renames",
    SCHEMA = "the starting Catalog",
    SCHEMA_FROM = "a FileHistory of",
    SCHEMAS = "Debezium::schemas",
    SERVER_ID = "StreamOptions::server_ids",
    SERVER_PUBLIC_KEY_PATH = "ConnectOptions::server_public_key",
    SKIP_OPS = "Options::skip_ops",
    SKIP_UNPARSEABLE_DDL = "Options::skip_unparseable_ddl",
    SSL_CA = "ConnectOptions::ssl_ca",
    SSL_CERT = "ConnectOptions::ssl_cert",
    SSL_KEY = "ConnectOptions::ssl_key",
    SSL_MODE = "ConnectOptions::ssl_mode",
    START_POSITION = "Range::start_position",
    STARTUP = "StreamOptions::startup",
    STATE = "state folder",
    TABLES = "Filter::tables",
    TIME_PRECISION = "Debezium::time_precision",
    TO = "the destination",
    TO_NAME = "MySqlOptions::name",
    TOPIC_PREFIX = "TopicPrefix",
    UNTIL_CAUGHT_UP = "StreamOptions::until_caught_up",
}
