//! The command's own readers: `--config` in all its forms, option files, and the values of flags.
//!
//! The input's first byte says which: `c`, `o`, or anything else for a value.

#![no_main]

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use choice::Choice;
use clap::{Arg, ArgAction, value_parser};
use rowtide::format::{BinaryMode, Condition, TopicPrefix};
use rowtide::source::server::ConnectOptions;

#[allow(dead_code)]
#[path = "../../src/cli/choice.rs"]
mod choice;
#[allow(dead_code)]
#[path = "../../src/cli/config/mod.rs"]
mod config;
#[allow(dead_code)]
#[path = "../../src/cli/option_file.rs"]
mod option_file;

// What those modules take from their parent.
type Failure = Box<dyn std::error::Error + Send + Sync>;
use usage as connect_failure;

fn usage(message: impl Display) -> Failure {
    message.to_string().into()
}

fn exit_without_passwords(error: &clap::Error) -> ! {
    panic!("an option's value reached clap, whose message would quote it: {error}")
}

/// Stands in for `rowtide stream`, with a flag of each kind that options set.
#[derive(clap::Parser)]
enum Command {
    #[command(args = flags())]
    Stream(config::ConfigArgs),
}

fn flags() -> Vec<Arg> {
    let flag = |name: &'static str| Arg::new(name).long(name);
    let lists = "databases tables columns exclude-databases exclude-tables exclude-columns skip-ops kafka";
    let mut flags = vec![Arg::new("url"), flag("binary").value_parser(BinaryMode::parser())];
    flags.push(flag("chunk-size").value_parser(value_parser!(u32)));
    flags.extend(["format", "to", "startup", "server-id", "connect-timeout", "topic-prefix", "ssl-ca"].map(flag));
    flags.extend(lists.split(' ').map(|name| flag(name).action(ArgAction::Append)));
    flags.extend(["schemas", "no-tombstones"].map(|name| flag(name).action(ArgAction::SetTrue)));
    flags
}

/// Writes a file that is alone in its folder.
fn write(text: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("target/config-{}", std::process::id()));
        std::fs::create_dir_all(&folder).unwrap();
        folder
    });
    let path = FOLDER.join("a.cnf");
    std::fs::write(&path, text).unwrap();
    path
}

/// Points every `!include` at that file or its folder, and so never at this machine's own files.
fn with_own_includes(text: &[u8], path: &Path) -> Vec<u8> {
    let line = |line: &[u8]| match line.trim_ascii_start() {
        line if line.starts_with(b"!includedir") => {
            format!("!includedir {}\n", path.with_file_name("").display()).into()
        }
        line if line.starts_with(b"!include") => format!("!include {}\n", path.display()).into(),
        _ => line.to_vec(),
    };
    text.split_inclusive(|&byte| byte == b'\n').flat_map(line).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [kind, ref text @ ..] = *input else { return };
    match kind {
        b'c' => {
            let extra = ["", "--format=debezium --to=-", "mysql://u@localhost", "--set=hostname=h --set=port="];
            let line = format!("rowtide stream {} --config", extra[text.len() % extra.len()]);
            let arguments = line.split_whitespace().map(Into::into).chain([write(text).into()]);
            _ = config::parse_from::<Command>(arguments.collect());
        }
        b'o' => {
            let path = write(&with_own_includes(text, &write(b"")));
            _ = option_file::OptionFile::read(&path).map(|file| file.is_on("a") || file.text("a").is_some());
        }
        _ => {
            let text = String::from_utf8_lossy(text);
            _ = text.parse::<ConnectOptions>().map(|server| server.to_string());
            _ = (text.parse::<Condition>(), text.parse::<TopicPrefix>());
        }
    }
});
