//! One option as the user wrote it.

use std::fmt::Display;

/// A key, its value and its line.
pub type Pair = (String, String, usize);

/// A line and what is wrong there.
pub type Malformed = (usize, &'static str);

/// A key and its value. No message quotes a value, since a slip of the pen can put the password in any.
#[derive(Clone)]
pub struct Setting {
    key: String,
    /// The key in lower case, without the prefixes that pass an option on to Debezium or its driver.
    pub name: String,
    pub value: String,
    /// `FILE:LINE`, or `None` for `--set`.
    pub place: Option<String>,
}

impl Setting {
    pub fn new(key: &str, value: &str, place: Option<String>) -> Self {
        let lower = key.trim().to_lowercase();
        let strip =
            |name: &str, prefixes: [&str; 2]| prefixes.iter().find_map(|p| name.strip_prefix(p).map(String::from));
        let name = strip(&lower, ["debezium.source.", "debezium."]).unwrap_or(lower);
        let name = strip(&name, ["jdbc.properties.", "driver."]).map_or(name, |name| format!("database.{name}"));
        let value = if name.ends_with("password") { value } else { value.trim() };
        Self { key: key.trim().into(), value: value.into(), name, place }
    }

    /// The key as written, without a password that has run into it for want of a separator.
    pub fn key(&self) -> &str {
        let end = self.key.to_ascii_lowercase().find("password").map(|start| start + "password".len());
        &self.key[..end.unwrap_or(self.key.len())]
    }

    pub fn place(&self) -> &str {
        self.place.as_deref().unwrap_or("--set")
    }

    /// A message about this option. `problem` continues a sentence that starts with its key.
    pub fn problem(&self, problem: impl Display) -> String {
        format!("{}: `{}` {problem}", self.place(), self.key())
    }

    /// Whether the value is one of these words, in any letter case and with `-` or `_`.
    pub fn is(&self, words: &str) -> bool {
        let plain = |word: &str| word.to_lowercase().replace('_', "-");
        words.split_whitespace().any(|word| plain(word) == plain(&self.value))
    }

    pub fn is_quoted(&self) -> bool {
        ['"', '\''].iter().any(|&quote| self.value.starts_with(quote) && self.value.ends_with(quote))
    }

    /// Whether a file leaves the value for its tool to fill in, as in `${file:/secrets:password}`.
    pub fn is_placeholder(&self) -> bool {
        self.place.is_some() && self.value.starts_with("${") && self.value.trim_end().ends_with('}')
    }
}
