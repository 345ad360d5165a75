//! Statements that reverse changes.

mod cascade;
mod findings;
mod later;
mod orphans;
mod table;

use std::sync::{Arc, Mutex};

use super::script::{Heading, commented, prepare_since, push_sealed, push_session};
use super::statement::StatementWriter;
use crate::change::{Change, Entry, Error, Filter, OnError, Op, Options, Range};
use crate::format::lock;
use crate::format::{Format, Output, PerTable, Strings};
use crate::setting::ALLOW_PARTIAL_UNDO;
use crate::source::Input;
#[cfg(feature = "driver")]
use crate::{client::ConnectOptions, source, source::FileHistory};
use cascade::Filtered;
use findings::Findings;
use later::{LaterLog, PresentTables};
use table::{ASK, UndoTable};

/// Prepares the statements that fail with a message, as [`checks`](super::checks) explains.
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
const END: &str = "\
SET @rowtide_sql = IF(@rowtide_failed = 0, 'COMMIT', 'nothing was undone');
PREPARE rowtide_commit FROM @rowtide_sql;
EXECUTE rowtide_commit;
ROLLBACK;
SET autocommit = 1, @undo = 0;
";

/// One transaction that reverses the changes, and rolls back if a row has changed since.
///
/// It makes a string of each statement, in the log's order, for [`Reversed`](crate::sink::Reversed).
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
    filters: Filtered,
    present: Option<Arc<PresentTables>>,
    later_log: Arc<Mutex<LaterLog>>,
    findings: Arc<Mutex<Findings>>,
    tables: PerTable<UndoTable>,
    statements: StatementWriter,
    heading: Heading,
}

/// The changes cannot be undone in full.
#[derive(Debug, thiserror::Error)]
#[error("cannot undo these changes in full: {}. `{ALLOW_PARTIAL_UNDO}` prints a script for the rest", .0.join(". "))]
struct Refusal(Vec<String>);

impl Undo {
    /// A format for a source with these `options`, which it changes so that they hide no reason to refuse.
    /// With `allow_partial`, those reasons are only warnings.
    pub fn new(options: &mut Options, allow_partial: bool) -> Self {
        let skipped = [Op::Create, Op::Update, Op::Delete].into_iter().filter(|&op| options.skip_ops.contains(op));
        options.skip_ops = skipped.collect();
        let loses_changes = options.on_bad_event != OnError::Fail || options.on_schema_mismatch == OnError::Skip;
        if loses_changes && !allow_partial {
            log::warn!("an undo passes over changes that cannot be read only with {ALLOW_PARTIAL_UNDO}");
            options.on_bad_event = OnError::Fail;
            options.on_schema_mismatch = OnError::Fail;
        }
        let (filter, skips) = (&options.filter, |op| options.skip_ops.contains(op));
        let patterns = [&filter.databases, &filter.exclude_databases, &filter.tables, &filter.exclude_tables];
        let filters = Filtered {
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
        *lock(&self.later_log) = copies.map_or(LaterLog::Nowhere, LaterLog::Files);
        self
    }

    /// Has it look through the server's log as well, and learn the foreign keys that the server has now. Give no
    /// `inputs` if the changes come from the server itself.
    #[cfg(feature = "driver")]
    pub fn with_server(self, server: &ConnectOptions, inputs: &[Input]) -> Result<Self, source::Error> {
        let history = FileHistory::new(server, &Filter::default(), inputs)?;
        let present =
            PresentTables { catalog: history.current_catalog().clone(), is_whole: history.sees_every_database()? };
        *lock(&self.later_log) = LaterLog::Server(history.into());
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
        let (findings, later_log, allow_partial) =
            (Arc::clone(&self.findings), Arc::clone(&self.later_log), self.allow_partial);
        let is_open_ended = self.is_open_ended && self.present.is_none();
        move || {
            let mut findings = lock(&findings);
            // A range with no end has shown all DDL on its own tables, but not that on their children.
            let has_seen_all = is_open_ended && !findings.written.values().any(|written| written.had_referrers);
            if let Some(start) = findings.start().filter(|_| !has_seen_all)
                && let Err(error) =
                    std::mem::take(&mut *lock(&later_log)).read(&start, &mut |entry| findings.note_later(entry))
            {
                findings.cautions.insert(format!("later DDL is checked for only when the script runs: {error}"));
            }
            let reasons = findings.reasons();
            if !reasons.is_empty() && !allow_partial {
                return Err(E::from(Refusal(reasons).into()));
            }
            let mut head = Vec::new();
            let reasons = reasons.iter().map(|reason| format!("not undone in full: {reason}"));
            for warning in reasons.chain(findings.cautions.iter().cloned()) {
                log::warn!("{warning}");
                head.extend(commented(&warning).bytes().chain(*b"\n"));
            }
            push_session(&mut head);
            head.extend_from_slice(START.as_bytes());
            findings.checks(allow_partial).iter().for_each(|check| push_check(check, &mut head));
            for idle in findings.written.values().flat_map(|written| written.verbs.values()) {
                // The first run may read the server's dictionary, which takes locks too.
                let start = head.len();
                head.extend_from_slice(idle.as_bytes());
                prepare_since(start, &mut head);
                head.extend([LOCKS.as_bytes(), ASK[1], b";\n"].concat());
            }
            head.extend_from_slice(BEGIN.as_bytes());
            let mut tail = Vec::new();
            findings.orphans.checks().for_each(|check| push_check(&check, &mut tail));
            tail.extend_from_slice(END.as_bytes());
            Ok([head, tail])
        }
    }
}

fn push_check(problem: &str, out: &mut Vec<u8>) {
    push_sealed(&format!("{}{problem}", String::from_utf8_lossy(ASK[0])), out);
    out.extend([ASK[1], b";\n"].concat());
}

impl Format<Strings> for Undo {
    /// An empty string marks the start, so that a transaction with nothing to undo can go without its heading.
    fn begin(&mut self, _first: &Entry, out: &mut Strings) {
        out.push(b"");
    }

    fn write(&mut self, change: &Change<'_>, out: &mut Strings) -> Result<(), Error> {
        let Some(table) = change.entry().table() else {
            lock(&self.findings).note_statement(change.entry());
            return Ok(());
        };
        let undone = self.tables.get(table, || UndoTable::new(table, self.present.as_deref(), &self.filter));
        let count = out.len();
        out.push_with(|out| undone.write(table, change, &mut self.statements, self.filters, &self.findings, out));
        if out[count].is_empty() {
            out.truncate(count);
        }
        Ok(())
    }

    fn commit(&mut self, last: &Entry, out: &mut Strings) {
        match !out.is_empty() && out[out.len() - 1].is_empty() {
            true => out.truncate(out.len() - 1),
            false => out.push_with(|out| self.heading.write(&last.origin, out)),
        }
    }

    fn fork(&self) -> Option<Box<dyn Format<Strings>>> {
        let Self { allow_partial, filters, .. } = *self;
        let (filter, present, findings) = (self.filter.clone(), self.present.clone(), Arc::clone(&self.findings));
        Some(Box::new(Self { allow_partial, filter, filters, present, findings, ..Self::default() }))
    }
}
