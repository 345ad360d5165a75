//! Decoding rows by a plan that is made once per table map.

use super::codec::{ColumnCodec, ReadError};
use super::parse::bit;
use super::{Column, Error, ImageEncoding, RowError, RowImages, RowsKind, ServerVersion};
use crate::value::Value;
use crate::value::word::{first_word, length_encoded, little_endian};

/// How to decode one table's rows.
#[derive(Clone, Debug)]
pub struct RowPlan {
    pub(super) fields: Box<[ColumnCodec]>,
    /// `None` if expanding changes no column's form.
    expanded_fields: Option<Box<[ColumnCodec]>>,
    /// The bitmaps of an update that has every column.
    all_present: Box<[u8]>,
    shown: usize,
    has_compressed_columns: bool,
    strides: Box<[Stride]>,
}

/// How to step over columns: some bytes of fixed width, and then a value whose length takes `length_bytes`, if any.
#[derive(Clone, Copy, Debug)]
struct Stride {
    fixed: u32,
    length_bytes: u8,
}

impl Stride {
    fn over(field: &ColumnCodec) -> Self {
        match field.counted {
            true => Self { fixed: 0, length_bytes: field.len },
            false => Self { fixed: field.len.into(), length_bytes: 0 },
        }
    }

    /// The fewest strides that cross an image with no NULL.
    fn merged(fields: &[ColumnCodec]) -> Box<[Self]> {
        let join = |run: &[ColumnCodec]| {
            let last = Self::over(&run[run.len() - 1]);
            Self { fixed: run.iter().map(|field| Self::over(field).fixed).sum(), ..last }
        };
        fields.split_inclusive(|field| field.counted).map(join).collect()
    }

    /// The offset in `data` after this stride, which may be past its end.
    #[inline]
    fn from(self, at: usize, data: &[u8]) -> usize {
        let (at, len) = (at.saturating_add(self.fixed as usize), usize::from(self.length_bytes));
        match data.get(at..) {
            Some(rest) if len > 0 && rest.len() >= len => (at + len).saturating_add(little_endian(rest, len) as usize),
            _ => at.saturating_add(len),
        }
    }
}

/// The start of a row image: which columns it has, and which of those are NULL.
pub(super) struct Image<'a> {
    present: &'a [u8],
    nulls: &'a [u8],
}

/// What an image holds for one column.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cell {
    Absent,
    Null,
    Stored,
}

impl<'a> Image<'a> {
    /// Takes the NULL bitmap, which has a bit for each column present, from the front of `input`.
    #[inline(always)]
    pub fn start(rows: &RowImages<'a>, image: usize, input: &mut &'a [u8]) -> Result<Self, Error> {
        let present = rows.bitmap(image)?;
        let (last, whole) = present.split_last().ok_or(Error::Short)?;
        let ones = |byte: u8| byte.count_ones() as usize;
        let count = whole.iter().fold(ones(last << (8 * present.len() - rows.width)), |sum, &byte| sum + ones(byte));
        Ok(Self { present, nulls: input.split_off(..count.div_ceil(8)).ok_or(Error::Short)? })
    }

    /// Each column's index, field and cell.
    #[inline(always)]
    pub fn cells<'f>(&self, fields: &'f [ColumnCodec]) -> impl Iterator<Item = (usize, &'f ColumnCodec, Cell)> {
        let mut seen = 0;
        fields.iter().enumerate().map(move |(column, field)| {
            if !bit(self.present, column) {
                return (column, field, Cell::Absent);
            }
            seen += 1;
            (column, field, if bit(self.nulls, seen - 1) { Cell::Null } else { Cell::Stored })
        })
    }
}

impl RowPlan {
    /// Digests a table map's columns, with whatever hints they carry.
    pub fn new(columns: &[Column], server: ServerVersion) -> Result<Self, RowError> {
        let fields = columns
            .iter()
            .enumerate()
            .map(|(index, column)| ColumnCodec::new(column, server).map_err(RowError::at(index)));
        let fields: Box<[ColumnCodec]> = fields.collect::<Result<_, _>>()?;
        let all_present: Vec<_> = fields.chunks(8).map(|eight| u8::MAX >> (8 - eight.len())).collect();
        Ok(Self {
            expanded_fields: fields
                .iter()
                .any(ColumnCodec::is_rewritten)
                .then(|| fields.iter().map(ColumnCodec::expanded).collect()),
            all_present: all_present.repeat(2).into(),
            shown: fields.iter().filter(|field| field.shown).count(),
            has_compressed_columns: fields.iter().any(|field| field.compressed),
            strides: Stride::merged(&fields),
            fields,
        })
    }

