//! What every place that keeps a log must do. `tests/postgres.rs` runs this same suite on PostgreSQL.

use std::sync::Arc;

use fastrand::Rng;
use usher_engine::model::*;
use usher_store::*;

use crate::fixtures::*;

/// A place for one log, which starts empty.
pub(crate) trait Backend: Sync {
    fn import(&self, source: &dyn History) -> Result<Point>;
    fn writer(&self) -> Box<dyn Append>;
    fn history(&self) -> Result<Arc<dyn SaveSnapshot>>;
    fn prune(&self, checkpoint: StateAt<'_>, archive: &DataDir) -> Result<()>;
    fn salvage(&self, target: &DataDir) -> Result<Salvaged>;
    /// Flips a bit in the records of the last commit.
    fn damage_last_commit(&self);
}

/// Makes a test of each case, with these attributes, on a new backend.
macro_rules! contract {
    ($backend:expr $(, $attribute:meta)*) => {
        crate::contract::contract!(@each [$(#[$attribute])*] $backend;
            an_empty_place_has_no_log_and_a_used_one_takes_no_other
            records_are_found_by_number_time_and_cycle
            a_commit_of_many_frames_is_one_commit_and_can_be_entered_anywhere
            a_reopened_log_goes_on_with_the_same_chain
            a_record_out_of_order_takes_its_whole_commit_with_it
            a_reader_beside_a_live_writer_sees_only_whole_commits
            the_best_snapshot_is_the_latest_of_this_history_at_or_before_the_position
            snapshots_are_thinned_evenly
            an_imported_window_keeps_its_hashes_and_goes_on
            a_backup_beside_the_writer_can_be_brought_up_to_date
            pruning_moves_the_past_to_an_archive_that_verifies
            damage_is_reported_and_salvage_copies_the_commits_before_it
        );
    };
    (@each $attributes:tt $backend:expr; $($case:ident)*) => {
        $(crate::contract::contract!(@one $attributes $backend; $case);)*
    };
    (@one [$($attributes:tt)*] $backend:expr; $case:ident) => {
        #[test]
        $($attributes)*
        fn $case() {
            crate::contract::$case(&$backend);
        }
    };
}
pub(crate) use contract;

pub(crate) fn an_empty_place_has_no_log_and_a_used_one_takes_no_other(backend: &dyn Backend) {
    assert!(matches!(backend.history(), Err(Error::NoLog { .. })));
    let (history, entries) = filled(backend, 3);
    let mut other = MemoryLog::default();
    fill(&mut other, 9, 9);
    assert!(matches!(backend.import(&other.history()), Err(Error::NotEmpty { .. })));
    assert_eq!(read_all(&*history).unwrap(), entries);
}

pub(crate) fn records_are_found_by_number_time_and_cycle(backend: &dyn Backend) {
    let (history, entries) = filled(backend, 60);
    assert_eq!((history.log_id(), history.verify().unwrap().hash), ([7; 16], entries.last().unwrap().hash));
    assert_eq!(read_all(&*history).unwrap(), entries);
    assert_finds(&*history, &entries, 1);
}

pub(crate) fn a_commit_of_many_frames_is_one_commit_and_can_be_entered_anywhere(backend: &dyn Backend) {
    let (history, mut entries) = filled(backend, 0);
    let mut writer = backend.writer();
    entries.extend(append_some(&mut *writer, &mut Rng::with_seed(1), 5000).unwrap());
    writer.commit().unwrap();
    entries.extend(fill(&mut *writer, 2, 50));
    assert_eq!(read_all(&*history).unwrap(), entries);
    assert_finds(&*history, &entries, 97);
}

pub(crate) fn a_reopened_log_goes_on_with_the_same_chain(backend: &dyn Backend) {
    let (history, _) = filled(backend, 9);
    fill(&mut *backend.writer(), 3, 9);
    let mut chain = Chain::default();
    let expected = [(1, 1), (2, 9), (3, 9)].map(|(seed, commits)| fill(&mut chain, seed, commits));
    assert_eq!(read_all(&*history).unwrap(), expected.concat());
}

pub(crate) fn a_record_out_of_order_takes_its_whole_commit_with_it(backend: &dyn Backend) {
    let (history, entries) = filled(backend, 3);
    let wrong_cycle = Body::Cycle(Cycle { number: 99, effects: vec![], digest: [0; 32] });
    for (time, body) in [(0, input(Input::Tick)), (9000, genesis()), (9000, wrong_cycle)] {
        let mut writer = backend.writer();
        append(&mut *writer, 9000, input(Input::Tick)).unwrap();
        assert!(matches!(append(&mut *writer, time, body), Err(Error::OutOfOrder { .. })));
        assert!(matches!(writer.commit(), Err(Error::Stopped)));
        assert_eq!(read_all(&*history).unwrap(), entries);
    }
}

pub(crate) fn a_reader_beside_a_live_writer_sees_only_whole_commits(backend: &dyn Backend) {
    let (history, entries) = filled(backend, 0);
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| fill(&mut *backend.writer(), 2, 200));
        while !writing.is_finished() {
            assert!(read_all(&*history).unwrap().last().unwrap().ends_commit);
            history.verify().unwrap();
        }
        assert_eq!(read_all(&*history).unwrap(), [entries, writing.join().unwrap()].concat());
    });
}

