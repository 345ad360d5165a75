//! The set of known tables, and how names find them.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use rpds::{RedBlackTreeMapSync, RedBlackTreeSetSync};

use super::map::get_or_insert_with;
use super::name::{fold, same_name};
use super::triggers::Triggers;
use super::{Encoding, ForeignKey, Table, TableName, Target};

/// How many drops are remembered, for the `CREATE ... IF NOT EXISTS` that tends to follow one.
const REMEMBERED_DROPS: usize = 256;

/// The tables and database defaults known at one position of a log.
///
/// A table is either known exactly or absent. Cloning takes constant time, and clones share their tables.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// Keyed by [`Self::key`]. The tables under the empty name match in any database.
    pub(super) databases: RedBlackTreeMapSync<String, Database>,
    /// For each table, those with a foreign key to it.
    children: RedBlackTreeMapSync<TableName, RedBlackTreeSetSync<TableName>>,
    /// What is known not to exist, oldest first.
    pub(super) dropped: Arc<VecDeque<Arc<Target>>>,
    /// Temporary tables, by the connection that owns them.
    pub(super) temporary: RedBlackTreeSetSync<(u32, TableName)>,
    pub(crate) triggers: Triggers,
    /// Whether the server folds names to lower case. Until that is known, no two names here differ only in case.
    pub(super) folds_names: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Database {
    pub name: String,
    pub encoding: Encoding,
    /// Whether every table in it is known.
    pub complete: bool,
    pub tables: RedBlackTreeMapSync<String, Arc<Table>>,
}

/// What a statement's success says about a name before it ran.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Presence {
    Existed,
    WasFree,
    Either,
}

impl Catalog {
    /// The definition for a name as a table map spells it.
    pub fn table(&self, database: &str, table: &str) -> Option<&Arc<Table>> {
        // A server that folds names logs them in lower case, so a name with capitals must match exactly.
        let fits = |asked: &str, known: &str| self.folds_names.is_some() || asked == known || asked == fold(known);
        [database, ""].into_iter().find_map(|name| {
            let found = self.exact(name, table)?;
            (fits(name, &found.name.database) && fits(table, &found.name.table)).then_some(found)
        })
    }

