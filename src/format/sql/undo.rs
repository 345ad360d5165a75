//! Statements that reverse changes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::aftermath::{Present, Sequel};
use super::cascade::{Cascades, Filters};
use super::checks::{self, Reach};
use super::literal::{LAX_MODE, STRICT_MODE};
use super::script::{Heading, commented, foreign_key_checks, prepare_since, push_line, push_sealed, push_session};
use super::statement::{Checked, Failure, Statements, Target, is_logged};
use super::verdict::{Obstacle, Verdict, name_of};
use crate::binlog::ColumnType;
use crate::change::{Change, Entry, Error, Filter, OnError, Op, Options, Range, Table};
use crate::format::{Format, PerTable};
use crate::source::server::ConnectOptions;
use crate::source::{self, FileHistory, Input};
use crate::value::Value;

/// Prepares the statements that fail with a message, as [`checks`] explains.
///
/// A client may go on after errors, so a failure also sets bit 4 of `@rowtide_failed` for good, which spoils the COMMIT.
/// With autocommit off, what such a client runs after a deadlock is rolled back too.
///
/// MySQL lists triggers only to an account that may change them. For any other, it withholds the optimizer's trace of
/// a statement that ran one, and that shows.
const START: &str = "\
SET foreign_key_checks = 1, autocommit = 1, group_concat_max_len = 1000000, @rowtide_failed = 0, @rowtide_problem = '', @undo = 0;
SET @rowtide_blind = 0 /*!80016 OR @@partial_revokes */ /*!50700 OR NOT EXISTS (SELECT 1 FROM information_schema.USER_PRIVILEGES \
WHERE PRIVILEGE_TYPE = 'TRIGGER' AND REPLACE(GRANTEE, '''', '') = CURRENT_USER()) */;
SET optimizer_trace = IF(@rowtide_blind, 'enabled=on', 'enabled=off') \
/*!50700 , optimizer_trace_offset = -1, optimizer_trace_limit = 1, optimizer_trace_max_mem_size = 0 */;
SET @rowtide_sql = CONCAT('SET sql_mode = ELT(1 + ((@rowtide_failed := @rowtide_failed & 4 | IF(ROW_COUNT() = 1, ', \
IF(@rowtide_blind, 'IF(EXISTS (SELECT 1 FROM information_schema.OPTIMIZER_TRACE WHERE INSUFFICIENT_PRIVILEGES), 6, 0)', '0'), \
', 5)) & 3), @@sql_mode, ''CONFLICT: this row has changed since the logged change; nothing was undone'', \
''TRIGGER: this row fired one that the account cannot see; drop it for now; nothing was undone'')');
PREPARE one_row FROM @rowtide_sql;
PREPARE no_problem FROM 'SET sql_mode = IF((@rowtide_failed := @rowtide_failed & 4 | IF(@rowtide_problem IS NULL, 0, 5)) \
& 1, @rowtide_problem, @@sql_mode)';
SET @rowtide_failed = 0;
";
/// A trigger that writes a table which cannot roll back must be found before it fires. An idle statement shows it, since
/// the server then locks more than the one table. From 9.6 on, foreign keys do that too.
const LOCKS: &str = "; \
SET @rowtide_locks = 0 /*!50700 + (SELECT VARIABLE_VALUE FROM performance_schema.session_status \
WHERE VARIABLE_NAME = 'Handler_external_lock') */; EXECUTE rowtide_sql; \
SET @rowtide_problem = IF(@rowtide_blind /*!90600 AND FALSE */ /*!50700 AND (SELECT VARIABLE_VALUE FROM \
performance_schema.session_status WHERE VARIABLE_NAME = 'Handler_external_lock') > @rowtide_locks + 4 */, \
'TRIGGER: this table has one that the account cannot see; drop it for now; nothing was undone', NULL)";
/// Each statement asks for `@undo`. So none writes after a failed check, or on a connection that a client has made anew.
const BEGIN: &str = "SET autocommit = 0, @undo = @rowtide_failed = 0;\nBEGIN;\n";
const CHECK: &[u8] = b"; EXECUTE one_row";
const ASK: [&[u8]; 2] = [b"SET @rowtide_problem = ", b"; EXECUTE no_problem"];
const END: &str = "\
SET @rowtide_sql = IF(@rowtide_failed = 0, 'COMMIT', 'nothing was undone');
PREPARE rowtide_commit FROM @rowtide_sql;
EXECUTE rowtide_commit;
ROLLBACK;
SET autocommit = 1, @undo = 0;
";

