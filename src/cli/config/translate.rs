//! One source's options as our flags.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use rowtide::source::server::SslMode;

use super::command_line::CommandLine;
use super::options::{Rule, nearest, rule};
use super::patterns;
use super::report::Report;
use super::setting::Setting;

/// Flags whose values add up, so that nothing which was left out comes back by accident.
const ADDING_UP: [&str; 5] = ["exclude-databases", "exclude-tables", "exclude-columns", "skip-ops", "kafka"];

/// The values of each flag, by its long name.
pub type Flags = BTreeMap<&'static str, Vec<String>>;

/// The flags for a file's `settings` followed by those of `--set`.
pub fn translate(settings: &[Setting], line: &CommandLine<'_>, report: &mut Report) -> Flags {
    let settings = in_force(settings, line, report);
    let (mut flags, mut setters) = (Flags::new(), BTreeMap::<_, &Setting>::new());
    for &(setting, rule) in &settings {
        if report.is_full() {
            break;
        }
        let values = values(setting, rule, &settings, report).unwrap_or_else(|problem| {
            report.add(setting.problem(problem));
            Vec::new()
        });
        let Some(flag) = rule.flag().filter(|_| !values.is_empty()) else { continue };
        if let Some(problem) = values.iter().find_map(|value| line.check(flag, value).err()) {
            report.add(setting.problem(problem));
            continue;
        }
        let (known, first) = (flags.entry(flag).or_default(), *setters.entry(flag).or_insert(setting));
        if known.is_empty() || ADDING_UP.contains(&flag) {
            known.extend(values);
        } else if flag == "ssl-mode" {
            // The driver spreads this over several switches, and the strictest holds.
            let strictness = |values: &[String]| values[0].parse::<SslMode>().ok();
            if strictness(&values) > strictness(known) {
                *known = values;
            }
        } else if *known != values {
            let remedy = format!("disagrees with `{}`, and rowtide has one setting for both; remove one", first.key());
            report.add(setting.problem(remedy));
        }
    }
    // Kafka Connect's converter writes schemas unless it is told not to.
    let has_converter = settings.iter().any(|(setting, _)| setting.name == "value.converter");
    if has_converter && !line.has("schemas") && line.why_unused("schemas").is_none() {
        flags.entry("schemas").or_insert_with(|| vec!["true".into()]);
    }
    flags
}

/// The known options that have a value, apply to this command, and are not outranked.
fn in_force<'a>(settings: &'a [Setting], line: &CommandLine<'_>, report: &mut Report) -> Vec<(&'a Setting, Rule)> {
    let last: BTreeMap<_, _> = settings.iter().enumerate().map(|(index, setting)| (&setting.name, index)).collect();
    let (in_file, set): (Vec<_>, Vec<_>) = settings.iter().partition(|setting| setting.place.is_some());
    let set_flags: Vec<_> = set.iter().filter_map(|setting| rule(&setting.name)?.flag()).collect();
    let mut kept = Vec::new();
    // Of a key that a file repeats the last counts, but its exclusions add up.
    let counts = |&(index, setting): &(usize, &Setting)| {
        let excludes = rule(&setting.name).and_then(Rule::flag).is_some_and(|flag| flag.starts_with("exclude-"));
        last[&setting.name] == index || (excludes && settings[last[&setting.name]].place.is_some())
    };
    for (_, setting) in settings.iter().enumerate().filter(counts) {
        let Some(rule) = rule(&setting.name) else {
            let is_removal = setting.place.is_none() && setting.value.is_empty();
            if !(report.is_full() || is_removal && in_file.iter().any(|other| other.name == setting.name)) {
                report.add(unknown(setting));
            }
            continue;
        };
        if let Some(flag) = rule.flag() {
            let is_outranked = line.has(flag) || setting.place.is_some() && set_flags.contains(&flag);
            let is_store = matches!(rule, Rule::KeyStore(_));
            if !line.takes(flag) || is_outranked && !ADDING_UP.contains(&flag) && (!is_store || line.has(flag)) {
                continue;
            }
            if let Some(reason) = line.why_unused(flag) {
                report.pass_over(setting, reason);
                continue;
            }
        }
        if !setting.value.is_empty() {
            kept.push((setting, rule));
        }
    }
    kept
}

fn unknown(setting: &Setting) -> String {
    match nearest(&setting.name) {
        Some(known) => setting.problem(format!("is not a Flink CDC or Debezium option; did you mean `{known}`?")),
        None if setting.place.is_none() || setting.name.contains('.') && !setting.value.is_empty() => {
            setting.problem("is not a Flink CDC or Debezium option")
        }
        // It could be a piece of a password that has slipped onto its own line.
        None => format!("{}: this is not a Flink CDC or Debezium option; remove it", setting.place()),
    }
}

