//! A log whose checksums are repaired first, so that mutations reach events, table maps, rows and values.

#![no_main]

use rowtide::binlog::{Event, Events, Header, MAGIC};

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let mut log = log.to_vec();
    let mut rest = log.get_mut(MAGIC.len()..).unwrap_or_default();
    while let Some(header) = Header::peek(rest).filter(|header| header.len as usize >= Header::LEN + 4)
        && let Some(event) = rest.split_off_mut(..header.len as usize)
    {
        let (covered, checksum) = event.split_at_mut(event.len() - 4);
        checksum.copy_from_slice(&crc32fast::hash(covered).to_le_bytes());
    }
    for (_, event) in Events::new(&log).into_iter().flatten().flatten() {
        if let Ok(Event::Query(query) | Event::LoadQuery { query, .. }) = event.parse() {
            _ = (query.sql(), query.session(event.format.server));
        }
    }
    rowtide_fuzz::decode(log);
});
