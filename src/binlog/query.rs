//! Statements, and the session settings logged with them.

use std::borrow::Cow;

use nom::Parser;
use nom::combinator::{cond, fail, opt, recognize};
use nom::multi::count;

use super::compression::inflate_event;
use super::parse::{Parsed, Part, c_string, counted, le_u8, le_u16, le_u32, le_u64, le_uint, take};
use super::{Error, EventType, RawEvent, ServerVersion};

/// A logged statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Query<'a> {
    /// The connection that ran it.
    pub thread_id: u32,
    /// How many seconds it ran.
    pub duration: u32,
    /// The error that it ended in, or zero.
    pub error_code: u16,
    /// The default database, or empty.
    pub database: &'a [u8],
    status: &'a [u8],
    text: &'a [u8],
    compressed: bool,
}

/// The settings that decide what a statement's text means. One that was not logged is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Session<'a> {
    /// The bits of `sql_mode`.
    pub sql_mode: Option<u64>,
    /// A collation id of `character_set_client`.
    pub client_collation: Option<u16>,
    /// The id of `collation_connection`.
    pub connection_collation: Option<u16>,
    /// The id of `collation_server`.
    pub server_collation: Option<u16>,
    /// `explicit_defaults_for_timestamp`.
    pub explicit_defaults_for_timestamp: Option<bool>,
    /// `foreign_key_checks`.
    pub foreign_key_checks: Option<bool>,
    /// Whether MariaDB's `sql_if_exists` was on.
    pub if_exists: bool,
    /// Whether its `check_constraint_checks` was off.
    pub skips_checks: bool,
    /// Whether the statement has a DDL transaction id, as one that changed the server's dictionary does.
    pub has_ddl_xid: bool,
    /// Whether MySQL listed the databases that the statement changed.
    pub lists_databases: bool,
    /// Those databases, read or written, each ended by a zero byte. `None` also if there were too many to list.
    pub databases: Option<&'a [u8]>,
    /// `auto_increment_increment` and `auto_increment_offset`, which are logged unless both are 1.
    pub auto_increment: Option<(u16, u16)>,
    /// The number of `lc_time_names`, which is logged unless it is `en_US`.
    pub time_names: Option<u16>,
    /// The id of MySQL's `default_collation_for_utf8mb4`.
    pub utf8mb4_collation: Option<u16>,
    /// MariaDB's `character_set_collations`: pairs of a charset's id and a collation's, each of two bytes.
    pub charset_collations: &'a [u8],
    /// `time_zone`, which is logged if the statement used it.
    pub time_zone: Option<&'a [u8]>,
    /// The fraction of the time at which the statement began, if it used that.
    pub microseconds: u32,
}

impl<'a> Query<'a> {
    pub(super) const FIXED_LEN: usize = 13;

    #[inline(always)]
    pub(crate) fn parse(event: &RawEvent<'a>) -> Result<Self, Error> {
        let (body, (thread_id, duration, database_len, error_code, status_len)) =
            (le_u32, le_u32, le_u8, le_u16, le_u16).parse(event.body())?;
        let load_fields = cond(event.header.kind == EventType::EXECUTE_LOAD_QUERY, take(13usize));
        let (text, (_load_fields, status, database, _zero)) =
            (load_fields, take(status_len), take(database_len), take(1usize)).parse(body)?;
        let compressed = event.header.kind == EventType::QUERY_COMPRESSED;
        Ok(Self { thread_id, duration, error_code, database, status, text, compressed })
    }

    /// The statement, in the client's charset. It is borrowed unless MariaDB compressed it.
    #[inline]
    pub fn sql(&self) -> Result<Cow<'a, [u8]>, Error> {
        if !self.compressed {
            return Ok(self.text.into());
        }
        let mut sql = Vec::new();
        inflate_event(self.text, &mut sql)?;
        Ok(sql.into())
    }

    /// The settings. They have no lengths, so reading stops at an unknown one, as the server's own does.
    pub fn session(&self, server: ServerVersion) -> Session<'a> {
        let (mut session, mut status) = (Session::default(), self.status);
        while let Ok((rest, ())) = session.status_variable(status, server) {
            status = rest;
        }
        session
    }
}

