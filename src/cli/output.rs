//! The flags that choose a format and a destination.

use std::io;
use std::path::Path;

use clap::ValueEnum;
use rowtide::change::Checkpoint;
use rowtide::format::{BigintUnsignedMode, BinaryMode, DecimalMode, Format, Json, Modes};
use rowtide::sink::{Checkpointed, Sink, StateDir, Writer};
use rowtide::source::StreamOptions;

use super::Failure;
use super::debezium::DebeziumArgs;
use super::kafka::{self, KafkaArgs};

pub const STDOUT: &str = "standard output";

type Opened = (Box<dyn Format>, Box<dyn Sink>, Option<Checkpoint>);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum FormatName {
    /// One object per line, with exact values
    Json,
    /// Debezium's envelope and value encodings
    Debezium,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// How to write changes
    #[arg(long, default_value = "json", ignore_case = true)]
    pub format: FormatName,
    /// Where to write them: `-`, a file, or kafka://BROKERS
    #[arg(long, value_name = "DESTINATION", default_value = "-")]
    pub to: String,
    /// How to spell binary strings
    #[arg(long, value_name = "MODE", default_value = "base64", ignore_case = true)]
    pub binary: BinaryMode,
    /// How to spell DECIMAL [default: string, or precise in Debezium's format]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    pub decimal: Option<DecimalMode>,
    /// How to spell BIGINT UNSIGNED
    #[arg(long, value_name = "MODE", default_value = "exact", ignore_case = true)]
    pub bigint_unsigned: BigintUnsignedMode,
    #[command(flatten)]
    pub debezium: DebeziumArgs,
    #[command(flatten)]
    pub kafka: KafkaArgs,
}

impl OutputArgs {
    pub fn is_stdout(&self) -> bool {
        self.to == "-"
    }

    /// The format and the sink, and the checkpoint that the sink has stored, if any.
    pub fn open_for_stream(&self, state: Option<&Path>, _source: &StreamOptions) -> Result<Opened, Failure> {
        let writer = self.format()?;
        if let Some(brokers) = kafka::brokers(&self.to) {
            if state.is_some() {
                log::info!("the checkpoint is kept in Kafka, so --state is not used");
            }
            let (sink, saved) = self.kafka.open(brokers, &self.debezium.topic_prefix, self.description(), true)?;
            return Ok((writer, sink, saved));
        }
        let Some(state) = state.map(StateDir::open).transpose()? else {
            return Ok((writer, self.sink()?, None));
        };
        let format = self.description();
        let (sink, saved) = match self.is_stdout() {
            true => Checkpointed::to_pipe(state, Writer::new(STDOUT, Box::new(io::stdout())), &format)?,
            false => Checkpointed::to_file(state, Path::new(&self.to), &format)?,
        };
        Ok((writer, Box::new(sink), saved))
    }

    /// What a stream that resumes must keep to.
    fn description(&self) -> String {
        let shape = self.debezium.shape(kafka::brokers(&self.to).is_some());
        format!("--format {}{shape}", self.format.to_possible_value().unwrap_or_default().get_name())
    }

    pub fn format(&self) -> Result<Box<dyn Format>, Failure> {
        let (is_debezium, to_kafka) = (self.format == FormatName::Debezium, kafka::brokers(&self.to).is_some());
        if !is_debezium {
            self.debezium.check_unused()?;
        }
        if !to_kafka {
            self.kafka.check_unused()?;
        }
        let modes = Modes {
            binary: self.binary,
            decimal: self.decimal.unwrap_or(if is_debezium { DecimalMode::Precise } else { DecimalMode::String }),
            bigint_unsigned: self.bigint_unsigned,
        };
        Ok(match self.format {
            FormatName::Json if to_kafka || self.debezium.records => {
                Box::new(self.debezium.records(to_kafka).json(modes))
            }
            FormatName::Json => Box::new(Json::new(modes)),
            FormatName::Debezium => self.debezium.format(modes, to_kafka),
        })
    }

    pub fn sink(&self) -> Result<Box<dyn Sink>, Failure> {
        if let Some(brokers) = kafka::brokers(&self.to) {
            return Ok(self.kafka.open(brokers, &self.debezium.topic_prefix, self.description(), false)?.0);
        }
        Ok(match self.is_stdout() {
            true => Box::new(Writer::new(STDOUT, io::stdout())),
            false => Box::new(Writer::create(Path::new(&self.to))?),
        })
    }
}
