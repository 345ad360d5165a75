//! What a script asks the server before it writes: the log cannot say how the tables stand when the script runs.
//!
//! Each check is an expression that gives NULL or a message. A script cannot raise an error outside a stored program,
//! but a mode that does not exist fails with its text, up to the first comma.

use std::collections::BTreeSet;

use super::string::push_utf8;
use crate::binlog::ColumnType;
use crate::change::Table;
use crate::schema::TableName;

fn text(text: &str) -> String {
    let mut out = Vec::new();
    push_utf8(&mut out, text.as_bytes());
    String::from_utf8_lossy(&out).into()
}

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

pub fn engine(name: &TableName) -> String {
    format!(
        "IF((SELECT TRANSACTIONS FROM information_schema.ENGINES WHERE ENGINE = \
         (SELECT ENGINE FROM information_schema.TABLES WHERE {})) = 'YES', NULL, {})",
        is_table(["TABLE_SCHEMA", "TABLE_NAME"], name),
        message("ENGINE", name, "cannot roll back after a conflict; --allow-partial-undo takes that risk"),
    )
}

/// The logged columns must still be there, in order, and of types that round no value: even strict mode lets that pass.
pub fn columns(table: &Table) -> String {
    const ROUNDING: &str = "CASE WHEN DATA_TYPE = 'decimal' THEN CONCAT(DATA_TYPE, NUMERIC_SCALE) \
        WHEN DATA_TYPE IN ('time', 'datetime', 'timestamp') THEN CONCAT(DATA_TYPE, DATETIME_PRECISION) \
        WHEN DATA_TYPE IN ('float', 'double', 'date') THEN DATA_TYPE ELSE '' END";
    let (mut names, mut expected) = (Vec::new(), Vec::new());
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
            _ => String::new(),
        };
        names.push(format!(", LOWER({})", text(&column.name)));
        expected.push(format!("{}{rounding}", names.len()));
    }
    let name = TableName::new(&table.database, &table.name);
    let place = format!("FIELD(CAST(LOWER(COLUMN_NAME) AS BINARY){}, '')", names.concat());
    format!(
        "IF((SELECT COALESCE(GROUP_CONCAT(place, kind ORDER BY ORDINAL_POSITION), '') FROM (SELECT ORDINAL_POSITION, \
         {place} AS place, CAST({ROUNDING} AS CHAR) AS kind FROM information_schema.COLUMNS WHERE {}) AS c WHERE place > 0) \
         = '{}', NULL, {})",
        is_table(["TABLE_SCHEMA", "TABLE_NAME"], &name),
        expected.join(","),
        message("DDL", &name, "is missing or its columns have changed since the logged change"),
    )
}

/// The foreign keys to one table that a script must know of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    DeleteCascades,
    UpdateCascades,
    /// The script checks them itself.
    All,
}

/// Foreign keys, by their tables and names.
pub type KnownKeys = BTreeSet<(TableName, String)>;

/// One check serves all tables, since some servers open every table to answer it.
pub fn foreign_keys<'a>(parents: impl Iterator<Item = (&'a TableName, Reach, &'a KnownKeys)>) -> Option<String> {
    let condition = |(parent, reach, known): (_, _, &KnownKeys)| {
        let rule = match reach {
            Reach::DeleteCascades => " AND DELETE_RULE IN ('CASCADE', 'SET NULL')",
            Reach::UpdateCascades => " AND UPDATE_RULE IN ('CASCADE', 'SET NULL')",
            Reach::All => "",
        };
        let others = known.iter().map(|(child, key)| {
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
             write it again with --schema-from URL') FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE {} LIMIT 1)",
            conditions.join(" OR ")
        )
    })
}
