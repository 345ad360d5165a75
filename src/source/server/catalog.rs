//! The definitions of a server's databases and tables.

use super::error::{code, unless};
use super::{Connection, Error};
use crate::schema::quote_identifier;

/// Statements sent in one round trip: few enough for the smallest `max_allowed_packet` in real use.
const BATCH: usize = 250;

/// A database as it is now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DatabaseDefinition {
    /// Its name.
    pub name: String,
    /// What `SHOW CREATE DATABASE` prints.
    pub sql: Vec<u8>,
}

/// A table as it is now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableDefinition {
    /// Its database.
    pub database: String,
    /// Its name.
    pub name: String,
    /// What `SHOW CREATE TABLE` prints: UTF-8, except in the defaults and labels of binary columns.
    pub sql: Vec<u8>,
}

impl Connection {
    /// Every database that the account may use, in order of name. Empty ones count: they set their future tables'
    /// character set.
    pub fn database_definitions(&mut self) -> Result<Vec<DatabaseDefinition>, Error> {
        let names = self.database_names()?;
        let statements: Vec<_> =
            names.iter().map(|name| format!("SHOW CREATE DATABASE {}", quote_identifier(name))).collect();
        let texts = self.show_create(&statements, &[code::NO_SUCH_DATABASE, code::DATABASE_DENIED])?;
        Ok(names
            .into_iter()
            .zip(texts)
            .filter_map(|(name, sql)| Some(DatabaseDefinition { name, sql: sql? }))
            .collect())
    }

    /// Each table that the account can see, with its database. Views and sequences are left out.
    pub(crate) fn table_names(&mut self) -> Result<Vec<(String, String)>, Error> {
        let listed = self.query(
            "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES \
             WHERE TABLE_SCHEMA NOT IN ('information_schema', 'performance_schema') \
             AND TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')",
        )?;
        listed.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
    }

    /// The tables that the account can see and for which `wanted(database, table)` holds, in order of name. Views,
    /// sequences and tables dropped meanwhile are left out.
    pub fn table_definitions(&mut self, wanted: impl Fn(&str, &str) -> bool) -> Result<Vec<TableDefinition>, Error> {
        let mut names = self.table_names()?;
        names.retain(|(database, table)| wanted(database, table));
        names.sort();
        let show = |(database, table): &(String, String)| {
            format!("SHOW CREATE TABLE {}.{}", quote_identifier(database), quote_identifier(table))
        };
        let statements: Vec<_> = names.iter().map(show).collect();
        let texts = self.show_create(&statements, &[code::NO_SUCH_DATABASE, code::NO_SUCH_TABLE])?;
        let define = |((database, name), sql): (_, Option<_>)| Some(TableDefinition { database, name, sql: sql? });
        Ok(names.into_iter().zip(texts).filter_map(define).collect())
    }

    fn database_names(&mut self) -> Result<Vec<String>, Error> {
        let listed = self.query(
            "SELECT SCHEMA_NAME FROM information_schema.SCHEMATA \
             WHERE SCHEMA_NAME NOT IN ('information_schema', 'performance_schema')",
        )?;
        let mut names = listed.iter().map(|row| row.get(0)).collect::<Result<Vec<String>, _>>()?;
        names.sort();
        Ok(names)
    }

    /// The text that each statement shows, or `None` where it fails with one of the `excused` errors.
    fn show_create(&mut self, statements: &[String], excused: &[u16]) -> Result<Vec<Option<Vec<u8>>>, Error> {
        // The caller may have changed these since the session began; they decide how a definition is printed.
        self.execute(
            "SET @rowtide_mode = @@sql_mode, @rowtide_charset = @@character_set_results, \
             sql_mode = '', character_set_results = NULL",
        )?;
        let texts = self.show_in_batches(statements, excused);
        let restored = self.execute("SET sql_mode = @rowtide_mode, character_set_results = @rowtide_charset");
        texts.and_then(|texts| restored.and(Ok(texts)))
    }

    fn show_in_batches(&mut self, statements: &[String], excused: &[u16]) -> Result<Vec<Option<Vec<u8>>>, Error> {
        let mut texts = Vec::new();
        while let Some(batch) = statements.get(texts.len()..).and_then(|rest| rest.chunks(BATCH).next()) {
            let mut results = Vec::new();
            let outcome = unless(excused, self.query_each(batch.join(";"), |rows| results.push(rows)))?;
            for rows in results {
                texts.push(rows.one()?.bytes(1)?.map(Vec::from));
            }
            if outcome.is_none() {
                texts.push(None);
            }
        }
        Ok(texts)
    }
}
