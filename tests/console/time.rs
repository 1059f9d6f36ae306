//! The time control, and what the console says of its server.

use std::io::copy;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, RwLock};

use usher_replay::export::ExportQuery;

use super::browser::{Browser, END, ENTER};
use super::*;

#[test]
#[ignore = "needs chromedriver"]
fn ages_go_on_between_records_and_the_future_is_refused() {
    let server = serve(morning());
    let browser = open(&server, "/workloads?search=moe-probe");
    // It was submitted at 10:10, and the last record is from 10:26.
    browser.sees(".age", "20m");
    let first = browser.texts(".age").remove(0);
    browser.finds(&format!("$('.age').innerText !== {first:?}"));
    browser.press(&format!("t11:00{ENTER}"));
    browser.sees(".time [role=alert]", "2026-03-02 11:00:00 has not come yet");
    browser.press(&format!("tsoon{ENTER}"));
    browser.sees(".time [role=alert]", "Type a time in UTC");
    assert!(!browser.url().contains("at="));
}

#[test]
#[ignore = "needs chromedriver"]
fn a_shown_time_and_a_link_land_after_their_whole_request() {
    let server = serve(morning());
    let browser = open(&server, "/?at=55");
    browser.sees("#position", "record 56 of");
    submit(&server, "research/late", 1);
    browser.visit(&format!("{}/workloads/research/late", server.url()));
    browser.sees("dd", "2026-03-02 10:30:");
    let shown = browser.texts("dd").into_iter().find(|text| text.starts_with("2026")).unwrap();
    browser.press(&format!("t{shown}{ENTER}"));
    browser.finds("location.search.includes('at=')");
    browser.sees("h1 .badge", "Admitted");
}

#[test]
#[ignore = "needs chromedriver"]
fn quick_presses_all_count_and_a_move_in_time_starts_lists_again() {
    let server = serve(morning());
    let browser = open(&server, "/timeline?at=cycle:20&cursor=12");
    browser.sees("#position", "cycle 20 ");
    browser.press("[[[[[[[[[[]]");
    browser.sees("#position", "cycle 12 ");
    browser.sees(".gantt", "inference/chat");
    assert!(!browser.url().contains("cursor"));
}

#[test]
#[ignore = "needs chromedriver"]
fn a_zoomed_slider_moves_on_from_its_end() {
    let server = serve(morning());
    let browser = open(&server, "/?at=2026-03-02T09:20:00Z&span=10m");
    for time in ["09:25", "09:30", "09:35"] {
        browser.sees("main", "Quotas");
        browser.type_in("[type=range]", END);
        browser.finds(&format!("location.search.includes('{time}') && $('[type=range]').value === '500'"));
    }
}

#[test]
#[ignore = "needs chromedriver"]
fn marks_have_dates_keep_apart_and_agree_with_the_latest_events() {
    let server = serve(morning());
    let browser = open(&server, "/");
    browser.sees(".event", "in cycle 16");
    write(&server, "DELETE /v1/nodes/c-r1-n4", "");
    browser.sees(".event", "c-r1-n4");
    browser.finds("$$('.marks button').some((it) => /^2026-03-02 10:3.* c-r1-n4/.test(it.title))");
    let overlap = "(a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom";
    let boxes = "$$('.marks button').map((it) => it.getBoundingClientRect())";
    assert_eq!(browser.value(&format!("{boxes}.some((a, _, all) => all.some((b) => ({overlap})(a, b)))")), false);
    browser.follow("cycle 16");
    browser.sees("h1", "Cycle 16");
}

#[test]
#[ignore = "needs chromedriver"]
fn a_server_that_hangs_or_is_down_is_not_live() {
    let server = serve(morning());
    let (gate, listener) = (Arc::new(RwLock::new(())), TcpListener::bind("127.0.0.1:0").unwrap());
    let browser = {
        let url = format!("http://{}", listener.local_addr().unwrap());
        relay(listener, server.url().trim_start_matches("http://").to_owned(), gate.clone());
        Browser::open(&url)
    };
    browser.sees(".live[aria-pressed=true]", "Live");
    let hang = gate.write().unwrap();
    browser.finds("$('.live').innerText === 'No answer' && $('main').innerText.includes('research')");
    drop(hang);
    browser.sees(".live[aria-pressed=true]", "Live");
    let last = client(&server, None).head(None).unwrap().cycle;
    server.stop().unwrap();
    browser.press("[");
    browser.sees(".banner", "The server does not answer");
    assert!(
        [last, last - 1].iter().any(|cycle| browser.url().ends_with(&format!("at=cycle:{cycle}"))),
        "{}",
        browser.url()
    );
}

#[test]
#[ignore = "needs chromedriver"]
fn a_bundle_says_that_it_is_one_and_what_its_window_is() {
    let (server, dir) = (serve(morning()), tempfile::tempdir().unwrap());
    let path = dir.path().join("part.usher");
    let [from, to] = ["09:39", "10:05"].map(|time| Some(format!("2026-03-02T{time}:00Z")));
    let mut exported = client(&server, None).export(&ExportQuery { from, to, ..ExportQuery::default() }).unwrap();
    copy(&mut exported, &mut std::fs::File::create(&path).unwrap()).unwrap();
    let bundle = serve(Config::new(Log::ReadOnly(Arc::new(usher_store::Bundle::open(&path).unwrap()))));
    let browser = open(&bundle, "/workloads");
    browser.sees("#bundle", "to 2026-03-02 10:05:00, records 54 to");
    browser.sees(".live", "End");
    for page in ["Overview", "Topology", "Timeline", "Cycle", "Incidents", "Accounting"] {
        browser.follow(page);
        browser.sees("main .card", "");
    }
    assert_eq!(browser.errors(), NO_ERRORS);
}

/// Passes connections on. Answers wait while `gate` is locked.
fn relay(listener: TcpListener, server: String, gate: Arc<RwLock<()>>) {
    struct Gated(TcpStream, Arc<RwLock<()>>);
    impl std::io::Read for Gated {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            self.0.read(buffer).inspect(|_| drop(self.1.read()))
        }
    }
    std::thread::spawn(move || {
        for mut near in listener.incoming().map_while(Result::ok) {
            let Ok(mut far) = TcpStream::connect(&server) else { continue };
            let (mut answers, mut back) = (Gated(far.try_clone().unwrap(), gate.clone()), near.try_clone().unwrap());
            std::thread::spawn(move || (copy(&mut near, &mut far), far.shutdown(std::net::Shutdown::Both)));
            std::thread::spawn(move || (copy(&mut answers, &mut back), back.shutdown(std::net::Shutdown::Both)));
        }
    });
}
