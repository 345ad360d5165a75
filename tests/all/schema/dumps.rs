//! `Catalog::load` on what the real dump programs and clients print.

use mysql::prelude::Queryable;
use std::process::Command;

use rowtide::binlog::ServerVersion;
use rowtide::schema::{Catalog, Dump, LoadError, TableName};

use super::facts::{self, Facts};
use crate::support::{Server, SharedServer, Version, test_each_version};

fn run(server: &Server, program: &str, args: &[&str]) -> Vec<u8> {
    let mut command = Command::new(server.programs_dir().join(program));
    command.args(["--no-defaults", "-uroot", "--default-character-set=utf8mb4", "-S"]).arg(server.socket());
    let output = command.args(args).output().unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[track_caller]
fn check(text: &[u8], expected: &Facts, what: impl std::fmt::Debug) {
    let outcome = Catalog::load(text).map_err(|error| error.to_string()).and_then(|c| facts::compare(&c, expected));
    outcome.unwrap_or_else(|problem| panic!("{what:?}: {problem}"));
}

/// The text as editors and shells save it.
fn resaved(text: &[u8]) -> [(&'static str, Vec<u8>); 4] {
    let text = String::from_utf8_lossy(text);
    let wide = format!("\u{FEFF}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    [
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("CR", text.replace('\n', "\r").into()),
        ("BOM", format!("\u{FEFF}{text}").into()),
        ("UTF-16", wide),
    ]
}

/// The facts as a text that names no database gives them.
fn without_database(facts: &Facts) -> Facts {
    let mut facts: Facts = facts.iter().map(|(name, table)| (TableName::new("", &name.table), table.clone())).collect();
    facts
        .values_mut()
        .flat_map(|table| table.foreign_keys.values_mut())
        .for_each(|key| *key = key.replace("shop.", ""));
    facts
}

fn loads_real_output(version: Version) {
    let server = SharedServer::take(version);
    server.execute(include_str!("dumps.sql"));
    if version.is_mariadb() {
        server.execute("CREATE SEQUENCE shop.numbers");
    }
    let mut connection = super::connect(&server);
    let shop = facts::of_server(&mut connection, &["shop"]);
    let both = facts::of_server(&mut connection, &["shop", "café"]);
    let anywhere = without_database(&shop);

    let dumps: [(&[&str], &Facts); 11] = [
        (&["shop"], &shop),
        (&["--no-data", "shop"], &shop),
        (&["--skip-extended-insert", "--complete-insert", "--hex-blob", "--skip-quote-names", "shop"], &shop),
        (&["--compact", "shop"], &anywhere),
        (&["--skip-comments", "--replace", "shop"], &anywhere),
        (&["--routines", "--events", "--add-drop-database", "--databases", "shop", "café"], &both),
        (&["--compact", "--routines", "--databases", "shop", "café"], &both),
        (&["--default-character-set=latin1", "--routines", "shop"], &shop),
        (&["--default-character-set=gbk", "shop"], &shop),
        (&["--default-character-set=sjis", "shop"], &shop),
        (&["--default-character-set=binary", "--databases", "shop"], &shop),
    ];
    for (args, expected) in dumps {
        check(&run(&server, "mysqldump", args), expected, args);
    }
    let dump = run(&server, "mysqldump", &["--no-data", "--routines", "--databases", "shop", "café"]);
    resaved(&dump).iter().for_each(|(how, text)| check(text, &both, how));

    let whole = Catalog::load(&run(&server, "mysqldump", &["--all-databases"])[..]).unwrap();
    assert_eq!(whole.table("café", "menu").unwrap().columns[0].labels, ["crème", "thé"]);
    assert!(whole.table("mysql", "db").is_some());

    // In ANSI mode a table's charset is left out, and must not be taken from its database.
    let ansi = Catalog::load(&run(&server, "mysqldump", &["--compatible=ansi", "--databases", "shop"])[..]).unwrap();
    let table = ansi.table("shop", "odd; name").unwrap();
    assert_eq!(table.columns[1].name, "a`b");
    assert_eq!(table.columns[1].labels, ["it's", "x|y", "a\\b", "乗", ");"]);
    assert_eq!((table.encoding.charset, ansi.tables().count()), (None, shop.len()));

    // Windows-1252, as an older editor saves it.
    let text = String::from_utf8(run(&server, "mysqldump", &["--no-data", "--compact", "café"])).unwrap();
    let error = Catalog::load(&text.chars().map(|c| c as u8).collect::<Vec<_>>()[..]).unwrap_err();
    assert!(matches!(error, LoadError::NotUtf8 { .. }), "{error}");

    let show: String = shop.keys().map(|name| format!("SHOW CREATE TABLE {};", name.quoted())).collect();
    let styles: [&[&str]; 7] =
        [&["--table"], &["--vertical"], &["--batch"], &["-BN"], &["--batch", "--raw"], &["-tvvv"], &["-EN"]];
    for style in styles {
        let pasted = run(&server, "mysql", &[style, &["-e", &show]].concat());
        check(&pasted, &anywhere, style);
        resaved(&pasted).iter().for_each(|(how, text)| check(text, &anywhere, (style, how)));
    }
    let boxed = run(&server, "mysql", &["--table", "-e", &show]);
    let session =
        [b"mysql> use shop\nDatabase changed\nmysql> show create table\n    -> parent;\n", &boxed[..]].concat();
    check(&[&session, &b"1 row in set (0.00 sec)\n\nmysql> "[..]].concat(), &shop, "a session");
    scripts_give_what_the_client_loads(&server);
}

fn scripts_give_what_the_client_loads(server: &Server) {
    let version =
        ServerVersion::parse(&server.connect().query_first::<String, _>("SELECT VERSION()").unwrap().unwrap());
    let scripts = [
        "DELIMITER //\nSET @x = 1;\nCREATE TABLE t (a INT);\nINSERT t VALUES (1);\nALTER TABLE t ADD b INT;\n",
        "delimiter\t$$\nCREATE PROCEDURE p() BEGIN IF 1 THEN DO CASE 1 WHEN 1 THEN 2 END; END IF; CREATE TABLE no (a INT); END;\n\
         CREATE TABLE t (a INT)$$\nCREATE PROCEDURE q() IF 1 THEN DO 1; DROP TABLE t; END IF$$\n",
        "DELIMITER '||'\nCREATE TABLE t (a INT)||\nINSERT t VALUES (1); CREATE TABLE u (b INT)||\n",
        "CREATE TABLE t (a INT, /*!50705 mysql INT, */ /*!80030 newer INT, */ /*M!100100 maria INT, */ /*!40000 b INT, */ c INT);",
        "CREATE TABLE t (a INT)\\g CREATE TABLE u (b INT)\\G\n",
        "SET sql_mode = 'NO_BACKSLASH_ESCAPES,REAL_AS_FLOAT';\nCREATE TABLE t (a ENUM('x\\', 'y'), r REAL);\n\
         SET sql_mode = DEFAULT;\nCREATE TABLE u (a ENUM('x\\'y'));",
    ];
    let folder = crate::support::temp_dir();
    for script in scripts {
        let script = format!("CREATE DATABASE typed CHARSET latin1;\nuse typed\n{script}");
        let path = folder.path().join("script.sql");
        std::fs::write(&path, &script).unwrap();
        server.execute("DROP DATABASE IF EXISTS typed");
        // From 9.4 the client takes its own commands only when asked to.
        let commands: &[_] = if server.version() == Version::MySql96 { &["--commands"] } else { &[] };
        run(server, "mysql", &[commands, &["-e", &format!("source {}", path.display())]].concat());
        let expected = facts::of_server(&mut super::connect(server), &["typed"]);
        let dump = Dump::read(script.as_bytes(), Some(version)).unwrap_or_else(|error| panic!("{script}: {error}"));
        facts::compare(&dump.catalog, &expected).unwrap_or_else(|problem| panic!("{script}: {problem}"));
    }
    let error = Catalog::load(&b"CREATE TABLE t (a INT);\nsource more.sql\n"[..]).unwrap_err();
    assert!(error.to_string().starts_with("line 2: it includes another file"), "{error}");
}

test_each_version!(loads_real_output);
