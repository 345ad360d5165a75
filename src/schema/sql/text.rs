//! Rewrites SQL text, and reads the statements on objects that hold no rows.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

pub(in crate::schema) use super::lexer::mode;
use super::lexer::{Dialect, Kind, Lexer, Token};
use super::reader::Reader;
use crate::schema::name::fold;
use crate::schema::{Object, Statement, quote_identifier};

const MASK: &str = "***";
/// A longer string with a password in it is masked whole.
const LONGEST_CONNECTION: usize = 4096;

/// A password in a URL, and one in a list of options as ODBC, CONNECT and Spider write them.
static SECRETS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let in_url = r#"(?s)(://[^:/@\s]*:).*(@)"#;
    let in_list = r#"(?is)(\b(?:\w*password|passwd|pwd)\s*(?:=\s*|\s+\\?["']+))(?:\{[^}]*\}|.*?)(\\?["']+\s*(?:,|$)|[;&]|,\s*\w+\s*=|$)"#;
    [in_url, in_list].map(pattern)
});

/// A comment that is a connection string: a URL, or a list of options.
static CONNECTION: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^.\s*\w+(?:://|=[^;]*;|\s+\\?["'])"#));
/// A password in a URL that stands in other text.
static URL_IN_TEXT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(://[^:/@\s]*:)[^/\s]+(@)"));
/// An account statement with its password, in a string that a routine prepares.
static PREPARED_PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    let before = r"\bIDENTIFIED\s+(?:(?:WITH|VIA)\s+\S+\s+)?(?:BY|AS|USING)(?:\s+PASSWORD\s*\(?)?|^.\s*SET\s+PASSWORD\b[^=]*=(?:\s*PASSWORD\s*\()?|\b(?:MASTER|SOURCE)_PASSWORD\s*=";
    pattern(&format!(r#"(?i)(?:{before})\s*[\\'"]+[^\\'"]"#))
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Options whose strings say how to reach another server.
const CONNECTIONS: [&str; 4] = ["CONNECTION", "OPTION_LIST", "REMOTE_URL", "HTTP"];
const PASSWORDS: [&str; 4] = ["PASSWORD", "REMOTE_PASSWORD", "MASTER_PASSWORD", "SOURCE_PASSWORD"];

fn tokens(sql: &[u8], dialect: Dialect) -> impl Iterator<Item = Token<'_>> {
    let mut lexer = Lexer::new(sql, dialect);
    std::iter::repeat_with(move || lexer.token()).take_while(|token| token.kind != Kind::End)
}

/// The text in UTF-8, with each token for which `replace` gives a value replaced by it.
fn rewrite<'a>(sql: &'a [u8], dialect: Dialect, mut replace: impl FnMut(Token<'a>) -> Option<String>) -> String {
    let (mut out, mut copied) = (String::new(), 0);
    for token in tokens(sql, dialect) {
        if let Some(replacement) = replace(token) {
            out += &dialect.decode(&sql[copied..token.offset]);
            out += &replacement;
            copied = token.end();
        }
    }
    out + &dialect.decode(&sql[copied..])
}

/// The part of a statement that a token is in. The word `password` is also a common name, so that decides what it means.
#[derive(Clone, Copy, Default, PartialEq)]
enum Clause {
    #[default]
    Other,
    /// A query or a data change.
    Data,
    /// A table's definition, which has its options outside parentheses.
    Table,
    /// A list of options: a partition's, or those for reaching another server.
    Options,
    /// SET PASSWORD, up to its value.
    Account,
    /// From there or from IDENTIFIED on.
    Credentials,
}

/// Follows the tokens of a statement, and of those in a routine's body.
#[derive(Default)]
struct Masker<'a> {
    clause: Clause,
    depth: usize,
    /// The last two tokens, the latest first. Charset introducers and pieces of a string do not count.
    recent: [&'a [u8]; 2],
}

impl<'a> Masker<'a> {
    fn was(&self, back: usize, words: &[&str]) -> bool {
        let raw = self.recent[back];
        let word = raw.strip_prefix(b"`").and_then(|raw| raw.strip_suffix(b"`")).unwrap_or(raw);
        words.iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes()))
    }

    fn is_value_of(&self, options: &[&str]) -> bool {
        self.was(0, options) || (self.was(0, &["="]) && self.was(1, options))
    }

    fn follow(&mut self, token: Token<'a>) {
        let is = |words: &[&str]| words.iter().any(|word| token.is(word));
        let after = |words: &[&str]| self.was(0, words);
        let clause = match self.clause {
            _ if is(&[";"]) => Clause::Other,
            Clause::Credentials => self.clause,
            _ if is(&["BY", "WITH", "VIA"]) && after(&["IDENTIFIED"]) => Clause::Credentials,
            Clause::Account if is(&["=", "REPLACE"]) => Clause::Credentials,
            Clause::Data if is(&["BEGIN", "THEN", "DO"]) || after(&["EACH"]) => Clause::Other,
            Clause::Table if is(&["PARTITION"]) => Clause::Options,
            Clause::Table | Clause::Other if is(&["SELECT"]) && self.depth == 0 => Clause::Data,
            Clause::Other | Clause::Data if is(&["TABLE"]) => Clause::Table,
            Clause::Other if is(&["UPDATE", "INSERT"]) || (is(&["REPLACE"]) && !after(&["OR"])) => Clause::Data,
            Clause::Other if is(&["PASSWORD"]) && after(&["SET"]) => Clause::Account,
            Clause::Other if is(&["MASTER", "REPLICATION"]) && after(&["CHANGE"]) => Clause::Options,
            Clause::Other if is(&["SLAVE", "REPLICA", "GROUP_REPLICATION"]) && after(&["START"]) => Clause::Options,
            Clause::Other if is(&["SERVER"]) && after(&["CREATE", "ALTER", "REPLACE"]) => Clause::Options,
            clause => clause,
        };
        self.depth = (self.depth + usize::from(token.is("("))).saturating_sub(usize::from(token.is(")")));
        let is_introducer = token.kind == Kind::Word && (token.raw.starts_with(b"_") || token.is("N"));
        if token.kind != Kind::Text && !is_introducer {
            self.recent = [token.raw, self.recent[0]];
        }
        self.clause = clause;
    }

    /// What to show in place of `token`, if it has a password.
    fn mask(&mut self, token: Token<'a>, dialect: Dialect) -> Option<String> {
        let is_string = matches!(token.kind, Kind::Text | Kind::Unclosed | Kind::Bytes) && token.raw != b"''";
        let masked = is_string.then(|| self.mask_string(&dialect.decode(token.raw), token.kind)).flatten();
        self.follow(token);
        masked
    }

    fn mask_string(&self, literal: &str, kind: Kind) -> Option<String> {
        let is_option = self.clause == Clause::Options || (self.clause == Clause::Table && self.depth == 0);
        let is_password = (self.clause == Clause::Credentials && !self.was(0, &["WITH", "VIA", "OR", "@", ","]))
            || (is_option && self.is_value_of(&PASSWORDS))
            || (self.was(0, &["("]) && self.was(1, &["PASSWORD", "OLD_PASSWORD"]))
            || (self.clause != Clause::Table && PREPARED_PASSWORD.is_match(literal));
        let is_comment = self.is_value_of(&["COMMENT"]);
        let masked = match kind {
            _ if is_password => format!("'{MASK}'"),
            Kind::Bytes => return None,
            _ if is_option && (self.is_value_of(&CONNECTIONS) || (is_comment && CONNECTION.is_match(literal))) => {
                mask_connection(literal)?
            }
            _ if is_comment => URL_IN_TEXT.replace_all(literal, format!("${{1}}{MASK}${{2}}")).into(),
            _ => return None,
        };
        (masked != literal).then_some(masked)
    }
}

/// A statement in UTF-8, without the passwords of remote tables or of account statements inside a routine.
pub(in crate::schema) fn without_passwords(sql: &[u8], dialect: Dialect) -> String {
    let mut masker = Masker::default();
    rewrite(sql, dialect, |token| masker.mask(token, dialect))
}

/// Whether [`without_passwords`] masks anything.
pub(in crate::schema) fn has_password(sql: &[u8], dialect: Dialect) -> bool {
    let mut masker = Masker::default();
    tokens(sql, dialect).any(|token| masker.mask(token, dialect).is_some())
}

fn mask_connection(literal: &str) -> Option<String> {
    let quote = literal.get(..1)?;
    let mut text = literal[1..].strip_suffix(quote).unwrap_or(&literal[1..]).to_owned();
    // Finding each of many passwords can take quadratic time.
    if text.len() > LONGEST_CONNECTION && SECRETS.iter().any(|pattern| pattern.is_match(&text)) {
        text = MASK.into();
    }
    for pattern in SECRETS.iter() {
        text = pattern.replace_all(&text, format!("${{1}}{MASK}${{2}}")).into_owned();
    }
    Some(format!("{quote}{text}{quote}"))
}

/// The bare words with which a statement begins. They cannot hold a secret.
pub(in crate::schema) fn first_words(sql: &[u8], dialect: Dialect) -> String {
    let words = tokens(sql, dialect).take(2).take_while(|token| token.kind == Kind::Word && token.raw.len() <= 64);
    words.map(|token| dialect.decode(token.raw) + " ").collect::<String>() + "..."
}

/// A kept expression, with columns renamed. The map's keys are their old names, folded.
pub(in crate::schema) fn with_renamed_columns(expression: &str, renames: &HashMap<String, &str>) -> String {
    let (sql, dialect) = (expression.as_bytes(), Dialect::plain());
    rewrite(sql, dialect, |token| {
        let name = match token.kind {
            Kind::QuotedName => dialect.decode(&token.unquoted(dialect)),
            Kind::Word if !matches!(sql.get(token.end()), Some(b'(' | b'\'')) => dialect.decode(token.raw),
            _ => return None,
        };
        renames.get(&fold(&name)).map(|new| quote_identifier(new))
    })
}

/// A reader that stands at the kind of object, and the statement's verb.
fn past_verb<'a>(statement: &Statement<'a>, dialect: Dialect) -> Option<(Reader<'a>, &'static str)> {
    let mut reader = Reader::new(statement, dialect);
    reader.statement_settings().ok()?;
    let verb = ["CREATE", "ALTER", "DROP"].into_iter().find(|verb| reader.eat(verb))?;
    reader.eat("OR REPLACE");
    while reader.view_or_routine_prefix().ok()? {}
    Some((reader, verb))
}

