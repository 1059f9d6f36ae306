//! What runs until it is deleted stays within its quota as it is scaled and rolled out.

use serde_json::{Value, json};
use usher_replay::view::WorkloadState::{Admitted, Pending};

use super::api::text;
use super::objects::*;
use super::operators::Operators;
use super::process::{until, until_equal};
use super::site::Site;
use super::testbed::Testbed;

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn replicas_and_groups_are_admitted_one_by_one_through_scaling_and_rollouts() {
    let testbed = Testbed::new(&[], 0);
    testbed.plane.define(&["LeaderWorkerSet"]);
    let mut site = Site::on(testbed, "");
    a_deployment(site.case("deployment", &[8], 3));
    a_stateful_set(site.case("stateful", &[8], 4));
    a_leader_worker_set(site.case("groups", &[8, 8], 6));
    site.assert_log_verifies();
}

fn a_deployment(site: &mut Site) {
    let name = site.create("Deployment", site.servers(4));
    site.settle(3, &[1, 1, 1], 1);
    site.api.patch(&name, json!({"spec": {"replicas": 2}}));
    site.settle(3, &[1, 1], 0);

    // The surge is one pod, which needs two GPUs and so waits for an old one to go.
    site.api.patch(&name, json!({"spec": {"template": site.needing(2, "main")}}));
    site.crash();
    site.settle(3, &[1, 1], 1);
    site.api.patch(&name, json!({"spec": {"replicas": 1}}));
    site.settle(3, &[2], 0);
    site.api.delete(&name);
    site.settle(3, &[], 0);
}

fn a_stateful_set(site: &mut Site) {
    let name = site.create("StatefulSet", site.servers(2));
    site.settle(4, &[1, 1], 0);
    site.api.patch(&name, json!({"spec": {"replicas": 3}}));
    site.crash();
    site.settle(4, &[1, 1, 1], 0);
    site.api.patch(&name, json!({"spec": {"replicas": 2}}));
    site.settle(4, &[1, 1], 0);

    // A new image replaces the pods in their places.
    let (before, mut template) = (site.uids(), site.server_template("main"));
    template["spec"]["containers"][0]["image"] = "newer".into();
    site.api.patch(&name, json!({"spec": {"template": template}}));
    until("new pods", || Some(site.uids()).filter(|now| now.len() == 2 && now.iter().all(|uid| !before.contains(uid))));
    assert_eq!(site.workloads()[0].attempt, 1);

    site.api.patch(&name, json!({"spec": {"template": site.needing(2, "main")}}));
    site.crash();
    site.settle(4, &[2, 2], 0);
    site.api.delete(&name);
    site.settle(4, &[], 0);
}

fn a_leader_worker_set(site: &mut Site) {
    let _operators = Operators::start(&site.api, site.case, "LeaderWorkerSet");
    let name = site.create("LeaderWorkerSet", site.groups(4, 2));
    site.settle(6, &[1; 6], 1);
    site.api.patch(&name, json!({"spec": {"replicas": 2}}));
    site.crash();
    site.settle(6, &[1; 4], 0);

    let templates = json!({"leaderTemplate": site.needing(2, "leader")});
    site.api.patch(&name, json!({"spec": {"leaderWorkerTemplate": templates}}));
    site.crash();
    site.settle(6, &[1, 1, 2, 2], 0);
    assert_eq!(
        site.workloads().iter().map(|view| (&*view.name, view.state)).collect::<Vec<_>>(),
        [("w-0", Admitted), ("w-1", Admitted)]
    );
    site.api.delete(&name);
    site.settle(6, &[], 0);
}

impl Site {
    pub(super) fn servers(&self, replicas: u32) -> Value {
        json!({"replicas": replicas, "selector": {"matchLabels": {"role": "main"}}, "template": self.server_template("main")})
    }

    fn create(&self, kind: &str, spec: Value) -> String {
        let name = format!("{kind}/{}/w", self.case);
        self.api.create(&object(&name, json!({"metadata": {"labels": {QUEUE: self.case}}, "spec": spec})));
        name
    }

    fn needing(&self, gpus: u32, role: &str) -> Value {
        let mut template = self.server_template(role);
        template["spec"]["containers"][0]["resources"]["limits"][GPU] = gpus.into();
        template
    }

    fn uids(&self) -> Vec<Value> {
        self.started_pods().iter().map(|pod| pod["metadata"]["uid"].clone()).collect()
    }

    /// Until pods of these sizes run and are charged, and so many workloads wait. The quota must hold all along.
    #[track_caller]
    fn settle(&self, quota: u32, sizes: &[u32], waiting: usize) {
        let look = || {
            let gpus = |pod: &Value| text(&pod["spec"]["containers"][0]["resources"]["limits"][GPU]).parse().unwrap();
            let mut sizes: Vec<u32> = self.started_pods().iter().map(gpus).collect();
            sizes.sort_unstable();
            assert!(sizes.iter().sum::<u32>() <= quota, "{sizes:?} run");
            (sizes, self.used(GPU), self.workloads().iter().filter(|view| view.state == Pending).count())
        };
        until_equal(look, (sizes.to_vec(), sizes.iter().sum::<u32>().to_string(), waiting));
    }
}
