//! What a filter leaves out stays out, what it captures is never passed over, and no message shows a password.

#![cfg(feature = "cli")]

use std::fs;

use mysql::prelude::Queryable;
use serde_json::json;

use crate::support::live::{Job, reader_url};
use crate::support::{Run, Server, SharedServer, Version, command, rowtide, test_each_version};

const SECRET: &str = "111-22-3333";
const PEOPLE: &str = "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, SSN CHAR(11), phone CHAR(3));
    INSERT INTO d.t VALUES (1, '111-22-3333', '555')";

fn run(verb: &str, source: &str, flags: &[&str]) -> Run {
    rowtide([&[verb, source, "--no-defaults"], flags].concat())
}

#[test]
fn a_pattern_that_matches_nothing_is_refused_if_it_excludes_and_warned_of_if_it_includes() {
    let server = SharedServer::take(Version::MariaDb);
    server.execute(PEOPLE);
    let (url, folder) = (reader_url(&server), server.data_dir().to_str().unwrap());
    let piped = |flags: &[&str]| {
        Run::of(command(["decode", "-"]).args(flags).stdin(fs::File::open(&server.binlogs()[0]).unwrap()))
    };
    let each_way = |flags: &[&str]| {
        let stream = run("stream", &url, &[flags, &["--until-caught-up"]].concat());
        [stream, run("decode", &url, flags), run("decode", folder, flags), piped(flags)]
    };
    for [flag, pattern] in [
        ["--exclude-columns", "SNN"],
        ["--exclude-columns", "SSN,phone"],
        ["--exclude-tables", "T"],
        ["--exclude-databases", "e"],
    ] {
        for refused in each_way(&[flag, pattern]) {
            assert_eq!(refused.fails(2, &[flag, pattern, "matches no"]).stdout, "");
        }
        assert!(run("check", &url, &[flag, pattern]).fails(1, &["not ready"]).stdout.contains("matches no"));
    }
    for slip in ["", "phone|SNN"] {
        for refused in each_way(&["--exclude-columns", slip]) {
            refused.fails(2, &["matches no"]);
        }
    }
    for shown in each_way(&["--exclude-columns", "ssn", "--exclude-tables", "(tmp_.*)?"]) {
        assert_eq!(shown.afters(), [json!({"id": 1, "phone": "555"})]);
    }
    for warned in each_way(&["--tables", "t", "--tables", "odrers"]) {
        assert!(warned.stderr.contains("warning: --tables `odrers` matches no table"), "{warned:?}");
        assert_eq!(warned.afters().len(), 1);
    }
    assert!(run("check", &url, &["--set", "table.include.list=t"]).success().stdout.contains("matches no table"));
    let target = Server::start(Version::MariaDb, &["--server-id=2"]);
    for rename in ["dd=copy", "d.tt=copy.t"] {
        for refused in each_way(&["--databases", "d", "--rename", rename, "--to", &target.url()]) {
            refused.fails(2, &["--rename", "matches no captured"]);
        }
    }

    let job = Job::new();
    job.catch_up(&url, &["--exclude-columns", "SSN"]).success();
    server.execute("ALTER TABLE d.t DROP SSN");
    for _ in 0..2 {
        job.catch_up(&url, &["--exclude-columns", "SSN"]).success();
    }
}

