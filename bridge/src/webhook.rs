//! Makes Jobs start suspended and Pods gated. It keeps no state, and talks to neither usher nor the cluster.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use usher_api::Tls;

use crate::cluster::{has_gate, items, on_named_node};
use crate::error::{Error, Result};
use crate::vocabulary::*;

/// Above what an API server stores.
const BODY_BYTES: usize = 8 << 20;
const MIRROR: &str = "kubernetes.io/config.mirror";
const CERTIFICATE_CHECK: Duration = Duration::from_secs(1);

/// Serves until a signal comes, and takes up a renewed certificate by itself.
pub fn webhook(address: SocketAddr, tls: &Tls) -> Result {
    let socket = std::net::TcpListener::bind(address).map_err(|cause| Error::Listen { address, cause })?;
    socket.set_nonblocking(true)?;
    let router = Router::new()
        .route("/mutate", post(async |Json(review): Json<Value>| Json(answer(&review["request"]))))
        .route("/healthz", get(async || "ok"))
        .layer(DefaultBodyLimit::max(BODY_BYTES));
    let certificate = || std::fs::read(&tls.certificate).ok();
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut signal = pin!(usher_api::stop_signal()?);
        loop {
            let (served, mut is_stopping) = (certificate(), false);
            let renewal = async {
                while certificate() == served {
                    tokio::time::sleep(CERTIFICATE_CHECK).await;
                }
            };
            let end = async {
                tokio::select! {
                    () = &mut signal => is_stopping = true,
                    () = renewal => {}
                }
            };
            let serving = tls.serve(tokio::net::TcpListener::from_std(socket.try_clone()?)?, router.clone(), end)?;
            tracing::info!(url = %format!("https://{}/mutate", socket.local_addr()?), "listening");
            serving.await;
            if is_stopping {
                return Ok(());
            }
        }
    })
}

fn answer(request: &Value) -> Value {
    let patch =
        match (request["operation"].as_str(), request["kind"]["group"].as_str(), request["kind"]["kind"].as_str()) {
            (Some("CREATE"), Some("batch"), Some("Job")) => hold_job(&request["object"]),
            (Some("CREATE"), Some(""), Some("Pod")) => hold_pod(&request["object"]),
            _ => Vec::new(),
        };
    let mut response = json!({"uid": request["uid"], "allowed": true});
    if !patch.is_empty() {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(Value::from(patch).to_string()).into();
    }
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

fn hold_job(job: &Value) -> Vec<Value> {
    if job["metadata"]["labels"][QUEUE_NAME].is_null() {
        return Vec::new();
    }
    let template = &job["spec"]["template"];
    let mut patch = vec![add("/spec/suspend", true.into()), annotate("/spec/template", template, OF_JOB, "true")];
    patch.extend(gate("/spec/template", template));
    patch
}

fn hold_pod(pod: &Value) -> Vec<Value> {
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    let is_queued = !metadata["labels"][QUEUE_NAME].is_null() || !metadata["annotations"][VOLCANO_GROUP_NAME].is_null();
    let is_for_volcano = spec["schedulerName"] == VOLCANO_SCHEDULER;
    // A mirror pod only shows what a kubelet already runs.
    if !(is_queued || is_for_volcano) || !metadata["annotations"][MIRROR].is_null() {
        return Vec::new();
    }
    let mut patch = gate("", pod);
    if is_for_volcano {
        // usher has taken Volcano's place, and kube-scheduler binds.
        patch.push(add("/spec/schedulerName", "default-scheduler".into()));
        if !is_queued && metadata["annotations"][VOLCANO_QUEUE_NAME].is_null() {
            patch.push(annotate("", pod, VOLCANO_QUEUE_NAME, "default"));
        }
    }
    patch
}

fn gate(path: &str, pod: &Value) -> Vec<Value> {
    let spec = &pod["spec"];
    let gates = items(&spec["schedulingGates"]).iter().cloned().chain([json!({"name": GATE})]);
    let mut patch =
        Vec::from_iter((!has_gate(spec)).then(|| add(&format!("{path}/spec/schedulingGates"), gates.collect())));
    // Kubernetes refuses a gate on a pod that names its node, so the pod selects that node instead.
    if let Some(node) = spec["nodeName"].as_str().filter(|node| !node.is_empty()) {
        patch.push(json!({"op": "remove", "path": format!("{path}/spec/nodeName")}));
        patch.push(add(&format!("{path}/spec/affinity"), on_named_node(&spec["affinity"], node)));
    }
    patch
}

fn annotate(path: &str, pod: &Value, key: &str, value: &str) -> Value {
    match &pod["metadata"] {
        Value::Null => add(&format!("{path}/metadata"), json!({"annotations": {key: value}})),
        metadata if metadata["annotations"].is_null() => {
            add(&format!("{path}/metadata/annotations"), json!({key: value}))
        }
        _ => add(&format!("{path}/metadata/annotations/{}", key.replace('/', "~1")), value.into()),
    }
}

fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_keeps_its_other_gates_and_is_gated_once() {
        let pod = |gates: Value| json!({"metadata": {"labels": {QUEUE_NAME: "q"}}, "spec": {"schedulingGates": gates}});
        let both = json!([{"name": "example.com/data"}, {"name": GATE}]);
        assert_eq!(hold_pod(&pod(json!([{"name": "example.com/data"}]))), [add("/spec/schedulingGates", both.clone())]);
        assert!(hold_pod(&pod(both)).is_empty());
    }

    #[test]
    fn what_names_no_queue_or_mirrors_a_static_pod_is_left_alone() {
        assert!(hold_job(&json!({"metadata": {"name": "j"}})).is_empty());
        assert!(hold_pod(&json!({"metadata": {"name": "p"}})).is_empty());
        let metadata = json!({"labels": {QUEUE_NAME: "q"}, "annotations": {MIRROR: "hash"}});
        assert!(hold_pod(&json!({"metadata": metadata, "spec": {"nodeName": "n"}})).is_empty());
    }
}