/// A record of no bytes, which marks the start of a transaction.
const MARK: [u8; 8] = [0; 8];

/// One transaction that reverses the changes, and rolls back if a row has changed since.
///
/// It writes each statement followed by its length, in the log's order, for [`Reversed`](crate::sink::Reversed).
///
/// ```
/// use rowtide::change::Options;
/// use rowtide::format::Undo;
/// use rowtide::sink::{Reversed, Writer};
///
/// let mut options = Options::default();
/// let format = Undo::new(&mut options, false);
/// let sink = Reversed::new(Box::new(Writer::new("standard output", std::io::stdout())), format.ends());
/// ```
#[derive(Debug, Default)]
pub struct Undo {
    allow_partial: bool,
    /// Whether the range takes in all that follows its start.
    is_open_ended: bool,
    filter: Filter,
    filters: Filters,
    present: Option<Arc<Present>>,
    sequel: Arc<Mutex<Sequel>>,
    verdict: Arc<Mutex<Verdict>>,
    tables: PerTable<Undone>,
    statements: Statements,
    heading: Heading,
}

#[derive(Debug)]
struct Undone {
    target: Target,
    cascades: Cascades,
    /// The operations that the verdict has heard of.
    noted: Vec<Op>,
    /// The foreign keys that it has been told to check.
    reaches: Vec<Reach>,
    /// Whether a row that a cascade deletes may have a second parent.
    has_other_parents: bool,
    /// Whether the verdict has been told that it may have had children.
    had_referrers: bool,
    /// The columns that may be MariaDB's JSON.
    documents: Vec<usize>,
    /// The obstacles that it has.
    obstacles: Vec<Obstacle>,
}

