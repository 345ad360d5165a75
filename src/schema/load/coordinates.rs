//! Where in its server's log a dump says that it was taken.

use std::sync::LazyLock;

use regex::Regex;

use crate::binlog::{Gtid, GtidSet};

/// The place in the log at which a dump holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DumpCoordinates {
    /// The file and offset that `--source-data` or `--master-data` records.
    pub position: Option<(String, u64)>,
    /// The transactions in a MySQL dump, if it was taken with GTIDs on.
    pub gtids: Option<GtidSet>,
}

impl DumpCoordinates {
    /// Whether the dump records neither.
    pub fn is_unknown(&self) -> bool {
        self.position.is_none() && self.gtids.is_none()
    }

    /// Whether the dump has the transaction with `gtid`, if its GTIDs tell. They hold on any server, unlike a position.
    pub fn has_gtid(&self, gtid: Option<&Gtid>) -> Option<bool> {
        self.gtids.as_ref().zip(gtid).map(|(set, gtid)| set.contains(gtid))
    }

    /// Takes what a statement or comment records. Returns `false` if that contradicts an earlier one.
    pub(super) fn read(&mut self, text: &[u8]) -> bool {
        static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let position = r"(?:--)?\s*CHANGE [A-Z ]+_LOG_FILE='([^']+)',\s*[A-Z]+_LOG_POS=(\d+)";
            let gtids = r"(?:/\*|--)?\s*SET @@GLOBAL\.GTID_PURGED=(?:/\*!80000 '\+'\*/)?\s*'\+?([^']+)'";
            [position, gtids].map(|pattern| Regex::new(&format!("(?i)^{pattern}")).expect("the pattern is fixed"))
        });
        fn agree<T: PartialEq>(known: &mut Option<T>, found: Option<T>) -> bool {
            found.is_none_or(|found| known.replace(found).is_none_or(|old| Some(old) == *known))
        }
        let text = String::from_utf8_lossy(text);
        let position = PATTERNS[0].captures(&text).and_then(|found| Some((found[1].into(), found[2].parse().ok()?)));
        let gtids =
            PATTERNS[1].captures(&text).and_then(|found| found[1].replace(char::is_whitespace, "").parse().ok());
        agree(&mut self.position, position) && agree(&mut self.gtids, gtids)
    }
}
