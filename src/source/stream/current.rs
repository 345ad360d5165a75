//! A server's present schema, tied to one position in its log.

use std::collections::BTreeSet;

use super::labels::with_learned_labels;
use super::scan::{self, LastDdl, ddl_from};
use crate::binlog::GtidSet;
use crate::change::{Checkpoint, Filter, Position};
use crate::client::Connection;
use crate::schema::{Catalog, TableName};
use crate::setting::{EXCLUDE_TABLES, SKIP_UNPARSEABLE_DDL};
use crate::source::Error;
use crate::source::server::{Barrier, GtidMode, PinnedServer};

/// How often to start over when DDL runs while the definitions are being read.
const ATTEMPTS: usize = 5;

/// The captured tables as they stood at `position`, which was the log's end when they were read.
#[derive(Clone, Debug, Default)]
pub(super) struct CurrentSchema {
    pub position: Position,
    /// Exactly the transactions before `position`, if GTIDs are on.
    pub gtids: Option<GtidSet>,
    pub catalog: Catalog,
    /// The databases whose default charset the catalog has.
    pub databases: Vec<String>,
    /// Every captured table that may exist, even where its definition is in doubt.
    pub tables: BTreeSet<TableName>,
}

/// A server that has just been reached: what a stream needs to find its place there.
pub(super) struct Contact {
    pub server: PinnedServer,
    pub connection: Connection,
    pub current: CurrentSchema,
}

/// The definitions of the tables that `filter` captures, and of their databases, as the server has them now.
pub fn read_catalog(connection: &mut Connection, filter: &Filter) -> Result<Catalog, Error> {
    read_definitions(connection, filter, false).map(|schema| schema.catalog)
}

/// A schema that is not yet tied to a position.
fn read_definitions(
    connection: &mut Connection,
    filter: &Filter,
    skip_unreadable: bool,
) -> Result<CurrentSchema, Error> {
    let mut schema = CurrentSchema::default();
    schema.catalog.set_lower_case_table_names(connection.folds_names()?);
    for (name, loaded) in connection.database_definitions(filter)? {
        if let Ok(loaded) = loaded {
            schema.catalog.copy_database_encoding(&loaded, &name);
            schema.databases.push(name);
        }
    }
    for (name, loaded) in connection.table_definitions(filter)? {
        match loaded {
            Ok(loaded) => {
                schema.catalog.copy_table(&with_learned_labels(connection, loaded)?, &name);
                schema.tables.insert(name);
            }
            Err(error) if skip_unreadable => log::warn!("cannot read the definition of {name}: {error}"),
            Err(error) => {
                return Err(Error::Refused(format!(
                    "cannot read the definition of {name}: {error}; leave it out with {EXCLUDE_TABLES}, or go on \
                     without its schema with {SKIP_UNPARSEABLE_DDL}"
                )));
            }
        }
    }
    Ok(schema)
}

impl CurrentSchema {
    pub fn read(
        server: &PinnedServer,
        connection: &mut Connection,
        filter: &Filter,
        skip_unreadable: bool,
    ) -> Result<Self, Error> {
        let has_gtids = connection.gtid_mode()? == GtidMode::On;
        let mut attempt = 0;
        loop {
            attempt += 1;
            let position = connection.log_end()?;
            Barrier::default().wait(server, connection, &position, None)?;
            // This set holds all that came before `position`, and perhaps some of what the scan below finds.
            let executed = connection.executed_gtids()?;
            let Self { mut catalog, mut databases, mut tables, .. } =
                read_definitions(connection, filter, skip_unreadable)?;
            let end = connection.log_end()?;

            let mut decoder = ddl_from(&Checkpoint { gtids: Some(GtidSet::default()), ..scan::at(&position) });
            let ddl = LastDdl::read(server, &mut decoder, &end)?;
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
            databases.retain(|database| !ddl.touches_defaults(database));
            return Ok(Self { position, gtids, catalog, databases, tables });
        }
    }
}
