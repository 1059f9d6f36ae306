//! Everyday events do no harm. Each case has a namespace and a rack of its own, and midway through it the bridge or
//! the server is killed.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use usher_engine::model::{Key, Kind};
use usher_replay::view::WorkloadState::{Admitted, Evicting, Pending};

use super::api::{items, text};
use super::objects::*;
use super::process::{Process, until, until_equal};
use super::site::Site;
use super::testbed::{is_gated, is_terminating, name_of};

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn ranks_leave_a_node_only_when_their_pods_cannot_be_there() {
    let mut site = Site::new();
    a_drained_nodes_ranks_move(site.case("drain", &[2, 2, 2], 8));
    a_pod_that_fails_on_a_closed_node_is_replaced_elsewhere_and_its_neighbour_stays(site.case("cordon", &[2, 1, 1], 8));
    an_outage_stops_no_pod_and_a_rank_moves_once_its_pod_is_gone(site.case("outage", &[1, 1, 1], 8));
    a_pod_whose_toleration_ends_is_marked_and_is_no_failure(site.case("toleration", &[1, 1], 8));
    a_pod_whose_node_is_taken_is_placed_again(site.case("taken", &[2, 2], 8));
    a_victim_is_marked_and_holds_its_room_until_it_is_gone(site.case("victim", &[1], 8));
    site.assert_log_verifies();
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn pods_are_charged_and_placed_as_they_really_are() {
    let mut site = Site::new();
    larger_pods_are_charged_or_held(site.case("larger", &[8], 6));
    a_resize_is_charged(site.case("resize", &[8], 8));
    a_runtime_class_says_where_pods_go(site.case("class", &[1, 1, 1], 8));
    what_names_its_node_runs_there_within_quota(site.case("named", &[2, 2], 1));
    a_volcano_gang_that_fits_only_the_total_does_not_start(site.case("volcano", &[3, 5], 0));
    site.assert_log_verifies();
}

fn a_drained_nodes_ranks_move(site: &mut Site) {
    let before = site.run_job(site.job("w", 4, 1));
    let drained = before[&0].clone();
    site.kubelet.slow_to_stop(true);
    let mut drain =
        Process::start(site.plane.dir(), "drain", "kubectl", &format!("--kubeconfig admin drain {drained}"));
    site.wait_for_why("w", "is admitted, but its pods have not all been ready since");
    site.kubelet.slow_to_stop(false);
    site.crash();
    assert!(drain.exit().success());
    let after = site.wait_for_pods("w", 4, |at| at.values().all(|node| *node != drained));
    assert_eq!([&after[&2], &after[&3]], [&before[&2], &before[&3]]);
    site.assert_undisturbed("w", 4 + 2);
}

fn a_pod_that_fails_on_a_closed_node_is_replaced_elsewhere_and_its_neighbour_stays(site: &mut Site) {
    assert_eq!(site.run_job(site.job("w", 2, 1)), [(0, "cordon-n1".into()), (1, "cordon-n1".into())].into());
    site.plane.kubectl("cordon cordon-n1");
    site.wait_for_why("w", "cordon-n1 is cordoned; its pods there stay");
    site.api.set_status(&name_of(&site.pod("w", 0)), json!({"phase": "Failed"}));
    site.crash();
    let after = site.wait_for_pods("w", 2, |at| at[&0] != "cordon-n1");
    assert_eq!(after[&1], "cordon-n1");
    site.assert_undisturbed("w", 2 + 1);

    // The same for a taint, and for a Pod group.
    site.api.create(&site.in_case(member("cordon/group-0", 0, 1, 1)));
    let node = site.wait_for_pods("group", 1, |_| true)[&0].clone();
    site.api.create(&super::objects::node("cordon-n4", 1));
    site.taint(&node, json!([{"key": "repair", "effect": "NoSchedule"}]));
    site.kubelet.slow_to_stop(true);
    site.api.delete("Pod/cordon/group-0");
    site.api.create(&site.in_case(member("cordon/group-again", 0, 1, 1)));
    site.kubelet.slow_to_stop(false);
    site.wait_for_pods("group", 1, |at| at[&0] == "cordon-n4");
}

fn an_outage_stops_no_pod_and_a_rank_moves_once_its_pod_is_gone(site: &mut Site) {
    let before = site.run_job(site.job("w", 2, 1));
    let (node, pods) = (before[&0].clone(), site.pods("outage/w"));
    site.set_ready(&node, false);
    site.wait_for_why("w", &format!("{node} is not ready; its pods there stay"));
    site.crash();
    site.let_bridge_catch_up("outage");
    site.set_ready(&node, true);
    site.let_bridge_catch_up("outage");
    assert_eq!((site.pods("outage/w"), site.ranks("outage/w")), (pods, before.clone()));

    // Kubernetes does this when the pod's toleration ends. No kubelet confirms it.
    site.set_ready(&node, false);
    site.kubelet.abandon(&node);
    site.plane.kubectl(&format!(
        "delete -n outage pod {} --grace-period 1 --wait=false",
        text(&site.pod("w", 0)["metadata"]["name"])
    ));
    assert_eq!(site.wait_for_pods("w", 2, |at| at[&0] != node)[&1], before[&1]);
    site.assert_undisturbed("w", 2 + 1);
}

fn a_pod_whose_toleration_ends_is_marked_and_is_no_failure(site: &mut Site) {
    let mut job = site.job("w", 1, 1);
    job["spec"]["backoffLimit"] = 0.into();
    job["spec"]["template"]["spec"]["tolerations"] =
        json!([{"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 2}]);
    let (node, pod) = (site.run_job(job)[&0].clone(), name_of(&site.pod("w", 0)));
    site.kubelet.abandon(&node);
    site.set_ready(&node, false);
    site.crash();
    site.wait_for_pods("w", 1, |at| at[&0] != node);
    assert!(is_marked(&site.api.get(&pod)));
    assert_eq!(site.api.get("Job/toleration/w")["status"]["failed"], Value::Null);
    site.assert_undisturbed("w", 1 + 1);
}

fn a_pod_whose_node_is_taken_is_placed_again(site: &mut Site) {
    let mut job = site.job("w", 1, 2);
    job["spec"]["backoffLimit"] = 0.into();
    site.admit_without_pods(job);
    let node = site.ranks("taken/w")[&0].clone();
    site.api.create(&outsider("taken/outsider", &node, 1));
    site.let_pods_be_made("w");
    let is_unschedulable = |pod: &Value| pod["status"]["conditions"][0]["reason"] == "Unschedulable";
    until("kube-scheduler to give up", || site.pods("taken/w").into_iter().find(is_unschedulable));
    site.wait_for_why("w", "is admitted, but its pods are not all ready yet, and it is evicted unless they are by");
    site.crash();
    site.wait_for_pods("w", 1, |at| at[&0] != node);
    site.assert_undisturbed("w", 1 + 1);
}

fn a_victim_is_marked_and_holds_its_room_until_it_is_gone(site: &mut Site) {
    site.api.create(&site.in_case(lone_pod("victim/low", 1)));
    site.wait_until_running("victim/low");
    site.kubelet.slow_to_stop(true);
    site.api.create(&urgent(site.job("w", 1, 1)));
    let low = until("the victim's deletion", || Some(site.api.get("Pod/victim/low")).filter(is_terminating));
    assert!(is_marked(&low) && items(&low["status"]["conditions"]).len() > 1, "{low}");
    site.crash();
    site.let_bridge_catch_up("victim");
    assert_eq!(["victim/low", "victim/w"].map(|name| site.workload(name).unwrap().state), [Evicting, Pending]);
    site.kubelet.slow_to_stop(false);
    site.wait_until_running("victim/w");
    site.assert_undisturbed("w", 1 + 1);
}

fn larger_pods_are_charged_or_held(site: &mut Site) {
    for name in ["fits", "w"] {
        let mut job = site.job(name, 2, 1);
        let containers = job["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
        containers.push(json!({"name": "sidecar", "image": "none"}));
        site.admit_without_pods(job);
    }
    let limits = json!([{"type": "Container", "default": {GPU: 1}}]);
    site.api.create(&object("LimitRange/larger/later", json!({"spec": {"limits": limits}})));
    site.let_pods_be_made("fits");
    site.wait_for_pods("fits", 2, |_| true);
    assert_eq!(site.used(GPU), "6");
    site.wait_for_why("fits", "unlike their template, the pods of main ask for 2 GPUs each");

    site.let_pods_be_made("w");
    until("its eviction", || site.workload("larger/w").filter(|view| view.evictions > 0));
    site.crash();
    site.wait_for_standing("Job/larger/w", "Pending InsufficientQuota");
    site.wait_for_why("w", "its pods needed more than their template says");
    site.assert_undisturbed("fits", 2);
    site.end_pods("larger/fits", "Succeeded");
    site.wait_for_pods("w", 2, |_| true);
    assert_eq!((site.used(GPU), site.kubelet.pods_started("larger")), ("4".to_owned(), 2 + 2));
}

fn a_resize_is_charged(site: &mut Site) {
    let with_cpu = |mut object: Value, spec: &str| {
        object.pointer_mut(spec).unwrap()["containers"][0]["resources"]["requests"] = json!({"cpu": "1"});
        object
    };
    site.run_job(with_cpu(site.job("w", 2, 1), "/spec/template/spec"));
    site.api.create(&with_cpu(site.in_case(member("resize/group-0", 0, 1, 1)), "/spec"));
    site.wait_until_running("resize/group");
    let pods = [text(&site.pod("w", 0)["metadata"]["name"]).to_owned(), "group-0".to_owned()];
    let resize = |site: &Site, cpu: &str| {
        let patch = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}});
        for pod in &pods {
            site.plane.kubectl(&format!("patch -n resize pod {pod} --subresource resize -p {patch}"));
        }
    };
    resize(site, "3500m");
    site.crash();
    until_equal(|| site.used("cpu"), "8");
    let outside = || site.usher.object(Kind::NodeUsage, &Key::global("resize-n1"), None).ok();
    until_equal(|| outside().map(|usage| usage["spec"]["requests"].clone()), Some(json!({"cpu": "5"})));
    site.wait_for_why("w", "the pods of main have been resized, and are charged");
    site.api.create(&with_cpu(site.job("next", 1, 1), "/spec/template/spec"));
    site.wait_for_standing("Job/resize/next", "Pending InsufficientQuota");

    resize(site, "1");
    site.wait_until_running("resize/next");
    until_equal(|| site.used("cpu"), "4");
    ["w", "group"].iter().for_each(|name| site.assert_undisturbed(name, 2 + 1 + 1));
}

fn a_runtime_class_says_where_pods_go(site: &mut Site) {
    let on = |node: &str| json!({"handler": "vm", "scheduling": {"nodeSelector": {"example.com/vm": node}}});
    for node in ["class-n2", "class-n3"] {
        site.api.patch(&format!("Node/{node}"), json!({"metadata": {"labels": {"example.com/vm": node}}}));
    }
    site.api.create(&object("RuntimeClass/vm", on("class-n3")));
    let class = |site: &Site| site.usher.object(Kind::RuntimeClass, &Key::global("vm"), None).ok();
    until("usher to know the class", || class(site));
    let mut job = site.job("w", 1, 1);
    job["spec"]["template"]["spec"]["runtimeClassName"] = "vm".into();
    site.admit_without_pods(job);
    until_equal(|| site.ranks("class/w")[&0].clone(), "class-n3");

    // Its pod comes with another selector than it was placed by.
    site.api.patch("RuntimeClass/vm", on("class-n2"));
    site.crash();
    site.let_pods_be_made("w");
    site.wait_for_pods("w", 1, |at| at[&0] == "class-n2");
    site.assert_undisturbed("w", 1);
}

fn what_names_its_node_runs_there_within_quota(site: &mut Site) {
    let mut job = site.job("w", 1, 1);
    job["spec"]["template"]["spec"]["nodeName"] = "named-n2".into();
    assert_eq!(site.run_job(job)[&0], "named-n2");
    let mut pod = site.in_case(lone_pod("named/lone", 1));
    pod["spec"]["nodeName"] = "named-n2".into();
    assert!(is_gated(&site.api.create(&pod)));
    site.wait_for_standing("Pod/named/lone", "Pending InsufficientQuota");
    site.end_pods("named/w", "Succeeded");
    site.crash();
    site.wait_until_running("named/lone");
    assert_eq!(site.api.get("Pod/named/lone")["spec"]["nodeName"], "named-n2");
    site.assert_undisturbed("lone", 1 + 1);
}

fn a_volcano_gang_that_fits_only_the_total_does_not_start(site: &mut Site) {
    site.plane.define(&["Queue", "PodGroup"]);
    site.api.create(&object("Queue/gangs", json!({"spec": {}})));
    site.api.create(&object("PodGroup/volcano/w", json!({"spec": {"queue": "gangs", "minMember": 4}})));
    for index in 0..4 {
        let mut pod = volcano_member(&format!("volcano/w-worker-{index}"));
        pod["spec"]["containers"][0]["resources"]["limits"][GPU] = 2.into();
        pod["spec"]["nodeSelector"] = json!({RACK: "volcano"});
        site.api.create(&pod);
    }
    site.crash();
    site.wait_for_standing("PodGroup/volcano/w", "Pending NoPlacement");
    site.wait_for_why("w", "it needs 4 pods, and the nodes have room for only 3");
    assert!(site.pods("volcano/w").iter().all(is_gated));
    site.api.create(&node("volcano-n3", 2));
    site.wait_until_running("volcano/w");
    site.assert_undisturbed("w", 4);
}

fn is_marked(pod: &Value) -> bool {
    let conditions = items(&pod["status"]["conditions"]);
    conditions.iter().any(|condition| condition["type"] == "DisruptionTarget" && condition["status"] == "True")
}

impl Site {
    fn in_case(&self, mut object: Value) -> Value {
        object["metadata"]["labels"][QUEUE] = self.case.into();
        let spec = if object["kind"] == "Job" { &mut object["spec"]["template"]["spec"] } else { &mut object["spec"] };
        spec["nodeSelector"] = json!({RACK: self.case});
        object
    }

    fn job(&self, name: &str, pods: u32, gpus: u32) -> Value {
        self.in_case(job(&format!("{}/{name}", self.case), pods, gpus))
    }

    fn run_job(&self, job: Value) -> BTreeMap<u64, String> {
        self.api.create(&job);
        self.wait_for_pods(text(&job["metadata"]["name"]), job["spec"]["parallelism"].as_u64().unwrap(), |_| true)
    }

    /// The API server refuses its pods, since their ServiceAccount is missing.
    fn admit_without_pods(&self, mut job: Value) {
        let name = text(&job["metadata"]["name"]).to_owned();
        job["spec"]["template"]["spec"]["serviceAccountName"] = name.as_str().into();
        self.api.create(&job);
        self.wait_for_state(&format!("{}/{name}", self.case), Admitted);
    }

    fn let_pods_be_made(&self, job: &str) {
        self.api.create(&object(&format!("ServiceAccount/{}/{job}", self.case), json!({})));
        // An edit ends the Job controller's back-off.
        self.api.patch(&format!("Job/{}/{job}", self.case), json!({"spec": {"ttlSecondsAfterFinished": 3600}}));
    }

    fn running_pods(&self, workload: &str) -> BTreeMap<u64, Value> {
        let pods = self.pods(&format!("{}/{workload}", self.case)).into_iter();
        let running = pods.filter(|pod| pod["status"]["phase"] == "Running" && !is_terminating(pod));
        let index = |labels: &Value| {
            let index = labels[GROUP_INDEX].as_str().or(labels["batch.kubernetes.io/job-completion-index"].as_str());
            index.unwrap().parse().unwrap()
        };
        running.map(|pod| (index(&pod["metadata"]["labels"]), pod)).collect()
    }

    fn pod(&self, workload: &str, index: u64) -> Value {
        self.running_pods(workload).remove(&index).unwrap()
    }

    /// Until so many run on nodes that are as `wanted`. Those must be their ranks' nodes, and `why` must say so.
    #[track_caller]
    fn wait_for_pods(
        &self,
        workload: &str,
        count: u64,
        wanted: impl Fn(&BTreeMap<u64, String>) -> bool,
    ) -> BTreeMap<u64, String> {
        let nodes = || {
            let pods = self.running_pods(workload).into_iter();
            pods.map(|(index, pod)| (index, text(&pod["spec"]["nodeName"]).to_owned())).collect::<BTreeMap<_, _>>()
        };
        let at = until("its pods", || Some(nodes()).filter(|at| at.len() as u64 == count && wanted(at)));
        self.wait_for_why(workload, &format!("{workload} is running"));
        assert_eq!(at, self.ranks(&format!("{}/{workload}", self.case)));
        at
    }

    #[track_caller]
    fn wait_for_why(&self, workload: &str, words: &str) {
        let name = format!("{}/{workload}", self.case);
        until("the workload", || self.workload(&name));
        let why = || self.run(&format!("why {name}")).split_whitespace().collect::<Vec<_>>().join(" ");
        until_equal(|| Some(why()).filter(|why| !why.contains(words)), None);
    }

    /// It was admitted once, and just so many pods were ever started in this case.
    #[track_caller]
    fn assert_undisturbed(&self, workload: &str, started: usize) {
        self.let_bridge_catch_up(self.case);
        let view = self.workload(&format!("{}/{workload}", self.case)).unwrap();
        assert_eq!((view.state, view.attempt, self.kubelet.pods_started(self.case)), (Admitted, 1, started));
    }

    /// Beside the taint that each node has.
    fn taint(&self, node: &str, taints: Value) {
        let all = [&[json!({"key": "reserved", "effect": "NoSchedule"})], items(&taints)].concat();
        self.api.patch(&format!("Node/{node}"), json!({"spec": {"taints": all}}));
    }

    /// As the node controller does.
    fn set_ready(&self, node: &str, is_ready: bool) {
        let status = if is_ready { "True" } else { "Unknown" };
        self.api.set_status(&format!("Node/{node}"), json!({"conditions": [{"type": "Ready", "status": status}]}));
        let effects = ["NoSchedule", "NoExecute"].into_iter().filter(|_| !is_ready);
        self.taint(node, effects.map(|effect| json!({"key": UNREACHABLE, "effect": effect})).collect());
    }
}
