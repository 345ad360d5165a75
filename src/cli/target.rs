//! The flags for `--to mysql://...`.

use std::path::PathBuf;

use rowtide::change::Filter;
use rowtide::sink::{MySql, MySqlOptions, Rename};
use rowtide::source::server::{ConnectOptions, Password};

use super::output::Opened;
use super::{Failure, connect_failure, usage};

/// The target takes nothing from `MYSQL_PWD`, option files or the connection flags: those are the source's.
#[derive(clap::Args)]
#[command(next_help_heading = "MySQL target")]
pub struct TargetArgs {
    /// Give a database (`shop=copy`) or a table (`shop.orders=copy.sales`) another name on the target
    #[arg(long, value_name = "FROM=TO")]
    rename: Vec<Rename>,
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

pub fn is_url(destination: &str) -> bool {
    let scheme = destination.trim().split_once(':').map_or("", |(scheme, _)| scheme);
    ["mysql", "mariadb"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
}

impl TargetArgs {
    /// Opens `destination` if it is a server, and takes the target's own tables out of `filter`.
    pub fn open(
        &self,
        destination: &str,
        source: Option<&ConnectOptions>,
        filter: &mut Filter,
    ) -> Result<Option<Opened>, Failure> {
        let Self { rename, to_password_file, to_name, to_state_database } = self;
        if !is_url(destination) {
            let is_set =
                !rename.is_empty() || to_password_file.is_some() || to_name.is_some() || to_state_database.is_some();
            let flags = "--rename, --to-password-file, --to-name and --to-state-database";
            return if is_set { Err(usage(format!("{flags} need --to mysql://..."))) } else { Ok(None) };
        }
        let mut options = MySqlOptions::new(destination.parse().map_err(connect_failure)?, filter);
        if let Some(path) = to_password_file {
            options.connect.password = Some(Password::from_file(path)?);
        }
        options.source = source.cloned();
        options.renames = rename.clone();
        options.name = to_name.clone().unwrap_or(options.name);
        options.state_database = to_state_database.clone().unwrap_or(options.state_database);
        let (format, sink, saved) = MySql::open(options)?;
        Ok(Some((Box::new(format), Box::new(sink), saved)))
    }
}
