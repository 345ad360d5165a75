//! What a file and a pipe have in common.

use super::state::Mark;
use crate::sink::{Error, Sink};

/// Where the bytes go.
pub(super) trait Outlet: Sink {
    /// The end of what was written.
    fn end(&self) -> Mark;

    /// How much of that has arrived. It fails if the rest never will, or if something else has changed the output.
    fn delivered(&self) -> Result<u64, Error>;

    /// Takes back what follows the run's last checkpoint, if it can.
    fn close(&mut self, _at: Mark) -> Result<(), Error> {
        Ok(())
    }
}
