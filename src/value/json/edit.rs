//! The edits of a partial update, for when the log lacks the document that they apply to.

use super::Json;
use super::diff::{self, JsonAction};

/// One step of a partial update. Each applies to the document that the steps before it leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JsonEdit<'a> {
    /// What happens at the path.
    pub action: JsonAction,
    /// One place in the document, in MySQL's syntax, such as `$.tags[2]` or `$."odd key"[last]`.
    pub path: &'a str,
    /// What goes there, unless the step removes.
    pub value: Option<Json<'a>>,
}

impl<'a> JsonEdit<'a> {
    /// Takes one from the front of `edits`, unless it is malformed.
    pub(super) fn take(edits: &mut &'a [u8]) -> Option<Self> {
        let (action, path, value) = diff::take_edit(edits).filter(|(_, path, _)| diff::is_path(path))?;
        Some(Self { action, path: str::from_utf8(path).ok()?, value: value.map(|it| Json::from_binary(it, true)) })
    }
}
