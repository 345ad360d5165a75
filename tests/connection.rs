//! Logins, TLS, queries and dumps, on each real server.
#![cfg(feature = "driver")]

mod support;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rowtide::binlog::GtidSet;
use rowtide::protocol::Parameter;
use rowtide::source::server::{
    ConnectOptions, Connection, Dump, DumpFault, DumpOptions, DumpStart, Error, GtidMode, Password, Recovery, SslMode,
};
use support::{Server, Version};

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
    let dir = support::temp_dir();
    make_certificates(dir.path());
    let file = |option, name| format!("--ssl-{option}={}", dir.path().join(name).display());
    let files = [file("ca", "ca.pem"), file("cert", "server.pem"), file("key", "server.key")];
    let mut settings: Vec<&str> = files.iter().map(String::as_str).collect();
    settings.push("--sql-mode=ANSI,NO_BACKSLASH_ESCAPES");
    if version != Version::MariaDb {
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
    dumps(&server);
    tls(&server, dir.path());
    logins(&server);
    interruptions(&server);
}

fn interruptions(server: &Server) {
    let mut cdc = open(server, "cdc");
    let end = cdc.log_end().unwrap();
    cdc.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
    assert!(matches!(cdc.execute("DO SLEEP(60)"), Err(Error::TimedOut(_))));
    assert_eq!(cdc.execute("DO 1").unwrap_err().recovery(), Recovery::Retry, "its late answer must not be read");

    let mut dump = dump(server, &DumpStart::After(end.gtids), 15, true);
    while dump.next_event().unwrap().unwrap()[4] != HEARTBEAT {}
    while dump.buffered_event().is_some() {}
    assert!(!dump.has_buffered_event());
    server.crash();
    assert_eq!(drain(dump).unwrap_err().recovery(), Recovery::Retry);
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

    let statement = cdc.prepare("SELECT CAST(? AS UNSIGNED), ?, HEX(?), DATE '2025-01-02', 1.5e0").unwrap();
    let mut values = Vec::new();
    let parameters = [Parameter::Unsigned(u64::MAX), Parameter::Null, Parameter::Bytes(b"\xff\0")];
    cdc.for_each_row(&statement, &parameters, |row| {
        values.extend(row.values().map(|value| value.unwrap().map(Vec::from)));
        Ok::<_, Error>(())
    })
    .unwrap();
    let expected: [Option<&[u8]>; 5] =
        [Some(&[255; 8]), None, Some(b"FF00"), Some(&[233, 7, 1, 2]), Some(&1.5f64.to_le_bytes())];
    assert_eq!(values, expected.map(|value| value.map(Vec::from)));
    cdc.close_statement(statement).unwrap();

    let mut finished = 0;
    let error = cdc.query_each("DO 1; SELECT 2; SELECT * FROM shop.missing; DO 4", |_| finished += 1).unwrap_err();
    assert_eq!((finished, error.server_code()), (2, Some(1146)));
    let tables = cdc.table_definitions(|database, _| database == "shop").unwrap();
    assert!(tables.len() == 1 && tables[0].sql.starts_with("CREATE TABLE `é``;b` (\n  `id`".as_bytes()), "{tables:?}");
    assert!(cdc.database_definitions().unwrap().iter().any(|database| database.name == "shop"));
    assert_eq!((cdc.identity().unwrap().server_id, cdc.gtid_mode().unwrap()), (1, GtidMode::On));
}

fn dump(server: &Server, start: &DumpStart, server_id: u32, wait: bool) -> Dump {
    let mut options = DumpOptions::new(server_id);
    (options.wait, options.heartbeat) = (wait, Duration::from_millis(50));
    open(server, "cdc").dump(start, &options).unwrap()
}

fn drain(mut dump: Dump) -> Result<Vec<Vec<u8>>, Error> {
    std::iter::from_fn(|| dump.next_event().map(|event| event.map(Vec::from)).transpose()).collect()
}

#[track_caller]
fn fault(dump: Dump) -> DumpFault {
    match drain(dump).map(|events| events.len()) {
        Err(Error::Dump { fault, .. }) if fault != DumpFault::Other => fault,
        other => panic!("{other:?}"),
    }
}

