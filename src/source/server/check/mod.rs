//! Whether a server and an account are ready to stream from, and how to make them so.

mod grants;
mod settings;
mod tables;

use super::dump::REPLICA_HOST;
use crate::change::{Filter, Unmatched};
use crate::client::{Connection, Error, code, unless};
use crate::schema::Catalog;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// All is well.
    Pass,
    /// Streaming works, with a risk or a limit.
    Warning,
    /// Streaming would fail or miss changes.
    Failure,
}

/// What a check looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Topic {
    /// `log_bin`.
    LogBin,
    /// `binlog_format`.
    LogFormat,
    /// `binlog_row_image`.
    RowImage,
    /// Whether a replica logs its source's changes.
    ReplicaUpdates,
    /// How long logs are kept.
    Retention,
    /// The server's own `server_id`.
    ServerId,
    /// The reader's server id.
    ReaderId,
    /// The account's privilege of this name.
    Privilege(&'static str),
    /// `binlog_do_db` and `binlog_ignore_db`.
    LoggedDatabases,
    /// Whether each table has a key.
    Keys,
    /// Whether foreign keys change rows without logging them.
    Cascades,
    /// Whether each table is in InnoDB.
    Engines,
    /// Whether the log has every generated column's value.
    GeneratedColumns,
    /// Whether each table's definition can be read.
    Definitions,
    /// Whether each of the filter's patterns matches something.
    Patterns,
    /// Whether the other nodes of a cluster give a transaction the same GTID.
    ClusterGtids,
}

/// The result of one check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What was checked.
    pub topic: Topic,
    /// How much it matters.
    pub severity: Severity,
    /// What was found, safe to print.
    pub message: String,
    /// What to do, unless it passed.
    pub fix: Option<Fix>,
}

/// What puts a finding right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fix {
    /// A statement for an administrator to run.
    Sql(String),
    /// A line for the `[mysqld]` group of the server's option file, which takes a restart.
    Setting(String),
    /// Something that needs a decision.
    Advice(String),
}

impl std::fmt::Display for Fix {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sql(sql) => write!(f, "{};", crate::protocol::printable(sql)),
            Self::Setting(line) => write!(f, "put {line} under [mysqld] in the server's option file, and restart it"),
            Self::Advice(advice) => f.write_str(advice),
        }
    }
}

impl Finding {
    fn pass(topic: Topic, message: impl AsRef<str>) -> Self {
        Self { topic, severity: Severity::Pass, message: crate::protocol::printable(message.as_ref()), fix: None }
    }

    fn problem(topic: Topic, severity: Severity, message: impl AsRef<str>, fix: Fix) -> Self {
        Self { severity, fix: Some(fix), ..Self::pass(topic, message) }
    }
}

/// Runs every check, for the tables that `filter` captures and the reader's id, if it has one.
pub fn check(connection: &mut Connection, server_id: Option<u32>, filter: &Filter) -> Result<Vec<Finding>, Error> {
    let mut findings = of_server(connection)?;
    if let Some(server_id) = server_id {
        findings.push(check_server_id(connection, server_id)?);
    }
    // An account that may not read a definition has been told so by the check of its grants.
    let Some(definitions) = unless(&[code::TABLE_DENIED], connection.table_definitions(filter))? else {
        return Ok(findings);
    };
    let mut catalog = Catalog::default();
    catalog.set_lower_case_table_names(connection.folds_names()?);
    for (name, loaded) in definitions {
        match loaded {
            Ok(loaded) => _ = catalog.copy_table(&loaded, &name),
            Err(reason) => {
                let message = format!("cannot read the definition of {name}: {reason}");
                let fix = Fix::Advice("repair the table, or leave it out with --exclude-tables".into());
                findings.push(Finding::problem(Topic::Definitions, Severity::Warning, message, fix));
            }
        }
    }
    let mut unmatched = Unmatched::new(filter, &[]);
    unmatched.see_catalog(&catalog);
    connection.show_names(&mut unmatched)?;
    let problem = |severity, message| {
        Finding::problem(Topic::Patterns, severity, message, Fix::Advice("correct the pattern".into()))
    };
    findings.extend(unmatched.refusal(ON_SERVER).map(|message| problem(Severity::Failure, message)));
    findings.extend(unmatched.warnings(ON_SERVER).map(|message| problem(Severity::Warning, message)));
    findings.extend(of_tables(connection, &catalog)?);
    Ok(findings)
}

/// Where patterns are looked for, in a message about one that matches nothing.
pub(crate) const ON_SERVER: &str = "on the server";

/// The checks of the server's settings and the account's privileges.
pub(crate) fn of_server(connection: &mut Connection) -> Result<Vec<Finding>, Error> {
    let mut findings = settings::Settings::read(connection)?.check(connection)?;
    findings.extend(grants::check(connection)?);
    Ok(findings)
}

/// The checks of the `captured` tables.
pub(crate) fn of_tables(connection: &mut Connection, captured: &Catalog) -> Result<Vec<Finding>, Error> {
    let logs_cascades = settings::Settings::read(connection)?.logs_cascades();
    tables::check(connection, &Vec::from_iter(captured.tables().cloned()), logs_cascades)
}

fn check_server_id(connection: &mut Connection, id: u32) -> Result<Finding, Error> {
    let fix = Fix::Advice("pass another --server-id, or none for a random one".into());
    let clash =
        |severity, holder| Finding::problem(Topic::ReaderId, severity, format!("server id {id} is {holder}"), fix);
    if connection.identity()?.server_id == id {
        return Ok(clash(Severity::Failure, "the server's own"));
    }
    let Some(replicas) = connection.replicas()? else {
        return Ok(Finding::pass(
            Topic::ReaderId,
            format!("server id {id} is not the server's; its replicas are hidden"),
        ));
    };
    Ok(match replicas.iter().find(|replica| replica.server_id == id) {
        // The server lists a reader that was killed until a write to it fails, which must not block a restart.
        Some(replica) if replica.host == REPLICA_HOST => {
            clash(Severity::Warning, "held by another rowtide, or by one that has just stopped")
        }
        Some(_) => clash(Severity::Failure, "held by a replica"),
        None => Finding::pass(Topic::ReaderId, format!("server id {id} is free")),
    })
}
