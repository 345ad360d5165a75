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
    let (mut items, mut depth, mut angles) = (Vec::<Vec<&Token<'_>>>::new(), 0, 0);
    for [before, token] in statement[statement.len() - list.len() - 1..].array_windows() {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        // Elsewhere these signs compare.
        angles += i32::from(token.is("<") && ["row", "map", "array", "multiset"].iter().any(|kind| before.is(kind)));
        angles -= i32::from(token.is(">") && angles > 0);
        match items.last_mut() {
            _ if depth == 0 => break,
            Some(item) if !(depth == 1 && angles == 0 && token.is(",")) => item.push(token),
            _ => items.push(Vec::new()),
        }
    }
    let is_physical = |item: &&Vec<&Token<'_>>| {
        item.get(1).is_some_and(|next| !["as", "key", "for"].iter().any(|word| next.is(word)))
            && !item[1..].iter().any(|token| token.is("metadata"))
    };
    let names: Vec<_> =
        items.iter().filter(is_physical).map(|item| regex::escape(item[0].text.trim_matches(['`', '"']))).collect();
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
