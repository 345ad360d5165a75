//! Decimal digits. Integers, DECIMAL and the temporal types all print through these.

use super::Append;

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

/// Each number below 10,000, with leading zeros.
static FOUR_DIGITS: [[u8; 4]; 10_000] = {
    let (mut all, mut at) = ([[b'0'; 4]; 10_000], 0);
    while at < 4 * all.len() {
        all[at / 4][at % 4] += (at as u64 / 4 / POWERS_OF_TEN[3 - at % 4] % 10) as u8;
        at += 1;
    }
    all
};

/// A number below 100, with a leading zero.
#[inline]
pub fn two(number: u8) -> [u8; 2] {
    let [_, _, tens, ones] = four(number.into());
    [tens, ones]
}

/// A number below 10,000, with leading zeros.
#[inline]
pub fn four(number: u32) -> [u8; 4] {
    FOUR_DIGITS[(number as usize).min(9999)]
}

/// A number below 10^8 with leading zeros, as little-endian text.
#[inline]
pub fn eight(number: u64) -> u64 {
    let half = |number: u32| u64::from(u32::from_le_bytes(four(number)));
    half(number as u32 / 10_000) | half(number as u32 % 10_000) << 32
}

#[inline(always)]
fn push_leading(out: &mut impl Append, number: u64) {
    let digits = eight(number);
    // The last digit stays, even if it is a zero.
    let zeros = (digits ^ ZEROS >> 8).trailing_zeros() / 8;
    out.push_prefix(&(digits >> (8 * zeros)).to_le_bytes(), 8 - zeros as usize);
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

#[inline]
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
