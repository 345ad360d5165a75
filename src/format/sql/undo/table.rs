//! Reverses the changes to one table, and notes what keeps that from being exact.

use std::sync::Mutex;

use super::cascade::{Cascades, Filtered};
use super::findings::{Findings, Obstacle, name_of};
use super::later::PresentTables;
use crate::binlog::ColumnType;
use crate::change::{Change, Entry, Filter, Op, Table};
use crate::format::lock;
use crate::format::sql::checks::{self, KeyScope};
use crate::format::sql::generated::GeneratedColumns;
use crate::format::sql::literal::{LAX_MODE, STRICT_MODE};
use crate::format::sql::problem::Failure;
use crate::format::sql::script::{foreign_key_checks, push_line};
use crate::format::sql::statement::{Checked, SqlTable, StatementWriter, engine_without_transactions, is_logged};
use crate::setting::SCHEMA;
use crate::value::Value;

/// Follows a statement, and fails unless that changed one row.
const CHECK: &[u8] = b"; EXECUTE one_row";
/// Goes around an expression, and fails if that gives a message.
pub const ASK: [&[u8]; 2] = [b"SET @rowtide_problem = ", b"; EXECUTE no_problem"];

#[derive(Debug)]
pub struct UndoTable {
    target: SqlTable,
    generated: Option<GeneratedColumns>,
    cascades: Cascades,
    /// The operations that the findings have heard of.
    noted: Vec<Op>,
    /// The foreign keys that they say to check.
    scopes: Vec<KeyScope>,
    /// Whether a row that a cascade deletes may have a second parent.
    has_other_parents: bool,
    /// Whether the findings say that it may have had children.
    had_referrers: bool,
    /// The columns that may be MariaDB's JSON.
    documents: Vec<usize>,
    /// The obstacles that they have.
    obstacles: Vec<Obstacle>,
}

