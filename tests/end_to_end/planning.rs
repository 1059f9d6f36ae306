//! Sweeps, gates and saved forks.

use crate::usher::Usher;

/// A queue of 4 GPUs gets eight jobs of 4 GPUs and an hour, all at once.
fn backlog() -> Usher {
    let usher = Usher::new();
    let jobs: String = (1..=8).map(|nth| format!("{nth},lab,2026-01-05 09:00,3600,4\n")).collect();
    usher.write("jobs.csv", &format!("id,team,submit,duration,gpus\n{jobs}"));
    usher.ok("import --format csv jobs.csv --gpus 4 --data log");
    usher
}

#[test]
fn a_sweep_marks_the_least_value_that_meets_its_goal() {
    let usher = backlog();
    let sweep = usher
        .json("whatif --data log --sweep cohort/cluster:nvidia.com/gpu=0..32:8 --goal 'wait.max<=1h,stillWaiting=0'");
    let points = sweep["points"].as_array().unwrap().iter();
    let hours = points.skip(1).map(|it| it["whatIf"]["wait"]["max"].as_u64().unwrap() / 3_600_000);
    assert_eq!((hours.collect::<Vec<_>>(), &sweep["least"]), (vec![3, 1, 1, 0], &"16".into()));
    assert!(
        usher
            .ok("whatif --data log --sweep cohort/cluster:nvidia.com/gpu=4,32 --goal 'wait.p95<1m'")
            .contains("← the least")
    );
    let unmet = usher.json("whatif --data log --sweep cohort/cluster:nvidia.com/gpu=0,2 --goal 'wait.p95<1h'");
    assert!(unmet["least"].is_null(), "a quota that starts nothing has no short waits: {unmet}");
}

#[test]
fn a_gate_fails_only_if_a_condition_holds() {
    let usher = backlog();
    let gate = |quota: u32, conditions: &str| {
        usher.run(&format!(
            "whatif --data log --quota cohort/cluster:nvidia.com/gpu={quota} --fail-if '{conditions}' -o markdown"
        ))
    };
    let statuses = [(2, "neverStarts>0"), (8, "neverStarts>0"), (8, "neverStarts>0, wait.p95>1h"), (32, "wait.p95>1h")];
    assert_eq!(statuses.map(|(quota, conditions)| gate(quota, conditions).0), [1, 0, 1, 0]);
    assert!(gate(2, "neverStarts>0").1.contains("neverStarts is 8"));
    assert!(gate(8, "neverStart>0").2.contains("did you mean neverStarts?"));
}

#[test]
fn a_saved_fork_is_an_ordinary_log_with_the_reports_outcome() {
    let mut usher = Usher::after_the_morning();
    usher.ok("whatif --data log --drop 55,56 --save spared");
    usher.start("serve --data log");
    usher.ok("whatif --drop 55,56 --save fetched");
    for fork in ["spared", "fetched"] {
        usher.ok(&format!("verify --data {fork}"));
        let state = |name| usher.json(&format!("why {name} --data {fork} --at 2026-03-02T10:05:00Z"))["state"].clone();
        assert_eq!([state("research/sweep-4"), state("pretrain/ablation")], ["Admitted", "Pending"]);
    }
    assert!(usher.run("whatif --drop 55 --save log").2.contains("is not empty"));
    assert!(usher.run("whatif --drop 9999 --save none").0 == 1 && !usher.path("none").exists());
}

#[test]
fn added_nodes_come_with_quota_and_a_removed_domain_is_gone() {
    let usher = Usher::after_the_morning();
    usher.ok("whatif --data log --add-nodes 5 --like a-r1-n1 --remove-domain rack=b-r1 --save other");
    let [before, after] = ["log", "other"].map(|log| usher.ok(&format!("get nodes --data {log}")));
    assert!(before.contains("b-r1-n1") && !after.contains("b-r1-n"), "{after}");
    assert_eq!(after.lines().count(), before.lines().count() + 5 - before.matches("\nb-r1-n").count());
}

#[test]
fn a_gate_with_no_history_to_test_on_fails() {
    let mut usher = Usher::new();
    usher.start("demo");
    let head = usher.json("get head")["seq"].clone();
    let (status, said, _) =
        usher.run(&format!("whatif --at {head} --quota inference:h100:cpu=190 --fail-if evicted>9"));
    assert!(status == 1 && said.contains("FAILED: there is no history"), "{said}");
}

#[test]
fn a_period_invents_no_fate() {
    let mut usher = Usher::new();
    usher.start("demo");
    // Only with the change does tokenizer still wait at 09:36.
    let change = "--quota pretrain:h100:nvidia.com/gpu=0 --borrowing-limit pretrain:h100:nvidia.com/gpu=0";
    let report = usher.json(&format!("whatif {change} --since 2026-03-02T09:36:00Z --until 2026-03-02T09:38:00Z"));
    assert_eq!(report["counts"]["added"], 0);
    let tokenizer = report["workloads"].as_array().unwrap().iter().find(|it| it["workload"] == "pretrain/tokenizer");
    assert_eq!(tokenizer.unwrap()["message"], "has not started by 2026-03-02T09:38:00Z");
}
