//! Resource-hours, against sums by hand and against the state.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use usher_engine::model::Timestamp;
use usher_replay::accounting::{Accounting, AccountingRow, accounting};
use usher_replay::{Effort, Past, Scope};

use crate::properties::busy_cluster;
use crate::scenario::*;

fn ask_as(past: &Past, query: Value, scope: &Scope) -> Accounting {
    let (query, effort) = (serde_json::from_value(query).unwrap(), Effort { is_local: true, ..Effort::default() });
    accounting(past, &query, Timestamp(i64::MAX / 2), scope, &effort).unwrap()
}

fn ask(past: &Past, query: Value) -> Accounting {
    ask_as(past, query, &all())
}

/// By key: GPU-seconds held, borrowed and lost, and then admissions and evictions.
fn sums<'r>(rows: impl IntoIterator<Item = &'r AccountingRow>) -> BTreeMap<String, [u64; 5]> {
    let mut sums: BTreeMap<String, [f64; 5]> = BTreeMap::new();
    for row in rows {
        let hours = [&row.resource_hours, &row.borrowed_resource_hours, &row.lost_resource_hours];
        let seconds = hours.map(|it| it.get(GPU).map_or(0.0, |hours| hours * 3600.0));
        let own = seconds.into_iter().chain([row.admissions as f64, row.evictions as f64]);
        sums.entry(row.key.clone()).or_default().iter_mut().zip(own).for_each(|(sum, own)| *sum += own);
    }
    sums.into_iter().map(|(key, sums)| (key, sums.map(|sum| (sum + 0.01).round() as u64))).collect()
}

#[test]
fn a_borrower_that_is_evicted_holds_borrows_and_loses() {
    // vision holds 8 from 10 s to 60 s and from 100 s to 300 s, and owns 5 of them from 30 s on.
    let (past, price) = (quota_cut(), format!("{GPU}=9,{GPU}:h100=3600"));
    let report = ask(&past, json!({ "price": price }));
    assert_eq!(Vec::from_iter(sums(&report.rows).into_values()), [[160, 0, 0, 1, 0], [2000, 690, 400, 2, 1]]);
    assert_eq!((report.rows[1].wait_seconds.max, report.rows[1].cost), (40, Some(2000.0)));
    assert_eq!(sums(&ask(&past, json!({ "to": time(20) })).rows)["vision"], [80, 0, 80, 1, 0], "it is evicted later");
    assert_eq!(
        Vec::from_iter(sums(&ask_as(&past, json!({ "by": "flavor" }), &Scope::of(["speech"])).rows)),
        [("h100".into(), [160, 0, 0, 1, 0])]
    );
}

#[test]
fn growth_shrinking_and_deletion_count_to_the_second() {
    let mut scenario = Scenario::with_queues(&[("vision", 8)]);
    scenario.at(0).submit("vision/w", 2).at(100).submit("vision/w", 6).at(200).submit("vision/w", 1);
    let past = scenario
        .at(300)
        .line("delete", json!({ "kind": "Workload", "namespace": "vision", "name": "w" }))
        .at(86_500)
        .submit("vision/later", 1)
        .run();
    let days = ask(&past, json!({ "every": "day", "by": "queue", "to": time(86_600) }));
    assert_eq!(days.rows.iter().map(|row| sums([row])["vision/main"][0]).collect::<Vec<_>>(), [900, 100]);
    assert_eq!(days.rows[1].from, Some(time(86_400)));
}

#[test]
fn any_two_adjacent_windows_add_up_to_the_whole() {
    for seed in 0..32 {
        let mut rng = Rng::with_seed(seed);
        let past = busy_cluster(&mut rng).run();
        let head = past.history().last().unwrap().seq();
        let mut seconds = [(); 3].map(|()| rng.i64(0..600));
        seconds.sort_unstable();
        let ([from, middle, to], record) = (seconds.map(time), rng.u64(1..head));
        let by = ["clusterqueue", "namespace", "flavor", "sender", "label:team"][seed as usize % 5];
        let rows = |from: &str, to: &str| ask(&past, json!({ "from": from, "to": to, "by": by })).rows;
        assert_eq!(
            sums(rows(&from, &middle).iter().chain(&rows(&middle, &to))),
            sums(&rows(&from, &to)),
            "seed {seed}"
        );
        let [last, next, head] = [record, record + 1, head].map(|seq| seq.to_string());
        assert_eq!(sums(rows("1", &last).iter().chain(&rows(&next, &head))), sums(&rows("1", &head)), "seed {seed}");
    }
}

#[test]
fn hours_held_and_borrowed_are_those_of_the_quotas_usage() {
    for seed in 0..8 {
        let past = busy_cluster(&mut Rng::with_seed(seed)).run();
        let states: Vec<_> =
            (1..=past.history().last().unwrap().seq()).map(|seq| past.state_at(seq).unwrap()).collect();
        let mut wanted: BTreeMap<String, [u64; 2]> = BTreeMap::new();
        for [state, next] in states.array_windows() {
            let seconds = next.position().time.since(state.position().time).0 / 1000;
            for queue in state.quota_holders().filter(|it| !it.is_cohort && it.holding > 0 && seconds > 0) {
                let (sums, slot) = (wanted.entry(queue.name.to_string()).or_default(), &queue.slots[0]);
                *sums = [
                    sums[0] + slot.used as u64 * seconds,
                    sums[1] + (slot.used - slot.nominal).max(0) as u64 * seconds,
                ];
            }
        }
        let found = sums(&ask(&past, json!({})).rows).into_iter().map(|(key, sums)| (key, [sums[0], sums[1]]));
        assert_eq!(BTreeMap::from_iter(found), wanted, "seed {seed}");
    }
}
