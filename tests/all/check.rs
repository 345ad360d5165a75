//! Each readiness check, with its fix applied on a real server.
#![cfg(feature = "driver")]

use std::io::{Read, Write};
use std::net::TcpStream;

use rowtide::change::Filter;
use rowtide::source::server::Connection;
use rowtide::source::server::check::{Finding, Fix, Severity, Topic, check};

use crate::support::{Server, Version};

fn problems(server: &Server, user: &str, server_id: u32) -> Vec<Finding> {
    let options = format!("mysql://{user}@127.0.0.1:{}", server.port()).parse().unwrap();
    let findings = check(&mut Connection::open(&options).unwrap(), Some(server_id), &Filter::default());
    findings.unwrap().into_iter().filter(|finding| finding.severity != Severity::Pass).collect()
}

/// Expects problems on exactly these topics, and runs the statements that they print.
#[track_caller]
fn expect_and_fix(server: &Server, user: &str, topics: &[Topic]) {
    let found = problems(server, user, 99);
    assert_eq!(
        found.iter().map(|finding| finding.topic).collect::<Vec<_>>(),
        topics,
        "{}: {found:?}",
        server.version()
    );
    for finding in found {
        if let Some(Fix::Sql(sql)) = finding.fix {
            server.execute(&sql);
        }
    }
}

fn exercise(version: Version) {
    let server =
        Server::start(version, &["--binlog-format=MIXED", "--binlog-row-image=MINIMAL", "--log-slave-updates"]);
    server.execute(
        "CREATE USER cdc@'%'; CREATE DATABASE shop; USE shop;
         CREATE TABLE keyed (id INT NOT NULL, UNIQUE (id)) COMMENT 'FOREIGN KEY x CASCADE';
         CREATE TABLE `key``less` (id INT COMMENT 'it''s NOT NULL', UNIQUE (id));
         CREATE TABLE legacy (id INT PRIMARY KEY) ENGINE=MyISAM;
         CREATE TABLE owned (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES keyed (id) ON DELETE CASCADE)",
    );
    let grants = ["SELECT", "REPLICATION SLAVE", "REPLICATION CLIENT", "SHOW DATABASES"];
    expect_and_fix(&server, "cdc", &[&[Topic::LogFormat, Topic::RowImage], &grants.map(Topic::Privilege)[..]].concat());
    let tables = [Topic::Keys, Topic::Engines, Topic::Cascades];
    expect_and_fix(&server, "cdc", &tables[..if version == Version::MySql96 { 2 } else { 3 }]);
    server.execute("DROP TABLE shop.owned");
    expect_and_fix(&server, "cdc", &[]);
    assert_eq!(problems(&server, "cdc", 1)[0].topic, Topic::ReaderId);

    if version != Version::MySql57 {
        let to = if version.is_mariadb() { "FOR" } else { "TO" };
        server.execute(&format!(
            "CREATE ROLE reader; GRANT {} ON *.* TO reader; CREATE USER member@'%'; GRANT reader TO member@'%';
             SET DEFAULT ROLE reader {to} member@'%'; SET GLOBAL binlog_expire_logs_seconds = 3600",
            grants.join(", ")
        ));
        expect_and_fix(&server, "member", &[Topic::Retention]);
        expect_and_fix(&server, "member", &[]);
    }
    server.execute(
        "CREATE TABLE mysql.rds_configuration (name VARCHAR(99), value VARCHAR(99));
         INSERT INTO mysql.rds_configuration VALUES ('binlog retention hours', NULL)",
    );
    assert!(problems(&server, "cdc", 99)[0].fix.as_ref().unwrap().to_string().contains("rds_set_configuration"));
}

#[test]
fn printed_fixes_make_each_server_ready() {
    std::thread::scope(|scope| {
        for version in Version::ALL {
            scope.spawn(move || exercise(version));
        }
    });
}

#[test]
fn settings_that_need_a_restart_are_named() {
    let server = Server::start(Version::MySql84, &["--log-replica-updates=OFF", "--binlog-ignore-db=shop"]);
    server.execute(&format!(
        "CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY);
         CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {}",
        server.port()
    ));
    expect_and_fix(&server, "root", &[Topic::ReplicaUpdates, Topic::LoggedDatabases]);
    server.restart(&["--skip-log-bin", "--skip-replica-start", "--log-replica-updates=OFF"]);
    assert_eq!(problems(&server, "root", 99)[0].fix, Some(Fix::Setting("log_bin=binlog".into())));
}

/// Registers a reader that states no UUID, for as long as the socket lasts. No client program does that.
fn register_without_uuid(server: &Server, server_id: u32) -> TcpStream {
    let mut socket = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
    let login = [&[0, 0x82, 0, 0, 0, 0, 0, 1, 33][..], &[0; 23], b"root\0\0"].concat();
    let register = [&[0x15][..], &server_id.to_le_bytes(), &[0; 13]].concat();
    assert!(socket.read(&mut [0; 512]).unwrap() > 0);
    for (sequence, packet) in [(1, login), (0, register)] {
        socket.write_all(&[&[packet.len() as u8, 0, 0, sequence][..], &packet].concat()).unwrap();
        let mut ok = [0; 11];
        socket.read_exact(&mut ok).unwrap();
        assert_eq!(ok[4], 0);
    }
    socket
}

#[test]
fn a_reader_with_no_uuid_is_listed() {
    // Once such a reader has left, MySQL 5.7.20 may crash at any later dump. So the server is not shared.
    let server = Server::start(Version::MySql57, &[]);
    let _reader = register_without_uuid(&server, 77);
    let clashes = |id| problems(&server, "root", id).iter().any(|finding| finding.message.contains("77"));
    assert_eq!((clashes(77), clashes(78)), (true, false));
}
