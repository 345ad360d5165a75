//! A catalog as SQL, in sections that can be printed again one by one.

use super::catalog::Database;
use super::load::DIRECTIVE;
use super::map::differences;
use super::print::mark;
use super::quote::escape;
use super::{Catalog, TableName, quote_identifier};

impl Catalog {
    /// A script that [`Self::load`] reads back to an equal catalog, in a fixed order. On a server it only creates.
    pub fn to_sql(&self) -> String {
        let mut sql = String::new();
        self.print_changes(&Self::default(), |_, section| sql += &section);
        sql
    }

    /// Gives the name and the text of each section of [`Self::to_sql`] that may differ from `old`'s, and no text for one
    /// that has gone. The names sort in the script's order.
    pub(crate) fn print_changes(&self, old: &Self, mut section: impl FnMut(String, String)) {
        let directive = |sql: String| format!("{DIRECTIVE}{}\n", escape(&sql));
        let folds = self.folds_names.map_or("DEFAULT", |folds| if folds { "1" } else { "0" });
        let settings = directive(format!("SET lower_case_table_names = {folds}"));
        section(String::new(), settings + "SET NAMES utf8mb4;\nSET foreign_key_checks = 0;\n");
        let none = Database::default();
        for (key, old, new) in differences(&old.databases, &self.databases) {
            section(format!("\0{key}"), new.map_or_else(String::new, Database::create_sql));
            let [old, new] = [old, new].map(|database| &database.unwrap_or(&none).tables);
            for (name, _, table) in differences(old, new) {
                let sql = table.map(|table| format!("\n{};\n", table.create_sql(&table.name)));
                section(format!("\0{key}\0{name}"), sql.unwrap_or_default());
            }
        }
        let drops = self.dropped.iter().map(|target| match &target.table {
            Some(table) => format!("DROP TABLE IF EXISTS {}", TableName::new(&target.database, table).quoted()),
            None => format!("DROP DATABASE IF EXISTS {}", quote_identifier(&target.database)),
        });
        section("dropped".into(), drops.map(directive).collect());
        section("triggers".into(), self.triggers.statements().map(directive).collect());
    }
}

impl Database {
    /// Nothing for the tables that match in any database.
    fn create_sql(&self) -> String {
        if self.name.is_empty() {
            return String::new();
        }
        let (name, encoding) = (quote_identifier(&self.name), self.encoding.sql());
        format!("\nCREATE DATABASE IF NOT EXISTS {name}{encoding}{};\n", mark(!self.complete, "PARTIAL"))
    }
}
