use usher_api::wire::Finish;

use super::*;

const KEY: &[(&str, &str)] = &[("Idempotency-Key", "k1")];

#[test]
fn a_retry_gets_the_first_answer_across_restarts() {
    let dir = TempDir::new().unwrap();
    let start = || Site::start(Config::new(Log::directory(dir.path())), None);
    let body = submission("a/w", 1).replace("\"name\":\"w\"", "\"generateName\":\"w-\"");
    let mut site = start().with_cpus(4);
    let first = site.call("POST /v1/workloads", KEY, &body);
    site.client.finish(&Key::new("a", first.json()["name"].as_str().unwrap()), &Finish::default()).unwrap();
    let head = site.head();

    for loses_index in [false, true, false] {
        let again = site.call("POST /v1/workloads", KEY, &body);
        assert_eq!((again.status, &again.text, site.head()), (201, &first.text, head));
        site.call("POST /v1/workloads", KEY, &submission("a/other", 1)).problem(422);
        site.server.stop().unwrap();
        if loses_index {
            std::fs::remove_dir_all(dir.path().join("index")).unwrap();
        }
        site = start();
    }
}

#[test]
fn a_retried_apply_or_delete_reports_what_the_first_did() {
    let site = Site::new();
    let manifests = format!("{}\n---\n{}", cluster(8), manifest("name: w", ""));
    let apply = || site.call("POST /v1/apply", KEY, &manifests).json();
    let delete = || site.call("POST /v1/delete", &[("Idempotency-Key", "k2")], &manifests).json();
    let (applied, deleted) = (apply(), delete());
    let actions: Vec<&Value> = applied["items"].as_array().unwrap().iter().map(|item| &item["action"]).collect();
    assert_eq!(actions, ["unchanged", "configured", "unchanged", "unchanged", "created"]);
    assert_eq!((apply(), delete()), (applied, deleted));
}

#[test]
fn retries_at_once_submit_once() {
    let site = Site::new();
    let post = || site.call("POST /v1/workloads", KEY, &submission("a/w", 1));
    let answers = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(post)).map(|thread| thread.join().unwrap()));
    answers.iter().for_each(|answer| assert_eq!((answer.status, &answer.text), (201, &answers[0].text)));
}

#[test]
fn a_key_belongs_to_its_sender() {
    let keys = Keys::new();
    let site = keys.site();
    for name in ["first", "second"] {
        let token = format!("Bearer {}", keys.create(name, Role::Submitter, &["a"]));
        let headers = [KEY[0], ("Authorization", &token)];
        assert_eq!(site.call("POST /v1/workloads", &headers, &submission(&format!("a/{name}"), 1)).status, 201);
    }
}
