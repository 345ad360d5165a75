//! The compacted topic that holds the checkpoint.
//!
//! A checkpoint is kept in [pieces](Pieces), and a transaction writes only those that changed. Each is cut into parts
//! that any topic takes, under the keys `piece 0 NAME`, `piece 1 NAME` and so on. The record `head` has a sum of them all.
//!
//! In format version 1 the whole checkpoint is compressed into `part-0`, `part-1` and so on, and `head` counts those.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::client::Context;
use super::producer::{Producer, new_topic};
use crate::change::Checkpoint;
use crate::format::Record;
use crate::setting::TOPIC_PREFIX;
use crate::sink::Error;
use crate::sink::pieces::Pieces;

const PART_LEN: usize = 8 << 10;
const HEAD: &str = "head";
const OWNER: &str = "owner";
const PIECE: &str = "piece ";
const PACKED: &str = "part-";
/// Only closed segments are compacted, and each start reads the whole topic. Confluent Cloud takes nothing smaller.
const SEGMENT_BYTES: &str = "52428800";
/// How often to write every piece again, to a topic that may delete old records.
const RENEWAL_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct Head {
    format: String,
    #[serde(flatten)]
    contents: Contents,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Contents {
    /// The pieces' checksums, added up.
    Sum(u32),
    /// The count of compressed parts.
    Parts(usize),
}

pub(super) struct CheckpointTopic {
    context: Context,
    pub topic: String,
    /// What the topic holds, and their sum.
    pieces: Pieces,
    sum: u32,
    /// The keys of compressed parts, which the next checkpoint replaces.
    packed: Vec<Vec<u8>>,
    /// When to write every piece again. `None` if the topic keeps them.
    renewal: Option<Instant>,
}

impl CheckpointTopic {
    pub fn new(context: &Context) -> Self {
        let topic = format!("{}.checkpoint", context.options().prefix);
        Self { context: context.clone(), topic, pieces: Pieces::default(), sum: 0, packed: Vec::new(), renewal: None }
    }

    /// Takes the topics over from any other process, and gives the checkpoint.
    ///
    /// Without `resumes`, topics that have a checkpoint are refused.
    pub fn take_over(&mut self, producer: &mut Producer, resumes: bool) -> Result<Option<Checkpoint>, Error> {
        let existed = producer.has_topic(&self.topic);
        if !existed {
            let topic = new_topic(&self.topic, 1).set("cleanup.policy", "compact").set("segment.bytes", SEGMENT_BYTES);
            producer.create(&[topic])?;
        }
        self.renewal = (producer.settings(&[&self.topic], "cleanup.policy") != ["compact"]).then(Instant::now);
        producer.fit_batches(&self.topic)?;
        let mut reader = Reader::new(self)?;
        if existed {
            // A command that is about to be refused must not stop the stream that is running.
            reader.read_until(None)?;
            reader.head(resumes)?;
        }
        producer.fence()?;
        // A new leader may report an end that is out of date, so only a record of our own proves that all was read.
        let claim = format!("{:032x}", fastrand::u128(..));
        self.send(producer, OWNER.as_bytes(), Some(claim.as_bytes()))?;
        producer.commit()?;
        reader.read_until(Some(claim.as_bytes()))?;
        let (pieces, packed) = (reader.pieces()?, reader.starting(PACKED).map(|(key, _)| key.clone()).collect());
        let checkpoint = reader.checkpoint(resumes, &pieces);
        drop(reader);
        self.sum = sum_of(&pieces);
        self.pieces = pieces;
        self.packed = packed;
        checkpoint
    }

    /// Adds the checkpoint to the open transaction.
    pub fn store(&mut self, producer: &mut Producer, checkpoint: &Checkpoint) -> Result<(), Error> {
        let renews = self.renewal.is_some_and(|due| Instant::now() >= due);
        for (name, old) in self.pieces.update(checkpoint) {
            let new = self.pieces.text(&name);
            self.sum = self.sum.wrapping_sub(checksum(&name, &old)).wrapping_add(checksum(&name, new));
            for number in new.len().div_ceil(PART_LEN)..old.len().div_ceil(PART_LEN) {
                self.send(producer, &part_key(&name, number), None)?;
            }
            if !renews {
                self.send_piece(producer, &name, new)?;
            }
        }
        if renews {
            self.pieces.starting("").try_for_each(|(name, text)| self.send_piece(producer, name, text))?;
            self.renewal = Some(Instant::now() + RENEWAL_PAUSE);
        }
        std::mem::take(&mut self.packed).iter().try_for_each(|key| self.send(producer, key, None))?;
        let head = Head { format: self.context.options().format.clone(), contents: Contents::Sum(self.sum) };
        self.send(producer, HEAD.as_bytes(), Some(&serde_json::to_vec(&head).map_err(Error::other)?))
    }

    fn send_piece(&self, producer: &mut Producer, name: &str, text: &str) -> Result<(), Error> {
        let mut parts = text.as_bytes().chunks(PART_LEN).enumerate();
        parts.try_for_each(|(number, part)| self.send(producer, &part_key(name, number), Some(part)))
    }

    fn send(&self, producer: &mut Producer, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        producer.send(Record { topic: &self.topic, key: Some(key), header: None, value }, Some(0))
    }

    fn unusable(&self, reason: impl std::fmt::Display) -> Error {
        self.context.failure(format!("cannot use the topic {}: {reason}", self.topic))
    }
}

fn part_key(name: &str, number: usize) -> Vec<u8> {
    format!("{PIECE}{number} {name}").into()
}

fn checksum(name: &str, text: &str) -> u32 {
    if text.is_empty() { 0 } else { crc32fast::hash([name, text].concat().as_bytes()) }
}

fn sum_of(pieces: &Pieces) -> u32 {
    pieces.starting("").fold(0, |sum, (name, text)| sum.wrapping_add(checksum(name, text)))
}

struct Reader<'a> {
    checkpoints: &'a CheckpointTopic,
    consumer: BaseConsumer<Context>,
    latest: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl<'a> Reader<'a> {
    fn new(checkpoints: &'a CheckpointTopic) -> Result<Self, Error> {
        let fixed = [
            // librdkafka wants a group, though none is joined.
            ("group.id", &*checkpoints.topic),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", "earliest"),
            ("fetch.wait.max.ms", "20"),
        ];
        let consumer: BaseConsumer<_> = checkpoints.context.client(&[], &fixed)?;
        let mut partitions = TopicPartitionList::new();
        // To ask for the beginning costs half a second, since the leader is not known yet.
        let added = partitions.add_partition_offset(&checkpoints.topic, 0, Offset::Offset(0));
        added.and_then(|()| consumer.assign(&partitions)).map_err(|error| checkpoints.unusable(error))?;
        Ok(Self { checkpoints, consumer, latest: BTreeMap::new() })
    }

    /// Reads up to this claim, or else to the end.
    fn read_until(&mut self, claim: Option<&[u8]>) -> Result<(), Error> {
        let (mut heard, mut problem) = (Instant::now(), KafkaError::MessageConsumption(Code::OperationTimedOut));
        while heard.elapsed() < self.checkpoints.context.patience() {
            match self.consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => {
                    let (key, value) = (message.key().unwrap_or_default(), message.payload().unwrap_or_default());
                    if ![HEAD, OWNER, PIECE, PACKED].iter().any(|ours| key.starts_with(ours.as_bytes())) {
                        return Err(self
                            .checkpoints
                            .unusable(format!("it holds other data; choose another {TOPIC_PREFIX}")));
                    }
                    if claim == Some(value) {
                        return Ok(());
                    }
                    match value {
                        [] => self.latest.remove(key),
                        value => self.latest.insert(key.into(), value.into()),
                    };
                    heard = Instant::now();
                }
                Some(Err(KafkaError::PartitionEOF(_))) if claim.is_none() => return Ok(()),
                Some(Err(KafkaError::PartitionEOF(_))) | None => {}
                Some(Err(error)) => problem = error,
            }
        }
        Err(self.checkpoints.context.explain(format!("cannot read {}", self.checkpoints.topic), problem))
    }

    fn head(&self, resumes: bool) -> Result<Option<Head>, Error> {
        let Some(head) = self.latest.get(HEAD.as_bytes()) else { return Ok(None) };
        let head: Head = serde_json::from_slice(head).map_err(|error| self.damaged(error))?;
        let remedy = format!("give {}another {TOPIC_PREFIX}", if resumes { "that again, or " } else { "" });
        if !resumes || head.format != self.checkpoints.context.options().format {
            return Err(self.checkpoints.unusable(format!("it belongs to a stream with {}; {remedy}", head.format)));
        }
        Ok(Some(head))
    }

    fn starting(&self, prefix: &str) -> impl Iterator<Item = (&Vec<u8>, &Vec<u8>)> {
        self.latest.iter().filter(move |(key, _)| key.starts_with(prefix.as_bytes()))
    }

    fn pieces(&self) -> Result<Pieces, Error> {
        let first = format!("{PIECE}0 ");
        let piece = |(key, _): (&Vec<u8>, _)| {
            let name = String::from_utf8(key[first.len()..].into())?;
            let parts = (0..).map_while(|number| self.latest.get(&part_key(&name, number)));
            String::from_utf8(parts.flatten().copied().collect()).map(|text| (name, text))
        };
        let texts: Result<BTreeMap<_, _>, _> = self.starting(&first).map(piece).collect();
        texts.map(Pieces::from).map_err(|error| self.damaged(error))
    }

    fn checkpoint(&self, resumes: bool, pieces: &Pieces) -> Result<Option<Checkpoint>, Error> {
        let CheckpointTopic { context, topic, .. } = self.checkpoints;
        let Some(head) = self.head(resumes)? else {
            let offsets = self.consumer.fetch_watermarks(topic, 0, context.patience());
            return match offsets.map_err(|error| context.explain(format!("cannot read {topic}"), error))? {
                (1.., _) if resumes => {
                    Err(self.damaged("its records were deleted, as cleanup.policy=compact prevents"))
                }
                _ => Ok(None),
            };
        };
        let missing = || self.damaged("some of its records were deleted, as cleanup.policy=compact prevents");
        let json = match head.contents {
            Contents::Sum(sum) if sum != sum_of(pieces) => return Err(missing()),
            Contents::Sum(_) => pieces.to_json().map_err(|error| self.checkpoints.unusable(error))?,
            Contents::Parts(count) => {
                let part = |number| Some(&**self.latest.get(format!("{PACKED}{number}").as_bytes())?);
                let parts: Vec<_> = (0..count).map(part).collect::<Option<_>>().ok_or_else(missing)?;
                zstd::decode_all(&*parts.concat()).map_err(|error| self.damaged(error))?
            }
        };
        Checkpoint::from_json(&json).map(Some).map_err(|error| self.checkpoints.unusable(error))
    }

    fn damaged(&self, reason: impl std::fmt::Display) -> Error {
        self.checkpoints.unusable(format!("the checkpoint is lost ({reason}); delete the topic to start afresh"))
    }
}
