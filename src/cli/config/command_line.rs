//! What a subcommand takes, and what the user gave it.

use std::error::Error;

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};

/// Options that go into the connection instead of a flag.
const URL_PARTS: [&str; 4] = ["host", "port", "user", "password"];

pub struct CommandLine<'a> {
    pub command: &'a Command,
    pub matches: &'a ArgMatches,
}

impl CommandLine<'_> {
    fn arg(&self, flag: &str) -> Option<&Arg> {
        self.command.get_arguments().find(|arg| arg.get_long().unwrap_or(arg.get_id().as_str()) == flag)
    }

    pub fn takes(&self, flag: &str) -> bool {
        let is_for_connection = URL_PARTS.contains(&flag) || flag.starts_with("ssl-") || flag.contains("public-key");
        self.arg(if is_for_connection { "url" } else { flag }).is_some()
    }

    /// Whether the user gave the flag.
    pub fn has(&self, flag: &str) -> bool {
        let source = self.arg(flag).and_then(|arg| self.matches.value_source(arg.get_id().as_str()));
        source == Some(ValueSource::CommandLine) || flag == "password" && self.has("password-file")
    }

    pub fn value(&self, flag: &str) -> Option<&str> {
        self.matches.get_raw(self.arg(flag)?.get_id().as_str())?.next()?.to_str()
    }

    /// Why the flag has no part in this format and destination, if it has none.
    pub fn why_unused(&self, flag: &str) -> Option<&'static str> {
        let is_debezium = self.value("format").is_some_and(|format| format.eq_ignore_ascii_case("debezium"));
        // `schema` has no destination, and names topics all the same.
        let is_kafka = self.value("to").is_none_or(|to| to.to_lowercase().starts_with("kafka://"));
        match flag {
            "time-precision" | "schemas" | "transaction-records" if !is_debezium => {
                Some("the format is not --format debezium")
            }
            "topic-prefix" | "no-tombstones" if !is_debezium && !is_kafka => {
                Some("there are no topics without --to kafka://")
            }
            "kafka" if !is_kafka => Some("there are no topics without --to kafka://"),
            _ => None,
        }
    }

    /// The argument that gives `value` to the flag. A switch is left out for `false`.
    pub fn argument(&self, flag: &str, value: &str) -> Option<String> {
        match self.arg(flag)?.get_action().takes_values() {
            true => Some(format!("--{flag}={value}")),
            false => (value == "true").then(|| format!("--{flag}")),
        }
    }

    /// Whether the flag takes `value`. Unlike clap's own message, the error does not quote it.
    pub fn check(&self, flag: &str, value: &str) -> Result<(), String> {
        match flag {
            "port" if !matches!(value.parse(), Ok(1..=u16::MAX)) => return Err("takes a number from 1 to 65535".into()),
            // These two are printed in messages, so the rest of a line must not have run into them.
            "host" if value.contains(|c: char| c.is_whitespace() || "/@=".contains(c)) => {
                return Err("takes a host's name or address alone".into());
            }
            "user" if value.contains('=') && value.to_lowercase().contains("password") => {
                return Err("has run into another option; put each on its own line".into());
            }
            _ if URL_PARTS.contains(&flag) => return Ok(()),
            _ => {}
        }
        let arguments = [self.command.get_name().to_owned()].into_iter().chain(self.argument(flag, value));
        match self.command.clone().try_get_matches_from(arguments) {
            Err(error) if matches!(error.kind(), ErrorKind::InvalidValue | ErrorKind::ValueValidation) => {
                let choices = error.get(ContextKind::ValidValue).map(|choices| format!("give one of {choices}"));
                let reason = error.source().map(ToString::to_string).or(choices).unwrap_or_default();
                Err(format!("has a value that --{flag} does not take: {reason}"))
            }
            _ => Ok(()),
        }
    }
}
