//! JSON strings. MySQL escapes exactly what the standard requires, so its documents and our output share this code.

use crate::value::word::push_with;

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
pub fn push_if_plain<const Q: usize>(out: &mut Vec<u8>, text: &[u8], quote: &[u8; Q]) -> bool {
    let mut plain = false;
    push_with(
        out,
        #[inline(always)]
        |room: &mut [u8; SHORT + 4]| {
            let inside = &mut room[Q..];
            plain = match text.len() {
                0 => true,
                1 => copy_ends::<1>(inside, text),
                2..4 => copy_ends::<2>(inside, text),
                4..8 => copy_ends::<4>(inside, text),
                8..=16 => copy_ends::<8>(inside, text),
                17..=32 => copy_ends::<16>(inside, text),
                33..=SHORT => copy_ends::<32>(inside, text),
                _ => false,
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
    let (head, tail) = (&text[..N], &text[tail_at..]);
    to[..N].copy_from_slice(head);
    to[tail_at..][..N].copy_from_slice(tail);
    // No early exit, so that this compiles to a few vector compares.
    let special = |byte: u8| ((byte as i8) < 0x20) | (byte == b'"') | (byte == b'\\');
    !head.iter().zip(tail).fold(false, |found, (&a, &b)| found | special(a) | special(b))
}
