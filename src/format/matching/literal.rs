//! A value as a person types it, read once in every way that a column's type could call for.

use std::net::IpAddr;

use base64_simd::STANDARD;
use jiff::civil;
use jiff::tz::TimeZone;

use crate::binlog::ColumnType;
use crate::change::Column;
use crate::value::{Date, DateTime, Enum, Value};

#[derive(Clone, Debug, Default)]
pub struct Literal {
    is_null: bool,
    text: String,
    integer: Option<i128>,
    /// The sign, and the digits without the zeros around them.
    decimal: Option<(bool, Vec<u8>)>,
    float: Option<(f32, f64)>,
    /// The byte strings that it may spell.
    bytes: Vec<Vec<u8>>,
    wall_clock: Option<DateTime>,
    /// Microseconds since 1970. A local time can come twice.
    instants: Vec<i64>,
    /// A TIME in microseconds.
    duration: Option<i64>,
    address: Option<IpAddr>,
    json: Option<serde_json::Value>,
}

#[derive(Default)]
pub struct Scratch {
    bytes: Vec<u8>,
    text: String,
}

impl Literal {
    /// Quotes make text of what would be NULL or hexadecimal, and keep spaces at its ends.
    pub fn new(typed: &str) -> Self {
        if typed.eq_ignore_ascii_case("null") {
            return Self { is_null: true, ..Self::default() };
        }
        let unquote =
            |quote: &str| Some(typed.strip_prefix(quote)?.strip_suffix(quote)?.replace(&quote.repeat(2), quote));
        let quoted = unquote("'").or_else(|| unquote("\""));
        let text = quoted.as_deref().unwrap_or(typed);
        let (decimal, wall_clock) = (decimal(text), wall_clock(text));
        Self {
            is_null: false,
            integer: integer(text, decimal.as_ref()),
            float: text.parse().ok().zip(text.parse().ok()),
            bytes: byte_strings(text, quoted.is_some()),
            instants: instants(text, wall_clock),
            duration: duration(text),
            address: text.parse().ok(),
            json: serde_json::from_str(typed).or_else(|_| serde_json::from_str(text)).ok(),
            text: text.into(),
            decimal,
            wall_clock,
        }
    }

    #[inline(always)]
    pub fn matches(&self, value: &Value<'_>, column: &Column, scratch: &mut Scratch) -> bool {
        match *value {
            Value::Null => self.is_null,
            Value::Int(number) => self.is(number),
            Value::UInt(number) => self.is(number),
            _ => !self.is_null && self.matches_other(value, column, scratch),
        }
    }

    fn is(&self, number: impl Into<i128>) -> bool {
        self.integer == Some(number.into())
    }

