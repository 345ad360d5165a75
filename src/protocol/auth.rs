//! The authentication plugins: what each sends, and when that is safe.

use std::num::NonZeroU32;

use aws_lc_rs::digest::{self, Algorithm, SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256};
use aws_lc_rs::rsa::{OAEP_SHA1_MGF1SHA1, OaepPublicEncryptingKey, PublicEncryptingKey};
use aws_lc_rs::{constant_time, pbkdf2, rand};
use ed25519_dalek::hazmat::{ExpandedSecretKey, raw_sign};
use ed25519_dalek::{Digest, Sha512, Signer, SigningKey, VerifyingKey};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;

use super::wire::printable;
use super::{Error, ProtocolError};
use crate::setting::{GET_SERVER_PUBLIC_KEY, SERVER_PUBLIC_KEY_PATH, SSL_CA, SSL_MODE};

/// Why the client would not, or could not, go on with a login.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AuthError {
    /// The account uses a plugin that is not implemented.
    #[error(
        "the account logs in with the plugin {0}, which rowtide does not have; use an account with \
         caching_sha2_password, mysql_native_password, sha256_password, ed25519, parsec or mysql_clear_password"
    )]
    UnknownPlugin(String),
    /// The server asked for the password itself on a connection without TLS.
    #[error(
        "the server asks for the password in the clear (mysql_clear_password), which is sent only over TLS; \
         turn on TLS at the server and pass {SSL_MODE} verify-identity"
    )]
    ClearPasswordNeedsTls,
    /// The password would have to be encrypted with a key that an impostor could have sent.
    #[error(
        "{0} needs TLS or the server's RSA key to protect the password; choose an {SSL_MODE} with TLS, or pass \
         {SERVER_PUBLIC_KEY_PATH}, or {GET_SERVER_PUBLIC_KEY} if you trust the network"
    )]
    NeedsTlsOrKey(&'static str),
    /// The server's key could not be read.
    #[error("the server's public key is not an RSA key of 2048 to 8192 bits in PEM form; correct it or use TLS")]
    BadPublicKey,
    /// The password does not fit in one RSA block.
    #[error("the password is longer than the {0} bytes that the server's RSA key can encrypt; use TLS")]
    PasswordTooLong(usize),
    /// The server's certificate is signed by no one else, and the login did not vouch for it.
    #[error(
        "the server's certificate is self-signed, and the server did not prove through the password that it is its \
         own; MariaDB proves that only to an account with a password under \
         mysql_native_password, ed25519 or parsec, and not through a proxy; otherwise give the server a certificate \
         and pass its authority with {SSL_CA}, or use {SSL_MODE} required, which encrypts without checking"
    )]
    UnprovenCertificate,
}

/// What protects the bytes on their way to the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Nothing.
    Plain,
    /// A Unix socket, without TLS.
    Socket,
    /// TLS.
    Tls,
    /// TLS under a certificate with this SHA-256 fingerprint, for which no authority vouches. The password is never
    /// sent, and the login succeeds only if the server proves the certificate as MariaDB does from 11.4.
    UnprovenTls([u8; 32]),
}

/// The RSA key that encrypts the password when the channel does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerKey<'a> {
    /// There is none, and such a login fails.
    Unknown,
    /// Ask the server, trusting that it is no impostor.
    Fetch,
    /// This key, in PEM form.
    Pem(&'a [u8]),
}

/// Who logs in, and over what.
#[derive(Clone, Copy)]
pub struct Credentials<'a> {
    /// The account's user name.
    pub user: &'a str,
    /// Its password, which may be empty.
    pub password: &'a [u8],
    /// What protects the connection.
    pub channel: Channel,
    /// The key for the SHA-256 plugins.
    pub server_key: ServerKey<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Plugin {
    Native,
    CachingSha2,
    Sha256,
    Ed25519,
    Parsec,
    Clear,
}

impl Plugin {
    pub(super) fn named(name: &[u8]) -> Result<Self, AuthError> {
        [Self::Native, Self::CachingSha2, Self::Sha256, Self::Ed25519, Self::Parsec, Self::Clear]
            .into_iter()
            .find(|plugin| plugin.name().as_bytes() == name)
            .ok_or_else(|| AuthError::UnknownPlugin(printable(name)))
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Native => "mysql_native_password",
            Self::CachingSha2 => "caching_sha2_password",
            Self::Sha256 => "sha256_password",
            Self::Ed25519 => "client_ed25519",
            Self::Parsec => "parsec",
            Self::Clear => "mysql_clear_password",
        }
    }
}

pub(super) const NONCE_LENGTH: usize = 20;
const FAST_LOGIN_DONE: u8 = 3;
const FULL_LOGIN_NEEDED: u8 = 4;
/// Opens PARSEC's salt, and names PBKDF2.
pub(super) const PARSEC_SALT: u8 = b'P';
/// PARSEC takes `1024 << cost` rounds. Servers use 0, and an impostor must not keep us busy for hours.
const MOST_PARSEC_COST: u8 = 10;

/// One plugin's part in a login.
pub(super) struct Exchange<'a> {
    pub(super) credentials: Credentials<'a>,
    plugin: Plugin,
    nonce: Vec<u8>,
    asked_for_key: bool,
    /// What the server keeps of the password, under the plugins with which it can prove a certificate.
    stored_secret: Option<Vec<u8>>,
}

