//! `rowtide schema`.

use std::io::{self, Write};

use rowtide::format::{FlinkTables, TopicPrefix};
use rowtide::source::read_catalog;
use rowtide::source::server::{ConnectOptions, Connection};

use super::Failure;
use super::config::ConfigArgs;
use super::connect::ConnectArgs;
use super::selection::FilterArgs;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Dialect {
    /// For --schema
    Mysql,
    /// Flink SQL tables that read the json format from Kafka
    Flink,
}

/// Print a server's table definitions, for --schema or for Flink
#[derive(clap::Args)]
pub struct Schema {
    /// mysql://user[:password]@host[:port]
    #[arg(required_unless_present_any = ["config", "set"])]
    url: Option<String>,
    /// Which SQL to print
    #[arg(long = "as", value_name = "DIALECT", default_value = "mysql", ignore_case = true)]
    dialect: Dialect,
    /// For Flink's tables: Kafka's address
    #[arg(long, value_name = "HOST:PORT,...", default_value = "localhost:9092")]
    brokers: String,
    /// For Flink's tables: the stream's --topic-prefix
    #[arg(long, value_name = "NAME", default_value_t)]
    topic_prefix: TopicPrefix,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    connect: ConnectArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Schema {
    pub fn run(self, server: Option<ConnectOptions>) -> Result<(), Failure> {
        let server = self.connect.options(self.url.as_deref(), server)?;
        let filter = &self.filter.filter()?;
        let catalog = read_catalog(&mut Connection::open(&server)?, filter)?;
        let sql = match self.dialect {
            Dialect::Mysql => catalog.to_sql(),
            Dialect::Flink => {
                FlinkTables { brokers: &self.brokers, topic_prefix: &self.topic_prefix, filter }.to_sql(&catalog)
            }
        };
        Ok(io::stdout().write_all(sql.as_bytes())?)
    }
}
