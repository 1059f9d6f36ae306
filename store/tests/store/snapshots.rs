use std::fs;

use usher_store::*;

use crate::fixtures::*;

#[test]
fn a_log_in_memory_keeps_snapshots_too() {
    let mut memory = MemoryLog::default();
    fill(&mut memory, 1, 20);
    let history = memory.history();
    for seq in [10, 20] {
        history.save_snapshot(state_at(&history, seq)).unwrap();
    }
    assert_eq!([9, 19, 1000].map(|seq| best_snapshot(&history, seq)), [None, Some(10), Some(20)]);
}

#[test]
fn a_damaged_or_foreign_snapshot_gives_way_to_an_older_one_and_then_to_replay() {
    let written = Written::with_commits(20);
    let reader = written.reader();
    let mut another_history = MemoryLog::default();
    fill(&mut another_history, 2, 20);
    for state in [state_at(&reader, 10), state_at(&reader, 20), state_at(&another_history.history(), 30)] {
        reader.save_snapshot(state).unwrap();
    }
    assert_eq!(best_snapshot(&reader, 35), Some(20));
    edit(&written.files(".snapshot")[1], |bytes| bytes[140] ^= 1);
    assert_eq!(best_snapshot(&reader, 35), Some(10));
    edit(&written.files(".snapshot")[0], |bytes| bytes.truncate(100));
    assert_eq!(best_snapshot(&reader, 35), None);
}

#[test]
fn snapshots_are_thinned_to_a_multiple_of_the_log() {
    let written = Written::with_commits(80);
    let reader = written.reader();
    let head = reader.head().unwrap().seq;
    for seq in 1..=head {
        let point = reader.locate(Target::Seq(seq)).unwrap();
        reader.save_snapshot(StateAt::new(point, [0; 32], facts(seq, 100))).unwrap();
    }
    let size = |suffix| written.files(suffix).iter().map(|path| fs::metadata(path).unwrap().len()).sum::<u64>();
    assert!((2 * size(".segment")..=3 * size(".segment")).contains(&size(".snapshot")));
}

#[test]
fn a_larger_state_is_saved_less_often() {
    assert!(!snapshot_due(100, 10_000, 0));
    assert!(snapshot_due(10_000, 1 << 20, 1 << 20));
    assert!(!snapshot_due(10_000, 1 << 20, 100 << 20));
    assert!(snapshot_due(10, 50 << 20, 100 << 20));
}
