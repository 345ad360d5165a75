//! Logins, TLS, queries and dumps, on each real server.
#![cfg(feature = "driver")]

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rowtide::binlog::GtidSet;
use rowtide::change::{Filter, Position};
use rowtide::source::read_catalog;
use rowtide::source::server::{ConnectOptions, Connection, Dump, DumpFault, DumpStart, Error, Password, SslMode};

use crate::support::{Server, SharedServer, Version};

const FULL_FRAME: usize = 0xff_ffff;
const HEARTBEAT: u8 = 27;
const XID: u8 = 16;

fn options(server: &Server, user: &str) -> ConnectOptions {
    format!("mysql://{user}@127.0.0.1:{}", server.port()).parse().unwrap()
}

fn open(server: &Server, user: &str) -> Connection {
    Connection::open(&options(server, user)).unwrap()
}

/// Makes an authority, and certificates from it for 127.0.0.1 and for a client.
fn make_certificates(dir: &Path) {
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for (name, more) in [("ca", ""), ("other", ""), ("server", signed), ("client", signed)] {
        let args =
            format!("req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem {more}");
        let output = Command::new("openssl").args(args.split_whitespace()).current_dir(dir).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

fn exercise(version: Version) {
    let dir = crate::support::temp_dir();
    make_certificates(dir.path());
    let file = |option, name| format!("--ssl-{option}={}", dir.path().join(name).display());
    let files = [file("ca", "ca.pem"), file("cert", "server.pem"), file("key", "server.key")];
    let mut settings: Vec<&str> = files.iter().map(String::as_str).collect();
    settings.push("--sql-mode=ANSI,NO_BACKSLASH_ESCAPES");
    if !version.is_mariadb() {
        settings.extend(["--gtid-mode=ON", "--enforce-gtid-consistency"]);
    }
    // This build does not find its own messages, and the kinds of error 1236 differ in nothing else.
    let messages = format!("--lc-messages-dir={}/../share/mysql", version.programs_dir().display());
    if version == Version::MySql57 {
        settings.push(&messages);
    }
    if version == Version::MySql84 {
        settings.push("--mysql-native-password=ON");
    }
    let server = Server::start(version, &settings);
    server.execute(
        "CREATE USER cdc@'%'; GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT, SHOW DATABASES ON *.* TO cdc@'%';
         CREATE DATABASE shop; CREATE TABLE shop.`é``;b` (id INT PRIMARY KEY, body LONGBLOB);
         CREATE VIEW shop.v AS SELECT 1",
    );
    queries(&server);
    inherited_settings(&server);
    dumps(&server);
    tls(&server, dir.path());
    logins(&server);
    interruptions(&server);
}

fn interruptions(server: &Server) {
    let mut cdc = open(server, "cdc");
    let seen = cdc.executed_gtids().unwrap();
    cdc.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
    assert!(matches!(cdc.execute("DO SLEEP(60)"), Err(Error::TimedOut(_))));
    assert!(cdc.execute("DO 1").unwrap_err().is_transient(), "its late answer must not be read");

    let mut dump = dump(server, &DumpStart::After(seen), 15);
    read_to(&mut dump, HEARTBEAT);
    server.crash();
    assert!(failure(dump).is_transient());
}

fn queries(server: &Server) {
    let mut cdc = open(server, "cdc");
    for length in [FULL_FRAME - 5, FULL_FRAME - 4, FULL_FRAME + 1] {
        let rows = cdc.query(format!("SELECT CONCAT(REPEAT('a', {}), 'z')", length - 1)).unwrap();
        let value = rows[0].bytes(0).unwrap().unwrap();
        assert!(value.len() == length && value.ends_with(b"az") && !value.contains(&0));
    }
    let length = FULL_FRAME - "?SELECT LENGTH('') n".len();
    assert_eq!(cdc.query_value::<usize>(format!("SELECT LENGTH('{}') n", "a".repeat(length))).unwrap(), length);

    let error = cdc.query("DO 1; SELECT 2; SELECT * FROM shop.missing; DO 4").unwrap_err();
    assert_eq!(error.server_code(), Some(1146));
    let catalog = read_catalog(&mut cdc, &Filter::default()).unwrap();
    assert_eq!(catalog.tables().map(|table| table.name.to_string()).collect::<Vec<_>>(), ["shop.é`;b"]);
}

/// Sets each as a global and through `init_connect`, and expects a session like one that inherited none of them.
fn inherited_settings(server: &Server) {
    let mut settings = vec!["completion_type = 'RELEASE'", "sql_buffer_result = ON", "foreign_key_checks = OFF"];
    settings.extend(match server.version().is_mariadb() {
        true => &[
            "sql_mode = 'ORACLE,EMPTY_STRING_IS_NULL'",
            "tx_isolation = 'READ-UNCOMMITTED'",
            "tx_read_only = ON",
            "idle_transaction_timeout = 900",
            "max_statement_time = 900",
            "system_versioning_asof = '2001-01-01 00:00:00'",
            "alter_algorithm = 'INSTANT'",
        ][..],
        false => {
            &["transaction_isolation = 'READ-UNCOMMITTED'", "transaction_read_only = ON", "max_execution_time = 900000"]
        }
    });
    let names: Vec<_> = settings.iter().map(|setting| setting.split(' ').next().unwrap()).collect();
    let state = |connection: &mut Connection| -> String {
        connection.query_value(format!("SELECT CONCAT_WS(' ', @@{})", names.join(", @@"))).unwrap()
    };
    let (mut root, usual) = (open(server, "root"), state(&mut open(server, "cdc")));
    root.execute("CREATE TABLE shop.seen (n INT)").unwrap();

    root.execute(format!("SET GLOBAL {}", settings.join(", GLOBAL "))).unwrap();
    assert_eq!(state(&mut open(server, "cdc")), usual);
    root.execute(format!("SET GLOBAL {} = DEFAULT", names.join(" = DEFAULT, GLOBAL "))).unwrap();

    let view = "START TRANSACTION WITH CONSISTENT SNAPSHOT";
    root.execute(format!("SET GLOBAL init_connect = \"SET {}; {view}\"", settings.join(", "))).unwrap();
    let mut cdc = open(server, "cdc");
    assert_eq!(state(&mut cdc), usual);
    for rows in 0..2 {
        assert_eq!(cdc.query_value::<u8>("SELECT COUNT(*) FROM shop.seen").unwrap(), rows);
        root.execute("INSERT INTO shop.seen VALUES (1)").unwrap();
    }
    root.execute("SET GLOBAL init_connect = ''; DROP TABLE shop.seen").unwrap();
}

fn dump(server: &Server, start: &DumpStart, server_id: u32) -> Dump {
    open(server, "cdc").dump(start, server_id, Duration::from_millis(50)).unwrap()
}

/// The events up to and including the first of this kind, without heartbeats on the way.
fn read_to(dump: &mut Dump, kind: u8) -> Vec<Vec<u8>> {
    let mut events: Vec<Vec<u8>> = Vec::new();
    while events.last().is_none_or(|last| last[4] != kind) {
        events.pop_if(|last| last[4] == HEARTBEAT);
        events.push(dump.next_event().unwrap().to_vec());
    }
    events
}

fn failure(mut dump: Dump) -> Error {
    (0..1000).find_map(|_| dump.next_event().err()).expect("the dump fails")
}

#[track_caller]
fn fault(dump: Dump) -> DumpFault {
    match failure(dump) {
        Error::Dump { fault, .. } if fault != DumpFault::Other => fault,
        other => panic!("{other:?}"),
    }
}

fn dumps(server: &Server) {
    let mut cdc = open(server, "cdc");
    server.execute("FLUSH BINARY LOGS");
    let tagged = matches!(server.version(), Version::MySql84 | Version::MySql96);
    let tag = if tagged { "SET gtid_next = 'AUTOMATIC:Blue';" } else { "" };
    server.execute(&format!("{tag} INSERT INTO shop.`é``;b` VALUES (1, '')"));
    let (before, seen) = (cdc.log_end().unwrap(), cdc.executed_gtids().unwrap());
    assert_eq!(seen.has_tags(), tagged);
    assert_eq!(GtidSet::from_binary(&seen.to_binary()).unwrap().has_mysql(), seen.has_mysql());
    server.execute(&format!("{tag} INSERT INTO shop.`é``;b` VALUES (2, REPEAT('x', 17000000))"));
    let at = |file: &str, offset| DumpStart::At(Position::new(file, offset));

    let log = std::fs::read(server.data_dir().join(&*before.file)).unwrap();
    let events = read_to(&mut dump(server, &DumpStart::At(before.clone()), 7), XID);
    assert!(events[0].ends_with(before.file.as_bytes()), "the first rotate has no checksum");
    assert!(events[2..].concat() == log[before.offset as usize..]);
    let events = read_to(&mut dump(server, &DumpStart::After(seen.clone()), 8), XID);
    assert!(log.ends_with(events.last().unwrap()), "an earlier transaction was sent");

    let end = cdc.log_end().unwrap();
    let idle = || {
        let mut dump = dump(server, &at(&end.file, end.offset), 9);
        read_to(&mut dump, HEARTBEAT);
        dump
    };
    let first = idle();
    let second = idle();
    assert_eq!(fault(first), DumpFault::ServerIdClash);
    second.shutdown_handle().shut_down();
    assert!(matches!(failure(second), Error::Stopped));

    assert_eq!(fault(dump(server, &at(&end.file, end.offset + 99), 10)), DumpFault::BadPosition);
    let inside = fault(dump(server, &at(&end.file, end.offset - 1000), 11));
    assert!(matches!(inside, DumpFault::EventTooLarge | DumpFault::BadPosition), "{inside:?}");
    let ahead = cdc.query_value::<String>("SELECT @@server_uuid").map_or("0-1-999".into(), |uuid| uuid + ":1-999");
    let ahead = DumpStart::After(cdc.executed_gtids().unwrap().union(&ahead.parse().unwrap()));
    assert_eq!(fault(dump(server, &ahead, 12)), DumpFault::AheadOfServer);

    let oldest = cdc.log_files().unwrap().remove(0).name;
    server.purge_logs_before(&end.file);
    let purged = cdc.purged_gtids().unwrap();
    assert!(!purged.is_empty() && purged.is_subset(&seen) && purged != seen);
    assert_eq!(fault(dump(server, &at(&oldest, 4), 13)), DumpFault::Purged);
    assert_eq!(fault(dump(server, &DumpStart::After(GtidSet::default()), 14)), DumpFault::Purged);
}

fn tls(server: &Server, dir: &Path) {
    server.execute("CREATE USER certified@'%' REQUIRE X509");
    let attempt = |user, host: &str, mode, ca: &str, client: bool| {
        let mut options = options(server, user);
        (options.host, options.ssl_mode, options.ssl_ca) = (host.into(), Some(mode), Some(dir.join(ca)));
        (options.ssl_cert, options.ssl_key) = client.then(|| (dir.join("client.pem"), dir.join("client.key"))).unzip();
        Connection::open(&options).map(|connection| connection.is_encrypted()).map_err(|error| error.to_string())
    };
    assert_eq!(attempt("cdc", "127.0.0.1", SslMode::Disabled, "ca.pem", false), Ok(false));
    if server.version() == Version::MySql57 {
        // This build has no cipher that rustls accepts.
        assert_eq!(attempt("cdc", "127.0.0.1", SslMode::Preferred, "ca.pem", false), Ok(false));
        let error = attempt("cdc", "127.0.0.1", SslMode::Required, "ca.pem", false).unwrap_err();
        return assert!(error.contains("ssl_mode"), "{error}");
    }
    assert_eq!(attempt("cdc", "127.0.0.1", SslMode::Required, "other.pem", false), Ok(true));
    assert_eq!(attempt("cdc", "localhost", SslMode::VerifyCa, "ca.pem", false), Ok(true));
    assert_eq!(attempt("certified", "127.0.0.1", SslMode::VerifyIdentity, "ca.pem", true), Ok(true));
    assert!(
        attempt("certified", "127.0.0.1", SslMode::VerifyIdentity, "ca.pem", false).unwrap_err().contains("denied")
    );
    assert!(attempt("cdc", "127.0.0.1", SslMode::VerifyCa, "other.pem", false).unwrap_err().contains("ssl_ca"));
    assert!(attempt("cdc", "localhost", SslMode::VerifyIdentity, "ca.pem", false).unwrap_err().contains("verify-ca"));
}

fn logins(server: &Server) {
    let plugins: &[&str] = match server.version() {
        Version::MySql57 => &["mysql_native_password"],
        Version::MySql96 => &["caching_sha2_password", "sha256_password"],
        Version::MariaDb => &["mysql_native_password", "ed25519"],
        Version::MariaDb118 => &["mysql_native_password", "ed25519", "parsec"],
        _ => &["mysql_native_password", "caching_sha2_password", "sha256_password"],
    };
    if server.version().is_mariadb() {
        server.execute("INSTALL SONAME 'auth_ed25519'");
    }
    if server.version() == Version::MariaDb118 {
        server.execute("INSTALL SONAME 'auth_parsec'");
    }
    for (plugin, password) in
        plugins.iter().flat_map(|plugin| ["", "pä@ss", &"long".repeat(40)].map(|p| (plugin, p.to_owned())))
    {
        let secret = match server.version() {
            Version::MariaDb | Version::MariaDb118 if password.is_empty() && !plugin.starts_with("mysql") => continue,
            Version::MariaDb | Version::MariaDb118 => format!("USING PASSWORD('{password}')"),
            _ => format!("BY '{password}'"),
        };
        server.execute(&format!("DROP USER IF EXISTS u@'%'; CREATE USER u@'%' IDENTIFIED WITH {plugin} {secret}"));
        for (mode, socket) in [(Some(SslMode::Disabled), None), (None, None), (None, Some(server.socket()))] {
            let mut options = options(server, "u");
            (options.ssl_mode, options.socket, options.password) = (mode, socket, Some(Password::new(&*password)));
            // This empties the cache, so that the first login is a full one and the second a fast one.
            server.execute("FLUSH PRIVILEGES");
            for _ in 0..2 {
                Connection::open(&options).unwrap_or_else(|error| panic!("{plugin} {password:?} {options:?}: {error}"));
            }
            if *plugin == "caching_sha2_password" {
                server.execute("FLUSH PRIVILEGES");
                options.server_public_key = Some(server.data_dir().join("public_key.pem"));
                Connection::open(&options).unwrap();
            }
            options.password = Some(Password::new("wrong"));
            let error = Connection::open(&options).unwrap_err();
            assert_eq!((error.server_code(), error.is_transient()), (Some(1045), false), "{error}");
        }
    }
}

crate::support::test_each_version!(exercise);

#[test]
fn mariadb_proves_its_own_certificate_through_the_password() {
    let server =
        Server::start(Version::MariaDb118, &["--plugin-load-add=auth_ed25519", "--plugin-load-add=auth_parsec"]);
    let dir = crate::support::temp_dir();
    make_certificates(dir.path());
    let attempt = |user: &str, ca: Option<&str>| {
        let mut options = options(&server, user);
        (options.ssl_mode, options.ssl_ca) = (Some(SslMode::VerifyIdentity), ca.map(|name| dir.path().join(name)));
        Connection::open(&options).map(|connection| connection.is_encrypted()).map_err(|error| error.to_string())
    };
    for plugin in ["mysql_native_password", "ed25519", "parsec"] {
        server.execute(&format!("CREATE USER {plugin} IDENTIFIED VIA {plugin} USING PASSWORD('secret')"));
        assert_eq!(attempt(&format!("{plugin}:secret"), None), Ok(true), "{plugin}");
        assert!(attempt(&format!("{plugin}:wrong"), None).unwrap_err().contains("error 1045"));
    }
    assert!(attempt("root", None).unwrap_err().contains("an account with a password"));
    assert!(attempt("parsec:secret", Some("ca.pem")).unwrap_err().contains("leave out ConnectOptions::ssl_ca"));

    // The password stands in for an authority only where the certificate has none.
    let file = |option, name| format!("--ssl-{option}={}", dir.path().join(name).display());
    server.restart(&[&file("cert", "other.pem"), &file("key", "other.key")]);
    assert_eq!(attempt("parsec:secret", None), Ok(true));
    server.restart(&[&file("cert", "server.pem"), &file("key", "server.key")]);
    assert!(attempt("parsec:secret", None).unwrap_err().contains("pass the authority"));
}

#[test]
fn mysql_5_6_is_refused_by_name() {
    let server = Server::start(Version::MariaDb, &["--version=5.6.51-log"]);
    let error = open(&server, "root").log_end().unwrap_err().to_string();
    assert!(error.contains("MySQL 5.6.51 is too old"), "{error}");
}

#[test]
fn an_unknown_user_is_not_blamed_on_a_plugin() {
    let server = SharedServer::take(Version::MySql84);
    // The server picks a plugin at random for each name that it does not know.
    let refusals = (0..100).map(|n| Connection::open(&options(&server, &format!("typo{n}:x"))).unwrap_err());
    let error = refusals.into_iter().find(|error| error.server_code() == Some(1524)).expect("a missing plugin");
    assert!(error.to_string().contains("check the user's name"), "{error}");
}
