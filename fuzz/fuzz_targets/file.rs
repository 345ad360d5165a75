//! Any bytes as a file, after two that choose its use: framing, checksums, gzip and zstd, and the end of the log.

#![no_main]

use rowtide::binlog::{BytesMut, Error, Events, Frame, Framer};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choices, log)) = input.split_first_chunk() else { return };
    compare_framings(log, 1 + usize::from(choices[1]));
    rowtide_fuzz::drain::drain(log.into(), choices);
});

/// A log that arrives in pieces must give the events, and the error, that it gives as a whole.
fn compare_framings(log: &[u8], piece_len: usize) {
    let (mut framer, mut buffer, mut frames) = (Framer::default(), BytesMut::new(), Vec::<Frame>::new());
    let fed = log.chunks(piece_len).try_for_each(|piece| {
        buffer.extend_from_slice(piece);
        while let Some(frame) = framer.cut(&mut buffer)? {
            frames.push(frame);
        }
        Ok::<_, Error>(())
    });
    let mut frames = frames.iter();
    let whole = Events::new(log).and_then(|mut events| {
        events.try_for_each(|event| {
            let ((offset, event), frame) = (event?, frames.next().unwrap());
            assert_eq!((frame.offset(), &frame.bytes()[..]), (offset, event.bytes));
            assert_eq!(frame.event().parse(), event.parse());
            Ok(())
        })
    });
    assert!(frames.next().is_none());
    assert_eq!(fed.and_then(|()| framer.finish(&buffer)), whole);
}
