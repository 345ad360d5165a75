//! GTID sets, in text and in binary. One that is accepted must read back the same from both.

#![no_main]

use rowtide::binlog::GtidSet;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let from_text = str::from_utf8(bytes).ok().and_then(|text| text.parse().ok());
    for set in [from_text, GtidSet::from_binary(bytes)].into_iter().flatten() {
        assert_eq!(set.to_string().parse::<GtidSet>().ok().as_ref(), Some(&set));
        assert!(set.has_mariadb() || GtidSet::from_binary(&set.to_binary()).as_ref() == Some(&set));
        assert!(set.difference(&set).is_empty() && set.union(&set) == set);
    }
});
