use usher_api::wire::Settings;
use usher_replay::At;
use usher_replay::shadow::Shadow;
use usher_replay::why::Fixes;

use super::*;

const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
const HOST: &str = "kubernetes.io/hostname";

/// It observes two nodes of 7 CPUs, with quota for both.
fn observing(site: Site) -> Site {
    site.client.set_settings(&Settings { observe: true, wait_for_stop: true, ..Settings::default() }).unwrap();
    let site = site.with_cpus(14);
    let object =
        |kind, name, spec| json!({"apiVersion": KUEUE, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let node = |name| {
        let status =
            json!({"allocatable": {"cpu": 7, "pods": 10}, "conditions": [{"type": "Ready", "status": "True"}]});
        let metadata = json!({"name": name, "labels": {HOST: name, "pool": "p"}});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})
    };
    let topology = object("Topology", "hosts", json!({"levels": [{"nodeLabel": HOST}]}));
    let flavor = object("ResourceFlavor", "default", json!({"nodeLabels": {"pool": "p"}, "topologyName": "hosts"}));
    [topology, flavor, node("n1"), node("n2")].iter().for_each(|object| adopt(&site, object));
    site
}

fn adopt(site: &Site, object: &Value) {
    let options = ApplyOptions { adopt: true, ..ApplyOptions::default() };
    site.client.apply(&[file("cluster", &object.to_string())], &options).unwrap();
}

/// Each PodSet is a count of pods, and the CPUs of each.
fn waiting(name: &str, pod_sets: &[(u32, u32)]) -> Value {
    let pod_set = |&(count, cpus): &(u32, u32)| {
        let template = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": cpus}}}]}});
        let name = format!("of-{cpus}");
        json!({"name": name, "count": count, "template": template, "topologyRequest": {"preferred": HOST}})
    };
    let spec = json!({"queueName": "q", "priority": 0, "podSets": pod_sets.iter().map(pod_set).collect::<Value>()});
    json!({"apiVersion": KUEUE, "kind": "Workload", "metadata": key(name), "spec": spec})
}

/// With one pod on each of the nodes.
fn running(name: &str, cpus: u32, nodes: &[&str]) -> Value {
    let mut workload = waiting(name, &[(nodes.len() as u32, cpus)]);
    let domains: Value = nodes.iter().map(|node| json!({"values": [node], "count": 1})).collect();
    let placed = json!({"levels": [HOST], "domains": domains});
    let assignment = json!({"name": format!("of-{cpus}"), "flavors": {"cpu": "default"}, "topologyAssignment": placed});
    workload["status"] = json!({
        "admission": {"clusterQueue": "cq", "podSetAssignments": [assignment]},
        "conditions": [{"type": "Admitted", "status": "True"}],
    });
    workload
}

fn findings(shadow: &Shadow) -> Vec<(&str, &str)> {
    shadow.differences.iter().map(|found| (&*found.workload, found.reason.as_str())).collect()
}

#[test]
fn a_waiting_gang_that_fits_only_as_a_whole_is_found_and_nothing_is_written() {
    let site = observing(Site::new());
    adopt(&site, &waiting("a/too-large", &[(1, 8)]));
    let before = site.head();
    adopt(&site, &waiting("a/mixed", &[(2, 3), (4, 2)]));
    let head = site.head();

    let shadow = site.client.shadow(None, None).unwrap();
    assert_eq!(findings(&shadow), [("a/mixed", "WouldAdmit")]);
    assert!(shadow.summary.starts_with("usher would admit 1 (1 gang) of 2 waiting workloads"), "{}", shadow.summary);
    assert_eq!(findings(&site.client.shadow(Some(At::Record(before)), None).unwrap()), []);
    assert_eq!((site.head(), site.state("a/mixed")), (head, "Pending".to_owned()));
}

#[test]
fn each_admission_is_decided_again_on_the_state_in_which_it_was_made() {
    let site = observing(Site::new());
    adopt(&site, &running("a/spread", 2, &["n1", "n2"]));
    adopt(&site, &running("a/agreed", 5, &["n2"]));
    adopt(&site, &running("a/overdrawn", 6, &["n1"]));

    let shadow = site.client.shadow(None, None).unwrap();
    assert_eq!(findings(&shadow), [("a/overdrawn", "WouldNotAdmit"), ("a/spread", "Tighter")]);
    assert_eq!((shadow.running, shadow.compared), (3, 3));
    assert_eq!(site.client.shadow(None, Some(0)).unwrap().compared, 0);
    assert_eq!(refusal(site.client.shadow(None, Some(1001))).field.as_deref(), Some("admissions"));

    let why = site.client.why(&key("a/agreed"), None, Fixes::Prove).unwrap();
    assert!(why.recorded.is_none() && why.summary.ends_with("(a reconstruction)."), "{}", why.summary);
}

#[test]
fn pods_on_a_failed_node_would_move_or_be_evicted() {
    let site = observing(Site::new());
    adopt(&site, &running("a/fits-elsewhere", 1, &["n1"]));
    adopt(&site, &running("a/does-not", 6, &["n1"]));
    adopt(&site, &running("a/spared", 5, &["n2"]));
    site.client.delete(usher_engine::model::Kind::Node, &Key::global("n1"), false).unwrap();
    let shadow = site.client.shadow(None, Some(0)).unwrap();
    assert_eq!(findings(&shadow), [("a/does-not", "WouldEvict"), ("a/fits-elsewhere", "WouldMove")]);
}

#[test]
fn a_reader_of_one_namespace_is_not_told_the_victims_in_another() {
    let keys = Keys::new();
    let site = observing(keys.site());
    adopt(&site, &running("b/secret", 7, &["n1", "n2"]));
    let mut urgent = waiting("a/urgent", &[(1, 1)]);
    urgent["spec"]["priority"] = 1.into();
    adopt(&site, &urgent);
    assert_eq!(site.client.shadow(None, None).unwrap().differences[0].evicts, ["b/secret"]);

    let token = format!("Bearer {}", keys.create("team-a", Role::Viewer, &["a"]));
    let text = site.call("GET /v1/shadow", &[("Authorization", &token)], "").text;
    assert!(text.contains("after preempting 1 workload") && !text.contains("secret"), "{text}");
}

#[test]
fn a_log_that_usher_schedules_has_nothing_to_compare() {
    let site = Site::new();
    site.submit("a/own", 1);
    assert!(site.client.shadow(None, None).unwrap().summary.contains("nothing to compare"));
}
