//! Running the steps of DDL, each exactly once.

use super::Error;
use super::session::DDL_MODE;
use super::store::{Step, Store};
use crate::client::Connection;
use crate::format::sql::STRICT_MODE;

/// Runs the steps after the first `done`, on the session that holds the lock, and records each in `store`.
pub(super) fn run(
    connection: &mut Connection,
    store: Option<&Store>,
    steps: &[Step],
    done: usize,
) -> Result<(), Error> {
    connection.execute(DDL_MODE)?;
    for (Step { sql, evidence }, count) in steps.iter().zip(1..).skip(done) {
        let record = store.map(|store| store.steps_done_sql(count));
        let evidence = evidence.as_ref().map(|query| connection.query(query)).transpose()?;
        if evidence.is_none_or(|rows| rows.is_empty())
            && let Err(cause) = connection.execute(sql)
        {
            let remedy = match record {
                _ if cause.is_transient() && store.is_some() => "it is finished at the next start".into(),
                Some(record) => format!("remove the cause and start again or, to pass over it, first run: {record}"),
                None => "the changes before it are committed".into(),
            };
            return Err(Error::Ddl { sql: sql.clone(), cause, remedy });
        }
        connection.execute(format!("{DDL_MODE}, timestamp = DEFAULT, time_zone = '+00:00'"))?;
        record.map(|record| connection.execute(record)).transpose()?;
    }
    Ok(connection.execute(STRICT_MODE)?)
}
