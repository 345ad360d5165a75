//! Counts the committed changes to each table: `cargo run --example count_changes testdata/shop.binlog`.

use std::collections::BTreeMap;

use rowtide::Changes;
use rowtide::source::Files;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut changes = Changes::new(Files::open(std::env::args_os().skip(1))?);
    let mut counts = BTreeMap::<_, u64>::new();
    while let Some(change) = changes.next()? {
        if let Some(table) = change.entry().table() {
            *counts.entry((table.database.clone(), table.name.clone(), change.op().code())).or_default() += 1;
        }
    }
    for ((database, table, op), count) in counts {
        println!("{database}.{table}\t{op}\t{count}");
    }
    Ok(())
}
