//! Any bytes as a file: framing, checksums and the end of the log.

#![no_main]

libfuzzer_sys::fuzz_target!(|log: &[u8]| rowtide_fuzz::decode(log.to_vec()));
