//! The real writer over a disk that crashes, fills up and fails to sync. A seed reproduces a failure.

use std::sync::Arc;

use fastrand::Rng;
use usher_store::*;

use crate::fixtures::*;

const SEEDS: std::ops::Range<u64> = 0..150;

#[test]
fn acknowledged_commits_survive_any_run_of_faults() {
    for seed in SEEDS {
        assert_eq!(Run::new(seed).survive(), Ok(()), "seed {seed}");
    }
}

#[test]
fn the_loss_of_any_one_kind_of_sync_is_noticed() {
    for suffix in [".segment", ".segment.partial", "HEAD", "HEAD.partial", "log"] {
        let fails = |seed| {
            let mut run = Run::new(seed);
            run.disk.ignore_syncs_of(suffix);
            run.survive().is_err()
        };
        assert!(SEEDS.into_iter().any(fails), "no seed needs the syncs of {suffix}");
    }
}

#[test]
fn a_full_disk_refuses_writes_and_recovers_once_there_is_space() {
    let run = Run::new(1);
    let mut writer = Writer::open(&run.dir, Options::default()).unwrap();
    let kept = fill(&mut writer, 1, 3);
    run.disk.set_free_space(Some(20_000));
    append_some(&mut writer, &mut Rng::with_seed(2), 2000).unwrap();
    assert!(writer.commit().unwrap_err().hint().contains("free some disk space"));
    assert_eq!(read_all(&Reader::open(&run.dir).unwrap()).unwrap(), kept);

    run.disk.set_free_space(None);
    assert!(matches!(writer.commit(), Err(Error::Stopped)));
    drop(writer);
    let later = fill(&mut Writer::open(&run.dir, Options::default()).unwrap(), 3, 3);
    assert_eq!(read_all(&Reader::open(&run.dir).unwrap()).unwrap(), [kept, later].concat());
}

#[test]
fn a_prune_that_is_cut_short_loses_nothing() {
    for operations in 0.. {
        let run = Run::new(operations);
        let entries = fill(&mut Writer::open(&run.dir, SMALL).unwrap(), 1, 20);
        let (reader, archive) = (Reader::open(&run.dir).unwrap(), DataDir::on(Arc::new(run.disk.clone()), "archive"));
        let checkpoint = state_at(&reader, 30);
        run.disk.inject(Fault::Crash, operations);
        let finished = prune(&run.dir, checkpoint, &archive).is_ok();
        run.disk.restart();
        Writer::open(&run.dir, SMALL).unwrap();

        prune(&run.dir, state_at(&reader, 30), &archive).unwrap();
        reader.verify().unwrap();
        assert_eq!(read_all(&reader).unwrap(), entries[30..]);
        assert_eq!(Reader::open(&archive).unwrap().verify().unwrap().hash, entries[29].hash);
        if finished {
            break;
        }
    }
}

#[test]
fn a_copy_that_is_cut_short_never_passes_for_whole_and_can_be_made_again() {
    let source = Written::with_commits(20);
    prune(&source.dir, state_at(&source.reader(), 10), &source.dir.archive()).unwrap();
    let (unpruned, mut refusals) = (Written::with_commits(20), 0);
    for log in [source.reader(), unpruned.reader()] {
        for operations in 0.. {
            let run = Run::new(operations);
            run.disk.inject(Fault::Crash, operations);
            let finished = import(&log, &run.dir).is_ok();
            run.disk.restart();

            match Writer::open(&run.dir, SMALL).map(|writer| writer.end()) {
                Err(Error::Incomplete { .. }) => {
                    refusals += 1;
                    assert!(matches!(Reader::open(&run.dir), Err(Error::Incomplete { .. })));
                    import(&log, &run.dir).unwrap();
                }
                Ok(Point::ORIGIN) => _ = import(&log, &run.dir).unwrap(),
                opened => _ = opened.unwrap(),
            }
            let copy = Reader::open(&run.dir).unwrap();
            assert_eq!(copy.verify().unwrap(), log.last().unwrap(), "after {operations} operations");
            assert_eq!(copy.archive().unwrap().is_some(), log.archive().unwrap().is_some());
            if finished {
                break;
            }
        }
    }
    assert!(refusals > 20);
}

struct Run {
    rng: Rng,
    disk: SimulatedDisk,
    dir: DataDir,
    /// Every record that may be in the log. The first `acknowledged` must be.
    attempted: Vec<Entry>,
    acknowledged: usize,
}

impl Run {
    fn new(seed: u64) -> Run {
        let disk = SimulatedDisk::new(seed);
        let dir = DataDir::on(Arc::new(disk.clone()), "data");
        Run { rng: Rng::with_seed(seed), disk, dir, attempted: Vec::new(), acknowledged: 0 }
    }

    fn survive(&mut self) -> Result<(), String> {
        for _ in 0..8 {
            let operations = if self.rng.bool() { self.rng.u64(..12) } else { self.rng.u64(..60) };
            let fault =
                self.rng.choice([Some(Fault::Crash), Some(Fault::Crash), Some(Fault::FailedSync), None]).unwrap();
            match fault {
                Some(fault) => self.disk.inject(fault, operations),
                None => self.disk.set_free_space(Some(operations * 40)),
            }
            match self.work() {
                Err(Error::Io { .. }) => {}
                other => return Err(format!("{other:?}")),
            }
            self.disk.set_free_space(None);
            if fault == Some(Fault::Crash) || self.rng.bool() {
                self.disk.restart();
                self.check()?;
            }
        }
        self.disk.restart();
        Writer::open(&self.dir, SMALL).map_err(|error| error.to_string())?;
        self.check()
    }

    /// Recovers, then commits and takes snapshots until the fault strikes.
    fn work(&mut self) -> Result<()> {
        let mut writer = Writer::open(&self.dir, Options { deferred: self.rng.u8(..4) == 0, ..SMALL })?;
        // What recovery has kept may be shown to clients, so it counts as acknowledged.
        self.attempted.truncate(self.acknowledged.max(writer.end().seq() as usize));
        self.acknowledged = self.attempted.len();
        loop {
            let count = if self.rng.u8(..40) == 0 { 700 } else { self.rng.usize(1..4) };
            self.attempted.extend(append_some(&mut writer, &mut self.rng, count)?);
            writer.commit()?;
            if self.rng.bool() {
                writer.sync()?;
                self.acknowledged = self.attempted.len();
                let reader = writer.reader().unwrap();
                if self.rng.u8(..4) == 0 {
                    reader.save_snapshot(state_at(&reader, writer.end().seq()))?;
                }
            }
        }
    }

    /// A reader needs no recovery to see all that was acknowledged, unless a slot of `HEAD` was torn.
    fn check(&mut self) -> Result<(), String> {
        let reader = match Reader::open(&self.dir) {
            Err(Error::Damaged { .. }) => Writer::open(&self.dir, SMALL).and_then(|_| Reader::open(&self.dir)),
            reader => reader,
        };
        let reader = match reader {
            Err(Error::NoLog { .. }) if self.acknowledged == 0 => return Ok(()),
            reader => reader.map_err(|error| error.to_string())?,
        };
        let held = reader.verify().and_then(|_| read_all(&reader)).map_err(|error| error.to_string())?;
        if held.len() < self.acknowledged || !self.attempted.starts_with(&held) || !held.last().unwrap().ends_commit {
            return Err(format!("{} records are held and {} were acknowledged", held.len(), self.acknowledged));
        }
        assert_eq!(best_snapshot(&reader, u64::MAX), reader.snapshots().unwrap().pop());
        Ok(())
    }
}
