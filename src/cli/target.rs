//! The flags for `--to mysql://...`.

use std::path::PathBuf;

use rowtide::change::Filter;
use rowtide::sink::{MySqlOptions, Rename};
use rowtide::source::server::{ConnectOptions, Password};

use super::{Failure, connect_failure};

/// The target takes nothing from `MYSQL_PWD`, option files or the connection flags: those are the source's.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "MySQL target")]
pub struct TargetArgs {
    /// Give a database (`shop=copy`) or a table (`shop.orders=copy.sales`) another name on the target
    #[arg(long, value_name = "FROM=TO")]
    pub rename: Vec<Rename>,
    /// Read the target's password from this file. TLS is set in its URL: ?ssl-mode=MODE&ssl-ca=FILE
    #[arg(long, value_name = "FILE")]
    to_password_file: Option<PathBuf>,
    /// Tells this stream's checkpoint from others on the same target [default: default]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    to_name: Option<String>,
    /// The target's database for checkpoints [default: rowtide]
    #[arg(long, value_name = "DATABASE", value_parser = parse_name)]
    to_state_database: Option<String>,
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    (1..=64).contains(&text.chars().count()).then(|| text.into()).ok_or("give 1 to 64 characters")
}

impl TargetArgs {
    pub fn names_a_checkpoint(&self) -> bool {
        self.to_name.is_some() || self.to_state_database.is_some()
    }

    /// The options for the target at `url`. This takes the target's own tables out of `filter`.
    pub fn options(
        &self,
        url: &str,
        source: Option<&ConnectOptions>,
        filter: &mut Filter,
    ) -> Result<MySqlOptions, Failure> {
        let mut options = MySqlOptions::new(url.parse().map_err(connect_failure)?, filter);
        if let Some(path) = &self.to_password_file {
            options.connect.password = Some(Password::from_file(path)?);
        }
        options.source = source.cloned();
        options.renames = self.rename.clone();
        options.name = self.to_name.clone().unwrap_or(options.name);
        options.state_database = self.to_state_database.clone().unwrap_or(options.state_database);
        Ok(options)
    }
}
