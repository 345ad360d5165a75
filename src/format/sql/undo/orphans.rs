//! The rows that an undo may leave without a parent.
//!
//! MySQL 9.6 logs a cascade in an order that foreign keys forbid, so the script reverses it with the server's checks
//! off, and makes up for them before it commits.

use std::collections::{BTreeMap, BTreeSet};

use crate::format::sql::statement::orphans_of;
use crate::schema::{ForeignKey, TableName, quote_identifier};

/// With more values than this for one key, its whole table is checked.
const MOST_VALUES: usize = 1000;

/// For the query that finds each key's orphans: its columns, and the values to look at.
#[derive(Debug, Default)]
pub struct Orphans(BTreeMap<String, (String, BTreeSet<Vec<u8>>)>);

impl Orphans {
    /// Notes that rows of `child` in which `key` has `values`, a list of literals, must have a parent.
    pub fn suspect(&mut self, child: &TableName, key: &ForeignKey, parent: &TableName, values: Vec<u8>) {
        let columns = Vec::from_iter(key.columns.iter().map(|name| format!("c.{}", quote_identifier(name))));
        let query = format!("SELECT 1 {}", orphans_of(key, &child.quoted(), &parent.quoted()));
        let (_, known) = self.0.entry(query).or_insert_with(|| (columns.join(", "), BTreeSet::new()));
        if known.len() <= MOST_VALUES {
            known.insert(values);
        }
    }

    /// Expressions that give NULL, or a message if there are any.
    pub fn checks(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(query, (columns, values))| {
            let listed = Vec::from_iter(values.iter().map(|values| String::from_utf8_lossy(values))).join("), (");
            let among = if values.len() > MOST_VALUES { String::new() } else { format!(" AND ({columns}) IN (({listed}))") };
            format!("IF(EXISTS ({query}{among}), 'CONFLICT: a row would be left without its parent; nothing was undone', NULL)")
        })
    }
}
