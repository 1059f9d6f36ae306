//! Pods that host ports, anti-affinity and exclusive topology keep apart.

use fastrand::Rng;
use serde_json::Value;

use crate::harness::*;
use WaitReason::*;

const OF_JOB_SET: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";

/// Racks `r1` and on, with nodes `r1-n1` and on of these sizes.
fn racks(racks: &[&[u32]]) -> Scenario {
    let of_rack = |(rack, sizes): (usize, &&[u32])| {
        Vec::from_iter((1..).zip(*sizes).map(|(at, &gpus)| node(&format!("r{rack}-n{at}"), &format!("r{rack}"), gpus)))
    };
    Scenario::on_racks((1..).zip(racks).flat_map(of_rack).chain([queue("q", 1000).preempts("LowerPriority")]))
}

fn one(name: &str, pod_set: Doc) -> Doc {
    gang(name, "q", [pod_set])
}

fn single() -> Doc {
    pods("main", 1, 1)
}

fn sorted(mut nodes: Vec<String>) -> Vec<String> {
    nodes.sort();
    nodes
}

fn racks_of(cluster: &Scenario, name: &str) -> Vec<String> {
    cluster.nodes(name).iter().map(|node| node[..2].to_owned()).collect()
}

/// Each replicated Job has a name, replicas, and pods of so many GPUs in each.
fn job_set(name: &str, jobs: &[(&str, u32, u32, u32)]) -> Doc {
    let job = |&(name, replicas, pods, gpus): &(&str, u32, u32, u32)| json!({"name": name, "replicas": replicas, "template": {"spec": {"parallelism": pods, "template": template(gpus)}}});
    let doc = object("jobset.x-k8s.io/v1alpha2", "JobSet", name).label(QUEUE_LABEL, "q");
    doc.set("spec.replicatedJobs", Vec::from_iter(jobs.iter().map(job)))
}

fn exclusive(name: &str, jobs: &[(&str, u32, u32, u32)]) -> Doc {
    job_set(name, jobs).annotate(OF_JOB_SET, "rack")
}

#[test]
fn pods_that_avoid_their_own_label_or_take_a_port_get_a_node_each() {
    for apart in [pods("main", 3, 1).app("x").avoiding("x", HOST), pods("main", 3, 1).on_port(json!({"hostPort": 80}))]
    {
        let mut cluster = racks(&[&[8, 8]]);
        cluster.apply(one("w", apart));
        cluster.assert_waiting("w", NoPlacement);
        cluster.apply(node("r2-n1", "r2", 1));
        assert_eq!(cluster.nodes("w"), ["r1-n1", "r1-n2", "r2-n1"]);
    }
}

#[test]
fn ports_clash_by_number_protocol_and_address() {
    let port = |protocol: &str, address: &str| json!({"hostPort": 80, "protocol": protocol, "hostIP": address});
    let on = |port: Value| single().on_port(port);
    let in_init = |policy: Option<&str>| {
        single().set("template.spec.initContainers", json!([{"restartPolicy": policy, "ports": [{"hostPort": 80}]}]))
    };
    let cases = [
        (port("TCP", ""), on(json!({"hostPort": 80})), true),
        (port("TCP", ""), on(json!({"hostPort": 81})), false),
        (port("TCP", ""), on(port("UDP", "")), false),
        (port("UDP", "10.0.0.1"), on(port("UDP", "0.0.0.0")), true),
        (port("TCP", ""), on(port("TCP", "10.0.0.1")), true),
        (port("TCP", "10.0.0.1"), on(port("TCP", "10.0.0.1")), true),
        (port("TCP", "10.0.0.1"), on(port("TCP", "10.0.0.2")), false),
        (port("TCP", ""), on(json!({"containerPort": 80})), false),
        (port("TCP", ""), on(json!({"containerPort": 80})).set("template.spec.hostNetwork", true), true),
        (port("TCP", ""), in_init(None), false),
        (port("TCP", ""), in_init(Some("Always")), true),
    ];
    for (first, second, clash) in cases {
        let mut cluster = racks(&[&[8]]);
        cluster.apply_all([one("a", on(first.clone())), one("b", second.clone())]);
        assert_eq!(cluster.running().len(), if clash { 1 } else { 2 }, "{first} and {second:?}");
        cluster.finish("a");
        cluster.assert_running("b");
    }
}

