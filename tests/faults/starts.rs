//! What a start does with its files, its directory, its clock and a signal.

use std::fs;
use std::sync::Arc;

use rustix::process::Signal;
use serde_json::json;
use usher_engine::model::{Body, Change, Envelope, Finished, Input, Key, Kind, Record, Timestamp};
use usher_engine::{Archive, Driver, Journal, Request};
use usher_store::{Append, DataDir, Options, Writer};

use crate::binary::{Server, Site, assert_says, eventually, list, submission};
use crate::build::{flavor, local_queue, queue, workload};
use crate::upgrades::EARLIER_RULES;

fn write_files(site: &Site, quota: u32, other_quota: u32) {
    let docs = [
        flavor("default"),
        queue("q", quota),
        queue("other", other_quota),
        local_queue("q", "q"),
        workload("w", "q", 1),
    ];
    fs::write(site.path("f.json"), list(docs).to_string()).unwrap();
}

fn edit_and_delete(server: &Server) {
    assert_eq!(server.post("/v1/apply", &list([queue("q", 64)])).0, 200);
    assert_eq!(server.post("/v1/delete", &list([workload("w", "q", 1)])).0, 200);
}

/// The quotas of the two queues, and the status of a GET of the workload.
fn shown(server: &Server) -> (String, String, u16) {
    let quota = |name: &str| {
        let queue: serde_json::Value =
            serde_json::from_str(&server.get(&format!("/v1/clusterqueues/{name}")).1).unwrap();
        queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"].as_str().unwrap().to_owned()
    };
    (quota("q"), quota("other"), server.get("/v1/workloads/default/w").0)
}

#[test]
fn a_restart_applies_only_what_has_changed_in_its_files() {
    let site = Site::new();
    write_files(&site, 8, 1);
    let server = site.serve("--data data -f f.json");
    edit_and_delete(&server);
    server.stop();
    let head = site.verified_head("data");
    site.ok(&format!("prune --before {} --data data", head.split_once(':').unwrap().0));
    for files in [" -f f.json", "", " -f f.json"] {
        assert_eq!(shown(&site.serve(&format!("--data data{files}"))), ("64".into(), "1".into(), 404));
        assert_eq!(site.verified_head("data"), head);
    }

    write_files(&site, 8, 2);
    assert_eq!(shown(&site.serve("--data data -f f.json")), ("64".into(), "2".into(), 404));
    write_files(&site, 9, 1);
    assert_eq!(shown(&site.serve("--data data -f f.json")), ("9".into(), "1".into(), 404));
    site.verified_head("data");
}

#[test]
fn files_that_an_earlier_release_applied_are_not_applied_again() {
    // With no sender, the other quota came from the files of a later start.
    for (editor, quota) in [("admin", "64"), ("", "8")] {
        let site = Site::new();
        write_files(&site, 8, 1);
        let requests = [
            ("", crate::read(&fs::read_to_string(site.path("f.json")).unwrap())),
            (editor, crate::changes([queue("q", 64)])),
            (editor, vec![Change::Delete { kind: Kind::Workload, key: Key::new("default", "w") }]),
        ];
        let mut log = Log(Writer::open(&DataDir::new(site.path("data")), Options::default()).unwrap());
        let mut driver = Driver::start([7; 16], EARLIER_RULES, Timestamp(0), &mut log);
        for (sender, changes) in requests {
            driver.submit(Request { sender: sender.into(), changes, ..Request::default() }, &mut log).unwrap();
        }
        log.0.commit().unwrap();
        drop(log);

        write_files(&site, 8, 2);
        assert_eq!(shown(&site.serve("--data data -f f.json")), (quota.into(), "2".into(), 404));
    }
}

#[test]
fn a_directory_that_has_lost_its_log_starts_no_other() {
    for kept in ["snapshots", "index", "archive"] {
        let site = Site::with_history();
        site.ok("backup copy --data data");
        site.ok("prune --before cycle:1 --data data");
        let lost = ["log", "snapshots", "index", "archive"].into_iter().filter(|folder| *folder != kept);
        lost.for_each(|folder| fs::remove_dir_all(site.path("data").join(folder)).unwrap());
        let before = site.files("data");

        assert_says(&site.try_serve("--data data").unwrap_err(), &["the log of data is gone", kept, "usher restore"]);
        assert!(site.files("data") == before);
        site.ok("restore copy --data data");
        assert_says(&site.serve("--data data").get("/v1/workloads/default/w0").1, &["Finished"]);
    }
}

#[test]
fn timers_run_in_a_log_whose_time_is_a_year_ahead() {
    let site = Site::with_history();
    let mut log = Writer::open(&DataDir::new(site.path("data")), Options::default()).unwrap();
    let (last, body) = (log.end().position, Body::Input { input: Input::Tick, envelope: Envelope::default() });
    log.append(&Record { seq: last.seq + 1, time: Timestamp(last.time.0 + 365 * 86_400_000), body }).unwrap();
    log.commit().unwrap();
    drop(log);

    let server = site.serve("--data data");
    for name in ["w1", "w2"] {
        assert_eq!(server.post(&format!("/v1/workloads/default/{name}/finish"), &json!({})).0, 200);
    }
    let mut limited = submission("name", "limited");
    (limited["timeLimit"], limited["podSets"][0]["terminationGracePeriodSeconds"]) = ("50ms".into(), 0.into());
    assert_eq!(server.post("/v1/workloads", &limited).0, 201);
    eventually("it ends", || server.get("/v1/workloads/default/limited").1.contains("TimeLimitExceeded").then_some(()));
    assert_says(&server.get("/metrics").1, &["usher_clock_offset_seconds 3153"]);
    assert_eq!(server.get("/v1/head?at=ago:0s"), server.get("/v1/head"));
}

#[test]
fn a_signal_does_not_wait_for_the_start() {
    let site = Site::new();
    assert!(std::process::Command::new("mkfifo").arg(site.path("f.json")).status().unwrap().success());
    let mut server = site.launch("--data data -f f.json");
    // It opens once the server reads the other end, and the start then waits for as long as it is open.
    let _pipe = fs::File::create(site.path("f.json")).unwrap();
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code(), Some(0));
}

struct Log(Writer);

impl Archive for Log {
    fn finished(&self, _: &Key) -> Option<Arc<Finished>> {
        None
    }
}

impl Journal for Log {
    fn append(&mut self, record: Record, _: Vec<Finished>) {
        self.0.append(&record).unwrap();
    }
}
