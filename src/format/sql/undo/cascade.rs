//! What foreign keys mean for reversing a change to their parent.

use super::findings::Obstacle;
use super::later::PresentTables;
use super::orphans::Orphans;
use crate::change::{Change, Column, Entry, Filter, Op, Referrer, Row, Table};
use crate::format::sql::checks::{KeyScope, KnownKeys};
use crate::format::sql::literal::{Literals, SqlColumn, identifier};
use crate::format::sql::problem::Failure;
use crate::format::sql::script::is_odd;
use crate::format::sql::statement::{StatementWriter, is_logged, qualified};
use crate::schema::{ForeignKey, KeyKind, Reference, ReferenceAction, TableName, same_name};
use crate::value::{Charset, Value};

/// The known foreign keys that point at one table.
#[derive(Debug)]
pub struct Cascades {
    links: Vec<ChildKey>,
    /// The columns to which an unknown foreign key may point.
    candidates: Vec<usize>,
    /// Whether the log's hint of foreign keys is no sign of unknown ones.
    hint_is_explained: bool,
    /// The keys that lead on from the children.
    below: Vec<Reference>,
    filter: Filter,
}

#[derive(Debug)]
struct ChildKey {
    referrer: Referrer,
    child: Vec<u8>,
    /// Each of the parent's columns, with the quoted name of the child's.
    columns: Vec<(usize, SqlColumn, Vec<u8>)>,
    /// In a key of the table to itself, the indexes of the referring columns.
    own_columns: Option<Vec<usize>>,
    /// Whether it is known to have stood at the time of the change.
    stood: bool,
    /// Whether it may stand when the script runs.
    stands: bool,
    /// Whether each value that it points at is in one row only, and equal to no other spelling of itself.
    has_exact_parent: bool,
}

impl ChildKey {
    fn new(table: &Table, referrer: &Referrer, stood: bool, stands: bool) -> Self {
        let column = |(parent, child): (&String, &String)| {
            let index = table.column_index(parent)?;
            Some((index, SqlColumn::new(table, &table.columns[index]), identifier(child)))
        };
        let name = &referrer.table;
        let is_own = name.database == table.database && name.table == table.name;
        let own_columns = referrer.key.columns.iter().map(|name| table.column_index(name));
        let is_pointed_at = |name: &str| referrer.key.parent_columns.iter().any(|it| same_name(it, name));
        let mut keys = table.definition.iter().flat_map(|definition| &definition.keys);
        let is_unique = table.key.iter().map(|&at| is_pointed_at(&table.columns[at].name)).min() == Some(true)
            || keys.any(|key| {
                key.kind == KeyKind::Unique && key.parts.iter().all(|part| part.column().is_some_and(is_pointed_at))
            });
        let is_text = |column: &Column| {
            column.hint.labels.is_none() && column.hint.charset.is_some_and(|it| it != Charset::BINARY)
        };
        Self {
            has_exact_parent: is_unique
                && !table.columns.iter().any(|column| is_pointed_at(&column.name) && is_text(column)),
            child: qualified(&name.database, &name.table),
            columns: referrer.key.parent_columns.iter().zip(&referrer.key.columns).filter_map(column).collect(),
            own_columns: own_columns.collect::<Option<_>>().filter(|_| is_own),
            stood,
            stands,
            referrer: referrer.clone(),
        }
    }

    fn is_moved(&self, changed: &[bool]) -> bool {
        self.columns.iter().any(|(index, ..)| changed[*index])
    }

