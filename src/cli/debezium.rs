//! The flags that shape records, and Debezium's format.

use rowtide::format::{Debezium, Layout, Modes, Records, TimePrecision, TopicPrefix};

use super::choice::Choice;

#[derive(clap::Args)]
#[command(next_help_heading = "Debezium and Kafka")]
pub struct DebeziumArgs {
    /// How Debezium's format spells DATE, TIME and DATETIME [default: adaptive]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    #[arg(value_parser = TimePrecision::parser())]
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
    pub fn records(&self) -> Records {
        let layout = if self.records { Layout::Lines } else { Layout::Values };
        Records { prefix: self.topic_prefix.clone(), layout, tombstones: !self.no_tombstones }
    }

    pub fn settings(&self, modes: Modes) -> Debezium {
        let Self { schemas, transaction_records, .. } = *self;
        Debezium { modes, time_precision: self.time_precision.unwrap_or_default(), schemas, transaction_records }
    }
}