fn dumps(server: &Server) {
    let mut cdc = open(server, "cdc");
    server.execute("FLUSH BINARY LOGS");
    let tagged = matches!(server.version(), Version::MySql84 | Version::MySql96);
    let tag = if tagged { "SET gtid_next = 'AUTOMATIC:Blue';" } else { "" };
    server.execute(&format!("{tag} INSERT INTO shop.`é``;b` VALUES (1, '')"));
    let before = cdc.log_end().unwrap();
    assert_eq!(before.gtids.has_tags(), tagged);
    assert_eq!(GtidSet::from_binary(&before.gtids.to_binary()).unwrap().has_mysql(), before.gtids.has_mysql());
    server.execute(&format!("{tag} INSERT INTO shop.`é``;b` VALUES (2, REPEAT('x', 17000000))"));
    let at = |file: &str, position| DumpStart::Position { file: file.into(), position };

    let log = std::fs::read(server.data_dir().join(&before.file)).unwrap();
    let events = drain(dump(server, &at(&before.file, before.position), 7, false)).unwrap();
    assert!(events[0].ends_with(before.file.as_bytes()), "the first rotate has no checksum");
    assert!(events[2..].concat() == log[before.position as usize..]);
    let events = drain(dump(server, &DumpStart::After(before.gtids.clone()), 8, false)).unwrap();
    let commits: Vec<_> = events.iter().filter(|event| event[4] == XID).collect();
    assert!(commits.len() == 1 && log.ends_with(commits[0]));

    let end = cdc.log_end().unwrap();
    let idle = || {
        let mut dump = dump(server, &at(&end.file, end.position), 9, true);
        while dump.next_event().unwrap().unwrap()[4] != HEARTBEAT {}
        dump
    };
    let first = idle();
    let listed = cdc.replicas().unwrap().map(|replicas| replicas.iter().any(|replica| replica.server_id == 9));
    assert_eq!(listed, (server.version() != Version::MariaDb).then_some(true));
    let second = idle();
    assert_eq!(fault(first), DumpFault::ServerIdClash);
    second.shutdown_handle().shut_down();
    assert!(matches!(drain(second), Err(Error::Stopped)));

    assert_eq!(fault(dump(server, &at(&end.file, end.position + 99), 10, false)), DumpFault::BadPosition);
    let inside = fault(dump(server, &at(&end.file, end.position - 1000), 11, false));
    assert!(matches!(inside, DumpFault::EventTooLarge | DumpFault::BadPosition), "{inside:?}");
    let ahead = cdc.identity().unwrap().uuid.map_or("0-1-999".into(), |uuid| format!("{uuid}:1-999"));
    let ahead = DumpStart::After(end.gtids.union(&ahead.parse().unwrap()));
    assert_eq!(fault(dump(server, &ahead, 12, false)), DumpFault::AheadOfServer);

    let oldest = cdc.log_files().unwrap().remove(0).name;
    server.execute(&format!("PURGE BINARY LOGS TO '{}'", end.file));
    let purged = cdc.purged_gtids().unwrap();
    assert!(!purged.is_empty() && purged.is_subset(&before.gtids) && purged != before.gtids);
    assert_eq!(fault(dump(server, &at(&oldest, 4), 13, false)), DumpFault::Purged);
    assert_eq!(fault(dump(server, &DumpStart::After(GtidSet::default()), 14, false)), DumpFault::Purged);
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
        return assert!(error.contains("--ssl-mode"), "{error}");
    }
    assert_eq!(attempt("cdc", "127.0.0.1", SslMode::Required, "other.pem", false), Ok(true));
    assert_eq!(attempt("cdc", "localhost", SslMode::VerifyCa, "ca.pem", false), Ok(true));
    assert_eq!(attempt("certified", "127.0.0.1", SslMode::VerifyIdentity, "ca.pem", true), Ok(true));
    assert!(attempt("certified", "127.0.0.1", SslMode::VerifyIdentity, "ca.pem", false).is_err());
    assert!(attempt("cdc", "127.0.0.1", SslMode::VerifyCa, "other.pem", false).unwrap_err().contains("--ssl-ca"));
    assert!(attempt("cdc", "localhost", SslMode::VerifyIdentity, "ca.pem", false).unwrap_err().contains("verify-ca"));
}

fn logins(server: &Server) {
    let plugins: &[&str] = match server.version() {
        Version::MySql57 => &["mysql_native_password"],
        Version::MySql96 => &["caching_sha2_password", "sha256_password"],
        Version::MariaDb => &["mysql_native_password", "ed25519"],
        _ => &["mysql_native_password", "caching_sha2_password", "sha256_password"],
    };
    if server.version() == Version::MariaDb {
        server.execute("INSTALL SONAME 'auth_ed25519'");
    }
    for (plugin, password) in
        plugins.iter().flat_map(|plugin| ["", "pä@ss", &"long".repeat(40)].map(|p| (plugin, p.to_owned())))
    {
        let secret = match server.version() {
            Version::MariaDb if password.is_empty() && *plugin == "ed25519" => continue,
            Version::MariaDb => format!("USING PASSWORD('{password}')"),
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
            assert_eq!((error.server_code(), error.recovery()), (Some(1045), Recovery::NeedsPerson), "{error}");
        }
    }
}

macro_rules! on_each_server {
    ($($name:ident: $version:ident),*) => {$(
        #[test]
        fn $name() {
            exercise(Version::$version);
        }
    )*};
}

on_each_server!(mysql_57: MySql57, mysql_80: MySql80, mysql_84: MySql84, mysql_96: MySql96, mariadb: MariaDb);
