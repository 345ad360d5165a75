//! Adds, drops, names and orders keys as the server does.

use std::mem::take;

use super::alter::missing;
use super::command::{Changes, Conditional};
use super::limits::MAX_KEY_PARTS;
use super::name::same_name;
use super::{Key, KeyKind, KeyPart, Table, TableName};
use crate::binlog::ServerVersion;

const PRIMARY: &str = "PRIMARY";

impl Key {
    /// The name that it has, or from which the server would make one.
    fn base_name(&self) -> &str {
        match self.kind {
            KeyKind::Primary => PRIMARY,
            _ if !self.name.is_empty() => &self.name,
            _ => self.parts.first().and_then(KeyPart::column).unwrap_or("functional_index"),
        }
    }

    /// Whether its parts are the first parts of `other`.
    fn begins(&self, other: &Self) -> bool {
        let same = |(a, b): (&KeyPart, &KeyPart)| a.column() == b.column() && a.prefix() == b.prefix();
        self.parts.len() <= other.parts.len() && self.parts.iter().zip(&other.parts).all(same)
    }
}

impl Table {
    fn key_index(&self, name: &str) -> Option<usize> {
        self.keys.iter().position(|key| same_name(&key.name, name))
    }

    fn foreign_key_index(&self, name: &str) -> Option<usize> {
        self.foreign_keys.iter().position(|key| same_name(&key.name, name))
    }

    /// The foreign key that a DROP clause means. The server's first unnamed one is `1` from MariaDB 12.1 and `t_ibfk_1`
    /// before, and a definition can have come from a script or another release. A drop that had to find its key shows
    /// which it was.
    fn dropped_foreign_key(&self, Conditional { clause: name, optional }: &Conditional<String>) -> Option<usize> {
        let prefix = generated_prefix(&self.name);
        let other = name.strip_prefix(&prefix).map_or_else(|| format!("{prefix}{name}"), str::to_owned);
        let may_be_other = !optional && self.key_index(name).is_none();
        self.foreign_key_index(name).or_else(|| self.foreign_key_index(&other).filter(|_| may_be_other))
    }

    /// Drops the keys whose IF NOT EXISTS is not met.
    pub(super) fn discard_needless_keys(&self, changes: &mut Changes) {
        let mut named: Vec<String> = Vec::new();
        changes.keys.retain(|Conditional { clause: key, optional }| {
            let name = key.base_name();
            let dropped = changes.dropped_keys.iter().any(|dropped| same_name(dropped, name));
            let taken =
                (self.key_index(name).is_some() && !dropped) || named.iter().any(|other| same_name(other, name));
            named.push(name.to_owned());
            !(*optional && taken)
        });
        changes.foreign_keys.retain(|key| !key.optional || self.foreign_key_index(&key.clause.name).is_none());
    }

    /// Drops and renames. A name that is not known is passed over: indexes are often built with logging off.
    pub(super) fn drop_keys(&mut self, changes: &Changes) {
        for dropped @ Conditional { clause: name, .. } in &changes.dropped_constraints {
            if let Some(index) = self.dropped_foreign_key(dropped) {
                self.foreign_keys.remove(index);
            } else {
                self.keys.retain(|key| {
                    !(same_name(&key.name, name) && matches!(key.kind, KeyKind::Primary | KeyKind::Unique))
                });
            }
        }
        for dropped in &changes.dropped_foreign_keys {
            if let Some(index) = self.dropped_foreign_key(dropped) {
                self.foreign_keys.remove(index);
            }
        }
        self.keys.retain(|key| !changes.dropped_keys.iter().any(|name| same_name(name, &key.name)));
        for key in &mut self.keys {
            if let Some((_, new)) = changes.renamed_keys.iter().find(|(old, _)| same_name(old, &key.name)) {
                (key.name, key.implicit) = (new.clone(), false);
            }
        }
    }

