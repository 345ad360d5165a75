//! What can be shown without a server. No test here opens a socket.
#![cfg(feature = "driver")]

use rowtide::binlog::GtidSet;
use rowtide::protocol::{
    self, AuthError, BinaryRow, Channel, Credentials, DumpPacket, Framer, Greeting, Handshake, PrepareReader,
    ProtocolError, ResultReader, ServerKey, Step, text_values,
};
use rowtide::source::server::{ConnectOptions, Password, SslMode};

#[test]
fn only_local_servers_get_lax_defaults() {
    for (host, local) in [("localhost", true), ("[::1]:7", true), ("db.example", false), ("127.0.0.1.example", false)] {
        let options: ConnectOptions = format!("mysql://u@{host}").parse().unwrap();
        let mode = if local { SslMode::Preferred } else { SslMode::VerifyIdentity };
        assert_eq!((options.effective_ssl_mode(), options.may_fetch_server_key()), (mode, local), "{host}");
    }
}

#[test]
fn no_url_shows_its_password() {
    for url in ["mysql://u:4242@h", "mysql://u:4242/x@h", "mysql://u:1?4242@h", "u:4242@h", "mysql://u:4242@h:x"] {
        let shown = match url.parse::<ConnectOptions>() {
            Ok(options) => format!("{options} {options:?}"),
            Err(error) => format!("{error} {error:?}"),
        };
        assert!(!shown.contains("4242"), "{shown}");
    }
    let options: ConnectOptions = "mysql://a%40b:p%2Fw@h?ssl-mode=VERIFY_CA".parse().unwrap();
    assert_eq!((options.user.as_str(), options.ssl_mode), ("a@b", Some(SslMode::VerifyCa)));
    assert_eq!(options.password.unwrap().reveal().unwrap(), b"p/w");
}

#[test]
fn a_password_file_is_read_each_time() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let password = Password::from_file(file.path()).unwrap();
    std::fs::write(file.path(), "\u{feff}new one\r\n\r\n").unwrap();
    assert_eq!(password.reveal().unwrap(), b"new one");
}

fn handshake(channel: Channel) -> Handshake<'static> {
    let greeting = [b"\x0a8.4.2\0\x01\0\0\0abcdefgh\0\xff\xff\x2d\x02\0\xff\xdf\x15", &[0; 10][..], b"123456789012\0"];
    let credentials = Credentials { user: "u", password: b"secret", channel, server_key: ServerKey::Unknown };
    Handshake::start(&Greeting::parse(&greeting.concat()).unwrap(), credentials).unwrap().0
}

#[test]
fn a_switch_of_plugin_cannot_draw_out_the_password() {
    let switch = |channel, name: &str| handshake(channel).read(&[b"\xfe", name.as_bytes(), &[0; 22]].concat());
    let refusal = |name| switch(Channel::Plain, name).err();
    assert!(switch(Channel::Tls, "mysql_clear_password") == Ok(Step::Send(b"secret\0".into())));
    assert_eq!(refusal("mysql_clear_password"), Some(AuthError::ClearPasswordNeedsTls.into()));
    assert_eq!(refusal("sha256_password"), Some(AuthError::NeedsTlsOrKey("sha256_password").into()));
    assert_eq!(refusal("dialog"), Some(AuthError::UnknownPlugin("dialog".into()).into()));
    assert_eq!(ResultReader::default().read(b"\xfbfile"), Err(protocol::Error::from(ProtocolError::LocalFileRequest)));
}

#[test]
fn an_unproven_server_gets_no_password_and_no_trust() {
    let read = |packets: &[&[u8]]| {
        let mut handshake = handshake(Channel::UnprovenTls([7; 32]));
        packets.iter().find_map(|packet| handshake.read(packet).err())
    };
    let refusal = Some(AuthError::UnprovenCertificate.into());
    let switch = |name: &str| [b"\xfe", name.as_bytes(), &[0; 33]].concat();
    for plugin in ["mysql_clear_password", "sha256_password", "caching_sha2_password"] {
        assert_eq!(read(&[&switch(plugin)]), refusal);
    }
    let (bare, forged) = (b"\0\0\0\x02\0\0\0", [&b"\0\0\0\x02\0\0\0\x41\x01"[..], &[b'0'; 64]].concat());
    for packets in [&[&bare[..]][..], &[&forged], &[&switch("parsec"), &forged]] {
        assert_eq!(read(packets), refusal);
    }
    assert!(read(&[&switch("parsec"), b"P\x3fsalt"]).is_some(), "so many rounds would never end");
}

#[test]
fn random_packets_survive_framing_and_never_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut sender, mut receiver) = (Framer::new(99), Framer::new(99));
    let (mut results, mut prepared) = (ResultReader::default(), PrepareReader::default());
    for _ in 0..20_000 {
        let length = random.usize(..40);
        let packet: Vec<u8> =
            (0..length).map(|_| [0, 0, 0, 1, 2, 10, 251, 252, 254, 255][random.usize(..10)]).collect();
        for piece in sender.frame(&packet).chunks(random.usize(1..50)) {
            assert_eq!(receiver.next_packet(), Ok(None));
            receiver.receive(|room| std::io::Read::read(&mut &*piece, room)).unwrap();
        }
        assert_eq!(receiver.next_packet(), Ok(Some(&packet[..])));
        let _ = (Greeting::parse(&packet), handshake(Channel::Plain).read(&packet), DumpPacket::parse(&packet));
        let _ = (results.read(&packet), prepared.read(&packet), text_values(&packet, 3), GtidSet::from_binary(&packet));
        BinaryRow { columns: results.columns(), bytes: &packet }.values().for_each(drop);
    }
}

#[test]
fn gtid_sets_keep_exact_intervals() {
    const UUID: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
    let set = |intervals: &str| format!("{UUID}:{intervals}").parse::<GtidSet>().unwrap();
    let mut typed: GtidSet = format!("{}:7:1-3:Blue:2,\r\n{UUID}:5", UUID.to_uppercase()).parse().unwrap();
    typed.insert(&format!("{UUID}:4").parse().unwrap());
    assert_eq!(typed.to_string(), format!("{UUID}:1-5:7:blue:2"));
    assert_eq!(GtidSet::from_binary(&typed.to_binary()).as_ref(), Some(&typed));
    assert_eq!(typed.difference(&set("2-3:7-9")), set("1:4-5:blue:2"));
    assert!(!typed.contains(&format!("{UUID}:6").parse().unwrap()));
}
