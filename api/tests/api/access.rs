use usher_api::Role::{Admin, Runner, Submitter, Viewer};
use usher_api::Tls;
use usher_engine::model::Kind;
use usher_replay::query::{ListQuery, LogQuery, WorkloadQuery};

use super::*;

fn client(site: &Site, token: String) -> Client {
    Client::new(site.server.url(), ClientOptions { token: Some(token), ..ClientOptions::default() }).unwrap()
}

/// The roles other than admin that a route lets in, or `None` if it needs no token.
fn allowed(method: &str, path: &str) -> Option<&'static [Role]> {
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    Some(match (method, &segments[..]) {
        ("get", ["healthz" | "readyz" | "openapi.json"]) => return None,
        ("get", ["v1", "export"]) => &[Viewer, Runner],
        ("get", _) | ("post", ["v1", "whatif" | "sweep"]) => &[Viewer, Submitter, Runner],
        ("post", ["v1", "apply" | "delete" | "workloads"] | ["v1", "workloads", _, _, "activate" | "deactivate"]) => {
            &[Submitter]
        }
        ("post", ["v1", "workloads", _, _, "finish" | "claim" | "renew"]) => &[Submitter, Runner],
        ("post", ["v1", "workloads", _, _, "stopped" | "shrunk" | "ready" | "pods" | "checks", ..]) => &[Runner],
        ("put" | "delete", ["v1", "workloads" | "pods" | "podgroups", ..]) => &[Submitter],
        _ => &[],
    })
}

#[test]
fn every_route_with_every_role_and_with_none() {
    let keys = Keys::new();
    let site = keys.site();
    let bearer = |role: Role| {
        format!("Bearer {}", keys.create(&role.to_string(), role, if role == Submitter { &["a"] } else { &[] }))
    };
    let tokens = Role::ALL.map(|role| (role, bearer(role)));
    let (document, mut routes) = (site.client.openapi().unwrap(), 0);
    for (path, item) in document["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys() {
            let target =
                path.replace("{namespace}", "a").replace("{name}", "x").replace("{check}", "c").replace("{n}", "1");
            let (line, roles) = (format!("{} {target}", method.to_uppercase()), allowed(method, path));
            for headers in [&[][..], &[("Authorization", "Bearer usher_unknown")]] {
                assert_eq!(site.call(&line, headers, "").status, if roles.is_some() { 401 } else { 200 }, "{line}");
            }
            for (role, token) in &tokens {
                let status = site.call(&line, &[("Authorization", token)], "").status;
                let expected: &[u16] = match *role == Admin || roles.is_none_or(|roles| roles.contains(role)) {
                    true => &[200, 201, 400, 404],
                    false => &[403],
                };
                assert!(expected.contains(&status), "{line} as {role} gave {status}");
            }
            routes += 1;
        }
    }
    assert!(routes > 4 * Kind::ALL.len());
}

#[test]
fn a_submitter_submits_only_workloads_in_its_namespaces() {
    let keys = Keys::new();
    let site = keys.site();
    let team = client(&site, keys.create("team-a", Submitter, &["a"]));
    let apply =
        |text: &str, adopt| team.apply(&[file("in.yaml", text)], &ApplyOptions { adopt, ..ApplyOptions::default() });
    let bound = "{apiVersion: v1, kind: Pod, metadata: {namespace: a, name: p}, spec: {nodeName: n1, \
                 containers: [{name: c, resources: {requests: {cpu: 1}}}]}}";
    site.apply(bound).unwrap();
    let head = site.head();
    let elsewhere = manifest("name: w", "").replace("namespace: a", "namespace: b");
    for text in [&cluster(400), &elsewhere, &manifest("name: w", ADMITTED), &bound.replace("name: p", "name: p2")] {
        assert_eq!(refusal(apply(text, false)).status, 403, "{text}");
    }
    assert_eq!(refusal(apply(&manifest("name: w", ADMITTED), true)).status, 403);
    assert_eq!(refusal(team.delete(Kind::Pod, &key("a/p"), false)).status, 403);
    assert_eq!(refusal(team.submit(&serde_json::from_str(&submission("b/w", 1)).unwrap())).status, 403);
    assert_eq!(site.head(), head);

    let report = apply(&manifest("name: w, creationTimestamp: '2001-01-01T00:00:00Z'", ""), false).unwrap();
    assert_eq!(report.notices[0].field, "metadata.creationTimestamp");
    assert!(!team.workload(&key("a/w"), None).unwrap().created.starts_with("2001"));
    let own = team.log(&LogQuery { sender: Some("team-a".into()), ..LogQuery::default() }).unwrap();
    assert_eq!(own.items.iter().map(|record| record.seq).collect::<Vec<_>>(), [head + 1]);
}

