//! libpq's parameters for TLS, on rustls.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme, SupportedProtocolVersion};
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::{Parameter, Parameters};
use crate::{Error, Result};

pub(super) struct Tls {
    mode: Mode,
    roots: Option<Parameter>,
    certificate: Option<Parameter>,
    key: Option<Parameter>,
    versions: Vec<&'static SupportedProtocolVersion>,
    negotiation: SslNegotiation,
    sends_name: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 5] = [
    ("disable", Mode::Disable),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];
/// With their minor numbers. rustls has only the last two.
const VERSIONS: [(&str, u8); 4] = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];

impl Tls {
    pub(super) fn take(given: &mut Parameters) -> Result<Tls> {
        let [mut roots, mut certificate, mut key] = ["sslrootcert", "sslcert", "sslkey"].map(|name| given.take(name));
        let is_system = roots.as_ref().is_some_and(|roots| roots.value == "system");
        let mode = given.choose("sslmode", &MODES)?.unwrap_or(if is_system { Mode::VerifyFull } else { Mode::Prefer });
        // With `prefer`, libpq goes on in the clear if this file refuses the server, so it protects nothing there.
        if mode >= Mode::Require {
            roots = roots.or(given.file_in_home(".postgresql/root.crt"));
            if let Some(list) = given.file_in_home(".postgresql/root.crl").filter(|_| roots.is_some()) {
                return Err(list.refuse(format!("usher cannot check the revocations in {}", list.value)));
            }
        }
        certificate = certificate.or(given.file_in_home(".postgresql/postgresql.crt"));
        key = key.or(certificate.as_ref().and(given.file_in_home(".postgresql/postgresql.key")));
        if given.choose("sslcertmode", &[("allow", true), ("disable", false)])? == Some(false) || mode == Mode::Disable
        {
            (certificate, key) = (None, None);
        }
        let least = given.choose("ssl_min_protocol_version", &VERSIONS)?.unwrap_or(2);
        let most = given.choose("ssl_max_protocol_version", &VERSIONS[usize::from(least.max(2))..])?.unwrap_or(3);
        let versions = [(3, &TLS13), (2, &TLS12)].into_iter().filter(|(minor, _)| (least..=most).contains(minor));
        let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
        Ok(Tls {
            mode,
            roots: roots.filter(|_| is_system || mode != Mode::Disable),
            certificate,
            key,
            versions: versions.map(|(_, version)| version).collect(),
            negotiation: given.choose("sslnegotiation", &negotiations)?.unwrap_or(SslNegotiation::Postgres),
            sends_name: given.choose("sslsni", &[("0", false), ("1", true)])?.unwrap_or(true),
        })
    }

    pub(super) fn mode(&self) -> SslMode {
        match self.mode {
            Mode::Disable => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
        }
    }

    pub(super) fn negotiation(&self) -> SslNegotiation {
        self.negotiation
    }

    pub(super) fn connector(&self) -> Result<MakeRustlsConnect> {
        let builder = ClientConfig::builder_with_provider(cryptography()).with_protocol_versions(&self.versions);
        let builder = builder
            .map_err(Error::connection_string)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.checks()?));
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let der = PrivateKeyDer::from_pem_file(&key.value).map_err(|cause| unusable(key, cause))?;
                builder.with_client_auth_cert(certificates(certificate)?, der).map_err(|cause| unusable(key, cause))?
            }
            (Some(alone), None) | (None, Some(alone)) => return Err(alone.refuse("sslcert and sslkey go together")),
        };
        config.enable_sni = self.sends_name;
        if self.negotiation == SslNegotiation::Direct {
            config.alpn_protocols = vec![b"postgresql".to_vec()];
        }
        Ok(MakeRustlsConnect::new(config))
    }

    fn checks(&self) -> Result<Verifier> {
        let (mut roots, mut listed) = (RootCertStore::empty(), Vec::new());
        match (&self.roots, self.mode) {
            (Some(file), _) if file.value != "system" => {
                listed = certificates(file)?;
                listed.iter().try_for_each(|root| roots.add(root.clone())).map_err(|cause| unusable(file, cause))?;
            }
            (_, Mode::VerifyFull) => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
            // Anyone can get some certificate from a public authority.
            (Some(system), _) => return Err(system.refuse("system needs sslmode=verify-full")),
            (None, Mode::VerifyCa) => return Err(Error::connection_string("sslmode=verify-ca needs sslrootcert=FILE")),
            (None, _) => {}
        }
        let algorithms = cryptography().signature_verification_algorithms;
        Ok(Verifier { roots, listed, checks_name: self.mode == Mode::VerifyFull, algorithms })
    }
}

/// The provider for all of usher's TLS.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds wherever there is a C compiler")]
pub fn cryptography() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn certificates(file: &Parameter) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(&file.value).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unusable(file, "it holds no PEM certificate")),
        found => found.map_err(|cause| unusable(file, cause)),
    }
}

fn unusable(file: &Parameter, cause: impl std::fmt::Display) -> Error {
    file.refuse(format!("{}: {cause}", file.value))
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
