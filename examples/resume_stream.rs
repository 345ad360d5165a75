//! Prints a server's changes, and goes on from where it was after a restart or an outage:
//! `cargo run --example resume_stream mysql://cdc:secret@127.0.0.1 shop.state`.

use std::time::Duration;

use rowtide::source::StreamOptions;
use rowtide::{Error, ErrorKind, Reader};

fn follow(url: &str, state: &str) -> Result<(), Error> {
    let mut reader = Reader::resume(state, StreamOptions::new(url.parse()?))?;
    // A timeout gives an empty batch, which is the time for any other work.
    while let Some(batch) = reader.next_timeout(Duration::from_secs(1))? {
        let mut changes = batch.changes();
        while let Some(change) = changes.next()? {
            let Some(row) = change.after().or(change.before()) else { continue };
            let columns: Vec<_> = row.iter().map(|(column, value)| format!("{}={value}", column.name)).collect();
            println!("{} {} {:?}", change.op().code(), row.table.name, columns);
        }
        batch.ack();
    }
    reader.close()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [url, state] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("give a server's URL and a state folder".into());
    };
    // A reader reconnects by itself, so this loop is for a server that is away at the start.
    while let Err(error) = follow(url, state) {
        if error.kind() != ErrorKind::Transient {
            return Err(error.to_string().into());
        }
        eprintln!("{error}");
        std::thread::sleep(Duration::from_secs(5));
    }
    Ok(())
}
