//! Runs random DDL on a server, follows its log, and compares the two after every statement.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rowtide::change::{Batch, Decoder, Progress, Segment};
use rowtide::schema::{Catalog, TableName, quote_identifier};
use rowtide::source::server::Connection;

use super::facts::{self, Facts, TableFacts};
use super::generate::{DATABASES, Generator};
use crate::support::{Server, SharedServer, Version, rowtide, test_each_version};

const STEPS: usize = 30;

/// A row's table, and its columns with the values that were read back.
type Inserted = (TableName, BTreeMap<String, Option<String>>);

struct Sequence {
    version: Version,
    /// Runs the DDL, under ever-changing settings.
    author: Connection,
    generates_keys: bool,
    observer: Connection,
    log: PathBuf,
    read: usize,
    decoder: Decoder,
    facts: Facts,
    inserted: Vec<Inserted>,
    /// The DDL so far, to show with a failure.
    script: String,
}

/// An empty catalog that need not work out whether `t1` and `T1` are one table.
fn case_sensitive() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.set_lower_case_table_names(false);
    catalog
}

impl Sequence {
    fn new(server: &Server, explicit_defaults: bool) -> Self {
        server.execute("SET foreign_key_checks = 0; DROP DATABASE IF EXISTS d1; DROP DATABASE IF EXISTS d2");
        server.execute("FLUSH LOGS; CREATE DATABASE d1; CREATE DATABASE d2 CHARACTER SET cp1251");
        let (mut author, mut observer) = (super::connect(server), super::connect(server));
        author.execute(format!("USE d1; SET explicit_defaults_for_timestamp = {explicit_defaults}")).unwrap();
        observer.execute("SET foreign_key_checks = 0").unwrap();
        Self {
            version: server.version(),
            author,
            generates_keys: false,
            observer,
            log: server.binlogs().pop().unwrap(),
            read: 4,
            decoder: Decoder::new(Default::default(), case_sensitive()),
            facts: Facts::new(),
            inserted: Vec::new(),
            script: String::new(),
        }
    }

    fn show(&mut self, name: &TableName) -> Vec<u8> {
        let rows = self.observer.query(format!("SHOW CREATE TABLE {}", name.quoted())).unwrap();
        rows[0].bytes(1).unwrap().unwrap().to_vec()
    }

    /// Tries statements until the server takes one.
    fn run_ddl(&mut self, rng: &mut fastrand::Rng) {
        let facts = self.facts.clone();
        let mut generator = Generator::new(rng, self.version, &facts);
        let [charset, mode, setting] = ["<client charset>", "<sql mode>", "<setting>"].map(|t| generator.expand(t));
        let settings = format!("SET NAMES {charset}, sql_mode = '{mode}', {setting}");
        self.author.execute(&settings).unwrap();
        if setting.starts_with("sql_generate") {
            self.generates_keys = setting.ends_with('1');
        }
        loop {
            let mut sql = generator.expand("<statement>");
            // Older InnoDB parses foreign keys itself, and stumbles over version comments and two-byte characters.
            let loses_key = (sql.contains("/*!") || ["gbk", "sjis"].contains(&&*charset)) && sql.contains("REFERENCES");
            // In these modes, the server leaves a table's options out of the statement that it logs for it.
            let is_rewritten =
                sql.contains("SELECT ") || (self.generates_keys && sql.to_uppercase().starts_with("CREATE T"));
            // MariaDB 10.11.19 goes on listing the old name too, if it has characters that a file's name cannot.
            let is_encoded = generator.subject.is_some_and(|(name, _)| !name.table.ends_with(['1', '2', '3']));
            let stays_listed = self.version.is_mariadb() && is_encoded && sql.contains(" RENAME ");
            // With a generated key and all its options, the server's rewrite looks like a client's own statement.
            let reads_two_ways = !charset.starts_with("utf8") || mode == "NO_BACKSLASH_ESCAPES";
            let is_ambiguous = self.generates_keys && reads_two_ways && sql.contains("ENGINE=InnoDB");
            if loses_key || stays_listed || is_ambiguous || (is_rewritten && ["ANSI", "ORACLE"].contains(&&*mode)) {
                continue;
            }
            if mode.starts_with("ANSI") && !sql.contains("``") {
                sql = sql.replace('`', "\"");
            }
            if self.try_ddl(&settings, &charset, &sql) {
                return;
            }
        }
    }

