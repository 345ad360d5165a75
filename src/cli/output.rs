//! The flags that choose a format and a destination.

use std::io;
use std::path::Path;

use clap::ValueEnum;
use rowtide::change::{Checkpoint, Filter};
use rowtide::format::{BigintUnsignedMode, BinaryMode, DecimalMode, Format, Json, Modes, Sql, Text, TopicPrefix};
use rowtide::sink::{Checkpointed, MySql, Rename, Sink, Writer};
use rowtide::source::StreamOptions;
use rowtide::source::server::ConnectOptions;
use rowtide::source::server::check::Topic;

use super::choice::Choice;
use super::debezium::DebeziumArgs;
use super::destination::Destination;
use super::job::{Output, pair};
use super::kafka::{KafkaArgs, Run};
use super::target::TargetArgs;
use super::{Failure, usage};

pub const STDOUT: &str = "standard output";

/// Endings that promise a kind of file which no format writes.
const OTHER_KINDS_OF_FILE: [&str; 14] =
    ["arrow", "avro", "bz2", "csv", "feather", "gz", "lz4", "orc", "parquet", "tsv", "xlsx", "xz", "zip", "zst"];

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
    #[arg(value_parser = BinaryMode::parser())]
    pub binary: BinaryMode,
    /// How to spell DECIMAL [default: string, or precise in Debezium's format]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    #[arg(value_parser = DecimalMode::parser())]
    pub decimal: Option<DecimalMode>,
    /// How to spell BIGINT UNSIGNED
    #[arg(long, value_name = "MODE", default_value = "exact", ignore_case = true)]
    #[arg(value_parser = BigintUnsignedMode::parser())]
    pub bigint_unsigned: BigintUnsignedMode,
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub debezium: DebeziumArgs,
    #[command(flatten)]
    pub kafka: KafkaArgs,
}

/// A flag that shapes the output.
struct OutputFlag {
    flag: &'static str,
    value: String,
    /// Whether this format and destination use it.
    applies: bool,
}

/// The name of `choice`, unless it is the `usual` one.
fn unless<T: Choice>(choice: T, usual: T) -> Option<String> {
    (choice != usual).then(|| choice.name().into())
}

impl OutputArgs {
    pub fn is_stdout(&self) -> bool {
        self.to == Destination::Stdout
    }

    /// Whether the output is run against a server, statements and all.
    pub fn applies_changes(&self) -> bool {
        self.format == FormatName::Sql || self.to.is_server()
    }

    /// Whether the destination is a server, which keeps the checkpoint and may be away for a while.
    pub fn is_remote(&self) -> bool {
        self.to.is_kafka() || self.to.is_server()
    }

    /// The output, and the checkpoint that it has stored. This tells `source` what shapes the output.
    pub fn open_for_stream(
        &self,
        state: Option<&Path>,
        source: &mut StreamOptions,
    ) -> Result<(Output, Option<Checkpoint>), Failure> {
        source.output_settings =
            self.settings().filter(|setting| setting.applies).map(|it| (it.flag.into(), it.value)).collect();
        source.renames = self.target.rename.iter().map(Rename::sides).collect();
        // An undo is refused before any state or file is made.
        let format = self.format()?;
        let (sink, saved) = match (&self.to, state) {
            (Destination::Server(url), _) => {
                source.handled_checks.push(Topic::Cascades);
                let target = self.target.options(url, Some(&source.connect), &mut source.changes.filter)?;
                let (format, sink, saved) = MySql::resume(target)?;
                return Ok((pair(Box::new(format), Box::new(sink)), saved));
            }
            (Destination::Kafka(brokers), _) => return self.open_kafka(brokers, Run::Resumable),
            (_, None) => return Ok((pair(format, self.sink()?), None)),
            (Destination::File(path), Some(state)) => Checkpointed::to_file(state, path, &self.description())?,
            (_, Some(state)) => Checkpointed::to_stdout(state, &self.description())?,
        };
        Ok((pair(format, Box::new(sink)), saved))
    }

    fn open_kafka(&self, brokers: &str, run: Run) -> Result<(Output, Option<Checkpoint>), Failure> {
        let (sink, saved) = self.kafka.open(brokers, &self.debezium.topic_prefix, self.description(), run)?;
        let records = self.debezium.records();
        let format: Box<dyn Format<_>> = match self.format {
            FormatName::Debezium => Box::new(records.debezium_list(self.debezium.settings(self.modes()))),
            _ => Box::new(records.json_list(self.modes())),
        };
        Ok((pair(format, sink), saved))
    }

    /// The format and the sink for a run that is not to be resumed. A MySQL target takes its own tables out of `filter`.
    pub fn open_for_decode(&self, filter: &mut Filter, source: Option<&ConnectOptions>) -> Result<Output, Failure> {
        Ok(match &self.to {
            Destination::Server(url) => {
                let (format, sink) = MySql::without_checkpoints(self.target.options(url, source, filter)?)?;
                pair(Box::new(format), Box::new(sink))
            }
            Destination::Kafka(brokers) => self.open_kafka(brokers, Run::Once)?.0,
            _ => pair(self.format()?, self.sink()?),
        })
    }

