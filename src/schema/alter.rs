//! Applies one statement's clauses to a table, in the order in which the server does.

use std::collections::HashSet;
use std::mem::take;

use super::command::{Changes, ColumnEdit, Conditional, Place};
use super::layout::GENERATED_KEY;
use super::limits::{MAX_COLUMNS, MAX_KEYS};
use super::name::{fold, follow_rename, same_name};
use super::sql::with_renamed_columns;
use super::{Column, DataType, DefaultValue, Encoding, Generated, KeyPart, Period, Table};
use crate::binlog::ServerVersion;

/// Pairs of a column's old and new name.
pub(super) type Renames = Vec<(String, String)>;

/// A column of the new table.
struct Slot {
    column: Column,
    /// Its name in the old table, unless it is new.
    origin: Option<String>,
    implicit_defaults: bool,
}

impl Table {
    /// Applies everything but a change of name. After an error, which is a reason, the table is of no use.
    pub(super) fn alter(
        &mut self,
        mut changes: Changes,
        database: &Encoding,
        server: ServerVersion,
    ) -> Result<Renames, String> {
        if self.keys.len() + self.foreign_keys.len() + changes.keys.len() + changes.foreign_keys.len() > MAX_KEYS {
            return Err(format!("it makes more than {MAX_KEYS} keys"));
        }

        let has_generated_key = server.is_mysql_since(80030) && self.has_generated_key();
        let converted = changes.convert_to.as_ref().map(|clause| clause.resolve(&self.encoding, database));
        match (&changes.encoding, &converted) {
            (Some(clause), _) => self.encoding = clause.resolve(&self.encoding, database),
            (None, Some(converted)) => self.encoding = converted.clone(),
            (None, None) => {}
        }
        self.engine = changes.engine.take().or(self.engine.take());
        self.partitioned = changes.partitioned.unwrap_or(self.partitioned);
        self.system_versioned = changes.system_versioned.unwrap_or(self.system_versioned);
        self.is_sequence = changes.is_sequence.unwrap_or(self.is_sequence);

        self.discard_needless(&mut changes);
        if server.is_mariadb() {
            self.end_updates_with_defaults(&changes);
        }
        let mut slots = self.arrange(&mut changes, converted.as_ref())?;
        // MySQL keeps the key that it generated in first place, whatever FIRST says.
        let generated = slots.iter().position(|slot| slot.origin.as_deref() == Some(GENERATED_KEY));
        if let Some(index) = generated.filter(|_| has_generated_key) {
            slots[..=index].rotate_right(1);
        }
        if slots.is_empty() || slots.len() > MAX_COLUMNS {
            return Err(format!("it leaves {} columns, where a table has 1 to {MAX_COLUMNS}", slots.len()));
        }
        promote_first_timestamp(&mut slots);
        let last_number = self.last_foreign_key_number();
        let renames = self.adopt(slots, &mut changes)?;
        self.settle_period(&mut changes, &renames)?;
        self.add_keys(changes, last_number, server)?;
        Ok(renames)
    }

    /// Drops, adds or carries over the period, and makes its columns NOT NULL.
    fn settle_period(&mut self, changes: &mut Changes, renames: &Renames) -> Result<(), String> {
        let dropped = changes.dropped_period.as_deref();
        let mut kept = self.period.take().filter(|period| dropped.is_none_or(|name| !same_name(name, &period.name)));
        kept.iter_mut()
            .flat_map(|Period { start, end, .. }| [start, end])
            .for_each(|name| follow_rename(name, renames));
        let Some(mut period) = kept.or(changes.period.take()) else { return Ok(()) };
        for name in [&mut period.start, &mut period.end] {
            let index = self.column_index(name).ok_or_else(|| missing(name))?;
            self.columns[index].nullable = false;
            name.clone_from(&self.columns[index].name);
        }
        self.period = Some(period);
        Ok(())
    }

