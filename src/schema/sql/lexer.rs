//! Splits SQL into tokens, in the client's own charset. Only this file knows how quotes and comments open and close.

use nom::branch::alt;
use nom::bytes::complete::{tag, take_while_m_n};
use nom::character::complete::{char, digit0, digit1, one_of};
use nom::combinator::{opt, recognize};
use nom::{IResult, Parser};

use super::dialect::{Dialect, mode};

/// Opens a comment whose words only this reader takes in. A printed catalog says with it what SQL cannot.
pub(in crate::schema) const MARK: &str = "/*rowtide ";

type Scan<'a, T = &'a [u8]> = IResult<&'a [u8], T, ()>;

/// A quote or a comment that is open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::schema) enum Enclosure {
    /// A name that this byte closes.
    Name(u8),
    /// A string that this byte closes.
    Text(u8),
    /// The same, just after a backslash.
    Escape(u8),
    Comment,
    LineComment,
}

impl Enclosure {
    /// What opens at the start of `text`, and the length of its opening.
    #[inline]
    pub fn open(text: &[u8], dialect: Dialect) -> Option<(Self, usize)> {
        Some(match *text {
            [b'`', ..] => (Self::Name(b'`'), 1),
            [b'"', ..] if dialect.has(mode::ANSI_QUOTES) => (Self::Name(b'"'), 1),
            [b'[', ..] if dialect.has(mode::MSSQL) => (Self::Name(b']'), 1),
            [quote @ (b'\'' | b'"'), ..] => (Self::Text(quote), 1),
            [b'/', b'*', ..] => (Self::Comment, 2),
            [b'-', b'-', ..] | [b'/', b'/', ..] if dialect.flink => (Self::LineComment, 2),
            [b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ', ..] if !dialect.flink => (Self::LineComment, 1),
            _ => return None,
        })
    }

    /// How much of `text` it takes to close it. If all of that is not enough, it can go on with the text that follows.
    pub fn close(&mut self, text: &[u8], dialect: Dialect) -> Option<usize> {
        let mut from = 0;
        loop {
            let (quote, escape) = match *self {
                Self::Comment => return memchr::memmem::find(text, b"*/").map(|at| at + 2),
                Self::LineComment => return memchr::memchr(b'\n', text).map(|at| at + 1),
                Self::Escape(quote) => {
                    text.get(from)?;
                    *self = Self::Text(quote);
                    from += 1;
                    continue;
                }
                Self::Text(quote) if !dialect.has(mode::NO_BACKSLASH_ESCAPES) => (quote, b'\\'),
                Self::Text(quote) | Self::Name(quote) => (quote, quote),
            };
            let found = from + memchr::memchr2(quote, escape, &text[from..])?;
            let is_trail_byte = dialect.ends_in_trail_byte(&text[from..=found]);
            from = found + 1;
            match text[found..] {
                _ if is_trail_byte => {}
                [b'\\', ..] => *self = Self::Escape(quote),
                [_, next, ..] if next == quote => from += 1,
                _ => return Some(from),
            }
        }
    }
}

/// The byte for which a backslash and `letter` stand.
pub(in crate::schema) fn unescaped(letter: u8) -> u8 {
    match letter {
        b'0' => 0,
        b'b' => 0x08,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'Z' => 0x1A,
        other => other,
    }
}

/// What a token is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword or a bare name.
    Word,
    QuotedName,
    Text,
    Number,
    /// `x'1F'`, `0x1F`, `b'01'` or `0b01`.
    Bytes,
    Symbol,
    /// A comment in Flink SQL, where it may be a hint. Other comments are no tokens.
    Comment,
    /// A quote, or such a comment, that never closes.
    Unclosed,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    /// As written, quotes included.
    pub raw: &'a [u8],
    pub offset: usize,
    /// Whether space or a comment precedes it.
    pub spaced: bool,
}

