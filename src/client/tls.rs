//! TLS sessions for each [`SslMode`].

use std::path::Path;
use std::sync::{Arc, OnceLock};

use aws_lc_rs::digest::{SHA256, digest};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, InconsistentKeys,
    RootCertStore, SignatureScheme,
};

use super::{ConnectOptions, Error, SslMode};
use crate::setting::{SSL_CA, SSL_CERT, SSL_KEY, SSL_MODE};

/// A session that has yet to shake hands, and its verifier. The files are read each time, so that renewed certificates
/// take effect.
pub(super) fn session(options: &ConnectOptions, mode: SslMode) -> Result<(ClientConnection, Arc<Verifier>), Error> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let verifier = Arc::new(Verifier {
        roots: (mode >= SslMode::VerifyCa).then(|| roots(options.ssl_ca.as_deref())).transpose()?,
        check_name: mode == SslMode::VerifyIdentity,
        algorithms: provider.signature_verification_algorithms,
        admits_self_signed: OnceLock::new(),
        self_signed: OnceLock::new(),
    });
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(explain)?
        .dangerous()
        .with_custom_certificate_verifier(verifier.clone());
    let config = match (&options.ssl_cert, &options.ssl_key) {
        (Some(certificate), key) => {
            let identity = identity(certificate, key.as_ref().unwrap_or(certificate), &provider)?;
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
        (None, Some(_)) => return Err(Error::Usage(format!("{SSL_KEY} needs {SSL_CERT}"))),
        (None, None) => builder.with_no_client_auth(),
    };
    let name = ServerName::try_from(options.host.clone())
        .map_err(|_| Error::Usage(format!("{:?} is not a host name that a certificate can have", options.host)))?;
    Ok((ClientConnection::new(Arc::new(config), name).map_err(explain)?, verifier))
}

fn roots(path: Option<&Path>) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    let Some(path) = path else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        return Ok(roots);
    };
    match roots.add_parsable_certificates(certificates("CA file", path)?) {
        (0, _) => Err(Error::file("CA file", path, "none of its certificates is valid")),
        _ => Ok(roots),
    }
}

fn identity(certificate: &Path, key: &Path, provider: &CryptoProvider) -> Result<CertifiedKey, Error> {
    let chain = certificates("client certificate", certificate)?;
    let fail = |reason: &str| Error::file("client key", key, reason);
    let der = PrivateKeyDer::from_pem_slice(&read_pem("client key", key)?)
        .map_err(|_| fail("it holds no unencrypted private key in PEM form"))?;
    let signer = provider.key_provider.load_private_key(der).map_err(|error| fail(&error.to_string()))?;
    let identity = CertifiedKey::new(chain, signer);
    // Other errors only mean that rustls cannot parse the certificate, as with version 1, which servers accept.
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err(fail("it is not the key of the client certificate"))
        }
        _ => Ok(identity),
    }
}

fn certificates(what: &'static str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, pem::Error> = CertificateDer::pem_slice_iter(&read_pem(what, path)?).collect();
    let found = found.ok().filter(|certificates| !certificates.is_empty());
    found.ok_or_else(|| Error::file(what, path, "it holds no certificate in PEM form"))
}

/// A PEM file, without the byte order mark that would hide its first section.
pub(super) fn read_pem(what: &'static str, path: &Path) -> Result<Vec<u8>, Error> {
    let text = std::fs::read(path).map_err(|error| Error::file(what, path, error))?;
    Ok(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec())
}

