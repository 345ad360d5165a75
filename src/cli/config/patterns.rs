//! The three ways that Flink CDC and Debezium name tables, as our patterns. All ignore letter case.

use rowtide::change::Patterns;

/// Debezium's list of patterns, each for a fully qualified name.
pub fn list(text: &str) -> Result<Vec<String>, String> {
    split(text, ',').iter().map(|pattern| qualified(pattern)).collect()
}

/// A pipeline's list, in which a dot ends the database's pattern and `\.` is any character.
pub fn pipeline(text: &str) -> Result<Vec<String>, String> {
    let table = |entry: &String| match &split(entry, '.')[..] {
        [database, table] => qualified(&format!(r"(?:{database})\.(?:{table})")),
        _ => Err(r"takes DATABASE.TABLE, with \. for any character, as in shop.order_\.*".into()),
    };
    split(text, ',').iter().map(table).collect()
}

/// Flink SQL's `database-name`, or with one its `table-name`.
pub fn flink(database: Option<&str>, name: &str) -> Result<Vec<String>, String> {
    // Flink CDC joins the two with no brackets, so `a|b` does not capture what it seems to.
    if has_bare_choice(name) {
        return Err("has a choice outside brackets, of which Flink CDC reads only a part; write (a|b) for both".into());
    }
    Ok(vec![qualified(&database.map_or(name.into(), |database| format!(r"{database}\.{name}")))?])
}

fn qualified(pattern: &str) -> Result<String, String> {
    Patterns::new([pattern]).map_err(|error| {
        let message = error.to_string();
        let reason = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
        let remedy = if reason.contains("look-around") { "; use --exclude-databases or --exclude-tables" } else { "" };
        format!("is not a regular expression that rowtide reads: {reason}{remedy}")
    })?;
    Ok(format!(r"\A(?i:{pattern})"))
}

/// Splits at each separator that has no backslash, and takes the backslash from the others.
fn split(text: &str, separator: char) -> Vec<String> {
    let (mut parts, mut part, mut chars) = (Vec::new(), String::new(), text.chars());
    while let Some(c) = chars.next() {
        match (c, if c == '\\' { chars.next() } else { None }) {
            (_, Some(escaped)) if escaped == separator => part.push(escaped),
            (_, Some(escaped)) => part.extend([c, escaped]),
            _ if c == separator => parts.push(std::mem::take(&mut part)),
            _ => part.push(c),
        }
    }
    parts.iter().chain([&part]).map(|part| part.trim().to_owned()).filter(|part| !part.is_empty()).collect()
}

fn has_bare_choice(pattern: &str) -> bool {
    let (mut depth, mut chars) = (0, pattern.chars());
    while let Some(c) = chars.next() {
        match c {
            '\\' => _ = chars.next(),
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            '|' | ',' if depth == 0 => return true,
            _ => {}
        }
    }
    false
}
