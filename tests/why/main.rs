//! What `usher why` prints for the example incident.

use std::process::Command;

use tempfile::TempDir;

const WIDTH: usize = 100;

/// The incident as a data directory.
struct Morning(TempDir);

impl Morning {
    fn new() -> Morning {
        let morning = Morning(tempfile::tempdir().unwrap());
        let files =
            "-f examples/incident/queues.yaml -f examples/incident/nodes.json -f examples/incident/morning.jsonl";
        let told = morning.run(&format!("simulate {files} --until 2026-03-02T10:30:00Z --evictions grace"));
        assert!(!told.contains("exit status"), "{told}");
        morning
    }

    fn run(&self, arguments: &str) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_usher"));
        let output = command.args(arguments.split(' ')).arg("--data").arg(self.0.path().join("log")).output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        if output.status.success() {
            stdout
        } else {
            format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr))
        }
    }

    fn why(&self, arguments: &str) -> String {
        let told = self.run(&format!("why {arguments}"));
        assert!(told.lines().skip(1).all(|line| line.len() <= WIDTH), "{told}");
        told
    }
}

#[test]
fn a_gang_that_can_never_fit() {
    insta::assert_snapshot!(Morning::new().why("research/moe-probe"));
}

#[test]
fn a_victim_that_waits_again() {
    insta::assert_snapshot!(Morning::new().why("research/sweep-4"));
}

#[test]
fn a_victim_while_it_stops() {
    insta::assert_snapshot!(Morning::new().why("sweep-4 -n research --at 2026-03-02T10:00:10Z"));
}

#[test]
fn a_preemptor_that_runs() {
    insta::assert_snapshot!(Morning::new().why("pretrain/lm-70b"));
}

#[test]
fn a_misspelt_name() {
    insta::assert_snapshot!(Morning::new().why("research/moe-prob"));
}

#[test]
fn json_can_leave_out_the_fixes() {
    let why: serde_json::Value =
        serde_json::from_str(&Morning::new().why("research/sweep-4 --no-fixes -o json")).unwrap();
    assert_eq!(why["current"]["fixesNote"]["reason"], "NotAsked");
    assert_eq!(why["recorded"]["eviction"]["preemptor"]["workload"], "pretrain/lm-70b");
}

#[test]
fn a_replayed_cycle_lists_its_heads() {
    let morning = Morning::new();
    let why: serde_json::Value = serde_json::from_str(&morning.why("research/sweep-4 -o json")).unwrap();
    let told = morning.run(&format!("replay --cycle {}", why["recorded"]["eviction"]["cycle"]));
    insta::assert_snapshot!(told.split("\n\n").find(|section| section.starts_with("Who competed")).unwrap());
}
