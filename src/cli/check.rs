//! `rowtide check`.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use rowtide::source::server::check::{Severity, check};
use rowtide::source::server::{ConnectOptions, Connection};

use super::Failure;
use super::config::ConfigArgs;
use super::connect::{ConnectArgs, parse_server_ids};
use super::selection::FilterArgs;

/// Check that a server and an account are ready to stream from, and print each fix
#[derive(clap::Args)]
pub struct Check {
    /// mysql://user[:password]@host[:port]
    #[arg(required_unless_present_any = ["config", "set"])]
    url: Option<String>,
    /// The id that the stream will use
    #[arg(long, value_name = "N|N-M", value_parser = parse_server_ids)]
    server_id: Option<RangeInclusive<u32>>,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    connect: ConnectArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Check {
    pub fn run(self, server: Option<ConnectOptions>) -> Result<(), Failure> {
        let server = self.connect.options(self.url.as_deref(), server)?;
        let server_id = self.server_id.filter(|ids| ids.start() == ids.end()).map(|ids| *ids.start());
        let filter = self.filter.filter()?;
        let findings = check(&mut Connection::open(&server)?, server_id, &filter)?;
        let mut out = io::stdout().lock();
        for finding in &findings {
            let label = ["ok", "warning", "FAILED"][finding.severity as usize];
            writeln!(out, "{label:8}{}", finding.message)?;
            finding.fix.iter().try_for_each(|fix| writeln!(out, "{:8}fix: {fix}", ""))?;
        }
        match findings.iter().filter(|finding| finding.severity == Severity::Failure).count() {
            0 => Ok(()),
            failed => Err(format!("the server is not ready: {failed} of {} checks failed", findings.len()).into()),
        }
    }
}
