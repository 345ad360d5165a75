//! Statements that replay changes.

mod binlog;
mod ddl;
mod versioned;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::checks;
use super::generated::GeneratedColumns;
use super::literal::{LAX_MODE, STRICT_MODE};
use super::problem::Failure;
use super::script::{Heading, commented, foreign_key_checks, push_line, push_session, timestamp};
use super::statement::{Checked, SqlTable, StatementWriter, is_logged};
use crate::change::{Change, Cursor, Entry, Error, Filter, Op, Statement, Table};
#[cfg(feature = "driver")]
use crate::client::{self, Connection};
use crate::format::{Format, PerTable};
use crate::schema::{Catalog, Object, TableName};
use crate::setting::{SCHEMA, SCHEMA_FROM};
use crate::value::Value;
use binlog::Images;
use ddl::push_statement;

/// Fails with `@rowtide_problem`, if there is one, and hangs up on a client that would go on.
const STOP_AT_PROBLEM: &str = "SET sql_mode = COALESCE(@rowtide_problem, @@sql_mode); \
    SET @rowtide_sql = IF(@rowtide_problem IS NULL, 'DO 0', 'KILL CONNECTION_ID()'); \
    PREPARE rowtide_sql FROM @rowtide_sql; EXECUTE rowtide_sql";
/// MySQL lists triggers only to an account that may change them. For any other, it withholds the optimizer's trace of
/// a statement that ran one. These go around the first statement of each kind on a table.
const TRACE: [&str; 2] = [
    "/*!50700 SET optimizer_trace = 'enabled=on', optimizer_trace_offset = -1, optimizer_trace_limit = 1 */",
    "SET @rowtide_problem = NULL /*!50700 , optimizer_trace = 'enabled=off', @rowtide_problem = (SELECT \
     'TRIGGER: this row fired one that the account cannot see' FROM information_schema.OPTIMIZER_TRACE \
     WHERE INSUFFICIENT_PRIVILEGES) */",
];
const BEGIN: &[u8] = b"BEGIN;\n";

/// A script for the `mysql` and `mariadb` clients that replays the changes, transaction by transaction.
///
/// Each piece that the sink gets sets up the session for itself. A row that no INSERT, UPDATE or DELETE replays exactly,
/// as on a table with a trigger, goes as a BINLOG statement.
#[derive(Debug, Default)]
pub struct Sql {
    /// The tables that have triggers today.
    triggered: Arc<BTreeSet<TableName>>,
    /// Whether any transaction may come to need a BINLOG statement.
    expects_events: bool,
    tables: PerTable<RedoTable>,
    statements: StatementWriter,
    images: Images,
    heading: Heading,
    session: Option<Session>,
    /// How many sessions have been set up.
    sessions: u64,
    /// Where the open transaction's text starts, if the output at hand has that.
    begun_at: Option<usize>,
    /// Where it has told the server how events are laid out.
    described_at: Option<usize>,
}

/// The settings that the output so far leaves in force.
#[derive(Clone, Copy, Debug)]
struct Session {
    checks_foreign_keys: bool,
    /// Where their text ends. Shorter output has been sent on or cut, and other output may have come between.
    end: usize,
}

#[derive(Debug)]
struct RedoTable {
    target: SqlTable,
    generated: Option<GeneratedColumns>,
    needs_events: bool,
    /// What comes before its first plain statement in a session.
    opening: String,
    /// The session that has had that.
    opened_in: u64,
    /// The kinds of statement that have been traced in that session.
    traced: Vec<Op>,
}

