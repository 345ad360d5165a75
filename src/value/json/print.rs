//! A document's text, byte for byte as the server's `wrapper_to_string` prints it.

use super::MAX_DEPTH;
use super::binary::{Container, Content, Node};
use super::escape::{push_if_plain, push_string};
use crate::value::digits::{push_sign, push_signed, push_unsigned};
use crate::value::scan::find;
use crate::value::{Append, BlockWriter, Charset, DateTime, Decimal, DecimalShape, Error, Time, Value};

pub const TIMESTAMP: u8 = 7;
pub const DATE: u8 = 10;
pub const TIME: u8 = 11;
pub const DATETIME: u8 = 12;
pub const DECIMAL: u8 = 246;

const COMMA: &[u8; 2] = b", ";

/// With `QUOTED`, the text is escaped as it is written, ready to stand inside a JSON string.
pub struct Printer<'o, const QUOTED: bool> {
    out: BlockWriter<'o>,
    /// The stored bytes not yet accounted for. Offsets that overlap could otherwise make a small document print for ever.
    budget: usize,
    marks_doubles: bool,
    /// Whether the server, parsing the text so far, would store the same types and values.
    pub parses_back: bool,
}

impl<'o, const QUOTED: bool> Printer<'o, QUOTED> {
    pub fn new(out: &'o mut Vec<u8>, stored_len: usize, marks_doubles: bool) -> Self {
        Self { out: BlockWriter::new(out), budget: stored_len, marks_doubles, parses_back: true }
    }

    #[inline]
    fn spend(&mut self, len: usize) -> Result<(), Error> {
        self.budget = self.budget.checked_sub(len).ok_or(Error::Json)?;
        Ok(())
    }

    pub fn print(&mut self, node: Node<'_>) -> Result<(), Error> {
        self.node(node, 0)?;
        self.out.truncate(self.out.len() - COMMA.len());
        Ok(())
    }

    /// Appends the value and a [`COMMA`].
    // Unoptimised, inlining makes frames so large that the deepest documents overflow a thread's stack.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn node(&mut self, node: Node<'_>, depth: usize) -> Result<(), Error> {
        match node.read()? {
            Content::String(text) => return self.string(text, b"\", ", b"\\\", "),
            Content::Container(container) => self.container(&container, depth)?,
            Content::Null => self.out.push_all(b"null"),
            Content::Bool(true) => self.out.push_all(b"true"),
            Content::Bool(false) => self.out.push_all(b"false"),
            // The parser takes a number for unsigned if it needs more than 32 bits.
            Content::Int(number) => {
                self.parses_back &= number <= u32::MAX.into();
                self.out.slot(
                    #[inline(always)]
                    |out| push_signed(out, number),
                );
            }
            Content::UInt(number) => {
                self.parses_back &= number > u32::MAX.into();
                self.out.slot(
                    #[inline(always)]
                    |out| push_unsigned(out, number),
                );
            }
            Content::Double(number) => self.parses_back &= push_double(&mut self.out, number, self.marks_doubles)?,
            Content::Opaque(code, data) => {
                self.spend(data.len())?;
                self.parses_back = false;
                self.out.with_vec(|out| Self::with_quotes_escaped(out, |out| push_opaque(out, code, data)))?;
            }
        }
        self.out.push_all(COMMA);
        Ok(())
    }

    #[inline(never)]
    fn container(&mut self, container: &Container<'_>, depth: usize) -> Result<(), Error> {
        if depth >= MAX_DEPTH {
            return Err(Error::JsonDepth);
        }
        self.spend(container.len)?;
        self.out.push_all(if container.is_object { b"{" } else { b"[" });
        for index in 0..container.len {
            if container.is_object {
                self.string(container.key(index)?, b"\": ", b"\\\": ")?;
            }
            self.node(container.value(index)?, depth + 1)?;
        }
        self.out.truncate(self.out.len() - if container.len > 0 { COMMA.len() } else { 0 });
        self.out.push_all(if container.is_object { b"}" } else { b"]" });
        Ok(())
    }

    /// Appends a string, which ends in `close` or, with `QUOTED`, in `quoted_close`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn string(&mut self, text: &[u8], close: &[u8; 3], quoted_close: &[u8; 4]) -> Result<(), Error> {
        self.spend(text.len())?;
        let is_written = match QUOTED {
            true => push_if_plain(&mut self.out, (b"\\\"", quoted_close), text, true),
            false => push_if_plain(&mut self.out, (b"\"", close), text, true),
        };
        if !is_written {
            self.escaped_string(text, &close[1..]);
        }
        Ok(())
    }

    #[inline(never)]
    fn escaped_string(&mut self, text: &[u8], after: &[u8]) {
        self.out.with_vec(|out| {
            Self::with_quotes_escaped(out, |out| push_string(out, &Charset::UTF8MB4.decode(text)));
            out.extend_from_slice(after);
        });
    }

    /// With `QUOTED`, escapes what `write` appends. That has no control characters.
    fn with_quotes_escaped<T>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let (start, outcome) = (out.len(), write(out));
        if QUOTED {
            let (end, mut from) = (out.len(), start);
            while let Some(plain) = find(&out[from..end], |block| block.is(b'"') | block.is(b'\\')) {
                out.extend_from_within(from..from + plain);
                out.extend_from_slice(&[b'\\', out[from + plain]]);
                from += plain + 1;
            }
            out.extend_from_within(from..end);
            out.drain(start..end);
        }
        outcome
    }
}

