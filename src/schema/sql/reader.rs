//! A cursor over tokens, with the small phrases that all statements share.
//!
//! Nothing here or in the grammar recurses: parentheses are counted, so no depth can exhaust the stack.

use std::str::FromStr;

use super::dialect::Dialect;
use super::lexer::{Kind, Lexer, Token};
use crate::schema::command::Object;
use crate::schema::limits::{MAX_ITEMS, MAX_NAME_CHARS};
use crate::schema::{Statement, TableName, quote_identifier, quote_text};

/// What ends a list's item.
pub(super) const ITEM_ENDS: [&str; 2] = [",", ")"];
/// What ends a clause of ALTER TABLE. Those on partitioning follow without a comma.
pub(super) const CLAUSE_ENDS: [&str; 4] = [",", ")", "PARTITION BY", "REMOVE PARTITIONING"];

/// Why a statement could not be read.
#[derive(Debug)]
pub(in crate::schema) struct SyntaxError {
    pub reason: String,
    pub offset: usize,
}

pub(super) type Result<T> = std::result::Result<T, SyntaxError>;

pub(in crate::schema) struct Reader<'a> {
    pub(super) statement: Statement<'a>,
    lexer: Lexer<'a>,
    pub(in crate::schema) next: Token<'a>,
    /// The tables that the statement is known to change so far, for when the rest cannot be read.
    pub(in crate::schema) subjects: Vec<TableName>,
    pub(in crate::schema) object: Object,
    items: usize,
}

impl<'a> Reader<'a> {
    pub fn new(statement: &Statement<'a>, dialect: Dialect) -> Self {
        let mut lexer = Lexer::new(statement.sql, dialect);
        Self {
            statement: *statement,
            next: lexer.token(),
            lexer,
            subjects: Vec::new(),
            object: Object::Other,
            items: 0,
        }
    }

    pub fn dialect(&self) -> Dialect {
        self.lexer.dialect
    }