fn an_excluded_column_stays_out(version: Version) {
    let options: &[_] = if version.is_mariadb() { &[] } else { &["--binlog-rows-query-log-events"] };
    let (server, job) = (Server::start(version, options), Job::new());
    let (url, folder) = (reader_url(&server), server.data_dir().to_str().unwrap());
    server.execute(&format!("{PEOPLE}; CREATE DATABASE hr"));
    let after = |sql: &str, table: &str| {
        server.execute(&format!("USE d; {sql}; UPDATE {table} SET id = id + 1; FLUSH LOGS"));
        job.catch_up(&url, &["--databases", "d", "--exclude-columns", "t.ssn"]).success();
        assert_eq!(job.lines().last().unwrap()["after"].as_object().unwrap().len(), 2, "{sql}");
    };
    after("CREATE TABLE hr.pay (salary_band TEXT)", "t");
    after(
        "CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho CHANGE SSN s CHAR(11); INSERT INTO _t_gho SELECT * FROM t",
        "_t_gho",
    );
    after("DROP TABLE _t_gho", "t");
    after("ALTER TABLE t RENAME COLUMN SSN TO tax_id", "t");
    after("RENAME TABLE t TO people", "people");
    after("ALTER TABLE people CHANGE tax_id phone CHAR(11), CHANGE phone tax_id CHAR(3)", "people");
    after(
        "RENAME TABLE people TO hr.people; ALTER TABLE hr.people CHANGE phone code CHAR(11), RENAME TO d.staff",
        "staff",
    );
    after(
        "CREATE TABLE new LIKE staff; RENAME TABLE staff TO old, new TO staff; INSERT INTO staff SELECT * FROM old",
        "staff",
    );
    let mut outputs = vec![job.output()];
    for (source, pattern) in [(&*url, "t.ssn"), (&*url, "staff.code"), (folder, "t.ssn"), (folder, "staff.code")] {
        let flags = ["--databases", "d", "--exclude-columns", pattern, "--format", "text"];
        outputs.push(run("decode", source, &flags).success().stdout);
    }
    for output in outputs {
        assert!(output.contains("555") && !output.contains(SECRET), "{output}");
    }

    let mut session = server.connect();
    let write = format!("INSERT INTO d.staff VALUES (99, '{SECRET}', '1'); INSERT INTO hr.pay VALUES ('high')");
    session.query_drop(format!("XA START 'a'; {write}; XA END 'a'; XA PREPARE 'a'")).unwrap();
    let plain = Job::new();
    for (job, flags) in [(&job, &["--exclude-columns", "t.ssn"][..]), (&plain, &["--startup", "earliest"])] {
        job.catch_up(&url, &[&["--databases", "d"], flags].concat()).success();
        assert_eq!(job.checkpoint()["prepared"], json!({}));
        assert!(!job.checkpoint().to_string().contains("salary_band"));
    }
    session.query_drop("XA COMMIT 'a'").unwrap();
    job.catch_up(&url, &["--databases", "d", "--exclude-columns", "t.ssn"]).success();
    assert_eq!(job.lines().last().unwrap()["after"], json!({"id": 99, "tax_id": "1"}));

    server.execute("ALTER TABLE d.staff RENAME COLUMN code TO number, ADD code INT; FLUSH LOGS");
    server.purge_logs_before(&server.position().file);
    job.catch_up(&url, &["--databases", "d", "--exclude-columns", "t.ssn", "--startup", "when-needed"])
        .fails(1, &["`code` of d.staff", "`number` of d.staff"]);
}
test_each_version!(an_excluded_column_stays_out: mysql_8_4 MySql84, mariadb MariaDb);

fn a_statement_that_may_reach_a_captured_table_stops_the_run(version: Version) {
    let server = Server::start(version, &["--log-bin-trust-function-creators"]);
    let (reader, root) = (reader_url(&server), server.url());
    server.execute(
        "CREATE DATABASE shop; CREATE DATABASE other; USE shop; CREATE TABLE stock (id INT PRIMARY KEY, n INT);
         INSERT INTO stock VALUES (1, 10); CREATE VIEW other.shelf AS SELECT * FROM stock;
         CREATE TABLE other.sales (id INT); CREATE TABLE other.plain (id INT); CREATE TABLE plain (id INT);
         CREATE TRIGGER other.sold AFTER INSERT ON other.sales FOR EACH ROW UPDATE shop.stock SET n = n - 1;
         CREATE FUNCTION other.take() RETURNS INT BEGIN UPDATE shop.stock SET n = n - 1; RETURN 1; END;
         CREATE FUNCTION other.plain() RETURNS INT RETURN other.take(); CREATE VIEW other.taking AS SELECT other.take()",
    );
    let stream = |url: &str, sql: &str, flags: &[&str]| {
        let start = server.position().to_string();
        server.execute(&format!("SET binlog_format = STATEMENT; {sql}"));
        let only_stock = ["--databases", "shop", "--tables", "stock", "--until-caught-up", "--startup", &start];
        run("stream", url, &[&only_stock, flags].concat())
    };
    for url in [&reader, &root] {
        for sql in [
            "INSERT INTO other.sales VALUES (1)",
            "UPDATE other.shelf SET n = n + 5",
            "INSERT INTO other.plain VALUES (other.take())",
            "INSERT INTO other.plain SELECT * FROM other.taking",
            "USE other; INSERT INTO plain VALUES (plain())",
            "CREATE TEMPORARY TABLE other.scratch (id INT); INSERT INTO other.scratch VALUES (other.take())",
        ] {
            stream(url, sql, &[]).fails(1, &["logged as a statement", "--ignore-statements-on"]);
        }
    }
    let harmless = "INSERT INTO shop.plain (id) VALUES (LENGTH(NOW()))";
    stream(&root, harmless, &[]).success();
    stream(&reader, harmless, &[]).fails(1, &["shop.plain"]);
    stream(&reader, harmless, &["--ignore-statements-on", "plain"]).success();
    stream(&reader, "CREATE TABLE shop.fresh (id INT); INSERT INTO shop.fresh VALUES (1)", &[]).success();
    let elsewhere = stream(&reader, "INSERT INTO other.plain VALUES (1)", &[]);
    assert_eq!(elsewhere.status == Some(0), !version.is_mariadb(), "only MySQL logs the databases that it opened");
    stream(&root, "INSERT INTO other.sales VALUES (2); DROP TRIGGER other.sold", &[]).fails(1, &["other.sales"]);
}
test_each_version!(a_statement_that_may_reach_a_captured_table_stops_the_run: mysql_5_7 MySql57, mysql_8_4 MySql84, mariadb MariaDb);

