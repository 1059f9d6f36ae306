//! libpq's `sslmode`, `sslrootcert`, `sslcert` and `sslkey`, on rustls.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Tls {
    mode: Option<Mode>,
    roots: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Tls {
    /// Returns whether the parameter is one of these four.
    pub(super) fn take(&mut self, name: &str, value: &str) -> Result<bool> {
        match (name, value) {
            ("sslmode", "disable") => self.mode = Some(Mode::Disable),
            ("sslmode", "prefer") => self.mode = Some(Mode::Prefer),
            ("sslmode", "require") => self.mode = Some(Mode::Require),
            ("sslmode", "verify-ca") => self.mode = Some(Mode::VerifyCa),
            ("sslmode", "verify-full") => self.mode = Some(Mode::VerifyFull),
            ("sslmode", _) => {
                return Err(Error::connection_string("sslmode is disable, prefer, require, verify-ca or verify-full"));
            }
            ("sslrootcert", _) => self.roots = Some(value.to_owned()),
            ("sslcert", _) => self.certificate = Some(value.to_owned()),
            ("sslkey", _) => self.key = Some(value.to_owned()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn mode(&self) -> SslMode {
        match self.chosen() {
            Mode::Disable => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
        }
    }

    pub(super) fn connector(&self) -> Result<MakeRustlsConnect> {
        let builder = ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions();
        let builder = builder
            .map_err(Error::connection_string)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.checks()?));
        Ok(MakeRustlsConnect::new(match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key)
                    .map_err(|cause| Error::connection_string(format!("{key}: {cause}")))?;
                builder.with_client_auth_cert(certificates(certificate)?, key).map_err(Error::connection_string)?
            }
            _ => return Err(Error::connection_string("sslcert and sslkey go together")),
        }))
    }

    fn chosen(&self) -> Mode {
        self.mode.unwrap_or(if self.roots.as_deref() == Some("system") { Mode::VerifyFull } else { Mode::Prefer })
    }

    fn checks(&self) -> Result<Verifier> {
        let (mut roots, mut listed) = (RootCertStore::empty(), Vec::new());
        match (self.roots.as_deref(), self.chosen()) {
            (None | Some("system"), Mode::VerifyFull) => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
            // Anyone can get some certificate from a public authority.
            (Some("system"), _) => {
                return Err(Error::connection_string("sslrootcert=system needs sslmode=verify-full"));
            }
            (None, Mode::VerifyCa) => return Err(Error::connection_string("sslmode=verify-ca needs sslrootcert=FILE")),
            (None, _) => {}
            (Some(file), _) => {
                listed = certificates(file)?;
                let added = listed.iter().try_for_each(|root| roots.add(root.clone()));
                added.map_err(|cause| Error::connection_string(format!("{file}: {cause}")))?;
            }
        }
        let algorithms = cryptography().signature_verification_algorithms;
        Ok(Verifier { roots, listed, checks_name: self.chosen() == Mode::VerifyFull, algorithms })
    }
}

/// The provider for all of usher's TLS.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds wherever there is a C compiler")]
pub fn cryptography() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(Error::connection_string(format!("{file} holds no PEM certificate"))),
        found => found.map_err(|cause| Error::connection_string(format!("{file}: {cause}"))),
    }
}

#[derive(Debug)]
struct Verifier {
    /// With none, the connection is encrypted but anyone may be at its other end, as with libpq.
    roots: RootCertStore,
    /// A self-signed certificate is its own root, which rustls would refuse.
    listed: Vec<CertificateDer<'static>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(own)?;
        if !self.roots.is_empty() && !self.listed.contains(own) {
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, self.algorithms.all)?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
