//! Column values as Debezium encodes them.

use super::TimePrecision;
use crate::change::Table;
use crate::format::json::row::{Key, Spelling};
use crate::format::json::value::{self, ValueWriter, push_base64, quoted};
use crate::format::{BigintUnsignedMode, DecimalMode};
use crate::schema::LogicalType;
use crate::setting::{BIGINT_UNSIGNED, FORMAT, TIME_PRECISION};
use crate::value::digits::{push_signed, push_unsigned};
use crate::value::{Append, DateTime, Geometry, Time, Value, ValueSlot};

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Why a value cannot be written.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Common(#[from] value::Problem),
    #[error("Debezium's encodings cannot hold a zero date, or one that the calendar lacks; `{FORMAT} json` can")]
    NoSuchDate,
    #[error("this {TIME_PRECISION} holds only a TIME within a day; `adaptive` holds any")]
    OutsideDay,
    #[error("nanoseconds reach only from 1677 to 2262; use `{TIME_PRECISION} microseconds`")]
    TooManyNanos,
    #[error("the value is above 2^63-1, the end of Debezium's int64; use `{BIGINT_UNSIGNED} precise` or `string`")]
    AboveInt64,
}

pub struct Speller<'a> {
    pub values: &'a mut ValueWriter,
    pub time_precision: TimePrecision,
    pub table: &'a Table,
}

/// How a TIME or DATETIME is written.
#[derive(Clone, Copy)]
pub enum Unit {
    Millis,
    Micros,
    Nanos,
    Text,
}

impl TimePrecision {
    #[inline]
    pub(super) fn of_time(self) -> Unit {
        self.of_date_time(6)
    }

    #[inline]
    pub(super) fn of_date_time(self, fraction_digits: u8) -> Unit {
        match self {
            Self::Adaptive if fraction_digits <= 3 => Unit::Millis,
            Self::Connect => Unit::Millis,
            Self::Adaptive | Self::Microseconds => Unit::Micros,
            Self::Nanoseconds => Unit::Nanos,
            Self::Isostring => Unit::Text,
        }
    }
}

impl Spelling for Speller<'_> {
    type Problem = Problem;
    const SPLITS_KEY_CHANGES: bool = true;

    #[inline(always)]
    fn short(&mut self, key: &Key, value: &Value<'_>, out: &mut ValueSlot<'_>) -> bool {
        match *value {
            Value::UInt(_) if matches!(self.table.columns[key.column].logical_type, LogicalType::Bit { .. }) => false,
            Value::Float(number) => push_float(out, number),
            Value::Double(number) => push_float(out, number),
            Value::Date(date) => date.epoch_days().is_some_and(
                #[inline(always)]
                |days| match self.time_precision {
                    TimePrecision::Isostring => zoned(
                        out,
                        #[inline(always)]
                        |out| date.write_to(out),
                    ),
                    _ => {
                        push_signed(out, days.into());
                        true
                    }
                },
            ),
            Value::Time(time) => match (self.time_precision.of_time(), time.total_micros()) {
                (Unit::Text, 0..MICROS_PER_DAY) => zoned(
                    out,
                    #[inline(always)]
                    |out| Time { fraction_digits: needed_digits(time.micros), ..time }.write_to(out),
                ),
                (Unit::Millis, micros) if !(0..=MICROS_PER_DAY).contains(&micros) => false,
                (unit, micros) => push_count(out, micros, unit),
            },
            Value::DateTime(time) => time.epoch_micros().is_some_and(
                #[inline(always)]
                |micros| match self.time_precision.of_date_time(time.fraction_digits) {
                    Unit::Text => push_iso(out, DateTime { fraction_digits: needed_digits(time.micros), ..time }),
                    unit => push_count(out, micros, unit),
                },
            ),
            Value::Timestamp(time) => time.seconds | time.micros != 0 && push_iso(out, time.to_utc()),
            _ => self.values.short(key, value, out),
        }
    }

    #[inline(never)]
    fn long(&mut self, key: &Key, value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), Problem> {
        match (*value, &self.table.columns[key.column].logical_type) {
            (Value::UInt(0), LogicalType::Bit { bits: 1 }) => out.extend_from_slice(b"false"),
            (Value::UInt(_), LogicalType::Bit { bits: 1 }) => out.extend_from_slice(b"true"),
            (Value::UInt(number), LogicalType::Bit { bits }) => {
                push_base64(out, &number.to_le_bytes()[..usize::from(bits.div_ceil(8)).min(8)]);
            }
            (Value::UInt(number), _)
                if self.values.modes.bigint_unsigned == BigintUnsignedMode::Long && i64::try_from(number).is_err() =>
            {
                return Err(Problem::AboveInt64);
            }
            (Value::Decimal(number), _) if self.values.modes.decimal == DecimalMode::Double => {
                push_float(out, number.to_f64());
            }
            (Value::DateTime(time), _) if time.epoch_micros().is_some() => return Err(Problem::TooManyNanos),
            (Value::Date(_) | Value::DateTime(_) | Value::Timestamp(_), _) => return Err(Problem::NoSuchDate),
            (Value::Time(_), _) => return Err(Problem::OutsideDay),
            (Value::Geometry(shape), logical_type) => push_geometry(out, shape, logical_type)?,
            // Its consumers take only a whole document, and would read a missing one as null or as unchanged.
            (Value::Json(document), _) => document.write_quoted_to(out).map_err(value::Problem::from)?,
            _ => self.values.long(key, value, out)?,
        }
        Ok(())
    }
}

