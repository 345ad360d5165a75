//! Topic names.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest, Sha256};

const LONGEST_TOPIC: usize = 249;
const LONGEST_PREFIX: usize = 200;
const DIGEST_LEN: usize = 8;

/// The first part of every topic's name, and the whole name of the topic for DDL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicPrefix(String);

/// Text that cannot start a topic's name.
#[derive(Debug, thiserror::Error)]
#[error("give 1 to {LONGEST_PREFIX} ASCII letters, digits, `_`, `-` and `.`, not starting with `.`")]
pub struct TopicPrefixError;

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

impl TopicPrefix {
    /// The prefix itself.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `PREFIX.database.table`. Names that must be changed to fit get a digest of themselves, which keeps them apart.
    pub fn topic(&self, database: &str, table: &str) -> String {
        let plain = |name: &str| name.replace(|c| !is_plain(c), "_");
        let mut topic = format!("{self}.{}.{}", plain(database), plain(table));
        if topic.len() > LONGEST_TOPIC || !database.chars().chain(table.chars()).all(is_plain) {
            let digest = Sha256::digest(format!("{database}\0{table}"));
            topic.truncate(LONGEST_TOPIC - 1 - 2 * DIGEST_LEN);
            topic = format!("{topic}-{}", const_hex::encode(&digest[..DIGEST_LEN]));
        }
        topic
    }
}

impl Default for TopicPrefix {
    fn default() -> Self {
        Self("rowtide".into())
    }
}

impl fmt::Display for TopicPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for TopicPrefix {
    type Err = TopicPrefixError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_legal = text.starts_with(is_plain) && text.chars().all(|c| is_plain(c) || c == '.');
        (is_legal && text.len() <= LONGEST_PREFIX).then(|| Self(text.into())).ok_or(TopicPrefixError)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_has_a_legal_topic_of_its_own() {
        let long = "x".repeat(63);
        let (long_a, long_b) = (format!("{long}a"), format!("{long}b"));
        let names = ["a", "a b", "a_b", "a$b", "a.b", "b", "b.a", "订单", "客户", "__", &long_a, &long_b];
        for prefix in [TopicPrefix::default(), "p".repeat(LONGEST_PREFIX).parse().unwrap()] {
            let mut topics = std::collections::HashSet::new();
            for topic in names.iter().flat_map(|database| names.map(|table| prefix.topic(database, table))) {
                assert!(topic.len() <= LONGEST_TOPIC && topic.chars().all(|c| is_plain(c) || c == '.'), "{topic}");
                assert!(topics.insert(topic.clone()), "{topic}");
            }
        }
        assert_eq!(TopicPrefix::default().topic("shop", "order_lines"), "rowtide.shop.order_lines");
        assert_eq!(TopicPrefix::default().topic("a b", "c"), "rowtide.a_b.c-84eff4dfd72ff3f0");
        assert!(["", "..", "a b", "é"].iter().all(|prefix| prefix.parse::<TopicPrefix>().is_err()));
    }
}
