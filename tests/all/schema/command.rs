//! What the command does with DDL and with `--schema`.

use rowtide::binlog::ServerVersion;
use rowtide::schema::{Catalog, Statement};
use serde_json::{Value, json};

use crate::support::{Run, Server, SharedServer, Version, rowtide, temp_dir};

/// Runs `sql` in a log file of its own, and returns that file.
fn log_of(server: &Server, sql: &str) -> String {
    server.execute("FLUSH LOGS");
    server.execute(sql);
    server.binlogs().pop().unwrap().display().to_string()
}

fn decode(log: &str, schema: &str, options: &[&str]) -> Run {
    let dir = temp_dir();
    let path = dir.path().join("schema.sql");
    std::fs::write(&path, schema).unwrap();
    let given = ["--schema", path.to_str().unwrap()];
    rowtide([&["decode", log][..], if schema.is_empty() { &[] } else { &given[..] }, options].concat())
}

fn inserted(run: Run) -> Value {
    run.afters().into()
}

#[test]
fn unreadable_ddl_costs_only_its_own_table() {
    let server = Server::start(Version::MySql57, &["--binlog-checksum=NONE"]);
    let log = log_of(
        &server,
        "CREATE DATABASE d; USE d; CREATE TABLE good (a INT); CREATE TABLE bad (a INT); \
         ALTER TABLE bad ADD b MEDIUMINT; INSERT INTO good VALUES (1); INSERT INTO bad VALUES (2, 3)",
    );
    // A type from some later release.
    let mut bytes = std::fs::read(log).unwrap();
    let at = memchr::memmem::find(&bytes, b"MEDIUMINT").unwrap();
    bytes[at..at + 9].copy_from_slice(b"FUTUREINT");
    let dir = temp_dir();
    let log = dir.path().join("binlog.000002").display().to_string();
    std::fs::write(&log, bytes).unwrap();

    decode(&log, "", &[]).fails(1, &["binlog.000002:", "d.bad", "FUTUREINT", "--skip-unparseable-ddl"]);
    assert_eq!(inserted(decode(&log, "", &["--tables", "d.good"])), json!([{"a": 1}]));
    assert_eq!(inserted(decode(&log, "", &["--skip-unparseable-ddl"])), json!([{"a": 1}, {"@1": 2, "@2": 3}]));
}

#[test]
fn a_given_schema_is_checked_against_the_log() {
    let server = Server::start(Version::MySql84, &[]);
    server.execute(
        "CREATE DATABASE d; USE d; CREATE TABLE t (id INT, total BIGINT); CREATE TABLE tail (a INT, id BIGINT NOT NULL); \
         CREATE TABLE aliyun (a INT, `__#alibaba_rds_row_id#__` BIGINT NOT NULL); \
         SET sql_generate_invisible_primary_key = ON; CREATE TABLE keyless (a INT)",
    );
    let stale = "CREATE TABLE t (id INT, note TEXT)";
    let log = log_of(&server, "INSERT INTO d.t VALUES (1, 2)");
    decode(&log, stale, &[]).fails(1, &["d.t", "column 2", "note", "bigint", "--on-schema-mismatch"]);
    assert_eq!(inserted(decode(&log, stale, &["--on-schema-mismatch", "warn"])), json!([{"@1": 1, "@2": 2}]));
    assert_eq!(inserted(decode(&log, stale, &["--on-schema-mismatch", "skip"])), json!([]));

    // Columns that a server adds and leaves out of its definitions.
    let hidden = "CREATE TABLE keyless (a INT); CREATE TABLE tail (a INT); CREATE TABLE aliyun (a INT)";
    let log = log_of(&server, "INSERT INTO d.keyless VALUES (7); INSERT INTO d.tail VALUES (8, 1)");
    assert_eq!(inserted(decode(&log, hidden, &[])), json!([{"my_row_id": 1, "a": 7}, {"a": 8, "@2": 1}]));

    server.execute("SET GLOBAL binlog_row_metadata = FULL");
    let log = log_of(&server, "INSERT INTO d.t VALUES (1, 2)");
    for stale in [stale, "CREATE TABLE t (total INT, id BIGINT)", "CREATE TABLE t (id INT)"] {
        assert_eq!(inserted(decode(&log, stale, &[])), json!([{"id": 1, "total": 2}]));
    }
    let log = log_of(&server, "INSERT INTO d.aliyun VALUES (9, 1)");
    assert_eq!(inserted(decode(&log, hidden, &[])), json!([{"a": 9}]));
}

