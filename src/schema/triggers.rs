//! Which tables may have triggers.

use super::shared_map::SharedMap;
use super::sql::{self, Dialect};
use super::{Object, Statement, TableName, Target};

/// The tables on which a trigger has been seen, by folded name. DROP TRIGGER names no table, so none is ever taken off.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Triggers(SharedMap<TableName, ()>);

impl Triggers {
    pub fn may_be_on(&self, database: &str, table: &str) -> bool {
        let has = |database| self.0.get(&TableName::new(database, table).folded()).is_some();
        !self.0.is_empty() && (has(database) || has(""))
    }

    /// Follows DDL that has touched `targets`. A rename takes triggers along, so the names in one statement share them.
    pub(super) fn follow(&mut self, statement: &Statement<'_>, dialect: Dialect, targets: &[Target]) {
        let names = targets.iter().filter_map(|target| Some(TableName::new(&target.database, target.table.as_ref()?)));
        let names: Vec<_> = names.collect();
        if names.is_empty() {
            self.follow_creation(statement, dialect);
        } else if names.iter().any(|name| self.may_be_on(&name.database, &name.table)) {
            names.iter().for_each(|name| self.add(name));
        }
    }

    pub(super) fn follow_creation(&mut self, statement: &Statement<'_>, dialect: Dialect) {
        if let Object::NewTrigger(table) = sql::object(statement, dialect) {
            self.add(&table);
        }
    }

    fn add(&mut self, table: &TableName) {
        self.0.insert(table.folded(), ());
    }

    /// Statements from which a loader learns the same.
    pub fn statements(&self) -> impl Iterator<Item = String> {
        self.0.sorted().map(|(name, ())| format!("CREATE TRIGGER t ON {}", name.quoted()))
    }
}
