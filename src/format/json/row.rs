//! A row as a JSON object.

use crate::binlog::ColumnType;
use crate::change::{Row, Table};
use crate::value::word::push_prefix;
use crate::value::{Value, push_string};

const SHORT_KEY: usize = 32;

/// Each column's `,"name":`, ready to copy.
#[derive(Debug)]
pub struct Keys(pub Box<[Key]>);

#[derive(Debug)]
pub struct Key {
    short: [u8; SHORT_KEY],
    text: Box<[u8]>,
    pub column: usize,
    pub is_bigint: bool,
}

impl Keys {
    pub fn new(table: &Table) -> Self {
        let keys = table.columns.iter().enumerate().map(|(index, column)| {
            let mut text = vec![b','];
            push_string(&mut text, &column.name);
            text.push(b':');
            let short = std::array::from_fn(|at| text.get(at).copied().unwrap_or(0));
            Key { short, text: text.into(), column: index, is_bigint: column.kind == ColumnType::Integer { bytes: 8 } }
        });
        Self(keys.collect())
    }
}

impl Key {
    #[inline(always)]
    pub fn write_to(&self, out: &mut Vec<u8>) {
        if self.text.len() <= SHORT_KEY {
            push_prefix(out, &self.short, self.text.len());
        } else {
            out.extend_from_slice(&self.text);
        }
    }
}

/// Appends the columns that `row` has. An error comes with the index of the column to blame.
#[inline(always)]
pub fn write_row<E>(
    keys: &Keys,
    row: Row<'_>,
    out: &mut Vec<u8>,
    mut write_value: impl FnMut(&Key, &Value<'_>, &mut Vec<u8>) -> Result<(), E>,
) -> Result<(), (usize, E)> {
    let start = out.len();
    for (key, value) in keys.0.iter().zip(row.values) {
        if !matches!(value, Value::Absent) {
            key.write_to(out);
            write_value(key, value, out).map_err(|problem| (key.column, problem))?;
        }
    }
    match out.get_mut(start) {
        Some(first_comma) => *first_comma = b'{',
        None => out.push(b'{'),
    }
    out.push(b'}');
    Ok(())
}
