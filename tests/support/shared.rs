//! Servers that tests take turns on.
//!
//! A server has one log, which nearly every test reads whole. So a test has its server to itself, and the next test
//! gets it wiped.

use std::ops::Deref;
use std::sync::Mutex;

use mysql::prelude::Queryable;
use mysql::{Conn, Row};

use super::server::execute;
use super::{Server, Version};

/// Those that no test has now. They stop when the process ends.
static IDLE: Mutex<Vec<Reusable>> = Mutex::new(Vec::new());

/// An empty server with the default options and an empty log, which goes to another test on drop.
///
/// A test may do what it likes with it, provided that it leaves it running and its `mysql` database as it was but for
/// accounts. Status counters carry over.
pub struct SharedServer(Option<Reusable>);

impl SharedServer {
    /// Takes an idle server, or starts one if there is none.
    pub fn take(version: Version) -> Self {
        let take_idle = || IDLE.lock().unwrap().extract_if(.., |idle| idle.server.version() == version).next();
        let wiped = std::iter::from_fn(take_idle).find(|idle| idle.wipe().is_ok_and(|is_as_new| is_as_new));
        Self(Some(wiped.unwrap_or_else(|| Reusable::start(version))))
    }
}

impl Deref for SharedServer {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.0.as_ref().expect("it is taken only on drop").server
    }
}

impl Drop for SharedServer {
    fn drop(&mut self) {
        // A test that failed may have left anything behind.
        if !std::thread::panicking() {
            IDLE.lock().unwrap().extend(self.0.take());
        }
    }
}

/// A server, and what it had when it was new.
struct Reusable {
    server: Server,
    databases: Vec<String>,
    accounts: Vec<String>,
    variables: Vec<(String, Option<String>)>,
}

const DATABASES: &str = "SELECT CONCAT('`', REPLACE(SCHEMA_NAME, '`', '``'), '`') FROM information_schema.SCHEMATA";
const ACCOUNTS: &str = "SELECT CONCAT(QUOTE(User), '@', QUOTE(Host)) FROM mysql.user";
const VARIABLES: &str = "SHOW GLOBAL VARIABLES";
const OTHER_SESSIONS: &str = "SELECT ID FROM information_schema.PROCESSLIST
    WHERE ID <> CONNECTION_ID() AND USER NOT IN ('event_scheduler', 'system user')";

impl Reusable {
    fn start(version: Version) -> Self {
        let server = Server::start(version, &[]);
        let mut session = server.connect();
        Self {
            databases: session.query(DATABASES).unwrap(),
            accounts: session.query(ACCOUNTS).unwrap(),
            variables: session.query(VARIABLES).unwrap(),
            server,
        }
    }

    /// Removes what a test left, and says whether the server is then as good as new.
    fn wipe(&self) -> mysql::Result<bool> {
        let mut session = self.server.connect();
        if !end_other_sessions(&mut session)? || session.query_first::<Row, _>("XA RECOVER")?.is_some() {
            return Ok(false);
        }
        execute(&mut session, "SET sql_log_bin = 0, foreign_key_checks = 0")?;
        for (kind, listing, originals) in [("DATABASE", DATABASES, &self.databases), ("USER", ACCOUNTS, &self.accounts)]
        {
            for name in session.query::<String, _>(listing)?.iter().filter(|name| !originals.contains(name)) {
                execute(&mut session, &format!("DROP {kind} {name}"))?;
            }
        }
        let reset = match self.server.version() {
            Version::MySql84 | Version::MySql96 => "RESET BINARY LOGS AND GTIDS",
            _ => "RESET MASTER",
        };
        execute(&mut session, reset)?;
        Ok(session.query::<(String, Option<String>), _>(VARIABLES)? == self.variables)
    }
}

/// A reader that has gone keeps its session until the server next writes to it. Says whether all ended in time.
fn end_other_sessions(session: &mut Conn) -> mysql::Result<bool> {
    for _ in 0..100 {
        let others: Vec<u64> = session.query(OTHER_SESSIONS)?;
        if others.is_empty() {
            return Ok(true);
        }
        others.iter().for_each(|id| _ = session.query_drop(format!("KILL {id}")));
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    Ok(false)
}
