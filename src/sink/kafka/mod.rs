//! Kafka, exactly once: each transaction holds some records and the checkpoint that follows them.

mod client;
mod ledger;
mod producer;

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Error, Sink};
use crate::change::Checkpoint;
use crate::format::TopicPrefix;
use client::Context;
use ledger::Ledger;
use producer::Producer;

/// The least and the most time between commits while there are records. Between them, a fifth of it goes on committing.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How often to store a checkpoint that has only moved past changes to other tables.
const IDLE_PAUSE: Duration = Duration::from_secs(10);
const LARGE_TRANSACTION: usize = 256 << 20;
const MOST_HELD: usize = 16 << 20;

/// Where and how to reach Kafka. It has no `Debug`, because properties hold passwords.
#[derive(Clone, Default)]
pub struct KafkaOptions {
    /// `host:port` of one or more brokers, with commas between.
    pub brokers: String,
    /// The prefix that the format has. It also names the checkpoint's topic and the transactional id.
    pub prefix: TopicPrefix,
    /// librdkafka's producer properties.
    pub properties: Vec<(String, String)>,
    /// A description of what is written. A checkpoint that was stored with another is refused.
    pub format: String,
}

/// Sends records, which a format must write as [`Layout::Frames`](crate::format::Layout::Frames).
///
/// Opening one shuts out any other that has the same prefix. After [`Error::Unavailable`], drop it and resume anew.
pub struct Kafka {
    producer: Producer,
    ledger: Ledger,
    /// Whether it stores checkpoints.
    resumes: bool,
    /// Frames that no checkpoint covers yet. While they stay here, all that was sent can still be committed.
    held: Vec<u8>,
    /// Whether some that were sent are not covered either.
    is_ahead: bool,
    /// The bytes in the open transaction.
    sent: usize,
    latest: Option<Arc<Checkpoint>>,
    is_stored: bool,
    committed_at: Instant,
    pause: Duration,
}

impl Kafka {
    /// For a source that sends checkpoints. Also gives the one to resume from.
    pub fn resume(options: &KafkaOptions) -> Result<(Self, Option<Checkpoint>), Error> {
        Self::open(options, true)
    }

    /// For a run that is not to be resumed. It stores no checkpoint, and commits everything at the end, or nothing.
    pub fn all_or_nothing(options: &KafkaOptions) -> Result<Self, Error> {
        Self::open(options, false).map(|(sink, _)| sink)
    }

    fn open(options: &KafkaOptions, resumes: bool) -> Result<(Self, Option<Checkpoint>), Error> {
        let context = Context::new(options)?;
        let mut ledger = Ledger::new(&context);
        let mut producer = Producer::connect(&context, &ledger.topic)?;
        let saved = ledger.take_over(&mut producer, resumes)?;
        context.start_warning();
        let sink = Self {
            producer,
            ledger,
            resumes,
            held: Vec::new(),
            is_ahead: false,
            sent: 0,
            latest: None,
            is_stored: true,
            committed_at: Instant::now(),
            pause: SHORTEST_PAUSE,
        };
        Ok((sink, saved))
    }

    fn send_held(&mut self) -> Result<(), Error> {
        self.producer.send_frames(&self.held)?;
        self.sent += self.held.len();
        self.held.clear();
        Ok(())
    }

    /// Commits what was sent, which must lead up to the latest checkpoint.
    fn store(&mut self) -> Result<(), Error> {
        let started = Instant::now();
        if let Some(checkpoint) = self.latest.as_ref().filter(|_| !self.is_stored || self.sent > 0) {
            self.ledger.store(&mut self.producer, checkpoint)?;
            self.producer.commit()?;
            self.pause = (4 * started.elapsed()).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            (self.is_stored, self.sent, self.committed_at) = (true, 0, Instant::now());
        }
        Ok(())
    }
}

impl Sink for Kafka {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if self.resumes && !self.is_ahead {
            if self.held.len() + bytes.len() <= MOST_HELD {
                self.held.extend_from_slice(bytes);
                return Ok(());
            }
            // A large source transaction gets the whole timeout to itself, and holds back none before it.
            self.store()?;
            self.is_ahead = true;
            self.send_held()?;
        }
        self.sent += bytes.len();
        self.producer.send_frames(bytes)
    }

    fn commit(&mut self, checkpoint: &Arc<Checkpoint>) -> Result<(), Error> {
        if !self.resumes {
            return Ok(());
        }
        self.send_held()?;
        self.is_ahead = false;
        if self.latest.as_ref().is_none_or(|latest| !Arc::ptr_eq(latest, checkpoint)) {
            (self.latest, self.is_stored) = (Some(checkpoint.clone()), false);
        }
        let is_due = self.committed_at.elapsed() >= if self.sent > 0 { self.pause } else { IDLE_PAUSE };
        if is_due || checkpoint.must_store || self.sent >= LARGE_TRANSACTION { self.store() } else { Ok(()) }
    }

    fn finish(&mut self, succeeded: bool) -> Result<(), Error> {
        match (self.resumes, succeeded) {
            (true, _) if !self.is_ahead => self.store(),
            (false, true) => self.producer.commit(),
            // Dropping the producer aborts its transaction.
            _ => Ok(()),
        }
    }
}
