//! Telling converted text that is whole from text with stand-ins.

use std::borrow::Cow;

use super::Charset;
use super::transcode::Encoding;

impl Charset {
    /// Like [`Self::decode`], but `None` if a `?` or a U+FFFD had to stand in for anything.
    pub fn decode_exactly(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        let text = self.decode(bytes);
        let Cow::Owned(converted) = &text else { return Some(text) };
        // No charset has one of these as a code unit inside another character, so the stored ones can be counted.
        let [question_mark, replacement]: [&[u8]; 2] = match self.definition().encoding {
            Encoding::Utf16Be => [b"\0?", b"\xFF\xFD"],
            Encoding::Utf16Le => [b"?\0", b"\xFD\xFF"],
            Encoding::Utf32 => [b"\0\0\0?", b"\0\0\xFF\xFD"],
            _ => [b"?", b"?"],
        };
        let stored = bytes.chunks(question_mark.len()).filter(|&unit| unit == question_mark || unit == replacement);
        let shown = converted.matches(['?', char::REPLACEMENT_CHARACTER]).count();
        (shown == 0 || shown == stored.count()).then_some(text)
    }
}
