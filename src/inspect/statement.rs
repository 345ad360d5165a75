//! Logged statements without their secrets.

use std::borrow::Cow;

use crate::binlog::{self, Event, RawEvent};
use crate::change::{creates_table, logged_statement};
use crate::schema::control::Control;
use crate::schema::{Catalog, Effect, Statement, TableName, fold};

/// The tables of the `mysql` database that hold passwords or their hashes.
const ACCOUNT_TABLES: [&str; 4] = ["user", "global_priv", "servers", "slave_master_info"];

/// The statement in an event, if it has one, in UTF-8 and fit to show.
///
/// DDL has its passwords masked. Of anything else that is not known to be harmless, such as CREATE USER, GRANT or a
/// change to `mysql.user`, only the first words are given.
pub fn shown_sql(event: &RawEvent<'_>) -> Result<Option<Cow<'static, str>>, binlog::Error> {
    Ok(match event.parse()? {
        Event::Query(query) | Event::LoadQuery { query, .. } => Some(match &*query.sql()? {
            b"BEGIN" => "BEGIN".into(),
            sql => shown(&logged_statement(event, &query, sql, &String::from_utf8_lossy(query.database))).into(),
        }),
        // These do not log their default database, so the worst is assumed.
        Event::RowsQuery(sql) => Some(shown(&Statement::new(sql, "mysql", event.format.server)).into()),
        _ => None,
    })
}

fn shown(statement: &Statement<'_>) -> String {
    let text = || statement.client_charset.decode(statement.sql);
    if Control::parse(statement.sql).is_some() {
        return text().into();
    }
    let holds_accounts =
        |name: &TableName| fold(&name.database) == "mysql" && ACCOUNT_TABLES.contains(&&*fold(&name.table));
    match Catalog::default().apply(statement) {
        Effect::Ddl { sql, .. } | Effect::Unreadable { sql, .. } => sql,
        Effect::Truncate(_) => text().into(),
        Effect::Dml { tables: Some(tables) } if !tables.iter().any(holds_accounts) && !creates_table(statement) => {
            text().into()
        }
        Effect::Dml { .. } | Effect::Nothing => {
            let is_keyword = |word: &&str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
            text().split_whitespace().take(2).take_while(is_keyword).chain(["..."]).collect::<Vec<_>>().join(" ")
        }
    }
}
