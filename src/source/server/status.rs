//! Facts about a server and its log, asked for in the way that each flavour and version needs.

use std::collections::HashMap;

use crate::binlog::GtidSet;
use crate::change::Position;
use crate::client::{Connection, Error, Row, code, unless};
use crate::protocol::printable;
use crate::schema::quote::text_literal;
use crate::source::FIRST_EVENT;

/// A binlog file on the server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogFile {
    /// Its base name.
    pub name: String,
    /// Its size on disk. An encrypted MySQL log counts a 512-byte header that positions leave out.
    pub size: u64,
}

impl LogFile {
    /// Where its first event stands.
    pub fn start(&self) -> Position {
        Position::new(self.name.as_str(), FIRST_EVENT)
    }
}

/// Whether transactions get GTIDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GtidMode {
    /// None does.
    Off,
    /// Some may: MySQL is on its way from one mode to the other.
    Permissive,
    /// All do, as always on MariaDB.
    On,
}

impl Connection {
    /// Where the log ends now. A transaction is logged before it is committed, so `SELECT` may not see all of it yet.
    pub fn log_end(&mut self) -> Result<Position, Error> {
        let status = self.log_status()?;
        Ok(Position::new(status.get::<String>(0)?, status.get(1)?))
    }

    /// The transactions so far, purged ones included. Under load they need not match the log's end: MySQL's can lack
    /// some that are logged but not yet committed.
    pub fn executed_gtids(&mut self) -> Result<GtidSet, Error> {
        let variable = if self.version().is_mariadb() { "gtid_binlog_pos" } else { "gtid_executed" };
        self.query_value(format!("SELECT @@global.{variable}"))
    }

    /// The file, the position, and the databases logged and ignored.
    pub(super) fn log_status(&mut self) -> Result<Row, Error> {
        let sql = if self.version().is_mysql_since(80200) { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
        let status = self.query(sql)?.first().cloned().ok_or(Error::LogOff)?;
        self.check_log(&status).map(|()| status)
    }

    /// Refuses a log that cannot be followed, given a row that starts with the name of one of its files.
    fn check_log(&self, file: &Row) -> Result<(), Error> {
        self.check_release()?;
        if file.get::<String>(0)?.ends_with(".ibb") { Err(Error::EngineLog) } else { Ok(()) }
    }

    pub(super) fn check_release(&self) -> Result<(), Error> {
        let version = self.version();
        if version.is_mariadb() || version.is_mysql_since(50700) { Ok(()) } else { Err(Error::TooOld(version)) }
    }

    /// The binlog files, oldest first. There is at least one.
    pub fn log_files(&mut self) -> Result<Vec<LogFile>, Error> {
        let listed = Some(self.query("SHOW BINARY LOGS")?).filter(|rows| !rows.is_empty()).ok_or(Error::LogOff)?;
        self.check_log(&listed[0])?;
        listed.iter().map(|row| Ok(LogFile { name: row.get(0)?, size: row.get(1)? })).collect()
    }

    /// The transactions that came before the oldest file.
    pub fn purged_gtids(&mut self) -> Result<GtidSet, Error> {
        if !self.version().is_mariadb() {
            return self.query_value("SELECT @@global.gtid_purged");
        }
        let oldest = &self.log_files()?[0];
        let gtids = self.mariadb_gtids_at(&oldest.start())?;
        gtids.ok_or_else(|| Error::Answer(format!("has no GTID position for {}; try again", printable(&oldest.name))))
    }

    /// MariaDB's exact GTID position at a place in its log, or `None` if no event starts there. The server reads the
    /// file up to that place.
    pub(crate) fn mariadb_gtids_at(&mut self, Position { file, offset }: &Position) -> Result<Option<GtidSet>, Error> {
        self.query(format!("SELECT BINLOG_GTID_POS({}, {offset})", text_literal(file)))?.one()?.optional(0)
    }

    /// Whether transactions get GTIDs.
    pub(crate) fn gtid_mode(&mut self) -> Result<GtidMode, Error> {
        if self.version().is_mariadb() {
            return Ok(GtidMode::On);
        }
        Ok(match self.query_value::<String>("SELECT @@global.gtid_mode")?.as_str() {
            "ON" => GtidMode::On,
            "OFF" => GtidMode::Off,
            _ => GtidMode::Permissive,
        })
    }

    /// Whether the server ignores the letter case of databases' and tables' names.
    pub(crate) fn folds_names(&mut self) -> Result<bool, Error> {
        Ok(self.query_value::<u8>("SELECT @@lower_case_table_names")? != 0)
    }

    /// The registered readers' host names by their ids, or `None` if the account may not list them. Since 10.5, MariaDB
    /// shows them only to accounts with `REPLICATION MASTER ADMIN`.
    pub(crate) fn replicas(&mut self) -> Result<Option<HashMap<u32, String>>, Error> {
        let sql = if self.version().is_mysql_since(80022) { "SHOW REPLICAS" } else { "SHOW SLAVE HOSTS" };
        // Some servers print an id above 2^31 as a negative number.
        let replica = |row: &Row| Ok((row.get::<i64>(0)? as u32, row.get(1)?));
        unless(&[code::PRIVILEGE_NEEDED], self.query(sql))?.map(|rows| rows.iter().map(replica).collect()).transpose()
    }
}
