//! The flags that shape records, and Debezium's format.

use rowtide::format::{Debezium, Format, Layout, Modes, Records, TimePrecision, TopicPrefix};

use super::{Failure, usage};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Debezium and Kafka")]
pub struct DebeziumArgs {
    /// How Debezium's format spells DATE, TIME and DATETIME [default: adaptive]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    pub time_precision: Option<TimePrecision>,
    /// Wrap each of Debezium's keys and values with its schema
    #[arg(long)]
    pub schemas: bool,
    /// Add Debezium's BEGIN and END records, and number each transaction's rows
    #[arg(long)]
    pub transaction_records: bool,
    /// Write lines of {"topic","key","value"}, as Kafka would get them, instead of values alone
    #[arg(long)]
    pub records: bool,
    /// The first part of every topic's name, and the name in Debezium's source block
    #[arg(long, value_name = "NAME", default_value_t)]
    pub topic_prefix: TopicPrefix,
    /// Leave out the record with no value that follows each delete
    #[arg(long)]
    pub no_tombstones: bool,
}

impl DebeziumArgs {
    /// Refuses flags that another format would ignore.
    pub fn check_unused(&self) -> Result<(), Failure> {
        let flags = [
            ("--time-precision", self.time_precision.is_some()),
            ("--schemas", self.schemas),
            ("--transaction-records", self.transaction_records),
        ];
        let given = flags.into_iter().find(|&(_, is_given)| is_given);
        given.map_or(Ok(()), |(flag, _)| Err(usage(format!("{flag} needs --format debezium"))))
    }

    /// The flags that change a record's shape, which must stay the same when a stream resumes.
    pub fn shape(&self, to_kafka: bool) -> String {
        let flags = [(" --schemas", self.schemas), (" --records", self.records && !to_kafka)];
        flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag)).collect()
    }

    pub fn records(&self, to_kafka: bool) -> Records {
        let layout = match (to_kafka, self.records) {
            (true, _) => Layout::Frames,
            (false, true) => Layout::Lines,
            (false, false) => Layout::Values,
        };
        Records { prefix: self.topic_prefix.clone(), layout, tombstones: !self.no_tombstones }
    }

    pub fn format(&self, modes: Modes, to_kafka: bool) -> Box<dyn Format> {
        let Self { schemas, transaction_records, .. } = *self;
        let time_precision = self.time_precision.unwrap_or_default();
        Box::new(self.records(to_kafka).debezium(Debezium { modes, time_precision, schemas, transaction_records }))
    }
}