/// The changes cannot be undone in full.
#[derive(Debug, thiserror::Error)]
#[error("cannot undo these changes in full: {}. `--allow-partial-undo` prints a script for the rest", .0.join(". "))]
struct Refusal(Vec<String>);

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Undo {
    /// A format for a source with these `options`, which it changes so that they hide no reason to refuse.
    /// With `allow_partial`, those reasons are only warnings.
    pub fn new(options: &mut Options, allow_partial: bool) -> Self {
        let skipped = [Op::Create, Op::Update, Op::Delete].into_iter().filter(|&op| options.skip_ops.contains(op));
        options.skip_ops = skipped.collect();
        let loses_changes = options.on_bad_event != OnError::Fail || options.on_schema_mismatch == OnError::Skip;
        if loses_changes && !allow_partial {
            log::warn!("an undo passes over changes that cannot be read only with --allow-partial-undo");
            (options.on_bad_event, options.on_schema_mismatch) = (OnError::Fail, OnError::Fail);
        }
        let (filter, skips) = (&options.filter, |op| options.skip_ops.contains(op));
        let patterns = [&filter.databases, &filter.exclude_databases, &filter.tables, &filter.exclude_tables];
        let filters = Filters {
            rows: skips(Op::Update) || skips(Op::Delete),
            tables: patterns.iter().any(|some| !some.is_empty()),
        };
        let Range { stop_position, stop_time, include_gtids, exclude_gtids, .. } = &options.range;
        let is_open_ended =
            stop_position.is_none() && stop_time.is_none() && include_gtids.is_none() && exclude_gtids.is_none();
        Self { allow_partial, is_open_ended, filter: filter.clone(), filters, ..Self::default() }
    }

    /// Has it look through the rest of these logs for DDL that the tables have had since. A pipe cannot be read again.
    pub fn with_logs(self, inputs: &[Input]) -> Self {
        let copies: Option<_> = inputs.iter().map(Input::try_clone).collect();
        *lock(&self.sequel) = copies.map_or(Sequel::Nowhere, Sequel::Files);
        self
    }

    /// Has it look through the server's log as well, and learn the foreign keys that the server has now. Give no
    /// `inputs` if the changes come from the server itself.
    pub fn with_server(self, server: &ConnectOptions, inputs: &[Input]) -> Result<Self, source::Error> {
        let history = FileHistory::new(server, &Filter::default(), inputs)?;
        let present = Present { catalog: history.today().clone(), is_whole: history.sees_every_database()? };
        *lock(&self.sequel) = Sequel::Server(history.into());
        Ok(Self { present: Some(present.into()), ..self })
    }

    /// Says that it will be given only some of the rows, so that a logged cascade may be missing.
    pub fn with_rows_filtered(mut self, filtered: bool) -> Self {
        self.filters.rows |= filtered;
        self
    }

    /// For when the run is over: gives the text before and after the statements, or the reasons to refuse.
    pub fn ends<E>(&self) -> impl FnMut() -> Result<[Vec<u8>; 2], E> + Send + use<E>
    where
        E: From<Box<dyn std::error::Error + Send + Sync>>,
    {
        let (verdict, sequel, allow_partial) =
            (Arc::clone(&self.verdict), Arc::clone(&self.sequel), self.allow_partial);
        let is_open_ended = self.is_open_ended && self.present.is_none();
        move || {
            let mut verdict = lock(&verdict);
            // A range with no end has shown all DDL on its own tables, but not that on their children.
            let has_seen_all = is_open_ended && !verdict.written.values().any(|written| written.had_referrers);
            if let Some(start) = verdict.start().filter(|_| !has_seen_all)
                && let Err(error) =
                    std::mem::take(&mut *lock(&sequel)).read(&start, &mut |entry| verdict.note_later(entry))
            {
                verdict.cautions.insert(format!("later DDL is checked for only when the script runs: {error}"));
            }
            let reasons = verdict.reasons();
            if !reasons.is_empty() && !allow_partial {
                return Err(E::from(Refusal(reasons).into()));
            }
            let mut head = Vec::new();
            let reasons = reasons.iter().map(|reason| format!("not undone in full: {reason}"));
            for warning in reasons.chain(verdict.cautions.iter().cloned()) {
                log::warn!("{warning}");
                head.extend(commented(&warning).bytes().chain([b'\n']));
            }
            push_session(&mut head);
            head.extend_from_slice(START.as_bytes());
            verdict.checks(allow_partial).iter().for_each(|check| push_check(check, &mut head));
            for idle in verdict.written.values().flat_map(|written| written.verbs.values()) {
                // The first run may read the server's dictionary, which takes locks too.
                let start = head.len();
                head.extend_from_slice(idle.as_bytes());
                prepare_since(start, &mut head);
                head.extend([LOCKS.as_bytes(), ASK[1], b";\n"].concat());
            }
            head.extend_from_slice(BEGIN.as_bytes());
            let mut tail = Vec::new();
            verdict.orphans.checks().for_each(|check| push_check(&check, &mut tail));
            tail.extend_from_slice(END.as_bytes());
            Ok([head, tail])
        }
    }
}

fn push_check(problem: &str, out: &mut Vec<u8>) {
    push_sealed(&format!("{}{problem}", String::from_utf8_lossy(ASK[0])), out);
    out.extend([ASK[1], b";\n"].concat());
}

