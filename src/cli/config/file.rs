//! Reading the kinds of file that Flink CDC and Debezium are configured with.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use java_properties::{LineContent, PropertiesIter};
use regex::{Captures, Regex};
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use super::setting::{Malformed, Pair, Setting};
use super::sql;

const MAX_BYTES: u64 = 4 << 20;
const MAX_DEPTH: usize = 32;
/// Enough for a script of two thousand tables.
const MAX_OPTIONS: usize = 50_000;
/// A tree's keys are copied for each value below them.
const MAX_TREE_KEY_LEN: usize = 256;
const TOO_MANY: &str = "there are more than 50000 options; give a file with the source's options alone";
const NOT_A_TREE: &str = "this is not valid JSON or YAML; check the quotes, commas and indentation";

/// The options of each MySQL source in a file. Only a Flink script can have several.
pub fn read(path: &Path) -> Result<Vec<Vec<Setting>>, String> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("{name} is over 4 MB; give a file with the source's options alone"));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(format!("{name} is not UTF-8 text; save it as UTF-8"));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let has = |pattern| Regex::new(pattern).expect("the patterns are fixed").is_match(&text);
    let sources = if has(r"\A\s*\{") {
        tree(&without_surrogates(&text)).map(|pairs| vec![pairs])
    } else if has(r"(?im)^\s*source:\s*(#.*)?$") {
        tree(&text).map(|pairs| vec![pairs])
    } else if has(r"(?im)^\s*create\s|^[^#!\n]*'connector'\s*=") {
        sql::sources(&text)
    } else {
        properties(&text).map(|pairs| vec![pairs])
    };
    let sources = sources.map_err(|(line, problem)| format!("{name}:{line}: {problem}"))?;
    if sources.iter().all(Vec::is_empty) {
        return Err(format!("{name} has no table with 'connector' = 'mysql-cdc', and no Debezium properties"));
    }
    if let Some((.., line)) = sources.iter().flatten().nth(MAX_OPTIONS) {
        return Err(format!("{name}:{line}: {TOO_MANY}"));
    }
    let setting = |(key, value, line): &Pair| Setting::new(key, value, Some(format!("{name}:{line}")));
    Ok(sources.iter().map(|pairs| pairs.iter().map(setting).collect()).collect())
}

fn properties(text: &str) -> Result<Vec<Pair>, Malformed> {
    let lines: Vec<_> = text.lines().collect();
    let is_comment = |line: usize| lines.get(line - 1).is_some_and(|line| line.trim_start().starts_with(['#', '!']));
    let mut pairs = Vec::new();
    // The crate drops a last line that ends in a backslash, and unlike Java it looks for escapes in comments.
    for line in PropertiesIter::new_with_encoding(format!("{text}\n").as_bytes(), encoding_rs::UTF_8) {
        match line.map_err(|error| error.line_number().unwrap_or(1)) {
            Ok(line) => {
                if let LineContent::KVPair(key, value) = line.content() {
                    pairs.push((key.clone(), value.clone(), line.line_number()));
                }
            }
            Err(line) if is_comment(line) => {}
            Err(line) => return Err((line, r"\u must start a character's code; write a backslash as \\")),
        }
    }
    Ok(pairs)
}

enum Level {
    List,
    /// With the key whose value comes next.
    Map(Option<String>),
}

/// A Flink CDC pipeline, or Kafka Connect's JSON, which is YAML too. Scalars stay text, so that `007` keeps its zeros.
fn tree(text: &str) -> Result<Vec<Pair>, Malformed> {
    let (mut parser, mut levels, mut pairs) = (Parser::new_from_str(text), Vec::new(), Vec::new());
    loop {
        let (event, at) = parser.next_token().map_err(|error| (error.marker().line(), NOT_A_TREE))?;
        let ends_value = matches!(event, Event::Scalar(..) | Event::MappingEnd | Event::SequenceEnd);
        match (event, levels.last_mut()) {
            (Event::StreamEnd, _) => return Ok(pairs),
            (Event::Alias(_), _) => return Err((at.line(), "a value that starts with * needs quotes")),
            (Event::Scalar(.., anchor, tag), _) if anchor != 0 || tag.is_some() => {
                return Err((at.line(), "a value that starts with & or ! needs quotes"));
            }
            (Event::Scalar(text, ..), Some(Level::Map(None))) if text.len() > MAX_TREE_KEY_LEN => {
                return Err((at.line(), "this key is longer than 256 bytes; check the quotes and colons"));
            }
            (Event::Scalar(..), _) if pairs.len() == MAX_OPTIONS => return Err((at.line(), TOO_MANY)),
            (Event::Scalar(text, ..), Some(Level::Map(key @ None))) => {
                *key = Some(text);
                continue;
            }
            (Event::Scalar(value, style, ..), _) => {
                let is_null = style == TScalarStyle::Plain && ["null", "~"].contains(&&*value);
                let value = if is_null { String::new() } else { value };
                let (key, value) = option(&levels, value).map_err(|problem| (at.line(), problem))?;
                pairs.push((key, value, at.line()));
            }
            (Event::MappingStart(..), _) => levels.push(Level::Map(None)),
            (Event::SequenceStart(..), _) => levels.push(Level::List),
            (Event::MappingEnd | Event::SequenceEnd, _) => _ = levels.pop(),
            _ => {}
        }
        if levels.len() > MAX_DEPTH {
            return Err((at.line(), "this is nested more than 32 deep"));
        }
        if ends_value && let Some(Level::Map(key)) = levels.last_mut() {
            *key = None;
        }
    }
}

/// The key and value for a scalar at this place in the tree.
fn option(levels: &[Level], value: String) -> Result<(String, String), &'static str> {
    let keys = levels.iter().filter_map(|level| if let Level::Map(key) = level { key.as_deref() } else { None });
    let keys: Vec<_> = keys.collect();
    let key = match keys.as_slice() {
        [] => return Err(NOT_A_TREE),
        [key] => key.to_string(),
        [section, rest @ ..] if ["source", "config"].contains(&&*section.to_lowercase()) => rest.join("."),
        // Each other section is refused or passed over as a whole.
        [section, ..] => return Ok((section.to_string(), "section".into())),
    };
    match levels.iter().any(|level| matches!(level, Level::List)) {
        true => Err("an option takes one value; separate names with commas"),
        false => Ok((key, value)),
    }
}

/// JSON escapes an emoji as two halves, which YAML does not read.
fn without_surrogates(json: &str) -> String {
    let strings = Regex::new(r#""(?:[^"\\]|\\.)*""#).expect("the pattern is fixed");
    let respell = |found: &Captures<'_>| {
        found[0].parse::<serde_json::Value>().map_or_else(|_| found[0].into(), |string| string.to_string())
    };
    strings.replace_all(json, respell).into()
}
