//! What a format fills, and a sink takes.

/// A list of items that a [`Format`](super::Format) appends to: bytes, records, rows, or a type of your own.
///
/// Each thread of a pipeline fills one for its batch. The sink is lent it, and then it is emptied and filled again.
pub trait Output: Default + Send + 'static {
    /// How many items it holds.
    fn len(&self) -> usize;

    /// Whether it holds none.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Keeps the first `len` items. This takes back what a change appended before it failed.
    fn truncate(&mut self, len: usize);

    /// About how many bytes the items take. An output that grows large goes to the sink in parts.
    fn weight(&self) -> usize;
}

impl<T: Send + 'static> Output for Vec<T> {
    #[inline]
    fn len(&self) -> usize {
        self.len()
    }

    fn truncate(&mut self, len: usize) {
        self.truncate(len);
    }

    #[inline]
    fn weight(&self) -> usize {
        size_of_val(&self[..])
    }
}

/// Byte strings that share one buffer.
#[derive(Clone, Debug, Default)]
pub struct Strings {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Strings {
    /// Appends a string, which is whatever `write` appends.
    #[inline]
    pub fn push_with<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let outcome = write(&mut self.bytes);
        self.ends.push(self.bytes.len());
        outcome
    }

    /// Appends a copy of `string`.
    #[inline]
    pub fn push(&mut self, string: &[u8]) {
        self.push_with(|bytes| bytes.extend_from_slice(string));
    }

    /// The strings, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        (0..self.len()).map(|index| &self[index])
    }

    #[inline]
    fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |previous| self.ends[previous])
    }
}

impl std::ops::Index<usize> for Strings {
    type Output = [u8];

    #[inline]
    fn index(&self, index: usize) -> &[u8] {
        &self.bytes[self.start_of(index)..self.ends[index]]
    }
}

impl Output for Strings {
    #[inline]
    fn len(&self) -> usize {
        self.ends.len()
    }

    fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.bytes.truncate(self.start_of(self.len()));
    }

    #[inline]
    fn weight(&self) -> usize {
        self.bytes.len() + self.ends.weight()
    }
}
