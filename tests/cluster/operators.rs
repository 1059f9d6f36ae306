//! Stands in for the operators. Each makes the objects that the real one would, under the same owners and in stages.

use std::sync::Arc;

use serde_json::{Value, json};

use super::api::{Api, api_version, items, kind_of, path, real_kind, text};
use super::objects::object;
use super::process::POLL;
use super::testbed::is_terminating;

const LWS: &str = "leaderworkerset.sigs.k8s.io";

/// They run until this is dropped.
pub(super) struct Operators {
    _alive: Arc<()>,
}

/// One namespace, as it was listed.
struct Listed(Vec<Value>);

impl Operators {
    pub(super) fn start(api: &Api, namespace: &'static str, kind: &'static str) -> Operators {
        let (alive, api) = (Arc::new(()), api.clone());
        let watched = Arc::downgrade(&alive);
        let below: &[&str] = match kind {
            "TrainJob" => &["ClusterTrainingRuntime", "JobSet"],
            "RayJob" | "RayService" => &["RayCluster"],
            "AppWrapper" => &["PyTorchJob"],
            "LeaderWorkerSet" => &["StatefulSet"],
            "VolcanoJob" => &["PodGroup"],
            _ => &[],
        };
        std::thread::spawn(move || {
            while watched.upgrade().is_some() {
                let kinds = [kind].into_iter().chain(below.iter().copied()).chain(["Job", "Pod"]);
                let listed = Listed(kinds.flat_map(|kind| list(&api, kind, namespace)).collect());
                // Whatever fails is tried again in the next round.
                listed.0.iter().for_each(|owner| drop(listed.tend(&api, owner)));
                std::thread::sleep(2 * POLL);
            }
        });
        Operators { _alive: alive }
    }
}

fn list(api: &Api, kind: &str, namespace: &str) -> Vec<Value> {
    let mut all = api.list(kind, if kind.starts_with("Cluster") { "" } else { namespace }).unwrap_or_default();
    all.iter_mut().for_each(|it| merge(it, &json!({"apiVersion": api_version(kind), "kind": real_kind(kind)})));
    all
}