#[test]
fn a_checkpoint_refuses_another_output_and_flags_are_never_ignored() {
    let (server, job) = (SharedServer::take(Version::MariaDb), Job::new());
    server.execute(&format!("{PEOPLE}; CREATE TABLE d.broken (id INT) ENGINE=MERGE UNION=(d.gone)"));
    let url = reader_url(&server);
    job.catch_up(&url, &[]).fails(1, &["d.broken"]);
    server.execute("DROP TABLE d.broken");

    let past = "2020-01-01";
    for flags in [
        &["--stop-datetime", past][..],
        &["--start-datetime", past],
        &["--include-gtids", "0-1-1"],
        &["--startup", "latest", "--start-datetime", past],
    ] {
        job.catch_up(&url, flags).fails(2, &["--startup earliest"]);
    }
    let first = ["--binary", "hex", "--records"];
    job.catch_up(&url, &[&first[..], &["--stop-datetime", "2100-01-01"]].concat()).success();
    job.catch_up(&url, &["--records"]).fails(1, &["--binary was hex, and now it is not given"]);
    for (added, words) in [
        (&["--decimal", "double"][..], "--decimal"),
        (&["--bigint-unsigned", "string"], "--bigint-unsigned"),
        (&["--topic-prefix", "other"], "--topic-prefix"),
        (&["--no-tombstones"], "--no-tombstones"),
        (&["--skip-ops", "d"], "--skip-ops"),
        (&["--exclude-columns", "phone"], "with the column `phone`"),
    ] {
        job.catch_up(&url, &[&first, added].concat()).fails(1, &[words, "--allow-output-change"]);
    }
    job.catch_up(&url, &["--records", "--exclude-columns", "phone", "--allow-output-change"]).success();
    job.catch_up(&url, &["--records"]).fails(1, &["without the column `phone`"]);
    let resumed = job.catch_up(&url, &["--records", "--exclude-columns", "PHONE", "--startup", "earliest"]).success();
    assert!(resumed.stderr.contains("not from --startup"), "{resumed:?}");
    assert_eq!(job.output().lines().count(), 1);

    let noted = run(
        "stream",
        &url,
        &["--startup=latest", "--until-caught-up", "--chunk-size=5", "--format=text", "--binary=hex"],
    );
    assert!(noted.stderr.contains("takes no snapshot") && noted.stderr.contains("--binary has no effect"), "{noted:?}");
    for name in ["out.parquet", "out.jsonl.GZ"] {
        run("decode", &url, &["--to", job.path(name).to_str().unwrap()]).fails(2, &["plain text"]);
        assert!(!job.path(name).exists());
    }
}

