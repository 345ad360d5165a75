//! Records as a list, or laid out as text.

use crate::format::{Output, Strings};

/// How to write a record as text. It has a topic, a key and a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// Each value on a line. Tombstones have none, and are left out.
    #[default]
    Values,
    /// A line of `{"topic","key","value"}` for each, with `"headers"` if it has any.
    Lines,
}

/// A message for a broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record<'a> {
    /// A legal Kafka topic name.
    pub topic: &'a str,
    /// `None` if the table has no key.
    pub key: Option<&'a [u8]>,
    /// On both halves of a change of key, a name and the other half's key.
    pub header: Option<(&'a str, &'a [u8])>,
    /// `None` for a tombstone.
    pub value: Option<&'a [u8]>,
}

/// The [`Output`] for a broker.
#[derive(Clone, Debug, Default)]
pub struct RecordList {
    /// For each record: its topic, key, header name, header value and value. An empty one stands for none.
    parts: Strings,
}

const PARTS: usize = 5;

impl RecordList {
    /// Appends a copy of `record`.
    pub fn push(&mut self, record: Record<'_>) {
        self.push_record(Layout::default(), record, |out| out.extend_from_slice(record.value.unwrap_or_default()));
    }

    /// The records, in order.
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        (0..self.len()).map(|index| {
            let [topic, key, name, other_key, value] = std::array::from_fn(|part| &self.parts[PARTS * index + part]);
            let text = |bytes| str::from_utf8(bytes).expect("it was a string when it was pushed");
            let header = present(other_key).map(|other_key| (text(name), other_key));
            Record { topic: text(topic), key: present(key), header, value: present(value) }
        })
    }
}

impl Output for RecordList {
    fn len(&self) -> usize {
        self.parts.len() / PARTS
    }

    fn truncate(&mut self, len: usize) {
        self.parts.truncate(PARTS * len);
    }

    fn weight(&self) -> usize {
        self.parts.weight()
    }
}

pub(super) fn present(part: &[u8]) -> Option<&[u8]> {
    Some(part).filter(|part| !part.is_empty())
}

/// An output that records can go to.
pub(crate) trait RecordOutput: Output {
    /// Appends `record`, with whatever `value` appends in place of its own. Nothing makes a tombstone.
    fn push_record<T>(&mut self, layout: Layout, record: Record<'_>, value: impl FnOnce(&mut Vec<u8>) -> T) -> T;

    /// The text so far, if records are laid out as text.
    fn as_text(&mut self) -> Option<&mut Vec<u8>> {
        None
    }
}

impl RecordOutput for RecordList {
    #[inline]
    fn push_record<T>(&mut self, _: Layout, record: Record<'_>, value: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let (name, other_key) = record.header.unwrap_or_default();
        for part in [record.topic.as_bytes(), record.key.unwrap_or_default(), name.as_bytes(), other_key] {
            self.parts.push(part);
        }
        self.parts.push_with(value)
    }
}

impl RecordOutput for Vec<u8> {
    #[inline(always)]
    fn push_record<T>(&mut self, layout: Layout, record: Record<'_>, value: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let Record { topic, key, header, .. } = record;
        if layout == Layout::Lines {
            push_all(
                self,
                [br#"{"topic":""#, topic.as_bytes(), br#"","key":"#, key.unwrap_or(b"null"), br#","value":"#],
            );
        }
        let start = self.len();
        let outcome = value(self);
        let is_tombstone = self.len() == start;
        match layout {
            Layout::Values if is_tombstone => {}
            Layout::Values => self.push(b'\n'),
            Layout::Lines => {
                if is_tombstone {
                    self.extend_from_slice(b"null");
                }
                if let Some((name, other_key)) = header {
                    push_all(self, [br#","headers":{""#, name.as_bytes(), br#"":"#, other_key, b"}"]);
                }
                self.extend_from_slice(b"}\n");
            }
        }
        outcome
    }

    fn as_text(&mut self) -> Option<&mut Vec<u8>> {
        Some(self)
    }
}

#[inline(always)]
pub(crate) fn push_all<const N: usize>(out: &mut Vec<u8>, parts: [&[u8]; N]) {
    for part in parts {
        out.extend_from_slice(part);
    }
}