    fn matches_other(&self, value: &Value<'_>, column: &Column, scratch: &mut Scratch) -> bool {
        scratch.bytes.clear();
        match *value {
            Value::EitherInt { signed, unsigned } => self.is(signed) || self.is(unsigned),
            Value::Float(number) => self.float.is_some_and(|(single, _)| single == number),
            Value::Double(number) => self.float.is_some_and(|(_, double)| double == number),
            Value::Decimal(number) => self.decimal.as_ref().is_some_and(|(negative, digits)| {
                number.write_to(&mut scratch.bytes);
                let unsigned = scratch.bytes.strip_prefix(b"-").unwrap_or(&scratch.bytes);
                significant(unsigned) == digits && (digits.is_empty() || number.is_negative() == *negative)
            }),
            Value::Date(date) => self.wall_clock == Some(DateTime { date, ..DateTime::default() }),
            Value::DateTime(time) => self.wall_clock == Some(DateTime { fraction_digits: 0, ..time }),
            Value::Timestamp(time) => {
                self.instants.contains(&(i64::from(time.seconds) * 1_000_000 + i64::from(time.micros)))
            }
            Value::Time(time) => self.duration == Some(time.total_micros()),
            Value::Text(text) if text.charset.is_utf8() => text.bytes == self.text.as_bytes(),
            Value::Text(text) => {
                scratch.text.clear();
                text.charset.decode_into(text.bytes, &mut scratch.text);
                scratch.text == self.text
            }
            Value::Binary(binary) => self.spells(binary.with_scratch(&mut scratch.bytes), column),
            Value::RawString(bytes) => self.spells(bytes, column),
            Value::Uuid(uuid) => self.spells(&uuid.0, column),
            Value::Geometry(shape) => self.spells(shape.wkb, column),
            Value::Enum(Enum { label: Some(label), .. }) => names(&self.text, label, column),
            Value::Enum(member) => self.is(member.number),
            Value::Set(set) => set.labels().map_or(self.is(set.bits()), |mut labels| {
                let typed = || self.text.split(',').map(str::trim).filter(|typed| !typed.is_empty());
                typed().count() == set.bits().count_ones() as usize
                    && labels.all(|label| typed().any(|typed| names(typed, label, column)))
            }),
            Value::Json(document) => self.json.as_ref().is_some_and(|json| {
                document.write_to(&mut scratch.bytes).is_ok()
                    && serde_json::from_slice(&scratch.bytes).is_ok_and(|found: serde_json::Value| found == *json)
            }),
            Value::Vector(vector) => self.json.as_ref().and_then(|json| json.as_array()).is_some_and(|elements| {
                elements.iter().map(|element| element.as_f64().map(|it| it as f32)).eq(vector.iter().map(Some))
            }),
            Value::Inet4(address) => self.address == Some(address.into()),
            Value::Inet6(address) => self.address == Some(address.0.into()),
            Value::Absent | Value::Null | Value::Int(_) | Value::UInt(_) => false,
        }
    }

    /// BINARY(n) is padded with zeros, which neither the log nor a person need give.
    fn spells(&self, bytes: &[u8], column: &Column) -> bool {
        match column.kind {
            ColumnType::Char { .. } => self.bytes.iter().any(|typed| trim_end(typed, 0) == trim_end(bytes, 0)),
            _ => self.bytes.iter().any(|typed| typed == bytes),
        }
    }
}

/// A member may be typed in any letter case, unless that is how it differs from another.
fn names(typed: &str, label: &str, column: &Column) -> bool {
    let folded = |text| str::chars(text).flat_map(char::to_lowercase);
    typed == label || (folded(typed).eq(folded(label)) && !column.hint.labels.iter().flatten().any(|it| it == typed))
}

fn trim_end(bytes: &[u8], filler: u8) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != filler).map_or(0, |last| last + 1)]
}

