//! JSON strings. MySQL escapes exactly what the standard requires, so its documents and our output share this code.

use crate::value::Append;
use crate::value::scan::{Block, Lanes, find};
use crate::value::word::partial_word;

/// Up to this length, setting up the SIMD escaper costs more than it saves.
const SHORT: usize = 64;
/// The escaper reserves six times its input, so long text goes in pieces.
const PIECE: usize = 1 << 16;

/// Appends `text` as a JSON string.
pub fn push_string(out: &mut Vec<u8>, text: &str) {
    let (first, mut rest) = text.split_at(text.floor_char_boundary(PIECE));
    json_escape_simd::escape_into(first, out);
    while !rest.is_empty() {
        let (piece, seam) = (&rest[..rest.floor_char_boundary(PIECE)], out.len() - 1);
        json_escape_simd::escape_into(piece, out);
        out.drain(seam..seam + 2);
        rest = &rest[piece.len()..];
    }
}

/// Appends `text` between `open` and `close` if it is short, needs no escapes, and is ASCII or, with `may_be_utf8`,
/// well-formed UTF-8. Returns whether it did.
#[inline(always)]
pub fn push_if_plain<const O: usize, const C: usize>(
    out: &mut impl Append,
    (open, close): (&[u8; O], &[u8; C]),
    text: &[u8],
    may_be_utf8: bool,
) -> bool {
    let mut plain = false;
    out.push_with(
        #[inline(always)]
        |room: &mut [u8; SHORT + 8]| {
            let (inside, len) = (&mut room[O..], text.len());
            let special = if len > SHORT {
                return 0;
            } else if len > 32 {
                copy_blocks(inside, text, [0, 16, len - 32, len - 16])
            } else if len > 16 {
                copy_blocks(inside, text, [0, len - 16])
            } else if let Some((head, tail)) = text.first_chunk().zip(text.last_chunk()) {
                inside[..8].copy_from_slice(head);
                inside[len - 8..len].copy_from_slice(tail);
                is_special(Block::from_words(u64::from_le_bytes(*head), u64::from_le_bytes(*tail))).to_bitmask()
            } else {
                let word = partial_word(text);
                inside[..8].copy_from_slice(&word.to_le_bytes());
                is_special(Block::from_words(word, 0)).to_bitmask() & ((1 << len) - 1)
            };
            plain = special == 0 || (may_be_utf8 && is_unescaped_utf8(text));
            inside[len..][..C].copy_from_slice(close);
            room[..O].copy_from_slice(open);
            if plain { O + len + C } else { 0 }
        },
    );
    plain
}

/// Copies the blocks at `starts`, which may overlap. The result is zero if none has a special byte.
#[inline(always)]
fn copy_blocks<const N: usize>(to: &mut [u8], text: &[u8], starts: [usize; N]) -> u32 {
    let mut special = Lanes::ZERO;
    for start in starts {
        if let Some(block) = text[start..].first_chunk() {
            to[start..][..16].copy_from_slice(block);
            special |= is_special(Block::new(*block));
        }
    }
    special.to_bitmask()
}

#[inline]
fn is_special(block: Block) -> Lanes {
    block.is_control_or_high() | block.is(b'"') | block.is(b'\\')
}

#[inline(never)]
fn is_unescaped_utf8(text: &[u8]) -> bool {
    find(text, |block| block.is_control() | block.is(b'"') | block.is(b'\\')).is_none() && {
        // The validator uses SIMD only for whole blocks.
        let mut padded = [0; SHORT];
        padded[..text.len()].copy_from_slice(text);
        simdutf8::basic::from_utf8(&padded).is_ok()
    }
}
