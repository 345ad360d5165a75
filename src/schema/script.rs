//! A catalog as SQL, in sections that can be printed again one by one.

use std::cmp::Ordering;

use rpds::RedBlackTreeMapSync;

use super::catalog::Database;
use super::load::DIRECTIVE;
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
        for (key, old, new) in differences(&old.databases.0, &self.databases.0) {
            section(format!("\0{key}"), new.map_or_else(String::new, Database::create_sql));
            let [old, new] = [old, new].map(|database| &database.unwrap_or(&none).tables.0);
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

/// Each key whose entry the maps do not share, in order, with its old and its new value. A map shares with its clone
/// every entry that neither has written since, so no value needs comparing.
pub(crate) fn differences<'a, K: Ord, V>(
    old: &'a RedBlackTreeMapSync<K, V>,
    new: &'a RedBlackTreeMapSync<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let most = if old.ptr_eq(new) { 0 } else { usize::MAX };
    let [mut old, mut new] = [old, new].map(|map| map.iter().take(most).peekable());
    std::iter::from_fn(move || {
        loop {
            let order = match (old.peek(), new.peek()) {
                (Some((a, _)), Some((b, _))) if std::ptr::eq(*a, *b) => {
                    (_, _) = (old.next(), new.next());
                    continue;
                }
                (Some((a, _)), Some((b, _))) => a.cmp(b),
                (Some(_), None) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            let (before, after) = (old.next_if(|_| order.is_le()), new.next_if(|_| order.is_ge()));
            return Some((before.or(after)?.0, before.map(|(_, value)| value), after.map(|(_, value)| value)));
        }
    })
}
