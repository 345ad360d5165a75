//! The flags that choose a format and a destination.

use std::io;
use std::path::Path;

use clap::ValueEnum;
use rowtide::change::{Checkpoint, Options};
use rowtide::format::{BigintUnsignedMode, BinaryMode, DecimalMode, Format, Json, Layout, Modes, Sql, Text, Undo};
use rowtide::sink::{Checkpointed, MySql, MySqlOptions, Reversed, Sink, Writer};
use rowtide::source::StreamOptions;
use rowtide::source::server::ConnectOptions;

use super::debezium::DebeziumArgs;
use super::destination::Destination;
use super::kafka::KafkaArgs;
use super::target::TargetArgs;
use super::{Failure, usage};

pub const STDOUT: &str = "standard output";

pub type Output = (Box<dyn Format>, Box<dyn Sink>);

/// A stream's output.
pub struct Resumed {
    pub output: Output,
    /// The checkpoint that the sink has stored.
    pub saved: Option<Checkpoint>,
    /// How to open it again, if it is a server.
    pub target: Option<MySqlOptions>,
}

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
    pub to: Destination,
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
        self.to == Destination::Stdout
    }

    /// Whether the output is run against a server, statements and all.
    pub fn applies_changes(&self) -> bool {
        self.format == FormatName::Sql || self.to.is_server()
    }

    pub fn open_for_stream(&self, state: Option<&Path>, source: &mut StreamOptions) -> Result<Resumed, Failure> {
        self.check()?;
        if state.is_some() && (self.to.is_kafka() || self.to.is_server()) {
            log::info!("the destination keeps the checkpoint, so --state is not used");
        }
        let (format, description) = (self.format()?, self.description());
        let boxed = |(sink, saved): (Checkpointed, _)| (Box::new(sink) as Box<dyn Sink>, saved);
        let (sink, saved) = match (&self.to, state) {
            (Destination::Server(url), _) => {
                let target = self.target.options(url, Some(&source.connect), &mut source.changes.filter)?;
                let (format, sink, saved) = MySql::resume(target.clone())?;
                return Ok(Resumed { output: (Box::new(format), Box::new(sink)), saved, target: Some(target) });
            }
            (Destination::Kafka(brokers), _) => {
                self.kafka.open(brokers, &self.debezium.topic_prefix, description, true)?
            }
            (Destination::File(path), Some(state)) => boxed(Checkpointed::to_file(state, path, &description)?),
            (_, Some(state)) => boxed(Checkpointed::to_pipe(state, Writer::new(STDOUT, io::stdout()), &description)?),
            (_, None) => (self.sink()?, None),
        };
        Ok(Resumed { output: (format, sink), saved, target: None })
    }

    /// The format and the sink for a run with `options`, which an undo makes stricter.
    pub fn open_for_decode(
        &self,
        options: &mut Options,
        rows_filtered: bool,
        source: Option<&ConnectOptions>,
    ) -> Result<Output, Failure> {
        self.check()?;
        if let Destination::Server(url) = &self.to {
            let (format, sink) = MySql::without_checkpoints(self.target.options(url, source, &mut options.filter)?)?;
            return Ok((Box::new(format), Box::new(sink)));
        }
        if self.format != FormatName::Undo {
            return Ok((self.format()?, self.sink()?));
        }
        let undo = Undo::new(options, self.allow_partial_undo).with_rows_filtered(rows_filtered);
        let sink = Reversed::new(self.sink()?, undo.ends());
        Ok((Box::new(undo), Box::new(sink)))
    }

    /// Refuses flags that would be ignored, and a URL that would be taken for a file's name.
    pub fn check(&self) -> Result<(), Failure> {
        if self.format != FormatName::Debezium {
            self.debezium.check_unused()?;
        }
        if !self.to.is_kafka() {
            self.kafka.check_unused()?;
        }
        if !self.to.is_server() {
            self.target.check_unused()?;
        }
        let has_records = matches!(self.format, FormatName::Json | FormatName::Debezium);
        Err(usage(match self.to {
            Destination::Unknown => "--to takes `-`, a file, kafka://BROKERS or mysql://user@host",
            Destination::Server(_) if self.format != FormatName::Json || self.debezium.records => {
                "--to mysql:// applies the changes itself; leave out --format and --records"
            }
            _ if self.layout() != Layout::Values && !has_records => {
                "--to kafka:// and --records need --format json or debezium"
            }
            _ => return Ok(()),
        }))
    }

    fn layout(&self) -> Layout {
        match self.to {
            Destination::Kafka(_) => Layout::Frames,
            _ if self.debezium.records => Layout::Lines,
            _ => Layout::Values,
        }
    }

    /// What a stream that resumes must keep to. It is stored with the checkpoint.
    fn description(&self) -> String {
        let schemas = if self.debezium.schemas { " --schemas" } else { "" };
        let records = if self.layout() == Layout::Lines { " --records" } else { "" };
        format!("--format {}{schemas}{records}", self.format.to_possible_value().unwrap_or_default().get_name())
    }

    fn format(&self) -> Result<Box<dyn Format>, Failure> {
        let (is_debezium, records) = (self.format == FormatName::Debezium, self.debezium.records(self.layout()));
        let modes = Modes {
            binary: self.binary,
            decimal: self.decimal.unwrap_or(if is_debezium { DecimalMode::Precise } else { DecimalMode::String }),
            bigint_unsigned: self.bigint_unsigned,
        };
        Ok(match self.format {
            FormatName::Json if records.layout != Layout::Values => Box::new(records.json(modes)),
            FormatName::Json => Box::new(Json::new(modes)),
            FormatName::Debezium => Box::new(records.debezium(self.debezium.settings(modes))),
            FormatName::Text => Box::new(Text::new(self.is_stdout() && super::terminal::takes_colour())),
            FormatName::Sql => Box::new(Sql::new()),
            FormatName::Undo => return Err(usage("--format undo needs a range that has ended; use `rowtide decode`")),
        })
    }

    /// A sink that stores no checkpoints.
    pub fn sink(&self) -> Result<Box<dyn Sink>, Failure> {
        Ok(match &self.to {
            Destination::Kafka(brokers) => {
                self.kafka.open(brokers, &self.debezium.topic_prefix, self.description(), false)?.0
            }
            Destination::File(path) => Box::new(Writer::create(path)?),
            _ => Box::new(Writer::new(STDOUT, io::stdout())),
        })
    }
}
