//! Finds, creates and checks the copy of each source table.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use regex::Regex;

use super::definition::Dialects;
use super::names::renamed;
use super::session::{Session, database_creation, listing};
use super::store::OWN_TABLES;
use super::{Error, MySqlOptions};
use crate::client::Connection;
use crate::format::sql::engine_without_transactions;
use crate::schema::{Catalog, Column, DataType, KeyKind, Table, TableName, quote_identifier};
use crate::setting::{DATABASES, EXCLUDE_DATABASES, EXCLUDE_TABLES, RENAME, SCHEMA, UNTIL_CAUGHT_UP};

/// A table of the target.
pub(super) struct TargetTable {
    /// Its name, quoted.
    pub name: Arc<str>,
    /// As the target has it.
    pub definition: Table,
}

impl TargetTable {
    /// The start of an UPDATE that changes no column but those that follow, as the log's rows and InnoDB's cascades do.
    pub fn update(&self, assigned: &[(&str, &[u8])]) -> Vec<u8> {
        let mut clauses = Vec::new();
        for column in self.definition.columns.iter().filter(|column| column.generated.is_none()) {
            let name = quote_identifier(&column.name).into_bytes();
            let value = assigned.iter().find(|(name, _)| *name == column.name).map(|(_, value)| *value);
            clauses
                .extend(value.or(column.on_update_now.then_some(&name)).map(|value| [&name[..], b"=", value].concat()));
        }
        [b"UPDATE ", self.name.as_bytes(), b" SET ", &clauses.join(&b','), b" WHERE "].concat()
    }
}

pub(super) struct Tables {
    /// A session of its own, since DDL would commit the rows' transaction.
    pub session: Session,
    pub options: MySqlOptions,
    pub dialects: Dialects,
    /// Whether the target is the source's own server.
    pub same_server: bool,
    /// The source tables whose snapshots had not begun at the start.
    pub unread: HashSet<TableName>,
    folds_names: bool,
    own_tables: Regex,
    /// By the source's names.
    copies: HashMap<TableName, Arc<TargetTable>>,
    /// The source of each copy.
    sources: HashMap<TableName, TableName>,
}

impl Tables {
    pub fn open(options: MySqlOptions) -> Result<Self, Error> {
        let mut session = Session::open(&options.connect)?;
        let target = session.connection.version();
        let list = match target.is_mariadb_since(101000) {
            true => "SELECT FULL_COLLATION_NAME FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY",
            false => "SELECT COLLATION_NAME FROM information_schema.COLLATIONS",
        };
        let collations = session.connection.query_column(list)?;
        let mut tables = Self {
            dialects: Dialects { source: target, target, collations },
            folds_names: session.connection.folds_names()?,
            own_tables: Regex::new(&format!("^{OWN_TABLES}$")).expect("it is valid"),
            same_server: false,
            unread: HashSet::default(),
            copies: HashMap::default(),
            sources: HashMap::default(),
            session,
            options,
        };
        if let Some(source) = &tables.options.source {
            tables.meet(&mut Connection::open(source).map_err(Error::Source)?)?;
        }
        Ok(tables)
    }

    /// Learns the source's version, and whether it is the target under any name: then it can see the target's locks.
    fn meet(&mut self, source: &mut Connection) -> Result<(), Error> {
        let lock = format!("'rowtide {:032x}'", fastrand::u128(..));
        self.session.connection.execute(format!("DO GET_LOCK({lock}, 0)"))?;
        let seen: u8 = source.query_value(format!("SELECT IS_USED_LOCK({lock}) IS NOT NULL")).map_err(Error::Source)?;
        self.same_server = seen == 1;
        self.dialects.source = source.version();
        // A wrong name is refused before anything is created.
        for table in source.table_names(&self.options.filter).map_err(Error::Source)? {
            self.sources.insert(self.name_of(&table)?, table);
        }
        self.sources.clear();
        Ok(())
    }

    pub fn captures(&self, name: &TableName) -> bool {
        self.options.filter.has_table(&name.database, &name.table)
    }

    /// The source tables whose copies have been used.
    pub fn known(&self) -> impl Iterator<Item = &TableName> {
        self.copies.keys()
    }

    /// The name of a captured table's copy, if it is safe to write there.
    pub fn name_of(&self, source: &TableName) -> Result<TableName, Error> {
        let mut name = renamed(&self.options.renames, source);
        if self.folds_names {
            name = name.folded();
        }
        let problem = match self.sources.get(&name) {
            _ if self.same_server && name == *source => {
                format!("itself, since the target is the source's own server; choose another server, or use {RENAME}")
            }
            _ if self.same_server && self.captures(&name) => format!(
                "{name}, which is captured too, since the target is the source's own server; leave the copies out with \
                 {DATABASES}, or with {EXCLUDE_DATABASES}"
            ),
            _ if self.own_tables.is_match(&name.table) => format!("{name}, a name that is reserved; use {RENAME}"),
            Some(other) if other != source => format!("{name}, as {other} is; give each its own name with {RENAME}"),
            _ => return Ok(name),
        };
        Err(Error::Refused(format!("{source} would be copied onto {problem}")))
    }