impl Listed {
    fn tend(&self, api: &Api, owner: &Value) -> Result<(), String> {
        let route =
            |it: &Value| path(&format!("{}/{}/{}", kind_of(it), text(&owner["metadata"]["namespace"]), name(it)));
        if let Some(labels) = late_labels(owner) {
            return api.call("PATCH", &route(owner), &json!({"metadata": {"labels": labels}})).map(drop);
        }
        let Some(wanted) = self.children(owner) else { return Ok(()) };
        let wanted = if is_terminating(owner) { Vec::new() } else { wanted };
        let is_same = |a: &Value, b: &Value| (kind_of(a), name(a)) == (kind_of(b), name(b));
        for child in self.owned_by(owner).filter(|it| !is_terminating(it) && !wanted.iter().any(|new| is_same(it, new)))
        {
            api.call("DELETE", &route(child), &json!({"propagationPolicy": "Background"}))?;
        }
        for mut new in wanted {
            let reference = json!({
                "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner),
                "uid": owner["metadata"]["uid"], "controller": true,
            });
            merge(
                &mut new["metadata"],
                &json!({"namespace": owner["metadata"]["namespace"], "ownerReferences": [reference]}),
            );
            match self.owned_by(owner).find(|old| is_same(old, &new)) {
                None => drop(api.try_create(&new, "")?),
                Some(old) if is_outdated(old, &new) => {
                    drop(api.call("PATCH", &route(old), &json!({"spec": new["spec"]}))?)
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// `None` if it is for no operator.
    fn children(&self, owner: &Value) -> Option<Vec<Value>> {
        let (stem, spec) = (name(owner), &owner["spec"]);
        let is_suspended = [&spec["suspend"], &spec["runPolicy"]["suspend"], &spec["paused"]].contains(&&json!(true));
        Some(match kind_of(owner) {
            "JobSet" => {
                items(&spec["replicatedJobs"]).iter().flat_map(|role| replicated(stem, role, is_suspended)).collect()
            }
            "TrainJob" => vec![self.job_set_of(owner, is_suspended)?],
            "MPIJob" => {
                let (launcher, workers) = (&spec["mpiReplicaSpecs"]["Launcher"], &spec["mpiReplicaSpecs"]["Worker"]);
                let launcher = json!({"spec": {"suspend": is_suspended, "template": launcher["template"]}});
                let workers = replicas(stem, "Worker", workers).filter(|_| !is_suspended);
                workers.chain([object(&format!("Job/{stem}-launcher"), launcher)]).collect()
            }
            "RayService" => vec![ray_cluster(owner, stem, &spec["rayClusterConfig"])],
            "LeaderWorkerSet" => vec![leaders(owner)],
            "VolcanoJob" => self.volcano(owner),
            "Pod" => self.children_of_pod(owner)?,
            "Job" | "StatefulSet" | "Deployment" | "PodGroup" | "ClusterTrainingRuntime" => return None,
            _ if is_suspended => Vec::new(),
            "RayJob" => self.ray_job(owner),
            "RayCluster" => ray_pods(stem, spec),
            "AppWrapper" => items(&spec["components"]).iter().map(|component| component["template"].clone()).collect(),
            "SparkApplication" => vec![spark_pod(&format!("{stem}-driver"), spec, "driver")],
            "Simulation" => {
                let pool = |pool: &Value| {
                    numbered(&format!("{stem}-{}", text(&pool["name"])), pool, "size", "example.com/index")
                };
                let coordinator = pod(&format!("{stem}-coordinator"), &spec["coordinator"], json!({}));
                items(&spec["pools"]).iter().flat_map(pool).chain([coordinator]).collect()
            }
            _ => {
                let (_, roles) = spec.as_object()?.iter().find(|(key, _)| key.ends_with("ReplicaSpecs"))?;
                roles.as_object()?.iter().flat_map(|(role, spec)| replicas(stem, role, spec)).collect()
            }
        })
    }

    /// Spark's executors and a LeaderWorkerSet's workers come once the pod that owns them runs.
    fn children_of_pod(&self, pod: &Value) -> Option<Vec<Value>> {
        let labels = &Some(pod).filter(|pod| pod["status"]["phase"] == "Running")?["metadata"]["labels"];
        if labels["spark-role"] == "driver" {
            let spec = &self.0.iter().find(|it| it["kind"] == "SparkApplication")?["spec"];
            let executor = |at| spark_pod(&format!("{}-exec-{at}", name(pod)), spec, "executor");
            return Some((0..count(&spec["executor"]["instances"])).map(executor).collect());
        }
        let set =
            self.0.iter().find(|it| it["kind"] == "LeaderWorkerSet" && labels[format!("{LWS}/worker-index")] == "0")?;
        let group = &set["spec"]["leaderWorkerTemplate"];
        let selector = json!({format!("{LWS}/group-index"): labels[format!("{LWS}/group-index")], "part": "worker"});
        let mut workers = stateful_set(set, name(pod), &group["workerTemplate"], selector, count(&group["size"]) - 1);
        workers["spec"]["ordinals"] = json!({"start": 1});
        // A rollout replaces the workers with their leader, and never by themselves.
        let made = self
            .owned_by(pod)
            .next()
            .map(|made| object(&format!("StatefulSet/{}", name(made)), json!({"spec": made["spec"]})));
        Some(vec![made.unwrap_or(workers)])
    }

    fn job_set_of(&self, job: &Value, is_suspended: bool) -> Option<Value> {
        let mut spec =
            self.0.iter().find(|it| it["kind"] == "ClusterTrainingRuntime")?["spec"]["template"]["spec"].clone();
        let patches = items(&job["spec"]["runtimePatches"]).iter();
        let patches: Vec<_> =
            patches.flat_map(|it| items(&it["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"])).collect();
        for role in spec["replicatedJobs"].as_array_mut()? {
            let name = role["name"].clone();
            patches.iter().filter(|patch| patch["name"] == name).for_each(|patch| merge(role, patch));
            let nodes = &job["spec"]["trainer"]["numNodes"];
            merge(&mut role["template"]["spec"], &json!({"parallelism": nodes, "completions": nodes}));
        }
        spec["suspend"] = is_suspended.into();
        Some(object(&format!("JobSet/{}", name(job)), json!({"spec": spec})))
    }

    /// Each run has a newly named cluster, and a submitter once that is up.
    fn ray_job(&self, job: &Value) -> Vec<Value> {
        let run = format!("{}-{}", name(job), job["metadata"]["generation"]);
        let is_up = self.0.iter().any(|pod| name(pod) == format!("{run}-head") && pod["status"]["phase"] == "Running");
        let submitter =
            object(&format!("Job/{run}"), json!({"spec": {"template": job["spec"]["submitterPodTemplate"]}}));
        [ray_cluster(job, &run, &job["spec"]["rayClusterSpec"])].into_iter().chain(is_up.then_some(submitter)).collect()
    }

    /// No pod is made until the PodGroup has been enqueued.
    fn volcano(&self, job: &Value) -> Vec<Value> {
        let (group, spec) = (format!("{}-{}", name(job), text(&job["metadata"]["uid"])), &job["spec"]);
        let is_enqueued = self.owned_by(job).any(|it| it["status"]["phase"] == "Inqueue");
        let task = |task: &Value| {
            let annotations = json!({"scheduling.k8s.io/group-name": group, "volcano.sh/task-spec": task["name"]});
            let added = json!({"metadata": {"annotations": annotations}, "spec": {"schedulerName": "volcano"}});
            let mut pods =
                numbered(&format!("{}-{}", name(job), text(&task["name"])), task, "replicas", "volcano.sh/task-index");
            pods.iter_mut().for_each(|pod| merge(pod, &added));
            pods
        };
        let pods = items(&spec["tasks"]).iter().filter(|_| is_enqueued).flat_map(task);
        let terms = json!({"spec": {"queue": spec["queue"], "minMember": spec["minAvailable"]}});
        [object(&format!("PodGroup/{group}"), terms)].into_iter().chain(pods).collect()
    }

    fn owned_by<'a>(&'a self, owner: &'a Value) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(|it| it["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"])
    }
}

/// A parent resets what its children's `suspend` says. It also scales and rolls them.
fn is_outdated(old: &Value, new: &Value) -> bool {
    let mut merged = old["spec"].clone();
    merge(&mut merged, &new["spec"]);
    match kind_of(new) {
        "Job" => old["spec"]["suspend"] != merged["suspend"],
        "StatefulSet" => {
            ["/replicas", "/template/metadata"].iter().any(|at| old["spec"].pointer(at) != merged.pointer(at))
        }
        "JobSet" | "RayCluster" => old["spec"] != merged,
        _ => false,
    }
}

/// What a LeaderWorkerSet's webhook adds, perhaps after usher's has run.
fn late_labels(pod: &Value) -> Option<Value> {
    let (labels, worker) = (&pod["metadata"]["labels"], format!("{LWS}/worker-index"));
    let index = labels.get("apps.kubernetes.io/pod-index").filter(|_| labels[&worker].is_null())?;
    match labels["part"].as_str()? {
        "leader" => Some(json!({worker: "0", format!("{LWS}/group-index"): index})),
        _ => Some(json!({worker: index})),
    }
}

fn replicated(stem: &str, role: &Value, is_suspended: bool) -> Vec<Value> {
    let job = |index: u64| {
        let mut job = object(&format!("Job/{stem}-{}-{index}", text(&role["name"])), role["template"].clone());
        let labels = json!({"jobset.sigs.k8s.io/job-index": index.to_string()});
        let template = json!({"metadata": {"labels": labels}});
        merge(&mut job["spec"], &json!({"suspend": is_suspended, "completionMode": "Indexed", "template": template}));
        job
    };
    (0..count(&role["replicas"])).map(job).collect()
}

fn replicas(stem: &str, role: &str, spec: &Value) -> impl Iterator<Item = Value> + use<> {
    numbered(&format!("{stem}-{}", role.to_lowercase()), spec, "replicas", "training.kubeflow.org/replica-index")
        .into_iter()
}

fn ray_cluster(owner: &Value, name: &str, spec: &Value) -> Value {
    let metadata = json!({"labels": owner["metadata"]["labels"], "annotations": owner["metadata"]["annotations"]});
    object(&format!("RayCluster/{name}"), json!({"metadata": metadata, "spec": spec}))
}

fn ray_pods(stem: &str, spec: &Value) -> Vec<Value> {
    let group = |group: &Value| {
        numbered(
            &format!("{stem}-{}", text(&group["groupName"])),
            group,
            "replicas",
            "ray.io/worker-group-replica-index",
        )
    };
    let head = pod(&format!("{stem}-head"), &spec["headGroupSpec"]["template"], json!({}));
    items(&spec["workerGroupSpecs"]).iter().flat_map(group).chain([head]).collect()
}

fn spark_pod(name: &str, spec: &Value, role: &str) -> Value {
    pod(name, &spec[role]["template"], json!({"spark-role": role}))
}

fn leaders(set: &Value) -> Value {
    let (group, replicas) = (&set["spec"]["leaderWorkerTemplate"], count(&set["spec"]["replicas"]));
    let template = group.get("leaderTemplate").unwrap_or(&group["workerTemplate"]);
    stateful_set(set, name(set), template, json!({"part": "leader"}), replicas)
}

fn stateful_set(set: &Value, own_name: &str, template: &Value, mut selector: Value, replicas: u64) -> Value {
    selector[format!("{LWS}/name")] = name(set).into();
    let mut made = json!({
        "metadata": {"labels": set["metadata"]["labels"]},
        "spec": {
            "replicas": replicas, "podManagementPolicy": "Parallel", "selector": {"matchLabels": selector},
            "template": template,
        },
    });
    merge(&mut made["metadata"]["labels"], &selector);
    merge(&mut made["spec"]["template"]["metadata"]["labels"], &selector);
    object(&format!("StatefulSet/{own_name}"), made)
}

/// The pods of a role that has a `template`, and their number under this key.
fn numbered(stem: &str, role: &Value, key: &str, label: &str) -> Vec<Value> {
    let one = |index: u64| pod(&format!("{stem}-{index}"), &role["template"], json!({label: index.to_string()}));
    (0..count(&role[key])).map(one).collect()
}

fn pod(name: &str, template: &Value, labels: Value) -> Value {
    let mut pod = object(&format!("Pod/{name}"), template.clone());
    merge(&mut pod["metadata"]["labels"], &labels);
    pod
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn count(number: &Value) -> u64 {
    number.as_u64().unwrap_or(1)
}

pub(super) fn merge(into: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(fields) if into.is_object() => fields.iter().for_each(|(key, value)| merge(&mut into[key], value)),
        _ => *into = patch.clone(),
    }
}