#[test]
fn another_namespace_shows_nowhere() {
    let keys = Keys::new();
    let site = keys.site();
    let cycle = site.submit("b/secret", 1).admission.unwrap().cycle.unwrap();
    let last = site.submit("a/own", 1).submitted;
    let everything = |client: &Client| {
        let watched: Vec<_> =
            client.watch(Some(0)).unwrap().map(Result::unwrap).take_while(|record| record.seq < last).collect();
        [
            json!(client.workloads(&WorkloadQuery::default(), None).unwrap()),
            json!(client.log(&LogQuery::default()).unwrap()),
            json!(watched),
            json!(client.cycle(cycle).unwrap()),
            json!(client.replay_cycle(cycle).unwrap()),
            json!(refusal(client.workload(&key("a/secret"), None)).hint),
        ]
        .map(|answer| answer.to_string().contains("secret"))
    };
    let viewer = client(&site, keys.create("auditor", Viewer, &["a"]));
    assert_eq!((everything(&site.client), everything(&viewer)), ([true; 6], [false; 6]));
    assert_eq!(refusal(viewer.workload(&key("b/secret"), None)).status, 403);
    assert_eq!(viewer.objects(Kind::LocalQueue, &ListQuery::default(), None).unwrap().items.len(), 1);
}

#[test]
fn a_revoked_token_stops_working_at_once_and_was_never_stored() {
    let keys = Keys::new();
    let (site, secret) = (keys.site(), keys.create("ci", Viewer, &[]));
    assert!(!std::fs::read_to_string(keys.file()).unwrap().contains(&secret["usher_".len()..]));
    let viewer = client(&site, secret);
    let mut watch = viewer.watch(None).unwrap();
    std::thread::sleep(Duration::from_millis(200));

    tokens::revoke(&keys.file(), "ci").unwrap();
    assert_eq!(tokens::list(&keys.file()).unwrap().len(), 1);
    assert_eq!(refusal(viewer.head(None)).status, 401);
    site.submit("a/w", 1);
    assert_eq!(refusal(watch.next().unwrap()).status, 401);
}

#[cfg(unix)]
#[test]
fn an_edit_of_the_tokens_keeps_their_owner_mode_and_links() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
    let keys = Keys::new();
    let target = keys.file().with_file_name("target");
    std::fs::write(&target, "").unwrap();
    symlink(&target, keys.file()).unwrap();
    std::fs::set_permissions(&target, std::fs::Permissions::from_mode(0o640)).unwrap();
    // Only root can give a file away.
    drop(chown(&target, Some(65534), Some(65533)));
    let access = |path: &PathBuf| std::fs::metadata(path).map(|file| (file.uid(), file.gid(), file.mode())).unwrap();
    let before = access(&target);

    keys.create("ci", Viewer, &[]);
    assert_eq!([access(&target), access(&target.with_extension("lock"))], [before; 2]);
    assert_eq!(tokens::list(&target).unwrap().len(), 1);
}

#[test]
fn tokens_that_cannot_be_read_show_in_readiness_and_work_again_once_they_can() {
    let keys = Keys::new();
    let site = keys.site();
    let sound = std::fs::read(keys.file()).unwrap();
    // Mending an owner changes neither the length nor the time.
    let rewrite = |bytes: &[u8]| {
        std::fs::write(keys.file(), bytes).unwrap();
        std::fs::File::open(keys.file()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    };
    rewrite(&vec![b'x'; sound.len()]);
    assert_eq!((refusal(site.client.head(None)).status, site.call("GET /readyz", &[], "").status), (401, 503));
    rewrite(&sound);
    assert!(site.client.head(None).is_ok() && site.client.readyz().is_ok());
}

#[test]
fn without_tokens_only_this_machine_is_served() {
    let exposed = Server::start(Config { listen: "0.0.0.0:0".parse().unwrap(), ..Config::new(Log::memory()) });
    assert!(matches!(exposed, Err(usher_api::Error::Exposed { .. })));
    let site = Site::new();
    let status = |header| site.call("GET /v1/head", &[header], "").status;
    assert_eq!([("Host", "localhost:1"), ("Host", "[::1]"), ("Origin", site.server.url())].map(status), [200; 3]);
    assert_eq!([("Host", "example.test"), ("Origin", "http://example.test"), ("Origin", "null")].map(status), [403; 3]);
}

#[test]
fn without_tokens_another_sites_page_runs_no_route() {
    let site = Site::new();
    let status = |line, header| site.call(line, &[header], "").status;
    let own_page = format!("{}/workloads", site.server.url());
    for own in [("Sec-Fetch-Site", "same-origin"), ("Sec-Fetch-Site", "none"), ("Referer", &own_page)] {
        assert_eq!(status("GET /v1/head", own), 200, "{own:?}");
    }
    for other in
        [("Sec-Fetch-Site", "cross-site"), ("Sec-Fetch-Site", "same-site"), ("Referer", "http://example.test/")]
    {
        let lines = ["GET /v1/head", "GET /metrics", "GET /workloads"];
        assert_eq!(lines.map(|line| status(line, other)), [403, 403, 200], "{other:?}");
    }
}

#[test]
fn tls_is_trusted_through_a_ca_file() {
    let (dir, made) = (TempDir::new().unwrap(), rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let tls = Tls { certificate: dir.path().join("cert.pem"), key: dir.path().join("key.pem") };
    std::fs::write(&tls.certificate, made.cert.pem()).unwrap();
    std::fs::write(&tls.key, made.signing_key.serialize_pem()).unwrap();
    let site = Site::start(Config { tls: Some(tls.clone()), ..Config::new(Log::memory()) }, None);

    assert!(matches!(site.client.head(None), Err(ClientError::Protocol { .. })));
    let trusting = ClientOptions { ca_file: Some(tls.certificate), ..ClientOptions::default() };
    assert_eq!(Client::new(site.server.url(), trusting).unwrap().head(None).unwrap().seq, 1);
}
