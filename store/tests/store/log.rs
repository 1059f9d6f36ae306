//! Writing and reading, on every kind of log.

use std::sync::Arc;

use fastrand::Rng;
use usher_engine::model::*;
use usher_store::*;

use crate::fixtures::*;

#[test]
fn every_kind_of_log_gives_the_same_records_and_positions() {
    let written = Written::with_commits(60);
    let (mut memory, mut chain) = (MemoryLog::default(), Chain::default());
    assert_eq!(fill(&mut memory, 1, 60), written.entries);
    assert_eq!(fill(&mut chain, 1, 60), written.entries);
    let file = written.beside("all.bundle");
    Bundle::export(&written.reader(), None, usher_store::Target::Seq(chain.end().seq()), file.path()).unwrap();
    assert!(written.files(".segment").len() > 10);

    for history in [&memory.history() as &dyn History, &Bundle::open(file.path()).unwrap()] {
        assert_eq!((history.log_id(), history.verify().unwrap()), ([7; 16], chain.end()));
        assert_eq!(read_all(history).unwrap(), written.entries);
        assert_finds(history, &written.entries, 1);
    }
}

#[test]
fn a_second_writer_is_refused_until_the_first_has_gone() {
    let written = Written::with_commits(1);
    let first = Writer::open(&written.dir, SMALL).unwrap();
    assert!(matches!(Writer::open(&written.dir, SMALL), Err(Error::Locked { .. })));
    drop(first);
    Writer::open(&written.dir, SMALL).unwrap();
}

#[test]
fn a_directory_with_no_commit_has_no_log_to_read() {
    let written = Written::with_commits(0);
    assert!(matches!(Reader::open(&written.dir), Err(Error::NoLog { .. })));
    assert!(matches!(Reader::open(&written.beside("absent")), Err(Error::NoLog { .. })));
}

#[test]
fn deferred_commits_show_only_after_the_sync_and_an_open_commit_never() {
    let written = Written::with_commits(1);
    let mut writer = Writer::open(&written.dir, Options { deferred: true, ..Options::default() }).unwrap();
    let later = fill(&mut writer, 2, 20);
    append_some(&mut writer, &mut Rng::with_seed(3), 2000).unwrap();
    assert_eq!(read_all(&written.reader()).unwrap(), written.entries);

    writer.sync().unwrap();
    assert_eq!(read_all(&written.reader()).unwrap(), [written.entries.clone(), later].concat());
}

#[test]
fn a_workloads_life_in_two_commits_takes_under_600_bytes() {
    let written = Written::with_commits(1);
    let size = || written.contents().values().map(Vec::len).sum::<usize>();
    let (before, now, key) = (size(), 1_767_225_600_000, Key::new("research", "train-20260101"));
    let charge = |resource: &str, amount| Charge { resource: resource.into(), flavor: "default".into(), amount };
    let charges = vec![charge(CPU, 8000), charge(MEMORY, 32 << 30)];
    let pod_set = Assignment { name: "main".into(), count: 4, forgone: 0, charges, placement: Placing::None };
    let admission = Arc::new(Admission { cluster_queue: "cluster-queue".into(), pod_sets: vec![pod_set] });
    let effects = vec![Effect::Admit { workload: key.clone(), admission, checks: vec![] }];

    let mut writer = Writer::open(&written.dir, Options::default()).unwrap();
    let number = writer.end().position.cycle + 1;
    append(&mut writer, now, input(Input::Submit(workload(key.clone())))).unwrap();
    append(&mut writer, now, Body::Cycle(Cycle { number, effects, digest: [0; 32] })).unwrap();
    writer.commit().unwrap();
    append(&mut writer, now, input(Input::Signal { workload: key, signal: Signal::Finish(Outcome::Succeeded) }))
        .unwrap();
    writer.commit().unwrap();
    assert!(size() - before < 600, "{} bytes", size() - before);
}

#[test]
fn the_files_keep_their_bytes() {
    let written = Written::with_commits(0);
    let mut writer = Writer::open(&written.dir, SMALL).unwrap();
    append(&mut writer, 5, genesis()).unwrap();
    append(&mut writer, 6, input(Input::Tick)).unwrap();
    writer.commit().unwrap();
    let reader = written.reader();
    let receipt = Receipt { request: [2; 16], first: 3, last: 4, time: Timestamp(5) };
    let carried = [Carried::Receipt([1; 16], receipt), Carried::Input(reader.record(2).unwrap().record.into())];
    reader.save_snapshot(state_at(&reader, 1).carrying(carried.into_iter().map(Ok))).unwrap();
    let bundle = written.dir.path().join("snapshots/a.bundle");
    Bundle::export(&reader, Some(state_at(&reader, 1)), usher_store::Target::Seq(2), &bundle).unwrap();

    let hashes: Vec<String> =
        written.contents().values().map(|bytes| blake3::hash(bytes).to_hex()[..16].into()).collect();
    assert_eq!(
        hashes,
        ["1d37f02633ccd3cf", "f161fc5532084a02", "3777b560ce789e95", "f0c7d366ae130205"],
        "segment, HEAD, snapshot, bundle"
    );
}
