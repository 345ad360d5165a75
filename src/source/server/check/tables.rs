//! Checks of the captured tables, made on what `SHOW CREATE TABLE` prints: MariaDB's `information_schema` hides
//! foreign keys from an account that has only SELECT.

use std::collections::HashSet;

use super::super::error::{code, unless};
use super::super::{Connection, Error, TableDefinition};
use super::Severity::{Failure, Warning};
use super::{Finding, Fix};
use crate::schema::quote_identifier;

pub(super) fn check(
    connection: &mut Connection,
    captures: impl Fn(&str, &str) -> bool,
    logs_cascades: bool,
) -> Result<Vec<Finding>, Error> {
    // An account that may not read a definition has been told so by the check of its grants.
    let Some(tables) = unless(&[code::TABLE_DENIED], connection.table_definitions(captures))? else {
        return Ok(Vec::new());
    };
    let mut findings = Vec::from_iter(unlogged_databases(connection, &tables)?);
    for table in &tables {
        let name = format!("{}.{}", quote_identifier(&table.database), quote_identifier(&table.name));
        let lines = lines(&table.sql);
        let mut warn =
            |topic, text, fix| findings.push(Finding::problem(topic, Warning, format!("{name} {text}"), fix));
        if !has_key(&lines) {
            let sql = format!("ALTER TABLE {name} ADD row_id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY");
            warn("keys", "has no primary key or unique NOT NULL key, so its snapshot cannot resume", Fix::Sql(sql));
        }
        if !logs_cascades && lines.iter().any(Line::cascades) {
            let advice = "make its foreign keys RESTRICT and change its rows explicitly, or use MySQL 9.6 or later";
            warn("cascades", "is changed by foreign-key cascades, which are not logged", Fix::Advice(advice.into()));
        }
        if !lines.iter().any(|line| line.words.starts_with(')') && line.words.contains(" ENGINE=InnoDB")) {
            let sql = format!("ALTER TABLE {name} ENGINE=InnoDB");
            warn("engines", "is not InnoDB, so its snapshot can be wrong while it is written to", Fix::Sql(sql));
        }
    }
    let cascades = "no unlogged cascade";
    for (topic, state) in [("keys", "a key"), ("cascades", cascades), ("engines", "InnoDB as its engine")] {
        if findings.iter().all(|finding| finding.topic != topic) {
            findings.push(Finding::pass(topic, format!("each captured table ({}) has {state}", tables.len())));
        }
    }
    Ok(findings)
}

/// Finds a captured database that `binlog_do_db` or `binlog_ignore_db` keeps out of the log.
fn unlogged_databases(connection: &mut Connection, tables: &[TableDefinition]) -> Result<Option<Finding>, Error> {
    let status = match unless(&[code::PRIVILEGE_NEEDED], connection.log_status()) {
        Ok(None) | Err(Error::LogOff) => return Ok(None),
        Ok(Some(status)) => status,
        Err(error) => return Err(error),
    };
    let (only, ignored): (String, String) = (status.get(2)?, status.get(3)?);
    let lists = |list: &str, database: &str| format!(",{list},").contains(&format!(",{database},"));
    let left_out = |database| if only.is_empty() { lists(&ignored, database) } else { !lists(&only, database) };
    Ok(tables.iter().find(|table| left_out(&table.database)).map(|table| {
        let message = format!("the server does not log changes to the database {}", quote_identifier(&table.database));
        let advice = "remove binlog_do_db and binlog_ignore_db from the server's options, or narrow --databases";
        Finding::problem("binlog_do_db", Failure, message, Fix::Advice(advice.into()))
    }))
}

/// A line of a definition, split so that no name, default or comment can pass for a keyword.
#[derive(Default)]
struct Line {
    /// The text outside quotes, without indentation, with a backtick for each name.
    words: String,
    names: Vec<Vec<u8>>,
}

impl Line {
    fn cascades(&self) -> bool {
        self.words.contains(" FOREIGN KEY ") && (self.words.contains(" CASCADE") || self.words.contains(" SET NULL"))
    }
}

fn lines(sql: &[u8]) -> Vec<Line> {
    let (mut lines, mut line) = (Vec::new(), Line::default());
    let mut bytes = sql.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'`' | b'\'' => {
                let mut quoted = Vec::new();
                while let Some(next) = bytes.next().filter(|&next| next != byte || bytes.next_if_eq(&byte).is_some()) {
                    quoted.extend(if next == b'\\' && byte == b'\'' { bytes.next() } else { Some(next) });
                }
                line.words.push(byte.into());
                line.names.extend((byte == b'`').then_some(quoted));
            }
            b'\n' => lines.push(std::mem::take(&mut line)),
            b' ' if line.words.is_empty() => {}
            _ => line.words.push(byte.into()),
        }
    }
    lines.push(line);
    lines
}

fn has_key(lines: &[Line]) -> bool {
    let columns = lines.iter().filter(|line| line.words.starts_with('`') && line.words.contains(" NOT NULL"));
    let required: HashSet<_> = columns.filter_map(|line| line.names.first()).collect();
    lines.iter().any(|Line { words, names }| {
        let on_columns = words.starts_with("UNIQUE KEY ` (`") && !words.contains(",(");
        words.starts_with("PRIMARY KEY") || on_columns && names.iter().skip(1).all(|name| required.contains(name))
    })
}
