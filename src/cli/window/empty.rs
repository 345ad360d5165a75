//! Saying why a run found nothing, or which bounds of its range had no effect.

use std::fmt::Display;

use rowtide::binlog::GtidSet;
use rowtide::change::{Decoder, OpSet, Range};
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
    /// A server's stream warns for itself of patterns that match nothing.
    pub is_files: bool,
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
    /// Gives the reason if nothing was printed, and otherwise names what was `asked` for in vain.
    pub fn explain(&self, asked: &Range) {
        let seen = self.decoder.selection_summary();
        let reason = match &self.searched {
            _ if seen.within == 0 => self.outside_range(),
            _ if seen.chosen == 0 => self.outside_gtids(),
            _ if self.changes == 0 => self.filtered(),
            Some(searched) if searched.rows == 0 || searched.kept == 0 => self.unmatched(searched),
            _ => return self.note_idle(asked),
        };
        let printed = self.searched.as_ref().is_some_and(|searched| searched.kept > 0);
        log::info!("{}: {reason}", if printed { "no rows" } else { "no changes" });
    }

    fn note_idle(&self, asked: &Range) {
        let (seen, end) = (self.decoder.selection_summary(), self.decoder.position());
        if self.is_files {
            seen.unmatched.warnings("in the logs read").for_each(|warning| log::warn!("{warning}"));
        }
        if let Some(stop) = asked.stop_position.as_ref().filter(|stop| seen.after.is_none() && **stop > end) {
            log::info!("the logs end at {end}, before --stop-position {stop}");
        }
        let lists_all = self.decoder.options().range.exclude_gtids == asked.exclude_gtids;
        if asked.exclude_gtids.is_some() && asked.include_gtids.is_none() && lists_all && seen.chosen == seen.within {
            log::warn!("--exclude-gtids matches no transaction in the range, so it left nothing out");
        }
        let wanted = asked.include_gtids.as_ref().and_then(|list| list.to_string().parse::<GtidSet>().ok());
        let missing = wanted.filter(|set| !set.has_mariadb()).map(|set| set.difference(&seen.gtids));
        if let Some(missing) = missing.filter(|set| !set.is_empty()) {
            log::warn!("--include-gtids names {missing} too, which the range does not hold");
        }
    }

    fn outside_range(&self) -> String {
        let (range, seen, end) =
            (&self.decoder.options().range, self.decoder.selection_summary(), self.decoder.position());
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
        let (range, seen) = (&self.decoder.options().range, self.decoder.selection_summary());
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
        let (options, seen) = (self.decoder.options(), self.decoder.selection_summary());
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
