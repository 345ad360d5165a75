//! Decoders that read a stretch of log for what it says about schemas and transactions, and not for its rows.

use super::Error;
use crate::change::{Contents, Decoder, Filter, GtidList, OnError, OpSet, Options, Patterns, Range};
use crate::schema::Catalog;

/// Options that deliver all DDL and nothing else, and stop at nothing that can be passed.
pub(super) fn ddl_only(range: Range) -> Options {
    Options {
        filter: Filter { databases: Patterns::new([".*"]).expect("the pattern is fixed"), ..Filter::default() },
        range,
        skip_ops: OpSet::ROWS,
        on_bad_event: OnError::Skip,
        on_schema_mismatch: OnError::Skip,
        skip_unparseable_ddl: true,
    }
}

/// A decoder of the DDL in `range`, which starts with no tables.
pub(super) fn ddl_decoder(range: Range) -> Decoder {
    Decoder::new(ddl_only(range), Catalog::default())
}

/// What was logged at the PREPARE of the XA transaction `id`. That is nearly always in the latest of `files`, so
/// they are tried from the last. `read` decodes one with options that deliver nothing, but keep prepared rows.
pub(super) fn find_prepare<F>(
    id: &str,
    files: impl DoubleEndedIterator<Item = F>,
    mut read: impl FnMut(F, Options) -> Result<Decoder, Error>,
) -> Result<Option<Contents>, Error> {
    for file in files.rev() {
        let nothing = Range { include_gtids: Some(GtidList::default()), ..Range::default() };
        if let Some(contents) =
            read(file, Options { skip_ops: OpSet::default(), ..ddl_only(nothing) })?.take_prepared(id)
        {
            return Ok(Some(contents));
        }
    }
    Ok(None)
}
