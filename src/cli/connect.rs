//! The flags that say how to reach a server and log in.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use rowtide::source::server::{ConnectOptions, Error, Password, SslMode};

use super::option_file::OptionFile;
use super::{Failure, connect_failure};

/// How to connect. A flag outranks the URL, which outranks option files, which outrank `MYSQL_PWD`.
#[derive(Debug, Default, clap::Args, PartialEq)]
#[command(next_help_heading = "Connection")]
pub struct ConnectArgs {
    /// Ask for the password
    #[arg(short, long, conflicts_with = "password_file")]
    password: bool,
    /// Read the password from this file, again for each connection
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// disabled, preferred, required, verify-ca or verify-identity [default: preferred on this machine, otherwise
    /// verify-identity]
    #[arg(long, alias = "ssl_mode", value_name = "MODE")]
    ssl_mode: Option<SslMode>,
    /// Trust the certificate authorities in this PEM file, instead of the system's
    #[arg(long, alias = "ssl_ca", value_name = "FILE")]
    ssl_ca: Option<PathBuf>,
    /// Present this client certificate
    #[arg(long, alias = "ssl_cert", value_name = "FILE")]
    ssl_cert: Option<PathBuf>,
    /// The client certificate's private key
    #[arg(long, alias = "ssl_key", value_name = "FILE")]
    ssl_key: Option<PathBuf>,
    /// Without TLS, encrypt the password with the server's RSA key in this file
    #[arg(long, value_name = "FILE")]
    server_public_key_path: Option<PathBuf>,
    /// Without TLS, ask a remote server for its RSA key; an impostor could then read the password
    #[arg(long)]
    get_server_public_key: bool,
    /// Connect through this Unix socket
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// How long to wait for the server [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    connect_timeout: Option<Duration>,
    /// Read this option file instead of the usual ones
    #[arg(long, value_name = "FILE", conflicts_with = "no_defaults")]
    defaults_file: Option<PathBuf>,
    /// Read no option file
    #[arg(long)]
    no_defaults: bool,
}

fn parse_timeout(text: &str) -> Result<Duration, Error> {
    let seconds = text.trim_end_matches('s').trim().parse().ok().filter(|seconds| (0.001..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| Error::Usage("connect-timeout takes seconds, above 0".into()))
}

impl ConnectArgs {
    /// The options for the server at `url`, unless `--config` and `--set` have worked them out from it already. This
    /// may ask for the password, so call it once.
    pub fn options(&self, url: Option<&str>, configured: Option<ConnectOptions>) -> Result<ConnectOptions, Failure> {
        let options = configured.map_or_else(|| url.unwrap_or_default().parse(), Ok);
        options.and_then(|options| self.complete(options)).map_err(connect_failure)
    }

    fn complete(&self, options: ConnectOptions) -> Result<ConnectOptions, Error> {
        let file = match &self.defaults_file {
            Some(path) => OptionFile::read(path)?,
            None if self.no_defaults => OptionFile::default(),
            None => OptionFile::read_usual()?,
        };
        let mut options = self.merge(options, &file)?;
        if self.ssl_ca.is_some() && options.effective_ssl_mode() < SslMode::VerifyCa {
            log::info!("--ssl-ca has no effect unless --ssl-mode is verify-ca or verify-identity");
        }
        if self.password {
            let typed = rpassword::prompt_password(format!("Password for {options}: ")).map_err(|error| {
                Error::Usage(format!("cannot ask for the password ({error}); use --password-file or MYSQL_PWD"))
            })?;
            options.password = Some(Password::new(typed));
        }
        let from_environment = || std::env::var_os("MYSQL_PWD").map(|text| Password::new(text.into_encoded_bytes()));
        options.password = options.password.or_else(from_environment);
        Ok(options)
    }

    fn merge(&self, mut options: ConnectOptions, file: &OptionFile) -> Result<ConnectOptions, Error> {
        let path = |flag: &Option<PathBuf>, url: Option<PathBuf>, name| {
            flag.clone().or(url).or_else(|| file.text(name).map(PathBuf::from))
        };
        // What a file says about another server or account must not be sent to this one.
        let same_host = file.text("host").is_none_or(|host| options.has_host(host));
        if options.user.is_empty() {
            options.user = file.text("user").unwrap_or_default().into();
        }
        if let Some(path) = &self.password_file {
            options.password = Some(Password::from_file(path)?);
        } else if same_host && file.text("user").is_none_or(|user| user == options.user) {
            options.password = options.password.or_else(|| file.bytes("password").map(Password::new));
        }
        let wants_socket = options.host.eq_ignore_ascii_case("localhost") && options.port.is_none();
        let file_socket = file.text("socket").filter(|_| wants_socket).map(PathBuf::from);
        options.socket = self.socket.clone().or(options.socket).or(file_socket);
        let file_mode = file.text("ssl-mode").filter(|_| same_host).map(str::parse).transpose()?;
        options.ssl_mode = self.ssl_mode.or(options.ssl_mode).or(file_mode);
        options.ssl_ca = path(&self.ssl_ca, options.ssl_ca, "ssl-ca");
        options.ssl_cert = path(&self.ssl_cert, options.ssl_cert, "ssl-cert");
        options.ssl_key = path(&self.ssl_key, options.ssl_key, "ssl-key");
        options.server_public_key = path(&self.server_public_key_path, None, "server-public-key-path");
        options.get_server_public_key = self.get_server_public_key || same_host && file.is_on("get-server-public-key");
        let file_timeout = file.text("connect-timeout").filter(|&text| text != "0").map(parse_timeout).transpose()?;
        options.connect_timeout = self.connect_timeout.or(file_timeout).unwrap_or(options.connect_timeout);
        Ok(options)
    }
}

pub fn parse_server_ids(text: &str) -> Result<RangeInclusive<u32>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("give a number from 1 to 4294967295, or a range such as 5400-5408".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_file_serves_only_its_own_server_and_account() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), "[client]\nhost=a.example\nuser=me\npassword=pw\nssl_mode=DISABLED").unwrap();
        let file = OptionFile::read(file.path()).unwrap();
        let merged = |url: &str| {
            let options = ConnectArgs::default().merge(url.parse().unwrap(), &file).unwrap();
            (options.password.is_some(), options.effective_ssl_mode())
        };
        assert_eq!(merged("mysql://a.example"), (true, SslMode::Disabled));
        assert_eq!(merged("mysql://you@a.example"), (false, SslMode::Disabled));
        assert_eq!(merged("mysql://me@b.example"), (false, SslMode::VerifyIdentity));
    }
}
