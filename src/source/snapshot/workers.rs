//! The threads that run the chunks' SELECTs, each on a connection of its own.

use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;

use bytes::Bytes;

use super::encode::encode_row;
use super::query::TableQuery;
use crate::client::{self, Connection};
use crate::source::Error;
use crate::source::server::PinnedServer;

/// About the size of a batch, so that a chunk's blocks are formatted in parallel.
const BLOCK_LEN: usize = 192 << 10;
/// The first block is small, because it is what tells that the read view is open.
const FIRST_BLOCK_LEN: usize = 1 << 10;
/// A chunk aims at a quarter of this. One that passes it is read again in smaller chunks.
pub(super) const MOST_CHUNK_BYTES: usize = 8 << 20;

/// Makes text come back in its column's charset, and each SELECT see the latest commits and nothing else.
pub(super) const SESSION: &str = "SET character_set_results = NULL, sql_mode = 'ALLOW_INVALID_DATES'; \
     SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ";

/// Some of a chunk's rows.
pub(super) struct Block {
    /// The bitmap of the columns present, and then the images.
    pub bytes: Bytes,
    pub rows: u64,
    pub is_last: bool,
}

struct Job {
    query: Arc<TableQuery>,
    sql: String,
    can_shrink: bool,
    blocks: SyncSender<Result<Block, Error>>,
}

/// The threads end once this is dropped and their chunks are abandoned.
pub(super) struct Workers(Sender<Job>);

impl Workers {
    pub fn start(server: &PinnedServer, count: usize) -> Self {
        let (sender, jobs) = mpsc::channel();
        let jobs = Arc::new(Mutex::new(jobs));
        for _ in 0..count {
            let (server, jobs) = (server.clone(), jobs.clone());
            thread::spawn(move || work(&server, &jobs));
        }
        Self(sender)
    }

    /// Queues a SELECT. To abandon it, drop the receiver.
    ///
    /// A SELECT that waits for its blocks to be taken holds up DDL on its table, and all that queues behind that. So one
    /// that `can_shrink` never waits: there is room for all that a chunk may hold, and it gives up past that.
    pub fn fetch(&self, query: &Arc<TableQuery>, sql: String, can_shrink: bool) -> Receiver<Result<Block, Error>> {
        let (blocks, receiver) = mpsc::sync_channel(if can_shrink { MOST_CHUNK_BYTES / BLOCK_LEN + 3 } else { 4 });
        _ = self.0.send(Job { query: query.clone(), sql, can_shrink, blocks });
        receiver
    }
}

fn work(server: &PinnedServer, jobs: &Mutex<Receiver<Job>>) {
    let connect = || {
        let mut connection = server.connect()?;
        connection.execute(SESSION).map(|_| connection)
    };
    let mut connection = None;
    while let Some(job) = jobs.lock().ok().and_then(|jobs| jobs.recv().ok()) {
        let opened = connection.take().map_or_else(connect, Ok).map_err(Error::from);
        connection = match opened.and_then(|mut connection| job.run(&mut connection).map(|()| connection)) {
            Ok(connection) => Some(connection),
            // The rest of the result is unread, so that connection is spent. Connecting now keeps the next job quick.
            Err(error) => job.blocks.send(Err(error)).is_err().then(connect).and_then(Result::ok),
        };
    }
}

impl Job {
    fn run(&self, connection: &mut Connection) -> Result<(), Error> {
        let projection = &self.query.rows;
        let given_up = || Error::from(client::Error::Stopped);
        let send = |bytes: Vec<u8>, rows, is_last| {
            self.blocks.send(Ok(Block { bytes: bytes.into(), rows, is_last })).map_err(|_| given_up())
        };
        let (mut bytes, mut rows, mut sent) = (projection.present.clone(), 0, 0);
        connection.for_each_row(&self.sql, |row| {
            encode_row(&projection.types, row, &mut bytes).ok_or_else(|| self.query.changed())?;
            rows += 1;
            if bytes.len() >= if sent == 0 { FIRST_BLOCK_LEN } else { BLOCK_LEN } {
                let mut next = Vec::with_capacity(BLOCK_LEN + BLOCK_LEN / 8);
                next.extend_from_slice(&projection.present);
                sent += bytes.len();
                send(std::mem::replace(&mut bytes, next), std::mem::take(&mut rows), false)?;
            }
            if self.can_shrink && sent > MOST_CHUNK_BYTES { Err(given_up()) } else { Ok(()) }
        })?;
        send(bytes, rows, true)
    }
}
