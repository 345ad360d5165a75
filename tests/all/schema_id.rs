//! A table's schema id is the same in a snapshot and in the log, and outlasts restarts, rotation and unrelated DDL.

#![cfg(feature = "driver")]

use std::collections::BTreeSet;

use rowtide::change::{Batch, Checkpoint, SchemaId};
use rowtide::source::{Source, Stream, StreamOptions};

use crate::support::{Server, Version, test_each_version};

const COLUMNS: &str = "id BIGINT UNSIGNED PRIMARY KEY, i TINYINT(1), f FLOAT(7, 2), d DOUBLE, n DECIMAL(40, 2), b BIT(9), \
    y YEAR, day DATE, t TIME(2), dt DATETIME(6), ts TIMESTAMP NULL, c CHAR(3) CHARSET latin1, v VARCHAR(9) CHARSET utf8, \
    body TEXT, raw BINARY(16), e ENUM('a', 'it''s', 'why?'), s SET('x', 'é'), j JSON, p POINT, g GEOMETRY, \
    twice INT AS (i * 2) VIRTUAL";

/// Runs a stream from `saved` until it has caught up, and returns the one schema id of its rows.
fn catch_up(server: &Server, saved: &mut Option<String>) -> SchemaId {
    let mut options = StreamOptions::new(server.url().parse().unwrap());
    options.until_caught_up = true;
    let start = saved.as_ref().map(|json| Checkpoint::from_json(json.as_bytes()).unwrap());
    let (mut stream, mut batch, mut ids) = (Stream::open(options, start).unwrap(), Batch::default(), BTreeSet::new());
    while stream.next_batch(&mut batch).unwrap() {
        ids.extend(batch.entries().iter().filter_map(|entry| Some(entry.table()?.schema_id().0)));
        batch.checkpoint.as_ref().inspect(|checkpoint| *saved = Some(checkpoint.to_json()));
    }
    assert_eq!(ids.len(), 1);
    SchemaId(ids.pop_first().unwrap())
}

fn lasts(version: Version) {
    let server = Server::start(version, &[]);
    let own = match version {
        Version::MySql57 => "",
        Version::MySql96 => ", near VECTOR(3), KEY ((i + 1))",
        Version::MariaDb => ", u UUID, v4 INET4, v6 INET6, small TEXT COMPRESSED, UNIQUE (body)",
        Version::MariaDb118 => ", near VECTOR(3), u UUID",
        _ => ", hidden INT INVISIBLE, KEY ((i + 1))",
    };
    server.execute(&format!("CREATE DATABASE d CHARSET utf8mb4; CREATE TABLE d.t ({COLUMNS}{own})"));
    let (mut saved, mut next_id) = (None, 0);
    let mut id_after = |sql: &str| {
        next_id += 1;
        server.execute(&format!("{sql}; INSERT d.t (id) VALUES ({next_id})"));
        catch_up(&server, &mut saved)
    };
    let in_snapshot = id_after("DO 0");
    assert_eq!(id_after("DO 0"), in_snapshot);
    assert_eq!(
        id_after("FLUSH BINARY LOGS; CREATE TABLE d.other (id INT); ALTER TABLE d.t ADD KEY (day)"),
        in_snapshot
    );
    if version != Version::MySql57 {
        assert_eq!(id_after("SET GLOBAL binlog_row_metadata = FULL"), in_snapshot);
    }
    let altered = id_after("ALTER TABLE d.t MODIFY d DECIMAL(9, 3)");
    assert_ne!(altered, in_snapshot);
    assert_eq!(catch_up(&server, &mut None), altered);
}
test_each_version!(lasts);
