//! Throwaway servers, run by `scripts/server`.

use std::fmt;
use std::path::{Path, PathBuf};

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder, Row};

use super::script::{self, Holder};

/// Nothing waits for the disk, which loses nothing when only the process is killed. The performance schema would
/// double the time that a start takes, and the threads that serve the redo log spin.
const QUICK: [&str; 8] = [
    "--sync-binlog=0",
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-flush-method=nosync",
    "--innodb-doublewrite=0",
    "--loose-debug-no-sync",
    "--loose-innodb-log-writer-threads=OFF",
    "--max-allowed-packet=1G",
    "--performance-schema=OFF",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Version {
    MySql57,
    /// Only for what differs before 8.0.22, so it is not among [`Self::ALL`].
    MySql8021,
    MySql80,
    MySql84,
    MySql96,
    MariaDb,
    MariaDb118,
}

impl Version {
    pub const ALL: [Self; 6] =
        [Self::MySql57, Self::MySql80, Self::MySql84, Self::MySql96, Self::MariaDb, Self::MariaDb118];

    pub fn is_mariadb(self) -> bool {
        matches!(self, Self::MariaDb | Self::MariaDb118)
    }

    /// As `scripts/server` and the cases' headers spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::MySql57 => "5.7",
            Self::MySql8021 => "8.0.21",
            Self::MySql80 => "8.0",
            Self::MySql84 => "8.4",
            Self::MySql96 => "9.6",
            Self::MariaDb => "mariadb",
            Self::MariaDb118 => "mariadb-11.8",
        }
    }

    /// The folder that holds `mysql`, `mysqldump` and `mysqlbinlog`.
    pub fn programs_dir(self) -> PathBuf {
        script::run("server", &["bin", self.name()]).into()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// A place in a server's log. Displays as `FILE:POS`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub file: String,
    pub offset: u64,
}

impl Position {
    /// The end of the log.
    pub fn current(connection: &mut Conn) -> Self {
        let logs: Vec<Row> = connection.query("SHOW BINARY LOGS").unwrap();
        let last = logs.last().expect("a binary log");
        Self { file: last.get(0).unwrap(), offset: last.get(1).unwrap() }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.offset)
    }
}

/// A new, empty server on a free loopback port. It is killed and its data deleted on drop.
#[derive(Debug)]
pub struct Server {
    version: Version,
    port: u16,
    data_dir: PathBuf,
    _holder: Holder,
}

impl Server {
    /// Starts a server with row logging and these `mysqld` options, installing it on first use.
    pub fn start(version: Version, options: &[&str]) -> Self {
        let (_holder, data_dir) = Holder::start("server", &[&[version.name(), "any"], &QUICK[..], options].concat());
        let data_dir = PathBuf::from(data_dir);
        let port = data_dir.iter().nth_back(1).and_then(|folder| folder.to_str()?.parse().ok()).expect("a port");
        Self { version, port, data_dir, _holder }
    }

    /// Like [`Self::start`], with GTIDs on.
    pub fn with_gtids(version: Version, options: &[&str]) -> Self {
        let gtids: &[&str] =
            if version.is_mariadb() { &[] } else { &["--gtid-mode=ON", "--enforce-gtid-consistency=ON"] };
        Self::start(version, &[gtids, options].concat())
    }

    /// Deletes the logs before `file`. A server keeps those that a reader has open, so this waits for readers to go.
    pub fn purge_logs_before(&self, file: &str) {
        for _ in 0..300 {
            _ = self.connect().query_drop(format!("PURGE BINARY LOGS TO '{file}'"));
            if self.binlogs()[0].ends_with(file) {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        panic!("the logs before {file} are still in use");
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The URL of root, who has no password.
    pub fn url(&self) -> String {
        format!("mysql://root@127.0.0.1:{}", self.port)
    }

    pub fn socket(&self) -> PathBuf {
        self.data_dir.with_file_name("socket")
    }

    /// The folder that holds the binlogs.
    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    pub fn programs_dir(&self) -> PathBuf {
        self.version.programs_dir()
    }

    /// A new root session in utf8mb4.
    pub fn connect(&self) -> Conn {
        let options = OptsBuilder::new()
            .ip_or_hostname(Some("127.0.0.1"))
            .tcp_port(self.port)
            .user(Some("root"))
            .prefer_socket(false)
            .init(vec!["SET NAMES utf8mb4"]);
        Conn::new(options).unwrap_or_else(|error| panic!("connecting to {}: {error}", self.version))
    }

    /// Runs one or more statements, separated by semicolons, in a new root session.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        if let Err(error) = execute(&mut self.connect(), sql) {
            panic!("{error} on {}: {sql:.500}", self.version);
        }
    }

    /// The end of the log.
    pub fn position(&self) -> Position {
        Position::current(&mut self.connect())
    }

    /// The paths of the binlogs, oldest first.
    pub fn binlogs(&self) -> Vec<PathBuf> {
        let path = |log: Row| self.data_dir.join(log.get::<String, _>(0).unwrap());
        self.connect().query_map("SHOW BINARY LOGS", path).unwrap()
    }

    /// Shuts the server down cleanly, keeping its data for [`Self::restart`].
    pub fn shutdown(&self) {
        self.control("shutdown", &[]);
    }

    /// Kills the server with SIGKILL, keeping its data for [`Self::restart`].
    pub fn crash(&self) {
        self.control("crash", &[]);
    }

    /// Shuts the server down if it runs, then starts it on the same port and data with these options added.
    pub fn restart(&self, options: &[&str]) {
        self.control("restart", options);
    }

    fn control(&self, verb: &str, options: &[&str]) {
        script::run("server", &[&[verb, &self.port.to_string()], options].concat());
    }
}

/// Unlike `query_drop`, reports a failure in any statement and not only the first.
pub(super) fn execute(connection: &mut Conn, sql: &str) -> mysql::Result<()> {
    let mut results = connection.query_iter(sql)?;
    while let Some(mut rows) = results.iter() {
        rows.try_for_each(|row| row.map(drop))?;
    }
    Ok(())
}
