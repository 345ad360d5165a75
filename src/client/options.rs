//! Where to connect, as whom, and how safely.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::{Error, Password};
use crate::setting::DATABASES;

const DEFAULT_PORT: u16 = 3306;

/// How much TLS to insist on, as in the mysql client.
///
/// With no `ssl_ca`, the two modes that verify also accept a certificate that MariaDB proves through the password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    /// None.
    Disabled,
    /// TLS if the server can, without checking its certificate. None over a Unix socket.
    Preferred,
    /// TLS, without checking the certificate.
    Required,
    /// TLS, with a certificate from a trusted authority.
    VerifyCa,
    /// TLS, with a certificate from a trusted authority that names the host.
    VerifyIdentity,
}

impl FromStr for SslMode {
    type Err = Error;

    /// Reads `verify-ca` or `VERIFY_CA`, and so on.
    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().replace('_', "-").as_str() {
            "disabled" => Ok(Self::Disabled),
            "preferred" => Ok(Self::Preferred),
            "required" => Ok(Self::Required),
            "verify-ca" => Ok(Self::VerifyCa),
            "verify-identity" => Ok(Self::VerifyIdentity),
            _ => Err(Error::Usage("ssl-mode is disabled, preferred, required, verify-ca or verify-identity".into())),
        }
    }
}

/// All that is needed to open a [`Connection`](super::Connection). Neither `Debug` nor `Display` shows the password.
///
/// It parses from `mysql://user[:password]@host[:port]`, percent-encoded, with the optional parameters `ssl-mode`,
/// `ssl-ca`, `ssl-cert`, `ssl-key` and `socket`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConnectOptions {
    /// A name, or an IP address without brackets.
    pub host: String,
    /// The TCP port; 3306 if `None`.
    pub port: Option<u16>,
    /// A Unix socket to use instead of TCP.
    pub socket: Option<PathBuf>,
    /// The account's user name.
    pub user: String,
    /// Its password, if it has one.
    pub password: Option<Password>,
    /// `None` leaves the choice to [`Self::effective_ssl_mode`].
    pub ssl_mode: Option<SslMode>,
    /// The authorities to trust, in PEM form, instead of the system's.
    pub ssl_ca: Option<PathBuf>,
    /// A client certificate, in PEM form.
    pub ssl_cert: Option<PathBuf>,
    /// Its private key, if that is not in the same file.
    pub ssl_key: Option<PathBuf>,
    /// The server's RSA key, in PEM form, which encrypts the password when there is no TLS.
    pub server_public_key: Option<PathBuf>,
    /// Whether to ask even a remote server for that key, although an impostor could then read the password.
    pub get_server_public_key: bool,
    /// The longest wait to reach the server, and for each step of the login. 30 seconds by default.
    pub connect_timeout: Duration,
    /// The longest silence while a statement runs, or `None` for no limit. Ten minutes by default.
    pub read_timeout: Option<Duration>,
}

impl ConnectOptions {
    /// The default options for an account with no password.
    pub fn new(host: impl Into<String>, user: impl Into<String>) -> Self {
        Self {
            host: host.into(),
            port: None,
            socket: None,
            user: user.into(),
            password: None,
            ssl_mode: None,
            ssl_ca: None,
            ssl_cert: None,
            ssl_key: None,
            server_public_key: None,
            get_server_public_key: false,
            connect_timeout: Duration::from_secs(30),
            read_timeout: Some(Duration::from_secs(600)),
        }
    }

    /// Whether the connection stays on this machine: a socket, `localhost` or a loopback address.
    pub fn is_local(&self) -> bool {
        self.socket.is_some()
            || self.host.eq_ignore_ascii_case("localhost")
            || self.host.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
    }

    /// Whether `host` is this server's. All names of this machine count as one.
    pub fn has_host(&self, host: &str) -> bool {
        host.eq_ignore_ascii_case(&self.host) || self.is_local() && Self::new(host, "").is_local()
    }

