//! A real Kafka broker, and a consumer that sees only what was committed.

use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::{Value, json};

use super::live::wait_until;
use super::script::{self, Holder};

const PATIENCE: Duration = Duration::from_secs(60);

/// A broker on loopback that is deleted on drop.
pub struct Broker {
    port: u16,
    _holder: Holder,
}

impl Broker {
    /// Starts a broker with these `KEY=VALUE` properties, installing it on first use.
    pub fn start(properties: &[&str]) -> Self {
        let (_holder, address) = Holder::start("kafka", &[&["any"], properties].concat());
        Self { port: address.rsplit(':').next().unwrap().parse().unwrap(), _holder }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("kafka://{}", self.address())
    }

    /// Kills the broker with SIGKILL, and starts it again on the same data.
    pub fn crash_and_restart(&self) {
        script::run("kafka", &["restart", &self.port.to_string()]);
    }

    fn consumer(&self, isolation: &str) -> BaseConsumer {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address()).set("group.id", "test").set("enable.auto.commit", "false");
        config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10").set("isolation.level", isolation);
        config.create().unwrap()
    }

    /// Makes a topic of one partition.
    pub fn create(&self, topic: &str, setting: &str, value: &str) {
        let admin: AdminClient<_> = ClientConfig::new().set("bootstrap.servers", self.address()).create().unwrap();
        let topic = NewTopic::new(topic, 1, TopicReplication::Fixed(1)).set(setting, value);
        futures_executor::block_on(admin.create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    /// Adds a record outside any transaction.
    pub fn put(&self, topic: &str, key: &[u8], value: &[u8]) {
        let producer: BaseProducer = ClientConfig::new().set("bootstrap.servers", self.address()).create().unwrap();
        producer.send(BaseRecord::to(topic).key(key).payload(value)).unwrap();
        producer.flush(PATIENCE).unwrap();
    }

    /// The topics whose names start with `prefix`, sorted.
    pub fn topics(&self, prefix: &str) -> Vec<String> {
        let metadata = self.consumer("read_committed").fetch_metadata(None, PATIENCE).unwrap();
        let mut names: Vec<_> = metadata.topics().iter().map(|topic| topic.name().to_owned()).collect();
        names.retain(|name| name.starts_with(prefix));
        names.sort();
        names
    }

    /// How many offsets a topic has used, whether or not they were committed.
    pub fn sent(&self, topic: &str) -> i64 {
        let consumer = self.consumer("read_uncommitted");
        let ends = partitions(&consumer, topic).map(|number| consumer.fetch_watermarks(topic, number, PATIENCE));
        ends.map(|offsets| offsets.map_or(0, |(_, end)| end)).sum()
    }

    /// Each partition's committed records, as `--records` prints them.
    pub fn read(&self, topic: &str) -> Vec<Vec<Value>> {
        let parse = |bytes: Option<&[u8]>| bytes.map_or(Value::Null, |bytes| serde_json::from_slice(bytes).unwrap());
        self.read_as(topic, |message| {
            let mut record = json!({"topic": topic, "key": parse(message.key()), "value": parse(message.payload())});
            for header in message.headers().iter().flat_map(|headers| headers.iter()) {
                record["headers"][header.key] = parse(header.value);
            }
            record
        })
    }

    /// What `convert` makes of each partition's committed records. It waits for open transactions to end.
    pub fn read_as<T>(&self, topic: &str, convert: impl Fn(&BorrowedMessage<'_>) -> T) -> Vec<Vec<T>> {
        let (consumer, dirty) = (self.consumer("read_committed"), self.consumer("read_uncommitted"));
        let read_partition = |number| {
            let (mut assignment, mut records) = (TopicPartitionList::new(), Vec::new());
            assignment.add_partition_offset(topic, number, Offset::Beginning).unwrap();
            // A new topic's partitions get their leaders one by one.
            let end =
                |consumer: &BaseConsumer| consumer.fetch_watermarks(topic, number, PATIENCE).ok().map(|(_, end)| end);
            let is_settled = || end(&consumer).is_some_and(|committed| Some(committed) == end(&dirty));
            wait_until(|| format!("the open transaction on {topic}"), is_settled);
            consumer.assign(&assignment).unwrap();
            loop {
                let message = match consumer.poll(PATIENCE).expect("the broker answers") {
                    Err(KafkaError::PartitionEOF(_)) => return records,
                    message => message.unwrap(),
                };
                records.push(convert(&message));
            }
        };
        partitions(&consumer, topic).map(read_partition).collect()
    }
}

fn partitions(consumer: &BaseConsumer, topic: &str) -> std::ops::Range<i32> {
    0..consumer.fetch_metadata(Some(topic), PATIENCE).unwrap().topics()[0].partitions().len() as i32
}
