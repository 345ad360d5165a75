//! A format and the sink that takes its output, whatever the type of that is.

use std::borrow::Borrow;

use rowtide::format::{self, Condition, Format, Matching, Searched};
use rowtide::sink::Sink;
use rowtide::source::Source;
use rowtide::{Error, Pipeline};

/// What `--where` keeps.
#[derive(Default)]
pub struct RowFilter {
    pub conditions: Vec<Condition>,
    /// Whether to leave out every statement.
    pub rows_only: bool,
}

/// Runs a source to its end, and gives what the filter came across if that has any conditions.
pub type Output = Box<dyn FnOnce(&Pipeline, &mut dyn Source, RowFilter) -> Result<Option<Searched>, Error>>;

pub fn pair<O: format::Output + Borrow<T>, T: ?Sized + 'static>(
    mut format: Box<dyn Format<O>>,
    mut sink: Box<dyn Sink<T>>,
) -> Output {
    Box::new(move |pipeline, source, filter| {
        if filter.conditions.is_empty() {
            return pipeline.run(source, &mut *format, &mut *sink).map(|()| None);
        }
        let matching = Matching::new(format, filter.conditions);
        let mut matching = if filter.rows_only { matching.rows_only() } else { matching };
        pipeline.run(source, &mut matching, &mut *sink).map(|()| Some(matching.searched().clone()))
    })
}
