//! What must hold before a stream gives out anything: of the server, of the options, and of both beside the checkpoint.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::current::Contact;
use super::scan::{self, ddl_from};
use super::{Startup, StreamOptions};
use crate::change::{Checkpoint, Filter, OnError, Op, Position, Range};
use crate::schema::{Catalog, Column, Table, Target};
use crate::setting::{ALLOW_OUTPUT_CHANGE, RENAME, SKIP_OPS, STARTUP};
use crate::source::Error;
use crate::source::server::check::{Finding, ON_SERVER, Severity, Topic};
use crate::source::survey::Survey;

// Keys of a checkpoint's settings. They are part of its stored form, so they stay however settings are spelled.
const SKIP_OPS_KEY: &str = "--skip-ops";
const RENAME_KEY: &str = "--rename";

/// Fails if the stream could not work or would lose changes. Lesser findings are logged if the connection is the first.
pub(super) fn accept(findings: Vec<Finding>, options: &StreamOptions, is_first: bool) -> Result<(), Error> {
    let mut ready = true;
    for Finding { topic, severity, message, fix } in findings {
        let Some(fix) = fix.filter(|_| !options.handled_checks.contains(&topic)) else { continue };
        // Someone who has chosen to go on past statements may do so on a server that logs them.
        let is_accepted = topic == Topic::LogFormat && options.changes.on_bad_event != OnError::Fail;
        if severity == Severity::Failure && !is_accepted {
            log::error!("{message}; fix: {fix}");
            ready = false;
        } else if is_first {
            log::warn!("{message}; fix: {fix}");
        }
    }
    if ready { Ok(()) } else { Err(Error::Refused("the server is not ready to stream from".into())) }
}

/// Checks the filter's patterns against the server. For a first start in the past, it also gives `start` the names
/// that excluded columns had there.
pub(super) fn survey_filter(
    options: &StreamOptions,
    start: &mut Checkpoint,
    contact: &mut Contact,
) -> Result<(), Error> {
    let Contact { server, connection, current } = contact;
    let mut filter = options.changes.filter.clone();
    let is_new =
        |(from, _): &&(Target, Target)| !start.settings.as_ref().is_some_and(|all| all.contains_key(&rename_key(from)));
    let renamed: Vec<_> = options.renames.iter().filter(is_new).map(|(from, _)| from.clone()).collect();
    let mut survey = Survey::new(&filter, &renamed);
    // Copies on the source's own server must be excluded before they exist.
    options.renames.iter().for_each(|(_, to)| survey.unmatched.see(&parts(to)));
    survey.unmatched.see_catalog(&current.catalog);
    survey.unmatched.see_catalog(&start.catalog);
    start.filters.last().inspect(|earlier| survey.unmatched.excuse(earlier));
    connection.show_names(&mut survey.unmatched)?;
    if start.filters.is_empty() && survey.needs_log() {
        let from = start.position.clone().map_or_else(|| connection.log_files().map(|all| all[0].start()), Ok)?;
        let mut oldest = scan::at(&from);
        current.catalog.lower_case_table_names().inspect(|&folds| oldest.catalog.set_lower_case_table_names(folds));
        scan::scan(server, &mut ddl_from(&oldest), &current.position, |entry| survey.see_ddl(entry))?;
        survey.see_outcome(&current.catalog, &filter);
    }
    filter.renames = start.renames.clone();
    survey.conclude(&mut filter, ON_SERVER)?.warnings(ON_SERVER).for_each(|warning| log::warn!("{warning}"));
    start.renames = filter.renames;
    Ok(())
}

fn parts(Target { database, table }: &Target) -> Vec<&str> {
    [&**database].into_iter().chain(table.as_deref()).collect()
}

fn rename_key(from: &Target) -> String {
    format!("{RENAME_KEY} {}", parts(from).join("."))
}

/// Records in `start` what shapes this run's output, unless an earlier run's was shaped otherwise.
pub(super) fn record_output(options: &StreamOptions, start: &mut Checkpoint) -> Result<(), Error> {
    let mut settings = options.output_settings.clone();
    let ops = [Op::Read, Op::Create, Op::Update, Op::Delete, Op::Truncate, Op::Ddl];
    let skipped: Vec<_> = ops.into_iter().filter(|&op| options.changes.skip_ops.contains(op)).map(Op::code).collect();
    settings.extend((!skipped.is_empty()).then(|| (SKIP_OPS_KEY.into(), skipped.join(","))));
    settings.extend(options.renames.iter().map(|(from, to)| (rename_key(from), parts(to).join("."))));
    let change =
        || changed_setting(options, &settings, start).or_else(|| changed_column(&options.changes.filter, start));
    if !options.allow_output_change
        && let Some(change) = change()
    {
        return Err(Error::Refused(format!(
            "{change}; give the earlier flags again, start afresh, or pass {ALLOW_OUTPUT_CHANGE} if consumers can \
             take both"
        )));
    }
    let filter = options.changes.filter.patterns();
    start.filters.retain(|earlier| *earlier != filter);
    start.filters.push(filter);
    start.settings = Some(settings.into());
    Ok(())
}