impl Token<'_> {
    /// Whether this is the given keyword or symbol.
    pub fn is(&self, word: &str) -> bool {
        self.raw.eq_ignore_ascii_case(word.as_bytes())
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    /// How many parentheses are open after it, if `depth` are before it.
    pub fn depth_after(&self, depth: usize) -> usize {
        (depth + usize::from(self.is("("))).saturating_sub(usize::from(self.is(")")))
    }

    pub fn end(&self) -> usize {
        self.offset + self.raw.len()
    }

    /// What it stands for, in UTF-8 and without any quotes.
    pub fn text(&self, dialect: Dialect) -> String {
        match self.kind {
            Kind::Text | Kind::QuotedName => dialect.decode(&self.unquoted(dialect)),
            _ => dialect.decode(self.raw),
        }
    }

    /// The bytes that a quoted token stands for.
    pub fn unquoted(&self, dialect: Dialect) -> Vec<u8> {
        let [_, inner @ .., quote] = self.raw else { return Vec::new() };
        let escapes = self.kind == Kind::Text && !dialect.has(mode::NO_BACKSLASH_ESCAPES);
        let (mut rest, mut out) = (inner, Vec::with_capacity(inner.len()));
        while !rest.is_empty() {
            let (bytes, used): (&[u8], _) = match rest {
                [b'\\', b'%' | b'_', ..] if escapes => (&rest[..2], 2),
                [b'\\', letter, ..] if escapes => (&[unescaped(*letter)], 2),
                [first, _, ..] if first == quote => (&rest[..1], 2),
                _ => (&rest[..dialect.step(rest)], dialect.step(rest)),
            };
            out.extend_from_slice(bytes);
            rest = &rest[used..];
        }
        out
    }
}

/// Every token of `sql`.
pub fn tokens(sql: &[u8], dialect: Dialect) -> impl Iterator<Item = Token<'_>> {
    let mut lexer = Lexer::new(sql, dialect);
    std::iter::repeat_with(move || lexer.token()).take_while(|token| token.kind != Kind::End)
}

