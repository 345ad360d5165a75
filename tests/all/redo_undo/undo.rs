//! An undo restores exactly, or changes nothing and says why.

use super::*;

pub fn is_exact_or_changes_nothing(server: &Server) {
    triggers_stop_it(server);
    generated_columns_come_back(server);
    later_ddl_stops_it(server);
    hidden_children_count(server);
    cascades_are_reversed_exactly(server);
    a_new_connection_writes_nothing(server);
    a_missing_file_is_refused(server);
    only_the_selection_counts(server);
    engines_must_roll_back(server);
    odd_names_stay_names(server);
}

/// The script must fail with `word`, and leave `database` as it is, even for a client that goes on after errors.
#[track_caller]
fn assert_stops(server: &Server, user: &str, script: &str, database: &str, word: &'static str) {
    let before = contents(server, database);
    for flags in [&[][..], &["--force"]] {
        let run = pipe(server, user, flags, script);
        assert!(run.stderr.contains(check_failure(server, word)), "{word}: {run:?}\n{script}");
        assert_holds(server, database, &before);
    }
}

fn triggers_stop_it(server: &Server) {
    let triggers = "CREATE TRIGGER doubled BEFORE UPDATE ON t FOR EACH ROW SET NEW.v = NEW.v * 2; \
                    CREATE TRIGGER noted AFTER INSERT ON u FOR EACH ROW INSERT audit VALUES (NEW.v)";
    let tables = "CREATE TABLE t (v INT); CREATE TABLE u (v INT); CREATE TABLE audit (v INT)";
    set_up(server, "g", &format!("{tables}; INSERT t VALUES (1); INSERT u VALUES (1); {triggers}"));
    let start = contents(server, "g");
    let scripts = ["UPDATE g.t SET v = 5", "DELETE FROM g.u"]
        .map(|sql| Stretch::of(server, sql).decode("undo", &["--allow-partial-undo"]).success().stdout);
    for (script, user) in scripts.iter().flat_map(|script| [(script, "root"), (script, "dml")]) {
        assert_stops(server, user, script, "g", "TRIGGER: ");
    }
    // With GTIDs on, the server itself refuses to mix engines.
    if !matches!(server.version(), Version::MySql80 | Version::MySql96) {
        server.execute("ALTER TABLE g.audit ENGINE = MyISAM");
        assert_stops(server, "dml", &scripts[1], "g", "TRIGGER: ");
    }
    server.execute("DROP TRIGGER g.doubled; DROP TRIGGER g.noted");
    scripts.iter().for_each(|script| apply(server, "dml", script));
    assert_holds(server, "g", &start);
}

fn generated_columns_come_back(server: &Server) {
    let tables = r"SET sql_mode = '';
        CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9), note INT, n INT AS (CAST(v AS SIGNED) + note) STORED,
            bare VARCHAR(9) AS (REPLACE(v, '\\', '')) STORED, CHECK (v <> '\\\\'));
        CREATE TABLE z (id INT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED);
        INSERT t (id, v, note) VALUES (1, '12b', 0), (2, '3\\4', 0);
        SET time_zone = '+09:00'; INSERT z (id, at) VALUES (1, '2025-01-02 03:00:00'); FLUSH NO_WRITE_TO_BINLOG TABLES";
    set_up(server, "gen", tables);
    let changes =
        "SET sql_mode = ''; DELETE FROM t WHERE id = 2; UPDATE t SET v = '7c'; FLUSH NO_WRITE_TO_BINLOG TABLES";
    go_back_and_forth(server, "gen", changes, &[]);
    // Each part of the server's cache of tables serves some connections.
    for id in 10..27 {
        server.execute(&format!(r"SET sql_mode = ''; INSERT gen.t (id, v, note) VALUES ({id}, '5\\6', 0)"));
    }
    let bare: Vec<String> = server.connect().query("SELECT DISTINCT bare FROM gen.t WHERE id >= 10").unwrap();
    assert_eq!(bare, ["56"]);

    let update = Stretch::of(server, "UPDATE gen.t SET v = '8' WHERE id = 1").script("undo");
    server.execute("UPDATE gen.t SET note = 100 WHERE id = 1");
    apply(server, "dml", &update);
    assert_eq!(server.connect().query_first("SELECT n FROM gen.t WHERE id = 1").unwrap(), Some(107));

    let delete = Stretch::of(server, "DELETE FROM gen.z");
    match server.version().is_mariadb() {
        true => delete.assert_refused(&[], "`day` may depend on the time zone"),
        false => assert_stops(server, "dml", &delete.script("undo"), "gen", "GENERATED: "),
    }
    if server.version().is_mariadb() {
        server.execute("USE gen; CREATE TABLE j (id INT); INSERT j VALUES (1); ALTER TABLE j ADD roles JSON NOT NULL");
        go_back_and_forth(server, "gen", "DELETE FROM j", &[]);
    } else {
        server.execute("USE gen; CREATE TABLE j (d JSON); INSERT j SELECT JSON_ARRAY(CAST(at AS DATETIME)) FROM z");
        server.execute("USE gen; CREATE TABLE b (v BLOB); INSERT b VALUES ('x')");
        let insert = Stretch::of(server, "INSERT gen.j SELECT JSON_ARRAY(v) FROM gen.b");
        let end = contents(server, "gen");
        Stretch::of(server, "DELETE FROM gen.j").assert_refused(&[], "TIMESTAMP, BIT or BLOB");
        apply(server, "root", &insert.script("sql"));
        assert_holds(server, "gen", &end);
        let kind = server.connect().query_first("SELECT JSON_TYPE(JSON_EXTRACT(d, '$[0]')) FROM gen.j").unwrap();
        assert_eq!(kind, Some("BLOB".to_owned()));
    }
}

