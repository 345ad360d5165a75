//! The catalog against real servers: random DDL, dumps and pasted output, and what the command makes of them.
//!
//! `SEEDS=0..200 cargo test --test all schema::random` runs more random sequences than the default few.

#![cfg(feature = "cli")]

mod command;
mod dumps;
mod facts;
mod generate;
mod offline;
mod random;

use std::ops::Range;

use rowtide::source::server::{ConnectOptions, Connection};

fn seeds(default: Range<u64>) -> Range<u64> {
    std::env::var("SEEDS").map_or(default, |seeds| {
        let (first, end) = seeds.split_once("..").expect("SEEDS is a range such as 0..200");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// A root session that can send text in any charset.
fn connect(server: &crate::support::Server) -> Connection {
    let mut options = ConnectOptions::new("127.0.0.1", "root");
    options.port = Some(server.port());
    let mut connection = Connection::open(&options).unwrap();
    connection.execute("SET NAMES utf8mb4, sql_mode = '', character_set_results = utf8mb4").unwrap();
    connection
}
