//! Row images that lack something: every output has what the log proves, and nothing else.

#![cfg(feature = "cli")]

use std::fs::File;
use std::process::Command;

use mysql::prelude::Queryable;
use serde_json::{Value, json};

use crate::support::{Run, Server, SharedServer, Version, rowtide, temp_dir};

fn decode(server: &Server, database: &str, flags: &[&str]) -> Run {
    rowtide([&["decode", &server.url(), "--databases", database], flags].concat())
}

/// Applies the database's log to `copy`, on the same server.
fn copy(server: &Server, database: &str, copy: &str, flags: &[&str]) -> Run {
    decode(server, database, &[&["--to", &server.url(), "--rename", &format!("{database}={copy}")], flags].concat())
}

fn texts(server: &Server, sql: &str) -> Vec<Option<String>> {
    server.connect().query(sql).unwrap()
}

fn updates(run: Run) -> Vec<Value> {
    run.success().lines().into_iter().filter(|line| line["op"] == "u").collect()
}

/// The same changes are logged twice, and must read the same.
fn nodup_reads_like_full(server: &Server) {
    let columns =
        String::from_iter((0..12).map(|number| format!(", c{number} INT DEFAULT {}", ["NULL", "7"][number % 2])));
    for (database, image) in [("full", "FULL"), ("nodup", "FULL_NODUP")] {
        server.execute(&format!(
            "CREATE DATABASE {database}; USE {database}; SET binlog_row_image = {image};
             CREATE TABLE t (id INT PRIMARY KEY, a TEXT, b VARCHAR(999) {columns});
             CREATE TABLE z (id INT PRIMARY KEY, a TEXT COMPRESSED, n INT, twice INT AS (n * 2) STORED);
             CREATE TABLE pair (a INT, b INT, PRIMARY KEY (a, b));
             INSERT INTO t (id, a, b) VALUES (1, 'one', NULL), (2, NULL, REPEAT('é', 900)); INSERT INTO pair VALUES (1, 2);
             INSERT INTO z (id, a, n) VALUES (1, REPEAT('x', 900), 1), (2, NULL, 2); FLUSH BINARY LOGS;
             UPDATE t SET c10 = id, c11 = NULL; UPDATE t SET id = id + 10; UPDATE t SET a = b, b = a;
             UPDATE z SET n = 5; UPDATE pair SET b = 3"
        ));
    }
    let rows = |run: Run| {
        let lines = run.success().lines().into_iter().map(|line| line.get("value").unwrap_or(&line).clone());
        Vec::from_iter(lines.map(|line| json!([line["op"], line["before"], line["after"]])))
    };
    for flags in [&[][..], &["--format=debezium"], &["--records"], &["--exclude-columns=a"]] {
        let full = rows(decode(server, "full", flags));
        assert!(full.len() > 12);
        assert_eq!(rows(decode(server, "nodup", flags)), full, "{flags:?}");
    }
    let logs = server.binlogs();
    let unnamed = |log: &std::path::Path, database| {
        rows(rowtide(["decode", log.to_str().unwrap(), "--skip-ops=c,ddl", "--tables=t", "--databases", database]))
    };
    assert_eq!(unnamed(&logs[logs.len() - 1], "nodup"), unnamed(&logs[logs.len() - 2], "full"));
}

fn generated_columns_are_absent(server: &Server) {
    for image in ["FULL", "FULL_NODUP", "MINIMAL"] {
        let database = &format!("generated_{}", image.to_lowercase());
        server.execute(&format!(
            "CREATE DATABASE {database}; USE {database}; SET binlog_row_image = {image};
             CREATE TABLE t (id INT PRIMARY KEY, n INT, gen_v INT AS (n + 1), gen_s INT AS (n + 2) STORED, KEY (gen_v));
             INSERT INTO t (id, n) VALUES (1, 10), (2, 20), (3, 30);
             UPDATE t SET n = 11 WHERE id = 1; UPDATE t SET id = 4, n = 21 WHERE id = 2; DELETE FROM t WHERE id = 3"
        ));
        for flags in [&["--format=json"][..], &["--records"], &["--format=debezium", "--records"], &["--format=text"]] {
            let run = decode(server, database, &[flags, &["--skip-ops=c,ddl"]].concat()).success();
            assert!(run.stdout.contains("21") && !run.stdout.contains("gen_"), "{}", run.stdout);
        }
        copy(server, database, &format!("{database}_copy"), &[]).success();
        let rows =
            |database: &str| texts(server, &format!("SELECT CONCAT_WS(' ', id, n, gen_v, gen_s) FROM {database}.t"));
        assert_eq!(rows(&format!("{database}_copy")), rows(database));
        // Without `n`, the copy can only store what the log gives.
        copy(server, database, &format!("{database}_stored"), &["--exclude-columns=n"])
            .fails(1, &["left the generated column `gen_v` out", "--exclude-columns"]);
    }
    assert_eq!(updates(decode(server, "generated_minimal", &[]))[0]["after"], json!({"n": 11}));
}

