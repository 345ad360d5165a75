//! `--config` and `--set`: Flink CDC's and Debezium's options do what our own flags do.

#![cfg(feature = "cli")]

use std::fs;

use crate::support::{Run, Server, Version, rowtide, temp_dir};

const SHOP: &str = "testdata/shop.binlog";
const JOB: &str = "tests/flink/job.sql";

/// Runs a command line, which is split at spaces, with a file that holds `config`.
fn with_file(line: &str, config: impl AsRef<[u8]>) -> Run {
    let folder = temp_dir();
    let path = folder.path().join("source");
    fs::write(&path, config).unwrap();
    rowtide(line.split_whitespace().chain(["--config", path.to_str().unwrap()]))
}

fn decode(flags: &str) -> String {
    rowtide(["decode", SHOP].into_iter().chain(flags.split_whitespace())).success().stdout
}

#[track_caller]
fn assert_refused(run: &Run, words: &str) {
    assert!(run.status == Some(2) && run.stderr.contains(words), "expected {words:?} in {run:?}");
    assert!(!run.stderr.contains("s3cret"), "{}", run.stderr);
}

#[test]
fn each_option_does_what_its_flag_does() {
    let plain = decode("");
    for (option, flags) in [
        ("binary.handling.mode=hex", "--binary hex"),
        ("debezium.decimal.handling.mode=DOUBLE", "--decimal double"),
        ("debezium.source.bigint.unsigned.handling.mode=precise", "--bigint-unsigned precise"),
        ("skipped.operations=u,D", "--skip-ops u,d"),
        ("include.schema.changes=false", "--skip-ops ddl"),
        ("database.exclude.list=(x)?,SHOP", "--exclude-databases shop"),
        (r"table.include.list=x.y{1\,2},SHOP[.]ord.*", "--tables orders"),
        ("table.blacklist=shop.orders", "--exclude-tables orders"),
        ("column.include.list=shop.orders.id,shop.customers.name", "--columns orders.id --columns name"),
        ("column.exclude.list=.*[.]total", "--exclude-columns total"),
        ("table-name=(x|orders)", "--tables orders"),
        ("database-name=sho", "--databases other"),
        (r"tables=x.y,sh\.*.ord[a-z]+", "--tables orders"),
        (r"tables.exclude=\.*.orders", "--exclude-tables orders"),
        // Debezium's patterns are for the database and the table together.
        ("table.include.list=orders", "--tables other"),
    ] {
        let expected = decode(flags);
        assert_ne!(expected, plain, "{flags}");
        assert_eq!(decode(&format!("--set {option}")), expected, "{option}");
    }
}

