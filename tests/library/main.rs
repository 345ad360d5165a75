//! The library as a program uses it: the reader, owned rows, conversions and errors.

#![cfg(feature = "cli")]

#[path = "../support/mod.rs"]
mod support;

mod acknowledging;
mod errors;
mod files;
mod live;
mod values;

use rowtide::change::Patterns;
use rowtide::source::StreamOptions;

/// A snapshot of the database `d` and then its log, until that has been read to its end.
fn catching_up(url: &str) -> StreamOptions {
    let mut options = StreamOptions::new(url.parse().unwrap());
    options.changes.filter.databases = Patterns::new(["d"]).unwrap();
    options.until_caught_up = true;
    options
}
