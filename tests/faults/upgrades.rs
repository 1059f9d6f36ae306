//! Logs from older and newer builds.

use std::path::Path;

use usher_engine::model::{Body, Envelope, Input, RULES, Record, Timestamp};
use usher_migrations::Format;
use usher_store::{Append, DataDir, History, Options, Reader, Writer};

use crate::binary::{SEGMENT, Site, assert_says};

/// No release has this revision. It stands for the one before the first.
pub(crate) const EARLIER_RULES: u32 = 0;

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

fn append(dir: &Path, body: Body) -> u64 {
    let mut log = Writer::open(&DataDir::new(dir), Options::default()).unwrap();
    let last = log.end().position;
    log.append(&Record { seq: last.seq + 1, time: last.time.max(Timestamp(0)), body }).unwrap();
    log.commit().unwrap();
    last.seq + 1
}
