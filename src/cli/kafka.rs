//! `--to kafka://BROKERS`.

use rowtide::change::Checkpoint;
use rowtide::format::{RecordList, TopicPrefix};
use rowtide::sink::Sink;

use super::{Failure, usage};

type Opened = (Box<dyn Sink<RecordList>>, Option<Checkpoint>);

pub enum Run {
    Resumable,
    Once,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Debezium and Kafka")]
pub struct KafkaArgs {
    /// A librdkafka producer property, such as security.protocol=SASL_SSL, or @FILE for a file of them
    #[arg(long = "kafka", value_name = "KEY=VALUE")]
    pub properties: Vec<String>,
}

impl KafkaArgs {
    #[cfg(not(feature = "kafka"))]
    pub fn open(&self, _: &str, _: &TopicPrefix, _: String, _: Run) -> Result<Opened, Failure> {
        Err(usage(
            "this rowtide was built without Kafka; in its source folder, run `cargo install --path . --features kafka`",
        ))
    }

    /// The sink and, if the run is resumable, the checkpoint that it has stored.
    #[cfg(feature = "kafka")]
    pub fn open(&self, brokers: &str, prefix: &TopicPrefix, format: String, run: Run) -> Result<Opened, Failure> {
        use rowtide::sink::{Kafka, KafkaOptions};

        // The text is not repeated, since it may hold a password.
        if brokers.is_empty() || brokers.contains(['@', '/', '?', '=']) {
            return Err(usage(
                "give kafka://HOST:PORT[,HOST:PORT]; a login goes in --kafka, and topics in --topic-prefix",
            ));
        }
        let options =
            KafkaOptions { brokers: brokers.into(), prefix: prefix.clone(), properties: self.parse()?, format };
        let (sink, saved) = match run {
            Run::Resumable => Kafka::resume(&options)?,
            Run::Once => (Kafka::all_or_nothing(&options)?, None),
        };
        Ok((Box::new(sink), saved))
    }

    /// Clap would repeat a malformed argument in its error.
    #[cfg(feature = "kafka")]
    fn parse(&self) -> Result<Vec<(String, String)>, Failure> {
        let split = |text: &str| {
            let (key, value) = text.split_once('=')?;
            let is_name = key.trim().chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c));
            // Base64 ends with `=`, so a password on a line of its own can look like a property.
            (is_name && (key.contains('.') || !value.trim().trim_matches('=').is_empty()))
                .then(|| (key.trim().to_ascii_lowercase(), value.trim().to_owned()))
        };
        let mut properties = Vec::new();
        for (argument, number) in self.properties.iter().zip(1..) {
            let Some(path) = argument.strip_prefix('@') else {
                properties
                    .push(split(argument).ok_or_else(|| usage(format!("--kafka number {number} is not KEY=VALUE")))?);
                continue;
            };
            let text = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
            for (line, number) in text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..) {
                if !line.is_empty() && !line.starts_with('#') {
                    properties.push(split(line).ok_or_else(|| format!("{path}:{number}: the line is not KEY=VALUE"))?);
                }
            }
        }
        Ok(properties)
    }
}
