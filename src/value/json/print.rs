//! A document's text, byte for byte as the server's `wrapper_to_string` prints it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::MAX_DEPTH;
use super::binary::{Container, Content, Node};
use super::diff::Tree;
use super::escape::{push_if_plain, push_string};
use crate::value::digits::{push_signed, push_unsigned};
use crate::value::{Charset, DateTime, Decimal, DecimalShape, Error, Time};

pub const TIMESTAMP: u8 = 7;
pub const DATE: u8 = 10;
pub const TIME: u8 = 11;
pub const DATETIME: u8 = 12;
pub const DECIMAL: u8 = 246;

/// With `QUOTED`, the text is escaped as it is written, ready to stand inside a JSON string.
pub struct Printer<'o, const QUOTED: bool> {
    out: &'o mut Vec<u8>,
    /// The stored bytes not yet accounted for. Offsets that overlap could otherwise make a small document print for ever.
    budget: usize,
    marks_doubles: bool,
    /// Whether the server, parsing the text so far, would store the same types and values.
    pub parses_back: bool,
}

impl<'o, const QUOTED: bool> Printer<'o, QUOTED> {
    pub fn new(out: &'o mut Vec<u8>, stored_len: usize, marks_doubles: bool) -> Self {
        Self { out, budget: stored_len, marks_doubles, parses_back: true }
    }

    #[inline(always)]
    fn spend(&mut self, len: usize) -> Result<(), Error> {
        self.budget = self.budget.checked_sub(len).ok_or(Error::Json)?;
        Ok(())
    }

    #[inline(always)]
    pub fn node(&mut self, node: Node<'_>, depth: usize) -> Result<(), Error> {
        match node.read()? {
            Content::Container(container) => self.container(container, depth)?,
            Content::Null => self.out.extend_from_slice(b"null"),
            Content::Bool(true) => self.out.extend_from_slice(b"true"),
            Content::Bool(false) => self.out.extend_from_slice(b"false"),
            // The parser takes a number for unsigned if it needs more than 32 bits.
            Content::Int(number) => {
                self.parses_back &= number <= u32::MAX.into();
                push_signed(self.out, number);
            }
            Content::UInt(number) => {
                self.parses_back &= number > u32::MAX.into();
                push_unsigned(self.out, number);
            }
            Content::Double(number) => self.double(number)?,
            Content::String(text) => self.string(text)?,
            Content::Opaque(code, data) => self.opaque(code, data)?,
        }
        Ok(())
    }

    fn container(&mut self, container: Container<'_>, depth: usize) -> Result<(), Error> {
        self.spend(container.len)?;
        self.members(
            container.is_object,
            container.len,
            depth,
            #[inline(always)]
            |printer, index| {
                if container.is_object {
                    printer.key(container.key(index)?)?;
                }
                printer.node(container.value(index)?, depth + 1)
            },
        )
    }

    pub fn tree(&mut self, tree: &Tree<'_>, depth: usize) -> Result<(), Error> {
        match tree {
            Tree::Stored(node) => self.node(*node, depth),
            Tree::Array(items) => {
                self.members(false, items.len(), depth, |printer, index| printer.tree(&items[index], depth + 1))
            }
            Tree::Object(members) => self.members(true, members.len(), depth, |printer, index| {
                printer.key(&members[index].0)?;
                printer.tree(&members[index].1, depth + 1)
            }),
        }
    }

    #[inline(always)]
    fn members(
        &mut self,
        is_object: bool,
        len: usize,
        depth: usize,
        mut member: impl FnMut(&mut Self, usize) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if depth >= MAX_DEPTH {
            return Err(Error::JsonDepth);
        }
        self.out.push(if is_object { b'{' } else { b'[' });
        for index in 0..len {
            if index > 0 {
                self.out.extend_from_slice(b", ");
            }
            member(self, index)?;
        }
        self.out.push(if is_object { b'}' } else { b']' });
        Ok(())
    }

    #[inline(always)]
    fn key(&mut self, key: &[u8]) -> Result<(), Error> {
        self.string(key)?;
        self.out.extend_from_slice(b": ");
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self, text: &[u8]) -> Result<(), Error> {
        self.spend(text.len())?;
        if !if QUOTED { push_if_plain(self.out, text, b"\\\"") } else { push_if_plain(self.out, text, b"\"") } {
            self.escaped_string(text);
        }
        Ok(())
    }

    fn escaped_string(&mut self, text: &[u8]) {
        let start = self.out.len();
        push_string(self.out, &Charset::UTF8MB4.decode(text));
        self.quote_from(start);
    }