/// What `setting` gives to its rule's flag. An error continues a sentence about the key.
fn values(setting: &Setting, rule: Rule, all: &[(&Setting, Rule)], report: &mut Report) -> Result<Vec<String>, String> {
    let find = |name: &str| all.iter().map(|&(setting, _)| setting).find(|setting| setting.name == name);
    let refuse = |what, remedy| Err(format!("{what}: {remedy}. To go without it, add --set '{}='", setting.key()));
    let value = &setting.value;
    if setting.is_placeholder() && rule.flag().is_some() {
        return Err("is a placeholder, which rowtide does not fill in; use --set, or --password-file".into());
    }
    if setting.is_quoted() && !matches!(rule, Rule::Same("password") | Rule::Unused(_) | Rule::Refused(_)) {
        return Err("has quotes, which would be part of its value; remove them".into());
    }
    Ok(match rule {
        Rule::Same(_) => vec![value.clone()],
        Rule::Choice(_, choices) => {
            let choices = choices.split_whitespace().filter_map(|choice| choice.split_once('='));
            let Some((_, ours)) = choices.clone().find(|(theirs, _)| setting.is(theirs)) else {
                return Err(format!(
                    "takes one of: {}",
                    choices.map(|(theirs, _)| theirs).collect::<Vec<_>>().join(", ")
                ));
            };
            ours.split_whitespace().map(String::from).collect()
        }
        Rule::List(_) => patterns::list(value)?,
        Rule::PipelineList(_) => patterns::pipeline(value)?,
        Rule::DatabaseName => patterns::flink(None, value)?,
        Rule::TableName => {
            // A fault in the database's pattern is reported for its own option.
            let database = find("database-name").filter(|database| patterns::flink(None, &database.value).is_ok());
            patterns::flink(Some(database.map_or("[^.]*", |database| &database.value)), value)?
        }
        // The list speaks only of the table that the script names, and yields to a list among the options.
        Rule::DeclaredColumns => match find("table-name").filter(|table| table.place.is_some()) {
            Some(table) if !all.iter().any(|(_, rule)| matches!(rule, Rule::List("columns"))) => {
                let database = find("database-name").map_or("[^.]*", |database| &database.value);
                // A fault in either pattern is reported for its own option.
                patterns::flink(Some(database), &format!(r"{}\.(?:{value})", table.value)).unwrap_or_default()
            }
            _ => Vec::new(),
        },
        Rule::Timeout => {
            let time = value.parse().map(SignedDuration::from_millis).or_else(|_| value.to_lowercase().parse());
            vec![time.map_err(|_| "takes milliseconds, or a time such as 30s")?.as_secs_f64().to_string()]
        }
        Rule::Operations => {
            let operations = value.split(',').map(|operation| operation.trim().to_lowercase());
            operations.filter(|operation| !["", "none"].contains(&&**operation)).collect()
        }
        Rule::StartupMode => vec![startup(setting, |detail| Some(&find(&format!("scan.startup.{detail}"))?.value))?],
        Rule::Producer => vec![format!("{}={value}", setting.name.trim_start_matches("producer.override."))],
        Rule::StartupDetail => {
            let mode = if setting.name.contains("offset") { "specific-offset" } else { "timestamp" };
            if !find("scan.startup.mode").is_some_and(|given| given.is(mode)) {
                report.pass_over(setting, "scan.startup.mode does not start from there");
            }
            Vec::new()
        }
        Rule::Unused(reason) => {
            report.pass_over(setting, reason);
            Vec::new()
        }
        Rule::Only(allowed, _) if setting.is(allowed) => Vec::new(),
        Rule::Only(_, remedy) => return refuse("is not supported with this value", remedy),
        Rule::Refused(remedy) => return refuse("is not supported", remedy),
        Rule::KeyStore(flag) => {
            return Err(format!("is a Java key store; export it as PEM and give that with --{flag}"));
        }
    })
}

fn startup<'a>(mode: &Setting, detail: impl Fn(&str) -> Option<&'a String>) -> Result<String, &'static str> {
    if mode.is("specific-offset") {
        let [set, file, offset] = ["gtid-set", "file", "pos"].map(|part| detail(&format!("specific-offset.{part}")));
        match (set, file, offset) {
            (Some(set), ..) => Ok(format!("gtid:{set}")),
            (None, Some(file), Some(offset)) if offset.parse::<u64>().is_ok() => Ok(format!("{file}:{offset}")),
            _ => Err("needs scan.startup.specific-offset.gtid-set, or both its .file and a number as its .pos"),
        }
    } else if mode.is("timestamp") {
        let time = detail("timestamp-millis").and_then(|millis| Timestamp::from_millisecond(millis.parse().ok()?).ok());
        Ok(format!("time:{}", time.ok_or("needs scan.startup.timestamp-millis, in milliseconds since 1970")?))
    } else {
        let modes = [
            ("initial", "initial"),
            ("snapshot", "snapshot"),
            ("earliest-offset", "earliest"),
            ("latest-offset", "latest"),
        ];
        let ours = modes.into_iter().find(|(theirs, _)| mode.is(theirs)).map(|(_, ours)| ours.into());
        ours.ok_or("takes one of: initial, snapshot, earliest-offset, latest-offset, specific-offset, timestamp")
    }
}
