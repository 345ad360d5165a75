//! Running `scripts/server` and `scripts/kafka`.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

fn command(name: &str) -> Command {
    Command::new(format!("{}/scripts/{name}", env!("CARGO_MANIFEST_DIR")))
}

/// Runs a script to its end, and returns what it printed.
pub fn run(name: &str, args: &[&str]) -> String {
    let output = command(name).args(args).output().expect("the script runs");
    assert!(output.status.success(), "scripts/{name} {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

/// A script that keeps a server running until this is dropped or the process ends, however it ends.
#[derive(Debug)]
pub struct Holder(Child);

impl Holder {
    /// Runs a script's `hold`, and returns the line that it prints once the server is up.
    pub fn start(name: &str, args: &[&str]) -> (Self, String) {
        let mut command = command(name);
        command.arg("hold").args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, the script outlives a signal that is sent to ours.
        let mut child = command.process_group(0).spawn().expect("the script runs");
        match BufReader::new(child.stdout.take().unwrap()).lines().next() {
            Some(line) => (Self(child), line.unwrap()),
            None => {
                let stderr = child.wait_with_output().unwrap().stderr;
                panic!("scripts/{name} hold {args:?}: {}", String::from_utf8_lossy(&stderr))
            }
        }
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        // This closes the script's input first.
        _ = self.0.wait();
    }
}
