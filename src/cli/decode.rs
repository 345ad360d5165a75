//! `rowtide decode`.

use std::path::PathBuf;

use rowtide::Pipeline;
use rowtide::change::Decoder;
use rowtide::source::{Files, Input};

use super::output::OutputArgs;
use super::range::RangeArgs;
use super::selection::Selection;
use super::{Failure, terminal};

/// Print the row changes in binlog files
#[derive(clap::Args)]
pub struct Decode {
    /// Binlogs or relay logs (plain, .gz or .zst), a folder of them, an index file, or `-` for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    range: RangeArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Decode {
    pub fn run(self) -> Result<(), Failure> {
        let inputs = Input::find(&self.files)?;
        let [first, last] = [inputs.first(), inputs.last()].map(|input| input.map(Input::name).unwrap_or_default());
        let options = self.selection.options(self.range.range(&first, &last)?)?;
        let pipeline = Pipeline { on_bad_event: options.on_bad_event, ..Pipeline::default() };
        let total = inputs.iter().map(Input::stored_len).sum();
        let mut files = Files::new(inputs, Decoder::new(options, self.selection.catalog()?.unwrap_or_default()));
        let (mut format, mut sink, read) = (self.output.format(), self.output.sink()?, files.bytes_read());
        let run = || pipeline.run(&mut files, &mut *format, &mut *sink);
        Ok(terminal::with_byte_progress(total, &read, self.output.is_stdout(), run)?)
    }
}
