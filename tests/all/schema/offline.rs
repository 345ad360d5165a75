//! What needs no server: releases that cannot be installed, limits, and damaged text.

use std::io::Read;

use rowtide::binlog::{Column, ColumnType, ServerVersion};
use rowtide::schema::{Catalog, Effect, Statement};

use super::facts::Facts;
use super::generate::Generator;
use crate::support::Version;

fn apply(catalog: &mut Catalog, sql: impl AsRef<[u8]>) -> Effect {
    catalog.apply(&Statement::new(sql.as_ref(), "d", ServerVersion::parse("8.4.2")))
}

fn load_error(text: impl Read) -> String {
    Catalog::load(text).map_or_else(|error| error.to_string(), |catalog| catalog.to_sql())
}

/// The names that rows get: `?` for a column shown without one, and none for a hidden column.
fn names_on(version: &str, columns: &str, logged: &[ColumnType]) -> Option<String> {
    let catalog = Catalog::load(format!("CREATE TABLE t ({columns}, INDEX ((a + 1)))").as_bytes()).unwrap();
    let logged: Vec<_> = logged.iter().map(|&kind| Column { kind, nullable: true, hint: Default::default() }).collect();
    let layout = catalog.table("d", "t").unwrap().layout(&logged, ServerVersion::parse(version)).ok()?;
    Some(layout.hints.iter().filter(|hint| !hint.internal).map(|hint| hint.name.as_deref().unwrap_or("?")).collect())
}

#[test]
fn early_functional_indexes_can_stand_between_columns() {
    let [int, big] = [4, 8].map(|bytes| ColumnType::Integer { bytes });
    let text = ColumnType::Blob { length_bytes: 2, compressed: false };
    assert_eq!(names_on("8.0.17", "a INT, b TEXT", &[int, big, text]).unwrap(), "ab");
    assert_eq!(names_on("8.0.13", "a INT, b TEXT", &[int, text, big]).unwrap(), "ab");
    assert_eq!(names_on("8.0.17", "a INT, b BIGINT, c TEXT", &[int, big, big, text]).unwrap(), "a??c");
    assert_eq!(names_on("8.0.17", "a INT, b BIGINT", &[int, big, big]).unwrap(), "a??");
    assert_eq!(names_on("8.0.17", "a INT, b TEXT", &[text, big, int]), None);
    assert_eq!(names_on("8.0.18", "a INT, b TEXT", &[int, big, text]), None);
    assert_eq!(names_on("8.0.18", "a INT, b BIGINT", &[int, big, big]).unwrap(), "ab");
}

#[test]
fn a_table_printed_without_its_options_inherits_no_charset() {
    let mut catalog = Catalog::load(&b"CREATE DATABASE d CHARACTER SET latin1"[..]).unwrap();
    let sql = b"CREATE TABLE \"t\" (\n  \"a\" text DEFAULT NULL\n)";
    let ansi = Statement { sql_mode: 1 << 18 | 1 << 2, ..Statement::new(sql, "d", ServerVersion::parse("8.4.2")) };
    for (in_transaction, charset) in [(false, Some("latin1")), (true, None)] {
        catalog.apply(&Statement { in_transaction, ..ansi });
        assert_eq!(catalog.table("d", "t").unwrap().columns[0].encoding.charset.map(|c| c.name()), charset);
    }
}

#[test]
fn only_a_statement_that_may_touch_a_table_is_unreadable() {
    let known = Catalog::load(&b"CREATE DATABASE d; CREATE TABLE d.orders (a INT)"[..]).unwrap();
    for sql in [
        "CREATE COMPRESSION_DICTIONARY IF NOT EXISTS words ('one' 'two')",
        "DROP COMPRESSION_DICTIONARY words",
        "CREATE MASKING POLICY p(a) CASE WHEN CURRENT_ROLE_IN('admin') THEN a ELSE REPLACE(a, '1', '*') END",
        "DROP MASKING POLICY IF EXISTS p",
        "DENY INSERT, UPDATE ON TABLE d.orders TO u IDENTIFIED BY 'secret'",
        "CREATE OR REPLACE VAULT d.keys WITH TOKEN 'secret' COMMENT 'no TABLE here'",
        "ALTER WIDGET w SET label = REPLACE(secret, 'a', 'b')",
        "ROTATE KEYRING USING secret",
    ] {
        let mut catalog = known.clone();
        let effect = apply(&mut catalog, sql);
        assert!(matches!(effect, Effect::Nothing | Effect::Ddl { unlogged_rows: false, .. }), "{sql}: {effect:?}");
        assert!(catalog == known && !format!("{effect:?}").contains("secret"), "{sql}");
    }
    for sql in [
        "CREATE SHARDED TABLE other (a INT) TOKEN 'secret'",
        "FLASHBACK TABLE other TO BEFORE DROP",
        "MERGE INTO other USING x ON secret",
        "SHRINK `orders` BY 'secret'",
        "UNDROP e.other",
        "RESTORE d",
        "CREATE EXPIRY e ON d.orders",
        "DROP DOMAIN price CASCADE",
        "ROTATE KEYRING 'secret",
    ] {
        let effect = apply(&mut known.clone(), sql);
        assert!(matches!(effect, Effect::Unreadable { .. }) && !format!("{effect:?}").contains("secret"), "{sql}");
    }
    let inside = Statement { in_transaction: true, ..Statement::new(b"PUT x", "d", ServerVersion::parse("8.4.2")) };
    assert!(matches!(known.effect(&inside), Effect::Unreadable { .. }));
}

