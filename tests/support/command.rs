//! Running the `rowtide` binary.

use std::ffi::OsStr;
use std::process::{Command, Output, Stdio};

/// The binary, cut off from the user's option files, passwords and time zone.
pub fn command(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rowtide"));
    for (name, _) in std::env::vars_os() {
        if ["MYSQL_", "MARIADB_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.args(args).env("HOME", "/nonexistent").env("TZ", "UTC").stdin(Stdio::null());
    command
}

/// Runs the binary to its end.
pub fn rowtide(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
    Run::of(&mut command(args))
}

/// What a finished command did.
#[derive(Debug)]
pub struct Run {
    /// The exit code, or `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        command.output().expect("rowtide starts").into()
    }

    /// Fails the test unless the exit code was 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    /// Fails the test unless the exit code was `status` and the message has all of `words`.
    #[track_caller]
    pub fn fails(self, status: i32, words: &[&str]) -> Self {
        assert!(
            self.status == Some(status) && words.iter().all(|word| self.stderr.contains(word)),
            "{:?}: {}",
            self.status,
            self.stderr
        );
        self
    }

    /// The rows that were read, inserted or updated, after a successful run.
    #[track_caller]
    pub fn afters(self) -> Vec<serde_json::Value> {
        self.success().lines().iter().map(|line| line["after"].clone()).filter(|row| row.is_object()).collect()
    }

    /// Each line of output as JSON.
    #[track_caller]
    pub fn lines(&self) -> Vec<serde_json::Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line:.500}"));
        self.stdout.lines().map(parse).collect()
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).expect("stdout is UTF-8"),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}
