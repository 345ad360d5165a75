//! A snapshot's progress, as a checkpoint stores it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::schema::TableName;

/// Each chunk makes a checkpoint, so a copy must not cost as much as there are tables.
pub(crate) type UnfinishedTables = rpds::RedBlackTreeMapSync<Arc<TableName>, TableProgress>;

/// How far a table's snapshot has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TableProgress {
    /// The output has none of its rows.
    Waiting,
    /// The output may have rows that cannot be built on, so it must be truncated first.
    Restarting,
    /// The same, and the table has gone with no DDL in the output to say so.
    Vanished,
    /// The output has the rows up to here.
    After(KeyBound),
}

/// A place in a table's key order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeyBound {
    /// Each part's bytes. With no parts, it lies past the table's end.
    pub key: Vec<Vec<u8>>,
    /// Each part's collation, if it is text.
    pub collations: Vec<Option<String>>,
    /// The keys up to here whose rows the output still lacks, because the log gave only part of them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub missing: BTreeSet<Vec<Vec<u8>>>,
}

/// Stores each table as `[database, table, progress]`.
pub(super) fn serialize<S: Serializer>(tables: &UnfinishedTables, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(tables.iter().map(|(name, progress)| (&name.database, &name.table, progress)))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<UnfinishedTables, D::Error> {
    let tables = Vec::<(String, String, TableProgress)>::deserialize(deserializer)?.into_iter();
    Ok(tables.map(|(database, table, progress)| (TableName { database, table }.into(), progress)).collect())
}
