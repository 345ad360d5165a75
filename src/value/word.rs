//! Loads of a few bytes as one fixed-size move, where a variable length would cost a `memcpy` call.

/// The first eight bytes of `input` as a little-endian number. Any that are missing count as zeros.
#[inline]
pub fn first_word(input: &[u8]) -> u64 {
    #[cold]
    fn at_the_end(input: &[u8]) -> u64 {
        partial_word(input)
    }
    input.first_chunk().map_or_else(|| at_the_end(input), |word| u64::from_le_bytes(*word))
}

/// Up to eight bytes as a little-endian number.
#[inline(always)]
pub fn partial_word(input: &[u8]) -> u64 {
    let half = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes));
    let byte = |at: usize| u64::from(input[at]) << (8 * at);
    match input.first_chunk().zip(input.last_chunk()) {
        Some((first, last)) => half(first) | half(last) << (8 * (input.len() - 4)),
        None if input.is_empty() => 0,
        None => byte(0) | byte(input.len() / 2) | byte(input.len() - 1),
    }
}

/// The big-endian number in the first `len` bytes (0 to 8) of `input`, which must hold that many.
#[inline]
pub fn big_endian(input: &[u8], len: usize) -> u64 {
    first_word(input).swap_bytes().unbounded_shr(64 - 8 * len as u32)
}

/// The little-endian number in the first `len` bytes (1 to 8) of `input`, which must hold that many.
#[inline]
pub fn little_endian(input: &[u8], len: usize) -> u64 {
    first_word(input) & (u64::MAX >> (64 - 8 * len))
}

/// Takes the protocol's length-encoded integer from the front of `input`: one byte, or a marker and 2, 3 or 8.
#[inline]
pub fn length_encoded(input: &mut &[u8]) -> Option<u64> {
    let len = match *input.split_off_first()? {
        small @ ..=250 => return Some(small.into()),
        252 => 2,
        253 => 3,
        254 => 8,
        _ => return None,
    };
    input.split_off(..len).map(partial_word)
}
