//! Changes for a program of your own: in batches that you acknowledge, as owned rows, or as your structs.
//!
//! A [`Reader`] runs a source on a thread of its own and hands out [`Batch`]es. Their rows are still undecoded, so the
//! thread that takes a batch does that work. A batch's changes are lent by [`Batch::changes`], or copied into
//! [`OwnedChange`]s by iterating over it.

mod acks;
mod batch;
mod owned;
mod row;
mod shared;
mod threads;

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

pub use batch::{Batch, BatchChanges, Receipt};
pub use owned::{Owned, OwnedChange, OwnedRow};
use shared::{Shared, State};
use threads::Thread;

use crate::Error;
use crate::change::Checkpoint;
use crate::sink::Sink;
use crate::source::Source;

/// Reads a source in batches of whole transactions, and keeps track of which have been dealt with.
///
/// ```no_run
/// # #[cfg(feature = "driver")] {
/// use rowtide::{Reader, source::StreamOptions};
///
/// let options = StreamOptions::new("mysql://cdc:secret@127.0.0.1".parse()?);
/// for batch in Reader::resume("shop.state", options)? {
///     let batch = batch?;
///     for change in &batch {
///         println!("{:?}", change?);
///     }
///     batch.ack();
/// }
/// # }
/// # Ok::<(), rowtide::Error>(())
/// ```
///
/// It ends at its first error. A panic of the source or the store is raised again on the thread that reads.
pub struct Reader {
    shared: Arc<Shared>,
    source: Thread,
    store: Thread,
}

impl Reader {
    /// Reads `source`, and stores nothing. To resume, keep [`Batch::checkpoint`] or [`Self::checkpoint`] yourself.
    pub fn new(source: impl Source + 'static) -> Self {
        Builder::default().start(source)
    }

    /// Streams from the checkpoint in the folder `state`, and keeps it there as batches are acknowledged. The folder is
    /// created if it is missing, and locked.
    #[cfg(feature = "driver")]
    pub fn resume(state: impl AsRef<std::path::Path>, options: crate::source::StreamOptions) -> Result<Self, Error> {
        Builder::default().resume(state, options)
    }

    /// The next batch, or an empty one if none comes within `timeout`. `None` is the source's end.
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Option<Batch>, Error> {
        let has_news = self.shared.wait(timeout, State::has_news).has_news();
        if has_news { self.take() } else { Ok(Some(Batch::default())) }
    }

    /// The next batch, under any async runtime. Dropping the future loses nothing, so it can be raced against a timer.
    pub async fn next_async(&mut self) -> Result<Option<Batch>, Error> {
        std::future::poll_fn(|context| self.poll_next(context)).await.transpose()
    }

    /// The method of a `Stream`: `futures::stream::poll_fn(move |context| reader.poll_next(context))` makes one.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Batch, Error>>> {
        let mut state = self.shared.lock();
        if !state.has_news() {
            state.waker = Some(context.waker().clone());
            return Poll::Pending;
        }
        drop(state);
        Poll::Ready(self.take().transpose())
    }

    /// The latest checkpoint that has only acknowledged batches before it. Files have none.
    pub fn checkpoint(&self) -> Option<Arc<Checkpoint>> {
        self.shared.lock().acks.acknowledged().cloned()
    }

    /// Stores [`Self::checkpoint`] and lets go of the store. Later acknowledgements count for nothing.
    ///
    /// Dropping the reader does the same, but only logs an error. Neither waits for the source, whose thread ends when
    /// it next has the chance.
    pub fn close(mut self) -> Result<(), Error> {
        self.shut()
    }

    fn shut(&mut self) -> Result<(), Error> {
        self.shared.edit(|state| state.is_closed = true);
        self.store.join()
    }

    /// Takes what [`State::has_news`] has announced.
    fn take(&mut self) -> Result<Option<Batch>, Error> {
        let (ready, has_store_ended) = self.shared.edit(|state| (state.ready.take(), state.is_closed));
        match ready {
            _ if has_store_ended => self.store.join().map(|()| None),
            Some(contents) => Ok(Some(Batch::new(contents, self.shared.clone()))),
            None => self.source.join().map(|()| None),
        }
    }
}

impl Iterator for Reader {
    type Item = Result<Batch, Error>;

    /// Waits for the next batch for as long as that takes.
    fn next(&mut self) -> Option<Self::Item> {
        self.next_timeout(Duration::MAX).transpose()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.shut().unwrap_or_else(|error| log::warn!("{error}"));
    }
}

/// The settings of a [`Reader`].
#[derive(Clone, Copy, Debug)]
pub struct Builder {
    split_above: usize,
}

impl Default for Builder {
    fn default() -> Self {
        Self { split_above: 64 << 20 }
    }
}

impl Builder {
    /// Lets a batch end inside a transaction once it holds about this many bytes: 64 MB by default. With `usize::MAX`,
    /// every batch is whole transactions, and the largest must fit in memory.
    pub fn split_above(self, bytes: usize) -> Self {
        Self { split_above: bytes }
    }

    /// As [`Reader::new`].
    pub fn start(self, source: impl Source + 'static) -> Reader {
        self.spawn(source, None)
    }

    /// Reads `source`, and gives each acknowledged checkpoint to `store`: [`Sink::commit`] is called about ten times a
    /// second on another thread, and [`Sink::finish`] when the reader closes. Nothing is written to it.
    pub fn start_with_store(self, source: impl Source + 'static, store: impl Sink + 'static) -> Reader {
        self.spawn(source, Some(Box::new(store)))
    }

    /// As [`Reader::resume`].
    #[cfg(feature = "driver")]
    pub fn resume(
        self,
        state: impl AsRef<std::path::Path>,
        options: crate::source::StreamOptions,
    ) -> Result<Reader, Error> {
        let nowhere = crate::sink::Writer::new("nowhere", std::io::sink());
        let (store, mut saved) = crate::sink::Checkpointed::to_pipe(state.as_ref(), nowhere, "a program's own reader")?;
        // The program may have dealt with batches that it did not acknowledge.
        saved.iter_mut().for_each(|checkpoint| checkpoint.output_may_be_ahead = true);
        let reader = self.start_with_store(crate::source::Stream::open(options, saved)?, store);
        // A stream begins by saying where it starts. Once that is stored, no restart can miss what is committed from now on.
        drop(reader.shared.wait(Duration::MAX, |state| state.stored.is_some() || state.has_news()));
        Ok(reader)
    }

    fn spawn(self, source: impl Source + 'static, store: Option<Box<dyn Sink>>) -> Reader {
        let shared = Arc::new(Shared::default());
        shared.lock().has_store = store.is_some();
        Reader {
            source: Thread::reading(&shared, source, self.split_above),
            store: store.map(|store| Thread::storing(&shared, store)).unwrap_or_default(),
            shared,
        }
    }
}
