use std::sync::Arc;

use usher_engine::model::{Body, Effect};
use usher_store::{Append, DataDir, History, Options, Reader, Writer};

use crate::usher::Usher;

const MORNING: &str = "simulate -f incident";

#[test]
fn equal_input_gives_an_equal_log_that_verifies() {
    let usher = Usher::new();
    let stored = usher.json(&format!("{MORNING} --data data"));
    assert_eq!(stored, usher.json(MORNING));
    assert_eq!(stored, usher.json(&format!("{MORNING} ./incident/morning.jsonl")));
    assert_ne!(stored["head"], usher.json(&format!("{MORNING} --evictions grace"))["head"]);
    let verification = usher.json("verify --data data");
    assert_eq!((&verification["head"], &verification["cycles"]), (&stored["head"], &stored["cycles"]));
}

#[test]
fn verify_names_a_decision_that_was_altered_under_a_new_chain() {
    let usher = Usher::new();
    usher.ok(&format!("{MORNING} --data data"));
    let mut forged = Writer::open(&DataDir::new(usher.path("forged")), Options::default()).unwrap();
    let mut altered = None;
    for entry in Reader::open(&DataDir::new(usher.path("data"))).unwrap().records_after(0).unwrap() {
        let mut record = entry.unwrap().record;
        if let Body::Cycle(cycle) = &mut record.body
            && let [Effect::Admit { workload, admission, .. }] = &mut cycle.effects[..]
            && workload.name == "notebook"
        {
            Arc::make_mut(admission).pod_sets[0].charges[0].amount -= 1;
            altered = Some(record.seq);
        }
        forged.append(&record).unwrap();
    }
    forged.commit().unwrap();
    assert!(forged.reader().unwrap().verify().is_ok(), "the chain alone does not show it");

    let (status, output, _) = usher.run("verify --data forged");
    assert_eq!(status, 1);
    assert!(
        output.starts_with(&format!("FAILED. The first divergence is at record {},", altered.unwrap())),
        "{output}"
    );
}

#[test]
fn a_bad_line_is_named_and_leaves_no_log() {
    let usher = Usher::new();
    let morning = std::fs::read_to_string(usher.path("incident/morning.jsonl")).unwrap();
    usher.write(
        "incident/morning.jsonl",
        &format!("{morning}{{\"at\":\"2026-03-02T11:00:00Z\",\"finish\":\"research/nobody\"}}\n"),
    );
    let (status, _, error) = usher.run(&format!("{MORNING} --data data"));
    assert_eq!(status, 1);
    assert!(
        error.starts_with(&format!(
            "error: incident/morning.jsonl:{}: Workload research/nobody",
            morning.lines().count() + 1
        )),
        "{error}"
    );
    assert!(!usher.path("data").exists());
}

#[test]
fn a_volcano_gang_starts_with_the_workers_that_fit() {
    let gang = &Usher::new().json("simulate -f volcano.yaml")["workloads"][0];
    let counts: Vec<_> =
        gang["admission"]["podSetAssignments"].as_array().unwrap().iter().map(|held| &held["count"]).collect();
    assert_eq!(counts, [1, 3]);
}
