//! Charts, tables and forms show what is so.

use super::browser::ENTER;
use super::*;

#[test]
#[ignore = "needs chromedriver"]
fn a_hover_names_its_sample_and_a_bar_its_true_start() {
    let server = serve(morning());
    let browser = open(&server, "/?search=research&flavor=h100");
    browser.sees("figcaption", "research");
    // The pointer is at 09:43, and nothing happened after 09:40.
    browser.point(Some(".chart svg"), &[]);
    browser.sees(".reading", " of 40 at 2026-03-02 09:40:00");
    browser.visit(&format!("{}/timeline?at=2026-03-02T09:55:00Z&span=10m&search=sweep-4", server.url()));
    browser.sees(".gantt title", "Admitted from 2026-03-02 09:16:00 for 44m");
}

#[test]
#[ignore = "needs chromedriver"]
fn the_charts_follow_the_table_and_keep_their_resource() {
    let cpus = "{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: zz-cpus}, spec: {resourceGroups: \
        [{coveredResources: [cpu], flavors: [{name: a100, resources: [{name: cpu, nominalQuota: 9}]}]}]}}";
    let server = serve(morning_with(cpus, |_| {}));
    let browser = open(&server, "/?search=RE");
    browser.sees("figcaption", "pretrain");
    assert_eq!(
        browser.value("[...new Set($$('figcaption strong').map((it) => it.innerText))]"),
        json!(["inference", "pretrain", "research"])
    );
    browser.visit(&format!("{}/?search=zz", server.url()));
    browser.sees(".empty", "no quota or usage of nvidia.com/gpu");
    browser.choose("resource", "cpu");
    browser.sees("figcaption", "zz-cpus");
}

#[test]
#[ignore = "needs chromedriver"]
fn a_queues_counts_are_its_own_and_so_is_its_list() {
    let namesake = "{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {namespace: pretrain, name: research}, \
        spec: {clusterQueue: pretrain}}";
    let server = serve(morning_with(namesake, |_| {}));
    let work =
        r#"{"namespace":"pretrain","name":"other","queue":"research","podSets":[{"requests":{"nvidia.com/gpu":99}}]}"#;
    write(&server, "POST /v1/workloads", work);
    let browser = open(&server, "/?search=research");
    browser.sees("tbody tr", "h100");
    assert_eq!(browser.value("$('tbody tr').innerText.split(/\\s+/).filter(Boolean)"), json!(["research", "5", "3"]));
    browser.follow("3");
    browser.sees("tbody", "research/moe-probe");
    assert_eq!(browser.texts("tbody tr").len(), 3);
}

#[test]
#[ignore = "needs chromedriver"]
fn topology_shows_taints_and_reservations_and_finds_nodes_and_flavors() {
    let server = serve(morning_with("", |change| {
        if let Change::Apply(usher_engine::model::Object { key, spec: usher_engine::model::Spec::Node(node), .. }) =
            change
            && key.name == "c-r1-n4"
        {
            let effect = usher_engine::model::TaintEffect::NoExecute;
            node.taints.push(usher_engine::model::Taint { key: "broken".into(), value: "".into(), effect });
        }
    }));
    let browser = open(&server, "/topology");
    browser.sees(".failed[data-node=c-r1-n4]", "NoExecute");
    browser.sees("#reservations", "research/vision starts at about 2026-03-02");
    assert_eq!(browser.texts(".map .Reserved").len(), 3);
    browser.type_in("[name=node]", &format!("B-R2-N3{ENTER}"));
    browser.sees("aside h2", "b-r2-n3");
    browser.choose("flavor", "a100");
    browser.finds("$$('[data-node]').length === 4");
    browser.follow("Timeline");
    browser.sees("rect.Reserved title", "Room is held for it since 2026-03-02 10:26:00");
    assert_eq!(browser.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs chromedriver"]
fn a_what_if_is_pinned_never_stale_and_moves_no_edit_in_silence() {
    let server = serve(morning());
    let browser = open(&server, "/whatif?at=2026-03-02T09:50:00Z");
    browser.type_in("[name=queue]", "research");
    browser.finds("$('[name=flavor]').value === 'h100' && $('[name=resource]').value === 'nvidia.com/gpu'");
    browser.type_in("[name=nominal]", &format!("64{ENTER}"));
    browser.sees("#outcome", "at 2026-03-02 09:48:30");
    let head = client(&server, None).head(None).unwrap().seq;
    assert!(browser.url().contains("&from=") && browser.url().ends_with(&format!("&to={head}")), "{}", browser.url());
    browser.type_in("[name=drop]", "55");
    browser.sees(".outcomes", "The form has changed");
    browser.type_in("[name=drop]", ENTER);
    browser.sees(".outcomes [role=alert]", "55");
}