impl<'a> Session<'a> {
    /// A code and its value, which is kept if it bears on the statement's meaning.
    fn status_variable(&mut self, input: &'a [u8], server: ServerVersion) -> Parsed<'a, ()> {
        const ENDS_ALTER: u8 = 4 | 8;
        const TOO_MANY_DATABASES: u8 = 254;
        let (input, code) = le_u8(input)?;
        let skip = |len: usize| take(len).map(drop).parse(input);
        match code {
            0 => le_u32.map(|options| self.set_options(options, server)).parse(input),
            1 => store(&mut self.sql_mode, le_u64).parse(input),
            2 => (counted(le_u8), le_u8).map(|(_catalog, _zero)| ()).parse(input),
            3 => store(&mut self.auto_increment, (le_u16, le_u16)).parse(input),
            4 => store(&mut self.client_collation, le_u16)
                .and(store(&mut self.connection_collation, le_u16))
                .and(store(&mut self.server_collation, le_u16))
                .map(drop)
                .parse(input),
            5 => store(&mut self.time_zone, counted(le_u8)).parse(input),
            6 => counted(le_u8).map(|_catalog| ()).parse(input),
            7 => store(&mut self.time_names, le_u16).parse(input),
            8 => skip(2),  // collation_database
            9 => skip(8),  // The tables that a multi-table update changes.
            10 => skip(4), // The event's length on the source.
            11 => (counted(le_u8), counted(le_u8)).map(|(_user, _host)| ()).parse(input),
            12 => {
                self.lists_databases = true;
                let (input, number) = le_u8(input)?;
                let names = recognize(count(c_string.map(drop), number.into()));
                cond(number != TOO_MANY_DATABASES, store(&mut self.databases, names)).map(drop).parse(input)
            }
            13 | 128 => le_uint::<3>.map(|microseconds| self.microseconds = microseconds as u32).parse(input),
            16 => store(&mut self.explicit_defaults_for_timestamp, le_u8.map(|on| on != 0)).parse(input),
            17 | 129 => opt(le_u64).map(|xid| self.has_ddl_xid = xid.is_some()).parse(input),
            18 => store(&mut self.utf8mb4_collation, le_u16).parse(input),
            19 | 20 => skip(1), // sql_require_primary_key and default_table_encryption
            // The commit or rollback of a two-phase ALTER adds the number of its start.
            130 if server.is_mariadb() => {
                le_u8.flat_map(|flags| cond(flags & ENDS_ALTER != 0, le_u64)).map(drop).parse(input)
            }
            // `character_set_collations`, which comes before the charsets despite its code.
            131 if server.is_mariadb() => {
                counted(le_u8.map(|pairs| 4 * usize::from(pairs))).map(|all| self.charset_collations = all).parse(input)
            }
            _ => fail().parse(input),
        }
    }

    fn set_options(&mut self, options: u32, server: ServerVersion) {
        const NO_CHECK_CONSTRAINTS: u32 = 1 << 15;
        /// From 10.10, MariaDB keeps `explicit_defaults_for_timestamp` among its option bits.
        const EXPLICIT_DEFAULTS: u32 = 1 << 24;
        const NO_FOREIGN_KEY_CHECKS: u32 = 1 << 26;
        const IF_EXISTS: u32 = 1 << 28;
        self.foreign_key_checks = Some(options & NO_FOREIGN_KEY_CHECKS == 0);
        self.skips_checks = server.is_mariadb_since(100201) && options & NO_CHECK_CONSTRAINTS != 0;
        self.if_exists = server.is_mariadb_since(100502) && options & IF_EXISTS != 0;
        self.explicit_defaults_for_timestamp =
            server.is_mariadb_since(101000).then_some(options & EXPLICIT_DEFAULTS != 0);
    }
}

/// Puts what `parser` finds in `slot`.
fn store<'a, T>(slot: &mut Option<T>, parser: impl Part<'a, T>) -> impl Part<'a, ()> {
    parser.map(|value| *slot = Some(value))
}
