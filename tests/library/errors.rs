//! Errors say what to do about them, and keep their causes.

use std::error::Error as _;
use std::{fs, io, iter};

use rowtide::change::{Checkpoint, Decoder};
use rowtide::source::{Files, Input};
use rowtide::{Error, ErrorKind, Reader, binlog};

use crate::catching_up;
use crate::support::temp_dir;

/// How many entries came before the error.
fn fail_on(log: Vec<u8>) -> (usize, Error) {
    let mut reader = Reader::new(Files::new(vec![Input::Memory("log".into(), log.into())], Decoder::default()));
    let mut entries = 0;
    loop {
        match reader.next().expect("an error") {
            Ok(batch) => entries += batch.entries().len(),
            Err(error) => {
                assert!(reader.next().is_none());
                return (entries, error);
            }
        }
    }
}

#[test]
fn damage_comes_after_the_sound_part_of_a_log() {
    let mut log = fs::read("testdata/shop.binlog").unwrap();
    let at = log.len() - 100;
    log[at] ^= 1;
    let (entries, error) = fail_on(log);
    assert!(entries > 5);
    assert_eq!(error.kind(), ErrorKind::Damaged);
    assert!(error.source().is_some());
    assert_eq!(binlog::Error::Checksum.kind(), ErrorKind::Damaged);
    assert_eq!(Checkpoint::from_json(b"{").unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn what_only_a_person_can_mend() {
    let (_, error) = fail_on(fs::read("testdata/statements-5.7.binlog").unwrap());
    assert_eq!(error.kind(), ErrorKind::NeedsAttention);

    let missing = Files::open([temp_dir().path().join("missing")]).map_err(Error::from);
    let error = missing.and_then(|files| Reader::new(files).next().unwrap()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NeedsAttention);
    let mut causes = iter::successors(error.source(), |&error| error.source());
    assert_eq!(causes.find_map(|cause| cause.downcast_ref()).map(io::Error::kind), Some(io::ErrorKind::NotFound));
}

#[test]
fn a_server_that_hangs_up_is_worth_another_try_and_a_bad_url_is_not() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let options = catching_up(&format!("mysql://root@{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || drop(listener.accept()));
    assert_eq!(Reader::resume(temp_dir().path(), options).err().unwrap().kind(), ErrorKind::Transient);
    assert_eq!("http://db".parse::<rowtide::client::ConnectOptions>().unwrap_err().kind(), ErrorKind::Usage);
}