impl Undone {
    fn new(table: &Table, present: Option<&Present>, filter: &Filter) -> Self {
        let (mut target, cascades) = (Target::new(table), Cascades::new(table, present, filter));
        target.has_odd_names |= cascades.has_odd_names();
        let may_be_document = |&index: &usize| {
            let column = &table.columns[index];
            let collation = table.definition_of(column).map(|it| it.encoding.collation.as_deref());
            table.server.is_mariadb()
                && matches!(column.kind, ColumnType::Blob { length_bytes: 4, .. })
                && matches!(collation, None | Some(Some("utf8mb4_bin")))
        };
        let keys = table.definition.as_ref().map_or(&[][..], |definition| &definition.foreign_keys);
        let documents = (0..table.columns.len()).filter(may_be_document).collect();
        Self {
            target,
            cascades,
            documents,
            noted: Vec::new(),
            reaches: Vec::new(),
            has_other_parents: keys.len() > 1 && keys.iter().any(|key| key.on_delete.changes_rows()),
            had_referrers: false,
            obstacles: Vec::new(),
        }
    }

    /// Has the script make sure that it knows the foreign keys within `reach`.
    #[inline]
    fn rely_on(&mut self, reach: Reach, entry: &Entry, verdict: &Mutex<Verdict>) {
        if !self.reaches.contains(&reach) {
            self.reaches.push(reach);
            lock(verdict)
                .written
                .entry(name_of(entry))
                .or_default()
                .foreign_keys
                .insert(reach, self.cascades.known(reach));
        }
    }

    #[cold]
    fn meet(&mut self, obstacle: Obstacle, entry: &Entry, verdict: &Mutex<Verdict>) {
        if !self.obstacles.contains(&obstacle) {
            self.obstacles.push(obstacle.clone());
            lock(verdict).note(entry, obstacle);
        }
    }

    /// Tells the verdict what holds for every change of one kind to the table.
    #[cold]
    fn introduce(&mut self, table: &Table, entry: &Entry, op: Op, verdict: &Mutex<Verdict>) {
        self.noted.push(op);
        let (mut verdict, name) = (lock(verdict), name_of(entry));
        if !self.target.named {
            return verdict.note(entry, Obstacle::UnknownNames);
        }
        if table.has_filtered_columns {
            verdict.note(entry, Obstacle::FilteredColumns);
        }
        let engine = table.definition.as_ref().and_then(|definition| definition.engine.as_deref());
        if let Some(engine @ ("myisam" | "aria" | "memory" | "csv" | "archive" | "mrg_myisam")) = engine {
            verdict.note(entry, Obstacle::Engine(engine.into()));
        }
        let is_surely_parent = !entry.logs_cascades() || table.definition.is_none();
        if op == Op::Create && self.cascades.are_unknown(entry) && is_surely_parent {
            let risk = "unknown foreign keys may refer to it, and the script stops if it sees one that cascades";
            verdict.cautions.insert(format!("{name}: {risk}; give their tables with --schema DUMP.sql"));
        }
        let verb = match op {
            Op::Update => "UPDATE",
            Op::Delete => "INSERT",
            _ => "DELETE",
        };
        let written = verdict.written.entry(name).or_default();
        written.verbs.insert(verb, checks::idle_statement(table, &self.target, verb));
        written.columns = checks::columns(table);
        written.first = written.first.take().into_iter().chain([entry.origin.position.clone()]).min();
    }

