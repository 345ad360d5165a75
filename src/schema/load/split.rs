//! Cuts a dump, or text pasted from a client, into statements. It holds one at a time, and never an INSERT.

use std::io::{self, BufRead};

use crate::schema::limits::{MAX_DELIMITER_LEN, MAX_STATEMENT_LEN};
use crate::schema::sql::{Dialect, Enclosure, is_version_comment, mode::ANSI_QUOTES, unescaped};

/// Opens a comment line that holds a statement for this reader alone.
pub const DIRECTIVE: &str = "-- rowtide: ";

/// Longer lines are read in pieces.
const PIECE_LEN: usize = 1 << 20;

pub enum Item {
    Statement(Vec<u8>),
    /// A `--` line between statements, which may be a header or a directive.
    Comment(Vec<u8>),
    /// An INSERT or a REPLACE.
    Data,
    TooLong,
    /// The text ends inside a quote or a comment.
    Unclosed,
}

pub struct Splitter<R> {
    reader: R,
    /// Says how strings end.
    pub dialect: Dialect,
    delimiter: Vec<u8>,
    piece: Vec<u8>,
    /// How much of `piece` has been scanned.
    at: usize,
    line: u64,
    starts_line: bool,
    inside: Option<Enclosure>,
    statement: Vec<u8>,
    /// The line on which the statement in hand began, if there is one.
    began: Option<u64>,
    is_data: bool,
    depth: usize,
}

fn starts_with(text: &[u8], words: &str) -> bool {
    text.get(..words.len()).is_some_and(|start| start.eq_ignore_ascii_case(words.as_bytes()))
}

/// What follows one of a client's `commands`, if the line starts with it.
fn argument<'a>(line: &'a [u8], commands: [&str; 2]) -> Option<&'a [u8]> {
    let rest = &line[commands.into_iter().find(|command| starts_with(line, command))?.len()..];
    Some(rest.trim_ascii()).filter(|argument| !argument.is_empty() && matches!(rest[0], b' ' | b'\t'))
}

fn is_one_name(text: &[u8], delimiter: &[u8]) -> bool {
    let is_quoted = matches!(text, [b'`', .., b'`']);
    let is_bare = !text.iter().any(|byte| b" \t`'\";".contains(byte));
    (is_quoted || is_bare) && memchr::memmem::find(text, delimiter).is_none()
}

/// Whether a line is a client's own: a prompt, a box, a heading, a row count or MariaDB's sandbox command.
fn is_decoration(line: &[u8]) -> bool {
    let labels = [
        "+-",
        "|",
        "***",
        "->",
        "mysql",
        "MariaDB ",
        "Table\t",
        "Table:",
        "Create Table:",
        "Database\t",
        "Database:",
        "Create Database:",
        "Database changed",
        "```",
        "/*M!999999\\-",
        "/*!999999\\-",
    ];
    let is_count = line.first().is_some_and(u8::is_ascii_digit) && memchr::memmem::find(line, b" in set").is_some();
    is_count || labels.iter().any(|label| starts_with(line, label)) || pasted_definition(line).is_some()
}

/// Where a definition starts in a row of SHOW CREATE output: after the name's cell, or its label.
fn pasted_definition(line: &[u8]) -> Option<usize> {
    let line_start = &line[..line.len().min(400)];
    let at = memchr::memmem::find(line_start, b"CREATE ")?;
    let before = &line[..at];
    let is_repeated = |name: &[u8]| !name.contains(&b' ') || memchr::memmem::find(&line[at..], name).is_some();
    let is_cell = (before.starts_with(b"|") && before.trim_ascii_end().ends_with(b"|"))
        || before.strip_suffix(b"\t").is_some_and(is_repeated);
    (is_cell || before.ends_with(b"Create Table: ") || before.ends_with(b"Create Database: ")).then_some(at)
}

/// Undoes the escapes of the client's batch mode.
fn unescape(text: &[u8]) -> Vec<u8> {
    let (mut bytes, mut out) = (text.iter(), Vec::new());
    while let Some(&byte) = bytes.next() {
        out.push(if byte == b'\\' { bytes.next().map_or(byte, |letter| unescaped(*letter)) } else { byte });
    }
    out
}