impl<'a> Exchange<'a> {
    /// Starts an exchange, and gives the plugin's first message.
    pub(super) fn start(credentials: Credentials<'a>, plugin: Plugin, data: &[u8]) -> Result<(Self, Vec<u8>), Error> {
        let can_prove = matches!(plugin, Plugin::Native | Plugin::Ed25519 | Plugin::Parsec);
        if matches!(credentials.channel, Channel::UnprovenTls(_)) && (!can_prove || credentials.password.is_empty()) {
            return Err(AuthError::UnprovenCertificate.into());
        }
        let length = match plugin {
            Plugin::Clear => 0,
            Plugin::Ed25519 | Plugin::Parsec => 32,
            _ => NONCE_LENGTH,
        };
        let nonce = data.get(..length).ok_or(ProtocolError::Malformed("login challenge"))?;
        let mut exchange =
            Self { credentials, plugin, nonce: nonce.to_vec(), asked_for_key: false, stored_secret: None };
        let password = credentials.password;
        let message = match plugin {
            Plugin::Native | Plugin::CachingSha2 if password.is_empty() => Vec::new(),
            Plugin::Native => {
                let once = hash(&SHA1, &[password]);
                let twice = exchange.stored_secret.insert(hash(&SHA1, &[&once]));
                xor(&once, &hash(&SHA1, &[nonce, twice]))
            }
            Plugin::CachingSha2 => {
                let once = hash(&SHA256, &[password]);
                xor(&once, &hash(&SHA256, &[&hash(&SHA256, &[&once]), nonce]))
            }
            Plugin::Ed25519 => {
                // MariaDB expands the password itself, where Ed25519 expands a seed of 32 bytes.
                let key = ExpandedSecretKey::from_bytes(&Sha512::digest(password).into());
                let public = VerifyingKey::from(&key);
                exchange.stored_secret = Some(public.to_bytes().into());
                raw_sign::<Sha512>(&key, nonce, &public).to_bytes().to_vec()
            }
            // An empty packet asks for the salt.
            Plugin::Parsec => Vec::new(),
            Plugin::Sha256 | Plugin::Clear if credentials.channel == Channel::Tls => exchange.clear_password(),
            Plugin::Sha256 if password.is_empty() => exchange.clear_password(),
            Plugin::Sha256 => exchange.encrypt_or_ask_for_key(1)?,
            Plugin::Clear => return Err(AuthError::ClearPasswordNeedsTls.into()),
        };
        Ok((exchange, message))
    }

    /// Takes more data from the server's plugin, and gives the reply if one is due.
    pub(super) fn proceed(&mut self, data: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(match (self.plugin, data) {
            _ if std::mem::take(&mut self.asked_for_key) => Some(self.encrypt(data)?),
            (Plugin::CachingSha2, [FAST_LOGIN_DONE]) => None,
            (Plugin::CachingSha2, [FULL_LOGIN_NEEDED]) => Some(match self.credentials.channel {
                Channel::Plain => self.encrypt_or_ask_for_key(2)?,
                // The server counts a socket as secure, and would not decrypt.
                Channel::Socket | Channel::Tls => self.clear_password(),
                Channel::UnprovenTls(_) => return Err(AuthError::UnprovenCertificate.into()),
            }),
            (Plugin::Parsec, [PARSEC_SALT, cost @ ..=MOST_PARSEC_COST, salt @ ..]) if self.stored_secret.is_none() => {
                let (rounds, mut seed) = (NonZeroU32::new(1024 << cost).expect("it is at least 1024"), [0; 32]);
                pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA512, rounds, salt, self.credentials.password, &mut seed);
                let (key, mut own_nonce) = (SigningKey::from_bytes(&seed), [0; 32]);
                rand::fill(&mut own_nonce).expect("the system has random numbers");
                self.stored_secret = Some([data, key.verifying_key().as_bytes()].concat());
                Some([&own_nonce[..], &key.sign(&[&self.nonce[..], &own_nonce].concat()).to_bytes()].concat())
            }
            _ => return Err(ProtocolError::Malformed("login packet").into()),
        })
    }

    /// Whether `proof` shows that the holder of the certificate also knows what the server keeps of the password.
    pub(super) fn is_proven(&self, greeting_nonce: &[u8], fingerprint: &[u8], proof: &[u8]) -> bool {
        self.stored_secret.as_ref().is_some_and(|secret| {
            let expected = const_hex::encode_upper(hash(&SHA256, &[secret, greeting_nonce, fingerprint]));
            constant_time::verify_slices_are_equal(expected.as_bytes(), proof).is_ok()
        })
    }

    fn clear_password(&self) -> Vec<u8> {
        [self.credentials.password, &[0]].concat()
    }

    fn encrypt_or_ask_for_key(&mut self, request: u8) -> Result<Vec<u8>, AuthError> {
        match self.credentials.server_key {
            ServerKey::Pem(key) => self.encrypt(key),
            ServerKey::Fetch => {
                self.asked_for_key = true;
                Ok(vec![request])
            }
            ServerKey::Unknown => Err(AuthError::NeedsTlsOrKey(self.plugin.name())),
        }
    }

    fn encrypt(&self, pem: &[u8]) -> Result<Vec<u8>, AuthError> {
        let key = SubjectPublicKeyInfoDer::from_pem_slice(pem)
            .ok()
            .and_then(|der| OaepPublicEncryptingKey::new(PublicEncryptingKey::from_der(&der).ok()?).ok())
            .ok_or(AuthError::BadPublicKey)?;
        let mut encrypted = vec![0; key.ciphertext_size()];
        key.encrypt(&OAEP_SHA1_MGF1SHA1, &xor(&self.clear_password(), &self.nonce), &mut encrypted, None)
            .map(|encrypted| encrypted.to_vec())
            .map_err(|_| AuthError::PasswordTooLong(key.max_plaintext_size(&OAEP_SHA1_MGF1SHA1) - 1))
    }
}

fn hash(algorithm: &'static Algorithm, parts: &[&[u8]]) -> Vec<u8> {
    digest::digest(algorithm, &parts.concat()).as_ref().to_vec()
}

fn xor(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    bytes.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}
