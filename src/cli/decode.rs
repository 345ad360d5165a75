//! `rowtide decode`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use rowtide::Pipeline;
use rowtide::change::{Op, Options, Position};
use rowtide::format::{Condition, Searched, Sql, Undo};
use rowtide::schema::Dump;
use rowtide::sink::{Rename, Reversed};
use rowtide::source::server::{ConnectOptions, Connection};
use rowtide::source::{FileHistory, Files, Input, Source, StreamOptions, survey_files};

use super::config::ConfigArgs;
use super::connect::ConnectArgs;
use super::job::{Output, RowFilter, pair};
use super::output::{FormatName, OutputArgs};
use super::range::RangeArgs;
use super::selection::Selection;
use super::window::{self, Outcome, dump};
use super::{Failure, terminal, usage};

/// Print the row changes in binlog files, or in a server's logs
#[derive(clap::Args)]
pub struct Decode {
    /// Binlogs or relay logs (plain, .gz or .zst), a folder of them, an index file, `-` for standard input, or
    /// mysql://user[:password]@host[:port]
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only rows that hold this value, before or after. Repeat it for more columns, or for more values of one
    #[arg(long = "where", value_name = "COLUMN=VALUE")]
    conditions: Vec<Condition>,
    /// Take the tables from this server, where its log shows no DDL on them since
    #[arg(long, value_name = "URL", conflicts_with = "schema", help_heading = "Schema")]
    schema_from: Option<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    range: RangeArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    connect: ConnectArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Decode {
    pub fn run(self) -> Result<(), Failure> {
        self.note_idle_flags();
        match window::server_url(&self.files) {
            Some(url) => self.read_server(url),
            None => self.read_files(),
        }
    }

    fn note_idle_flags(&self) {
        let skips = |op| self.selection.skip_ops.contains(&op);
        if skips(Op::Read) {
            log::info!("--skip-ops r has no effect, since `decode` takes no snapshot");
        }
        if self.output.format == FormatName::Undo && (skips(Op::Truncate) || skips(Op::Ddl)) {
            log::info!("--skip-ops does not hide TRUNCATE or DDL from an undo");
        }
        if self.output.target.names_a_checkpoint() {
            log::info!("--to-name and --to-state-database have no effect, since `decode` stores no checkpoint");
        }
        let connects = self.schema_from.is_some() || window::server_url(&self.files).is_some();
        if !connects && self.connect != ConnectArgs::default() {
            log::info!(
                "the connection flags have no effect on files without --schema-from; --to takes its own in its URL"
            );
        }
    }

    fn read_files(&self) -> Result<(), Failure> {
        let mut inputs = Input::find(&self.files)?;
        let names: Vec<_> = inputs.iter().map(Input::name).collect();
        let range = self.range.range_in(&names)?;
        let mut options = self.selection.options(range.clone())?;
        window::check_positions(&range, &names)?;
        window::announce(&range);
        if let (Some(start), Some(first)) =
            (&range.start_position, names.iter().map(|name| Position::new(&**name, 0)).min())
            && first.is_after(start) == Some(true)
        {
            log::warn!("the range starts in {}, and what comes before {} is left out", start.file, first.file);
        }
        let read = |path| dump::read(path, inputs.first().and_then(Files::server_of));
        let dump = self.selection.schema.as_deref().map(read).transpose()?;
        let server = self.schema_from.as_ref().map(|url| self.connect.options(Some(url), None)).transpose()?;
        let renamed: Vec<_> = self.output.target.rename.iter().map(|rename| rename.sides().0).collect();
        let schema = dump.as_ref().map(|dump| &dump.catalog);
        let _copies = survey_files(&mut inputs, &mut options.filter, &renamed, schema, server.as_ref())?;
        let history = server.as_ref().map(|server| FileHistory::new(server, &options.filter, &inputs)).transpose()?;
        let output = self.open_output(&mut options, &inputs, server.as_ref(), dump.as_ref())?;
        let lens: Vec<_> = inputs.iter().map(Input::stored_len).collect();
        let mut files = match dump {
            Some(dump) => {
                let replays = self.replays_on(&dump, &options);
                Files::with_dump(inputs, options, dump, replays, history)
            }
            None => Files::for_range(inputs, options, None, history),
        };
        if self.output.applies_changes() || self.output.format == FormatName::Undo {
            files = files.without_gaps();
        }
        let (total, read) = (lens[files.skipped()..].iter().copied().sum(), files.bytes_read());
        let (changes, searched) = self.print(output, &mut files, total, &read)?;
        let skipped_from = files.skipped_from();
        Outcome { decoder: files.decoder(), changes, searched, skipped_from, is_files: true }.explain(&range);
        Ok(())
    }

    fn read_server(&self, url: &str) -> Result<(), Failure> {
        if self.schema_from.is_some() {
            return Err(usage("--schema-from is for files; a server's logs are read with its own schema"));
        }
        let file = self.range.start_position.as_ref().map_or("", |start| &start.file);
        let range = self.range.range(file, file)?;
        let mut changes = self.selection.options(range.clone())?;
        window::announce(&range);
        let server = self.connect.options(Some(url), None)?;
        let read = |path| dump::read(path, Some(Connection::open(&server)?.version()));
        let dump = self.selection.schema.as_deref().map(read).transpose()?;
        let replays = dump.as_ref().is_some_and(|dump| self.replays_on(dump, &changes));
        let output = self.open_output(&mut changes, &[], Some(&server), dump.as_ref())?;
        let mut options = StreamOptions::new(server);
        options.changes = changes;
        options.renames = self.output.target.rename.iter().map(Rename::sides).collect();
        let mut stream = window::open_server(options, dump, replays)?;
        let (changes, searched) = self.print(output, &mut stream, None, &AtomicU64::default())?;
        Outcome { decoder: stream.decoder(), changes, searched, skipped_from: None, is_files: false }.explain(&range);
        Ok(())
    }

    /// Whether the output is to carry on from where `dump` was taken.
    fn replays_on(&self, dump: &Dump, options: &Options) -> bool {
        self.output.applies_changes() && dump::is_start(dump, &options.range)
    }

    /// The output for the changes in `inputs` or, with none, in the log of `server`. An undo makes `options` stricter.
    fn open_output(
        &self,
        options: &mut Options,
        inputs: &[Input],
        server: Option<&ConnectOptions>,
        dump: Option<&Dump>,
    ) -> Result<(Pipeline, Output), Failure> {
        self.output.check()?;
        let output = match self.output.format {
            FormatName::Undo => {
                let undo =
                    Undo::new(options, self.output.allow_partial_undo).with_rows_filtered(!self.conditions.is_empty());
                let undo = match server {
                    Some(server) => undo.with_server(server, inputs)?,
                    None => undo.with_logs(inputs),
                };
                let sink = Reversed::new(self.output.sink()?, undo.ends());
                pair(Box::new(undo), Box::new(sink))
            }
            FormatName::Sql => {
                options.filter.sequences = options.filter.columns.is_empty();
                let mut sql =
                    dump.map_or_else(Sql::new, |dump| Sql::new().with_triggers_in(&dump.catalog, &options.filter));
                if let Some(server) = server {
                    sql = sql.with_triggers_of(&mut Connection::open(server)?, &options.filter)?;
                }
                pair(Box::new(sql), self.output.sink()?)
            }
            _ => self.output.open_for_decode(&mut options.filter, server.filter(|_| inputs.is_empty()))?,
        };
        Ok((Pipeline { on_bad_event: options.on_bad_event, ..Pipeline::default() }, output))
    }

    /// Returns how many changes the source gave, and what `--where` made of them.
    fn print(
        &self,
        (pipeline, output): (Pipeline, Output),
        source: &mut dyn Source,
        total: Option<u64>,
        read: &AtomicU64,
    ) -> Result<Printed, Failure> {
        let filter = RowFilter { conditions: self.conditions.clone(), rows_only: self.output.applies_changes() };
        let run = || output(&pipeline, source, filter);
        let searched = terminal::with_byte_progress(total, read, self.output.is_stdout(), run)?;
        Ok((pipeline.changes_written.load(Ordering::Relaxed), searched))
    }
}

type Printed = (u64, Option<Searched>);
