//! The pages, in a real browser.

use tempfile::TempDir;
use usher_engine::model::{Kind, QueueRef};

use super::browser::{Browser, ENTER, HOME};
use super::*;

#[test]
#[ignore = "needs chromedriver"]
fn the_incident_from_the_overview_to_a_what_if() {
    let server = serve(morning());
    let browser = Browser::open(server.url());
    browser.sees(".live[aria-pressed=true]", "Live");
    browser.sees("main", "research/moe-probe");

    browser.press(&format!("t09:30{ENTER}"));
    browser.sees("main", "Nothing is waiting");
    assert!(browser.url().ends_with("/?at=2026-03-02T09:30:00Z"));

    browser.click(".marks .Preemption");
    browser.sees("#position", "cycle 16");
    browser.follow("Timeline");
    browser.sees(".gantt", "preempted 3");
    assert_eq!(browser.texts(".gantt .link").len(), 3);

    browser.follow("research/sweep-4");
    browser.sees("h1 .badge", "Evicting");
    browser.click("#preemptor a");
    browser.sees("h1", "pretrain/lm-70b");
    browser.visit(&browser.url());
    browser.sees("h1 .badge", "Pending");

    browser.follow("cycle 16");
    browser.sees("tbody tr", "Waiting for victims");
    browser.click("#replay");
    browser.sees("#proof .badge", "Identical");
    let digest = client(&server, None).cycle(16).unwrap().digest;
    assert_eq!(browser.texts(".digest"), [&*digest; 2]);

    browser.follow("What if");
    browser.click(".list li:nth-child(1) input");
    browser.click(".list li:nth-child(2) input");
    browser.click("#run");
    browser.sees("#outcome", "3 are spared an eviction");
    assert_eq!(browser.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs chromedriver"]
fn the_keyboard_moves_through_time_and_live_follows_the_log() {
    let server = serve(morning());
    let browser = Browser::open(&format!("{}/cycles/16", server.url()));
    browser.sees("#position", "cycle 16");
    browser.press("]");
    browser.sees("h1", "Cycle 17");
    browser.press("[");
    browser.sees("h1", "Cycle 16");

    browser.follow("Workloads");
    browser.sees("tbody", "research/sweep-4");
    browser.type_in("[type=range]", HOME);
    browser.sees("main", "inference/chat");
    browser.sees(".live[aria-pressed=false] ~ #position", "cycle 2 ");
    browser.press("/mine");
    browser.sees("main", "No workload matches");

    browser.press("l");
    browser.sees(".live[aria-pressed=true]", "Live");
    submit(&server, "research/mine", 1);
    browser.sees("tbody", "research/mine");
    assert_eq!(browser.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs chromedriver"]
fn a_node_leads_to_its_workloads_ranks_and_a_quota_can_be_edited() {
    let server = serve(morning());
    let browser = Browser::open(&format!("{}/topology", server.url()));
    browser.sees(".map .failed", "a-r2-n2");
    browser.click("[data-node=b-r1-n3]");
    browser.follow("1 rank");
    browser.sees("[data-node=b-r1-n4]", "rank 3");
    assert_eq!(browser.texts(".holds").len(), 4);

    browser.visit(&format!("{}/whatif?at=2026-03-02T09:39:00Z", server.url()));
    browser.sees("main", "Choose a change");
    browser.type_in("[name=queue]", "pretrain");
    browser.type_in("[name=nominal]", &format!("8{ENTER}"));
    browser.sees("#outcome", "nominalQuota of nvidia.com/gpu on h100: 48 -> 8");
    browser.sees(".sides", "pretrain/lm-70b");
    assert_eq!(browser.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs chromedriver"]
fn a_token_opens_only_its_own_namespaces() {
    let dir = TempDir::new().unwrap();
    let (server, token) = guarded_morning(dir.path());
    let browser = Browser::open(&format!("{}/workloads", server.url()));
    browser.type_in("#token", &format!("usher_unknown{ENTER}"));
    browser.sees("[role=alert]", "That token is unknown");
    browser.type_in("#token", &format!("{token}{ENTER}"));
    browser.follow("research/sweep-4");
    browser.sees("#preemptor", "(another namespace)");

    assert!(!browser.texts("main")[0].replace('\n', "").contains(")(another"));
    browser.visit(&format!("{}/workloads/pretrain/lm-70b", server.url()));
    browser.sees("main [role=alert]", "pretrain");
    browser.click(".bar button:last-child");
    browser.sees("h1", "Sign in");
}

/// Manifests with such text are refused, but a log or a bundle may come from anywhere.
#[test]
#[ignore = "needs chromedriver"]
fn markup_in_labels_and_messages_shows_as_text() {
    const MARKUP: &str = "<marquee><img src=x onerror=alert(1)>&amp;";
    let workload = "{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, metadata: {namespace: research, name: odd}, \
        spec: {queueName: gpu, podSets: [{name: main, count: 1, template: {spec: {containers: [{name: c}]}}}]}}";
    let server = serve(morning_with(workload, |change| match change {
        Change::Submit { workload, .. } => {
            workload.labels.insert("note".into(), MARKUP.into());
            workload.spec.terms.queue = QueueRef::Local(MARKUP.into());
        }
        Change::Apply(node) if node.kind() == Kind::Node && node.key.name == "c-r1-n4" => {
            node.labels.insert("rack".into(), MARKUP.into());
        }
        _ => {}
    }));
    let browser = Browser::open(server.url());
    for (path, selector) in [
        ("/workloads/research/odd", ".facts code"),
        ("/workloads/research/odd", ".lead"),
        ("/workloads", "td:last-child"),
        ("/topology", ".domain a"),
        ("/topology?node=c-r1-n4", "aside code"),
        ("/?at=%3Cmarquee%3E%3Cimg+src%3Dx+onerror%3Dalert(1)%3E%26amp;", "[role=alert]"),
    ] {
        browser.visit(&format!("{}{path}", server.url()));
        browser.sees(selector, MARKUP);
        assert!(browser.texts("marquee").is_empty(), "{path}");
    }
}
