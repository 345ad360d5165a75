//! Sending records in transactions, to topics that are created as needed.

use std::fmt::Display;
use std::time::Duration;

use foldhash::HashSet;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, PurgeConfig};

use super::client::{Context, code_of, passes};
use crate::format::{Record, RecordList};
use crate::sink::Error;

const DEFAULTS: [(&str, &str); 6] = [
    // The most that a default broker allows. One source transaction must fit in it.
    ("transaction.timeout.ms", "900000"),
    // Puts a key where Java's producer does, and all records without one in a single partition, in order.
    ("partitioner", "murmur2"),
    ("compression.type", "lz4"),
    // The most that a default broker reads at once. What a topic takes, after compression, is the broker's to say.
    ("message.max.bytes", "104857600"),
    ("queue.buffering.max.kbytes", "131072"),
    ("linger.ms", "10"),
];
/// As a number of partitions or replicas.
const BROKER_DEFAULT: i32 = -1;
/// librdkafka's own `batch.size`.
const LARGEST_BATCH: usize = 1_000_000;
/// A topic's settings take a few kilobytes of an answer.
const TOPICS_PER_QUESTION: usize = 500;
const PATIENCE_TO_END: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(1);

pub(super) struct Producer {
    context: Context,
    client: BaseProducer<Context>,
    admin: AdminClient<Context>,
    topics: HashSet<String>,
    in_transaction: bool,
    /// The lowest `max.message.bytes` that batches were made to fit.
    limit: usize,
}

impl Producer {
    /// Connects, without disturbing whoever has the transactional `id`.
    pub fn connect(context: &Context, id: &str) -> Result<Self, Error> {
        let client = new_client(context, id, LARGEST_BATCH)?;
        let metadata = client.client().fetch_metadata(None, context.patience());
        client.poll(POLL);
        let metadata = metadata.map_err(|error| context.explain("cannot reach a broker", error))?;
        let topics = metadata.topics().iter().map(|topic| topic.name().into()).collect();
        let admin = context.client(&[], &[])?;
        Ok(Self { context: context.clone(), client, admin, topics, in_transaction: false, limit: LARGEST_BATCH })
    }

    /// A topic's limit applies to a whole batch, so this makes batches fit the lowest among the prefix's topics. It
    /// replaces the client, and must come before [`Self::fence`].
    pub fn fit_batches(&mut self, id: &str) -> Result<(), Error> {
        let prefix = self.context.options().prefix.as_str();
        let is_ours =
            |name: &&str| name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let ours: Vec<_> = self.topics.iter().map(String::as_str).filter(is_ours).collect();
        if let Some(limit) = self.lower_limit(&ours) {
            // Compression can add a little.
            (self.client, self.limit) = (new_client(&self.context, id, limit - limit / 8)?, limit);
        }
        Ok(())
    }

    /// The lowest limit of these topics, if batches may exceed it.
    fn lower_limit(&self, topics: &[&str]) -> Option<usize> {
        let limits = topics.chunks(TOPICS_PER_QUESTION).flat_map(|topics| self.settings(topics, "max.message.bytes"));
        limits.filter_map(|limit| limit.parse().ok()).min().filter(|&limit| limit < self.limit)
    }

    /// The value of a setting for each of these topics, as far as the account may see them.
    pub fn settings(&self, topics: &[&str], name: &str) -> Vec<String> {
        let topics: Vec<_> = topics.iter().map(|topic| ResourceSpecifier::Topic(topic)).collect();
        let options = AdminOptions::new().request_timeout(Some(self.context.patience()));
        let described = futures_executor::block_on(self.admin.describe_configs(&topics, &options)).unwrap_or_default();
        described.into_iter().flatten().filter_map(|topic| topic.get(name)?.value.clone()).collect()
    }

    /// Settles what the id's last owner left open, and shuts that owner out.
    pub fn fence(&self) -> Result<(), Error> {
        // A broker makes its topic for transactions on first use.
        self.client.init_transactions(2 * self.context.patience()).map_err(|error| {
            let what =
                "cannot start transactions, which need as many brokers as transaction.state.log.replication.factor";
            let is_timeout = matches!(&error, KafkaError::Transaction(error) if error.is_retriable());
            self.context.explain(if is_timeout { what } else { "cannot start transactions" }, error)
        })
    }

    pub fn has_topic(&self, name: &str) -> bool {
        self.topics.contains(name)
    }

