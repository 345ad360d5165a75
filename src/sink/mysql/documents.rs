//! Edits to JSON documents on MariaDB, which keeps their text and puts a new member last.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::Error;
use super::session::Session;
use super::tables::TargetTable;
use crate::schema::quote::text_literal;
use crate::value::push_string;

/// A literal for what `expression` makes of the row's document, in the text that MySQL prints. `None` if there is no row.
pub(super) fn edited(
    session: &mut Session,
    copy: &TargetTable,
    expression: &[u8],
    condition: &[u8],
) -> Result<Option<Vec<u8>>, Error> {
    let select = [b"SELECT ", expression, b" FROM ", copy.name.as_bytes(), b" WHERE ", condition, b" FOR UPDATE"];
    let found = session.query(&copy.name, select.concat())?;
    let Some(row) = found.first() else { return Ok(None) };
    // MariaDB's functions give NULL for a document or a path that they cannot read.
    let (text, mut sorted) = (row.optional::<String>(0)?, Vec::new());
    if text.is_none_or(|text| push_sorted(&mut sorted, &text).is_err()) {
        return Err(Error::Refused(format!(
            "the target cannot apply a partial JSON update to {}; set binlog_row_image=FULL on the source, and copy the \
             table afresh",
            copy.name
        )));
    }
    Ok(Some(text_literal(&String::from_utf8_lossy(&sorted)).into()))
}

/// MySQL orders members by their keys' lengths, and then their bytes. Numbers and strings keep their text.
fn push_sorted(out: &mut Vec<u8>, text: &str) -> serde_json::Result<()> {
    let (brackets, mut entries): (_, Vec<(Option<String>, &RawValue)>) = if text.starts_with('{') {
        let members: BTreeMap<String, _> = serde_json::from_str(text)?;
        (b"{}", members.into_iter().map(|(key, value)| (Some(key), value)).collect())
    } else if text.starts_with('[') {
        (b"[]", serde_json::from_str::<Vec<_>>(text)?.into_iter().map(|value| (None, value)).collect())
    } else {
        out.extend_from_slice(text.as_bytes());
        return Ok(());
    };
    entries.sort_by_key(|(key, _)| key.as_ref().map(String::len));
    out.push(brackets[0]);
    for (index, (key, value)) in entries.into_iter().enumerate() {
        out.extend_from_slice(if index > 0 { b", " } else { b"" });
        if let Some(key) = key {
            push_string(out, &key);
            out.extend_from_slice(b": ");
        }
        push_sorted(out, value.get())?;
    }
    out.push(brackets[1]);
    Ok(())
}
