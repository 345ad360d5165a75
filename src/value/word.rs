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

/// Appends the first `len` bytes of `block`.
#[inline(always)]
pub fn push_prefix<const N: usize>(out: &mut Vec<u8>, block: &[u8; N], len: usize) {
    let end = out.len() + len;
    out.extend_from_slice(block);
    out.truncate(end);
}

/// Lets `fill` write up to `N` bytes in place, and keeps as many as it returns.
#[inline(always)]
pub fn push_with<const N: usize>(out: &mut Vec<u8>, fill: impl FnOnce(&mut [u8; N]) -> usize) {
    let start = out.len();
    out.extend_from_slice(&[0; N]);
    let len = out.last_chunk_mut().map_or(0, fill);
    out.truncate(start + len);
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
