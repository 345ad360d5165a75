//! The flags that bound a run by position, time or GTID.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime, civil};
use rowtide::change::{GtidList, Position, Range};

use super::{Failure, usage};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Range, in whole transactions")]
pub struct RangeArgs {
    /// Start with the transaction at this offset of the first file
    #[arg(long, short = 'j', value_name = "[FILE:]POS", value_parser = parse_position)]
    pub start_position: Option<Position>,
    /// Stop before the transaction at this offset of the last file
    #[arg(long, value_name = "[FILE:]POS", value_parser = parse_position)]
    pub stop_position: Option<Position>,
    /// Start at this time: "2025-01-31 14:00:00" (local), RFC 3339, or "20 minutes ago"
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    pub start_datetime: Option<Timestamp>,
    /// Stop before this time
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    pub stop_datetime: Option<Timestamp>,
    /// Only these transactions: a MySQL GTID set, or MariaDB GTIDs such as 0-1-12,0-1-20-25
    #[arg(long, value_name = "SET")]
    pub include_gtids: Option<GtidList>,
    /// Leave out these transactions
    #[arg(long, value_name = "SET")]
    pub exclude_gtids: Option<GtidList>,
}

impl RangeArgs {
    /// The range in the logs with these names.
    pub fn range_in(&self, files: &[String]) -> Result<Range, Failure> {
        let [first, last] = [files.first(), files.last()].map(|file| file.map_or("", String::as_str));
        self.range(first, last)
    }

    /// The range. A position that names no file is in one of these.
    pub fn range(&self, first_file: &str, last_file: &str) -> Result<Range, Failure> {
        let in_file = |position: &Position, file: &str| match (&*position.file, file) {
            ("", "") => Err(usage("a stream's position needs its file, as in --stop-position binlog.000003:157")),
            ("", file) => Ok(Position::new(file, position.offset)),
            _ => Ok(position.clone()),
        };
        let start_position = self.start_position.as_ref().map(|position| in_file(position, first_file)).transpose()?;
        let stop_position = self.stop_position.as_ref().map(|position| in_file(position, last_file)).transpose()?;
        if start_position.as_ref().zip(stop_position.as_ref()).and_then(|(start, stop)| start.is_after(stop))
            == Some(true)
        {
            return Err(usage("--start-position is after --stop-position"));
        }
        if self.start_datetime.zip(self.stop_datetime).is_some_and(|(start, stop)| start > stop) {
            return Err(usage("--start-datetime is after --stop-datetime"));
        }
        Ok(Range {
            start_position,
            stop_position,
            start_time: self.start_datetime.map(Timestamp::as_second),
            stop_time: self.stop_datetime.map(Timestamp::as_second),
            include_gtids: self.include_gtids.clone(),
            exclude_gtids: self.exclude_gtids.clone(),
        })
    }
}

/// `FILE:POS`, or a bare offset, which gives an empty file name.
pub fn parse_position(text: &str) -> Result<Position, String> {
    let (file, offset) = text.trim().rsplit_once(':').unwrap_or(("", text.trim()));
    let offset = offset.parse().map_err(|_| "give an offset, or a file and an offset as in binlog.000003:157")?;
    Ok(Position::new(file.rsplit('/').next().unwrap_or(file), offset))
}

pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    if let Ok(instant) = text.parse() {
        return Ok(instant);
    }
    let lower = text.to_lowercase();
    if lower == "now" {
        return Ok(Timestamp::now());
    }
    if lower.ends_with("ago")
        && let Ok(span) = lower.parse::<Span>()
    {
        return ZonedDateTime::now().checked_add(span).map(|time| time.timestamp()).map_err(|error| error.to_string());
    }
    let (wall, zone) =
        lower.strip_suffix("utc").map_or_else(|| (&*lower, TimeZone::system()), |wall| (wall, TimeZone::UTC));
    let wall = wall_clock(wall.trim()).ok_or(
        "write the year first, as in \"2025-01-31 14:00:00\" or \"2025-01-31T14:00:00+01:00\", or say \"20 minutes ago\"",
    )?;
    let ambiguous =
        |_| "the clocks changed then, so that local time came twice or never; add an offset, such as +01:00".into();
    zone.to_ambiguous_timestamp(wall).unambiguous().map_err(ambiguous)
}

/// MySQL's spellings: `2025-01-31 14:00:00`, `2025/1/31 14:00` or `20250131140000`.
fn wall_clock(text: &str) -> Option<civil::DateTime> {
    let dashed = text.replace('/', "-").replace('t', " ");
    let formats = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d", "%Y%m%d%H%M%S", "%Y%m%d"];
    let mut parsed = formats.into_iter().filter_map(|format| civil::DateTime::strptime(format, &dashed).ok());
    parsed.find(|time| time.year() >= 1970)
}
