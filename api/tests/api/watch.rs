use std::io::{BufRead, BufReader};

use super::*;

#[test]
fn a_watch_resumes_after_the_last_event_and_ends_at_shutdown() {
    let site = Site::new();
    let stream = site.open("GET /v1/watch?after=0", &[("Last-Event-ID", "3")], "").into_body().into_reader();
    let mut records = BufReader::new(stream).lines().filter_map(|line| {
        serde_json::from_str::<Value>(line.unwrap().strip_prefix("data:")?).unwrap()["seq"].as_u64()
    });
    site.submit("a/w", 1);
    let expected: Vec<u64> = (4..=site.head()).collect();
    assert_eq!(records.by_ref().take(expected.len()).collect::<Vec<_>>(), expected);
    site.call("GET /v1/watch?after=999", &[], "").problem(404);
    site.server.stop().unwrap();
    assert_eq!(records.next(), None);
}

#[test]
fn the_client_misses_nothing_across_a_restart() {
    let dir = TempDir::new().unwrap();
    let site = Site::start(Config::new(Log::directory(dir.path())), None).with_cpus(4);
    let listen = site.server.url().trim_start_matches("http://").parse().unwrap();
    let watch = site.client.watch(Some(0)).unwrap();
    site.server.stop().unwrap();

    let site = Site::start(Config { listen, ..Config::new(Log::directory(dir.path())) }, None);
    site.apply(&vec![manifest("generateName: w-", ""); 300].join("---\n")).unwrap();
    let expected: Vec<u64> = (1..=site.head()).collect();
    assert_eq!(watch.take(expected.len()).map(|record| record.unwrap().seq).collect::<Vec<_>>(), expected);
}