fn later_ddl_stops_it(server: &Server) {
    set_up(server, "later", "DO 0");
    let swap = "ALTER TABLE t CHANGE a b INT, CHANGE b a INT";
    for (ddl, shows_in_columns) in [
        (swap, true),
        ("ALTER TABLE t MODIFY price DECIMAL(5, 1)", true),
        ("ALTER TABLE t MODIFY e ENUM('c', 'é')", true),
        ("ALTER TABLE t MODIFY v CHAR(9)", true),
        ("RENAME TABLE t TO old; CREATE TABLE t LIKE old; DROP TABLE old", false),
        ("TRUNCATE t", false),
    ] {
        let table =
            "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, price DECIMAL(5, 2), e ENUM('é', 'c'), v VARCHAR(9))";
        server.execute(&format!(
            "USE later; DROP TABLE IF EXISTS t; {table}; INSERT t VALUES (1, 5, 500, 1.25, 1, 'a ')"
        ));
        let delete = Stretch::of(server, "DELETE FROM later.t");
        let script = delete.script("undo");
        server.execute(&format!("USE later; {ddl}"));
        delete.assert_refused(&[], "has changed it since");
        if shows_in_columns {
            assert_stops(server, "dml", &script, "later", "DDL: later.t");
        }
    }
    server.execute("INSERT later.t VALUES (1, 5, 500, 1.25, 1, 'a ')");
    let delete = Stretch::of(server, "DELETE FROM later.t");
    server.execute("FLUSH LOGS; ALTER TABLE later.t ADD c INT DEFAULT 7 AFTER id, ADD KEY (a)");
    apply(server, "dml", &delete.decode_from_server("undo", &[]).success().stdout);
    assert_eq!(contents(server, "later")["t"], ["'1', '7', '5', '500', '1.25', '1', 'a '"]);
    server.execute(&format!("USE later; {swap}"));
    delete.assert_refused(&["--schema-from", &server.url()], "has changed it since");
    delete.decode_from_server("undo", &[]).fails(1, &["has changed it since"]);
}

