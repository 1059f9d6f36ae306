//! The offline commands, with `--store`.

use super::database::Database;
use crate::binary::{Site, assert_says};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_log_moves_to_the_database_and_back_with_the_same_head() {
    let (database, site) = (Database::start(), Site::with_history());
    let (store, head) = (database.url(), site.verified_head("data"));
    assert_says(&site.ok(&format!("restore data --store {store}")), &[&head]);
    assert_says(&site.refusal(&format!("restore data --store {store}")), &["already"]);
    assert_says(&site.ok(&format!("verify --store {store}")), &[&head]);
    for command in ["backup", "salvage"] {
        site.ok(&format!("{command} {command} --store {store}"));
        assert_eq!(site.verified_head(command), head);
    }
    site.serve("--data backup").submit("later");
    assert_says(&site.try_serve(&format!("--data data --store {store}")).unwrap_err(), &["a log of its own"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_reading_command_answers_as_it_does_from_a_directory() {
    let (database, site) = (Database::start(), Site::with_history());
    site.ok("export all.usher --data data");
    site.ok(&format!("import all.usher --store {}", database.url()));
    for command in [
        "get workloads -o json",
        "get quotas --at cycle:1",
        "describe workload w0 -o json",
        "why w3 -o json",
        "history w0",
        "log",
        "replay --cycle 2",
        "diff 4 9",
        "whatif --drop 5 -o json",
    ] {
        let answer = |source: &str| site.ok(&format!("{command} {source}"));
        assert_eq!(answer(&format!("--store {}", database.url())), answer("--data data"), "{command}");
    }
    site.ok(&format!("export again.usher --store {}", database.url()));
    let [first, second] = ["all.usher", "again.usher"].map(|file| site.ok(&format!("verify --bundle {file}")));
    assert_eq!(first, second);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_benchmark_and_a_simulation_leave_logs_that_verify() {
    let (database, site) = (Database::start(), Site::new());
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/incident"), site.path("incident"))
        .unwrap();
    for command in ["bench -n 50 -c 4", "simulate -f incident"] {
        site.ok(&format!("{command} --store {}", database.url()));
        site.ok(&format!("verify --store {}", database.url()));
        database.sql("DROP TABLE usher_schema, usher_log, usher_frames, usher_snapshots");
    }
}
