//! Made-up histories. The store never folds records, so they need not make sense to the engine.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use tempfile::TempDir;
use usher_engine::model::*;
use usher_engine::rules::RULES;
use usher_store::*;

/// Makes a segment of a few commits.
pub(crate) const SMALL: Options = Options { deferred: false, segment_bytes: 600 };

/// A log in a temporary directory, with what was written to it.
pub(crate) struct Written {
    pub dir: DataDir,
    pub entries: Vec<Entry>,
    root: TempDir,
}

impl Written {
    pub(crate) fn nothing() -> Written {
        let root = TempDir::new().unwrap();
        Written { dir: DataDir::new(root.path().join("data")), entries: Vec::new(), root }
    }

    pub(crate) fn with_commits(commits: usize) -> Written {
        let mut written = Written::nothing();
        written.entries = fill(&mut Writer::open(&written.dir, SMALL).unwrap(), 1, commits);
        written
    }

    pub(crate) fn reader(&self) -> Reader {
        Reader::open(&self.dir).unwrap()
    }

    pub(crate) fn beside(&self, name: &str) -> DataDir {
        DataDir::new(self.root.path().join(name))
    }

    pub(crate) fn head_file(&self) -> PathBuf {
        self.dir.path().join("log/HEAD")
    }

    /// Those whose name ends so, in order.
    pub(crate) fn files(&self, suffix: &str) -> Vec<PathBuf> {
        self.contents().into_keys().filter(|path| path.to_string_lossy().ends_with(suffix)).collect()
    }

    pub(crate) fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let listings = ["log", "snapshots"].into_iter().flat_map(|name| fs::read_dir(self.dir.path().join(name)));
        let paths = listings.flatten().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }
}

pub(crate) fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

pub(crate) fn input(input: Input) -> Body {
    Body::Input { input, envelope: Envelope::default() }
}

pub(crate) fn genesis() -> Body {
    Body::Genesis { log: [7; 16], rules: RULES }
}

/// Appends `body` as the next record.
pub(crate) fn append(log: &mut dyn Append, time: i64, body: Body) -> Result<Entry> {
    let record = Record { seq: log.end().seq() + 1, time: Timestamp(time), body };
    Ok(Entry { hash: log.append(&record)?, record, ends_commit: false })
}

/// Appends the records of one commit, without committing them.
pub(crate) fn append_some(log: &mut dyn Append, rng: &mut Rng, count: usize) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for _ in 0..count {
        let end = log.end().position;
        let key = Key::new("ns", format!("w{}", rng.u32(..)));
        let body = match rng.u8(..3) {
            _ if end.seq == 0 => genesis(),
            0 => {
                let effects = vec![Effect::Release { workload: key }];
                Body::Cycle(Cycle { number: end.cycle + 1, effects, digest: [1; 32] })
            }
            _ => input(Input::Signal { workload: key, signal: Signal::Stopped }),
        };
        entries.push(append(log, end.time.0.max(1000) + rng.i64(0..3) * 2, body)?);
    }
    entries.last_mut().unwrap().ends_commit = true;
    Ok(entries)
}

pub(crate) fn fill(log: &mut dyn Append, seed: u64, commits: usize) -> Vec<Entry> {
    let mut rng = Rng::with_seed(seed);
    let commit = |_| {
        let count = rng.usize(1..5);
        let entries = append_some(log, &mut rng, count).unwrap();
        log.commit().unwrap();
        entries
    };
    (0..commits).flat_map(commit).collect()
}

pub(crate) fn read_all(history: &dyn History) -> Result<Vec<Entry>> {
    history.records_after(history.first()?.seq())?.collect()
}

pub(crate) fn facts(seq: Seq, count: usize) -> Vec<Fact> {
    (0..count).map(|index| Fact::Sticky(format!("queue-{index}").into(), Key::global(seq.to_string()))).collect()
}

pub(crate) fn state_at(history: &dyn History, seq: Seq) -> StateAt<'static> {
    StateAt::new(history.locate(Target::Seq(seq)).unwrap(), [seq as u8; 32], facts(seq, 3))
}

/// The position of the best snapshot for `seq`, having checked that it holds what [`state_at`] gave.
pub(crate) fn best_snapshot(history: &dyn History, seq: Seq) -> Option<Seq> {
    let snapshot = history.best_snapshot(seq).unwrap()?;
    let at = snapshot.point().seq();
    assert_eq!(snapshot.digest(), [at as u8; 32]);
    assert_eq!(snapshot.collect::<Result<Vec<_>>>().unwrap(), facts(at, 3));
    Some(at)
}

pub(crate) fn workload(key: Key) -> Arc<Workload> {
    let requests = [(CPU, Quantity::whole(2)), (MEMORY, Quantity::whole(8 << 30))].into_iter().collect();
    let resources = Requirements { requests, ..Requirements::default() };
    let containers = vec![Container { name: "main".into(), resources, sidecar: false }];
    let template = Arc::new(PodTemplate { containers, ..PodTemplate::default() });
    let pod_set = PodSet::new("main", 4, template);
    let queue = QueueRef::Local("team-queue".into());
    let terms = Terms { priority: Some(100), ..Terms::of(queue) };
    let spec = WorkloadSpec { terms, active: true, pod_sets: vec![pod_set], min_total: None, topology: None };
    let uid = Some("3f2b8c1e-5a47-4d09-9b6e-7c1d2e3f4a5b".into());
    Arc::new(Workload { key, uid, created: None, labels: Labels::new(), origin: Origin::Direct, spec })
}

/// Looks for every `step`th record by number, time and cycle.
pub(crate) fn assert_finds(history: &dyn History, entries: &[Entry], step: usize) {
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

pub(crate) fn assert_starts_at(history: &dyn History, seq: Seq) {
    let first = history.first().unwrap();
    assert_eq!(history.locate(Target::Seq(seq)).unwrap(), first);
    assert_eq!(best_snapshot(history, seq), Some(seq));
    for target in [Target::Seq(seq - 1), Target::Cycle(1), Target::Time(Timestamp(first.position.time.0 - 1))] {
        assert!(matches!(history.locate(target), Err(Error::Gone { first }) if first.seq == seq), "{target}");
    }
    assert!(matches!(history.record(seq), Err(Error::Gone { .. })));
    assert!(matches!(history.best_snapshot(seq - 1), Err(Error::Gone { .. })));
}
