//! Damage to the log is reported and left alone. All else is rebuilt from it.

use std::fs;

use fastrand::Rng;

use crate::binary::{SEGMENT, Site, assert_says};
use crate::{seeds, try_each};

#[test]
fn verify_reports_every_flip_and_cut() {
    let site = Site::with_history();
    try_each(seeds("USHER_FLIPS", 40), |seed| {
        let mut rng = Rng::with_seed(seed);
        let file = if rng.u8(..5) == 0 { "data/log/HEAD" } else { SEGMENT };
        let sound = fs::read(site.path(file)).unwrap();
        site.edit(file, |bytes| damage(bytes, &mut rng));
        let told = site.refusal("verify --data data");
        fs::write(site.path(file), sound).unwrap();
        assert_says(&told, &[file, "is damaged at byte", "restore a backup"]);
    });
    site.verified_head("data");
}

#[test]
fn a_damaged_log_stops_the_start_and_is_left_untouched() {
    let site = Site::with_history();
    let sound = fs::read(site.path(SEGMENT)).unwrap();
    for seed in 0..12 {
        site.edit(SEGMENT, |bytes| damage(bytes, &mut Rng::with_seed(seed)));
        let before = site.files("data");
        let told = site.try_serve("--data data").unwrap_err();
        assert_says(&told, &[SEGMENT, "is damaged at byte", "restore a backup", "usher salvage"]);
        assert!(site.files("data") == before, "seed {seed}: the files changed");
        fs::write(site.path(SEGMENT), &sound).unwrap();
    }
}

#[test]
fn a_damaged_snapshot_or_index_is_rebuilt() {
    let site = Site::with_history();
    let answers = |is_killed: bool| {
        let server = site.serve("--data data");
        let reads = ["/v1/head", "/v1/workloads", "/v1/workloads/default/w0/history"].map(|path| server.get(path));
        let retry = server.submit("w0");
        if is_killed {
            drop(server)
        } else {
            server.stop()
        }
        (reads, retry)
    };
    let (sound, snapshots) = (answers(false), site.files("data/snapshots"));
    try_each(seeds("USHER_REBUILDS", 6), |seed| {
        let mut rng = Rng::with_seed(seed);
        // An index that was not closed has no hash to check.
        assert_eq!(answers(seed % 2 == 1), sound);
        let files = site.files(if seed % 3 == 0 { "data/snapshots" } else { "data/index" });
        let used: Vec<_> = files.into_iter().filter(|(_, bytes)| !bytes.is_empty()).collect();
        let (file, bytes) = rng.choice(used).unwrap();
        // Most of sled's file is padding.
        let filled = bytes.iter().enumerate().filter(|&(_, &byte)| byte != 0).map(|(offset, _)| offset);
        let offset = rng.choice(filled.collect::<Vec<_>>()).unwrap();
        site.edit(&file, |bytes| if rng.bool() { bytes.truncate(offset) } else { bytes[offset] ^= 1 << rng.u8(..8) });
        assert_eq!(answers(false), sound, "after damage to {} at {offset}", file.display());
        assert!(site.files("data/snapshots") == snapshots, "the snapshot was not written again");
    });
}

#[test]
fn salvage_copies_what_comes_before_the_damage() {
    let site = Site::with_history();
    let whole = site.ok("log --data data");
    site.edit(SEGMENT, |bytes| *bytes.last_mut().unwrap() ^= 1);
    let before = site.files("data");
    assert_says(&site.ok("salvage saved --data data"), &["is damaged at byte", "were acknowledged, and are lost"]);
    assert!(site.files("data") == before);
    assert!(site.ok("log --data saved").lines().count() < whole.lines().count());

    site.verified_head("saved");
    let server = site.serve("--data saved");
    assert_says(&server.get("/v1/workloads/default/w0").1, &[r#""state":"Admitted""#]);
    server.submit("later");
}

#[test]
fn an_empty_file_from_a_failed_export_is_named() {
    let site = Site::new();
    fs::write(site.path("nodes.json"), "").unwrap();
    assert_says(&site.warnings("simulate -f nodes.json"), &["nodes.json is empty"]);
}

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let offset = rng.usize(..bytes.len());
    if rng.u8(..3) == 0 { bytes.truncate(offset) } else { bytes[offset] ^= 1 << rng.u8(..8) }
}
