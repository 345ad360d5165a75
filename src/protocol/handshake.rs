//! The server's greeting, and the login that follows it.

use bytes::BufMut;
use nom::Parser;
use nom::bytes::complete::{tag, take};
use nom::number::complete::{le_u8, le_u16, le_u32};

use super::auth::{AuthError, Channel, Credentials, Exchange, NONCE_LENGTH, PARSEC_SALT, Plugin};
use super::response::{EOF, OK, reject_error};
use super::wire::{Parsed, c_string, integer, parse, printable, put_c_string, put_string, string};
use super::{Error, ProtocolError};

const LONG_PASSWORD: u32 = 1;
const FOUND_ROWS: u32 = 1 << 1;
const LONG_FLAG: u32 = 1 << 2;
const PROTOCOL_41: u32 = 1 << 9;
const TLS: u32 = 1 << 11;
const TRANSACTIONS: u32 = 1 << 13;
const SECURE_CONNECTION: u32 = 1 << 15;
const MULTI_STATEMENTS: u32 = 1 << 16;
const MULTI_RESULTS: u32 = 1 << 17;
const PLUGIN_AUTH: u32 = 1 << 19;
const CONNECT_ATTRIBUTES: u32 = 1 << 20;

const REQUIRED: u32 = PROTOCOL_41 | SECURE_CONNECTION;
/// Leaves out `CLIENT_LOCAL_FILES`, so that an honest server never asks for a file.
const WANTED: u32 = REQUIRED
    | LONG_PASSWORD
    | FOUND_ROWS
    | LONG_FLAG
    | TRANSACTIONS
    | MULTI_STATEMENTS
    | MULTI_RESULTS
    | PLUGIN_AUTH
    | CONNECT_ATTRIBUTES;

const UTF8MB4_GENERAL_CI: u8 = 45;
const AUTH_MORE_DATA: u8 = 0x01;
/// MySQL's request for a second or third factor.
const AUTH_NEXT_FACTOR: u8 = 0x02;
/// Real logins take at most four packets for each plugin that the server tries.
const MAX_LOGIN_PACKETS: usize = 32;

/// The first packet that a server sends.
#[derive(Clone, Debug)]
pub struct Greeting {
    /// The server's version, such as `8.4.2`.
    pub version: String,
    capabilities: u32,
    nonce: Vec<u8>,
    plugin: Vec<u8>,
}

impl Greeting {
    /// Reads the greeting, or the error that a server sends in its place.
    pub fn parse(packet: &[u8]) -> Result<Self, Error> {
        reject_error(packet)?;
        match Self::fields(packet) {
            Ok((_, greeting)) if greeting.capabilities & REQUIRED == REQUIRED => Ok(greeting),
            _ => Err(ProtocolError::NotMySql.into()),
        }
    }

    fn fields(input: &[u8]) -> Parsed<'_, Self> {
        let (input, (_protocol, version, _connection_id, nonce_start, _)) =
            (tag(&[10][..]), c_string, le_u32, take(8usize), le_u8).parse(input)?;
        let (input, (low, _collation, _status, high, nonce_length, _)) =
            (le_u16, le_u8, le_u16, le_u16, le_u8, take(10usize)).parse(input)?;
        let (input, (nonce_end, plugin)) = (take(nonce_length.max(21) - 8), c_string).parse(input)?;
        let capabilities = u32::from(high) << 16 | u32::from(low);
        let nonce = [nonce_start, nonce_end].concat();
        Ok((input, Self { version: printable(version), capabilities, nonce, plugin: plugin.to_vec() }))
    }

    /// Whether the server can switch to TLS.
    pub fn offers_tls(&self) -> bool {
        self.capabilities & TLS != 0
    }

    /// The packet that asks the server to switch to TLS before the login.
    pub fn tls_request(&self) -> Vec<u8> {
        self.response_header(Channel::Tls)
    }

    fn response_header(&self, channel: Channel) -> Vec<u8> {
        let mut out = Vec::new();
        let is_encrypted = matches!(channel, Channel::Tls | Channel::UnprovenTls(_));
        out.put_u32_le(self.capabilities & WANTED | if is_encrypted { TLS } else { 0 });
        out.put_u32_le(1 << 30); // The largest packet that the client takes.
        out.put_u8(UTF8MB4_GENERAL_CI);
        out.put_bytes(0, 23);
        out
    }
}

