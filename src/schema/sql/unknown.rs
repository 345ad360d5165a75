//! Judges a statement of a kind that is not known. Each release and fork adds some, and few have to do with tables.

use super::dialect::Dialect;
use super::lexer::Kind;
use super::reader::Reader;
use crate::schema::{Catalog, Statement};

/// Words with which SQL speaks of tables, of what holds them, or of their rows.
const TABLE_WORDS: [&str; 21] = [
    "TABLE",
    "TABLES",
    "SEQUENCE",
    "INDEX",
    "COLUMN",
    "PARTITION",
    "DATABASE",
    "DATABASES",
    "SCHEMA",
    "CATALOG",
    "CASCADE",
    "INSERT",
    "UPDATE",
    "DELETE",
    "REPLACE",
    "MERGE",
    "UPSERT",
    "TRUNCATE",
    "LOAD",
    "INTO",
    "VALUES",
];

/// Whether a statement that could not be read shows any sign of changing a table or its rows.
pub(in crate::schema) fn may_concern_tables(statement: &Statement<'_>, dialect: Dialect, catalog: &Catalog) -> bool {
    let mut reader = Reader::new(statement, dialect);
    // Only changes to rows are logged inside a transaction.
    if statement.in_transaction || reader.next.kind != Kind::Word {
        return true;
    }
    // Such a statement names an object of a new kind, which may well be in a database.
    let defines_object = reader.eat_any(&["CREATE OR REPLACE", "CREATE", "ALTER", "DROP"]);
    while reader.next.kind != Kind::End {
        let is_call = reader.at_any(&["REPLACE (", "INSERT (", "TRUNCATE (", "DATABASE (", "SCHEMA ("]);
        if reader.next.kind == Kind::Unclosed || (reader.at_any(&TABLE_WORDS) && !is_call) {
            return true;
        }
        if !reader.at_name() {
            reader.advance();
            continue;
        }
        let is_qualified = reader.second().is(".");
        let Ok(name) = reader.table_name() else { return true };
        let may_be_table = is_qualified || catalog.database(&name.table).is_some();
        if catalog.exact(&name.database, &name.table).or(catalog.exact("", &name.table)).is_some()
            || (may_be_table && !defines_object)
        {
            return true;
        }
    }
    false
}
