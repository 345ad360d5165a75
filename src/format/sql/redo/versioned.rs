//! The time of a change to a system-versioned table, which the server stamps on its history.

use crate::change::{Change, Op};
use crate::schema::Generated;
use crate::value::word::big_endian;

/// The seconds and microseconds at which the statement behind `change` ran, as its first row shows.
#[cold]
pub fn time_of(change: &Change<'_>) -> Option<(u64, u64)> {
    let stored = change.entry().stored_rows().filter(|_| change.op() != Op::Read)?;
    let (table, mut scratch) = (&stored.table, Vec::new());
    let (row_end, columns) = (table.row_end?, &table.definition.as_ref()?.columns);
    let is_start = |at: usize| columns[at].generated == Some(Generated::RowStart);
    // The server's own two columns come last.
    let row_start = table.logged.iter().position(|(_, at)| at.is_some_and(is_start)).or(row_end.checked_sub(1))?;
    let wanted = if change.op() == Op::Delete { row_end } else { row_start };
    let (mut rows, mut time) = (table.plan.expand(stored.rows(), &mut scratch).ok()?, None);
    let take = |_, column, bytes: &[u8]| {
        if column == wanted && bytes.len() == 7 {
            time = Some((big_endian(bytes, 4), big_endian(&bytes[4..], 3)));
        }
    };
    table.plan.skip(&mut rows, take).ok()?;
    time
}
