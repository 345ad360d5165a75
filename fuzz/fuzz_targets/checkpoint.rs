//! Stored checkpoints. One that is accepted must be usable, and storable again.

#![no_main]

use rowtide::change::{Checkpoint, Decoder, Options};

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    if let Ok(mut checkpoint) = Checkpoint::from_json(json) {
        assert!(Decoder::resume(Options::default(), &checkpoint).save(&mut checkpoint));
        checkpoint.to_json();
    }
});
