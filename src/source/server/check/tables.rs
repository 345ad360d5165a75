//! Checks of the captured tables, made on what `SHOW CREATE TABLE` prints: MariaDB's `information_schema` hides
//! foreign keys from an account that has only SELECT.

use super::Severity::{Failure, Warning};
use super::settings::Settings;
use super::{Finding, Fix, Topic};
use crate::client::{Connection, Error, code, unless};
use crate::schema::{Catalog, Generated, quote_identifier};
use crate::setting::{DATABASES, EXCLUDE_COLUMNS};

/// The checks of the `captured` tables.
pub(crate) fn of_tables(connection: &mut Connection, captured: &Catalog) -> Result<Vec<Finding>, Error> {
    let logs_cascades = Settings::read(connection)?.logs_cascades();
    let mut findings = Vec::from_iter(unlogged_databases(connection, captured)?);
    for table in captured.tables() {
        let name = table.name.quoted();
        let mut warn =
            |topic, text, fix| findings.push(Finding::problem(topic, Warning, format!("{name} {text}"), fix));
        if table.identifying_key().is_none() {
            let fix = Fix::Sql(format!("ALTER TABLE {name} ADD row_id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY"));
            warn(Topic::Keys, "has no primary key or unique NOT NULL key, so its snapshot cannot resume", fix);
        }
        let mut actions = table.foreign_keys.iter().flat_map(|key| [key.on_delete, key.on_update]);
        if !logs_cascades && actions.any(|action| action.changes_rows()) {
            let advice = "make its foreign keys RESTRICT and change its rows explicitly, or use MySQL 9.6 or later";
            let fix = Fix::Advice(advice.into());
            warn(Topic::Cascades, "is changed by foreign-key cascades, which are not logged", fix);
        }
        let is_computed = |generated: &Generated| matches!(generated, Generated::Virtual(_) | Generated::Stored(_));
        if connection.version().is_mariadb_since(110000)
            && table.columns.iter().filter_map(|column| column.generated.as_ref()).any(is_computed)
        {
            let fix =
                Fix::Advice(format!("take their values from the table, or leave them out with {EXCLUDE_COLUMNS}"));
            let text =
                "has generated columns, which this server may leave out of updates and deletes; they are then absent";
            warn(Topic::GeneratedColumns, text, fix);
        }
        if table.engine.as_deref() != Some("innodb") {
            let fix = Fix::Sql(format!("ALTER TABLE {name} ENGINE=InnoDB"));
            warn(Topic::Engines, "is not InnoDB, so its snapshot can be wrong while it is written to", fix);
        }
    }
    for (topic, state) in
        [(Topic::Keys, "a key"), (Topic::Cascades, "no unlogged cascade"), (Topic::Engines, "InnoDB as its engine")]
    {
        if findings.iter().all(|finding| finding.topic != topic) {
            findings
                .push(Finding::pass(topic, format!("each captured table ({}) has {state}", captured.tables().count())));
        }
    }
    Ok(findings)
}

/// Finds a captured database that `binlog_do_db` or `binlog_ignore_db` keeps out of the log.
fn unlogged_databases(connection: &mut Connection, captured: &Catalog) -> Result<Option<Finding>, Error> {
    let status = match unless(&[code::PRIVILEGE_NEEDED], connection.log_status()) {
        Ok(None) | Err(Error::LogOff) => return Ok(None),
        Ok(Some(status)) => status,
        Err(error) => return Err(error),
    };
    let (only, ignored): (String, String) = (status.get(2)?, status.get(3)?);
    let lists = |list: &str, database: &str| format!(",{list},").contains(&format!(",{database},"));
    let left_out = |database| if only.is_empty() { lists(&ignored, database) } else { !lists(&only, database) };
    Ok(captured.tables().map(|table| &*table.name.database).find(|&database| left_out(database)).map(|database| {
        let message = format!("the server does not log changes to the database {}", quote_identifier(database));
        let advice =
            format!("remove binlog_do_db and binlog_ignore_db from the server's options, or narrow {DATABASES}");
        Finding::problem(Topic::LoggedDatabases, Failure, message, Fix::Advice(advice))
    }))
}
