//! Reads a catalog from a dump, or from pasted SHOW CREATE TABLE output.

mod coordinates;
mod split;

use std::io::{self, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::command::{Command, CreateMode, Object};
use super::limits::MAX_STATEMENT_LEN;
use super::sql::{self, Dialect, Reader, SyntaxError, mode};
use super::{Catalog, Statement, Table, TableName};
use crate::binlog::ServerVersion;
use crate::value::Charset;
pub use coordinates::DumpCoordinates;
pub(super) use split::DIRECTIVE;
use split::{Item, Splitter};

/// Why a dump cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The reader failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A statement on a table cannot be understood.
    #[error("line {line}: {reason}; correct or remove that statement")]
    Statement {
        /// The line, from 1.
        line: u64,
        /// What is wrong there.
        reason: String,
    },
    /// A name or label is in some other encoding.
    #[error("line {line}: {text:?} in this statement is not UTF-8; save the file as UTF-8")]
    NotUtf8 {
        /// The statement's first line, from 1.
        line: u64,
        /// The name or label, as far as it can be read.
        text: String,
    },
    /// It defines nothing.
    #[error("it has no CREATE TABLE; give the uncompressed output of `mysqldump --no-data` or `rowtide schema`")]
    Empty,
}

/// What a dump or a script says, other than its rows.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Dump {
    /// Its tables.
    pub catalog: Catalog,
    /// Where in the log it was taken.
    pub point: DumpCoordinates,
    /// Whether it was taken with its tables' rows.
    pub has_rows: bool,
}

struct Loader {
    catalog: Catalog,
    /// `None` once the text has recorded two.
    point: Option<DumpCoordinates>,
    has_rows: bool,
    /// The server that has the tables, if that is known. It decides which version comments count.
    runs_on: Option<ServerVersion>,
    /// The bits of `sql_mode` that the text has set.
    sql_mode: u64,
    /// Empty until a statement or the header names one. Tables without one match in any database.
    database: String,
    server: ServerVersion,
    /// What SET NAMES last said: the charset of a dump's data and of its databases' names.
    names: Charset,
    /// What the text is in at this point. A dump switches to UTF-8 around each CREATE TABLE.
    client: Charset,
    /// Whether [`Catalog::to_sql`] wrote the text, so that it lists every table of a database unless it says otherwise.
    is_own: bool,
    defined_any: bool,
}

impl Catalog {
    /// Reads the definitions in a mysqldump, with or without its data, or in pasted SHOW CREATE TABLE output. The text
    /// is UTF-8, UTF-16 with a byte order mark, or what its SET NAMES says.
    pub fn load(text: impl Read) -> Result<Self, LoadError> {
        Dump::read(text, None).map(|dump| dump.catalog)
    }
}

impl Dump {
    /// Reads what [`Catalog::load`] does. Version comments count as they do on `server`, if that is known.
    pub fn read(text: impl Read, server: Option<ServerVersion>) -> Result<Self, LoadError> {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(text);
        let mut items = Splitter::new(BufReader::with_capacity(1 << 15, text));
        let mut loader = Loader {
            catalog: Catalog::default(),
            point: Some(DumpCoordinates::default()),
            has_rows: false,
            runs_on: server,
            sql_mode: 0,
            database: String::new(),
            server: ServerVersion::parse("9.9.99"),
            names: Charset::UTF8MB4,
            client: Charset::UTF8MB4,
            is_own: false,
            defined_any: false,
        };
        while let Some((line, item)) = items.next()? {
            match item {
                Item::Statement(sql) => loader.statements(&sql, line)?,
                Item::Data => loader.has_rows = true,
                Item::Comment(comment) => loader.comment(&comment, line)?,
                Item::TooLong => {
                    let reason = format!("the statement is longer than the limit of {} MB", MAX_STATEMENT_LEN >> 20);
                    return Err(LoadError::Statement { line, reason });
                }
                Item::Unclosed if !loader.defined_any => break,
                Item::Unclosed => {
                    let reason = "a quote or comment is never closed, as in a file that was cut short".to_owned();
                    return Err(LoadError::Statement { line, reason });
                }
            }
            items.dialect = loader.dialect();
        }
        let Loader { catalog, point, has_rows, defined_any, is_own, .. } = loader;
        if point.is_none() {
            log::warn!("the dump records more than one place in the log, so none of them is used");
        }
        (defined_any || is_own)
            .then(|| Self { catalog, point: point.unwrap_or_default(), has_rows })
            .ok_or(LoadError::Empty)
    }
}