    /// How many values an image gives: one for each column that is not internal.
    #[inline]
    pub fn shown_columns(&self) -> usize {
        self.shown
    }

    /// Whether `rows` must go through [`Self::expand`] before they can be read.
    #[inline]
    pub fn needs_expanding(&self, rows: &RowImages<'_>) -> bool {
        match rows.encoding {
            ImageEncoding::Plain => self.has_compressed_columns,
            ImageEncoding::Deflated | ImageEncoding::PartialJson => true,
            ImageEncoding::Expanded => false,
        }
    }

    #[inline]
    pub(super) fn fields_for(&self, rows: &RowImages<'_>) -> Result<&[ColumnCodec], Error> {
        match rows.encoding {
            _ if rows.width != self.fields.len() => Err(Error::Malformed("column count")),
            ImageEncoding::Expanded => Ok(self.expanded_fields.as_ref().unwrap_or(&self.fields)),
            _ => Ok(&self.fields),
        }
    }

    /// Whether each image has every column. Servers leave a bitmap's unused bits set or clear as it happens.
    #[inline]
    fn has_every_column(&self, rows: &RowImages<'_>) -> bool {
        rows.width > 0
            && rows.width == self.fields.len()
            && rows.present.len() == rows.width.div_ceil(8) * rows.kind.images()
            && rows.present.iter().zip(&self.all_present).all(|(present, all)| present & all == *all)
    }

    /// The fields, if each image has all of them and can be read as it is stored: a NULL bitmap, then the values.
    #[inline]
    pub(crate) fn whole_fields(&self, rows: &RowImages<'_>) -> Option<&[ColumnCodec]> {
        self.fields_for(rows).ok().filter(|_| !self.needs_expanding(rows) && self.has_every_column(rows))
    }