    pub fn forget(&mut self, source: &TableName) {
        self.copies.remove(source);
        self.sources.retain(|_, known| known != source);
    }

    /// The statements that create a copy and its database, if they are missing.
    pub fn creation(&self, source: &Table, name: &TableName) -> Result<[String; 2], Error> {
        let copy = self.dialects.copy_of(source, &self.options.filter);
        if copy.columns.is_empty() {
            return Err(Error::Refused(format!(
                "no column of {} is captured; leave it out with {EXCLUDE_TABLES}",
                source.name
            )));
        }
        let create = copy.create_sql(name).replacen("CREATE TABLE", "CREATE TABLE IF NOT EXISTS", 1);
        Ok([database_creation(name), create])
    }

    /// The table's definition on the target, and its comment.
    pub fn read(&mut self, name: &TableName) -> Result<Option<(Table, String)>, Error> {
        let subject = name.quoted();
        let listed = self.session.query(&subject, listing(name, "TABLE_TYPE, TABLE_COMMENT"))?;
        let Some(row) = listed.first() else { return Ok(None) };
        let refuse =
            |why: &dyn std::fmt::Display| Error::Refused(format!("cannot write to {name} on the target: {why}"));
        if row.get::<String>(0)? == "VIEW" {
            return Err(refuse(&format!("it is a view; drop it, or use {RENAME}")));
        }
        let shown = self.session.query(&subject, format!("SHOW CREATE TABLE {subject}"))?;
        let catalog = Catalog::load(shown.one()?.bytes(1)?.unwrap_or_default()).map_err(|error| refuse(&error))?;
        let table = catalog.tables().next().ok_or_else(|| refuse(&"its definition cannot be read"))?;
        Ok(Some((Table::clone(table), row.get(1)?)))
    }

    /// The copy of `source`, created from `definition` if it is missing, and checked against it.
    pub fn copy_of(&mut self, source: &TableName, definition: Option<&Table>) -> Result<Arc<TargetTable>, Error> {
        if let Some(copy) = self.copies.get(source) {
            return Ok(copy.clone());
        }
        let name = self.name_of(source)?;
        // One from a dump may lack its database, by which columns are filtered.
        let named = definition.map(|definition| Table { name: source.clone(), ..definition.clone() });
        let (definition, mut found) = (named.as_ref(), self.read(&name)?);
        if let (None, Some(definition)) = (&found, definition) {
            for sql in self.creation(definition, &name)? {
                self.session
                    .connection
                    .execute(sql)
                    .map_err(|cause| Error::Create { table: name.to_string(), cause })?;
            }
            found = self.read(&name)?;
        }
        let Some((actual, _)) = found else {
            return Err(Error::Refused(format!(
                "the target has no table {name}, and the definition of {source} is unknown; give it with {SCHEMA}"
            )));
        };
        let copy = Arc::new(TargetTable { name: name.quoted().into(), definition: actual });
        if let Some(engine) = engine_without_transactions(&copy.definition) {
            return Err(unfit(&copy, &format!("is in {engine}, which has no transactions"), "ENGINE=InnoDB"));
        }
        if let Some(definition) = definition {
            let cascading = definition
                .foreign_keys
                .iter()
                .filter(|key| key.on_delete.changes_rows() || key.on_update.changes_rows());
            for key in cascading.filter(|key| !self.captures(&key.parent)) {
                log::warn!("cascades from {} do not reach the copy of {source}; capture both tables", key.parent);
            }
            let is_wide = |label: &String| label.chars().any(|letter| letter.len_utf8() == 4);
            let is_in_doubt = |column: &&Column| column.encoding.may_be_utf8mb4 && column.labels.iter().any(is_wide);
            if let Some(column) = definition.columns.iter().find(is_in_doubt) {
                return Err(Error::Refused(format!(
                    "the members of `{}` in {source} depend on what `utf8` meant to its session, which the log does not \
                     say; declare the column as utf8mb4, or copy the table from a snapshot",
                    column.name
                )));
            }
            let wanted = self.dialects.copy_of(definition, &self.options.filter);
            if let Some(missing) = wanted.columns.iter().find(|column| copy.definition.column(&column.name).is_none()) {
                let lacks = format!("lacks the column `{}`", missing.name);
                return Err(unfit(&copy, &lacks, &format!("ADD COLUMN {}", missing.definition_sql())));
            }
            let is_rounded = |column: &&Column| {
                copy.definition.column(&column.name).is_some_and(|held| rounds(&held.data_type, &column.data_type))
            };
            if let Some(column) = wanted.columns.iter().find(is_rounded) {
                let problem = format!("would round the values of `{}`", column.name);
                return Err(unfit(&copy, &problem, &format!("MODIFY {}", column.definition_sql())));
            }
            if let Some(key) = wanted.identifying_key() {
                check_key(&copy, &key.parts.iter().filter_map(|part| part.column()).collect::<Vec<_>>())?;
            }
            if self.unread.remove(source) {
                self.check_empty(&copy, wanted.identifying_key().is_some())?;
            }
        }
        self.sources.insert(name, source.clone());
        self.copies.insert(source.clone(), copy.clone());
        Ok(copy)
    }

