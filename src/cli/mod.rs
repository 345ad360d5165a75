//! Arguments, progress and exit codes.

mod check;
mod choice;
mod completions;
mod config;
mod connect;
mod debezium;
mod decode;
mod destination;
mod events;
mod job;
mod kafka;
mod monitor;
mod option_file;
mod output;
mod range;
mod schema;
mod secrets;
mod selection;
mod stats;
mod stream;
mod target;
mod terminal;
mod window;

use std::io;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use rowtide::Setting;
use rowtide::source::{self, server};

/// Exact row changes from MySQL and MariaDB binlogs
#[derive(Parser)]
#[command(name = "rowtide", version, max_term_width = 120)]
enum Command {
    Decode(Box<decode::Decode>),
    Stream(Box<stream::StreamCommand>),
    Check(check::Check),
    Schema(schema::Schema),
    Stats(stats::StatsCommand),
    Events(events::Events),
    Completions(completions::Completions),
}

/// Why a command failed. Its message is for the user.
type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A job that was ended before it was done, as the signal with this number would end it.
#[derive(Debug, thiserror::Error)]
#[error("the job was cut short by {by}, so its output is not complete")]
struct CutShort {
    signal: i32,
    by: &'static str,
}

/// A mistake in the arguments that clap cannot see by itself.
fn usage(message: impl std::fmt::Display) -> Failure {
    Box::new(clap::Error::raw(ErrorKind::ValueValidation, format!("{}\n", terminal::printable(message))))
}

/// A malformed URL is wrong usage, and a file that cannot be read is not.
fn connect_failure(error: server::Error) -> Failure {
    if let server::Error::Url(_) | server::Error::Usage(_) = error { usage(error) } else { error.into() }
}

pub fn run() -> ExitCode {
    terminal::start_logging();
    Setting::spell_with(|setting, f| write!(f, "--{}", setting.name().replace('_', "-")));
    let parsed = secrets::refuse_misplaced(&Command::command(), std::env::args_os()).and_then(|()| config::parse());
    let outcome = parsed.and_then(|(command, server)| match command {
        Command::Decode(decode) => decode.run(),
        Command::Stats(stats) => stats.run(),
        Command::Events(events) => events.run(),
        Command::Completions(completions) => completions.run(),
        Command::Stream(stream) => stream.run(server),
        Command::Check(check) => check.run(server),
        Command::Schema(schema) => schema.run(server),
    });
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    match failure.downcast::<clap::Error>() {
        Ok(usage) => exit_without_passwords(&usage.with_cmd(&Command::command())),
        Err(failure) if reader_left(&failure) => ExitCode::SUCCESS,
        Err(failure) => {
            log::error!("{failure}");
            match (failure.downcast_ref(), failure.downcast_ref()) {
                (Some(&CutShort { signal, .. }), _) => ExitCode::from(128 + signal as u8),
                (_, Some(source::Error::Usage(_))) => ExitCode::from(2),
                _ => ExitCode::FAILURE,
            }
        }
    }
}

/// clap repeats the argument that it did not expect, and that may hold a password.
fn exit_without_passwords(error: &clap::Error) -> ! {
    let message = error.to_string();
    let masked = secrets::without_arguments(&message, std::env::args_os());
    if !error.use_stderr() || masked == message {
        error.exit();
    }
    eprint!("{masked}");
    std::process::exit(error.exit_code())
}

/// Whether standard output was a pipe that has closed, as with `| head`.
fn reader_left(failure: &Failure) -> bool {
    let error = match failure.downcast_ref() {
        Some(rowtide::Error::Sink(rowtide::sink::Error::Write { name, source })) if name == output::STDOUT => {
            Some(source)
        }
        _ => failure.downcast_ref::<io::Error>(),
    };
    error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

#[test]
fn every_setting_of_the_library_is_a_flag() {
    let command = Command::command();
    let flags: Vec<_> =
        command.get_subcommands().flat_map(|it| it.get_arguments()).flat_map(|it| it.get_long()).collect();
    for setting in Setting::ALL {
        assert!(flags.contains(&&*setting.name().replace('_', "-")), "{setting:?}");
    }
}