impl RedoTable {
    fn new(table: &Table, triggered: &BTreeSet<TableName>) -> Self {
        let (target, name) = (SqlTable::new(table), TableName::new(&table.database, &table.name));
        let generated = GeneratedColumns::of(table);
        let is_zone_bound = generated.as_ref().is_some_and(|columns| columns.zone_bound().next().is_some());
        let remedy = &format!("write the script with {SCHEMA} and a dump that has it; or drop it for now");
        let trigger = checks::triggers(&name, ["INSERT", "UPDATE", "DELETE"], remedy);
        // The source accepted these rows, and it may have had its CHECKs off.
        let unchecked = if table.server.is_mariadb() { " /*M!100201 , check_constraint_checks = 0 */" } else { "" };
        Self {
            needs_events: table.may_have_triggers || triggered.contains(&name) || is_zone_bound,
            opening: format!("SET @rowtide_problem = {trigger}{unchecked}; {STOP_AT_PROBLEM}"),
            opened_in: 0,
            traced: Vec::new(),
            target,
            generated,
        }
    }
}

impl Sql {
    /// A new format.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes it that the receiver may have the triggers that this server has now, besides those in the log or a dump.
    #[cfg(feature = "driver")]
    pub fn with_triggers_of(self, server: &mut Connection, filter: &Filter) -> Result<Self, client::Error> {
        let listed = server.query("SELECT EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS")?;
        let names = listed.iter().map(|row| Ok(TableName { database: row.get(0)?, table: row.get(1)? }));
        let mut triggered = names.collect::<Result<BTreeSet<_>, client::Error>>()?;
        triggered.retain(|name| filter.has_table(&name.database, &name.table));
        Ok(Self { expects_events: self.expects_events || !triggered.is_empty(), triggered: triggered.into(), ..self })
    }

    /// Says that the receiver has the triggers of this dump.
    pub fn with_triggers_in(self, dump: &Catalog, filter: &Filter) -> Self {
        let has_trigger = |TableName { database, table }: &TableName| {
            dump.triggers.may_be_on(database, table) && (database.is_empty() || filter.has_table(database, table))
        };
        Self { expects_events: self.expects_events || dump.tables().any(|table| has_trigger(&table.name)), ..self }
    }

    #[inline]
    fn notice_cut(&mut self, out: &[u8]) {
        self.session.take_if(|session| out.len() < session.end);
        self.begun_at.take_if(|at| out.len() <= *at);
        self.described_at.take_if(|at| out.len() <= *at);
    }

    #[inline]
    fn set_up(&mut self, checks_foreign_keys: bool, out: &mut Vec<u8>) {
        match self.session {
            Some(session) if session.checks_foreign_keys == checks_foreign_keys => return,
            Some(_) => {}
            None => {
                push_session(out);
                self.sessions += 1;
            }
        }
        push_line(out, foreign_key_checks(checks_foreign_keys));
        self.session = Some(Session { checks_foreign_keys, end: out.len() });
    }

    fn statement(&mut self, entry: &Entry, statement: &Statement, out: &mut Vec<u8>) -> Result<(), Error> {
        if !statement.understood && statement.table.is_none() {
            return Err(entry.error(None, "the statement is of an unknown kind, so it cannot be replayed"));
        }
        self.heading.write(&entry.origin, out);
        // The log does not say whether the session checked, and what passed with checks passes without.
        self.set_up(false, out);
        push_statement(statement, entry.origin.timestamp, out).map_err(|reason| entry.error(None, reason))?;
        // A transaction that comes to need this may be too long to go back in.
        if statement.logged.as_ref().is_some_and(|it| matches!(it.0.object(), Object::NewTrigger(_))) {
            binlog::push_description(entry, statement.server, out);
        }
        self.session = None;
        if !entry.closes {
            self.begun_at = Some(out.len());
            out.extend_from_slice(BEGIN);
        }
        Ok(())
    }

