//! Whether a data change that is logged as a statement may have changed a captured table.
//!
//! Its text names the tables that it writes. But one of those may be a view or have a trigger, and the statement may
//! call a stored function, and none of that is logged. So it is harmless only where something shows it to be.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::bytes::Regex;

use super::{Cause, Filter, History, Position, Statement};
use crate::schema::{Catalog, Outline, TableName};

/// Words that may stand before a bracket and are no stored function.
const BUILT_IN: &str = "ALL AND ANY AS BINARY BIT_XOR CAST CHAR COALESCE CONCAT CONCAT_WS CONV CONVERT COUNT CRC32 CURDATE \
    CURRENT_TIMESTAMP DATE DATE_ADD DATE_SUB DECIMAL ELSE EXISTS FROM FROM_UNIXTIME GREATEST HEX IF IFNULL IN INDEX INT \
    ISNULL JOIN KEY LAST_INSERT_ID LEAST LENGTH LOWER MAX MD5 MIN NAME_CONST NOT NOW NULLIF ON OR PARTITION RAND REPEAT \
    REPLACE ROUND ROW SELECT SUBSTRING SUM THEN UNHEX UNIX_TIMESTAMP UPPER USING UTC_TIMESTAMP UUID VALUE VALUES VARCHAR \
    WHEN WHERE";
/// The tables remembered. One that is forgotten is asked about again.
const MOST_TABLES: usize = 100_000;

/// A data change that is logged as a statement.
pub(super) struct LoggedWrite<'a> {
    pub sql: &'a [u8],
    /// The tables that its text writes, if it tells.
    pub tables: Option<Vec<TableName>>,
    /// Every database that it opened, by any route, each ended by a zero byte. Only MySQL logs them.
    pub databases: Option<&'a [u8]>,
    pub position: &'a Position,
}

/// Whether each table is known to be a base table, with no trigger that the catalog lacks.
#[derive(Default)]
pub(super) struct Reach(HashMap<TableName, bool>);

impl Reach {
    /// A table that the log creates has no trigger but those that the log creates too.
    pub fn follow(&mut self, statement: &Statement) {
        match statement.outline {
            Outline::Truncate | Outline::Alter { new_name: None, .. } => {}
            Outline::Create if self.0.len() < MOST_TABLES => {
                let created = statement.tables.iter().filter(|table| !table.captured && table.before.is_none());
                self.0.extend(created.filter(|table| table.after.is_some()).map(|table| (table.name.clone(), true)));
            }
            Outline::Other if statement.understood => {}
            Outline::Drop | Outline::Rename(_) | Outline::Alter { .. } => {
                statement.tables.iter().for_each(|table| _ = self.0.remove(&table.name));
            }
            _ => self.0.clear(),
        }
    }

    /// Fails unless `write` is shown to have changed nothing that `filter` captures.
    pub fn check(
        &mut self,
        write: LoggedWrite<'_>,
        filter: &Filter,
        catalog: &Catalog,
        mut history: Option<&mut Box<dyn History>>,
    ) -> Result<(), Cause> {
        let Some(mut tables) = write.tables else {
            return Err(Cause::Statement("tables that its text does not name".into()));
        };
        let is_captured = |name: &TableName| filter.has_table(&name.database, &name.table);
        let captured: Vec<_> = tables.iter().filter(|name| is_captured(name)).map(TableName::to_string).collect();
        if !captured.is_empty() {
            return Err(Cause::Statement(captured.join(", ")));
        }
        // An empty name stands for databases that a foreign key may lead to.
        let is_apart =
            |name: &[u8]| name.len() > 1 && !filter.has_database(&String::from_utf8_lossy(&name[..name.len() - 1]));
        if write
            .databases
            .is_some_and(|names| !names.is_empty() && names.split_inclusive(|&byte| byte == 0).all(is_apart))
        {
            return Ok(());
        }
        let calls = calls_a_function(write.sql, &tables);
        let creates = write.sql.trim_ascii_start().get(..7).is_some_and(|word| word.eq_ignore_ascii_case(b"CREATE "));
        // The system's tables take no triggers.
        tables.retain(|name| {
            !Filter::is_system(&name.database) && !filter.ignore_statements_on.matches(&[&name.database, &name.table])
        });
        for name in tables {
            let cascades = catalog.references_below(vec![name.clone()]).iter().any(|reference| {
                is_captured(&reference.child.name)
                    && (reference.key.on_delete.changes_rows() || reference.key.on_update.changes_rows())
            });
            let is_plain = match (self.0.get(&name), &mut history) {
                _ if creates => true,
                (Some(&known), _) => known,
                (None, Some(history)) => history.has_no_triggers(&name, write.position).map_err(Cause::History)?,
                (None, None) => false,
            };
            self.0.insert(name.clone(), is_plain);
            if calls || cascades || !is_plain || catalog.triggers.may_be_on(&name.database, &name.table) {
                return Err(Cause::IndirectStatement(name.to_string()));
            }
        }
        Ok(())
    }
}

/// Whether a name that may be a stored function's stands before a bracket. One inside a string counts too, since how
/// strings end depends on the session.
fn calls_a_function(sql: &[u8], tables: &[TableName]) -> bool {
    static CALL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?s-u)([\w$.`"\x80-\xFF]+)(?:\s|/\*.*?\*/)*\("#).expect("the pattern is fixed"));
    CALL.captures_iter(sql).any(|call| {
        let name = String::from_utf8_lossy(&call[1]);
        let unquoted = name.replace(['`', '"'], "");
        let is_table = |table: &TableName| {
            unquoted.eq_ignore_ascii_case(&table.table) || unquoted.eq_ignore_ascii_case(&table.to_string())
        };
        !tables.iter().any(is_table) && !BUILT_IN.split_whitespace().any(|word| word.eq_ignore_ascii_case(&name))
    })
}
