//! Rewrites SQL text: hides passwords, and follows a renamed column.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::lexer::{Dialect, Kind, Lexer, Token};
use super::reader::Reader;
use crate::schema::name::fold;
use crate::schema::{Statement, TableName, quote_identifier};

const MASK: &str = "***";
/// A longer string with a password in it is masked whole.
const LONGEST_CONNECTION: usize = 4096;

/// A password in a URL, and one in a list of options as ODBC, CONNECT and Spider write them.
static SECRETS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let in_url = r#"(?s)(://[^:/@\s]*:).*(@)"#;
    let in_list = r#"(?is)(\b(?:\w*password|passwd|pwd)\s*(?:=\s*|\s+\\?["']+))(?:\{[^}]*\}|.*?)(\\?["']+\s*(?:,|$)|[;&]|,\s*\w+\s*=|$)"#;
    [in_url, in_list].map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});

/// Options whose strings say how to reach another server.
const CONNECTIONS: [&str; 5] = ["CONNECTION", "OPTION_LIST", "COMMENT", "REMOTE_URL", "HTTP"];

fn tokens(sql: &[u8], dialect: Dialect) -> impl Iterator<Item = Token<'_>> {
    let mut lexer = Lexer::new(sql, dialect);
    std::iter::repeat_with(move || lexer.token()).take_while(|token| token.kind != Kind::End)
}

/// The text in UTF-8, with each token for which `replace` gives a value replaced by it.
fn rewrite(sql: &[u8], dialect: Dialect, mut replace: impl FnMut(Token<'_>) -> Option<String>) -> String {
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

/// A statement in UTF-8, without the passwords of remote tables or of account statements inside a routine.
pub(in crate::schema) fn without_passwords(sql: &[u8], dialect: Dialect) -> String {
    #[derive(Clone, Copy, PartialEq)]
    enum Expect {
        Nothing,
        Password,
        Connection,
        /// After IDENTIFIED or SET PASSWORD, where every string is suspect.
        Credentials,
    }
    let (mut expect, mut after_set) = (Expect::Nothing, false);
    rewrite(sql, dialect, |token| {
        let is_string = matches!(token.kind, Kind::Text | Kind::Unclosed);
        let word = token.raw.strip_prefix(b"`").and_then(|raw| raw.strip_suffix(b"`")).unwrap_or(token.raw);
        let is = |name: &str| word.eq_ignore_ascii_case(name.as_bytes());
        let now = expect;
        expect = match now {
            Expect::Credentials if !token.is(";") => now,
            _ if token.is("IDENTIFIED") && !after_set => Expect::Password,
            Expect::Password if ["BY", "WITH", "VIA"].into_iter().any(is) => Expect::Credentials,
            Expect::Password if after_set && token.is("FOR") => Expect::Credentials,
            _ if ["PASSWORD", "REMOTE_PASSWORD", "MASTER_PASSWORD", "SOURCE_PASSWORD"].into_iter().any(is) => {
                Expect::Password
            }
            _ if CONNECTIONS.into_iter().any(is) => Expect::Connection,
            _ if token.is("=") || token.is("(") => now,
            _ => Expect::Nothing,
        };
        after_set = token.is("SET") || (after_set && token.is("PASSWORD"));
        match now {
            Expect::Password | Expect::Credentials if is_string => Some(format!("'{MASK}'")),
            Expect::Connection if is_string => mask_connection(&dialect.decode(token.raw)),
            _ => None,
        }
    })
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

/// The table of a CREATE TRIGGER.
pub(in crate::schema) fn trigger_table(statement: &Statement<'_>, dialect: Dialect) -> Option<TableName> {
    let mut reader = Reader::new(statement, dialect);
    reader.expect("CREATE").ok()?;
    reader.eat("OR REPLACE");
    while reader.view_or_routine_prefix().ok()? {}
    reader.expect("TRIGGER").ok()?;
    reader.eat("IF NOT EXISTS");
    let trigger = reader.table_name().ok()?;
    reader.skip_to(&["ON"]).and_then(|()| reader.expect("ON")).ok()?;
    reader.table_name_in(&trigger.database).ok()
}
