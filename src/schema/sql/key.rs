//! Reads keys and constraints.

use super::lexer::Kind;
use super::reader::{CLAUSE_ENDS, ITEM_ENDS, Reader, Result};
use crate::schema::command::{Changes, Conditional};
use crate::schema::limits::MAX_KEYS;
use crate::schema::{ForeignKey, Key, KeyKind, KeyPart, Period, ReferenceAction};

impl Changes {
    /// Adds a foreign key, and the index that the server makes for it unless another serves.
    pub(super) fn add_foreign_key(&mut self, foreign_key: ForeignKey, index_name: String, optional: bool) {
        let parts = foreign_key.columns.iter().map(|name| KeyPart::whole(name)).collect();
        let key = Key { name: index_name, parts, implicit: true, ..Default::default() };
        self.keys.push(Conditional { clause: key, optional });
        self.foreign_keys.push(Conditional { clause: foreign_key, optional });
    }
}

impl Reader<'_> {
    /// Reads one item of a table's definition: a key, a constraint, a period or a column.
    pub(super) fn definition(&mut self, changes: &mut Changes, optional: bool) -> Result<()> {
        self.check_size(changes)?;
        let constraint = self.constraint_name()?.unwrap_or_default();
        if self.at_any(&["CHECK", "PERIOD FOR SYSTEM_TIME"]) {
            self.skip_to(&ITEM_ENDS)
        } else if self.eat_any(&["PERIOD FOR", "PERIOD IF NOT EXISTS FOR"]) {
            let name = self.name()?;
            let Ok([start, end]) = <[_; 2]>::try_from(self.parenthesized_list(Self::name)?) else {
                return self.fail("its period does not have two columns".into());
            };
            changes.period = Some(Period { name, start, end });
            Ok(())
        } else if self.eat("FOREIGN KEY") {
            self.foreign_key(changes, constraint.clause)
        } else if let Some(kind) = self.key_kind() {
            let optional = self.eat("IF NOT EXISTS") || constraint.optional;
            let mut key = Key { name: constraint.clause, kind, ..Default::default() };
            if !self.at_any(&["(", "USING", "TYPE BTREE", "TYPE HASH"]) {
                key.name = self.column_name()?;
            }
            self.key_body(&mut key)?;
            changes.keys.push(Conditional { clause: key, optional });
            Ok(())
        } else {
            self.column(changes, None, optional)
        }
    }

    /// Reads `CONSTRAINT [name]`, if it comes next. The name may be empty.
    pub(super) fn constraint_name(&mut self) -> Result<Option<Conditional<String>>> {
        if !self.eat("CONSTRAINT") {
            return Ok(None);
        }
        let optional = self.eat("IF NOT EXISTS");
        let unnamed = self.at_any(&["PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "REFERENCES"]);
        Ok(Some(Conditional { clause: if unnamed { String::new() } else { self.column_name()? }, optional }))
    }

    pub(super) fn key_kind(&mut self) -> Option<KeyKind> {
        let kinds = [
            ("PRIMARY", KeyKind::Primary),
            ("UNIQUE", KeyKind::Unique),
            ("FULLTEXT", KeyKind::Fulltext),
            ("SPATIAL", KeyKind::Spatial),
        ];
        let kind = if self.at_vector_key() && self.eat("VECTOR") { Some(KeyKind::Vector) } else { self.choose(&kinds) };
        let plain = self.eat_any(&["KEY", "INDEX", "CLUSTERING KEY", "CLUSTERING INDEX"]);
        kind.or(plain.then_some(KeyKind::Index))
    }

    /// VECTOR is not reserved everywhere, so it can be a column's name too. But no type takes a name in parentheses.
    fn at_vector_key(&self) -> bool {
        let has_name = || {
            let [_, open, part] = self.following();
            (open.is("(") && matches!(part.kind, Kind::Word | Kind::QuotedName)) || open.is("USING")
        };
        self.at_any(&["VECTOR INDEX", "VECTOR KEY", "VECTOR (", "VECTOR IF NOT"]) || (self.at("VECTOR") && has_name())
    }

    /// Reads a key's parts, and the options around them.
    pub(super) fn key_body(&mut self, key: &mut Key) -> Result<()> {
        self.key_algorithm(key)?;
        key.parts = self.parenthesized_list(Self::key_part)?;
        while !self.at_end_or(&CLAUSE_ENDS) {
            if self.eat("FOR FOREIGN KEY") {
                key.implicit = true;
            } else if !self.key_algorithm(key)? {
                self.skip()?;
            }
        }
        Ok(())
    }

    pub(super) fn key_algorithm(&mut self, key: &mut Key) -> Result<bool> {
        let found = self.eat_any(&["USING", "TYPE"]);
        if found {
            key.hash = self.at("HASH");
            self.skip()?;
        }
        Ok(found)
    }

    fn key_part(&mut self) -> Result<KeyPart> {
        let order = [("ASC", false), ("DESC", true)];
        if self.at("(") {
            let expression = self.expression()?;
            self.choose(&order);
            return Ok(KeyPart::Expression(expression));
        }
        let name = self.name()?;
        if self.eat("WITHOUT OVERLAPS") {
            return Ok(KeyPart::Period(name));
        }
        Ok(KeyPart::Column { name, prefix: self.length()?, descending: self.choose(&order).unwrap_or(false) })
    }

    fn foreign_key(&mut self, changes: &mut Changes, constraint: String) -> Result<()> {
        let optional = self.eat("IF NOT EXISTS");
        let given = if self.at("(") { String::new() } else { self.column_name()? };
        let index_name = if constraint.is_empty() { given } else { constraint.clone() };
        // Only MariaDB names the constraint after its index.
        let name = if self.statement.server.is_mariadb() { index_name.clone() } else { constraint };
        let columns = self.reference_columns()?;
        let foreign_key = self.reference(name, columns)?;
        let serves = |key: &Conditional<Key>| {
            let mut parts = key.clause.parts.iter().map(KeyPart::column);
            foreign_key.columns.iter().all(|column| parts.next() == Some(Some(column)))
        };
        // A printed table lists the index that was made, under the name that it got then.
        if self.dialect().dump && changes.keys.iter().take(MAX_KEYS).any(serves) {
            changes.foreign_keys.push(Conditional { clause: foreign_key, optional });
        } else {
            changes.add_foreign_key(foreign_key, index_name, optional);
        }
        Ok(())
    }

    fn reference_columns(&mut self) -> Result<Vec<String>> {
        let parts = self.parenthesized_list(Self::key_part)?;
        Ok(parts.iter().filter_map(KeyPart::column).map(str::to_owned).collect())
    }

    /// Reads a REFERENCES clause. With no columns, it means the parent's primary key.
    pub(super) fn reference(&mut self, name: String, columns: Vec<String>) -> Result<ForeignKey> {
        self.expect("REFERENCES")?;
        // The parent is looked for beside the child, not in the default database.
        let database = self.subjects.first().map(|child| child.database.clone()).unwrap_or_default();
        let mut key = ForeignKey { name, columns, parent: self.table_name_in(&database)?, ..Default::default() };
        if self.at("(") {
            key.parent_columns = self.reference_columns()?;
        }
        loop {
            if self.eat("MATCH") {
                self.skip()?;
            } else if self.eat("ON DELETE") {
                key.on_delete = self.reference_action()?;
            } else if self.eat("ON UPDATE") {
                key.on_update = self.reference_action()?;
            } else {
                return Ok(key);
            }
        }
    }

    fn reference_action(&mut self) -> Result<ReferenceAction> {
        let actions = [
            ("RESTRICT", ReferenceAction::Restrict),
            ("NO ACTION", ReferenceAction::Restrict),
            ("CASCADE", ReferenceAction::Cascade),
            ("SET NULL", ReferenceAction::SetNull),
            ("SET DEFAULT", ReferenceAction::SetDefault),
        ];
        self.choose(&actions).map_or_else(|| self.expected("a foreign key's action"), Ok)
    }
}
