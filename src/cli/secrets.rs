//! Keeping passwords on the command line out of messages.
//!
//! Most flags repeat their value when it is wrong, whole or in pieces. So a password that is given to any of those is
//! refused before it is parsed.

use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::{Failure, usage};

/// The flags that take a URL, and never repeat it.
const TAKE_URLS: [&str; 2] = ["to", "schema-from"];
/// The flags that take `KEY=VALUE`, and never repeat the value.
const TAKE_SETTINGS: [&str; 3] = ["set", "kafka", "where"];
const WAYS: &str = "give a password in the server's URL, in a file named by --password-file, or in MYSQL_PWD";

/// Whether `text` has the form `user:password@`, `password=` or `-pPASSWORD`.
fn holds_password(text: &str) -> bool {
    static FORMS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?is)(?://[^/:]*|^\s*[\w.-]+):.*@|(?:password|passwd|pwd)\s*=|^-p.").expect("the pattern is fixed")
    });
    // Compiling the pattern would show in the time that a short run takes.
    (text.contains(['@', '=']) && text.contains([':', 'w', 'W']) || text.starts_with("-p"))
        && FORMS.is_match(text)
        && !Path::new(text).exists()
}

/// Fails, without repeating it, if an argument looks like a password and stands where none belongs.
pub fn refuse_misplaced(program: &clap::Command, arguments: impl Iterator<Item = OsString>) -> Result<(), Failure> {
    let mut arguments = arguments.skip(1).map(|argument| argument.to_string_lossy().into_owned()).peekable();
    let Some(command) = arguments.next().and_then(|name| program.find_subcommand(name)) else { return Ok(()) };
    while let Some(argument) = arguments.next() {
        let (name, joined) = match argument.strip_prefix("--") {
            Some(long) => long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value))),
            None if argument.starts_with('-') => {
                (argument.get(1..2).unwrap_or_default(), argument.get(2..).filter(|rest| !rest.is_empty()))
            }
            None => continue,
        };
        let is_named = |flag: &&clap::Arg| {
            flag.get_long() == Some(name)
                || flag.get_short().is_some_and(|short| name.chars().eq([short]))
                || flag.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
        };
        let Some((flag, long)) = command.get_arguments().find(is_named).and_then(|flag| Some((flag, flag.get_long()?)))
        else {
            continue;
        };
        if long == "password" {
            let is_stray = |next: &String| !next.starts_with('-') && !next.contains("://") && !Path::new(next).exists();
            if joined.is_some() || arguments.peek().is_some_and(is_stray) {
                return Err(usage(format!("--password takes no value, and asks for it; or {WAYS}")));
            }
        }
        if !flag.get_action().takes_values() && joined.is_none() {
            continue;
        }
        let value = joined.map(String::from).or_else(|| arguments.next()).unwrap_or_default();
        let repeated = match value.split_once('=') {
            _ if TAKE_URLS.contains(&long) => "",
            Some((key, _)) if TAKE_SETTINGS.contains(&long) && !key.contains(':') => key,
            _ => &value,
        };
        if holds_password(repeated) {
            return Err(usage(format!("--{long} was given what looks like a login, which it does not take; {WAYS}")));
        }
        let path = Path::new(&value);
        if long.ends_with("password-file") && !path.exists() && !path.parent().is_some_and(Path::is_dir) {
            return Err(
                format!("cannot read the password file: --{long} takes a file's name, and none has that one").into()
            );
        }
    }
    Ok(())
}

/// `message` without any of `arguments` that holds a password.
pub fn without_arguments(message: &str, arguments: impl Iterator<Item = OsString>) -> String {
    let mut message = message.to_owned();
    let arguments: Vec<_> = arguments.map(|argument| argument.to_string_lossy().into_owned()).collect();
    let mut secrets = Vec::new();
    for [earlier, argument] in arguments.array_windows() {
        let value = argument.split_once('=').filter(|(flag, _)| flag.starts_with("--")).map_or(&**argument, |it| it.1);
        let follows_its_name = earlier.to_lowercase().ends_with("password") && !earlier.starts_with('-');
        secrets.extend((holds_password(value) || (follows_its_name && !value.starts_with('-'))).then_some(value));
    }
    // One may be part of another.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    for value in secrets {
        let is_plain_url = value.contains("://") && !value.contains(|c: char| c == '=' || c.is_whitespace());
        let masked = is_plain_url.then(|| without_url_passwords(value)).filter(|url| url != value);
        message = message.replace(value, masked.as_deref().unwrap_or("***"));
    }
    message
}

/// `text` with `***` for the password in each URL.
pub fn without_url_passwords(text: &str) -> String {
    static PASSWORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(://[^:/@\s\[\]]*:)\S*@").expect("the pattern is fixed"));
    if text.contains("://") { PASSWORD.replace_all(text, "$1***@").into() } else { text.into() }
}
