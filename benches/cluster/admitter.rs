//! Starts what is measured.

use std::path::Path;

use serde_json::json;

use crate::control_plane::ControlPlane;
use crate::load::NAMESPACE;
use crate::process::{Process, free_port};

/// As install/control runs it, but on loopback.
pub(crate) fn start_usher(plane: &ControlPlane, usher: &Path) -> Vec<Process> {
    let [server, webhook] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    std::os::unix::fs::symlink(env!("CARGO_MANIFEST_DIR"), plane.dir().join("source")).unwrap();
    plane.kubectl("apply -k source/install/control");
    for hook in plane.api.get("MutatingWebhookConfiguration/usher")["webhooks"].as_array().unwrap() {
        let url = format!("https://{webhook}{}", hook["clientConfig"]["service"]["path"].as_str().unwrap());
        let patch = json!({"webhooks": [{"name": hook["name"], "clientConfig": {"service": null, "url": url}}]});
        plane.kubectl(&format!("patch mutatingwebhookconfiguration usher -p {patch}"));
    }
    let binding = "--clusterrole usher-control-namespace --serviceaccount usher-system:usher-control";
    plane.kubectl(&format!("-n {NAMESPACE} create rolebinding usher {binding}"));
    plane.kubectl(&format!("label namespace {NAMESPACE} usher/control=true"));
    plane.sign_in("usher-control");
    plane.sign_in("usher-webhook");
    let secret = "usher-system/usher-webhook-certificate";
    let commands = [
        ("server", format!("serve --data data --listen {server}")),
        ("bridge", format!("bridge control --kubeconfig usher-control --server {server}")),
        ("webhook", format!("bridge webhook --kubeconfig usher-webhook --listen {webhook} --tls-secret {secret}")),
    ];
    commands.map(|(name, arguments)| Process::start(plane.dir(), name, &usher.to_string_lossy(), &arguments)).into()
}

pub(crate) fn start_other(plane: &ControlPlane, program: &Path) -> Vec<Process> {
    vec![Process::start(plane.dir(), "admitter", &program.to_string_lossy(), "")]
}
