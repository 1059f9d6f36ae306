//! A submitter cannot override what an admin has set.

use serde_json::json;
use tempfile::TempDir;
use usher_api::wire::{ApplyOptions, Report, Settings};
use usher_api::{Background, Client, ClientOptions, Config, Log, ManifestFile, Principal, Role, Server, tokens};
use usher_engine::model::Key;
use usher_replay::view::WorkloadView;

use crate::binary::list;
use crate::build::*;

struct Site {
    admin: Client,
    submitter: Client,
    _server: (Background, TempDir),
}

impl Site {
    /// With these objects, and a queue `q` of 8 GPUs.
    fn with(docs: impl IntoIterator<Item = Doc>) -> Site {
        let dir = TempDir::new().unwrap();
        let file = dir.path().join("tokens");
        let secrets =
            [(Role::Admin, Vec::new()), (Role::Submitter, vec!["default".to_owned()])].map(|(role, namespaces)| {
                tokens::create(&file, &Principal { name: role.to_string(), role, namespaces }).ok()
            });
        let server = Server::start(Config { tokens: Some(file), ..Config::new(Log::memory()) }).unwrap().spawn();
        let [admin, submitter] = secrets
            .map(|token| Client::new(server.url(), ClientOptions { token, ..ClientOptions::default() }).unwrap());
        let queue = queue("q", 8).preempts("LowerPriority");
        apply(&admin, [flavor("default"), queue, local_queue("q", "q")].into_iter().chain(docs)).unwrap();
        Site { admin, submitter, _server: (server, dir) }
    }

    /// Gives the fields that got a notice.
    #[track_caller]
    fn submit(&self, docs: impl IntoIterator<Item = Doc>) -> Vec<String> {
        apply(&self.submitter, docs).unwrap().notices.into_iter().map(|notice| notice.field).collect()
    }

    /// Also as a dry run, and nothing is logged.
    #[track_caller]
    fn assert_refused(&self, docs: impl IntoIterator<Item = Doc>, status: u16, words: &str) {
        let (files, head) = (files(docs), self.admin.head(None).unwrap().seq);
        for dry_run in [true, false] {
            let error = self.submitter.apply(&files, &ApplyOptions { dry_run, ..ApplyOptions::default() }).unwrap_err();
            let problem = error.problem().unwrap();
            assert!(problem.status == status && problem.detail.contains(words), "{problem:?}");
        }
        assert_eq!(self.admin.head(None).unwrap().seq, head);
    }

    fn view(&self, name: &str) -> WorkloadView {
        self.admin.workload(&Key::new("default", name), None).unwrap()
    }

    fn state(&self, name: &str) -> String {
        format!("{:?}", self.view(name).state)
    }
}

fn files(docs: impl IntoIterator<Item = Doc>) -> [ManifestFile; 1] {
    [ManifestFile { name: "in.json".into(), bytes: list(docs).to_string().into() }]
}

fn apply(client: &Client, docs: impl IntoIterator<Item = Doc>) -> Result<Report, usher_api::ClientError> {
    client.apply(&files(docs), &ApplyOptions::default())
}

fn pod_class(name: &str, value: i32) -> Doc {
    object("scheduling.k8s.io/v1", "PriorityClass", name).set("value", value)
}

#[test]
fn no_number_outranks_the_highest_class() {
    let site = Site::with([priority_class("production", 1000), pod_class("system-own", 2_000_000_000)]);
    site.assert_refused([workload("w", "q", 1).priority(1001)], 403, "above 1000");
    let named = json!({"kind": "WorkloadPriorityClass", "name": "production"});
    site.assert_refused([workload("w", "q", 1).priority(1001).set("spec.priorityClassRef", named)], 403, "above 1000");
    let compact = json!({"name": "w", "queue": "q", "priority": i32::MAX, "podSets": [{}]});
    let refused = site.submitter.submit(&serde_json::from_value(compact).unwrap()).unwrap_err();
    assert_eq!(refused.problem().unwrap().status, 403);

    site.submit([workload("w", "q", 1).priority(1000)]);
    site.assert_refused([workload("w", "q", 1).priority(1001)], 403, "above 1000");
    apply(&site.admin, [pod_class("urgent", 2000)]).unwrap();
    site.submit([workload("w", "q", 1).priority(2000)]);
}

#[test]
fn with_no_classes_numbers_stay_below_those_of_the_system() {
    let site = Site::with([]);
    site.submit([workload("w", "q", 1).priority(1_000_000_000)]);
    site.assert_refused([workload("w", "q", 1).priority(1_000_000_001)], 403, "priority");
}

