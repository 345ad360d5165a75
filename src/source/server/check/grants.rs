//! Checks of the account's privileges.

use super::Severity::{Failure, Warning};
use super::{Finding, Fix, Topic};
use crate::change::PLAIN_ENGINES;
use crate::client::{Connection, Error};
use crate::schema::{TableName, quote_identifier, quote_text};

/// Each privilege, what else serves in its place, and what it is for.
const NEEDED: [(&str, &[&str], &str); 4] = [
    ("SELECT", &[], "read tables and their definitions"),
    ("REPLICATION SLAVE", &["REPLICATION REPLICA"], "read the binlog"),
    ("REPLICATION CLIENT", &["BINLOG MONITOR"], "list the binlogs"),
    ("SHOW DATABASES", &[], "see every database"),
];

/// The lines of SHOW GRANTS. MariaDB's hold password hashes: never print them.
struct Grants(Vec<String>);

impl Grants {
    fn read(connection: &mut Connection) -> Result<Self, Error> {
        // Without FOR, this includes what the active roles give.
        connection.query_column("SHOW GRANTS").map(Self)
    }

    /// What follows ON in each line that starts with `verb` and covers a `wanted` privilege.
    fn scopes(&self, verb: &str, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
        let parts = self.0.iter().filter_map(move |line| line.strip_prefix(verb)?.split_once(" ON "));
        let covers = move |held: &str| held == "ALL PRIVILEGES" || wanted(held);
        parts.filter(move |(privileges, _)| privileges.split(", ").any(&covers)).map(|(_, scope)| scope)
    }
}

pub(super) fn check(connection: &mut Connection) -> Result<Vec<Finding>, Error> {
    let account: String = connection.query_value("SELECT CURRENT_USER()")?;
    let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    let grants = Grants::read(connection)?;
    let finding = |(name, others, purpose): (&'static str, &[&str], &str)| {
        let scopes = |verb| grants.scopes(verb, move |held| held == name || others.contains(&held));
        let topic = Topic::Privilege(name);
        let global = scopes("GRANT ").any(|scope| scope.starts_with("*.* "));
        let fix = Fix::Sql(format!("GRANT {name} ON *.* TO {}@{}", quote_identifier(user), quote_identifier(host)));
        if global && scopes("REVOKE ").next().is_none() {
            Finding::pass(topic, format!("{account} has {name}"))
        } else if name == "SELECT" && scopes("GRANT ").next().is_some() {
            let message = format!("{account} has SELECT on some tables only, and misses others");
            Finding::problem(topic, Warning, message, fix)
        } else {
            let severity = if name == "SHOW DATABASES" { Warning } else { Failure };
            Finding::problem(topic, severity, format!("{account} needs {name} to {purpose}"), fix)
        }
    };
    Ok(NEEDED.map(finding).into())
}

impl Connection {
    /// Whether `table` is in a plain engine, as no view is, and has no trigger. Only an account with the TRIGGER
    /// privilege can be sure of that.
    pub(crate) fn has_no_triggers(&mut self, table: &TableName) -> Result<bool, Error> {
        let grants = Grants::read(self)?;
        let scopes = ["*.*".into(), format!("{}.*", quote_identifier(&table.database)), table.quoted()];
        let is_own = |scope: &str| scopes.iter().any(|own| scope.starts_with(own));
        let lists_triggers = |verb| grants.scopes(verb, |held| held == "TRIGGER").any(is_own);
        let [database, name] = [&table.database, &table.table].map(|name| quote_text(name));
        let engines = PLAIN_ENGINES.join("', '");
        Ok(lists_triggers("GRANT ")
            && !lists_triggers("REVOKE ")
            && self.query_value::<u8>(format!(
                "SELECT EXISTS (SELECT 1 FROM information_schema.TABLES \
                     WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = {name} AND LOWER(ENGINE) IN ('{engines}')) \
                 AND NOT EXISTS (SELECT 1 FROM information_schema.TRIGGERS \
                     WHERE EVENT_OBJECT_SCHEMA = {database} AND EVENT_OBJECT_TABLE = {name})"
            ))? == 1)
    }
}
