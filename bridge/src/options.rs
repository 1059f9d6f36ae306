//! What the caller chooses.

use std::path::PathBuf;

use usher_engine::model::Key;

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
