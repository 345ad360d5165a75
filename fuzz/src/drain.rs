//! Taking a log all the way to a format's output, and checking that output.

use std::borrow::Borrow;
use std::sync::LazyLock;

use regex::Regex;
use rowtide::Pipeline;
use rowtide::change::{self, Change, Decoder, Entry, OnError, Options, Row};
use rowtide::format::{
    BigintUnsignedMode, BinaryMode, Debezium, DecimalMode, Format, Json, Layout, Matching, Modes, Output, Records, Sql,
    Text, TimePrecision, Undo,
};
use rowtide::inspect::{Census, Listing, Style, walk};
use rowtide::schema::Catalog;
use rowtide::sink::{Reversed, Sink, Writer};
use rowtide::source::{Files, Input};
use rowtide::value::Value;
use serde::de::IgnoredAny;

use crate::pick;

/// How many uses of a log there are to choose from.
pub const USES: u8 = 9;

/// Puts a log to the use that the first byte chooses, with the settings that the second does.
pub fn drain(log: Vec<u8>, [choice, settings]: [u8; 2]) {
    use {BigintUnsignedMode as Bigint, TimePrecision::*};
    let is_on = |bit: u8| settings >> bit & 1 == 1;
    let modes = Modes {
        binary: pick(settings, &[BinaryMode::Base64, BinaryMode::Hex, BinaryMode::Base64UrlSafe]),
        decimal: pick(settings / 3, &[DecimalMode::String, DecimalMode::Double, DecimalMode::Precise]),
        bigint_unsigned: pick(settings / 9, &[Bigint::Exact, Bigint::String, Bigint::Long, Bigint::Precise]),
    };
    let time_precision = pick(settings / 36, &[Adaptive, Connect, Isostring]);
    let debezium = Debezium { modes, time_precision, schemas: is_on(0), transaction_records: is_on(1) };
    let records = Records { layout: if is_on(2) { Layout::Lines } else { Layout::Values }, ..Records::default() };
    // A byte in eight stops at the first problem, as a default run does. The others reach what lies past it.
    let (on_bad_event, on_schema_mismatch) =
        if settings % 8 == 7 { (OnError::Fail, OnError::Fail) } else { (OnError::Skip, OnError::Warn) };
    let mut options = Options::default();
    options.on_bad_event = on_bad_event;
    options.on_schema_mismatch = on_schema_mismatch;
    options.skip_unparseable_ddl = true;
    let log = Input::Memory("binlog.000001".into(), log.into());

    match choice % USES {
        0 => assert_lines(&run(&log, options, Compared(Json::default()))),
        1 => compare_paths(&log, options, || Json::new(modes)),
        2 => compare_paths(&log, options, || records.clone().json(modes)),
        3 => compare_paths(&log, options, || records.clone().debezium(debezium)),
        4 => {
            let condition = pick(settings, &["a=1", "b>2020-01-02", "a<x", "@1!=1.5", "id>=2"]).parse();
            assert_lines(&run(
                &log,
                options,
                Matching::new(Box::new(Json::default()), condition.into_iter().collect()),
            ));
        }
        5 => _ = run(&log, options, Sql::new()),
        6 => {
            let undo = Undo::new(&mut options, is_on(0));
            let mut sink = Reversed::new(Box::new(Writer::new("", std::io::sink())), undo.ends());
            run_into(&log, options, undo, &mut sink);
        }
        7 => _ = run(&log, options, Text::new(is_on(0))),
        _ if is_on(0) => {
            let mut census = Census::new(3);
            _ = walk(vec![log], Default::default(), &mut census);
            census.finish();
        }
        _ => {
            let (style, mut lines) = (if is_on(1) { Style::Text } else { Style::Json }, Vec::new());
            let mut listing = Listing::new(Writer::new("", &mut lines), style);
            _ = walk(vec![log], Default::default(), &mut listing);
            listing.finish().unwrap();
            if style == Style::Json {
                assert_lines(&lines);
            }
        }
    }
}

fn run(log: &Input, options: Options, format: impl Format) -> Vec<u8> {
    let mut sink = Writer::new("", Vec::new());
    run_into(log, options, format, &mut sink);
    sink.inner
}

