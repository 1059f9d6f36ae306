//! Each kind of job waits, starts, is preempted, resumes and ends, while the bridge and the server are killed in turn.

use serde_json::{Value, json};
use usher_manifests::parse_key;
use usher_replay::query::WorkloadQuery;
use usher_replay::view::WorkloadState::{self, Admitted, Evicting, Finished, Pending};
use usher_replay::view::{RankView, WorkloadView};

use super::api::text;
use super::objects::*;
use super::operators::{Operators, merge};
use super::process::{until, until_equal};
use super::site::Site;
use super::testbed::{Testbed, is_gated, is_terminating, name_of};

/// The last that a pod has is its own number.
const INDEX_LABELS: [&str; 6] = [
    "apps.kubernetes.io/pod-index",
    "leaderworkerset.sigs.k8s.io/worker-index",
    "batch.kubernetes.io/job-completion-index",
    "training.kubeflow.org/replica-index",
    "volcano.sh/task-index",
    "example.com/index",
];
const QUOTA: u32 = 8;

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn job_sets_and_kubeflows_jobs_run() {
    let kinds = ["JobSet", "TrainJob", "PyTorchJob", "TFJob", "JAXJob", "XGBoostJob", "PaddleJob", "MPIJob"];
    let mut site = site(&[&kinds[..], &["ClusterTrainingRuntime"]].concat());
    for kind in kinds {
        life_cycle(&mut site, kind);
    }
    a_label_on_a_job_template_is_refused(&mut site);
    exclusive_topology_is_honoured(&mut site, "JobSet");
    site.assert_log_verifies();
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn servers_ray_spark_wrappers_volcanos_jobs_and_declared_kinds_run() {
    let kinds = [
        "Simulation",
        "SparkApplication",
        "VolcanoJob",
        "RayCluster",
        "LeaderWorkerSet",
        "RayService",
        "RayJob",
        "AppWrapper",
    ];
    let mut site = site(&[&kinds[..], &["PyTorchJob", "Queue", "PodGroup"]].concat());
    for kind in ["Deployment", "StatefulSet"].into_iter().chain(kinds) {
        life_cycle(&mut site, kind);
    }
    exclusive_topology_is_honoured(&mut site, "LeaderWorkerSet");
    site.assert_log_verifies();
}

/// With the kind of examples/job-kind.yaml declared as docs/job-kinds.md says.
fn site(kinds: &[&str]) -> Site {
    let testbed = Testbed::new(&[], 0);
    testbed.plane.define(kinds);
    let declaration = include_str!("../../examples/job-kind.yaml").split("\n---").next().unwrap();
    std::fs::write(testbed.plane.dir().join("kinds.yaml"), declaration).unwrap();
    let append = |object: &str, path: &str, value: Value| {
        let patch = json!([{"op": "add", "path": format!("{path}/-"), "value": value}]);
        testbed.plane.kubectl(&format!("patch {object} --type json -p {patch}"));
    };
    let rule = |more: Value| {
        let mut rule = json!({"apiGroups": ["example.com"], "resources": ["simulations"]});
        merge(&mut rule, &more);
        rule
    };
    append("clusterrole/usher-control", "/rules", rule(json!({"verbs": ["list", "watch"]})));
    append("clusterrole/usher-control-namespace", "/rules", rule(json!({"verbs": ["get", "patch"]})));
    let calls = rule(json!({"operations": ["CREATE", "UPDATE"], "apiVersions": ["v1"]}));
    append("mutatingwebhookconfiguration/usher", "/webhooks/0/rules", calls);
    Site::on(testbed, "--job-kinds kinds.yaml")
}

fn life_cycle(site: &mut Site, kind: &'static str) {
    let case = site.case(kind.to_lowercase().leak(), &[2, 2, 2, 2], QUOTA).case;
    let mut large = node(&format!("large-{case}"), QUOTA);
    large["metadata"]["labels"]["for"] = case.into();
    site.api.create(&large);
    let (_operators, name) = (Operators::start(&site.api, case, kind), format!("{kind}/{case}/w"));
    let (spec, pods, ending) = site.example(kind);

    site.take_all_quota(kind, "first");
    site.wait_until_running(&format!("{case}/first"));
    site.api.create(&object(&name, json!({"metadata": {"labels": {QUEUE: case}}, "spec": spec})));
    site.wait_for_only(Pending);
    site.let_bridge_catch_up(case);
    assert_eq!(site.kubelet.pods_started(case), 1, "it started without quota");

    site.api.delete(&format!("Pod/{case}/first"));
    until("its first pod", || site.started_pods().pop());
    site.crash();
    site.wait_until_on_ranks(pods);

    site.kubelet.slow_to_stop(true);
    site.take_all_quota(kind, "second");
    until_equal(|| site.started_pods().iter().filter(|pod| is_terminating(pod)).count(), pods);
    site.crash();
    site.let_bridge_catch_up(case);
    assert!(site.workloads().iter().any(|view| view.state == Evicting));
    assert!(is_gated(&site.api.get(&format!("Pod/{case}/second"))), "its room was given away while its pods ran");
    site.kubelet.slow_to_stop(false);
    site.wait_until_running(&format!("{case}/second"));
    site.wait_for_only(Pending);
    assert_eq!(site.started_pods(), [] as [Value; 0]);

    site.api.delete(&format!("Pod/{case}/second"));
    site.crash();
    site.wait_until_on_ranks(pods);

    if ending.is_null() {
        site.api.delete(&name);
        until_equal(|| site.workloads().len(), 0);
    } else {
        // The operators leave workers running.
        site.api.set_status(&name, ending);
        assert_eq!(site.wait_for_only(Finished).finished.unwrap().outcome, "Succeeded");
    }
    site.take_all_quota(kind, "third");
    site.wait_until_running(&format!("{case}/third"));
    assert_eq!(site.kubelet.pods_started(case), 2 * pods + 3);
}

fn a_label_on_a_job_template_is_refused(site: &mut Site) {
    let case = site.case("misplaced", &[8], QUOTA).case;
    let _operators = Operators::start(&site.api, case, "JobSet");
    let (mut spec, ..) = site.example("JobSet");
    spec["replicatedJobs"][1]["template"]["metadata"] = json!({"labels": {QUEUE: case}});
    site.api.create(&object("JobSet/misplaced/w", json!({"spec": spec})));
    site.wait_for_standing("JobSet/misplaced/w", "Refused MisplacedLabel: a JobSet suspends and resumes its jobs");
    until("its Job", || {
        site.api.list("Job", case).unwrap().into_iter().find(|job| job["metadata"]["name"] == "w-worker-0")
    });
    site.wait_for_standing("Job/misplaced/w-worker-0", "Refused MisplacedLabel");
    site.let_bridge_catch_up(case);
    assert!(site.workloads().is_empty());
    assert!(site.started_pods().iter().all(|pod| pod["metadata"]["labels"]["role"] != "worker"));
}

/// The case has one rack, with room for every pod.
fn exclusive_topology_is_honoured(site: &mut Site, kind: &str) {
    let case = site.case("exclusive", &[8], QUOTA).case;
    let (annotation, spec, states) = match kind {
        "JobSet" => ("alpha.jobset.sigs.k8s.io/exclusive-topology", site.example(kind).0, &[Pending][..]),
        _ => ("leaderworkerset.sigs.k8s.io/exclusive-topology", site.groups(2, 2), &[Admitted, Pending][..]),
    };
    let metadata = json!({"labels": {QUEUE: case}, "annotations": {annotation: RACK}});
    site.api.create(&object(&format!("{kind}/{case}/w"), json!({"metadata": metadata, "spec": spec})));
    until_equal(|| site.workloads().len(), states.len());
    site.let_bridge_catch_up(case);
    assert_eq!(site.workloads().iter().map(|view| view.state).collect::<Vec<_>>(), states);
}

impl Site {
    /// Its label `role` names the PodSet that it should be in.
    pub(super) fn template(&self, role: &str) -> Value {
        let mut spec = pod_spec(1);
        merge(&mut spec, &json!({"nodeSelector": {RACK: self.case}, "tolerations": [{"operator": "Exists"}]}));
        json!({"metadata": {"labels": {"role": role}}, "spec": spec})
    }

    pub(super) fn server_template(&self, role: &str) -> Value {
        let mut template = self.template(role);
        template["spec"]["restartPolicy"] = "Always".into();
        template
    }

    /// A `spec`, its number of pods, and the status with which it succeeds, if it can.
    fn example(&self, kind: &str) -> (Value, usize, Value) {
        let role = |name: &str, replicas: u32| json!({"replicas": replicas, "template": self.template(name)});
        let condition = |name: &str| json!({"conditions": [{"type": name, "status": "True"}]});
        let jobs = |name: &str, replicas: u32, each: u32| {
            let spec = json!({"parallelism": each, "completions": each, "template": self.template(name)});
            json!({"name": name, "replicas": replicas, "template": {"spec": spec}})
        };
        let kubeflow = |key: &str, first: &str| {
            (
                json!({key: {first: role(&first.to_lowercase(), 1), "Worker": role("worker", 3)}}),
                4,
                condition("Succeeded"),
            )
        };
        let ray = json!({
            "headGroupSpec": {"template": self.template("head")},
            "workerGroupSpecs": [{"groupName": "gpus", "replicas": 3, "template": self.template("gpus")}],
        });
        match kind {
            "JobSet" => {
                (json!({"replicatedJobs": [jobs("leader", 1, 1), jobs("worker", 2, 3)]}), 7, condition("Completed"))
            }
            "TrainJob" => {
                let mut node = jobs("node", 1, 1);
                node["template"]["metadata"] =
                    json!({"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}});
                let spec = json!({"mlPolicy": {"numNodes": 1}, "template": {"spec": {"replicatedJobs": [node]}}});
                self.api.create(&object("ClusterTrainingRuntime/torch", json!({"spec": spec})));
                (json!({"runtimeRef": {"name": "torch"}, "trainer": {"numNodes": 4}}), 4, condition("Complete"))
            }
            "PyTorchJob" => kubeflow("pytorchReplicaSpecs", "Master"),
            "TFJob" => kubeflow("tfReplicaSpecs", "PS"),
            "XGBoostJob" => kubeflow("xgbReplicaSpecs", "Master"),
            "PaddleJob" => kubeflow("paddleReplicaSpecs", "Master"),
            "MPIJob" => kubeflow("mpiReplicaSpecs", "Launcher"),
            "JAXJob" => (json!({"jaxReplicaSpecs": {"Worker": role("worker", 4)}}), 4, condition("Succeeded")),
            "RayCluster" => (ray, 4, Value::Null),
            "RayService" => (json!({"rayClusterConfig": ray}), 4, Value::Null),
            "RayJob" => {
                let submitter = self.template("submitter");
                let spec =
                    json!({"rayClusterSpec": ray, "shutdownAfterJobFinishes": true, "submitterPodTemplate": submitter});
                (spec, 5, json!({"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}))
            }
            "AppWrapper" => {
                let trainer = json!({"spec": {"pytorchReplicaSpecs": {"Worker": role("w-0", 3)}}});
                let parts = [object("PyTorchJob/trainer", trainer), object("Pod/board", self.template("w-1"))];
                (json!({"components": parts.map(|part| json!({"template": part}))}), 4, json!({"phase": "Succeeded"}))
            }
            "SparkApplication" => {
                let executor = json!({"instances": 3, "template": self.template("executor")});
                let spec = json!({"driver": {"template": self.template("driver")}, "executor": executor});
                (spec, 4, json!({"applicationState": {"state": "COMPLETED"}}))
            }
            "VolcanoJob" => {
                self.api.create(&object("Queue/ranking", json!({"spec": {"capability": {GPU: QUOTA}}})));
                self.api.create(&object("PriorityClass/urgent", json!({"value": 100})));
                self.api.create(&object("Namespace/volcano-system", json!({})));
                let actions = json!({"data": {"volcano-scheduler.conf": "actions: enqueue, allocate, preempt"}});
                self.api.create(&object("ConfigMap/volcano-system/volcano-scheduler-configmap", actions));
                let task = |name: &str, replicas: u32| json!({"name": name, "replicas": replicas, "template": self.template(name)});
                let spec = json!({"queue": "ranking", "minAvailable": 4, "tasks": [task("ps", 1), task("worker", 3)]});
                (spec, 4, json!({"state": {"phase": "Completed"}}))
            }
            "Simulation" => {
                let pools = json!([{"name": "solvers", "size": 3, "template": self.template("solvers")}]);
                (json!({"coordinator": self.template("coordinator"), "pools": pools}), 4, json!({"phase": "Done"}))
            }
            "LeaderWorkerSet" => (self.groups(1, 4), 4, Value::Null),
            "StatefulSet" => (self.servers(4), 4, Value::Null),
            "Deployment" => (self.servers(1), 1, Value::Null),
            _ => unreachable!("no example of {kind}"),
        }
    }

    pub(super) fn groups(&self, replicas: u32, size: u32) -> Value {
        let [leader, worker] = ["leader", "worker"].map(|role| self.server_template(role));
        json!({"replicas": replicas, "leaderWorkerTemplate": {"size": size, "leaderTemplate": leader, "workerTemplate": worker}})
    }

    /// With an urgent Pod, on a node that the job cannot use.
    fn take_all_quota(&self, kind: &str, name: &str) {
        let mut pod = urgent(lone_pod(&format!("{}/{name}", self.case), QUOTA));
        pod["metadata"]["labels"][QUEUE] = self.case.into();
        pod["spec"]["nodeSelector"] = json!({"for": self.case});
        if kind == "VolcanoJob" {
            let metadata = json!({"labels": null, "annotations": {"scheduling.volcano.sh/queue-name": "ranking"}});
            let spec = json!({"schedulerName": "volcano", "priorityClassName": "urgent", "tolerations": [{"operator": "Exists"}]});
            merge(&mut pod, &json!({"metadata": metadata, "spec": spec}));
        }
        until("its priority class", || self.api.try_create(&pod, "").ok());
    }

    /// Those of the job, whose name is `w`.
    pub(super) fn workloads(&self) -> Vec<WorkloadView> {
        let query = WorkloadQuery { namespace: Some(self.case.to_owned()), ..WorkloadQuery::default() };
        let all = until("the server", || self.usher.workloads(&query, None).ok()).items;
        all.into_iter().filter(|view| !["first", "second", "third"].contains(&view.name.as_str())).collect()
    }

    #[track_caller]
    fn wait_for_only(&self, state: WorkloadState) -> WorkloadView {
        until_equal(|| self.workloads().iter().map(|view| view.state).collect::<Vec<_>>(), [state]);
        self.workloads().remove(0)
    }

    pub(super) fn started_pods(&self) -> Vec<Value> {
        let pods = self.api.list("Pod", self.case).unwrap().into_iter();
        pods.filter(|pod| !pod["metadata"]["labels"]["role"].is_null() && pod["status"]["phase"] == "Running").collect()
    }

    #[track_caller]
    fn wait_until_on_ranks(&self, count: usize) {
        let name = format!("{}/{}", self.case, self.wait_for_only(Admitted).name);
        self.wait_until_running(&name);
        let mut pods = self.started_pods();
        assert_eq!(pods.len(), count);
        for pod_set in self.usher.ranks(&parse_key(&name).unwrap(), None).unwrap().pod_sets {
            for rank in &pod_set.ranks {
                let at = pods.iter().position(|pod| is_on(pod, &pod_set.name, rank));
                pods.remove(at.unwrap_or_else(|| panic!("no pod of {} is on {rank:?}", pod_set.name)));
            }
        }
        assert_eq!(pods.iter().map(name_of).collect::<Vec<_>>(), [] as [&str; 0]);
    }
}

fn is_on(pod: &Value, pod_set: &str, rank: &RankView) -> bool {
    let labels = &pod["metadata"]["labels"];
    let number = |label: &str| text(&labels[label]).parse::<u64>().ok();
    let index = INDEX_LABELS.into_iter().rev().find_map(number);
    labels["role"] == pod_set
        && pod["spec"]["nodeName"] == rank.node
        && (rank.index.is_none() || index.is_none() || rank.index == index)
        && rank.sub_group_index.map(u64::from) == number("jobset.sigs.k8s.io/job-index")
}
