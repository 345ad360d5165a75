//! Checks of the server's settings.

use std::collections::HashMap;

use super::Severity::{Failure, Warning};
use super::{Finding, Fix, Topic};
use crate::binlog::ServerVersion;
use crate::client::{Connection, Error, code, unless};

const DAY: u64 = 86_400;

impl Connection {
    /// Whether this is a Galera node that numbers the cluster's transactions for itself.
    pub(crate) fn has_local_gtids(&mut self) -> Result<bool, Error> {
        let signs = "(Variable_name, Value) IN (('wsrep_on', 'ON'), ('wsrep_gtid_mode', 'OFF'))";
        Ok(self.version().is_mariadb()
            && self.query(format!("SHOW GLOBAL VARIABLES WHERE {signs}"))?.iter().count() == 2)
    }
}

pub(super) struct Settings {
    version: ServerVersion,
    values: HashMap<String, String>,
}

impl Settings {
    pub(super) fn read(connection: &mut Connection) -> Result<Self, Error> {
        let rows = connection.query(
            "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'server_id', 'binlog_format', 'basedir', \
             'binlog_row_image', 'log_slave_updates', 'log_replica_updates', 'binlog_expire_logs_seconds', \
             'expire_logs_days', 'binlog_expire_logs_auto_purge', 'innodb_native_foreign_keys')",
        )?;
        let values = rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect::<Result<_, Error>>()?;
        Ok(Self { version: connection.version(), values })
    }

    fn get(&self, name: &str) -> &str {
        self.values.get(name).map_or("", String::as_str)
    }

    pub(super) fn logs_cascades(&self) -> bool {
        self.version.is_mysql_since(90600) && self.get("innodb_native_foreign_keys") != "ON"
    }

    pub(super) fn check(&self, connection: &mut Connection) -> Result<Vec<Finding>, Error> {
        const IMAGE: &str = "binlog_row_image";
        let mut findings = vec![
            self.require(Topic::LogBin, "log_bin", &["ON"], Fix::Setting("log_bin=binlog".into())),
            self.require(Topic::LogFormat, "binlog_format", &["ROW"], self.set("binlog_format", "ROW")),
            self.require(Topic::RowImage, IMAGE, &["FULL", "FULL_NODUP"], self.set(IMAGE, "FULL")),
            self.replica_updates(connection)?,
            self.retention(connection)?,
        ];
        if self.get("server_id") == "0" {
            let message = "server_id is 0, so the server refuses to send its log";
            findings.push(Finding::problem(Topic::ServerId, Failure, message, self.set("server_id", "1")));
        }
        if connection.has_local_gtids()? {
            let message = "wsrep_gtid_mode is OFF, so each node has its own GTIDs, and a stream cannot move to another";
            let fix = Fix::Advice("set wsrep_gtid_mode=ON and one wsrep_gtid_domain_id on every node".into());
            findings.push(Finding::problem(Topic::ClusterGtids, Warning, message, fix));
        }
        Ok(findings)
    }

    fn set(&self, name: &str, value: &str) -> Fix {
        if self.version.is_mysql_since(80000) {
            return Fix::Sql(format!("SET PERSIST {name} = {value}"));
        }
        Fix::Sql(format!("SET GLOBAL {name} = {value} /* and in the option file, to outlast a restart */"))
    }

    fn require(&self, topic: Topic, name: &str, accepted: &[&str], fix: Fix) -> Finding {
        match self.get(name) {
            value if accepted.contains(&value) => Finding::pass(topic, format!("{name} is {value}")),
            value => Finding::problem(topic, Failure, format!("{name} is {value}, and must be {}", accepted[0]), fix),
        }
    }

    fn replica_updates(&self, connection: &mut Connection) -> Result<Finding, Error> {
        let name = if self.get("log_replica_updates").is_empty() { "log_slave_updates" } else { "log_replica_updates" };
        if self.get(name) == "ON" {
            return Ok(Finding::pass(Topic::ReplicaUpdates, format!("{name} is ON")));
        }
        let sql = match self.version {
            // MariaDB wants a further privilege for SHOW SLAVE STATUS.
            version if version.is_mariadb() => {
                "SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value > 0"
            }
            version if version.is_mysql_since(80022) => "SHOW REPLICA STATUS",
            _ => "SHOW SLAVE STATUS",
        };
        let (severity, state) = match unless(&[code::PRIVILEGE_NEEDED], connection.query(sql))? {
            Some(sources) if sources.is_empty() => {
                let message = format!("{name} is OFF, but the server is not replicating");
                return Ok(Finding::pass(Topic::ReplicaUpdates, message));
            }
            Some(_) => (Failure, "this server is a replica, so"),
            None => (Warning, "if this server is a replica,"),
        };
        let message = format!("{name} is OFF: {state} its log lacks its source's changes");
        Ok(Finding::problem(Topic::ReplicaUpdates, severity, message, Fix::Setting(format!("{name}=ON"))))
    }

    fn retention(&self, connection: &mut Connection) -> Result<Finding, Error> {
        // RDS purges logs by a setting of its own, and at once if that is NULL.
        let rds = connection.query("SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'");
        let rds = unless(&[code::UNKNOWN_TABLE, code::TABLE_DENIED, code::DATABASE_DENIED], rds)?;
        let rds_fix = Fix::Sql("CALL mysql.rds_set_configuration('binlog retention hours', 168)".into());
        let (seconds, fix) = if let Some(row) = rds.as_ref().and_then(|rows| rows.first()) {
            (Some(row.optional::<u64>(0)?.unwrap_or(0).saturating_mul(3600)), rds_fix)
        } else if self.get("basedir").starts_with("/rdsdbbin") {
            let message = "RDS purges binlogs at once by default, and this account cannot read that setting";
            return Ok(Finding::problem(Topic::Retention, Warning, message, rds_fix));
        } else {
            let seconds = self.get("binlog_expire_logs_seconds").parse::<u64>().ok();
            let days = self.get("expire_logs_days").parse::<f64>().unwrap_or(0.0);
            let kept = seconds.filter(|&seconds| seconds > 0).unwrap_or((days * DAY as f64) as u64);
            let fix =
                seconds.map_or(self.set("expire_logs_days", "7"), |_| self.set("binlog_expire_logs_seconds", "604800"));
            ((kept > 0 && self.get("binlog_expire_logs_auto_purge") != "OFF").then_some(kept), fix)
        };
        Ok(match seconds {
            None => Finding::pass(Topic::Retention, "binlogs do not expire"),
            Some(seconds @ DAY..) => {
                Finding::pass(Topic::Retention, format!("binlogs are kept for {} hours", seconds / 3600))
            }
            Some(seconds) => {
                let message =
                    format!("binlogs are kept for {} minutes; a longer stop needs a new snapshot", seconds / 60);
                Finding::problem(Topic::Retention, Warning, message, fix)
            }
        })
    }
}
