//! An admin's client of the API server. Objects are named as `Kind/namespace/name`, or `Kind/name`.

use serde_json::{Value, json};
use ureq::tls::{Certificate, TlsConfig};

use super::process::TIMEOUT;

#[derive(Clone)]
pub(super) struct Api {
    agent: ureq::Agent,
    pub(super) url: String,
    token: String,
}

impl Api {
    pub(super) fn new(port: u16, authority: &[u8], token: &str) -> Api {
        let tls = TlsConfig::builder().root_certs([Certificate::from_der(authority).to_owned()].into());
        let tls = tls.unversioned_rustls_crypto_provider(usher_store::cryptography()).build();
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).tls_config(tls);
        let agent = config
            .timeout_global(Some(TIMEOUT))
            .max_idle_connections(32)
            .max_idle_connections_per_host(32)
            .build()
            .new_agent();
        Api { agent, url: format!("https://127.0.0.1:{port}"), token: token.to_owned() }
    }

    #[track_caller]
    pub(super) fn create(&self, object: &Value) -> Value {
        self.try_create(object, "").unwrap()
    }

    pub(super) fn try_create(&self, object: &Value, query: &str) -> Result<Value, String> {
        let collection = collection(kind_of(object), text(&object["metadata"]["namespace"]));
        self.call("POST", &format!("{collection}{query}"), object)
    }

    #[track_caller]
    pub(super) fn get(&self, name: &str) -> Value {
        self.call("GET", &path(name), &Value::Null).unwrap()
    }

    /// With no namespace, those of all.
    pub(super) fn list(&self, kind: &str, namespace: &str) -> Result<Vec<Value>, String> {
        let mut list = self.call("GET", &collection(kind, namespace), &Value::Null)?;
        serde_json::from_value(list["items"].take()).map_err(|error| error.to_string())
    }

    #[track_caller]
    pub(super) fn patch(&self, name: &str, patch: Value) {
        self.call("PATCH", &path(name), &patch).unwrap();
    }

    #[track_caller]
    pub(super) fn set_status(&self, name: &str, status: Value) {
        self.call("PATCH", &format!("{}/status", path(name)), &json!({"status": status})).unwrap();
    }

    /// As kubectl does, it leaves what the object owns to the garbage collector.
    #[track_caller]
    pub(super) fn delete(&self, name: &str) {
        self.call("DELETE", &path(name), &json!({"propagationPolicy": "Background"})).unwrap();
    }

    #[allow(dead_code, reason = "benches/cluster watches")]
    pub(super) fn stream(&self, path: &str) -> Result<impl std::io::BufRead + use<>, ureq::Error> {
        let request = self.agent.get(format!("{}{path}", self.url)).config().timeout_global(None).build();
        let answer = request.header("Authorization", format!("Bearer {}", self.token)).call()?;
        Ok(std::io::BufReader::new(answer.into_body().into_reader()))
    }

    pub(super) fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = request.header("Authorization", format!("Bearer {}", self.token)).header("Content-Type", media);
        let answer = match body {
            Value::Null => self.agent.run(request.body(()).unwrap()),
            _ => self.agent.run(request.body(body.to_string()).unwrap()),
        };
        let failed = |cause: &dyn std::fmt::Display| format!("{method} {path}: {cause}");
        let mut answer = answer.map_err(|error| failed(&error))?;
        let text = answer.body_mut().read_to_string().map_err(|error| failed(&error))?;
        if answer.status().is_success() {
            Ok(serde_json::from_str(&text).unwrap_or_default())
        } else {
            Err(failed(&text))
        }
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn api_version(kind: &str) -> &'static str {
    match kind {
        "Pod" | "Node" | "Namespace" | "ConfigMap" | "ServiceAccount" | "Event" | "LimitRange" => "v1",
        "RuntimeClass" => "node.k8s.io/v1",
        "Job" => "batch/v1",
        "Deployment" | "StatefulSet" => "apps/v1",
        "JobSet" => "jobset.x-k8s.io/v1alpha2",
        "LeaderWorkerSet" => "leaderworkerset.x-k8s.io/v1",
        "PyTorchJob" | "TFJob" | "JAXJob" | "XGBoostJob" | "PaddleJob" => "kubeflow.org/v1",
        "MPIJob" => "kubeflow.org/v2beta1",
        "TrainJob" | "ClusterTrainingRuntime" => "trainer.kubeflow.org/v1alpha1",
        "RayJob" | "RayCluster" | "RayService" => "ray.io/v1",
        "AppWrapper" => "workload.codeflare.dev/v1beta2",
        "SparkApplication" => "sparkoperator.k8s.io/v1beta2",
        "VolcanoJob" => "batch.volcano.sh/v1alpha1",
        "Simulation" => "example.com/v1",
        "PriorityClass" => "scheduling.k8s.io/v1",
        "RoleBinding" => "rbac.authorization.k8s.io/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "MutatingWebhookConfiguration" => "admissionregistration.k8s.io/v1",
        "PodGroup" | "Queue" => "scheduling.volcano.sh/v1beta1",
        _ => "kueue.x-k8s.io/v1beta2",
    }
}

/// The tests call Volcano's Job a VolcanoJob.
pub(super) fn kind_of(object: &Value) -> &str {
    if object["apiVersion"] == api_version("VolcanoJob") { "VolcanoJob" } else { text(&object["kind"]) }
}

pub(super) fn real_kind(kind: &str) -> &str {
    kind.trim_start_matches("Volcano")
}

pub(super) fn plural(kind: &str) -> String {
    match real_kind(kind).to_lowercase() {
        kind if kind.ends_with('s') => kind + "es",
        kind if kind.ends_with('y') => format!("{}ies", kind.trim_end_matches('y')),
        kind => kind + "s",
    }
}

pub(super) fn path(name: &str) -> String {
    let (kind, rest) = name.split_once('/').unwrap();
    let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
    format!("{}/{name}", collection(kind, namespace))
}

fn collection(kind: &str, namespace: &str) -> String {
    let root = if api_version(kind) == "v1" { "api" } else { "apis" };
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/{root}/{}{scope}/{}", api_version(kind), plural(kind))
}
