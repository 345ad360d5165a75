//! The edits of a partial update, for when the log lacks the document that they apply to.

use super::Json;
use super::diff::{self, INSERT, REPLACE};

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

/// What a [`JsonEdit`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonAction {
    /// Replaces the value that is there.
    Replace,
    /// Adds a member, or an element before the one that is there. Past the end of an array, it appends.
    Insert,
    /// Removes a member or an element.
    Remove,
}

impl JsonAction {
    /// `replace`, `insert` or `remove`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Replace => "replace",
            Self::Insert => "insert",
            Self::Remove => "remove",
        }
    }
}

impl<'a> JsonEdit<'a> {
    /// Takes one from the front of `edits`, unless it is malformed.
    pub(super) fn take(edits: &mut &'a [u8]) -> Option<Self> {
        let (operation, path, value) = diff::take_edit(edits).filter(|(_, path, _)| diff::is_path(path))?;
        let action = match operation {
            REPLACE => JsonAction::Replace,
            INSERT => JsonAction::Insert,
            _ => JsonAction::Remove,
        };
        Some(Self { action, path: str::from_utf8(path).ok()?, value: value.map(|it| Json::from_binary(it, true)) })
    }
}
