//! What the fuzz targets share.

use rowtide::Pipeline;
use rowtide::change::{Decoder, OnError, Options};
use rowtide::format::{BigintUnsignedMode, BinaryMode, DecimalMode, Json, Modes};
use rowtide::schema::Catalog;
use rowtide::sink::{Error, Sink};
use rowtide::source::{Files, Input};

/// Has serde_json read every line.
struct CheckedJson;

impl Sink for CheckedJson {
    fn write(&mut self, lines: &[u8]) -> Result<(), Error> {
        for line in str::from_utf8(lines).expect("output is UTF-8").lines() {
            serde_json::from_str::<serde_json::Value>(line).expect("each line is JSON");
        }
        Ok(())
    }
}

/// Takes every value of a log all the way to JSON, going on past whatever can be passed.
pub fn decode(log: Vec<u8>) {
    let modes = match log.len() % 2 {
        0 => Modes::default(),
        _ => Modes {
            binary: BinaryMode::Hex,
            decimal: DecimalMode::Precise,
            bigint_unsigned: BigintUnsignedMode::Precise,
        },
    };
    let options = Options {
        on_bad_event: OnError::Skip,
        on_schema_mismatch: OnError::Warn,
        skip_unparseable_ddl: true,
        ..Options::default()
    };
    let input = Input::Memory("log".into(), log.into());
    let mut files = Files::new(vec![input], Decoder::new(options, Catalog::default()));
    let pipeline = Pipeline { threads: 1, on_bad_event: OnError::Skip, changes_written: Default::default() };
    _ = pipeline.run(&mut files, &mut Json::new(modes), &mut CheckedJson);
}