    /// Looks for rows that a snapshot would not overwrite.
    fn check_empty(&mut self, TargetTable { name, .. }: &TargetTable, has_key: bool) -> Result<(), Error> {
        if self.session.query(name, format!("SELECT 1 FROM {name} LIMIT 1"))?.is_empty() {
            return Ok(());
        }
        if !has_key {
            let problem = "has rows, and no key by which a snapshot could overwrite them";
            return Err(Error::Refused(format!("{name} on the target {problem}; fix: TRUNCATE TABLE {name}")));
        }
        log::warn!("{name} on the target has rows already; any that the source lacks will stay");
        Ok(())
    }

    /// Makes sure that every captured table has a copy, so that empty ones get theirs too.
    pub fn copy_all(&mut self, catalog: &Catalog) -> Result<(), Error> {
        let is_new = |table: &&Arc<Table>| !self.copies.contains_key(&table.name) && self.captures(&table.name);
        let new: Vec<_> = catalog.tables().filter(is_new).filter(|table| !table.is_sequence).collect();
        new.iter().try_for_each(|table| self.copy_of(&table.name, Some(table)).map(drop))
    }
}

/// Whether a column of the type `held` may round a value of the type `given`. Even strict mode lets that pass.
fn rounds(held: &DataType, given: &DataType) -> bool {
    use DataType::*;
    let fraction_digits = |kind: &DataType| match *kind {
        Integer { .. } | Year | Bit { .. } | Date => Some(0),
        Decimal { scale, .. } => Some(scale),
        Float { digits } | Double { digits } => Some(digits.map_or(u8::MAX, |(_, scale)| scale)),
        Time { fraction_digits } | DateTime { fraction_digits } | Timestamp { fraction_digits } => {
            Some(fraction_digits)
        }
        _ => None,
    };
    match (held, given) {
        (Float { .. }, Integer { .. } | Decimal { .. } | Double { .. })
        | (Double { .. }, Integer { bytes: 8, .. } | Decimal { .. })
        | (Date | Time { .. }, DateTime { .. } | Timestamp { .. }) => true,
        _ => fraction_digits(held).zip(fraction_digits(given)).is_some_and(|(held, given)| held < given),
    }
}

/// The remedy for copies that cannot be kept right. A table that returns to the capture gets a new snapshot.
pub(super) fn copy_afresh(names: &[TableName]) -> String {
    let pattern = names.iter().map(|name| regex::escape(&name.to_string())).collect::<Vec<_>>().join("|");
    // A quote would end the shell's string.
    let pattern = pattern.replace('\'', r"\x27");
    format!(
        "to copy afresh, stream once with {UNTIL_CAUGHT_UP} {EXCLUDE_TABLES} '{pattern}', drop the copy on the target, \
         and then stream as before"
    )
}

/// Refuses a copy that has no unique key on exactly these columns.
pub(super) fn check_key(copy: &TargetTable, columns: &[&str]) -> Result<(), Error> {
    let table = &copy.definition;
    let sorted = |mut indexes: Vec<usize>| {
        indexes.sort_unstable();
        indexes
    };
    let wanted = sorted(columns.iter().filter_map(|name| table.column_index(name)).collect());
    let mut unique = table.keys.iter().filter(|key| matches!(key.kind, KeyKind::Primary | KeyKind::Unique));
    if columns.is_empty()
        || unique.any(|key| key.parts.len() == wanted.len() && sorted(table.key_columns(key)) == wanted)
    {
        return Ok(());
    }
    let list = columns.iter().map(|name| quote_identifier(name)).collect::<Vec<_>>().join(", ");
    let kind = if table.primary_key().is_some() { "UNIQUE" } else { "PRIMARY" };
    Err(unfit(copy, &format!("lacks the source's key ({list})"), &format!("ADD {kind} KEY ({list})")))
}

fn unfit(copy: &TargetTable, problem: &str, fix: &str) -> Error {
    Error::Refused(format!("{0} on the target {problem}; fix: ALTER TABLE {0} {fix}", copy.name))
}
