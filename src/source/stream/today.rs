//! A server's present schema, tied to one position in its log.

use std::collections::BTreeSet;

use super::labels::with_learned_labels;
use super::scan::{self, LastDdl, ddl_decoder};
use crate::binlog::GtidSet;
use crate::change::{Checkpoint, Filter, Position};
use crate::schema::{Catalog, TableName};
use crate::source::Error;
use crate::source::server::{Barrier, Connection, GtidMode, Remote};

/// How often to start over when DDL runs while the definitions are being read.
const ATTEMPTS: usize = 5;

/// The captured tables as they stood at `position`.
#[derive(Clone, Debug)]
pub(super) struct Today {
    pub position: Position,
    /// Exactly the transactions before `position`, if GTIDs are on.
    pub gtids: Option<GtidSet>,
    pub catalog: Catalog,
    pub databases: Vec<String>,
    /// Every captured table that may exist, even where its definition is in doubt.
    pub tables: BTreeSet<TableName>,
}

/// The definitions of the tables that `filter` captures, and of their databases, as the server has them now.
pub fn read_catalog(connection: &mut Connection, filter: &Filter) -> Result<Catalog, Error> {
    read_definitions(connection, filter, false).map(|(catalog, ..)| catalog)
}

fn read_definitions(
    connection: &mut Connection,
    filter: &Filter,
    skip_unreadable: bool,
) -> Result<(Catalog, Vec<String>, BTreeSet<TableName>), Error> {
    let mut catalog = Catalog::default();
    catalog.set_lower_case_table_names(connection.folds_names()?);
    let (mut databases, mut tables) = (Vec::new(), BTreeSet::new());
    for (name, loaded) in connection.database_definitions(filter)? {
        if let Ok(loaded) = loaded {
            catalog.copy_database_encoding(&loaded, &name);
            databases.push(name);
        }
    }
    for (name, loaded) in connection.table_definitions(filter)? {
        match loaded {
            Ok(loaded) => {
                catalog.copy_table(&with_learned_labels(connection, loaded)?, &name);
                tables.insert(name);
            }
            Err(error) if skip_unreadable => log::warn!("cannot read the definition of {name}: {error}"),
            Err(error) => {
                let remedy =
                    "leave it out with --exclude-tables, or go on without its schema with --skip-unparseable-ddl";
                return Err(Error::Refused(format!("cannot read the definition of {name}: {error}; {remedy}")));
            }
        }
    }
    Ok((catalog, databases, tables))
}

impl Today {
    pub fn read(
        remote: &Remote,
        connection: &mut Connection,
        filter: &Filter,
        skip_unreadable: bool,
    ) -> Result<Self, Error> {
        let has_gtids = connection.gtid_mode()? == GtidMode::On;
        let mut attempt = 0;
        loop {
            attempt += 1;
            let position = connection.log_end()?;
            Barrier::default().wait(remote, connection, &position, None)?;
            // This set holds all that came before `position`, and perhaps some of what the scan below finds.
            let executed = connection.executed_gtids()?;
            let (mut catalog, databases, mut tables) = read_definitions(connection, filter, skip_unreadable)?;
            let end = connection.log_end()?;

            let start = Checkpoint { gtids: Some(GtidSet::default()), ..scan::at(&position) };
            let (mut decoder, mut ddl) = (ddl_decoder(&start), LastDdl::default());
            scan::scan(remote, &mut decoder, &end, |entry| ddl.note(entry))?;
            let later = decoder.gtids().filter(|_| end.file == position.file);
            tables.extend(ddl.tables().filter(|name| filter.has_table(&name.database, &name.table)).cloned());
            let changed: Vec<_> = tables.iter().filter(|name| ddl.touches(name, &Position::default())).collect();
            // A new file restates all earlier GTIDs, which hides those that came after `position`.
            if (!changed.is_empty() || (has_gtids && later.is_none())) && attempt < ATTEMPTS {
                continue;
            }
            changed.into_iter().for_each(|name| catalog.forget(name));
            let gtids = match later.filter(|_| has_gtids) {
                Some(later) if connection.version().is_mariadb() && !later.is_empty() => {
                    connection.mariadb_gtids_at(&position)?
                }
                later => later.map(|later| executed.difference(later)),
            };
            let databases = databases.into_iter().filter(|database| !ddl.touches_defaults(database)).collect();
            return Ok(Self { position, gtids, catalog, databases, tables });
        }
    }
}