    pub fn advance(&mut self) -> Token<'a> {
        std::mem::replace(&mut self.next, self.lexer.token())
    }

    /// The token after the next.
    pub fn second(&self) -> Token<'a> {
        { self.lexer }.token()
    }

    /// The tokens after the next.
    pub fn following<const N: usize>(&self) -> [Token<'a>; N] {
        let mut lexer = self.lexer;
        std::array::from_fn(|_| lexer.token())
    }

    pub fn at_end(&self) -> bool {
        self.next.kind == Kind::End || self.next.is(";")
    }

    /// Whether the statement ends here, or one of `phrases` comes next.
    pub fn at_end_or(&self, phrases: &[&str]) -> bool {
        self.at_end() || self.at_any(phrases)
    }

    /// The state after `phrase`, which is keywords and symbols with spaces between, if it comes next.
    fn past(&self, phrase: &str) -> Option<(Lexer<'a>, Token<'a>)> {
        if !phrase.as_bytes()[0].eq_ignore_ascii_case(self.next.raw.first()?) {
            return None;
        }
        let (mut lexer, mut next) = (self.lexer, self.next);
        for word in phrase.split(' ') {
            next = next.is(word).then(|| lexer.token())?;
        }
        Some((lexer, next))
    }

    pub fn at(&self, phrase: &str) -> bool {
        self.past(phrase).is_some()
    }

    pub fn at_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.at(phrase))
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        self.past(phrase).map(|state| (self.lexer, self.next) = state).is_some()
    }

    pub fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    /// The value beside the first phrase that comes next.
    pub fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|(_, value)| *value)
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { self.expected(&format!("`{phrase}`")) }
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        // A string is never shown: it could be a password.
        let found = match self.next.kind {
            Kind::End => "the end of the statement".to_owned(),
            Kind::Text => "a string".to_owned(),
            Kind::Unclosed => "a quote that is never closed".to_owned(),
            _ => format!("{:?}", self.dialect().decode(&self.next.raw[..self.next.raw.len().min(64)])),
        };
        self.fail(format!("expected {what}, found {found}"))
    }

    pub fn fail<T>(&self, reason: String) -> Result<T> {
        Err(SyntaxError { reason, offset: self.next.offset })
    }

    pub fn at_name(&self) -> bool {
        // A dump made under ANSI_QUOTES does not say so.
        let double_quoted = self.dialect().dump && self.next.kind == Kind::Text && self.next.raw[0] == b'"';
        double_quoted || matches!(self.next.kind, Kind::Word | Kind::QuotedName)
    }

    pub fn name(&mut self) -> Result<String> {
        if !self.at_name() {
            return self.expected("a name");
        }
        // A string in double quotes that stands for a name has no escapes.
        let kind = if self.next.kind == Kind::Text { Kind::QuotedName } else { self.next.kind };
        let name = Token { kind, ..self.next }.text(self.dialect());
        if name.chars().nth(MAX_NAME_CHARS).is_some() {
            return self.fail(format!("it has a name of more than {MAX_NAME_CHARS} characters"));
        }
        self.advance();
        Ok(name)
    }

    /// The name of a charset, collation or engine, which may be a string, in lower case.
    pub fn setting(&mut self) -> Result<String> {
        let name = if self.next.kind == Kind::Text { self.dialect().decode(&self.text()?) } else { self.name()? };
        Ok(name.to_ascii_lowercase())
    }

    /// A column's name. Older servers allow its table and database before it.
    pub fn column_name(&mut self) -> Result<String> {
        self.eat(".");
        let mut name = self.name()?;
        while self.eat(".") {
            name = self.name()?;
        }
        Ok(name)
    }

    pub fn table_name(&mut self) -> Result<TableName> {
        self.table_name_in(self.statement.database)
    }

    pub fn table_name_in(&mut self, database: &str) -> Result<TableName> {
        self.eat(".");
        let first = self.name()?;
        if self.at(". *") || !self.eat(".") {
            return Ok(TableName::new(database, first));
        }
        Ok(TableName::new(first, self.name()?))
    }

    /// The name of a table that the statement changes.
    pub fn subject(&mut self) -> Result<TableName> {
        let name = self.table_name()?;
        if self.subjects.len() == MAX_ITEMS {
            return self.fail(format!("it names more than {MAX_ITEMS} tables"));
        }
        self.subjects.push(name.clone());
        Ok(name)
    }

    /// A whole number. As on the server, a fraction is cut off.
    pub fn number<T: FromStr>(&mut self) -> Result<T> {
        let digits = self.next.raw.split(|byte| *byte == b'.').next().and_then(|digits| str::from_utf8(digits).ok());
        let Some(number) = digits.and_then(|digits| digits.parse().ok()) else {
            return self.expected("a whole number in range");
        };
        self.advance();
        Ok(number)
    }

    /// A number in parentheses, if one comes next.
    pub fn length<T: FromStr>(&mut self) -> Result<Option<T>> {
        if !self.eat("(") {
            return Ok(None);
        }
        let length = self.number()?;
        self.expect(")")?;
        Ok(Some(length))
    }

    /// The bytes of a string, or of several in a row.
    pub fn text(&mut self) -> Result<Vec<u8>> {
        if self.next.kind != Kind::Text {
            return self.expected("a string");
        }
        let mut bytes = Vec::new();
        while self.next.kind == Kind::Text {
            bytes.extend(self.advance().unquoted(self.dialect()));
        }
        Ok(bytes)
    }

    /// The bytes of a hexadecimal or bit literal.
    pub fn bytes(&mut self) -> Result<Vec<u8>> {
        let (base, digits) = match self.next.raw {
            [b'0', base, digits @ ..] | [base, b'\'', digits @ .., b'\''] => (base.to_ascii_lowercase(), digits),
            _ => return self.expected("a hexadecimal literal"),
        };
        let (radix, per_byte) = if base == b'x' { (16, 2) } else { (2, 8) };
        let byte = |digits| u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
        let Some(bytes) = digits.rchunks(per_byte).rev().map(byte).collect() else {
            return self.expected("a hexadecimal literal");
        };
        self.advance();
        Ok(bytes)
    }

    /// Counts one more item of a list. Every loop that keeps what it reads calls this.
    pub fn count_item(&mut self) -> Result<()> {
        self.items += 1;
        if self.items > MAX_ITEMS { self.fail(format!("its lists have more than {MAX_ITEMS} items")) } else { Ok(()) }
    }

    /// Items with commas between.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while items.is_empty() || self.eat(",") {
            self.count_item()?;
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn parenthesized_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.list(item)?;
        self.expect(")")?;
        Ok(items)
    }

    /// Passes one token, or all the tokens of a group in parentheses, to `visit`.
    fn walk(&mut self, mut visit: impl FnMut(Token<'a>)) -> Result<()> {
        let mut depth = 0_usize;
        loop {
            if self.at_end() || self.next.kind == Kind::Unclosed {
                return self.expected(if depth > 0 { "`)`" } else { "more" });
            }
            let token = self.advance();
            depth = token.depth_after(depth);
            visit(token);
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// Steps over one token, or a group in parentheses.
    pub fn skip(&mut self) -> Result<()> {
        self.walk(|_| ())
    }

    /// Steps over an option and its value. Engines define their own, so any `name=value` passes besides the `known`.
    pub fn skip_option(&mut self, known: &[&str], what: &str) -> Result<()> {
        if !self.eat_any(known) {
            if !self.second().is("=") {
                return self.expected(what);
            }
            self.advance();
        }
        self.eat("=");
        self.skip()
    }

    /// Steps on to one of `phrases` outside parentheses, or to the end.
    pub fn skip_to(&mut self, phrases: &[&str]) -> Result<()> {
        while !self.at_end_or(phrases) {
            self.skip()?;
        }
        Ok(())
    }

    /// Appends one token or group as SQL for the default mode, in UTF-8 and without comments.
    pub fn copy(&mut self, sql: &mut String) -> Result<()> {
        let dialect = self.dialect();
        self.walk(|token| {
            if token.spaced && !sql.is_empty() && !sql.ends_with("--") {
                sql.push(' ');
            }
            sql.push_str(&match token.kind {
                Kind::Text => quote_text(&token.text(dialect)),
                Kind::QuotedName => quote_identifier(&token.text(dialect)),
                _ => dialect.decode(token.raw),
            });
        })
    }

    /// The SQL between a pair of parentheses.
    pub fn expression(&mut self) -> Result<String> {
        let mut sql = String::new();
        self.expect("(")?;
        while !self.eat(")") {
            self.copy(&mut sql)?;
        }
        Ok(sql)
    }
}
