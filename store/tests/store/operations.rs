//! Checkpoints, bundles, backup, prune and salvage.

use std::fs;

use usher_engine::model::*;
use usher_store::*;

use crate::fixtures::*;

#[test]
fn a_bundle_and_its_copy_in_memory_hold_a_window_with_the_same_hashes() {
    let written = Written::with_commits(30);
    let (reader, file) = (written.reader(), written.beside("window"));
    Bundle::export(&reader, Some(state_at(&reader, 20)), usher_store::Target::Seq(50), file.path()).unwrap();
    let bundle = Bundle::open(file.path()).unwrap();
    let mut memory = MemoryLog::from_checkpoint(reader.log_id(), state_at(&reader, 20)).unwrap();
    copy(&bundle, &mut memory, 50).unwrap();

    let mut window = written.entries[20..50].to_vec();
    window[29].ends_commit = true;
    for history in [&bundle as &dyn History, &memory.history()] {
        assert_eq!(history.verify().unwrap().hash, window[29].hash);
        assert_eq!(read_all(history).unwrap(), window);
        assert_starts_at(history, 20);
    }
}

#[test]
fn any_damage_to_a_bundle_is_reported_and_imports_nothing() {
    let written = Written::with_commits(8);
    let (reader, file, target) = (written.reader(), written.beside("window"), written.beside("imported"));
    Bundle::export(&reader, Some(state_at(&reader, 5)), usher_store::Target::Seq(12), file.path()).unwrap();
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
fn a_backup_never_goes_over_another_history() {
    let (written, mut other) = (Written::with_commits(10), MemoryLog::default());
    fill(&mut other, 2, 40);
    assert!(matches!(backup(&other.history(), &written.dir), Err(Error::Diverged { .. })));
    assert!(matches!(backup(&Written::with_commits(3).reader(), &written.dir), Err(Error::CopyIsAhead { .. })));
    assert_eq!(read_all(&written.reader()).unwrap(), written.entries);
}

#[test]
fn pruning_deletes_segments_and_its_checkpoint_is_verified() {
    let written = Written::with_commits(40);
    let (reader, archive, head) = (written.reader(), written.beside("archive"), written.entries.len());
    for seq in [25, 60, head] {
        let segments = written.files(".segment").len();
        prune(&written.dir, state_at(&reader, seq as Seq), &archive).unwrap();
        assert!(written.files(".segment").len() < segments);
    }
    reader.verify().unwrap();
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

#[cfg(unix)]
#[test]
fn a_new_directory_is_closed_to_other_users_and_an_existing_one_is_left_alone() {
    use std::os::unix::fs::PermissionsExt;
    let written = Written::with_commits(1);
    let (new, existing) = (written.beside("new"), written.beside("existing"));
    fs::create_dir(existing.path()).unwrap();
    fs::set_permissions(existing.path(), fs::Permissions::from_mode(0o755)).unwrap();
    [&new, &existing].into_iter().for_each(|dir| _ = backup(&written.reader(), dir).unwrap());
    let of_others = |dir: &DataDir| fs::metadata(dir.path()).unwrap().permissions().mode() & 0o007;
    assert_eq!([&written.dir, &new, &existing].map(of_others), [0, 0, 5]);
}