/// The text of a directive, which [`Catalog::to_sql`](crate::schema::Catalog::to_sql) escapes in the same way.
pub fn directive(comment: &[u8]) -> Option<Vec<u8>> {
    comment.strip_prefix(DIRECTIVE.as_bytes()).map(|text| unescape(text.trim_ascii_end()))
}

impl<R: BufRead> Splitter<R> {
    pub fn new(reader: R) -> Self {
        Self {
            reader,
            dialect: Dialect::plain(),
            delimiter: b";".into(),
            piece: Vec::new(),
            at: 0,
            line: 0,
            starts_line: true,
            inside: None,
            statement: Vec::new(),
            began: None,
            is_data: false,
            depth: 0,
        }
    }

    /// The next item and its first line.
    pub fn next(&mut self) -> io::Result<Option<(u64, Item)>> {
        loop {
            if self.at == self.piece.len() {
                self.starts_line = self.piece.last().is_none_or(|byte| matches!(byte, b'\n' | b'\r'));
                self.read_piece()?;
                if self.piece.is_empty() {
                    let is_open = self.inside.is_some_and(|inside| inside != Enclosure::LineComment);
                    let unclosed = is_open.then(|| (self.began.unwrap_or(self.line), Item::Unclosed));
                    return Ok(unclosed.or_else(|| self.end_statement()));
                }
                self.line += u64::from(self.starts_line);
            }
            if let Some(item) = self.start_line().or_else(|| self.scan()) {
                return Ok(Some(item));
            }
            if self.statement.len() > MAX_STATEMENT_LEN {
                return Ok(Some((self.began.unwrap_or(self.line), Item::TooLong)));
            }
        }
    }

    /// Reads up to a line's end, which is LF, CRLF or CR.
    fn read_piece(&mut self) -> io::Result<()> {
        self.piece.clear();
        self.at = 0;
        // A piece never ends inside a character, or among the bytes that open or close a comment.
        let goes_on = |piece: &[u8]| match piece.last() {
            Some(b'\n' | b'\r') => false,
            Some(0x80.. | b'/' | b'*' | b'-') => piece.len() < MAX_STATEMENT_LEN,
            _ => piece.len() < PIECE_LEN,
        };
        while goes_on(&self.piece) {
            let buffer = self.reader.fill_buf()?;
            let length = memchr::memchr2(b'\n', b'\r', buffer).map_or(buffer.len(), |at| at + 1);
            if length == 0 {
                break;
            }
            self.piece.extend_from_slice(&buffer[..length]);
            self.reader.consume(length);
        }
        if self.piece.ends_with(b"\r") && self.reader.fill_buf()?.starts_with(b"\n") {
            self.piece.push(b'\n');
            self.reader.consume(1);
        }
        Ok(())
    }

    /// Deals with what only the start of a line can be. Pasted definitions end without a semicolon.
    fn start_line(&mut self) -> Option<(u64, Item)> {
        if !self.starts_line || self.inside.is_some() || self.depth > 0 {
            return None;
        }
        let line = self.piece.trim_ascii_start();
        if self.began.is_some() {
            let is_plain = self.delimiter == b";" && !self.is_data;
            let begins_another = is_decoration(line)
                || ["CREATE TABLE", "CREATE DATABASE", "USE `"].iter().any(|words| starts_with(line, words));
            return if is_plain && begins_another { self.end_statement() } else { None };
        }
        self.starts_line = false;
        let prompted =
            memchr::memmem::find(line, b"> ").map(|at| &line[at + 2..]).filter(|typed| starts_with(typed, "USE "));
        if let Some(at) = pasted_definition(line) {
            self.piece = if line[at - 1] == b'\t' && !line.trim_ascii_end().ends_with(b"(") {
                unescape(&line[at..])
            } else {
                line[at..].to_vec()
            };
            return None;
        }
        let item = match prompted {
            _ if line.starts_with(b"--") => Some(Item::Comment(line.to_vec())),
            // This is how `--set-gtid-purged=COMMENTED` records a dump's GTIDs.
            _ if line.starts_with(b"/* SET @@GLOBAL.GTID_PURGED") && line.trim_ascii_end().ends_with(b"*/") => {
                Some(Item::Comment(line.to_vec()))
            }
            Some(typed) if is_decoration(line) => Some(Item::Statement(typed.to_vec())),
            _ if let Some(delimiter) = argument(line, ["DELIMITER", "\\d"]) => {
                let word = delimiter.split(u8::is_ascii_whitespace).next().unwrap_or(delimiter);
                self.delimiter = match word {
                    [quote @ (b'\'' | b'"' | b'`'), inner @ .., end] if quote == end && !inner.is_empty() => {
                        inner.into()
                    }
                    _ => word.into(),
                };
                self.delimiter.truncate(MAX_DELIMITER_LEN);
                None
            }
            // The clients take this without a semicolon.
            _ if let Some(name) = argument(line, ["USE", "\\u"]).filter(|name| is_one_name(name, &self.delimiter)) => {
                let quote: &[u8] = if name.starts_with(b"`") { b"" } else { b"`" };
                Some(Item::Statement([b"USE ", quote, name, quote].concat()))
            }
            _ if is_decoration(line) => None,
            _ => return None,
        };
        self.at = self.piece.len();
        item.map(|item| (self.line, item))
    }

