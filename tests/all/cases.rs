//! Runs `tests/cases` on real servers, and checks that the output explains every change that SELECT shows.
//!
//! `CASE=json cargo test --test all cases::` runs only the cases whose names contain `json`.

#![cfg(feature = "cli")]

use crate::support::case::{Case, Recording};
use crate::support::oracle::Change;
use crate::support::{Server, Version, rowtide, test_each_version};

/// A way to get a recording's changes out of rowtide, with the check that they must pass.
type Route = fn(&Server, &Recording) -> Result<(), String>;

const ROUTES: &[(&str, Route)] = &[("decode", decode), ("stream", stream), ("snapshot", snapshot)];

fn decode(server: &Server, recording: &Recording) -> Result<(), String> {
    let paths = recording.files().into_iter().map(|file| server.data_dir().join(file).display().to_string());
    let changes = changes(["decode".to_owned()].into_iter().chain(paths))?;
    recording.steps.iter().try_for_each(|step| step.check(&changes))
}

fn stream(server: &Server, recording: &Recording) -> Result<(), String> {
    let changes = streamed(server, &format!("{}:4", recording.files()[0]))?;
    recording.steps.iter().try_for_each(|step| step.check(&changes))
}

fn snapshot(server: &Server, recording: &Recording) -> Result<(), String> {
    recording.contents.rows.check(&recording.contents.floats.net(&streamed(server, "snapshot")?))
}

fn streamed(server: &Server, startup: &str) -> Result<Vec<Change>, String> {
    changes(
        ["stream", &server.url(), "--no-defaults", "--until-caught-up", "--chunk-size=3", "--startup", startup]
            .map(String::from),
    )
}

fn changes(args: impl IntoIterator<Item = String>) -> Result<Vec<Change>, String> {
    let run = rowtide(args.into_iter().chain(["--databases=t".to_owned()]));
    match run.status {
        Some(0) => Ok(Change::parse_lines(&run.stdout)),
        status => Err(format!("exit {status:?}: {}", run.stderr.trim())),
    }
}

fn run_cases(version: Version, options: &[&str]) {
    let wanted = std::env::var("CASE").unwrap_or_default();
    let mut cases = Case::all_in("tests/cases");
    cases.retain(|case| case.name.contains(&wanted));
    assert!(!cases.is_empty(), "no case is named like {wanted:?}");
    let server = Server::start(version, options);
    let mut failures = Vec::new();
    for case in cases.iter().filter(|case| case.versions().contains(&version)) {
        let recording = case.record(&server, "t");
        for (name, route) in ROUTES {
            failures
                .extend(route(&server, &recording).err().map(|problem| format!("{} ({name}): {problem}", case.name)));
        }
    }
    assert!(failures.is_empty(), "{} failed on {version}:\n{}", failures.len(), failures.join("\n"));
}

fn default_settings(version: Version) {
    run_cases(version, &[]);
}

fn full_metadata(version: Version) {
    run_cases(version, &["--binlog-row-metadata=FULL"]);
}

test_each_version!(default_settings);
test_each_version!(full_metadata: mysql_8_4 MySql84, mysql_9_6 MySql96, mariadb MariaDb,
    mariadb_11_8 MariaDb118);

/// Only the cases on table maps' metadata name this release.
#[test]
fn metadata_before_8_0_22() {
    full_metadata(Version::MySql8021);
}
