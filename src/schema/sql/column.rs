//! Reads a column's definition.

use super::lexer::Kind;
use super::reader::{CLAUSE_ENDS, ITEM_ENDS, Reader, Result};
use crate::schema::command::{Changes, ColumnClause, Conditional, EncodingClause, Place};
use crate::schema::{Column, DataType, DefaultValue, Generated, Key, KeyKind, KeyPart};
use crate::value::Charset;

const NOW: [&str; 4] = ["CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP"];

/// Attributes that change nothing of what is kept.
const IGNORED: [&str; 7] =
    ["SIGNED", "VIRTUAL", "NOT SECONDARY", "NOT ENFORCED", "ENFORCED", "WITHOUT SYSTEM VERSIONING", "ENABLE"];

/// The same, with a value after them.
const IGNORED_WITH_VALUE: [&str; 9] = [
    "COMMENT",
    "COLUMN_FORMAT",
    "STORAGE",
    "CHECK",
    "ENGINE_ATTRIBUTE",
    "SECONDARY_ENGINE_ATTRIBUTE",
    "WITH COMPRESSION_DICTIONARY",
    "MASKING POLICY",
    "EXTERNAL_FORMAT",
];

/// What a column's attributes say beyond the column itself.
#[derive(Default)]
struct Extras {
    /// NULL or NOT NULL, whichever came last.
    nullable: Option<bool>,
    primary: bool,
    unique: bool,
}

