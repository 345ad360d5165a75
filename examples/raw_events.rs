//! Lists a log's statements and table maps with the parser alone:
//! `cargo run --no-default-features --example raw_events testdata/shop.binlog`.

use rowtide::binlog::{Event, Events};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let log = std::fs::read(std::env::args_os().nth(1).ok_or("name a binlog")?)?;
    for event in Events::new(&log)? {
        let (offset, event) = event?;
        match event.parse()? {
            Event::Query(query) => println!("{offset}\t{:?}", String::from_utf8_lossy(&query.sql()?)),
            Event::TableMap(map) => {
                let map = map.read()?;
                println!("{offset}\t{:?} has {} columns", map.table, map.columns.len());
            }
            _ => println!("{offset}\t{}", event.header.kind),
        }
    }
    Ok(())
}
