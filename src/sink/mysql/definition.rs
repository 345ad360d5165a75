//! Turns a source table's definition into its copy's, and two of those into an ALTER TABLE.

use foldhash::HashSet;

use crate::binlog::ServerVersion;
use crate::change::Filter;
use crate::schema::lexer::{Dialect, tokens};
use crate::schema::{
    BlobSize, Column, DataType, DefaultValue, Encoding, Generated, Key, KeyKind, KeyPart, LogicalType, Table,
    column_mentions, quote_identifier, quote_text, same_name,
};
use crate::value::Charset;

/// What the two servers have.
pub(super) struct Dialects {
    pub source: ServerVersion,
    pub target: ServerVersion,
    /// The target's.
    pub collations: HashSet<String>,
}

impl Dialects {
    /// The captured columns and their keys, in InnoDB, with no foreign keys, partitions or history.
    pub fn copy_of(&self, source: &Table, filter: &Filter) -> Table {
        let is_captured = |column: &&Column| filter.has_column(&source.name.database, &source.name.table, &column.name);
        let (captured, excluded): (Vec<_>, Vec<_>) = source.columns.iter().partition(is_captured);
        let needs_excluded =
            |sql: &str| excluded.iter().any(|column| column_mentions(sql, &column.name).next().is_some());
        let mut copy = Table {
            name: source.name.clone(),
            columns: captured.into_iter().map(|column| self.column(column.clone(), &needs_excluded)).collect(),
            encoding: self.encoding(&source.encoding),
            engine: Some("innodb".into()),
            ..Table::default()
        };
        let can_index = |part: &KeyPart| match part {
            KeyPart::Column { name, .. } => copy.column(name).is_some(),
            KeyPart::Expression(sql) => self.target.is_mysql_since(80013) && !needs_excluded(sql),
            KeyPart::Period(_) => false,
        };
        let same_flavour = self.source.is_mariadb() == self.target.is_mariadb();
        // Only MariaDB has unique keys on whole long strings.
        let is_portable = |key: &Key| key.kind != KeyKind::Vector && !(key.hash && key.kind == KeyKind::Unique);
        let keys =
            source.keys.iter().filter(|key| key.parts.iter().all(can_index) && (same_flavour || is_portable(key)));
        copy.keys = keys.map(|key| Key { implicit: false, ..key.clone() }).collect();
        // InnoDB numbers only a column that begins a key.
        for column in &mut copy.columns {
            column.auto_increment &= copy.keys.iter().any(|key| key.parts[0].column() == Some(&column.name));
        }
        copy
    }

    fn column(&self, mut column: Column, needs_excluded: &dyn Fn(&str) -> bool) -> Column {
        use LogicalType::{Inet4, Inet6, Json, Uuid, Vector};
        let mariadb = self.target.is_mariadb();
        // Text of an unknown charset comes as its bytes. UTF-8 refuses those of others, where latin1 would misread any.
        if column.data_type.is_text() && column.encoding.charset.is_none() {
            column.encoding = Encoding { collation: Some("utf8mb4_bin".into()), ..Charset::UTF8MB4.into() };
        }
        // What the target cannot compute it stores, since the log has the values.
        column.generated.take_if(|generated| match generated {
            Generated::Virtual(sql) | Generated::Stored(sql) => needs_excluded(sql),
            Generated::RowStart | Generated::RowEnd => true,
        });
        column.nullable |= mariadb && column.generated.is_some();
        let has_expressions = mariadb || self.target.is_mysql_since(80013);
        let takes_no_literal = !mariadb && matches!(column.data_type, DataType::Text { .. } | DataType::Blob { .. });
        column.default = match column.default.take() {
            Some(DefaultValue::Expression(sql)) if !has_expressions || needs_excluded(&sql) || uses_sequence(&sql) => {
                None
            }
            Some(DefaultValue::Text(text)) if takes_no_literal => {
                has_expressions.then(|| DefaultValue::Expression(quote_text(&text)))
            }
            default => default,
        };
        column.invisible &= mariadb || self.target.is_mysql_since(80023);
        let has_vectors = self.target.is_mysql_since(90000) || self.target.is_mariadb_since(110700);
        let (data_type, charset) = match column.logical_type() {
            Json if mariadb => (DataType::Text { size: Some(BlobSize::Long) }, Some(Charset::UTF8MB4)),
            Uuid if !mariadb => (DataType::Char { length: 36 }, Some(Charset::LATIN1)),
            Inet4 | Inet6 if !mariadb => (DataType::VarChar { length: 45 }, Some(Charset::LATIN1)),
            Vector { dimensions: Some(floats) } if !has_vectors => (DataType::VarBinary { length: 4 * floats }, None),
            _ => (column.data_type, None),
        };
        let encoding = self.encoding(&charset.map_or(column.encoding, Encoding::from));
        Column { data_type, encoding, ..column }
    }

