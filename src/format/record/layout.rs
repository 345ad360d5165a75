//! How records are laid out as bytes.

/// How to write a record, which has a topic, a key and a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// Each value on a line. Tombstones have none, and are left out.
    #[default]
    Values,
    /// A line of `{"topic","key","value"}` for each, with `"headers"` if it has any.
    Lines,
    /// Binary frames for a sink, which reads them with [`Record::all`].
    Frames,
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

/// A frame is five parts, each after its length: topic, key, header name, header value and value. Empty means none.
const LENGTH_LEN: usize = size_of::<usize>();

impl<'a> Record<'a> {
    /// The records in bytes of [`Layout::Frames`]. The last is `None` if the bytes are anything else.
    pub fn all(mut frames: &'a [u8]) -> impl Iterator<Item = Option<Self>> {
        std::iter::from_fn(move || {
            let mut rest = Some(std::mem::take(&mut frames)).filter(|rest| !rest.is_empty())?;
            Some(Self::take(&mut rest).inspect(|_| frames = rest))
        })
    }

    fn take(frames: &mut &'a [u8]) -> Option<Self> {
        let mut part = || {
            let len = usize::from_ne_bytes(*frames.split_off(..LENGTH_LEN)?.first_chunk()?);
            frames.split_off(..len)
        };
        let (topic, key, name, other_key, value) = (part()?, part()?, part()?, part()?, part()?);
        let header = Some(str::from_utf8(name).ok()?).zip(present(other_key));
        Some(Self { topic: str::from_utf8(topic).ok()?, key: present(key), header, value: present(value) })
    }
}

pub(super) fn present(part: &[u8]) -> Option<&[u8]> {
    Some(part).filter(|part| !part.is_empty())
}

impl Layout {
    /// Appends `record`, with whatever `value` appends in place of its own. Nothing makes a tombstone.
    #[inline(always)]
    pub(crate) fn write<T>(self, record: Record<'_>, out: &mut Vec<u8>, value: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let Record { topic, key, header, .. } = record;
        match self {
            Self::Values => {}
            Self::Lines => {
                push_all(
                    out,
                    [br#"{"topic":""#, topic.as_bytes(), br#"","key":"#, key.unwrap_or(b"null"), br#","value":"#],
                );
            }
            Self::Frames => {
                let (name, other_key) = header.unwrap_or_default();
                for part in [topic.as_bytes(), key.unwrap_or_default(), name.as_bytes(), other_key, &[]] {
                    push_all(out, [&part.len().to_ne_bytes(), part]);
                }
            }
        }
        let start = out.len();
        let outcome = value(out);
        let len = out.len() - start;
        match self {
            Self::Values if len == 0 => {}
            Self::Values => out.push(b'\n'),
            Self::Lines => {
                if len == 0 {
                    out.extend_from_slice(b"null");
                }
                if let Some((name, other_key)) = header {
                    push_all(out, [br#","headers":{""#, name.as_bytes(), br#"":"#, other_key, b"}"]);
                }
                out.extend_from_slice(b"}\n");
            }
            Self::Frames => out[start - LENGTH_LEN..start].copy_from_slice(&len.to_ne_bytes()),
        }
        outcome
    }
}

#[inline(always)]
pub(crate) fn push_all<const N: usize>(out: &mut Vec<u8>, parts: [&[u8]; N]) {
    for part in parts {
        out.extend_from_slice(part);
    }
}
