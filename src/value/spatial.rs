//! Geometry and VECTOR.

use super::Error;

/// A shape and its coordinate system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry<'a> {
    /// The spatial reference system's id.
    pub srid: u32,
    /// The shape in well-known binary, as stored: x (longitude) comes first whatever the system.
    pub wkb: &'a [u8],
}

impl<'a> Geometry<'a> {
    pub(crate) fn new(stored: &'a [u8]) -> Result<Self, Error> {
        match stored.split_first_chunk() {
            Some((srid, wkb)) => Ok(Self { srid: u32::from_le_bytes(*srid), wkb }),
            // Adding a NOT NULL column leaves existing rows with an empty value.
            None if stored.is_empty() => Ok(Self { srid: 0, wkb: stored }),
            None => Err(Error::Length),
        }
    }
}

/// A list of 32-bit floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector<'a>(pub(super) &'a [[u8; 4]]);

impl<'a> Vector<'a> {
    pub(crate) fn new(stored: &'a [u8]) -> Result<Self, Error> {
        let (elements, rest) = stored.as_chunks();
        if rest.is_empty() { Ok(Self(elements)) } else { Err(Error::Length) }
    }

    /// The elements in order.
    pub fn iter(self) -> impl ExactSizeIterator<Item = f32> + 'a {
        self.0.iter().map(|bytes| f32::from_le_bytes(*bytes))
    }

    /// The elements as stored, little-endian.
    pub fn as_bytes(self) -> &'a [u8] {
        self.0.as_flattened()
    }
}