    /// Sends a statement in the client's charset, and returns whether the server took it.
    fn try_ddl(&mut self, settings: &str, charset: &str, sql: &str) -> bool {
        let convert = format!("SELECT BINARY CONVERT(_utf8mb4 x'{}' USING {charset})", const_hex::encode(sql));
        let encoded = self.observer.query(convert).unwrap()[0].bytes(0).unwrap().unwrap().to_vec();
        let taken = !encoded.contains(&b'?') && self.author.execute(encoded).is_ok();
        if taken {
            self.script += &format!("{settings}; {sql}\n");
        }
        taken
    }

    /// Writes a row in which each integer holds its own position and each ENUM its last label, and deletes it.
    fn write_row(&mut self, name: &TableName, table: &TableFacts) {
        let mut set = Vec::new();
        for (position, column) in table.columns.iter().enumerate() {
            let is_written = !column.traits.contains("VIRTUAL") && !column.traits.contains("STORED");
            if is_written && column.sql_type.split(' ').next().unwrap().ends_with("int") && column.sql_type != "point" {
                set.push((&column.name, position + 1));
            } else if is_written
                && column.sql_type.starts_with("enum('")
                && !column.charset.is_empty()
                && self.knows_labels(name, position)
            {
                set.push((&column.name, 2));
            }
        }
        let names = set.iter().map(|(name, _)| quote_identifier(name)).collect::<Vec<_>>();
        let values = set.iter().map(|(_, value)| value.to_string()).collect::<Vec<_>>().join(",");
        let insert = format!("INSERT INTO {} ({}) VALUES ({values})", name.quoted(), names.join(","));
        if table.traits.contains("sequence") || self.observer.execute(insert).is_err() {
            return;
        }
        let list: String = names.iter().map(|name| format!("{name},")).collect();
        let rows = self.observer.query(format!("SELECT {list} 0 FROM {}", name.quoted())).unwrap();
        let mut row: BTreeMap<_, _> = table.columns.iter().map(|column| (column.name.clone(), None)).collect();
        for (index, (column, _)) in set.iter().enumerate() {
            let text: String = rows[0].get(index).unwrap();
            row.insert((*column).clone(), Some(text.parse::<u8>().map_or(text, |number| number.to_string())));
        }
        self.inserted.push((name.clone(), row));
        self.observer.execute(format!("DELETE FROM {}", name.quoted())).unwrap();
    }

    fn knows_labels(&self, name: &TableName, position: usize) -> bool {
        !self.decoder.catalog().table(&name.database, &name.table).unwrap().columns[position].labels_in_doubt
    }

    fn follow_log(&mut self) -> Result<(), String> {
        let bytes = std::fs::read(&self.log).unwrap().split_off(self.read);
        let offset = self.read as u64;
        self.read += bytes.len();
        self.decoder.push(Segment { file: "binlog".into(), offset, bytes: bytes.into(), stored_in: None });
        while self.decoder.fill(&mut Batch::default()).map_err(|error| error.to_string())? != Progress::NeedsInput {}
        Ok(())
    }

    fn step(&mut self, rng: &mut fastrand::Rng) -> Result<(), String> {
        self.run_ddl(rng);
        self.check()
    }

