//! The console's files, and the routes that exist for it.

use tempfile::TempDir;
use usher_engine::model::Key;
use usher_replay::history::SpansQuery;
use usher_replay::query::OccupancyQuery;
use usher_replay::{At, Scope};

use super::*;

#[test]
fn every_file_is_served_without_a_token_and_no_data_is() {
    let dir = TempDir::new().unwrap();
    let (server, _) = guarded_morning(dir.path());
    let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
    let get = |path: &str| agent.get(format!("{}{path}", server.url())).call().unwrap();
    let shell = get("/").body_mut().read_to_string().unwrap();
    let served = shell.split('"').find_map(|link| link.strip_suffix("main.js")).unwrap();
    assert_eq!(get(&format!("{served}vendor/preact.mjs")).status(), 200);
    let root = in_repository("api/console");
    let files = [root.clone(), root.join("pages")].map(|dir| dir.read_dir().unwrap());
    for file in files.into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let name = file.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/");
        if [".js", ".css", ".svg"].iter().any(|ending| name.ends_with(ending)) && name != "eslint.config.js" {
            let text = get(&format!("{served}{name}")).body_mut().read_to_string().unwrap();
            assert_eq!(text, std::fs::read_to_string(file).unwrap(), "{name}");
        }
    }
    let page = get("/workloads/research/sweep-4?at=66");
    assert!(page.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    assert_eq!(get("/v1/occupancy").status(), 401);
    assert_eq!(get("/v1/nothing").headers()["content-type"], "application/problem+json");
}

#[test]
fn occupancy_adds_up_by_level_and_counts_no_failed_node_as_free() {
    let server = serve(morning());
    let read = |within: Option<&str>, at| {
        let query = OccupancyQuery { within: within.map(Into::into), ..OccupancyQuery::default() };
        client(&server, None).occupancy(&query, at)
    };
    let cluster = read(None, None).unwrap();
    assert_eq!((&*cluster.resource, &*cluster.levels.join(" ")), ("nvidia.com/gpu", "block rack"));
    let paths: Vec<_> = cluster.domains.iter().map(|domain| domain.path.join("/")).collect();
    assert_eq!(paths, ["", "a", "a/a-r1", "a/a-r2", "b", "b/b-r1", "b/b-r2", "c", "c/c-r1"]);
    let all = &cluster.domains[0];
    assert_eq!([all.capacity, all.used, all.free, all.fragmented], [160, 130, 22, 6]);
    assert_eq!([all.node_count, all.free_nodes, all.failed_nodes], [20, 2, 1]);

    assert_eq!(read(Some("a"), None).unwrap().domains, cluster.domains[1..4]);
    assert_eq!(read(Some("a/a-r2"), None).unwrap().domains, cluster.domains[3..4]);
    assert_eq!(read(None, Some(At::Cycle(1))).unwrap().domains[0].failed_nodes, 0);
    assert!(read(Some("z"), None).is_err());
    assert_eq!(read(None, Some(At::Record(1))).unwrap().domains[0].node_count, 0);
}

#[test]
fn tenants_and_pending_name_only_what_the_reader_may_see() {
    let dir = TempDir::new().unwrap();
    let (server, token) = guarded_morning(dir.path());
    let viewer = client(&server, Some(token));
    let tenant = |at| viewer.tenants(&Key::global("b-r1-n3"), at).unwrap().items.remove(0).workload;
    assert_eq!([tenant(Some(At::Cycle(15))), tenant(None)], ["research/sweep-4", Scope::HIDDEN]);

    // Only research/vision and pretrain/lm-70b wait then.
    let pending = viewer.pending(Some(At::Cycle(16))).unwrap();
    assert_eq!((pending.total, &*pending.reasons[0].examples.join(" ")), (1, "research/vision"));
    assert_eq!(viewer.pending(None).unwrap().total, 3);
}

#[test]
fn spans_around_a_victim_hold_both_sides_of_its_preemption() {
    let server = serve(morning());
    let query = SpansQuery { around: Some("research/sweep-4".into()), ..SpansQuery::default() };
    let names: Vec<_> = client(&server, None).spans(&query).unwrap().items.into_iter().map(|item| item.name).collect();
    assert_eq!(names, ["sweep-2", "sweep-3", "sweep-4", "lm-70b"]);
}