#[test]
fn anti_affinity_binds_whichever_pod_comes_first() {
    let (wary, avoided) = (single().avoiding("db", HOST), single().app("db"));
    for (first, second) in [(wary.clone(), avoided.clone()), (avoided, wary)] {
        let mut cluster = racks(&[&[8]]);
        cluster.apply(one("a", first));
        cluster.apply(one("b", second));
        cluster.assert_waiting("b", NoPlacement);
        cluster.finish("a");
        cluster.assert_running("b");
    }
}

#[test]
fn a_workload_that_nobody_avoids_is_not_parked_with_one_that_somebody_does() {
    let mut cluster = racks(&[&[8]]);
    cluster.apply(one("wary", single().avoiding("db", HOST)));
    cluster.apply_all([one("db", single().app("db")), one("web", single().app("web"))]);
    cluster.apply(one("later", single()));
    cluster.assert_waiting("db", NoPlacement);
    assert_eq!(cluster.running(), ["later", "wary", "web"]);
}

#[test]
fn heads_of_one_cycle_keep_clear_of_each_other() {
    let mut cluster = racks(&[&[4, 8]]);
    cluster.apply(queue("other", 8));
    cluster.apply_all([one("a", single().app("db")), gang("b", "other", [single().avoiding("db", HOST)])]);
    assert_eq!(sorted([cluster.nodes("a"), cluster.nodes("b")].concat()), ["r1-n1", "r1-n2"]);
}

#[test]
fn a_term_reaches_the_namespaces_that_it_names() {
    let term = format!("{ANTI_AFFINITY}.0");
    let outsider = pod("db", 0).label("app", "db").set("metadata.namespace", "data").set("spec.nodeName", "r1-n1");
    let cases = [
        ("namespaces", json!([]), false),
        ("namespaces", json!(["data"]), true),
        ("namespaceSelector", json!({}), true),
        ("namespaceSelector", json!({"matchLabels": {"kubernetes.io/metadata.name": "data"}}), true),
        ("namespaceSelector", json!({"matchLabels": {"tier": "web"}}), false),
    ];
    for (field, value, reaches) in cases {
        let mut cluster = racks(&[&[8]]);
        cluster.apply_all([
            outsider.clone(),
            one("w", single().avoiding("db", HOST).set(&format!("{term}.{field}"), value.clone())),
        ]);
        assert_eq!(cluster.running().is_empty(), reaches, "{field}: {value}");
    }

    let mut cluster = racks(&[&[8]]);
    let wary = single().avoiding("db", HOST).set(&format!("{term}.namespaceSelector.matchLabels.tier"), "gold");
    cluster.apply_all([object("v1", "Namespace", "data").label("tier", "gold"), outsider, one("w", wary)]);
    cluster.assert_waiting("w", NoPlacement);
    cluster.apply(object("v1", "Namespace", "data"));
    cluster.assert_running("w");
}

#[test]
fn an_outside_pod_keeps_others_out_of_its_domain() {
    let mut cluster = racks(&[&[8, 8], &[1]]);
    let spec = pods("main", 1, 0).avoiding("x", "rack").0["template"]["spec"].take();
    cluster.apply(pod("guard", 0).set("spec", spec).set("spec.nodeName", "r1-n2"));
    cluster.apply(one("w", pods("main", 2, 1).app("x")));
    cluster.assert_waiting("w", NoPlacement);
    cluster.delete(Kind::Pod, "guard");
    cluster.assert_running("w");
}

#[test]
fn a_job_is_selected_by_the_labels_that_its_controller_adds() {
    let by_name = |name: &str| json!([{"topologyKey": HOST, "labelSelector": {"matchLabels": {"job-name": name}}}]);
    let by_key =
        json!([{"topologyKey": HOST, "labelSelector": {}, "matchLabelKeys": ["batch.kubernetes.io/controller-uid"]}]);
    let mut cluster = racks(&[&[8, 8]]);
    for (name, terms) in [("a", by_name("a")), ("b", by_key)] {
        cluster.apply(job(name, "q", 2).set(&format!("spec.{ANTI_AFFINITY}"), terms));
        assert_eq!(cluster.nodes(name), ["r1-n1", "r1-n2"]);
    }
    cluster.apply(job("c", "q", 1).set(&format!("spec.{ANTI_AFFINITY}"), by_name("b")));
    cluster.assert_waiting("c", NoPlacement);
}

