//! librdkafka's clients: their settings, and their errors in words that show no property's value.

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::ProducerContext;
use rdkafka::types::RDKafkaConfRes;
use rdkafka::{ClientConfig, ClientContext, Message};

use super::KafkaOptions;
use crate::setting::{EXCLUDE_COLUMNS, KAFKA, TO, TOPIC_PREFIX};
use crate::sink::Error;

/// Properties that delivery depends on.
const RESERVED: [&str; 4] = ["bootstrap.servers", "metadata.broker.list", "transactional.id", "enable.idempotence"];
/// What a broker's absence can cause, or its forgetting an idle producer. A new producer starts clear of them.
const PASSING: [Code; 16] = [
    Code::AllBrokersDown,
    Code::BrokerTransportFailure,
    Code::CoordinatorNotAvailable,
    Code::Inconsistent,
    Code::InvalidProducerIdMapping,
    Code::KafkaStorageError,
    Code::MessageTimedOut,
    Code::NotCoordinator,
    Code::NotEnoughReplicas,
    Code::NotEnoughReplicasAfterAppend,
    Code::OperationTimedOut,
    Code::OutOfOrderSequenceNumber,
    Code::RequestTimedOut,
    Code::Resolve,
    Code::TimedOutQueue,
    Code::UnknownProducerId,
];
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Makes clients, and hears what their threads report.
#[derive(Clone)]
pub(super) struct Context(Arc<(KafkaOptions, Mutex<Reports>)>);

#[derive(Default)]
struct Reports {
    /// The last thing that went wrong with a connection.
    trouble: Option<String>,
    /// When to warn of trouble again. `None` while starting, when it ends up in an error instead.
    warn_after: Option<Instant>,
    /// The first record that was refused: its topic, its size and why.
    refused: Option<(String, usize, KafkaError)>,
}

impl Context {
    pub fn new(options: &KafkaOptions) -> Result<Self, Error> {
        let context = Self(Arc::new((options.clone(), Mutex::default())));
        match options.properties.iter().find(|(key, _)| RESERVED.contains(&key.as_str())) {
            Some((key, _)) => {
                Err(context.failure(format!("`{key}` follows from {TO} and {TOPIC_PREFIX}; leave it out")))
            }
            None => Ok(context),
        }
    }

    pub fn options(&self) -> &KafkaOptions {
        &self.0.0
    }

