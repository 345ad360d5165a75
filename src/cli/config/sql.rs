//! Finding the columns and the `WITH (...)` lists of a Flink SQL script.

use regex::Regex;

use super::file::{Malformed, Pair};
use super::options::COLUMN_LIST;

/// A comment, a string, a quoted name, a word, or any other character.
const TOKEN: &str = r#"(?s)(?:--|//)[^\n]*|/\*.*?\*/|/\*|'(?:[^']|'')*'|`[^`]*`|"[^"]*"|\w+|\S"#;

struct Token<'a> {
    text: &'a str,
    line: usize,
}

impl Token<'_> {
    fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    fn string(&self) -> Option<String> {
        Some(self.text.strip_prefix('\'')?.strip_suffix('\'')?.replace("''", "'"))
    }
}

/// The options of each table whose connector is `mysql-cdc`.
pub fn sources(script: &str) -> Result<Vec<Vec<Pair>>, Malformed> {
    let tokens = tokens(script)?;
    let (mut rest, mut sources) = (&tokens[..], Vec::new());
    while let Some(start) = rest.windows(2).position(|pair| pair[0].is("with") && pair[1].is("(")) {
        let line = rest[start].line;
        let columns = declared_columns(&rest[..start]);
        rest = &rest[start + 2..];
        let pairs = options(&mut rest, line)?;
        let value =
            |name| pairs.iter().rfind(|pair| pair.0.trim().eq_ignore_ascii_case(name)).map(|pair| pair.1.trim());
        match value("connector") {
            Some(connector) if connector.eq_ignore_ascii_case("mysql-cdc") => {
                let has_like = rest.iter().take(2).any(|token| token.is("like"));
                let columns = columns.filter(|_| !has_like).unwrap_or_else(|| ".*".into());
                sources.push([pairs, vec![(COLUMN_LIST.into(), columns, line)]].concat());
            }
            None if value("table-name").or(value("database-name")).is_some() => {
                return Err((line, "this table names no connector, and LIKE is not followed; write out its options"));
            }
            _ => {}
        }
    }
    Ok(sources)
}

/// A pattern for the columns of the last `CREATE TABLE` in `tokens`, which are all that its job reads.
fn declared_columns(tokens: &[Token<'_>]) -> Option<String> {
    let statement = &tokens[tokens.iter().rposition(|token| token.is("create"))?..];
    let list = &statement[statement.iter().position(|token| token.is("("))?..];
    let (mut names, mut depth) = (Vec::new(), 0);
    for [token, name, next] in list.array_windows() {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        if depth == 0 {
            break;
        }
        if depth == 1 && (token.is("(") || token.is(",")) && !next.is("as") && !next.is("key") && !next.is("for") {
            names.push(regex::escape(name.text.trim_matches(['`', '"'])));
        }
    }
    Some(names.join("|"))
}

fn tokens(script: &str) -> Result<Vec<Token<'_>>, Malformed> {
    let (mut tokens, mut line, mut counted) = (Vec::new(), 1, 0);
    for found in Regex::new(TOKEN).expect("the pattern is fixed").find_iter(script) {
        line += script[counted..found.start()].matches('\n').count();
        counted = found.start();
        match found.as_str() {
            "'" | "`" | "\"" => return Err((line, "a quote here or above is not closed; write ' in a string as ''")),
            "/*" => return Err((line, "this comment is not closed")),
            hint if hint.starts_with("/*+") && hint.to_uppercase().contains("OPTIONS") => {
                log::warn!("the OPTIONS hint on line {line} is not read; if it is for the source, use --set");
            }
            comment if ["--", "//", "/*"].iter().any(|start| comment.starts_with(start)) => {}
            text => tokens.push(Token { text, line }),
        }
    }
    Ok(tokens)
}

/// Reads `'key' = 'value', ... )`.
fn options(tokens: &mut &[Token<'_>], first_line: usize) -> Result<Vec<Pair>, Malformed> {
    let mut pairs = Vec::new();
    loop {
        let line = tokens.first().map_or(first_line, |token| token.line);
        let malformed = (line, "expected 'key' = 'value' in single quotes, and then a comma or a closing bracket");
        match *tokens {
            [end, ..] if end.is(")") => return Ok(pairs),
            [key, equals, value, next, ..] if equals.is("=") && (next.is(",") || next.is(")")) => {
                let (key, value) = key.string().zip(value.string()).ok_or(malformed)?;
                pairs.push((key, value, line));
                *tokens = &tokens[3 + usize::from(next.is(","))..];
            }
            _ => return Err(malformed),
        }
    }
}
