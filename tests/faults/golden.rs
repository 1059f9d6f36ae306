//! Logs that earlier builds wrote. Every later build must read them, and decide them alike.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use usher_engine::model::{Body, Effect, Input, Signal, Spec};
use usher_migrations::Format;
use usher_store::{Bundle, DataDir, History, Reader, StateAt, Target};

use crate::coverage::{shown_by, variant_name};
use crate::stories::STORIES;
use usher_engine::rules::RULES;

pub(crate) const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden");
const PINS: &str = "pins.txt";

#[test]
fn golden_logs_verify_with_their_pinned_heads_and_digests() {
    assert!(present_set().exists(), "no logs have been cut for this format and these rules");
    for set in sets() {
        assert_eq!(pins(&set), fs::read_to_string(set.join(PINS)).unwrap(), "in {}", set.display());
    }
}

#[test]
fn golden_logs_cover_every_variant() {
    let mut seen = BTreeSet::new();
    for entry in logs(&present_set()).flat_map(|(_, log)| log.records_after(log.first().unwrap().seq()).unwrap()) {
        let body = entry.unwrap().record.body;
        seen.insert(variant(&body));
        match &body {
            Body::Genesis { .. } => {}
            Body::Cycle(cycle) => seen.extend(cycle.effects.iter().map(variant)),
            Body::Input { input, .. } => {
                seen.insert(variant(input));
                match input {
                    Input::Apply(object) => seen.extend([variant(&object.spec)]),
                    Input::Signal { signal, .. } => seen.extend([variant(signal)]),
                    _ => {}
                }
            }
        }
    }
    let all = [variants::<Body>(), variants::<Input>(), variants::<Signal>(), variants::<Effect>(), variants::<Spec>()];
    let all: BTreeSet<_> = all.into_iter().flatten().collect();
    assert!(seen == all, "no golden log has {:?}", all.symmetric_difference(&seen).collect::<Vec<_>>());
}

#[test]
fn random_golden_logs_cover_the_ways_to_wait_grow_and_be_evicted() {
    for set in sets().filter(|set| set.to_string_lossy().ends_with("-random")) {
        let entries = logs(&set).flat_map(|(_, log)| log.records_after(0).unwrap());
        let seen: BTreeSet<_> = entries.flat_map(|entry| shown_by(&entry.unwrap().record.body)).collect();
        let wanted = "PodsReadyTimeout MaximumExecutionTimeExceeded Requeue Sample AdmissionCheck CheckRejected \
            PlacedAfterChecks NodeFailures NodesReplaced ScaledUp InClusterQueue InCohortReclamation \
            InCohortFairSharing NoPlacement PlacementBudgetSpent LostToEarlierHead WaitingForPodsReady";
        let newer = "Shrink ScaledUpOnceChecked Replaced QueueDeleted TimeLimitExceeded";
        let newer = newer.split(' ').filter(|_| !set.ends_with("format-1-rules-1-random"));
        let missing: Vec<_> = wanted.split_whitespace().chain(newer).filter(|&name| !seen.contains(name)).collect();
        assert!(missing.is_empty(), "no log of {} has {missing:?}", set.display());
    }
}

#[test]
#[ignore = "writes into the source tree, once for each pair of format and rules"]
fn cut_golden_logs() {
    let (set, scratch) = (present_set(), tempfile::tempdir().unwrap());
    fs::create_dir(&set).expect("golden logs are never overwritten");
    for (name, tell) in STORIES {
        tell(&scratch.path().join(name));
        let log = Reader::open(&DataDir::new(scratch.path().join(name))).unwrap();
        Bundle::export(
            &log,
            None,
            usher_store::Target::Seq(log.last().unwrap().seq()),
            &set.join(format!("{name}.usher")),
        )
        .unwrap();
        // The story with a snapshot also stands for checkpoints and for the files of a data directory.
        if let Some(&seq) = log.snapshots().unwrap().first() {
            let mut state = usher_replay::restore(&log, seq).unwrap();
            let start = StateAt::new(log.locate(Target::Seq(seq)).unwrap(), state.digest(), state.facts());
            let window = set.join(format!("{name}-window.usher"));
            Bundle::export(&log, Some(start), usher_store::Target::Seq(log.last().unwrap().seq()), &window).unwrap();
            usher_store::backup(&log, &DataDir::new(set.join(name))).unwrap();
            fs::remove_file(set.join(name).join("LOCK")).unwrap();
        }
    }
}

#[test]
#[ignore = "writes into the source tree, once a set has been cut"]
fn pin_golden_logs() {
    for set in sets().filter(|set| !set.join(PINS).exists()) {
        fs::write(set.join(PINS), pins(&set)).unwrap();
    }
}

fn sets() -> impl Iterator<Item = PathBuf> {
    entries(Path::new(GOLDEN)).into_iter().filter(|set| set.is_dir())
}

pub(crate) fn present_set() -> PathBuf {
    Path::new(GOLDEN).join(format!("format-{}-rules-{RULES}", Format::CURRENT.number()))
}

/// Verifies each log, and gives a line of its name, head, state digest and readable snapshots.
fn pins(set: &Path) -> String {
    let pin = |(name, log): (String, Box<dyn History>)| {
        let verification = usher_replay::verify(&*log, None, 1, &|_| ()).unwrap();
        assert!(verification.verified, "{name}: {verification:#?}");
        let head = verification.head;
        let digest = hex::encode(usher_replay::restore(&*log, head.seq).unwrap().digest());
        let snapshot = log.best_snapshot(head.seq).unwrap().map_or(0, |snapshot| snapshot.point().seq());
        format!("{name} head {}:{} digest {digest} snapshot {snapshot}\n", head.seq, head.hash)
    };
    logs(set).map(pin).collect()
}

fn logs(set: &Path) -> impl Iterator<Item = (String, Box<dyn History>)> + use<> {
    entries(set).into_iter().filter(|path| !path.ends_with(PINS)).map(|path| {
        let log: Box<dyn History> = match path.is_dir() {
            true => Box::new(Reader::open(&DataDir::new(&path)).unwrap()),
            false => Box::new(Bundle::open(&path).unwrap()),
        };
        (path.file_name().unwrap().display().to_string(), log)
    })
}

fn entries(dir: &Path) -> BTreeSet<PathBuf> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn variant<T: Debug>(value: &T) -> (&'static str, String) {
    (std::any::type_name::<T>(), variant_name(value))
}

/// serde lists an enum's variants when it meets an unknown one, so a new variant cannot be forgotten here.
fn variants<T: DeserializeOwned + Debug>() -> Vec<(&'static str, String)> {
    let message = serde_json::from_str::<T>("\"?\"").unwrap_err().to_string();
    message.split('`').skip(3).step_by(2).map(|name| (std::any::type_name::<T>(), name.to_owned())).collect()
}
