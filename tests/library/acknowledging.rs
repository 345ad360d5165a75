//! The reader's bookkeeping, with a source and a store that the test controls.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rowtide::change::{self, Checkpoint};
use rowtide::reader::{Batch, Builder};
use rowtide::sink::{self, Sink};
use rowtide::source::{self, Files, Source};
use rowtide::{ErrorKind, Reader};

use crate::support::live::wait_until;

const A_WHILE: Duration = Duration::from_millis(300);

/// Gives what it is sent, and blocks in between.
struct Fed(Receiver<change::Batch>);

impl Source for Fed {
    fn next_batch(&mut self, batch: &mut change::Batch) -> Result<bool, source::Error> {
        Ok(self.0.recv().map(|next| *batch = next).is_ok())
    }
}

/// Keeps the name of the last checkpoint, and refuses the one named `refused`.
#[derive(Clone, Default)]
struct Store(Arc<Mutex<String>>);

impl Store {
    fn name(&self) -> String {
        self.0.lock().unwrap().clone()
    }
}

impl Sink for Store {
    fn write(&mut self, _: &[u8]) -> Result<(), sink::Error> {
        unreachable!("a store gets no data")
    }

    fn commit(&mut self, checkpoint: &Arc<Checkpoint>) -> Result<(), sink::Error> {
        if checkpoint.server == "refused" {
            return Err(sink::Error::Unavailable("it is away".into()));
        }
        self.0.lock().unwrap().clone_from(&checkpoint.server);
        Ok(())
    }
}

/// Sends a batch for each name. It is empty if the name has `empty`, and a barrier if the name has `barrier`.
fn feed(sender: &Sender<change::Batch>, names: &[&str]) {
    for name in names {
        let (mut batch, mut checkpoint) = (change::Batch::default(), Checkpoint::default());
        if !name.contains("empty") {
            Files::open(["testdata/shop.binlog"]).unwrap().next_batch(&mut batch).unwrap();
            assert!(!batch.entries().is_empty());
        }
        checkpoint.server = name.to_string();
        checkpoint.must_store = name.contains("barrier");
        batch.checkpoint = Some(checkpoint.into());
        sender.send(batch).unwrap();
    }
}

fn stored_reader(names: &[&str]) -> (Reader, Store, Sender<change::Batch>) {
    let ((sender, receiver), store) = (channel(), Store::default());
    feed(&sender, names);
    (Builder::default().start_with_store(Fed(receiver), store.clone()), store, sender)
}

fn next(reader: &mut Reader) -> Batch {
    reader.next().unwrap().unwrap()
}

fn name(batch: &Batch) -> &str {
    batch.checkpoint().map_or("none", |checkpoint| &checkpoint.server)
}

#[test]
fn the_checkpoint_passes_only_what_is_acknowledged_with_all_before_it() {
    let (mut reader, store, _sender) = stored_reader(&["empty barrier", "a", "empty after a", "b", "c", "d"]);
    let [a, b, c, d] = [(); 4].map(|()| next(&mut reader).into_receipt());
    let acknowledged = |reader: &Reader| reader.checkpoint().unwrap().server.clone();
    thread::spawn(move || c.ack()).join().unwrap();
    assert_eq!(acknowledged(&reader), "empty barrier");
    a.ack();
    a.ack();
    assert_eq!(acknowledged(&reader), "empty after a");
    wait_until(|| store.name(), || store.name() == "empty after a");
    b.ack();
    reader.close().unwrap();
    d.ack();
    assert_eq!(store.name(), "c");
}

#[test]
fn a_barrier_holds_back_what_follows_until_it_is_stored() {
    for barrier in ["barrier", "empty barrier"] {
        let (mut reader, store, _sender) = stored_reader(&["a", barrier, "b"]);
        let [a, at_barrier] = [(); 2].map(|()| next(&mut reader));
        assert!(!a.is_barrier() && at_barrier.is_barrier());
        at_barrier.ack();
        assert_eq!(name(&reader.next_timeout(A_WHILE).unwrap().unwrap()), "none");
        a.ack();
        let b = next(&mut reader);
        assert_eq!((name(&b), &*store.name()), ("b", barrier));
    }
}

#[test]
fn a_dropped_batch_holds_the_checkpoint_and_fails_the_next_barrier() {
    let (mut reader, store, _sender) = stored_reader(&["a", "b", "c", "barrier", "d"]);
    next(&mut reader).ack();
    drop(next(&mut reader));
    next(&mut reader).ack();
    next(&mut reader).ack();
    assert_eq!(reader.next().unwrap().unwrap_err().kind(), ErrorKind::Usage);
    assert!(reader.next().is_none());
    drop(reader);
    assert_eq!(store.name(), "a");
}

#[test]
fn without_a_store_the_caller_gets_every_checkpoint_and_nothing_waits() {
    let (sender, receiver) = channel();
    feed(&sender, &["empty barrier", "a", "barrier", "empty"]);
    drop(sender);
    let names: Vec<_> = Reader::new(Fed(receiver)).map(|batch| name(&batch.unwrap()).to_owned()).collect();
    assert_eq!(names, ["empty barrier", "a", "barrier", "empty"]);
}

#[test]
fn a_blocked_source_holds_up_neither_a_timeout_nor_closing() {
    let (mut reader, _, _sender) = stored_reader(&[]);
    let start = Instant::now();
    assert!(reader.next_timeout(A_WHILE).unwrap().unwrap().is_empty());
    assert!(start.elapsed() >= A_WHILE);
    reader.close().unwrap();
}

#[test]
fn a_store_that_fails_ends_the_reading() {
    let (mut reader, _, _sender) = stored_reader(&["refused"]);
    next(&mut reader).ack();
    assert_eq!(reader.next().unwrap().unwrap_err().kind(), ErrorKind::Transient);
    assert!(reader.next().is_none());

    let (mut reader, _, _sender) = stored_reader(&["refused"]);
    next(&mut reader).ack();
    assert!(reader.close().is_err());
}

#[test]
#[should_panic = "the source's own"]
fn a_panic_of_the_source_reaches_the_caller() {
    struct Panics;
    impl Source for Panics {
        fn next_batch(&mut self, _: &mut change::Batch) -> Result<bool, source::Error> {
            panic!("the source's own")
        }
    }
    Reader::new(Panics).next();
}

#[tokio::test]
async fn a_task_is_woken_for_a_batch_and_for_the_end() {
    let (mut reader, store, sender) = stored_reader(&[]);
    thread::spawn(move || {
        for name in ["a", "barrier", "b"] {
            thread::sleep(A_WHILE / 4);
            feed(&sender, &[name]);
        }
        thread::sleep(A_WHILE / 4);
    });
    let mut tasks = tokio::task::JoinSet::new();
    while let Some(batch) = reader.next_async().await.unwrap() {
        tasks.spawn(async move {
            let mut changes = batch.changes();
            while let Some(_held_across_a_wait) = changes.next().unwrap() {
                tokio::task::yield_now().await;
            }
            batch.ack();
        });
    }
    assert_eq!(tasks.join_all().await.len(), 3);
    reader.close().unwrap();
    assert_eq!(store.name(), "b");
}
