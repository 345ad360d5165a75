//! Checks `rowtide decode` on `testdata` against the values that the servers gave, and records both.

#![cfg(feature = "cli")]

use std::fs;
use std::path::{Path, PathBuf};

use mysql::prelude::Queryable;

use crate::support::case::{Case, Step};
use crate::support::oracle::{Change, Image, Row};
use crate::support::{Server, Version, rowtide, temp_dir};

const TESTDATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata");

/// A script of `testdata` as run on one server. Its `kind` header names what is unusual about the log.
struct Fixture<'a> {
    case: &'a Case,
    version: Version,
    /// Where its logs and values are.
    folder: &'a Path,
}

impl<'a> Fixture<'a> {
    fn all(cases: &'a [Case], folder: &'a Path) -> impl Iterator<Item = Self> {
        cases
            .iter()
            .flat_map(move |case| case.versions().into_iter().map(move |version| Self { case, version, folder }))
    }

    fn is(&self, kind: &str) -> bool {
        self.case.header("kind") == [kind]
    }

    fn path(&self, extension: &str) -> PathBuf {
        let server = if self.case.versions().len() > 1 { format!("-{}", self.version) } else { String::new() };
        self.folder.join(format!("{}{server}.{extension}", self.case.name))
    }

    fn logs(&self) -> Vec<PathBuf> {
        let extensions: &[&str] = if self.is("relay") { &["000001", "000002"] } else { &["binlog"] };
        extensions.iter().map(|extension| self.path(extension)).collect()
    }

    fn check(&self) -> Result<(), String> {
        let run = rowtide([PathBuf::from("decode")].into_iter().chain(self.logs()));
        match (run.status, self.is("statements")) {
            (Some(1), true) if run.stderr.contains("--on-bad-event") => return Ok(()),
            (Some(0), false) => {}
            (status, _) => return Err(format!("exit {status:?}: {}", run.stderr.trim())),
        }
        let changes = Change::parse_lines(&run.stdout);
        let steps = fs::read_to_string(self.path("jsonl")).unwrap();
        assert!(!steps.is_empty());
        steps.lines().map(|line| serde_json::from_str::<Step>(line).unwrap()).try_for_each(|step| {
            if self.is("partial-images") {
                check_partial_images(&step, &changes)
            } else if self.is("relay") {
                step.rows.check(&step.floats.net(&changes))
            } else {
                step.check(&changes)
            }
        })
    }

    fn record(&self) {
        let server = Server::start(self.version, &self.case.header("options"));
        let mut steps = self.case.record(&server, "shop").steps;
        let file = steps.last().unwrap().log[1].0.clone();
        steps.retain(|step| step.log[0].0 == file && step.log[0] != step.log[1]);
        let logs = self.logs();
        if self.is("relay") {
            relay(&server, &logs);
            steps.retain(|step| !step.rows.0.is_empty());
        } else {
            fs::write(&logs[0], fs::read(server.data_dir().join(&file)).unwrap()).unwrap();
        }
        let mut lines = String::new();
        for mut step in steps {
            step.log.iter_mut().for_each(|(file, _)| *file = logs[0].file_name().unwrap().display().to_string());
            if self.is("no-ddl") {
                let columns = step.rows.0.iter_mut().flat_map(|(_, row)| row.image.0.iter_mut().zip(1..));
                columns.for_each(|((name, _), number)| *name = format!("@{number}"));
            }
            lines += &(serde_json::to_string(&step).unwrap() + "\n");
        }
        fs::write(self.path("jsonl"), lines).unwrap();
    }
}

/// Each printed image must be part of a row that the step removed or added, and each such row must have one.
fn check_partial_images(step: &Step, changes: &[Change]) -> Result<(), String> {
    let mut unexplained = step.rows.0.clone();
    let is_part =
        |image: &Image, row: &Row| !image.0.is_empty() && image.0.iter().all(|column| row.image.0.contains(column));
    for (count, printed) in step.floats.net(step.select(changes)).0 {
        let found = unexplained.iter().position(|(expected, row)| *expected == count && is_part(&printed.image, row));
        unexplained.remove(found.ok_or_else(|| format!("{:?}: no row has {printed:?}", step.sql))?);
    }
    unexplained.first().map_or(Ok(()), |row| Err(format!("{:?}: nothing printed for {row:?}", step.sql)))
}

/// Has a replica fetch the source's log. MariaDB changes file at its size limit even inside a transaction.
fn relay(source: &Server, logs: &[PathBuf]) {
    let replica =
        Server::start(source.version(), &["--server-id=2", "--max-relay-log-size=4096", "--relay-log-purge=0"]);
    replica.execute(&format!(
        "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {}, MASTER_USER = 'root'",
        source.port()
    ));
    replica.execute("START SLAVE");
    let end = source.position();
    let wait = format!("SELECT MASTER_POS_WAIT('{}', {}, 60)", end.file, end.offset);
    assert!(replica.connect().query_first::<i64, _>(wait).unwrap().unwrap() >= 0);
    replica.shutdown();
    let index = fs::read_to_string(replica.data_dir().join("relay.index")).unwrap();
    let files: Vec<_> = index.lines().map(|name| fs::read(replica.data_dir().join(name)).unwrap()).collect();
    let full = files.iter().position(|file| file.len() > 4096).expect("a full relay log");
    logs.iter().zip(&files[full..]).for_each(|(path, file)| fs::write(path, file).unwrap());
}

fn check_all(cases: &[Case], folder: &Path) {
    assert!(!cases.is_empty(), "testdata has no such script");
    let failure =
        |fixture: Fixture| Some(format!("{} on {}: {}", fixture.case.name, fixture.version, fixture.check().err()?));
    let failures: Vec<_> = Fixture::all(cases, folder).filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn decode_prints_what_the_servers_gave() {
    check_all(&Case::all_in("testdata"), TESTDATA.as_ref());
}

/// Records one script of each kind into a scratch folder. `scripts/record-testdata` sets `RECORD` to the scripts that
/// are to be recorded into `testdata` instead, or to nothing for all.
#[test]
fn new_recordings_pass_too() {
    let scratch = temp_dir();
    let (names, folder) = match std::env::var("RECORD") {
        Ok(names) => (names, Path::new(TESTDATA)),
        Err(_) => ("shop relay no-ddl minimal-image statements".into(), scratch.path()),
    };
    let mut cases = Case::all_in("testdata");
    cases.retain(|case| names.is_empty() || names.split(' ').any(|name| name == case.name));
    let cases = &cases;
    std::thread::scope(|scope| {
        for version in Version::ALL {
            let fixtures = Fixture::all(cases, folder).filter(move |fixture| fixture.version == version);
            scope.spawn(|| fixtures.for_each(|fixture| fixture.record()));
        }
    });
    check_all(cases, folder);
}
