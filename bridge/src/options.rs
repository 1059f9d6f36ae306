//! What the caller chooses.

use std::net::SocketAddr;
use std::path::PathBuf;

use usher_engine::model::Key;
use usher_manifests::JobKind;

/// Which cluster to follow.
#[derive(Clone, Debug)]
pub struct Options {
    /// Otherwise `KUBECONFIG`, `~/.kube/config` or the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// The ConfigMap with Kueue's Configuration.
    pub kueue_config: Key,
}

/// What the bridge controls.
#[derive(Clone, Debug)]
pub struct ControlOptions {
    /// If empty, the namespaces that are labelled for it.
    pub namespaces: Vec<String>,
    /// The ConfigMap with the actions of Volcano's scheduler.
    pub volcano_config: Key,
    /// Beside those that are built in.
    pub job_kinds: &'static [JobKind],
}

/// What the webhook serves.
#[derive(Clone, Debug)]
pub struct WebhookOptions {
    pub address: SocketAddr,
    /// Beside those that are built in.
    pub job_kinds: &'static [JobKind],
    /// The cluster that is asked whether a namespace has a default LocalQueue.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// Where the webhook keeps the certificate that it issues itself.
#[derive(Clone, Debug)]
pub struct CertificateOptions {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// It must exist.
    pub secret: Key,
    /// The MutatingWebhookConfiguration that names the hosts, and is given the certificate.
    pub configuration: String,
}