fn push_geometry(out: &mut Vec<u8>, shape: Geometry<'_>, logical_type: &LogicalType) -> Result<(), value::Problem> {
    out.push(b'{');
    // Servers store WKB little-endian: a byte that says so, the type, and then a point's coordinates.
    if let (LogicalType::Point, [1, 1, 0, 0, 0, coordinates @ ..]) = (logical_type, shape.wkb) {
        for (name, bytes) in [br#""x":"#, br#""y":"#].into_iter().zip(coordinates.as_chunks().0) {
            out.extend_from_slice(name);
            push_float(out, f64::from_le_bytes(*bytes)).then_some(()).ok_or(value::Problem::NotFinite)?;
            out.push(b',');
        }
    }
    out.extend_from_slice(br#""wkb":"#);
    push_base64(out, shape.wkb);
    out.extend_from_slice(br#","srid":"#);
    match shape.srid {
        0 => out.extend_from_slice(b"null"),
        srid => push_unsigned(out, srid.into()),
    }
    out.push(b'}');
    Ok(())
}

/// Like Java, it keeps the `.0` of a whole number, which tells readers the type.
#[inline(always)]
fn push_float<F: zmij::Float + Into<f64>>(out: &mut impl Append, number: F) -> bool {
    #[inline(never)]
    fn write<F: zmij::Float>(room: &mut [u8; 32], number: F) -> usize {
        let mut buffer = zmij::Buffer::new();
        let text = buffer.format(number).as_bytes();
        room[..text.len()].copy_from_slice(text);
        text.len()
    }
    out.push_with(|room| write(room, number));
    number.into().is_finite()
}

#[inline(always)]
fn push_count(out: &mut ValueSlot<'_>, micros: i64, unit: Unit) -> bool {
    let count = match unit {
        Unit::Millis => micros.div_euclid(1000),
        Unit::Micros => micros,
        Unit::Nanos if let Some(nanos) = micros.checked_mul(1000) => nanos,
        Unit::Nanos | Unit::Text => return false,
    };
    push_signed(out, count);
    true
}

#[inline(always)]
fn push_iso(out: &mut ValueSlot<'_>, time: DateTime) -> bool {
    let DateTime { date, hour, minute: minutes, second: seconds, micros, fraction_digits } = time;
    zoned(
        out,
        #[inline(always)]
        |out| {
            date.write_to(out);
            out.push_all(b"T");
            Time { negative: false, hours: hour.into(), minutes, seconds, micros, fraction_digits }.write_to(out);
        },
    )
}

#[inline(always)]
fn zoned<A: Append>(out: &mut A, write: impl FnOnce(&mut A)) -> bool {
    quoted(
        out,
        #[inline(always)]
        |out| {
            write(out);
            out.push_all(b"Z");
        },
    )
}

/// How many fraction digits are left without trailing zeros.
fn needed_digits(micros: u32) -> u8 {
    (0..6).find(|&digits| micros.is_multiple_of(10_u32.pow(6 - u32::from(digits)))).unwrap_or(6)
}
