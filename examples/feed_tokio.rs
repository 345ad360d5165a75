//! Hands batches to tokio tasks, which turn the rows of `orders` into structs and finish in any order:
//! `cargo run --example feed_tokio mysql://cdc:secret@127.0.0.1 shop.state`.

use rowtide::Reader;
use rowtide::reader::Batch;
use rowtide::source::StreamOptions;
use tokio::task::{JoinSet, spawn_blocking};

const MOST_TASKS: usize = 8;

#[derive(serde::Deserialize)]
struct Order {
    id: u64,
    status: String,
}

async fn handle(batch: Batch) -> Result<(), rowtide::Error> {
    for change in &batch {
        if let Some(row) = change?.after.filter(|row| row.table().name == "orders") {
            let Order { id, status } = row.deserialize()?;
            println!("order {id} is {status:?}");
            // A call to a service would go here.
            tokio::task::yield_now().await;
        }
    }
    // The checkpoint moves past this batch once the earlier ones are acknowledged too.
    batch.ack();
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [url, state] = std::env::args().skip(1).collect::<Vec<_>>().try_into().or(Err("give a URL and a folder"))?;
    let options = StreamOptions::new(url.parse()?);
    // Opening and closing block. Reading and acknowledging do not.
    let mut reader = spawn_blocking(|| Reader::resume(state, options)).await??;
    let mut tasks = JoinSet::new();
    loop {
        tokio::select! {
            Some(done) = tasks.join_next() => done??,
            batch = reader.next_async(), if tasks.len() < MOST_TASKS => match batch? {
                Some(batch) => _ = tasks.spawn(handle(batch)),
                None => break,
            },
        }
    }
    tasks.join_all().await.into_iter().collect::<Result<(), _>>()?;
    Ok(spawn_blocking(|| reader.close()).await??)
}
