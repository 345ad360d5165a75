//! Undoes what a new session inherits from the server's global settings and from `init_connect`.

use super::{Error, Rows};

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

/// Statements that reset the session. The last two ask for the version, since gateways put one of their own in the
/// greeting, and show the [`SETTINGS`].
pub(super) fn reset() -> String {
    let names: Vec<_> = SETTINGS.iter().map(|(name, _)| format!("'{name}'")).collect();
    format!("{START}; SELECT VERSION(); SHOW SESSION VARIABLES WHERE Variable_name IN ({})", names.join(", "))
}

/// The statement that puts right the settings that were `shown`, if any needs it.
pub(super) fn corrections(shown: &Rows) -> Result<Option<String>, Error> {
    let mut assignments = Vec::new();
    for row in shown.iter() {
        let (name, value): (String, String) = (row.get(0)?, row.optional(1)?.unwrap_or_default());
        let setting = SETTINGS.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name));
        let differing = setting.filter(|(_, wanted)| !value.eq_ignore_ascii_case(wanted.trim_matches('\'')));
        assignments.extend(differing.map(|(name, wanted)| format!("{name} = {wanted}")));
    }
    Ok((!assignments.is_empty()).then(|| format!("SET {}", assignments.join(", "))))
}
