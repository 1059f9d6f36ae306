//! Snapshots of what the everyday commands print.

use insta::assert_snapshot;

use crate::usher::Usher;

#[test]
fn reading_the_demo() {
    let mut usher = Usher::new();
    usher.start("demo");
    assert_snapshot!(usher.transcript(&[
        "get workloads",
        "get workloads --state Evicting --at 2026-03-02T10:00:10Z",
        "get quotas",
        "get quotas research",
        "get jobs -n pretrain -o wide",
        "get workload/sweep-4 -n research",
        "get workloads -q reserch",
        "get ranks research/sweep-4",
        "get ranks pretrain/lm-70b",
        "get node a-r2-n2",
        "get resourceflavors",
        "get localqueues -n research",
        "log --kind clusterqueue",
        "log --object research/sweep-4",
    ]));
}

#[test]
fn writing_to_a_server() {
    let mut usher = Usher::new();
    usher.start("serve");
    usher.write("web.yaml", "apiVersion: v1\nkind: Service\nmetadata: {name: web}\n");
    assert_snapshot!(usher.transcript(&[
        "apply -f queues.yaml web.yaml",
        "apply -f job.yaml",
        "apply -f job.yaml",
        "submit huge -q speech -r nvidia.com/gpu=17",
        "submit lost -q nowhere -r cpu=1",
        "submit slip -q visoin -r cpu=1",
        "submit short -q vision -r gpu=1",
        "submit short -q vision -r gpu=2",
        "get ranks segment",
        "submit listen -q speech -r nvidia.com/gpu=8",
        "report stopped segment",
        "wait listen",
        "deactivate segment",
        "finish listen --failed",
        "activate segment",
        "wait huge --timeout 1ms",
        "delete workload huge lost",
        "delete workload/slip job/short",
        "describe workload slip",
        "delete -f job.yaml",
    ]));
}

#[test]
fn mistakes() {
    let mut usher = Usher::new();
    usher.start("demo");
    let queues = std::fs::read_to_string(usher.path("queues.yaml")).unwrap();
    usher.write("misspelt.yaml", &queues.replacen("cohortName", "cohortname", 1));
    usher.write("negative.yaml", &queues.replacen("nominalQuota: ", "nominalQuota: -", 1));
    usher.write("listed.yaml", &usher.ok("get workloads -o yaml"));
    std::fs::create_dir_all(usher.path("teams/vision")).unwrap();
    let head = usher.ok("get head");
    assert_snapshot!(usher.transcript(&[
        "apply -f misspelt.yaml",
        "apply -f negative.yaml",
        "apply -f incident/morning.jsonl",
        "apply -f listed.yaml",
        "apply -f teams",
        "submit research/w -q gpu -r cpu=1 -c 0",
        "finish research/difusion",
        "finish research/diffusion --attempt 7",
        "get quotas --at 2026-03-02T08:00:00Z",
        "log --kind job",
        "describe cq research",
        "submit research/w -q gpu -r cpu=lots",
        "get workload research/moe-prob",
        "get workloads --at 100000",
        "get workloads --at yesterday",
        "get wrokloads",
        "report stopped research/diffusion",
        "replay --cycle 0",
        "verify --data nowhere",
    ]));
    assert_eq!(usher.ok("get head"), head);
}

#[test]
fn a_simulation() {
    assert_snapshot!(Usher::new().transcript(&["simulate -f incident --data data", "verify --data data"]));
}

#[test]
fn completions_name_the_commands() {
    let script = Usher::new().ok("completions bash");
    assert!(["whatif", "simulate", "--evictions"].iter().all(|word| script.contains(word)));
}

#[test]
fn the_load_generator_sees_every_submission_admitted() {
    let runs = &Usher::new().json("bench -c 4 -n 40")["runs"];
    assert_eq!((&runs[1]["connections"], &runs[1]["submissions"]), (&4.into(), &40.into()));
}