fn hidden_children_count(server: &Server) {
    let child = |name, parent, action| {
        format!("CREATE TABLE {name} (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES {parent} (id) {action})")
    };
    set_up(server, "kin", &child("orders", "orders", ""));
    go_back_and_forth(server, "kin", "INSERT orders VALUES (1, 1), (2, 1), (3, NULL)", &[]);
    let own_parent = Stretch::of(server, "INSERT kin.orders VALUES (4, 4)").script("undo");
    server.execute("INSERT kin.orders VALUES (5, 4)");
    assert_stops(server, "dml", &own_parent, "kin", "CONFLICT");

    // A child table that is made after the change, in another database.
    let insert = Stretch::of(server, "INSERT kin.orders VALUES (6, NULL)");
    let items = child("items", "kin.orders", "ON DELETE CASCADE");
    let notes = child("notes", "items", "ON DELETE SET NULL");
    set_up(server, "kith", &format!("{items}; {notes}; INSERT items VALUES (1, 3), (2, 6); FLUSH LOGS"));
    assert_stops(server, "dml", &insert.script("undo"), "kith", "FOREIGN KEY: kith.items");
    let only_orders = ["--databases", "kin", "--tables", "orders"];
    let script = insert.decode_from_server("undo", &only_orders).success().stdout;
    assert_stops(server, "dml", &script, "kith", "CONFLICT");
    server.execute("DELETE FROM kith.items WHERE id = 2");
    apply(server, "dml", &script);

    let delete = Stretch::of(server, "DELETE FROM kin.orders WHERE id = 3");
    delete.decode_from_server("undo", &only_orders).fails(1, &["cascaded to kith.items, kith.notes"]);
    server.execute("ALTER TABLE kith.items DROP FOREIGN KEY items_ibfk_1");
    delete.decode_from_server("undo", &only_orders).fails(1, &["may have cascaded"]);

    let tables = format!("CREATE TABLE parent (id INT PRIMARY KEY); {}", child("child", "parent", ""));
    set_up(server, "joined", &format!("{tables}; INSERT parent VALUES (1); INSERT child VALUES (5, 1)"));
    go_back_and_forth(server, "joined", "DELETE child FROM child JOIN parent ON p = parent.id", &[]);
}

fn cascades_are_reversed_exactly(server: &Server) {
    set_up(server, "up", "DO 0");
    let child = |action| {
        format!("CREATE TABLE c (id INT PRIMARY KEY, u INT, CONSTRAINT f FOREIGN KEY (u) REFERENCES p (u) {action})")
    };
    let (cascade, plain) = (child("ON UPDATE CASCADE"), child(""));
    let text = "CREATE TABLE p (u CHAR(3) PRIMARY KEY); CREATE TABLE c (u CHAR(3), FOREIGN KEY (u) REFERENCES p (u) ON UPDATE CASCADE)";
    let parent = "CREATE TABLE p (id INT PRIMARY KEY, u INT UNIQUE); INSERT p VALUES (1, 10), (2, NULL)";
    let family = format!("{parent}; {cascade}; INSERT c VALUES (1, 10)");
    let two_parents = format!(
        "{parent}; CREATE TABLE o (id INT PRIMARY KEY); INSERT o VALUES (1); CREATE TABLE c (p INT, o INT, \
         FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE, FOREIGN KEY (o) REFERENCES o (id)); INSERT c VALUES (1, 1)"
    );
    let (moved, drop_key) = ("UPDATE p SET u = 11 WHERE id = 1", "ALTER TABLE c DROP FOREIGN KEY f");
    // The tables, the mistake, and what happens before and after the script is written.
    let cases: [[&str; 4]; 9] = [
        [&family, "UPDATE p SET u = NULL", "DO 0", "DO 0"],
        [&format!("{text}; INSERT p VALUES ('abc'); INSERT c VALUES ('ABC')"), "UPDATE p SET u = 'x'", "DO 0", "DO 0"],
        [&family, "UPDATE p SET u = 20 WHERE id = 2", "INSERT c VALUES (2, 20)", "DO 0"],
        [parent, moved, &format!("{}; INSERT c VALUES (1, 11)", child("ON UPDATE SET NULL")), "DO 0"],
        [&format!("{parent}; {plain}"), moved, "INSERT c VALUES (1, 11)", "DO 0"],
        [&two_parents, "DELETE FROM p", "DELETE FROM o", "DO 0"],
        [&family, moved, drop_key, "DO 0"],
        [&family, moved, "DO 0", drop_key],
        [
            &format!("{parent}; {}; INSERT c VALUES (1, 10)", child("ON DELETE CASCADE")),
            "DELETE FROM p",
            drop_key,
            "DO 0",
        ],
    ];
    for (number, [tables, mistake, before, after]) in cases.into_iter().enumerate() {
        server.execute(&format!("USE up; DROP TABLE IF EXISTS c; DROP TABLE IF EXISTS p, o; {tables}; FLUSH LOGS"));
        let (start, mistake) = (contents(server, "up"), Stretch::of(server, &format!("USE up; {mistake}")));
        server.execute(&format!("USE up; {before}"));
        let written = mistake.decode_from_server("undo", &[]);
        server.execute(&format!("USE up; {after}"));
        let end = contents(server, "up");
        let is_undone = written.status == Some(0) && pipe(server, "dml", &[], &written.stdout).status == Some(0);
        // Where the log holds the cascade, and no row has come or gone since, there is a way back.
        let has_way_back = server.version() == Version::MySql96 && !(2..=5).contains(&number);
        assert_eq!(is_undone, has_way_back, "{number}: {written:?}");
        assert_holds(server, "up", if is_undone { &start } else { &end });
    }
}

