//! Streams that run in the background, and the checks on what they wrote.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::oracle::{Change, Contents};
use super::{Run, Server, command, temp_dir};

/// How long something that is bound to happen may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Waits for something that is bound to happen.
#[track_caller]
pub fn wait_until(what: impl Fn() -> String, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !done() {
        assert!(Instant::now() < deadline, "still waiting: {}", what());
        thread::sleep(Duration::from_millis(10));
    }
}

/// Makes an account with only the four grants, and returns its URL.
pub fn reader_url(server: &Server) -> String {
    server.execute(
        "SET sql_log_bin = 0; CREATE USER IF NOT EXISTS cdc@'127.0.0.1' IDENTIFIED BY 'secret';
         GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT, SHOW DATABASES ON *.* TO cdc@'127.0.0.1'",
    );
    format!("mysql://cdc:secret@127.0.0.1:{}", server.port())
}

/// Adds an empty table that is last in the snapshot of `database`, which cannot end until the session is dropped.
pub fn hold_snapshot_open(server: &Server, database: &str) -> mysql::Conn {
    let mut session = server.connect();
    let sql = format!("USE {database}; CREATE TABLE zz_gate (id INT PRIMARY KEY); LOCK TABLES zz_gate WRITE");
    super::server::execute(&mut session, &sql).unwrap();
    session
}

/// An output file and its state folder, which run after run can share.
pub struct Job {
    folder: tempfile::TempDir,
}

impl Job {
    pub fn new() -> Self {
        Self { folder: temp_dir() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, url: &str, flags: &[&str]) -> Command {
        let mut command = command(["stream", url, "--no-defaults"]);
        command.args(flags).arg("--state").arg(self.path("state")).arg("--to").arg(self.path("out"));
        command
    }

    /// Runs until the log has been read to its end.
    pub fn catch_up(&self, url: &str, flags: &[&str]) -> Run {
        Run::of(self.command(url, flags).arg("--until-caught-up"))
    }

    pub fn start(&self, url: &str, flags: &[&str]) -> Running {
        Running::start(&mut self.command(url, flags))
    }

    /// The whole lines written so far.
    pub fn output(&self) -> String {
        let mut bytes = fs::read(self.path("out")).unwrap_or_default();
        bytes.truncate(memchr::memrchr(b'\n', &bytes).map_or(0, |last| last + 1));
        String::from_utf8(bytes).unwrap()
    }

    pub fn lines(&self) -> Vec<Value> {
        self.output().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The `id` of each row that was read, inserted or updated.
    pub fn ids(&self) -> Vec<u64> {
        self.lines().iter().filter_map(|line| line["after"]["id"].as_u64()).collect()
    }

    pub fn checkpoint(&self) -> Value {
        fs::read(self.path("state/checkpoint.json")).map_or(Value::Null, |json| serde_json::from_slice(&json).unwrap())
    }
}

/// A stream in the background. It is killed on drop.
pub struct Running {
    child: Child,
    stderr: tempfile::NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let stderr = tempfile::NamedTempFile::new().unwrap();
        Self { child: command.stderr(File::create(stderr.path()).unwrap()).spawn().unwrap(), stderr }
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }

    /// Waits for `done`, and fails if the stream ends first.
    #[track_caller]
    pub fn until(&mut self, mut done: impl FnMut(&Self) -> bool) {
        let path = self.stderr.path().to_owned();
        wait_until(
            || fs::read_to_string(&path).unwrap(),
            || {
                let ended = self.child.try_wait().unwrap();
                let done = done(self);
                assert!(done || ended.is_none(), "ended with {ended:?}: {}", self.stderr());
                done
            },
        );
    }

    pub fn signal(&self, name: &str) {
        assert!(Command::new("kill").args(["-s", name, &self.child.id().to_string()]).status().unwrap().success());
    }

    /// Waits for it to end by itself.
    pub fn wait(mut self) -> Run {
        let path = self.stderr.path().to_owned();
        wait_until(|| fs::read_to_string(&path).unwrap(), || self.child.try_wait().unwrap().is_some());
        Run { status: self.child.wait().unwrap().code(), stdout: String::new(), stderr: self.stderr() }
    }

    /// Kills it with SIGKILL, and fails if it had failed before.
    #[track_caller]
    pub fn kill(mut self) {
        self.child.kill().unwrap();
        assert!(matches!(self.child.wait().unwrap().code(), None | Some(0)), "{}", self.stderr());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
    }
}

/// Replays `output` into empty tables. Each `r` and `c` must find its key absent, each `u` and `d` exactly its
/// `before`, and the tables must end equal to those of `database`. A key is the columns whose names start with `id`.
pub fn check_strict_changelog(output: &str, server: &Server, database: &str) -> Result<(), String> {
    let mut tables = HashMap::<String, HashMap<String, Vec<(Value, &str)>>>::new();
    for text in output.lines() {
        let line: Value = serde_json::from_str(text).unwrap();
        let Some(table) = line["source"]["table"].as_str() else { continue };
        let rows = tables.entry(table.into()).or_default();
        let key = |row: &Value| {
            let parts: Vec<_> = row.as_object().unwrap().iter().filter(|(name, _)| name.starts_with("id")).collect();
            if parts.is_empty() { (row.to_string(), false) } else { (format!("{parts:?}"), true) }
        };
        if line["op"] == "t" {
            rows.clear();
        }
        if let before @ Value::Object(_) = &line["before"]
            && rows.get_mut(&key(before).0).and_then(Vec::pop).is_none_or(|(row, _)| row != *before)
        {
            return Err(format!("the row before is not there: {text:.600}"));
        }
        if let after @ Value::Object(_) = &line["after"] {
            let (key, is_unique) = key(after);
            let twins = rows.entry(key).or_default();
            if is_unique && !twins.is_empty() {
                return Err(format!("the key is there already: {text:.600}"));
            }
            twins.push((after.clone(), text));
        }
    }
    let left = tables.values().flat_map(HashMap::values).flatten().flat_map(|(_, text)| Change::parse_lines(text));
    let left: Vec<_> = left.map(|change| Change { op: "r".into(), before: None, ..change }).collect();
    let contents = Contents::read(&mut server.connect(), database);
    contents.rows.check(&contents.floats.net(&left))
}
