//! Column values as JSON.

use std::io::Write;

use base64_simd::{Base64, Out, STANDARD, URL_SAFE};

use super::row::{Key, Spelling};
use crate::format::{BigintUnsignedMode, BinaryMode, DecimalMode, Modes};
use crate::setting::BIGINT_UNSIGNED;
use crate::value::digits::{push_signed, push_unsigned};
use crate::value::{self, Append, Charset, Decimal, JsonEdit, Text, Value, ValueSlot, push_if_plain, push_string};

const QUOTES: (&[u8; 1], &[u8; 1]) = (b"\"", b"\"");

/// Why a value cannot be written.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Malformed(#[from] value::Error),
    #[error("JSON has no number for NaN or infinity")]
    NotFinite,
    #[error("the value is above 2^63-1; use `{BIGINT_UNSIGNED} exact`, `string` or `precise`")]
    AboveLong,
}

#[derive(Debug, Default)]
pub struct ValueWriter {
    pub modes: Modes,
    bytes: Vec<u8>,
    text: String,
}

#[inline(always)]
pub fn quoted<A: Append>(out: &mut A, write: impl FnOnce(&mut A)) -> bool {
    out.push_all(b"\"");
    write(out);
    out.push_all(b"\"");
    true
}

impl Spelling for ValueWriter {
    type Problem = Problem;

    #[inline(always)]
    fn short(&mut self, key: &Key, value: &Value<'_>, out: &mut ValueSlot<'_>) -> bool {
        match value {
            Value::Absent | Value::Null => out.push_all(b"null"),
            &Value::Int(number) => push_signed(out, number),
            &Value::UInt(number) if !key.is_bigint || self.modes.bigint_unsigned == BigintUnsignedMode::Exact => {
                push_unsigned(out, number);
            }
            &Value::Float(number) => return push_float(out, number),
            &Value::Double(number) => return push_float(out, number),
            Value::Decimal(number) => {
                return match self.modes.decimal {
                    DecimalMode::String => number.write_if_narrow(out, b"\""),
                    DecimalMode::Precise => number.unscaled().is_some_and(
                        #[inline(always)]
                        |number| push_precise(out, number),
                    ),
                    DecimalMode::Double => false,
                };
            }
            Value::Date(_) | Value::Time(_) | Value::DateTime(_) | Value::Timestamp(_) => {
                out.push_all(b"\"");
                match value {
                    Value::Date(date) => date.write_to(out),
                    Value::Time(time) => time.write_to(out),
                    Value::DateTime(time) => time.write_to(out),
                    Value::Timestamp(time) => time.write_to(out),
                    _ => {}
                }
                out.push_all(b"\"");
            }
            &Value::Text(Text { bytes, charset }) => {
                return charset.is_ascii_superset() && push_if_plain(out, QUOTES, bytes, charset.is_utf8());
            }
            Value::RawString(bytes) => return push_if_plain(out, QUOTES, bytes, true),
            Value::Binary(binary) => return binary.unpadded().is_some_and(|bytes| self.short_binary(bytes, out)),
            Value::Enum(value::Enum { label: Some(label), .. }) => {
                return push_if_plain(out, QUOTES, label.as_bytes(), true);
            }
            _ => return false,
        }
        true
    }

