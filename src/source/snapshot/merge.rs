//! Working out a row from what SELECT gave and the changes that it may have missed.
//!
//! The SELECT saw some first part of those changes, and there is no telling how much. Each only overwrites columns, so
//! applying them all gives the same row either way.

use std::sync::Arc;

use bytes::Bytes;

use crate::binlog::{ImageEncoding, RowImages, RowsKind, bit};
use crate::change::Table;

/// What a logged change did to one key.
pub(super) enum Edit {
    Removed,
    /// It gave the row every column.
    Whole(Image),
    /// It changed these columns of a row that kept its key.
    Patch(Image),
    /// It left a row that cannot be worked out: a part of one that is new or has moved, or edits to a JSON document.
    Unknown,
}

/// What a key holds after its edits.
pub(super) enum Outcome {
    NoRow,
    Row(Image),
    /// A row without the generated columns, whose new values MariaDB does not log.
    WithoutGenerated(Image),
    Unknown,
}

/// One expanded row image.
#[derive(Clone)]
pub(super) struct Image {
    pub table: Arc<Table>,
    /// The bitmap of the columns present, and then the image.
    pub bytes: Bytes,
}

/// A column's bytes, with their length, or `None` for NULL.
type Cell<'a> = Option<&'a [u8]>;

impl Edit {
    /// The edit that an after image makes.
    pub fn new(table: &Arc<Table>, image: RowImages<'_>, keeps_key: bool) -> Self {
        let is_whole = table.plan.shown_indexes().all(|at| bit(image.present, at));
        match (is_whole, keeps_key) {
            _ if table.plan.has_edits(image) => Self::Unknown,
            (true, _) => Self::Whole(Image::new(table, image)),
            (false, true) => Self::Patch(Image::new(table, image)),
            (false, false) => Self::Unknown,
        }
    }
}

impl Image {
    pub fn new(table: &Arc<Table>, image: RowImages<'_>) -> Self {
        Self { table: table.clone(), bytes: [image.present, image.data].concat().into() }
    }

    /// Writes its columns over those of `row`, whose table has them in the order of its definition. Returns `None` if
    /// the two tables store one differently.
    fn overwrite<'a>(&'a self, row: &mut [Option<Cell<'a>>], table: &Table) -> Option<()> {
        let width = self.table.logged.len();
        let (present, data) = self.bytes.split_at(width.div_ceil(8));
        let columns: Vec<_> = (0..width).filter(|&at| bit(present, at)).collect();
        let (mut cells, mut start) = (vec![None; width], columns.len().div_ceil(8));
        let mut image = RowImages { kind: RowsKind::Insert, encoding: ImageEncoding::Expanded, width, present, data };
        let take_cell = |_, at: usize, value: &[u8]| {
            let end = value.as_ptr_range().end.addr() - data.as_ptr().addr();
            cells[at] = Some(&data[std::mem::replace(&mut start, end)..end]);
        };
        self.table.plan.skip(&mut image, take_cell).ok()?;
        for at in columns {
            if let (column, Some(defined)) = &self.table.logged[at]
                && !column.hint.internal
            {
                table.logged.get(*defined).filter(|(own, _)| own.kind == column.kind)?;
                row[*defined] = Some(cells[at]);
            }
        }
        Some(())
    }
}

/// Applies `edits` to the row that a SELECT of `table` gave, if it gave one.
pub(super) fn merge(table: &Arc<Table>, selected: Option<&Image>, edits: &[Edit]) -> Outcome {
    let first_patch = edits.iter().rposition(|edit| !matches!(edit, Edit::Patch(_))).map_or(0, |last| last + 1);
    let (earlier, patches) = edits.split_at(first_patch);
    let base = match earlier.last() {
        None => selected,
        Some(Edit::Whole(image)) => Some(image),
        Some(Edit::Removed) if patches.is_empty() => return Outcome::NoRow,
        Some(_) => None,
    };
    match base {
        Some(base) if patches.is_empty() => Outcome::Row(base.clone()),
        Some(base) => patched(table, base, patches).unwrap_or(Outcome::Unknown),
        None => Outcome::Unknown,
    }
}

fn patched(table: &Arc<Table>, base: &Image, patches: &[Edit]) -> Option<Outcome> {
    let shown = || table.plan.shown_indexes().zip(&table.columns);
    let generated: Vec<_> = shown().filter(|(_, column)| table.may_change_unlogged(column)).map(|(at, _)| at).collect();
    let mut row = vec![None; table.logged.len()];
    base.overwrite(&mut row, table)?;
    for patch in patches {
        let Edit::Patch(image) = patch else { return None };
        generated.iter().for_each(|&at| row[at] = None);
        image.overwrite(&mut row, table)?;
    }
    let bitmap = |bits: Vec<bool>| {
        Vec::from_iter(bits.chunks(8).map(|eight| eight.iter().rfold(0, |byte, &bit| byte << 1 | u8::from(bit))))
    };
    let mut bytes = bitmap(row.iter().map(Option::is_some).collect());
    bytes.extend(bitmap(row.iter().flatten().map(Option::is_none).collect()));
    row.iter().flatten().flatten().for_each(|value| bytes.extend_from_slice(value));
    let image = Image { table: table.clone(), bytes: bytes.into() };
    Some(if shown().all(|(at, _)| row[at].is_some()) { Outcome::Row(image) } else { Outcome::WithoutGenerated(image) })
}
