//! A format of your own, which prints the DECIMAL columns that each update changed:
//! `cargo run --example custom_format testdata/shop.binlog`.

use std::io::{self, Write};

use rowtide::Pipeline;
use rowtide::change::{Change, Error};
use rowtide::format::Format;
use rowtide::sink::Writer;
use rowtide::source::Files;
use rowtide::value::Value;

#[derive(Clone)]
struct ChangedAmounts;

impl Format for ChangedAmounts {
    fn write(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        let (Some(before), Some(after)) = (change.before(), change.after()) else { return Ok(()) };
        for (column, pair) in after.table.columns.iter().zip(before.values.iter().zip(after.values)) {
            if let (Value::Decimal(old), Value::Decimal(new)) = pair
                && old != new
            {
                let written = writeln!(out, "{}: {:?} went from {old} to {new}", change.origin().position, column.name);
                written.map_err(|error| change.entry().error(Some(&column.name), error))?;
            }
        }
        Ok(())
    }

    // With this, the pipeline formats on every core.
    fn fork(&self) -> Option<Box<dyn Format>> {
        Some(Box::new(self.clone()))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut source = Files::open(std::env::args_os().skip(1))?;
    Ok(Pipeline::default().run(&mut source, &mut ChangedAmounts, &mut Writer::new("stdout", io::stdout()))?)
}
