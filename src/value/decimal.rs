//! DECIMAL.
//!
//! The server (`decimal2bin`) stores big-endian groups of nine digits in four bytes, counted outwards from the point,
//! with a shorter group at each end. It flips the first bit, and every bit of a negative number.

use std::fmt;

use super::digits::{POWERS_OF_TEN, push_padded, push_sign, push_unsigned};
use super::word::{big_endian, first_word};
use super::{Append, Error};

const GROUP_DIGITS: u8 = 9;
const GROUP_BASE: u64 = POWERS_OF_TEN[GROUP_DIGITS as usize];
/// The digits on one side of the point that fit a `u64` as whole groups.
const NARROW_DIGITS: u8 = 2 * GROUP_DIGITS;
/// The server's own ceiling. Columns stop at 65, but a decimal inside JSON can come from arithmetic.
const MAX_PRECISION: u8 = 81;

fn packed_len(digits: u8) -> u8 {
    digits / GROUP_DIGITS * 4 + (digits % GROUP_DIGITS).div_ceil(2)
}

/// The sizes that follow from a precision and scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DecimalShape {
    integer_digits: u8,
    scale: u8,
    integer_len: u8,
    fraction_len: u8,
}

impl DecimalShape {
    pub fn new(precision: u8, scale: u8) -> Result<Self, Error> {
        let integer_digits = precision.checked_sub(scale).filter(|_| (1..=MAX_PRECISION).contains(&precision));
        let integer_digits = integer_digits.ok_or(Error::Decimal)?;
        Ok(Self { integer_digits, scale, integer_len: packed_len(integer_digits), fraction_len: packed_len(scale) })
    }

    #[inline]
    pub fn len(self) -> usize {
        usize::from(self.integer_len) + usize::from(self.fraction_len)
    }

    /// The same shape if each side of the point can be read in one load, as for nearly every column.
    pub fn narrow(self) -> Option<NarrowShape> {
        let Self { integer_digits, scale, integer_len, fraction_len } = self;
        ((1..=NARROW_DIGITS).contains(&integer_digits) && scale <= GROUP_DIGITS).then(|| NarrowShape {
            scale,
            integer_len,
            integer_shift: 64 - 8 * integer_len,
            fraction_shift: 32 - 8 * fraction_len,
            integer_limit: POWERS_OF_TEN[usize::from(integer_digits)],
            fraction_limit: POWERS_OF_TEN[usize::from(scale)] as u32,
        })
    }

    /// How many digits each group has, before the point and after it.
    fn group_widths(self) -> (impl Iterator<Item = u8>, impl Iterator<Item = u8>) {
        let outwards =
            |digits: u8| (0..digits).step_by(GROUP_DIGITS.into()).map(move |at| (digits - at).min(GROUP_DIGITS));
        (outwards(self.integer_digits).rev(), outwards(self.scale))
    }

    /// Appends the stored form of a number as SELECT prints it, or returns `None` if it has another shape.
    #[inline]
    pub fn pack(self, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let (flip, text) = text.strip_prefix(b"-").map_or((0, text), |digits| (u32::MAX, digits));
        let (integer, fraction) =
            text.split_at(text.len().checked_sub(usize::from(self.scale) + usize::from(self.scale > 0))?);
        let integer = &integer[integer.len().saturating_sub(self.integer_digits.into())..];
        let (start, mut missing) = (out.len(), usize::from(self.integer_digits) - integer.len());
        let mut digits = [integer, fraction.get(1..).unwrap_or_default()].into_iter().flatten();
        let (integer_widths, fraction_widths) = self.group_widths();
        for width in integer_widths.chain(fraction_widths) {
            let given = usize::from(width).saturating_sub(missing);
            missing -= usize::from(width) - given;
            let group = digits
                .by_ref()
                .take(given)
                .try_fold(0, |group, &digit| Some(10 * group + char::from(digit).to_digit(10)?))?;
            let len = packed_len(width);
            out.push_prefix(&((group ^ flip) << (32 - 8 * len)).to_be_bytes(), len.into());
        }
        out[start] ^= 0x80;
        Some(())
    }

    /// Each group's value and width in digits.
    fn groups(self, packed: &[u8]) -> impl Iterator<Item = (u64, u8)> {
        let flip = if packed[0] < 0x80 { u64::MAX } else { 0 };
        let (integer, fraction) = self.group_widths();
        integer.chain(fraction).scan(0, move |at, width| {
            let len = usize::from(packed_len(width));
            let sign_bit = if *at == 0 { 0x80 << (8 * (len - 1)) } else { 0 };
            let group = big_endian(&packed[*at..], len) ^ flip >> (64 - 8 * len) ^ sign_bit;
            *at += len;
            Some((group, width))
        })
    }
}

/// A [`DecimalShape`] with all worked out that reading a value needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NarrowShape {
    scale: u8,
    integer_len: u8,
    integer_shift: u8,
    fraction_shift: u8,
    fraction_limit: u32,
    integer_limit: u64,
}

/// An exact decimal number with its column's scale.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Decimal<'a>(pub(super) Digits<'a>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Digits<'a> {
    Narrow { negative: bool, scale: u8, integer: u64, fraction: u64 },
    Wide { shape: DecimalShape, packed: &'a [u8] },
}

impl<'a> Decimal<'a> {
    /// Reads the number at the start of `input`, which must hold `shape.len()` bytes.
    pub(crate) fn unpack(input: &'a [u8], shape: DecimalShape) -> Result<Self, Error> {
        if let Some(narrow) = &shape.narrow() {
            return Self::unpack_narrow(input, narrow);
        }
        let packed = &input[..shape.len()];
        let valid = shape.groups(packed).all(|(group, width)| group < POWERS_OF_TEN[usize::from(width)]);
        valid.then_some(Self(Digits::Wide { shape, packed })).ok_or(Error::Decimal)
    }

