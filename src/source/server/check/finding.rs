//! What a check finds.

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
    pub(super) fn pass(topic: Topic, message: impl AsRef<str>) -> Self {
        Self { topic, severity: Severity::Pass, message: crate::protocol::printable(message.as_ref()), fix: None }
    }

    pub(super) fn problem(topic: Topic, severity: Severity, message: impl AsRef<str>, fix: Fix) -> Self {
        Self { severity, fix: Some(fix), ..Self::pass(topic, message) }
    }
}
