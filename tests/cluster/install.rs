//! Installing with `kubectl apply -k`. Each container of what it makes runs as a process, with its arguments and under
//! its service account.

use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, KeyPair};
use serde_json::{Value, json};
use usher_api::{Client, ClientOptions};
use usher_engine::model::{Key, Kind};

use super::api::{items, text};
use super::control_plane::ControlPlane;
use super::objects::{QUEUE, TWO_RACKS, job, local_queue, lone_pod, queues};
use super::process::{Process, free_port, until, until_equal};
use super::testbed::{IN_STEP, USHER, is_gated};

const CONFIGURATION: &str = "MutatingWebhookConfiguration/usher";
const SECRET: &str = "/api/v1/namespaces/usher-system/secrets/usher-webhook-certificate";

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn one_command_installs_either_mode_and_the_webhook_keeps_its_own_certificate() {
    let plane = ControlPlane::empty(TWO_RACKS);
    plane.define(&["Topology", "ResourceFlavor", "ClusterQueue", "LocalQueue", "WorkloadPriorityClass", "Workload"]);
    queues(100).iter().for_each(|object| drop(plane.api.create(object)));
    std::os::unix::fs::symlink(env!("CARGO_MANIFEST_DIR"), plane.dir().join("source")).unwrap();
    record(&plane);
    let mut replicas = control(&plane);
    renew(&plane, &mut replicas);
    leave_a_certificate_made_by_hand(&plane);
}

fn record(plane: &ControlPlane) {
    plane.kubectl("apply --warnings-as-errors -k source/install/record");
    assert_eq!(installed(plane), ["statefulset.apps/usher-record"]);
    let (_containers, usher) = run_pod(plane, "usher-record");
    until("the queue", || usher.object(Kind::ClusterQueue, &Key::global("gpus"), None).ok());
    plane.kubectl("delete -f source/deploy/record.yaml");
}

fn control(plane: &ControlPlane) -> [Replica; 2] {
    let apply = || plane.kubectl("apply --warnings-as-errors -k source/install/control");
    apply();
    let expected = [
        "statefulset.apps/usher-control",
        "deployment.apps/usher-webhook",
        "mutatingwebhookconfiguration.admissionregistration.k8s.io/usher",
    ];
    assert_eq!(installed(plane), expected);
    mount_job_kinds(plane);
    let mut replicas = ["one", "two"].map(|name| Replica::start(plane, name));
    let _pod = run_pod(plane, "usher-control");
    plane.add_namespace("team");
    plane.api.create(&local_queue("team", "gpus"));
    plane.kubectl(
        "-n team create rolebinding usher --clusterrole usher-control-namespace --serviceaccount usher-system:usher-control",
    );
    plane.kubectl("label namespace team usher/control=true");
    replicas.iter().for_each(|replica| replica.take_calls(plane));

    assert_eq!(plane.api.create(&job("team/train", 2, 4))["spec"]["suspend"], true);
    let is_bound = |pod: &&Value| !pod["spec"]["nodeName"].is_null();
    until_equal(|| plane.api.list("Pod", "team").unwrap().iter().filter(is_bound).count(), 2);

    default_queue(plane);

    // Replicas that start together agree, and neither a restart nor applying again changes the certificate.
    let first = stored_certificate(plane);
    apply();
    replicas[0].process.kill();
    replicas[0].process.start_again();
    replicas[0].take_calls(plane);
    assert_eq!(stored_certificate(plane), first);
    assert_eq!(issued(&replicas), 1);
    replicas
}

fn default_queue(plane: &ControlPlane) {
    let created = |mut object: Value| {
        object["metadata"]["labels"] = Value::Null;
        let object = plane.api.try_create(&object, "?dryRun=All").unwrap();
        let is_held = is_gated(&object) || (object["spec"]["suspend"] == true && is_gated(&object["spec"]["template"]));
        (text(&object["metadata"]["labels"][QUEUE]).to_owned(), is_held)
    };
    let owned_by = |api_version: &str, kind: &str| {
        let mut job = job("team/unlabelled", 1, 1);
        job["metadata"]["ownerReferences"] =
            json!([{"apiVersion": api_version, "kind": kind, "name": "o", "uid": "1"}]);
        job
    };
    assert_eq!(created(job("team/unlabelled", 1, 1)), (String::new(), false));
    plane.api.create(&local_queue("team", "default"));
    for object in [job("team/unlabelled", 1, 1), lone_pod("team/unlabelled", 1), owned_by("batch/v1", "CronJob")] {
        assert_eq!(created(object), ("default".to_owned(), true));
    }
    assert_eq!(created(owned_by("jobset.x-k8s.io/v1alpha2", "JobSet")), (String::new(), false));
}

