//! JSON strings. MySQL escapes exactly what the standard requires, so its documents and our output share this code.

use crate::value::word::Append;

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

/// Appends `text` between two `quote`s if it is short, ASCII and needs no escapes. Returns whether it did.
#[inline(always)]
pub fn push_if_plain<const Q: usize>(out: &mut impl Append, text: &[u8], quote: &[u8; Q]) -> bool {
    let mut plain = false;
    out.push_with(
        #[inline(always)]
        |room: &mut [u8; SHORT + 4]| {
            let inside = &mut room[Q..];
            plain = match text.len() {
                8..=16 => copy_ends::<8>(inside, text),
                4..8 => copy_ends::<4>(inside, text),
                17..=32 => copy_ends::<16>(inside, text),
                33..=SHORT => copy_ends::<32>(inside, text),
                2..4 => copy_ends::<2>(inside, text),
                1 => copy_ends::<1>(inside, text),
                len => len == 0,
            };
            if !plain {
                return 0;
            }
            inside[text.len()..][..Q].copy_from_slice(quote);
            room[..Q].copy_from_slice(quote);
            text.len() + 2 * Q
        },
    );
    plain
}

/// Copies text of `N` to `2 * N` bytes as two overlapping blocks, and returns whether it is plain.
#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [u8], text: &[u8]) -> bool {
    let tail_at = text.len() - N;
    let (head, tail) = (&text[..N], &text[tail_at..][..N]);
    to[..N].copy_from_slice(head);
    to[tail_at..][..N].copy_from_slice(tail);
    let mut special = 0;
    for at in (0..N).step_by(8) {
        special |= special_bytes(&head[at..N.min(at + 8)]) | special_bytes(&tail[at..N.min(at + 8)]);
    }
    special == 0
}

/// Not zero if any of up to eight bytes is a control character, a quote, a backslash, or beyond ASCII.
#[inline(always)]
fn special_bytes(bytes: &[u8]) -> u64 {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    let mut word = [b'a'; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    let word = u64::from_le_bytes(word);
    // A subtraction sets a byte's top bit where that byte was too small.
    let equal = |byte: u8| (word ^ each(byte)).wrapping_sub(each(1));
    (word | word.wrapping_sub(each(b' ')) | equal(b'"') | equal(b'\\')) & each(0x80)
}