/// The server's `my_gcvt`: the shortest digits, with an exponent only for very large and very small numbers. Returns
/// whether its parser surely reads them back as `number`.
#[inline(never)]
fn push_double(out: &mut BlockWriter<'_>, number: f64, marks_whole: bool) -> Result<bool, Error> {
    if !number.is_finite() {
        return Err(Error::Json);
    }
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(number.abs());
    push_sign(out, number.is_sign_negative());
    if number == 0.0 || (1e-4..1e15).contains(&number.abs()) {
        out.push_slice(if marks_whole { shortest } else { shortest.trim_end_matches(".0") }.as_bytes());
        // The parser may round more than 15 digits, or a large exponent, the wrong way.
        return Ok(shortest.len() <= 16);
    }
    out.with_vec(|out| push_extreme(out, shortest)).map(|()| false)
}

/// Lays out the `shortest` digits of a very large or very small number.
fn push_extreme(out: &mut Vec<u8>, shortest: &str) -> Result<(), Error> {
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let leading_zeros = whole.bytes().chain(fraction.bytes()).take_while(|&digit| digit == b'0').count();
    let point = whole.len() as i64 - leading_zeros as i64 + exponent.parse::<i64>().map_err(|_| Error::Json)?;
    let start = out.len();
    out.extend(whole.bytes().chain(fraction.bytes()).skip(leading_zeros));
    while out.pop_if(|digit| *digit == b'0').is_some() {}
    let digits = out.len() - start;
    if (-14..=0).contains(&point) {
        out.splice(start..start, b"0.00000000000000"[..2 + point.unsigned_abs() as usize].iter().copied());
    } else if (1..digits as i64).contains(&point) {
        out.insert(start + point as usize, b'.');
    } else {
        if digits > 1 {
            out.insert(start + 1, b'.');
        }
        out.push(b'e');
        push_signed(out, point - 1);
    }
    Ok(())
}

/// The DECIMAL, date or time in a value of an SQL type, or `None` for any other type.
#[inline]
pub fn read_opaque(code: u8, data: &[u8]) -> Result<Option<Value<'_>>, Error> {
    // A temporal is one signed number, whose low 24 bits are microseconds.
    let packed = data.try_into().map(i64::from_le_bytes).map_err(|_| Error::Json);
    let parts = packed.map(|bits| (bits < 0, bits.unsigned_abs() >> 24, bits.unsigned_abs() & 0xFF_FFFF));
    let date_time = || parts.and_then(|(_, bits, micros)| DateTime::from_packed(bits, micros, 6));
    Ok(Some(match code {
        DECIMAL => {
            let ([precision, scale], packed) = data.split_first_chunk().ok_or(Error::Json)?;
            let shape = DecimalShape::new(*precision, *scale)?;
            Value::Decimal(Decimal::unpack(packed.get(..shape.len()).ok_or(Error::Json)?, shape)?)
        }
        DATE => Value::Date(date_time()?.date),
        TIME => Value::Time(parts.and_then(|(negative, clock, micros)| Time::from_parts(negative, clock, micros, 6))?),
        DATETIME | TIMESTAMP => Value::DateTime(date_time()?),
        _ => return Ok(None),
    }))
}

/// Appends a value of an SQL type.
#[inline(never)]
pub fn push_opaque(out: &mut Vec<u8>, code: u8, data: &[u8]) -> Result<(), Error> {
    let quotes = usize::from(code != DECIMAL);
    out.push_prefix(b"\"", quotes);
    match read_opaque(code, data)? {
        Some(Value::Decimal(number)) => number.write_to(out),
        Some(Value::Date(date)) => date.write_to(out),
        Some(Value::Time(time)) => time.write_to(out),
        Some(Value::DateTime(time)) => time.write_to(out),
        _ => push_base64(out, code, data),
    }
    out.push_prefix(b"\"", quotes);
    Ok(())
}

/// The server breaks base64 into lines of 76 characters. MySQL 5.7 leaves the line feeds bare, which is not JSON.
fn push_base64(out: &mut Vec<u8>, code: u8, data: &[u8]) {
    out.extend_from_slice(b"base64:type");
    push_unsigned(out, code.into());
    out.push(b':');
    for (index, line) in data.chunks(76 / 4 * 3).enumerate() {
        if index > 0 {
            out.extend_from_slice(b"\\n");
        }
        base64_simd::STANDARD.encode_append(line, out);
    }
}