    /// With `QUOTED`, escapes what was written from `start` on. Its only control character is a line feed.
    fn quote_from(&mut self, start: usize) {
        if !QUOTED {
            return;
        }
        let (end, mut from) = (self.out.len(), start);
        while let Some(plain) = memchr::memchr3(b'"', b'\\', b'\n', &self.out[from..end]) {
            self.out.extend_from_within(from..from + plain);
            let special = self.out[from + plain];
            self.out.extend_from_slice(&[b'\\', if special == b'\n' { b'n' } else { special }]);
            from += plain + 1;
        }
        self.out.extend_from_within(from..end);
        self.out.drain(start..end);
    }

    /// The server's `my_gcvt`: the shortest digits, with an exponent only for very large and very small numbers.
    fn double(&mut self, number: f64) -> Result<(), Error> {
        if !number.is_finite() {
            return Err(Error::Json);
        }
        let mut buffer = zmij::Buffer::new();
        let shortest = buffer.format_finite(number.abs());
        if number.is_sign_negative() {
            self.out.push(b'-');
        }
        if number == 0.0 || (1e-4..1e15).contains(&number.abs()) {
            // The parser may round more than 15 digits, or a large exponent, the wrong way.
            self.parses_back &= shortest.len() <= 16;
            let text = if self.marks_doubles { shortest } else { shortest.trim_end_matches(".0") };
            self.out.extend_from_slice(text.as_bytes());
            return Ok(());
        }
        self.parses_back = false;
        let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let leading_zeros = whole.bytes().chain(fraction.bytes()).take_while(|&digit| digit == b'0').count();
        let point = whole.len() as i64 - leading_zeros as i64 + exponent.parse::<i64>().map_err(|_| Error::Json)?;
        let start = self.out.len();
        self.out.extend(whole.bytes().chain(fraction.bytes()).skip(leading_zeros));
        while self.out.pop_if(|digit| *digit == b'0').is_some() {}
        let digits = self.out.len() - start;
        if (-14..=0).contains(&point) {
            self.out.splice(start..start, b"0.00000000000000"[..2 + point.unsigned_abs() as usize].iter().copied());
        } else if (1..digits as i64).contains(&point) {
            self.out.insert(start + point as usize, b'.');
        } else {
            if digits > 1 {
                self.out.insert(start + 1, b'.');
            }
            self.out.push(b'e');
            push_signed(self.out, point - 1);
        }
        Ok(())
    }

    fn opaque(&mut self, code: u8, data: &[u8]) -> Result<(), Error> {
        self.spend(data.len())?;
        self.parses_back = false;
        if code == DECIMAL {
            let ([precision, scale], packed) = data.split_first_chunk().ok_or(Error::Json)?;
            let shape = DecimalShape::new(*precision, *scale)?;
            Decimal::unpack(packed.get(..shape.len()).ok_or(Error::Json)?, shape)?.write_to(self.out);
            return Ok(());
        }
        // A temporal is one signed number, whose low 24 bits are microseconds.
        let packed = data.try_into().map(i64::from_le_bytes).map_err(|_| Error::Json);
        let parts = packed.map(|bits| (bits < 0, bits.unsigned_abs() >> 24, bits.unsigned_abs() & 0xFF_FFFF));
        let date_time = || parts.and_then(|(_, bits, micros)| DateTime::from_packed(bits, micros, 6));
        let time = || parts.and_then(|(negative, clock, micros)| Time::from_parts(negative, clock, micros, 6));
        let start = self.out.len();
        self.out.push(b'"');
        match code {
            DATE => date_time()?.date.write_to(self.out),
            TIME => time()?.write_to(self.out),
            DATETIME | TIMESTAMP => date_time()?.write_to(self.out),
            _ => self.base64(code, data),
        }
        self.out.push(b'"');
        self.quote_from(start);
        Ok(())
    }

    /// The server breaks base64 into lines of 76 characters, with bare line feeds.
    fn base64(&mut self, code: u8, data: &[u8]) {
        self.out.extend_from_slice(b"base64:type");
        push_unsigned(self.out, code.into());
        self.out.push(b':');
        let mut line = [0; 76];
        for (index, piece) in data.chunks(line.len() / 4 * 3).enumerate() {
            if index > 0 {
                self.out.push(b'\n');
            }
            let len = STANDARD.encode_slice(piece, &mut line).unwrap_or(0);
            self.out.extend_from_slice(&line[..len]);
        }
    }
}
