//! The settings that decide how SQL text reads.

use crate::binlog::ServerVersion;
use crate::schema::Statement;
use crate::value::Charset;

/// The `sql_mode` bits that change how DDL reads.
pub(in crate::schema) mod mode {
    pub const REAL_AS_FLOAT: u64 = 1;
    pub const ANSI_QUOTES: u64 = 1 << 2;
    pub const ORACLE: u64 = 1 << 9;
    pub const MSSQL: u64 = 1 << 10;
    pub const MAXDB: u64 = 1 << 12;
    /// POSTGRESQL to MAXDB, NO_TABLE_OPTIONS and ANSI, under which the server prints a table without its options.
    pub const HIDES_TABLE_OPTIONS: u64 = 0b11111 << 8 | 1 << 14 | 1 << 18;
    pub const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;
}

/// The settings under which text is read.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub server: ServerVersion,
    pub sql_mode: u64,
    pub charset: Charset,
    /// Whether the text is a dump, whose server may be unknown, rather than a logged statement.
    pub dump: bool,
    /// Whether it is a logged CREATE TABLE that the server printed in place of the client's.
    pub rewritten: bool,
    /// Whether it is Flink SQL, which has comments and blanks of its own.
    pub flink: bool,
}

impl Dialect {
    /// The settings that were logged with a statement.
    pub fn logged(statement: &Statement<'_>) -> Self {
        let Statement { server, sql_mode, client_charset: charset, .. } = *statement;
        Self { server, sql_mode, charset, dump: false, rewritten: false, flink: false }
    }

    /// The default mode and UTF-8, in which expressions are kept.
    pub fn plain() -> Self {
        Self { dump: true, ..Self::logged(&Statement::new(b"", "", ServerVersion::default())) }
    }

    /// Flink SQL's, in which double quotes are for names and a backslash is only itself.
    pub fn flink() -> Self {
        Self { sql_mode: mode::ANSI_QUOTES | mode::NO_BACKSLASH_ESCAPES, flink: true, ..Self::plain() }
    }

    pub fn has(self, mode: u64) -> bool {
        self.sql_mode & mode != 0
    }

    /// Whether `byte` opens a character whose next byte could pass for a quote or a backslash.
    fn is_lead_byte(self, byte: u8) -> bool {
        byte > 0x80
            && match self.charset.name() {
                "gbk" | "gb18030" => byte < 0xFF,
                "big5" => matches!(byte, 0xA1..=0xF9),
                "sjis" | "cp932" => matches!(byte, 0x81..=0x9F | 0xE0..=0xFC),
                _ => false,
            }
    }

    /// The bytes to step over at the start of `text`, which is not empty.
    pub fn step(self, text: &[u8]) -> usize {
        if self.is_lead_byte(text[0]) && matches!(text.get(1), Some(0x40..=0x7E | 0x80..=0xFE)) { 2 } else { 1 }
    }

    /// Whether the last byte of `text` is the second of a character.
    pub fn ends_in_trail_byte(self, mut text: &[u8]) -> bool {
        while matches!(*text, [.., lead, _] if self.is_lead_byte(lead)) {
            text = &text[self.step(text)..];
        }
        text.is_empty()
    }

    /// What follows a blank beyond ASCII, if `text` starts with one. A no-break space is a blank to a latin1 client's
    /// server, and in text that was pasted from a web page.
    pub fn past_wide_blank(self, text: &[u8]) -> Option<&[u8]> {
        match text {
            [0xA0, rest @ ..] if self.charset == Charset::LATIN1 => Some(rest),
            [0xC2, 0xA0, rest @ ..] if self.dump && self.charset.is_utf8() => Some(rest),
            [0xE1..=0xE3, _, _, rest @ ..] if self.flink => {
                str::from_utf8(&text[..3]).ok()?.trim().is_empty().then_some(rest)
            }
            _ => None,
        }
    }

    pub fn decode(self, bytes: &[u8]) -> String {
        // A server turns a bad byte into `?`. In a dump it must stay recognizable, to be reported.
        if self.dump && self.charset.is_utf8() {
            return String::from_utf8_lossy(bytes).into_owned();
        }
        // A binary client's names are taken as UTF-8.
        let charset = if self.charset == Charset::BINARY { Charset::UTF8MB4 } else { self.charset };
        charset.decode(bytes).into_owned()
    }

    /// Whether the server runs a comment that asks for `version`.
    pub fn runs(self, version: u32, mariadb_only: bool) -> bool {
        if self.dump {
            return version != 99_999 && version != 999_999;
        }
        let for_mysql_only = !mariadb_only && (50_700..=99_999).contains(&version);
        version <= self.server.number && if self.server.is_mariadb() { !for_mysql_only } else { !mariadb_only }
    }
}
