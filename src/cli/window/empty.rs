//! Saying why a run found nothing.

use std::fmt::Display;

use rowtide::change::{Decoder, OpSet};
use rowtide::format::{Searched, local_time};

/// How a run of `decode` went.
pub struct Outcome<'a> {
    pub decoder: &'a Decoder,
    /// How many changes the range and the filters let through.
    pub changes: u64,
    /// What `--where` made of them.
    pub searched: Option<Searched>,
    /// When the first log was begun, if reading started in a later one.
    pub skipped_from: Option<u32>,
}

fn time(seconds: u32) -> String {
    local_time(seconds.into())
}

/// The first few of `items`.
fn listed<T: Display>(items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> String {
    let mut items = items.into_iter();
    let first = items.by_ref().take(12).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if items.len() == 0 { first } else { format!("{first} and {} more", items.len()) }
}

impl Outcome<'_> {
    /// Gives the reason if nothing was printed.
    pub fn explain(&self) {
        let seen = self.decoder.seen();
        let reason = match &self.searched {
            _ if seen.within == 0 => self.outside_range(),
            _ if seen.chosen == 0 => self.outside_gtids(),
            _ if self.changes == 0 => self.filtered(),
            Some(searched) if searched.rows == 0 || searched.kept == 0 => self.unmatched(searched),
            _ => return,
        };
        let printed = self.searched.as_ref().is_some_and(|searched| searched.kept > 0);
        log::info!("{}: {reason}", if printed { "no rows" } else { "no changes" });
    }

    fn outside_range(&self) -> String {
        let (range, seen, end) = (&self.decoder.options().range, self.decoder.seen(), self.decoder.position());
        let past_end = range.start_position.as_ref().filter(|start| start.is_after(&end) != Some(false));
        match (seen.before, seen.after) {
            (_, None) if let Some(start) = past_end => format!("{start} is past the end of the logs, which is {end}"),
            (Some(last), None) => {
                let first = time(self.skipped_from.into_iter().chain(seen.earliest).fold(last, u32::min));
                format!("the range starts after the logs end; they cover {first} to {}, up to {end}", time(last))
            }
            (Some(before), Some(after)) => format!(
                "no transaction ends in the range; the one before it commits at {}, and the next, at {end}, commits at {}",
                time(before),
                time(after)
            ),
            (None, Some(after)) => {
                format!(
                    "the range ends before the next transaction in the logs, at {end}, which commits at {}",
                    time(after)
                )
            }
            (None, None) if range.start_time.is_some() || range.start_position.is_some() => {
                format!("no transaction commits between the start of the range and the end of the logs, which is {end}")
            }
            (None, None) => "the logs hold no transactions".into(),
        }
    }

    fn outside_gtids(&self) -> String {
        let (range, seen) = (&self.decoder.options().range, self.decoder.seen());
        match &range.include_gtids {
            Some(_) if seen.gtids.is_empty() => {
                "the transactions read have no GTIDs; choose by time or position".into()
            }
            Some(wanted) if !seen.included => {
                format!("{wanted} is not among the transactions read, whose GTIDs are {}", seen.gtids)
            }
            _ => "--exclude-gtids leaves out every transaction that was chosen".into(),
        }
    }

    fn filtered(&self) -> String {
        let (options, seen) = (self.decoder.options(), self.decoder.seen());
        let skips = if options.skip_ops == OpSet::default() { "" } else { " and --skip-ops" };
        let none = format!("nothing in the transactions chosen ({}) passes the filters{skips}", seen.chosen);
        match seen.filtered.is_empty() {
            true if skips.is_empty() => {
                format!("the transactions chosen ({}) log no rows or DDL of a captured table", seen.chosen)
            }
            true => none,
            false => format!("{none}; they change {}, and a pattern must match a whole name", listed(&seen.filtered)),
        }
    }

    fn unmatched(&self, searched: &Searched) -> String {
        let filter = &self.decoder.options().filter;
        let Some((table, columns)) = searched.other_table.as_ref().filter(|_| searched.tables.is_empty()) else {
            return match searched.rows {
                0 => self.filtered(),
                rows => format!("--where matches none of the rows ({rows}) changed in {}", listed(&searched.tables)),
            };
        };
        let lack = match &searched.missing_columns {
            missing if missing.is_empty() => "all the columns that --where names".into(),
            missing => format!("a column named {}", listed(missing)),
        };
        let hides_columns = !filter.columns.is_empty() || !filter.exclude_columns.is_empty();
        let among = if hides_columns { " among those that are shown" } else { "" };
        format!("no changed table has {lack}{among}; {table}, for one, has {}", listed(columns))
    }
}
