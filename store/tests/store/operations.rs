//! Checkpoints, bundles, backup, prune and salvage.

use std::fs;

use usher_engine::model::*;
use usher_store::*;

use crate::fixtures::*;

#[test]
fn a_bundle_and_its_import_hold_a_window_with_the_same_hashes() {
    let written = Written::with_commits(30);
    let (reader, file, imported) = (written.reader(), written.beside("window"), written.beside("imported"));
    Bundle::export(&reader, Some(state_at(&reader, 20)), 50, file.path()).unwrap();
    let bundle = Bundle::open(file.path()).unwrap();
    import(&bundle, &imported).unwrap();
    let mut memory = MemoryLog::from_checkpoint(reader.log_id(), state_at(&reader, 20)).unwrap();
    copy(&bundle, &mut memory, 50).unwrap();

    let mut window = written.entries[20..50].to_vec();
    window[29].ends_commit = true;
    for history in [&bundle as &dyn History, &Reader::open(&imported).unwrap(), &memory.history()] {
        assert_eq!(history.verify().unwrap().hash, window[29].hash);
        assert_eq!(read_all(history).unwrap(), window);
        assert_starts_at(history, 20);
    }
    fill(&mut Writer::open(&imported, SMALL).unwrap(), 2, 3);
    assert!(Reader::open(&imported).unwrap().verify().unwrap().seq() > 50);
    assert!(matches!(import(&bundle, &imported), Err(Error::NotEmpty { .. })));
}

#[test]
fn any_damage_to_a_bundle_is_reported_and_imports_nothing() {
    let written = Written::with_commits(8);
    let (reader, file, target) = (written.reader(), written.beside("window"), written.beside("imported"));
    Bundle::export(&reader, Some(state_at(&reader, 5)), 12, file.path()).unwrap();
    let sound = fs::read(file.path()).unwrap();
    for at in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [&flipped[..], &sound[..at], &[&sound, &sound[at..]].concat()] {
            fs::write(file.path(), damaged).unwrap();
            let imported = Bundle::open(file.path()).and_then(|bundle| import(&bundle, &target));
            assert!(matches!(imported, Err(Error::Damaged { .. } | Error::NotABundle { .. })), "byte {at}");
        }
    }
    assert!(!target.path().exists());
}

#[test]
fn a_backup_beside_the_writer_can_be_brought_up_to_date() {
    let written = Written::with_commits(10);
    let (reader, target) = (written.reader(), written.beside("backup"));
    let mut writer = Writer::open(&written.dir, SMALL).unwrap();
    reader.save_snapshot(state_at(&reader, 10)).unwrap();
    assert_eq!(backup(&reader, &target).unwrap(), writer.end());

    fill(&mut writer, 2, 10);
    assert_eq!(backup(&reader, &target).unwrap(), writer.end());
    let copy = Reader::open(&target).unwrap();
    assert_eq!(read_all(&copy).unwrap(), read_all(&reader).unwrap());
    assert_eq!(best_snapshot(&copy, 99), Some(10));
}

#[test]
fn a_backup_never_goes_over_another_history() {
    let (written, mut other) = (Written::with_commits(10), MemoryLog::default());
    fill(&mut other, 2, 40);
    assert!(matches!(backup(&other.history(), &written.dir), Err(Error::Diverged { .. })));
    assert_eq!(read_all(&written.reader()).unwrap(), written.entries);
}

#[test]
fn pruning_moves_the_past_to_an_archive_that_verifies() {
    let written = Written::with_commits(40);
    let (reader, archive, head) = (written.reader(), written.beside("archive"), written.entries.len());
    for seq in [25, 60, head] {
        let segments = written.files(".segment").len();
        prune(&written.dir, state_at(&reader, seq as Seq), &archive).unwrap();
        assert!(written.files(".segment").len() < segments);
        assert_eq!(Reader::open(&archive).unwrap().verify().unwrap().hash, written.entries[seq - 1].hash);
        assert_eq!(read_all(&reader).unwrap(), written.entries[seq..]);
        assert_starts_at(&reader, seq as Seq);
    }
    let later = fill(&mut Writer::open(&written.dir, SMALL).unwrap(), 2, 9);
    assert_eq!(read_all(&reader).unwrap(), later);

    edit(&written.files(".checkpoint")[0], |bytes| bytes[140] ^= 1);
    assert!(matches!(reader.verify(), Err(Error::Damaged { .. })));
}

#[test]
fn pruning_waits_for_the_server_to_stop() {
    let written = Written::with_commits(10);
    let _server = Writer::open(&written.dir, SMALL).unwrap();
    let pruned = prune(&written.dir, state_at(&written.reader(), 5), &written.beside("archive"));
    assert!(matches!(pruned, Err(Error::Locked { .. })));
}

#[test]
fn salvage_copies_the_commits_before_the_damage() {
    let written = Written::with_commits(30);
    let damaged = &written.files(".segment")[3];
    let first_lost: usize = damaged.file_stem().unwrap().to_str().unwrap().parse().unwrap();
    edit(damaged, |bytes| bytes[200] ^= 1);
    let (before, target) = (written.contents(), written.beside("salvaged"));

    let salvaged = salvage(&written.dir, &target).unwrap();
    assert_eq!(read_all(&Reader::open(&target).unwrap()).unwrap(), written.entries[..first_lost - 1]);
    assert_eq!(salvaged.claimed.unwrap().seq, written.entries.len() as Seq);
    assert!(matches!(salvaged.damage, Some(Error::Damaged { path, .. }) if path == *damaged));
    assert_eq!(written.contents(), before);
}

#[test]
fn salvage_saves_everything_when_only_head_is_lost() {
    let written = Written::with_commits(30);
    fs::remove_file(written.head_file()).unwrap();
    let salvaged = salvage(&written.dir, &written.beside("salvaged")).unwrap();
    assert_eq!((salvaged.head.hash, salvaged.claimed), (written.entries.last().unwrap().hash, None));
}

fn assert_starts_at(history: &dyn History, seq: Seq) {
    let first = history.first().unwrap();
    assert_eq!(history.locate(Target::Seq(seq)).unwrap(), first);
    assert_eq!(best_snapshot(history, seq), Some(seq));
    for target in [Target::Seq(seq - 1), Target::Cycle(1), Target::Time(Timestamp(first.position.time.0 - 1))] {
        assert!(matches!(history.locate(target), Err(Error::Gone { first }) if first.seq == seq), "{target}");
    }
    assert!(matches!(history.record(seq), Err(Error::Gone { .. })));
    assert!(matches!(history.best_snapshot(seq - 1), Err(Error::Gone { .. })));
}