impl Loader {
    fn dialect(&self) -> Dialect {
        Dialect { charset: self.client, sql_mode: self.sql_mode, ..Dialect::plain() }
    }

    /// Takes what the client sends as one: with a DELIMITER of its own, that may be several statements.
    fn statements(&mut self, text: &[u8], mut line: u64) -> Result<(), LoadError> {
        self.point.take_if(|point| !point.read(text));
        let is_versioned = [&b"/*!"[..], b"/*M!"].iter().any(|start| memchr::memmem::find(text, start).is_some());
        let server = self.runs_on.filter(|_| is_versioned && !self.is_own);
        let run = server.map(|server| sql::as_run(text, Dialect { server, ..self.dialect() }));
        let (text, mut start) = (run.as_deref().unwrap_or(text), 0);
        let ends = if text.contains(&b';') { sql::statement_ends(text, self.dialect()) } else { vec![text.len()] };
        for end in ends {
            let sql = &text[std::mem::replace(&mut start, end)..end];
            self.statement(sql, line)?;
            line += memchr::memchr_iter(b'\n', sql).count() as u64;
        }
        Ok(())
    }

    /// Follows a SET of `sql_mode` to a string. Anything else gives it the default, as a dump's saved value does.
    fn set_mode(&mut self, reader: &mut Reader<'_>) {
        let names = reader.setting().map(|names| names.to_uppercase()).unwrap_or_default();
        let bit = |name: &str| match name.trim() {
            "REAL_AS_FLOAT" => mode::REAL_AS_FLOAT,
            "ANSI_QUOTES" => mode::ANSI_QUOTES,
            "ANSI" => mode::REAL_AS_FLOAT | mode::ANSI_QUOTES,
            "NO_BACKSLASH_ESCAPES" => mode::NO_BACKSLASH_ESCAPES,
            _ => 0,
        };
        self.sql_mode = names.split(',').fold(0, |bits, name| bits | bit(name));
    }

    fn comment(&mut self, comment: &[u8], line: u64) -> Result<(), LoadError> {
        self.point.take_if(|point| !point.read(comment));
        self.has_rows |= comment.starts_with(b"-- Dumping data");
        if let Some(sql) = split::directive(comment) {
            self.is_own = true;
            match sql.strip_prefix(b"SET lower_case_table_names = ") {
                Some(b"DEFAULT") => {}
                Some(value) => self.catalog.set_lower_case_table_names(value != b"0"),
                None => self.statement(&sql, line)?,
            }
        }
        let comment = String::from_utf8_lossy(comment);
        if let Some((_, database)) = comment.strip_prefix("-- Host:").and_then(|header| header.split_once("Database:"))
        {
            self.database = database.trim().into();
        } else if let Some(version) = comment.strip_prefix("-- Server version") {
            self.server = ServerVersion::parse(version.trim());
            // The server may have been upgraded between the first log and the dump.
            let dumped = self.server;
            self.runs_on = self
                .runs_on
                .map(|it| if it.flavor == dumped.flavor && it.number < dumped.number { dumped } else { it });
        }
        Ok(())
    }