    /// Adds the statement's keys, and fits all keys to the new columns. Unnamed foreign keys count on from `number`.
    pub(super) fn add_keys(&mut self, changes: Changes, mut number: u64, server: ServerVersion) -> Result<(), String> {
        let old_keys = take(&mut self.keys).into_iter().map(|clause| Conditional { clause, optional: false });
        for Conditional { clause: mut key, optional } in old_keys.chain(changes.keys) {
            match self.fit(&mut key) {
                Ok(()) => self.add_key(key),
                // It was declared on a column that IF EXISTS did not find.
                Err(_) if optional => {}
                Err(reason) => return Err(reason),
            }
        }
        for index in 0..self.keys.len() {
            self.keys[index].name = self.name_for(index);
        }
        let mut keys = take(&mut self.keys);
        keys.sort_by_key(|key| self.rank(key));
        self.keys = keys;

        // Only InnoDB and NDB keep foreign keys; other engines keep just the index.
        if self.engine.as_deref().is_some_and(|engine| engine != "innodb" && !engine.starts_with("ndb")) {
            return Ok(());
        }
        for Conditional { clause: mut key, .. } in changes.foreign_keys {
            for name in &mut key.columns {
                *name = self.column(name).ok_or_else(|| missing(name))?.name.clone();
            }
            if key.name.is_empty() {
                number += 1;
                let prefix = if server.is_mariadb_since(120100) { String::new() } else { generated_prefix(&self.name) };
                key.name = format!("{prefix}{number}");
            }
            self.foreign_keys.push(key);
        }
        self.foreign_keys.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(())
    }

    /// The highest number among the foreign keys that the server named.
    pub(super) fn last_foreign_key_number(&self) -> u64 {
        let prefix = generated_prefix(&self.name);
        let number = |name: &str| name.strip_prefix(&prefix).unwrap_or(name).parse::<u32>().ok();
        self.foreign_keys.iter().filter_map(|key| number(&key.name)).max().unwrap_or(0).into()
    }

    /// Spells a key's columns as the table does, drops prefixes that cover a whole column, and makes a primary
    /// key's columns NOT NULL.
    fn fit(&mut self, key: &mut Key) -> Result<(), String> {
        if key.parts.len() > MAX_KEY_PARTS {
            return Err(format!("it has a key of more than {MAX_KEY_PARTS} parts"));
        }
        for part in &mut key.parts {
            let KeyPart::Column { name, prefix, .. } = part else { continue };
            let index = self.column_index(name).ok_or_else(|| missing(name))?;
            let column = &mut self.columns[index];
            name.clone_from(&column.name);
            column.nullable &= key.kind != KeyKind::Primary;
            let longer = |prefix: u32| {
                column.data_type.length().map_or(column.data_type.is_blob_or_text(), |length| length > prefix)
            };
            prefix.take_if(|prefix| key.kind == KeyKind::Fulltext || !longer(*prefix));
        }
        Ok(())
    }

    /// Of two keys that begin alike, one made for a foreign key gives way: the shorter, if both were.
    fn add_key(&mut self, key: Key) {
        let serves = |other: &Key| !matches!(other.kind, KeyKind::Fulltext | KeyKind::Spatial);
        let yields = |a: &Key, b: &Key| a.implicit && serves(b) && a.begins(b);
        match self.keys.iter().position(|old| yields(old, &key) || yields(&key, old)) {
            Some(index) if yields(&self.keys[index], &key) => drop(self.keys.remove(index)),
            Some(_) => return,
            None => {}
        }
        self.keys.push(key);
    }

    /// An unnamed key takes its first column's name, with a number if an earlier key has that.
    fn name_for(&self, index: usize) -> String {
        let (key, earlier) = (&self.keys[index], &self.keys[..index]);
        let base = key.base_name();
        let free = |name: &str| !same_name(name, PRIMARY) && !earlier.iter().any(|key| same_name(&key.name, name));
        if key.kind == KeyKind::Primary || !key.name.is_empty() || free(base) {
            return base.to_owned();
        }
        (2..100).map(|number| format!("{base}_{number}")).find(|name| free(name)).unwrap_or_default()
    }

    /// The server's order, which decides the key that stands in for a missing primary key.
    fn rank(&self, key: &Key) -> (u8, bool, bool) {
        match key.kind {
            KeyKind::Primary => (0, false, false),
            KeyKind::Unique => (1, !self.is_required(key), key.parts.iter().any(|part| part.prefix().is_some())),
            KeyKind::Fulltext => (3, false, false),
            _ => (2, false, false),
        }
    }

    /// Renames the table, and with it the foreign keys that the server named after it.
    pub(super) fn rename(&mut self, name: TableName) {
        let (old, new) = (generated_prefix(&self.name), generated_prefix(&name));
        for key in &mut self.foreign_keys {
            if let Some(number) = key.name.strip_prefix(&old) {
                key.name = format!("{new}{number}");
            }
        }
        self.foreign_keys.sort_by(|a, b| a.name.cmp(&b.name));
        self.name = name;
    }
}

fn generated_prefix(table: &TableName) -> String {
    format!("{}_ibfk_", table.table)
}
