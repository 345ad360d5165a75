//! A partial JSON update whose old document is not in the log, as calls that edit the column.

use super::document::push_document;
use super::problem::Problem;
use crate::schema::quote::push_utf8;
use crate::value::{JsonAction, JsonEdit};

/// Appends an expression for the quoted `column` after `edits`. With `as_text`, the server keeps only a document's text.
pub fn push_edited<'a>(
    out: &mut Vec<u8>,
    column: &[u8],
    edits: impl Iterator<Item = JsonEdit<'a>>,
    as_text: bool,
) -> Result<(), Problem> {
    let (edits, mut text) = (Vec::from_iter(edits), Vec::new());
    // A server limits how deep calls nest, and each function takes any number of edits in order.
    let calls = edits.chunk_by(|a, b| function(a) == function(b));
    calls.clone().rev().for_each(|call| out.extend_from_slice(function(&call[0])));
    out.extend_from_slice(column);
    for call in calls {
        for JsonEdit { path, value, .. } in call {
            out.extend_from_slice(b", ");
            push_utf8(out, path.as_bytes());
            let Some(value) = value else { continue };
            out.extend_from_slice(b", ");
            text.clear();
            if let Some(root) = value.write_for_parsing(&mut text)?.filter(|_| !as_text) {
                push_document(out, root, &mut text)?;
            } else {
                // Bare text would go in as a string, and MariaDB has no cast to JSON.
                out.extend_from_slice(b"JSON_EXTRACT(");
                push_utf8(out, &text);
                out.extend_from_slice(b", '$')");
            }
        }
        out.push(b')');
    }
    Ok(())
}

fn function(edit: &JsonEdit<'_>) -> &'static [u8] {
    match edit.action {
        JsonAction::Remove => b"JSON_REMOVE(",
        JsonAction::Insert if edit.path.ends_with(']') => b"JSON_ARRAY_INSERT(",
        JsonAction::Insert | JsonAction::Replace => b"JSON_SET(",
    }
}
