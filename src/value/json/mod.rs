//! MySQL's JSON.

pub(crate) mod binary;
mod diff;
mod edit;
mod escape;
mod node;
mod parse;
pub(crate) mod print;

use super::Error;
use binary::Node;
pub use diff::JsonAction;
pub use edit::JsonEdit;
pub(crate) use escape::{push_if_plain, push_string};
pub use node::JsonNode;
use print::Printer;

/// Servers refuse documents deeper than 100.
pub(super) const MAX_DEPTH: usize = 128;

/// What edits start with in expanded rows. It is neither a stored type nor the start of any text.
const EDITS: u8 = 0x1F;

/// A JSON document. It is read, and checked, only when it is printed or [walked](Self::read).
///
/// After a partial update whose before image lacks the document, only its [edits](Self::edits) are known, and printing
/// fails with [`Error::JsonEdits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// `marks_doubles` is whether the server prints a whole double as `2.0`; MySQL 5.7 prints `2`.
    Binary {
        marks_doubles: bool,
    },
    Text,
    Edits,
}

impl<'a> Json<'a> {
    #[inline]
    pub(crate) fn from_binary(bytes: &'a [u8], marks_doubles: bool) -> Self {
        Self { bytes, form: Form::Binary { marks_doubles } }
    }

    /// Whether a document is in the stored form, which is empty or starts with its type.
    #[inline]
    pub(crate) fn is_stored(bytes: &[u8]) -> bool {
        bytes.first().is_none_or(|&first| first < EDITS)
    }

    /// A document in any form.
    #[inline]
    pub(crate) fn from_expanded(bytes: &'a [u8]) -> Self {
        match bytes {
            _ if Self::is_stored(bytes) => Self::from_binary(bytes, true),
            [EDITS, edits @ ..] => Self { bytes: edits, form: Form::Edits },
            _ => Self { bytes, form: Form::Text },
        }
    }

    /// The steps that lead from the old document to this one, if they are all that the log has of it.
    pub fn edits(&self) -> Option<impl Iterator<Item = JsonEdit<'a>> + use<'a>> {
        let mut rest = self.bytes;
        (self.form == Form::Edits).then(|| std::iter::from_fn(move || JsonEdit::take(&mut rest)))
    }

    /// Appends the document as SELECT prints it.
    pub fn write_to(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        match self.form {
            Form::Binary { marks_doubles } => {
                Printer::<false>::new(out, self.bytes.len(), marks_doubles).print(Node::root(self.bytes))
            }
            Form::Text => {
                out.extend_from_slice(self.bytes);
                Ok(())
            }
            Form::Edits => Err(Error::JsonEdits),
        }
    }

    /// Appends text for the server to parse. Returns the stored form too if parsing would give other types or values.
    pub(crate) fn write_for_parsing(&self, out: &mut Vec<u8>) -> Result<Option<Node<'a>>, Error> {
        if !matches!(self.form, Form::Binary { .. }) {
            return self.write_to(out).map(|()| None);
        }
        let (root, mut printer) = (Node::root(self.bytes), Printer::<false>::new(out, self.bytes.len(), true));
        printer.print(root)?;
        Ok((!printer.parses_back).then_some(root))
    }

    /// Appends a JSON string that holds the document's text.
    pub fn write_quoted_to(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        match self.form {
            Form::Binary { marks_doubles } => {
                out.push(b'"');
                Printer::<true>::new(out, self.bytes.len(), marks_doubles).print(Node::root(self.bytes))?;
                out.push(b'"');
            }
            Form::Text => escape::push_string(out, &super::Charset::UTF8MB4.decode(self.bytes)),
            Form::Edits => return Err(Error::JsonEdits),
        }
        Ok(())
    }

    /// The document as SELECT prints it.
    pub fn to_text(&self) -> Result<String, Error> {
        let mut text = Vec::new();
        self.write_to(&mut text)?;
        String::from_utf8(text).map_err(|_| Error::Json)
    }

    /// Whether two documents have the same values of the same types, however each is laid out.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        if self.form == Form::Edits || other.form == Form::Edits {
            return false;
        }
        let both_stored = self.form != Form::Text && other.form != Form::Text;
        let (roots, mut budget) = ([self.bytes, other.bytes].map(Node::root), self.bytes.len() + 1);
        self.bytes == other.bytes || (both_stored && Node::are_same(roots, 0, &mut budget) == Some(true))
    }

    /// Checks the edits of a partial update, and appends them for [`Self::from_expanded`].
    pub(crate) fn write_edits(edits: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
        let mut rest = edits;
        while !rest.is_empty() {
            JsonEdit::take(&mut rest).ok_or(Error::JsonDiff)?;
        }
        out.push(EDITS);
        out.extend_from_slice(edits);
        Ok(())
    }

    /// Appends the binary document `old` after the edits of a partial update.
    pub(crate) fn write_updated(old: &[u8], edits: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
        // Edited containers are stored in the large layout, which at most doubles them.
        let (start, limit) = (out.len(), out.len() + 4 * (old.len() + edits.len()) + 16);
        out.push(0);
        let kind = diff::apply(Node::root(old), edits)?.store(out, limit)?;
        out[start] = kind;
        Ok(())
    }
}
