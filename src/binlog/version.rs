//! Which server wrote a log or answered a connection.

use std::fmt;

/// The family of servers. Percona Server and Aurora count as MySQL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Flavor {
    /// MySQL and its close forks.
    #[default]
    MySql,
    /// MariaDB.
    MariaDb,
}

/// A server's flavour and release.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ServerVersion {
    /// The family.
    pub flavor: Flavor,
    /// The release as version comments spell it: 8.0.33 is 80033.
    pub number: u32,
}

impl ServerVersion {
    /// Reads a version string such as `8.4.2-log` or `5.5.5-10.11.6-MariaDB`.
    pub fn parse(text: &str) -> Self {
        let flavor = if text.contains("MariaDB") || text.contains("-maria-") { Flavor::MariaDb } else { Flavor::MySql };
        // MariaDB's handshake poses as 5.5.5, for replicas that read only one digit of the major version.
        let release = if flavor == Flavor::MariaDb { text.trim_start_matches("5.5.5-") } else { text };
        let mut parts = release.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse::<u8>().unwrap_or(0));
        let number = (0..3).fold(0, |number, _| number * 100 + u32::from(parts.next().unwrap_or(0)));
        Self { flavor, number }
    }

    /// Whether this is MariaDB.
    pub fn is_mariadb(self) -> bool {
        self.flavor == Flavor::MariaDb
    }

    /// Whether this is MySQL, at release `number` or later.
    pub fn is_mysql_since(self, number: u32) -> bool {
        self.flavor == Flavor::MySql && self.number >= number
    }

    /// Whether this is MariaDB, at release `number` or later.
    pub fn is_mariadb_since(self, number: u32) -> bool {
        self.is_mariadb() && self.number >= number
    }
}

impl fmt::Display for ServerVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.is_mariadb() { "MariaDB" } else { "MySQL" };
        write!(f, "{name} {}.{}.{}", self.number / 10000, self.number / 100 % 100, self.number % 100)
    }
}