    /// MariaDB keeps `DEFAULT NOW() ON UPDATE NOW()` as one attribute, so a change of default removes both.
    fn end_updates_with_defaults(&mut self, changes: &Changes) {
        for Conditional { clause: (name, edit), .. } in &changes.column_edits {
            if let (ColumnEdit::Default(_), Some(index)) = (edit, self.column_index(name)) {
                let column = &mut self.columns[index];
                column.on_update_now &= column.default != Some(DefaultValue::Now);
            }
        }
    }

    fn has_generated_key(&self) -> bool {
        let is_key = self.primary_key().is_some_and(|key| self.key_columns(key) == [0]);
        let is_innodb = self.engine.as_deref().is_none_or(|engine| engine == "innodb");
        self.columns.first().filter(|_| is_innodb).is_some_and(|first| {
            let is_bigint = matches!(first.data_type, DataType::Integer { bytes: 8, .. });
            first.name == GENERATED_KEY
                && is_key
                && is_bigint
                && first.unsigned
                && first.auto_increment
                && first.invisible
        })
    }

    /// Drops the clauses whose IF EXISTS or IF NOT EXISTS is not met by the table as it was.
    fn discard_needless(&self, changes: &mut Changes) {
        let mut named = Vec::new();
        changes.columns.retain(|Conditional { clause, optional }| {
            let name = &clause.column.name;
            let needed = !optional
                || match &clause.replaces {
                    Some(old) => self.column(old).is_some(),
                    None => {
                        self.column(name).is_none() && !named.iter().any(|earlier: &String| same_name(earlier, name))
                    }
                };
            named.extend(needed.then(|| name.clone()));
            needed
        });
        changes.dropped_columns.retain(|drop| !drop.optional || self.column(&drop.clause).is_some());
        changes.column_edits.retain(|edit| !edit.optional || self.column(&edit.clause.0).is_some());
        self.discard_needless_keys(changes);
    }

    /// Lays out the new columns. DROP, CHANGE and ALTER name old columns; AFTER names new ones.
    fn arrange(&mut self, changes: &mut Changes, converted: Option<&Encoding>) -> Result<Vec<Slot>, String> {
        let mut slots = Vec::with_capacity(self.columns.len() + changes.columns.len());
        for mut column in take(&mut self.columns) {
            if let Some(encoding) = converted {
                column.convert(encoding);
            }
            slots.push(Slot { origin: Some(column.name.clone()), column, implicit_defaults: false });
        }
        let old = |slots: &[Slot], name: &str| {
            slots.iter().position(|slot| slot.origin.as_ref().is_some_and(|old| same_name(old, name)))
        };
        let new = |slots: &[Slot], name: &str| slots.iter().position(|slot| same_name(&slot.column.name, name));

        for Conditional { clause: name, optional } in &changes.dropped_columns {
            match old(&slots, name) {
                Some(index) => drop(slots.remove(index)),
                None if *optional => {}
                None => return Err(missing(name)),
            }
        }
        // An edit to a column that the statement also redefines applies to the new definition.
        let redefined: HashSet<_> =
            changes.columns.iter().filter_map(|c| c.clause.replaces.as_deref()).map(fold).collect();
        let mut late_edits = Vec::new();
        for Conditional { clause: (name, edit), .. } in take(&mut changes.column_edits) {
            match old(&slots, &name).filter(|_| !redefined.contains(&fold(&name))) {
                Some(index) => slots[index].column.edit(edit),
                None => late_edits.push((name, edit)),
            }
        }

        // Every redefined column has its new name before any column is placed.
        let mut placements = Vec::new();
        for Conditional { mut clause, .. } in take(&mut changes.columns) {
            let (place, replaces, implicit_defaults) =
                (clause.place.take(), clause.replaces.take(), clause.implicit_defaults);
            let slot = Slot { column: clause.resolve(&self.encoding, converted), origin: None, implicit_defaults };
            match replaces.as_ref().and_then(|name| old(&slots, name)) {
                Some(index) => {
                    slots[index] = Slot { origin: slots[index].origin.take(), ..slot };
                    placements.extend(place.map(|place| (None, replaces, Some(place))));
                }
                None => placements.push((Some(slot), replaces, place)),
            }
        }
        for (slot, replaces, place) in placements {
            // Only MariaDB can redefine a column that the same statement adds.
            let index = |name: &String| {
                if slot.is_some() { new(&slots, name) } else { old(&slots, name) }.ok_or_else(|| missing(name))
            };
            let removed = replaces.as_ref().map(index).transpose()?.map(|index| slots.remove(index));
            let index = match &place {
                None => slots.len(),
                Some(Place::First) => 0,
                Some(Place::After(name)) => new(&slots, name).ok_or_else(|| missing(name))? + 1,
            };
            slots.splice(index..index, slot.or(removed));
        }
        for (name, edit) in late_edits {
            let index = new(&slots, &name).ok_or_else(|| missing(&name))?;
            slots[index].column.edit(edit);
        }
        Ok(slots)
    }

