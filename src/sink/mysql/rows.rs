//! Applies row changes: folded where their order does not matter, and one by one where it does.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::cascade::{Cascade, Referrers, Selection, any_of};
use super::fold::{Fold, push_row};
use super::frame::Frame;
use super::session::Session;
use super::shape::Shape;
use super::tables::Tables;
use super::{Error, documents};
use crate::binlog::ColumnType;
use crate::change::Table;
use crate::format::PerTable;
use crate::format::sql::literal::{LAX_MODE, STRICT_MODE};

/// The memory that changes may take before they are sent.
const MOST_WEIGHT: usize = 16 << 20;

/// The rows' transaction, with the changes that it has yet to be sent.
pub(super) struct Rows {
    pub session: Session,
    pub tables: Tables,
    /// DDL must reset these.
    pub shapes: PerTable<Option<Arc<Shape>>>,
    /// By the copies' names. The target checks no foreign keys, so tables do not depend on each other.
    folds: HashMap<Arc<str>, Fold>,
    /// The conditions of the latest changes, if those were deletes that cascade.
    doomed: Option<(Arc<Shape>, Vec<Vec<u8>>)>,
    weight: usize,
}

impl Rows {
    pub fn new(session: Session, tables: Tables) -> Self {
        Self { session, tables, shapes: PerTable::default(), folds: HashMap::default(), doomed: None, weight: 0 }
    }

    pub fn apply(&mut self, table: &Arc<Table>, frame: &Frame<'_>) -> Result<(), Error> {
        let shape = &match self.shapes.get(table, || None) {
            Some(shape) => shape.clone(),
            unknown => unknown.insert(Shape::new(table, &mut self.tables)?.into()).clone(),
        };
        let (has_before, has_after, has_key) =
            (!frame.before.is_empty(), !frame.after.is_empty(), !shape.key.is_empty());
        if has_after && let Some(&index) = shape.must_be_logged.iter().find(|&&index| frame.after[index].is_empty()) {
            return Err(Error::Refused(format!(
                "MariaDB left the generated column `{}` out of a change to {}, and {} on the target needs its value, \
                 to store it or to cascade it; make it a generated column there, or leave it out with --exclude-columns",
                shape.names[index], shape.source, shape.copy.name
            )));
        }
        let changes = |name: &str| shape.table.column_index(name).is_some_and(|index| frame.changes(index));
        let cascades = has_before
            && frame.may_cascade()
            && !shape.referrers.set_off(&shape.source, has_after.then_some(&changes)).is_empty();
        if self.weight > MOST_WEIGHT {
            self.flush()?;
        }
        if cascades && has_key && !has_after {
            if self.doomed.as_ref().is_none_or(|(doomed, _)| !Arc::ptr_eq(doomed, shape)) {
                self.flush()?;
            }
            self.weight += size_of::<Vec<u8>>() + frame.condition.len();
            self.doomed.get_or_insert_with(|| (shape.clone(), Vec::new())).1.push(frame.condition.to_vec());
            return Ok(());
        }
        if cascades || self.doomed.is_some() {
            self.flush()?;
        }
        if self.folds.get(&shape.copy.name).is_some_and(|fold| !Arc::ptr_eq(&fold.shape, shape)) {
            self.flush_table(shape)?;
        }

        let is_update = has_before && has_after;
        let lacks = |columns: &[usize]| has_after && columns.iter().any(|&index| frame.after[index].is_empty());
        let moves = is_update && shape.unique.iter().any(|&index| frame.changes(index));
        let goes_alone = cascades
            || frame.needs_lax_mode()
            || frame.has_edits()
            || lacks(&shape.key)
            || (has_before && !has_key)
            || (is_update && lacks(&shape.written))
            || (moves && shape.has_own_columns);
        if !goes_alone {
            let fold = self.folds.entry(shape.copy.name.clone()).or_insert_with(|| Fold::new(shape.clone()));
            let weight = fold.weight();
            if moves || !has_after {
                fold.delete(frame);
            }
            if has_after {
                fold.write(&frame.after);
            }
            self.weight += fold.weight() - weight;
            return Ok(());
        }
        // An update in place can overtake changes to other rows.
        let fold = self.folds.get_mut(&shape.copy.name);
        if !(is_update && has_key && !moves) || fold.is_some_and(|fold| fold.mentions(&frame.before)) {
            self.flush_table(shape)?;
        }
        if frame.needs_lax_mode() {
            self.session.queue(&shape.copy.name, LAX_MODE.as_bytes())?;
            self.apply_alone(shape, frame, cascades)?;
            return self.session.queue(&shape.copy.name, STRICT_MODE.as_bytes());
        }
        self.apply_alone(shape, frame, cascades)
    }

    fn apply_alone(&mut self, shape: &Shape, frame: &Frame<'_>, cascades: bool) -> Result<(), Error> {
        if frame.before.is_empty() {
            let mut sql = shape.upsert[0].clone().into_bytes();
            push_row(shape, &frame.after, &mut sql);
            return self.session.queue(&shape.copy.name, &[&sql, shape.upsert[1].as_bytes()].concat());
        }
        if !frame.after.is_empty() && !shape.written.iter().any(|&index| frame.changes(index)) {
            return Ok(());
        }
        let condition = &[frame.condition, if shape.key.is_empty() { b" LIMIT 1" } else { b"" }].concat();
        let edits_text = frame.has_edits() && self.session.connection.version().is_mariadb();
        let mut values = Vec::new();
        for index in (0..frame.after.len()).filter(|&index| frame.changes(index)) {
            let mut value = Cow::Borrowed(frame.after[index]);
            if edits_text && *value != *b"NULL" && matches!(shape.table.columns[index].kind, ColumnType::Json { .. }) {
                value = documents::edited(&mut self.session, &shape.copy, &value, condition)?.map_or(value, Cow::Owned);
            }
            values.push((&*shape.names[index], value));
        }
        let assigned: Vec<_> = values.iter().map(|(name, value)| (*name, &**value)).collect();
        let referrers = if cascades { &shape.referrers } else { &Referrers::default() };
        Cascade { session: &mut self.session, tables: &mut self.tables, referrers }.change(
            &Selection { source: &shape.source, copy: &shape.copy, condition },
            (!frame.after.is_empty()).then_some(&assigned),
            0,
        )
    }

    fn flush_table(&mut self, shape: &Shape) -> Result<(), Error> {
        let Some(fold) = self.folds.remove(&shape.copy.name) else { return Ok(()) };
        self.weight -= fold.weight();
        fold.queue(&mut self.session)
    }

    /// Queues all that is held.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.weight = 0;
        self.folds.drain().try_for_each(|(_, fold)| fold.queue(&mut self.session))?;
        let Some((shape, conditions)) = self.doomed.take() else { return Ok(()) };
        let budget = self.session.budget();
        let mut cascade = Cascade { session: &mut self.session, tables: &mut self.tables, referrers: &shape.referrers };
        any_of(&conditions, budget).try_for_each(|condition| {
            cascade.change(&Selection { source: &shape.source, copy: &shape.copy, condition: &condition }, None, 0)
        })
    }
}