/// An interactive client connects again by itself, and goes on with the script.
fn a_new_connection_writes_nothing(server: &Server) {
    set_up(server, "again", "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT t VALUES (1, 1), (2, 2)");
    let changes = "USE again; UPDATE t SET v = 0; DELETE FROM t WHERE id = 1; INSERT t VALUES (3, 3)";
    let script = Stretch::of(server, changes).script("undo");
    let end = contents(server, "again");
    pipe(server, "dml", &["--force"], script.split_once("BEGIN;").unwrap().1);
    assert_holds(server, "again", &end);
}

fn a_missing_file_is_refused(server: &Server) {
    set_up(server, "gap", "CREATE TABLE t (n INT); INSERT t VALUES (1); FLUSH LOGS; INSERT t VALUES (2); FLUSH LOGS");
    let logs = Vec::from_iter(server.binlogs().iter().rev().map(|log| log.display().to_string()));
    for format in ["undo", "sql"] {
        rowtide(["decode", &logs[2], &logs[0], "--format", format]).fails(1, &["give the files in between"]);
    }
}

fn only_the_selection_counts(server: &Server) {
    server.execute("CREATE DATABASE old; CREATE TABLE old.t (n INT)");
    set_up(server, "sel", "CREATE TABLE t (n INT); INSERT t VALUES (1)");
    let changes =
        Stretch::of(server, "UPDATE sel.t SET n = 2; CREATE DATABASE ci; DROP DATABASE ci; DROP DATABASE old");
    changes.decode("undo", &["--tables", r"sel\..*"]).success();
    changes.assert_refused(&["--tables", "t"], "old.*: DDL dropped");
}

fn engines_must_roll_back(server: &Server) {
    set_up(server, "eng", "CREATE TABLE t (n INT) ENGINE = MyISAM; CREATE TABLE u (n INT)");
    let insert = Stretch::of(server, "INSERT eng.t VALUES (1)");
    insert.assert_refused(&[], "its engine, myisam, cannot roll back");
    apply(server, "dml", &insert.decode("undo", &["--allow-partial-undo"]).success().stdout);
    assert!(contents(server, "eng")["t"].is_empty());

    let script = Stretch::of(server, "INSERT eng.u VALUES (1)").script("undo");
    server.execute("ALTER TABLE eng.u ENGINE = MyISAM");
    assert_stops(server, "dml", &script, "eng", "ENGINE: eng.u");
}

fn odd_names_stay_names(server: &Server) {
    let database = "o\r\nd\\";
    let (table, column) = (quoted("t\r\n\\g;\\"), quoted("c\r\n\x1b[2J' \\`"));
    server.execute("FLUSH LOGS");
    let tables = format!(
        "CREATE DATABASE {0} CHARSET utf8mb4; USE {0}; CREATE TABLE {table} (id INT PRIMARY KEY, {column} TEXT); \
         INSERT {table} VALUES (9, ''); TRUNCATE {table}; INSERT {table} VALUES (1, 'a\r\nb'), (2, 'é')",
        quoted(database)
    );
    let mut whole = Stretch::of(server, &tables);
    let changes = format!("UPDATE {table} SET {column} = 'x' WHERE id = 1; DELETE FROM {table} WHERE id = 2");
    go_back_and_forth(server, database, &changes, &[]);
    let end = contents(server, database);
    whole.stop = server.position();
    server.execute(&format!("DROP DATABASE {}", quoted(database)));
    let script = whole.script("sql");
    assert!(!script.contains('\x1b'), "{script}");
    apply(server, "root", &script);
    assert_holds(server, database, &end);
}