    /// Puts a BINLOG statement in place of the plain one from `start` on, which stays as a comment. Returns whether the
    /// row can go that way.
    #[cold]
    fn replace_with_event(&mut self, change: &Change<'_>, has_computed: bool, start: usize, out: &mut Vec<u8>) -> bool {
        let (Some(table), Some(_)) = (change.entry().table(), self.images.find(change)) else { return false };
        let plain = out.split_off(start);
        if self.described_at.is_none() && decodes(change.entry()) {
            self.describe(change.entry(), table, out);
        }
        let plain = String::from_utf8_lossy(&plain);
        if let Some(line) = plain.lines().find(|line| !line.starts_with("SET sql_mode") && !line.starts_with(TRACE[0]))
        {
            out.extend(commented(line).bytes().chain(*b"\n"));
        }
        // MariaDB works out generated columns even here, and the server's own zone is the likeliest to be the writer's.
        let zones = ["SET time_zone = DEFAULT", "SET time_zone = '+00:00'"].map(|line| has_computed.then_some(line));
        zones[0].inspect(|line| push_line(out, line));
        self.images.find(change).inspect(|&row| binlog::push_row(change.entry(), row, out));
        zones[1].inspect(|line| push_line(out, line));
        true
    }

    /// Tells the server how events are laid out. That takes a privilege, so it is left until it is needed; but MySQL
    /// takes it only between transactions, so it goes before the open one. If that began in earlier output, and this was
    /// not foreseen there, MySQL rejects the row.
    #[cold]
    fn describe(&mut self, entry: &Entry, table: &Table, out: &mut Vec<u8>) {
        let Some(at) = self.begun_at.or(table.server.is_mariadb().then_some(out.len())) else { return };
        let transaction = out.split_off(at);
        binlog::push_description(entry, table.server, out);
        self.described_at = Some(at);
        self.begun_at = self.begun_at.map(|_| out.len());
        out.extend(transaction);
        self.session.iter_mut().for_each(|session| session.end = out.len());
    }
}

/// The pipeline takes back the text of an entry that cannot be decoded, so nothing before that text may move.
fn decodes(entry: &Entry) -> bool {
    let mut cursor = Cursor::default();
    let mut next = cursor.start(entry).map(|()| true);
    while let Ok(true) = next {
        next = cursor.next(entry).map(|change| change.is_some());
    }
    next.is_ok()
}

/// Returns whether there was anything to write.
fn push_row(
    statements: &mut StatementWriter,
    target: &SqlTable,
    change: &Change<'_>,
    traces: bool,
    out: &mut Vec<u8>,
) -> Result<bool, Failure> {
    let (before, after) = (change.before().map(|row| row.values), change.after().map(|row| row.values));
    if let (Some(old), Some(new)) = (before, after)
        && !statements.compare(target, new.len(), |at| is_logged(&new[at]) && !old[at].is_same(&new[at]))
    {
        return Ok(false);
    }
    // An insert's image may leave out a column that has no default, which only the lax mode allows.
    let is_lax =
        after.is_some_and(|row| target.needs_lax_mode(row) || (before.is_none() && target.lacks_required(row)));
    if is_lax {
        push_line(out, LAX_MODE);
    }
    if traces {
        push_line(out, TRACE[0]);
    }
    let start = out.len();
    match (before, after) {
        (None, Some(row)) => statements.insert(target, row, false, out)?,
        (Some(_), Some(row)) => statements.update(target, row, out)?,
        (_, None) => statements.delete(target, out),
    }
    if let Some(row) = before {
        let end = statements.locate(target, |at| &row[at], Checked::Nothing, out)?;
        out.extend_from_slice(end);
    }
    target.seal(start, out);
    out.extend_from_slice(b";\n");
    if traces {
        push_line(out, &format!("{}; {STOP_AT_PROBLEM}", TRACE[1]));
    }
    if is_lax {
        push_line(out, STRICT_MODE);
    }
    Ok(true)
}

/// Appends the check that the row which `change` wrote has the logged values in its generated columns.
#[cold]
fn push_read_back(
    statements: &mut StatementWriter,
    RedoTable { target, generated, .. }: &RedoTable,
    change: &Change<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Failure> {
    let (before, after) = (change.before().map(|row| row.values), change.after().map(|row| row.values));
    if let (Some(computed), Some(new)) = (generated, after) {
        // An update's image may leave out what did not change.
        let row = |at: usize| -> &Value<'_> {
            before.filter(|_| !is_logged(&new[at]) && target.is_field(at)).map_or(&new[at], |old| &old[at])
        };
        let start = out.len();
        out.extend_from_slice(b"SET sql_mode = COALESCE(");
        let checked = if change.op() == Op::Update { Checked::Changed } else { Checked::All };
        computed.push_problem((statements, target), row, checked, out)?;
        out.extend_from_slice(b", @@sql_mode)");
        target.seal(start, out);
        out.extend_from_slice(b";\n");
    }
    Ok(())
}

