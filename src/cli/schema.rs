//! `rowtide schema`.

use std::io::{self, Write};

use rowtide::source::read_catalog;
use rowtide::source::server::Connection;

use super::connect::ConnectArgs;
use super::selection::FilterArgs;
use super::{Failure, connect_failure};

/// Print a server's table definitions, for --schema
#[derive(clap::Args)]
pub struct Schema {
    /// mysql://user[:password]@host[:port]
    url: String,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    connect: ConnectArgs,
}

impl Schema {
    pub fn run(self) -> Result<(), Failure> {
        let mut connection = Connection::open(&self.connect.options(&self.url).map_err(connect_failure)?)?;
        let catalog = read_catalog(&mut connection, &self.filter.filter()?)?;
        Ok(io::stdout().write_all(catalog.to_sql().as_bytes())?)
    }
}
