//! The compacted topic that holds the checkpoint.
//!
//! A checkpoint may be larger than a record, so it is compressed and cut into parts with the keys `part-0`, `part-1`
//! and so on. The record `head` says how many there are. All are written in one transaction.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::client::Context;
use super::producer::{Producer, new_topic};
use crate::change::Checkpoint;
use crate::format::Record;
use crate::sink::Error;

const PART_LEN: usize = 512 << 10;
const HEAD: &str = "head";
const OWNER: &str = "owner";

#[derive(Serialize, Deserialize)]
struct Head {
    format: String,
    parts: usize,
}

pub(super) struct Ledger {
    context: Context,
    pub topic: String,
}

impl Ledger {
    pub fn new(context: &Context) -> Self {
        Self { context: context.clone(), topic: format!("{}.checkpoint", context.options().prefix) }
    }

    /// Takes the topics over from any other process, and gives the checkpoint.
    ///
    /// Without `resumes`, topics that have a checkpoint are refused.
    pub fn take_over(&self, producer: &mut Producer, resumes: bool) -> Result<Option<Checkpoint>, Error> {
        let existed = producer.has_topic(&self.topic);
        if !existed {
            // Only closed segments are compacted, and each start reads the whole topic.
            let topic = new_topic(&self.topic, 1).set("cleanup.policy", "compact").set("segment.bytes", "16777216");
            producer.create(&[topic])?;
        }
        let mut reader = Reader::new(self)?;
        if existed {
            // A command that is about to be refused must not stop the stream that is running.
            reader.read_until(None)?;
            reader.head(resumes)?;
        }
        producer.fence()?;
        // A new leader may report an end that is out of date, so only a record of our own proves that all was read.
        let claim = format!("{:032x}", fastrand::u128(..));
        self.send(producer, OWNER, claim.as_bytes())?;
        producer.commit()?;
        reader.read_until(Some(claim.as_bytes()))?;
        reader.checkpoint(resumes)
    }

    /// Adds the checkpoint to the open transaction.
    pub fn store(&self, producer: &mut Producer, checkpoint: &Checkpoint) -> Result<(), Error> {
        let packed = zstd::bulk::compress(checkpoint.to_json().as_bytes(), 1).map_err(Error::other)?;
        for (number, part) in packed.chunks(PART_LEN).enumerate() {
            self.send(producer, &part_key(number), part)?;
        }
        let head = Head { format: self.context.options().format.clone(), parts: packed.len().div_ceil(PART_LEN) };
        self.send(producer, HEAD, &serde_json::to_vec(&head).map_err(Error::other)?)
    }

    fn send(&self, producer: &mut Producer, key: &str, value: &[u8]) -> Result<(), Error> {
        producer
            .send(Record { topic: &self.topic, key: Some(key.as_bytes()), header: None, value: Some(value) }, Some(0))
    }

    fn unusable(&self, reason: impl std::fmt::Display) -> Error {
        self.context.failure(format!("cannot use the topic {}: {reason}", self.topic))
    }
}

fn part_key(number: usize) -> String {
    format!("part-{number}")
}

struct Reader<'a> {
    ledger: &'a Ledger,
    consumer: BaseConsumer<Context>,
    latest: HashMap<String, Vec<u8>>,
}

impl<'a> Reader<'a> {
    fn new(ledger: &'a Ledger) -> Result<Self, Error> {
        let fixed = [
            // librdkafka wants a group, though none is joined.
            ("group.id", &*ledger.topic),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", "earliest"),
            ("fetch.wait.max.ms", "20"),
        ];
        let consumer: BaseConsumer<_> = ledger.context.client(&[], &fixed)?;
        let mut partitions = TopicPartitionList::new();
        // To ask for the beginning costs half a second, since the leader is not known yet.
        let added = partitions.add_partition_offset(&ledger.topic, 0, Offset::Offset(0));
        added.and_then(|()| consumer.assign(&partitions)).map_err(|error| ledger.unusable(error))?;
        Ok(Self { ledger, consumer, latest: HashMap::new() })
    }

    /// Reads up to this claim, or else to the end.
    fn read_until(&mut self, claim: Option<&[u8]>) -> Result<(), Error> {
        let (mut heard, mut problem) = (Instant::now(), KafkaError::MessageConsumption(Code::OperationTimedOut));
        while heard.elapsed() < self.ledger.context.patience() {
            match self.consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => {
                    let (key, value) = (message.key().unwrap_or_default(), message.payload().unwrap_or_default());
                    if ![HEAD, OWNER, "part-"].iter().any(|ours| key.starts_with(ours.as_bytes())) {
                        return Err(self.ledger.unusable("it holds other data; choose another --topic-prefix"));
                    }
                    if claim == Some(value) {
                        return Ok(());
                    }
                    self.latest.insert(String::from_utf8_lossy(key).into(), value.into());
                    heard = Instant::now();
                }
                Some(Err(KafkaError::PartitionEOF(_))) if claim.is_none() => return Ok(()),
                Some(Err(KafkaError::PartitionEOF(_))) | None => {}
                Some(Err(error)) => problem = error,
            }
        }
        Err(self.ledger.context.explain(format!("cannot read {}", self.ledger.topic), problem))
    }

    fn head(&self, resumes: bool) -> Result<Option<Head>, Error> {
        let Some(head) = self.latest.get(HEAD) else { return Ok(None) };
        let head: Head = serde_json::from_slice(head).map_err(|error| self.damaged(error))?;
        let remedy = if resumes { "give that again, or another --topic-prefix" } else { "give another --topic-prefix" };
        if !resumes || head.format != self.ledger.context.options().format {
            return Err(self.ledger.unusable(format!("it belongs to a stream with {}; {remedy}", head.format)));
        }
        Ok(Some(head))
    }

    fn checkpoint(&self, resumes: bool) -> Result<Option<Checkpoint>, Error> {
        let Ledger { context, topic } = self.ledger;
        let Some(head) = self.head(resumes)? else {
            let offsets = self.consumer.fetch_watermarks(topic, 0, context.patience());
            return match offsets.map_err(|error| context.explain(format!("cannot read {topic}"), error))? {
                (1.., _) if resumes => {
                    Err(self.damaged("its records were deleted, as cleanup.policy=compact prevents"))
                }
                _ => Ok(None),
            };
        };
        let parts: Option<Vec<_>> =
            (0..head.parts).map(|number| Some(&**self.latest.get(&part_key(number))?)).collect();
        let packed = parts.ok_or_else(|| self.damaged("a part is missing"))?.concat();
        let json = zstd::decode_all(&*packed).map_err(|error| self.damaged(error))?;
        Checkpoint::from_json(&json).map(Some).map_err(|error| self.ledger.unusable(error))
    }

    fn damaged(&self, reason: impl std::fmt::Display) -> Error {
        self.ledger.unusable(format!("the checkpoint is lost ({reason}); delete the topic to start afresh"))
    }
}
