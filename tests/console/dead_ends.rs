//! Every page leads on, and stays usable while the log grows and on any screen.

use super::*;

#[test]
#[ignore = "needs chromedriver"]
fn a_workload_that_is_gone_or_yet_to_come_leads_to_when_it_existed() {
    let server = serve(morning());
    write(&server, "DELETE /v1/workloads/research/notebook", "");
    let browser = open(&server, "/workloads/research/notebook");
    browser.sees(".lead", "It was deleted at 2026-03-02 10:3");
    browser.click(".lead a");
    browser.sees("h1 .badge", "Admitted");
    browser.visit(&format!("{}/workloads/research/moe-probe?at=60", server.url()));
    browser.sees("tbody", "research-ci");
    browser.follow("See it at 2026-03-02 10:10:00");
    browser.sees("h1 .badge", "Pending");
}

#[test]
#[ignore = "needs chromedriver"]
fn a_search_ignores_case_takes_parts_of_names_and_finds_what_has_finished() {
    let server = serve(morning());
    let browser = open(&server, "/workloads?namespace=PRE&queue=Train");
    browser.sees("tbody", "pretrain/lm-70b");
    browser.press("/Pretrain/Tokenizer");
    browser.sees("tbody", "Succeeded");
    assert_eq!(browser.texts("tbody tr").len(), 1);
}

#[test]
#[ignore = "needs chromedriver"]
fn a_redraw_keeps_clicks_the_selection_and_scrolling() {
    let server = serve(morning());
    let browser = open(&server, "/workloads");
    browser.set_width(500);
    browser.sees("tbody", "research/vision");
    let link = "a[title='research/vision']";
    browser.value(&format!("(getSelection().selectAllChildren($({link:?})), $('.scrolls').scrollLeft = 15)"));
    submit(&server, "inference/a-first", 1);
    browser.sees("tbody", "inference/a-first");
    assert_eq!(browser.value("[getSelection().toString(), $('.scrolls').scrollLeft]"), json!(["research/vision", 15]));
    browser.set_width(1440);
    browser.value("getSelection().empty()");
    browser.point(Some(link), &["pointerDown"]);
    submit(&server, "inference/a-second", 1);
    // Long enough for the console to learn of the new record.
    std::thread::sleep(std::time::Duration::from_millis(2500));
    browser.point(None, &["pointerUp"]);
    browser.sees("h1", "research/vision");
}

#[test]
#[ignore = "needs chromedriver"]
fn what_is_left_out_is_a_link_and_ranks_are_paged() {
    let server = serve(morning());
    (0..5).for_each(|nth| submit(&server, &format!("pretrain/huge-{nth}"), 999));
    let many =
        r#"{"namespace":"inference","name":"many","queue":"gpu","podSets":[{"count":130,"requests":{"cpu":"100m"}}]}"#;
    write(&server, "POST /v1/workloads", many);
    let browser = open(&server, "/");
    browser.follow("and 2 more");
    browser.sees("tbody", "pretrain/huge-4");
    assert_eq!(browser.texts("tbody tr").len(), 5);
    browser.visit(&format!("{}/topology?workload=inference/many", server.url()));
    browser.follow("Next page");
    browser.sees("aside .pager", "129 to 130 of 130");
}

#[test]
#[ignore = "needs chromedriver"]
fn no_page_is_wider_than_its_window_even_with_long_names() {
    let (server, name) = (serve(morning()), format!("research/{}", "long-".repeat(45) + "name"));
    submit(&server, &name, 99);
    let browser = open(&server, "/");
    let own = format!("/workloads/{name}");
    for width in [1280, 375] {
        browser.set_width(width);
        for path in
            ["/", "/workloads", &own, "/topology", "/cycles", "/incidents", "/accounting", "/whatif", "/timeline"]
        {
            browser.visit(&format!("{}{path}", server.url()));
            browser.sees("main .card", "");
            let beyond = "$$('nav a, .card').filter((it) => it.getBoundingClientRect().right > innerWidth).length";
            assert_eq!(
                browser.value(&format!("[document.documentElement.scrollWidth > innerWidth, {beyond}]")),
                json!([false, 0]),
                "{path} at {width}"
            );
        }
        assert_eq!(browser.value("$('.gantt svg').getBoundingClientRect().width > innerWidth / 3"), true);
    }
}

#[test]
#[ignore = "needs chromedriver"]
fn a_preemption_links_to_its_own_cycle_among_those_of_its_second() {
    let server = serve(morning());
    let urgent = r#"{"namespace":"pretrain","name":"urgent","queue":"gpu","priority":2000,"podSets":[{"count":2,"requests":{"nvidia.com/gpu":8}}]}"#;
    write(&server, "POST /v1/workloads", urgent);
    submit(&server, "inference/next", 1);
    let browser = open(&server, "/timeline?around=pretrain/urgent");
    browser.sees(".gantt", "preempted by pretrain/urgent");
    browser.point(Some(".gantt .link .preemptor"), &["pointerDown", "pointerUp"]);
    browser.sees("tbody", "pretrain/urgent preempted it");
}
