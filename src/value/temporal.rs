//! Dates and times. They are kept as the server keeps them, so zero dates and 838-hour times are ordinary values.

use super::digits::{POWERS_OF_TEN, four, push_sign, two};
use super::{Append, Error};

const MICROS: u32 = 1_000_000;
const SECONDS_PER_DAY: u32 = 86_400;
/// From 0000-03-01, where the calendar's 400-year cycle starts, to 1970-01-01.
const DAYS_TO_EPOCH: u32 = 719_468;

fn if_in_range<T>(value: T, in_range: bool) -> Result<T, Error> {
    if in_range { Ok(value) } else { Err(Error::Temporal) }
}

/// A calendar date. Any part may be zero, and the day may be one that the month lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date {
    /// 0 to 9999.
    pub year: u16,
    /// 0 to 12.
    pub month: u8,
    /// 0 to 31.
    pub day: u8,
}

impl Date {
    /// From a DATE column: the year, four bits of month and five of day.
    #[inline]
    pub(crate) fn from_bits(bits: u64) -> Result<Self, Error> {
        let date = Self { year: (bits >> 9) as u16, month: (bits >> 5 & 15) as u8, day: (bits & 31) as u8 };
        if_in_range(date, (date.year <= 9999) & (date.month <= 12))
    }

    #[inline]
    fn from_epoch_days(days: u32) -> Self {
        // Years that start in March end in the leap day, which makes month lengths a linear function.
        let quarter_days = 4 * (days + DAYS_TO_EPOCH) + 3;
        let (century, in_century) = (quarter_days / 146_097, (quarter_days % 146_097) | 3);
        let (year, day_of_year) = (100 * century + in_century / 1461, in_century % 1461 / 4);
        let fifths = 5 * day_of_year + 2;
        let (month, day) = (fifths / 153 + 3, fifths % 153 / 5 + 1);
        let next_year = u32::from(month > 12);
        Self { year: (year + next_year) as u16, month: (month - 12 * next_year) as u8, day: day as u8 }
    }

    /// Days since 1970-01-01, or `None` for a date that the calendar lacks.
    pub fn epoch_days(self) -> Option<i32> {
        let leap = self.year.is_multiple_of(4) && (!self.year.is_multiple_of(100) || self.year.is_multiple_of(400));
        let lengths = [0, 31, 28 + u8::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
        if !(1..=*lengths.get(usize::from(self.month))?).contains(&self.day) {
            return None;
        }
        let year = i32::from(self.year) - i32::from(self.month <= 2);
        let day_of_year = (153 * ((i32::from(self.month) + 9) % 12) + 2) / 5 + i32::from(self.day) - 1;
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        Some(365 * year + leap_days + day_of_year - DAYS_TO_EPOCH as i32)
    }

    #[inline]
    fn fill(self, text: &mut [u8]) {
        text[..4].copy_from_slice(&four(self.year.into()));
        fill_pairs(&mut text[4..], b'-', [self.month, self.day]);
    }

    /// Appends `YYYY-MM-DD`.
    #[inline(always)]
    pub fn write_to(&self, out: &mut impl Append) {
        out.push_with(
            #[inline(always)]
            |text: &mut [u8; 10]| {
                self.fill(text);
                text.len()
            },
        );
    }
}

/// A signed duration of up to 838 hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Time {
    /// Whether the whole duration is below zero.
    pub negative: bool,
    /// 0 to 838.
    pub hours: u16,
    /// 0 to 59.
    pub minutes: u8,
    /// 0 to 59.
    pub seconds: u8,
    /// 0 to 999,999.
    pub micros: u32,
    /// How many fraction digits the column has, 0 to 6.
    pub fraction_digits: u8,
}

impl Time {
    #[inline]
    fn new(negative: bool, [hours, minutes, seconds, micros]: [u64; 4], fraction_digits: u8) -> Result<Self, Error> {
        let in_range = (hours <= 838) & (minutes < 60) & (seconds < 60) & (micros < MICROS.into());
        let (hours, minutes, seconds, micros) = (hours as u16, minutes as u8, seconds as u8, micros as u32);
        if_in_range(Self { negative, hours, minutes, seconds, micros, fraction_digits }, in_range)
    }

