//! Whether MySQL before 8.0 carried out an ALTER TABLE by copying, which the log does not say.
//!
//! It matters if the statement also renames the table. Foreign keys then stay with the old name: the table loses its
//! own, and those of other tables lose their parent.

use super::name::same_name;
use super::{Column, DataType, Generated, Statement, Table};

/// STRICT_TRANS_TABLES and STRICT_ALL_TABLES.
const STRICT: u64 = 0b11 << 21;

/// Whether InnoDB could not have made `new` from `old` in place.
pub fn needs_copy(old: &Table, new: &Table, renames: &[(String, String)], statement: &Statement<'_>) -> bool {
    let changes_column = |column: &Column| {
        let renamed = renames.iter().find(|(_, name)| same_name(name, &column.name));
        match old.column(renamed.map_or(&column.name, |(old, _)| old)) {
            Some(old) if old.nullable && !column.nullable && statement.sql_mode & STRICT == 0 => true,
            Some(old) => !keeps_storage(old, column),
            None => column.generated.is_some(),
        }
    };
    // A virtual column comes or goes in place only if that is all, and here the table is renamed as well.
    let virtuals =
        |table: &Table| table.columns.iter().filter(|c| matches!(c.generated, Some(Generated::Virtual(_)))).count();
    let loses_primary_key = old.primary_key().is_some() && new.primary_key().is_none();
    let adds_foreign_key = new.foreign_keys.iter().any(|key| old.foreign_keys.iter().all(|old| old.name != key.name));
    loses_primary_key
        || virtuals(new) < virtuals(old)
        || (adds_foreign_key && statement.checks_foreign_keys)
        || new.columns.iter().any(changes_column)
}

fn keeps_storage(old: &Column, new: &Column) -> bool {
    let is_long = |length: u32| length > 255 / old.encoding.charset.map_or(1, |set| u32::from(set.max_char_len()));
    let keeps_type = match (old.data_type, new.data_type) {
        (DataType::Integer { bytes: from, .. }, DataType::Integer { bytes: to, .. }) => from == to,
        (DataType::VarChar { length: from }, DataType::VarChar { length: to })
        | (DataType::VarBinary { length: from }, DataType::VarBinary { length: to }) => {
            from <= to && is_long(from) == is_long(to)
        }
        (from, to) => from == to,
    };
    keeps_type
        && new.labels.starts_with(&old.labels)
        && (old.unsigned, old.auto_increment, &old.encoding) == (new.unsigned, new.auto_increment, &new.encoding)
}
