//! What a server sends: packets, the login, result sets and a dump.

#![no_main]

use rowtide::protocol::{
    BinaryRow, Channel, Credentials, DumpPacket, Framer, Greeting, Handshake, PrepareReader, ResultPart, ResultReader,
    ServerKey, text_values,
};

libfuzzer_sys::fuzz_target!(|packets: Vec<&[u8]>| {
    let mut framer = Framer::new(1 << 16);
    let (mut results, mut prepared) = (ResultReader::default(), PrepareReader::default());
    let mut login: Option<Handshake<'_>> = None;
    for packet in packets {
        _ = framer.receive(|room| std::io::Read::read(&mut &*packet, room));
        while let Ok(Some(_)) = framer.next_packet() {}

        _ = (login.as_mut().map(|login| login.read(packet)), prepared.read(packet), DumpPacket::parse(packet));
        if let Ok(greeting) = Greeting::parse(packet) {
            let channel = if packet.len() % 2 == 0 { Channel::Plain } else { Channel::Tls };
            let credentials =
                Credentials { user: "user", password: b"password", channel, server_key: ServerKey::Fetch };
            login = Handshake::start(&greeting, credentials).ok().map(|(login, _)| login);
        }
        match results.read(packet) {
            Ok(ResultPart::Row(bytes)) => {
                _ = text_values(bytes, results.columns().len());
                BinaryRow { columns: results.columns(), bytes }.values().for_each(drop);
            }
            Ok(_) => {}
            Err(_) => results = ResultReader::default(),
        }
    }
});
