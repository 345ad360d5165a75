//! Which tables may have triggers.

use rpds::RedBlackTreeMapSync;

use super::command::Command;
use super::map::get_or_insert_with;
use super::name::fold;
use super::print::mark;
use super::{Statement, TableName};

/// The tables on which a trigger has been seen. DROP TRIGGER names no table, so one stays until it is itself gone.
///
/// The keys are folded, but a server may have tables whose names differ only in case. So each value is the spelling
/// that the entry stands for, or `None` if it may stand for several.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Triggers(RedBlackTreeMapSync<TableName, Option<TableName>>);

impl Triggers {
    pub fn may_be_on(&self, database: &str, table: &str) -> bool {
        let has = |database| self.0.contains_key(&TableName::new(database, table).folded());
        !self.0.is_empty() && (has(database) || has(""))
    }

    /// Follows drops and renames, on a server that may be known to fold names.
    pub(super) fn follow(&mut self, command: &Command, statement: &Statement<'_>, folds_names: Option<bool>) {
        // A statement that failed may have left any of its tables in place.
        let forget = |triggers: &mut Self, name: &TableName| {
            let is_it = |spelling: &Option<_>| folds_names == Some(true) || spelling.as_ref() == Some(name);
            if !statement.failed && triggers.0.get(&name.folded()).is_some_and(is_it) {
                triggers.0.remove_mut(&name.folded());
            }
        };
        let rename = |triggers: &mut Self, old: &TableName, new: &TableName| {
            if triggers.may_be_on(&old.database, &old.table) {
                // A thread-specific statement may rename a temporary table that hides this one.
                if statement.thread_id.is_none() {
                    forget(triggers, old);
                }
                triggers.add(new);
            }
        };
        match command {
            _ if self.0.is_empty() => {}
            Command::DropTables { names, temporary: false, .. } => names.iter().for_each(|name| forget(self, name)),
            Command::DropDatabase { name, .. } => {
                let (all, database) = (self.0.clone(), fold(name));
                for (key, spelling) in all.iter().filter(|(key, _)| key.database == database) {
                    forget(self, &TableName::new(name, &spelling.as_ref().unwrap_or(key).table));
                }
            }
            Command::RenameTables { pairs, .. } => pairs.iter().for_each(|(old, new)| rename(self, old, new)),
            Command::AlterTable { name, changes, .. } if let Some(new) = &changes.new_name => rename(self, name, new),
            _ => {}
        }
    }

    /// Follows a statement that could not be read. It may have renamed any of these tables to another.
    pub(super) fn share(&mut self, names: &[TableName]) {
        if names.iter().any(|name| self.may_be_on(&name.database, &name.table)) {
            names.iter().for_each(|name| self.add(name));
        }
    }

    pub(super) fn add(&mut self, name: &TableName) {
        get_or_insert_with(&mut self.0, name.folded(), || Some(name.clone())).take_if(|known| known != name);
    }

    /// Notes a trigger on a table whose name is known only in its folded form.
    pub(super) fn add_folded(&mut self, name: &TableName) {
        self.0.insert_mut(name.folded(), None);
    }

    /// Statements from which a loader learns the same.
    pub(super) fn statements(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(key, spelling)| {
            let name = spelling.as_ref().unwrap_or(key).quoted();
            format!("CREATE TRIGGER t ON {name}{}", mark(spelling.is_some(), "EXACT NAME"))
        })
    }
}

#[test]
fn a_table_is_forgotten_once_it_is_surely_gone() {
    use super::Catalog;
    let made = "CREATE TRIGGER g BEFORE INSERT ON A FOR EACH ROW DO 1";
    let stored = "-- rowtide: CREATE TRIGGER t ON `d`.`a`";
    for (start, log, expected) in [
        (made, "DROP TABLE A", ""),
        (made, "DROP DATABASE d", ""),
        (made, "DROP TABLE a; DROP DATABASE D; DROP TEMPORARY TABLE A; DROP TRIGGER g", "a"),
        (made, "CREATE TRIGGER h AFTER DELETE ON a FOR EACH ROW DO 1; DROP TABLE a", "a"),
        (made, "RENAME TABLE A TO b, c TO A", "b"),
        (made, "ALTER TABLE A RENAME b; DROP TABLE b", ""),
        (made, "ALTER TABLE A FROBNICATE, RENAME b", "ab"),
        (stored, "DROP TABLE a", "a"),
        (&format!("{stored}\n-- rowtide: SET lower_case_table_names = 1"), "DROP TABLE A", ""),
    ] {
        let mut catalog = Catalog::load(format!("CREATE DATABASE e;\nUSE d;\n{start}").as_bytes()).unwrap();
        for sql in log.split("; ") {
            catalog = Catalog::load(catalog.to_sql().as_bytes()).unwrap();
            catalog.apply(&Statement::new(sql.as_bytes(), "d", Default::default()));
        }
        let left = ["a", "b", "c"].into_iter().filter(|table| catalog.triggers.may_be_on("d", table));
        assert_eq!(String::from_iter(left), expected, "{log}");
    }
}