    /// Takes the new columns, and carries the old keys and expressions over to them.
    fn adopt(&mut self, slots: Vec<Slot>, changes: &mut Changes) -> Result<Renames, String> {
        let mut names = HashSet::with_capacity(slots.len());
        if let Some(twice) = slots.iter().find(|slot| !names.insert(fold(&slot.column.name))) {
            return Err(format!("it adds the column {:?}, which the known definition has already", twice.column.name));
        }
        self.drop_keys(changes);
        // A key follows a renamed column, and passes from a dropped one to a new one of the same name.
        let successor = |name: &str| {
            let slot = slots.iter().find(|slot| same_name(slot.origin.as_ref().unwrap_or(&slot.column.name), name));
            slot.map(|slot| slot.column.name.clone())
        };
        for key in &mut self.keys {
            key.parts.retain_mut(|part| match part {
                KeyPart::Column { name, .. } => successor(name).map(|new| *name = new).is_some(),
                _ => true,
            });
        }
        self.keys.retain(|key| !key.parts.is_empty());
        for name in self.foreign_keys.iter_mut().flat_map(|key| &mut key.columns) {
            *name = successor(name).ok_or_else(|| format!("it drops the column {name:?} of a known foreign key"))?;
        }

        let renamed =
            |slot: &Slot| Some((slot.origin.clone().filter(|old| *old != slot.column.name)?, slot.column.name.clone()));
        let renames: Renames = slots.iter().filter_map(renamed).collect();
        self.columns = slots.into_iter().map(|slot| slot.column).collect();
        // MariaDB rewrites the expressions; MySQL refuses such a rename.
        let by_name = renames.iter().map(|(old, new)| (fold(old), new.as_str())).collect();
        for column in self.columns.iter_mut().filter(|_| !renames.is_empty()) {
            if let Some(Generated::Virtual(sql) | Generated::Stored(sql)) = &mut column.generated {
                *sql = with_renamed_columns(sql, &by_name);
            }
            if let Some(DefaultValue::Expression(sql)) = &mut column.default {
                *sql = with_renamed_columns(sql, &by_name);
            }
        }
        Ok(renames)
    }
}

impl Column {
    fn edit(&mut self, edit: ColumnEdit) {
        match edit {
            ColumnEdit::Rename(name) => self.name = name,
            ColumnEdit::Default(_) if self.auto_increment || self.generated.is_some() => {}
            ColumnEdit::Default(default) => self.default = default,
            ColumnEdit::Invisible(invisible) => self.invisible = invisible,
        }
    }
}

/// With `explicit_defaults_for_timestamp` off, a table's first TIMESTAMP tracks changes unless told otherwise.
fn promote_first_timestamp(slots: &mut [Slot]) {
    let first = slots.iter_mut().find(|slot| matches!(slot.column.data_type, DataType::Timestamp { .. }));
    if let Some(Slot { column, implicit_defaults: true, .. }) = first
        && !column.nullable
        && column.default.is_none()
        && !column.on_update_now
    {
        (column.default, column.on_update_now) = (Some(DefaultValue::Now), true);
    }
}

pub(super) fn missing(column: &str) -> String {
    format!("it names the column {column:?}, which the known definition lacks")
}