    /// Whether rows can refer to `row`.
    fn may_point_at(&self, row: &[Value<'_>]) -> bool {
        self.columns.iter().all(|&(index, ..)| row[index] != Value::Null)
    }

    /// A key may be newer than the change. The log's hint tells, but MariaDB's only of a child that is not selected.
    fn may_have_stood(&self, entry: &Entry) -> bool {
        let is_mariadb = entry.table().is_some_and(|table| table.server.is_mariadb());
        self.stood || entry.may_have_referrers() || (is_mariadb && self.referrer.captured)
    }

    /// Whether an update of its columns from `old` may have changed any children.
    fn took_children(&self, entry: &Entry, old: &[Value<'_>]) -> bool {
        self.referrer.key.on_update.changes_rows() && self.may_have_stood(entry) && self.may_point_at(old)
    }

    /// Whether to change the parent back from `new` puts those children back, and no others.
    fn brings_them_back(&self, new: &[Value<'_>]) -> bool {
        self.stands && self.has_exact_parent && !self.referrer.update_sets_null && self.may_point_at(new)
    }
}

impl Cascades {
    pub fn new(table: &Table, present: Option<&PresentTables>, filter: &Filter) -> Self {
        let mut candidates = table.key.clone();
        if let Some(definition) = &table.definition {
            let unique = definition.keys.iter().filter(|key| key.kind == KeyKind::Unique);
            candidates.extend(unique.flat_map(|key| &key.parts).filter_map(|part| table.column_index(part.column()?)));
        }
        let now = present.map(|present| present.referrers(table, filter)).unwrap_or_default();
        let is_same = |a: &Referrer, b: &Referrer| (&a.table, &a.key) == (&b.table, &b.key);
        let then = table.referrers.iter().map(|then| {
            let stands = present.is_none_or(|it| !it.is_whole) || now.iter().any(|now| is_same(now, then));
            ChildKey::new(table, then, true, stands)
        });
        let others = now.iter().filter(|now| !table.referrers.iter().any(|then| is_same(now, then)));
        let name = TableName::new(&table.database, &table.name);
        let below_now = present.map(|present| present.catalog.references_below(vec![name])).unwrap_or_default();
        // MySQL hints at every table of a statement that reads a parent, as a join of a child with its parent does.
        let is_child = table.definition.as_ref().is_some_and(|definition| !definition.foreign_keys.is_empty());
        Self {
            links: then.chain(others.map(|now| ChildKey::new(table, now, false, true))).collect(),
            candidates,
            filter: filter.clone(),
            hint_is_explained: is_child || present.is_some_and(|present| present.is_whole),
            below: [table.references_below.clone(), below_now].concat(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    pub fn has_odd_names(&self) -> bool {
        let names = self.links.iter().flat_map(|link| link.columns.iter().map(|(.., name)| name).chain([&link.child]));
        names.into_iter().any(|name| is_odd(&String::from_utf8_lossy(name)))
    }

    /// Whether the log points to foreign keys, and none is known.
    pub fn are_unknown(&self, entry: &Entry) -> bool {
        self.links.is_empty() && entry.may_have_referrers() && !self.hint_is_explained
    }

    /// Those within `scope` that the script takes into account.
    pub fn known(&self, scope: KeyScope) -> KnownKeys {
        let is_within = |link: &&ChildKey| match scope {
            KeyScope::DeleteCascades => link.referrer.key.on_delete.changes_rows(),
            KeyScope::UpdateCascades => link.referrer.key.on_update.changes_rows(),
            KeyScope::All => true,
        };
        let links = self.links.iter().filter(|link| link.stands).filter(is_within);
        links
            .map(|link| {
                (
                    link.referrer.table.clone(),
                    link.referrer.key.name.clone(),
                    link.referrer.key.on_update == ReferenceAction::Cascade,
                )
            })
            .collect()
    }

    /// Whether `row` is its own parent, which keeps it from being deleted while foreign keys are checked.
    #[inline]
    pub fn holds_itself(&self, row: &[Value<'_>]) -> bool {
        self.links.iter().any(|link| {
            let is_itself = |(&own, (parent, ..)): (&usize, &(usize, _, _))| row[own].is_same(&row[*parent]);
            !link.referrer.key.on_delete.changes_rows()
                && link.own_columns.as_ref().is_some_and(|own| own.iter().zip(&link.columns).all(is_itself))
        })
    }

    /// Whether an update changed a column to which other rows may refer.
    #[inline]
    pub fn moves_parent(&self, changed: &[bool]) -> bool {
        self.links.iter().any(|link| link.is_moved(changed)) || self.candidates.iter().any(|&index| changed[index])
    }

    /// Whether the log holds the rows to which an update may have cascaded. The script then moves those back itself.
    #[inline]
    pub fn has_logged_moves(&self, entry: &Entry, changed: &[bool]) -> bool {
        let cascades = |link: &ChildKey| link.is_moved(changed) && link.referrer.key.on_update.changes_rows();
        entry.logs_cascades()
            && (self.links.iter().any(cascades) || (self.are_unknown(entry) && self.moves_parent(changed)))
    }

    /// Notes the rows that may lose their parent when a logged cascade, of which `change` is part, is reversed.
    #[cold]
    pub fn suspect(&self, change: &Change<'_>, changed: &[bool], orphans: &mut Orphans) {
        let Some(Row { table, values }) = change.after().or(change.before()) else { return };
        let own = TableName::new(&table.database, &table.name);
        let mut suspect = |child: &TableName, key: &ForeignKey, parent: &TableName, columns: &[String]| {
            let literal = |name: &String| {
                let (at, mut out) = (table.column_index(name)?, Vec::new());
                Literals::default()
                    .value(&SqlColumn::new(table, &table.columns[at]), &values[at], &mut out)
                    .ok()
                    .map(|()| out)
            };
            if let Some(literals) = columns.iter().map(literal).collect::<Option<Vec<_>>>() {
                orphans.suspect(child, key, parent, literals.join(&b','));
            }
        };
        if change.op() == Op::Update {
            for ChildKey { referrer, .. } in self.links.iter().filter(|link| link.stands && link.is_moved(changed)) {
                suspect(&referrer.table, &referrer.key, &own, &referrer.key.parent_columns);
            }
            return;
        }
        for key in table.definition.iter().flat_map(|definition| &definition.foreign_keys) {
            // A dump may name no database.
            let database = if key.parent.database.is_empty() { &own.database } else { &key.parent.database };
            suspect(&own, key, &TableName::new(database, &key.parent.table), &key.columns);
        }
    }

    /// What keeps the cascades of a delete, or of an update that [moves a parent](Self::moves_parent), from being
    /// reversed.
    pub fn obstacle(&self, change: &Change<'_>, changed: &[bool], filters: Filtered) -> Option<Obstacle> {
        let (entry, op) = (change.entry(), change.op());
        let [old, new] = [change.before(), change.after()].map(|row| row.map_or(&[][..], |row| row.values));
        let logged = entry.logs_cascades();
        if self.are_unknown(entry) {
            return (!logged || filters.rows || filters.tables).then_some(Obstacle::UnknownCascade);
        }
        let mut reached = Vec::new();
        for link in &self.links {
            let Referrer { table, key, .. } = &link.referrer;
            let cascades = match op {
                Op::Delete => key.on_delete.changes_rows() && link.may_have_stood(entry),
                _ => {
                    link.is_moved(changed) && link.took_children(entry, old) && (logged || !link.brings_them_back(new))
                }
            };
            if cascades && !reached.contains(table) {
                reached.push(table.clone());
            }
        }
        let mut next = 0;
        while let Some(parent) = reached.get(next).cloned() {
            next += 1;
            for Reference { child, key, .. } in self.below.iter().filter(|below| below.parent == parent) {
                let cascades = key.on_update.changes_rows() || (op == Op::Delete && key.on_delete.changes_rows());
                if cascades && !reached.contains(&child.name) {
                    reached.push(child.name.clone());
                }
            }
        }
        reached.retain(|name| !logged || filters.rows || !self.filter.has_table(&name.database, &name.table));
        let names = Vec::from_iter(reached.iter().map(TableName::to_string)).join(", ");
        (!reached.is_empty())
            .then_some(if logged { Obstacle::FilteredCascade } else { Obstacle::UnloggedCascade })
            .map(|kind| kind(names))
    }

    /// Appends conditions that keep the DELETE of `row` from cascading to rows that have come to refer to it, or
    /// from leaving any without a parent if the server does not check.
    pub fn push_delete_guards(
        &self,
        literals: &mut Literals,
        row: &[Value<'_>],
        server_checks: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        self.push_guards(|link| link.referrer.key.on_delete.changes_rows() || !server_checks, literals, row, out)
    }

    /// The same for changing a row back from `new` to `old`, where the logged update took no children along.
    #[inline]
    pub fn push_update_guards(
        &self,
        statements: &mut StatementWriter,
        entry: &Entry,
        [old, new]: [&[Value<'_>]; 2],
        out: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let StatementWriter { literals, changed } = statements;
        let needs_guard = |link: &ChildKey| {
            link.is_moved(changed)
                && link.referrer.key.on_update.changes_rows()
                && !(link.took_children(entry, old) && link.referrer.key.on_update == ReferenceAction::Cascade)
        };
        self.push_guards(needs_guard, literals, new, out)
    }

    #[inline]
    fn push_guards(
        &self,
        needs_guard: impl Fn(&ChildKey) -> bool,
        literals: &mut Literals,
        row: &[Value<'_>],
        out: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let is_guarded = |link: &&ChildKey| {
            link.stands
                && needs_guard(link)
                && !link.columns.is_empty()
                && link.columns.iter().all(|&(index, ..)| is_logged(&row[index]) && row[index] != Value::Null)
        };
        for link in self.links.iter().filter(is_guarded) {
            let mut push_matches = |of_parent: bool, out: &mut Vec<u8>| {
                for (place, (index, parent, child)) in link.columns.iter().enumerate() {
                    out.extend_from_slice(if place == 0 { b"(" } else { b" AND " });
                    out.extend_from_slice(if of_parent { &parent.name } else { child });
                    out.extend_from_slice(b" <=> ");
                    literals.value(parent, &row[*index], out).map_err(|problem| (*index, problem))?;
                }
                out.push(b')');
                Ok(())
            };
            // A statement can read its own table only through a derived one.
            out.extend_from_slice(b" AND NOT EXISTS (SELECT 1 FROM (SELECT 1 FROM ");
            out.extend_from_slice(&link.child);
            out.extend_from_slice(b" WHERE ");
            push_matches(false, out)?;
            if link.own_columns.is_some() {
                out.extend_from_slice(b" AND NOT ");
                push_matches(true, out)?;
            }
            out.extend_from_slice(b" LIMIT 1) AS child)");
        }
        Ok(())
    }
}

/// What may keep a logged cascade out of the script.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filtered {
    /// Some updates or deletes of captured tables are left out.
    pub rows: bool,
    /// Some tables are left out.
    pub tables: bool,
}