fn renew(plane: &ControlPlane, replicas: &mut [Replica; 2]) {
    // While they run, one that is about to expire is replaced, and no call fails for want of trust.
    let ending = store(plane, 10);
    let calls_go_on = || {
        let untrusted = call_webhook(plane).err().filter(|error| error.contains("certificate"));
        assert_eq!(untrusted, None);
    };
    until("the first replica to change over", || {
        calls_go_on();
        (replicas[0].process.output().matches("listening").count() > 2).then_some(())
    });
    calls_go_on();
    let renewed = stored_certificate(plane);
    assert_ne!(renewed, ending);
    edit_client(plane, json!({"caBundle": renewed}));
    replicas.iter().for_each(|replica| replica.take_calls(plane));
    assert_eq!(issued(replicas), 2);

    // So is one that expired while they were down, and a caBundle that was lost comes back.
    replicas.iter_mut().for_each(|replica| assert!(replica.process.terminate().success()));
    let expired = store(plane, -1);
    edit_client(plane, json!({"caBundle": expired}));
    replicas[1].process.start_again();
    replicas[1].take_calls(plane);
    edit_client(plane, json!({"caBundle": null}));
    let bundle = || plane.api.get(CONFIGURATION)["webhooks"][0]["clientConfig"]["caBundle"].take();
    until("the caBundle", || Some(bundle()).filter(Value::is_string));
    replicas[1].take_calls(plane);
    replicas[1].process.kill();
}

/// Through the rollout from deploy/webhook.yaml, old and new replicas are both trusted.
fn leave_a_certificate_made_by_hand(plane: &ControlPlane) {
    plane.kubectl("delete -f source/deploy/webhook.yaml -f source/deploy/certificate.yaml");
    plane.kubectl("apply --warnings-as-errors -f source/deploy/webhook.yaml");
    let [certificate, key] = pair(365);
    std::fs::create_dir(plane.dir().join("tls")).unwrap();
    std::fs::write(plane.dir().join("tls/tls.crt"), &certificate).unwrap();
    std::fs::write(plane.dir().join("tls/tls.key"), key).unwrap();
    edit_client(plane, json!({"caBundle": BASE64_STANDARD.encode(certificate)}));
    let old = Replica::start(plane, "old");
    old.take_calls(plane);

    plane.kubectl("apply --warnings-as-errors -k source/install/control");
    let volumes = template(plane, "deployment/usher-webhook")["volumes"].take();
    assert!(items(&volumes).iter().all(|volume| volume["secret"].is_null()));
    Replica::start(plane, "new").take_calls(plane);
    old.take_calls(plane);
}

struct Replica {
    process: Process,
    port: u16,
}

impl Replica {
    fn start(plane: &ControlPlane, name: &str) -> Replica {
        let (pod, port) = (template(plane, "deployment/usher-webhook"), free_port());
        let mut arguments = arguments(&pod["containers"][0]).replace("0.0.0.0:9443", &format!("127.0.0.1:{port}"));
        if pod["automountServiceAccountToken"] == true {
            arguments += &credentials(plane, &pod);
        }
        Replica { process: Process::start(plane.dir(), name, USHER, &arguments), port }
    }

