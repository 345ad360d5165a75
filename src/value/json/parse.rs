//! A document's text into a tree. Unlike a general JSON parser, this one never rounds a number.

use std::borrow::Cow;

use super::MAX_DEPTH;
use super::node::JsonNode;
use crate::value::Error;

impl<'a> JsonNode<'a> {
    /// Reads a document's text, such as MariaDB stores.
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        let mut parser = Parser { rest: text };
        let root = parser.value(0)?;
        if parser.rest.trim_ascii_start().is_empty() { Ok(root) } else { Err(Error::Json) }
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), Error> {
        if self.eat(token) { Ok(()) } else { Err(Error::Json) }
    }

    fn take(&mut self, len: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(len)?;
        self.rest = rest;
        Some(taken)
    }

    fn value(&mut self, depth: usize) -> Result<JsonNode<'a>, Error> {
        Ok(match () {
            () if self.eat("\"") => JsonNode::String(self.rest_of_string().ok_or(Error::Json)?),
            () if self.eat("[") => JsonNode::Array(self.list("]", depth, Self::value)?),
            () if self.eat("{") => JsonNode::Object(self.list("}", depth, Self::member)?),
            () if self.eat("null") => JsonNode::Null,
            () if self.eat("true") => JsonNode::Bool(true),
            () if self.eat("false") => JsonNode::Bool(false),
            () => self.number().ok_or(Error::Json)?,
        })
    }

    fn member(&mut self, depth: usize) -> Result<(Cow<'a, str>, JsonNode<'a>), Error> {
        self.expect("\"")?;
        let key = self.rest_of_string().ok_or(Error::Json)?;
        self.expect(":")?;
        Ok((key, self.value(depth)?))
    }

    fn list<T>(
        &mut self,
        close: &str,
        depth: usize,
        item: fn(&mut Self, usize) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        if depth >= MAX_DEPTH {
            return Err(Error::JsonDepth);
        }
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self, depth + 1)?);
        }
        Ok(items)
    }

    /// It lets control characters pass, because MySQL 5.7 prints bare line feeds in base64.
    fn rest_of_string(&mut self) -> Option<Cow<'a, str>> {
        let mut text = Cow::Borrowed("");
        loop {
            text += self.take(memchr::memchr2(b'"', b'\\', self.rest.as_bytes())?)?;
            if self.take(1)? == "\"" {
                return Some(text);
            }
            text.to_mut().push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Option<char> {
        if let Some(index) = r#""\/bfnrt"#.find(self.rest.get(..1)?) {
            self.take(1);
            return Some(b"\"\\/\x08\x0C\n\r\t"[index].into());
        }
        let mut unit = |prefix: &str| {
            let digits = self.take(prefix.len() + 4)?.strip_prefix(prefix)?;
            u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
        };
        let first = unit("u")?;
        char::from_u32(first.into()).or_else(|| char::decode_utf16([first, unit("\\u")?]).next()?.ok())
    }

    fn number(&mut self) -> Option<JsonNode<'a>> {
        let len = self.rest.bytes().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
        let text = self.take(len).filter(|text| !text.starts_with(['+', '.']))?;
        if text != "-0"
            && let Ok(integer) = text.parse().map(JsonNode::Int).or_else(|_| text.parse().map(JsonNode::UInt))
        {
            return Some(integer);
        }
        let double: f64 = text.parse().ok()?;
        let keeps_all = double.is_finite() && digits(text).eq(digits(zmij::Buffer::new().format_finite(double)));
        Some(if keeps_all { JsonNode::Double(double) } else { JsonNode::Decimal(text.into()) })
    }
}

/// A number's significant digits.
fn digits(number: &str) -> impl Iterator<Item = u8> {
    let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
    mantissa.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit)
}