#[test]
fn a_priority_that_an_admin_gave_does_not_extend_to_more_pods() {
    let raised = |count| gang("w", "q", [pods("main", count, 1)]).priority(5000);
    let site = Site::with([priority_class("production", 1000), raised(4)]);
    site.submit([raised(2).label("stage", "two")]);
    site.assert_refused([raised(3)], 403, "above 1000");
}

#[test]
fn a_priority_that_an_admin_gave_to_a_pod_stays_with_that_pod() {
    let critical = |group| grouped_pod("x", "q", group, 1).set("spec.priorityClassName", "system-node-critical");
    let group = pod_group("v", &[]).set("spec.priorityClassName", "system-node-critical");
    let site = Site::with([critical("g"), volcano_queue("default"), group]);
    site.submit([critical("g").label("stage", "two")]);
    let larger = critical("g").set("spec.containers", template(8)["spec"]["containers"].take());
    for more in [critical("mine"), larger, member("v", "main", 0)] {
        site.assert_refused([more], 403, "only an admin may use");
    }
}

#[test]
fn beside_cluster_queues_volcanos_default_is_open_only_once_applied() {
    let site = Site::with([volcano_queue("v")]);
    for work in [volcano_job("w", "default", 1, 1), pod_group("g", &[])] {
        site.assert_refused([work], 403, "no admin has applied");
    }
    apply(&site.admin, [volcano_queue("default")]).unwrap();
    site.submit([volcano_job("w", "default", 1, 1)]);
}

#[test]
fn the_system_classes_are_an_admins() {
    let (site, class) = (Site::with([volcano_queue("default")]), "system-node-critical");
    for doc in [
        job("j", "q", 1).set("spec.template.spec.priorityClassName", class),
        grouped_pod("p", "q", "g", 1).set("spec.priorityClassName", class),
        pod_group("g", &[]).set("spec.priorityClassName", class),
        volcano_job("v", "default", 1, 1).set("spec.priorityClassName", class),
    ] {
        site.assert_refused([doc], 403, class);
    }
}

#[test]
fn only_an_admin_reports_pods_as_done() {
    let whole = || gang("w", "q", [pods("main", 8, 1)]);
    let reclaimable = |count: u32| whole().set("status.reclaimablePods", json!([{"name": "main", "count": count}]));
    let ranks = whole().set("spec.podSets.0.template.metadata.annotations.usher/done-ranks", "0-6");
    let site = Site::with([]);
    site.submit([whole(), workload("next", "q", 1)]);
    for doc in [reclaimable(7), ranks] {
        assert_eq!((site.submit([doc]), site.state("next")), (vec!["status".to_owned()], "Pending".to_owned()));
    }

    apply(&site.admin, [reclaimable(1)]).unwrap();
    assert_eq!(site.state("next"), "Admitted");
    let head = site.admin.head(None).unwrap().seq;
    site.submit([whole()]);
    assert_eq!(site.admin.head(None).unwrap().seq, head, "the admin's report was undone");
}

#[test]
fn a_jobs_status_gives_no_quota_back_until_it_ends() {
    let site = Site::with([]);
    site.submit([job("j", "q", 8), workload("next", "q", 1)]);
    site.submit([job("j", "q", 8).set("status.succeeded", 7)]);
    assert_eq!(site.state("next"), "Pending");
    let ended = json!({"succeeded": 8, "conditions": [{"type": "Complete", "status": "True"}]});
    assert!(site.submit([job("j", "q", 8).set("status", ended)]).is_empty());
    assert_eq!(site.state("next"), "Admitted");
}

#[test]
fn the_pods_of_a_gang_succeed_together() {
    let member = |name| grouped_pod(name, "q", "g", 2);
    let done = |name| member(name).set("status.phase", "Succeeded");
    let site = Site::with([]);
    site.submit([member("a"), member("b")]);
    site.assert_refused([done("a")], 403, "while its gang goes on");
    site.assert_refused([grouped_pod("a", "other", "g", 2)], 409, "queue");
    site.submit([done("a"), done("b")]);
    assert_eq!(site.state("g"), "Finished");
}

#[test]
fn a_gangs_workload_is_not_written_directly() {
    Site::with([]).assert_refused([workload("w", "q", 1).annotate("usher/assembled", "true")], 403, "gang");
}