#[test]
fn no_message_shows_a_password_whichever_flag_it_was_given_to() {
    let (server, log) = ("mysql://u@127.0.0.1:1", concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/shop.binlog"));
    let (folder, flags) = (crate::support::temp_dir(), regex::Regex::new(r"(?m)^ +(?:-\w, )?(--[\w-]+)").unwrap());
    let assert_hidden = |arguments: &[&str]| {
        let run = Run::of(command(arguments).current_dir(&folder));
        assert!(!(run.stderr.clone() + &run.stdout).contains("S3cret"), "{arguments:?}: {}", run.stderr);
    };
    for (verb, source) in [("stream", server), ("decode", log), ("check", server), ("schema", server), ("events", log)]
    {
        let help = rowtide([verb, "--help"]).success().stdout;
        assert!(flags.find_iter(&help).count() > 1, "{help}");
        for flag in flags.captures_iter(&help).map(|found| found[1].to_owned()).filter(|flag| flag != "--help") {
            assert_hidden(&[verb, source, &flag, "mysql://u:a,S3cret@127.0.0.1:1?ssl-mode=disabled"]);
            assert_hidden(&[verb, source, &format!("{flag}=u:S3cret@127.0.0.1:1")]);
        }
        for slip in [
            "--password=S3cret",
            "--password S3cret",
            "-pS3cret",
            "-p S3cret",
            "--password-file S3cret",
            "password=S3cret",
            "--set password S3cret",
            "mysql//u:S3cret@127.0.0.1:1 mysql://u:x@127.0.0.1:1 mysql://u:x@127.0.0.1:1?password=S3cret",
        ] {
            assert_hidden(&[&[verb, source], &slip.split(' ').collect::<Vec<_>>()[..]].concat());
        }
    }
    assert_hidden(&["mysql://u:S3cret@127.0.0.1:1"]);
}

#[test]
fn an_exclusion_is_not_escaped_by_letter_case_position_or_checkpoint() {
    let server = Server::start(Version::MariaDb, &["--lower-case-table-names=1"]);
    server.execute(&format!(
        "CREATE DATABASE d; USE d; CREATE TABLE People (ssn CHAR(20) PRIMARY KEY, n INT); CREATE TABLE audit (n INT);
         CREATE TRIGGER noted AFTER INSERT ON People FOR EACH ROW INSERT INTO audit VALUES (1); FLUSH LOGS;
         INSERT INTO People SELECT CONCAT('{SECRET}', seq), seq FROM seq_1_to_20000 WHERE seq < 20000"
    ));
    let (url, folder) = (server.url(), server.data_dir().to_str().unwrap());
    let mut runs = vec![
        run("decode", &url, &["--exclude-tables", "People"]).fails(2, &["matches no table"]),
        run("decode", folder, &["--exclude-tables", "People"]).fails(1, &["only by letter case"]),
        run("decode", folder, &["--exclude-tables", "people", "--format", "text", "--skip-ops", "ddl"]).success(),
    ];

    // With a chunk for each row, the table takes many seconds, so the signal comes in mid-table.
    let job = Job::new();
    let mut running =
        job.start(&url, &["--tables=people", "--exclude-columns=ssn", "--chunk-size=1", "--parallelism=1"]);
    running.until(|_| !job.output().is_empty());
    running.signal("TERM");
    running.wait().success();
    assert_eq!(job.checkpoint()["snapshot"], json!([["d", "people", "restarting"]]));

    server.execute(&format!(
        "INSERT INTO d.people VALUES ('{SECRET}0', 0);
         ALTER TABLE d.people ADD first INT FIRST; INSERT INTO d.people VALUES (0, '{SECRET}', 0);
         CREATE TABLE d.remote CONNECTION = 'mysql://u:{SECRET}@127.0.0.1:1/d/t' SELECT 1 AS n"
    ));
    let nameless = server.binlogs().pop().unwrap();
    let nameless = nameless.to_str().unwrap();
    runs.push(run("decode", nameless, &["--exclude-columns", "people.@1"]).fails(1, &["filtered by number"]));
    runs.push(run("decode", nameless, &["--tables", "remote", "--format", "text"]).success());
    for Run { stdout, .. } in runs {
        assert!(!stdout.contains(SECRET), "{stdout:.500}");
    }
    assert!(!rowtide(["events", nameless]).success().stdout.contains("mysql://u:111"));
}
