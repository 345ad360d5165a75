//! A replay gives what `mysqlbinlog | mysql` gives, within the selection, or is refused.

use super::*;

pub fn is_exact_or_refused(server: &Server) {
    a_dump_and_the_logs_after_it_restore(server);
    unknown_triggers_stop_it(server);
    only_the_selection_is_touched(server);
    passwords_are_neither_shown_nor_replaced(server);
    events_stay_still(server);
    lax_sessions_are_followed(server);
    if server.version().is_mariadb() {
        history_keeps_its_times(server);
    }
}

fn program(server: &Server, name: &str, args: &[&str]) -> String {
    let mut command = Command::new(server.programs_dir().join(name));
    Run::of(command.arg("--no-defaults").args(args)).success().stdout
}

fn dump(server: &Server, args: &[&str]) -> String {
    program(server, "mysqldump", &[&["-uroot", "-h127.0.0.1", &format!("-P{}", server.port())], args].concat())
}

fn has_gtids(server: &Server) -> bool {
    !server.version().is_mariadb()
        && server.connect().query_first("SELECT @@gtid_mode").unwrap() == Some("ON".to_owned())
}

/// The rows, and every definition.
fn state(server: &Server, database: &str) -> (impl PartialEq + std::fmt::Debug + use<>, String) {
    let no_gtids = if server.version().is_mariadb() { "--routines" } else { "--set-gtid-purged=OFF" };
    let definitions = dump(server, &["--no-data", "--compact", "--routines", no_gtids, "-B", database]);
    let next = server.connect().query_first::<u64, _>(format!("SELECT next_not_cached_value FROM {database}.s"));
    let definitions = format!("{definitions}\nthe sequence is at {:?}", next.ok());
    // A replay leaves out this mode, which bears only on GRANT.
    (contents(server, database), definitions.replace("NO_AUTO_CREATE_USER,", ""))
}

