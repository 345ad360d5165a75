//! Settles what a column's definition leaves to its table's charset.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use super::command::{ColumnClause, EncodingClause, Label};
use super::{BlobSize, Column, DataType, Encoding};
use crate::value::Charset;

/// The longest VARCHAR, in bytes. Outside strict mode a longer one becomes a TEXT.
pub(super) const MAX_VARCHAR_BYTES: u64 = 65_535;

impl EncodingClause {
    /// The encoding meant, given the one that applies when nothing is said and that of the enclosing object.
    pub fn resolve(&self, inherited: &Encoding, outer: &Encoding) -> Encoding {
        let mut encoding = match self.stated.charset {
            Some(_) => Encoding { collation: None, ..self.stated },
            None if self.unknown => Encoding::default(),
            None if self.outer_charset => Encoding { collation: None, ..*outer },
            None => inherited.clone(),
        };
        let of_charset = |suffix: &str| encoding.charset.map(|charset| format!("{}_{suffix}", charset.name()));
        match &self.stated.collation {
            Some(name) if name.starts_with("uca") => encoding.collation = of_charset(name),
            Some(name) => encoding.collation = Some(name.clone()),
            None if self.binary_collation => encoding.collation = of_charset("bin"),
            None if self.default_collation => encoding.collation = None,
            None => {}
        }
        encoding.collation.take_if(|_| encoding.charset == Some(Charset::BINARY));
        encoding
    }
}

impl ColumnClause {
    /// The finished column. `CONVERT TO` in the same statement overrides even a stated charset.
    pub fn resolve(self, table: &Encoding, converted: Option<&Encoding>) -> Column {
        let mut column = self.column;
        if column.data_type.is_binary() {
            column.encoding = Charset::BINARY.into();
        } else if column.data_type.is_text() {
            let stated = self.encoding.resolve(table, table);
            let attribute = EncodingClause { binary_collation: self.encoding.binary_collation, ..Default::default() };
            let converted = converted.filter(|_| stated.charset != Some(Charset::BINARY));
            column.encoding = converted.map_or(stated, |converted| attribute.resolve(converted, converted));
        }
        let charset = column.encoding.charset;
        if let Some(length) = self.text_length {
            column.data_type = DataType::Text { size: size_holding(length, charset) };
        }
        // Table maps may yet show that the column holds them all.
        let charset = if column.encoding.may_be_utf8mb4 { Some(Charset::UTF8MB4) } else { charset };
        column.labels = self
            .labels
            .into_iter()
            .map(|label| stored_label(label, charset.filter(|_| !self.unknown_labels), column.labels_in_doubt))
            .collect();
        column.labels_in_doubt &=
            charset.is_none_or(holds_all_unicode) && column.labels.iter().any(|l| l.contains('?'));
        column.labels_in_doubt |= self.unknown_labels;
        column.settle_type();
        column
    }
}

impl Column {
    /// Applies `CONVERT TO CHARACTER SET`, under which a TEXT grows to hold as many characters as before.
    pub(super) fn convert(&mut self, encoding: &Encoding) {
        let old = self.encoding.charset;
        if !self.data_type.is_text() || old == Some(Charset::BINARY) {
            return;
        }
        if let DataType::Text { size } = &mut self.data_type
            && *size != Some(BlobSize::Long)
        {
            let characters = size.zip(old).map(|(size, old)| size.max_bytes() / u64::from(old.max_char_len()));
            *size = characters.and_then(|characters| size_holding(characters, encoding.charset));
        }
        if self.encoding.may_be_utf8mb4 && self.labels.iter().any(|label| *label != in_utf8mb3(label)) {
            self.labels = self.labels.iter().map(|label| in_utf8mb3(label)).collect();
            self.labels_in_doubt = true;
        }
        // The server keeps the labels' bytes as they are.
        match self.labels.iter().map(|label| reread(label, old, encoding.charset)).collect() {
            Some(labels) => self.labels = labels,
            None => self.labels_in_doubt = true,
        }
        self.encoding = encoding.clone();
        self.settle_type();
    }

