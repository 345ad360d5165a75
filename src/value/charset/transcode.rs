//! How each family of charsets splits bytes into characters.

use std::sync::OnceLock;

/// The code point of each byte. All tables hold little-endian 16-bit numbers unless they say otherwise.
type Singles = &'static [u8; 2 * 256];

/// [`Singles`], then the code point of each lead byte from 0x80 with each trail byte from 0x40. Zero marks a pair
/// that is not one character.
type Pairs = &'static [u8; 2 * (256 + 128 * TRAILS)];

const TRAILS: usize = 0x100 - 0x40;

/// A code point, which may be a surrogate, and how many bytes it took.
type Decoded = (u32, usize);

const UNMAPPED: u32 = '?' as u32;
const ILL_FORMED: Decoded = (UNMAPPED, 1);

pub(super) enum Encoding {
    Utf8,
    Utf16Be,
    Utf16Le,
    Utf32,
    SingleByte(Singles),
    /// One byte a character, with letters in place of some of ASCII's punctuation.
    NationalVariant(Singles),
    DoubleByte(Pairs),
    /// The second table has the 94 by 94 codes that follow the byte 0x8F.
    EucJp(Pairs, &'static [u8; 2 * 94 * 94]),
    /// The second table has runs of four-byte codes, each as two 32-bit numbers: the rank of its first code, and
    /// that code's code point, or zero if the run is unmapped.
    Gb18030(Pairs, &'static [u8]),
}

impl Encoding {
    pub(super) const fn is_ascii_superset(&self) -> bool {
        !matches!(self, Self::Utf16Be | Self::Utf16Le | Self::Utf32 | Self::NationalVariant(_))
    }

    /// Appends `bytes` as UTF-8. `cache` must be this encoding's own.
    pub(super) fn transcode(&self, bytes: &[u8], cache: &Utf8Table, out: &mut String) {
        let ascii = self.is_ascii_superset();
        let by_pairs = |pairs| cache.0.get_or_init(|| pairs_as_utf8(pairs));
        match *self {
            Self::Utf8 => convert(bytes, ascii, &[], out, utf8),
            Self::Utf16Be => convert(bytes, ascii, &[], out, |rest| utf16(rest, u16::from_be_bytes)),
            Self::Utf16Le => convert(bytes, ascii, &[], out, |rest| utf16(rest, u16::from_le_bytes)),
            Self::Utf32 => convert(bytes, ascii, &[], out, utf32),
            Self::SingleByte(table) | Self::NationalVariant(table) => {
                let singles = cache.0.get_or_init(|| (0..256).map(|byte| Utf8Char::new(entry(table, byte))).collect());
                convert_singles(bytes, ascii, singles, out);
            }
            Self::DoubleByte(pairs) => convert(bytes, ascii, by_pairs(pairs), out, |rest| double_byte(rest, pairs)),
            Self::EucJp(pairs, triples) => {
                convert(bytes, ascii, by_pairs(pairs), out, |rest| euc_jp(rest, pairs, triples))
            }
            Self::Gb18030(pairs, runs) => {
                convert(bytes, ascii, by_pairs(pairs), out, |rest| gb18030(rest, pairs, runs))
            }
        }
    }
}

/// An encoding's table turned into UTF-8, when it is first needed.
pub(super) struct Utf8Table(OnceLock<Box<[Utf8Char]>>);

impl Utf8Table {
    pub(super) const fn new() -> Self {
        Self(OnceLock::new())
    }
}

/// A character below U+10000 in UTF-8, with its length in the last byte.
#[derive(Clone, Copy, Default)]
struct Utf8Char([u8; 4]);

impl Utf8Char {
    fn new(point: u32) -> Self {
        let mut bytes = [0; 4];
        bytes[3] = encode(point, &mut bytes) as u8;
        Self(bytes)
    }

    /// Writes it `at` a place, and returns its length.
    #[inline]
    fn put(self, buffer: &mut Buffer, at: usize) -> usize {
        buffer[at % FLUSH_AT..][..4].copy_from_slice(&self.0);
        self.0[3].into()
    }
}

/// Every two bytes from 0x8000 on, as one character. A length of zero marks those that are not.
fn pairs_as_utf8(pairs: Pairs) -> Box<[Utf8Char]> {
    let to_utf8 = |pair: u16| match double_byte(&pair.to_be_bytes(), pairs) {
        (point, 2) => Utf8Char::new(point),
        _ => Utf8Char::default(),
    };
    (0x8000..=u16::MAX).map(to_utf8).collect()
}

#[inline]
fn encode(point: u32, room: &mut [u8]) -> usize {
    char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(room).len()
}

/// Text is gathered on the stack, where ASCII can be copied a word at a time and nothing checks a capacity.
type Buffer = [u8; FLUSH_AT + WORD];
const FLUSH_AT: usize = 512;
const WORD: usize = 8;

#[inline(always)]
fn flush(buffer: &mut Buffer, filled: usize, out: &mut String) {
    // The validator uses SIMD only from this length on.
    const BLOCK: usize = 64;
    if filled < BLOCK {
        buffer[filled..][..BLOCK].fill(0);
    }
    let text = simdutf8::basic::from_utf8(&buffer[..filled.max(BLOCK)]).expect("only whole characters were written");
    out.push_str(&text[..filled]);
}

/// How many of a word's first bytes are ASCII.
#[inline]
fn ascii_run(word: &[u8; WORD]) -> usize {
    (u64::from_le_bytes(*word) & 0x8080_8080_8080_8080).trailing_zeros() as usize / 8
}

#[inline]
fn convert_singles(bytes: &[u8], ascii_superset: bool, singles: &[Utf8Char], out: &mut String) {
    let (mut buffer, singles): (Buffer, &[Utf8Char; 256]) = ([0; _], singles.try_into().expect("each byte has one"));
    let put = |bytes: &[u8], buffer: &mut Buffer, filled: usize| {
        bytes.iter().fold(filled, |filled, &byte| filled + singles[usize::from(byte)].put(buffer, filled))
    };
    for piece in bytes.chunks(FLUSH_AT / 3 / WORD * WORD) {
        let ((words, rest), mut filled) = (piece.as_chunks(), 0);
        for word in words {
            if ascii_superset && ascii_run(word) == WORD {
                buffer[filled % FLUSH_AT..][..WORD].copy_from_slice(word);
                filled += WORD;
            } else {
                filled = put(word, &mut buffer, filled);
            }
        }
        filled = put(rest, &mut buffer, filled);
        flush(&mut buffer, filled, out);
    }
}

/// Appends each character that `decode` reads from the front of the bytes, which it never gets empty. It is spared
/// ASCII, and the characters in `pairs`.
#[inline]
fn convert(
    mut bytes: &[u8],
    ascii_superset: bool,
    pairs: &[Utf8Char],
    out: &mut String,
    decode: impl Fn(&[u8]) -> Decoded,
) {
    let mut buffer: Buffer = [0; _];
    while !bytes.is_empty() {
        let mut filled = 0;
        while filled < FLUSH_AT && !bytes.is_empty() {
            while let Some((pair, rest)) = bytes.split_first_chunk()
                && let Some(character) = pairs.get(usize::from(u16::from_be_bytes(*pair) ^ 0x8000))
                && character.0[3] != 0
                && filled < FLUSH_AT
            {
                (bytes, filled) = (rest, filled + character.put(&mut buffer, filled));
            }
            let (Some(first), Some(room)) = (bytes.first(), buffer.get_mut(filled..filled + WORD)) else { break };
            let (read, written) = match bytes.first_chunk() {
                Some(word) if ascii_superset && first.is_ascii() => {
                    room.copy_from_slice(word);
                    (ascii_run(word), ascii_run(word))
                }
                _ => {
                    let (point, read) = decode(bytes);
                    (read, encode(point, room))
                }
            };
            (bytes, filled) = (&bytes[read..], filled + written);
        }
        flush(&mut buffer, filled, out);
    }
}

#[inline]
fn entry(table: &[u8], index: usize) -> u32 {
    u16::from_le_bytes(table.as_chunks().0[index]).into()
}

#[inline]
fn double_byte(bytes: &[u8], pairs: Pairs) -> Decoded {
    if let [lead @ 0x80..=0xFF, trail @ 0x40..=0xFF, ..] = *bytes {
        let point = entry(pairs, 256 + usize::from(lead - 0x80) * TRAILS + usize::from(trail - 0x40));
        if point != 0 {
            return (point, 2);
        }
    }
    (entry(pairs, bytes[0].into()), 1)
}

#[inline]
fn euc_jp(bytes: &[u8], pairs: Pairs, triples: &[u8]) -> Decoded {
    match *bytes {
        [0x8F, row @ 0xA1..=0xFE, cell @ 0xA1..=0xFE, ..] => {
            (entry(triples, usize::from(row - 0xA1) * 94 + usize::from(cell - 0xA1)), 3)
        }
        _ => double_byte(bytes, pairs),
    }
}

#[inline]
fn gb18030(bytes: &[u8], pairs: Pairs, runs: &[u8]) -> Decoded {
    let [a @ 0x81..=0xFE, b @ b'0'..=b'9', c @ 0x81..=0xFE, d @ b'0'..=b'9', ..] = *bytes else {
        return double_byte(bytes, pairs);
    };
    let half = |high: u8, digit: u8| u32::from(high - 0x81) * 10 + u32::from(digit - b'0');
    let rank = half(a, b) * 1260 + half(c, d);
    let runs: &[[[u8; 4]; 2]] = runs.as_chunks().0.as_chunks().0;
    let run = runs.partition_point(|[first, _]| u32::from_le_bytes(*first) <= rank) - 1;
    let [first, point] = runs[run].map(u32::from_le_bytes);
    (if point == 0 { UNMAPPED } else { point + (rank - first) }, 4)
}

fn utf8(bytes: &[u8]) -> Decoded {
    if let [0xED, 0xA0..=0xBF, 0x80..=0xBF, ..] = bytes {
        return (char::REPLACEMENT_CHARACTER.into(), 3);
    }
    let first = bytes[..bytes.len().min(4)].utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
    first.map_or(ILL_FORMED, |first| (first.into(), first.len_utf8()))
}

/// Also reads ucs2, where applications keep surrogate pairs though the server sees two characters.
#[inline]
fn utf16(bytes: &[u8], unit: impl Fn([u8; 2]) -> u16) -> Decoded {
    match char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit)).next() {
        Some(Ok(first)) => (first.into(), 2 * first.len_utf16()),
        Some(Err(lone)) => (lone.unpaired_surrogate().into(), 2),
        None => ILL_FORMED,
    }
}

#[inline]
fn utf32(bytes: &[u8]) -> Decoded {
    match bytes.first_chunk().copied().map(u32::from_be_bytes) {
        Some(point @ ..=0x10_FFFF) => (point, 4),
        _ => ILL_FORMED,
    }
}
