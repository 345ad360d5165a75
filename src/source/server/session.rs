//! Undoes what a new session inherits from the server's global settings and from `init_connect`.

use super::{Connection, Error};
use crate::binlog::ServerVersion;

/// What every server takes. The first mode is not empty, since MariaDB's `EMPTY_STRING_IS_NULL` would make that NULL.
const START: &str = "SET NAMES utf8mb4, sql_mode = 'NO_ENGINE_SUBSTITUTION'; \
     SET sql_mode = '', sql_quote_show_create = 1, time_zone = '+00:00', lc_messages = 'en_US', \
     sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0, sql_auto_is_null = 0, \
     wait_timeout = 604800, net_write_timeout = 86400; \
     COMMIT AND NO CHAIN NO RELEASE; UNLOCK TABLES; SET autocommit = 1";

/// Settings with their values in SQL, which but for quotes is how `SHOW VARIABLES` spells them. Servers differ in which
/// they have, so each is set only where it shows otherwise.
const SETTINGS: &[(&str, &str)] = &[
    // What a transaction sees and may do, and what follows it.
    ("completion_type", "'NO_CHAIN'"),
    ("transaction_isolation", "'REPEATABLE-READ'"),
    ("tx_isolation", "'REPEATABLE-READ'"),
    ("transaction_read_only", "OFF"),
    ("tx_read_only", "OFF"),
    // Limits that would end a long read, or a session that waits for its reader.
    ("max_statement_time", "0.000000"),
    ("max_execution_time", "0"),
    ("idle_transaction_timeout", "0"),
    ("idle_readonly_transaction_timeout", "0"),
    ("idle_write_transaction_timeout", "0"),
    // Reads that would give rows of another time, or leave something out.
    ("system_versioning_asof", "DEFAULT"),
    ("query_cache_type", "OFF"),
    ("use_secondary_engine", "OFF"),
    ("sql_buffer_result", "OFF"),
    ("skip_replication", "OFF"),
    ("show_gipk_in_create_table_and_information_schema", "ON"),
    // What a write checks, and whether DDL is carried out.
    ("foreign_key_checks", "ON"),
    ("unique_checks", "ON"),
    ("check_constraint_checks", "ON"),
    ("sql_if_exists", "OFF"),
    ("alter_algorithm", "'DEFAULT'"),
];

/// Resets the session, and gives the server's version. Gateways put one of their own in the greeting.
pub(super) fn reset(connection: &mut Connection) -> Result<ServerVersion, Error> {
    let names: Vec<_> = SETTINGS.iter().map(|(name, _)| format!("'{name}'")).collect();
    let show = format!("SHOW SESSION VARIABLES WHERE Variable_name IN ({})", names.join(", "));
    let mut results = Vec::new();
    connection.query_each(format!("{START}; SELECT VERSION(); {show}"), |rows| results.push(rows))?;
    let [.., version, shown] = &results[..] else { return Err(Error::Answer("lacks its settings".into())) };

    let mut assignments = Vec::new();
    for row in shown.iter() {
        let (name, value): (String, String) = (row.get(0)?, row.optional(1)?.unwrap_or_default());
        let setting = SETTINGS.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name));
        let differing = setting.filter(|(_, wanted)| !value.eq_ignore_ascii_case(wanted.trim_matches('\'')));
        assignments.extend(differing.map(|(name, wanted)| format!("{name} = {wanted}")));
    }
    if !assignments.is_empty() {
        connection.execute(format!("SET {}", assignments.join(", ")))?;
    }
    Ok(ServerVersion::parse(&version.one()?.get::<String>(0)?))
}