    /// Scans to the end of the piece or of a statement.
    fn scan(&mut self) -> Option<(u64, Item)> {
        self.starts_line = false;
        let mut kept_from = self.at;
        // To a client, double quotes hold a string in any mode.
        let dialect = Dialect { sql_mode: self.dialect.sql_mode & !ANSI_QUOTES, ..self.dialect };
        while let rest @ [byte, ..] = &self.piece[self.at..] {
            if let Some(inside) = &mut self.inside {
                let length = inside.close(rest, dialect);
                self.inside.take_if(|_| length.is_some());
                self.at += length.unwrap_or(rest.len());
                continue;
            }
            if let Some(length) = self.end_len(rest) {
                self.keep(kept_from);
                self.at += length;
                return self.end_statement();
            }
            // A client takes a version comment for code.
            let opened = Enclosure::open(rest, dialect).filter(|_| *byte != b'/' || !is_version_comment(rest));
            self.inside = opened.map(|(inside, _)| inside);
            let is_comment = matches!(self.inside, Some(Enclosure::Comment | Enclosure::LineComment));
            if self.began.is_none() && !is_comment && !byte.is_ascii_whitespace() {
                self.began = Some(self.line);
                self.is_data = starts_with(rest, "INSERT") || starts_with(rest, "REPLACE");
                kept_from = self.at;
            }
            self.depth = (self.depth + usize::from(*byte == b'(')).saturating_sub(usize::from(*byte == b')'));
            self.at += opened.map_or(1, |(_, length)| length);
        }
        // A line here may end in CR alone. But the lexer, like a server, ends a comment only at LF.
        if let (None | Some(Enclosure::LineComment), Some(end @ b'\r')) = (self.inside, self.piece.last_mut()) {
            *end = b'\n';
            self.inside = None;
        }
        self.keep(kept_from);
        None
    }

    /// The length of what ends a statement at the start of `text`. No INSERT has a semicolon of its own.
    fn end_len(&self, text: &[u8]) -> Option<usize> {
        match text {
            _ if text.first() == self.delimiter.first() && text.starts_with(&self.delimiter) => {
                Some(self.delimiter.len())
            }
            [b'\\', b'g' | b'G', ..] => Some(2),
            [b';', ..] if self.is_data && self.began.is_some() => Some(1),
            _ => None,
        }
    }

    fn keep(&mut self, from: usize) {
        if self.began.is_some() && !self.is_data {
            self.statement.extend_from_slice(&self.piece[from..self.at]);
        }
    }

    fn end_statement(&mut self) -> Option<(u64, Item)> {
        let statement = std::mem::take(&mut self.statement);
        self.depth = 0;
        // The edge of a box.
        let text = statement.trim_ascii_end().strip_suffix(b"|").unwrap_or(&statement);
        self.began.take().map(|line| (line, if self.is_data { Item::Data } else { Item::Statement(text.to_vec()) }))
    }
}