    /// The mode asked for. The default is `VerifyIdentity` for a remote server and `Preferred` for a local one, raised
    /// as far as it takes to put a given authority or client certificate to use.
    pub fn effective_ssl_mode(&self) -> SslMode {
        match self.ssl_mode {
            Some(mode) => mode,
            None if !self.is_local() => SslMode::VerifyIdentity,
            None if self.ssl_ca.is_some() => SslMode::VerifyCa,
            None if self.ssl_cert.is_some() => SslMode::Required,
            None => SslMode::Preferred,
        }
    }

    /// Whether the password may be encrypted with whatever RSA key the other end sends.
    pub fn may_fetch_server_key(&self) -> bool {
        self.get_server_public_key || self.is_local()
    }

    pub(super) fn tcp_port(&self) -> u16 {
        self.port.unwrap_or(DEFAULT_PORT)
    }

    /// The socket's path, or `host:port`.
    pub fn address(&self) -> String {
        match &self.socket {
            Some(path) => path.display().to_string(),
            None if self.host.contains(':') => format!("[{}]:{}", self.host, self.tcp_port()),
            None => format!("{}:{}", self.host, self.tcp_port()),
        }
    }

    fn set_parameter(&mut self, parameter: &str) -> Result<(), Error> {
        let (name, value) = parameter.split_once('=').ok_or(Error::url("has a parameter with no value"))?;
        let value = decode(value)?;
        match name.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "sslmode" => self.ssl_mode = Some(value.parse()?),
            "sslca" => self.ssl_ca = Some(value.into()),
            "sslcert" => self.ssl_cert = Some(value.into()),
            "sslkey" => self.ssl_key = Some(value.into()),
            "socket" => self.socket = Some(value.into()),
            _ => return Err(Error::url("has a parameter other than ssl-mode, ssl-ca, ssl-cert, ssl-key and socket")),
        }
        Ok(())
    }
}

impl fmt::Display for ConnectOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.user, self.address())
    }
}

impl FromStr for ConnectOptions {
    type Err = Error;

    /// No error quotes the URL: in a malformed one, any part could be the password.
    fn from_str(text: &str) -> Result<Self, Error> {
        let (_, rest) = (text.trim().split_once("://"))
            .filter(|(scheme, _)| ["mysql", "mariadb"].iter().any(|known| scheme.eq_ignore_ascii_case(known)))
            .ok_or(Error::url("does not start with mysql://"))?;
        // Such a character ends the authority early, and the start of the password would be taken for the port.
        if rest.rsplit_once('@').is_some_and(|(account, _)| account.contains(['/', '?', '#'])) {
            return Err(Error::url("has a /, ? or # before an @, which must be written %2F, %3F or %23"));
        }
        let url = Url::parse(text).map_err(|error| match error {
            url::ParseError::InvalidPort => Error::url("has a port that is not a number up to 65535"),
            _ => Error::url("has no valid host (an IPv6 address goes in brackets)"),
        })?;
        let host = match url.host().ok_or(Error::url("has no host"))? {
            Host::Ipv6(address) => address.to_string(),
            host => decode(&host.to_string())?,
        };
        if !matches!(url.path(), "" | "/") || url.fragment().is_some() {
            return Err(Error::Url(format!("goes on after the host and port (choose databases with {DATABASES})")));
        }
        let mut options = Self::new(host, decode(url.username())?);
        options.port = url.port();
        options.password = url.password().map(|text| Password::new(percent_decode_str(text).collect::<Vec<u8>>()));
        for parameter in url.query().unwrap_or_default().split('&').filter(|parameter| !parameter.is_empty()) {
            options.set_parameter(parameter)?;
        }
        Ok(options)
    }
}

fn decode(text: &str) -> Result<String, Error> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains(char::is_control));
    decoded.map(String::from).ok_or(Error::url("has a percent-escape that is not printable UTF-8"))
}
