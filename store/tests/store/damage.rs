//! Files that were changed behind the store's back.

use std::fs;
use std::sync::Arc;

use usher_store::*;

use crate::fixtures::*;

#[test]
fn every_flipped_byte_and_cut_is_reported_by_a_full_scan() {
    let written = Written::with_commits(8);
    assert!(written.files(".segment").len() >= 2);
    for (path, sound) in written.contents() {
        // The padding of HEAD is long and all alike, and a reader waits a little before it blames a slot.
        let step = if path == written.head_file() { 61 } else { 1 };
        for at in (0..sound.len()).step_by(step) {
            let mut flipped = sound.clone();
            flipped[at] ^= 1 << (at % 8);
            for damaged in [&flipped[..], &sound[..at]] {
                fs::write(&path, damaged).unwrap();
                let scan = Reader::open(&written.dir).and_then(|reader| read_all(&reader));
                assert!(matches!(scan, Err(Error::Damaged { .. })), "{} at {at}", path.display());
            }
        }
        fs::write(&path, sound).unwrap();
    }
    written.reader().verify().unwrap();
}

#[test]
fn a_bit_that_rots_under_an_open_reader_is_found_by_verify() {
    for seed in 0..60 {
        let disk = SimulatedDisk::new(seed);
        let dir = DataDir::on(Arc::new(disk.clone()), "data");
        fill(&mut Writer::open(&dir, SMALL).unwrap(), seed, 12);
        let reader = Reader::open(&dir).unwrap();
        reader.verify().unwrap();
        disk.flip_bit(&fastrand::Rng::with_seed(seed).choice(disk.paths()).unwrap()).unwrap();
        assert!(matches!(reader.verify(), Err(Error::Damaged { .. })), "seed {seed}");
    }
}

#[test]
fn any_missing_file_is_reported() {
    let written = Written::with_commits(12);
    for (path, sound) in written.contents() {
        fs::remove_file(&path).unwrap();
        let verified = Reader::open(&written.dir).and_then(|reader| reader.verify());
        assert!(matches!(verified, Err(Error::Damaged { .. })), "{}", path.display());
        fs::write(&path, sound).unwrap();
    }
}

#[test]
fn acknowledged_damage_stops_the_start_and_changes_nothing() {
    let damages: [fn(&Written); 5] = [
        |log| edit(log.files(".segment").last().unwrap(), |bytes| *bytes.last_mut().unwrap() ^= 1),
        |log| edit(log.files(".segment").last().unwrap(), |bytes| bytes.truncate(128)),
        |log| fs::remove_file(log.files(".segment").last().unwrap()).unwrap(),
        |log| fs::remove_file(log.head_file()).unwrap(),
        |log| {
            edit(&log.head_file(), |bytes| bytes[20] ^= 1);
            edit(log.files(".segment").last().unwrap(), |bytes| bytes.extend(b"torn"));
        },
    ];
    for damage in damages {
        let written = Written::with_commits(12);
        damage(&written);
        let before = written.contents();
        let error = Writer::open(&written.dir, SMALL).err().unwrap();
        assert!(error.to_string().contains("is damaged at byte") && error.hint().contains("salvage"), "{error}");
        assert_eq!(written.contents(), before);
    }
}

#[test]
fn a_torn_tail_is_set_aside() {
    let written = Written::with_commits(12);
    edit(written.files(".segment").last().unwrap(), |bytes| bytes.extend([0xff; 90]));
    let later = fill(&mut Writer::open(&written.dir, SMALL).unwrap(), 2, 3);
    assert_eq!(fs::read(&written.files(".torn")[0]).unwrap(), [0xff; 90]);
    assert_eq!(read_all(&written.reader()).unwrap(), [written.entries.clone(), later].concat());
}

#[test]
fn one_bad_slot_of_head_is_mended_when_the_log_ends_cleanly() {
    for slot in [0, 4096] {
        let written = Written::with_commits(12);
        edit(&written.head_file(), |bytes| bytes[slot + 30] ^= 1);
        Writer::open(&written.dir, SMALL).unwrap();
        assert_eq!(read_all(&written.reader()).unwrap(), written.entries);
    }
}

#[test]
fn a_newer_format_is_refused_and_not_taken_for_a_torn_tail() {
    let written = Written::with_commits(2);
    let mut frame = [0; 63].to_vec();
    frame[4] = 200;
    frame.extend_from_slice(&blake3::hash(&frame).as_bytes()[..4]);
    edit(written.files(".segment").last().unwrap(), |bytes| bytes.extend(frame));
    let before = written.contents();

    let error = Writer::open(&written.dir, SMALL).err().unwrap();
    assert!(error.to_string().contains("format 200") && error.hint().contains("upgrade"), "{error}");
    assert_eq!(written.contents(), before);
}
