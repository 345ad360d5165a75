//! A first look through the logs, for what must be known of the filter before any row leaves.

use foldhash::HashSet;

use super::scan::ddl_only;
use super::{ConnectOptions, Error, Files, Input, Source};
use crate::change::{Batch, Decoder, Entry, Filter, OpSet, Options, Range, Renaming, Unmatched};
use crate::schema::{Catalog, Target};
use crate::setting::SCHEMA;

/// Learns which patterns match nothing, and the names that excluded columns had before they got today's.
pub(super) struct Survey {
    pub unmatched: Unmatched,
    /// `None` if the filter excludes no column.
    renamings: Option<Vec<Renaming>>,
}

impl Survey {
    pub fn new(filter: &Filter, renamed: &[Target]) -> Self {
        Self {
            unmatched: Unmatched::new(filter, renamed),
            renamings: (!filter.exclude_columns.is_empty()).then(Vec::new),
        }
    }

    /// Whether more of the log can tell anything that decides what leaves.
    pub fn needs_log(&self) -> bool {
        self.renamings.is_some() || self.unmatched.refusal("").is_some()
    }

    pub fn see_ddl(&mut self, entry: &Entry) {
        if let Some(statement) = entry.statement() {
            self.unmatched.see_statement(statement);
            self.renamings.iter_mut().for_each(|renamings| renamings.extend(Renaming::all_in(statement)));
        }
    }

    /// Notes the tables that stand at the end of the look, under the names that they had on the way.
    #[cfg(feature = "driver")]
    pub fn see_outcome(&mut self, catalog: &Catalog, filter: &Filter) {
        let mut filter = filter.clone();
        self.renamings.iter().flatten().for_each(|renaming| filter.follow(renaming));
        self.unmatched.see_renamed(catalog, &filter.renames);
    }

    /// Makes `filter` hold where the look began, unless an exclusion or a rename has matched nothing in `place`.
    pub fn conclude(self, filter: &mut Filter, place: &str) -> Result<Unmatched, Error> {
        self.renamings.into_iter().flatten().rev().for_each(|renaming| filter.follow(&renaming.reversed()));
        self.unmatched.refusal(place).map_or(Ok(self.unmatched), |refusal| Err(Error::Usage(refusal)))
    }
}

/// Prepares `filter` for `inputs`, which are read once more as far as that takes.
///
/// It fails if a pattern that excludes, or a name that is to be `renamed`, matches nothing in the logs, in the `schema`
/// or on the `server`. A log that can be read only once is copied into the folder that this returns.
pub fn survey_files(
    inputs: &mut [Input],
    filter: &mut Filter,
    renamed: &[Target],
    schema: Option<&Catalog>,
    server: Option<&ConnectOptions>,
) -> Result<Option<tempfile::TempDir>, Error> {
    let mut survey = Survey::new(filter, renamed);
    schema.inspect(|schema| survey.unmatched.see_catalog(schema));
    #[cfg(feature = "driver")]
    if let Some(server) = server.filter(|_| survey.needs_log()) {
        let mut connection = crate::client::Connection::open(server)?;
        survey.unmatched.see_catalog(&super::read_catalog(&mut connection, filter)?);
        connection.show_names(&mut survey.unmatched)?;
    }
    let mut copies = None;
    if survey.needs_log() {
        let inputs = inputs.iter_mut().map(|input| reopen(input, &mut copies)).collect::<Result<_, _>>()?;
        let options = Options { skip_ops: OpSet::default(), ..ddl_only(Range::default()) };
        let mut files = Files::new(inputs, Decoder::new(options, schema.cloned().unwrap_or_default()).silent());
        let (mut batch, mut tables) = (Batch::default(), HashSet::default());
        // The run itself will meet any damage, and report it after the rows that come before.
        while survey.needs_log() && files.next_batch(&mut batch).unwrap_or(false) {
            for entry in batch.entries() {
                survey.see_ddl(entry);
                if let Some(table) = entry.table().filter(|table| tables.insert(table.id)) {
                    survey.unmatched.see_table(table);
                }
            }
            if survey.unmatched.refusal("").is_none() {
                files.decoder.drop_rows();
            }
        }
    }
    let place = if schema.is_some() || server.is_some() {
        "in these logs or their schema"
    } else {
        &format!("in these logs, which may lack names that {SCHEMA} would give")
    };
    survey.conclude(filter, place).map(|_| copies)
}

/// A second handle on `input`, which becomes a file in `copies` if it is a pipe.
fn reopen(input: &mut Input, copies: &mut Option<tempfile::TempDir>) -> Result<Input, Error> {
    if let Some(second) = input.try_clone() {
        return Ok(second);
    }
    let name = input.name();
    let mut copy = || {
        let path =
            copies.take().map_or_else(tempfile::tempdir, Ok).map(|folder| copies.insert(folder).path().join(&name))?;
        let mut file = std::fs::File::create_new(&path)?;
        match std::mem::replace(input, Input::Path(path.clone())) {
            Input::Path(pipe) => std::io::copy(&mut std::fs::File::open(pipe)?, &mut file),
            Input::Reader(_, mut reader) => std::io::copy(&mut reader, &mut file),
            Input::Memory(_, bytes) => std::io::copy(&mut &*bytes, &mut file),
        }
        .map(|_| Input::Path(path))
    };
    copy().map_err(|source| Error::Open { path: name.clone().into(), source })
}