#[test]
fn on_mariadb() {
    let server = Server::start(Version::MariaDb118, &["--log-bin-compress", "--log-bin-compress-min-len=500"]);
    nodup_reads_like_full(&server);
    generated_columns_are_absent(&server);
}

const EDITS: [&str; 8] = [
    r#"doc = JSON_SET(doc, '$.a', 2, '$.new', 'it''s')"#,
    r#"doc = JSON_REMOVE(doc, '$.list[0]', '$."odd ]"')"#,
    r#"doc = JSON_SET(doc, '$.list[9]', JSON_ARRAY(1, NULL), '$.list[last-1]', '[1]'), other = JSON_REMOVE(other, '$[0]')"#,
    r#"doc = JSON_SET(JSON_REMOVE(doc, '$.a'), '$."q\\"\'é\\n"', TRUE, '$.list[0]', NULL)"#,
    r#"doc = JSON_SET(doc, '$.day', DATE '2024-02-29', '$.price', 1.50, '$.tiny', 1e-218)"#,
    r#"id = id + 10, doc = JSON_REPLACE(doc, '$.new', JSON_OBJECT('k', -1)), other = JSON_SET(other, '$[0]', 'x')"#,
    r#"doc = JSON_REMOVE(doc, '$.missing'), other = JSON_SET(other, '$[0]', 'y')"#,
    r#"other = NULL"#,
];

#[test]
fn json_edits_without_the_old_document() {
    let server = &SharedServer::take(Version::MySql84);
    let changes = EDITS.map(|edit| format!("UPDATE t SET {edit}")).join(";");
    server.execute(&format!(
        r#"CREATE DATABASE d; USE d; CREATE TABLE t (id INT PRIMARY KEY, other JSON, doc JSON); SET @pad = REPEAT('.', 300);
           INSERT INTO t SELECT id, JSON_ARRAY(1, 2, @pad), JSON_OBJECT('a', 1, 'list', JSON_ARRAY(1, 2, 3), 'odd ]', @pad, 'pad', @pad)
           FROM (SELECT 1 AS id UNION SELECT 2) ids;
           SET binlog_row_image = MINIMAL, binlog_row_value_options = PARTIAL_JSON; {changes}"#
    ));
    let types = "JSON_TYPE(doc->'$.day'), JSON_TYPE(doc->'$.price'), JSON_TYPE(doc->'$.list[0]')";
    let rows = |database| texts(server, &format!("SELECT CONCAT_WS(' ', id, other, doc, {types}) FROM {database}.t"));
    let expected = rows("d");

    let lines = updates(decode(server, "d", &[]));
    let first =
        json!([{"op": "replace", "path": "$.a", "value": "2"}, {"op": "insert", "path": "$.new", "value": "\"it's\""}]);
    assert_eq!(lines[0]["after"], json!({"doc": {"edits": first}}));
    assert_eq!(lines[2]["after"]["doc"]["edits"][1], json!({"op": "remove", "path": "$.\"odd ]\""}));
    let text = decode(server, "d", &["--format=text"]).success().stdout;
    assert!(text.contains(r#"doc: (not logged) -> (edited: replace $.a = 2; insert $.new = "it's")"#), "{text}");
    decode(server, "d", &["--format=debezium"])
        .fails(1, &["column `doc` of d.t", "only edits", "binlog_row_image=FULL"]);
    decode(server, "d", &["--format=undo", "--skip-ops=c,ddl"]).fails(1, &["binlog_row_image"]);

    copy(server, "d", "copy", &[]).success();
    assert_eq!(rows("copy"), expected);

    // MariaDB keeps a document's text, which must be what MySQL prints.
    let other = SharedServer::take(Version::MariaDb);
    decode(server, "d", &["--to", &other.url()]).success();
    let documents = |server| texts(server, "SELECT CONCAT_WS(' ', other, doc) FROM d.t ORDER BY id");
    assert_eq!(documents(&other), documents(server));

    let folder = temp_dir();
    let script = folder.path().join("redo.sql");
    decode(server, "d", &["--format=sql", "--to", script.to_str().unwrap()]).success();
    server.execute("DROP DATABASE d");
    let mut client = Command::new(server.programs_dir().join("mysql"));
    client.args(["--no-defaults", "-uroot", "-h127.0.0.1", &format!("-P{}", server.port())]);
    Run::of(client.stdin(File::open(script).unwrap())).success();
    assert_eq!(rows("d"), expected);
}
