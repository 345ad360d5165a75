//! `rowtide schema --as flink`, and the way from MySQL through Kafka into a real Flink job.

#![cfg(feature = "cli")]

use crate::support::{SharedServer, Version, rowtide};

const TEXT: &str = "CAST($ AS CHAR)";
const BITS: &str = "CAST($ + 0 AS CHAR)";
const REAL: &str = "$ + 0e0";
const HEX: &str = "HEX($)";
const CLOCK: &str = "DATE_FORMAT($, '%Y-%m-%d %H:%i:%s.%f')";
const SHAPE: &str = "CONCAT(ST_SRID($), ',', HEX(SUBSTRING($, 5)))";

/// Each type, its Flink type, two values at its edges, and how MySQL spells `$` as tests/flink/RunSql.java does.
#[rustfmt::skip]
const KINDS: &[(&str, &str, [&str; 2], &str)] = &[
    ("BOOLEAN", "TINYINT", ["1", "-128"], TEXT),
    ("TINYINT UNSIGNED", "SMALLINT", ["0", "255"], TEXT),
    ("SMALLINT", "SMALLINT", ["-32768", "32767"], TEXT),
    ("SMALLINT UNSIGNED", "INT", ["0", "65535"], TEXT),
    ("MEDIUMINT UNSIGNED", "INT", ["0", "16777215"], TEXT),
    ("INT", "INT", ["-2147483648", "2147483647"], TEXT),
    ("INT UNSIGNED", "BIGINT", ["0", "4294967295"], TEXT),
    ("BIGINT", "BIGINT", ["-9223372036854775808", "9223372036854775807"], TEXT),
    ("BIGINT UNSIGNED", "DECIMAL(20, 0)", ["9223372036854775809", "18446744073709551615"], TEXT),
    ("BIT(1)", "TINYINT", ["0", "1"], BITS),
    ("BIT(8)", "SMALLINT", ["128", "255"], BITS),
    ("BIT(64)", "DECIMAL(20, 0)", ["1", "18446744073709551615"], BITS),
    ("YEAR", "SMALLINT", ["0", "2155"], BITS),
    ("FLOAT", "FLOAT", ["1.2345678", "-3.4028234e38"], REAL),
    ("DOUBLE", "DOUBLE", ["5e-324", "1.7976931348623157e308"], REAL),
    ("DECIMAL(38, 10)", "DECIMAL(38, 10)", ["-0.5", "9999999999999999999999999999.9999999999"], TEXT),
    ("DECIMAL(65, 30)", "STRING", ["1.5", "-99999999999999999999999999999999999.000000000000000000000000000001"], TEXT),
    ("DATE", "DATE", ["'0001-01-01'", "'9999-12-31'"], TEXT),
    ("DATE DEFAULT '0000-00-00'", "STRING", ["'0000-00-00'", "'2024-02-29'"], TEXT),
    ("TIME(6)", "STRING", ["'-838:59:59'", "'24:00:00.000001'"], TEXT),
    ("DATETIME", "TIMESTAMP(0)", ["'1582-10-10 00:00:00'", "'2024-03-31 02:30:00'"], CLOCK),
    ("DATETIME(6)", "TIMESTAMP(6)", ["'0001-01-01 00:00:00.000001'", "'9999-12-31 23:59:59.999999'"], CLOCK),
    ("TIMESTAMP(6) NULL", "TIMESTAMP_LTZ(6)", ["'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999999'"], CLOCK),
    ("CHAR(5) CHARSET latin1", "STRING", ["''", "'é€'"], TEXT),
    ("VARCHAR(20)", "STRING", ["'12.50'", r#"'😀 "\\ '"#], TEXT),
    ("LONGTEXT CHARSET gbk", "STRING", ["'河边'", "REPEAT('书', 5000)"], TEXT),
    ("ENUM('a,b', '1')", "STRING", ["'a,b'", "'1'"], TEXT),
    ("SET('x', 'y')", "STRING", ["''", "'x,y'"], TEXT),
    ("JSON", "STRING", ["'12.50'", r#"'{"a": [1e20, null, "é"]}'"#], TEXT),
    ("BINARY(4)", "BYTES", ["''", "X'FBFF'"], HEX),
    ("VARBINARY(4)", "BYTES", ["''", "X'00FF00'"], HEX),
    ("BLOB", "BYTES", ["X'80'", "REPEAT(X'FE', 5000)"], HEX),
    ("GEOMETRY", "ROW<`srid` BIGINT, `wkb` BYTES>", ["POINT(1, 2)", "ST_GeomFromText('LINESTRING(1 2, 3 4)', 4326)"], SHAPE),
    ("VECTOR(3)", "ARRAY<FLOAT>", ["TO_VECTOR('[1]')", "TO_VECTOR('[0.1, -2e30, 16777216]')"], HEX),
];

const SESSION: &str = "SET sql_mode = '', time_zone = '+00:00';";

/// One piece for each kind's column, joined by commas.
fn each_kind(piece: impl Fn(String, &(&str, &str, [&str; 2], &str)) -> String) -> String {
    KINDS.iter().enumerate().map(|(index, kind)| piece(format!("c{index}"), kind)).collect::<Vec<_>>().join(", ")
}

fn server_with_tables() -> SharedServer {
    let server = SharedServer::take(Version::MySql96);
    server.execute(&format!(
        "{SESSION} CREATE DATABASE shop; USE shop;
         CREATE TABLE kinds (id INT PRIMARY KEY, {});
         CREATE TABLE `order's` (id BIGINT UNSIGNED PRIMARY KEY, `a``b` ENUM('new', 'paid', 'sent'), total DECIMAL(12, 2))",
        each_kind(|name, kind| format!("{name} {}", kind.0))
    ));
    server
}

#[test]
fn tables_have_types_that_hold_every_value() {
    let server = server_with_tables();
    let flags = ["--brokers", "k:1", "--topic-prefix", "live", "--exclude-columns", "total|kinds.id"];
    let sql = rowtide(["schema", &server.url(), "--as", "flink"].into_iter().chain(flags)).success().stdout;
    let kinds = each_kind(|name, kind| format!("`{name}` {}", kind.1));
    let one_line = sql.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        &format!("CREATE TABLE `shop`.`kinds` ( {kinds} ) WITH ( 'connector' = 'kafka', 'topic' = 'live.shop.kinds',"),
        "`shop`.`order's` ( `id` DECIMAL(20, 0), `a``b` STRING, PRIMARY KEY (`id`) NOT ENFORCED ) WITH",
        "'properties.bootstrap.servers' = 'k:1', 'properties.isolation.level' = 'read_committed'",
    ] {
        assert!(one_line.contains(expected), "{expected}\n{sql}");
    }
}

#[cfg(feature = "kafka")]
mod through_kafka {
    use std::collections::BTreeMap;
    use std::fs;
    use std::process::Command;

    use mysql::prelude::Queryable;

    use super::*;
    use crate::support::kafka::Broker;
    use crate::support::{Run, temp_dir};

    const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/flink");

    /// The rows that a query's changelog leaves, and how many of each.
    fn replay(changelog: &str, query: &str) -> BTreeMap<Vec<String>, i32> {
        let mut rows = BTreeMap::new();
        for line in changelog.lines().filter_map(|line| line.strip_prefix(query)?.strip_prefix('\t')) {
            let row = line.split('\t').skip(1).enumerate().map(comparable).collect();
            *rows.entry(row).or_default() += if line.starts_with('+') { 1 } else { -1 };
        }
        rows.retain(|_, count| *count != 0);
        rows
    }

    /// Java and MySQL spell the same double differently, so those are compared by value.
    fn comparable((index, text): (usize, &str)) -> String {
        let is_real = index.checked_sub(1).is_some_and(|kind| KINDS[kind].3 == REAL);
        text.parse::<f64>().ok().filter(|_| is_real).map_or(text.into(), |number| format!("{number:e}"))
    }

    #[test]
    fn a_flink_job_sees_what_mysql_holds() {
        let (server, folder) = (server_with_tables(), temp_dir());
        let broker = Broker::start(&["num.partitions=3"]);
        let stream = || {
            rowtide(["stream", &server.url(), "--to", &broker.url(), "--skip-ops", "t,ddl", "--until-caught-up"])
                .success()
        };
        let insert = |first: u32| {
            let [low, high] = [0, 1].map(|edge| each_kind(|_, kind| kind.2[edge].into()));
            let nulls = each_kind(|_, _| "NULL".into());
            format!(
            "{SESSION} USE shop; INSERT INTO kinds VALUES ({first}, {low}), ({first} + 1, {high}), ({first} + 2, {nulls});
             INSERT INTO `order's` WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
             SELECT 18446744073709000000 + {first} * 1000 + i, 1 + i % 3, i * 1.07 FROM n;"
        )
        };
        // The first run takes a snapshot, and the second follows the log.
        server.execute(&insert(10));
        stream();
        server.execute(&format!(
            "{} UPDATE kinds SET id = id + 100, c0 = 7 WHERE id = 11; DELETE FROM kinds WHERE id = 22;
         UPDATE `order's` SET `a``b` = 'sent', total = -total WHERE id % 7 = 0;
         UPDATE `order's` SET id = id - 500000 WHERE id % 11 = 0; DELETE FROM `order's` WHERE id % 13 = 0;",
            insert(20)
        ));
        stream();

        let tables =
            rowtide(["schema", &server.url(), "--as", "flink", "--brokers", &broker.address()]).success().stdout;
        let to_the_end = "/*+ OPTIONS('scan.bounded.mode' = 'latest-offset') */";
        let aggregate =
            format!("SELECT `a``b`, COUNT(*), SUM(total), MAX(id) FROM shop.`order's` {to_the_end} GROUP BY `a``b`");
        let job = folder.path().join("job.sql");
        fs::write(&job, format!("{tables}{aggregate};\nSELECT * FROM shop.kinds {to_the_end};\n")).unwrap();
        let changelog = Run::of(Command::new(SCRIPT).arg("sql").arg(job)).success().stdout;

        let mut connection = server.connect();
        connection.query_drop(SESSION).unwrap();
        let every_value = format!("SELECT id, {} FROM shop.kinds", each_kind(|name, kind| kind.3.replace('$', &name)));
        for (query, sql, count) in [("0", aggregate, 3), ("1", every_value, 5)] {
            let text = |(index, value)| {
                comparable((index, &mysql::from_value::<Option<String>>(value).unwrap_or("null".into())))
            };
            let rows = connection
                .query_map(sql, |row: mysql::Row| (row.unwrap().into_iter().enumerate().map(text).collect(), 1));
            let expected = BTreeMap::from_iter(rows.unwrap());
            assert_eq!(expected.len(), count);
            assert_eq!(replay(&changelog, query), expected);
        }
    }
}