#[test]
fn pods_are_not_kept_from_being_victims() {
    let kept = |doc: Doc| doc.annotate("volcano.sh/preemptable", "false");
    let site = Site::with([
        volcano_queue("v").set("spec.deserved", json!({GPU: 1})),
        volcano_queue("default"),
        volcano_actions("preempt"),
    ]);
    assert_eq!(site.submit([kept(volcano_job("low", "v", 1, 1))]), ["volcano.sh/preemptable"]);
    assert_eq!(site.submit([kept(pod_group("g", &[])), kept(member("g", "main", 0))]), ["volcano.sh/preemptable"; 2]);
    apply(&site.admin, [pod_class("high", 1), volcano_job("high", "v", 1, 1).set("spec.priorityClassName", "high")])
        .unwrap();
    assert_eq!(site.state("low"), "Evicting");
}

#[test]
fn a_closed_queue_is_not_entered_by_an_edit() {
    let site = Site::with([volcano_queue("open"), volcano_queue("shut").set("status.state", "Closed")]);
    site.submit([volcano_job("j", "open", 1, 1), pod_group("g", &[]).set("spec.queue", "open")]);
    site.assert_refused([volcano_job("j", "shut", 1, 1)], 409, "closed");
    site.assert_refused([pod_group("g", &[]).set("spec.queue", "shut")], 409, "closed");
}

#[test]
fn a_pod_is_not_charged_less_than_it_takes() {
    let class = object("node.k8s.io/v1", "RuntimeClass", "vm").set("overhead.podFixed.cpu", 1);
    let site = Site::with([class]);
    let with = |field: &str, value| workload("w", "q", 1).set(&format!("spec.podSets.0.template.spec.{field}"), value);
    let overhead =
        |cpus| with("overhead", json!({"cpu": cpus})).set("spec.podSets.0.template.spec.runtimeClassName", "vm");
    site.assert_refused([overhead(0)], 403, "RuntimeClass");
    let container = "spec.podSets.0.template.spec.containers.0.resources.requests.cpu";
    let of_pod = |cpus| with("resources", json!({"requests": {"cpu": cpus}})).set(container, 4);
    site.assert_refused([of_pod(1)], 403, "less cpu");
    site.submit([overhead(1)]);
    site.submit([of_pod(4)]);
}

#[test]
fn a_rollout_does_not_put_off_a_preemption() {
    let rolling = |gpus| {
        gang("w", "q", [pods("many", 7, 1).at_least(1), pods("one", 1, gpus)]).annotate("usher/owner", "Deployment/w")
    };
    let site = Site::with([rolling(1)]);
    apply(&site.admin, [workload("urgent", "q", 2).priority(1)]).unwrap();
    site.assert_refused([rolling(0)], 403, "still stopping");

    let renamed = |one, other| gang("w", "q", [pods(one, 6, 1), pods(other, 1, 1)]);
    let site = Site::with([renamed("a", "b")]);
    site.submit([renamed("c", "b")]);
    site.assert_refused([renamed("c", "d")], 403, "still stopping");
}

#[test]
fn the_longest_grace_period_is_a_setting_and_why_gives_the_deadline() {
    let site = Site::with([]);
    let settings = Settings { max_grace_period: Some("2h".into()), ..Settings::default() };
    site.admin.set_settings(&settings).unwrap();
    assert_eq!(Settings { at: None, ..site.admin.settings(None).unwrap() }, settings);
    site.submit([workload("slow", "q", 8).grace(2_000_000_000)]);
    site.submit([workload("urgent", "q", 8).priority(1)]);

    let eviction = site.view("slow").eviction.unwrap();
    let deadline = eviction.deadline.unwrap();
    let [from, until] = [&eviction.time, &deadline].map(|time| usher_manifests::parse_time(time).unwrap());
    assert_eq!(until.since(from).0, 2 * 3600 * 1000);
    for name in ["slow", "urgent"] {
        let why = site.admin.why(&Key::new("default", name), None, usher_replay::why::Fixes::Skip).unwrap();
        assert!(json!(why).to_string().contains(&deadline), "{why:?}");
    }
}

#[test]
fn a_submitter_keeps_pods_away_only_in_its_own_namespace() {
    let site = Site::with([]);
    let wary = |field: &str, value| {
        gang("w", "q", [pods("main", 1, 1).avoiding("x", "zone").set(&format!("{ANTI_AFFINITY}.0.{field}"), value)])
    };
    site.assert_refused([wary("namespaceSelector", json!({}))], 403, "other namespaces");
    site.assert_refused([wary("namespaces", json!(["default", "other"]))], 403, "other namespaces");
    site.submit([wary("namespaces", json!(["default"]))]);
}
