//! Issues and renews the webhook's certificate. Replicas agree on one through a Secret, and make the API server trust it
//! before they serve it.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::Uri;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, WebhookClientConfig};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{Patch, PatchParams};
use rcgen::{CertificateParams, DnType, KeyPair};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use tokio::runtime::Runtime;
use tokio::time::{sleep, timeout};
use usher_api::{Tls, cryptography};

use crate::cluster::{TIMEOUT, connect, describe, status_of};
use crate::error::Result;
use crate::options::CertificateOptions;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const LIFETIME: Duration = DAY.saturating_mul(365);
const RENEW_BEFORE: Duration = DAY.saturating_mul(120);
/// Also how long API servers get to hear of a certificate before a replica that serves changes to it.
const LOOK_AGAIN: Duration = Duration::from_secs(3);
/// How long earlier certificates stay trusted, for replicas that still serve one.
const OVERLAP: Duration = Duration::from_secs(60 * 60);
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

/// Files that hold a certificate which the API server trusts, for as long as this lives.
pub struct ManagedCertificate {
    pub tls: Tls,
    _renewing: Runtime,
    _dir: TempDir,
}

impl ManagedCertificate {
    /// Waits until there is one. `None` if a signal comes first.
    pub fn obtain(options: &CertificateOptions) -> Result<Option<ManagedCertificate>> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let client = runtime.block_on(connect(options.kubeconfig.as_deref(), options.context.as_deref()))?;
        let dir = TempDir::new()?;
        let tls = Tls { certificate: dir.path().join(CERTIFICATE), key: dir.path().join(KEY) };
        let mut keeper = Keeper {
            secrets: Api::namespaced(client.clone(), &options.secret.namespace),
            configurations: Api::all(client),
            options: options.clone(),
            files: tls.clone(),
            trusted: None,
            served: None,
        };
        let has_one = runtime.block_on(async {
            let signal = usher_api::stop_signal()?;
            io::Result::Ok(tokio::select! {
                () = signal => false,
                () = keeper.run_until(|keeper| keeper.served.is_some()) => true,
            })
        })?;
        runtime.spawn(async move { keeper.run_until(|_| false).await });
        Ok(has_one.then_some(ManagedCertificate { tls, _renewing: runtime, _dir: dir }))
    }
}

struct Keeper {
    secrets: Api<Secret>,
    configurations: Api<MutatingWebhookConfiguration>,
    options: CertificateOptions,
    files: Tls,
    /// The Secret's pair, and since when it has been seen in the configuration.
    trusted: Option<(Pair, Instant)>,
    served: Option<Pair>,
}

impl Keeper {
    async fn run_until(&mut self, is_done: impl Fn(&Keeper) -> bool) {
        let mut told = None;
        loop {
            let cause = match timeout(TIMEOUT, self.step()).await {
                Ok(Ok(())) => None,
                // Another replica wrote first.
                Ok(Err(Trouble::Cluster(error))) if status_of(&error) == Some(409) => None,
                Ok(Err(trouble)) => Some(trouble.to_string()),
                Err(_) => Some("it timed out".to_owned()),
            };
            if cause.is_some() && cause != told {
                tracing::warn!(
                    cause,
                    "cannot keep the certificate up, and will try again; install/control has all it needs"
                );
            }
            told = cause;
            if is_done(self) {
                return;
            }
            sleep(LOOK_AGAIN).await;
        }
    }

    async fn step(&mut self) -> Result<(), Trouble> {
        let configuration = self.configurations.get(&self.options.configuration).await?;
        let webhooks = configuration.webhooks.as_deref().unwrap_or_default();
        let mut hosts: Vec<String> = webhooks.iter().filter_map(|webhook| host(&webhook.client_config)).collect();
        hosts.dedup();
        let pair = self.stored(&hosts).await?;
        let since = self.trusted.take().filter(|(before, _)| *before == pair).map(|(_, since)| since);
        let is_settled = since.is_some_and(|since| since.elapsed() > OVERLAP);
        let mut edits = Vec::new();
        for webhook in webhooks {
            let present = webhook.client_config.ca_bundle.as_ref().map_or(&[][..], |bundle| &bundle.0);
            let wanted = bundle(present, &pair.certificate, is_settled);
            if wanted != present {
                edits.push(json!({"name": webhook.name, "clientConfig": {"caBundle": ByteString(wanted)}}));
            }
        }
        if !edits.is_empty() {
            let patch = guarded(configuration.metadata.resource_version.as_deref(), "webhooks", edits.into());
            self.configurations.patch(&self.options.configuration, &params(), &patch).await?;
            tracing::info!(configuration = self.options.configuration, "set the caBundle");
        }
        self.trusted = Some((pair.clone(), since.unwrap_or_else(Instant::now)));
        if self.served.as_ref().is_none_or(|served| *served != pair && since.is_some()) {
            // The webhook reads both when the certificate changes, so that comes last.
            replace(&self.files.key, &pair.key)?;
            replace(&self.files.certificate, &pair.certificate)?;
            self.served = Some(pair);
        }
        Ok(())
    }