    /// Changes the type as the server does for an overlong VARCHAR and for the binary charset.
    fn settle_type(&mut self) {
        let charset = self.encoding.charset;
        if let DataType::VarChar { length } | DataType::VarBinary { length } = self.data_type
            && u64::from(length) * charset.map_or(1, |charset| u64::from(charset.max_char_len())) > MAX_VARCHAR_BYTES
        {
            self.data_type = DataType::Text { size: size_holding(length.into(), charset) };
        }
        if charset == Some(Charset::BINARY) {
            self.data_type = match self.data_type {
                DataType::Char { length } => DataType::Binary { length },
                DataType::VarChar { length } => DataType::VarBinary { length },
                DataType::Text { size } => DataType::Blob { size },
                other => other,
            };
        }
    }
}

/// The smallest TEXT for so many characters, unless that depends on a charset that is not known.
fn size_holding(characters: u64, charset: Option<Charset>) -> Option<BlobSize> {
    let size = |width: u8| BlobSize::holding(characters.saturating_mul(width.into()));
    match charset {
        Some(charset) => Some(size(charset.max_char_len())),
        None => (size(1) == size(4)).then(|| size(1)),
    }
}

/// A label as the server keeps it: in the column's charset, with no trailing spaces.
fn stored_label(label: Label, charset: Option<Charset>, is_printed: bool) -> String {
    let text = match (label, charset) {
        (Label::Text(text), Some(Charset::BINARY)) => return text,
        (Label::Bytes(bytes), Some(Charset::BINARY)) => return String::from_utf8_lossy(&bytes).into_owned(),
        (Label::Bytes(bytes), _) => charset.unwrap_or(Charset::UTF8MB4).decode(&bytes).into_owned(),
        (Label::Text(text), _) if is_printed && text.contains(char::REPLACEMENT_CHARACTER) => text,
        (Label::Text(text), Some(charset)) if !holds_all_unicode(charset) => {
            text.replace(|c| code(charset, c).is_none(), "?")
        }
        (Label::Text(text), _) => text,
    };
    text.trim_end_matches(' ').to_owned()
}

/// A label as a utf8mb3 column keeps it.
pub(super) fn in_utf8mb3(label: &str) -> String {
    label.replace(|character: char| character.len_utf8() == 4, "?")
}

fn holds_all_unicode(charset: Charset) -> bool {
    charset.max_char_len() == 4
}

/// The bytes of a character, where `charset` has them and is UTF-8 or has no codes over three bytes.
fn code(charset: Charset, character: char) -> Option<Vec<u8>> {
    type Codes = HashMap<char, Vec<u8>>;
    static REPERTOIRES: LazyLock<Mutex<HashMap<Charset, Codes>>> = LazyLock::new(Mutex::default);
    if character.is_ascii() || charset.is_utf8() {
        return (character.len_utf8() <= charset.max_char_len().into()).then(|| character.to_string().into());
    }
    let mut repertoires = REPERTOIRES.lock().unwrap_or_else(PoisonError::into_inner);
    repertoires.entry(charset).or_insert_with(|| repertoire(charset)).get(&character).cloned()
}

/// The characters whose codes have at most three bytes. The EUC charsets start the longest with 0x8F.
fn repertoire(charset: Charset) -> HashMap<char, Vec<u8>> {
    let mut codes = HashMap::new();
    let longest = usize::from(charset.max_char_len()).min(3);
    for code in 0..=if longest == 1 { 0xFF } else { u16::MAX } {
        let [high, low] = code.to_be_bytes();
        for length in 1..=longest {
            let bytes = &[0x8F, high, low][3 - length..];
            let text = charset.decode(bytes);
            if let Some(character) = text.chars().next().filter(|first| first.len_utf8() == text.len()) {
                codes.entry(character).or_insert_with(|| bytes.to_vec());
            }
        }
    }
    codes
}

/// A label whose bytes in one charset are read in another, if that leaves a label for certain.
fn reread(label: &str, old: Option<Charset>, new: Option<Charset>) -> Option<String> {
    let keeps_ascii = [old, new].into_iter().flatten().all(Charset::is_ascii_superset);
    if old == new || (keeps_ascii && label.is_ascii()) {
        return Some(label.to_owned());
    }
    let (old, new) = old.zip(new).filter(|(_, new)| keeps_ascii && *new != Charset::BINARY)?;
    let bytes = label.chars().map(|character| code(old, character)).collect::<Option<Vec<_>>>()?.concat();
    Some(new.decode(&bytes).into_owned()).filter(|text| text.matches('?').count() == label.matches('?').count())
}
