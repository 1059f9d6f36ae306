//! The pages that rerun or sum the log.

use std::sync::Arc;

use usher_engine::model::Body;
use usher_store::{Append, History};

use super::browser::ENTER;
use super::*;

#[test]
#[ignore = "needs chromedriver"]
fn an_episode_on_the_slider_leads_to_its_causes_and_their_proof() {
    let server = serve(morning());
    // Later work must not make the morning's burst look small.
    (0..20).for_each(|nth| submit(&server, &format!("inference/later-{nth}"), 0));
    let browser = open(&server, "/");
    browser.click(".marks .Episode[title*='3 evictions']");
    browser.sees(".episode", "the evictions of that period go from 3 to 1");
    let first = browser.texts(".episode").remove(0);
    assert!(
        first.contains("64 -> 40") && first.contains("sent by platform") && first.contains("usher whatif --undo 55"),
        "{first}"
    );
    browser.type_in("[name=to]", &format!("09:30{ENTER}"));
    browser.sees("main", "Nothing went wrong");
    assert_eq!(browser.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs chromedriver"]
fn accounting_has_charts_and_saves_its_csv() {
    let (server, dir) = (serve(morning()), tempfile::tempdir().unwrap());
    let browser = open(&server, "/accounting?to=2026-03-02T10:00:00Z&price=nvidia.com/gpu=2");
    // inference has held 24 GPUs for the hour.
    browser.sees("tbody tr", "48.00");
    browser.choose("by", "By Sender");
    browser.choose("every", "Each day");
    browser.sees(".legend", "inference-ci");
    assert_eq!(browser.texts(".column i").len(), 3);
    browser.devtools("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": dir.path()}));
    browser.click("#csv");
    let path = dir.path().join("usage-2026-03-02-2026-03-02.csv");
    browser.eventually(|| {
        let text = std::fs::read_to_string(&path).map_err(|error| error.to_string())?;
        text.contains("inference-ci,2026-03-02T09:00:00Z,2026-03-02T10:00:00Z,24,").then_some(()).ok_or(text)
    });
    assert_eq!(browser.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs chromedriver"]
fn the_policy_takes_one_click_and_nodes_can_be_added_and_swept() {
    let server = serve(morning());
    let browser = open(&server, "/whatif");
    browser.click("#policy");
    browser.sees("#sizes", "9-63");
    browser.click("[name=policy]");
    browser.type_in("[name=like]", "a-r1-n1");
    browser.type_in("[name=for]", "research");
    browser.type_in("[name=nodes]", &format!("4{ENTER}"));
    browser.sees("#outcome", "4 nodes like a-r1-n1 added");
    browser.type_in("[name=goal]", "stillWaiting<9");
    browser.type_in("[name=nodes]", &format!("..8:2{ENTER}"));
    browser.sees("#outcome", "4 is the least value tried");
    assert_eq!(browser.texts(".column"), ["4", "6", "8"]);
    browser.value("history.back()");
    browser.sees("#outcome", "4 nodes like a-r1-n1 added");
    assert_eq!(browser.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs chromedriver"]
fn a_cycle_that_replays_differently_says_so() {
    let mut forged = MemoryLog::default();
    for entry in morning_log("", |_| {}).history().records_after(0).unwrap() {
        let mut record = entry.unwrap().record;
        if let Body::Cycle(cycle) = &mut record.body {
            cycle.digest[0] ^= u8::from(cycle.number == 16);
        }
        forged.append(&record).unwrap();
    }
    forged.commit().unwrap();
    let server = serve(Config::new(Log::ReadOnly(Arc::new(forged.history()))));
    let browser = open(&server, "/cycles/16");
    browser.click("#replay");
    browser.sees("#proof .badge", "Different");
    let digests = browser.texts(".digest");
    assert_ne!(digests[0], digests[1]);
}
