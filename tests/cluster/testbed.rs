//! A control plane with an usher server and a bridge beside it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use usher_api::{Client, ClientOptions};
use usher_manifests::parse_key;
use usher_replay::view::{WorkloadState, WorkloadView};

use super::api::{Api, items, text};
use super::control_plane::ControlPlane;
use super::kubelet::Kubelet;
use super::objects::{GROUP_INDEX, QUEUE, local_queue, lone_pod, object, queues};
use super::process::{Process, command, free_port, until, until_equal};

pub(super) const USHER: &str = env!("CARGO_BIN_EXE_usher");
pub(super) const IN_STEP: &str = "in step with the cluster";

pub(super) struct Testbed {
    pub(super) kubelet: Kubelet,
    webhook: Option<Process>,
    pub(super) server: Process,
    pub(super) usher: Client,
    pub(super) url: String,
    pub(super) api: Api,
    pub(super) plane: ControlPlane,
}

impl Testbed {
    pub(super) fn new(nodes: &[(&str, u32)], quota: u32) -> Testbed {
        let (plane, url) = (ControlPlane::start(nodes), format!("127.0.0.1:{}", free_port()));
        let (api, usher) = (plane.api.clone(), Client::new(&url, ClientOptions::default()).unwrap());
        let mut server = Process::start(plane.dir(), "server", USHER, &format!("serve --data data --listen {url}"));
        queues(quota).iter().for_each(|object| drop(api.create(object)));
        server.wait_for("listening");
        Testbed { kubelet: Kubelet::start(api.clone()), webhook: None, server, usher, url, api, plane }
    }

    /// The webhook of deploy/, but on loopback.
    pub(super) fn with_webhook(self) -> Testbed {
        self.with_webhook_given("")
    }

    pub(super) fn with_webhook_given(mut self, flags: &str) -> Testbed {
        let address = format!("127.0.0.1:{}", free_port());
        let arguments = format!("bridge webhook --listen {address} --tls-cert tls.crt --tls-key tls.key {flags}");
        self.webhook.insert(Process::start(self.plane.dir(), "webhook", USHER, &arguments)).wait_for("listening");
        let authority = self.plane.kubectl("config view --flatten -o jsonpath={..certificate-authority-data}");
        let mut webhooks = self.api.get("MutatingWebhookConfiguration/usher")["webhooks"].take();
        webhooks[0]["clientConfig"] = json!({"url": format!("https://{address}/mutate"), "caBundle": authority});
        self.api.patch("MutatingWebhookConfiguration/usher", json!({"webhooks": webhooks}));
        self
    }

    /// With neither the webhook nor its configuration.
    pub(super) fn without_webhook(self) -> Testbed {
        self.api.delete("MutatingWebhookConfiguration/usher");
        self
    }

    /// Makes a namespace with the LocalQueue `gpus`, and hands it to the bridge as docs/bridge.md says.
    pub(super) fn hand_over(&self, namespace: &str) {
        self.add_labelled(namespace);
        self.let_bridge_write(namespace);
    }

    pub(super) fn add_labelled(&self, namespace: &str) {
        self.plane.add_namespace(namespace);
        self.api.create(&local_queue(namespace, "gpus"));
        self.api.patch(&format!("Namespace/{namespace}"), json!({"metadata": {"labels": {"usher/control": "true"}}}));
        if self.webhook.is_some() {
            let tried = || self.api.try_create(&lone_pod(&format!("{namespace}/trial"), 1), "?dryRun=All").ok();
            until("the webhook", || tried().filter(is_gated));
        }
    }