    pub fn create(&mut self, topics: &[NewTopic<'_>]) -> Result<(), Error> {
        let options = AdminOptions::new().operation_timeout(Some(self.context.patience()));
        let outcomes = loop {
            match futures_executor::block_on(self.admin.create_topics(topics, &options)) {
                Err(KafkaError::AdminOp(code @ (Code::OperationTimedOut | Code::BrokerTransportFailure))) => {
                    log::warn!("{}", self.context.failure(format!("cannot create topics: {code}; trying again")));
                    self.client.poll(Duration::from_secs(1));
                }
                outcomes => break outcomes.map_err(|error| self.context.explain("cannot create topics", error))?,
            }
        };
        for outcome in outcomes {
            match outcome {
                // An account that may not create topics hears so even of one that someone has made for it since.
                Ok(topic) | Err((topic, Code::TopicAlreadyExists | Code::TopicAuthorizationFailed)) => {
                    self.topics.insert(topic);
                }
                Err((topic, code)) => {
                    return Err(self.context.explain(format!("cannot create {topic}"), KafkaError::AdminOp(code)));
                }
            }
        }
        Ok(())
    }

    /// Adds the records to the open transaction, and creates the topics that they need.
    pub fn send_all(&mut self, records: &RecordList) -> Result<(), Error> {
        let mut last_topic = "";
        for record in records.iter() {
            if record.topic != last_topic && !self.has_topic(record.topic) {
                self.create_missing(records)?;
            }
            last_topic = record.topic;
            self.send(record, None)?;
        }
        self.poll(Duration::ZERO)
    }

    fn create_missing(&mut self, records: &RecordList) -> Result<(), Error> {
        let names = records.iter().map(|record| record.topic);
        let missing: HashSet<_> = names.filter(|name| !self.has_topic(name)).collect();
        let ddl_topic = self.context.options().prefix.as_str();
        // DDL only makes sense in order.
        let topics =
            missing.into_iter().map(|name| new_topic(name, if name == ddl_topic { 1 } else { BROKER_DEFAULT }));
        self.create(&topics.collect::<Vec<_>>())
    }

    /// Adds a record to the open transaction, or to a new one.
    pub fn send(&mut self, record: Record<'_>, partition: Option<i32>) -> Result<(), Error> {
        if !std::mem::replace(&mut self.in_transaction, true) {
            self.client.begin_transaction().map_err(|error| self.abandon("cannot begin a transaction", error))?;
        }
        let Record { topic, key, header, value } = record;
        let headers = header.map(|(key, value)| OwnedHeaders::new().insert(Header { key, value: Some(value) }));
        let mut message = BaseRecord { partition, key, payload: value, headers, ..BaseRecord::to(topic) };
        let mut was_drained = false;
        loop {
            match self.client.send(message) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(Code::QueueFull), unsent)) if !was_drained => {
                    self.poll(POLL)?;
                    (message, was_drained) = (unsent, self.client.in_flight_count() == 0);
                }
                Err((error, _)) => {
                    self.poll(POLL)?;
                    // Only the calls on transactions tell why one has failed.
                    let error = match error.rdkafka_error_code() {
                        Some(Code::State | Code::Fatal) => self.client.begin_transaction().err().unwrap_or(error),
                        _ => error,
                    };
                    return Err(self.refusal(topic, value.map_or(0, <[u8]>::len), error));
                }
            }
        }
    }

    pub fn poll(&self, duration: Duration) -> Result<(), Error> {
        self.client.poll(duration);
        self.context.take_refused().map_or(Ok(()), |(topic, len, error)| Err(self.refusal(&topic, len, error)))
    }

    fn refusal(&self, topic: &str, len: usize, error: KafkaError) -> Error {
        if code_of(&error) == Some(Code::MessageSizeTooLarge)
            && let Some(limit) = self.lower_limit(&[topic])
        {
            return self
                .context
                .setback(format!("{topic} now takes only {limit} bytes at once, so batches must shrink"));
        }
        self.abandon(format!("cannot send a record of {len} bytes to {topic}"), error)
    }

    /// A new producer would shut out any that has taken over since. Only an abort shows whether one has.
    fn abandon(&self, what: impl Display, mut error: KafkaError) -> Error {
        if passes(&error)
            && let Err(fenced) = self.abort()
            && matches!(code_of(&fenced), Some(Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch))
        {
            error = fenced;
        }
        self.context.explain(what, error)
    }

    fn abort(&self) -> Result<(), KafkaError> {
        self.client.purge(PurgeConfig::default().queue());
        _ = self.client.flush(PATIENCE_TO_END);
        self.client.abort_transaction(PATIENCE_TO_END)
    }

    /// Waits for as long as the brokers are away, up to the transaction's timeout.
    pub fn commit(&mut self) -> Result<(), Error> {
        // The client's own wait for this takes at least a tenth of a second.
        while self.client.flush(Duration::ZERO).is_err() {
            self.poll(POLL)?;
        }
        while self.in_transaction {
            self.poll(Duration::ZERO)?;
            match self.client.commit_transaction(PATIENCE_TO_END) {
                Ok(()) => self.in_transaction = false,
                Err(KafkaError::Transaction(error)) if error.is_retriable() => {}
                Err(error) => return Err(self.abandon("cannot commit", error)),
            }
        }
        Ok(())
    }
}

fn new_client(context: &Context, id: &str, batch_size: usize) -> Result<BaseProducer<Context>, Error> {
    let batch_size = batch_size.max(1).to_string();
    let fixed = [("transactional.id", id), ("delivery.report.only.error", "true")];
    context.client(&[&DEFAULTS[..], &[("batch.size", &batch_size)]].concat(), &fixed)
}

pub(super) fn new_topic(name: &str, partitions: i32) -> NewTopic<'_> {
    NewTopic::new(name, partitions, TopicReplication::Fixed(BROKER_DEFAULT))
}

impl Drop for Producer {
    /// An open transaction holds consumers up until it times out. If this fails, the next run aborts it.
    fn drop(&mut self) {
        if self.in_transaction {
            _ = self.abort();
        }
    }
}
