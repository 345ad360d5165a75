//! The flags that choose a format and a destination.

use std::io;
use std::path::Path;

use clap::ValueEnum;
use rowtide::change::Checkpoint;
use rowtide::format::{BigintUnsignedMode, BinaryMode, DecimalMode, Format, Json, Modes, Text};
use rowtide::sink::{Checkpointed, Sink, StateDir, Writer};
use rowtide::source::StreamOptions;

use super::Failure;

pub const STDOUT: &str = "standard output";

type Opened = (Box<dyn Format>, Box<dyn Sink>, Option<Checkpoint>);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum FormatName {
    /// One object per line, with exact values
    Json,
    /// Transactions as a person reads them
    Text,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// How to write changes
    #[arg(long, default_value = "json", ignore_case = true)]
    pub format: FormatName,
    /// Where to write them: `-` or a file
    #[arg(long, value_name = "DESTINATION", default_value = "-")]
    pub to: String,
    /// How to spell binary strings
    #[arg(long, value_name = "MODE", default_value = "base64", ignore_case = true)]
    pub binary: BinaryMode,
    /// How to spell DECIMAL [default: string]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    pub decimal: Option<DecimalMode>,
    /// How to spell BIGINT UNSIGNED
    #[arg(long, value_name = "MODE", default_value = "exact", ignore_case = true)]
    pub bigint_unsigned: BigintUnsignedMode,
}

impl OutputArgs {
    pub fn is_stdout(&self) -> bool {
        self.to == "-"
    }

    /// The format and the sink, and the checkpoint that the sink has stored, if any.
    pub fn open_for_stream(&self, state: Option<&Path>, _source: &StreamOptions) -> Result<Opened, Failure> {
        let Some(state) = state.map(StateDir::open).transpose()? else {
            return Ok((self.format(), self.sink()?, None));
        };
        let format = format!("--format {}", self.format.to_possible_value().unwrap_or_default().get_name());
        let (sink, saved) = match self.is_stdout() {
            true => Checkpointed::to_pipe(state, Writer::new(STDOUT, Box::new(io::stdout())), &format)?,
            false => Checkpointed::to_file(state, Path::new(&self.to), &format)?,
        };
        Ok((self.format(), Box::new(sink), saved))
    }

    pub fn format(&self) -> Box<dyn Format> {
        let modes = Modes {
            binary: self.binary,
            decimal: self.decimal.unwrap_or_default(),
            bigint_unsigned: self.bigint_unsigned,
        };
        match self.format {
            FormatName::Json => Box::new(Json::new(modes)),
            FormatName::Text => Box::new(Text::new(self.is_stdout() && super::terminal::takes_colour())),
        }
    }

    pub fn sink(&self) -> Result<Box<dyn Sink>, Failure> {
        Ok(match self.is_stdout() {
            true => Box::new(Writer::new(STDOUT, io::stdout())),
            false => Box::new(Writer::create(Path::new(&self.to))?),
        })
    }
}
