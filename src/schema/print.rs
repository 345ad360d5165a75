//! Writes definitions as SQL that both a server and [`Catalog::load`](super::Catalog::load) read.

use std::fmt;

use super::quote::{quote_identifier, quote_text};
use super::sql::MARK;
use super::{
    BlobSize, Column, DataType, DefaultValue, Encoding, ForeignKey, Generated, Key, KeyKind, KeyPart, Period,
    ReferenceAction, Table, TableName,
};

/// `text` if the condition holds.
fn when(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

/// A comment that says to this module's reader what SQL cannot, if the condition holds.
pub(super) fn mark(condition: bool, words: &str) -> String {
    if condition { format!(" {MARK}{words} */") } else { String::new() }
}

fn join<T>(items: &[T], sql: impl Fn(&T) -> String) -> String {
    items.iter().map(sql).collect::<Vec<_>>().join(",")
}

impl Table {
    /// A CREATE TABLE for this definition under `name`, with no semicolon. It makes no partitions.
    pub fn create_sql(&self, name: &TableName) -> String {
        let mut items: Vec<_> = self.columns.iter().map(Column::definition_sql).collect();
        items.extend(self.keys.iter().map(Key::sql));
        items.extend(self.foreign_keys.iter().map(|key| key.sql(&self.name.database)));
        let period = |name: &str, start: &str, end: &str| {
            format!("PERIOD FOR {name} ({},{})", quote_identifier(start), quote_identifier(end))
        };
        let bound = |kind| self.columns.iter().find(|column| column.generated.as_ref() == Some(kind));
        if let (Some(start), Some(end)) = (bound(&Generated::RowStart), bound(&Generated::RowEnd)) {
            items.push(period("SYSTEM_TIME", &start.name, &end.name));
        }
        items.extend(self.period.iter().map(|Period { name, start, end }| period(&quote_identifier(name), start, end)));
        let engine = self.engine.as_ref().map(|engine| format!(" ENGINE={}", word(engine)));
        [
            &format!("CREATE TABLE {} (\n  {}\n)", name.quoted(), items.join(",\n  ")),
            &engine.unwrap_or_default(),
            &self.encoding.sql(),
            when(self.is_sequence, " SEQUENCE=1"),
            when(self.system_versioned, " WITH SYSTEM VERSIONING"),
            &mark(self.partitioned, "PARTITION BY"),
        ]
        .concat()
    }
}

/// An engine's or collation's name, quoted only if it must be.
fn word(name: &str) -> String {
    let plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    if plain { name.to_owned() } else { quote_text(name) }
}

impl Encoding {
    pub(crate) fn sql(&self) -> String {
        let Some(charset) = self.charset else { return mark(true, "UNKNOWN CHARSET") };
        let collation = self.collation.as_ref().map(|name| format!(" COLLATE {}", word(name)));
        let doubt = mark(self.may_be_utf8mb4, "OR utf8mb4");
        format!(" CHARACTER SET {}{}{doubt}", charset.name(), collation.unwrap_or_default())
    }
}

impl Column {
    /// The type as `SHOW COLUMNS` spells it, with labels and signedness.
    pub fn type_sql(&self) -> String {
        let labels =
            if self.labels.is_empty() { String::new() } else { format!("({})", join(&self.labels, |l| quote_text(l))) };
        format!("{}{labels}{}{}", self.data_type, when(self.unsigned, " unsigned"), when(self.zerofill, " zerofill"))
    }

    /// The name, type and attributes, as in CREATE TABLE.
    pub fn definition_sql(&self) -> String {
        let now = match self.data_type {
            DataType::DateTime { fraction_digits: digits @ 1.. }
            | DataType::Timestamp { fraction_digits: digits @ 1.. } => {
                format!("CURRENT_TIMESTAMP({digits})")
            }
            _ => "CURRENT_TIMESTAMP".to_owned(),
        };
        let default = self.default.as_ref().map(|default| match default {
            DefaultValue::Text(text) => quote_text(text),
            DefaultValue::Number(digits) => digits.clone(),
            DefaultValue::Bytes(bytes) => format!("x'{}'", const_hex::encode(bytes)),
            DefaultValue::Now => now.clone(),
            DefaultValue::Expression(sql) => format!("({sql})"),
        });
        // MariaDB takes neither NULL nor NOT NULL on a generated column.
        let values = match &self.generated {
            Some(Generated::Virtual(sql)) => format!(" AS ({sql}) VIRTUAL{}", when(!self.nullable, " NOT NULL")),
            Some(Generated::Stored(sql)) => format!(" AS ({sql}) STORED{}", when(!self.nullable, " NOT NULL")),
            Some(Generated::RowStart) => " GENERATED ALWAYS AS ROW START".to_owned(),
            Some(Generated::RowEnd) => " GENERATED ALWAYS AS ROW END".to_owned(),
            None => format!("{} NULL", when(!self.nullable, " NOT")),
        };
        let size_is_unknown = matches!(self.data_type, DataType::Text { size: None } | DataType::Blob { size: None });
        [
            &format!("{} {}", quote_identifier(&self.name), self.type_sql()),
            &mark(size_is_unknown, "UNKNOWN SIZE"),
            &mark(!self.labels_in_doubt && self.labels.iter().any(|label| label.contains('?')), "EXACT LABELS"),
            &mark(self.labels_in_doubt, "UNKNOWN LABELS"),
            when(self.compressed, " /*M!100301 COMPRESSED */"),
            when(self.data_type.is_text(), &self.encoding.sql()),
            when(self.auto_increment, " AUTO_INCREMENT"),
            &values,
            &self.srid.map(|srid| format!(" /*!80003 SRID {srid} */")).unwrap_or_default(),
            &default.map(|default| format!(" DEFAULT {default}")).unwrap_or_default(),
            when(self.on_update_now, &format!(" ON UPDATE {now}")),
            when(self.invisible, " INVISIBLE"),
        ]
        .concat()
    }
}

/// The type's name and parameters. A TEXT or BLOB of unknown size shows as the largest.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sized = |size, names: [&'static str; 4]| names[Option::unwrap_or(size, BlobSize::Long) as usize - 1];
        let fraction = |digits: u8| if digits > 0 { format!("({digits})") } else { String::new() };
        let pair =
            |digits: Option<(u8, u8)>| digits.map_or_default(|(precision, scale)| format!("({precision},{scale})"));
        match *self {
            Self::Integer { bytes, width } => {
                let name = match bytes {
                    1 => "tinyint",
                    2 => "smallint",
                    3 => "mediumint",
                    4 => "int",
                    _ => "bigint",
                };
                write!(f, "{name}{}", width.map_or_default(|width| format!("({width})")))
            }
            Self::Float { digits } => write!(f, "float{}", pair(digits)),
            Self::Double { digits } => write!(f, "double{}", pair(digits)),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Bit { bits } => write!(f, "bit({bits})"),
            Self::Time { fraction_digits } => write!(f, "time{}", fraction(fraction_digits)),
            Self::DateTime { fraction_digits } => write!(f, "datetime{}", fraction(fraction_digits)),
            Self::Timestamp { fraction_digits } => write!(f, "timestamp{}", fraction(fraction_digits)),
            Self::Char { length } => write!(f, "char({length})"),
            Self::VarChar { length } => write!(f, "varchar({length})"),
            Self::Binary { length } => write!(f, "binary({length})"),
            Self::VarBinary { length } => write!(f, "varbinary({length})"),
            Self::Vector { dimensions } => write!(f, "vector({dimensions})"),
            Self::Text { size } => f.write_str(sized(size, ["tinytext", "text", "mediumtext", "longtext"])),
            Self::Blob { size } => f.write_str(sized(size, ["tinyblob", "blob", "mediumblob", "longblob"])),
            Self::Geometry { shape } => f.write_str(shape),
            Self::Year => f.write_str("year"),
            Self::Date => f.write_str("date"),
            Self::Enum => f.write_str("enum"),
            Self::Set => f.write_str("set"),
            Self::Json => f.write_str("json"),
            Self::Uuid => f.write_str("uuid"),
            Self::Inet4 => f.write_str("inet4"),
            Self::Inet6 => f.write_str("inet6"),
        }
    }
}

