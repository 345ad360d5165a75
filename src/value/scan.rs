//! Searching bytes, sixteen at a time.

use wide::i8x16;

use super::word::{first_word, partial_word};

/// Sixteen bytes. Each test gives all ones in the lanes that pass it, so tests combine with `|`.
#[derive(Clone, Copy)]
pub struct Block(i8x16);

pub type Lanes = i8x16;

impl Block {
    #[inline]
    pub fn new(bytes: [u8; 16]) -> Self {
        Self(i8x16::from_array(bytes.map(u8::cast_signed)))
    }

    #[inline]
    pub fn from_words(first: u64, second: u64) -> Self {
        Self(wide::bytemuck::cast([first.to_le(), second.to_le()]))
    }

    #[inline]
    pub fn is(self, byte: u8) -> Lanes {
        self.0.simd_eq(i8x16::splat(byte.cast_signed()))
    }

    /// Below a space.
    #[inline]
    pub fn is_control(self) -> Lanes {
        Self(self.0 & i8x16::splat(!0x1F)).is(0)
    }

    /// Below a space, or beyond ASCII.
    #[inline]
    pub fn is_control_or_high(self) -> Lanes {
        self.0.simd_lt(i8x16::splat(0x20))
    }
}

/// The index of the first byte that passes `test`.
#[inline(always)]
pub fn find(bytes: &[u8], test: impl Fn(Block) -> Lanes) -> Option<usize> {
    let first = |block: Block| Some(test(block).to_bitmask()).filter(|&bits| bits != 0).map(u32::trailing_zeros);
    let Some(last) = bytes.last_chunk::<16>() else {
        let (low, high) =
            bytes.get(8..).map_or_else(|| (partial_word(bytes), 0), |rest| (first_word(bytes), partial_word(rest)));
        return first(Block::from_words(low, high)).map(|at| at as usize).filter(|&at| at < bytes.len());
    };
    for (index, block) in bytes.as_chunks().0.iter().enumerate() {
        if let Some(at) = first(Block::new(*block)) {
            return Some(16 * index + at as usize);
        }
    }
    first(Block::new(*last)).map(|at| bytes.len() - 16 + at as usize)
}

/// How many of their first bytes are equal. It need not count beyond `enough`.
#[inline(always)]
pub fn common_prefix(a: &[u8], b: &[u8], enough: usize) -> usize {
    let mut len = 0;
    while len < enough {
        let Some((a, b)) = a[len..].first_chunk().zip(b[len..].first_chunk()) else {
            return len + a[len..].iter().zip(&b[len..]).take_while(|(a, b)| a == b).count();
        };
        match Block::new(*a).0.simd_eq(Block::new(*b).0).to_bitmask().trailing_ones() {
            16 => len += 16,
            equal => return len + equal as usize,
        }
    }
    len
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_first_byte_at_any_place_in_any_length() {
        for len in 0..50 {
            assert_eq!(find(&vec![b'a'; len], Block::is_control), None);
            for at in 0..len {
                let mut text = vec![0xE2; len];
                (text[at], text[len - 1]) = (b'\n', 0);
                assert_eq!(find(&text, Block::is_control), Some(at));
            }
        }
    }
}