#[test]
fn syntax_of_releases_that_cannot_be_installed() {
    let table = |sql: &str| {
        let mut catalog = Catalog::default();
        sql.split(';').for_each(|sql| assert!(matches!(apply(&mut catalog, sql), Effect::Ddl { .. }), "{sql}"));
        catalog.table("d", "t").cloned()
    };
    let plain = table("CREATE TABLE t (a LONGTEXT NOT NULL)");
    for sql in [
        "CREATE TABLE t (a XMLTYPE NOT NULL)",
        "CREATE TABLE t (a LONGTEXT MASKING POLICY p NOT NULL); ALTER TABLE t ALTER a DROP MASKING POLICY",
        "CREATE TABLE t (a LONGTEXT); ALTER TABLE t ALTER COLUMN a SET MASKING POLICY `p`, MODIFY a LONGTEXT NOT NULL",
        "CREATE EXTERNAL TABLE t (a LONGTEXT NOT NULL EXTERNAL_FORMAT '%Y') FILE_FORMAT = (FORMAT csv) FILES (URI 'x')",
    ] {
        assert_eq!(table(sql), plain, "{sql}");
    }
    assert_eq!(table("CREATE TABLE t (vector VECTOR(3), VECTOR near (vector))").unwrap().keys[0].name, "near");
    assert_eq!(table("CREATE EXTERNAL TABLE t FILES = (URI = 'x')"), None);
}

#[test]
fn unnamed_foreign_keys_are_found_under_the_names_of_either_release() {
    let create = "CREATE TABLE t (a INT, b INT, FOREIGN KEY (a) REFERENCES p (a), FOREIGN KEY (b) REFERENCES p (b))";
    for (creator, clause, left) in [
        ("12.1.2", "FOREIGN KEY `1`", &["2"][..]),
        ("12.1.2", "CONSTRAINT `2`, ADD FOREIGN KEY (a) REFERENCES q (a)", &["1", "3"]),
        ("12.1.2", "FOREIGN KEY t_ibfk_1", &["2"]),
        ("12.1.2", "FOREIGN KEY IF EXISTS t_ibfk_1", &["1", "2"]),
        ("11.8.2", "FOREIGN KEY `1`", &["t_ibfk_2"]),
        ("11.8.2", "CONSTRAINT `2`", &["t_ibfk_1"]),
    ] {
        let mut catalog = Catalog::default();
        for (sql, release) in [(create, creator), (&format!("ALTER TABLE t DROP {clause}"), "12.1.2")] {
            catalog.apply(&Statement::new(sql.as_bytes(), "d", ServerVersion::parse(&format!("{release}-MariaDB"))));
        }
        let names: Vec<_> = catalog.table("d", "t").unwrap().foreign_keys.iter().map(|key| &key.name).collect();
        assert_eq!(names, left, "{creator}: {clause}");
    }
}

#[test]
fn any_nesting_is_read_and_too_large_a_table_is_refused() {
    let mut catalog = Catalog::default();
    let nested = format!("{}1{}", "(".repeat(100_000), ")".repeat(100_000));
    apply(&mut catalog, format!("CREATE TABLE t (a INT CHECK {nested}, b INT AS {nested})"));
    assert_eq!(catalog.table("d", "t").unwrap().columns.len(), 2);

    let list =
        |count: usize, item: &str| (0..count).map(|n| item.replace('#', &n.to_string())).collect::<Vec<_>>().join(",");
    for (items, words) in [
        (list(4_097, "c# INT"), "1 to 4096"),
        (list(10_002, "c# INT"), "more than 10000 clauses"),
        (list(1_001, "KEY (a)") + ", a INT", "more than 1000 keys"),
        (format!("a INT, KEY ({})", list(33, "a")), "more than 32 parts"),
        (format!("a ENUM({})", list(250_000, "''")), "more than 250000 items"),
        ("a".repeat(257) + " INT", "more than 256 characters"),
        ("a INT CHECK ".to_owned() + &"(".repeat(100_000), "found the end"),
    ] {
        let effect = apply(&mut catalog, format!("CREATE TABLE u ({items})"));
        assert!(matches!(&effect, Effect::Unreadable { reason, .. } if reason.contains(words)), "{words}");
    }
    assert!(catalog.table("d", "t").is_some());
}

