//! Logs from older and newer builds.

use std::path::Path;

use serde_json::json;
use usher_engine::State;
use usher_engine::model::{Body, Envelope, FORMAT, Input, Record, Timestamp, in_format};
use usher_engine::rules::RULES;
use usher_migrations::Format;
use usher_store::{Append, Batch, DataDir, History, Index, Options, Point, Reader, StateAt, Writer};

use crate::binary::{SEGMENT, Site, assert_says, eventually, submission};
use crate::golden::GOLDEN;

pub(crate) const EARLIER_RULES: u32 = 1;
/// In the golden directory of format 1.
const FINISHED: &str = "/v1/workloads/default/lender";

#[test]
fn a_server_moves_an_older_log_to_its_own_rules_once() {
    let site = Site::with_history();
    let switch = switch_to(EARLIER_RULES, &site.path("data"));
    let head = site.verified_head("data");
    for name in ["later", "last"] {
        let server = site.serve("--data data");
        server.submit(name);
        server.stop();
    }
    site.ok(&format!("verify --data data --expect {head}"));

    let log = Reader::open(&DataDir::new(site.path("data"))).unwrap();
    let rules_at = |seq| usher_replay::restore(&log, seq).unwrap().rules();
    assert_eq!([switch, switch + 1, log.last().unwrap().seq()].map(rules_at), [EARLIER_RULES, RULES, RULES]);
    let later = log.records_after(switch).unwrap().map(|entry| entry.unwrap().record.body);
    assert_eq!(later.filter(|body| matches!(body, Body::Input { input: Input::Rules(_), .. })).count(), 1);
}

