//! `--to mysql://...` on real servers: after each run, SELECT must show the same on the target as on the source.

#![cfg(feature = "cli")]

use std::thread;
use std::time::Duration;

use mysql::prelude::Queryable;
use rowtide::change::{Checkpoint, Filter};
use rowtide::sink::{MySql, MySqlOptions, Sink};

use crate::support::case::Case;
use crate::support::live::{Running, wait_until};
use crate::support::oracle::Contents;
use crate::support::{Run, Server, SharedServer, Version, command, rowtide, temp_dir};

/// A source and a target. Each database is copied by a stream of the same name.
struct Pair {
    source: SharedServer,
    target: SharedServer,
}

impl Pair {
    fn start(source: Version, target: Version) -> Self {
        Self { source: SharedServer::take(source), target: SharedServer::take(target) }
    }

    fn args(&self, database: &str, more: &[&str]) -> Vec<String> {
        let (source, target) = (self.source.url(), self.target.url());
        let args = ["stream", &source, "--to", &target, "--databases", database, "--to-name", database];
        args.iter().chain(more).map(|arg| arg.to_string()).collect()
    }

    fn catch_up(&self, database: &str, more: &[&str]) -> Run {
        rowtide(self.args(database, &[more, &["--until-caught-up"]].concat()))
    }

    fn spawn(&self, database: &str, more: &[&str]) -> Running {
        Running::start(&mut command(self.args(database, more)))
    }

    /// Runs `sql` in the source's database, creating that if need be, and checks the copy.
    #[track_caller]
    fn check(&self, database: &str, sql: &str) {
        self.source.execute(&format!("CREATE DATABASE IF NOT EXISTS {database}; USE {database}; {sql}"));
        self.catch_up(database, &[]).success();
        compare(&self.source, database, &self.target, database).unwrap();
    }

    /// Like [`Self::check`], but the stream must stop with these words.
    #[track_caller]
    fn refuses(&self, database: &str, more: &[&str], words: &str) {
        let run = self.catch_up(database, more);
        assert!(run.status == Some(1) && run.stderr.contains(words), "{run:?}");
    }
}

fn compare(source: &Server, database: &str, target: &Server, copy: &str) -> Result<(), String> {
    let tables = |server, database| {
        let kinds = "TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')";
        texts(
            server,
            &format!("SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = '{database}' AND {kinds}"),
        )
    };
    let (ours, theirs) = (tables(source, database), tables(target, copy));
    if ours != theirs {
        return Err(format!("the source has {ours:?}, and the target {theirs:?}"));
    }
    Contents::read(&mut source.connect(), database).rows.check(&Contents::read(&mut target.connect(), copy).rows)
}

fn texts(server: &Server, sql: &str) -> Vec<String> {
    let mut texts: Vec<String> = server.connect().query(sql).unwrap();
    texts.sort();
    texts
}

fn await_texts(server: &Server, sql: &str, wanted: &[&str]) {
    let is_there = || server.connect().query::<String, _>(sql).is_ok_and(|found| found == wanted);
    wait_until(|| format!("{sql} never gave {wanted:?}"), is_there);
}

/// The cases whose logs do not say enough to make a copy, with the words of the refusal. Their snapshots do.
const REFUSED_LOGS: &[(&str, &str)] =
    &[("partitions", "rows that the log does not show"), ("mariadb-utf8-alias", "what `utf8` meant")];

