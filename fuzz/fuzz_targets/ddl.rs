//! Statements, one to a line, and the same text as a dump.

#![no_main]

use rowtide::binlog::ServerVersion;
use rowtide::schema::{Catalog, Statement};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    _ = Catalog::load(text);
    let server = ServerVersion::parse(["5.7.20", "8.4.2", "10.11.6-MariaDB"][text.len() % 3]);
    let mut catalog = Catalog::default();
    for sql in text.split(|&byte| byte == b'\n') {
        catalog.apply(&Statement::new(sql, "t", server));
    }
    _ = Catalog::load(catalog.to_sql().as_bytes());
});
