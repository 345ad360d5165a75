//! The flags that choose a format and a destination.

use std::io;
use std::path::Path;

use clap::ValueEnum;
use rowtide::change::{Checkpoint, Options};
use rowtide::format::{BigintUnsignedMode, BinaryMode, DecimalMode, Format, Json, Modes, Sql, Text, Undo};
use rowtide::sink::{Checkpointed, Reversed, Sink, StateDir, Writer};
use rowtide::source::StreamOptions;
use rowtide::source::server::ConnectOptions;

use super::debezium::DebeziumArgs;
use super::kafka::{self, KafkaArgs};
use super::target::{self, TargetArgs};
use super::{Failure, usage};

pub const STDOUT: &str = "standard output";

pub type Output = (Box<dyn Format>, Box<dyn Sink>);
pub type Opened = (Box<dyn Format>, Box<dyn Sink>, Option<Checkpoint>);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum FormatName {
    /// One object per line, with exact values
    Json,
    /// Debezium's envelope and value encodings
    Debezium,
    /// Transactions as a person reads them
    Text,
    /// Statements that replay the changes
    Sql,
    /// One transaction that reverses them, newest first (`decode` only)
    Undo,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// How to write changes
    #[arg(long, default_value = "json", ignore_case = true)]
    pub format: FormatName,
    /// Where to write them: `-`, a file, kafka://BROKERS or mysql://user[:password]@host[:port]
    #[arg(long, value_name = "DESTINATION", default_value = "-")]
    pub to: String,
    /// With `--format undo`, warn of what cannot be reversed and print the rest
    #[arg(long)]
    pub allow_partial_undo: bool,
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
    pub target: TargetArgs,
    #[command(flatten)]
    pub debezium: DebeziumArgs,
    #[command(flatten)]
    pub kafka: KafkaArgs,
}

impl OutputArgs {
    pub fn is_stdout(&self) -> bool {
        self.to == "-"
    }

    /// Whether the output is run against a server, statements and all.
    pub fn applies_changes(&self) -> bool {
        self.format == FormatName::Sql || target::is_url(&self.to)
    }

    /// The format and the sink, and the checkpoint that the sink has stored, if any.
    pub fn open_for_stream(&self, state: Option<&Path>, source: &mut StreamOptions) -> Result<Opened, Failure> {
        self.check()?;
        if let Some(opened) = self.target.open(&self.to, Some(&source.connect), &mut source.changes.filter)? {
            return Ok(opened);
        }
        let formatter = self.format()?;
        if let Some(brokers) = kafka::brokers(&self.to) {
            if state.is_some() {
                log::info!("the checkpoint is kept in Kafka, so --state is not used");
            }
            let (sink, saved) = self.kafka.open(brokers, &self.debezium.topic_prefix, self.description(), true)?;
            return Ok((formatter, sink, saved));
        }
        let Some(state) = state.map(StateDir::open).transpose()? else {
            return Ok((formatter, self.sink()?, None));
        };
        let format = self.description();
        let (sink, saved) = match self.is_stdout() {
            true => Checkpointed::to_pipe(state, Writer::new(STDOUT, Box::new(io::stdout())), &format)?,
            false => Checkpointed::to_file(state, Path::new(&self.to), &format)?,
        };
        Ok((formatter, Box::new(sink), saved))
    }

    /// The format and the sink for a run with `options`, which an undo makes stricter.
    pub fn open_for_decode(
        &self,
        options: &mut Options,
        rows_filtered: bool,
        source: Option<&ConnectOptions>,
    ) -> Result<Output, Failure> {
        self.check()?;
        if let Some((format, sink, _)) = self.target.open(&self.to, source, &mut options.filter)? {
            return Ok((format, sink));
        }
        if self.format != FormatName::Undo {
            return Ok((self.format()?, self.sink()?));
        }
        let undo = Undo::new(options, self.allow_partial_undo).with_rows_filtered(rows_filtered);
        let sink = Reversed::new(self.sink()?, undo.ends());
        Ok((Box::new(undo), Box::new(sink)))
    }

    /// Refuses flags that would be ignored, and a URL that would be taken for a file's name.
    fn check(&self) -> Result<(), Failure> {
        let (to_kafka, to_server) = (kafka::brokers(&self.to).is_some(), target::is_url(&self.to));
        let has_records = matches!(self.format, FormatName::Json | FormatName::Debezium);
        if self.format != FormatName::Debezium {
            self.debezium.check_unused()?;
        }
        if !to_kafka {
            self.kafka.check_unused()?;
        }
        if (to_kafka || self.debezium.records) && !has_records {
            return Err(usage("--to kafka:// and --records need --format json or debezium"));
        }
        if to_server && self.format != FormatName::Json {
            return Err(usage("--to mysql:// applies the changes itself; leave out --format"));
        }
        if !to_kafka && !to_server && self.to.contains("://") {
            return Err(usage("--to takes `-`, a file, kafka://BROKERS or mysql://user@host"));
        }
        Ok(())
    }

    /// What a stream that resumes must keep to.
    fn description(&self) -> String {
        let shape = self.debezium.shape(kafka::brokers(&self.to).is_some());
        format!("--format {}{shape}", self.format.to_possible_value().unwrap_or_default().get_name())
    }

    fn format(&self) -> Result<Box<dyn Format>, Failure> {
        let (is_debezium, to_kafka) = (self.format == FormatName::Debezium, kafka::brokers(&self.to).is_some());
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
            FormatName::Text => Box::new(Text::new(self.is_stdout() && super::terminal::takes_colour())),
            FormatName::Sql => Box::new(Sql::new()),
            FormatName::Undo => return Err(usage("--format undo needs a range that has ended; use `rowtide decode`")),
        })
    }

    fn sink(&self) -> Result<Box<dyn Sink>, Failure> {
        if let Some(brokers) = kafka::brokers(&self.to) {
            return Ok(self.kafka.open(brokers, &self.debezium.topic_prefix, self.description(), false)?.0);
        }
        Ok(match self.is_stdout() {
            true => Box::new(Writer::new(STDOUT, io::stdout())),
            false => Box::new(Writer::create(Path::new(&self.to))?),
        })
    }
}