    #[inline(never)]
    fn long(&mut self, _key: &Key, value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), Problem> {
        match *value {
            Value::Text(Text { bytes, charset }) => self.text(bytes, charset, out),
            Value::Binary(binary) => self.binary(binary, out),
            Value::Enum(value::Enum { label: Some(label), .. }) => push_string(out, label),
            Value::Float(_) | Value::Double(_) => return Err(Problem::NotFinite),
            Value::UInt(number) => self.bigint_unsigned(number, out)?,
            Value::EitherInt { signed, unsigned } => {
                out.extend_from_slice(br#"{"signed":"#);
                push_signed(out, signed);
                out.extend_from_slice(br#","unsigned":"#);
                push_unsigned(out, unsigned);
                out.push(b'}');
            }
            Value::Decimal(number) => self.decimal(number, out),
            Value::RawString(bytes) => match simdutf8::basic::from_utf8(bytes) {
                Ok(text) => push_string(out, text),
                Err(_) => {
                    out.extend_from_slice(br#"{"base64":"#);
                    push_base64(out, bytes);
                    out.push(b'}');
                }
            },
            Value::Enum(member) => push_unsigned(out, member.number.into()),
            Value::Set(set) if set.labels().is_none() => push_unsigned(out, set.bits()),
            Value::Set(set) => {
                self.bytes.clear();
                set.write_to(&mut self.bytes);
                if !push_if_plain(out, QUOTES, &self.bytes, true) {
                    push_string(out, &Charset::UTF8MB4.decode(&self.bytes));
                }
            }
            Value::Json(document) => match document.edits() {
                None => document.write_quoted_to(out)?,
                Some(edits) => push_edits(out, edits)?,
            },
            Value::Geometry(shape) => {
                out.extend_from_slice(br#"{"srid":"#);
                push_unsigned(out, shape.srid.into());
                out.extend_from_slice(br#","wkb":"#);
                push_base64(out, shape.wkb);
                out.push(b'}');
            }
            Value::Vector(vector) => push_floats(out, vector.iter()).then_some(()).ok_or(Problem::NotFinite)?,
            Value::Uuid(uuid) => _ = quoted(out, |out| uuid.write_to(out)),
            Value::Inet4(address) => _ = quoted(out, |out| _ = write!(out, "{address}")),
            Value::Inet6(address) => _ = quoted(out, |out| address.write_to(out)),
            _ => unreachable!("the other kinds are always short"),
        }
        Ok(())
    }
}

impl ValueWriter {
    pub fn new(modes: Modes) -> Self {
        Self { modes, bytes: Vec::new(), text: String::new() }
    }

    fn text(&mut self, bytes: &[u8], charset: Charset, out: &mut Vec<u8>) {
        if charset.is_utf8()
            && let Ok(text) = simdutf8::basic::from_utf8(bytes)
        {
            return push_string(out, text);
        }
        self.text.clear();
        charset.decode_into(bytes, &mut self.text);
        push_string(out, &self.text);
    }

    /// Appends the likes of a UUID or a hash, and returns whether `bytes` are as short as that.
    #[inline(always)]
    fn short_binary(&self, bytes: &[u8], out: &mut impl Append) -> bool {
        bytes.len() <= 32
            && quoted(
                out,
                #[inline(always)]
                |out| out.push_with(|room: &mut [u8; 64]| encode(self.modes.binary, bytes, room)),
            )
    }

    fn binary(&mut self, binary: value::Binary<'_>, out: &mut Vec<u8>) {
        let bytes = binary.with_scratch(&mut self.bytes);
        quoted(out, |out| match alphabet(self.modes.binary) {
            Some(alphabet) => alphabet.encode_append(bytes, out),
            None => push_hex(out, bytes),
        });
    }

    fn decimal(&self, number: Decimal<'_>, out: &mut Vec<u8>) {
        match self.modes.decimal {
            DecimalMode::String => _ = quoted(out, |out| number.write_to(out)),
            DecimalMode::Double => _ = push_float(out, number.to_f64()),
            DecimalMode::Precise => {
                let (bytes, start) = number.unscaled_bytes();
                push_base64(out, &bytes[start..]);
            }
        }
    }

    fn bigint_unsigned(&self, number: u64, out: &mut Vec<u8>) -> Result<(), Problem> {
        match self.modes.bigint_unsigned {
            BigintUnsignedMode::Long if i64::try_from(number).is_err() => return Err(Problem::AboveLong),
            BigintUnsignedMode::Exact | BigintUnsignedMode::Long => push_unsigned(out, number),
            BigintUnsignedMode::String => _ = quoted(out, |out| push_unsigned(out, number)),
            BigintUnsignedMode::Precise => _ = push_precise(out, number.into()),
        }
        Ok(())
    }
}

/// A document is always a string, so this object cannot be taken for one.
#[cold]
fn push_edits<'a>(out: &mut Vec<u8>, edits: impl Iterator<Item = JsonEdit<'a>>) -> Result<(), value::Error> {
    out.extend_from_slice(br#"{"edits":["#);
    for JsonEdit { action, path, value } in edits {
        _ = write!(out, r#"{{"op":"{}","path":"#, action.name());
        push_string(out, path);
        if let Some(value) = value {
            out.extend_from_slice(br#","value":"#);
            value.write_quoted_to(out)?;
        }
        out.extend_from_slice(b"},");
    }
    out.pop_if(|last| *last == b',');
    out.extend_from_slice(b"]}");
    Ok(())
}

fn alphabet(mode: BinaryMode) -> Option<&'static Base64> {
    match mode {
        BinaryMode::Base64 => Some(&STANDARD),
        BinaryMode::Base64UrlSafe => Some(&URL_SAFE),
        BinaryMode::Hex => None,
    }
}

/// Spells `bytes` at the start of `room`, and returns the length of that.
#[inline(never)]
fn encode(mode: BinaryMode, bytes: &[u8], room: &mut [u8]) -> usize {
    match alphabet(mode) {
        Some(alphabet) => alphabet.encode(bytes, Out::from_slice(room)).len(),
        None => const_hex::encode_to_str(bytes, &mut room[..2 * bytes.len()]).map_or(0, |text| text.len()),
    }
}

/// Appends Java's form of a big integer, the fewest bytes of two's complement, in base64.
#[inline(always)]
fn push_precise(out: &mut impl Append, number: i128) -> bool {
    let repeats_of_sign = ((number ^ number >> 127).leading_zeros() as usize - 1) / 8;
    let fill = |room: &mut [u8; 24]| encode(BinaryMode::Base64, &number.to_be_bytes()[repeats_of_sign..], room);
    quoted(
        out,
        #[inline(always)]
        |out| out.push_with(fill),
    )
}

/// Appends a string of standard base64, whatever the binary mode.
pub fn push_base64(out: &mut Vec<u8>, bytes: &[u8]) {
    quoted(out, |out| STANDARD.encode_append(bytes, out));
}

/// Appends two lower-case digits for each byte.
pub fn push_hex(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    encode(BinaryMode::Hex, bytes, &mut out[start..]);
}

/// Appends the shortest number that reads back the same, or returns `false` if there is none.
#[inline(always)]
pub fn push_float<F: zmij::Float + Into<f64>>(out: &mut impl Append, number: F) -> bool {
    out.push_with(
        #[inline(always)]
        |room| write_float(room, number),
    );
    number.into().is_finite()
}

/// Appends a list of numbers, and returns whether all are finite.
pub fn push_floats(out: &mut Vec<u8>, numbers: impl Iterator<Item = f32>) -> bool {
    let mut are_finite = true;
    out.push(b'[');
    for number in numbers {
        are_finite &= push_float(out, number);
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(b']');
    are_finite
}

#[inline(never)]
fn write_float<F: zmij::Float>(room: &mut [u8; 32], number: F) -> usize {
    let mut buffer = zmij::Buffer::new();
    let (text, exponent) = match buffer.format(number).as_bytes() {
        // Many readers take `-0` for an integer, and lose its sign.
        text @ b"-0.0" | [text @ .., b'.', b'0'] => (text, &[][..]),
        text @ ([.., b'+', _, _] | [.., b'+', _, _, _]) => {
            let plus = text.iter().position(|&byte| byte == b'+').unwrap_or(0);
            (&text[..plus], &text[plus + 1..])
        }
        text => (text, &[][..]),
    };
    room[..text.len()].copy_from_slice(text);
    room[text.len()..].iter_mut().zip(exponent).for_each(|(slot, &digit)| *slot = digit);
    text.len() + exponent.len()
}
