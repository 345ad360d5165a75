//! Kafka, exactly once: each transaction holds some records and the checkpoint that follows them.

mod checkpoint_topic;
mod client;
mod producer;

use std::sync::Arc;
use std::time::Duration;

use super::{Error, Pace, Schedule, Sink};
use crate::change::Checkpoint;
use crate::format::{Output, RecordList, TopicPrefix};
use checkpoint_topic::CheckpointTopic;
use client::Context;
use producer::Producer;

const PACE: Pace = Pace {
    pause: Duration::from_millis(100)..=Duration::from_secs(2),
    idle_pause: Duration::from_secs(10),
    most_bytes: 256 << 20,
};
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

/// Sends the records of [`Records::json_list`](crate::format::Records::json_list), or of another format that makes a list.
///
/// Opening one shuts out any other that has the same prefix. After [`Error::Unavailable`], drop it and resume anew.
pub struct Kafka {
    producer: Producer,
    checkpoints: CheckpointTopic,
    /// Whether it stores checkpoints.
    resumes: bool,
    /// Records that no checkpoint covers yet. While they stay here, all that was sent can still be committed.
    held: RecordList,
    /// Whether some that were sent are not covered either.
    is_ahead: bool,
    schedule: Schedule,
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
        let mut checkpoints = CheckpointTopic::new(&context);
        let mut producer = Producer::connect(&context, &checkpoints.topic)?;
        let saved = checkpoints.take_over(&mut producer, resumes)?;
        context.start_warning();
        let schedule = Schedule::new(PACE, saved.clone().map(Arc::new));
        Ok((Self { producer, checkpoints, resumes, held: RecordList::default(), is_ahead: false, schedule }, saved))
    }

    fn send_held(&mut self) -> Result<(), Error> {
        self.producer.send_all(&self.held)?;
        self.schedule.wrote(self.held.weight());
        self.held.truncate(0);
        Ok(())
    }

    /// Commits what was sent, which must lead up to the latest checkpoint.
    fn store(&mut self) -> Result<(), Error> {
        if let Some(checkpoint) = self.schedule.latest().filter(|_| self.schedule.is_behind()) {
            self.schedule.begin_store();
            self.checkpoints.store(&mut self.producer, &checkpoint)?;
            self.producer.commit()?;
            self.schedule.acknowledge(checkpoint);
        }
        Ok(())
    }
}

impl Sink<RecordList> for Kafka {
    fn write(&mut self, records: &RecordList) -> Result<(), Error> {
        if self.resumes && !self.is_ahead {
            if self.held.weight() + records.weight() <= MOST_HELD {
                records.iter().for_each(|record| self.held.push(record));
                return Ok(());
            }
            // A large source transaction gets the whole timeout to itself, and holds back none before it.
            self.store()?;
            self.is_ahead = true;
            self.send_held()?;
        }
        self.schedule.wrote(records.weight());
        self.producer.send_all(records)
    }

    fn commit(&mut self, checkpoint: &Arc<Checkpoint>) -> Result<(), Error> {
        if !self.resumes {
            return Ok(());
        }
        self.send_held()?;
        self.is_ahead = false;
        if self.schedule.reach(checkpoint) { self.store() } else { Ok(()) }
    }

    fn acknowledged(&self) -> Option<Arc<Checkpoint>> {
        self.schedule.stored()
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