/// Adds the remedy to a failure of TLS.
pub(super) fn explain(error: rustls::Error) -> Error {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
    use CertificateError::{BadSignature, NotValidForName, NotValidForNameContext, Other, UnknownIssuer};
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage, PeerIncompatible};

    let remedy = match &error {
        InvalidCertificate(UnknownIssuer | BadSignature) => format!(
            "pass the authority that signed the server's certificate with {SSL_CA} (MySQL keeps the one that it made \
             as ca.pem in its data directory), or choose a weaker {SSL_MODE}: required encrypts without checking"
        ),
        InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => format!(
            "connect by a name in the certificate's subjectAltName, or pass {SSL_CA} with {SSL_MODE} verify-ca, as \
             the certificate that MySQL makes for itself needs"
        ),
        InvalidCertificate(Other(_)) => format!(
            "give the server an X.509 version 3 certificate signed by a separate authority, and pass that with \
             {SSL_CA}; or use {SSL_MODE} required, which encrypts without checking"
        ),
        InvalidCertificate(_) => format!(
            "renew the server's certificate and pass its authority with {SSL_CA}, or use {SSL_MODE} required, which \
             encrypts without checking"
        ),
        AlertReceived(HandshakeFailure | InsufficientSecurity | ProtocolVersion)
        | PeerIncompatible(_)
        | InvalidMessage(_) => format!(
            "rowtide needs TLS 1.2 with ECDHE, or TLS 1.3, which some builds of MySQL 5.7 lack: upgrade the server, or \
             use a tunnel with {SSL_MODE} disabled"
        ),
        AlertReceived(_) => format!("check that the server trusts the certificate given with {SSL_CERT}"),
        _ => format!("check the server's TLS settings and {SSL_MODE}"),
    };
    Error::Tls { reason: crate::protocol::printable(error.to_string()), remedy }
}

/// Checks as much of the server's certificate as the mode asks.
#[derive(Debug)]
pub(super) struct Verifier {
    /// `None` accepts any certificate. Its signatures then prove nothing and go unchecked too, which lets through the
    /// version 1 certificates that rustls cannot parse.
    roots: Option<RootCertStore>,
    check_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
    /// Set once the greeting has shown a server that can prove a certificate through the password.
    admits_self_signed: OnceLock<()>,
    /// The certificate that was admitted on that condition.
    self_signed: OnceLock<SelfSigned>,
}

#[derive(Debug)]
struct SelfSigned {
    fingerprint: [u8; 32],
    key: SubjectPublicKeyInfoDer<'static>,
}

impl SelfSigned {
    /// Reads it as an authority's, the only way in which rustls reads the version 1 that early MariaDB 11.4 makes.
    fn read(certificate: &CertificateDer<'_>) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone()).ok()?;
        let anchor = roots.roots.pop()?;
        // Its subject appears a second time as its issuer.
        memchr::memmem::find_iter(certificate, &*anchor.subject).nth(1)?;
        // An anchor keeps its key without the DER sequence's header.
        let key = &*anchor.subject_public_key_info;
        let header = match u16::try_from(key.len()).ok()?.to_be_bytes() {
            [0, length @ ..0x80] => vec![0x30, length],
            [0, length] => vec![0x30, 0x81, length],
            [high, low] => vec![0x30, 0x82, high, low],
        };
        let fingerprint = digest(&SHA256, certificate).as_ref().try_into().ok()?;
        Some(Self { fingerprint, key: [&header, key].concat().into() })
    }
}

impl Verifier {
    /// Lets a self-signed certificate through the handshake. The caller must then see to [`Self::unproven`].
    pub(super) fn admit_self_signed(&self) {
        self.admits_self_signed.get_or_init(|| ());
    }

    /// The fingerprint of a certificate that got through unchecked, and that the login must prove.
    pub(super) fn unproven(&self) -> Option<[u8; 32]> {
        self.self_signed.get().map(|certificate| certificate.fingerprint)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let verified = ParsedCertificate::try_from(certificate).and_then(|certificate| {
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, self.algorithms.all)?;
            if self.check_name { verify_server_name(&certificate, name) } else { Ok(()) }
        });
        if let Err(error) = verified {
            let admitted = self.admits_self_signed.get().and_then(|()| SelfSigned::read(certificate));
            admitted.and_then(|admitted| self.self_signed.set(admitted).ok()).ok_or(error)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.roots {
            Some(_) => crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match (&self.roots, self.self_signed.get()) {
            (Some(_), Some(SelfSigned { key, .. })) => {
                crypto::verify_tls13_signature_with_raw_key(message, key, signature, &self.algorithms)
            }
            (Some(_), None) => crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms),
            (None, _) => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
