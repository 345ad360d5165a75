//! SQL scripts, run on a server one commit at a time to learn what each part of its log must say.
//!
//! A script opens with `-- key: value` lines, of which `servers` is required. A statement ends with a semicolon at
//! the end of a line, and runs in a second session if it starts with `/* second */`.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::oracle::{Change, Contents, Floats, Rows};
use super::server::execute;
use super::{Position, Server, Version};

macro_rules! patterns {
    ($($name:ident = $pattern:literal;)+) => {
        $(static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new(concat!("(?is)", $pattern)).unwrap());)+
    };
}

patterns! {
    END = r";[ \t\r]*(\n|$)";
    LEADING_COMMENTS = r"^(\s+|/\*[^!M].*?\*/|(--|#)[^\n]*\n)*";
    CHANGES_ROWS = r"^(INSERT|UPDATE|DELETE|REPLACE|COMMIT|ROLLBACK|XA|CALL|WITH|DO|SELECT|LOAD)\b";
    COPIES_ROWS = r"^CREATE\s+(OR\s+REPLACE\s+)?TABLE\b.*\bSELECT\b";
    OPENS = r"^(BEGIN|START\s+TRANSACTION|XA\s+(START|BEGIN))\b";
    CLOSES = r"^(COMMIT\b|ROLLBACK$|XA\s+(COMMIT|ROLLBACK)\b)";
    TRUNCATES = r"^TRUNCATE\b";
}

pub struct Case {
    pub name: String,
    text: String,
}

impl Case {
    /// The `.sql` files of a folder of the project, by name.
    pub fn all_in(folder: &str) -> Vec<Self> {
        let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        let read = |path: &Path| {
            let name = path.file_name()?.to_str()?.strip_suffix(".sql")?.to_owned();
            Some(Self { name, text: std::fs::read_to_string(path).unwrap() })
        };
        paths.iter().filter_map(|path| read(path)).collect()
    }

    /// The words of a header line.
    pub fn header(&self, key: &str) -> Vec<&str> {
        let value = self.text.lines().find_map(|line| line.strip_prefix("-- ")?.strip_prefix(key)?.strip_prefix(':'));
        value.unwrap_or_default().split_whitespace().collect()
    }

    pub fn versions(&self) -> Vec<Version> {
        let names = self.header("servers");
        assert!(!names.is_empty(), "{} names no servers", self.name);
        let known = || Version::ALL.into_iter().chain([Version::MySql8021]);
        let find = |name| known().find(|version| version.name() == name).expect("a known server");
        names.into_iter().map(find).collect()
    }

    /// Runs the script in a new database, in binlog files of its own.
    pub fn record(&self, server: &Server, database: &str) -> Recording {
        let mut observer = server.connect();
        execute(&mut observer, &format!("DROP DATABASE IF EXISTS {database}; FLUSH BINARY LOGS")).unwrap();
        let mut start = Position::current(&mut observer);
        execute(&mut observer, &format!("CREATE DATABASE {database}")).unwrap();
        let mut sessions = [server.connect(), server.connect()];
        sessions.iter_mut().for_each(|session| session.select_db(database).unwrap());
        let (mut steps, mut before, mut unfinished) = (Vec::new(), Contents::default(), 0usize);
        let body: String = self.text.split_inclusive('\n').skip_while(|line| line.starts_with("--")).collect();
        for sql in END.split(&body).map(str::trim).filter(|sql| !sql.is_empty()) {
            if let Err(error) = execute(&mut sessions[usize::from(sql.starts_with("/* second */"))], sql) {
                panic!("{} on {}: {error}: {sql:.300}", self.name, server.version());
            }
            let sql = LEADING_COMMENTS.replace(sql, "");
            unfinished = (unfinished + usize::from(OPENS.is_match(&sql))).saturating_sub(CLOSES.is_match(&sql).into());
            if unfinished > 0 {
                continue;
            }
            let after = Contents::read(&mut observer, database);
            let mut rows = after.rows.minus(&before.rows);
            // Other DDL changes what SELECT shows without logging any rows.
            rows.0.retain(|(count, _)| CHANGES_ROWS.is_match(&sql) || (COPIES_ROWS.is_match(&sql) && *count > 0));
            let end = Position::current(&mut observer);
            let log = [&start, &end].map(|position| (position.file.clone(), position.offset));
            let may_lack = if server.version() == Version::MariaDb118 { after.generated.clone() } else { Vec::new() };
            steps.push(Step { sql: format!("{sql:.60}"), log, floats: after.floats.clone(), rows, may_lack });
            (start, before) = (end, after);
        }
        drop(sessions);
        execute(&mut observer, "FLUSH BINARY LOGS").unwrap();
        Recording { steps, contents: before }
    }
}

/// What a script did.
pub struct Recording {
    pub steps: Vec<Step>,
    /// The database at the end.
    pub contents: Contents,
}

impl Recording {
    /// The names of the binlogs that hold it.
    pub fn files(&self) -> Vec<&str> {
        let mut files: Vec<_> = self.steps.iter().flat_map(|step| &step.log).map(|(file, _)| file.as_str()).collect();
        files.dedup();
        files
    }
}

/// A commit: the part of the log that it wrote, and how it changed what SELECT shows.
#[derive(Serialize, Deserialize)]
pub struct Step {
    /// The start of its last statement.
    pub sql: String,
    /// The file and offset of its start and end.
    pub log: [(String, u64); 2],
    pub floats: Floats,
    pub rows: Rows,
    /// The columns that the server may leave out of an image, each with its table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub may_lack: Vec<(String, String)>,
}

impl Step {
    /// The changes that come from its part of the log.
    pub fn select<'a>(&self, changes: &'a [Change]) -> impl Iterator<Item = &'a Change> {
        let [start, end] = &self.log;
        changes.iter().filter(move |change| (start..end).contains(&&(change.source.file.clone(), change.source.pos)))
    }

    /// Checks that those changes explain exactly what SELECT showed.
    pub fn check(&self, changes: &[Change]) -> Result<(), String> {
        if TRUNCATES.is_match(&self.sql) && !self.select(changes).any(|change| change.op == "t") {
            return Err(format!("no `t` line for {:?}", self.sql));
        }
        let printed = self.floats.net(self.select(changes)).completed_from(&self.rows, &self.may_lack);
        self.rows.check(&printed).map_err(|problem| format!("{:?}: {problem}", self.sql))
    }
}
