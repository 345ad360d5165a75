//! What a script asks the server before it writes: the log cannot say how the tables stand when the script runs.
//!
//! Each check is an expression that gives NULL or a message. A script cannot raise an error outside a stored program,
//! but a mode that does not exist fails with its text, up to the first comma.

use std::collections::BTreeSet;

use super::literal::SqlColumn;
use super::statement::SqlTable;
use crate::binlog::ColumnType;
use crate::change::{Column, Table};
use crate::schema::TableName;
use crate::schema::quote::text_literal as text;
use crate::setting::{ALLOW_PARTIAL_UNDO, SCHEMA_FROM};
use crate::value::Charset;

fn is_table([schema, table]: [&str; 2], name: &TableName) -> String {
    format!("{schema} = {} AND {table} = {}", text(&name.database), text(&name.table))
}

fn message(kind: &str, name: &TableName, rest: &str) -> String {
    text(&format!("{kind}: {} {rest}", name.to_string().replace(|c: char| c == ',' || c.is_control(), "?")))
}

/// The log holds what triggers did, so to fire them on top of it would count it twice.
pub fn triggers<'a>(name: &TableName, verbs: impl IntoIterator<Item = &'a str>, remedy: &str) -> String {
    format!(
        "IF(EXISTS (SELECT 1 FROM information_schema.TRIGGERS WHERE {} AND EVENT_MANIPULATION IN ('{}')), {}, NULL)",
        is_table(["EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE"], name),
        Vec::from_iter(verbs).join("', '"),
        message("TRIGGER", name, &format!("has one that the script would fire; {remedy}")),
    )
}

/// A statement that changes no row of the table, but has the server lock what any trigger for that `verb` uses. It is
/// in lower case, so that a search for the script's changes does not find it.
pub fn idle_statement(table: &Table, target: &SqlTable, verb: &str) -> String {
    let name = TableName::new(&table.database, &table.name).quoted();
    let columns = Vec::from_iter(target.fields.iter().map(|field| String::from_utf8_lossy(&field.sql.name)));
    match (verb, columns.first()) {
        ("INSERT", Some(_)) => {
            let nulls = vec!["NULL"; columns.len()].join(", ");
            format!("insert into {name} ({}) select {nulls} from dual where false", columns.join(", "))
        }
        ("UPDATE", Some(first)) => format!("update {name} set {first} = {first} where false"),
        _ => format!("delete from {name} where false"),
    }
}

pub fn engine(name: &TableName) -> String {
    format!(
        "IF((SELECT TRANSACTIONS FROM information_schema.ENGINES WHERE ENGINE = \
         (SELECT ENGINE FROM information_schema.TABLES WHERE {})) = 'YES', NULL, {})",
        is_table(["TABLE_SCHEMA", "TABLE_NAME"], name),
        message("ENGINE", name, &format!("cannot roll back after a conflict; {ALLOW_PARTIAL_UNDO} takes that risk")),
    )
}

/// The logged columns must still be there, in order, and of types that round or pad no value: even strict mode lets that pass.
pub fn columns(table: &Table) -> String {
    const ROUNDING: &str = "CASE WHEN DATA_TYPE = 'decimal' THEN CONCAT(DATA_TYPE, NUMERIC_SCALE) \
        WHEN DATA_TYPE IN ('time', 'datetime', 'timestamp') THEN CONCAT(DATA_TYPE, DATETIME_PRECISION) \
        WHEN DATA_TYPE IN ('float', 'double', 'date', 'year', 'bit', 'json', 'char', 'enum', 'set') THEN DATA_TYPE \
        WHEN DATA_TYPE = 'binary' THEN CONCAT(DATA_TYPE, CHARACTER_OCTET_LENGTH) \
        WHEN DATA_TYPE IN ('uuid', 'inet6') THEN 'binary16' WHEN DATA_TYPE = 'inet4' THEN 'binary4' ELSE '' END";
    let (mut names, mut expected, mut numbered) = (Vec::new(), Vec::new(), String::new());
    // A server may hide the columns that it added itself.
    let is_listed = |name: &str| !["my_row_id", "row_start", "row_end"].contains(&name);
    for column in table.columns.iter().filter(|column| is_listed(&column.name)) {
        let old_digits = column.hint.fraction_digits.unwrap_or(0);
        let rounding = match column.kind {
            ColumnType::Decimal { scale, .. } => format!("decimal{scale}"),
            ColumnType::Time { fraction_digits } => format!("time{fraction_digits}"),
            ColumnType::DateTime { fraction_digits } => format!("datetime{fraction_digits}"),
            ColumnType::Timestamp { fraction_digits } => format!("timestamp{fraction_digits}"),
            ColumnType::OldTime => format!("time{old_digits}"),
            ColumnType::OldDateTime => format!("datetime{old_digits}"),
            ColumnType::OldTimestamp => format!("timestamp{old_digits}"),
            ColumnType::Float => "float".into(),
            ColumnType::Double => "double".into(),
            ColumnType::Date => "date".into(),
            ColumnType::Year => "year".into(),
            ColumnType::Bit { .. } => "bit".into(),
            ColumnType::Json { .. } => "json".into(),
            ColumnType::Enum { .. } => "enum".into(),
            ColumnType::Set { .. } => "set".into(),
            ColumnType::Char { max_bytes } if column.hint.charset == Some(Charset::BINARY) => {
                format!("binary{max_bytes}")
            }
            ColumnType::Char { .. } => "char".into(),
            _ => String::new(),
        };
        if let Some(pattern) = members(column).filter(|_| !SqlColumn::new(table, column).by_label) {
            let (name, pattern) = (text(&column.name), text(&pattern));
            numbered += &format!(
                " AND (CAST(LOWER(COLUMN_NAME) AS BINARY) <> LOWER({name}) OR CAST(COLUMN_TYPE AS BINARY) LIKE {pattern})"
            );
        }
        names.push(format!(", LOWER({})", text(&column.name)));
        expected.push(format!("{}{rounding}", names.len()));
    }
    let name = TableName::new(&table.database, &table.name);
    let place = format!("FIELD(CAST(LOWER(COLUMN_NAME) AS BINARY){}, '')", names.concat());
    format!(
        "IF((SELECT COALESCE(GROUP_CONCAT(place, kind ORDER BY ORDINAL_POSITION), '') FROM (SELECT ORDINAL_POSITION, \
         {place} AS place, CAST({ROUNDING} AS CHAR) AS kind FROM information_schema.COLUMNS WHERE {}{numbered}) AS c WHERE place > 0) \
         = '{}', NULL, {})",
        is_table(["TABLE_SCHEMA", "TABLE_NAME"], &name),
        expected.join(","),
        message("DDL", &name, "is missing or its columns have changed since the logged change"),
    )
}