pub(in crate::schema) fn object(statement: &Statement<'_>, dialect: Dialect) -> Object {
    let read = |(mut reader, verb): (Reader<'_>, _)| {
        if verb != "ALTER" && reader.at_any(&["DATABASE", "SCHEMA"]) {
            return Some(Object::Database);
        }
        reader.eat("TRIGGER").then(|| reader.eat_any(&["IF NOT EXISTS", "IF EXISTS"]))?;
        let trigger = reader.table_name().ok()?;
        if verb == "DROP" {
            return Some(Object::DroppedTrigger(trigger));
        }
        reader.skip_to(&["ON"]).and_then(|()| reader.expect("ON")).ok()?;
        reader.table_name_in(&trigger.database).ok().map(Object::NewTrigger)
    };
    past_verb(statement, dialect).and_then(read).unwrap_or(Object::Other)
}

/// If the statement creates or enables an event, its text in UTF-8 with the event disabled.
pub(in crate::schema) fn with_event_disabled(statement: &Statement<'_>, dialect: Dialect) -> Option<String> {
    let (mut reader, verb) = past_verb(statement, dialect)?;
    reader.eat("EVENT").then(|| reader.eat("IF NOT EXISTS"))?;
    reader.table_name().ok()?;
    reader.skip_to(&["RENAME TO", "ENABLE", "DISABLE", "COMMENT", "DO"]).ok()?;
    if reader.eat("RENAME TO") {
        reader.table_name().ok()?;
    }
    let (sql, token) = (statement.sql, reader.next);
    let rest = match verb {
        _ if token.is("ENABLE") => token.end(),
        "CREATE" if !token.is("DISABLE") => token.offset,
        _ => return None,
    };
    Some(format!("{} DISABLE {}", dialect.decode(&sql[..token.offset]), dialect.decode(&sql[rest..])))
}

