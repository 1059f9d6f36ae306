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
    Bundle::export(&written.reader(), None, chain.end().seq(), file.path()).unwrap();
    assert!(written.files(".segment").len() > 10);

    for history in [&written.reader() as &dyn History, &memory.history(), &Bundle::open(file.path()).unwrap()] {
        assert_eq!((history.log_id(), history.verify().unwrap()), ([7; 16], chain.end()));
        assert_eq!(read_all(history).unwrap(), written.entries);
        assert_finds(history, &written.entries, 1);
    }
}

#[test]
fn a_commit_of_many_frames_is_one_commit_and_can_be_entered_anywhere() {
    let dir = DataDir::on(Arc::new(SimulatedDisk::new(1)), "data");
    let mut writer = Writer::open(&dir, Options::default()).unwrap();
    let mut entries = append_some(&mut writer, &mut Rng::with_seed(1), 5000).unwrap();
    writer.commit().unwrap();
    entries.extend(fill(&mut writer, 2, 500));

    let reader = Reader::open(&dir).unwrap();
    assert_eq!(read_all(&reader).unwrap(), entries);
    assert_finds(&reader, &entries, 97);
}

#[test]
fn a_reopened_log_goes_on_with_the_same_chain() {
    let written = Written::with_commits(9);
    let later = fill(&mut Writer::open(&written.dir, SMALL).unwrap(), 2, 9);
    let mut chain = Chain::default();
    fill(&mut chain, 1, 9);
    assert_eq!(fill(&mut chain, 2, 9), later);
    assert_eq!(read_all(&written.reader()).unwrap(), [written.entries.clone(), later].concat());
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
fn a_record_out_of_order_takes_its_whole_commit_with_it() {
    let written = Written::with_commits(3);
    let wrong_cycle = Body::Cycle(Cycle { number: 99, effects: vec![], digest: [0; 32] });
    for (time, body) in [(0, input(Input::Tick)), (9000, genesis()), (9000, wrong_cycle)] {
        let mut writer = Writer::open(&written.dir, SMALL).unwrap();
        append(&mut writer, 9000, input(Input::Tick)).unwrap();
        assert!(matches!(append(&mut writer, time, body), Err(Error::OutOfOrder { .. })));
        assert!(matches!(writer.commit(), Err(Error::Stopped)));
        assert_eq!(read_all(&written.reader()).unwrap(), written.entries);
    }
}

#[test]
fn a_reader_beside_a_live_writer_sees_only_whole_commits() {
    let written = Written::with_commits(1);
    let reader = written.reader();
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| fill(&mut Writer::open(&written.dir, SMALL).unwrap(), 2, 200));
        while !writing.is_finished() {
            assert!(read_all(&reader).unwrap().last().unwrap().ends_commit);
            reader.verify().unwrap();
        }
        assert_eq!(read_all(&reader).unwrap(), [written.entries.clone(), writing.join().unwrap()].concat());
    });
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
    reader.save_snapshot(state_at(&reader, 1)).unwrap();
    let bundle = written.dir.path().join("snapshots/a.bundle");
    Bundle::export(&reader, Some(state_at(&reader, 1)), 2, &bundle).unwrap();

    let hashes: Vec<String> =
        written.contents().values().map(|bytes| blake3::hash(bytes).to_hex()[..16].into()).collect();
    assert_eq!(
        hashes,
        ["143a811bf4f4d587", "b28a0639ea965ffe", "5a3a1082582db728", "5fc4881705f8727c"],
        "segment, HEAD, snapshot, bundle"
    );
}

/// Looks for every `step`th record by number, time and cycle.
fn assert_finds(history: &dyn History, entries: &[Entry], step: usize) {
    let find = |target| history.locate(target).map(|point| point.seq());
    for entry in entries.iter().rev().step_by(step) {
        let Record { seq, time, body } = &entry.record;
        assert_eq!(&history.record(*seq).unwrap(), entry);
        assert_eq!(history.locate(Target::Seq(*seq)).unwrap().hash, entry.hash);
        for time in [*time, Timestamp(time.0 - 1), Timestamp(time.0 + 1)] {
            let expected = entries.partition_point(|entry| entry.record.time <= time);
            assert_eq!(find(Target::Time(time)).unwrap(), expected as Seq);
        }
        if let Body::Cycle(cycle) = body {
            assert_eq!(find(Target::Cycle(cycle.number)).unwrap(), *seq);
        }
    }
    let head = history.last().unwrap().position;
    assert_eq!(find(Target::Cycle(0)).unwrap(), 0);
    assert_eq!(history.records_after(head.seq).unwrap().count(), 0);
    assert!(matches!(history.records_after(head.seq + 1), Err(Error::PastHead { .. })));
    assert!(matches!(find(Target::Seq(head.seq + 1)), Err(Error::PastHead { .. })));
    assert!(matches!(find(Target::Cycle(head.cycle + 1)), Err(Error::PastHead { .. })));
}