/// What a login needs next.
#[derive(Clone, PartialEq, Eq)]
pub enum Step {
    /// Send this packet, then pass on the server's next one.
    Send(Vec<u8>),
    /// Pass on the server's next packet.
    Receive,
    /// The server has accepted the login.
    Done,
}

/// A login in progress.
pub struct Handshake<'a> {
    exchange: Exchange<'a>,
    greeting_nonce: Vec<u8>,
    packets: usize,
}

impl<'a> Handshake<'a> {
    /// Starts a login, and gives the first packet to send. Any switch to TLS comes before this.
    pub fn start(greeting: &Greeting, credentials: Credentials<'a>) -> Result<(Self, Vec<u8>), Error> {
        // The greeting names the server's default plugin, not the account's. Opening with a hash is always safe, and
        // the server asks for a switch if the account needs something else.
        let plugin = Plugin::named(&greeting.plugin).ok().filter(|&plugin| plugin == Plugin::CachingSha2);
        let plugin = plugin.unwrap_or(Plugin::Native);
        let (exchange, proof) = Exchange::start(credentials, plugin, &greeting.nonce)?;

        let mut out = greeting.response_header(credentials.channel);
        put_c_string(&mut out, credentials.user.as_bytes());
        put_string(&mut out, &proof);
        if greeting.capabilities & PLUGIN_AUTH != 0 {
            put_c_string(&mut out, plugin.name().as_bytes());
        }
        if greeting.capabilities & CONNECT_ATTRIBUTES != 0 {
            let mut attributes = Vec::new();
            for text in ["_client_name", env!("CARGO_PKG_NAME"), "_client_version", env!("CARGO_PKG_VERSION")] {
                put_string(&mut attributes, text.as_bytes());
            }
            put_string(&mut out, &attributes);
        }
        Ok((Self { exchange, greeting_nonce: greeting.nonce[..NONCE_LENGTH].into(), packets: 0 }, out))
    }

    /// Takes the server's next packet.
    pub fn read(&mut self, packet: &[u8]) -> Result<Step, Error> {
        reject_error(packet)?;
        self.packets += 1;
        match packet {
            _ if self.packets > MAX_LOGIN_PACKETS => Err(ProtocolError::Malformed("login, which never ends").into()),
            [OK, fields @ ..] => Ok(self.check_proof(fields).map(|()| Step::Done)?),
            [EOF] => Err(AuthError::UnknownPlugin("mysql_old_password".into()).into()),
            [EOF, switch @ ..] => {
                let (name, data) = parse("login packet", switch, (c_string, nom::combinator::rest))?;
                let message;
                (self.exchange, message) = Exchange::start(self.exchange.credentials, Plugin::named(name)?, data)?;
                Ok(Step::Send(message))
            }
            // MariaDB marks its plugins' data only where it could be taken for another packet.
            [AUTH_MORE_DATA, data @ ..] | data @ [PARSEC_SALT, ..] => {
                Ok(self.exchange.proceed(data)?.map_or(Step::Receive, Step::Send))
            }
            [AUTH_NEXT_FACTOR, factor @ ..] => {
                let name = printable(parse("login packet", factor, c_string)?);
                Err(AuthError::UnknownPlugin(format!("{name} as a further factor")).into())
            }
            _ => Err(ProtocolError::Malformed("login packet").into()),
        }
    }

    /// Checks that the server has proved a certificate that needs it. MariaDB does so in its OK packet's message.
    fn check_proof(&self, fields: &[u8]) -> Result<(), AuthError> {
        let Channel::UnprovenTls(fingerprint) = self.exchange.credentials.channel else { return Ok(()) };
        match parse("OK packet", fields, (integer, integer, le_u16, le_u16, string)) {
            Ok((.., [1, proof @ ..])) if self.exchange.is_proven(&self.greeting_nonce, &fingerprint, proof) => Ok(()),
            _ => Err(AuthError::UnprovenCertificate),
        }
    }
}
