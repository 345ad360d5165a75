//! The definitions of a server's databases and tables.

use crate::change::{Filter, Unmatched};
use crate::client::{Connection, Error, code};
use crate::schema::{Catalog, TableName, quote_identifier};

/// Statements sent in one round trip: few enough for the smallest `max_allowed_packet` in real use.
const BATCH: usize = 250;
const VIRTUAL_DATABASES: &str = "('information_schema', 'performance_schema')";

/// A database or a table, and a catalog of it alone or the reason why it cannot be read.
type Definition<Name> = (Name, Result<Catalog, String>);
/// A definition's text, or the server's reason for not showing it.
type Shown = Result<Vec<u8>, String>;

fn load(script: Shown) -> Result<Catalog, String> {
    Catalog::load(&*script?).map_err(|error| error.to_string())
}

impl Connection {
    /// The captured databases that the account may use. Empty ones count: they set their future tables' charset.
    pub(crate) fn database_definitions(&mut self, filter: &Filter) -> Result<Vec<Definition<String>>, Error> {
        let list = "SELECT SCHEMA_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME NOT IN";
        let mut names: Vec<String> = self.query_column(format!("{list} {VIRTUAL_DATABASES}"))?;
        names.retain(|name| filter.has_database(name));
        let show = names.iter().map(|name| format!("SHOW CREATE DATABASE {}", quote_identifier(name))).collect();
        let texts = self.show_create(show, &[code::UNKNOWN_DATABASE, code::DATABASE_DENIED])?;
        Ok(names.into_iter().zip(texts).filter_map(|(name, sql)| Some((name, load(sql?)))).collect())
    }

    /// The captured tables that the account can see, in order. Views and sequences are left out.
    pub(crate) fn table_names(&mut self, filter: &Filter) -> Result<Vec<TableName>, Error> {
        let listed = self.query(format!(
            "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES \
             WHERE TABLE_SCHEMA NOT IN {VIRTUAL_DATABASES} AND TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')"
        ))?;
        let names = listed.iter().map(|row| Ok(TableName { database: row.get(0)?, table: row.get(1)? }));
        let mut names = names.collect::<Result<Vec<_>, Error>>()?;
        names.retain(|name| filter.has_table(&name.database, &name.table));
        names.sort();
        Ok(names)
    }

    /// Shows `unmatched` the databases, tables, views and columns that the account can see, as far as it needs them.
    pub(crate) fn show_names(&mut self, unmatched: &mut Unmatched) -> Result<(), Error> {
        let lists = [
            "SCHEMA_NAME FROM information_schema.SCHEMATA",
            "TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES",
            "TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME FROM information_schema.COLUMNS",
        ];
        for (parts, list) in (1..).zip(lists) {
            if unmatched.seeks(parts) {
                for row in self.query(format!("SELECT {list}"))?.iter() {
                    let name = (0..parts).map(|part| row.get(part)).collect::<Result<Vec<String>, _>>()?;
                    unmatched.see(&Vec::from_iter(name.iter().map(String::as_str)));
                }
            }
        }
        Ok(())
    }

    /// The captured tables' definitions, without those dropped meanwhile.
    pub(crate) fn table_definitions(
        &mut self,
        filter: &Filter,
    ) -> Result<impl Iterator<Item = Definition<TableName>> + use<>, Error> {
        let names = self.table_names(filter)?;
        let show = names.iter().map(|name| format!("SHOW CREATE TABLE {}", name.quoted())).collect();
        let texts = self.show_create(show, &code::NO_SUCH_TABLE)?;
        Ok(names.into_iter().zip(texts).filter_map(|(name, sql)| {
            let start = format!("USE {};\n", quote_identifier(&name.database)).into_bytes();
            Some((name, load(sql?.map(|sql| [start, sql].concat()))))
        }))
    }

    /// The text that each statement shows, or `None` where it fails with one of the `excused` errors.
    fn show_create(&mut self, statements: Vec<String>, excused: &[u16]) -> Result<Vec<Option<Shown>>, Error> {
        // The caller may have changed these since the session began; they decide how a definition is printed.
        self.execute(
            "SET @rowtide_mode = @@sql_mode, @rowtide_charset = @@character_set_results, \
             sql_mode = '', character_set_results = NULL",
        )?;
        let texts = self.show_in_batches(&statements, excused);
        let restored = self.execute("SET sql_mode = @rowtide_mode, character_set_results = @rowtide_charset");
        texts.and_then(|texts| restored.and(Ok(texts)))
    }

    fn show_in_batches(&mut self, statements: &[String], excused: &[u16]) -> Result<Vec<Option<Shown>>, Error> {
        let mut texts = Vec::new();
        while let Some(batch) = statements.get(texts.len()..).and_then(|rest| rest.chunks(BATCH).next()) {
            let mut results = Vec::new();
            let outcome = self.query_each(batch.join(";"), |rows| results.push(rows));
            for rows in results {
                texts.push(rows.one()?.bytes(1)?.map(|text| Ok(text.into())));
            }
            match outcome {
                Ok(_) => {}
                Err(error) if error.is_any_of(excused) => texts.push(None),
                // The server cannot open this one, as when a MERGE table has lost a part.
                Err(error @ Error::Server { .. })
                    if !error.is_transient() && !error.is_any_of(&[code::TABLE_DENIED]) =>
                {
                    texts.push(Some(Err(error.to_string())));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(texts)
    }
}
