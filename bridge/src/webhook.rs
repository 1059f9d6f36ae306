//! Makes jobs start suspended and Pods gated. It keeps no state, and does not talk to usher.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use usher_api::Tls;
use usher_engine::model::Change;
use usher_manifests::{JobKind, Outline, Unit};

use crate::cluster::text;
use crate::default_queue::{self, DEFAULT, LocalQueues};
use crate::error::{Error, Result};
use crate::hold::{self, set_at};
use crate::manifest::leniently;
use crate::options::WebhookOptions;
use crate::vocabulary::*;

/// Above what an API server stores.
const BODY_BYTES: usize = 8 << 20;
const MIRROR: &str = "kubernetes.io/config.mirror";
const CERTIFICATE_CHECK: Duration = Duration::from_secs(1);

struct Webhook {
    options: WebhookOptions,
    queues: LocalQueues,
}

/// The JSON patch, or why the object is refused.
type Verdict = Result<Vec<Value>, String>;

/// Serves until a signal comes, and takes up a renewed certificate by itself.
pub fn webhook(options: WebhookOptions, tls: &Tls) -> Result {
    let address = options.address;
    let socket = std::net::TcpListener::bind(address).map_err(|cause| Error::Listen { address, cause })?;
    socket.set_nonblocking(true)?;
    let router = Router::new()
        .route("/mutate", post(mutate))
        .route("/default-queue", post(default_queue))
        .route("/healthz", get(async || "ok"))
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .with_state(Arc::new(Webhook { options, queues: LocalQueues::default() }));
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

async fn mutate(State(webhook): State<Arc<Webhook>>, Json(review): Json<Value>) -> Json<Value> {
    let request = &review["request"];
    Json(answer(request, webhook.hold(request, &request["object"])))
}

async fn default_queue(State(webhook): State<Arc<Webhook>>, Json(review): Json<Value>) -> Json<Value> {
    let request = &review["request"];
    Json(answer(request, webhook.label_and_hold(request).await))
}

impl Webhook {
    fn kinds(&self) -> impl Iterator<Item = &'static JobKind> + use<> {
        JobKind::built_in().iter().chain(self.options.job_kinds)
    }

    fn job_kind(&self, request: &Value) -> Option<&'static JobKind> {
        let (group, kind) = (text(&request["kind"]["group"]), text(&request["kind"]["kind"]));
        self.kinds().find(|job| job.kind == kind && job.group_and_version().0 == group)
    }

    fn hold(&self, request: &Value, object: &Value) -> Verdict {
        let old = Some(&request["oldObject"]).filter(|old| !old.is_null());
        match self.job_kind(request) {
            _ if !object.is_object() => Ok(Vec::new()),
            Some(kind) => hold_job(kind, object, old),
            None if is_pod(request) && old.is_none() => Ok(hold_pod(object)),
            None => Ok(Vec::new()),
        }
    }

    /// It holds the object too, since the API server may have passed the other route over.
    async fn label_and_hold(&self, request: &Value) -> Verdict {
        let (kind, mut object) = (self.job_kind(request), request["object"].clone());
        let applies = (kind.is_some() || is_pod(request))
            && object["metadata"].is_object()
            && default_queue::applies(kind, &object, self.kinds());
        if !(applies && self.queues.has_default(text(&request["namespace"]), &self.options).await?) {
            return Ok(Vec::new());
        }
        let labels = hold::entry(&mut object["metadata"], "labels");
        *hold::entry(labels, QUEUE_NAME) = DEFAULT.into();
        let label = add("/metadata/labels", labels.clone());
        Ok([label].into_iter().chain(self.hold(request, &object)?).collect())
    }
}

fn is_pod(request: &Value) -> bool {
    text(&request["kind"]["group"]).is_empty() && request["kind"]["kind"] == "Pod"
}

