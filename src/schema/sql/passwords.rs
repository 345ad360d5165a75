//! Shows statements without their passwords.

use std::sync::LazyLock;

use regex::Regex;

use super::dialect::Dialect;
use super::lexer::{Kind, Token, tokens};
use super::text::rewrite;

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
        let is = |words: &[&str]| token.is_any(words);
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
        self.depth = token.depth_after(self.depth);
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
pub fn without_passwords(sql: &[u8], dialect: Dialect) -> String {
    let mut masker = Masker::default();
    rewrite(sql, dialect, |token| masker.mask(token, dialect))
}

/// Whether [`without_passwords`] masks anything.
pub fn has_password(sql: &[u8], dialect: Dialect) -> bool {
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
pub fn first_words(sql: &[u8], dialect: Dialect) -> String {
    let words = tokens(sql, dialect).take(2).take_while(|token| token.kind == Kind::Word && token.raw.len() <= 64);
    words.map(|token| dialect.decode(token.raw) + " ").collect::<String>() + "..."
}