impl Key {
    pub(crate) fn sql(&self) -> String {
        let kind = match self.kind {
            KeyKind::Primary => "PRIMARY ",
            KeyKind::Unique => "UNIQUE ",
            KeyKind::Index => "",
            KeyKind::Fulltext => "FULLTEXT ",
            KeyKind::Spatial => "SPATIAL ",
            KeyKind::Vector => "VECTOR ",
        };
        let name = if self.kind == KeyKind::Primary { String::new() } else { quote_identifier(&self.name) + " " };
        let parts = join(&self.parts, |part| match part {
            KeyPart::Column { name, prefix, descending } => {
                let prefix = prefix.map(|length| format!("({length})")).unwrap_or_default();
                format!("{}{prefix}{}", quote_identifier(name), when(*descending, " DESC"))
            }
            KeyPart::Expression(sql) => format!("({sql})"),
            KeyPart::Period(name) => format!("{} WITHOUT OVERLAPS", quote_identifier(name)),
        });
        format!("{kind}KEY {name}({parts}){}{}", when(self.hash, " USING HASH"), mark(self.implicit, "FOR FOREIGN KEY"))
    }
}

impl ForeignKey {
    /// A parent in the child's own `database` goes unqualified, so that both can be created in another.
    fn sql(&self, database: &str) -> String {
        let names = |names: &[String]| {
            if names.is_empty() { String::new() } else { format!(" ({})", join(names, |name| quote_identifier(name))) }
        };
        let action = |event, action| match action {
            ReferenceAction::Restrict => String::new(),
            ReferenceAction::Cascade => format!(" ON {event} CASCADE"),
            ReferenceAction::SetNull => format!(" ON {event} SET NULL"),
            ReferenceAction::SetDefault => format!(" ON {event} SET DEFAULT"),
        };
        let parent =
            if self.parent.database == database { quote_identifier(&self.parent.table) } else { self.parent.quoted() };
        format!(
            "CONSTRAINT {} FOREIGN KEY{} REFERENCES {parent}{}{}{}",
            quote_identifier(&self.name),
            names(&self.columns),
            names(&self.parent_columns),
            action("DELETE", self.on_delete),
            action("UPDATE", self.on_update),
        )
    }
}