fn a_dump_and_the_logs_after_it_restore(server: &Server) {
    // MySQL would keep the semicolon after a trigger's body, and dump it wrongly.
    let execute = |sql: &str| {
        let mut connection = server.connect();
        sql.split(';').for_each(|statement| connection.query_drop(statement).unwrap());
    };
    set_up(server, "shop", "SET GLOBAL time_zone = '+09:00'");
    execute(
        "USE shop; CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, at DATETIME); CREATE TABLE audit (what VARCHAR(20));
         CREATE TABLE parent (id INT PRIMARY KEY); INSERT parent VALUES (1), (2);
         CREATE TABLE child (p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
         CREATE TRIGGER noted AFTER INSERT ON t FOR EACH ROW INSERT audit VALUES (NEW.id);
         CREATE TRIGGER gone AFTER DELETE ON child FOR EACH ROW INSERT audit VALUES ('gone');
         INSERT child VALUES (1), (2); FLUSH LOGS; INSERT t VALUES (1, 2, 3, '2025-01-01 12:00:00');
         ALTER TABLE t CHANGE a b INT, CHANGE b a INT",
    );
    let at = server.position();
    let flag = if matches!(server.version(), Version::MySql84 | Version::MySql96) { "source" } else { "master" };
    let mut dumps = vec![dump(server, &["--single-transaction", &format!("--{flag}-data=2"), "-B", "shop"])];
    dumps.extend(has_gtids(server).then(|| dump(server, &["--set-gtid-purged=COMMENTED", "-B", "shop"])));
    execute(
        "USE shop; SET timestamp = 1700000000.123457, explicit_defaults_for_timestamp = 0;
         INSERT t (id, a, b) VALUES (2, 4, 5), (3, 6, 7); UPDATE parent SET id = 3 WHERE id = 2; DELETE FROM parent WHERE id = 1;
         CREATE TRIGGER doubled BEFORE UPDATE ON t FOR EACH ROW SET NEW.a = NEW.a * 2; UPDATE t SET a = a + 1;
         ALTER TABLE t MODIFY at TIMESTAMP NULL, ADD made TIMESTAMP(6) NULL DEFAULT CURRENT_TIMESTAMP(6);
         RENAME TABLE t TO u; INSERT u (id) VALUES (4); FLUSH LOGS; DELETE FROM u WHERE id = 3;
         CREATE TABLE z (at TIMESTAMP, day DATE AS (DATE(at)) STORED); INSERT z (at) VALUES ('2025-01-02 03:00:00');
         SET auto_increment_increment = 10; ALTER TABLE audit ADD n INT AUTO_INCREMENT PRIMARY KEY;
         SET NAMES latin1; CREATE TABLE raw (v VARBINARY(4) DEFAULT 'é'); CREATE VIEW v AS SELECT 'a' = 'A' AS same",
    );
    if server.version().is_mariadb() {
        execute("USE shop; CREATE SEQUENCE s NOCACHE; DO NEXTVAL(s); INSERT parent VALUES (NEXTVAL(s) + 100)");
    }
    let stop = server.position().to_string();
    let logs = server.binlogs();
    let logs = Vec::from_iter(logs[logs.len() - 2..].iter().map(|log| log.to_str().unwrap()));
    let folder = crate::support::temp_dir();
    let paths = Vec::from_iter(dumps.iter().enumerate().map(|(number, dump)| {
        let path = folder.path().join(number.to_string());
        std::fs::write(&path, dump).map(|()| path.display().to_string()).unwrap()
    }));

    let (start, url) = (at.to_string(), server.url());
    let script = |args: &[&str]| rowtide([&["decode", "--format", "sql", "--stop-position", &stop], args].concat());
    let mut scripts = Vec::new();
    for path in &paths {
        scripts.push(script(&[logs[0], logs[1], "--schema", path]).success().stdout);
        scripts.push(script(&[&url, "--schema", path]).success().stdout);
        script(&[logs[1], "--schema", path]).fails(1, &["do not reach back"]);
        for input in [logs[0], &url] {
            let rows =
                rowtide(["decode", input, "--schema", path, "--start-position", &start, "--tables", "t"]).afters();
            assert_eq!(rows[0], serde_json::json!({"id": 2, "a": 4, "b": 5, "at": null}));
        }
        // Before the dump, its names do not hold.
        let rows = rowtide(["decode", logs[0], "--schema", path, "--tables", "t"]).afters();
        assert_eq!((&rows[0]["@2"], &rows[1]["a"]), (&2.into(), &4.into()), "{rows:?}");
    }
    scripts.dedup();
    server.execute("FLUSH LOGS");
    let after_gap = server.binlogs().pop().unwrap();
    script(&[logs[0], after_gap.to_str().unwrap(), "--schema", &paths[0]]).fails(1, &["give the files in between"]);

    let offset = format!("--start-position={}", at.offset);
    let skips_gtids = if has_gtids(server) { "--skip-gtids" } else { "--force-if-open" };
    let theirs = program(server, "mysqlbinlog", &[skips_gtids, &offset, logs[0], logs[1]]);
    let backup = String::from_iter(dumps[0].split_inclusive('\n').filter(|line| !line.contains("GTID_PURGED")));
    let source = state(server, "shop");
    let restored = |script: &str| {
        server.execute("DROP DATABASE shop");
        pipe(server, "root", &[], &backup).success();
        pipe(server, "root", &[], script).success();
        state(server, "shop")
    };
    for script in &scripts {
        let (rows, definitions) = restored(script);
        assert_eq!(rows, source.0);
        definitions.lines().zip(source.1.lines()).for_each(|(found, expected)| assert_eq!(found, expected));
    }
    assert_eq!(restored(&theirs).0, source.0);
    server.execute("SET GLOBAL time_zone = DEFAULT");
}

fn unknown_triggers_stop_it(server: &Server) {
    set_up(server, "unseen", "CREATE TABLE t (n INT)");
    let insert = Stretch::of(server, "INSERT unseen.t VALUES (1), (2)");
    let script = insert.script("sql");
    server
        .execute("USE unseen; TRUNCATE t; CREATE TRIGGER plus BEFORE INSERT ON t FOR EACH ROW SET NEW.n = NEW.n + 10");
    for (user, flags) in [("root", &[][..]), ("dml", &[]), ("root", &["--force"]), ("dml", &["--force"])] {
        assert!(
            pipe(server, user, flags, &script).stderr.contains(check_failure(server, "TRIGGER: ")),
            "{user} {flags:?}"
        );
        assert!(contents(server, "unseen")["t"].is_empty(), "{user} {flags:?}");
    }
    apply(server, "root", &insert.decode_from_server("sql", &["--where", "n=2"]).success().stdout);
    assert_eq!(contents(server, "unseen")["t"], ["'2'"]);
}

fn only_the_selection_is_touched(server: &Server) {
    let tables = |database| {
        let create = |table| format!("CREATE TABLE IF NOT EXISTS {database}.{table} (n INT);");
        format!("CREATE DATABASE IF NOT EXISTS {database}; {}", ["mine", "keep", "moved"].map(create).concat())
    };
    let tables = format!("{} {} DROP TABLE IF EXISTS one.away, one.renamed", tables("one"), tables("two"));
    server.execute(&format!("{tables}; FLUSH LOGS"));
    let ddl = "RENAME TABLE one.mine TO one.renamed, one.moved TO one.away; DROP TABLE one.renamed, one.keep; DROP DATABASE two";
    let changes = Stretch::of(server, ddl);
    server.execute(&tables);
    apply(server, "root", &changes.decode("sql", &["--tables", "mine|renamed"]).success().stdout);
    for database in ["one", "two"] {
        assert_eq!(Vec::from_iter(contents(server, database).keys()), ["keep", "moved"]);
    }
    let cut_over = Stretch::of(server, "RENAME TABLE one.keep TO one.mine");
    cut_over.decode("sql", &["--tables", "mine"]).fails(1, &["one.keep, which is not selected"]);
}

fn passwords_are_neither_shown_nor_replaced(server: &Server) {
    server.execute("FLUSH LOGS");
    let ordinary = Stretch::of(
        server,
        "CREATE DATABASE pw; USE pw;
         CREATE TABLE u (password VARCHAR(9) COMMENT 'password = a hash', unset BOOL AS (password = 'none') STORED)
             COMMENT 'see https://wiki:8080/a or ask a@b'; CREATE TABLE w (n INT) COMMENT 'password=reset table';
         CREATE VIEW v AS SELECT 1 AS n FROM u WHERE password = 'none';
         CREATE PROCEDURE p() BEGIN UPDATE u SET password = 'reset' WHERE `password` = 'old'; END;
         CREATE TRIGGER g BEFORE INSERT ON u FOR EACH ROW SET NEW.password = 'none'",
    );
    assert!(!ordinary.script("json").contains("***"));
    let source = state(server, "pw");
    server.execute("DROP DATABASE pw");
    apply(server, "root", &ordinary.script("sql"));
    assert_eq!(state(server, "pw"), source);

    for secret in [
        "CREATE TABLE r (n INT) CONNECTION 'mysql://u:secret@host/d/t'",
        "CREATE PROCEDURE a() BEGIN UPDATE u SET password = 'kept'; CREATE USER x IDENTIFIED BY 'secret'; END",
        "CREATE PROCEDURE b() BEGIN SET @s = 'ALTER USER x IDENTIFIED BY ''secret'''; END",
    ] {
        let ddl = Stretch::of(server, &format!("USE pw; {secret}"));
        let json = ddl.script("json");
        assert!(
            json.contains("***") && !json.contains("secret") && json.contains("kept") == secret.contains("kept"),
            "{json}"
        );
        assert_eq!(ddl.decode("sql", &[]).fails(1, &["holds a password"]).stdout, "");
    }
}

fn events_stay_still(server: &Server) {
    set_up(server, "ev", "DO 0");
    let schedule = "ON SCHEDULE EVERY 1 DAY STARTS NOW() + INTERVAL 1 DAY";
    let events = format!(
        "USE ev; CREATE EVENT a {schedule} DO DO 0; CREATE EVENT b {schedule} ENABLE COMMENT 'enable' DO DO 0; \
         CREATE EVENT c {schedule} DISABLE DO DO 0; ALTER EVENT c RENAME TO d ENABLE"
    );
    let script = Stretch::of(server, &events).script("sql");
    server.execute("DROP DATABASE ev; CREATE DATABASE ev");
    apply(server, "root", &script);
    let states: Vec<String> =
        server.connect().query("SELECT STATUS FROM information_schema.EVENTS WHERE EVENT_SCHEMA = 'ev'").unwrap();
    assert_eq!(states, ["DISABLED"; 3]);
    server.execute("DROP DATABASE ev");
}

fn history_keeps_its_times(server: &Server) {
    let period = "s TIMESTAMP(6) AS ROW START, v INT, e TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)";
    let tables =
        format!("CREATE TABLE a (v INT) WITH SYSTEM VERSIONING; CREATE TABLE b ({period}) WITH SYSTEM VERSIONING");
    set_up(server, "past", &tables);
    let changes = |table| {
        format!(
            "INSERT {table} (v) VALUES (1), (2); UPDATE {table} SET v = 3 WHERE v = 1; DELETE FROM {table} WHERE v = 2"
        )
    };
    let script = Stretch::of(server, &format!("USE past; {}; {}", changes("a"), changes("b"))).script("sql");
    let all = "SELECT CONCAT_WS(' ', v, row_start, row_end) FROM past.a FOR SYSTEM_TIME ALL \
               UNION ALL SELECT CONCAT_WS(' ', v, s, e) FROM past.b FOR SYSTEM_TIME ALL ORDER BY 1";
    let history: Vec<String> = server.connect().query(all).unwrap();
    server.execute(&format!("USE past; DROP TABLE a, b; {tables}"));
    apply(server, "root", &script);
    assert_eq!(server.connect().query::<String, _>(all).unwrap(), history);
}

fn lax_sessions_are_followed(server: &Server) {
    let table = "CREATE TABLE lax.t (id INT PRIMARY KEY, v INT NOT NULL)";
    set_up(server, "lax", table);
    let unchecked = "SET check_constraint_checks = 0, sql_if_exists = 1; ALTER TABLE lax.t ADD CHECK (v > 5); RENAME TABLE lax.no TO lax.other";
    let changes = Stretch::of(
        server,
        &format!(
            "SET binlog_row_image = MINIMAL, sql_mode = ''; INSERT lax.t (id) VALUES (1); \
             CREATE DATABASE aside; USE aside; ALTER TABLE lax.t ADD z INT; {}; DROP DATABASE aside",
            if server.version().is_mariadb() { unchecked } else { "DO 0" }
        ),
    );
    let end = state(server, "lax");
    server.execute(&format!("DROP TABLE lax.t; {table}"));
    apply(server, "root", &changes.decode("sql", &["--databases", "lax"]).success().stdout);
    assert_eq!(state(server, "lax"), end);
}
