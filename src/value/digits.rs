//! Decimal digits, eight to a machine word. Integers, DECIMAL and the temporal types all print through these.

use super::word::Append;

pub const POWERS_OF_TEN: [u64; 20] = {
    let mut powers = [1; 20];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

const EIGHT_DIGITS: u64 = POWERS_OF_TEN[8];
const ZEROS: u64 = u64::from_le_bytes(*b"00000000");

/// Splits each lane, a number below 100, into its tens and, one byte up, its ones.
#[inline(always)]
fn split_pairs(lanes: u64, lane_mask: u64) -> u64 {
    let tens = ((lanes * 103) >> 10) & lane_mask;
    tens + ((lanes - 10 * tens) << 8)
}

/// The eight digits of a number below 10^8, one in each byte, the first in the lowest.
#[inline(always)]
fn spread(number: u64) -> u64 {
    let number = number as u32;
    let halves = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let hundreds = ((halves * 10_486) >> 20) & 0x7F_0000_007F;
    split_pairs(hundreds + ((halves - 100 * hundreds) << 16), 0x000F_000F_000F_000F)
}

/// A number below 10^8 with leading zeros, as little-endian text.
#[inline(always)]
pub fn eight(number: u64) -> u64 {
    spread(number) | ZEROS
}

/// Three numbers below 100 in the layout of `template`, such as `00:00:00`.
#[inline(always)]
pub fn three_pairs([first, second, third]: [u8; 3], template: &[u8; 8]) -> [u8; 8] {
    let lanes = u64::from(first) | u64::from(second) << 24 | u64::from(third) << 48;
    (split_pairs(lanes, 0x000F_0000_0F00_000F) | u64::from_le_bytes(*template)).to_le_bytes()
}

#[inline(always)]
fn push_leading(out: &mut impl Append, number: u64) {
    let digits = spread(number);
    let zeros = (digits | 1 << 56).trailing_zeros() / 8;
    out.push_prefix(&((digits | ZEROS) >> (8 * zeros)).to_le_bytes(), 8 - zeros as usize);
}

#[inline(always)]
pub fn push_unsigned(out: &mut impl Append, number: u64) {
    if number < EIGHT_DIGITS {
        return push_leading(out, number);
    }
    let high = number / EIGHT_DIGITS;
    if high < EIGHT_DIGITS {
        push_leading(out, high);
    } else {
        push_leading(out, high / EIGHT_DIGITS);
        out.push_all(&eight(high % EIGHT_DIGITS).to_le_bytes());
    }
    out.push_all(&eight(number % EIGHT_DIGITS).to_le_bytes());
}

#[inline(always)]
pub fn push_sign(out: &mut impl Append, negative: bool) {
    out.push_prefix(b"-", usize::from(negative));
}

#[inline(always)]
pub fn push_signed(out: &mut impl Append, number: i64) {
    push_sign(out, number < 0);
    push_unsigned(out, number.unsigned_abs());
}

/// Appends exactly `width` digits, one to nine, of a number that has no more.
#[inline(always)]
pub fn push_padded(out: &mut impl Append, mut number: u64, mut width: usize) {
    if width > 8 {
        out.push_all(&[b'0' + (number / EIGHT_DIGITS) as u8]);
        (number, width) = (number % EIGHT_DIGITS, 8);
    }
    out.push_prefix(&(eight(number) >> (64 - 8 * width)).to_le_bytes(), width);
}