#[test]
fn a_dump_may_have_any_amount_of_data_but_no_endless_definition() {
    let filler = || std::io::repeat(b'x').take(40 << 20);
    let dump = b"INSERT INTO t VALUES ('".chain(filler()).chain(&b"');\nCREATE TABLE t (a INT);"[..]);
    assert_eq!(Catalog::load(dump).unwrap().tables().count(), 1);
    assert!(
        load_error(b"\nCREATE TABLE t (a INT) COMMENT '".chain(filler()))
            .starts_with("line 2: the statement is longer")
    );
}

#[test]
fn a_doubtful_dump_gets_a_message() {
    for (text, words) in [
        (&b""[..], "no CREATE TABLE"),
        (b"\x1F\x8B\x08\0'\xFF", "uncompressed"),
        (b"\nCREATE TABLE t (\n  a INT,\n  b NUMBR\n);", "line 4: expected a column type"),
        (b"CREATE TABLE t (a INT);\nINSERT INTO t VALUES ('cut", "line 2: a quote or comment is never closed"),
        (b"CREATE TABLE t (a INT);\nCREATE TABLE t (b INT);", "line 2: t is defined a second time"),
        (b"CREATE TABLE t (a ENUM('th\xE9'));", "save the file as UTF-8"),
    ] {
        assert!(load_error(text).contains(words), "{}", load_error(text));
    }
    let pasted = Catalog::load("CREATE TABLE t (\n\u{A0}\u{A0}a\u{A0}INT)".as_bytes()).unwrap();
    assert_eq!(pasted.table("d", "t").unwrap().columns[0].name, "a");
    let stated = Catalog::load(&b"set names latin1; create table t (th\xE9 int) -- caf\xE9\r;"[..]).unwrap();
    assert_eq!(stated.table("d", "t").unwrap().columns[0].name, "thé");
}

/// Random statements with bytes changed, cut and repeated. A checkpoint must be able to hold whatever they leave.
#[test]
fn damaged_statements_leave_a_catalog_that_reads_back() {
    let facts = Facts::new();
    for seed in super::seeds(0..300) {
        let (mut rng, mut catalog) = (fastrand::Rng::with_seed(seed), Catalog::default());
        let version = Version::ALL[seed as usize % Version::ALL.len()];
        for template in ["CREATE TABLE missing (missing INT, <column>, <key>) <options>", "<statement>", "<statement>"]
        {
            let mut sql = Generator::new(&mut rng, version, &facts).expand(template).into_bytes();
            for _ in 0..rng.usize(..3) {
                let at = rng.usize(..=sql.len());
                let removed = at..sql.len().min(at + rng.usize(..3));
                sql.splice(removed, rng.choice(b"'\"`\\(),;/*-# \n\r\0\xFF0a".iter().copied()));
            }
            _ = Catalog::load(&sql[..]);
            apply(&mut catalog, &sql);
            let printed = catalog.to_sql();
            let reloaded = Catalog::load(printed.as_bytes()).map_err(|error| error.to_string());
            assert!(
                reloaded.as_ref() == Ok(&catalog),
                "seed {seed}: {}\n{printed}{:?}",
                sql.escape_ascii(),
                reloaded.err()
            );
        }
    }
}

/// Also a measurement: `cargo test --release --test all many_tables -- --nocapture` prints times for larger sizes.
#[test]
fn many_tables_and_statements() {
    let sizes: &[usize] = if cfg!(debug_assertions) { &[1000] } else { &[10_000, 100_000] };
    for &tables in sizes {
        let (mut catalog, start) = (Catalog::default(), std::time::Instant::now());
        let mut run = |sql: String| {
            // The decoder keeps the catalog as it was, in case the transaction fails.
            let _earlier = catalog.clone();
            assert!(matches!(apply(&mut catalog, &sql), Effect::Ddl { .. }), "{sql}");
        };
        run("CREATE DATABASE d CHARACTER SET utf8mb4".into());
        for n in 0..tables {
            run(format!(
                "CREATE TABLE t{n} (id BIGINT PRIMARY KEY, parent BIGINT, name VARCHAR(80), state ENUM('a', 'b'), \
                 total DECIMAL(9, 2), made DATETIME, KEY (name), FOREIGN KEY (parent) REFERENCES t0 (id))"
            ));
        }
        for n in (0..tables).chain(0..tables) {
            run(format!("ALTER TABLE t{n} ADD extra INT AFTER id"));
            run(format!("CREATE TABLE new{n} LIKE t{n}"));
            run(format!("ALTER TABLE t{n} DROP extra, MODIFY name VARCHAR(90)"));
            run(format!("RENAME TABLE new{n} TO old{n}"));
            run(format!("DROP TABLE old{n}"));
        }
        println!("{tables} tables, then {} statements: {:.1?}", tables * 10, start.elapsed());
        let start = std::time::Instant::now();
        assert!(Catalog::load(catalog.to_sql().as_bytes()).unwrap() == catalog);
        println!("printed and loaded again: {:.1?}", start.elapsed());
    }
}