/// The text without the version comments that `dialect`'s server passes over, on the same lines.
pub(in crate::schema) fn as_run(sql: &[u8], dialect: Dialect) -> Vec<u8> {
    let mut run = Vec::from_iter(sql.iter().map(|&byte| if byte == b'\n' { byte } else { b' ' }));
    for token in tokens(sql, Dialect { dump: false, ..dialect }) {
        run[token.offset..token.end()].copy_from_slice(token.raw);
    }
    run
}

/// Where each statement ends in text that a client sends as one. Those in a routine's body do not count.
pub(in crate::schema) fn statement_ends(sql: &[u8], dialect: Dialect) -> Vec<usize> {
    let (mut ends, mut depth, mut before_routine, mut after_end) = (Vec::new(), 0_usize, 0, false);
    let mut in_routine = false;
    for token in tokens(sql, dialect) {
        let is = |words: &[&str]| words.iter().any(|word| token.is(word));
        if is(&["PROCEDURE", "FUNCTION", "TRIGGER", "EVENT", "PACKAGE", "ATOMIC"]) && !in_routine {
            (in_routine, before_routine, depth) = (true, ends.len(), usize::from(token.is("ATOMIC")));
        } else if after_end && is(&["IF", "LOOP", "WHILE", "REPEAT", "FOR"]) {
            // These blocks are known only by their ends.
            ends.truncate(before_routine);
            in_routine = true;
        } else if after_end {
            depth = depth.saturating_sub(1);
        } else if in_routine && is(&["BEGIN", "CASE"]) {
            depth += 1;
        }
        after_end = token.is("END");
        if token.is(";") && depth == 0 {
            ends.push(token.end());
            in_routine = false;
        }
    }
    ends.push(sql.len());
    ends
}