    fn check(&mut self) -> Result<(), String> {
        let facts = facts::of_server(&mut self.observer, &DATABASES);
        let earlier = std::mem::replace(&mut self.facts, facts.clone());
        let mut changed = facts.clone();
        changed.retain(|name, table| earlier.get(name) != Some(table));
        self.follow_log()?;
        facts::compare(self.decoder.catalog(), &facts)?;
        // CREATE TABLE ... SELECT leaves rows.
        for (name, table) in &changed {
            _ = self.observer.execute(format!("DELETE FROM {}", name.quoted()));
            self.write_row(name, table);
        }
        self.follow_log()?;
        let catalog = self.decoder.catalog().clone();

        let printed = catalog.to_sql();
        let reloaded = Catalog::load(printed.as_bytes()).map_err(|error| format!("{error} in\n{printed}"))?;
        if reloaded != catalog {
            let pair = catalog.tables().zip(reloaded.tables()).find(|(a, b)| a != b);
            let pair = pair.map(|(a, b)| [a, b].map(|table| table.create_sql(&table.name)).join("\n"));
            return Err(format!("the printed catalog reads back otherwise:\n{}", pair.unwrap_or(printed)));
        }
        let version: String = self.observer.query_value("SELECT VERSION()").unwrap();
        let mut shown = format!("-- Server version {version}\nCREATE DATABASE d1;\n").into_bytes();
        for name in changed.keys() {
            shown.extend([format!("USE {};\n", name.database).as_bytes(), &self.show(name), b";\n"].concat());
        }
        let loaded = Catalog::load(&shown[..]).map_err(|error| error.to_string());
        let compared = loaded.and_then(|loaded| facts::compare(&loaded, &changed));
        compared.map_err(|problem| format!("{problem}\nafter loading\n{}", String::from_utf8_lossy(&shown)))
    }

    /// Checks that `--format sql` makes the same tables again.
    fn check_replay(&mut self, server: &Server) {
        let script = rowtide(["decode".as_ref(), self.log.as_path(), "--format=sql".as_ref()]).success().stdout;
        server.execute(&format!("SET sql_log_bin = 0; DROP DATABASE d1; DROP DATABASE d2; {script}"));
        assert_eq!(facts::of_server(&mut self.observer, &DATABASES), self.facts);
    }

    /// Checks that the command gives every row the names and values that it had.
    fn check_rows(&self) -> Result<(), String> {
        let schema = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&schema, case_sensitive().to_sql()).unwrap();
        let run = rowtide(["decode".as_ref(), self.log.as_path(), "--schema".as_ref(), schema.path()]).success();
        let mut lines = run.lines().into_iter().filter(|line| line["op"] == "c");
        for (name, row) in &self.inserted {
            let holds = |after: &serde_json::Value, (column, value): (&String, &Option<String>)| {
                after.get(column).is_some_and(|found| {
                    let text = found.as_str().map_or(found.to_string(), String::from);
                    value.as_ref().is_none_or(|value| *value == text)
                })
            };
            let is_it = |line: serde_json::Value| {
                let after = &line["after"];
                after.as_object().unwrap().len() == row.len() && row.iter().all(|column| holds(after, column))
            };
            if !lines.any(is_it) {
                return Err(format!("no row of {name} is {row:?}"));
            }
        }
        Ok(())
    }
}