#[test]
fn the_pods_of_a_group_stay_one_pod_set_whatever_their_labels() {
    let spec = single().avoiding("x", HOST).0["template"]["spec"].take();
    let member =
        |name: &str| grouped_pod(name, "q", "g", 2).label("app", "x").label("own", name).set("spec", spec.clone());
    let mut cluster = racks(&[&[8, 8]]);
    cluster.apply_all([member("g-0"), member("g-1")]);
    assert_eq!(cluster.counts("g"), [("main", 2)]);
    assert_eq!(cluster.nodes("g"), ["r1-n1", "r1-n2"]);
}

#[test]
fn many_alike_pod_sets_on_one_port_get_a_node_each() {
    let mut cluster = racks(&[&[8; 6]]);
    let pod_set = |at| pods(&format!("p{at}"), 1, 1).on_port(json!({"hostPort": if at < 6 { 80 } else { 81 }}));
    cluster.apply(gang("w", "q", (0..8).map(pod_set)));
    assert_eq!(sorted(cluster.nodes("w")[..6].to_vec()), Vec::from_iter((1..=6).map(|at| format!("r1-n{at}"))));
}

#[test]
fn added_and_replaced_pods_keep_clear_of_those_that_stay() {
    let apart = |count| one("w", pods("main", count, 1).on_port(json!({"hostPort": 80})));
    let mut cluster = racks(&[&[8, 8, 8, 8]]);
    cluster.apply(apart(2));
    cluster.apply(apart(3));
    assert_eq!(cluster.nodes("w"), ["r1-n1", "r1-n2", "r1-n3"]);
    cluster.delete(Kind::Node, "r1-n2");
    assert_eq!(cluster.nodes("w"), ["r1-n1", "r1-n4", "r1-n3"]);
}

#[test]
fn preemption_takes_just_the_workload_that_is_in_the_way() {
    let on_port = || single().on_port(json!({"hostPort": 80}));
    let cases = [
        (on_port(), on_port()),
        (single().app("x"), single().avoiding("x", HOST)),
        (single().avoiding("x", "rack"), single().app("x")),
    ];
    for (blocker, urgent) in cases {
        let mut cluster = racks(&[&[8]]);
        cluster.apply(one("blocker", blocker).priority(2).grace(30));
        cluster.apply(one("bystander", single()).priority(1));
        cluster.apply(one("urgent", urgent).priority(9));
        cluster.assert_waiting("urgent", WaitingForVictims);
        cluster.confirm_stopped("blocker");
        assert_eq!((cluster.evictions(), cluster.running()), (vec!["blocker"], vec!["bystander", "urgent"]));
    }
}

#[test]
fn a_port_is_reclaimed_from_among_many_borrowers() {
    let mut cluster = Scenario::on_racks([
        node("n1", "r1", 100),
        queue("a", 100).within("all").reclaims("Any"),
        queue("b", 0).within("all"),
    ]);
    cluster.apply(gang("blocker", "b", [single().on_port(json!({"hostPort": 80}))]).priority(5).grace(0));
    cluster.apply_all((0..70).map(|at| workload(&format!("bulk{at}"), "b", 1)));
    cluster.apply(gang("urgent", "a", [single().on_port(json!({"hostPort": 80}))]));
    cluster.assert_running("urgent");
    assert_eq!(cluster.evictions(), ["blocker"]);
}

#[test]
fn a_workload_of_another_flavor_is_preempted_for_its_port() {
    let on_port = || single().on_port(json!({"hostPort": 80}));
    let flavors = [("default", 1), ("spot", 1)];
    let mut cluster = Scenario::on_racks([
        placing_flavor("spot"),
        node("n1", "r1", 8),
        queue("q", 0).flavors(&flavors).preempts("LowerPriority"),
    ]);
    cluster.apply(one("first", single()).priority(9));
    cluster.apply(one("blocker", on_port()).grace(0));
    cluster.finish("first");
    cluster.apply(queue("q", 0).flavors(&[("default", 1), ("spot", 0)]).preempts("LowerPriority"));
    cluster.apply(one("urgent", on_port()).priority(5));
    assert_eq!((cluster.evictions(), cluster.flavor_of("urgent")), (vec!["blocker"], "default"));
}

