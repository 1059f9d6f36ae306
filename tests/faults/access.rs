//! Tokens from `usher token`, against a real server. api/tests tries every route with every role.

use serde_json::{Value, json};

use crate::binary::{Server, Site, assert_says, call};
use crate::build::{Doc, flavor, local_queue, queue, workload};
use crate::list;

const PASSWORD: &str = "correct-horse-battery";

/// In one queue, `blue/classified` has preempted `red/mine`, and `blue/classified-too` waits.
struct Tenants {
    server: Server,
    site: Site,
    admin: String,
    red: String,
}

impl Tenants {
    fn new() -> Tenants {
        let site = Site::new();
        let token = |options| site.ok(&format!("token create {options} --tokens tokens")).trim().to_owned();
        let (admin, red) = (token("root --role admin"), token("alice --role submitter -n red"));
        let tenants = Tenants { server: site.serve("--data data --tokens tokens"), site, admin, red };
        let inside = |namespace, doc: Doc| doc.set("metadata.namespace", namespace);
        let queues = ["red", "blue"].map(|namespace| inside(namespace, local_queue("q", "q")));
        let env = json!([{"name": "PASSWORD", "value": PASSWORD}]);
        let mine = workload("mine", "q", 2).grace(0).set("spec.podSets.0.template.spec.containers.0.env", env);
        let theirs = ["classified", "classified-too"].map(|name| inside("blue", workload(name, "q", 2).priority(9)));
        for (token, docs) in [
            (
                &tenants.admin,
                list([flavor("default"), queue("q", 2).preempts("LowerPriority")].into_iter().chain(queues)),
            ),
            (&tenants.red, list([inside("red", mine)])),
            (&tenants.admin, list(theirs)),
        ] {
            assert_eq!(tenants.ask(token, "/v1/apply", Some(&docs)).0, 200);
        }
        tenants
    }

    fn ask(&self, token: &str, path: &str, body: Option<&Value>) -> (u16, String) {
        call(&self.server.url, path, &[("Authorization", &format!("Bearer {token}"))], body).unwrap()
    }
}

#[test]
fn history_names_the_principal_until_and_after_its_token_is_revoked() {
    let Tenants { server, site, admin, red } = &Tenants::new();
    let history = |token| format!("history red/mine --server {} --token {token}", server.url);
    assert_says(&site.ok(&history(red)), &["alice"]);
    site.ok("token revoke alice --tokens tokens");
    assert_says(&site.refusal(&history(red)), &["token"]);
    assert_says(&site.ok(&history(admin)), &["alice"]);
}

#[test]
fn no_token_or_environment_reaches_a_file_or_the_traces() {
    let tenants = Tenants::new();
    assert_eq!(tenants.ask(&format!("{}0", tenants.red), "/v1/head", None).0, 401);
    let Tenants { server, site, admin, red } = tenants;
    server.stop();
    assert_says(&site.traces(), &["answered"]);
    let holders = |text: &str| -> Vec<_> {
        let files = site.files("").into_iter();
        files.filter(|(_, bytes)| String::from_utf8_lossy(bytes).contains(text)).map(|(path, _)| path).collect()
    };
    assert!(!holders("classified").is_empty());
    for secret in [&admin, &red, PASSWORD] {
        assert!(holders(secret).is_empty(), "{secret} is in {:?}", holders(secret));
    }
}

#[test]
fn a_limit_to_namespaces_holds_in_explanations_histories_and_what_ifs() {
    let tenants = Tenants::new();
    let more_quota = json!({"at": 5, "quotas": [{"queue": "q", "resource": "nvidia.com/gpu", "nominal": 6}]});
    let urgent = workload("urgent", "q", 2).priority(99).set("metadata.namespace", "red").0;
    let with_urgent = json!({"apply": urgent.to_string()});
    let questions = [
        ("/v1/workloads", None),
        ("/v1/log", None),
        ("/v1/workloads/red/mine/why", None),
        ("/v1/workloads/red/mine/history", None),
        ("/v1/cycles/2", None),
        ("/v1/cycles/2/why", None),
        ("/v1/cycles/2/replay", None),
        ("/v1/diff?from=1", None),
        ("/v1/incident?from=1", None),
        ("/v1/marks", None),
        ("/v1/spans", None),
        ("/v1/whatif", Some(&more_quota)),
        ("/v1/whatif", Some(&with_urgent)),
        ("/v1/apply?dryRun=true", Some(&urgent)),
    ];
    for (path, body) in questions {
        let (whole, (status, limited)) =
            (tenants.ask(&tenants.admin, path, body).1, tenants.ask(&tenants.red, path, body));
        assert!(whole.contains("classified"), "{path} has nothing to hide: {whole}");
        assert!(status == 200 && !limited.contains("classified"), "{path}: {status} {limited}");
    }
    for path in ["blue/classified", "blue/classified/why", "blue/classified/history", "blue/classified/ranks"] {
        assert_eq!(tenants.ask(&tenants.red, &format!("/v1/workloads/{path}"), None).0, 403, "{path}");
    }
    for path in ["red/classifie", "red/classifie/why", "red/classifie/history"] {
        let (status, text) = tenants.ask(&tenants.red, &format!("/v1/workloads/{path}"), None);
        assert!(status == 404 && !text.contains("classified"), "{path} suggests a hidden name: {text}");
    }
}

#[test]
fn the_openapi_document_asks_for_a_token_only_where_one_is_needed() {
    let security =
        |server: &Server| serde_json::from_str::<Value>(&server.get("/openapi.json").1).unwrap()["security"].take();
    assert_eq!(security(&Tenants::new().server), json!([{"token": []}]));
    assert_eq!(security(&Site::new().serve("--data data")), Value::Null);
}