/// Rules of the servers that a few random sequences seldom meet.
fn check_rare_rules(server: &Server) {
    let mut script = vec![
        "CREATE TABLE `表` (`乗` ENUM('a\\b', '表'), `é` INT) SELECT 1 AS one",
        // MySQL 9.6 has GTIDs on, which rule this out.
        if server.version() == Version::MySql96 {
            "DO 0"
        } else {
            "CREATE TABLE copy ENGINE=MyISAM SELECT * FROM `表`"
        },
        "DROP TABLE `表`",
        "CREATE TABLE d2.labels (e ENUM('x', 'é') CHARSET utf8, t TEXT, n INT AUTO_INCREMENT KEY)",
        "ALTER TABLE d2.labels CONVERT TO CHARACTER SET latin1, ADD b CHAR BINARY",
        "ALTER TABLE d2.labels CONVERT TO CHARACTER SET utf8mb4, ALTER n SET DEFAULT 1",
        "ALTER TABLE d2.labels CONVERT TO CHARACTER SET DEFAULT",
        "CREATE TABLE times (a DATETIME DEFAULT NOW() ON UPDATE NOW(), b DATETIME DEFAULT NOW() ON UPDATE NOW())",
        "ALTER TABLE times ALTER a DROP DEFAULT",
        "ALTER TABLE times ALTER b SET DEFAULT '2001-02-03'",
        "ALTER TABLE times ADD c DATETIME ON UPDATE NOW(), ADD d DATETIME DEFAULT '2001-02-03' ON UPDATE NOW()",
        "ALTER TABLE times ALTER c SET DEFAULT '2001-02-03', ALTER d DROP DEFAULT",
        "CREATE TABLE plain (t TEXT) COLLATE koi8r_general_ci SELECT 1 AS one",
        "CREATE TABLE child (a INT, FOREIGN KEY (a) REFERENCES d2.labels (n))",
    ];
    if ![Version::MySql57, Version::MariaDb, Version::MariaDb118].contains(&server.version()) {
        script.extend([
            "SET sql_generate_invisible_primary_key = ON",
            "CREATE TABLE keyless (`乗` INT, b INT)",
            "CREATE TABLE keyless_collated (t TEXT) COLLATE koi8r_general_ci",
            "ALTER TABLE keyless MODIFY b INT FIRST",
            "SET sql_generate_invisible_primary_key = OFF",
            "CREATE TABLE shown LIKE keyless",
            "ALTER TABLE shown ALTER my_row_id SET VISIBLE",
            "ALTER TABLE shown ADD c INT FIRST",
            "ALTER TABLE keyless ENGINE=MyISAM",
            "ALTER TABLE keyless ADD c INT FIRST",
        ]);
    }
    if server.version().is_mariadb() {
        script.extend([
            "CREATE TABLE moved (a INT DEFAULT 5, b INT KEY)",
            "ALTER TABLE moved MODIFY a INT DEFAULT 7 AFTER b, ALTER a SET DEFAULT 1",
            "ALTER TABLE moved ADD COLUMN IF NOT EXISTS c INT PRIMARY KEY",
        ]);
    }
    let (mut sequence, settings) = (Sequence::new(server, true), "SET NAMES gbk, sql_mode = 'NO_BACKSLASH_ESCAPES'");
    sequence.author.execute(settings).unwrap();
    for sql in script {
        assert!(sequence.try_ddl(settings, "gbk", sql), "the server refuses {sql}");
        sequence.check().unwrap_or_else(|problem| panic!("{sql}: {problem}"));
    }
    if server.version().is_mariadb() {
        assert!(!sequence.try_ddl(settings, "gbk", "CREATE OR REPLACE TABLE child (a INT, a INT)"));
        sequence.check().unwrap();
    }
    sequence.check_rows().unwrap();
}

