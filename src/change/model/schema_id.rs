//! The lasting identity of a table's schema.

use std::fmt;

use crate::schema::LogicalType;

/// A hash of what a [`Table`](crate::change::Table)'s rows look like: its database and name, each shown column's name, logical
/// type and nullability, and its key.
///
/// Nothing else goes in, so it is the same after DDL that changes none of those, in another log file, process or release,
/// and for a snapshot's rows. A sink may store it. It does change when more becomes known, such as the columns' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SchemaId(pub u128);

impl SchemaId {
    /// Each column is its name, its type and whether it may hold NULL.
    pub(super) fn new<'a>(
        database: &str,
        table: &str,
        columns: impl Iterator<Item = (&'a str, &'a LogicalType, bool)>,
        key: &[usize],
    ) -> Self {
        // The standard hashers may change between releases, so this is FNV-1a.
        const BASIS: u128 = 0x6C62_272E_07BB_0142_62B8_2175_6295_C58D;
        const PRIME: u128 = 1 << 88 | 0x13B;
        let key = Vec::from_iter(key.iter().map(usize::to_string)).join(",");
        let columns = columns.flat_map(|(name, kind, nullable)| [name.into(), kind.to_string(), nullable.to_string()]);
        let parts = [database.into(), table.into(), key].into_iter().chain(columns);
        // UTF-8 has no byte 0xFF, so that can end each part.
        let bytes = parts.flat_map(|part| part.into_bytes().into_iter().chain([0xFF]));
        Self(bytes.fold(BASIS, |hash, byte| (hash ^ u128::from(byte)).wrapping_mul(PRIME)))
    }
}

/// 32 hexadecimal digits.
impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Arc;

    use crate::Changes;
    use crate::binlog::{self, ServerVersion, TableMap};
    use crate::change::{Filter, Patterns, Table};
    use crate::schema::{Catalog, logged_type};
    use crate::source::Files;

    /// The table of each row change in a recorded log.
    fn logged(log: &str) -> Vec<Arc<Table>> {
        let mut changes = Changes::new(Files::open([format!("testdata/{log}.binlog")]).unwrap());
        std::iter::from_fn(|| Some(changes.next().unwrap()?.entry().table().cloned())).flatten().collect()
    }

    /// The table that `sql` creates, made from its definition alone, as a snapshot's is.
    fn defined(sql: &str) -> Table {
        let catalog = Catalog::load(format!("CREATE TABLE {sql} CHARSET utf8mb4").as_bytes()).unwrap();
        let definition = catalog.tables().next().unwrap();
        let log = |it| binlog::Column { kind: logged_type(it), nullable: it.nullable, hint: Default::default() };
        let mut map = TableMap { columns: definition.columns.iter().map(log).collect(), ..TableMap::default() };
        (map.database, map.table) = (definition.name.database.clone(), definition.name.table.clone());
        let server = ServerVersion::parse("8.4.0");
        let layout = definition.layout(&map.columns, server).unwrap();
        let filter = Filter { exclude_columns: Patterns::new(["secret"]).unwrap(), ..Filter::default() };
        Table::new(map, Some((definition.clone(), layout)), server, &filter).unwrap()
    }

    #[test]
    fn it_outlasts_unrelated_ddl_and_is_the_same_in_every_log() {
        let logs = ["types-5.7", "types-8.4", "types-9.6", "full-metadata-8.4"].map(logged).concat();
        for name in ["numbers", "times", "strings"] {
            let tables = || logs.iter().filter(|table| table.name == name);
            assert!(HashSet::<_>::from_iter(tables().map(|table| table.id)).len() >= 4);
            assert_eq!(HashSet::<_>::from_iter(tables().map(|table| table.schema_id())).len(), 1, "{name}");
        }
    }

    #[test]
    fn it_follows_an_alter_and_never_changes_between_releases() {
        let orders = logged("shop").into_iter().filter(|table| table.name == "orders");
        let mut ids = Vec::from_iter(orders.map(|table| table.schema_id().to_string()));
        ids.dedup();
        assert_eq!(ids, ["4e3705ef878e7be6075b04e68afacee1", "e3dc2c2e899c1fe7d4b3433c843f6e40"]);
    }

    #[test]
    fn it_covers_names_logical_types_and_the_key_and_nothing_else() {
        let base = "d.t (a INT NOT NULL, b VARCHAR(5), c ENUM('x', 'y') NOT NULL, PRIMARY KEY (a, c))";
        let is_kept_by = |(old, new)| defined(&base.replace(old, new)).schema_id() == defined(base).schema_id();
        let storage = [("VARCHAR(5)", "TEXT CHARSET latin1"), ("INT", "INT(3) DEFAULT 7"), ("PRIMARY", "UNIQUE")];
        let unseen = [("(a, c)", "(a, c), KEY (b)"), ("b VARCHAR", "secret INT, b VARCHAR")];
        storage.into_iter().chain(unseen).for_each(|edit| assert!(is_kept_by(edit), "{edit:?}"));
        let names = [("d.", "e."), (".t", ".u"), ("d.t", "`d.`.t"), ("b V", "B V"), ("b V", "n INT, b V")];
        let types = [("INT", "BIGINT"), ("INT", "INT UNSIGNED"), ("VARCHAR", "VARBINARY"), ("'x', 'y'", "'x'',''y'")];
        let rest = [("(5)", "(5) NOT NULL"), ("(a, c)", "(c, a)"), ("(a, c)", "(a)"), ("PRIMARY", "")];
        names.into_iter().chain(types).chain(rest).for_each(|edit| assert!(!is_kept_by(edit), "{edit:?}"));
    }

    #[test]
    fn a_definition_gives_the_logical_types_that_the_log_does() {
        for table in ["types-8.4", "types-mariadb", "mariadb-types", "mariadb-11.8", "vectors"].map(logged).concat() {
            for column in &table.columns {
                assert_eq!(column.logical_type, table.definition_of(column).unwrap().logical_type(), "{}", column.name);
            }
        }
    }
}