    /// The Secret's pair, which is replaced unless it will serve these hosts for long.
    async fn stored(&self, hosts: &[String]) -> Result<Pair, Trouble> {
        let name = &self.options.secret.name;
        let secret = self.secrets.get(name).await?;
        let field = |key: &str| Some(secret.data.as_ref()?.get(key)?.0.clone());
        let found = field(CERTIFICATE).zip(field(KEY)).map(|(certificate, key)| Pair { certificate, key });
        let now = Duration::from_secs(UnixTime::now().as_secs());
        if let Some(pair) = found.filter(|pair| pair.serves(hosts, now) && pair.serves(hosts, now + RENEW_BEFORE)) {
            return Ok(pair);
        }
        let pair = Pair::issue(hosts, now)?;
        if !pair.serves(hosts, now) {
            return Err(Trouble::Hosts(hosts.join(", ")));
        }
        let data = json!({CERTIFICATE: ByteString(pair.certificate.clone()), KEY: ByteString(pair.key.clone())});
        self.secrets
            .patch(name, &params(), &guarded(secret.metadata.resource_version.as_deref(), "data", data))
            .await?;
        tracing::info!(secret = %self.options.secret, hosts = hosts.join(","), "issued a certificate");
        Ok(pair)
    }
}

#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error("{}", describe(.0))]
    Cluster(#[from] kube::Error),
    #[error("the configuration's hosts, [{0}], cannot be put in a certificate")]
    Hosts(String),
    #[error(transparent)]
    Issuing(#[from] rcgen::Error),
    #[error(transparent)]
    Files(#[from] io::Error),
}

/// In PEM. The certificate signs itself, so trusting it trusts no other name or key.
#[derive(Clone, PartialEq, Eq)]
struct Pair {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Pair {
    /// Times count from 1970.
    fn issue(hosts: &[String], now: Duration) -> Result<Pair, rcgen::Error> {
        let (mut params, key) = (CertificateParams::new(hosts)?, KeyPair::generate()?);
        let now = rcgen::date_time_ymd(1970, 1, 1) + now;
        // Another machine's clock may be behind.
        (params.not_before, params.not_after) = (now - DAY, now + LIFETIME);
        params.distinguished_name.push(DnType::CommonName, "usher webhook");
        Ok(Pair { certificate: params.self_signed(&key)?.pem().into(), key: key.serialize_pem().into() })
    }

    fn serves(&self, hosts: &[String], at: Duration) -> bool {
        let check = || {
            let certificate = CertificateDer::from_pem_slice(&self.certificate).ok()?;
            let (key, provider) = (PrivateKeyDer::from_pem_slice(&self.key).ok()?, cryptography());
            rustls::sign::CertifiedKey::from_der(vec![certificate.clone()], key, &provider).ok()?;
            let mut roots = rustls::RootCertStore::empty();
            roots.add(certificate.clone()).ok()?;
            let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider).build().ok()?;
            hosts.iter().try_for_each(|host| {
                let host = ServerName::try_from(host.as_str()).ok()?;
                verifier
                    .verify_server_cert(&certificate, &[], &host, &[], UnixTime::since_unix_epoch(at))
                    .ok()
                    .map(drop)
            })
        };
        !hosts.is_empty() && check().is_some()
    }
}

/// The name that the API server expects in the certificate.
fn host(client: &WebhookClientConfig) -> Option<String> {
    match &client.service {
        Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
        None => Some(client.url.as_ref()?.parse::<Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned()),
    }
}

/// What a caBundle should hold. Until the certificate has settled, what it trusts already stays.
fn bundle(present: &[u8], certificate: &[u8], is_settled: bool) -> Vec<u8> {
    match present.windows(certificate.len()).any(|part| part == certificate) {
        _ if is_settled => certificate.to_vec(),
        true => present.to_vec(),
        false => [certificate, b"\n", present].concat(),
    }
}

/// Takes effect only on this version, so of several replicas one wins.
fn guarded(version: Option<&str>, field: &str, value: Value) -> Patch<Value> {
    Patch::Strategic(json!({"metadata": {"resourceVersion": version}, field: value}))
}

fn params() -> PatchParams {
    PatchParams { field_manager: Some("usher".to_owned()), ..PatchParams::default() }
}

fn replace(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut next = NamedTempFile::new_in(file.parent().expect("it is in a directory"))?;
    next.write_all(bytes)?;
    Ok(next.persist(file).map(drop)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_serves_only_its_hosts_in_its_time_with_its_own_key() {
        let (hosts, now) = (["hook.system.svc".to_owned(), "::1".to_owned()], DAY * 20_000);
        let [pair, other] = [(); 2].map(|()| Pair::issue(&hosts, now).unwrap());
        assert!(pair.serves(&hosts, now - DAY / 2) && pair.serves(&hosts, now + LIFETIME - DAY));
        assert!(!pair.serves(&hosts, now - DAY * 2) && !pair.serves(&hosts, now + LIFETIME + DAY));
        assert!(!pair.serves(&["hook.other.svc".to_owned()], now) && !pair.serves(&[], now));
        assert!(!Pair { key: other.key, ..pair.clone() }.serves(&hosts, now));
        assert!(!Pair { certificate: Vec::new(), ..pair }.serves(&hosts, now));
    }

    #[test]
    fn earlier_certificates_are_trusted_until_the_new_one_has_settled() {
        let both = bundle(b"old", b"new", false);
        assert_eq!(both, b"new\nold");
        assert_eq!(bundle(&both, b"new", false), both);
        assert_eq!(bundle(&both, b"new", true), b"new");
    }
}