    /// The Service leads to loopback, and the API server still expects its name in the certificate.
    fn take_calls(&self, plane: &ControlPlane) {
        let outside = json!({"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}});
        plane.kubectl(&format!("-n usher-system patch service usher-webhook -p {outside}"));
        // The API server shows that it has seen an edit by calling the port that it names.
        let closed = free_port();
        edit_client(plane, json!({"service": {"port": closed}}));
        until("a refused call", || call_webhook(plane).err().filter(|error| error.contains(&closed.to_string())));
        edit_client(plane, json!({"service": {"port": self.port}}));
        until_equal(|| call_webhook(plane), Ok(true));
    }
}

fn run_pod(plane: &ControlPlane, name: &str) -> ([Process; 2], Client) {
    let (pod, url) = (template(plane, &format!("statefulset/{name}")), format!("127.0.0.1:{}", free_port()));
    let serve =
        format!("{} --listen {url}", arguments(&pod["containers"][0])).replace("data/usher", &format!("{name}-data"));
    let server = Process::start(plane.dir(), "server", USHER, &serve);
    let follow = format!("{} --server {url}{}", arguments(&pod["containers"][1]), credentials(plane, &pod));
    let mut bridge = Process::start(plane.dir(), "bridge", USHER, &follow);
    bridge.wait_for(IN_STEP);
    assert!(!bridge.output().contains("forbidden"));
    ([bridge, server], Client::new(&url, ClientOptions::default()).unwrap())
}

fn mount_job_kinds(plane: &ControlPlane) {
    let volumes = template(plane, "deployment/usher-webhook")["volumes"].take();
    let name = items(&volumes).iter().find_map(|volume| volume["configMap"]["name"].as_str()).unwrap();
    let files = plane.api.get(&format!("ConfigMap/usher-system/{name}"))["data"].take();
    std::fs::create_dir(plane.dir().join("job-kinds")).unwrap();
    for (file, content) in files.as_object().unwrap() {
        std::fs::write(plane.dir().join("job-kinds").join(file), text(content)).unwrap();
    }
}

fn installed(plane: &ControlPlane) -> Vec<String> {
    let names = plane.kubectl("get -A statefulsets,deployments,mutatingwebhookconfigurations -o name");
    names.lines().map(str::to_owned).collect()
}

fn template(plane: &ControlPlane, owner: &str) -> Value {
    let spec = plane.kubectl(&format!("-n usher-system get {owner} -o jsonpath={{.spec.template.spec}}"));
    serde_json::from_str(&spec).unwrap()
}

/// Its paths are taken as under the test's directory.
fn arguments(container: &Value) -> String {
    let words = items(&container["args"]).iter().map(|word| text(word).trim_start_matches('/'));
    words.collect::<Vec<_>>().join(" ")
}

fn credentials(plane: &ControlPlane, pod: &Value) -> String {
    let account = text(&pod["serviceAccountName"]);
    plane.sign_in(account);
    format!(" --kubeconfig {account}")
}

fn call_webhook(plane: &ControlPlane) -> Result<bool, String> {
    plane.api.try_create(&lone_pod("team/trial", 1), "?dryRun=All").map(|pod| is_gated(&pod))
}

fn edit_client(plane: &ControlPlane, client: Value) {
    let configuration = plane.api.get(CONFIGURATION);
    let edit = |webhook: &Value| json!({"name": webhook["name"], "clientConfig": client});
    let patch = json!({"webhooks": items(&configuration["webhooks"]).iter().map(edit).collect::<Vec<_>>()});
    plane.kubectl(&format!("patch {CONFIGURATION} -p {patch}"));
}

fn issued(replicas: &[Replica]) -> usize {
    replicas.iter().map(|replica| replica.process.output().matches("issued a certificate").count()).sum()
}

/// In Base64, as a caBundle is.
fn stored_certificate(plane: &ControlPlane) -> String {
    text(&plane.api.call("GET", SECRET, &Value::Null).unwrap()["data"]["tls.crt"]).to_owned()
}

fn store(plane: &ControlPlane, days_left: i64) -> String {
    let [certificate, key] = pair(days_left).map(|pem| BASE64_STANDARD.encode(pem));
    plane.api.call("PATCH", SECRET, &json!({"data": {"tls.crt": certificate, "tls.key": key}})).unwrap();
    certificate
}

fn pair(days_left: i64) -> [String; 2] {
    let mut params = CertificateParams::new(["usher-webhook.usher-system.svc".to_owned()]).unwrap();
    let end = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().saturating_add_signed(days_left * 86_400);
    params.not_after = rcgen::date_time_ymd(1970, 1, 1) + std::time::Duration::from_secs(end);
    let key = KeyPair::generate().unwrap();
    [params.self_signed(&key).unwrap().pem(), key.serialize_pem()]
}