#[test]
fn ddl_lines_hold_no_password() {
    let server = Server::start(Version::MariaDb, &[]);
    let log = log_of(
        &server,
        "CREATE DATABASE d; USE d; CREATE USER u IDENTIFIED BY 'secret1'; GRANT SELECT ON d.* TO u IDENTIFIED BY 'secret2'; \
         CREATE SERVER s FOREIGN DATA WRAPPER mysql OPTIONS (HOST 'host', USER 'u', PASSWORD 'secret3'); \
         CREATE TABLE t (password CHAR(9) DEFAULT 'kept') CONNECTION='mysql://u:secret4@host/d/t' PASSWORD='secret5'; \
         ALTER TABLE t COMMENT 'wrapper \"mysql\", user \"u\", password \"secret6\"'; \
         ALTER TABLE t CONNECTION 'DSN=x;UID=u;PWD=secret7;'; \
         CREATE PROCEDURE p() BEGIN CREATE USER v IDENTIFIED BY 'secret8'; SET PASSWORD FOR v = PASSWORD('secret9'); END",
    );
    let run = decode(&log, "", &[]).success();
    assert_eq!(run.lines().iter().filter(|line| line["op"] == "ddl").count(), 5, "{}", run.stdout);
    assert!(run.stdout.contains("'kept'") && run.stdout.contains("mysql://u:***@host/d/t"), "{}", run.stdout);
    assert!(!(run.stdout.clone() + &run.stderr).contains("secret"), "{}", run.stdout);
}

#[test]
fn letter_case_counts_as_it_does_on_the_server() {
    let server = SharedServer::take(Version::MariaDb);
    let log = log_of(
        &server,
        "CREATE DATABASE d; USE d; CREATE TABLE t (small INT); DROP TABLE IF EXISTS T; CREATE TABLE T (large INT); ALTER TABLE T ADD b INT; \
         INSERT INTO t VALUES (1); INSERT INTO T VALUES (2, 3); DROP TABLE T; INSERT INTO t VALUES (4)",
    );
    assert_eq!(inserted(decode(&log, "", &[])), json!([{"small": 1}, {"large": 2, "b": 3}, {"small": 4}]));

    let server = Server::start(Version::MariaDb, &["--lower-case-table-names=1"]);
    let log = log_of(
        &server,
        "CREATE DATABASE Shop; DROP TABLE IF EXISTS Shop.Gone; CREATE TABLE SHOP.Orders (a INT); ALTER TABLE shop.ORDERS ADD b INT; \
         INSERT INTO sHoP.orders VALUES (1, 2); RENAME TABLE Shop.Orders TO Shop.Old; INSERT INTO shop.OLD VALUES (3, 4)",
    );
    assert_eq!(inserted(decode(&log, "", &[])), json!([{"a": 1, "b": 2}, {"a": 3, "b": 4}]));
    let log = log_of(&server, "INSERT INTO shop.old VALUES (5, 6)");
    assert_eq!(inserted(decode(&log, "CREATE TABLE Shop.OLD (a INT, b INT)", &[])), json!([{"a": 5, "b": 6}]));
}

#[test]
fn what_mariadb_leaves_unsaid_is_not_guessed() {
    let server = SharedServer::take(Version::MariaDb118);
    let log = log_of(
        &server,
        "CREATE DATABASE d; USE d; CREATE TABLE t (id INT, a DATE, b DATE, e ENUM('x', '😀') CHARSET utf8, \
         PERIOD FOR p (a, b), PRIMARY KEY (id, p WITHOUT OVERLAPS)); \
         INSERT INTO t VALUES (1, '2020-01-01', '2020-01-02', 1), (1, '2020-01-02', '2020-01-03', 2)",
    );
    // No column shows whether `utf8` could hold the second label.
    let rows = decode(&log, "", &[]).afters();
    assert_eq!([&rows[0]["e"], &rows[1]["e"]], [&json!("x"), &json!(2)]);

    let ill_formed =
        "SET NAMES utf8mb3; CREATE TABLE d.u (e ENUM('x', '😀') CHARSET utf8mb4); INSERT INTO d.u VALUES (2)";
    assert_eq!(inserted(decode(&log_of(&server, ill_formed), "", &[])), json!([{"e": 2}]));

    let mut catalog = Catalog::default();
    let sql: String = super::connect(&server).query("SHOW CREATE TABLE d.t").unwrap()[0].get(1).unwrap();
    let sql = sql.replace("utf8mb3", "utf8");
    catalog.apply(&Statement::new(sql.as_bytes(), "d", ServerVersion::parse("11.8.2-MariaDB")));
    assert!(Catalog::load(catalog.to_sql().as_bytes()).unwrap() == catalog);
    let table = catalog.table("d", "t").unwrap();
    let key = "SELECT COLUMN_NAME FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = 'd' ORDER BY SEQ_IN_INDEX";
    let key = super::connect(&server).query(key).unwrap();
    let key: Vec<_> = key.iter().map(|row| table.column_index(&row.get::<String>(0).unwrap()).unwrap()).collect();
    assert_eq!(table.key_columns(table.primary_key().unwrap()), key);
}
