//! The bridge's commands, as far as they need no control plane. tests/cluster.rs has the rest.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use ureq::tls::{Certificate, TlsConfig};

use crate::usher::Usher;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

#[test]
fn bad_input_is_refused_without_quoting_credentials() {
    let usher = Usher::new();
    usher.write("malformed", "users: {token: hunter2");
    write_kubeconfig(&usher, "http://127.0.0.1:1");
    insta::assert_snapshot!(usher.transcript(&[
        "bridge record --kubeconfig absent",
        "bridge record --kubeconfig malformed",
        "bridge control --kubeconfig kubeconfig --context other",
        "bridge control --kubeconfig kubeconfig -n Team_A",
        "bridge webhook --listen 127.0.0.1:0 --tls-cert absent.crt --tls-key absent.key",
    ]));
}

#[test]
fn lists_are_paged_tried_again_after_429_and_made_afresh_after_410() {
    let page = |node: &str, next: &str| {
        let items = json!([{"metadata": {"name": node, "uid": node, "resourceVersion": "1"}}]);
        (200, json!({"metadata": {"resourceVersion": "1", "continue": next}, "items": items}))
    };
    let status = |code: u16| json!({"kind": "Status", "status": "Failure", "code": code, "message": "", "reason": ""});
    let mut about_nodes = [
        ("limit=", (429, status(429))),
        ("limit=", page("first", "more")),
        ("continue=more", page("second", "")),
        ("watch=true", (200, json!({"type": "ERROR", "object": status(410)}))),
        ("limit=", page("third", "")),
    ]
    .into_iter();
    let url = api_server(move |request| match request {
        _ if request.contains("/nodes?") => about_nodes.next().map(|(expected, answer)| {
            assert!(request.contains(expected), "{request}");
            answer
        }),
        _ if request.contains("watch=true") => None,
        _ if request.contains("x-k8s.io") => Some((404, status(404))),
        _ => Some((200, json!({"metadata": {"resourceVersion": "1"}, "items": []}))),
    });
    let mut usher = Usher::new();
    usher.start("serve");
    write_kubeconfig(&usher, &url);
    let _bridge =
        Running(usher.command("bridge record --kubeconfig kubeconfig").stderr(Stdio::null()).spawn().unwrap());
    eventually(|| {
        let nodes = usher.get("/v1/nodes")["items"].take();
        nodes[0]["metadata"]["name"] == "third" && nodes[1].is_null()
    });
}

#[test]
fn the_webhook_takes_up_a_renewed_certificate() {
    let usher = Usher::new();
    let issue = || {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        for (file, text) in [("tls.key", made.signing_key.serialize_pem()), ("tls.crt", made.cert.pem())] {
            usher.write("next", &text);
            std::fs::rename(usher.path("next"), usher.path(file)).unwrap();
        }
        let tls = TlsConfig::builder().root_certs([Certificate::from_der(made.cert.der()).to_owned()].into());
        let tls = tls.unversioned_rustls_crypto_provider(usher_store::cryptography()).build();
        ureq::Agent::config_builder().proxy(None).tls_config(tls).build().new_agent()
    };
    let first = issue();
    let mut command = usher.command("bridge webhook --listen 127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key");
    let mut webhook = Running(command.stderr(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(webhook.0.stderr.take().unwrap()).lines();
    let url = lines.next().unwrap().unwrap().split_once("url=").unwrap().1.to_owned();
    let answers = |agent: &ureq::Agent| {
        let answer = agent.post(&url).send_json(json!({"request": {"uid": "u"}}));
        answer.is_ok_and(|mut answer| answer.body_mut().read_json::<Value>().unwrap()["response"]["uid"] == "u")
    };
    assert!(answers(&first));
    let second = issue();
    eventually(|| answers(&second));
}

fn write_kubeconfig(usher: &Usher, url: &str) {
    let config = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": url}}],
    });
    usher.write("kubeconfig", &config.to_string());
}

/// `answer` is given each request's first line. With `None` the request is left waiting, as a quiet watch is.
fn api_server(mut answer: impl FnMut(&str) -> Option<(u16, Value)> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut waiting = Vec::new();
        for mut stream in listener.incoming().map_while(Result::ok) {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            match head.first().and_then(|request| answer(request)) {
                Some((status, body)) => {
                    drop(write!(stream, "HTTP/1.1 {status} -\r\nConnection: close\r\n\r\n{body}\n"))
                }
                None => waiting.push(stream),
            }
        }
    });
    url
}

#[track_caller]
fn eventually(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true");
        std::thread::sleep(Duration::from_millis(50));
    }
}