fn run_into<O: Output + Borrow<T>, T: ?Sized>(
    log: &Input,
    options: Options,
    mut format: impl Format<O>,
    sink: &mut dyn Sink<T>,
) {
    let pipeline = Pipeline { threads: 1, on_bad_event: options.on_bad_event, changes_written: Default::default() };
    let mut files = Files::new(Vec::from_iter(log.try_clone()), Decoder::new(options, Catalog::default()));
    _ = pipeline.run(&mut files, &mut format, sink).map_err(|error| error.to_string());
}

/// A format that writes rows straight from their stored bytes must give what it gives for their decoded values.
fn compare_paths<F: Format>(log: &Input, options: Options, format: impl Fn() -> F) {
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""ts_.s":[0-9]+"#).unwrap());
    let outputs = [run(log, options.clone(), format()), run(log, options, Decoded(format()))];
    assert_lines(&outputs[0]);
    let [direct, decoded] = outputs.each_ref().map(|lines| CLOCK.replace_all(str::from_utf8(lines).unwrap(), ""));
    assert_eq!(direct, decoded);
}

/// A format without its quick path.
struct Decoded<F>(F);

impl<F: Format> Format for Decoded<F> {
    fn write(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), change::Error> {
        self.0.write(change, out)
    }

    fn begin(&mut self, first: &Entry, out: &mut Vec<u8>) {
        self.0.begin(first, out);
    }

    fn commit(&mut self, last: &Entry, out: &mut Vec<u8>) {
        self.0.commit(last, out);
    }
}

fn assert_lines(lines: &[u8]) {
    str::from_utf8(lines).unwrap().lines().for_each(assert_json);
}

/// Has serde_json check the syntax, at any depth.
pub fn assert_json(text: &str) {
    serde_json::from_str::<IgnoredAny>(text).unwrap_or_else(|error| panic!("{error}: {text}"));
}

/// The `json` format, with a check that serde_json finds in each line the values that went in.
struct Compared(Json);

impl Format for Compared {
    fn write(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<(), change::Error> {
        let start = out.len();
        self.0.write(change, out)?;
        let line: serde_json::Value = serde_json::from_slice(&out[start..]).unwrap();
        change.before().inspect(|&row| compare(row, &line["before"]));
        change.after().inspect(|&row| compare(row, &line["after"]));
        Ok(())
    }
}

fn compare(row: Row<'_>, object: &serde_json::Value) {
    // No server logs two columns of one name.
    let is_alone = |name: &str| row.iter().filter(|(column, _)| column.name == name).count() == 1;
    for (column, value) in row.iter().filter(|(column, _)| is_alone(&column.name)) {
        let found = object.get(&column.name);
        let expected: serde_json::Value = match *value {
            Value::Absent => {
                assert_eq!(found, None);
                continue;
            }
            Value::Float(number) if number.is_finite() => {
                assert_eq!(found.unwrap().to_string().parse(), Ok(number));
                continue;
            }
            Value::Double(number) if number.is_finite() => {
                assert_eq!(found.unwrap().as_f64(), Some(number));
                continue;
            }
            Value::Null => serde_json::Value::Null,
            Value::Int(number) => number.into(),
            Value::UInt(number) => number.into(),
            Value::Decimal(number) => number.to_string().into(),
            Value::Date(date) => date.to_string().into(),
            Value::Time(time) => time.to_string().into(),
            Value::DateTime(time) => time.to_string().into(),
            Value::Timestamp(time) => format!("{}Z", time.to_utc()).into(),
            Value::Text(text) => text.to_str().into(),
            Value::Uuid(uuid) => uuid.to_string().into(),
            Value::Inet4(address) => address.to_string().into(),
            Value::Inet6(address) => address.to_string().into(),
            Value::Enum(member) => member.label.map_or(member.number.into(), Into::into),
            Value::Set(set) => set.labels().map_or(set.bits().into(), |labels| Vec::from_iter(labels).join(",").into()),
            Value::Json(document) if let Some(edits) = document.edits() => {
                assert_eq!(found.unwrap()["edits"].as_array().unwrap().len(), edits.count());
                continue;
            }
            Value::Json(document) => document.to_text().inspect(|text| assert_json(text)).unwrap().into(),
            _ => continue,
        };
        assert_eq!(found, Some(&expected), "{value:?}");
    }
}