/// A LIKE pattern for the type of an ENUM or SET whose members still have their numbers. It leaves open each character
/// that a server may print in another way.
fn members(column: &Column) -> Option<String> {
    const MOST_MEMBERS: usize = 255;
    let charset = column.hint.charset.filter(|&charset| charset != Charset::BINARY)?;
    let is_sure = |c: char| match c {
        ' '..='~' => !"'\\%_?".contains(c),
        '\u{A0}'..='\u{FF}' => charset.is_utf8() || charset == Charset::LATIN1,
        '\u{100}'..='\u{FFFC}' => charset.is_utf8(),
        _ => false,
    };
    let labels = column.hint.labels.as_ref()?.iter().take(MOST_MEMBERS);
    let labels = Vec::from_iter(labels.map(|label| label.replace(|c| !is_sure(c), "%")));
    let kind = if let ColumnType::Set { .. } = column.kind { "set" } else { "enum" };
    Some(format!("{kind}('{}'%", labels.join("','")))
}

/// The foreign keys to one table that a script must know of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyScope {
    DeleteCascades,
    UpdateCascades,
    /// The script checks them itself.
    All,
}

/// Foreign keys, by their tables and names, and whether each is ON UPDATE CASCADE.
pub type KnownKeys = BTreeSet<(TableName, String, bool)>;

/// A key through which the script moves children back must still do that.
pub fn still_cascades(child: &TableName, key: &str) -> String {
    format!(
        "IF(EXISTS (SELECT 1 FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE {} AND CONSTRAINT_NAME = {} \
         AND UPDATE_RULE = 'CASCADE'), NULL, {})",
        is_table(["CONSTRAINT_SCHEMA", "TABLE_NAME"], child),
        text(key),
        message("FOREIGN KEY", child, "has lost the one through which its rows would be moved back"),
    )
}

/// One check serves all tables, since some servers open every table to answer it.
pub fn foreign_keys<'a>(parents: impl Iterator<Item = (&'a TableName, KeyScope, &'a KnownKeys)>) -> Option<String> {
    let condition = |(parent, scope, known): (_, _, &KnownKeys)| {
        let rule = match scope {
            KeyScope::DeleteCascades => " AND DELETE_RULE IN ('CASCADE', 'SET NULL')",
            KeyScope::UpdateCascades => " AND UPDATE_RULE IN ('CASCADE', 'SET NULL')",
            KeyScope::All => "",
        };
        let others = known.iter().map(|(child, key, _)| {
            let child = is_table(["CONSTRAINT_SCHEMA", "TABLE_NAME"], child);
            format!(" AND NOT ({child} AND CONSTRAINT_NAME = {})", text(key))
        });
        let parent = is_table(["UNIQUE_CONSTRAINT_SCHEMA", "REFERENCED_TABLE_NAME"], parent);
        format!("{parent}{rule}{}", String::from_iter(others))
    };
    let conditions = Vec::from_iter(parents.map(condition));
    (!conditions.is_empty()).then(|| {
        format!(
            "(SELECT CONCAT('FOREIGN KEY: ', CONSTRAINT_SCHEMA, '.', TABLE_NAME, ' has one that the script does not know; \
             write it again with {SCHEMA_FROM} URL') FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE {} LIMIT 1)",
            conditions.join(" OR ")
        )
    })
}
