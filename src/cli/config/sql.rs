//! Finding the columns and the `WITH (...)` lists of a Flink SQL script.

use rowtide::schema::lexer::{self, Dialect, Kind, Token};

use super::options::COLUMN_LIST;
use super::setting::{Malformed, Pair};

/// The options of each table whose connector is `mysql-cdc`.
pub fn sources(script: &str) -> Result<Vec<Vec<Pair>>, Malformed> {
    let line_ends = Vec::from_iter(script.match_indices('\n').map(|(at, _)| at));
    let line_at = |offset: usize| 1 + line_ends.partition_point(|&end| end < offset);
    let tokens = tokens(script, line_at)?;
    let (mut rest, mut sources) = (&tokens[..], Vec::new());
    while let Some(start) = rest.windows(2).position(|pair| pair[0].is("with") && pair[1].is("(")) {
        let line = line_at(rest[start].offset);
        let columns = declared_columns(&rest[..start]);
        rest = &rest[start + 2..];
        let pairs = options(&mut rest, line, line_at)?;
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
        depth = token.depth_after(depth);
        // Elsewhere these signs compare.
        angles += i32::from(token.is("<") && before.is_any(&["row", "map", "array", "multiset"]));
        angles -= i32::from(token.is(">") && angles > 0);
        match items.last_mut() {
            _ if depth == 0 => break,
            Some(item) if !(depth == 1 && angles == 0 && token.is(",")) => item.push(token),
            _ => items.push(Vec::new()),
        }
    }
    let is_physical = |item: &&Vec<&Token<'_>>| {
        item.get(1).is_some_and(|next| !next.is_any(&["as", "key", "for"]))
            && !item[1..].iter().any(|token| token.is("metadata"))
    };
    let names: Vec<_> =
        items.iter().filter(is_physical).map(|item| regex::escape(&item[0].text(Dialect::flink()))).collect();
    Some(names.join("|"))
}

/// All but the comments.
fn tokens(script: &str, line_at: impl Fn(usize) -> usize) -> Result<Vec<Token<'_>>, Malformed> {
    let mut tokens = Vec::new();
    for token in lexer::tokens(script.as_bytes(), Dialect::flink()) {
        let (text, line) = (&script[token.offset..token.end()], line_at(token.offset));
        match token.kind {
            Kind::Unclosed if text.starts_with("/*") => return Err((line, "this comment is not closed")),
            Kind::Unclosed => {
                let last_quote = line_at(token.offset + text.rfind(&text[..1]).unwrap_or(0));
                return Err((last_quote, "a quote here or above is not closed; write ' in a string as ''"));
            }
            Kind::Comment if text.starts_with("/*+") && text.to_uppercase().contains("OPTIONS") => {
                log::warn!("the OPTIONS hint on line {line} is not read; if it is for the source, use --set");
            }
            Kind::Comment => {}
            _ => tokens.push(token),
        }
    }
    Ok(tokens)
}

/// Reads `'key' = 'value', ... )`.
fn options(
    tokens: &mut &[Token<'_>],
    first_line: usize,
    line_at: impl Fn(usize) -> usize,
) -> Result<Vec<Pair>, Malformed> {
    let string = |token: &Token<'_>| (token.kind == Kind::Text).then(|| token.text(Dialect::flink()));
    let mut pairs = Vec::new();
    loop {
        let line = tokens.first().map_or(first_line, |token| line_at(token.offset));
        let malformed = (line, "expected 'key' = 'value' in single quotes, and then a comma or a closing bracket");
        match *tokens {
            [end, ..] if end.is(")") => return Ok(pairs),
            [key, equals, value, next, ..] if equals.is("=") && (next.is(",") || next.is(")")) => {
                let (key, value) = string(key).zip(string(value)).ok_or(malformed)?;
                pairs.push((key, value, line));
                *tokens = &tokens[3 + usize::from(next.is(","))..];
            }
            _ => return Err(malformed),
        }
    }
}

#[test]
fn quotes_and_comments_are_flinks() {
    let script = "CREATE TABLE t (`a``b` INT,--c INT,\n\u{3000}d$e INT /*! , f INT */) // it's\nWITH ('connector' = 'mysql-cdc', 'k' = '#''\\')";
    let values = sources(script).unwrap().concat().into_iter().map(|(_, value, line)| format!("{line}:{value}"));
    assert_eq!(Vec::from_iter(values), ["3:mysql-cdc", r"3:#'\", r"3:a`b|d\$e"]);
}