impl UndoTable {
    pub fn new(table: &Table, present: Option<&PresentTables>, filter: &Filter) -> Self {
        let (mut target, cascades) = (SqlTable::new(table), Cascades::new(table, present, filter));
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
            generated: GeneratedColumns::of(table),
            cascades,
            documents,
            noted: Vec::new(),
            scopes: Vec::new(),
            has_other_parents: keys.len() > 1 && keys.iter().any(|key| key.on_delete.changes_rows()),
            had_referrers: false,
            obstacles: Vec::new(),
        }
    }

    /// Appends the reverse of `change`, if it has one.
    #[inline]
    pub fn write(
        &mut self,
        table: &Table,
        change: &Change<'_>,
        statements: &mut StatementWriter,
        filters: Filtered,
        findings: &Mutex<Findings>,
        out: &mut Vec<u8>,
    ) {
        let (entry, start) = (change.entry(), out.len());
        if !self.noted.contains(&change.op()) {
            self.introduce(table, entry, change.op(), findings);
        }
        if !self.target.named {
            return;
        }
        match self.push_reverse(statements, change, out) {
            Ok(true) => {}
            Ok(false) => self.meet(Obstacle::MissingValues, entry, findings),
            Err((column, problem)) => {
                out.truncate(start);
                self.meet(Obstacle::Value(table.columns[column].name.clone(), problem.to_string()), entry, findings);
            }
        }
        if std::mem::take(&mut statements.literals.approximated) {
            self.meet(Obstacle::Approximated, entry, findings);
        }
        self.judge(change, &statements.changed, filters, findings);
    }

    /// Has the script make sure that it knows the foreign keys within `scope`.
    #[inline]
    fn rely_on(&mut self, scope: KeyScope, entry: &Entry, findings: &Mutex<Findings>) {
        if !self.scopes.contains(&scope) {
            self.scopes.push(scope);
            lock(findings)
                .written
                .entry(name_of(entry))
                .or_default()
                .foreign_keys
                .insert(scope, self.cascades.known(scope));
        }
    }

    #[cold]
    fn meet(&mut self, obstacle: Obstacle, entry: &Entry, findings: &Mutex<Findings>) {
        if !self.obstacles.contains(&obstacle) {
            self.obstacles.push(obstacle.clone());
            lock(findings).note(entry, obstacle);
        }
    }

    /// Tells the findings what holds for every change of one kind to the table.
    #[cold]
    fn introduce(&mut self, table: &Table, entry: &Entry, op: Op, findings: &Mutex<Findings>) {
        self.noted.push(op);
        let (mut findings, name) = (lock(findings), name_of(entry));
        if !self.target.named {
            return findings.note(entry, Obstacle::UnknownNames);
        }
        if table.has_filtered_columns {
            findings.note(entry, Obstacle::FilteredColumns);
        }
        if let Some(engine) = table.definition.as_deref().and_then(engine_without_transactions) {
            findings.note(entry, Obstacle::Engine(engine.into()));
        }
        let is_surely_parent = !entry.logs_cascades() || table.definition.is_none();
        if op == Op::Create && self.cascades.are_unknown(entry) && is_surely_parent {
            let risk = "unknown foreign keys may refer to it, and the script stops if it sees one that cascades";
            findings.cautions.insert(format!("{name}: {risk}; give their tables with {SCHEMA} DUMP.sql"));
        }
        let verb = match op {
            Op::Update => "UPDATE",
            Op::Delete => "INSERT",
            _ => "DELETE",
        };
        let written = findings.written.entry(name).or_default();
        written.verbs.insert(verb, checks::idle_statement(table, &self.target, verb));
        written.columns = checks::columns(table);
        written.first = written.first.take().into_iter().chain([entry.origin.position.clone()]).min();
    }

    /// Appends the reverse of `change`, as far as it is known. Returns whether the log had every value for it.
    fn push_reverse(
        &self,
        statements: &mut StatementWriter,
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
        if let (Some(computed), Some(old)) = (&self.generated, before) {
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

    /// Tells the findings what the reverse of `change` relies on, or leaves undone, beyond its own values.
    #[inline]
    fn judge(&mut self, change: &Change<'_>, changed: &[bool], filters: Filtered, findings: &Mutex<Findings>) {
        let (entry, op) = (change.entry(), change.op());
        // MariaDB logs no such value, or one that it has just worked out in the zone of the session that made the change.
        if let (Some(computed), Some(old)) = (&self.generated, change.before())
            && let Some(at) =
                { computed.zone_bound().find(|&at| !is_logged(&old.values[at]) || old.table.server.is_mariadb()) }
        {
            self.meet(Obstacle::Unverifiable(old.table.columns[at].name.clone()), entry, findings);
        }
        if op == Op::Delete && self.has_other_parents && entry.logs_cascades() && !entry.checked_foreign_keys() {
            self.cascades.suspect(change, changed, &mut lock(findings).orphans);
        }
        if !entry.checked_foreign_keys() || (op == Op::Update && !self.cascades.moves_parent(changed)) {
            return;
        }
        let (Op::Update | Op::Delete) = op else {
            let holds_itself = change.after().is_some_and(|row| self.cascades.holds_itself(row.values));
            return self.rely_on(if holds_itself { KeyScope::All } else { KeyScope::DeleteCascades }, entry, findings);
        };
        let has_all_cascades = entry.logs_cascades() && !filters.rows && !filters.tables;
        let is_mariadb = entry.table().is_some_and(|table| table.server.is_mariadb());
        if (entry.may_have_referrers() || is_mariadb)
            && !has_all_cascades
            && !std::mem::replace(&mut self.had_referrers, true)
        {
            lock(findings).written.entry(name_of(entry)).or_default().had_referrers = true;
        }
        if op == Op::Delete && !entry.may_have_referrers() && self.cascades.is_empty() {
            return;
        }
        match self.cascades.obstacle(change, changed, filters) {
            Some(obstacle) => self.meet(obstacle, entry, findings),
            None if op == Op::Update && self.cascades.has_logged_moves(entry, changed) => {
                self.cascades.suspect(change, changed, &mut lock(findings).orphans);
                self.rely_on(KeyScope::All, entry, findings);
            }
            None if op == Op::Update => self.rely_on(KeyScope::UpdateCascades, entry, findings),
            None if has_all_cascades => {}
            None => self.rely_on(KeyScope::DeleteCascades, entry, findings),
        }
    }
}

/// Appends the `lines` whose exceptions hold.
#[inline]
fn push_exceptions(out: &mut Vec<u8>, exceptions: [bool; 3], lines: [&str; 3]) {
    exceptions.into_iter().zip(lines).filter(|&(holds, _)| holds).for_each(|(_, line)| push_line(out, line));
}
