//! Whether a data change that is logged as a statement may have changed a captured table.
//!
//! Its text names the tables that it writes. But one of those may be a view or have a trigger, the statement or a view
//! that it reads may call a stored function, and none of that is logged. So it is harmless only where that is shown.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::bytes::Regex;

use crate::change::{Cause, Filter, History, Position, Redefinition, Statement};
use crate::schema::{Catalog, TableName, TableOperation};

/// The engines that keep a table's rows themselves. MERGE, for one, writes to other tables.
pub(crate) const PLAIN_ENGINES: [&str; 4] = ["innodb", "myisam", "aria", "memory"];
/// Words that may stand before a bracket, and that no stored function can be called by.
const KEYWORDS: &str = "AND BINARY ELSE IN NOT OR PARTITION ROW THEN VALUE VALUES WHEN WHERE";
/// Common built-in functions. With a space before its bracket, such a name may be a stored function's.
const BUILT_IN: &str = "CAST COALESCE CONCAT CONCAT_WS CONVERT CURDATE CURRENT_TIMESTAMP DATE DATE_ADD DATE_SUB \
    FROM_UNIXTIME GREATEST HEX IF IFNULL LAST_INSERT_ID LEAST LENGTH LOWER MD5 NAME_CONST NOW NULLIF RAND REPEAT REPLACE \
    ROUND SUBSTRING UNHEX UNIX_TIMESTAMP UPPER UTC_TIMESTAMP UUID";
/// The tables remembered. One that is forgotten is asked about again.
const MOST_TABLES: usize = 100_000;

/// A data change that is logged as a statement.
pub(crate) struct LoggedWrite<'a> {
    pub sql: &'a [u8],
    /// The tables that its text writes, if it tells. Temporary ones are not among them.
    pub tables: Option<Vec<TableName>>,
    /// Every database that it opened, by any route, each ended by a zero byte. Only MySQL logs them.
    pub databases: Option<&'a [u8]>,
    pub position: &'a Position,
}

/// Whether each table is known to be a base table in a plain engine, with no trigger that the catalog lacks.
#[derive(Default)]
pub(crate) struct PlainTables(HashMap<TableName, bool>);

impl PlainTables {
    /// A table that the log creates has no trigger but those that the log creates too.
    pub fn follow(&mut self, statement: &Statement) {
        let has_plain_engine = |table: &Redefinition| {
            let engine = table.after.as_ref().map(|after| after.engine.as_deref());
            engine.is_some_and(|engine| engine.is_none_or(|engine| PLAIN_ENGINES.contains(&engine)))
        };
        // With IF NOT EXISTS, the name may be a view's.
        let is_conditional = || statement.sql.as_ref().is_some_and(|sql| sql.to_ascii_uppercase().contains("EXISTS"));
        match statement.operation {
            TableOperation::Truncate => {}
            TableOperation::Other if statement.understood => {}
            TableOperation::Create if is_conditional() => {}
            TableOperation::Create if self.0.len() < MOST_TABLES => {
                let created = statement.tables.iter().filter(|table| !table.captured);
                self.0.extend(created.map(|table| (table.name.clone(), has_plain_engine(table))));
            }
            TableOperation::Alter { new_name: None, .. } if statement.tables.iter().all(has_plain_engine) => {}
            TableOperation::Drop | TableOperation::Rename(_) | TableOperation::Alter { .. } => {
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
        // An empty name stands for the databases that a foreign key may lead to.
        let is_apart = |name: &[u8]| !name.is_empty() && !filter.has_database(&String::from_utf8_lossy(name));
        let opened = write.databases.and_then(|names| names.strip_suffix(b"\0"));
        if opened.is_some_and(|names| names.split(|&byte| byte == 0).all(is_apart)) {
            return Ok(());
        }
        let is_vouched_for = |database: &str, table: &str| filter.ignore_statements_on.matches(&[database, table]);
        let runs_more = may_run_a_function(write.sql);
        if tables.is_empty() && runs_more && !is_vouched_for("", TEMPORARY) {
            return Err(Cause::IndirectStatement(format!("a temporary table, which goes by `{TEMPORARY}`,")));
        }
        // The system's tables take no triggers.
        tables.retain(|name| !Filter::is_system(&name.database) && !is_vouched_for(&name.database, &name.table));
        // The keys among uncaptured tables are not all known, so a cascade that enters the capture may start anywhere.
        let cascades_enter = || {
            catalog.tables().any(|table| {
                let mut cascading = table
                    .foreign_keys
                    .iter()
                    .filter(|key| key.on_delete.changes_rows() || key.on_update.changes_rows());
                cascading.any(|key| is_captured(&table.name) && !is_captured(&key.parent))
            })
        };
        for name in tables {
            let is_plain = match (self.0.get(&name), &mut history) {
                (Some(&known), _) => known,
                (None, Some(history)) => history.has_no_triggers(&name, write.position).map_err(Cause::History)?,
                (None, None) => false,
            };
            self.0.insert(name.clone(), is_plain);
            if runs_more || !is_plain || catalog.triggers.may_be_on(&name.database, &name.table) || cascades_enter() {
                return Err(Cause::IndirectStatement(name.to_string()));
            }
        }
        Ok(())
    }
}

/// What [`Filter::ignore_statements_on`] calls any temporary table.
const TEMPORARY: &str = "TEMPORARY";

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?is-u){text}")).expect("the pattern is fixed")
}

/// Whether `sql`, which has no effect on lasting tables that its text names, is a data change all the same.
pub(crate) fn fills_a_temporary_table(sql: &[u8]) -> bool {
    static WRITE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:\s|/\*.*?\*/)*(?:INSERT|REPLACE|UPDATE|DELETE|WITH|LOAD|CREATE\b.*\bTEMPORARY\b.*\bSELECT)\b")
    });
    WRITE.is_match(sql)
}

/// Whether `sql` may call a stored function, itself or through a view that it reads. What stands in its strings counts
/// too, since how strings end depends on the session.
fn may_run_a_function(sql: &[u8]) -> bool {
    static READS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"\b(?:SELECT|JOIN|STRAIGHT_JOIN|USING)\b|\b(?:UPDATE|DELETE)\b[^=(]*,|\bINTO\s+\S.*\bTABLE\b")
    });
    // The name after INTO is the table's, and its bracket lists columns.
    static CALL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(\bINTO\s+(?:TABLE\s+)?)?([\w$.`"\x80-\xFF]+)((?:\s|/\*.*?\*/)*)\("#));
    let lists =
        |words: &str, name: &[u8]| words.split_whitespace().any(|word| word.as_bytes().eq_ignore_ascii_case(name));
    READS.is_match(sql)
        || CALL.captures_iter(sql).any(|call| {
            call.get(1).is_none() && !lists(KEYWORDS, &call[2]) && !(call[3].is_empty() && lists(BUILT_IN, &call[2]))
        })
}