fn changed_setting(options: &StreamOptions, settings: &BTreeMap<String, String>, start: &Checkpoint) -> Option<String> {
    let earlier = start.settings.as_deref()?;
    // A table that the output has not had yet may be given any name.
    let renames_what_is_new = |name: &String| {
        let is_under = |from: &Target, table: &Table| {
            table.name.database == from.database && from.table.as_ref().is_none_or(|from| *from == table.name.table)
        };
        let mut renames = options.renames.iter().map(|(from, _)| from);
        renames.any(|from| rename_key(from) == *name && !start.catalog.tables().any(|table| is_under(from, table)))
    };
    let name = earlier.keys().chain(settings.keys()).find(|&name| {
        earlier.get(name) != settings.get(name) && (earlier.contains_key(name) || !renames_what_is_new(name))
    })?;
    let [was, is] = [earlier, settings].map(|all| all.get(name).map_or("not given", String::as_str));
    let name = match name.split_once(' ') {
        Some((RENAME_KEY, from)) => format!("{RENAME} {from}"),
        _ if name == SKIP_OPS_KEY => SKIP_OPS.to_string(),
        _ => name.clone(),
    };
    Some(format!("the checkpoint belongs to an output for which {name} was {was}, and now it is {is}"))
}

fn changed_column(filter: &Filter, start: &Checkpoint) -> Option<String> {
    let [earlier, now] =
        [start.filters.last()?, filter].map(|filter| Filter { renames: start.renames.clone(), ..filter.clone() });
    let mut kept = start.catalog.tables().filter(|table| {
        [&earlier, &now].iter().all(|filter| filter.has_table(&table.name.database, &table.name.table))
    });
    kept.find_map(|table| {
        let differs = |column: &&Column| shows(&earlier, table, &column.name) != shows(&now, table, &column.name);
        let column = table.columns.iter().find(differs)?;
        let had = if shows(&earlier, table, &column.name) { "with" } else { "without" };
        Some(format!("the checkpoint belongs to an output {had} the column `{}` of {}", column.name, table.name))
    })
}

fn shows(filter: &Filter, table: &Table, column: &str) -> bool {
    filter.has_column(&table.name.database, &table.name.table, column)
}

/// Fails if an excluded column may have been renamed in a part of the log that cannot be read.
pub(super) fn check_gap(
    options: &StreamOptions,
    filter: &Filter,
    before: &Catalog,
    after: &Catalog,
) -> Result<(), Error> {
    let excluding = Filter { columns: Default::default(), ..filter.clone() };
    let secrets: Vec<_> = (before.tables())
        .flat_map(|table| table.columns.iter().map(move |column| (&**table, column)))
        .filter(|(table, column)| !shows(&excluding, table, &column.name))
        .collect();
    for table in after.tables().filter(|_| !options.allow_output_change) {
        let earlier = before.table(&table.name.database, &table.name.table);
        let is_new = |&(at, column): &(usize, &Column)| {
            shows(filter, table, &column.name)
                && earlier.is_none_or(|it| it.columns.get(at).is_none_or(|old| old.name != column.name))
        };
        for (_, column) in table.columns.iter().enumerate().filter(is_new) {
            let may_be_it = |(home, secret): &&(&Table, &Column)| match earlier {
                Some(_) => home.name == table.name,
                None => {
                    table.column(&secret.name).is_some() || after.table(&home.name.database, &home.name.table).is_none()
                }
            };
            if let Some((home, secret)) = secrets.iter().find(may_be_it) {
                return Err(Error::Refused(format!(
                    "while the log was purged, the excluded column `{}` of {} may have become a new one, such as `{}` of \
                     {}; exclude what is secret, and pass {ALLOW_OUTPUT_CHANGE}",
                    secret.name, home.name, column.name, table.name
                )));
            }
        }
    }
    Ok(())
}

/// Fails if the range asks for part of the log, while the stream would begin with the rows or the log of today.
pub(super) fn check_range(
    options: &StreamOptions,
    snapshots: bool,
    is_first_run: bool,
    log_end: &Position,
) -> Result<(), Error> {
    let range = &options.changes.range;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
    let is_past = |time: Option<i64>, position: &Option<_>| {
        time.is_some_and(|time| time < now)
            || position.as_ref().is_some_and(|bound| log_end.is_after(bound) == Some(true))
    };
    let starts_today = is_first_run && (options.startup == Startup::Latest || options.startup.takes_snapshots());
    let problem = if snapshots && (chooses_transactions(range) || is_past(range.stop_time, &range.stop_position)) {
        "a snapshot gives today's rows, whatever the range"
    } else if starts_today
        && (is_past(range.start_time, &range.start_position) || is_past(range.stop_time, &range.stop_position))
    {
        "the stream starts at the end of the log, and the range lies before that"
    } else {
        return Ok(());
    };
    Err(Error::Usage(format!(
        "{problem}; start with {STARTUP} earliest, FILE:POS or time:WHEN, or use `rowtide decode URL`"
    )))
}

/// A resumed stream may pass over transactions on purpose, as one that it cannot deliver. Its copy then lacks them.
pub(super) fn warn_of_holes(options: &StreamOptions, start: &Checkpoint) {
    if start.takes_snapshots && chooses_transactions(&options.changes.range) {
        log::warn!("the range leaves transactions out, so the output may no longer follow from its snapshot");
    }
}

fn chooses_transactions(range: &Range) -> bool {
    range.start_time.is_some()
        || range.start_position.is_some()
        || range.include_gtids.is_some()
        || range.exclude_gtids.is_some()
}