impl Reader<'_> {
    /// Reads a name, type and attributes into `changes`, with any keys declared there.
    pub(super) fn column(&mut self, changes: &mut Changes, replaces: Option<String>, optional: bool) -> Result<()> {
        let name = self.column_name()?;
        let mut clause = ColumnClause { replaces, ..Default::default() };
        let mut extras = Extras::default();
        if self.at("SERIAL") {
            (clause.column.unsigned, clause.column.auto_increment) = (true, true);
            (extras.nullable, extras.unique) = (Some(false), true);
        }
        clause.column.data_type = self.data_type(&mut clause)?;
        clause.column.name = name;
        while !self.at_end_or(&CLAUSE_ENDS) {
            let known = self.value_attribute(&mut clause.column, &mut extras)?
                || self.storage_attribute(&mut clause)?
                || self.constraint_attribute(&clause.column.name, &mut extras, changes)?;
            if !known && !self.eat_any(&IGNORED) {
                self.skip_option(&IGNORED_WITH_VALUE, "a column attribute")?;
            }
        }

        let column = &mut clause.column;
        let is_timestamp = matches!(column.data_type, DataType::Timestamp { .. });
        clause.implicit_defaults = is_timestamp && column.generated.is_none() && !self.explicit_defaults();
        let is_period = matches!(column.generated, Some(Generated::RowStart | Generated::RowEnd));
        column.nullable = extras.nullable.unwrap_or(!clause.implicit_defaults) && !is_period;
        // IF NOT EXISTS may discard the key, and the column is NOT NULL all the same.
        column.nullable &= !(optional && extras.primary);
        column.unsigned &= column.data_type.is_number();
        column.zerofill &= column.data_type.is_number();
        // MariaDB makes one key of a column that is declared both.
        extras.unique &= !(extras.primary && self.statement.server.is_mariadb());
        for (declared, kind) in [(extras.primary, KeyKind::Primary), (extras.unique, KeyKind::Unique)] {
            if declared {
                let key = Key { kind, parts: vec![KeyPart::whole(&column.name)], ..Default::default() };
                changes.keys.push(Conditional { clause: key, optional });
            }
        }
        changes.columns.push(Conditional { clause, optional });
        Ok(())
    }

    fn explicit_defaults(&self) -> bool {
        let server = self.statement.server;
        let by_default = self.dialect().dump || server.is_mysql_since(80002) || server.is_mariadb_since(101000);
        self.statement.explicit_defaults_for_timestamp.unwrap_or(by_default) || self.dialect().rewritten
    }

    /// An attribute that says where values come from.
    fn value_attribute(&mut self, column: &mut Column, extras: &mut Extras) -> Result<bool> {
        if let Some(nullable) = self.choose(&[("NOT NULL", false), ("NULL", true)]) {
            extras.nullable = Some(nullable);
        } else if self.eat("DEFAULT") {
            column.default = self.default_value()?;
        } else if let Some(serial) = self.choose(&[("AUTO_INCREMENT", false), ("SERIAL DEFAULT VALUE", true)]) {
            (column.auto_increment, extras.nullable) = (true, Some(false));
            extras.unique |= serial;
        } else if self.eat("ON UPDATE") {
            column.on_update_now = self.now()?;
        } else if self.eat_any(&["GENERATED ALWAYS AS", "AS"]) {
            let period = self.choose(&[("ROW START", &Generated::RowStart), ("ROW END", &Generated::RowEnd)]);
            column.generated = Some(match period {
                Some(period) => period.clone(),
                None => {
                    let expression = self.expression()?;
                    let stored = self.eat_any(&["STORED", "PERSISTENT"]);
                    if stored { Generated::Stored(expression) } else { Generated::Virtual(expression) }
                }
            });
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// An attribute that says how and where values are kept.
    fn storage_attribute(&mut self, clause: &mut ColumnClause) -> Result<bool> {
        let column = &mut clause.column;
        let charsets = [("ASCII", "latin1"), ("UNICODE", "ucs2"), ("BYTE", "binary")];
        if let Some(zerofill) = self.choose(&[("UNSIGNED", false), ("ZEROFILL", true)]) {
            column.unsigned = true;
            column.zerofill |= zerofill;
        } else if let Some(charset) = self.choose(&charsets) {
            clause.encoding.stated.charset = Charset::from_name(charset);
        } else if self.eat("BINARY") {
            clause.encoding.binary_collation = true;
        } else if let Some(invisible) = self.choose(&[("INVISIBLE", true), ("VISIBLE", false)]) {
            column.invisible = invisible;
        } else if self.eat("COMPRESSED") {
            column.compressed = true;
            if self.eat("=") {
                self.skip()?;
            }
        } else if self.eat("SRID") {
            column.srid = Some(self.number()?);
        } else if self.eat("FIRST") {
            clause.place = Some(Place::First);
        } else if self.eat("AFTER") {
            clause.place = Some(Place::After(self.name()?));
        } else if self.eat("EXACT LABELS") {
            column.labels_in_doubt = false;
        } else if self.eat("UNKNOWN LABELS") {
            clause.unknown_labels = true;
        } else if self.eat("UNKNOWN SIZE") {
            let is_text = column.data_type.is_text();
            column.data_type = if is_text { DataType::Text { size: None } } else { DataType::Blob { size: None } };
        } else {
            return self.encoding(&mut clause.encoding);
        }
        Ok(true)
    }

    fn constraint_attribute(&mut self, column: &str, extras: &mut Extras, changes: &mut Changes) -> Result<bool> {
        let name = self.constraint_name()?.map(|name| name.clause);
        if self.eat_any(&["PRIMARY KEY", "KEY"]) {
            extras.primary = true;
        } else if self.eat_any(&["UNIQUE KEY", "UNIQUE"]) {
            extras.unique = true;
        } else if self.eat("WITH SYSTEM VERSIONING") {
            changes.system_versioned = Some(true);
        } else if self.at("REFERENCES") {
            let name = name.unwrap_or_default();
            let foreign_key = self.reference(name.clone(), vec![column.to_owned()])?;
            // Earlier servers accept the clause here and do nothing with it.
            let server = self.statement.server;
            if server.is_mysql_since(90000) || server.is_mariadb_since(100500) {
                changes.add_foreign_key(foreign_key, name, false);
            }
        } else {
            return Ok(name.is_some());
        }
        Ok(true)
    }

    /// Reads CHARACTER SET or COLLATE, if one comes next.
    pub(super) fn encoding(&mut self, clause: &mut EncodingClause) -> Result<bool> {
        if self.eat_any(&["CHARACTER SET", "CHARSET", "CHAR SET"]) {
            self.eat("=");
            if self.eat("DEFAULT") {
                clause.outer_charset = true;
                return Ok(true);
            }
            let name = self.setting()?;
            let Some(charset) = Charset::from_name(&name) else {
                return self.fail(format!("unknown charset {name:?}"));
            };
            clause.stated.charset = Some(charset);
            clause.stated.may_be_utf8mb4 = name == "utf8" && self.utf8_varies();
        } else if self.eat("COLLATE") {
            self.eat("=");
            if self.eat("DEFAULT") {
                clause.default_collation = true;
                return Ok(true);
            }
            let name = self.setting()?;
            let charset = if name.starts_with("uca") { None } else { Charset::from_collation_name(&name) };
            if charset.is_none() && !name.starts_with("uca") {
                return self.fail(format!("unknown collation {name:?}"));
            }
            if charset.is_some() && (clause.stated.charset.is_none() || clause.stated.may_be_utf8mb4) {
                clause.stated.charset = charset;
                clause.stated.may_be_utf8mb4 = name.starts_with("utf8_") && self.utf8_varies();
            }
            clause.stated.collation =
                Some(name.strip_prefix("utf8_").map_or(name.clone(), |rest| format!("utf8mb3_{rest}")));
        } else if self.eat("UNKNOWN CHARSET") {
            clause.unknown = true;
        } else if self.eat("OR utf8mb4") {
            clause.stated.may_be_utf8mb4 = true;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn utf8_varies(&self) -> bool {
        self.statement.server.is_mariadb_since(100601)
    }

    /// Reads CURRENT_TIMESTAMP or a synonym, if one comes next.
    fn now(&mut self) -> Result<bool> {
        let found = self.eat_any(&NOW);
        if found && self.at("(") {
            self.skip()?;
        }
        Ok(found)
    }

    pub(super) fn default_value(&mut self) -> Result<Option<DefaultValue>> {
        if self.eat_any(&["NULL", "\\ N", "( NULL )"]) {
            return Ok(None);
        }
        Ok(Some(if self.now()? {
            DefaultValue::Now
        } else if self.at("(") {
            DefaultValue::Expression(self.expression()?)
        } else if let Some(digit) = self.choose(&[("TRUE", "1"), ("FALSE", "0")]) {
            DefaultValue::Number(digit.to_owned())
        } else if let Some(literal) = self.literal()? {
            literal
        } else {
            DefaultValue::Expression(self.bare_expression()?)
        }))
    }

    fn literal(&mut self) -> Result<Option<DefaultValue>> {
        let mut charset = self.dialect().charset;
        if self.next.kind == Kind::Word && matches!(self.second().kind, Kind::Text | Kind::Bytes) {
            let word = String::from_utf8_lossy(self.next.raw);
            match word.strip_prefix('_').and_then(Charset::from_name) {
                Some(introduced) => charset = introduced,
                None if self.at_any(&["N", "DATE", "TIME", "TIMESTAMP"]) => {}
                None => return Ok(None),
            }
            self.advance();
        }
        let sign = self.choose(&[("-", "-"), ("+", "")]).unwrap_or_default();
        Ok(Some(match self.next.kind {
            Kind::Number => DefaultValue::Number(format!("{sign}{}", String::from_utf8_lossy(self.advance().raw))),
            _ if !sign.is_empty() => DefaultValue::Expression(format!("{sign}{}", self.bare_expression()?)),
            Kind::Bytes => DefaultValue::Bytes(self.bytes()?),
            Kind::Text => {
                let bytes = self.text()?;
                // SHOW CREATE TABLE prints a binary column's default raw, whatever the client's charset.
                if charset == Charset::BINARY || (charset.is_utf8() && str::from_utf8(&bytes).is_err()) {
                    DefaultValue::Bytes(bytes)
                } else {
                    DefaultValue::Text(charset.decode(&bytes).into_owned())
                }
            }
            _ => return Ok(None),
        }))
    }

    /// A default that MariaDB allows without parentheses: a call, a column, a variable or a CASE.
    fn bare_expression(&mut self) -> Result<String> {
        let mut sql = self
            .choose(&[("NEXT VALUE FOR", "NEXT VALUE FOR"), ("PREVIOUS VALUE FOR", "PREVIOUS VALUE FOR")])
            .unwrap_or_default()
            .to_owned();
        let mut open_cases = 0_usize;
        loop {
            let token = self.next;
            open_cases += usize::from(token.is("CASE") || token.is("{"));
            open_cases = open_cases.saturating_sub(usize::from(token.is("END") || token.is("}")));
            if open_cases == 0 && self.at_end_or(&ITEM_ENDS) {
                return self.expected("a default value");
            }
            self.copy(&mut sql)?;
            if open_cases == 0 && !token.is("@") && !token.is(".") && !self.at_any(&["(", "."]) {
                return Ok(sql);
            }
        }
    }
}
