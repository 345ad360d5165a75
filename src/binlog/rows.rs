//! The framing of rows events.

use super::compression::split_header;
use super::parse::{bit, le_u16, length_encoded, take};
use super::table_map::table_id_and_flags;
use super::{Error, EventType, RawEvent};

/// What happened to the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RowsKind {
    /// Each row has an after image.
    Insert,
    /// Each row has a before image and an after image.
    Update,
    /// Each row has a before image.
    Delete,
}

/// How row images are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageEncoding {
    /// As the server stores its columns.
    Plain,
    /// Plain images, deflated by MariaDB.
    Deflated,
    /// An after image may hold a JSON column as edits to its before image.
    PartialJson,
    /// From [`RowPlan::expand`](super::RowPlan::expand): JSON may be text or edits, and compressed columns are inflated,
    /// each after a four-byte length.
    Expanded,
}

/// Any of the insert, update and delete events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowsEvent<'a> {
    /// The table, by the id in one of this statement's table maps.
    pub table_id: u64,
    /// The flags that this type's constants name, among others.
    pub flags: u16,
    /// Data about partitions or NDB, unread.
    pub extra: &'a [u8],
    /// The rows.
    pub rows: RowImages<'a>,
}

/// Row images that have not been decoded. [`RowPlan::read`](super::RowPlan::read) takes rows from the front.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowImages<'a> {
    /// What happened to them.
    pub kind: RowsKind,
    /// How `data` is stored.
    pub encoding: ImageEncoding,
    /// How many columns the table has.
    pub width: usize,
    /// A bitmap of the columns in each row's image; for an update, two, one after the other.
    pub present: &'a [u8],
    /// The images.
    pub data: &'a [u8],
}

impl<'a> RowsEvent<'a> {
    /// The last event of its statement, after which table ids lose their meaning.
    pub const STATEMENT_END: u16 = 1;
    /// The session had `foreign_key_checks=0`, so nothing cascaded.
    pub const NO_FOREIGN_KEY_CHECKS: u16 = 2;
    /// MySQL's SQL layer handled foreign keys, and logged their cascades.
    pub const SQL_FOREIGN_KEYS: u16 = 16;

    #[inline(always)]
    pub(crate) fn parse(event: &RawEvent<'a>) -> Result<Self, Error> {
        use {ImageEncoding::*, RowsKind::*};
        let (first_code, encoding, has_extra) = match event.header.kind.0 {
            23..=25 => (EventType::WRITE_ROWS_V1.0, Plain, false),
            30..=32 => (EventType::WRITE_ROWS.0, Plain, true),
            39 => (EventType::PARTIAL_UPDATE_ROWS.0 - 1, PartialJson, true),
            166..=168 => (EventType::WRITE_ROWS_COMPRESSED_V1.0, Deflated, false),
            169..=171 => (EventType::WRITE_ROWS_COMPRESSED.0, Deflated, true),
            _ => return Err(Error::EventType(event.header.kind)),
        };
        let kind = [Insert, Update, Delete][usize::from(event.header.kind.0 - first_code)];
        let (body, (table_id, flags)) = table_id_and_flags(event.body(), event.format)?;
        // The length of the extra data counts its own two bytes.
        let (body, extra_len) = if has_extra { le_u16(body)? } else { (body, 2) };
        let extra_len = extra_len.checked_sub(2).ok_or(Error::Malformed("extra data"))?;
        let (body, extra) = take(extra_len)(body)?;
        let (body, width) = length_encoded(body)?;
        let width = u32::try_from(width).map_err(|_| Error::Short)? as usize;
        let (data, present) = take(width.div_ceil(8) * kind.images())(body)?;
        Ok(Self { table_id, flags, extra, rows: RowImages { kind, encoding, width, present, data } })
    }

    /// Whether `flag` is set.
    #[inline]
    pub fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }
}

impl RowsKind {
    /// How many images each row has.
    #[inline]
    pub fn images(self) -> usize {
        1 + usize::from(self == Self::Update)
    }
}

impl<'a> RowImages<'a> {
    /// The bitmap of the columns in a row's first or second image.
    #[inline]
    pub(super) fn bitmap(&self, image: usize) -> Result<&'a [u8], Error> {
        let len = self.width.div_ceil(8);
        let mut present = self.present;
        present.split_off(..image * len).ok_or(Error::Short)?;
        present.split_off(..len).ok_or(Error::Short)
    }

    /// Whether the first image has every column.
    pub fn is_complete(&self) -> bool {
        (0..self.width).all(|column| bit(self.present, column))
    }

    /// Whether an update's after image lacks a column that its before image has.
    #[cfg(feature = "files")]
    #[inline]
    pub(crate) fn after_lacks_any(&self) -> bool {
        let (before, after) = self.present.split_at(self.present.len() / 2);
        let mut lacking = before.iter().zip(after).map(|(before, after)| before & !after).zip((0..).step_by(8));
        // Servers leave a bitmap's unused bits set or clear as it happens.
        lacking.any(|(bits, first)| bits != 0 && first + (bits.trailing_zeros() as usize) < self.width)
    }

    /// Whether this is one row of no bytes: a MINIMAL image of an insert that gave no column a value.
    pub fn is_blank_insert(&self) -> bool {
        self.data.is_empty() && self.kind == RowsKind::Insert && self.present.iter().all(|&byte| byte == 0)
    }

    /// About how many bytes the images take once inflated.
    #[inline]
    pub fn inflated_len(&self) -> usize {
        match self.encoding {
            ImageEncoding::Deflated => split_header(self.data).map_or(0, |(_, len, _)| len as usize),
            _ => self.data.len(),
        }
    }
}
