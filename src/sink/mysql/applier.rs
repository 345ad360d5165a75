//! Applies row changes: reduced to their net effect where their order does not matter, and one by one where it does.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::cascade::{Cascade, Referrers, Selection, any_of};
use super::mapping::Mapping;
use super::net_changes::{NetChanges, push_row};
use super::session::Session;
use super::tables::Tables;
use super::{Error, documents};
use crate::binlog::ColumnType;
use crate::change::Table;
use crate::format::PerTable;
use crate::format::sql::TargetRow;
use crate::format::sql::{LAX_MODE, STRICT_MODE};
use crate::setting::EXCLUDE_COLUMNS;

/// The memory that changes may take before they are sent.
const MOST_WEIGHT: usize = 16 << 20;

/// The rows' transaction, with the changes that it has yet to be sent.
pub(super) struct Applier {
    pub session: Session,
    pub tables: Tables,
    /// DDL must reset these.
    pub mappings: PerTable<Option<Arc<Mapping>>>,
    /// By the copies' names. The target checks no foreign keys, so tables do not depend on each other.
    pending: HashMap<Arc<str>, NetChanges>,
    /// The conditions of the latest changes, if those were deletes that cascade.
    cascading_deletes: Option<(Arc<Mapping>, Vec<Vec<u8>>)>,
    weight: usize,
}

impl Applier {
    pub fn new(session: Session, tables: Tables) -> Self {
        Self {
            session,
            tables,
            mappings: PerTable::default(),
            pending: HashMap::default(),
            cascading_deletes: None,
            weight: 0,
        }
    }

    pub fn apply(&mut self, table: &Arc<Table>, row: &TargetRow<'_>) -> Result<(), Error> {
        let mapping = &match self.mappings.get(table, || None) {
            Some(mapping) => mapping.clone(),
            unknown => unknown.insert(Mapping::new(table, &mut self.tables)?.into()).clone(),
        };
        let (has_before, has_after, has_key) = (!row.before.is_empty(), !row.after.is_empty(), !mapping.key.is_empty());
        if has_after && let Some(&index) = mapping.must_be_logged.iter().find(|&&index| row.after[index].is_empty()) {
            return Err(Error::Refused(format!(
                "MariaDB left the generated column `{}` out of a change to {}, and {} on the target needs its value, \
                 to store it or to cascade it; make it a generated column there, or leave it out with {EXCLUDE_COLUMNS}",
                mapping.names[index], mapping.source, mapping.copy.name
            )));
        }
        let changes = |name: &str| mapping.table.column_index(name).is_some_and(|index| row.changes(index));
        let cascades = has_before
            && row.traits.may_cascade
            && !mapping.referrers.set_off(&mapping.source, has_after.then_some(&changes)).is_empty();
        if self.weight > MOST_WEIGHT {
            self.flush()?;
        }
        if cascades && has_key && !has_after {
            if self.cascading_deletes.as_ref().is_none_or(|(last, _)| !Arc::ptr_eq(last, mapping)) {
                self.flush()?;
            }
            self.weight += size_of::<Vec<u8>>() + row.condition.len();
            self.cascading_deletes.get_or_insert_with(|| (mapping.clone(), Vec::new())).1.push(row.condition.to_vec());
            return Ok(());
        }
        if cascades || self.cascading_deletes.is_some() {
            self.flush()?;
        }
        if self.pending.get(&mapping.copy.name).is_some_and(|net| !Arc::ptr_eq(&net.mapping, mapping)) {
            self.flush_table(mapping)?;
        }

        let is_update = has_before && has_after;
        let lacks = |columns: &[usize]| has_after && columns.iter().any(|&index| row.after[index].is_empty());
        let moves = is_update && mapping.unique.iter().any(|&index| row.changes(index));
        let goes_alone = cascades
            || row.traits.needs_lax_mode
            || row.traits.has_edits
            || lacks(&mapping.key)
            || (has_before && !has_key)
            || (is_update && lacks(&mapping.written))
            || (moves && mapping.has_own_columns);
        if !goes_alone {
            let net = self.pending.entry(mapping.copy.name.clone()).or_insert_with(|| NetChanges::new(mapping.clone()));
            let weight = net.weight();
            if moves || !has_after {
                net.delete(row);
            }
            if has_after {
                net.write(&row.after);
            }
            self.weight += net.weight() - weight;
            return Ok(());
        }
        // An update in place can overtake changes to other rows.
        let net = self.pending.get_mut(&mapping.copy.name);
        if !(is_update && has_key && !moves) || net.is_some_and(|net| net.mentions(&row.before)) {
            self.flush_table(mapping)?;
        }
        if row.traits.needs_lax_mode {
            self.session.queue(&mapping.copy.name, LAX_MODE.as_bytes())?;
            self.apply_alone(mapping, row, cascades)?;
            return self.session.queue(&mapping.copy.name, STRICT_MODE.as_bytes());
        }
        self.apply_alone(mapping, row, cascades)
    }

    fn apply_alone(&mut self, mapping: &Mapping, row: &TargetRow<'_>, cascades: bool) -> Result<(), Error> {
        if row.before.is_empty() {
            let mut sql = mapping.upsert[0].clone().into_bytes();
            push_row(mapping, &row.after, &mut sql);
            return self.session.queue(&mapping.copy.name, &[&sql, mapping.upsert[1].as_bytes()].concat());
        }
        if !row.after.is_empty() && !mapping.written.iter().any(|&index| row.changes(index)) {
            return Ok(());
        }
        let condition = &[row.condition, if mapping.key.is_empty() { b" LIMIT 1" } else { b"" }].concat();
        let edits_text = row.traits.has_edits && self.session.connection.version().is_mariadb();
        let mut values = Vec::new();
        for index in (0..row.after.len()).filter(|&index| row.changes(index)) {
            let mut value = Cow::Borrowed(row.after[index]);
            if edits_text && *value != *b"NULL" && matches!(mapping.table.columns[index].kind, ColumnType::Json { .. })
            {
                value =
                    documents::edited(&mut self.session, &mapping.copy, &value, condition)?.map_or(value, Cow::Owned);
            }
            values.push((&*mapping.names[index], value));
        }
        let assigned: Vec<_> = values.iter().map(|(name, value)| (*name, &**value)).collect();
        let referrers = if cascades { &mapping.referrers } else { &Referrers::default() };
        Cascade { session: &mut self.session, tables: &mut self.tables, referrers }.change(
            &Selection { source: &mapping.source, copy: &mapping.copy, condition },
            (!row.after.is_empty()).then_some(&assigned),
            0,
        )
    }

    fn flush_table(&mut self, mapping: &Mapping) -> Result<(), Error> {
        let Some(net) = self.pending.remove(&mapping.copy.name) else { return Ok(()) };
        self.weight -= net.weight();
        net.queue(&mut self.session)
    }

    /// Queues all that is held.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.weight = 0;
        self.pending.drain().try_for_each(|(_, net)| net.queue(&mut self.session))?;
        let Some((mapping, conditions)) = self.cascading_deletes.take() else { return Ok(()) };
        let budget = self.session.budget();
        let mut cascade =
            Cascade { session: &mut self.session, tables: &mut self.tables, referrers: &mapping.referrers };
        any_of(&conditions, budget).try_for_each(|condition| {
            cascade.change(&Selection { source: &mapping.source, copy: &mapping.copy, condition: &condition }, None, 0)
        })
    }
}
