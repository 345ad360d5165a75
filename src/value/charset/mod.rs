//! Character sets, and their conversion to UTF-8 exactly as the server does it.
//!
//! The servers' mappings differ from the standard ones in hundreds of codes, so the tables are recorded from them.

mod definitions;
mod exact;
mod transcode;

use std::borrow::Cow;
use std::fmt;

use definitions::DEFINITIONS;
use transcode::{Encoding, Utf8Table};

struct Definition {
    name: &'static str,
    max_char_len: u8,
    encoding: Encoding,
    /// Its collations' ids below 256. Higher ids follow a pattern.
    collations: &'static [u8],
}

const fn define(name: &'static str, max_char_len: u8, encoding: Encoding, collations: &'static [u8]) -> Definition {
    Definition { name, max_char_len, encoding, collations }
}

static BY_COLLATION_ID: [Option<Charset>; 256] = {
    let mut charsets = [None; 256];
    let mut index = 0;
    while index < DEFINITIONS.len() {
        let mut ids = DEFINITIONS[index].collations;
        while let [id, rest @ ..] = ids {
            charsets[*id as usize] = Some(Charset(index as u8));
            ids = rest;
        }
        index += 1;
    }
    charsets
};

/// A bit for each charset, by its index.
const ASCII_SUPERSETS: u64 = {
    let (mut bits, mut index) = (0, 0);
    while index < DEFINITIONS.len() {
        bits |= (DEFINITIONS[index].encoding.is_ascii_superset() as u64) << index;
        index += 1;
    }
    bits
};

/// One of the servers' character sets.
///
/// ```
/// use rowtide::value::Charset;
///
/// let gbk = Charset::from_name("gbk").unwrap();
/// assert_eq!(gbk.decode(b"\xBA\xD3 river"), "河 river");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Charset(u8);

impl Charset {
    /// Bytes that are not text.
    pub const BINARY: Self = Self(0);
    /// UTF-8.
    pub const UTF8MB4: Self = Self(1);
    /// UTF-8 of at most three bytes a character, also called `utf8`.
    pub const UTF8MB3: Self = Self(2);
    /// Windows-1252.
    pub const LATIN1: Self = Self(3);
    /// Seven-bit ASCII.
    pub const ASCII: Self = Self(4);

    /// Looks up a name in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = if name.eq_ignore_ascii_case("utf8") { "utf8mb3" } else { name };
        DEFINITIONS.iter().position(|known| known.name.eq_ignore_ascii_case(name)).map(|index| Self(index as u8))
    }

    /// The charset of a collation that the log names by number. MySQL and MariaDB never disagree on one.
    pub fn from_collation_id(id: u32) -> Option<Self> {
        let in_block = |names: &[&str], block: u32| Self::from_name(names[block as usize]);
        match id {
            0..256 => BY_COLLATION_ID[id as usize],
            // MySQL's `utf8mb4_*0900*`, which MariaDB 11.4 has as aliases under the same ids.
            256..=323 => Some(Self::UTF8MB4),
            // MariaDB reserves 32 ids for its own collations of each Unicode charset.
            576..768 => in_block(&["utf8mb3", "utf8mb4", "ucs2", "utf16", "utf16le", "utf32"], (id - 576) / 32),
            // MariaDB's NO PAD twins.
            1024..1280 => Self::from_collation_id(id - 1024),
            // MariaDB's `uca1400` collations.
            2048..3328 => in_block(&["utf8mb3", "utf8mb4", "ucs2", "utf16", "utf32"], (id - 2048) / 256),
            _ => None,
        }
    }

    /// The charset of a collation such as `latin1_bin`. MariaDB's `uca1400_ai_ci` and the like name none.
    pub fn from_collation_name(name: &str) -> Option<Self> {
        Self::from_name(name.split('_').next()?)
    }

    /// The server's name for it.
    pub fn name(self) -> &'static str {
        self.definition().name
    }

    /// The most bytes that one character takes.
    pub fn max_char_len(self) -> u8 {
        self.definition().max_char_len
    }

    /// Whether text made only of bytes below 0x80 reads as ASCII.
    #[inline]
    pub fn is_ascii_superset(self) -> bool {
        ASCII_SUPERSETS >> self.0 & 1 == 1
    }

    /// Whether well-formed text needs no conversion.
    #[inline]
    pub fn is_utf8(self) -> bool {
        self == Self::UTF8MB4 || self == Self::UTF8MB3
    }

    /// Appends what SELECT returns to a utf8mb4 client.
    ///
    /// As on the server, a code with no Unicode equivalent becomes `?`, and so does each ill-formed byte.
    /// Half of a surrogate pair, which the server would send as invalid UTF-8, becomes U+FFFD.
    pub fn decode_into(self, bytes: &[u8], out: &mut String) {
        match self.without_conversion(bytes) {
            Some(text) => out.push_str(text),
            None => self.transcode(bytes, out),
        }
    }

    /// The same text as [`Self::decode_into`], borrowed where no conversion is needed.
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        self.without_conversion(bytes).map(Cow::Borrowed).unwrap_or_else(|| {
            let mut text = String::with_capacity(bytes.len());
            self.transcode(bytes, &mut text);
            Cow::Owned(text)
        })
    }

    fn transcode(self, bytes: &[u8], out: &mut String) {
        static UTF8_TABLES: [Utf8Table; DEFINITIONS.len()] = [const { Utf8Table::new() }; _];
        self.definition().encoding.transcode(bytes, &UTF8_TABLES[usize::from(self.0)], out);
    }

    #[inline]
    fn without_conversion(self, bytes: &[u8]) -> Option<&str> {
        let possible = self.is_utf8() || self == Self::BINARY || (self.is_ascii_superset() && bytes.is_ascii());
        possible.then(|| simdutf8::basic::from_utf8(bytes).ok())?
    }

    #[inline]
    fn definition(self) -> &'static Definition {
        &DEFINITIONS[usize::from(self.0)]
    }
}

impl fmt::Debug for Charset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
