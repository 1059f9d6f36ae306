use serde_json::json;
use usher_replay::view::WorkloadState;

use crate::scenario::{GPU, Manifest, Scenario, blockers, job, object, queue};

#[test]
fn a_gang_larger_than_any_rack_can_never_fit_and_hears_of_its_quota_too() {
    let why = Scenario::new()
        .racks(&[4, 4])
        .queue(queue("a", &[("h100", 64)]))
        .then(job("a/running", 4, 8))
        .then(job("a/wide", 5, 8).within("rack"))
        .why("a/wide");

    assert!(why.current.never_fits);
    assert_eq!(
        why.summary,
        "a/wide can never fit: it needs 5 pods in one rack, and the largest h100 rack holds only 4 even when empty."
    );
    assert_eq!(blockers(&why), ["ExceedsNodes", "InsufficientQuota"]);
}

#[test]
fn gpus_lead_when_several_resources_are_short() {
    let quotas = json!([{"name": "cpu", "nominalQuota": 10}, {"name": GPU, "nominalQuota": 8}]);
    let groups = json!([{"coveredResources": ["cpu", GPU], "flavors": [{"name": "h100", "resources": quotas}]}]);
    let hungry =
        |name, pods| job(name, pods, 1).with("/spec/podSets/0/template/spec/containers/0/resources/requests/cpu", 1);
    let why = Scenario::new()
        .queue(queue("a", &[]).with("/spec/resourceGroups", groups))
        .then(hungry("a/first", 6))
        .then(hungry("a/second", 7))
        .why("a/second");

    assert_eq!(why.summary, "a/second is waiting: it is 5 GPUs short of quota in flavor h100 (needs 7, 2 free).");
    let short: Vec<_> =
        why.current.blockers[0].quota.iter().map(|need| (&*need.resource, need.short.as_deref())).collect();
    assert_eq!(short, [(GPU, Some("5")), ("cpu", Some("3"))]);
    assert_eq!(why.current.holders.items[0].workload, "a/first");
    assert_eq!(why.current.spared[0].reason.as_str(), "PolicyIsNever");
}

#[test]
fn pod_sets_are_short_together() {
    let pod_set = |name, pods| job("a/any", pods, 1)["spec"]["podSets"][0].clone().with("/name", name);
    let pi = job("a/pi", 1, 1).with("/spec/podSets", json!([pod_set("launcher", 1), pod_set("worker", 2)]));
    for (quota, running, lacks) in [(4, 4, "3 GPUs short"), (4, 3, "2 GPUs short"), (0, 0, "3 GPUs short")] {
        let scenario = Scenario::new().queue(queue("a", &[("h100", quota)])).queue(queue("b", &[("h100", 4 - quota)]));
        let holder = if running > 0 { job("a/running", running, 1) } else { job("b/running", 4, 1) };
        let why = scenario.then(holder).then(pi.clone()).why("a/pi");

        assert!(why.summary.contains(&format!("{lacks} of quota in flavor h100 (needs 3,")), "{}", why.summary);
        assert_eq!(why.current.blockers.iter().flat_map(|blocker| &blocker.quota).count(), 1);
    }
}

#[test]
fn an_elastic_workload_hears_what_its_minimum_lacks() {
    let why = Scenario::new()
        .queue(queue("a", &[("h100", 9)]))
        .then(job("a/running", 7, 1))
        .then(job("a/elastic", 20, 1).with("/spec/podSets/0/minCount", 5))
        .why("a/elastic");

    let lack = "even at its minimum of 5 pods, it is 3 GPUs short of quota in flavor h100 (needs 5, 2 free)";
    assert_eq!(why.summary, format!("a/elastic is waiting: {lack}."));
}

#[test]
fn a_flavor_without_nodes_says_whether_there_are_any() {
    let scenario = Scenario::new().racks(&[]).queue(queue("a", &[("h100", 8)])).then(job("a/w", 1, 1).within("rack"));
    assert!(scenario.why("a/w").summary.ends_with("it needs nodes of flavor h100, and there are no Nodes."));

    let labels = json!({"block": "b1", "rack": "r1", "kubernetes.io/hostname": "n"});
    let scenario =
        scenario.then(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": labels}}));
    let summary = scenario.why("a/w").summary;
    assert!(summary.ends_with("no Node has its labels (model=h100)."), "{summary}");
}

#[test]
fn fragmented_racks_name_the_largest_gang_that_would_fit() {
    let why = Scenario::new()
        .racks(&[3, 3])
        .queue(queue("a", &[("h100", 99)]))
        .then(job("a/one", 2, 8).within("rack"))
        .then(job("a/two", 2, 8).within("rack"))
        .then(job("a/three", 2, 8).within("rack"))
        .why("a/three");

    assert!(!why.current.never_fits);
    let room = &why.current.blockers[0].nodes[0];
    assert_eq!((room.largest.pods, room.largest.path.join("/"), room.largest_when_empty.pods), (1, "b1/r1".into(), 3));
    assert_eq!(why.current.holders.total, 2);
}

#[test]
fn every_flavor_says_what_rules_it_out() {
    let taints = json!({"nodeTaints": [{"key": "spot", "value": "true", "effect": "NoSchedule"}]});
    let why = Scenario::new()
        .now(object("ResourceFlavor", "spot", taints))
        .queue(queue("a", &[("h100", 4), ("spot", 4)]))
        .then(job("a/picky", 1, 1).with("/spec/podSets/0/template/spec/nodeSelector", json!({"model": "b200"})))
        .why("a/picky");

    assert!(why.current.never_fits);
    assert_eq!(
        why.current.flavors.iter().map(|f| f.reason.as_str()).collect::<Vec<_>>(),
        ["NodeSelector", "UntoleratedTaint"]
    );
}

#[test]
fn a_strict_queue_names_who_is_ahead() {
    let why = Scenario::new()
        .queue(queue("a", &[("h100", 4)]).with("/spec/queueingStrategy", "StrictFIFO"))
        .then(job("a/running", 2, 1))
        .then(job("a/big", 4, 1))
        .then(job("a/small", 1, 1))
        .why("a/small");

    assert_eq!(why.summary, "a/small is waiting: ClusterQueue a is StrictFIFO, so a/big must start first.");
}

#[test]
fn a_running_workload_says_why_it_cannot_grow() {
    let why = Scenario::new()
        .queue(queue("a", &[("h100", 4)]))
        .then(job("a/other", 1, 1))
        .then(job("a/elastic", 2, 1))
        .then(job("a/elastic", 4, 1))
        .why("a/elastic");

    assert_eq!((why.state, blockers(&why)[0]), (WorkloadState::Admitted, "InsufficientQuota"));
    assert_eq!(why.current.fixes.iter().find_map(|fix| fix.pods.as_ref()).unwrap().to, 3);
}

#[test]
fn a_workload_outside_any_queue_says_so() {
    let scenario = Scenario::new().then(job("a/lost", 1, 1)).then(job("a/paused", 1, 1).with("/spec/active", false));

    assert_eq!(scenario.why("a/lost").summary, "a/lost is waiting: its namespace has no LocalQueue a.");
    assert_eq!(scenario.why("a/paused").current.notes[0].reason.as_str(), "Inactive");
}
