//! Stands in for every node's kubelet: a bound pod becomes ready, and a deleted one ends.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Weak};

use serde_json::{Value, json};

use super::api::{Api, path, text};
use super::process::POLL;

pub(super) struct Kubelet(Arc<Mutex<Observed>>);

#[derive(Default)]
struct Observed {
    is_slow_to_stop: bool,
    dead_nodes: BTreeSet<String>,
    /// The namespace and UID of each pod that was ever started.
    started: BTreeSet<(String, String)>,
}

impl Kubelet {
    pub(super) fn start(api: Api) -> Kubelet {
        let observed = Arc::<Mutex<Observed>>::default();
        let shared: Weak<_> = Arc::downgrade(&observed);
        std::thread::spawn(move || {
            while let Some(observed) = shared.upgrade() {
                // Whatever fails is tried again in the next round.
                for pod in api.list("Pod", "").unwrap_or_default() {
                    drop(observed.lock().unwrap().tend(&api, &pod));
                }
                std::thread::sleep(2 * POLL);
            }
        });
        Kubelet(observed)
    }

    /// While it is set, deleted pods stay Terminating.
    pub(super) fn slow_to_stop(&self, is_slow: bool) {
        self.0.lock().unwrap().is_slow_to_stop = is_slow;
    }

    pub(super) fn abandon(&self, node: &str) {
        self.0.lock().unwrap().dead_nodes.insert(node.to_owned());
    }

    pub(super) fn pods_started(&self, namespace: &str) -> usize {
        self.0.lock().unwrap().started.iter().filter(|(of, _)| of == namespace).count()
    }
}

impl Observed {
    fn tend(&mut self, api: &Api, pod: &Value) -> Result<(), String> {
        let (metadata, node, phase) = (&pod["metadata"], text(&pod["spec"]["nodeName"]), text(&pod["status"]["phase"]));
        let (namespace, uid) = (text(&metadata["namespace"]), text(&metadata["uid"]));
        let route = path(&format!("Pod/{namespace}/{}", text(&metadata["name"])));
        let enter = |phase: &str, ready: &str| {
            let status = json!({"phase": phase, "conditions": [{"type": "Ready", "status": ready}]});
            let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status});
            api.call("PATCH", &format!("{route}/status"), &patch)
        };
        let is_deleted = !metadata["deletionTimestamp"].is_null();
        if node.is_empty() || self.dead_nodes.contains(node) || (is_deleted && self.is_slow_to_stop) {
            return Ok(());
        }
        if is_deleted {
            if matches!(phase, "Pending" | "Running") {
                enter("Failed", "False")?;
            }
            api.call("DELETE", &route, &json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}))?;
        } else if phase == "Pending" {
            self.started.insert((namespace.to_owned(), uid.to_owned()));
            enter("Running", "True")?;
        }
        Ok(())
    }
}
