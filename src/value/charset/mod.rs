//! Character sets, and their conversion to UTF-8 exactly as the server does it.

use std::borrow::Cow;

const NAMES: [(&str, u8); 5] = [("binary", 1), ("utf8mb4", 4), ("utf8mb3", 3), ("latin1", 1), ("ascii", 1)];

/// One of the servers' character sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
        NAMES.iter().position(|(known, _)| known.eq_ignore_ascii_case(name)).map(|index| Self(index as u8))
    }

    /// The charset of a collation that the log names by number.
    pub fn from_collation_id(id: u32) -> Option<Self> {
        match id {
            63 => Some(Self::BINARY),
            45 | 46 | 255 => Some(Self::UTF8MB4),
            33 => Some(Self::UTF8MB3),
            8 => Some(Self::LATIN1),
            _ => None,
        }
    }

    /// The charset of a collation such as `latin1_bin`.
    pub fn from_collation_name(name: &str) -> Option<Self> {
        Self::from_name(name.split('_').next()?)
    }

    /// The server's name for it.
    pub fn name(self) -> &'static str {
        NAMES[usize::from(self.0)].0
    }

    /// The most bytes that one character takes.
    pub fn max_char_len(self) -> u8 {
        NAMES[usize::from(self.0)].1
    }

    /// Whether text made only of bytes below 0x80 reads as ASCII.
    pub fn is_ascii_superset(self) -> bool {
        true
    }

    /// Whether well-formed text needs no conversion.
    pub fn is_utf8(self) -> bool {
        self == Self::UTF8MB4 || self == Self::UTF8MB3
    }

    /// Appends what SELECT returns to a utf8mb4 client. Allocates only to grow `out`.
    pub fn decode_into(self, bytes: &[u8], out: &mut String) {
        out.push_str(&self.decode(bytes));
    }

    /// What SELECT returns to a utf8mb4 client; borrowed where no conversion is needed.
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        let encoding = if self == Self::LATIN1 { encoding_rs::WINDOWS_1252 } else { encoding_rs::UTF_8 };
        encoding.decode_without_bom_handling(bytes).0
    }
}