    /// Like [`Self::unpack`], for a narrow shape.
    #[inline(always)]
    pub(crate) fn unpack_narrow(input: &[u8], shape: &NarrowShape) -> Result<Self, Error> {
        let first = first_word(input).swap_bytes() ^ 1 << 63;
        let second = first_word(input.get(shape.integer_len.into()..).unwrap_or_default()).swap_bytes();
        let flip = (first.cast_signed() >> 63).cast_unsigned();
        let (groups, fraction) = ((first ^ flip) >> shape.integer_shift, (second ^ flip) >> 32 >> shape.fraction_shift);
        let (high, low) = (groups >> 32, groups & 0xFFFF_FFFF);
        let integer = high * GROUP_BASE + low;
        if low >= GROUP_BASE || integer >= shape.integer_limit || fraction >= shape.fraction_limit.into() {
            return Err(Error::Decimal);
        }
        Ok(Self(Digits::Narrow { negative: flip != 0, scale: shape.scale, integer, fraction }))
    }

    /// The digits after the point.
    pub fn scale(self) -> u8 {
        match self.0 {
            Digits::Narrow { scale, .. } => scale,
            Digits::Wide { shape, .. } => shape.scale,
        }
    }

    /// Whether it is below zero.
    pub fn is_negative(self) -> bool {
        match self.0 {
            Digits::Narrow { negative, .. } => negative,
            Digits::Wide { packed, .. } => packed[0] < 0x80,
        }
    }

    /// The number times 10^scale, if that fits: always, up to a precision of 38.
    #[inline(always)]
    pub fn unscaled(self) -> Option<i128> {
        let magnitude = match self.0 {
            Digits::Narrow { scale, integer, fraction, .. } => {
                i128::from(integer) * i128::from(POWERS_OF_TEN[usize::from(scale)]) + i128::from(fraction)
            }
            Digits::Wide { shape, packed } => magnitude(shape, packed)?,
        };
        Some(if self.is_negative() { -magnitude } else { magnitude })
    }

    /// The number times 10^scale in big-endian two's complement, and the index of the first byte that is needed.
    pub fn unscaled_bytes(self) -> ([u8; 40], usize) {
        let mut bytes = [if self.is_negative() { 0xFF } else { 0 }; 40];
        match (self.unscaled(), self.0) {
            (Some(0), _) => bytes.fill(0),
            (Some(number), _) => bytes[24..].copy_from_slice(&number.to_be_bytes()),
            (None, Digits::Narrow { .. }) => unreachable!("27 digits fit an i128"),
            (None, Digits::Wide { shape, packed }) => {
                bytes.fill(0);
                for (group, width) in shape.groups(packed) {
                    let mut carry = if self.is_negative() { -(group as i64) } else { group as i64 };
                    for byte in bytes.iter_mut().rev() {
                        carry += i64::from(*byte) * POWERS_OF_TEN[usize::from(width)] as i64;
                        (*byte, carry) = (carry as u8, carry >> 8);
                    }
                }
            }
        }
        let repeats_sign = |pair: &&[u8]| pair[0] as i8 == pair[1] as i8 >> 7;
        (bytes, bytes.windows(2).take_while(repeats_sign).count())
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        match self.unscaled() {
            // Both operands are exact, so the division rounds once.
            Some(number) if number.unsigned_abs() < 1 << 53 && self.scale() <= NARROW_DIGITS => {
                number as i64 as f64 / POWERS_OF_TEN[usize::from(self.scale())] as f64
            }
            _ => self.to_string().parse().unwrap_or(f64::NAN),
        }
    }

    /// Appends the number as SELECT prints it, such as `-0.50`.
    pub fn write_to(&self, out: &mut Vec<u8>) {
        if let (false, Digits::Wide { shape, packed }) = (self.write_if_narrow(out, b""), self.0) {
            write_groups(shape, packed, out);
        }
    }

    /// Appends the number between two `quote`s if it has one of the common shapes, and returns whether it did.
    #[inline(always)]
    pub(crate) fn write_if_narrow<const Q: usize>(&self, out: &mut impl Append, quote: &[u8; Q]) -> bool {
        let Digits::Narrow { negative, scale, integer, fraction } = self.0 else { return false };
        out.push_all(quote);
        push_sign(out, negative);
        push_unsigned(out, integer);
        if scale > 0 {
            out.push_all(b".");
            push_padded(out, fraction, scale.into());
        }
        out.push_all(quote);
        true
    }
}

fn magnitude(shape: DecimalShape, packed: &[u8]) -> Option<i128> {
    let append = |sum: i128, (group, width): (u64, u8)| {
        sum.checked_mul(POWERS_OF_TEN[usize::from(width)].into())?.checked_add(group.into())
    };
    shape.groups(packed).try_fold(0, append)
}

fn write_groups(shape: DecimalShape, packed: &[u8], out: &mut Vec<u8>) {
    push_sign(out, packed[0] < 0x80);
    let mut groups = shape.groups(packed);
    let integer_groups = shape.integer_digits.div_ceil(GROUP_DIGITS).into();
    let mut integer = groups.by_ref().take(integer_groups).skip_while(|&(group, _)| group == 0);
    push_unsigned(out, integer.next().map_or(0, |(group, _)| group));
    integer.for_each(|(group, width)| push_padded(out, group, width.into()));
    if shape.scale > 0 {
        out.push(b'.');
        groups.for_each(|(group, width)| push_padded(out, group, width.into()));
    }
}

display_by_write_to!(Decimal<'_>);

impl fmt::Debug for Decimal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