    /// From the server's packed clock: hours, then six bits each of minutes and seconds.
    #[inline]
    pub(crate) fn from_parts(negative: bool, clock: u64, micros: u64, fraction_digits: u8) -> Result<Self, Error> {
        Self::new(negative, [clock >> 12, clock >> 6 & 63, clock & 63, micros], fraction_digits)
    }

    /// From the number ±HHMMSS, as before MySQL 5.6.
    pub(crate) fn from_decimal_digits(number: i64) -> Result<Self, Error> {
        let digits = number.unsigned_abs();
        Self::new(number < 0, [digits / 10_000, digits / 100 % 100, digits % 100, 0], 0)
    }

    /// From MariaDB 5.3's count of fraction units, which starts at minus 839 hours.
    pub(crate) fn from_ticks(ticks: u64, fraction_digits: u8) -> Result<Self, Error> {
        let micros = (ticks * micros_per_tick(fraction_digits)) as i64 - 839 * 3600 * i64::from(MICROS);
        let (seconds, fraction) =
            (micros.unsigned_abs() / u64::from(MICROS), micros.unsigned_abs() % u64::from(MICROS));
        Self::new(micros < 0, [seconds / 3600, seconds / 60 % 60, seconds % 60, fraction], fraction_digits)
    }

    /// The whole duration in microseconds.
    pub fn total_micros(self) -> i64 {
        let seconds = (i64::from(self.hours) * 60 + i64::from(self.minutes)) * 60 + i64::from(self.seconds);
        (seconds * i64::from(MICROS) + i64::from(self.micros)) * if self.negative { -1 } else { 1 }
    }

    /// Appends the duration as SELECT prints it, such as `-838:59:59.000`.
    #[inline(always)]
    pub fn write_to(&self, out: &mut impl Append) {
        push_sign(out, self.negative);
        out.push_prefix(&[b'0' + (self.hours / 100) as u8], usize::from(self.hours >= 100));
        out.push_with(
            #[inline(always)]
            |text: &mut [u8; 16]| {
                let clock = [(self.hours % 100) as u8, self.minutes, self.seconds];
                fill_clock(text, clock, self.micros, self.fraction_digits)
            },
        );
    }
}

pub(crate) fn micros_per_tick(fraction_digits: u8) -> u64 {
    POWERS_OF_TEN[usize::from(6 - fraction_digits)]
}

/// Writes two digits of each number, after a `separator`.
#[inline]
fn fill_pairs(text: &mut [u8], separator: u8, [first, second]: [u8; 2]) {
    (text[0], text[3]) = (separator, separator);
    text[1..3].copy_from_slice(&two(first));
    text[4..6].copy_from_slice(&two(second));
}

/// Writes `HH:MM:SS` and any fraction into 15 bytes, and returns how many count.
#[inline(always)]
fn fill_clock(text: &mut [u8], [hours, rest @ ..]: [u8; 3], micros: u32, fraction_digits: u8) -> usize {
    text[..2].copy_from_slice(&two(hours));
    fill_pairs(&mut text[2..], b':', rest);
    if fraction_digits == 0 {
        return 8;
    }
    text[8] = b'.';
    text[9..11].copy_from_slice(&two((micros / 10_000) as u8));
    text[11..15].copy_from_slice(&four(micros % 10_000));
    9 + usize::from(fraction_digits)
}

/// A date and a time of day, in no time zone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DateTime {
    /// The date, which may be zero.
    pub date: Date,
    /// 0 to 23.
    pub hour: u8,
    /// 0 to 59.
    pub minute: u8,
    /// 0 to 59.
    pub second: u8,
    /// 0 to 999,999.
    pub micros: u32,
    /// How many fraction digits the column has, 0 to 6.
    pub fraction_digits: u8,
}

impl DateTime {
    #[inline]
    fn new([year, month, day]: [u64; 3], [hour, minute, second, micros]: [u64; 4], digits: u8) -> Result<Self, Error> {
        let in_range = (year <= 9999) & (hour < 24) & (minute < 60) & (second < 60) & (micros < MICROS.into());
        let date = Date { year: year as u16, month: month as u8, day: day as u8 };
        let (hour, minute, second, micros) = (hour as u8, minute as u8, second as u8, micros as u32);
        if_in_range(Self { date, hour, minute, second, micros, fraction_digits: digits }, in_range)
    }

