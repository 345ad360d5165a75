//! The statements that steer a transaction. The server writes these itself, so their spelling is fixed.

use unicode_normalization::UnicodeNormalization;

use super::dialect::{Dialect, mode};
use super::lexer::{Kind, Lexer};
use crate::binlog::ServerVersion;
use crate::schema::name::fold;

/// What a logged statement does to its transaction.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Control<'a> {
    /// BEGIN or XA START.
    Begin,
    Commit,
    Rollback,
    Savepoint(&'a [u8]),
    RollbackTo(&'a [u8]),
    /// XA END or RELEASE SAVEPOINT.
    Nothing,
    XaCommit(&'a [u8]),
    XaRollback(&'a [u8]),
}

impl<'a> Control<'a> {
    /// `None` for any other statement.
    #[inline]
    pub fn parse(sql: &'a [u8]) -> Option<Self> {
        if sql == b"BEGIN" { Some(Self::Begin) } else { Self::parse_rare(sql) }
    }

    /// Servers before 5.5 log some of these as they were typed, hence the leeway in case and wording.
    fn parse_rare(sql: &'a [u8]) -> Option<Self> {
        let after = |text: &'a [u8], words: &str| {
            let (start, rest) = text.split_at_checked(words.len())?;
            start.eq_ignore_ascii_case(words.as_bytes()).then_some(rest.trim_ascii())
        };
        let is = |words| after(sql, words).is_some_and(<[u8]>::is_empty);
        Some(match () {
            () if is("COMMIT") => Self::Commit,
            () if is("ROLLBACK") => Self::Rollback,
            () if is("BEGIN") || after(sql, "XA START ").is_some() => Self::Begin,
            () if after(sql, "XA END ").or(after(sql, "RELEASE SAVEPOINT ")).is_some() => Self::Nothing,
            () if let Some(name) = after(sql, "SAVEPOINT ") => Self::Savepoint(name),
            () if let Some(name) = after(sql, "ROLLBACK TO ") => {
                Self::RollbackTo(after(name, "SAVEPOINT ").unwrap_or(name))
            }
            () if let Some(id) = after(sql, "XA COMMIT ") => Self::XaCommit(id),
            () if let Some(id) = after(sql, "XA ROLLBACK ") => Self::XaRollback(id),
            () => return None,
        })
    }
}

/// A savepoint's name without its quotes, which follow the session's settings, and without what the server ignores:
/// case and, except in MariaDB from 11.5, accents.
pub(crate) fn savepoint_key(name: &[u8], server: ServerVersion) -> String {
    let base = |letter: char| match letter {
        _ if server.is_mariadb_since(110500) => letter,
        'ß' => 's',
        'ё' => 'е',
        // Latin and Greek.
        '\u{C0}'..='\u{3FF}' | '\u{1E00}'..='\u{1FFF}' => std::iter::once(letter).nfd().next().unwrap_or(letter),
        _ => letter,
    };
    let dialect = Dialect { sql_mode: mode::ANSI_QUOTES, ..Dialect::plain() };
    let token = Lexer::new(name, dialect).token();
    let name = if token.kind == Kind::QuotedName { token.text(dialect) } else { dialect.decode(name) };
    fold(&name).chars().map(base).collect()
}

/// An XA id as [`XaId`](crate::binlog::XaId) displays it. MySQL's statements have 64 bits of the format id and its
/// prepare event only 32, but no two open transactions differ in that id alone.
pub(crate) fn xa_key(id: &[u8]) -> String {
    let id = String::from_utf8_lossy(id).to_ascii_lowercase().replace('x', "X");
    match id.rsplit_once(',').map(|(parts, format)| (parts, format.parse::<i128>())) {
        Some((parts, Ok(format))) => format!("{parts},{}", format as u32),
        _ => id,
    }
}