/// An unsigned number without leading zeros, trailing zeros in its fraction, or a bare point.
fn significant(number: &[u8]) -> &[u8] {
    let number = if number.contains(&b'.') { trim_end(trim_end(number, b'0'), b'.') } else { number };
    &number[number.iter().take_while(|&&digit| digit == b'0').count()..]
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn decimal(text: &str) -> Option<(bool, Vec<u8>)> {
    let (negative, digits) = split_sign(text);
    is_digits(&digits.replacen('.', "", 1)).then(|| (negative, significant(digits.as_bytes()).into()))
}

/// The digits of `0x1F` or `x'1F'`, and likewise for `b`.
fn radix_digits(lower: &str, letter: char) -> Option<&str> {
    let quoted = || lower.strip_prefix(letter)?.strip_prefix('\'')?.strip_suffix('\'');
    lower.strip_prefix('0').and_then(|rest| rest.strip_prefix(letter)).or_else(quoted)
}

fn integer(text: &str, decimal: Option<&(bool, Vec<u8>)>) -> Option<i128> {
    let lower = text.to_lowercase();
    if let Some((negative, digits)) = decimal {
        return format!("{}0{}", if *negative { "-" } else { "" }, str::from_utf8(digits).ok()?).parse().ok();
    }
    let in_radix = |letter, radix| i128::from_str_radix(radix_digits(&lower, letter)?, radix).ok();
    lower.parse::<bool>().ok().map(i128::from).or(in_radix('x', 16)).or(in_radix('b', 2))
}

fn byte_strings(text: &str, quoted: bool) -> Vec<Vec<u8>> {
    let hex = |digits: &str| const_hex::decode(digits).ok();
    if let Some(bytes) = radix_digits(&text.to_lowercase(), 'x').and_then(hex).filter(|_| !quoted) {
        return vec![bytes];
    }
    let mut strings = vec![text.as_bytes().to_vec()];
    if text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && let Some(uuid) = hex(&text.replace('-', "")).filter(|uuid| uuid.len() == 16)
    {
        // UUID_TO_BIN(uuid, 1) stores the parts of the time in reverse.
        strings.extend([[&uuid[6..8], &uuid[4..6], &uuid[..4], &uuid[8..]].concat(), uuid]);
    } else if !quoted {
        // Base64 is how the JSON format prints it.
        strings.extend(hex(text).or_else(|| STANDARD.decode_to_vec(text).ok()));
    }
    strings
}

/// `H:M`, `H:M:S` or `H:M:S.F`, as hours, minutes, seconds and microseconds.
fn clock(text: &str) -> Option<(u16, u8, u8, u32)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let fraction = Some(fraction).filter(|digits| is_digits(digits))?.trim_end_matches('0');
    let micros = Some(format!("{fraction:0<6}")).filter(|digits| digits.len() == 6)?.parse().ok()?;
    let (hours, rest) = whole.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "0"));
    Some((hours.parse().ok()?, minutes.parse().ok()?, seconds.parse().ok()?, micros))
}

fn duration(text: &str) -> Option<i64> {
    let (negative, text) = split_sign(text);
    let (hours, minutes, seconds, micros) = clock(text)?;
    let seconds = (i64::from(hours) * 60 + i64::from(minutes)) * 60 + i64::from(seconds);
    Some((seconds * 1_000_000 + i64::from(micros)) * if negative { -1 } else { 1 })
}

/// A calendar would refuse the zero and impossible dates that servers store.
fn wall_clock(text: &str) -> Option<DateTime> {
    let (date, time) = text.split_once([' ', 'T', 't']).unwrap_or((text, "0:0"));
    let (year, month, day) = match date.split(['-', '/']).collect::<Vec<_>>()[..] {
        [year, month, day] => (year, month, day),
        [digits] if digits.len() == 8 && is_digits(digits) => (&digits[..4], &digits[4..6], &digits[6..]),
        _ => return None,
    };
    let date = Date { year: year.parse().ok()?, month: month.parse().ok()?, day: day.parse().ok()? };
    let (hour, minute, second, micros) = clock(time.trim())?;
    Some(DateTime { date, hour: hour.try_into().ok()?, minute, second, micros, fraction_digits: 0 })
}

/// With no offset, a time is local.
fn instants(text: &str, wall_clock: Option<DateTime>) -> Vec<i64> {
    if let Ok(instant) = text.parse::<jiff::Timestamp>() {
        return vec![instant.as_microsecond()];
    }
    if wall_clock.or_else(|| self::wall_clock(text.strip_suffix('Z')?)) == Some(DateTime::default()) {
        return vec![0];
    }
    let Some(local) =
        wall_clock.and_then(|time| DateTime { fraction_digits: 6, ..time }.to_string().parse::<civil::DateTime>().ok())
    else {
        return Vec::new();
    };
    let local = TimeZone::system().to_ambiguous_timestamp(local);
    [local.earlier(), local.later()].into_iter().flatten().map(|instant| instant.as_microsecond()).collect()
}

#[test]
fn a_local_time_keeps_its_fraction() {
    assert_eq!(Literal::new("2025-01-31 14:00:00.25").instants[0] % 1_000_000, 250_000);
}