#[test]
fn a_directory_of_format_1_is_served_and_ends_a_workload_at_its_time_limit() {
    let site = site_of_format_1();
    let head = site.verified_head("data");

    let server = site.serve("--data data");
    let client = |line: &str| site.ok(&format!("{line} --server {}", server.url));
    let deciding = json!({"observe": false, "waitForStop": false});
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    agent.put(format!("{}/v1/settings", server.url)).send_json(deciding).unwrap();
    server.add_queue();
    let mut limited = submission("name", "limited");
    (limited["timeLimit"], limited["podSets"][0]["terminationGracePeriodSeconds"]) = ("50ms".into(), 0.into());
    assert_eq!(server.post("/v1/workloads", &limited).0, 201);
    let ended =
        eventually("it ends", || Some(client("get workloads limited -o json")).filter(|text| text.contains("outcome")));
    assert_says(&ended, &[r#""outcome":"Failed""#, r#""reason":"TimeLimitExceeded""#]);
    server.stop();

    site.ok(&format!("verify --data data --expect {head}"));
    assert_eq!(
        site.files("data")[&site.path("data/log/HEAD")][8..10],
        [2, 0],
        "earlier builds refuse it by this number"
    );
}

#[test]
fn what_finished_before_a_checkpoint_of_format_1_is_taken_from_the_index_or_an_archive() {
    for kept in ["index", "data/archive", "elsewhere"] {
        let site = site_of_format_1();
        if kept == "index" {
            index_in_format_1(&site);
            let state = std::fs::read_to_string(site.path("data/index/STATE")).unwrap();
            let title = state.lines().next().unwrap().replace(&format!("format {FORMAT}"), "format 1");
            std::fs::write(site.path("data/index/STATE"), format!("{title}\nclosed\n")).unwrap();
        }
        prune_in_format_1(&site, if kept == "index" { "elsewhere" } else { kept });
        if kept == "elsewhere" {
            site.serve("--data data").stop();
            site.ok("prune --before ago:0s --data data --archive elsewhere");
        }
        let server = site.serve("--data data");
        assert_says(&server.get(FINISHED).1, &[r#""state":"Finished""#]);
        server.stop();

        std::fs::remove_dir_all(site.path("data/index")).unwrap();
        drop(std::fs::remove_dir_all(site.path("data/archive")));
        assert_says(&site.serve("--data data").get(FINISHED).1, &[r#""state":"Finished""#]);
        site.verified_head("data");
    }
}

#[test]
fn damage_that_only_a_read_of_the_index_meets_is_mended_while_the_server_runs() {
    let site = site_of_format_1();
    // Its hash holds, but its workloads are not in the format that it names.
    index_in_format_1(&site);
    let server = site.serve("--data data");
    assert_eq!(server.get(FINISHED).0, 503);
    let answer = eventually("it answers", || Some(server.get(FINISHED)).filter(|answer| answer.0 != 503));
    assert_says(&answer.1, &[r#""state":"Finished""#]);
}

#[test]
fn newer_rules_are_refused_from_the_switch_on() {
    let site = Site::with_history();
    let switch = switch_to(RULES + 1, &site.path("data"));
    let (before, refusal) =
        (std::fs::read(site.path(SEGMENT)).unwrap(), format!("record {switch} switches to rules {}", RULES + 1));
    assert_says(&site.try_serve("--data data").unwrap_err(), &[&refusal, "upgrade usher"]);
    assert_says(&site.refusal("verify --data data"), &[&refusal, "upgrade usher"]);
    assert_says(&site.refusal("get workloads --data data"), &[&refusal, &format!("--at {}", switch - 1)]);
    assert_says(&site.ok(&format!("get workloads --data data --at {}", switch - 1)), &["w3"]);
    assert!(std::fs::read(site.path(SEGMENT)).unwrap() == before);
}

#[test]
fn a_newer_format_is_refused_by_its_number() {
    let (site, newer) = (Site::with_history(), Format::CURRENT.number() + 1);
    site.ok("export bundle --data data");
    for file in [SEGMENT, "bundle"] {
        site.edit(file, |bytes| {
            bytes[8..10].copy_from_slice(&newer.to_le_bytes());
            seal(&mut bytes[..128], 14);
        });
    }
    let (before, refusal) = (site.files("data"), format!("the data is in format {newer}"));
    assert_says(&site.try_serve("--data data").unwrap_err(), &[&refusal, "upgrade usher"]);
    assert_says(&site.refusal("verify --data data"), &[&refusal, "upgrade usher"]);
    assert_says(&site.refusal("verify --bundle bundle"), &[&refusal, "upgrade usher"]);
    assert!(site.files("data") == before);
}

fn site_of_format_1() -> Site {
    let site = Site::new();
    for file in [Path::new("log/HEAD"), Path::new(SEGMENT).strip_prefix("data").unwrap()] {
        std::fs::create_dir_all(site.path("data/log")).unwrap();
        std::fs::copy(Path::new(GOLDEN).join("format-1-rules-1/lives").join(file), site.path("data").join(file))
            .unwrap();
    }
    site
}

fn index_in_format_1(site: &Site) {
    let log = Reader::open(&DataDir::new(site.path("data"))).unwrap();
    let (mut state, mut batch) = (State::default(), Batch::after(Point::ORIGIN));
    for entry in log.records_after(0).unwrap().map(Result::unwrap) {
        batch.add(&entry, state.apply(&entry.record));
    }
    let index = Index::open(&site.path("data"), &log).unwrap();
    in_format(1, || index.write(batch)).unwrap();
    index.close().unwrap();
}

/// Up to the head, with a checkpoint that carries nothing.
fn prune_in_format_1(site: &Site, archive: &str) {
    let dir = DataDir::new(site.path("data"));
    let log = Reader::open(&dir).unwrap();
    let head = log.last().unwrap();
    let mut state = usher_replay::restore(&log, head.seq()).unwrap();
    let checkpoint = StateAt::new(head, state.digest(), state.facts());
    in_format(1, || usher_store::prune(&dir, checkpoint, &DataDir::new(site.path(archive)))).unwrap();
    site.edit(format!("data/log/{:020}.checkpoint", head.seq()), |bytes| {
        bytes[8..10].copy_from_slice(&1u16.to_le_bytes());
        seal(&mut bytes[..128], 14);
        seal(bytes, 32);
    });
}

pub(crate) fn begin_under(rules: u32, dir: &Path) {
    append(dir, Body::Genesis { log: [7; 16], rules });
}

/// Makes the checksum at the end of a header fit the rest of it.
pub(crate) fn seal(header: &mut [u8], checksum_bytes: usize) {
    let (fields, checksum) = header.split_at_mut(header.len() - checksum_bytes);
    checksum.copy_from_slice(&blake3::hash(fields).as_bytes()[..checksum_bytes]);
}

fn switch_to(rules: u32, dir: &Path) -> u64 {
    append(dir, Body::Input { input: Input::Rules(rules), envelope: Envelope::default() })
}

pub(crate) fn append(dir: &Path, body: Body) -> u64 {
    let mut log = Writer::open(&DataDir::new(dir), Options::default()).unwrap();
    let last = log.end().position;
    log.append(&Record { seq: last.seq + 1, time: last.time.max(Timestamp(0)), body }).unwrap();
    log.commit().unwrap();
    last.seq + 1
}