    fn statement(&mut self, sql: &[u8], line: u64) -> Result<(), LoadError> {
        let database = self.database.clone();
        let statement = Statement {
            client_charset: self.client,
            sql_mode: self.sql_mode,
            ..Statement::new(sql, &database, self.server)
        };
        let dialect = self.dialect();
        let mut reader = Reader::new(&statement, dialect);
        let located = |SyntaxError { reason, offset }| LoadError::Statement {
            line: line + memchr::memchr_iter(b'\n', &sql[..offset]).count() as u64,
            reason,
        };
        if reader.eat("USE") {
            self.database = reader.name().map_err(located)?;
            return check_text([&self.database], sql, line);
        }
        if let Some(is_names) = reader.choose(&[("SET NAMES", true), ("SET character_set_client =", false)]) {
            let named = reader.setting().ok().and_then(|name| Charset::from_name(&name));
            // A dump in `binary` has its definitions and names in UTF-8.
            self.client =
                named.map_or(self.names, |named| if named == Charset::BINARY { Charset::UTF8MB4 } else { named });
            self.names = if is_names { self.client } else { self.names };
            return Ok(());
        }
        if reader.eat("SET") {
            while !reader.at_end() {
                if reader.eat_any(&["sql_mode =", "SESSION sql_mode =", "@ @ sql_mode =", "@ @ SESSION . sql_mode ="]) {
                    self.set_mode(&mut reader);
                }
                if reader.skip_to(&[","]).is_err() || !reader.eat(",") {
                    break;
                }
            }
            reader = Reader::new(&statement, dialect);
        }
        if reader.at_any(&["SOURCE", "\\ ."]) {
            let reason = "it includes another file, which is not read".into();
            return Err(LoadError::Statement { line, reason });
        }
        let is_definition = reader.at_any(&["CREATE TABLE", "CREATE DATABASE", "CREATE SCHEMA"]);
        let mut command = match reader.command() {
            Ok(Command::Write(_) | Command::Truncate(_) | Command::Nothing) => return Ok(()),
            Ok(command) => command,
            Err(error) if is_definition || !reader.subjects.is_empty() => return Err(located(error)),
            Err(_) => return Ok(()),
        };
        match &reader.object {
            // Older checkpoints have these names folded, and no mark.
            Object::NewTrigger(table) if self.is_own && !sql.ends_with(b"EXACT NAME */") => {
                self.catalog.triggers.add_folded(table)
            }
            Object::NewTrigger(table) => self.catalog.triggers.add(table),
            _ => {}
        }
        // IF NOT EXISTS is there for the server that will load the dump. The definition is the one that was dumped.
        let (mut partial, mut created) = (None, None);
        match &mut command {
            Command::CreateDatabase { name, encoding, .. } if self.catalog.database(name).is_some() => {
                command = Command::AlterDatabase { name: std::mem::take(name), encoding: encoding.take() };
            }
            Command::CreateDatabase { name, mode, .. } => {
                let says_partial = sql.trim_ascii_end().ends_with(b"PARTIAL */");
                partial = (says_partial || !self.is_own).then(|| name.clone());
                *mode = CreateMode::New;
            }
            Command::CreateTable { name, mode, .. } => {
                let earlier =
                    self.catalog.exact(&name.database, &name.table).filter(|_| *mode != CreateMode::OrReplace);
                created = Some((name.clone(), earlier.cloned()));
                *mode = CreateMode::New;
            }
            _ => {}
        }
        self.defined_any |= matches!(command, Command::CreateTable { .. } | Command::CreateDatabase { .. });
        self.catalog.run(command, &statement).map_err(|reason| LoadError::Statement { line, reason })?;
        if let Some(name) = partial {
            self.catalog.database_mut(&name).complete = false;
        }
        created.map_or(Ok(()), |(name, earlier)| self.check_table(&name, earlier.as_deref(), sql, line))
    }

    /// Refuses a definition that may not be the one meant.
    fn check_table(&self, name: &TableName, earlier: Option<&Table>, sql: &[u8], line: u64) -> Result<(), LoadError> {
        let Some(table) = self.catalog.exact(&name.database, &name.table).filter(|_| !self.is_own) else {
            return Ok(());
        };
        if earlier.is_some_and(|earlier| earlier.name == table.name && earlier.columns != table.columns) {
            let reason =
                format!("{name} is defined a second time, with other columns and no USE or DROP TABLE between");
            return Err(LoadError::Statement { line, reason });
        }
        let texts = table.columns.iter().flat_map(|column| {
            let labels = column.labels.iter().filter(|_| column.encoding.charset != Some(Charset::BINARY));
            labels.chain([&column.name])
        });
        check_text(texts.chain([&name.database, &name.table]), sql, line)
    }
}

/// Refuses a name or label that bad bytes in `sql` have damaged. Elsewhere, as in a comment, they do no harm.
fn check_text<'a>(texts: impl IntoIterator<Item = &'a String>, sql: &[u8], line: u64) -> Result<(), LoadError> {
    let damaged = texts.into_iter().find(|text| text.contains(char::REPLACEMENT_CHARACTER));
    damaged
        .filter(|_| str::from_utf8(sql).is_err())
        .map_or(Ok(()), |text| Err(LoadError::NotUtf8 { line, text: text.clone() }))
}
