//! `rowtide decode`.

use std::path::PathBuf;

use rowtide::Pipeline;
use rowtide::change::Decoder;
use rowtide::source::{FileHistory, Files, Input};

use super::config::ConfigArgs;
use super::connect::ConnectArgs;
use super::output::OutputArgs;
use super::range::RangeArgs;
use super::selection::Selection;
use super::{Failure, connect_failure, terminal};

/// Print the row changes in binlog files
#[derive(clap::Args)]
pub struct Decode {
    /// Binlogs or relay logs (plain, .gz or .zst), a folder of them, an index file, or `-` for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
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
        let inputs = Input::find(&self.files)?;
        let [first, last] = [inputs.first(), inputs.last()].map(|input| input.map(Input::name).unwrap_or_default());
        let options = self.selection.options(self.range.range(&first, &last)?)?;
        let pipeline = Pipeline { on_bad_event: options.on_bad_event, ..Pipeline::default() };
        let total = inputs.iter().map(Input::stored_len).sum();
        let mut decoder = Decoder::new(options, self.selection.catalog()?.unwrap_or_default());
        if let Some(url) = &self.schema_from {
            let server = self.connect.options(url).map_err(connect_failure)?;
            decoder.set_history(FileHistory::new(&server, &decoder.options().filter, &inputs)?);
        }
        let mut files = Files::new(inputs, decoder);
        let (mut format, mut sink, read) = (self.output.format(), self.output.sink()?, files.bytes_read());
        let run = || pipeline.run(&mut files, &mut *format, &mut *sink);
        Ok(terminal::with_byte_progress(total, &read, self.output.is_stdout(), run)?)
    }
}