    /// Every table, by database and name.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.databases.values().flat_map(|database| database.tables.values())
    }

    /// A database's default charset and collation, as far as they are known.
    pub fn database_encoding(&self, database: &str) -> Encoding {
        self.database(database).map(|database| database.encoding.clone()).unwrap_or_default()
    }

    /// Makes a table unknown.
    pub(crate) fn forget(&mut self, name: &TableName) {
        self.remove(name);
        self.mark_existing(&name.database, Some(&name.table));
        if self.database(&name.database).is_some() {
            self.database_mut(&name.database).complete = false;
        }
    }

    /// Makes everything unknown, except how the server treats letter case.
    pub(crate) fn clear(&mut self) {
        *self = Self { folds_names: self.folds_names, triggers: self.triggers.clone(), ..Self::default() };
    }

    /// Takes a table's definition from `other`, or forgets it if `other` has none. Returns whether it had one.
    pub(crate) fn copy_table(&mut self, other: &Self, name: &TableName) -> bool {
        let table = other.table(&name.database, &name.table);
        match table {
            Some(table) => self.insert(Table { name: name.clone(), ..Table::clone(table) }),
            None => self.forget(name),
        }
        table.is_some()
    }

    /// Takes a database's default charset and collation from `other`.
    pub(crate) fn copy_database_encoding(&mut self, other: &Self, database: &str) {
        self.database_mut(database).encoding = other.database_encoding(database);
    }

    /// Whether `lower_case_table_names` is other than 0, once that has been set or worked out.
    pub fn lower_case_table_names(&self) -> Option<bool> {
        self.folds_names
    }

    /// Says whether the server's `lower_case_table_names` is other than 0.
    pub fn set_lower_case_table_names(&mut self, folds: bool) {
        if self.folds_names == Some(folds) {
            return;
        }
        let (temporary, triggers) = (self.temporary.clone(), self.triggers.clone());
        let old = std::mem::replace(self, Self { folds_names: Some(folds), temporary, triggers, ..Self::default() });
        for database in old.databases.values() {
            let new = self.database_mut(&database.name);
            (new.encoding, new.complete) = (database.encoding.clone(), database.complete);
        }
        old.tables().for_each(|table| self.insert(Table::clone(table)));
        old.dropped.iter().for_each(|target| self.mark_dropped(&target.database, target.table.as_deref()));
    }

    /// Learns what a table map's name shows of `lower_case_table_names`. Call it before [`Self::table`].
    ///
    /// A capital shows that names are not folded. A lower-case name for a table known in mixed case shows that they are.
    pub(crate) fn observe(&mut self, database: &str, table: &str) {
        if self.folds_names.is_some() {
            return;
        }
        if fold(database) != database || fold(table) != table {
            self.set_lower_case_table_names(false);
        } else {
            self.notice(database, Some(table), Presence::Existed);
        }
    }

    /// Learns from a name that matches a known one in all but case. Where that proves nothing, forgets the known one.
    pub(super) fn notice(&mut self, database: &str, table: Option<&str>, presence: Presence) {
        if self.folds_names.is_some() {
            return;
        }
        if self.database(database).is_some_and(|known| known.name != database) {
            match presence {
                Presence::Either => self.remove_database(database),
                _ => self.set_lower_case_table_names(presence == Presence::Existed || table.is_some()),
            }
        } else if let Some(table) = table
            && self
                .table(database, &fold(table))
                .or(self.exact(database, table))
                .is_some_and(|known| known.name.table != table)
        {
            match presence {
                Presence::Either => self.forget(&TableName::new(database, table)),
                _ => self.set_lower_case_table_names(presence == Presence::Existed),
            }
        }
    }

    fn key<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if self.folds_names == Some(false) { name.into() } else { fold(name).into() }
    }

    fn table_key(&self, name: &TableName) -> TableName {
        TableName::new(self.key(&name.database), self.key(&name.table))
    }

    /// A name as the server's table maps spell it, as far as that is known.
    pub(super) fn spell(&self, name: &str) -> String {
        if self.folds_names == Some(true) { fold(name) } else { name.to_owned() }
    }

    pub(super) fn spell_table(&self, name: &TableName) -> TableName {
        if self.folds_names == Some(true) { name.folded() } else { name.clone() }
    }

    pub(super) fn spell_target(&self, database: &str, table: Option<&str>) -> Target {
        Target { database: self.spell(database), table: table.map(|table| self.spell(table)) }
    }

    /// The table in that very database, not one that matches in any.
    pub(super) fn exact(&self, database: &str, table: &str) -> Option<&Arc<Table>> {
        self.database(database)?.tables.get(&*self.key(table))
    }

    pub(super) fn database(&self, name: &str) -> Option<&Database> {
        self.databases.get(&*self.key(name))
    }

    pub(super) fn database_mut(&mut self, name: &str) -> &mut Database {
        self.mark_existing(name, None);
        let (key, name) = (self.key(name).into_owned(), self.spell(name));
        get_or_insert_with(&mut self.databases, key, || Database { name, ..Database::default() })
    }

    pub(super) fn insert(&mut self, mut table: Table) {
        table.name = self.spell_table(&table.name);
        let key = self.table_key(&table.name);
        self.take(&key);
        for foreign_key in &mut table.foreign_keys {
            foreign_key.parent = self.spell_table(&foreign_key.parent);
            let parent = self.table_key(&foreign_key.parent);
            get_or_insert_with(&mut self.children, parent, Default::default).insert_mut(key.clone());
        }
        self.mark_existing(&key.database, Some(&key.table));
        self.database_mut(&table.name.database).tables.insert_mut(key.table, Arc::new(table));
    }

    /// Removes a table, and the definition for any database that would otherwise show through.
    pub(super) fn remove(&mut self, name: &TableName) -> Option<Arc<Table>> {
        let key = self.table_key(name);
        let own = self.take(&key);
        own.or(self.take(&TableName::new("", key.table)))
    }

    fn take(&mut self, key: &TableName) -> Option<Arc<Table>> {
        let tables = &mut self.databases.get_mut(&key.database)?.tables;
        let table = tables.get(&key.table)?.clone();
        tables.remove_mut(&key.table);
        for foreign_key in &table.foreign_keys {
            let parent = self.table_key(&foreign_key.parent);
            if self.children.get_mut(&parent).is_some_and(|children| children.remove_mut(key) && children.is_empty()) {
                self.children.remove_mut(&parent);
            }
        }
        Some(table)
    }

    pub(super) fn remove_database(&mut self, name: &str) {
        let key = self.key(name).into_owned();
        let tables = self.databases.get(&key).map(|database| database.tables.clone()).unwrap_or_default();
        for table in tables.keys() {
            self.take(&TableName::new(&key, table));
        }
        self.databases.remove_mut(&key);
    }

    /// The known foreign keys that point at `parent`, each with the table that has it.
    pub fn references_to(&self, parent: &TableName) -> Vec<(TableName, ForeignKey)> {
        let mut references = Vec::new();
        for parent in [self.table_key(parent), self.table_key(&TableName::new("", &parent.table))] {
            for child in self.children.get(&parent).into_iter().flatten() {
                let Some(table) = self.exact(&child.database, &child.table) else { continue };
                let keys = table.foreign_keys.iter().filter(|key| self.table_key(&key.parent) == parent);
                references.extend(keys.map(|key| (table.name.clone(), key.clone())));
            }
        }
        references
    }

    /// Edits every foreign key that refers to `parent`.
    pub(super) fn edit_references(&mut self, parent: &TableName, edit: impl Fn(&mut ForeignKey)) {
        let parent = self.table_key(parent);
        let Some(children) = self.children.get(&parent).cloned() else { return };
        for child in &children {
            let Some(mut table) = self.take(child).map(Arc::unwrap_or_clone) else { continue };
            table.foreign_keys.iter_mut().filter(|key| self.table_key(&key.parent) == parent).for_each(&edit);
            self.insert(table);
        }
    }

    pub(super) fn mark_dropped(&mut self, database: &str, table: Option<&str>) {
        if table.is_some() && self.database(database).is_some_and(|database| database.complete) {
            return;
        }
        self.mark_existing(database, table);
        let target = self.spell_target(database, table);
        let dropped = Arc::make_mut(&mut self.dropped);
        dropped.push_back(Arc::new(target));
        if dropped.len() > REMEMBERED_DROPS {
            dropped.pop_front();
        }
    }

    fn mark_existing(&mut self, database: &str, table: Option<&str>) {
        let same = |a: &str, b: &str| if self.folds_names == Some(false) { a == b } else { same_name(a, b) };
        let is_it = |target: &Arc<Target>| match (&target.table, table) {
            (Some(known), Some(table)) => same(known, table) && same(&target.database, database),
            (None, None) => same(&target.database, database),
            _ => false,
        };
        if let Some(index) = self.dropped.iter().position(is_it) {
            Arc::make_mut(&mut self.dropped).remove(index);
        }
    }

    /// Whether a database or table is known not to exist.
    pub(super) fn is_absent(&self, database: &str, table: Option<&str>) -> bool {
        let target = self.spell_target(database, table);
        let unlisted =
            |table| self.database(database).is_some_and(|d| d.complete) && self.exact(database, table).is_none();
        table.is_some_and(unlisted) || self.dropped.iter().any(|dropped| **dropped == target)
    }
}

/// Catalogs are equal when they know the same. Temporary tables do not count.
impl PartialEq for Catalog {
    fn eq(&self, other: &Self) -> bool {
        self.folds_names == other.folds_names
            && self.dropped == other.dropped
            && self.databases == other.databases
            && self.triggers == other.triggers
    }
}