    /// Appends the reverse of `change`, as far as it is known. Returns whether the log had every value for it.
    fn push_reverse(
        &self,
        statements: &mut Statements,
        change: &Change<'_>,
        out: &mut Vec<u8>,
    ) -> Result<bool, Failure> {
        let (target, entry) = (&self.target, change.entry());
        let (before, after) = (change.before().map(|row| row.values), change.after().map(|row| row.values));
        let mut checks_foreign_keys = entry.checked_foreign_keys();
        let is_whole = match (before, after) {
            (Some(old), Some(new)) => {
                let is_whole = target.fields.iter().all(|at| is_logged(&old[at.index]) || !is_logged(&new[at.index]));
                let differs = |at: usize| !old[at].is_same(&new[at]) && is_logged(&old[at]) && is_logged(&new[at]);
                if !statements.compare(target, old.len(), differs) {
                    return Ok(is_whole);
                }
                checks_foreign_keys &= !self.cascades.has_logged_moves(entry, &statements.changed);
                is_whole
            }
            // Neither a row with made-up values nor the deletion of some similar row would undo anything.
            (Some(row), _) if !target.is_whole(row) => return Ok(false),
            (_, Some(row)) if !target.is_whole(row) && !target.has_key(|at| is_logged(&row[at])) => return Ok(false),
            _ => after.is_none_or(|row| target.is_whole(row)),
        };
        let is_lax = before.is_some_and(|row| target.needs_lax_mode(row));
        // Adding a JSON column that is NOT NULL leaves empty text in MariaDB's rows, which its own CHECK refuses.
        let is_blank = |row: &[Value<'_>], at: usize| matches!(row[at], Value::Text(text) if text.bytes.is_empty());
        let skips_checks = before.is_some_and(|row| self.documents.iter().any(|&at| is_blank(row, at)));
        let server_checks =
            checks_foreign_keys && (before.is_some() || !self.cascades.holds_itself(after.unwrap_or_default()));
        let exceptions = [is_lax, !server_checks, skips_checks];
        push_exceptions(out, exceptions, [LAX_MODE, foreign_key_checks(false), "SET check_constraint_checks = 0"]);
        let start = out.len();
        match (before, after) {
            (Some(old), Some(new)) => {
                statements.update(target, old, out)?;
                let now = |at: usize| -> &Value<'_> { if is_logged(&new[at]) { &new[at] } else { &old[at] } };
                let end = statements.locate(target, now, Checked::Changed, out)?;
                if checks_foreign_keys {
                    self.cascades.push_update_guards(statements, entry, [old, new], out)?;
                }
                out.extend_from_slice(b" AND @undo");
                out.extend_from_slice(end);
            }
            (Some(row), None) => {
                statements.insert(target, row, true, out)?;
                out.extend_from_slice(b" WHERE @undo");
            }
            (None, row) => {
                let row = row.unwrap_or_default();
                statements.delete(target, out);
                let end = statements.locate(target, |at| &row[at], Checked::All, out)?;
                if checks_foreign_keys {
                    self.cascades.push_delete_guards(&mut statements.literals, row, server_checks, out)?;
                }
                out.extend_from_slice(b" AND @undo");
                out.extend_from_slice(end);
            }
        }
        target.seal(start, out);
        out.extend_from_slice(CHECK);
        if let (Some(computed), Some(old)) = (&target.computed, before) {
            out.extend_from_slice(b"; ");
            let start = out.len();
            out.extend_from_slice(ASK[0]);
            let checked = if after.is_some() { Checked::Changed } else { Checked::All };
            computed.push_problem((statements, target), |at| &old[at], checked, out)?;
            target.seal(start, out);
            out.extend_from_slice(ASK[1]);
        }
        out.extend_from_slice(b";\n");
        push_exceptions(out, exceptions, [STRICT_MODE, foreign_key_checks(true), "SET check_constraint_checks = 1"]);
        Ok(is_whole)
    }

    /// Tells the verdict what the reverse of `change` relies on, or leaves undone, beyond its own values.
    #[inline]
    fn judge(&mut self, change: &Change<'_>, changed: &[bool], filters: Filters, verdict: &Mutex<Verdict>) {
        let (entry, op) = (change.entry(), change.op());
        // MariaDB logs no such value, or one that it has just worked out in the zone of the session that made the change.
        if let (Some(computed), Some(old)) = (&self.target.computed, change.before())
            && let Some(at) =
                { computed.zone_bound().find(|&at| !is_logged(&old.values[at]) || old.table.server.is_mariadb()) }
        {
            self.meet(Obstacle::Unverifiable(old.table.columns[at].name.clone()), entry, verdict);
        }
        if op == Op::Delete && self.has_other_parents && entry.logs_cascades() && !entry.checked_foreign_keys() {
            self.cascades.suspect(change, changed, &mut lock(verdict).orphans);
        }
        if !entry.checked_foreign_keys() || (op == Op::Update && !self.cascades.moves_parent(changed)) {
            return;
        }
        let (Op::Update | Op::Delete) = op else {
            let holds_itself = change.after().is_some_and(|row| self.cascades.holds_itself(row.values));
            return self.rely_on(if holds_itself { Reach::All } else { Reach::DeleteCascades }, entry, verdict);
        };
        let has_all_cascades = entry.logs_cascades() && !filters.rows && !filters.tables;
        let is_mariadb = entry.table().is_some_and(|table| table.server.is_mariadb());
        if (entry.may_have_referrers() || is_mariadb)
            && !has_all_cascades
            && !std::mem::replace(&mut self.had_referrers, true)
        {
            lock(verdict).written.entry(name_of(entry)).or_default().had_referrers = true;
        }
        if op == Op::Delete && !entry.may_have_referrers() && self.cascades.is_empty() {
            return;
        }
        match self.cascades.obstacle(change, changed, filters) {
            Some(obstacle) => self.meet(obstacle, entry, verdict),
            None if op == Op::Update && self.cascades.has_logged_moves(entry, changed) => {
                self.cascades.suspect(change, changed, &mut lock(verdict).orphans);
                self.rely_on(Reach::All, entry, verdict);
            }
            None if op == Op::Update => self.rely_on(Reach::UpdateCascades, entry, verdict),
            None if has_all_cascades => {}
            None => self.rely_on(Reach::DeleteCascades, entry, verdict),
        }
    }
}

/// Appends the `lines` whose exceptions hold.
#[inline]
fn push_exceptions(out: &mut Vec<u8>, exceptions: [bool; 3], lines: [&str; 3]) {
    exceptions.into_iter().zip(lines).filter(|&(holds, _)| holds).for_each(|(_, line)| push_line(out, line));
}

/// Ends the record that starts at `start`, unless it is empty.
#[inline]
fn end_record(out: &mut Vec<u8>, start: usize) {
    if out.len() > start {
        out.extend_from_slice(&((out.len() - start) as u64).to_le_bytes());
    }
}

impl Format for Undo {
    fn begin(&mut self, _first: &Entry, out: &mut Vec<u8>) {
        out.extend_from_slice(&MARK);
    }