impl Format for Sql {
    fn begin(&mut self, first: &Entry, out: &mut Vec<u8>) {
        self.notice_cut(out);
        if let Some(table) = first.table() {
            if self.described_at.is_none() && (self.expects_events || table.may_have_triggers) {
                self.begun_at = Some(out.len());
                self.describe(first, table, out);
            }
            self.begun_at = Some(out.len());
            self.heading.write(&first.origin, out);
            out.extend_from_slice(BEGIN);
        }
    }

    fn write(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        self.notice_cut(out);
        let entry = change.entry();
        let Some(table) = entry.table() else {
            return entry.statement().map_or(Ok(()), |statement| self.statement(entry, statement, out));
        };
        // With checks as the source had them, the cascades that it did not log happen again.
        self.set_up(entry.checked_foreign_keys(), out);
        let redone = self.tables.get(table, || RedoTable::new(table, &self.triggered));
        if !redone.target.named {
            let remedy = format!("give its definition with {SCHEMA} DUMP.sql or {SCHEMA_FROM} URL");
            return Err(entry.error(None, format!("SQL needs the names of its columns, which the log lacks; {remedy}")));
        }
        let needs_events = redone.needs_events && self.images.find(change).is_some();
        if !needs_events && std::mem::replace(&mut redone.opened_in, self.sessions) != self.sessions {
            push_line(out, &redone.opening);
            redone.traced.clear();
            self.session.iter_mut().for_each(|session| session.end = out.len());
        }
        let time = table.row_end.and_then(|_| versioned::time_of(change));
        time.inspect(|&(seconds, micros)| push_line(out, &format!("SET timestamp = {}", timestamp(seconds, micros))));
        let traces = !needs_events && !redone.traced.contains(&change.op()) && !table.server.is_mariadb();
        let (start, has_computed) = (out.len(), redone.generated.is_some());
        let failed = |(column, problem): Failure| entry.error(Some(&table.columns[column].name), problem);
        let is_written = push_row(&mut self.statements, &redone.target, change, traces, out).map_err(failed)?;
        if traces && is_written {
            redone.traced.push(change.op());
        }
        let mut read_back = Vec::new();
        if has_computed && is_written {
            push_read_back(&mut self.statements, redone, change, &mut read_back).map_err(failed)?;
        }
        if (std::mem::take(&mut self.statements.literals.approximated) || needs_events)
            && !self.replace_with_event(change, has_computed, start, out)
        {
            return Err(entry.error(None, "SQL cannot spell a value in its JSON; run without column filters"));
        }
        out.extend_from_slice(&read_back);
        time.inspect(|_| push_line(out, "SET timestamp = DEFAULT"));
        Ok(())
    }

    fn commit(&mut self, last: &Entry, out: &mut Vec<u8>) {
        self.notice_cut(out);
        self.begun_at = None;
        // A transaction of which nothing was written is taken back, with its heading.
        if let Some([heading @ .., b'\n']) = out.strip_suffix(BEGIN) {
            let start = memchr::memrchr(b'\n', heading).map_or(0, |end| end + 1);
            if heading[start..].starts_with(b"-- ") {
                return out.truncate(start);
            }
        }
        if last.table().is_some() || !last.opens {
            out.extend_from_slice(b"COMMIT;\n");
        }
    }

    fn fork(&self) -> Option<Box<dyn Format>> {
        Some(Box::new(Self {
            triggered: Arc::clone(&self.triggered),
            expects_events: self.expects_events,
            ..Self::new()
        }))
    }
}