/// Yields tokens on demand, so a huge statement costs no more than the part that is read.
#[derive(Clone, Copy, Debug)]
pub(in crate::schema) struct Lexer<'a> {
    pub dialect: Dialect,
    sql: &'a [u8],
    rest: &'a [u8],
    in_running_comment: bool,
    /// Whether the last token was a name, or the dot after one: `t.1e3` holds no number.
    in_path: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(sql: &'a [u8], dialect: Dialect) -> Self {
        Self { dialect, sql, rest: sql, in_running_comment: false, in_path: false }
    }

    pub fn token(&mut self) -> Token<'a> {
        let before = self.rest.len();
        self.skip_blanks();
        let spaced = self.rest.len() < before;
        let (kind, length) = self.measure(self.in_path && !spaced);
        let offset = self.sql.len() - self.rest.len();
        let (raw, rest) = self.rest.split_at(length);
        self.rest = rest;
        self.in_path = matches!(kind, Kind::Word | Kind::QuotedName) || raw == b".";
        Token { kind, raw, offset, spaced }
    }

    fn skip_blanks(&mut self) {
        loop {
            self.rest = match self.rest {
                [b' ' | b'\t'..=b'\r' | 0, rest @ ..] => rest,
                rest if let Some(rest) = self.dialect.past_wide_blank(rest) => rest,
                _ if self.dialect.flink => return,
                [b'*', b'/', rest @ ..] if self.in_running_comment => {
                    self.in_running_comment = false;
                    rest
                }
                [b'/', b'*', ..] if let Some(inside) = self.inside_running_comment() => {
                    self.in_running_comment = true;
                    inside
                }
                rest => match Enclosure::open(rest, self.dialect) {
                    Some((comment @ (Enclosure::Comment | Enclosure::LineComment), start)) => {
                        &rest[self.enclosed(Kind::Comment, comment, start).1..]
                    }
                    _ => return,
                },
            };
        }
    }

    /// What follows the opening of the comment that comes next, if its words count.
    fn inside_running_comment(&self) -> Option<&'a [u8]> {
        match version_comment(self.rest) {
            Ok((rest, (version, mariadb_only))) => self.dialect.runs(version, mariadb_only).then_some(rest),
            Err(_) => self.rest.strip_prefix(MARK.as_bytes()).filter(|_| self.dialect.dump),
        }
    }

    /// The next token's kind and length.
    fn measure(&self, in_path: bool) -> (Kind, usize) {
        match self.rest {
            [] => (Kind::End, 0),
            rest if let Some((enclosure, start)) = Enclosure::open(rest, self.dialect) => match enclosure {
                Enclosure::Name(_) => self.enclosed(Kind::QuotedName, enclosure, start),
                Enclosure::Text(_) | Enclosure::Escape(_) => self.enclosed(Kind::Text, enclosure, start),
                Enclosure::Comment | Enclosure::LineComment => self.enclosed(Kind::Comment, enclosure, start),
            },
            // These digits are quoted as a name is, with no escapes.
            [b'x' | b'X' | b'b' | b'B', b'\'', ..] => self.enclosed(Kind::Bytes, Enclosure::Name(b'\''), 2),
            rest => {
                let word = &rest[..self.word_length()];
                match (word, number(rest)) {
                    (_, Ok((_, digits))) if !in_path && digits.len() >= word.len() => (Kind::Number, digits.len()),
                    ([], _) => (Kind::Symbol, 1),
                    _ if !in_path && is_bytes_literal(word) => (Kind::Bytes, word.len()),
                    _ => (Kind::Word, word.len()),
                }
            }
        }
    }

    fn word_length(&self) -> usize {
        let mut length = 0;
        while let Some(&byte) = self.rest.get(length) {
            let blank = self.dialect.past_wide_blank(&self.rest[length..]).is_some();
            if blank || !(byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)) {
                break;
            }
            length += self.dialect.step(&self.rest[length..]);
        }
        length
    }

    /// The kind and length of a quote or comment whose opening takes `start` bytes.
    fn enclosed(&self, kind: Kind, mut enclosure: Enclosure, start: usize) -> (Kind, usize) {
        match enclosure.close(&self.rest[start..], self.dialect) {
            Some(length) => (kind, start + length),
            None => (if enclosure == Enclosure::LineComment { kind } else { Kind::Unclosed }, self.rest.len()),
        }
    }
}

/// Whether `text` starts with a comment that some servers run.
pub(in crate::schema) fn is_version_comment(text: &[u8]) -> bool {
    version_comment(text).is_ok()
}

/// The opening of `/*!50100` or `/*M!100301`: the version, and whether it has the `M`.
fn version_comment(input: &[u8]) -> Scan<'_, (u32, bool)> {
    let version = take_while_m_n(5, 6, |byte: u8| byte.is_ascii_digit());
    let (rest, (_, mariadb, _, digits)) = (tag("/*"), opt(char('M')), char('!'), opt(version)).parse(input)?;
    let version = digits.unwrap_or_default().iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
    Ok((rest, (version, mariadb.is_some())))
}

fn number(input: &[u8]) -> Scan<'_> {
    let mantissa = alt((recognize((digit1, opt((char('.'), digit0)))), recognize((char('.'), digit1))));
    recognize((mantissa, opt((one_of("eE"), opt(one_of("+-")), digit1)))).parse(input)
}

fn is_bytes_literal(word: &[u8]) -> bool {
    match word {
        [b'0', b'x', digits @ ..] => !digits.is_empty() && digits.iter().all(u8::is_ascii_hexdigit),
        [b'0', b'b', digits @ ..] => !digits.is_empty() && digits.iter().all(|digit| matches!(digit, b'0' | b'1')),
        _ => false,
    }
}