#[test]
fn record_options_apply_to_debeziums_format_alone() {
    let debezium = |flags: &str| {
        let clock = regex::Regex::new(r#""ts_.s":\d+"#).unwrap();
        let line = format!("decode testdata/types-8.4.binlog --format debezium --records --on-bad-event skip {flags}");
        clock.replace_all(&rowtide(line.split_whitespace()).success().stdout, "").into_owned()
    };
    let plain = debezium("");
    let converter = "value.converter=org.apache.kafka.connect.json.JsonConverter";
    for (option, flags) in [
        ("time.precision.mode=isostring", "--time-precision isostring"),
        ("database.server.name=live", "--topic-prefix live"),
        ("tombstones.on.delete=false", "--no-tombstones"),
        ("provide.transaction.metadata=TRUE", "--transaction-records"),
        (converter, "--schemas"),
    ] {
        let expected = debezium(flags);
        assert!(expected != plain && debezium(&format!("--set {option}")) == expected, "{option}");
        assert_eq!(decode(&format!("--set {option}")), decode(""), "{option}");
    }
    assert!(debezium(&format!("--set {converter} --set value.converter.schemas.enable=false")) == plain);
}

#[test]
fn failure_handling_is_mapped() {
    let file = "testdata/statements-5.7.binlog";
    for (mode, action) in [("fail", "fail"), ("warn", "warn"), ("ignore", "skip")] {
        let theirs = rowtide(["decode", file, "--set", &format!("event.processing.failure.handling.mode={mode}")]);
        let ours = rowtide(["decode", file, "--on-bad-event", action]);
        assert_eq!(theirs.status, Some(i32::from(mode == "fail")));
        assert_eq!((theirs.stdout, theirs.stderr), (ours.stdout, ours.stderr));
    }
}

#[test]
fn every_kind_of_file_is_read_however_it_was_saved() {
    let files = [
        "# C:\\users\\me\n! create table\n\nTable.Include.List : shop\\\\.a,\\\n   shop\\\\.ord\\u0065rs\n\
         binary.handling.mode=base64\nbinary.handling.mode hex  \nmessage.key.columns=",
        "{\n\t\"name\": \"\\ud83d\\ude00\", \"type\": \"source\",\n\t\"config\": {\"table.include.list\": \"shop\\\\.orders\", \"database.port\": 3306,\n\
         \t\t\"binary.handling.mode\":\"hex\", \"transforms\": null},\n\t\"tasks\": []\n}\n",
        "source:\n  type: mysql # ours\n  tables: shop.ord\\.*\n  debezium.binary.handling.mode: 'hex'\n\n\
         sink:\n  type: doris\n  password: \"\"\npipeline:\n  parallelism: 2\n",
        &fs::read_to_string(JOB).unwrap(),
    ];
    let expected = decode("--databases shop --tables orders --binary hex");
    for text in files {
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [text.into(), format!("\u{feff}\r\n{}", text.replace('\n', "\r\n")).into_bytes(), utf16] {
            assert_eq!(with_file(&format!("decode {SHOP} --columns .*"), saved).success().stdout, expected, "{text}");
        }
    }
}

#[test]
fn rows_have_only_the_columns_that_a_flink_table_declares() {
    let table = |name: &str, columns: &str| {
        format!("CREATE TABLE x ({columns}) WITH ('connector' = 'mysql-cdc', 'table-name' = '{name}');")
    };
    let orders = table("orders", "ID INT, `total` DECIMAL(9, 2), status AS PROCTIME(), PRIMARY KEY (id) NOT ENFORCED");
    let both = orders.clone() + &table("customers", "name STRING");
    for (script, given, expected) in [
        (&orders, "", "--tables orders --columns id|total"),
        (&orders, "--columns .*", "--tables orders"),
        (&orders, "--set table-name=customers", "--tables customers"),
        (&both, "", "--tables orders|customers --columns orders.id|orders.total|customers.name"),
    ] {
        assert_eq!(with_file(&format!("decode {SHOP} {given}"), script).success().stdout, decode(expected), "{given}");
    }
}

#[test]
fn flags_outrank_set_which_outranks_the_file_but_exclusions_add_up() {
    let file = "binary.handling.mode=hex\ntable.include.list=shop.orders\ncolumn.exclude.list=shop.orders.total\n";
    for (given, expected) in [
        ("--binary base64 --set binary.handling.mode=hex", "--tables orders --exclude-columns total"),
        ("--set table-name=customers --set debezium.binary.handling.mode=bytes", "--tables customers"),
        ("--set column.exclude.list= --tables .*", "--tables .* --binary hex"),
        ("--exclude-columns id", "--tables orders --binary hex --exclude-columns id|total"),
    ] {
        assert_eq!(with_file(&format!("decode {SHOP} {given}"), file).success().stdout, decode(expected), "{given}");
    }
}

#[test]
fn options_with_no_effect_are_named() {
    let file = "max.batch.size=1\nschema.history.internal.producer.sasl.jaas.config=s3cret\nserver-time-zone=UTC";
    let run = with_file(&format!("decode {SHOP}"), file).success();
    assert_eq!(run.stdout, decode(""));
    for line in file.lines() {
        assert!(run.stderr.contains(line.split('=').next().unwrap()) && !run.stderr.contains("s3cret"), "{run:?}");
    }
}

#[test]
fn mistakes_name_their_line_and_never_the_password() {
    let table = |options: &str| format!("CREATE TABLE t (id INT) WITH ('connector' = 'mysql-cdc',\n{options});");
    for (file, words) in [
        (
            "\ndatabase.pasword=s3cret".into(),
            ":2: `database.pasword` is not a Flink CDC or Debezium option; did you mean `database.password`?",
        ),
        ("database.password-s3cret".into(), ":1: `database.password` is not"),
        ("database.password=\ns3cret".into(), ":2: this is not a Flink CDC or Debezium option"),
        ("database.password=s3cret\\up".into(), ":1: \\u must start"),
        ("database.port=1 database.password=s3cret".into(), "takes a number from 1 to 65535"),
        ("database.hostname=a database.password=s3cret".into(), "a host's name or address alone"),
        ("database.user=a database.password=s3cret".into(), "has run into another option"),
        ("database.server.id=1 database.password=s3cret".into(), "--server-id does not take: give a number"),
        ("database.password=${file:/s3cret:password}".into(), "is a placeholder"),
        ("{\"database.password\": \"s3cret\" \"a\": 1}".into(), ":1: this is not valid JSON or YAML"),
        ("source:\n  password: *s3cret".into(), ":2: "),
        ("source:\n  password: !s3cret\n".into(), "needs quotes"),
        (format!("{{\"a\": {}", "[".repeat(100)), "nested more than 32 deep"),
        ("source:\n  a: &a [x, x]\n  b: [*a, *a]".into(), ":2: "),
        (format!("source:\n  {}:\n    a: b", "k".repeat(257)), ":2: this key is longer than 256 bytes"),
        ("a=b\n".repeat(50_001), ":50001: there are more than 50000 options"),
        ((0..1_000).map(|n| format!("k{n}=v\n")).collect(), ":20: this is not a Flink CDC or Debezium option"),
        (table("'password' = 'it's3cret'"), ":2: a quote here or above is not closed"),
        (table("'password' = \"s3cret\""), ":2: expected 'key' = 'value'"),
        (table("'password' = 's3cret' 'port' = '1'"), ":2: expected 'key' = 'value'"),
        (table("'password' = 's3cret'") + &table("'password' = 's3cret2'"), "differ in their password"),
        (table("'table-name' = 'a|b'"), "write (a|b)"),
        (table("'database-name' = '(?!a).*'"), "use --exclude-databases"),
        (table("'scan.startup.mode' = 'specific-offset'"), "needs scan.startup.specific-offset.gtid-set"),
        (
            table("'scan.startup.mode' = 'initial', 'debezium.snapshot.mode' = 'never'"),
            "disagrees with `scan.startup.mode`",
        ),
        (table("'password' = 's3cret'").replace("mysql-cdc", "jdbc"), "has no table with 'connector' = 'mysql-cdc'"),
        ("column.exclude.list=\"a.b.c\"".into(), "has quotes"),
        ("{\"column.exclude.list\": [\"a\", \"b\"]}".into(), "takes one value"),
        ("{\"our.own.thing\": 1}".into(), "`our.own.thing` is not"),
        ("snapshot.mode=recovery".into(), "takes one of: initial, initial_only"),
        ("database.user=me".into(), "no server is named"),
    ] {
        assert_refused(&with_file("stream", file), words);
    }
    assert_refused(&rowtide(["stream", "--set", "s3cret"]), "--set takes KEY=VALUE");
    assert_refused(&rowtide(["stream", "--set", "hostnme=a"]), "did you mean `hostname`?");
}

#[test]
fn what_would_change_the_data_or_weaken_security_is_refused() {
    let options = [
        "column.mask.with.12.chars=shop.customers.name",
        "column.mask.hash.SHA-256.with.salt.x=shop.customers.name",
        "snapshot.select.statement.overrides=shop.orders",
        "message.key.columns=shop.orders:total",
        "transforms=unwrap",
        "value.converter=io.confluent.connect.avro.AvroConverter",
        "connector.class=io.debezium.connector.postgresql.PostgresConnector",
        "scan.read-changelog-as-append-only.enabled=true",
        "scan.startup.specific-offset.skip-rows=3",
        "database.ssl.truststore=/etc/ca.jks",
    ];
    let run = with_file("stream", options.join("\n"));
    for (option, line) in options.iter().zip(1..) {
        assert_refused(&run, &format!(":{line}: `{}` is ", option.split('=').next().unwrap()));
    }
    let pipeline =
        "source:\n  type: mysql\ntransform:\n  - source-table: shop.orders\n    filter: id > 7\n    description: ''\n";
    assert_refused(&with_file(&format!("decode {SHOP}"), pipeline), "add --set 'transform='");
    with_file(&format!("decode {SHOP} --set transform="), pipeline).success();
}

#[test]
fn a_job_reaches_its_server_and_starts_where_it_says() {
    let server = Server::with_gtids(Version::MySql84, &[]);
    server.execute(
        "CREATE USER cdc IDENTIFIED BY 'it''s -- s3cret/@#' REQUIRE SSL; CREATE USER guest IDENTIFIED BY 'its own';
         GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT, SHOW DATABASES ON *.* TO cdc;
         CREATE DATABASE shop; CREATE DATABASE store;
         CREATE TABLE shop.orders (id INT PRIMARY KEY); CREATE TABLE store.orders LIKE shop.orders;
         CREATE TABLE store.kinds LIKE shop.orders; INSERT INTO store.orders VALUES (0);
         INSERT INTO shop.orders VALUES (1);",
    );
    let (middle, port) = (server.position(), server.port());
    let seen: Option<String> =
        mysql::prelude::Queryable::query_first(&mut server.connect(), "SELECT @@gtid_executed").unwrap();
    server.execute("INSERT INTO store.kinds VALUES (2);");

    let job = |line: &str| rowtide(format!("{line} --config {JOB} --set port={port}").split_whitespace());
    let changes = |flags: &str| {
        let lines = job(&format!("stream --until-caught-up --skip-ops ddl {flags}")).success().lines();
        let mut changes: Vec<_> = lines.iter().map(|line| format!("{}{}", line["op"], line["after"]["id"])).collect();
        changes.sort();
        changes.join(" ").replace('"', "")
    };
    let offset = "--set scan.startup.mode=specific-offset --set scan.startup.specific-offset";
    for (flags, expected) in [
        (String::new(), "r1 r2"),
        (format!("mysql://127.0.0.1:{port}"), "r1 r2"),
        ("--set scan.startup.mode=earliest-offset".into(), "c1 c2"),
        ("--set scan.startup.mode=latest-offset".into(), ""),
        ("--set snapshot.mode=no_data --startup snapshot".into(), "r1 r2"),
        (format!("{offset}.file={} {offset}.pos={}", middle.file, middle.offset), "c2"),
        (format!("{offset}.gtid-set={}", seen.unwrap()), "c2"),
        ("--set scan.startup.mode=timestamp --set scan.startup.timestamp-millis=1000000".into(), "c1 c2"),
        ("--set scan.startup.mode=timestamp --set scan.startup.timestamp-millis=4000000000000".into(), ""),
        ("--set database-name=.* --set table-name=.*".into(), "r0 r1 r2"),
    ] {
        assert_eq!(changes(&flags), expected, "{flags}");
    }
    assert!(job("check").success().stdout.contains("ok"));
    assert_eq!(job("schema").success().stdout.matches("CREATE TABLE").count(), 2);

    for (flags, words) in [
        ("--set jdbc.properties.useSSL=false", "denied"),
        ("--set jdbc.properties.useSSL=false --set database.ssl.mode=verify_identity", "certificate"),
        // The file's password is for its own account.
        (&format!("mysql://guest@127.0.0.1:{port}"), "using password: NO"),
        (&format!("mysql://cdc@127.0.0.1:{port} --set hostname=elsewhere.example"), "using password: NO"),
    ] {
        let run = job(&format!("check {flags}"));
        assert!(run.status == Some(1) && run.stderr.contains(words) && !run.stderr.contains("s3cret"), "{run:?}");
    }
}

#[test]
fn a_file_lets_out_only_the_columns_that_it_means_to() {
    let repeated = "column.exclude.list=shop.orders.total\ndebezium.column.exclude.list=shop.orders.status";
    assert_eq!(
        with_file(&format!("decode {SHOP}"), repeated).success().stdout,
        decode("--exclude-columns total|status")
    );
    let script = "CREATE TABLE o (id INT, status ROW<a INT, total STRING>, customer STRING METADATA FROM 'table_name', \
                  n AS id < 3) WITH ('connector' = 'mysql-cdc', 'database-name' = 'shop', 'table-name' = 'orders')";
    assert_eq!(
        with_file(&format!("decode {SHOP}"), script).success().stdout,
        decode("--tables orders --columns id|status")
    );
}
