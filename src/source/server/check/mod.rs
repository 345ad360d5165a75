//! Whether a server and an account are ready to stream from, and how to make them so.

mod finding;
mod grants;
mod settings;
mod tables;

pub use finding::{Finding, Fix, Severity, Topic};
pub(crate) use tables::of_tables;

use super::dump::REPLICA_HOST;
use crate::change::{Filter, Unmatched};
use crate::client::{Connection, Error, code, unless};
use crate::schema::Catalog;
use crate::setting::{EXCLUDE_TABLES, SERVER_ID};

/// Runs every check, for the tables that `filter` captures and the reader's id, if it has one.
pub fn check(connection: &mut Connection, server_id: Option<u32>, filter: &Filter) -> Result<Vec<Finding>, Error> {
    let mut findings = of_server(connection)?;
    if let Some(server_id) = server_id {
        findings.push(check_server_id(connection, server_id)?);
    }
    // An account that may not read a definition has been told so by the check of its grants.
    let Some(definitions) = unless(&[code::TABLE_DENIED], connection.table_definitions(filter))? else {
        return Ok(findings);
    };
    let mut catalog = Catalog::default();
    catalog.set_lower_case_table_names(connection.folds_names()?);
    for (name, loaded) in definitions {
        match loaded {
            Ok(loaded) => _ = catalog.copy_table(&loaded, &name),
            Err(reason) => {
                let message = format!("cannot read the definition of {name}: {reason}");
                let fix = Fix::Advice(format!("repair the table, or leave it out with {EXCLUDE_TABLES}"));
                findings.push(Finding::problem(Topic::Definitions, Severity::Warning, message, fix));
            }
        }
    }
    let mut unmatched = Unmatched::new(filter, &[]);
    unmatched.see_catalog(&catalog);
    connection.show_names(&mut unmatched)?;
    let problem = |severity, message| {
        Finding::problem(Topic::Patterns, severity, message, Fix::Advice("correct the pattern".into()))
    };
    findings.extend(unmatched.refusal(ON_SERVER).map(|message| problem(Severity::Failure, message)));
    findings.extend(unmatched.warnings(ON_SERVER).map(|message| problem(Severity::Warning, message)));
    findings.extend(of_tables(connection, &catalog)?);
    Ok(findings)
}

/// Where patterns are looked for, in a message about one that matches nothing.
pub(crate) const ON_SERVER: &str = "on the server";

/// The checks of the server's settings and the account's privileges.
pub(crate) fn of_server(connection: &mut Connection) -> Result<Vec<Finding>, Error> {
    let mut findings = settings::Settings::read(connection)?.check(connection)?;
    findings.extend(grants::check(connection)?);
    Ok(findings)
}

fn check_server_id(connection: &mut Connection, id: u32) -> Result<Finding, Error> {
    let fix = Fix::Advice(format!("pass another {SERVER_ID}, or none for a random one"));
    let clash =
        |severity, holder| Finding::problem(Topic::ReaderId, severity, format!("server id {id} is {holder}"), fix);
    connection.check_release()?;
    if connection.query_value::<u32>("SELECT @@global.server_id")? == id {
        return Ok(clash(Severity::Failure, "the server's own"));
    }
    let pass = |state| Finding::pass(Topic::ReaderId, format!("server id {id} is {state}"));
    let Some(replicas) = connection.replicas()? else { return Ok(pass("not the server's; its replicas are hidden")) };
    Ok(match replicas.get(&id) {
        // The server lists a reader that was killed until a write to it fails, which must not block a restart.
        Some(host) if host == REPLICA_HOST => {
            clash(Severity::Warning, "held by another rowtide, or by one that has just stopped")
        }
        Some(_) => clash(Severity::Failure, "held by a replica"),
        None => pass("free"),
    })
}
