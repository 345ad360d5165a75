//! Rewriting the rows whose values cannot be borrowed from the log: deflated ones, partial JSON updates, and
//! updates that log an unchanged value only once.

use super::compression::{inflate_column, inflate_event};
use super::parse::bit;
use super::plan::{Cell, Image, advanced};
use super::{Error, ImageEncoding, RowError, RowImages, RowPlan};
use crate::value::{self, Json};

impl RowPlan {
    /// Gives rows that [`Self::read`] accepts, stored in `scratch` if they [need expanding](Self::needs_expanding).
    pub fn expand<'a>(&self, rows: RowImages<'a>, scratch: &'a mut Vec<u8>) -> Result<RowImages<'a>, RowError> {
        if !self.needs_expanding(&rows) {
            return Ok(rows);
        }
        scratch.clear();
        if rows.encoding == ImageEncoding::Deflated {
            inflate_event(rows.data, scratch)?;
            let plain = RowImages { encoding: ImageEncoding::Plain, data: &[], ..rows };
            if !self.needs_expanding(&plain) {
                return Ok(RowImages { data: scratch, ..plain });
            }
            self.expand_values(RowImages { data: &std::mem::take(scratch), ..plain }, scratch)?;
        } else {
            self.expand_values(rows, scratch)?;
        }
        Ok(RowImages { encoding: ImageEncoding::Expanded, data: scratch, ..rows })
    }

    fn expand_values(&self, rows: RowImages<'_>, out: &mut Vec<u8>) -> Result<(), RowError> {
        let fields = self.fields_for(&rows)?;
        let mut old_documents = Vec::new();
        let mut input = rows.data;
        while !input.is_empty() {
            let len = input.len();
            old_documents.clear();
            for side in 0..rows.kind.images() {
                let is_partial = side == 1 && rows.encoding == ImageEncoding::PartialJson;
                let edited = if is_partial { self.take_partial_bitmap(&mut input)? } else { &[] };
                let image = copying(&mut input, out, |input| Image::start(&rows, side, input))?;
                let mut documents = 0;
                for (column, field, cell) in image.cells(fields) {
                    let locate = RowError::at(column);
                    if !field.is_rewritten() {
                        if cell == Cell::Stored {
                            copying(&mut input, out, |input| field.skip(input)).map_err(locate)?;
                        }
                        continue;
                    }
                    let stored = (cell == Cell::Stored).then(|| field.skip(&mut input)).transpose().map_err(&locate)?;
                    if let Some(stored) = stored {
                        push_counted(out, |out| match field.compressed {
                            true => inflate_column(stored, out),
                            false if bit(edited, documents) => match old_documents[documents] {
                                (_, Some(old)) => Ok(Json::write_updated(old, stored, out)?),
                                (Cell::Absent, _) => Ok(Json::write_edits(stored, out)?),
                                _ => Err(Error::NoOldDocument),
                            },
                            // Once expanded, it would be taken for another form and never checked.
                            false if !Json::is_stored(stored) => Err(value::Error::Json.into()),
                            false => {
                                out.extend_from_slice(stored);
                                Ok(())
                            }
                        })
                        .map_err(locate)?;
                    }
                    if field.is_json() {
                        old_documents.push((cell, stored));
                        documents += 1;
                    }
                }
            }
            advanced(input, len)?;
        }
        Ok(())
    }
}

#[cfg(feature = "files")]
impl RowPlan {
    /// The index in the table map of each column that rows show.
    pub(crate) fn shown_indexes(&self) -> impl Iterator<Item = usize> {
        self.fields.iter().enumerate().filter(|(_, field)| field.shown).map(|(index, _)| index)
    }

    /// Whether the first image of expanded `rows` holds a JSON column as edits, and so does not give its value.
    pub(crate) fn has_edits(&self, mut rows: RowImages<'_>) -> bool {
        let mut found = false;
        if rows.encoding == ImageEncoding::Expanded {
            _ = self.skip(&mut rows, |image, column, bytes| {
                found |= image == 0 && self.fields[column].is_json() && Json::from_expanded(bytes).edits().is_some();
            });
        }
        found
    }

    /// Appends the images of updates that need no expanding, with the columns of the bitmap `wanted` in each after image.
    /// Those that it lacks are taken from the before image, which must have them.
    pub(crate) fn repeat_unchanged(
        &self,
        rows: RowImages<'_>,
        wanted: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), RowError> {
        let fields = self.fields_for(&rows)?;
        let mut input = rows.data;
        let columns = Vec::from_iter((0..fields.len()).filter(|&column| bit(wanted, column)));
        // Each column's bytes, with their length, or `None` for NULL.
        let mut values = vec![None; fields.len()];
        while !input.is_empty() {
            let row = input;
            for side in 0..2 {
                for (column, field, cell) in Image::start(&rows, side, &mut input)?.cells(fields) {
                    let start = input;
                    match cell {
                        Cell::Absent => {}
                        Cell::Null => values[column] = None,
                        Cell::Stored => {
                            field.skip(&mut input).map_err(RowError::at(column))?;
                            values[column] = Some(&start[..start.len() - input.len()]);
                        }
                    }
                }
                if side == 0 {
                    out.extend_from_slice(&row[..row.len() - input.len()]);
                }
            }
            let nulls = |eight: &[usize]| eight.iter().rfold(0, |bits, &at| bits << 1 | u8::from(values[at].is_none()));
            out.extend(columns.chunks(8).map(nulls));
            columns.iter().filter_map(|&column| values[column]).for_each(|value| out.extend_from_slice(value));
            advanced(input, row.len())?;
        }
        Ok(())
    }
}

/// Runs `take`, and appends to `out` what it took from `input`.
fn copying<'a, T>(
    input: &mut &'a [u8],
    out: &mut Vec<u8>,
    take: impl FnOnce(&mut &'a [u8]) -> Result<T, Error>,
) -> Result<T, Error> {
    let start = *input;
    let taken = take(input)?;
    out.extend_from_slice(&start[..start.len() - input.len()]);
    Ok(taken)
}

/// Runs `write`, and puts a four-byte length before what it wrote.
fn push_counted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<(), Error>) -> Result<(), Error> {
    let start = out.len() + 4;
    out.resize(start, 0);
    write(out)?;
    let len = u32::try_from(out.len() - start).map_err(|_| Error::TooLarge)?;
    out[start - 4..start].copy_from_slice(&len.to_le_bytes());
    Ok(())
}
