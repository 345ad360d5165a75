//! Statements, and the session settings logged with them.

use std::borrow::Cow;

use super::compression::inflate_event;
use super::parse::Body;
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
        let mut body = Body(event.body());
        let (thread_id, duration, database_len) = (body.u32()?, body.u32()?, body.u8()?);
        let (error_code, status_len) = (body.u16()?, body.u16()?);
        if event.header.kind == EventType::EXECUTE_LOAD_QUERY {
            body.take(13)?;
        }
        let (status, database, _terminator) =
            (body.take(status_len.into())?, body.take(database_len.into())?, body.u8()?);
        let compressed = event.header.kind == EventType::QUERY_COMPRESSED;
        Ok(Self { thread_id, duration, error_code, database, status, text: body.0, compressed })
    }

    /// The statement, in the client's charset. It is borrowed unless MariaDB compressed it.
    #[inline(always)]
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
        let (mut session, mut status) = (Session::default(), Body(self.status));
        while session.read_setting(&mut status, server).is_ok() {}
        session
    }
}

impl<'a> Session<'a> {
    fn read_setting(&mut self, status: &mut Body<'a>, server: ServerVersion) -> Result<(), Error> {
        /// From 10.10, MariaDB keeps `explicit_defaults_for_timestamp` among its option bits.
        const EXPLICIT_DEFAULTS: u32 = 1 << 24;
        const NO_FOREIGN_KEY_CHECKS: u32 = 1 << 26;
        const NO_CHECK_CONSTRAINTS: u32 = 1 << 15;
        const IF_EXISTS: u32 = 1 << 28;
        const ENDS_ALTER: u8 = 4 | 8;
        const TOO_MANY_DATABASES: u8 = 254;
        match status.u8()? {
            0 => {
                let options = status.u32()?;
                self.foreign_key_checks = Some(options & NO_FOREIGN_KEY_CHECKS == 0);
                self.skips_checks = server.is_mariadb_since(100201) && options & NO_CHECK_CONSTRAINTS != 0;
                self.if_exists = server.is_mariadb_since(100502) && options & IF_EXISTS != 0;
                self.explicit_defaults_for_timestamp =
                    server.is_mariadb_since(101000).then_some(options & EXPLICIT_DEFAULTS != 0);
            }
            1 => self.sql_mode = Some(status.u64()?),
            2 => _ = (status.counted(1)?, status.u8()?),
            3 => self.auto_increment = Some((status.u16()?, status.u16()?)),
            10 => _ = status.take(4)?,
            4 => {
                self.client_collation = Some(status.u16()?);
                self.connection_collation = Some(status.u16()?);
                self.server_collation = Some(status.u16()?);
            }
            5 => self.time_zone = Some(status.counted(1)?),
            6 => _ = status.counted(1)?,
            7 => self.time_names = Some(status.u16()?),
            8 => _ = status.take(2)?,
            18 => self.utf8mb4_collation = Some(status.u16()?),
            9 => _ = status.take(8)?,
            17 | 129 => self.has_ddl_xid = status.u64().is_ok(),
            11 => _ = (status.counted(1)?, status.counted(1)?),
            12 => {
                self.lists_databases = true;
                match status.u8()? {
                    TOO_MANY_DATABASES => {}
                    count => {
                        let names = status.0;
                        (0..count).try_for_each(|_| status.terminated().map(drop))?;
                        self.databases = Some(&names[..names.len() - status.0.len()]);
                    }
                }
            }
            13 | 128 => self.microseconds = status.take(3)?.iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte)),
            16 => self.explicit_defaults_for_timestamp = Some(status.u8()? != 0),
            19 | 20 => _ = status.take(1)?,
            // The commit or rollback of a two-phase ALTER adds the number of its start.
            130 if server.is_mariadb() => {
                let has_number = status.u8()? & ENDS_ALTER != 0;
                status.take(if has_number { 8 } else { 0 })?;
            }
            // `character_set_collations`, which comes before the charsets despite its code.
            131 if server.is_mariadb() => {
                self.charset_collations = status.u8().and_then(|pairs| status.take(4 * usize::from(pairs)))?
            }
            _ => return Err(Error::Malformed("status variable")),
        }
        Ok(())
    }
}