    pub(super) fn let_bridge_write(&self, namespace: &str) {
        let role = "usher-control-namespace";
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": "usher-system", "name": "usher-control"}],
        });
        self.api.create(&object(&format!("RoleBinding/{namespace}/usher"), binding));
    }

    /// Under the service account that deploy/ gives this mode.
    pub(super) fn bridge(&self, mode: &str) -> Process {
        let mut bridge = self.start_bridge(mode, &format!("usher-{mode}"));
        bridge.wait_for(IN_STEP);
        bridge
    }

    pub(super) fn start_bridge(&self, arguments: &str, account: &str) -> Process {
        self.plane.sign_in(account);
        let arguments = format!("bridge {arguments} --kubeconfig {account} --server {}", self.url);
        Process::start(self.plane.dir(), "bridge", USHER, &arguments)
    }

    #[track_caller]
    pub(super) fn run(&self, arguments: &str) -> String {
        let output = command(self.plane.dir(), USHER, arguments).env("USHER_SERVER", &self.url).output().unwrap();
        assert!(output.status.success(), "usher {arguments}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub(super) fn workload(&self, name: &str) -> Option<WorkloadView> {
        self.usher.workload(&parse_key(name).unwrap(), None).ok()
    }

    #[track_caller]
    pub(super) fn wait_for_state(&self, name: &str, state: WorkloadState) -> WorkloadView {
        until_equal(|| self.workload(name).map(|view| view.state), Some(state));
        self.workload(name).unwrap()
    }

    /// Until usher has heard that all its pods are ready.
    #[track_caller]
    pub(super) fn wait_until_running(&self, name: &str) -> WorkloadView {
        let runs = |view: &WorkloadView| view.state == WorkloadState::Admitted && view.pods_ready;
        until(&format!("{name} to run"), || self.workload(name).filter(runs))
    }

    /// Until the object's annotations, as `state reason`, start with these words.
    #[track_caller]
    pub(super) fn wait_for_standing(&self, name: &str, words: &str) {
        let standing = || {
            let annotations = &self.api.get(name)["metadata"]["annotations"];
            let all = format!("{} {}", text(&annotations["usher/state"]), text(&annotations["usher/reason"]));
            if all.starts_with(words) { words.to_owned() } else { all }
        };
        until_equal(standing, words);
    }

    /// A watch keeps order. So once the bridge has answered a new pod, it has acted on all that pods did before.
    pub(super) fn let_bridge_catch_up(&self, namespace: &str) {
        let name = format!("{namespace}/marker");
        let mut marker = lone_pod(&name, 1);
        marker["metadata"]["labels"][QUEUE] = "absent".into();
        marker["spec"]["schedulingGates"] = json!([{"name": "usher/admission"}]);
        self.api.create(&marker);
        self.wait_for_standing(&format!("Pod/{name}"), "Pending");
        self.api.delete(&format!("Pod/{name}"));
        until_equal(|| self.workload(&name).is_some(), false);
    }

    /// The node of each rank, by the index that its pod should have.
    pub(super) fn ranks(&self, name: &str) -> BTreeMap<u64, String> {
        let pod_sets = self.usher.ranks(&parse_key(name).unwrap(), None).unwrap().pod_sets;
        pod_sets.into_iter().flat_map(|pod_set| pod_set.ranks).map(|rank| (rank.index.unwrap(), rank.node)).collect()
    }

    /// Those whose names start with the workload's and a dash.
    pub(super) fn pods(&self, workload: &str) -> Vec<Value> {
        let (namespace, name) = workload.split_once('/').unwrap();
        let is_its = |pod: &Value| text(&pod["metadata"]["name"]).starts_with(&format!("{name}-"));
        self.api.list("Pod", namespace).unwrap().into_iter().filter(is_its).collect()
    }

    /// Where kube-scheduler has bound the pods that are not being deleted, by their index labels.
    pub(super) fn bindings(&self, workload: &str) -> BTreeMap<u64, String> {
        let binding = |pod: &Value| {
            let labels = &pod["metadata"]["labels"];
            let index = labels[GROUP_INDEX].as_str().or(labels["batch.kubernetes.io/job-completion-index"].as_str());
            Some((index?.parse().ok()?, pod["spec"]["nodeName"].as_str()?.to_owned()))
        };
        self.pods(workload).iter().filter(|pod| !is_terminating(pod)).filter_map(binding).collect()
    }

    pub(super) fn end_pods(&self, workload: &str, phase: &str) {
        for pod in self.pods(workload) {
            self.api.set_status(&name_of(&pod), json!({"phase": phase}));
        }
    }

    pub(super) fn is_suspended(&self, job: &str) -> bool {
        self.api.get(&format!("Job/{job}"))["spec"]["suspend"] == true
    }

    /// Also that no pod's environment has reached the log.
    #[track_caller]
    pub(super) fn assert_log_verifies(&self) {
        self.run("verify");
        for file in std::fs::read_dir(self.plane.dir().join("data/log")).unwrap() {
            let bytes = std::fs::read(file.unwrap().path()).unwrap();
            assert!(!String::from_utf8_lossy(&bytes).contains(super::objects::SECRET));
        }
    }
}

pub(super) fn is_gated(pod: &Value) -> bool {
    !items(&pod["spec"]["schedulingGates"]).is_empty()
}

pub(super) fn is_terminating(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

pub(super) fn name_of(pod: &Value) -> String {
    format!("Pod/{}/{}", text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]))
}
