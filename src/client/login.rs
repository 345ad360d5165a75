//! From options to a transport that has logged in.

use super::transport::Transport;
use super::{ConnectOptions, Error, Password, SslMode, tls};
use crate::binlog::ServerVersion;
use crate::protocol::{Channel, Credentials, Greeting, Handshake, ProtocolError, ServerKey, Step};
use crate::setting::{SSL_CA, SSL_MODE};

pub(super) fn log_in(options: &ConnectOptions) -> Result<Transport, Error> {
    if options.user.is_empty() {
        return Err(Error::url("names no user"));
    }
    let password = options.password.as_ref().map(Password::reveal).transpose()?.unwrap_or_default();
    let key_file = options.server_public_key.as_deref();
    let key = key_file.map(|path| tls::read_pem("server's public key", path)).transpose()?;

    let (mut transport, greeting, channel) = open(options, options.effective_ssl_mode())?;
    let server_key = match &key {
        Some(pem) => ServerKey::Pem(pem),
        None if options.may_fetch_server_key() => ServerKey::Fetch,
        None => ServerKey::Unknown,
    };
    let credentials = Credentials { user: &options.user, password: &password, channel, server_key };
    let (mut handshake, response) = Handshake::start(&greeting, credentials)?;
    transport.send(&response)?;
    loop {
        match handshake.read(transport.receive()?)? {
            Step::Send(packet) => transport.send(&packet)?,
            Step::Receive => {}
            Step::Done => return Ok(transport),
        }
    }
}

/// Connects, reads the greeting, and switches to TLS as `mode` asks.
fn open(options: &ConnectOptions, mode: SslMode) -> Result<(Transport, Greeting, Channel), Error> {
    let wants_tls = mode > SslMode::Preferred || mode == SslMode::Preferred && options.socket.is_none();
    let session = wants_tls.then(|| tls::session(options, mode)).transpose()?;
    let mut transport = Transport::connect(options)?;
    let greeting = match transport.receive() {
        Err(Error::Protocol(_)) => return Err(ProtocolError::NotMySql.into()),
        packet => Greeting::parse(packet?)?,
    };
    let channel = match session {
        Some((session, verifier)) if greeting.offers_tls() => {
            if ServerVersion::parse(&greeting.version).is_mariadb_since(110400) {
                verifier.admit_self_signed();
            }
            transport.send(&greeting.tls_request())?;
            match transport.start_tls(session) {
                // Old servers offer TLS, but only with ciphers that rustls refuses.
                Err(error @ (Error::Tls { .. } | Error::Disconnected(_))) if mode == SslMode::Preferred => {
                    log::warn!("connecting to {} without TLS: {error}", options.address());
                    drop(transport);
                    return open(options, SslMode::Disabled);
                }
                result => result?,
            }
            match verifier.unproven() {
                // Whoever names an authority wants no other proof.
                Some(_) if options.ssl_ca.is_some() => {
                    return Err(Error::Tls {
                        reason: format!("the server's certificate is self-signed, and does not pass with {SSL_CA}"),
                        remedy: format!(
                            "for the certificate that MariaDB makes in memory, leave out {SSL_CA}, and it is \
                             verified through the password; or give the server one from that authority"
                        ),
                    });
                }
                Some(fingerprint) => Channel::UnprovenTls(fingerprint),
                None => Channel::Tls,
            }
        }
        Some(_) if mode > SslMode::Preferred => {
            return Err(Error::Tls {
                reason: format!("{} does not offer it", options.address()),
                remedy: format!(
                    "give the server a certificate and pass its authority with {SSL_CA}, or use {SSL_MODE} \
                     disabled on a network that you trust"
                ),
            });
        }
        _ if options.socket.is_some() => Channel::Socket,
        _ => Channel::Plain,
    };
    Ok((transport, greeting, channel))
}