    fn write(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        let (entry, op, start) = (change.entry(), change.op(), out.len());
        let Some(table) = entry.table() else {
            lock(&self.verdict).note_statement(entry);
            return Ok(());
        };
        let undone = self.tables.get(table, || Undone::new(table, self.present.as_deref(), &self.filter));
        if !undone.noted.contains(&op) {
            undone.introduce(table, entry, op, &self.verdict);
        }
        if !undone.target.named {
            return Ok(());
        }
        match undone.push_reverse(&mut self.statements, change, out) {
            Ok(true) => {}
            Ok(false) => undone.meet(Obstacle::MissingValues, entry, &self.verdict),
            Err((column, problem)) => {
                out.truncate(start);
                let obstacle = Obstacle::Value(table.columns[column].name.clone(), problem.to_string());
                undone.meet(obstacle, entry, &self.verdict);
            }
        }
        if std::mem::take(&mut self.statements.literals.approximated) {
            undone.meet(Obstacle::Approximated, entry, &self.verdict);
        }
        undone.judge(change, &self.statements.changed, self.filters, &self.verdict);
        end_record(out, start);
        Ok(())
    }

    fn commit(&mut self, last: &Entry, out: &mut Vec<u8>) {
        let start = out.len();
        match out.ends_with(&MARK) {
            true => out.truncate(start - MARK.len()),
            false => self.heading.write(&last.origin, out),
        }
        end_record(out, start);
    }

    fn fork(&self) -> Option<Box<dyn Format>> {
        let Self { allow_partial, filters, .. } = *self;
        let (filter, present, verdict) = (self.filter.clone(), self.present.clone(), Arc::clone(&self.verdict));
        Some(Box::new(Self { allow_partial, filter, filters, present, verdict, ..Self::default() }))
    }
}
