//! Where a copy goes, and under which names.

use super::Rename;
use super::store::OWN_TABLES;
use crate::change::Filter;
use crate::client::ConnectOptions;

/// The settings of a [`MySql`](super::MySql) sink.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MySqlOptions {
    /// The target.
    pub connect: ConnectOptions,
    /// The server that is read, unless the changes come from files. The sink makes sure not to write onto its tables.
    pub source: Option<ConnectOptions>,
    /// Other names for databases and tables.
    pub renames: Vec<Rename>,
    /// Tells this stream's checkpoint from those of others on the same target. `default` by default.
    pub name: String,
    /// The target's database for the table of checkpoints. `rowtide` by default.
    pub state_database: String,
    pub(super) filter: Filter,
}

impl MySqlOptions {
    /// The defaults, for the changes that the source's `filter` captures. The tables that a target keeps for itself are
    /// taken out of it, since the source may be a target too.
    pub fn new(connect: ConnectOptions, filter: &mut Filter) -> Self {
        let mut excluded = Vec::from(filter.exclude_tables.clone());
        excluded.push(format!("({OWN_TABLES})?"));
        filter.exclude_tables = excluded.try_into().expect("each is valid");
        Self {
            connect,
            source: None,
            renames: Vec::new(),
            name: "default".into(),
            state_database: "rowtide".into(),
            filter: filter.clone(),
        }
    }
}