    /// Spells out the collation, since servers differ in their defaults. For one that the target lacks it takes a
    /// binary one, under which no two keys become one.
    fn encoding(&self, source: &Encoding) -> Encoding {
        let Some(charset) = source.charset else { return Encoding::default() };
        // The wider of the two holds the values either way.
        if source.may_be_utf8mb4 {
            let collation = source.collation.as_ref().map(|name| name.replace("utf8mb3_", "utf8mb4_"));
            return self.encoding(&Encoding { collation, ..Charset::UTF8MB4.into() });
        }
        let default = (charset == Charset::UTF8MB4).then(|| match self.source {
            source if source.is_mysql_since(80000) => "utf8mb4_0900_ai_ci",
            source if source.is_mariadb_since(110500) => "utf8mb4_uca1400_ai_ci",
            _ => "utf8mb4_general_ci",
        });
        let Some(wanted) = source.collation.as_deref().or(default) else { return source.clone() };
        let name = charset.name();
        let choices = [
            wanted.to_owned(),
            wanted.replace("utf8mb3_", "utf8_"),
            wanted.replace("utf8_", "utf8mb3_"),
            wanted.replace("_0900_", "_uca1400_nopad_"),
            wanted.replace("_uca1400_nopad_", "_0900_").replace("_uca1400_", "_0900_"),
            format!("{name}_nopad_bin"),
            format!("{name}_0900_bin"),
            format!("{name}_bin"),
            format!("{}_bin", name.trim_end_matches("mb3")),
        ];
        Encoding { collation: choices.into_iter().find(|name| self.collations.contains(name)), ..charset.into() }
    }
}

/// Sequences are not copied.
fn uses_sequence(sql: &str) -> bool {
    let words = Vec::from_iter(tokens(sql.as_bytes(), Dialect::plain()));
    words.iter().any(|word| word.is_any(&["NEXTVAL", "LASTVAL"]))
        || words.array_windows().any(|[first, second]| first.is("VALUE") && second.is("FOR"))
}

/// The clauses that turn `before` into `after`, on a table that is now `actual`. `origins` has, for each column of
/// `after`, its index in `before`. The target's own columns and keys are left alone.
pub(super) fn alterations(before: &Table, after: &Table, origins: &[Option<usize>], actual: &Table) -> Vec<String> {
    let mut clauses = Vec::new();
    let new_name = |old: &str| {
        let index = before.column_index(old)?;
        origins.iter().position(|origin| *origin == Some(index)).map(|index| &after.columns[index].name)
    };
    let stays = |old: &Key, new: &Key| {
        let mut followed = old.clone();
        for part in &mut followed.parts {
            if let KeyPart::Column { name, .. } = part {
                *name = new_name(name).cloned().unwrap_or_default();
            }
        }
        followed == *new
    };
    let is_there = |key: &Key| actual.keys.iter().any(|there| same_name(&there.name, &key.name));
    for key in before.keys.iter().filter(|old| is_there(old) && !after.keys.iter().any(|new| stays(old, new))) {
        clauses.push(format!("DROP KEY {}", quote_identifier(&key.name)));
    }
    for column in before.columns.iter().filter(|column| new_name(&column.name).is_none()) {
        clauses.extend(actual.column(&column.name).map(|_| format!("DROP COLUMN {}", quote_identifier(&column.name))));
    }
    let is_reordered = !origins.iter().flatten().is_sorted();
    for (index, (column, origin)) in after.columns.iter().zip(origins).enumerate() {
        let place = match index.checked_sub(1) {
            Some(previous) => format!(" AFTER {}", quote_identifier(&after.columns[previous].name)),
            None => " FIRST".into(),
        };
        let sql = column.definition_sql();
        match origin.map(|origin| &before.columns[origin]) {
            // Without a place, more servers can add it without copying the table.
            None if !is_reordered && origins[index..].iter().all(Option::is_none) => {
                clauses.push(format!("ADD COLUMN {sql}"))
            }
            None => clauses.push(format!("ADD COLUMN {sql}{place}")),
            Some(old) if old == column && !is_reordered => {}
            Some(old) => {
                let place = if is_reordered { &*place } else { "" };
                clauses.push(format!("CHANGE COLUMN {} {sql}{place}", quote_identifier(&old.name)));
            }
        }
    }
    for key in after.keys.iter().filter(|new| !before.keys.iter().any(|old| stays(old, new))) {
        clauses.push(format!("ADD {}", key.sql()));
    }
    if before.encoding != after.encoding && after.encoding.charset.is_some() {
        clauses.push(format!("DEFAULT{}", after.encoding.sql()));
    }
    clauses
}