    fn reports(&self) -> MutexGuard<'_, Reports> {
        self.0.1.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A client with `defaults`, then the user's properties, then `fixed`.
    pub fn client<T: FromClientConfigAndContext<Self>>(
        &self,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Result<T, Error> {
        let given = self.options().properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.options().brokers).set("client.id", "rowtide");
        for (key, value) in defaults.iter().copied().chain(given).chain(fixed.iter().copied()) {
            config.set(key, value);
        }
        config.create_with_context(self.clone()).map_err(|error| match error {
            KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, _, key, _) => {
                self.failure(format!("there is no property `{key}`; {KAFKA} takes librdkafka's names, not Java's"))
            }
            KafkaError::ClientConfig(_, _, key, _) => {
                self.failure(format!("the property `{key}` cannot have that value; see librdkafka's CONFIGURATION.md"))
            }
            error => self.explain("cannot make a client", error),
        })
    }

    /// How long to wait for an answer while starting.
    pub fn patience(&self) -> Duration {
        let given = self.options().properties.iter().rfind(|(key, _)| key == "socket.connection.setup.timeout.ms");
        Duration::from_millis(given.and_then(|(_, value)| value.parse().ok()).unwrap_or(30_000))
    }

    pub fn start_warning(&self) {
        *self.reports() = Reports { warn_after: Some(Instant::now()), ..Reports::default() };
    }

    /// The first record that the broker has refused: its topic, its size and why.
    pub fn take_refused(&self) -> Option<(String, usize, KafkaError)> {
        self.reports().refused.take()
    }

    pub fn failure(&self, reason: impl Display) -> Error {
        Error::other(self.message(reason))
    }

    /// A failure after which a new sink can resume.
    pub fn setback(&self, reason: impl Display) -> Error {
        Error::Unavailable(self.message(reason).into())
    }

    fn message(&self, reason: impl Display) -> String {
        format!("kafka://{}: {reason}", self.options().brokers)
    }

    pub fn explain(&self, what: impl Display, error: KafkaError) -> Error {
        let (code, passes) = (code_of(&error), passes(&error));
        let trouble = self.reports().trouble.take().map_or_else(String::new, |trouble| format!(" ({trouble})"));
        let remedy = match code {
            Some(Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch | Code::Fatal) => {
                format!(
                    "either another rowtide has taken over this {TOPIC_PREFIX}, or a transaction outlasted \
                 transaction.timeout.ms; give each stream its own prefix, or raise that"
                )
            }
            Some(Code::MessageSizeTooLarge | Code::QueueFull) => {
                format!(
                    "raise the topic's max.message.bytes, or leave the column out with {EXCLUDE_COLUMNS}; if the record is \
                 within that limit its batch was not, so set {KAFKA} batch.size below it"
                )
            }
            Some(Code::InvalidTransactionTimeout) => {
                format!("set {KAFKA} transaction.timeout.ms to at most the broker's transaction.max.timeout.ms")
            }
            Some(Code::InvalidTopic) => {
                format!(
                    "Kafka refuses names that differ only in `.` and `_`; stream one of the tables under another {TOPIC_PREFIX}"
                )
            }
            Some(Code::TopicAuthorizationFailed | Code::TransactionalIdAuthorizationFailed) => {
                format!("allow this account the topics and the transactional id that start with the {TOPIC_PREFIX}")
            }
            _ if self.reports().warn_after.is_none() => {
                format!("check the brokers' addresses and the {KAFKA} properties")
            }
            _ if passes => "nothing after the last commit was delivered".into(),
            _ => "nothing after the last commit was delivered, so run the same command again".into(),
        };
        let reason = format!("{what}: {}; {remedy}", self.without_values(&format!("{error}{trouble}")));
        if passes { self.setback(reason) } else { self.failure(reason) }
    }

    /// librdkafka quotes some values in its messages. Very short ones would match in other words.
    fn without_values(&self, message: &str) -> String {
        let properties = self.options().properties.iter().filter(|(_, value)| value.len() > 3);
        properties.fold(message.into(), |message, (key, value)| message.replace(value, &format!("<{key}>")))
    }
}

pub(super) fn code_of(error: &KafkaError) -> Option<Code> {
    match error {
        KafkaError::AdminOp(code) => Some(*code),
        error => error.rdkafka_error_code(),
    }
}

pub(super) fn passes(error: &KafkaError) -> bool {
    code_of(error).is_some_and(|code| PASSING.contains(&code))
}

impl ClientContext for Context {
    fn error(&self, error: KafkaError, reason: &str) {
        // These say less than the reports that come with them.
        if matches!(error.rdkafka_error_code(), Some(Code::AllBrokersDown | Code::PartitionEOF)) {
            return;
        }
        let mut reports = self.reports();
        if reports.warn_after.is_some_and(|due| Instant::now() >= due) {
            log::warn!("{}", self.failure(self.without_values(reason)));
            reports.warn_after = Some(Instant::now() + WARNING_INTERVAL);
        }
        reports.trouble = Some(reason.into());
    }
}

impl ConsumerContext for Context {}

impl ProducerContext for Context {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        // One refusal purges the rest of its transaction, and those may be reported first.
        let is_purge =
            |error: &KafkaError| matches!(error.rdkafka_error_code(), Some(Code::PurgeQueue | Code::PurgeInflight));
        if let Err((error, message)) = result
            && !is_purge(error)
        {
            self.reports()
                .refused
                .get_or_insert_with(|| (message.topic().into(), message.payload_len(), error.clone()));
        }
    }
}