fn answer(request: &Value, patch: Verdict) -> Value {
    let mut response = json!({"uid": request["uid"], "allowed": patch.is_ok()});
    match patch {
        Ok(patch) if patch.is_empty() => {}
        Ok(patch) => {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(Value::from(patch).to_string()).into();
        }
        Err(fault) => response["status"] = json!({"code": 422, "message": format!("usher cannot queue it: {fault}")}),
    }
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

/// Fails only if its pods would otherwise run past their quota. The bridge says why it refuses the rest.
fn hold_job(kind: &JobKind, job: &Value, old: Option<&Value>) -> Verdict {
    if !hold::asks_for_a_queue(kind, job) || hold::is_part(kind, job) || !job["spec"].is_object() {
        return Ok(Vec::new());
    }
    let outline = match hold::outline(kind, job) {
        Err(fault) if kind.suspend.is_none() => return Err(fault),
        outline => outline.unwrap_or_default(),
    };
    if outline.skipped.is_some() || old.is_some_and(|old| !may_mark(kind, job, old, &outline)) {
        return Ok(Vec::new());
    }
    let revision = old
        .filter(|_| matches!(kind.unit, Unit::Group(_)))
        .map_or(0, |old| hold::revision_in(&old["spec"]) + u64::from(needs(kind, old) != needs(kind, job)));
    let mut held = json!({"spec": hold::marked(kind, job, &outline, &[], revision)});
    if let Some(flag) = kind.suspend.as_ref().filter(|_| old.is_none() && outline.unsuspendable.is_none()) {
        set_at(&mut held, flag, true.into());
    }
    Ok(Vec::from_iter((held["spec"] != job["spec"]).then(|| add("/spec", held["spec"].take()))))
}

/// An edit keeps the marks that a job had. New ones replace its pods, so they wait for an edit that means to.
fn may_mark(kind: &JobKind, job: &Value, old: &Value, outline: &Outline) -> bool {
    let queue = |object: &Value| object["metadata"]["labels"][QUEUE_NAME].clone();
    let mut templates = outline.roles.iter().map(|role| format!("/{}", role.path.join("/")));
    let was_marked = hold::mark_in(&old["spec"]) == Some(kind.name())
        || hold::marked(kind, old, outline, &[], 0) == old["spec"] && !outline.roles.is_empty();
    let means_to =
        queue(old) != queue(job) || templates.any(|template| old.pointer(&template) != job.pointer(&template));
    was_marked || (means_to && kind.suspend.is_none() && kind.needs_label())
}

fn needs(kind: &JobKind, job: &Value) -> Option<Change> {
    let bare = json!({"metadata": {"name": "unnamed"}, "spec": job["spec"]});
    leniently(bare, |text| kind.submission(text)).ok().map(|((change, _), _)| change)
}

fn hold_pod(pod: &Value) -> Vec<Value> {
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    let is_queued = hold::mark_of(pod).is_some()
        || !metadata["labels"][QUEUE_NAME].is_null()
        || !metadata["annotations"][VOLCANO_GROUP_NAME].is_null();
    let is_for_volcano = spec["schedulerName"] == VOLCANO_SCHEDULER;
    // A mirror pod only shows what a kubelet already runs.
    if !(is_queued || is_for_volcano) || !metadata["annotations"][MIRROR].is_null() {
        return Vec::new();
    }
    let mut held = json!({"spec": spec});
    hold::gate(&mut held);
    let mut patch = Vec::from_iter((held["spec"] != *spec).then(|| add("/spec", held["spec"].take())));
    if is_for_volcano {
        // usher has taken Volcano's place, and kube-scheduler binds.
        patch.push(add("/spec/schedulerName", "default-scheduler".into()));
        if !is_queued && metadata["annotations"][VOLCANO_QUEUE_NAME].is_null() {
            patch.push(annotate(pod, VOLCANO_QUEUE_NAME, "default"));
        }
    }
    patch
}

fn annotate(pod: &Value, key: &str, value: &str) -> Value {
    match &pod["metadata"] {
        Value::Null => add("/metadata", json!({"annotations": {key: value}})),
        metadata if metadata["annotations"].is_null() => add("/metadata/annotations", json!({key: value})),
        _ => add(&format!("/metadata/annotations/{}", key.replace('/', "~1")), value.into()),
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
        assert_eq!(
            hold_pod(&pod(json!([{"name": "example.com/data"}]))),
            [add("/spec", json!({"schedulingGates": both}))]
        );
        assert!(hold_pod(&pod(both)).is_empty());
    }

    #[test]
    fn what_names_no_queue_or_mirrors_a_static_pod_is_left_alone() {
        assert_eq!(
            hold_job(&JobKind::built_in()[0], &json!({"metadata": {"name": "j"}, "spec": {}}), None),
            Ok(vec![])
        );
        assert!(hold_pod(&json!({"metadata": {"name": "p"}})).is_empty());
        let metadata = json!({"labels": {QUEUE_NAME: "q"}, "annotations": {MIRROR: "hash"}});
        assert!(hold_pod(&json!({"metadata": metadata, "spec": {"nodeName": "n"}})).is_empty());
    }
}