/// Statements whose text is not in the charset or `sql_mode` that is logged with them.
fn check_misleading_settings(server: &Server) {
    let (version, mut sequence) = (server.version(), Sequence::new(server, true));
    let settings = "SET NAMES latin1, sql_mode = 'NO_BACKSLASH_ESCAPES'";
    sequence.author.execute(settings).unwrap();
    let mut run = |sql: &str| {
        assert!(sequence.try_ddl(settings, "latin1", sql), "the server refuses {sql}");
        sequence.check()
    };
    // MySQL 9.6 has GTIDs on, which rule out MyISAM here.
    for engine in ["InnoDB", "MyISAM"].iter().take(if version == Version::MySql96 { 1 } else { 2 }) {
        let columns = r"`é` ENUM('a\b', 'é'), f ENUM('a', x'F09F9880') CHARSET utf8mb4";
        run(&format!("CREATE TABLE {engine} ({columns}) ENGINE={engine} CHARSET=latin1 SELECT 1 AS one")).unwrap();
    }
    // The client's own bytes, though they are UTF-8 and laid out as a server prints.
    let pasted =
        |name, options| format!("CREATE TABLE `{name}` (\n  `e` enum('a\\\\b','Ã©') DEFAULT NULL\n) {options}");
    run(&pasted("whole", "ENGINE=InnoDB DEFAULT CHARSET=latin1")).unwrap();
    run(&pasted("edited", "ENGINE=InnoDB")).unwrap();

    let ambiguous = match version {
        Version::MySql57 => None,
        Version::MariaDb | Version::MariaDb118 => {
            run("SET STATEMENT sql_mode = 'ORACLE,REAL_AS_FLOAT' FOR CREATE TABLE modes (d DATE, r REAL)").unwrap();
            run(r"SET STATEMENT sql_mode = '' FOR ALTER TABLE modes ADD e ENUM('a', 'b\') COMMENT 'c'").unwrap();
            run("SET sql_mode = 'ANSI_QUOTES'").unwrap();
            run(r#"SET STATEMENT max_statement_time = 9, `SQL_MODE` = '' FOR ALTER TABLE "modes" ADD i INT"#).unwrap();
            Some(r"SET STATEMENT sql_mode = 'NO_BACKSLASH_ESCAPES' FOR CREATE TABLE either (e ENUM('a\\b'))")
        }
        _ => {
            run("SET sql_generate_invisible_primary_key = ON").unwrap();
            run("CREATE TABLE same (e ENUM('a', 'b')) ENGINE=InnoDB CHARSET=latin1 COMMENT 'é'").unwrap();
            Some("CREATE TABLE either (e ENUM('é')) ENGINE=InnoDB CHARSET=latin1")
        }
    };
    sequence.check_rows().unwrap();
    sequence.check_replay(server);

    // The log does not say that the copy is in cp1250, and its database's charset must not be assumed.
    let copy = "CREATE TEMPORARY TABLE source (i INT KEY, t TEXT) CHARSET=cp1250; CREATE TABLE copy LIKE source";
    sequence.author.execute(copy).unwrap();
    sequence.follow_log().unwrap();
    assert_eq!(sequence.decoder.catalog().table("d1", "copy").unwrap().columns[1].encoding.charset, None);

    if let Some(sql) = ambiguous {
        assert!(sequence.try_ddl(settings, "latin1", sql), "the server refuses {sql}");
        assert!(sequence.follow_log().unwrap_err().contains("that the log does not give"));
    }
}

/// If MySQL 5.7 copies a table while renaming it, foreign keys stay with the old name.
fn check_renames_that_copy(server: &Server) {
    let mut sequence = Sequence::new(server, true);
    let changes = "ADD w INT|MODIFY v VARCHAR(20)|MODIFY v VARCHAR(300)|MODIFY e ENUM('a', 'b', 'c')|MODIFY e ENUM('b', 'a')\
        |CHANGE z y INT(3)|CHANGE z y INT UNSIGNED|MODIFY z INT NOT NULL|DROP PRIMARY KEY|CONVERT TO CHARSET utf8\
        |ALGORITHM=COPY|DROP g|ADD h INT AS (1)|ADD FOREIGN KEY (z) REFERENCES top (id)";
    sequence.author.execute("CREATE TABLE top (id INT KEY)").unwrap();
    for (n, change) in changes.split('|').enumerate() {
        let columns = "k INT KEY, id INT UNIQUE, z INT, v VARCHAR(9), e ENUM('a', 'b'), g INT AS (0)";
        let script = format!(
            "CREATE TABLE old{n} ({columns}, FOREIGN KEY (id) REFERENCES top (id)) CHARSET latin1; \
             CREATE TABLE child{n} (a INT, FOREIGN KEY (a) REFERENCES old{n} (id)); \
             ALTER TABLE old{n} RENAME new{n}, {change}"
        );
        sequence.author.execute(script).unwrap();
    }
    sequence.check().unwrap();
}

fn follows_random_ddl(version: Version) {
    let server = SharedServer::take(version);
    check_rare_rules(&server);
    check_misleading_settings(&server);
    if version == Version::MySql57 {
        check_renames_that_copy(&server);
    }
    let (mut failures, mut rows) = (0, 0);
    for seed in super::seeds(0..4) {
        let (mut sequence, mut rng) = (Sequence::new(&server, seed % 2 == 0), fastrand::Rng::with_seed(seed));
        if let Err(problem) = (0..STEPS).try_for_each(|_| sequence.step(&mut rng)).and_then(|()| sequence.check_rows())
        {
            eprintln!("--- seed {seed} on {version}\n{}\n=> {problem}", sequence.script);
            failures += 1;
        }
        rows += sequence.inserted.len();
    }
    assert_eq!(failures, 0);
    assert!(rows > 0);
}

test_each_version!(follows_random_ddl);