pub(crate) fn the_best_snapshot_is_the_latest_of_this_history_at_or_before_the_position(backend: &dyn Backend) {
    let ((history, _), mut other) = (filled(backend, 20), MemoryLog::default());
    for seq in [10, 20, 30] {
        history.save_snapshot(state_at(&*history, seq)).unwrap();
    }
    assert_eq!(history.snapshots().unwrap(), [10, 20, 30]);
    fill(&mut other, 9, 20);
    history.save_snapshot(state_at(&other.history(), 35)).unwrap();
    assert_eq!([9, 10, 29, 1000].map(|seq| best_snapshot(&*history, seq)), [None, Some(10), Some(20), Some(30)]);
}

pub(crate) fn snapshots_are_thinned_evenly(backend: &dyn Backend) {
    let (history, entries) = filled(backend, 80);
    let head = entries.len() as Seq;
    for seq in 1..=head {
        history
            .save_snapshot(StateAt::new(history.locate(Target::Seq(seq)).unwrap(), [0; 32], facts(seq, 100)))
            .unwrap();
    }
    let kept = history.snapshots().unwrap();
    assert!(kept.ends_with(&[head - 1, head]) && kept.len() < entries.len() / 2, "{kept:?}");
    assert!(kept.windows(2).all(|pair| pair[1] - pair[0] <= 3 * head / kept.len() as u64), "{kept:?}");
}

pub(crate) fn an_imported_window_keeps_its_hashes_and_goes_on(backend: &dyn Backend) {
    let written = Written::with_commits(30);
    let (reader, file) = (written.reader(), written.beside("window"));
    Bundle::export(&reader, Some(state_at(&reader, 20)), usher_store::Target::Seq(50), file.path()).unwrap();
    backend.import(&Bundle::open(file.path()).unwrap()).unwrap();

    let (history, mut window) = (backend.history().unwrap(), written.entries[20..50].to_vec());
    window[29].ends_commit = true;
    assert_starts_at(&*history, 20);
    window.extend(fill(&mut *backend.writer(), 2, 3));
    assert_eq!(history.verify().unwrap().hash, window.last().unwrap().hash);
    assert_eq!(read_all(&*history).unwrap(), window);
}

pub(crate) fn a_backup_beside_the_writer_can_be_brought_up_to_date(backend: &dyn Backend) {
    let ((history, _), target) = (filled(backend, 10), Written::nothing());
    let mut writer = backend.writer();
    history.save_snapshot(state_at(&*history, 10)).unwrap();
    assert_eq!(backup(&*history, &target.dir).unwrap().head, writer.end());

    fill(&mut *writer, 2, 10);
    assert_eq!(backup(&*history, &target.dir).unwrap().head, writer.end());
    let copy = target.reader();
    assert_eq!(read_all(&copy).unwrap(), read_all(&*history).unwrap());
    assert_eq!(best_snapshot(&copy, 99), Some(10));
}

pub(crate) fn pruning_moves_the_past_to_an_archive_that_verifies(backend: &dyn Backend) {
    let ((history, entries), archive) = (filled(backend, 40), Written::nothing());
    for seq in [25, 60, entries.len()] {
        backend.prune(state_at(&*history, seq as Seq), &archive.dir).unwrap();
        assert_eq!(archive.reader().verify().unwrap().hash, entries[seq - 1].hash);
        assert_eq!(read_all(&*history).unwrap(), entries[seq..]);
        assert_starts_at(&*history, seq as Seq);
    }
    let later = fill(&mut *backend.writer(), 2, 9);
    assert_eq!(read_all(&*history).unwrap(), later);
    history.verify().unwrap();
}

pub(crate) fn damage_is_reported_and_salvage_copies_the_commits_before_it(backend: &dyn Backend) {
    let ((history, entries), target) = (filled(backend, 30), Written::nothing());
    let lost = fill(&mut *backend.writer(), 3, 1);
    backend.damage_last_commit();
    assert!(matches!(history.verify(), Err(Error::Damaged { .. })));

    let salvaged = backend.salvage(&target.dir).unwrap();
    assert_eq!(read_all(&target.reader()).unwrap(), entries);
    assert_eq!(salvaged.claimed.unwrap().hash, lost.last().unwrap().hash);
    assert!(matches!(salvaged.damage, Some(Error::Damaged { .. })));
}

/// A first commit, and this many more.
pub(crate) fn filled(backend: &dyn Backend, commits: usize) -> (Arc<dyn SaveSnapshot>, Vec<Entry>) {
    let mut start = MemoryLog::default();
    let mut entries = fill(&mut start, 1, 1);
    backend.import(&start.history()).unwrap();
    entries.extend(fill(&mut *backend.writer(), 2, commits));
    (backend.history().unwrap(), entries)
}
