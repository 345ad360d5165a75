//! Loads and stores of a few bytes as one fixed-size move, where a variable length would cost a `memcpy` call.

/// The big-endian number in the first `len` bytes (0 to 8) of `input`, which must hold that many.
#[inline(always)]
pub fn big_endian(input: &[u8], len: usize) -> u64 {
    u64::from_be_bytes(first_word(input)).unbounded_shr(64 - 8 * len as u32)
}

/// The little-endian number in the first `len` bytes (1 to 8) of `input`, which must hold that many.
#[inline(always)]
pub fn little_endian(input: &[u8], len: usize) -> u64 {
    u64::from_le_bytes(first_word(input)) & (u64::MAX >> (64 - 8 * len))
}

#[inline(always)]
fn first_word(input: &[u8]) -> [u8; 8] {
    match input.first_chunk() {
        Some(word) => *word,
        None => input.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)).to_le_bytes(),
    }
}

/// A buffer for short pieces of text, each written as a block of fixed size: a `Vec<u8>`, for one.
pub trait Append {
    /// Lets `fill` write up to `N` bytes in place, and keeps as many as it returns.
    fn push_with<const N: usize>(&mut self, fill: impl FnOnce(&mut [u8; N]) -> usize);

    /// Appends the first `len` bytes of `block`.
    #[inline(always)]
    fn push_prefix<const N: usize>(&mut self, block: &[u8; N], len: usize) {
        self.push_with(
            #[inline(always)]
            |room| {
                *room = *block;
                len
            },
        );
    }

    /// Appends all of `block`.
    #[inline(always)]
    fn push_all<const N: usize>(&mut self, block: &[u8; N]) {
        self.push_prefix(block, N);
    }
}

impl Append for Vec<u8> {
    #[inline(always)]
    fn push_with<const N: usize>(&mut self, fill: impl FnOnce(&mut [u8; N]) -> usize) {
        let start = self.len();
        self.extend_from_slice(&[0; N]);
        let len = match self.last_chunk_mut() {
            Some(room) => fill(room),
            None => 0,
        };
        self.truncate(start + len);
    }
}

/// Room for 127 bytes of text, and for the largest block to start at the last of them.
pub const WINDOW_LEN: usize = 128 + 72;

/// Room that is known to be large enough, so that appending needs no checks.
pub struct Window<'a> {
    room: &'a mut [u8; WINDOW_LEN],
    len: usize,
}

impl<'a> Window<'a> {
    #[inline(always)]
    pub fn new(room: &'a mut [u8; WINDOW_LEN]) -> Self {
        Self { room, len: 0 }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }
}

impl Append for Window<'_> {
    #[inline(always)]
    fn push_with<const N: usize>(&mut self, fill: impl FnOnce(&mut [u8; N]) -> usize) {
        const { assert!(N <= WINDOW_LEN - 128) };
        debug_assert!(self.len < 128);
        if let Some(room) = self.room[self.len % 128..].first_chunk_mut() {
            self.len += fill(room);
        }
    }
}

/// Takes the protocol's length-encoded integer from the front of `input`: one byte, or a marker and 2, 3 or 8.
#[inline(always)]
pub fn length_encoded(input: &mut &[u8]) -> Option<u64> {
    let len = match *input.split_off_first()? {
        small @ ..=250 => return Some(small.into()),
        252 => 2,
        253 => 3,
        254 => 8,
        _ => return None,
    };
    Some(little_endian(input.split_off(..len)?, len))
}