    /// From the server's packed form: year × 13 + month, then five bits each of day and hour and six each of minute
    /// and second.
    #[inline]
    pub(crate) fn from_packed(bits: u64, micros: u64, fraction_digits: u8) -> Result<Self, Error> {
        let months = (bits >> 22) as u32;
        let date = [(months / 13).into(), (months % 13).into(), bits >> 17 & 31];
        Self::new(date, [bits >> 12 & 31, bits >> 6 & 63, bits & 63, micros], fraction_digits)
    }

    /// From the number YYYYMMDDHHMMSS, as before MySQL 5.6.
    pub(crate) fn from_decimal_digits(digits: u64) -> Result<Self, Error> {
        let pair = |from_right: usize| digits / POWERS_OF_TEN[2 * from_right] % 100;
        if_in_range((), pair(4) <= 12 && pair(3) <= 31)?;
        Self::new([digits / POWERS_OF_TEN[10], pair(4), pair(3)], [pair(2), pair(1), pair(0), 0], 0)
    }

    /// From MariaDB 5.3's count of fraction units, in years of 13 months of 32 days.
    pub(crate) fn from_ticks(ticks: u64, fraction_digits: u8) -> Result<Self, Error> {
        let mut rest = ticks.checked_mul(micros_per_tick(fraction_digits)).ok_or(Error::Temporal)?;
        let [micros, second, minute, hour, day, month] = [MICROS.into(), 60, 60, 24, 32, 13].map(|base: u64| {
            let part = rest % base;
            rest /= base;
            part
        });
        Self::new([rest, month, day], [hour, minute, second, micros], fraction_digits)
    }

    /// Microseconds since 1970-01-01 00:00:00, or `None` for a date that the calendar lacks.
    pub fn epoch_micros(self) -> Option<i64> {
        let hours = i64::from(self.date.epoch_days()?) * 24 + i64::from(self.hour);
        let seconds = (hours * 60 + i64::from(self.minute)) * 60 + i64::from(self.second);
        Some(seconds * i64::from(MICROS) + i64::from(self.micros))
    }

    /// Appends `YYYY-MM-DD HH:MM:SS` and the column's fraction digits.
    #[inline(always)]
    pub fn write_to(&self, out: &mut impl Append) {
        out.push_with(
            #[inline(always)]
            |text: &mut [u8; 27]| {
                self.date.fill(text);
                text[10] = b' ';
                let clock = [self.hour, self.minute, self.second];
                11 + fill_clock(&mut text[11..], clock, self.micros, self.fraction_digits)
            },
        );
    }
}

/// An instant. All zeros stands for `0000-00-00 00:00:00`, not for 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    /// Seconds since 1970-01-01 00:00:00 UTC.
    pub seconds: u32,
    /// 0 to 999,999.
    pub micros: u32,
    /// How many fraction digits the column has, 0 to 6.
    pub fraction_digits: u8,
}

impl Timestamp {
    #[inline]
    pub(crate) fn new(seconds: u64, micros: u64, fraction_digits: u8) -> Result<Self, Error> {
        if_in_range(Self { seconds: seconds as u32, micros: micros as u32, fraction_digits }, micros < MICROS.into())
    }

    /// From MariaDB 5.3's seconds and fraction units.
    pub(crate) fn from_ticks(seconds: u64, ticks: u64, fraction_digits: u8) -> Result<Self, Error> {
        Self::new(seconds, ticks * micros_per_tick(fraction_digits), fraction_digits)
    }

    /// The date and time in UTC.
    #[inline(always)]
    pub fn to_utc(self) -> DateTime {
        let Self { seconds, micros, fraction_digits } = self;
        let date =
            if seconds | micros == 0 { Date::default() } else { Date::from_epoch_days(seconds / SECONDS_PER_DAY) };
        let clock = seconds % SECONDS_PER_DAY;
        let [hour, minute, second] = [clock / 3600, clock / 60 % 60, clock % 60].map(|part| part as u8);
        DateTime { date, hour, minute, second, micros, fraction_digits }
    }

    /// Appends the UTC date and time, then `Z`.
    #[inline(always)]
    pub fn write_to(&self, out: &mut impl Append) {
        self.to_utc().write_to(out);
        out.push_all(b"Z");
    }
}

display_by_write_to!(Date, Time, DateTime, Timestamp);