    /// Takes one row from the front of `rows`, and puts its values in `values`: those of its one image or, for an
    /// update, those before and then those after. It allocates only if `values` must grow.
    ///
    /// After an error the rest of `rows` cannot be trusted, and it is left empty.
    #[inline]
    pub fn read<'a>(&'a self, rows: &mut RowImages<'a>, values: &mut Vec<Value<'a>>) -> Result<(), RowError> {
        let mut input = std::mem::take(&mut rows.data);
        values.resize(self.shown * rows.kind.images(), Value::Absent);
        let Some(fields) = self.whole_fields(rows).filter(|fields| fields.len() == self.shown) else {
            return self.read_any(rows, input, values).map(|rest| rows.data = rest);
        };
        let mut slots = &mut values[..];
        for _ in 0..rows.kind.images() {
            let (mut left, mut nulls) = (fields, input);
            input = input.get(fields.len().div_ceil(8)..).ok_or(Error::Short)?;
            while let Some(run) = left.split_off(..left.len().min(64)).filter(|run| !run.is_empty()) {
                let slots = slots.split_off_mut(..run.len()).unwrap_or_default();
                input = read_run(run, first_word(nulls), input, slots)
                    .map_err(|(field, error)| blame(fields, field, error))?;
                nulls = nulls.get(8..).unwrap_or_default();
            }
        }
        rows.data = input;
        Ok(())
    }

    /// Reads a row that may lack columns or have internal ones, and returns the rest of `input`.
    #[inline(never)]
    fn read_any<'a>(
        &'a self,
        rows: &RowImages<'a>,
        mut input: &'a [u8],
        values: &mut [Value<'a>],
    ) -> Result<&'a [u8], RowError> {
        let fields = self.fields_for(rows)?;
        let len = input.len();
        let mut slots = values.iter_mut();
        if self.needs_expanding(rows) {
            return Err(Error::Malformed("row encoding").into());
        }
        for image in 0..rows.kind.images() {
            for (column, field, cell) in Image::start(rows, image, &mut input)?.cells(fields) {
                match (if field.shown { slots.next() } else { None }, cell) {
                    (Some(slot), Cell::Absent) => *slot = Value::Absent,
                    (Some(slot), Cell::Null) => *slot = Value::Null,
                    (Some(slot), Cell::Stored) => {
                        field.read(&mut input, slot).map_err(|error| blame(fields, field, error))?
                    }
                    (None, Cell::Stored) => _ = field.skip(&mut input).map_err(RowError::at(column))?,
                    (None, _) => {}
                }
            }
        }
        Ok(advanced(input, len)?)
    }

    /// Takes one row from the front of `rows` without decoding it, and calls `visit` with each stored value's image
    /// (0 or 1), column and bytes. Rows must not be deflated.
    #[inline]
    pub fn skip<'a>(
        &self,
        rows: &mut RowImages<'a>,
        mut visit: impl FnMut(usize, usize, &'a [u8]),
    ) -> Result<(), RowError> {
        let mut input = std::mem::take(&mut rows.data);
        let len = input.len();
        let fields = self.fields_for(rows)?;
        for image in 0..rows.kind.images() {
            if image == 1 && rows.encoding == ImageEncoding::PartialJson {
                self.take_partial_bitmap(&mut input)?;
            }
            for (column, field, cell) in Image::start(rows, image, &mut input)?.cells(fields) {
                if cell == Cell::Stored {
                    visit(image, column, field.skip(&mut input).map_err(RowError::at(column))?);
                }
            }
        }
        rows.data = advanced(input, len)?;
        Ok(())
    }

    /// The first and the last image of one row, each as if it were an insert. They are the same unless it is an update.
    pub fn split<'a>(&self, row: RowImages<'a>) -> Result<[RowImages<'a>; 2], RowError> {
        let first = RowImages { kind: RowsKind::Insert, present: row.bitmap(0)?, ..row };
        if row.kind != RowsKind::Update {
            return Ok([first; 2]);
        }
        let mut last = first;
        self.skip(&mut last, |_, _, _| {})?;
        Ok([
            RowImages { data: &row.data[..row.data.len() - last.data.len()], ..first },
            RowImages { present: row.bitmap(1)?, ..last },
        ])
    }

    /// Counts the rows, without decoding their values.
    #[inline]
    pub fn count(&self, mut rows: RowImages<'_>) -> Result<u64, RowError> {
        if rows.encoding == ImageEncoding::Deflated {
            return self.count(self.expand(rows, &mut Vec::new())?);
        }
        if let Some(count) = self.count_whole_images(&rows) {
            return Ok(count);
        }
        let mut count = u64::from(rows.is_blank_insert());
        while !rows.data.is_empty() {
            self.skip(&mut rows, |_, _, _| {})?;
            count += 1;
        }
        Ok(count)
    }

    /// The quick way to count, or `None` if the rows are not plain, whole and sound.
    #[inline]
    fn count_whole_images(&self, rows: &RowImages<'_>) -> Option<u64> {
        let (images, nulls_len) = (rows.kind.images(), rows.width.div_ceil(8));
        if rows.encoding != ImageEncoding::Plain || !self.has_every_column(rows) {
            return None;
        }
        let (mut data, mut count) = (rows.data, 0);
        while !data.is_empty() {
            let nulls = data.get(..nulls_len)?;
            let end = if nulls.iter().zip(&self.all_present).any(|(nulls, all)| nulls & all != 0) {
                let stored = self.fields.iter().enumerate().filter(|&(column, _)| !bit(nulls, column));
                stored.fold(nulls_len, |at, (_, field)| Stride::over(field).from(at, data))
            } else {
                self.strides.iter().fold(nulls_len, |at, stride| stride.from(at, data))
            };
            (data, count) = (data.get(end..)?, count + 1);
        }
        (count % images == 0).then_some((count / images) as u64)
    }

    /// Takes what precedes the after image of a partial update: a bit for each JSON column that is given as edits.
    pub(super) fn take_partial_bitmap<'a>(&self, input: &mut &'a [u8]) -> Result<&'a [u8], Error> {
        let documents = match length_encoded(input).ok_or(Error::Short)? {
            0 => 0,
            1 => self.fields.iter().filter(|field| field.is_json()).count(),
            _ => return Err(Error::Malformed("value options")),
        };
        input.split_off(..documents.div_ceil(8)).ok_or(Error::Short)
    }
}

/// Refuses a row that took none of `len` bytes, which would repeat for ever.
#[inline]
pub(super) fn advanced(rest: &[u8], len: usize) -> Result<&[u8], Error> {
    if rest.len() < len || len == 0 { Ok(rest) } else { Err(Error::Malformed("column bitmap")) }
}

/// Reads up to 64 columns, and returns the rest of `input`. On its own, the loop keeps all its state in registers.
#[inline(never)]
fn read_run<'a>(
    fields: &'a [ColumnCodec],
    mut nulls: u64,
    mut input: &'a [u8],
    slots: &mut [Value<'a>],
) -> Result<&'a [u8], (&'a ColumnCodec, ReadError)> {
    for (field, slot) in fields.iter().zip(slots) {
        if nulls & 1 == 1 {
            *slot = Value::Null;
        } else {
            field.read(&mut input, slot).map_err(|error| (field, error))?;
        }
        nulls >>= 1;
    }
    Ok(input)
}

/// Finds the field's column only now, so that the row loop need not count.
#[cold]
fn blame(fields: &[ColumnCodec], field: &ColumnCodec, error: ReadError) -> RowError {
    RowError { column: fields.element_offset(field), cause: error.into() }
}
