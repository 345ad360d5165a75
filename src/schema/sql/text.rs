//! Searches and rewrites SQL text, token by token.

use std::collections::HashMap;

use super::dialect::Dialect;
use super::lexer::{Kind, Token, tokens};
use super::reader::Reader;
use crate::schema::name::{fold, same_name};
use crate::schema::{Statement, quote_identifier};

/// The text in UTF-8, with each token for which `replace` gives a value replaced by it.
pub(super) fn rewrite<'a>(
    sql: &'a [u8],
    dialect: Dialect,
    mut replace: impl FnMut(Token<'a>) -> Option<String>,
) -> String {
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

/// The column that a token of a kept `expression` may name. Any other word is a function's or a string's prefix.
fn column_at(token: Token<'_>, expression: &str) -> Option<String> {
    let is_bare_name = token.kind == Kind::Word && !expression[token.end()..].starts_with(['(', '\'']);
    (is_bare_name || token.kind == Kind::QuotedName).then(|| token.text(Dialect::plain()))
}

/// What follows each place where a kept `expression` names `column`.
pub fn column_mentions<'a>(expression: &'a str, column: &str) -> impl Iterator<Item = &'a str> {
    let names_it = move |token: &Token<'_>| column_at(*token, expression).is_some_and(|name| same_name(&name, column));
    tokens(expression.as_bytes(), Dialect::plain()).filter(names_it).map(|token| &expression[token.end()..])
}

/// A kept expression, with columns renamed. The map's keys are their old names, folded.
pub fn with_renamed_columns(expression: &str, renames: &HashMap<String, &str>) -> String {
    rewrite(expression.as_bytes(), Dialect::plain(), |token| {
        renames.get(&fold(&column_at(token, expression)?)).map(|new| quote_identifier(new))
    })
}

/// If the statement creates or enables an event, its text in UTF-8 with the event disabled.
pub fn with_event_disabled(sql: &[u8], dialect: Dialect) -> Option<String> {
    let mut reader = Reader::new(&Statement::new(sql, "", dialect.server), dialect);
    reader.statement_settings().ok()?;
    let creates = reader.choose(&[("CREATE OR REPLACE", true), ("CREATE", true), ("ALTER", false)])?;
    while reader.view_or_routine_prefix().ok()? {}
    reader.eat("EVENT").then(|| reader.eat("IF NOT EXISTS"))?;
    reader.table_name().ok()?;
    reader.skip_to(&["RENAME TO", "ENABLE", "DISABLE", "COMMENT", "DO"]).ok()?;
    if reader.eat("RENAME TO") {
        reader.table_name().ok()?;
    }
    let token = reader.next;
    let rest =
        if token.is("ENABLE") { token.end() } else { (creates && !token.is("DISABLE")).then_some(token.offset)? };
    Some(format!("{} DISABLE {}", dialect.decode(&sql[..token.offset]), dialect.decode(&sql[rest..])))
}

/// The text without the version comments that `dialect`'s server passes over, on the same lines.
pub fn as_run(sql: &[u8], dialect: Dialect) -> Vec<u8> {
    let mut run = Vec::from_iter(sql.iter().map(|&byte| if byte == b'\n' { byte } else { b' ' }));
    for token in tokens(sql, Dialect { dump: false, ..dialect }) {
        run[token.offset..token.end()].copy_from_slice(token.raw);
    }
    run
}

/// Where each statement ends in text that a client sends as one. Those in a routine's body do not count.
pub fn statement_ends(sql: &[u8], dialect: Dialect) -> Vec<usize> {
    let (mut ends, mut depth, mut before_routine, mut after_end) = (Vec::new(), 0_usize, 0, false);
    let mut in_routine = false;
    for token in tokens(sql, dialect) {
        if token.is_any(&["PROCEDURE", "FUNCTION", "TRIGGER", "EVENT", "PACKAGE", "ATOMIC"]) && !in_routine {
            in_routine = true;
            before_routine = ends.len();
            depth = usize::from(token.is("ATOMIC"));
        } else if after_end && token.is_any(&["IF", "LOOP", "WHILE", "REPEAT", "FOR"]) {
            // These blocks are known only by their ends.
            ends.truncate(before_routine);
            in_routine = true;
        } else if after_end {
            depth = depth.saturating_sub(1);
        } else if in_routine && token.is_any(&["BEGIN", "CASE"]) {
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

#[test]
fn only_names_mention_a_column() {
    let expression = "concat(`A``b`, 'x', x'78', year(Été)) + `x y` + x1";
    let mentioned = ["a`b", "a", "x", "year", "été", "x y"].map(|name| column_mentions(expression, name).count());
    assert_eq!(mentioned, [1, 0, 0, 0, 1, 1]);
}