/// Each case goes through the log, and then through a snapshot, into other databases of the same server.
fn cases(version: Version) {
    let (server, mut failures) = (Server::start(version, &["--max-allowed-packet=256M"]), Vec::new());
    let wanted = std::env::var("CASE").unwrap_or_default();
    let mut cases = Case::all_in("tests/cases");
    cases.retain(|case| case.name.contains(&wanted));
    assert!(!cases.is_empty(), "no case is named like {wanted:?}");
    for case in cases.iter().filter(|case| case.versions().contains(&version)) {
        let recording = case.record(&server, "t");
        let files = recording.files().into_iter().map(|file| server.data_dir().join(file).display().to_string());
        let decode: Vec<String> = ["decode".into()].into_iter().chain(files).collect();
        let snapshot =
            vec!["stream".into(), server.url(), "--startup=snapshot".into(), format!("--to-name={}", case.name)];
        let refusal = REFUSED_LOGS.iter().find(|(name, _)| *name == case.name).map(|(_, words)| *words);
        for (route, refusal) in [(decode, refusal), (snapshot, None)] {
            server.execute("DROP DATABASE IF EXISTS copy; CREATE DATABASE copy");
            let run = rowtide(route.iter().map(String::as_str).chain([
                "--databases=t",
                "--rename=t=copy",
                "--to",
                &server.url(),
            ]));
            let outcome = match (run.status, refusal) {
                (Some(0), None) => compare(&server, "t", &server, "copy"),
                (Some(1), Some(words)) if run.stderr.contains(words) => Ok(()),
                (status, _) => Err(format!("exit {status:?}, expected refusal {refusal:?}: {}", run.stderr)),
            };
            failures.extend(outcome.err().map(|problem| format!("{} ({}): {problem:.600}", case.name, route[0])));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn cases_on_mysql() {
    cases(Version::MySql84);
}

#[test]
fn cases_on_mariadb() {
    cases(Version::MariaDb);
}

#[test]
fn cases_on_the_newest_mariadb() {
    cases(Version::MariaDb118);
}

#[test]
fn cases_on_the_oldest_mysql() {
    cases(Version::MySql57);
}

#[test]
fn cases_on_the_newest_mysql() {
    cases(Version::MySql96);
}

const FAMILY: &str = "
    CREATE TABLE p (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE, n INT);
    CREATE TABLE c (p INT, id INT, at TIMESTAMP NOT NULL DEFAULT '2020-01-01' ON UPDATE NOW(), PRIMARY KEY (p, id),
        FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE g (p INT, c INT, FOREIGN KEY (p, c) REFERENCES c (p, id) ON DELETE SET NULL ON UPDATE CASCADE);
    CREATE TABLE k (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9),
        FOREIGN KEY (a) REFERENCES p (code) ON DELETE CASCADE ON UPDATE SET NULL,
        FOREIGN KEY (b) REFERENCES p (code) ON DELETE SET NULL ON UPDATE CASCADE);
    CREATE TABLE tree (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE);
    INSERT INTO p VALUES (1,'a',0), (2,'b',0), (3,'c',0), (4,'d',0), (5,'e',0), (6,'f',0), (7,'g',0), (8,'h',0);
    INSERT INTO c (p, id) SELECT a.id, b.id FROM p a, p b;
    INSERT INTO g SELECT p, id FROM c;
    INSERT INTO k SELECT id, code, NULL FROM p UNION SELECT id + 10, NULL, code FROM p;
    INSERT INTO tree VALUES (1,1), (2,1), (3,2), (4,3), (5,NULL), (6,5), (7,6)";

fn cascades(pair: &Pair) {
    for image in ["full", "minimal"] {
        let database = format!("family_{image}");
        pair.check(&database, FAMILY);
        if pair.source.version() == Version::MySql96 {
            // It refuses to take a new key down two levels.
            pair.source.execute(&format!("ALTER TABLE {database}.g DROP FOREIGN KEY g_ibfk_1"));
        }
        pair.check(
            &database,
            &format!(
                "SET binlog_row_image = {image}; DELETE FROM p WHERE id IN (1, 7); UPDATE p SET id = 20 WHERE id = 2;
                INSERT INTO p VALUES (2,'a',0); INSERT INTO c (p, id) VALUES (2,1);
                UPDATE p SET code = 'x' WHERE id = 3;
                UPDATE p SET code = 'D' WHERE id = 4; UPDATE p SET code = 'e', n = 1 WHERE id = 5;
                DELETE FROM tree WHERE id IN (1, 6);
                SET foreign_key_checks = 0; DELETE FROM p WHERE id = 6; UPDATE p SET id = 80 WHERE id = 8"
            ),
        );
    }
}

/// Few keys and few unique values, so that they keep moving between rows.
fn random_change(random: &mut fastrand::Rng) -> String {
    let mut key = || format!("'{}'", char::from(*random.choice(b"abcdefABCDEF").unwrap()));
    let (a, b, n, m) = (key(), key(), random.u8(..12), random.u8(..12));
    match random.u8(..11) {
        0 | 1 => format!("REPLACE INTO named VALUES ({a}, {n}, {m}, 'text')"),
        2 => format!("UPDATE IGNORE named SET id = {a} WHERE id = {b}"),
        3 => format!("UPDATE IGNORE named SET u = {n} WHERE id = {b}"),
        4 => format!("UPDATE named SET v = v + 1 WHERE id > {b}"),
        5 => format!("DELETE FROM named WHERE id = {a}"),
        6 | 7 => format!("INSERT INTO bag VALUES ({a}, {n} % 2), ({b}, NULL)"),
        8 => format!("DELETE FROM bag WHERE id = {a} LIMIT 2"),
        9 => format!("UPDATE bag SET id = {b} WHERE id = {a} LIMIT 1"),
        _ => format!("INSERT INTO one (id, a) VALUES ({n}, {m}) ON DUPLICATE KEY UPDATE b = b + 1"),
    }
}

const MOVING: &str = "
    CREATE TABLE named (id VARCHAR(5) PRIMARY KEY, u INT UNIQUE, v INT, note TEXT);
    CREATE TABLE bag (id VARCHAR(5), v INT);
    CREATE TABLE one (id INT PRIMARY KEY, a INT, b INT DEFAULT 100);
    CREATE TABLE two LIKE one; INSERT INTO two VALUES (1, 2, 3)";

fn folding(pair: &Pair) {
    pair.check("folding", MOVING);
    let mut random = fastrand::Rng::with_seed(1);
    for image in ["FULL", "MINIMAL", "NOBLOB"].repeat(2) {
        let changes: Vec<_> = (0..120).map(|_| random_change(&mut random)).collect();
        pair.check("folding", &format!("SET binlog_row_image = {image}; {}", changes.join(";")));
    }
}

fn column_changes(pair: &Pair) {
    pair.check(
        "shapes",
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(9), KEY (a)); CREATE TABLE nothing (a INT)",
    );
    pair.check(
        "shapes",
        "INSERT INTO t VALUES (1, 2, '3'), (4, 5, '6'); ALTER TABLE t CHANGE a b BIGINT, CHANGE b a INT FIRST;
        SET time_zone = '+03:00'; ALTER TABLE t ADD at DATETIME(6) DEFAULT NOW(6), ADD c CHAR(3) DEFAULT 'é' AFTER a;
        ALTER TABLE t DROP a, ADD a INT DEFAULT 9, DROP PRIMARY KEY, ADD PRIMARY KEY (b), RENAME TO u;
        CREATE UNIQUE INDEX i ON u (id); ALTER TABLE u CONVERT TO CHARACTER SET utf16; UPDATE u SET b = 7 WHERE id = 1;
        CREATE TABLE v (id INT); INSERT INTO v VALUES (1); TRUNCATE v; INSERT INTO v VALUES (2); DROP TABLE nothing;
        ALTER TABLE v ADD at TIME(3) DEFAULT '00:00:00.789'; ALTER TABLE v MODIFY at TIME(1);
        CREATE VIEW w AS SELECT 1",
    );
    assert!(
        texts(&pair.target, "SELECT TABLE_NAME FROM information_schema.VIEWS WHERE TABLE_SCHEMA = 'shapes'").is_empty()
    );
    pair.target.execute("CREATE TABLE shapes.own (id INT)");
    pair.source.execute("DROP DATABASE shapes");
    pair.catch_up("shapes", &[]).success();
    assert_eq!(texts(&pair.target, "SHOW TABLES FROM shapes"), ["own"]);
}

/// A snapshot has these only as text, from which the server would parse other numbers.
const DOCUMENTS: &str = r#"CREATE TABLE t (doc JSON);
    INSERT INTO t SELECT JSON_OBJECT('a"', JSON_ARRAY(RAND(1), 1e-218, 0.10, 'it''s', NULL, TRUE, JSON_OBJECT()))
    FROM information_schema.COLLATIONS LIMIT 50"#;

/// Two tables are first met, and created, while the rows' transaction is open.
fn files_with_a_schema(pair: &Pair) {
    let (folder, dump) = (
        temp_dir(),
        "CREATE TABLE a (id INT PRIMARY KEY, u INT UNIQUE); CREATE TABLE b (a INT, FOREIGN KEY (a) REFERENCES a \
         (id) ON DELETE CASCADE); CREATE TABLE c (id INT);",
    );
    pair.source.execute(&format!("CREATE DATABASE files; USE files; {dump} FLUSH BINARY LOGS"));
    pair.source.execute(
        "USE files; INSERT INTO a VALUES (1, 1), (2, 2); INSERT INTO b VALUES (1), (2); DELETE \
     FROM a WHERE id = 1; INSERT INTO c VALUES (1); RENAME TABLE c TO d",
    );
    let (schema, log) = (folder.path().join("dump.sql"), pair.source.binlogs().pop().unwrap());
    std::fs::write(&schema, dump).unwrap();
    let [schema, log] = [&schema, &log].map(|path| path.to_str().unwrap());
    rowtide(["decode", log, "--schema", schema, "--to", &pair.target.url()]).success();
    compare(&pair.source, "files", &pair.target, "files").unwrap();
}

fn across(source: Version, target: Version) -> Pair {
    let pair = Pair::start(source, target);
    cascades(&pair);
    folding(&pair);
    column_changes(&pair);
    files_with_a_schema(&pair);
    pair
}

#[test]
fn from_mysql_to_mariadb() {
    across(Version::MySql84, Version::MariaDb).check("docs", DOCUMENTS);
}

#[test]
fn from_a_server_that_logs_cascades_to_an_old_one() {
    across(Version::MySql96, Version::MySql57).check("docs", DOCUMENTS);
}

#[test]
fn from_mariadb_to_mysql() {
    across(Version::MariaDb, Version::MySql80);
}

/// Neither leaves a trace in the definitions, and either undoes itself if it is repeated.
const TABLE_SWAP: &str = "RENAME TABLE one TO spare, two TO one, spare TO two";
const COLUMN_SWAP: &str = "ALTER TABLE one CHANGE a b INT DEFAULT 100 AFTER a, CHANGE b a INT AFTER id";

/// Lets the DDL finish on the target, and kills the stream while it waits to record that.
fn kill_before_ddl_is_recorded(pair: &Pair, ddl: &str, words: &str) {
    let running_sql =
        |what, words| format!("SELECT {what} FROM information_schema.PROCESSLIST WHERE INFO LIKE '{words}%'");
    let (mut reader, mut locker) = (pair.target.connect(), pair.target.connect());
    reader.query_drop("BEGIN; SELECT * FROM k.one").unwrap();
    pair.source
        .execute(&format!("USE k; INSERT INTO bag VALUES ('once', 1); REPLACE INTO one VALUES (99, 1, 2); {ddl}"));
    let running = pair.spawn("k", &[]);
    await_texts(&pair.target, &running_sql("1", words), &["1"]);
    locker.query_drop("BEGIN; SELECT * FROM rowtide.rowtide_checkpoints FOR UPDATE").unwrap();
    drop(reader);
    await_texts(&pair.target, &running_sql("1", "REPLACE INTO"), &["1"]);
    running.kill();
    pair.target.execute(&format!("KILL {}", texts(&pair.target, &running_sql("ID", "REPLACE INTO"))[0]));
    await_texts(&pair.target, &running_sql("1", "REPLACE INTO"), &[]);
    drop(locker);
    pair.check("k", "DO 0");
}

const SMALL_CHUNKS: &[&str] = &["--chunk-size=8", "--lock-keyless-tables"];

/// Kills the stream when it has applied a row and is about to store the checkpoint that covers it. A trigger holds it
/// there. The row has no key, so it would show if it were applied twice.
fn kill_before_a_row_is_recorded(pair: &Pair, id: &str) {
    let count = format!("SELECT COUNT(*) FROM k.marks WHERE id = '{id}'");
    pair.target.execute(&format!(
        "CREATE TRIGGER rowtide.gate BEFORE INSERT ON rowtide.rowtide_checkpoints FOR EACH ROW
         DO IF(({count}) > 0, GET_LOCK('gate', 600), 0)"
    ));
    let mut keeper = pair.target.connect();
    keeper.query_drop("DO GET_LOCK('gate', 0); SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED").unwrap();
    pair.source.execute(&format!("INSERT INTO k.marks VALUES ('{id}')"));
    let held = "SELECT ID FROM information_schema.PROCESSLIST WHERE STATE = 'User lock' AND INFO LIKE 'DO IF%'";
    let mut running = pair.spawn("k", SMALL_CHUNKS);
    running.until(|_| !texts(&pair.target, held).is_empty());
    assert_eq!(keeper.query_first(&count).unwrap(), Some(1), "the row is applied");
    let session = texts(&pair.target, held).remove(0);
    running.kill();
    // The server may have been sent the COMMIT already, and may or may not have noticed that its client is gone.
    _ = keeper.query_drop(format!("KILL {session}"));
    pair.target.execute("DROP TRIGGER rowtide.gate");
    assert_eq!(texts(&pair.target, &count), ["0"], "the row commits only with its checkpoint");
}

/// Kills two streams while the source is written to: one that has committed some work, and one as it starts.
fn kill_beside_a_writer(pair: &Pair, random: &mut fastrand::Rng) {
    let statement = |_| match random.u8(..40) {
        0 => TABLE_SWAP.into(),
        1 => COLUMN_SWAP.into(),
        _ => random_change(random),
    };
    let statements: Vec<String> = (0..120).map(statement).collect();
    let stored = || texts(&pair.target, "SELECT MD5(data) FROM rowtide.rowtide_checkpoints");
    let before = stored();
    thread::scope(|scope| {
        scope.spawn(|| pair.source.execute(&format!("USE k; {}", statements.join("; DO SLEEP(0.004); "))));
        let mut running = pair.spawn("k", SMALL_CHUNKS);
        running.until(|_| stored() != before);
        thread::sleep(Duration::from_millis(random.u64(..200)));
        running.kill();
        let running = pair.spawn("k", SMALL_CHUNKS);
        thread::sleep(Duration::from_millis(random.u64(..400)));
        running.kill();
    });
    // A dead stream's session keeps its lock until its statement ends, and the next waits only a few seconds for that.
    let others = "SELECT ID FROM information_schema.PROCESSLIST WHERE USER = 'root' AND ID <> CONNECTION_ID()";
    await_texts(&pair.target, others, &[]);
}

#[test]
fn kills_lose_and_repeat_nothing() {
    let pair = Pair::start(Version::MySql57, Version::MySql84);
    // The trigger needs both of its tables. Another stream makes the one of checkpoints.
    pair.check("other", "CREATE TABLE t (id INT PRIMARY KEY)");
    pair.target.execute("CREATE DATABASE k; CREATE TABLE k.marks (id TEXT)");
    pair.source.execute(&format!("CREATE DATABASE k; USE k; {MOVING}; {FAMILY}; CREATE TABLE marks (id TEXT)"));
    kill_before_a_row_is_recorded(&pair, "in the snapshot");
    let mut random = fastrand::Rng::with_seed(2);
    (0..15).for_each(|_| kill_beside_a_writer(&pair, &mut random));
    pair.check("k", "DO 0");
    kill_before_a_row_is_recorded(&pair, "in the log");
    pair.check("k", "DO 0");
    for (swap, words) in [(TABLE_SWAP, "RENAME TABLE"), (COLUMN_SWAP, "ALTER TABLE")] {
        kill_before_ddl_is_recorded(&pair, swap, words);
    }
    assert_eq!(texts(&pair.target, "SHOW TABLES FROM rowtide"), ["rowtide_checkpoints"]);
    assert_eq!(
        texts(&pair.target, "SELECT DISTINCT TABLE_COMMENT FROM information_schema.TABLES WHERE TABLE_SCHEMA = 'k'"),
        [""]
    );
}

/// The refused statement comes after DDL that was applied, and both lie between rows of another table.
fn rows_after_ddl_that_is_left_out_on_restart(pair: &Pair) {
    pair.check("r", "CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE x (id INT) PARTITION BY HASH (id) PARTITIONS 2");
    pair.source.execute(
        "USE r; INSERT INTO t VALUES (1); ALTER TABLE x ADD n INT; INSERT INTO t VALUES (2);
        ALTER TABLE x TRUNCATE PARTITION p0; INSERT INTO t VALUES (3)",
    );
    pair.refuses("r", &[], "cannot follow DDL on r.x");
    pair.catch_up("r", &["--exclude-tables=x"]).success();
    assert_eq!(texts(&pair.target, "SELECT id FROM r.t"), ["1", "2", "3"]);
}

fn a_decode_leaves_a_stream_s_checkpoint_alone(pair: &Pair) {
    pair.check("kept", "CREATE TABLE t (id INT PRIMARY KEY)");
    pair.source.execute("INSERT INTO kept.t VALUES (1); CREATE DATABASE o; CREATE TABLE o.t SELECT 1 AS n");
    let (source, target) = (pair.source.url(), pair.target.url());
    let ledger = || texts(&pair.target, "SELECT MD5(data) FROM rowtide.rowtide_checkpoints");
    let before = ledger();
    rowtide(["decode", &source, "--to", &target, "--databases=o", "--to-name=kept"]).success();
    assert_eq!(ledger(), before);
    compare(&pair.source, "o", &pair.target, "o").unwrap();
    pair.check("kept", "DO 0");
}

fn a_target_that_goes_away_is_waited_for(pair: &Pair) {
    pair.check("away", "CREATE TABLE t (n INT)");
    let insert = |n| pair.source.execute(&format!("INSERT INTO away.t VALUES ({n})"));
    let mut running = pair.spawn("away", &[]);
    insert(1);
    await_texts(&pair.target, "SELECT n FROM away.t", &["1"]);
    pair.target.shutdown();
    insert(2);
    running.until(|running| running.stderr().contains("cannot connect"));
    pair.target.restart(&[]);
    insert(3);
    await_texts(&pair.target, "SELECT n FROM away.t ORDER BY n", &["1", "2", "3"]);
    pair.target.crash();
    insert(4);
    running.until(|running| running.stderr().matches("cannot connect").count() > 1);
    running.signal("TERM");
    running.wait().success();
    pair.target.restart(&[]);
    pair.check("away", "DO 0");
}

fn the_release_s_checkpoint_resumes_whole(pair: &Pair) {
    let rows: Vec<(String, String, u32, String)> =
        serde_json::from_str(include_str!("../../testdata/checkpoint-v1-mysql.json")).unwrap();
    let released = Checkpoint::from_json(String::from_iter(rows.iter().map(|row| &*row.3)).as_bytes()).unwrap();
    assert!(released.in_snapshot());
    pair.target.execute(
        "CREATE DATABASE released; CREATE TABLE released.rowtide_checkpoints (name VARBINARY(255), item VARBINARY(16),
         part INT, data MEDIUMBLOB NOT NULL, PRIMARY KEY (name, item, part)) ENGINE=InnoDB",
    );
    pair.target.connect().exec_batch("INSERT INTO released.rowtide_checkpoints VALUES (?, ?, ?, ?)", rows).unwrap();
    for _ in ["as released", "as stored again"] {
        let mut options = MySqlOptions::new(pair.target.url().parse().unwrap(), &mut Filter::default());
        options.state_database = "released".into();
        let (_, mut sink, saved) = MySql::resume(options).unwrap();
        assert_eq!(saved.unwrap().to_json(), released.to_json());
        sink.finish(true).unwrap();
    }
}

fn an_excluded_column_stays_out_under_other_names(pair: &Pair) {
    pair.source.execute("CREATE DATABASE hidden; CREATE TABLE hidden.t (id INT PRIMARY KEY, ssn INT, n INT)");
    let flag = r"--exclude-columns=hidden\.t\.ssn";
    let columns = |database| {
        let place = format!("TABLE_SCHEMA = '{database}'");
        texts(
            &pair.target,
            &format!("SELECT CONCAT(TABLE_NAME, '.', COLUMN_NAME) FROM information_schema.COLUMNS WHERE {place}"),
        )
    };
    for sql in [
        "INSERT INTO t VALUES (1, 9, 1)",
        "ALTER TABLE t RENAME COLUMN ssn TO tax_id; INSERT INTO t VALUES (2, 9, 2); RENAME TABLE t TO u",
        "INSERT INTO u VALUES (3, 9, 3); ALTER TABLE u CHANGE tax_id n INT, CHANGE n tax_id INT, RENAME TO v",
        "INSERT INTO v VALUES (4, 9, 4); ALTER TABLE v MODIFY n BIGINT",
    ] {
        pair.source.execute(&format!("USE hidden; {sql}"));
        pair.catch_up("hidden", &[flag]).success();
    }
    let (source, target) = (pair.source.url(), pair.target.url());
    rowtide(["decode", &source, "--to", &target, "--databases=hidden", "--rename=hidden=decoded", flag]).success();
    for database in ["hidden", "decoded"] {
        assert_eq!(columns(database), ["v.id", "v.tax_id"]);
        assert_eq!(texts(&pair.target, &format!("SELECT tax_id FROM {database}.v")), ["1", "2", "3", "4"]);
    }
}

/// As doubles, some of these times fall short of their microsecond, and others pass it.
#[test]
fn a_new_column_gets_the_source_s_very_microsecond() {
    for target in [Version::MySql84, Version::MariaDb] {
        let pair = Pair::start(Version::MySql84, target);
        pair.check("clock", "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
        let add = |n| format!("SET timestamp = 1700000000.{n:06}; ALTER TABLE t ADD c{n} DATETIME(6) DEFAULT NOW(6)");
        pair.check("clock", &Vec::from_iter((1..20).map(add)).join("; "));
    }
}

#[test]
fn restarts() {
    let pair = Pair::start(Version::MariaDb, Version::MariaDb);
    rows_after_ddl_that_is_left_out_on_restart(&pair);
    a_decode_leaves_a_stream_s_checkpoint_alone(&pair);
    the_release_s_checkpoint_resumes_whole(&pair);
    an_excluded_column_stays_out_under_other_names(&pair);
    a_target_that_goes_away_is_waited_for(&pair);
}

#[test]
fn cascades_during_a_snapshot() {
    let pair = Pair::start(Version::MariaDb, Version::MariaDb);
    pair.source.execute(
        "CREATE DATABASE s; USE s; CREATE TABLE z (id INT PRIMARY KEY) SELECT seq AS id FROM seq_1_to_300;
        CREATE TABLE a (id INT PRIMARY KEY, z INT REFERENCES z (id) ON DELETE CASCADE ON UPDATE CASCADE);
        CREATE TABLE b (z INT, n INT, PRIMARY KEY (z, n),
            FOREIGN KEY (z) REFERENCES z (id) ON DELETE CASCADE ON UPDATE CASCADE);
        CREATE TABLE c (id INT PRIMARY KEY, a INT REFERENCES a (id) ON DELETE SET NULL);
        INSERT INTO a SELECT id, id FROM z; INSERT INTO b SELECT id, 1 FROM z; INSERT INTO c SELECT id, id FROM z",
    );
    pair.catch_up("s", &["--tables=a|b|c"]).success();
    // The parent's changes are missed, as they are while its snapshot has not reached them.
    pair.source.execute(
        "USE s; DELETE FROM z WHERE id % 7 = 0; UPDATE z SET id = id + 1000 WHERE id % 5 = 0;
        SET foreign_key_checks = 0; DELETE FROM z WHERE id = 1",
    );
    pair.refuses("s", &[], "changed s.b during its snapshot");
    pair.catch_up("s", &[r"--exclude-tables=s\.b"]).success();
    pair.target.execute("DROP TABLE s.b");
    pair.check("s", "DO 0");
}

#[test]
fn guards() {
    let pair = Pair::start(Version::MariaDb, Version::MariaDb);
    let (source, target) = (&pair.source, &pair.target);
    target.execute("SET GLOBAL max_allowed_packet = 65536");

    source.execute(
        "CREATE DATABASE a; CREATE TABLE a.t (id VARCHAR(5) COLLATE utf8mb4_bin PRIMARY KEY, v TEXT, \
     secret INT, twice INT AS (secret * 2))",
    );
    source.execute("INSERT INTO a.t (id, v, secret) SELECT seq, REPEAT('x', 999), seq FROM a.seq_1_to_500");
    target.execute(
        "CREATE DATABASE a; CREATE TABLE a.t (id VARCHAR(5) COLLATE utf8mb4_general_ci, v TEXT, twice INT, own INT)",
    );
    pair.refuses("a", &[], "lacks the column `secret`");
    source.execute("CREATE DATABASE r; CREATE TABLE r.t (id INT PRIMARY KEY, v DECIMAL(9,4), at DATETIME(6))");
    target.execute("CREATE DATABASE r; CREATE TABLE r.t (id INT PRIMARY KEY, v DECIMAL(9,1), at DATE)");
    pair.refuses("r", &[], "would round the values of `v`");
    target.execute("ALTER TABLE r.t MODIFY v DECIMAL(20,5)");
    pair.refuses("r", &[], "would round the values of `at`");
    let hidden = ["--exclude-columns=secret"];
    pair.refuses("a", &hidden, "fix: ALTER TABLE `a`.`t` ADD PRIMARY KEY (`id`)");
    target.execute("ALTER TABLE a.t ADD PRIMARY KEY (id); INSERT INTO a.t VALUES ('1', 'stale', 0, 7)");
    pair.catch_up("a", &hidden).success();
    source.execute(
        "UPDATE a.t SET id = 'k' WHERE id = '1'; ALTER TABLE a.t MODIFY secret BIGINT, ADD more INT DEFAULT 5",
    );
    pair.catch_up("a", &hidden).success();
    assert_eq!(
        texts(target, "SELECT CONCAT_WS(' ', id, LENGTH(v), twice, own, more) FROM a.t WHERE own"),
        ["k 999 2 7 5"]
    );
    source.execute("INSERT INTO a.t (id) VALUES ('K')");
    pair.refuses("a", &hidden, "clashes with another");

    source.execute("CREATE DATABASE bag; CREATE TABLE bag.t (v INT)");
    target.execute("CREATE DATABASE bag; CREATE TABLE bag.t (v INT) SELECT 1 AS v");
    pair.refuses("bag", &[], "fix: TRUNCATE TABLE `bag`.`t`");

    pair.check("b", "CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT)");
    let running = pair.spawn("b", &[]);
    source.execute("INSERT INTO b.t VALUES (1, 'idle streams commit')");
    await_texts(target, "SELECT id FROM b.t", &["1"]);
    pair.refuses("b", &[], "is in use by connection");
    running.kill();
    source.execute("INSERT INTO b.t VALUES (2, REPEAT('x', 70000))");
    pair.refuses("b", &[], "SET GLOBAL max_allowed_packet = 131072");

    pair.check(
        "c",
        "CREATE TABLE t (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2; INSERT INTO t VALUES (1), (2)",
    );
    source.execute("ALTER TABLE c.t TRUNCATE PARTITION p0");
    pair.refuses("c", &[], r"--exclude-tables 'c\.t'");
    pair.catch_up("c", &[r"--exclude-tables=c\.t"]).success();
    target.execute("DROP TABLE c.t");
    pair.check("c", "DO 0");
    source.execute("USE c; CREATE TABLE ghost LIKE t; INSERT INTO ghost VALUES (5); RENAME TABLE t TO old, ghost TO t");
    pair.refuses("c", &["--tables=t"], "c.ghost, which is not captured");

    target.execute(
        "CREATE USER copier@localhost IDENTIFIED BY 'sesame'; GRANT SELECT, INSERT, UPDATE, DELETE, \
     CREATE, ALTER, DROP, INDEX ON *.* TO copier@localhost",
    );
    source.execute("CREATE USER reader@localhost IDENTIFIED BY 'sesame'; GRANT ALL ON *.* TO reader@localhost");
    let (from, to) = (source.url().replace("root", "reader"), target.url().replace("root", "copier"));
    let run = |more: &[&str]| {
        let args = ["stream", &from, "--to", &to, "--databases=c", "--rename=c=d", "--until-caught-up"];
        Run::of(command(args.iter().chain(more)).env("MYSQL_PWD", "sesame"))
    };
    assert!(run(&[]).stderr.contains("cannot use the target"));
    let folder = temp_dir();
    std::fs::write(folder.path().join("password"), "sesame\r\n").unwrap();
    assert!(
        !run(&["--to-password-file", folder.path().join("password").to_str().unwrap()])
            .success()
            .stderr
            .contains("sesame")
    );
}

#[test]
fn on_the_source_s_own_server() {
    let server = SharedServer::take(Version::MariaDb);
    server.execute("CREATE DATABASE a; CREATE TABLE a.t (id INT PRIMARY KEY); CREATE TABLE a.u LIKE a.t");
    let (url, alias) = (server.url(), format!("mysql://root@localhost?socket={}", server.socket().display()));
    let args = |more: &[&'static str]| [&["stream", &url, "--to", &alias], more].concat();
    for (more, words) in [
        (&[][..], "onto itself"),
        (&["--rename=a=b"], "which is captured too"),
        (&["--databases=a", "--rename=a=b", "--rename=a.u=b.t"], "give each its own name"),
    ] {
        let run = rowtide(args(more));
        assert!(run.status == Some(1) && run.stderr.contains(words), "{run:?}");
    }
    let running = Running::start(&mut command(args(&["--rename=a=b", "--exclude-databases=b", "--startup=latest"])));
    await_texts(&server, "SELECT COUNT(*) FROM b.u", &["0"]);
    server.execute("INSERT INTO a.t VALUES (1); RENAME TABLE a.t TO a.v; INSERT INTO a.v VALUES (2)");
    await_texts(&server, "SELECT id FROM b.v", &["1", "2"]);
    let is_quiet = || server.position() == (thread::sleep(Duration::from_secs(1)), server.position()).1;
    assert!((0..10).any(|_| is_quiet()), "the stream keeps itself busy");
    running.kill();
    compare(&server, "a", &server, "b").unwrap();
}