    /// Refuses or notes the flags that can have no effect, and refuses a URL that would be taken for a file's name.
    pub fn check(&self) -> Result<(), Failure> {
        let DebeziumArgs { time_precision, schemas, transaction_records, .. } = self.debezium;
        let is_debezium = self.format == FormatName::Debezium;
        let refusals = [
            (time_precision.is_some() && !is_debezium, "--time-precision needs --format debezium"),
            (schemas && !is_debezium, "--schemas needs --format debezium"),
            (transaction_records && !is_debezium, "--transaction-records needs --format debezium"),
            (!self.kafka.properties.is_empty() && !self.to.is_kafka(), "--kafka needs --to kafka://BROKERS"),
            (
                self.target != TargetArgs::default() && !self.to.is_server(),
                "--rename, --to-password-file, --to-name and --to-state-database need --to mysql://...",
            ),
        ];
        if let Some((_, refusal)) = refusals.into_iter().find(|&(applies, _)| applies) {
            return Err(usage(refusal));
        }
        for OutputFlag { flag, .. } in self.settings().filter(|setting| !setting.applies) {
            log::info!("{flag} has no effect on this format and destination");
        }
        if self.allow_partial_undo && self.format != FormatName::Undo {
            log::info!("--allow-partial-undo has no effect without --format undo");
        }
        // A stream that has written to such a file already may go on.
        if let Destination::File(path) = &self.to
            && let Some(ending) = path.extension().map(|ending| ending.to_string_lossy().to_lowercase())
            && OTHER_KINDS_OF_FILE.contains(&&*ending)
            && !path.metadata().is_ok_and(|file| file.len() > 0)
        {
            return Err(usage(format!(
                "--to writes plain text, which a .{ending} file does not hold; choose another ending, or write to `-` and pipe that"
            )));
        }
        let has_records = matches!(self.format, FormatName::Json | FormatName::Debezium);
        Err(usage(match self.to {
            Destination::Unknown => "--to takes `-`, a file, kafka://BROKERS or mysql://user@host",
            Destination::Server(_) if self.format != FormatName::Json || self.debezium.records => {
                "--to mysql:// applies the changes itself; leave out --format and --records"
            }
            _ if self.has_topics() && !has_records => "--to kafka:// and --records need --format json or debezium",
            _ => return Ok(()),
        }))
    }

    fn has_topics(&self) -> bool {
        self.to.is_kafka() || self.debezium.records
    }

    /// The flags that shape what a format writes, beyond those in [`Self::description`], if they differ from their defaults.
    fn settings(&self) -> impl Iterator<Item = OutputFlag> {
        let is_debezium = self.format == FormatName::Debezium;
        let has_values = is_debezium || (self.format == FormatName::Json && !self.to.is_server());
        let has_topics = self.has_topics();
        let DebeziumArgs { time_precision, transaction_records, topic_prefix, no_tombstones, .. } = &self.debezium;
        let switch = |is_on: bool| is_on.then(|| "given".into());
        let prefix = (*topic_prefix != TopicPrefix::default()).then(|| topic_prefix.to_string());
        [
            ("--binary", unless(self.binary, Default::default()), has_values),
            ("--decimal", unless(self.modes().decimal, self.usual_decimal_mode()), has_values),
            ("--bigint-unsigned", unless(self.bigint_unsigned, Default::default()), has_values),
            ("--time-precision", time_precision.and_then(|mode| unless(mode, Default::default())), is_debezium),
            ("--transaction-records", switch(*transaction_records), is_debezium),
            ("--topic-prefix", prefix, is_debezium || has_topics),
            ("--no-tombstones", switch(*no_tombstones), has_topics),
        ]
        .into_iter()
        .filter_map(|(flag, value, applies)| Some(OutputFlag { flag, value: value?, applies }))
    }

    /// The kind of output, which a sink stores with its checkpoint and compares before it touches anything.
    fn description(&self) -> String {
        let schemas = if self.debezium.schemas { " --schemas" } else { "" };
        let records = if self.debezium.records && !self.to.is_kafka() { " --records" } else { "" };
        format!("--format {}{schemas}{records}", self.format.to_possible_value().unwrap_or_default().get_name())
    }

    fn usual_decimal_mode(&self) -> DecimalMode {
        if self.format == FormatName::Debezium { DecimalMode::Precise } else { DecimalMode::String }
    }

    fn modes(&self) -> Modes {
        let decimal = self.decimal.unwrap_or(self.usual_decimal_mode());
        Modes { binary: self.binary, decimal, bigint_unsigned: self.bigint_unsigned }
    }

    fn format(&self) -> Result<Box<dyn Format>, Failure> {
        let (modes, records) = (self.modes(), self.debezium.records());
        Ok(match self.format {
            FormatName::Json if self.debezium.records => Box::new(records.json(modes)),
            FormatName::Json => Box::new(Json::new(modes)),
            FormatName::Debezium => Box::new(records.debezium(self.debezium.settings(modes))),
            FormatName::Text => Box::new(Text::new(self.is_stdout() && super::terminal::takes_colour())),
            FormatName::Sql => Box::new(Sql::new()),
            FormatName::Undo => return Err(usage("--format undo needs a range that has ended; use `rowtide decode`")),
        })
    }

    /// A file or standard output, with no checkpoints.
    pub fn sink(&self) -> Result<Box<dyn Sink>, Failure> {
        Ok(match &self.to {
            Destination::File(path) => Box::new(Writer::create(path)?),
            _ => Box::new(Writer::new(STDOUT, io::stdout())),
        })
    }
}