#[test]
fn each_exclusive_job_gets_a_rack_of_its_own() {
    let mut cluster = racks(&[&[8, 8], &[1], &[1, 1]]);
    cluster.apply(exclusive("w", &[("workers", 3, 2, 1)]));
    cluster.assert_waiting("w", NoPlacement);
    cluster.apply(node("r2-n2", "r2", 1));
    assert_eq!(racks_of(&cluster, "w"), ["r1", "r1", "r2", "r2", "r3", "r3"]);

    // Other JobSets are kept out whether or not they ask for the same, and other pods are not.
    cluster.apply_all([job_set("plain", &[("workers", 1, 1, 1)]), job("job", "q", 1)]);
    cluster.assert_waiting("plain", NoPlacement);
    cluster.assert_running("job");
}

#[test]
fn a_small_job_leaves_a_large_one_the_only_rack_that_holds_it() {
    // The first Job fits best in the rack that the second needs.
    let mut cluster = racks(&[&[4], &[3, 3]]);
    cluster.apply(exclusive("w", &[("small", 1, 1, 3), ("large", 1, 1, 4)]));
    assert_eq!(racks_of(&cluster, "w"), ["r2", "r1"]);
}

#[test]
fn a_rack_is_free_once_its_occupants_node_is_labelled_for_another() {
    let mut cluster = racks(&[&[2, 1]]);
    cluster.apply(exclusive("first", &[("workers", 1, 1, 2)]));
    cluster.apply(exclusive("w", &[("workers", 1, 1, 1)]));
    cluster.assert_waiting("w", NoPlacement);
    cluster.apply(node("r1-n1", "r2", 2).set("spec.unschedulable", true));
    cluster.assert_running("w");
}

#[test]
fn a_job_that_is_not_exclusive_stays_out_of_the_racks_of_those_that_are() {
    let mixed = job_set("w", &[("driver", 2, 1, 1), ("workers", 2, 1, 1)]);
    let mixed = mixed.set("spec.replicatedJobs.1.template.metadata.annotations", json!({OF_JOB_SET: "rack"}));
    let mut cluster = racks(&[&[2], &[3]]);
    cluster.apply(mixed);
    cluster.assert_waiting("w", NoPlacement);
    cluster.apply(node("r3-n1", "r3", 8));
    assert_eq!(racks_of(&cluster, "w"), ["r3", "r3", "r1", "r2"]);
}

#[test]
fn exclusive_jobs_are_together_in_a_level_that_is_required_or_preferred() {
    for how in ["required", "preferred"] {
        let nodes = [("r1", "b1", 1), ("r2", "b2", 8), ("r3", "b2", 8)];
        let nodes = nodes.map(|(rack, block, gpus)| node(&format!("{rack}-n1"), rack, gpus).label("block", block));
        let mut cluster =
            Scenario::with([topology(&["block", "rack", HOST]), placing_flavor("default"), queue("q", 9)]);
        cluster.apply_all(nodes);
        let asks = json!({format!("kueue.x-k8s.io/podset-{how}-topology"): "block"});
        cluster.apply(
            exclusive("w", &[("workers", 2, 1, 1)])
                .set("spec.replicatedJobs.0.template.spec.template.metadata.annotations", asks),
        );
        assert_eq!(racks_of(&cluster, "w"), ["r2", "r3"], "{how}");
    }
}

#[test]
fn a_lost_pod_returns_to_its_rack_and_a_lost_job_takes_a_free_one() {
    let mut cluster = racks(&[&[1, 1, 1], &[2], &[9]]);
    cluster.apply(exclusive("w", &[("workers", 2, 2, 1)]));
    cluster.delete(Kind::Node, "r1-n1");
    assert_eq!(cluster.nodes("w"), ["r1-n3", "r1-n2", "r2-n1", "r2-n1"]);
    cluster.apply(node("r1-n4", "r1", 2));
    cluster.delete(Kind::Node, "r2-n1");
    assert_eq!(cluster.nodes("w"), ["r1-n3", "r1-n2", "r3-n1", "r3-n1"]);
}

