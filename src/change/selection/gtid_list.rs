//! Transactions chosen by their GTIDs.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::binlog::{Gtid, GtidSet, ParseGtidError};

/// Particular transactions: a MySQL GTID set, or MariaDB GTIDs such as `0-1-12,0-1-20-25`.
///
/// In a [`GtidSet`], a MariaDB GTID is a position, and stands for all that came before it too. Here it is only itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GtidList {
    mysql: GtidSet,
    /// Each domain and server, with its sequence numbers.
    mariadb: Vec<(u32, u32, RangeInclusive<u64>)>,
}

impl GtidList {
    /// Whether it lists `gtid`.
    pub fn contains(&self, gtid: &Gtid) -> bool {
        match gtid {
            Gtid::MySql { .. } => self.mysql.contains(gtid),
            Gtid::MariaDb { domain, server_id, sequence } => self
                .mariadb
                .iter()
                .any(|(d, s, sequences)| (d, s) == (domain, server_id) && sequences.contains(sequence)),
        }
    }
}

impl FromStr for GtidList {
    type Err = ParseGtidError;

    fn from_str(text: &str) -> Result<Self, ParseGtidError> {
        let (mut mysql, mut mariadb) = (Vec::new(), Vec::new());
        for item in text.split(',') {
            let numbers: Option<Vec<u64>> = item.trim().split('-').map(|number| number.parse().ok()).collect();
            let (ids, sequences) = match numbers.as_deref() {
                Some(&[domain, server, only]) => ([domain, server], only..=only),
                Some(&[domain, server, first, last]) if first <= last => ([domain, server], first..=last),
                _ => ([u64::MAX; 2], 0..=0),
            };
            match ids.map(u32::try_from) {
                [Ok(domain), Ok(server)] => mariadb.push((domain, server, sequences)),
                _ => mysql.push(item),
            }
        }
        Ok(Self { mysql: mysql.join(",").parse()?, mariadb })
    }
}

impl fmt::Display for GtidList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mariadb =
            self.mariadb.iter().map(|(domain, server, sequences)| match (sequences.start(), sequences.end()) {
                (first, last) if first == last => format!("{domain}-{server}-{first}"),
                (first, last) => format!("{domain}-{server}-{first}-{last}"),
            });
        let mysql = Some(self.mysql.to_string()).filter(|set| !set.is_empty());
        f.write_str(&mysql.into_iter().chain(mariadb).collect::<Vec<_>>().join(","))
    }
}
