//! Where each source table goes.

use std::str::FromStr;

use crate::schema::{TableName, Target};

/// Gives a database, or one table, another name on the target. Parses from `FROM=TO`, where both are `db` or both are
/// `db.table`. A name with a dot or an equals sign goes in backticks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rename {
    from: Vec<String>,
    to: Vec<String>,
}

impl Rename {
    /// The database or table that it renames, and the new name, for [`StreamOptions`](crate::source::StreamOptions).
    pub fn sides(&self) -> (Target, Target) {
        [&self.from, &self.to].map(|name| Target { database: name[0].clone(), table: name.get(1).cloned() }).into()
    }
}

impl FromStr for Rename {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mut sides, mut name) = (Vec::new(), String::new());
        let (mut parts, mut quoted, mut characters) = (Vec::new(), false, text.chars().chain(['=']).peekable());
        while let Some(character) = characters.next() {
            match character {
                '`' if quoted && characters.next_if_eq(&'`').is_some() => name.push('`'),
                '`' => quoted = !quoted,
                '.' | '=' if !quoted => {
                    parts.push(std::mem::take(&mut name).trim().to_owned());
                    sides.extend((character == '=').then(|| std::mem::take(&mut parts)));
                }
                _ => name.push(character),
            }
        }
        match <[Vec<String>; 2]>::try_from(sides) {
            Ok([from, to])
                if from.len() == to.len() && to.len() <= 2 && !from.iter().chain(&to).any(String::is_empty) =>
            {
                Ok(Self { from, to })
            }
            _ => Err("give DATABASE=DATABASE or DATABASE.TABLE=DATABASE.TABLE"),
        }
    }
}

/// The name of `source`'s copy. A table's own rename outranks its database's.
pub(super) fn renamed(renames: &[Rename], source: &TableName) -> TableName {
    let applies = |rename: &&Rename| rename.from.iter().zip([&source.database, &source.table]).all(|(a, b)| a == b);
    match renames.iter().filter(applies).max_by_key(|rename| rename.from.len()) {
        Some(Rename { to, .. }) => TableName::new(&to[0], to.get(1).unwrap_or(&source.table)),
        None => source.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_outranks_its_database() {
        let renames = ["a.t = `x.``y`.u", "a=b"].map(|text| text.parse().unwrap());
        let copy = |database, table| renamed(&renames, &TableName::new(database, table)).quoted();
        assert_eq!([copy("a", "t"), copy("a", "s"), copy("c", "t")], ["`x.``y`.`u`", "`b`.`s`", "`c`.`t`"]);
        for wrong in ["a", "a=", "a=b=c", "a.t=b", "a.b.c=d.e.f", "a=`b"] {
            assert!(wrong.parse::<Rename>().is_err(), "{wrong}");
        }
    }
}