#[test]
fn an_exclusive_job_preempts_only_the_job_sets_in_its_rack() {
    let mut cluster = racks(&[&[8, 8]]);
    cluster.apply_all([priority_class("high", 9), job_set("other", &[("workers", 1, 1, 1)]), job("job", "q", 1)]);
    cluster.apply(exclusive("w", &[("workers", 1, 2, 1)]).label("kueue.x-k8s.io/priority-class", "high"));
    cluster.pass(60);
    assert_eq!((cluster.evictions(), cluster.running()), (vec!["other"], vec!["job", "w"]));
}

#[test]
fn each_group_of_an_exclusive_leader_worker_set_gets_a_rack_of_its_own() {
    let group = json!({"size": 3, "leaderTemplate": template(1), "workerTemplate": template(1)});
    let set = object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "s").label(QUEUE_LABEL, "q");
    let set = set.annotate("leaderworkerset.sigs.k8s.io/exclusive-topology", "rack");
    let mut cluster = racks(&[&[1], &[2, 1], &[8, 8], &[2]]);
    cluster.apply(set.set("spec", json!({"replicas": 3, "leaderWorkerTemplate": group})));
    assert_eq!([racks_of(&cluster, "s-0"), racks_of(&cluster, "s-1")], [["r2"; 3], ["r3"; 3]]);
    cluster.assert_waiting("s-2", NoPlacement);
}

#[test]
fn a_flavor_without_a_topology_leaves_it_all_to_kube_scheduler() {
    let cluster = Scenario::with([queue("q", 8), exclusive("w", &[("workers", 2, 2, 1)])]);
    cluster.assert_running("w");
}

#[test]
fn a_gang_with_conflicts_by_node_is_admitted_exactly_when_some_placement_exists() {
    let mut admitted = 0;
    for seed in 0..120 {
        let mut rng = Rng::with_seed(seed);
        let mut free: Vec<u32> = (0..rng.usize(2..5)).map(|_| rng.u32(1..7)).collect();
        let sets = rng.usize(2..4);
        // Each has a count, GPUs, and the PodSet that it avoids, if there is such a one.
        let sets: Vec<_> = (0..sets).map(|_| (rng.u32(1..4), rng.u32(1..3), rng.usize(..=sets))).collect();
        let is_grouped = rng.bool();
        let pod_set = |(at, &(count, gpus, avoids)): (usize, &(u32, u32, usize))| {
            let doc = pods(&format!("p{at}"), count, gpus).app(&format!("p{at}")).avoiding(&format!("p{avoids}"), HOST);
            if is_grouped && at < 2 { doc.required("rack").set("topologyRequest.podSetGroupName", "g") } else { doc }
        };
        let mut cluster = racks(&[&free]);
        cluster.apply(gang("w", "q", sets.iter().enumerate().map(pod_set)));
        let exists = can_place(&sets, &mut free, &mut Vec::new());
        assert_eq!(cluster.running().len(), usize::from(exists), "seed {seed}");
        admitted += usize::from(exists);
    }
    assert!((20..100).contains(&admitted), "{admitted} fit, so one side is hardly tried");
}

/// Tries every node for every pod. `placed` has the PodSet and node of each so far.
fn can_place(sets: &[(u32, u32, usize)], free: &mut [u32], placed: &mut Vec<(usize, usize)>) -> bool {
    let mut pods = sets.iter().enumerate().flat_map(|(at, set)| std::iter::repeat_n(at, set.0 as usize));
    let Some(set) = pods.nth(placed.len()) else { return true };
    let (_, gpus, avoids) = sets[set];
    (0..free.len()).any(|node| {
        let clashes = |&(other, at): &(usize, usize)| at == node && (avoids == other || sets[other].2 == set);
        if free[node] < gpus || placed.iter().any(clashes) {
            return false;
        }
        free[node] -= gpus;
        placed.push((set, node));
        let found = can_place(sets, free, placed);
        placed.pop();
        free[node] += gpus;
        found
    })
}
