//! The commands of docs/operations.md.

use serde_json::json;

use crate::binary::{Site, assert_says, call, submission};

#[test]
fn a_second_writer_is_refused() {
    let site = Site::with_history();
    let server = site.serve("--data data");
    assert_says(&site.try_serve("--data data").unwrap_err(), &["another process is writing to data"]);
    assert_says(&site.refusal("prune --before cycle:2 --data data"), &["another process is writing to data"]);
    server.submit("later");
}

#[test]
fn a_backup_made_beside_a_busy_server_restores() {
    let site = Site::with_history();
    let server = site.serve("--data data");
    std::thread::scope(|scope| {
        let backup = scope.spawn(|| site.ok("backup copy --data data"));
        (0..).take_while(|_| !backup.is_finished()).for_each(|index| drop(server.submit(&format!("busy{index}"))));
    });
    site.ok(&format!("verify --server {} --expect {}", server.url, site.verified_head("copy")));

    let last = server.submit("last");
    site.ok("backup copy --data data");
    site.ok("restore copy --data restored");
    assert_says(&site.refusal("restore copy --data restored"), &["already holds a log"]);
    let restored = site.serve("--data restored");
    assert_eq!(restored.get("/v1/head"), server.get("/v1/head"));
    assert_eq!(restored.get("/v1/workloads"), server.get("/v1/workloads"));
    assert_eq!(restored.submit("last"), last);
}

#[test]
fn pruning_leaves_a_checkpoint_and_an_archive_that_verify() {
    let site = Site::with_history();
    let head = site.verified_head("data");
    site.ok("prune --before cycle:1 --data data");
    site.ok("prune --before cycle:2 --data data");
    assert_eq!(site.verified_head("data"), head);
    let checkpoint = site.verified_head("data/archive");
    site.ok(&format!("verify --data data --expect {checkpoint}"));
    assert_says(&site.ok("get workloads --at cycle:1 --data data/archive"), &["w0"]);

    let server = site.serve("--data data");
    assert_eq!(server.get("/v1/workloads?at=cycle:1").0, 410);
    assert_eq!(server.get(&format!("/v1/workloads?at={}", checkpoint.split_once(':').unwrap().0)).0, 200);
    assert_says(&server.get("/v1/workloads/default/w0").1, &[r#""state":"Finished""#]);
    server.submit("later");
}

#[test]
fn a_prune_forgets_no_finished_name_and_no_idempotency_key() {
    let site = Site::with_history();
    let prune = || {
        let head = site.verified_head("data");
        site.ok(&format!("prune --before {} --data data --archive elsewhere", head.split_once(':').unwrap().0));
    };
    let server = site.serve("--data data");
    assert_eq!(server.post("/v1/workloads/default/w1/finish", &json!({})).0, 200);
    server.stop();
    prune();
    let server = site.serve("--data data");
    site.ok(&format!("delete workload w1 --server {}", server.url));
    let expected = server.get("/v1/workloads");
    server.stop();
    prune();
    site.ok("backup copy --data data");
    site.ok("export bundle --data data");
    site.ok("import bundle --data imported");
    std::fs::remove_dir_all(site.path("data/index")).unwrap();

    for dir in ["data", "copy", "imported"] {
        let (server, head) = (site.serve(&format!("--data {dir}")), site.verified_head(dir));
        assert_eq!(server.get("/v1/workloads"), expected, "{dir}");
        assert_says(&site.ok(&format!("get workloads w0 --data {dir}")), &["Finished"]);
        assert_eq!(server.get("/v1/workloads/default/w0/history").0, 200);
        assert_says(&server.submit("w0").1, &[r#""state":"Finished""#]);
        let again = server.post("/v1/workloads", &submission("name", "w0"));
        let deleted = call(&server.url, "/v1/workloads", &[("Idempotency-Key", "w1")], Some(&submission("name", "w1")));
        assert_eq!((again.0, deleted.unwrap().0, site.verified_head(dir)), (200, 410, head), "{}", again.1);
        assert_eq!(server.post("/v1/workloads", &submission("name", "w1")).0, 201);
    }
}

#[test]
fn a_backup_goes_on_after_a_prune_has_passed_it() {
    for (archive, holder) in [("", "copy"), (" --archive elsewhere", "copy/until-")] {
        let site = Site::with_history();
        site.ok("backup copy --data data");
        let earlier = site.verified_head("copy");
        let server = site.serve("--data data");
        ["a", "b"].into_iter().for_each(|name| drop(server.submit(name)));
        server.stop();
        let head = site.verified_head("data");
        site.ok(&format!("prune --before {} --data data{archive}", head.split_once(':').unwrap().0));

        let told = site.ok("backup copy --data data");
        assert_eq!(site.verified_head("copy"), head);
        let kept = told.split_whitespace().find(|word| word.starts_with(holder)).unwrap().trim_end_matches(['.', ',']);
        assert_says(&site.ok(&format!("verify --data {kept} --expect {earlier}")), &["is the expected one"]);
    }
}

#[test]
fn a_backup_and_its_restore_hold_the_archive() {
    let site = Site::with_history();
    for cycle in [1, 2] {
        site.ok(&format!("prune --before cycle:{cycle} --data data"));
        site.ok("backup copy --data data");
    }
    site.ok("restore copy --data restored");
    assert_eq!(site.verified_head("restored/archive"), site.verified_head("data/archive"));
}

#[test]
fn a_published_head_exposes_a_rollback_and_a_rewrite() {
    let site = Site::with_history();
    site.ok("backup rewritten --data data");
    let server = site.serve("--data data");
    server.submit("embarrassing");
    let expect = format!("--expect {}", site.verified_head("data"));
    server.submit("later");
    assert_says(&site.ok(&format!("verify --data data {expect}")), &["is the expected one"]);
    assert_says(&site.refusal(&format!("verify --data rewritten {expect}")), &["before the expected one"]);

    let forger = site.serve("--data rewritten");
    ["harmless", "later", "last"].into_iter().for_each(|name| drop(forger.submit(name)));
    assert_says(&site.refusal(&format!("verify --data rewritten {expect}")), &["not the expected"]);
}
