use usher_engine::State;
use usher_replay::verify;
use usher_store::{Append, History, MemoryHistory, MemoryLog, SaveSnapshot, StateAt, Target};

use crate::scenario::*;

const THREADS: [usize; 3] = [1, 2, 16];

/// A log with a snapshot after each of the first 12 submissions, and their positions. `forge` picks the two states
/// whose digest and facts a snapshot gets.
fn with_snapshots(forge: impl Fn(usize, u64) -> [u64; 2]) -> (MemoryHistory, Vec<u64>) {
    let mut scenario = Scenario::with_queues(&[("vision", 4)]);
    // A short log would not be allowed to keep so many snapshots.
    for index in 0..120 {
        scenario.at(index).submit(&format!("vision/w{index}"), 1);
    }
    let (past, mut log) = (scenario.run(), MemoryLog::default());
    for entry in past.history().records_after(0).unwrap() {
        log.append(&entry.unwrap().record).unwrap();
    }
    log.commit().unwrap();
    let history = log.history();
    let positions: Vec<u64> = (0..12).map(|index| record(&past, "Create", &format!("vision/w{index}"))).collect();
    for (index, &seq) in positions.iter().enumerate() {
        let [mut claimed, held] = forge(index, seq).map(|seq| State::clone(&past.state_at(seq).unwrap()));
        let point = history.locate(Target::Seq(seq)).unwrap();
        history.save_snapshot(StateAt::new(point, claimed.digest(), held.facts())).unwrap();
    }
    (history, positions)
}

#[test]
fn each_record_is_verified_once_on_any_number_of_threads() {
    let (history, positions) = with_snapshots(|_, seq| [seq, seq]);
    assert_eq!(history.snapshots().unwrap(), positions);
    let end = history.last().unwrap().position;
    for threads in THREADS {
        let verification = verify(&history, None, threads, &|_| ()).unwrap();
        assert_eq!((verification.verified, verification.records, verification.cycles), (true, end.seq, end.cycle));
    }
}

#[test]
fn a_snapshot_of_another_state_is_named_wherever_the_log_is_split() {
    for forged in 0..12 {
        let (history, positions) = with_snapshots(|index, seq| [seq - u64::from(index == forged); 2]);
        for threads in THREADS {
            let finding = verify(&history, None, threads, &|_| ()).unwrap().divergence.unwrap();
            assert_eq!(finding.seq, positions[forged]);
            assert!(finding.message.contains("the snapshot there"), "{}", finding.message);
        }
    }
}

#[test]
fn a_snapshot_that_belies_its_own_digest_is_passed_over() {
    let (history, _) = with_snapshots(|_, seq| [seq, seq - 1]);
    for threads in THREADS {
        assert!(verify(&history, None, threads, &|_| ()).unwrap().verified);
    }
}
